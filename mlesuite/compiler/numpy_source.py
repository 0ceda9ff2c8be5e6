"""A graph as the source of a Python function: a NumPy call a line. It keeps no state, so any thread may run it."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor.basic as basic
import pytensor.tensor.subtensor as subtensor
from pytensor.compile import SharedVariable
from pytensor.compile.ops import TypeCastingOp
from pytensor.conditional.op import IfElse
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.graph.utils import MissingInputError
from pytensor.scalar.loop import ScalarLoop
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.type import TensorType

from mlesuite.compiler.loop import Loop
from mlesuite.compiler.numpy_calls import add_to_columns, add_to_rows, array_function, node_function
from mlesuite.compiler.operations import is_matrix_product
from mlesuite.compiler.program import ARITHMETIC

OPERATORS = {ps.Add: "+", ps.Sub: "-", ps.Mul: "*", ps.TrueDiv: "/", ps.Pow: "**"}
OPERATORS |= {ps.LT: "<", ps.LE: "<=", ps.GT: ">", ps.GE: ">=", ps.EQ: "==", ps.NEQ: "!="}
"""On NumPy's scalars these are many times faster than its functions."""

PYTHON_CALL, PYTHON_SERIES = 2e-6, 1e-3  # seconds for an entry: one call, and a whole series such as `gammainc`'s slope

MISMATCH = "The shapes of two arrays differ. Only an axis whose length is declared to be 1 broadcasts."


