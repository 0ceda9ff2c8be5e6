"""Factor analysis on a correlation matrix: the steps that supply a point, and the information there.

Given the uniquenesses, the best loadings solve an eigenproblem (Joreskog, 1967). So Newton steps
need only move the uniquenesses. The problem is posed against `correlation + diag(uniqueness)`, which
stays positive definite when a uniqueness is zero, or when there are fewer rows than columns.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv, dsygvd

from mlesuite.base.types import Array, Mask
from mlesuite.models.portfolio.matrices import inverse


class Factors(NamedTuple):
    """The best loadings for some uniquenesses, with the eigenproblem that gave them."""

    uniqueness: Array
    loading: Array
    misfit: float
    """Minus twice a row's mean log-density, but for a constant."""

    shares: Array
    """The uniquenesses' part in each eigenvector's variance, ascending: a half for pure noise."""

    vectors: Array

    @property
    def may_have_local_optima(self) -> bool:
        """Rival maxima come with a uniqueness near zero, a weak last factor, or a strong one left out."""
        if not np.isfinite(self.misfit) or self.uniqueness.min() < 1e-4:
            return True
        last, following = 1 / self.shares[self.loading.shape[1] - 1 :][:2] - 2  # signal over noise
        return bool(last < max(1, 3 * following) or following > 1)


def principal_uniqueness(correlation: Array, k: int) -> Array:
    """The principal-factor start: a share of the variance that the other columns leave unexplained."""
    precision = inverse(correlation)
    unexplained = 1 / precision.diagonal() if precision is not None else np.zeros(1)
    if unexplained.min() < 1e-10:  # with too few rows, the largest correlation stands in for the multiple one
        unexplained = 1 - abs(correlation - np.eye(len(correlation))).max(axis=1) ** 2
    return (1 - k / (2 * len(correlation))) * unexplained


def factors_given(correlation: Array, uniqueness: Array, k: int) -> Factors:
    total = correlation + np.diag(uniqueness)
    shares, vectors, failed = dsygvd(np.diag(uniqueness), total)
    if failed or not shares[k] > 1e-12:
        return Factors(uniqueness, np.zeros((len(total), k)), np.inf, shares, vectors)
    common = np.maximum(1 - 2 * shares[:k], 0)
    fitted = shares.copy()  # the model's variance along each eigenvector, where the sample's is 1 - share
    fitted[:k] += common
    misfit = np.linalg.slogdet(total)[1] + (np.log(fitted) + (1 - shares) / fitted).sum()
    return Factors(uniqueness, total @ vectors[:, :k] * np.sqrt(common), misfit, shares, vectors)


def settle(correlation: Array, uniqueness: Array, k: int) -> Factors:
    """Newton steps from some uniquenesses, which may end at zero."""
    at = factors_given(correlation, uniqueness, k)
    for _ in range(100 if np.isfinite(at.misfit) else 0):
        step, gain = _newton_step(at)
        if not gain > 1e-15:
            break
        for length in 0.5 ** np.arange(12):
            new = factors_given(correlation, np.maximum(at.uniqueness + length * step, 0), k)
            if new.misfit < at.misfit + 1e-13 * len(step):
                break
        else:
            break
        at = new
    return at


def _newton_step(at: Factors) -> tuple[Array, float]:
    """The step and the gain that it promises. Where the misfit is not convex, it is Fisher's scoring step."""
    k = np.count_nonzero(at.shares[: at.loading.shape[1]] < 0.5)
    rest, ratios = at.vectors[:, k:] / np.sqrt(at.shares[k:]), 1 / at.shares[k:] - 1
    gradient, projection = rest**2 @ (1 - ratios), rest @ rest.T
    scoring = projection**2
    hessian = 2 * projection * (rest * ratios @ rest.T) - scoring
    for share, vector in zip(at.shares[:k], at.vectors.T):
        moved = rest * vector[:, None]
        hessian += moved * (2 * ratios * (1 - ratios) / np.maximum(1 - share - share * ratios, 1e-12)) @ moved.T
    # An entry that a slight push would take to zero goes there, and stays out of the system.
    free = at.uniqueness * scoring.diagonal() > 1e-2 * gradient
    step = -at.uniqueness
    for matrix in hessian, scoring + np.diag(1e-8 * scoring.diagonal() + 1e-12):
        _, solution, failed = dposv(matrix[free][:, free], -gradient[free]) if free.any() else (None, step[free], 0)
        if not failed:
            step[free] = solution
            return step, -gradient @ step
    return step, 0.0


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


def bordered_inverse(matrix: Array, normals: Array, held: Mask, most: float) -> Array | None:
    """The inverse of an information matrix along some constraints, with zeros for the `held` entries.

    None unless it is positive definite there, with no variance inflated more than `most` times.
    """
    if not (held | (matrix.diagonal() > 0)).all():
        return None
    sizes = ~held / np.sqrt(np.where(held, 1, matrix.diagonal()))
    normals = normals * sizes
    normals /= np.sqrt((normals**2).sum(axis=1, keepdims=True))
    system = matrix * sizes * sizes[:, None] + normals.T @ normals  # the constraints curve the flat directions
    system[held, held] = 1
    covariance = inverse(system)
    if covariance is None or covariance.diagonal().max() > most:
        return None
    across = covariance @ normals.T
    covariance -= across @ np.linalg.solve(normals @ across, across.T)
    np.fill_diagonal(covariance, covariance.diagonal().clip(0))
    return covariance * sizes * sizes[:, None]
