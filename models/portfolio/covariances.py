"""Covariances of estimates that are too large to write out, built from pieces that are not.

Each has the `len`, `@` and `diagonal` of the array that it stands for. 500 assets have 125,250
covariances, and the covariance of those would take 125 GB.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlesuite.base.types import Array, Mask
from mlesuite.models.portfolio.matrices import symmetric, triangle

MOST_CELLS = 30_000_000
"""The most numbers that `holding` writes out."""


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
class Blocks:
    """Of groups of estimates that are uncorrelated with each other."""

    parts: tuple[Any, ...]
    source: str = "the Hessian"

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __matmul__(self, vectors: Array) -> Array:
        products, start = [], 0
        for part in self.parts:
            products.append(part @ vectors[start : (start := start + len(part))])
        return np.concatenate(products)

    def diagonal(self) -> Array:
        return np.concatenate([part.diagonal() for part in self.parts])


@dataclass(frozen=True, eq=False)
class Updated:
    """`base + basis @ core @ basis.T`, with exact zeros for the entries that are not `free`."""

    base: Any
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
    return np.count_nonzero(held) * len(held) <= MOST_CELLS


def holding(covariance: Any, held: Mask) -> Any:
    """The covariance once some entries are known: that of a normal vector, given them."""
    if not held.any():
        return covariance
    picks = np.zeros((len(held), np.count_nonzero(held)))
    picks[held] = np.eye(picks.shape[1])
    columns = covariance @ picks
    return Updated(covariance, columns, -np.linalg.inv(columns[held]), ~held)
