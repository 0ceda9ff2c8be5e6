"""The covariance of shocks to a curve whose maturities start late, end early or have gaps.

Each maturity is regressed on those with longer histories (Stambaugh, 1997), which is the normal maximum likelihood
estimate if the histories are nested. Cells that break the nesting are left to the EM algorithm.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mlesuite.base.types import TINY, Array, Mask
from mlesuite.models.rates.maturities import filled, flat_ended_interpolation

MOST_ITERATIONS = 30

TOLERANCE = 1e-3
"""EM stops once no maturity's variance, given those with longer histories, changes by this fraction."""

RIDGE = 1e-9  # of the mean variance, since few moves of many maturities have a singular covariance


class Completed(NamedTuple):
    """Shocks whose covariance is `shocks.T @ shocks / len(shocks) + unseen_cov`."""

    shocks: Array
    """By row and maturity. A missing one is its expectation, given the rest of its row."""

    unseen_cov: Array
    """What those expectations leave out: the covariance about them, averaged over all rows."""


def completed(shocks: Array, tau: Array) -> Completed:
    """Shocks of mean zero, by row and maturity. Every row has at least one."""
    seen, unseen_cov = ~np.isnan(shocks), np.zeros((len(tau), len(tau)))
    if seen.all() or not np.nansum(shocks**2) > 0:
        return Completed(filled(shocks, tau), unseen_cov)
    order = np.argsort(-seen.sum(axis=0), kind="stable")
    shocks, tau, back = shocks[:, order], tau[order], np.argsort(order)
    patterns = list(_patterns(seen[:, order]))
    ridge = RIDGE * np.nanmean(shocks**2) * np.eye(len(tau))
    interpolations = [flat_ended_interpolation(tau[[j]], tau[:j])[:, 0] for j in range(1, len(tau))]
    expected, variances = filled(shocks, tau), np.zeros(len(tau))
    cov = expected.T @ expected / len(expected)
    for _ in range(MOST_ITERATIONS):
        products, counts = np.zeros((len(tau), *cov.shape)), np.zeros(len(tau))
        for known, rows in patterns:
            part, unknown_cov = _given(cov + ridge, shocks[rows], known)
            last = np.flatnonzero(known)[-1]
            products[last] += part.T @ part + len(rows) * unknown_cov
            counts[last] += len(rows)
        products, counts = (by_last[::-1].cumsum(axis=0)[::-1] for by_last in (products, counts))
        before, (cov, variances) = variances, _by_regression(products + len(shocks) * ridge, counts, interpolations)
        if np.allclose(variances, before, rtol=TOLERANCE, atol=0):
            break
    for known, rows in patterns:
        expected[rows], unknown_cov = _given(cov + ridge, shocks[rows], known)
        unseen_cov += len(rows) / len(shocks) * unknown_cov
    return Completed(expected[:, back], unseen_cov[np.ix_(back, back)])


def _patterns(seen: Mask) -> Iterator[tuple[Mask, np.ndarray]]:
    """Each set of columns that are seen together, with its rows."""
    rows = np.lexsort(seen.T)
    starts = np.flatnonzero((seen[rows[1:]] != seen[rows[:-1]]).any(axis=1)) + 1
    return ((seen[alike[0]], alike) for alike in np.split(rows, starts))


def _given(cov: Array, rows: Array, known: Mask) -> tuple[Array, Array]:
    """The mean of each normal row given its `known` columns, and the covariance about that mean."""
    slopes = np.linalg.solve(cov[known][:, known], cov[known])
    return np.where(known, rows, rows[:, known] @ slopes), (cov - cov[:, known] @ slopes) * np.outer(~known, ~known)


def _by_regression(products: Array, counts: Array, interpolations: list[Array]) -> tuple[Array, Array]:
    """The covariance, and each column's variance given the earlier ones, from its rows' count and sum of products.

    A few rows cannot tell many slopes, so a short history leans on interpolation, by up to a row for each slope.
    """
    cov, variances = products[0] / counts[0], np.empty(len(counts))
    variances[0] = cov[0, 0]
    for j, weights in enumerate(interpolations, 1):
        longer, sums, absent = cov[:j, :j], products[j, : j + 1, : j + 1], 1 - counts[j] / counts[0]
        gap = np.r_[-weights, 1]  # the column less its interpolation
        correction = np.linalg.solve(sums[:j, :j] + absent * j * longer, sums[:j] @ gap)
        unexplained = max(gap @ sums @ gap - correction @ sums[:j, :j] @ correction, TINY)
        of_neighbours = weights @ (1 / np.linalg.inv(longer).diagonal())
        variances[j] = (unexplained + absent * of_neighbours) / (counts[j] + absent)
        slopes = weights + correction
        cov[j, :j] = cov[:j, j] = longer @ slopes
        cov[j, j] = slopes @ longer @ slopes + variances[j]
    return cov, variances
