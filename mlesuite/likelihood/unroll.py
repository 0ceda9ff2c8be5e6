"""Turn a graph over small arrays of known shape into straight-line scalar source.

Each array becomes a NumPy array of objects, whose entries are numbers (known now) or the names of
local variables (known at run time). Zeros and ones fold away, so a sparse matrix costs nothing.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor.basic as basic
import pytensor.tensor.subtensor as subtensor
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

type Entry = str | float
type Entries = np.ndarray

MOST_LINES = 20_000  # past this, compiling costs more than the stock loop ever will
NAME = re.compile(r"\bv\d+\b")

SPELLING = {
    ps.Add: "{} + {}",
    ps.Sub: "{} - {}",
    ps.Mul: "{} * {}",
    ps.TrueDiv: "{} / {}",
    ps.Pow: "np.power({}, {})",
    ps.Neg: "-{}",
    ps.Sqr: "{0} * {0}",
    ps.Sqrt: "np.sqrt({})",
    ps.Exp: "np.exp({})",
    ps.Log: "np.log({})",
    ps.Abs: "abs({})",
    ps.LT: "{} < {}",
    ps.LE: "{} <= {}",
    ps.GT: "{} > {}",
    ps.GE: "{} >= {}",
    ps.EQ: "{} == {}",
    ps.Switch: "{1} if {0} else {2}",
}

# Operations that are linear in their leading inputs, and how many of those there are.
LINEAR: dict[Any, int | None] = {
    (DimShuffle, Reshape, SpecifyShape, TypeCastingOp, basic.Alloc, basic.ExtractDiag, basic.Split): 1,
    (basic.ScalarFromTensor, basic.TensorFromScalar, subtensor.Subtensor, subtensor.AdvancedSubtensor): 1,
    (subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor): 2,
    (basic.Join, basic.MakeVector): None,
}


class CannotUnroll(NotImplementedError):
    """The graph holds something that has no scalar form."""


class Program:
    """Scalar assignments in order of use, each written once."""

    def __init__(self, most_lines: float = MOST_LINES) -> None:
        self.most_lines = most_lines
        self.names: dict[str, str] = {}  # expression -> the variable that holds it
        self.calls: dict[str, Apply] = {}  # function name -> the scalar node it stands for

    def run(self, outputs: Sequence[Variable], inputs: dict[Variable, Entries]) -> list[Entries]:
        """The entries of `outputs`, given those of the inputs."""
        known = dict(inputs)

        def entries(variable: Variable) -> Entries:
            if isinstance(variable, Constant):
                return np.asarray(variable.data).astype(object)
            if variable not in known:
                raise CannotUnroll(f"{variable}, which is no input")
            return known[variable]

        for node in toposort(outputs, blockers=inputs):
            results = self._apply(node, [entries(variable) for variable in node.inputs])
            known.update(zip(node.outputs, (np.asarray(result, object) for result in results)))
        return [entries(variable) for variable in outputs]

    def lines(self, wanted: Iterable[Entry]) -> list[str]:
        """The assignments that `wanted` needs, and no others."""
        needed = {entry for entry in wanted if isinstance(entry, str)}
        lines = []
        for expression, name in reversed(self.names.items()):
            if name in needed:
                needed.update(NAME.findall(expression))
                lines.append(f"{name} = {expression}")
        return lines[::-1]

    def assign(self, expression: str) -> str:
        if len(self.names) > self.most_lines:
            raise CannotUnroll("the step is too large")
        return self.names.setdefault(expression, f"v{len(self.names)}")

    def _apply(self, node: Apply, inputs: list[Entries]) -> Sequence[Any]:
        op = node.op
        if isinstance(op, Shape | Shape_i):
            return _perform(node, [np.zeros(inputs[0].shape)])
        if isinstance(op, OpFromGraph):
            inner = op.fgraph.unfreeze()
            return self.run(inner.outputs, dict(zip(inner.inputs, inputs)))
        if all(map(_is_known, inputs)):
            return _perform(node, inputs)
        if isinstance(op, Elemwise) and len(node.outputs) == 1:
            return [self._map(op.scalar_op, *inputs, dtypes=[x.dtype for x in node.inputs])]
        if isinstance(op, CAReduce):
            return [self._fold(op.scalar_op, inputs[0], op.axis)]
        if isinstance(getattr(op, "core_op", op), Dot) and isinstance(op, Dot | Blockwise):
            products = self._map(ps.mul, inputs[0][..., None], inputs[1][..., None, :, :])
            return [self._fold(ps.add, products, (-2,))]
        if isinstance(op, CumOp) and op.mode == "add":
            return self._linear(node, inputs, 1)
        for kinds, count in LINEAR.items():
            if isinstance(op, kinds):
                return self._linear(node, inputs, count or len(inputs))
        raise CannotUnroll(str(op))

    def _map(self, op: ps.ScalarOp, *inputs: Entries, dtypes: Sequence[str] = ()) -> Entries:
        scalar = partial(self._scalar, op, dtypes or ["float64"] * len(inputs))
        return np.asarray(np.frompyfunc(scalar, len(inputs), 1)(*inputs), object)

    def _fold(self, op: ps.ScalarOp, entries: Entries, axes: Sequence[int] | None) -> Entries:
        axes = range(entries.ndim) if axes is None else axes
        leading = np.moveaxis(entries, list(axes), range(len(axes)))
        slices = leading.reshape(-1, *leading.shape[len(axes) :])
        return reduce(partial(self._map, op), slices)

    def _linear(self, node: Apply, inputs: list[Entries], count: int) -> list[Entries]:
        """Learn where each entry goes by running the operation on one unit entry at a time."""
        if not all(map(_is_known, inputs[count:])):
            raise CannotUnroll(f"{node.op} with an index that is known only at run time")
        probes = [np.zeros(entries.shape) for entries in inputs[:count]]
        results = [np.zeros(np.shape(out), object) for out in _perform(node, probes + inputs[count:])]
        for probe, entries in zip(probes, inputs):
            for at, entry in np.ndenumerate(entries):
                probe[at] = 1
                for result, weights in zip(results, _perform(node, probes + inputs[count:])):
                    for to in map(tuple, np.argwhere(weights)):
                        term = self._scalar(ps.mul, (), float(weights[to]), entry)
                        result[to] = self._scalar(ps.add, (), result[to], term)
                probe[at] = 0
        return results

    def _scalar(self, op: ps.ScalarOp, dtypes: Sequence[str], *args: Entry) -> Entry:
        if not any(isinstance(arg, str) for arg in args):
            return np.asarray(op.impl(*args)).item()
        if isinstance(op, ps.Add | ps.Mul) and len(args) != 2:
            return reduce(partial(self._scalar, op, ()), args)
        match op, args:
            case (ps.Mul(), (0, _) | (_, 0)) | (ps.TrueDiv(), (0, _)):
                return 0.0
            case (
                (ps.Add(), (0, x) | (x, 0))
                | (ps.Mul(), (1, x) | (x, 1))
                | (ps.Sub(), (x, 0))
                | (ps.TrueDiv() | ps.Pow(), (x, 1))
                | (ps.Second(), (_, x))
                | (ps.Identity(), (x,))
            ):
                return x
            case ps.Switch(), (condition, yes, no) if not isinstance(condition, str) or yes == no:
                return yes if condition else no
            case ps.Pow(), (x, 2):
                return self._scalar(ps.mul, (), x, x)
        spelled = [spell(arg) for arg in args]
        if isinstance(op, ps.Add | ps.Mul):
            spelled.sort()
        return self.assign((SPELLING.get(type(op)) or self._call(op, dtypes)).format(*spelled))

    def _call(self, op: ps.ScalarOp, dtypes: Sequence[str]) -> str:
        """Leave a rarer operation to PyTensor's own numba version of it."""
        name = re.sub(r"\W", "_", f"call_{op}_{'_'.join(dtypes)}")
        self.calls.setdefault(name, op.make_node(*(ps.get_scalar_type(dtype)() for dtype in dtypes)))
        return f"{name}({', '.join(['{}'] * len(dtypes))})"


def fixed_entries(array: Variable, unknowns: Sequence[Variable]) -> np.ndarray:
    """The entries of an array that are the same whatever the `unknowns` are, with NaN for the others."""
    program = Program()
    try:
        if any(None in variable.type.shape for variable in unknowns):
            raise CannotUnroll("an array whose shape is known only at run time")
        inputs = {v: array_of(v.type.shape, lambda _: program.assign(f"x{len(program.names)}")) for v in unknowns}
        (entries,) = program.run([array], inputs)
    except CannotUnroll:
        return np.full(array.type.shape, np.nan)
    return np.array([np.nan if isinstance(entry, str) else entry for entry in entries.flat]).reshape(entries.shape)


def spell(entry: Entry) -> str:
    """An entry as source."""
    if isinstance(entry, str):
        return entry
    return f"({float(entry)!r})".replace("inf", "np.inf").replace("nan", "np.nan")


def array_of(shape: Sequence[int], entry: Callable[[tuple[int, ...]], Entry]) -> Entries:
    """An array of entries, each made from its position."""
    return np.array([entry(at) for at in np.ndindex(*shape)], object).reshape(shape)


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
