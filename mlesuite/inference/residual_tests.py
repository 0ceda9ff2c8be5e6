"""Tests of residuals and of the PIT, with null distributions that allow for estimated parameters.

Estimating takes from a statistic's covariance the part that the estimates explain (Pierce, 1982). So each
test is given a `jacobian`: how each row moves, along each column of a root of the estimates' covariance.
"""

import numpy as np
from scipy.special import chdtrc, ndtri

from mlesuite.base.types import LEAST_PIT, Array

LEAST_DF = 0.1
"""With fewer degrees of freedom left, the estimates explain the autocorrelations, and nothing remains to test."""

GRID, PATHS = 100, 10_000
"""The points and the paths of the simulated empirical process. A p-value of 0.05 is then good to 0.002."""

GRID_SHORTFALL = 0.5826
"""How far a Brownian maximum on a grid falls short, in root steps (Broadie, Glasserman and Kou, 1997)."""

DEGREE = 4
"""Of the polynomial in the normal score by which a parameter's effect on the PIT is smoothed. One suits a normal."""


def serial_tests(residuals: Array, jacobian: Array, lags: int) -> dict[str, tuple[float, float]]:
    """Ljung-Box on the residuals and on their squares (Li and Mak, 1994), and ARCH-LM, which shares that limit."""
    squares = residuals**2
    weights = _weights(residuals, jacobian, lags)
    square_weights = _weights(squares, 2 * residuals[:, None] * jacobian, lags)
    tests = {
        "ljung_box": (_ljung_box(residuals, lags), weights),
        "ljung_box_squares": (_ljung_box(squares, lags), square_weights),
        "arch_lm": (_arch_lm(squares, lags), square_weights),
    }
    return {name: (statistic, _weighted_chi_square_sf(statistic, w)) for name, (statistic, w) in tests.items()}


def _ljung_box(series: Array, lags: int) -> float:
    n, centred = len(series), series - series.mean()
    correlations = np.array([centred[k:] @ centred[:-k] for k in range(1, lags + 1)]) / (centred @ centred)
    return n * (n + 2) * (correlations**2 / (n - np.arange(1, lags + 1))).sum()


def _arch_lm(squares: Array, lags: int) -> float:
    """Engle's test: rows times R-squared of the squares on their own lags."""
    windows = np.lib.stride_tricks.sliding_window_view(squares, lags + 1)
    centred = windows - windows.mean(axis=0)
    past, now = centred[:, :-1], centred[:, -1]
    return float(len(now) * (past @ np.linalg.lstsq(past, now)[0]) @ now / (now @ now))


def _weights(series: Array, jacobian: Array, lags: int) -> Array:
    """The eigenvalues of the autocorrelations' covariance, times the rows. Each is one if nothing was estimated."""
    centred = series - series.mean()
    moves = np.array([centred[:-k] @ jacobian[k:] for k in range(1, lags + 1)]) / (centred @ centred)
    if not np.isfinite(moves).all():
        return np.full(lags, np.nan)
    return (1 - np.linalg.eigvalsh(len(series) * moves @ moves.T)).clip(0, 1)


def _weighted_chi_square_sf(statistic: float, weights: Array) -> float:
    """By the chi-square with the same three moments (Pearson, 1959), which is exact for weights of zero and one."""
    first, second, third = (np.sum(weights**power) for power in (1, 2, 3))
    if not first > LEAST_DF:
        return np.nan
    df = second**3 / third**2
    return chdtrc(df, max(df + (statistic - first) * second / third, 0))


def pit_test(pit: Array, jacobian: Array) -> tuple[float, float]:
    """Kolmogorov-Smirnov, against the limit of the empirical process with estimated parameters (Durbin, 1973).

    That limit is a Brownian bridge less what the estimates explain. For a normal it gives Lilliefors's test.
    """
    from scipy.stats import kstest

    n, (statistic, known_pvalue) = len(pit), kstest(pit, "uniform")[:2]
    if not np.isfinite(jacobian).all():
        return statistic, np.nan
    if not jacobian.any():
        return statistic, known_pvalue
    grid = np.arange(1, GRID) / GRID
    explained = np.sqrt(n) * _smooth_basis(grid) @ np.linalg.lstsq(_smooth_basis(pit), jacobian)[0]
    values, vectors = np.linalg.eigh(np.minimum.outer(grid, grid) - np.outer(grid, grid) - explained @ explained.T)
    cov_root = (vectors * np.sqrt(values.clip(0))) @ vectors.T  # the symmetric root, which rounding cannot flip
    maxima = abs(np.random.default_rng(1973).standard_normal((PATHS, len(grid))) @ cov_root).max(axis=1)
    observed = np.sqrt(n) * statistic + 1 / (6 * np.sqrt(n))  # Bol'shev's correction for a finite sample
    simulated = (1 + np.count_nonzero(maxima + GRID_SHORTFALL / np.sqrt(GRID) >= observed)) / (1 + PATHS)
    return statistic, min(simulated, known_pvalue)  # an upper bound, which reaches further into the tail


def _smooth_basis(pit: Array) -> Array:
    scores = ndtri(pit.clip(LEAST_PIT, 1 - LEAST_PIT))
    return np.exp(-(scores**2) / 2)[:, None] * np.vander(scores, DEGREE + 1)
