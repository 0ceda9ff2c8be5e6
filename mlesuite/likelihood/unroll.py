"""Turn a graph over small arrays of known shape into a `Program` of scalar assignments.

Each array becomes a NumPy array of objects, whose entries have the type that PyTensor gives the array.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor.basic as basic
import pytensor.tensor.subtensor as subtensor
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from mlesuite.likelihood.program import CannotUnroll, Entry, Program

type Entries = np.ndarray

# Operations that are linear in their leading inputs, and how many of those there are.
LINEAR: dict[Any, int | None] = {
    (DimShuffle, Reshape, SpecifyShape, TypeCastingOp, basic.Alloc, basic.ExtractDiag, basic.Split): 1,
    (basic.ScalarFromTensor, basic.TensorFromScalar, subtensor.Subtensor, subtensor.AdvancedSubtensor): 1,
    (subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor): 2,
    (basic.Join, basic.MakeVector): None,
}


def unroll(program: Program, outputs: Sequence[Variable], inputs: dict[Variable, Entries]) -> list[Entries]:
    """The entries of `outputs`, given those of the inputs. Their assignments are added to the program."""
    known = dict(inputs)

    def entries(variable: Variable) -> Entries:
        if isinstance(variable, Constant):
            return _as_entries(np.asarray(variable.data))
        if variable not in known:
            raise CannotUnroll(f"{variable}, which is no input")
        return known[variable]

    for node in toposort(outputs, blockers=inputs):
        known.update(zip(node.outputs, _apply(program, node, [entries(variable) for variable in node.inputs])))
    return [entries(variable) for variable in outputs]


def _apply(program: Program, node: Apply, inputs: list[Entries]) -> list[Entries]:
    op = node.op
    if isinstance(op, Shape | Shape_i):
        return list(map(_as_entries, _perform(node, [np.zeros(inputs[0].shape)])))
    if isinstance(op, OpFromGraph):
        inner = op.fgraph.unfreeze()
        return unroll(program, inner.outputs, dict(zip(inner.inputs, inputs)))
    if all(map(_is_known, inputs)) and not isinstance(op, HasInnerGraph):
        return list(map(_as_entries, _perform(node, inputs)))
    if isinstance(op, Elemwise) and len(node.outputs) == 1:
        return [_map(partial(program.apply, op.scalar_op, node.out.dtype), *inputs)]
    if isinstance(op, CAReduce):
        total = _fold(program, op.scalar_op, op.acc_dtype or node.out.dtype, inputs[0], op.axis)
        return [_map(partial(program.cast, node.out.dtype), total)]
    if isinstance(getattr(op, "core_op", op), Dot) and isinstance(op, Dot | Blockwise):
        multiply = partial(program.apply, ps.mul, node.out.dtype)
        products = _map(multiply, inputs[0][..., None], inputs[1][..., None, :, :])
        return [_fold(program, ps.add, node.out.dtype, products, (-2,))]
    if isinstance(op, CumOp) and op.mode == "add":
        return _linear(program, node, inputs, 1)
    for kinds, count in LINEAR.items():
        if isinstance(op, kinds):
            return _linear(program, node, inputs, count or len(inputs))
    raise CannotUnroll(str(op))


def _map(scalar: Callable[..., Entry], *inputs: Entries) -> Entries:
    broadcast = np.broadcast_arrays(*inputs)
    return array_of(broadcast[0].shape, lambda at: scalar(*(entries[at] for entries in broadcast)))


def _fold(program: Program, op: ps.ScalarOp, dtype: str, entries: Entries, axes: Sequence[int] | None) -> Entries:
    axes = range(entries.ndim) if axes is None else axes
    if any(entries.shape[axis] == 0 for axis in axes):
        raise CannotUnroll("a reduction of no entries")
    trailing = np.moveaxis(_map(partial(program.cast, dtype), entries), list(axes), range(-len(axes), 0))
    shape = trailing.shape[: entries.ndim - len(axes)]
    return array_of(shape, lambda at: reduce(partial(program.apply, op, dtype), np.ravel(trailing[at])))


def _linear(program: Program, node: Apply, inputs: list[Entries], count: int) -> list[Entries]:
    """Learn where each entry goes by running the operation on one unit entry at a time."""
    if not all(map(_is_known, inputs[count:])):
        raise CannotUnroll(f"{node.op} with an index that is known only at run time")
    probes = [np.zeros(entries.shape) for entries in inputs[:count]]
    results = list(map(_as_entries, _perform(node, probes + inputs[count:])))
    for probe, entries in zip(probes, inputs):
        for at, entry in np.ndenumerate(entries):
            probe[at] = 1
            for output, result, weights in zip(node.outputs, results, _perform(node, probes + inputs[count:])):
                for to in map(tuple, np.argwhere(weights)):
                    term = program.apply(ps.mul, output.dtype, weights[to], entry)
                    result[to] = program.apply(ps.add, output.dtype, result[to], term)
            probe[at] = 0
    return results


def fixed_entries(array: Variable, unknowns: Sequence[Variable]) -> np.ndarray:
    """The entries of an array that are the same whatever the `unknowns` are, with NaN for the others."""
    program = Program()

    def unknown(variable: Variable) -> Entries:
        if None in variable.type.shape:
            raise CannotUnroll("an array whose shape is known only at run time")
        return array_of(variable.type.shape, lambda _: program.assign(f"x{len(program.names)}", variable.dtype))

    try:
        (entries,) = unroll(program, [array], {variable: unknown(variable) for variable in unknowns})
    except CannotUnroll:
        return np.full(array.type.shape, np.nan)
    numbers = [np.nan if isinstance(entry, str) else entry for entry in entries.flat]
    return np.array(numbers, float).reshape(entries.shape)


def array_of(shape: Sequence[int], entry: Callable[[tuple[int, ...]], Entry]) -> Entries:
    """An array of entries, each made from its position."""
    return np.array([entry(at) for at in np.ndindex(*shape)], object).reshape(shape)


def _as_entries(values: np.ndarray) -> Entries:
    """Unlike `astype(object)`, this keeps the type of each number."""
    return array_of(values.shape, values.__getitem__)


def _is_known(entries: Entries) -> bool:
    return not any(isinstance(entry, str) for entry in entries.flat)


def _perform(node: Apply, inputs: Sequence[Entries]) -> list[np.ndarray]:
    def typed(variable: Variable, entries: Entries) -> Any:
        if not hasattr(variable.type, "dtype"):  # None, or a slice
            return entries.item()
        values = np.array(entries, variable.type.dtype)
        return values[()] if isinstance(variable.type, ps.ScalarType) else values

    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(map(typed, node.inputs, inputs)), storage)
    return [np.asarray(cell[0]) for cell in storage]
