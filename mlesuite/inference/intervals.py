"""What Wald and bootstrap intervals are made of."""

import numpy as np
from scipy.special import ndtr, ndtri

from mlesuite.base.types import Array, Mask
from mlesuite.estimate.problem import Problem


def critical(level: float) -> float:
    """How many standard errors a two-sided interval spans on each side."""
    if not 0 < level < 1:
        raise ValueError(f"`level` must lie between 0 and 1, such as 0.95, not {level!r}.")
    return float(ndtri((1 + level) / 2))


@np.errstate(all="ignore")
def within_support(problem: Problem, x: Array, ends: Array) -> Array:
    """Each entry's end, cut to what that entry can reach while the other free entries give way."""
    cut = ends.copy()
    for j in np.flatnonzero(np.isfinite(ends) & (ends != x)):
        moved = np.where(np.arange(len(x)) == j, ends, x)
        if not problem.contains(moved):
            frame = problem.frame(x, np.where(moved == x, 1e4, 1) * abs(ends[j] - x[j]))
            step = np.linalg.lstsq(frame[[j]], [ends[j] - x[j]])[0]
            step, met = problem.step_inside(x, frame, step)
            reached = problem.clip(x + frame @ step, met)[j]
            cut[j] = ends[j] if abs(reached - ends[j]) < 1e-6 * abs(ends[j] - x[j]) else reached
    return cut


@np.errstate(all="ignore")
def centre_and_spread(draws: Array) -> tuple[Array, Array, Mask]:
    """Each column's mean and standard deviation, and whether it is too wild to have them.

    A ratio or a half-life has no mean. The median and half the central 68% range then stand in.
    """
    low, median, high = np.quantile(draws, [0.1587, 0.5, 0.8413], axis=0, method="closest_observation")
    mean, sd, half = draws.mean(axis=0), draws.std(axis=0, ddof=1), (high - low) / 2
    wild = ~np.isfinite(sd) | ((sd > 2.5 * half) & (half > 0))
    return np.where(wild, median, mean), np.where(wild, half, sd), wild


def bias_corrected(draws: Array, estimate: float, level: float) -> Array:
    """Efron's bias-corrected percentile interval."""
    draws = draws[~np.isnan(draws)]
    if not len(draws):
        return np.full(2, np.nan)
    below = ((draws < estimate).sum() + (draws == estimate).sum() / 2 + 0.5) / (len(draws) + 1)
    shares = ndtr(2 * ndtri(below) + critical(level) * np.array([-1, 1]))
    return np.quantile(draws, shares, method="closest_observation")
