"""Tests of whether forecasts differ in their mean loss. Losses are by day and model, and may overlap in time."""

import numpy as np
from scipy.special import stdtr

from mlesuite.base.types import Array

HORIZONS = 3
"""The horizons that a kernel or a block spans at least. With one, Bartlett's would miss a third of the variance."""


def diebold_mariano(differences: Array, horizon: int) -> float:
    """The two-sided p-value of a mean difference of zero (Diebold and Mariano, 1995).

    The variance is Newey and West's, at their usual lag and more for the overlap. The statistic is referred to a t
    with that estimate's equivalent degrees of freedom, which allows for its noise in a short sample.
    """
    days, mean = len(differences), differences.mean()
    if not np.ptp(differences):
        return float(mean == 0)
    width = 1 + int(4 * (days / 100) ** (2 / 9)) + HORIZONS * (horizon - 1)
    sums = np.convolve(differences - mean, np.ones(width))  # their mean square is Bartlett's weighted sum
    standard_error = np.sqrt(sums @ sums / width) / days
    return float(2 * stdtr(1.5 * days / width, -abs(mean) / standard_error))


def confidence_set_pvalues(losses: Array, horizon: int, reps: int, rng: np.random.Generator) -> Array:
    """Each model's p-value in Hansen, Lunde and Nason's (2011) model confidence set, by their range statistic."""
    days, models = losses.shape
    means = losses.mean(axis=0)
    errors = _resampled_means(losses - means, max(int(np.sqrt(days)), HORIZONS * horizon), reps, rng)
    scales = np.array([np.sqrt(np.mean((errors[:, [i]] - errors) ** 2, axis=0)) for i in range(models)])
    scales = np.maximum(scales, np.finfo(float).eps * (abs(losses).max() or 1))  # equal losses differ by no error
    statistics = (means[:, None] - means) / scales

    pvalues, left, pvalue = np.ones(models), list(range(models)), 0.0
    while len(left) > 1:
        worst = statistics[np.ix_(left, left)].max(axis=1)
        ranges = np.max([((errors[:, [i]] - errors[:, left]) / scales[i, left]).max(axis=1) for i in left], axis=0)
        pvalue = max(pvalue, np.mean(ranges >= worst.max()))
        pvalues[left.pop(worst.argmax())] = pvalue
    return pvalues


def _resampled_means(values: Array, mean_block: int, reps: int, rng: np.random.Generator) -> Array:
    """Those of Politis and Romano's (1994) stationary bootstrap. A block's sum is a difference of running sums."""
    days = len(values)
    running = np.cumsum(np.concatenate([np.zeros_like(values[:1]), values, values]), axis=0)
    sums, remaining = np.zeros((reps, values.shape[1])), np.full(reps, days)
    while remaining.any():
        starts, lengths = rng.integers(days, size=reps), np.minimum(rng.geometric(1 / mean_block, reps), remaining)
        sums += running[starts + lengths] - running[starts]
        remaining -= lengths
    return sums / days
