"""A loop over rows that is compiled at once, and whose derivative is another such loop."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, grad
from pytensor.graph import Apply, FunctionGraph, Op, Variable, clone_replace, graph_replace, node_rewriter
from pytensor.graph.null_type import NullType
from pytensor.graph.rewriting.basic import dfs_rewriter

from mlesuite.base.errors import SlowScanWarning
from mlesuite.compiler.llvm import Extent
from mlesuite.compiler.loop_function import LoopFunction, function_of
from mlesuite.compiler.program import CannotLower
from mlesuite.compiler.step import Step

STOCK = "mlesuite_stock"
"""The name of a scan that is never lowered."""


class Loop(Op):
    """Run a step over `n` rows.

    Inputs: `n`, the sequences, the first states and the constants. Outputs: the last states, then
    the states before each step and what each step emits, stacked by row. Those that are `unused`
    are not computed.
    """

    __props__ = ("step", "unused")

    def __init__(self, step: Step, unused: frozenset[int] = frozenset()) -> None:
        self.step, self.unused = step, unused

    def __str__(self) -> str:
        return "Loop"

    @property
    def function(self) -> LoopFunction:
        return function_of(self.step, self.unused)

    def make_node(self, *inputs: Any) -> Apply:
        count, outputs = len(self.step.states), []
        for i, (output, shape) in enumerate(zip(self.step.outputs, self.step.output_shapes)):
            static = [None if isinstance(n, Extent) else n for n in shape]
            outputs.append(pt.tensor(dtype=output.dtype, shape=static if i < count else (None, *static)))
        return Apply(self, [pt.as_tensor(value) for value in inputs], outputs)

    def infer_shape(self, node: Apply, shapes: Any) -> list[tuple[Any, ...]]:
        lengths = [
            tuple(shapes[1 + n.argument][n.axis] if isinstance(n, Extent) else n for n in shape)
            for shape in self.step.output_shapes
        ]
        return [shape if i < len(self.step.states) else (node.inputs[0], *shape) for i, shape in enumerate(lengths)]

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: Any) -> None:
        for cell, result in zip(outputs, self.function.for_numpy(*inputs)):
            cell[0] = result

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i > 0] * len(node.outputs) for i in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        try:
            gradients = self._reverse_loop(inputs, outputs, cotangents)
        except (CannotLower, TypeError) as reason:  # the second is how PyTensor reports an undefined gradient
            gradients = self._stock_gradients(inputs, cotangents)
            is_known = isinstance(reason, CannotLower)
            warn_of_stock_scan("The gradient of a step", str(reason) if is_known else "an undefined derivative")
        return [DisconnectedType()(), *gradients]

    def _reverse_loop(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        """Run the step's own pullback over the rows in reverse, summing what reaches the constants."""
        step, count = self.step, len(self.step.states)
        n, (sequences, initial, constants) = inputs[0], step.split(inputs[1:])
        cotangents = [c if isinstance(c.type, DisconnectedType) else c.astype("float64") for c in cotangents]
        given = [i for i, c in enumerate(cotangents) if i >= count and not isinstance(c.type, DisconnectedType)]

        seeds = {i: pt.tensor(dtype="float64", shape=step.outputs[i].type.shape) for i in [*range(count), *given]}
        sums = [pt.tensor(dtype="float64", shape=constant.type.shape) for constant in step.constants]
        cost = pt.add(0.0, *((seed * step.outputs[i]).sum() for i, seed in seeds.items()))
        pulled = [pt.cast(g, "float64") for g in grad(cost, step.inputs, disconnected_inputs="ignore")]
        to_rows, to_states, to_constants = step.split(pulled)

        reverse = replace(
            step,
            rows=[*step.rows, *step.states, *(seeds[i] for i in given)],
            states=[*(seeds[i] for i in range(count)), *sums],
            updates=[*to_states, *map(pt.add, sums, to_constants)],
            emitted=to_rows,
            shapes=step.shapes
            | {seed: outputs[i].type.shape[i >= count :] for i, seed in seeds.items()}
            | {total: step.shapes[constant] for total, constant in zip(sums, step.constants)},
            backwards=not step.backwards,
            most_unrolled=np.inf if step.unrolled else 0,
        )
        first = [
            pt.zeros(value.shape if None in reverse.shapes[state] else reverse.shapes[state], "float64")
            for state, value in zip(reverse.states, [*initial, *constants])
        ]
        first[:count] = [z if isinstance(c.type, DisconnectedType) else c for z, c in zip(first, cotangents[:count])]
        before = outputs[count : 2 * count]
        results = Loop(reverse)(
            n, *sequences, *before, *(cotangents[i] for i in given), *first, *constants, return_list=True
        )
        return [*results[2 * len(first) :], *results[: len(first)]]

    def _stock_gradients(self, inputs: Any, cotangents: Any) -> list[Variable]:
        """The gradients of the stock scan, which marks those that are undefined and leaves the others usable."""
        placeholders = [variable.type() for variable in inputs]  # one input may be a function of another
        outputs = _as_scan(self.step, *placeholders)
        given = {out: c for out, c in zip(outputs, cotangents) if not isinstance(c.type, DisconnectedType)}
        gradients = grad(
            None, placeholders[1:], known_grads=given, disconnected_inputs="ignore", null_gradients="return"
        )
        defined = [g for g in gradients if not isinstance(g.type, NullType)]
        replaced = dict(zip(defined, graph_replace(defined, dict(zip(placeholders, inputs)), strict=False)))
        return [replaced.get(g, g) for g in gradients]


