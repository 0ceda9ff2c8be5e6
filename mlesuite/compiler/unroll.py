"""Turn a graph over small arrays of known shape into a `Program` of scalar assignments.

Each array becomes a NumPy array of objects, whose entries have the type that PyTensor gives the array.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.shape import Shape, Shape_i

from mlesuite.compiler.operations import is_matrix_product, linear_inputs, linear_map, perform
from mlesuite.compiler.program import CannotLower, Entries, Entry, Program, array_of

MOST_TRACED = 20_000  # scalar operations that are followed in search of fixed entries, in about 0.2 s


def unroll(program: Program, outputs: Sequence[Variable], inputs: dict[Variable, Entries]) -> list[Entries]:
    """The entries of `outputs`, given those of the inputs. Their assignments are added to the program."""
    known = dict(inputs)

    def entries(variable: Variable) -> Entries:
        if isinstance(variable, Constant):
            return _as_entries(np.asarray(variable.data))
        if variable not in known:
            raise CannotLower(f"{variable}, which is no input")
        return known[variable]

    for node in toposort(outputs, blockers=inputs):
        known.update(zip(node.outputs, _apply(program, node, [entries(variable) for variable in node.inputs])))
    return [entries(variable) for variable in outputs]


def _apply(program: Program, node: Apply, inputs: list[Entries]) -> list[Entries]:
    op = node.op
    if isinstance(op, Shape | Shape_i):
        return list(map(_as_entries, perform(node, [np.zeros(inputs[0].shape)])))
    if isinstance(op, OpFromGraph):
        inner = op.fgraph.unfreeze()
        return unroll(program, inner.outputs, dict(zip(inner.inputs, inputs)))
    if all(map(_is_known, inputs)) and not isinstance(op, HasInnerGraph):
        return list(map(_as_entries, perform(node, inputs)))
    if isinstance(op, Elemwise) and len(node.outputs) == 1:
        return [_map(partial(program.apply, op.scalar_op, node.out.dtype), *inputs)]
    if isinstance(op, CAReduce):
        total = _fold(program, op.scalar_op, op.acc_dtype or node.out.dtype, inputs[0], op.axis)
        return [_map(partial(program.cast, node.out.dtype), total)]
    if is_matrix_product(op):
        multiply = partial(program.apply, ps.mul, node.out.dtype)
        products = _map(multiply, inputs[0][..., None], inputs[1][..., None, :, :])
        return [_fold(program, ps.add, node.out.dtype, products, (-2,))]
    return _linear(program, node, inputs)


def _map(scalar: Callable[..., Entry], *inputs: Entries) -> Entries:
    broadcast = np.broadcast_arrays(*inputs)
    return array_of(broadcast[0].shape, lambda at: scalar(*(entries[at] for entries in broadcast)))


def _fold(program: Program, op: ps.ScalarOp, dtype: str, entries: Entries, axes: Sequence[int] | None) -> Entries:
    axes = range(entries.ndim) if axes is None else axes
    if any(entries.shape[axis] == 0 for axis in axes):
        raise CannotLower("a reduction of no entries")
    trailing = np.moveaxis(_map(partial(program.cast, dtype), entries), list(axes), range(-len(axes), 0))
    shape = trailing.shape[: entries.ndim - len(axes)]
    return array_of(shape, lambda at: reduce(partial(program.apply, op, dtype), np.ravel(trailing[at])))


def _linear(program: Program, node: Apply, inputs: list[Entries]) -> list[Entries]:
    count = linear_inputs(node)
    if not all(map(_is_known, inputs[count:])):
        raise CannotLower(f"{node.op} with an index that is known only at run time")
    shapes, pieces = linear_map(node, [entries.shape for entries in inputs[:count]], inputs[count:])
    results = [_as_entries(np.zeros(shape, output.dtype)) for shape, output in zip(shapes, node.outputs)]
    for piece in pieces:
        entries, result, dtype = inputs[piece.input], results[piece.output], node.outputs[piece.output].dtype
        for source, target, weight in zip(map(tuple, piece.source), map(tuple, piece.target), piece.weights):
            term = program.apply(ps.mul, dtype, weight, entries[source])
            result[target] = program.apply(ps.add, dtype, result[target], term)
    return results


def fixed_entries(array: Variable, unknowns: Sequence[Variable]) -> np.ndarray:
    """The entries of an array that are the same whatever the `unknowns` are, with NaN for the others."""
    program = Program(MOST_TRACED)
    try:
        inputs = {v: program.unknowns(v.type.shape, v.dtype) for v in unknowns if None not in v.type.shape}
        (entries,) = unroll(program, [array], inputs)
    except CannotLower:
        return np.full(array.type.shape, np.nan)
    numbers = [np.nan if isinstance(entry, str) else entry for entry in entries.flat]
    return np.array(numbers, float).reshape(entries.shape)


def _as_entries(values: np.ndarray) -> Entries:
    """Unlike `astype(object)`, this keeps the type of each number."""
    return array_of(values.shape, values.__getitem__)


def _is_known(entries: Entries) -> bool:
    return not any(isinstance(entry, str) for entry in entries.flat)
