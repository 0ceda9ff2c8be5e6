"""The functions that NumPy source calls, where an operation is more than an expression."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from threading import Lock
from typing import Any

import numpy as np
import pytensor.scalar as ps
import scipy
from pytensor import config
from pytensor.graph import Apply, Constant, Variable
from pytensor.tensor.random.op import RandomVariable

from mlesuite.compiler.loop import Loop

UNLISTED: dict[type, Callable] = {
    ps.Softplus: partial(np.logaddexp, 0.0),
    ps.Log1mexp: lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    ps.Clip: lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    ps.TriGamma: lambda x: scipy.special.polygamma(1, x),
}
"""Operations for which PyTensor names no array function, and would loop in Python."""


def array_function(op: ps.ScalarOp) -> Callable | None:
    if type(op) in UNLISTED or not getattr(op, "nfunc_spec", None):
        return UNLISTED.get(type(op))
    name = op.nfunc_spec[0]
    return attrgetter(name.removeprefix("scipy."))(scipy if name.startswith("scipy.") else np)


def node_function(node: Apply) -> Callable[..., Sequence[Any]]:
    """PyTensor's own Python version of a node, but for a loop's machine code and draws that advance their generator."""
    op = node.op
    if isinstance(op, Loop):
        return op.function.for_numpy
    if isinstance(op, RandomVariable):
        return partial(_draw, op)
    inputs = [variable if isinstance(variable, Constant) else variable.type() for variable in node.inputs]
    node = node.clone_with_new_inputs(inputs)
    storage: dict[Variable, list[Any]] = {variable: [None] for variable in [*node.inputs, *node.outputs]}
    with config.change_flags(cxx=""):  # a stock scan would compile its step as C
        thunk = node.op.make_thunk(node, storage, {variable: [True] for variable in storage}, [], impl="py")
    cells, results, lock = [storage[v] for v in node.inputs], [storage[v] for v in node.outputs], Lock()

    def call(*values: Any) -> list[Any]:
        with lock:  # a thunk reads and writes its own storage
            for cell, value in zip(cells, values):
                cell[0] = value
            thunk()
            found = [cell[0] for cell in results]
            for cell in storage.values():
                cell[0] = None
        return found

    return call


def add_to_rows(matrix: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """`np.add.at` is fast only on a vector."""
    cells = np.add.outer(rows.astype(np.intp) * matrix.shape[1], np.arange(matrix.shape[1]))
    np.add.at(matrix.ravel(), cells.ravel(), np.broadcast_to(values, cells.shape).ravel())


def add_to_columns(matrix: np.ndarray, columns: np.ndarray, values: np.ndarray) -> None:
    cells = np.add.outer(np.arange(len(matrix)) * matrix.shape[1], columns.astype(np.intp) % max(matrix.shape[1], 1))
    np.add.at(matrix.ravel(), cells.ravel(), np.broadcast_to(values, cells.shape).ravel())


def _draw(op: RandomVariable, rng: np.random.Generator, size: Any, *parameters: np.ndarray) -> tuple[Any, np.ndarray]:
    if size is None:  # or a user's `random` might make one draw for a whole batch
        batches = [p.shape[: p.ndim - ndim] for p, ndim in zip(parameters, op.ndims_params)]
        size = np.broadcast_shapes(*batches) or None
    return rng, np.asarray(op.rng_fn(rng, *parameters, None if size is None else tuple(size)), op.dtype)
