"""A positive definite matrix as `L D L'`: by LAPACK if it is tridiagonal, and otherwise by QDLDL.

A matrix is the vector of its entries: the diagonal, and then one of each pair off it.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from threading import Lock

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpttrf, dpttrs, dtbtrs

from mlesuite.base.types import Array
from mlesuite.sparse import loops

type Positions = np.ndarray | slice


def inner(a: Array, b: Array) -> float:
    """`a @ b`, for which BLAS would wake its threads. On a busy machine that takes a hundred times as long."""
    return float(np.einsum("i,i", a, b))


class Factor(ABC):
    """`lower` has the entries of `L` below its diagonal, which lie in `rows` and `columns`, and `pivots` those of `D`.

    `R = inverse(L') / sqrt(D)` is a root of the inverse.
    """

    rows: Positions
    columns: Positions

    def __init__(self, lower: Array, pivots: Array) -> None:
        self.lower, self.pivots = lower, pivots

    @property
    def log_det(self) -> float:
        return float(np.log(self.pivots).sum())

    def solve(self, b: Array) -> Array:
        return self._backward(self._forward(b) / self.pivots)

    def root(self, z: Array) -> Array:
        """`R @ z`."""
        return self._backward(z * self._scales)

    def root_transposed(self, b: Array) -> Array:
        """`R' @ b`."""
        return self._forward(b) * self._scales

    @cached_property
    def _scales(self) -> Array:
        return 1 / np.sqrt(self.pivots)

    @property
    def inverse_diagonal(self) -> Array:
        return self.log_det_gradient()[: len(self.pivots)]

    def log_det_gradient(self) -> Array:
        """In the matrix's entries. It is the inverse there, doubled off the diagonal."""
        return self._reverse(1 / self.pivots, np.zeros(len(self.lower)))

    def root_cotangent(self, z: Array, move: Array, whitened: Array) -> Array:
        """For `move = R @ z` and `whitened = R' @ b`, what `pull_back` needs to differentiate `b @ move`. They add."""
        scaled = whitened * self._scales
        return -np.concatenate([scaled * z * self._scales, move[self.rows] * scaled[self.columns]]) / 2

    def pull_back(self, cotangent: Array, log_det_weight: float) -> Array:
        """The gradient in the matrix's entries, of what gave the cotangent plus a multiple of `log_det`."""
        diagonal, below = np.split(cotangent, [len(self.pivots)])
        return self._reverse(diagonal + log_det_weight / self.pivots, below.copy())

    @abstractmethod
    def _forward(self, b: Array) -> Array:
        """`inverse(L) @ b`."""

    @abstractmethod
    def _backward(self, b: Array) -> Array:
        """`inverse(L') @ b`."""

    @abstractmethod
    def _reverse(self, diagonal: Array, below: Array) -> Array:
        """Reverse-mode differentiation of the factorisation, which generalises Takahashi's selected inverse."""


class DiagonalFactor(Factor):
    rows = columns = slice(0)

    @classmethod
    def of(cls, entries: Array) -> Factor | None:
        """None unless the matrix is positive definite."""
        return cls(entries[:0], entries) if entries.min() > 0 else None

    def _forward(self, b: Array) -> Array:
        return b

    _backward = _forward

    def _reverse(self, diagonal: Array, below: Array) -> Array:
        return diagonal


class TridiagonalFactor(Factor):
    rows, columns = slice(1, None), slice(-1)

    @classmethod
    def of(cls, entries: Array) -> Factor | None:
        size = (len(entries) + 1) // 2
        pivots, lower, failed = dpttrf(entries[:size], entries[size:])
        return None if failed else cls(lower, pivots)

    def solve(self, b: Array) -> Array:
        return dpttrs(self.pivots, self.lower, b)[0]

    @cached_property
    def _band(self) -> Array:
        return _bidiagonal(self.lower)

    def _forward(self, b: Array) -> Array:
        return dtbtrs(self._band, b, uplo="L", trans="N", diag="U")[0]

    def _backward(self, b: Array) -> Array:
        return dtbtrs(self._band, b, uplo="L", trans="T", diag="U")[0]

    def _reverse(self, diagonal: Array, below: Array) -> Array:
        diagonal[:-1] -= 2 * self.lower * below
        diagonal = dtbtrs(_bidiagonal(-(self.lower**2)), diagonal, uplo="L", trans="T", diag="U")[0]
        return np.concatenate([diagonal, 2 * (below - self.lower * diagonal[1:])])


def _bidiagonal(lower: Array) -> Array:
    """In LAPACK's band storage, whose unit diagonal and last corner are never read."""
    band = np.empty((2, len(lower) + 1), order="F")
    band[1, :-1] = lower
    return band


class Elimination:
    """QDLDL's fill-reducing order for matrices with entries at these places off the diagonal, and its factors."""

    def __init__(self, size: int, rows: np.ndarray, columns: np.ndarray) -> None:
        import qdldl

        places = np.r_[:size, np.minimum(rows, columns)], np.r_[:size, np.maximum(rows, columns)]
        self._upper = sparse.csc_matrix((np.arange(1.0, size + len(rows) + 1), places), (size, size))
        self._sources, self._lock = self._upper.data.astype(int) - 1, Lock()
        self._upper.data = np.where(self._sources < size, size, 1.0)  # any matrix that is positive definite
        self._solver = qdldl.Solver(self._upper, upper=True)
        lower, _, self.order = self._solver.factors()
        self.starts, self.rows = lower.indptr.astype(np.int64), lower.indices.astype(np.int64)
        self.rank = np.argsort(self.order)
        """Of each variable, in the order of elimination."""

        factor_columns = np.repeat(np.arange(size), np.diff(self.starts))
        self.variables = self.order[self.rows], self.order[factor_columns]
        """Those of the row and of the column of each of the factor's entries."""

        first, second = np.sort([self.rank[rows], self.rank[columns]], axis=0)
        self.places = np.searchsorted(factor_columns * size + self.rows, first * size + second)
        """Of the matrix's own entries among the factor's."""

    def factor(self, entries: Array) -> Factor | None:
        with self._lock:
            self._upper.data = entries[self._sources]
            self._solver.update(self._upper, upper=True)
            lower, pivots, _ = self._solver.factors()
        return SparseFactor(self, lower.data, pivots[self.rank]) if pivots.min() > 0 else None


class SparseFactor(Factor):
    """Its vectors are in the variables' own order."""

    def __init__(self, elimination: Elimination, lower: Array, pivots: Array) -> None:
        super().__init__(lower, pivots)
        self._elimination, (self.rows, self.columns) = elimination, elimination.variables
        self._matrix = elimination.starts, elimination.rows, lower

    def _forward(self, b: Array, transposed: bool = False) -> Array:
        order, rank = self._elimination.order, self._elimination.rank
        return loops.compiled(loops.solve_lower)(*self._matrix, b[order], transposed)[rank]

    def _backward(self, b: Array) -> Array:
        return self._forward(b, transposed=True)

    def _reverse(self, diagonal: Array, below: Array) -> Array:
        elimination = self._elimination
        diagonal = diagonal[elimination.order]
        loops.compiled(loops.reverse_ldl)(*self._matrix, diagonal, below)
        return np.concatenate([diagonal[elimination.rank], 2 * below[elimination.places]])
