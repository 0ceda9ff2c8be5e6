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
    """The matrix of a lower triangle, in NumPy or in a graph."""
    return packed[_places(packed.type.shape[0] if isinstance(packed, Variable) else len(packed))[0]]


def triangle(matrix: Array) -> Array:
    return matrix.ravel()[_places(len(matrix) * (len(matrix) + 1) // 2)[1]]


def positive_definite(name: str, dim: str) -> Variable:
    """A matrix that is flat in its entries. Where it is not positive definite the likelihood is undefined."""
    size = len(pm.modelcontext(None).coords[dim])
    identity = triangle(np.eye(isqrt(2 * size)))
    return symmetric(parameter(name, np.where(identity, 0.0, -np.inf), dims=dim, transform=ByCholesky(size)))


class ByCholesky(Transform):
    """For PyMC's own optimisers and samplers: the Cholesky factor, with the log of its diagonal."""

    name = "cholesky"
    ndim_supp = 1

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
