"""White's and Newey and West's variances, without the matrix of which they are the diagonal.

An estimate's error is a sum of each row's influence on it. Its variance is the sum of the influences'
squares, and of their products some rows apart with Bartlett's weights.
"""

from collections.abc import Iterator

import numpy as np

from mlesuite.base.types import Array
from mlesuite.inference.bandwidth import bartlett_weights
from mlesuite.inference.symmetric import triangle


def product_variances(left: Array, right: Array, lags: int) -> Array:
    """For influences `outer(left[t], right[t])`."""
    terms = (weight * (left[t] * left[s]).T @ (right[t] * right[s]) for weight, t, s in _bartlett(len(left), lags))
    return sum(terms, np.zeros(()))


def scatter_variances(e: Array, matrix: Array, multiples: Array, lags: int) -> Array:
    """For influences `outer(e[t], e[t]) - multiples[t] * matrix`, as a lower triangle."""
    total = np.zeros_like(matrix)
    for weight, t, s in _bartlett(len(e), lags):
        products, crossed = e[t] * e[s], e[t].T * multiples[s] @ e[t] + e[s].T * multiples[t] @ e[s]
        total += weight * (products.T @ products - matrix * crossed + matrix**2 * (multiples[t] @ multiples[s]))
    return triangle(total)


def _bartlett(n: int, lags: int) -> Iterator[tuple[float, slice, slice]]:
    """Each lag's weight, counting both directions, with the later rows and the earlier ones."""
    for lag, weight in enumerate([1, *2 * bartlett_weights(lags)]):
        yield weight, slice(lag, n), slice(n - lag)
