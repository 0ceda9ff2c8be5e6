"""How to measure and to factorise the symmetric matrices of one pattern."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from mlesuite.base.types import Array
from mlesuite.sparse import loops
from mlesuite.sparse.dependence import Pattern, TooDense
from mlesuite.sparse.factor import DiagonalFactor, Elimination, Factor, TridiagonalFactor

MOST_MULTIPLICATIONS = 5e8
"""In one factorisation: about a second, and those of a dense matrix of 1,400 rows. A fit takes hundreds."""

MOST_PRODUCT_ENTRIES = 5e7
"""Colours times rows."""


class Structure:
    """Columns of one colour are measured together, by the matrix's product with that colour's row of `seeds`."""

    factor: Callable[[Array], Factor | None]
    """That of a matrix's entries. None unless it is positive definite."""

    def __init__(self, pattern: Pattern) -> None:
        self.size = size = pattern.shape[0]
        every = np.arange(size)
        bandwidth = abs(np.subtract(*pattern.nonzero())).max(initial=0)
        self._pattern = pattern
        if bandwidth == 0:
            rows, columns, colours, self.factor = every[:0], every[:0], np.zeros(size, int), DiagonalFactor.of
        elif bandwidth == 1:
            rows, columns, colours, self.factor = every[1:], every[:-1], every % 3, TridiagonalFactor.of
        else:
            rows, columns, colours = _coloured(pattern + pattern.T + sparse.eye_array(size, dtype=bool))
            self.factor = Elimination(size, rows, columns).factor
        self.seeds = (colours == np.arange(colours.max() + 1)[:, None]).astype(float)
        self.places = colours[np.r_[every, columns]] * size + np.r_[every, rows]
        """Where each of the matrix's entries is among the products, laid end to end."""

    @cached_property
    def groups(self) -> np.ndarray:
        """For each variable, the number of its block, if the matrix is ordered to be block diagonal."""
        from scipy.sparse.csgraph import connected_components

        return connected_components(self._pattern, directed=False)[1]


def _coloured(pattern: Pattern) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row and the column at which each entry off the diagonal is read, and the columns' colours."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    def reordered(order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        matrix = pattern[order][:, order].sorted_indices()
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)

    # QDLDL finds a better order than either of these, but would factorise before it could be stopped.
    densest_first, cost = np.argsort(-np.diff(pattern.indptr), stable=True), loops.compiled(loops.factorisation_cost)
    orders = densest_first[::-1], reverse_cuthill_mckee(pattern, symmetric_mode=True)
    if all(cost(*reordered(order), MOST_MULTIPLICATIONS) > MOST_MULTIPLICATIONS for order in orders):
        raise TooDense
    rank = np.argsort(densest_first)
    colours = loops.compiled(loops.colour_columns)(*reordered(densest_first))[rank]
    if (colours.max() + 1) * len(colours) > MOST_PRODUCT_ENTRIES:
        raise TooDense
    rows, columns = pattern.nonzero()
    is_read = rank[columns] < rank[rows]
    return rows[is_read], columns[is_read], colours
