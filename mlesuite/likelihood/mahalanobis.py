"""The log-determinant and the Mahalanobis distance of each row, under a covariance matrix of its own.

LAPACK spends longer on each call than on a small matrix, and PyTensor's gradient of a Cholesky factor makes several
more. Here one sweep serves a block of rows at a time, and gives the inverses that the gradient needs.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op, Variable

from mlesuite.base.types import Array

BLOCK = 32  # rows that are swept together: enough to vectorise, and few enough to stay in the cache


def log_det_and_distance(covariances: Variable, y: Variable, seen: Variable) -> tuple[Variable, Variable]:
    """Of the entries of each row of `y` that are `seen`. The distance is squared."""
    _compiled_sweep()
    log_det, distance, _, _ = Mahalanobis()(covariances, y, seen)
    return log_det, distance


class Mahalanobis(Op):
    """Its last two outputs, the inverses and their products with `y`, only serve its gradient."""

    __props__ = ()

    def make_node(self, covariances: Variable, y: Variable, seen: Variable) -> Apply:
        return Apply(self, [covariances, y, seen], [pt.dvector(), pt.dvector(), pt.dtensor3(), pt.dmatrix()])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Array]]) -> None:
        for output, value in zip(outputs, _compiled_sweep()(*(np.require(a, requirements="CW") for a in inputs))):
            output[0] = value

    def infer_shape(self, node: Apply, shapes: list[tuple]) -> list[tuple]:
        return [shapes[1][:1], shapes[1][:1], shapes[0], shapes[1]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True, True, False, False], [False, True, False, False], [False] * 4]

    def pullback(self, inputs: list[Variable], outputs: list[Variable], cotangents: list[Variable]) -> list[Variable]:
        (of_log_det, of_distance, _, _), (_, _, inverses, solved) = cotangents, outputs
        pulled = of_distance[:, None] * solved
        of_covariances = of_log_det[:, None, None] * inverses - pulled[:, :, None] * solved[:, None, :]
        return [of_covariances, 2 * pulled, DisconnectedType()()]


def sweep(covariances: Array, y: Array, seen: Array) -> tuple[Array, Array, Array, Array]:
    """Beaton's sweep operator on the lower triangle of each matrix, bordered by its row of `y`.

    That leaves minus the inverse, the solution, and minus the distance in the corner. An entry that is not seen
    has a variance of one and no covariances. A matrix that is not positive definite has a log-determinant of NaN.
    """
    rows, n = y.shape
    log_det, distance, inverses, solved = np.empty(rows), np.empty(rows), np.empty((rows, n, n)), np.empty((rows, n))
    work, column, ratio = np.empty((n + 1, n + 1, BLOCK)), np.empty((n + 1, BLOCK)), np.empty((n + 1, BLOCK))
    for first in range(0, rows, BLOCK):
        size = min(BLOCK, rows - first)
        for b in range(size):
            t = first + b
            log_det[t] = work[n, n, b] = 0.0
            for i in range(n):
                for j in range(i):
                    work[i, j, b] = covariances[t, i, j] * seen[t, i] * seen[t, j]
                work[i, i, b], work[n, i, b] = covariances[t, i, i] if seen[t, i] else 1.0, y[t, i] * seen[t, i]
        for k in range(n):
            for i in range(n + 1):
                high, low = (i, k) if i > k else (k, i)
                for b in range(size):
                    column[i, b] = work[high, low, b]
                    ratio[i, b] = (-1.0 if i == k else column[i, b]) / work[k, k, b]
            for i in range(n + 1):
                for j in range(i + 1):
                    for b in range(size):
                        work[i, j, b] -= column[i, b] * ratio[j, b]
            for i in range(n + 1):
                high, low = (i, k) if i > k else (k, i)
                for b in range(size):
                    work[high, low, b] = ratio[i, b]
            for b in range(size):
                log_det[first + b] += np.log(column[k, b])
        for b in range(size):
            t = first + b
            distance[t] = -work[n, n, b]
            for i in range(n):
                solved[t, i] = work[n, i, b]
                for j in range(i + 1):
                    inverses[t, i, j] = inverses[t, j, i] = -work[i, j, b] * seen[t, i] * seen[t, j]
    return log_det, distance, inverses, solved


@cache
def _compiled_sweep() -> Callable:
    """It is machine code in both ways of running. numba is slow to import, so that waits until now."""
    from mlesuite.compiler.numba_function import compile_python, implement

    implement(Mahalanobis, sweep)
    return compile_python(sweep)
