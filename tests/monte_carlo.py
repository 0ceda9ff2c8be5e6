"""Checks on random draws that hold for any seed.

On another processor a seeded chain takes another path, and so may a simulation whose stream turns on
rounding. Right draws fail each check here less than once in 10,000 seeds.
"""

from itertools import count

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import integrate, stats

ERRORS = 5
"""A normal figure is this many errors off once in 1.7 million, which leaves room for dozens in a test."""

RARE = 0.0019
"""A share of divergences that `compare` calls too few to matter."""

QUICK = {"draws": 500, "tune": 300, "chains": 2}


def sample_well(fit, diverged=0.0, **options):
    """A healthy run of `fit.sample`, in which at most the share `diverged` of the draws diverged.

    R-hat and divergences have no Monte Carlo error to set a limit by, and a limit that no good run
    ever passes would let bad ones through. So the limits are strict, and seeds are tried until healthy
    runs outnumber the others, or trail them by eight. That is one run as a rule. A sampler that has
    trouble in one run of five fails once in 87,000 times, and one that always has trouble always fails.
    """
    troubles = []
    for seed in count(1):
        post = fit.sample(seed=seed, **options)
        if trouble := _trouble(post, diverged):
            troubles.append(f"seed {seed}: {trouble}")
        lead = seed - 2 * len(troubles)
        if lead == 1:
            return post
        if lead == -8:
            pytest.fail("\n".join(["Most runs had trouble.", *troubles]))


def _trouble(post, diverged):
    diverging = post["sample_stats"]["diverging"].to_numpy()
    draws = np.dstack([v.to_numpy().reshape(*diverging.shape, -1) for v in post["posterior"].data_vars.values()])
    series = np.moveaxis(draws, -1, 0)[np.ptp(draws, axis=(0, 1)) > 0]
    r_hat, ess = array_stats.rhat(series).max(), array_stats.ess(series, method="bulk").min()
    most_r_hat = 1.01 if diverging.size >= 4000 else 1.05
    if diverging.mean() <= diverged and r_hat < most_r_hat and ess >= diverging.size / 10:
        return None
    return f"{diverging.sum()} divergences, R-hat {r_hat:.3f}, ESS {ess:.0f}"


def assert_law(draws, cdf):
    """Draws by chain have the centre and the spread of the distribution with this distribution function.

    They are compared as normal scores, whose means have reliable errors however long the distribution's tails are.
    """
    scores = stats.norm.ppf(cdf(np.asarray(draws)))
    assert np.isfinite(scores).all(), "A draw is outside the support."
    for values, expected in (scores, 0), (abs(scores), np.sqrt(2 / np.pi)):
        assert values.mean() == pytest.approx(expected, abs=ERRORS * _error(values))


def assert_same_law(first, second):
    """Two runs' draws by chain have the same centre and spread."""
    first, second = np.asarray(first), np.asarray(second)
    pooled = np.sort(np.r_[first.ravel(), second.ravel()])
    scores = [stats.norm.ppf((pooled.searchsorted(draws) + 0.5) / len(pooled)) for draws in (first, second)]
    for a, b in scores, map(abs, scores):
        assert a.mean() == pytest.approx(b.mean(), abs=ERRORS * np.hypot(_error(a), _error(b)))


def _error(values):
    """The Monte Carlo error of the mean. Chains that hardly move would make it so wide that anything passed."""
    ess = array_stats.ess(values, method="mean")
    assert ess > values.size / 20
    return values.std() / np.sqrt(min(ess, values.size))  # an ESS beyond the number of draws is a noisy estimate


def assert_mean(values, expected):
    """Independent draws, along the first axis, have this mean."""
    errors = (np.mean(np.asarray(values), axis=0) - np.asarray(expected)) / stats.sem(values)
    assert abs(errors).max() < ERRORS, errors


def cdf_on(grid, density):
    """The distribution function of a density that is known, up to a factor, on a grid."""
    mass = integrate.cumulative_trapezoid(density, grid, initial=0)
    return lambda x: np.interp(x, grid, mass / mass[-1])
