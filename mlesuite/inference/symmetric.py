"""Symmetric matrices, and their lower triangles row by row."""

from functools import lru_cache
from math import isqrt

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dpotrf, dpotri

from mlesuite.base.types import Array


@lru_cache(maxsize=16)
def triangle_places(size: int) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """For a triangle of `size` entries: where each cell of the matrix is in it, and the reverse."""
    rows, columns = np.tril_indices(isqrt(2 * size))
    places = np.empty((rows[-1] + 1,) * 2, np.int32)
    places[rows, columns] = places[columns, rows] = range(size)
    return places, rows * len(places) + columns


def symmetric(packed: Array) -> Array:
    """The matrix of a lower triangle. Leading axes are kept."""
    return packed.take(triangle_places(packed.shape[-1])[0], axis=-1)


def triangle(matrix: Array) -> Array:
    *leading, d, _ = matrix.shape
    return matrix.reshape(*leading, d * d).take(triangle_places(d * (d + 1) // 2)[1], axis=-1)


def inverse(matrix: Array) -> Array | None:
    """The inverse of a symmetric matrix, or None unless it is positive definite."""
    cholesky, failed = dpotrf(matrix.T, lower=True)
    if failed or not np.isfinite(cholesky[-1, -1]):
        return None
    half = dpotri(cholesky, lower=True, overwrite_c=True)[0]
    whole = half + half.T
    np.fill_diagonal(whole, half.diagonal())
    return whole
