"""Factor analysis on a correlation matrix: the steps that supply a point, and the information there.

Given the uniquenesses, the best loadings solve an eigenproblem (Joreskog, 1967). So Newton steps
need only move the uniquenesses. The problem is posed against `correlation + diag(uniqueness)`, which
stays positive definite when a uniqueness is zero, or when there are fewer rows than columns.
"""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dsygvd

from mlesuite.base.regress import solve_normal
from mlesuite.base.types import Array
from mlesuite.inference.symmetric import inverse
from mlesuite.optimize.newton import minimise_nonnegative

HEYWOOD_UNIQUENESS = 1e-4
"""A uniqueness below this, on the correlation scale, is as good as on its bound."""

SINGULAR = 1e-12
"""A variance that is mere rounding, on the correlation scale. A start needs two more digits."""


class Factors(NamedTuple):
    """The best loadings for some uniquenesses, with the eigenproblem that gave them."""

    uniqueness: Array
    loading: Array
    value: float
    """The discrepancy: minus twice a row's mean log-density, but for a constant."""

    eigenvalues: Array
    """The uniquenesses' part in each eigenvector's variance, ascending: a half for pure noise."""

    vectors: Array

    @property
    def is_heywood(self) -> bool:
        return bool(self.uniqueness.min() < HEYWOOD_UNIQUENESS)

    @property
    def may_have_local_optima(self) -> bool:
        """Rival maxima come with a uniqueness near zero, a weak last factor, or a strong one left out."""
        if not np.isfinite(self.value) or self.is_heywood:
            return True
        k = self.loading.shape[1]
        last, following = 1 / self.eigenvalues[k - 1 : k + 1] - 2  # signal over noise
        return bool(last < max(1, 3 * following) or following > 1)

    def derivatives(self) -> tuple[Array, Array, Array]:
        """The discrepancy's gradient, Hessian and expected Hessian in the uniquenesses."""
        k = np.count_nonzero(self.eigenvalues[: self.loading.shape[1]] < 0.5)
        rest, ratios = self.vectors[:, k:] / np.sqrt(self.eigenvalues[k:]), 1 / self.eigenvalues[k:] - 1
        gradient, projection = rest**2 @ (1 - ratios), rest @ rest.T
        expected = projection**2
        hessian = 2 * projection * (rest * ratios @ rest.T) - expected
        for eigenvalue, vector in zip(self.eigenvalues[:k], self.vectors.T):
            moved, gaps = rest * vector[:, None], np.maximum(1 - eigenvalue - eigenvalue * ratios, SINGULAR)
            hessian += moved * (2 * ratios * (1 - ratios) / gaps) @ moved.T
        return gradient, hessian, expected


def principal_uniqueness(correlation: Array, k: int) -> Array:
    """The principal-factor start: most of the variance that the other columns leave unexplained."""
    precision = inverse(correlation)
    unexplained = 1 / precision.diagonal() if precision is not None else np.zeros(1)
    if unexplained.min() < 100 * SINGULAR:  # with too few rows, the largest correlation stands in for the multiple one
        unexplained = 1 - abs(correlation - np.eye(len(correlation))).max(axis=1) ** 2
    return (1 - k / (2 * len(correlation))) * unexplained


def factors_given(correlation: Array, k: int, uniqueness: Array) -> Factors:
    total = correlation + np.diag(uniqueness)
    eigenvalues, vectors, failed = dsygvd(np.diag(uniqueness), total)
    if failed or not eigenvalues[k] > SINGULAR:
        return Factors(uniqueness, np.zeros((len(total), k)), np.inf, eigenvalues, vectors)
    common = np.maximum(1 - 2 * eigenvalues[:k], 0)
    fitted = eigenvalues.copy()  # the model's variance along each eigenvector, where the sample's is 1 - eigenvalue
    fitted[:k] += common
    discrepancy = np.linalg.slogdet(total)[1] + (np.log(fitted) + (1 - eigenvalues) / fitted).sum()
    return Factors(uniqueness, total @ vectors[:, :k] * np.sqrt(common), discrepancy, eigenvalues, vectors)


def local_maximum(correlation: Array, k: int, uniqueness: Array) -> Factors:
    return minimise_nonnegative(partial(factors_given, correlation, k), uniqueness)


def rival_maxima(correlation: Array, k: int, rng: np.random.Generator) -> Iterator[Factors]:
    """Unending maxima, from two starts for each column in turn that both make it all but a factor.

    The first keeps the other uniquenesses below the principal ones. Those of nearly collinear columns are tiny, so
    such columns keep the factors for themselves. The second therefore takes the other factors from random columns,
    and leaves as unique all that those `k` columns do not explain.
    """
    principal, columns = principal_uniqueness(correlation, k), np.arange(len(correlation))
    slight = principal / 50
    for column in cycle(np.argsort(principal)):
        scattered = principal * rng.uniform(0.3, 1, len(principal))
        yield local_maximum(correlation, k, np.where(columns == column, slight, scattered))
        chosen = np.append(rng.choice(columns[columns != column], k - 1, replace=False), column)
        slopes = solve_normal(correlation[np.ix_(chosen, chosen)], correlation[chosen])
        yield local_maximum(correlation, k, np.maximum(1 - (slopes * correlation[chosen]).sum(axis=0), slight))


def information(loading: Array, uniqueness: Array, scatter: Array) -> Array:
    """One row's observed information in the loadings and then the uniquenesses, given the sample's scatter.

    With P the model's precision and T = 2 P scatter P - P, the entry for moves A and B of the covariance is
    tr(P A T B) / 2, plus a term for the covariance's own curvature in the loadings.
    """
    (d, k), P = loading.shape, inverse(loading @ loading.T + np.diag(uniqueness))
    P = np.full((d, d), np.nan) if P is None else P
    T = 2 * P @ scatter @ P - P
    PL, TL = P @ loading, T @ loading
    LPL, LTL = loading.T @ PL - np.eye(k), loading.T @ TL + np.eye(k)
    matrix = np.empty((d * k + d, d * k + d))
    for a in range(k):
        for b in range(a + 1):
            block = P * LTL[a, b] + T * LPL[a, b] + PL[:, [b]] * TL[:, a] + TL[:, [b]] * PL[:, a]
            matrix[a : d * k : k, b : d * k : k], matrix[b : d * k : k, a : d * k : k] = block / 2, block.T / 2
        block = (P * TL[:, a] + T * PL[:, a]) / 2
        matrix[a : d * k : k, d * k :], matrix[d * k :, a : d * k : k] = block, block.T
    matrix[d * k :, d * k :] = P * T / 2
    return matrix
