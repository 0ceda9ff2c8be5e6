"""Covariances of estimates that are too large to write out, built from pieces that are not.

Each has the `len`, `@` and `diagonal` of the array that it stands for. 500 columns have 125,250
covariances, and the covariance of those would take 125 GB.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from mlesuite.base.types import Array, Mask
from mlesuite.inference.symmetric import inverse, symmetric, triangle

MOST_CELLS = 30_000_000
"""The most numbers that `holding` writes out."""

type Structured = Array | Wishart | Kronecker | Blocks | Updated


@dataclass(frozen=True, eq=False)
class Wishart:
    """Of the lower triangle of a normal sample's covariance: (s_ik s_jl + s_il s_jk) / rows."""

    matrix: Array
    rows: float

    def __len__(self) -> int:
        return len(self.matrix) * (len(self.matrix) + 1) // 2

    def __matmul__(self, vectors: Array) -> Array:
        doubled = symmetric(vectors.T) * (1 + np.eye(len(self.matrix)))
        return triangle(self.matrix @ doubled @ self.matrix).T / self.rows

    def diagonal(self) -> Array:
        variances = self.matrix.diagonal()
        return triangle(variances[:, None] * variances + self.matrix**2) / self.rows


@dataclass(frozen=True, eq=False)
class Kronecker:
    """Of a table of estimates, as in a multivariate regression: the Kronecker product of these two matrices."""

    of_rows: Array
    of_columns: Array
    places: NDArray[np.intp]
    """Where each cell of the table is in the vector."""

    def __len__(self) -> int:
        return self.places.size

    def __matmul__(self, vectors: Array) -> Array:
        products = np.empty(vectors.T.shape)
        products[..., self.places] = self.of_rows @ vectors.T[..., self.places] @ self.of_columns
        return products.T

    def diagonal(self) -> Array:
        variances = np.empty(len(self))
        variances[self.places] = self.of_rows.diagonal()[:, None] * self.of_columns.diagonal()
        return variances


@dataclass(frozen=True, eq=False)
class Blocks:
    """Of groups of estimates that are uncorrelated with each other."""

    parts: tuple[Structured, ...]
    source: str = "the Hessian"

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __matmul__(self, vectors: Array) -> Array:
        ends = accumulate(map(len, self.parts))
        return np.concatenate([part @ vectors[end - len(part) : end] for part, end in zip(self.parts, ends)])

    def diagonal(self) -> Array:
        return np.concatenate([part.diagonal() for part in self.parts])


@dataclass(frozen=True, eq=False)
class Updated:
    """`base + basis @ core @ basis.T`, with exact zeros for the entries that are not `free`."""

    base: Structured
    basis: Array
    core: Array
    free: Mask | bool = True

    def __len__(self) -> int:
        return len(self.basis)

    def __matmul__(self, vectors: Array) -> Array:
        vectors = (vectors.T * self.free).T
        return ((self.base @ vectors + self.basis @ (self.core @ (self.basis.T @ vectors))).T * self.free).T

    def diagonal(self) -> Array:
        return np.where(self.free, self.base.diagonal() + (self.basis @ self.core * self.basis).sum(axis=1), 0)


def affordable(held: Mask) -> bool:
    """Whether `holding` can hold so many entries."""
    return int(held.sum()) * len(held) <= MOST_CELLS


def holding(covariance: Structured, held: Mask) -> Structured:
    """The covariance once some entries are known: that of a normal vector, given them."""
    if not held.any():
        return covariance
    picks = np.zeros((len(held), np.count_nonzero(held)))
    picks[held] = np.eye(picks.shape[1])
    columns = covariance @ picks
    return Updated(covariance, columns, -np.linalg.inv(columns[held]), ~held)


def constrained_inverse(matrix: Array, normals: Array, held: Mask, most_inflation: float) -> Array | None:
    """The inverse of an information matrix along constraints with these `normals`, with zeros for the `held` entries.

    None unless it is positive definite there, with no variance inflated more than `most_inflation` times.
    """
    if not (held | (matrix.diagonal() > 0)).all():
        return None
    sizes = ~held / np.sqrt(np.where(held, 1, matrix.diagonal()))
    normals = normals * sizes
    normals /= np.sqrt((normals**2).sum(axis=1, keepdims=True))
    system = matrix * sizes * sizes[:, None] + normals.T @ normals  # the constraints curve the flat directions
    system[held, held] = 1
    covariance = inverse(system)
    if covariance is None or covariance.diagonal().max() > most_inflation:
        return None
    across = covariance @ normals.T
    covariance -= across @ np.linalg.solve(normals @ across, across.T)
    np.fill_diagonal(covariance, covariance.diagonal().clip(0))
    return covariance * sizes * sizes[:, None]
