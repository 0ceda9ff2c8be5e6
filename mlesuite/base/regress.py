"""Linear least squares, for closed forms and first guesses."""

from typing import NamedTuple

import numpy as np

from mlesuite.base.types import Array


class Line(NamedTuple):
    intercept: float
    slopes: Array
    residuals: Array


def regress(y: Array, X: Array, intercept: bool = True, weights: Array | None = None) -> Line:
    """By the normal equations of the centred columns, refined once to the accuracy of a QR."""
    y_mean, means = (column_means(y, weights), column_means(X, weights)) if intercept else (0, np.zeros(X.shape[1]))
    centred, residuals, slopes = X - means, y - y_mean, np.zeros(len(means))
    weighted = centred.T if weights is None else centred.T * weights
    products = weighted @ centred
    for _ in range(2):
        change = solve_normal(products, weighted @ residuals)
        slopes += change
        residuals -= centred @ change
    return Line(float(y_mean - means @ slopes), slopes, residuals)


def column_means(values: Array, weights: Array | None = None) -> Array:
    weights = np.ones(len(values)) if weights is None else weights
    return weights @ values / weights.sum()


def centred_products(X: Array, means: Array) -> Array:
    """The cross-products about the means, a block of rows at a time, so that a long table is not copied."""
    rows, products = block_rows(X), np.zeros((len(means), len(means)))
    offsets = np.tile(means, (min(rows, len(X)), 1))  # NumPy broadcasts along short rows at half the speed
    for first in range(0, len(X), rows):
        block = X[first : first + rows] - offsets[: len(X) - first]
        products += block.T @ block
    return products


def block_rows(table: Array) -> int:
    """As many as stay in the processor's cache, but enough to make a wide table's products efficient."""
    return max(2**15 // table.shape[1], 2048)


def solve_normal(products: Array, right: Array) -> Array:
    """Solve normal equations. If they are singular, this is the shortest solution."""
    from scipy.linalg.lapack import dposv  # here, so that usage errors need no SciPy

    _, solution, failed = dposv(products, right)
    return np.linalg.lstsq(products, right)[0] if failed else solution