def _as_scan(step: Step, n: Variable, *inputs: Variable) -> list[Variable]:
    """The outputs of a step's `Loop`, from the stock scan."""
    sequences, first, constants = step.split(inputs)
    order = slice(None, None, -1 if step.backwards else None)

    def call(*values: Variable) -> list[Variable]:
        arguments = dict(zip(step.inputs, values))
        return [output.copy() for output in clone_replace(step.outputs, arguments, rebuild_strict=False)]

    stacked = pytensor.scan(
        call,
        [sequence[:n][order] for sequence in sequences],
        [*first, *[None] * (len(step.outputs) - len(first))],
        list(constants),
        n_steps=n,
        name=STOCK,
        return_list=True,
        return_updates=False,
    )
    return [*(states[-1] for states in stacked[: len(first)]), *(rows[order] for rows in stacked[len(first) :])]


def warn_of_stock_scan(what: str, obstacle: str) -> None:
    warnings.warn(
        f"{what} has {obstacle}, so it runs as PyTensor's stock scan. The result is the same, but it must be compiled "
        "first and is some 30 times slower. Fast steps use arithmetic, sums, matrix products and constant indices.",
        SlowScanWarning,
        stacklevel=2,
    )


@node_rewriter([Loop])
def skip_unused_outputs(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    unused = frozenset(i for i, output in enumerate(node.outputs) if not fgraph.clients[output])
    return None if unused == node.op.unused else Loop(node.op.step, unused).make_node(*node.inputs).outputs


@node_rewriter([Loop])
def ready_for_numba(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """Tell numba's backend of `Loop` only now, in anyone's compile, so that numba is not imported sooner."""
    from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

    register_funcify_and_cache_key(Loop)(_for_numba)
    return skip_unused_outputs.transform(fgraph, node)


def _for_numba(op: Loop, node: Apply, **_: Any) -> tuple[Callable, str]:
    from mlesuite.compiler.numba_loop import inside_numba

    function = op.function
    return inside_numba(function.wrapper(as_tuple=len(node.outputs) > 1), function.code.source, function.dtypes)


optdb.register("mlesuite_loops", dfs_rewriter(ready_for_numba), "numba", position=40)
