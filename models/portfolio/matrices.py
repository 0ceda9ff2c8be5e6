"""Symmetric matrices as parameters: their lower triangles, row by row."""

from collections.abc import Sequence
from functools import lru_cache
from math import isqrt
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable
from scipy.linalg.lapack import dpotrf, dpotri

from mlesuite.base.types import Array
from mlesuite.likelihood.parameters import parameter


@lru_cache(maxsize=16)
def pairs(names: Sequence[str]) -> tuple[str, ...]:
    """The labels of a lower triangle."""
    return tuple(f"{row}, {column}" for i, row in enumerate(names) for column in names[: i + 1])


@lru_cache(maxsize=16)
def _places(size: int) -> tuple[np.ndarray, np.ndarray]:
    """For a triangle of `size` entries: where each cell of the matrix is in it, and the reverse."""
    rows, columns = np.tril_indices(isqrt(2 * size))
    places = np.empty((rows[-1] + 1,) * 2, np.int32)
    places[rows, columns] = places[columns, rows] = range(size)
    return places, rows * len(places) + columns


def symmetric(packed: Any) -> Any:
    """The matrix of a lower triangle, in NumPy or in a graph. Leading axes are kept."""
    if isinstance(packed, Variable):
        return packed[_places(packed.type.shape[0])[0]]
    return packed.take(_places(packed.shape[-1])[0], axis=-1)


def triangle(matrix: Array) -> Array:
    *leading, d, _ = matrix.shape
    return matrix.reshape(*leading, d * d).take(_places(d * (d + 1) // 2)[1], axis=-1)


def centred(y: Array) -> tuple[Array, Array]:
    """The columns' means, and the deviations from them."""
    means = np.ones(len(y)) @ y / len(y)
    return means, y - means


def inverse(matrix: Array) -> Array | None:
    """The inverse of a symmetric matrix, or None unless it is positive definite."""
    root, failed = dpotrf(matrix.T, lower=True)
    if failed or not np.isfinite(root[-1, -1]):
        return None
    half = dpotri(root, lower=True, overwrite_c=True)[0]
    whole = half + half.T
    np.fill_diagonal(whole, half.diagonal())
    return whole


def positive_definite(name: str, dim: str) -> Variable:
    """A matrix that is flat in its entries. Where it is not positive definite the likelihood is undefined."""
    size = len(pm.modelcontext(None).coords[dim])
    identity = triangle(np.eye(isqrt(2 * size)))
    return symmetric(parameter(name, np.where(identity, 0.0, -np.inf), dims=dim, transform=ByCholesky(size)))


def variance_priors(name: str, names: Sequence[str], variances: Array, rows: int) -> dict[str, Variable]:
    """Weak priors on the diagonal, where the `rows` that the means leave are too few for a flat one.

    Under a flat prior the posterior of a d by d covariance needs over 2d such rows, and its variance 2d + 4.
    """
    if rows > 2 * len(names) + 4:
        return {}
    return {f"{name}[{a}, {a}]": pm.HalfNormal.dist(5 * variance) for a, variance in zip(names, variances)}


class ByCholesky(Transform):
    """For PyMC's own optimisers and samplers: the Cholesky factor, with the log of its diagonal."""

    name = "cholesky"
    ndim_supp = 1
    support = "positive definite"

    def __init__(self, size: int) -> None:
        self.places, self.cells = _places(size)
        self.diagonal = self.places.diagonal().copy()

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        root = pt.linalg.cholesky(value[self.places]).ravel()[self.cells]
        return root[self.diagonal].set(pt.log(root[self.diagonal]))

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        root = pt.tril(value[self.diagonal].set(pt.exp(value[self.diagonal]))[self.places])
        return (root @ root.T).ravel()[self.cells]

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        d = len(self.diagonal)
        return d * np.log(2) + value[self.diagonal] @ (d + 1.0 - np.arange(d))
