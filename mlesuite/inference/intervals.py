"""What Wald and bootstrap intervals are made of."""

import numpy as np
from scipy.special import ndtr, ndtri

from mlesuite.base.types import Array, Mask
from mlesuite.estimate.problem import Problem

MILD_BIAS = 0.25
"""The median bias, in standard errors, beyond which a 95% percentile interval needs the last 0.7% of the draws."""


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


def median_bias(draws: Array, estimates: Array) -> Array:
    """Efron's `z0` of each column: the normal quantile of the share of draws below the estimate.

    Draws that tie with the estimate, as on a bound, count on whichever side shows less bias.
    """
    below = np.clip(len(draws) / 2, (draws < estimates).sum(axis=0), len(draws) - (draws > estimates).sum(axis=0))
    return ndtri((below + 0.5) / (len(draws) + 1))


def bias_corrected(draws: Array, estimates: Array, level: float) -> Array:
    """Efron's bias-corrected percentile interval of each column, as a row.

    It is missing where it cannot be trusted: under a strong bias, on a bound, or at the outermost draw.
    """
    z0 = median_bias(draws, estimates)
    shares = ndtr(2 * z0[:, None] + critical(level) * np.array([-1, 1]))
    ranks = np.rint(shares * (len(draws) + 1)).astype(int).clip(1, len(draws)) - 1
    ends = np.take_along_axis(np.sort(draws, axis=0).T, ranks, axis=1)
    outermost = ((ranks == 0) | (ranks == len(draws) - 1)).any(axis=1)
    ends[(abs(z0) > MILD_BIAS) | outermost | (draws == estimates).any(axis=0)] = np.nan
    return ends
