"""The log-determinant and the squared Mahalanobis distance of each row, under a covariance matrix of its own.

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

BLOCK = 136
"""Rows that are swept together: enough to vectorise, and no power of two, whose strides would collide in the cache."""


def log_det_and_distance(covariances: Variable, y: Variable, seen: Variable) -> tuple[Variable, Variable]:
    """Of the entries of each row of `y` that are `seen`. A row of `covariances` is a lower triangle, row by row."""
    _compiled_sweep()
    log_det, distance, *_ = Mahalanobis()(covariances, y, seen)
    return log_det, distance


class Mahalanobis(Op):
    """Its last three outputs are the gradients of the first two: both in the matrices, and the distance's in `y`."""

    __props__ = ()

    def make_node(self, covariances: Variable, y: Variable, seen: Variable) -> Apply:
        return Apply(self, [covariances, y, seen], [pt.dvector(), pt.dvector(), *pt.dmatrices(3)])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Array]]) -> None:
        for output, value in zip(outputs, _compiled_sweep()(*(np.require(a, None, ["C", "W"]) for a in inputs))):
            output[0] = value

    def infer_shape(self, node: Apply, shapes: list[tuple]) -> list[tuple]:
        return [shapes[1][:1], shapes[1][:1], shapes[0], shapes[0], shapes[1]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True, True, False, False, False], [False, True, False, False, False], [False] * 5]

    def pullback(self, inputs: list[Variable], outputs: list[Variable], cotangents: list[Variable]) -> list[Variable]:
        of_log_det, of_distance = (cotangent[:, None] for cotangent in cotangents[:2])
        return [of_log_det * outputs[2] + of_distance * outputs[3], of_distance * outputs[4], DisconnectedType()()]


def sweep(covariances: Array, y: Array, seen: Array) -> tuple[Array, Array, Array, Array, Array]:
    """Beaton's sweep operator on each matrix, bordered by its row of `y`.

    That leaves minus the inverse, the solution, and minus the distance in the corner. An entry that is not seen
    has a variance of one and no covariances. A matrix that is not positive definite has a log-determinant of NaN.
    """
    (rows, n), cells = y.shape, covariances.shape[1]
    log_det, distance, distance_in_y = np.empty(rows), np.empty(rows), np.empty((rows, n))
    log_det_in_matrix, distance_in_matrix = np.empty((rows, cells)), np.empty((rows, cells))
    work, column, ratio = np.empty((cells + n + 1, BLOCK)), np.empty((n + 1, BLOCK)), np.empty((n + 1, BLOCK))
    for first in range(0, rows, BLOCK):
        size = min(BLOCK, rows - first)
        for b in range(size):
            t, cell = first + b, 0
            log_det[t] = work[cells + n, b] = 0.0
            for i in range(n):
                for j in range(i + 1):
                    work[cell + j, b] = covariances[t, cell + j] * seen[t, i] * seen[t, j]
                work[cell + i, b] += 1 - seen[t, i]
                work[cells + i, b], cell = y[t, i] * seen[t, i], cell + i + 1
        for k in range(n):
            for i in range(n + 1):
                cell = max(i, k) * (max(i, k) + 1) // 2 + min(i, k)
                for b in range(size):
                    column[i, b] = work[cell, b]
            for i in range(n + 1):
                for b in range(size):
                    ratio[i, b] = (-1.0 if i == k else column[i, b]) / column[k, b]
            cell = 0
            for i in range(n + 1):
                for j in range(i + 1):
                    if i == k or j == k:
                        for b in range(size):
                            work[cell, b] = ratio[i + j - k, b]
                    else:
                        for b in range(size):
                            work[cell, b] -= column[i, b] * ratio[j, b]
                    cell += 1
            for b in range(size):
                log_det[first + b] += np.log(column[k, b])
        for b in range(size):
            t, cell = first + b, 0
            distance[t] = -work[cells + n, b]
            for i in range(n):
                distance_in_y[t, i] = 2 * work[cells + i, b]
                for j in range(i + 1):
                    weight = (1.0 if i == j else 2.0) * seen[t, i] * seen[t, j]  # a cell stands for its mirror too
                    log_det_in_matrix[t, cell + j] = -weight * work[cell + j, b]
                    distance_in_matrix[t, cell + j] = -weight * work[cells + i, b] * work[cells + j, b]
                cell += i + 1
    return log_det, distance, log_det_in_matrix, distance_in_matrix, distance_in_y


@cache
def _compiled_sweep() -> Callable:
    """It is machine code in both ways of running. numba is slow to import, so that waits until now."""
    from mlesuite.compiler.numba_function import compile_python, implement

    implement(Mahalanobis, sweep)
    return compile_python(sweep)