class NumPySource:
    """The function from `inputs` to `outputs`.

    A value lacks the leading axes of length one that broadcasting would add, so that a scalar stays a scalar.
    """

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self._globals: dict[str, Any] = {"np": np, "MISMATCH": MISMATCH}
        self._names = {variable: f"v{i}" for i, variable in enumerate(inputs)}
        self._ndims: dict[Variable, int] = {}
        self._lines: list[str] = []
        self.python_seconds_per_entry = 0.0
        """What it spends on operations that have no array version, and so loop in Python."""
        for variable in inputs:
            if isinstance(variable.type, TensorType):
                name = self._names[variable]
                self._lines.append(f"{name} = np.asarray({name}, np.{variable.dtype}){'' if variable.ndim else '[()]'}")
        for variable in graph_inputs(outputs, inputs):
            if variable not in self._names:
                self._add_leaf(variable)

        self.nodes = list(toposort(outputs, blockers=inputs))
        last_use = {variable: node for node in self.nodes for variable in node.inputs if variable.owner}
        for node in self.nodes:
            self._names |= {output: f"v{len(self._names) + i}" for i, output in enumerate(node.outputs)}
            self._add(node)
            for variable in dict.fromkeys(node.inputs):  # or a million rows would take gigabytes
                if last_use.get(variable) is node and variable not in outputs and self._ndim(variable):
                    self._lines.append(f"del {self._names[variable]}")
        results = "".join(f"{self._copy(output)}, " for output in outputs)
        header = f"def function({', '.join(self._names[variable] for variable in inputs)}):"
        self.text = "\n    ".join([header, *self._lines, f"return [{results}]"])

    def function(self) -> Callable[..., list[Any]]:
        exec(compile(self.text, "<mlesuite graph>", "exec"), self._globals)
        return np.errstate(all="ignore")(self._globals["function"])

    def _global(self, value: object) -> str:
        name = f"g{len(self._globals)}"
        self._globals[name] = value
        return name

    def _add_leaf(self, variable: Variable) -> None:
        if isinstance(variable, SharedVariable):
            self._names[variable] = f"v{len(self._names)}"
            self._lines.append(f"{self._names[variable]} = {self._global(variable)}.get_value()")
        elif not isinstance(variable, Constant):
            raise MissingInputError(f"The graph reads {variable}, which is not among its inputs.")
        elif isinstance(variable.type, TensorType):
            value = variable.data
            while value.shape[:1] == (1,):
                value = value[0]
            self._names[variable], self._ndims[variable] = self._global(value[()]), value.ndim
        else:
            self._names[variable] = self._global(variable.data)

    def _ndim(self, variable: Variable) -> int:
        return self._ndims.get(variable, getattr(variable.type, "ndim", 0))

    def _array(self, variable: Variable, ndim: int | None = None) -> str:
        """A value with all its axes, or with `ndim` of them."""
        missing = (getattr(variable.type, "ndim", 0) if ndim is None else ndim) - self._ndim(variable)
        return f"{self._names[variable]}[{'None, ' * missing}]" if missing else self._names[variable]

    def _copy(self, variable: Variable) -> str:
        is_array = isinstance(variable.type, TensorType)
        return f"np.array({self._array(variable)}, order='C')" if is_array else self._names[variable]

    def _add(self, node: Apply) -> None:
        results = ", ".join(self._names[output] for output in node.outputs)
        if isinstance(node.op, subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor):
            self._add_increment(node)
        elif (expression := self._expression(node) if len(node.outputs) == 1 else None) is not None:
            self._lines.append(f"{results} = {expression}")
        else:
            self._lines.append(f"{results}, = {self._call(node)}")
            self._lines += [f"{self._names[v]} = {self._names[v]}[()]" for v in node.outputs if _is_scalar(v)]

    def _expression(self, node: Apply) -> str | None:
        op, arrays = node.op, [self._array(variable) for variable in node.inputs]
        match op:
            case Elemwise():
                return self._elementwise(node)
            case DimShuffle():
                return self._shuffled(node)
            case TypeCastingOp() | basic.ScalarFromTensor() | basic.TensorFromScalar() if hasattr(node.out, "dtype"):
                return arrays[0] if hasattr(node.inputs[0], "ndim") else f"np.{node.out.dtype}({arrays[0]})"
            case Sum() if node.inputs[0].dtype == "float64" and (node.inputs[0].ndim, node.out.ndim) == (2, 1):
                return f"np.einsum('ij->{'ji'[op.axis[0]]}', {arrays[0]})"  # `sum` is slow on a narrow matrix
            case CAReduce() if isinstance(ufunc := array_function(op.scalar_op), np.ufunc):
                options = f"{op.axis}, np.{op.acc_dtype or node.out.dtype}"
                if getattr(op, "initial", False):
                    options += f", initial={self._global(op.initial_value(node.out.dtype))}"
                total = f"{self._global(ufunc)}.reduce({arrays[0]}, {options})"
                return total if op.acc_dtype in (None, node.out.dtype) else f"{total}.astype(np.{node.out.dtype})"
            case subtensor.Subtensor() | subtensor.AdvancedSubtensor():
                return f"{arrays[0]}[{self._index(node, 1)}]"
            case Shape() if None not in node.inputs[0].type.shape:
                return self._global(np.array(node.inputs[0].type.shape, np.int64))
            case Shape():
                return f"np.array({arrays[0]}.shape, np.int64)"
            case Shape_i():
                return f"np.int64({arrays[0]}.shape[{op.i}])"
            case Reshape():
                return f"{arrays[0]}.reshape({arrays[1]})" if node.out.ndim else f"{arrays[0]}.reshape(())[()]"
            case SpecifyShape():
                known = [(axis, n) for axis, n in enumerate(arrays[1:]) if hasattr(node.inputs[1 + axis], "dtype")]
                self._require(" and ".join(f"{arrays[0]}.shape[{axis}] == {n}" for axis, n in known) or "True")
                return arrays[0]
            case basic.Alloc():
                return f"np.full([{', '.join(arrays[1:])}], {self._names[node.inputs[0]]})"
            case basic.MakeVector():
                return f"np.array([{', '.join(arrays)}], np.{node.out.dtype})"
            case _ if is_matrix_product(op):
                return " @ ".join(arrays)
        return None

    def _elementwise(self, node: Apply) -> str | None:
        op, dtype = node.op.scalar_op, node.out.dtype
        function = array_function(op)
        if function is None and not isinstance(op, ps.Identity | ps.Cast | ps.Second):
            return None
        self._check_broadcasting(node)
        ndim = self._ndims[node.out] = max(map(self._ndim, node.inputs))
        is_float = dtype.startswith("float")
        is_cast = is_float or isinstance(op, ARITHMETIC)
        operands = [self._as(dtype, v) if is_cast else self._names[v] for v in node.inputs]
        match op:
            case ps.Identity() | ps.Cast():
                return self._as(dtype, node.inputs[0])
            case ps.Second() if not ndim:
                return operands[1]
            case ps.Second() if not self._ndim(node.inputs[1]):
                return f"np.full({operands[0]}.shape, {operands[1]})"
            case ps.Second():
                return f"np.full(np.broadcast({', '.join(operands)}).shape, {operands[1]})"
            case ps.Switch():
                condition, (yes, no) = self._names[node.inputs[0]], (self._as(dtype, v) for v in node.inputs[1:])
                return f"np.where({condition}, {yes}, {no})" if ndim else f"{yes} if {condition} else {no}"
            case ps.Neg() if is_float:
                return f"-{operands[0]}"
            case _ if type(op) in OPERATORS:
                order = list(range(len(operands)))
                if isinstance(op, ps.Add | ps.Mul):  # scalars first, to make fewer passes over the data
                    order.sort(key=lambda i: self._ndim(node.inputs[i]))
                result = f" {OPERATORS[type(op)]} ".join(operands[i] for i in order)
            case _ if isinstance(function, np.ufunc) and function.nin < len(operands):
                result = reduce(lambda left, right: f"{self._global(function)}({left}, {right})", operands)
            case _:
                result = f"{self._global(function)}({', '.join(operands)})"
        is_typed = dtype == "float64" or isinstance(op, ps.LogicalComparison)
        return result if is_typed else f"np.asarray({result}, np.{dtype})[()]"

    def _as(self, dtype: str, variable: Variable) -> str:
        if variable.dtype == dtype:
            return self._names[variable]
        if isinstance(variable, Constant):
            return self._global(self._globals[self._names[variable]].astype(dtype))
        return f"{self._names[variable]}.astype(np.{dtype})"

    def _check_broadcasting(self, node: Apply) -> None:
        """NumPy would stretch any axis of length one, of which the gradient knows nothing."""
        for axis in range(-node.out.ndim, 0):
            along = [v for v in dict.fromkeys(node.inputs) if v.type.shape[axis] != 1]
            if len(along) > 1 and any(v.type.shape[axis] is None for v in along):
                lengths = " == ".join(f"{self._array(v)}.shape[{axis}]" for v in along)
                self._require(lengths)

    def _require(self, condition: str) -> None:
        self._lines.append(f"if not ({condition}): raise ValueError(MISMATCH)")

    def _shuffled(self, node: Apply) -> str:
        op, (source,) = node.op, node.inputs
        if op.is_left_expand_dims:
            self._ndims[node.out] = self._ndim(source)
            return self._names[source]
        index = [*("None" if axis == "x" else ":" for axis in op.new_order), *["0"] * len(op.drop)]
        order = [*(axis for axis in op.new_order if axis != "x"), *op.drop]
        transposed = "" if order == sorted(order) else f".transpose({order})"
        return f"{self._array(source)}{transposed}[{', '.join(index) or '()'}]"

    def _index(self, node: Apply, start: int) -> str:
        def spell(part: Any) -> str:
            if isinstance(part, slice):
                return ":".join("" if end is None else spell(end) for end in (part.start, part.stop, part.step))
            return self._array(part)

        parts = subtensor.unflatten_index_variables(node.inputs[start:], node.op.idx_list)
        return "".join(f"{spell(part)}, " for part in parts) or "()"

    def _add_increment(self, node: Apply) -> None:
        op, result, index = node.op, self._names[node.out], self._index(node, 2)
        is_empty = isinstance(getattr(node.inputs[0].owner, "op", None), basic.AllocEmpty)  # as a scan's buffer is
        copy = "np.empty_like" if is_empty else "np.array"
        self._lines.append(f"{result} = {copy}({self._array(node.inputs[0])}, order='C')")
        values = self._names[node.inputs[1]]
        if op.set_instead_of_inc:
            self._lines.append(f"{result}[{index}] = {values}")
        elif isinstance(op, subtensor.IncSubtensor) or op.ignore_duplicates:
            self._lines.append(f"{result}[{index}] += {values}")
        elif node.out.ndim == 2 and op.idx_list == (0,) and _is_positions(node.inputs[2]):
            self._lines.append(f"{self._global(add_to_rows)}({result}, {self._array(node.inputs[2])}, {values})")
        elif node.out.ndim == 2 and op.idx_list == (slice(None), 0) and _is_positions(node.inputs[2]):
            self._lines.append(f"{self._global(add_to_columns)}({result}, {self._array(node.inputs[2])}, {values})")
        else:
            self._lines.append(f"np.add.at({result}, np.s_[{index}], {values})")

    def _call(self, node: Apply) -> str:
        """A call that gives all of a node's outputs."""
        op, inputs = node.op, node.inputs
        arguments = [self._array(variable) for variable in inputs]
        if isinstance(op, IfElse):
            count = len(node.outputs)
            return f"[{', '.join(arguments[1 : 1 + count])}] if {arguments[0]} else [{', '.join(arguments[-count:])}]"
        if isinstance(op, Blockwise) and all(self._ndim(v) <= len(core) for v, core in zip(inputs, op.inputs_sig)):
            self._ndims |= {output: len(core) for output, core in zip(node.outputs, op.outputs_sig)}
            arguments = [self._array(variable, len(core)) for variable, core in zip(inputs, op.inputs_sig)]
            node = op._create_dummy_core_node(inputs, propagate_unbatched_core_inputs=True)
        if isinstance(node.op, Elemwise | Blockwise) and any(map(self._ndim, inputs)):
            is_series = isinstance(getattr(op, "scalar_op", None), ScalarLoop)
            self.python_seconds_per_entry += PYTHON_SERIES if is_series else PYTHON_CALL
        if not isinstance(op, Loop):
            arguments = [f"np.asarray({name})" if _is_scalar(v) else name for name, v in zip(arguments, node.inputs)]
        return f"{self._global(node_function(node))}({', '.join(arguments)})"


def _is_scalar(variable: Variable) -> bool:
    return isinstance(variable.type, TensorType) and not variable.ndim


def _is_positions(index: Variable) -> bool:
    return index.ndim == 1 and index.dtype != "bool"
