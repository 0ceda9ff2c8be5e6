"""The inverse Cholesky factors of a stack of covariance matrices, as one operation with its own gradient.

PyTensor's stacked factorisations, and their gradients, loop in Python and take numba over half a minute to compile.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph, Op, Variable, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from scipy.linalg.lapack import dpotrf, dtrtri

from mlesuite.base.types import Array


class Whiteners(Op):
    """For each covariance, the lower triangular `W` with `W covariance W' = I`. NaN unless it is positive definite."""

    __props__ = ()

    def make_node(self, covariances: Variable) -> Apply:
        return Apply(self, [covariances], [pt.tensor(dtype="float64", shape=covariances.type.shape)])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Array]]) -> None:
        outputs[0][0] = whiteners = np.empty(inputs[0].shape)
        for k, covariance in enumerate(inputs[0]):
            cholesky, failed = dpotrf(covariance, lower=True)
            whiteners[k] = np.nan if failed else dtrtri(cholesky, lower=True)[0]

    def infer_shape(self, node: Apply, shapes: list[tuple]) -> list[tuple]:
        return shapes

    def pullback(self, inputs: list[Variable], outputs: list[Variable], cotangents: list[Variable]) -> list[Variable]:
        """`dW = -lower(W d(covariance) W') W`, where `lower` keeps the lower triangle and halves the diagonal."""
        (whiteners,), d = outputs, outputs[0].type.shape[-1]
        lower = _product(cotangents[0], whiteners.mT) * (np.eye(d) / 2 - np.tri(d))
        return [_product(whiteners.mT, _product(lower, whiteners))]


def _product(left: Variable, right: Variable) -> Variable:
    return (left[..., None] * right[:, None]).sum(axis=2)


def by_elimination(covariances: Array) -> Array:
    """The same for numba, which compiles plain loops far sooner than calls to LAPACK."""
    count, d, _ = covariances.shape
    whiteners, row = np.zeros((count, d, d)), np.empty(d)
    for k in range(count):
        for i in range(d):
            variance = covariances[k, i, i]
            for j in range(i):  # row i of the Cholesky factor
                row[j] = 0.0
                for m in range(j + 1):
                    row[j] += whiteners[k, j, m] * covariances[k, i, m]
                variance -= row[j] * row[j]
            whiteners[k, i, i] = 1 / np.sqrt(variance) if variance > 0 else np.nan
            for j in range(i):
                for m in range(j + 1):
                    whiteners[k, i, m] -= row[j] * whiteners[k, j, m] * whiteners[k, i, i]
    return whiteners


@node_rewriter([Whiteners])
def ready_for_numba(fgraph: FunctionGraph, node: Apply) -> None:
    """Tell numba's backend only now, so that numba is not imported sooner."""
    from mlesuite.compiler.numba_function import implement

    implement(Whiteners, by_elimination)


optdb.register("mlesuite_whiteners", dfs_rewriter(ready_for_numba), "numba", position=40)
