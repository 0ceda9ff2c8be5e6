"""A step as loops over its arrays, for one that is too large to unroll or whose shapes are known only at run time.

The code is as long as the graph, whatever the arrays' sizes. Elementwise operations fuse, so a recursion whose
entries are independent is one loop over those lanes.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor.basic as basic
from llvmlite import ir
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import Subtensor

from mlesuite.compiler import llvm, scalars
from mlesuite.compiler.llvm import INTEGER, Code, Extent, Index, View
from mlesuite.compiler.operations import is_matrix_product, linear_inputs, linear_map, perform
from mlesuite.compiler.program import CannotLower

SAME_ENTRIES = (SpecifyShape, TypeCastingOp, basic.ScalarFromTensor, basic.TensorFromScalar)


class ArrayWriter:
    """Writes the code for a graph. It follows constants and shapes as it goes, since they set the loops' lengths."""

    def __init__(self, code: Code, inputs: dict[Variable, View], known: dict[Variable, np.ndarray] | None = None):
        self.code, self._views = code, dict(inputs)
        self._known = dict(known or {})
        self._lengths: dict[Variable, list[int | Extent]] = {}
        """The entries of shapes, and of their parts, that are known only at run time."""

    def write(self, outputs: Sequence[Variable]) -> list[View]:
        nodes = list(toposort(outputs, blockers=self._views))
        uses = Counter([*outputs, *(variable for node in nodes for variable in node.inputs)])
        self._known |= {variable: np.asarray(variable.data) for variable in uses if isinstance(variable, Constant)}
        for node in nodes:
            self._follow(node)
            if node.outputs[0] not in self._known:
                for output, view in zip(node.outputs, self._apply(node)):
                    is_reused = uses[output] > 1 or set(view.shape) <= {1}
                    self._views[output] = self._stored(view) if is_reused and isinstance(node.op, Elemwise) else view
        return [self._view(output) for output in outputs]

    def _view(self, variable: Variable) -> View:
        if variable not in self._views:
            if variable not in self._known:
                raise CannotLower(f"{variable}, which is no input")
            self._views[variable] = self.code.constant(self._known[variable])
        return self._views[variable]

    def _stored(self, view: View) -> View:
        return self.code.temporary(view.shape, view.dtype).fill(view).view

    def _follow(self, node: Apply) -> None:
        """Note a node's outputs if they are constants, or lengths of axes."""
        op, lengths = node.op, None
        if all(variable in self._known for variable in node.inputs) and not isinstance(op, HasInnerGraph):
            self._known.update(zip(node.outputs, perform(node, [self._known[variable] for variable in node.inputs])))
        elif isinstance(op, Shape | Shape_i):
            shape = self._view(node.inputs[0]).shape
            lengths = list(shape) if isinstance(op, Shape) else [shape[op.i]]
        elif isinstance(op, basic.MakeVector) and all(v in self._lengths or v in self._known for v in node.inputs):
            lengths = list(self._shape(node.inputs))
        elif isinstance(op, Subtensor) and node.inputs[0] in self._lengths:
            whole = self._lengths[node.inputs[0]]
            (chosen,) = perform(node, [np.arange(len(whole)), *self._constants(node, 1)])
            lengths = [whole[i] for i in chosen.flat]
        if lengths is not None and not any(isinstance(length, Extent) for length in lengths):
            self._known[node.out] = np.array(lengths, int).reshape((-1,) * node.out.ndim)
        elif lengths is not None:
            self._lengths[node.out] = lengths

    def _shape(self, parts: Sequence[Variable]) -> llvm.Shape:
        if not all(part in self._lengths or part in self._known for part in parts):
            raise CannotLower("an array whose shape is computed within the step")
        return tuple(n for part in parts for n in self._lengths.get(part) or self._known[part].ravel().tolist())

    def _constants(self, node: Apply, start: int) -> list[np.ndarray]:
        if not all(variable in self._known for variable in node.inputs[start:]):
            raise CannotLower(f"{node.op} with an index that is known only at run time")
        return [self._known[variable] for variable in node.inputs[start:]]

    def _apply(self, node: Apply) -> list[View]:
        op, first = node.op, node.inputs[0]
        if node.outputs[0] in self._lengths:
            return [self._as_numbers(self._lengths[node.out], node.out.ndim)]
        if isinstance(op, OpFromGraph):
            inner = op.fgraph.unfreeze()
            pairs = list(zip(inner.inputs, node.inputs))
            known = {inside: self._known[outside] for inside, outside in pairs if outside in self._known}
            views = {inside: self._view(outside) for inside, outside in pairs if inside not in known}
            return ArrayWriter(self.code, views, known).write(inner.outputs)
        if isinstance(op, Elemwise) and len(node.outputs) == 1:
            return [self._map(op.scalar_op, node.out.dtype, *map(self._view, node.inputs))]
        if isinstance(op, CAReduce):
            axes = range(first.ndim) if op.axis is None else op.axis
            dtype = "float64" if np.isinf(op.scalar_op.identity) else op.acc_dtype or node.out.dtype
            total = self._reduce(op.scalar_op, dtype, self._view(first), axes)
            return [self._map(ps.identity, node.out.dtype, total)]
        if is_matrix_product(op):
            return [self._matrix_product(node.out.dtype, *map(self._view, node.inputs))]
        if isinstance(op, DimShuffle):
            return [_shuffled(self._view(first), op.new_order)]
        if isinstance(op, SAME_ENTRIES):
            return [self._view(first)]
        if isinstance(op, basic.Alloc):
            shape = self._shape(node.inputs[1:])
            value = _shuffled(self._view(first), ["x"] * (len(shape) - first.ndim) + list(range(first.ndim)))
            return [self._map(ps.second, value.dtype, replace(value, shape=shape), value)]
        return self._linear(node)

    def _as_numbers(self, lengths: list[int | Extent], ndim: int) -> View:
        numbers = self.code.temporary((len(lengths),) * ndim, "int64")
        for i, length in enumerate(lengths):
            numbers.store([INTEGER(i)] * ndim, self.code.length(length))
        return numbers.view

    def _map(self, op: ps.ScalarOp, dtype: str, *operands: View) -> View:
        along_axes = zip(*(operand.shape for operand in operands))
        shape = tuple(self.code.common(*[n for n in lengths if n != 1] or [1]) for lengths in along_axes)
        read = operands[1:] if isinstance(op, ps.Second) else operands  # its first operand lends only its shape

        def at(index: Index) -> ir.Value:
            values = [view.at([INTEGER(0) if n == 1 else i for i, n in zip(index, view.shape)]) for view in read]
            return scalars.apply(self.code, op, dtype, values, [view.dtype for view in read])

        return View(shape, dtype, at)

    def _reduce(self, op: ps.ScalarOp, dtype: str, view: View, axes: Sequence[int]) -> View:
        kept = [axis for axis in range(len(view.shape)) if axis not in axes]
        total = self.code.temporary(tuple(view.shape[axis] for axis in kept), dtype)
        total.fill(View(total.shape, dtype, lambda _: llvm.number(np.float64(op.identity))))
        with self.code.indices(view.shape) as index:
            place = [index[axis] for axis in kept]
            values = [total.load(place), view.at(index)]
            total.store(place, scalars.apply(self.code, op, dtype, values, [dtype, view.dtype]))
        return total.view

    def _matrix_product(self, dtype: str, left: View, right: View) -> View:
        """The innermost loop runs along a row of the result, so that it is vectorised."""
        *batch, rows, columns = range(len(left.shape))
        left = _shuffled(self._stored(left), [*batch, rows, columns, "x"])
        right = _shuffled(self._stored(right), [*batch, "x", rows, columns])
        return self._reduce(ps.add, dtype, self._map(ps.mul, dtype, left, right), [columns])

    def _linear(self, node: Apply) -> list[View]:
        """Indexing, joining and the like, as a sparse matrix that is read from tables."""
        code, count = self.code, linear_inputs(node)
        sources = [self._view(variable) for variable in node.inputs[:count]]
        shapes: list[Any] = [source.shape for source in sources]
        if any(isinstance(n, Extent) for shape in shapes for n in shape) or node.inputs[-1] in self._lengths:
            if isinstance(node.op, Reshape):
                return [self._with_unit_axes(sources[0], self._shape(node.inputs[1:]))]
            raise CannotLower(f"{node.op} of an array whose shape is known only at run time")
        output_shapes, pieces = linear_map(node, shapes, self._constants(node, count))
        results = [code.temporary(shape, output.dtype) for shape, output in zip(output_shapes, node.outputs)]
        for result in results:
            result.fill(View(result.shape, result.dtype, lambda _: INTEGER(0)))
        for piece in pieces:
            source, result = sources[piece.input], results[piece.output]
            tables = [self._table(table) for table in (piece.weights, *piece.source.T, *piece.target.T)]
            with code.indices(piece.weights.shape) as j:
                weight, *place = (table.at(j) for table in tables)
                value, target = source.at(place[: len(source.shape)]), place[len(source.shape) :]
                term = scalars.apply(code, ps.mul, result.dtype, [weight, value], [])
                result.store(target, scalars.apply(code, ps.add, result.dtype, [result.load(target), term], []))
        return [result.view for result in results]

    def _table(self, entries: np.ndarray) -> View:
        """One that is constant or counts up by one is not read from memory, so that a slice is vectorised."""
        view, steps = self.code.constant(entries), np.diff(entries)
        if len(entries) and not steps.any():
            return replace(view, at=lambda _: view.at([INTEGER(0)]))
        if len(entries) and entries.dtype.kind == "i" and (steps == 1).all():
            return replace(view, at=lambda index: self.code.builder.add(index[0], INTEGER(int(entries[0]))))
        return view

    def _with_unit_axes(self, view: View, shape: llvm.Shape) -> View:
        """A reshape that only adds or drops axes of length one."""
        axes = [axis for axis, n in enumerate(view.shape) if n != 1]
        if len(axes) != sum(n != 1 for n in shape):
            raise CannotLower("a reshape of an array whose shape is known only at run time")
        reshaped = _shuffled(view, ["x" if n == 1 else axes.pop(0) for n in shape])
        return replace(
            reshaped, shape=tuple(n if m == -1 else self.code.common(n, m) for n, m in zip(reshaped.shape, shape))
        )


def _shuffled(view: View, order: Sequence[Any]) -> View:
    """As `dimshuffle`: the axes in another order, where "x" is a new one, and those left out have length one."""

    def at(index: Index) -> ir.Value:
        by_axis = dict(zip(order, index))
        return view.at([by_axis.get(axis, INTEGER(0)) for axis in range(len(view.shape))])

    return View(tuple(1 if axis == "x" else view.shape[axis] for axis in order), view.dtype, at)
