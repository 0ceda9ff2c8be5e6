"""The loops over a general sparse matrix that SciPy lacks. numba compiles them on first use.

A matrix is given by the `starts` of its columns, the `rows` of its entries in ascending order, and their values.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from mlesuite.base.types import Array


@cache
def compiled(loop: Callable) -> Callable:
    from mlesuite.compiler.numba_function import compile_python

    return compile_python(loop)


def colour_columns(starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Colours under which a symmetric matrix's entry `(i, j)`, for `j <= i`, is alone of its colour in row `i`.

    With the densest columns first, those of few entries share a colour even where all meet in a dense row.
    """
    size = len(starts) - 1
    colours, barred_for = np.zeros(size, np.int64), np.full(size + 1, -1)
    for j in range(size):
        for i in rows[starts[j] : starts[j + 1]]:
            for k in rows[starts[i] : starts[i + 1]]:
                if k >= j or k > i:
                    break
                barred_for[colours[k]] = j
        while barred_for[colours[j]] == j:
            colours[j] += 1
    return colours


def factorisation_cost(starts: np.ndarray, rows: np.ndarray, limit: float) -> float:
    """The multiplications that a symmetric matrix's factor takes in this order, counted up to a limit."""
    size = len(starts) - 1
    parents, visited, counts, cost = np.full(size, -1), np.full(size, -1), np.zeros(size), 0.0
    for j in range(size):
        for i in rows[starts[j] : starts[j + 1]]:
            while i < j and visited[i] != j:  # up the elimination tree
                parents[i] = j if parents[i] < 0 else parents[i]
                visited[i] = j
                counts[i] += 1
                cost += float(counts[i])
                i = parents[i]
        if cost > limit:
            break
    return cost


def solve_lower(starts: np.ndarray, rows: np.ndarray, lower: Array, b: Array, transposed: bool) -> Array:
    """For a unit triangular matrix, of which the entries below the diagonal are given."""
    x = b.copy()
    if transposed:
        for j in range(len(x) - 1, -1, -1):
            for p in range(starts[j], starts[j + 1]):
                x[j] -= lower[p] * x[rows[p]]
    else:
        for j in range(len(x)):
            for p in range(starts[j], starts[j + 1]):
                x[rows[p]] -= lower[p] * x[j]
    return x


def reverse_ldl(starts: np.ndarray, rows: np.ndarray, lower: Array, diagonal: Array, below: Array) -> None:
    """Takahashi's recursion, in place, from each column's own terms to the symmetric matrix on the factor's pattern."""
    place = np.full(len(diagonal), -1)
    for j in range(len(diagonal) - 1, -1, -1):
        for p in range(starts[j], starts[j + 1]):
            place[rows[p]] = p
            diagonal[j] -= lower[p] * below[p]
        for p in range(starts[j], starts[j + 1]):
            k = rows[p]
            below[p] -= diagonal[k] * lower[p]
            for q in range(starts[k], starts[k + 1]):
                other = place[rows[q]]
                if other >= starts[j] and other < starts[j + 1]:
                    below[other] -= below[q] * lower[p]
                    below[p] -= below[q] * lower[other]
        for p in range(starts[j], starts[j + 1]):
            diagonal[j] -= lower[p] * below[p]
