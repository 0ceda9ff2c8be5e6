"""A loop over rows whose step is straight-line code, and whose derivative is another such loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, grad
from pytensor.graph import Apply, FunctionGraph, Op, Variable, clone_replace, graph_replace, node_rewriter
from pytensor.graph.null_type import NullType
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key, numba_njit, register_funcify_and_cache_key

from mlesuite.likelihood.cache import checked_cache
from mlesuite.likelihood.jit import interruptible
from mlesuite.likelihood.program import MOST_LINES, CannotUnroll, Program, spell
from mlesuite.likelihood.unroll import Entries, array_of, unroll

STOCK = "mlesuite_stock"
"""The name of a scan that is never lowered."""


@dataclass(frozen=True, eq=False)
class Step:
    """One step: `(rows, states, constants) -> (updates, emitted)`, all of them small arrays."""

    rows: Sequence[Variable]
    states: Sequence[Variable]
    constants: Sequence[Variable]
    updates: Sequence[Variable]
    emitted: Sequence[Variable]
    shapes: dict[Variable, tuple[int, ...]]  # of every input
    backwards: bool = False
    most_lines: float = MOST_LINES

    @cached_property
    def unrolled(self) -> tuple[Program, list[Entries]]:
        """The program, and the entries of the updates, the states and what is emitted."""
        program = Program(self.most_lines)

        def read(variable: Variable, source: Callable[[tuple[int, ...]], str]) -> Entries:
            return array_of(self.shapes[variable], lambda at: program.assign(source(at), variable.dtype))

        inputs = {}
        for i, row in enumerate(self.rows):
            inputs[row] = read(row, lambda at: _cell(f"row{i}", ("t", *at)))  # noqa: B023
        for i, held in enumerate([*self.states, *self.constants]):
            inputs[held] = read(held, lambda at: _local(i, at))  # noqa: B023
        return program, unroll(program, self.outputs, inputs)

    @property
    def outputs(self) -> list[Variable]:
        return [*self.updates, *self.states, *self.emitted]

    @property
    def output_shapes(self) -> list[tuple[int, ...]]:
        return [entries.shape for entries in self.unrolled[1]]

    def split(self, inputs: Sequence[Variable]) -> tuple[Sequence[Variable], ...]:
        """The inputs that belong to the rows, to the states and to the constants."""
        rows, states = len(self.rows), len(self.states)
        return inputs[:rows], inputs[rows : rows + states], inputs[rows + states :]

    def as_scan(self, n: Variable, *inputs: Variable) -> list[Variable]:
        """The outputs of this step's `Loop`, from the stock scan."""
        sequences, first, constants = self.split(inputs)
        order = slice(None, None, -1 if self.backwards else None)

        def step(*values: Variable) -> list[Variable]:
            arguments = dict(zip([*self.rows, *self.states, *self.constants], values))
            return [output.copy() for output in clone_replace(self.outputs, arguments, rebuild_strict=False)]

        stacked = pytensor.scan(
            step,
            [sequence[:n][order] for sequence in sequences],
            [*first, *[None] * (len(self.outputs) - len(first))],
            list(constants),
            n_steps=n,
            name=STOCK,
            return_list=True,
            return_updates=False,
        )
        return [*(states[-1] for states in stacked[: len(first)]), *(rows[order] for rows in stacked[len(first) :])]


class Loop(Op):
    """Run a step over `n` rows.

    Inputs: `n`, the sequences, the first states and the constants. Outputs: the last states, then
    the states before each step and what each step emits, stacked by row. Those that are `unused`
    are not computed.
    """

    __props__ = ("source", "calls")

    def __init__(self, step: Step, unused: frozenset[int] = frozenset()) -> None:
        self.step, self.unused = step, unused
        self.source, self.calls = _source(step, unused), tuple(step.unrolled[0].calls.items())

    def __str__(self) -> str:
        return "Loop"

    def make_node(self, *inputs: Any) -> Apply:
        count = len(self.step.states)
        outputs = [
            pt.tensor(dtype=output.dtype, shape=shape if i < count else (None, *shape))
            for i, (output, shape) in enumerate(zip(self.step.outputs, self.step.output_shapes))
        ]
        return Apply(self, [pt.as_tensor(value) for value in inputs], outputs)

    def infer_shape(self, node: Apply, shapes: Any) -> list[tuple[Any, ...]]:
        return [tuple(node.inputs[0] if n is None else n for n in out.type.shape) for out in node.outputs]

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: Any) -> None:
        results = _standalone(self)(*(np.array(value, order="C") for value in inputs))
        for cell, result in zip(outputs, results):
            cell[0] = result

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i > 0] * len(node.outputs) for i in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        try:
            gradients = self._reverse_loop(inputs, outputs, cotangents)
        except (CannotUnroll, TypeError):  # the second is how PyTensor reports an undefined gradient
            gradients = self._stock_gradients(inputs, cotangents)
        return [DisconnectedType()(), *gradients]

    def _reverse_loop(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        """Run the step's own pullback over the rows in reverse, summing what reaches the constants."""
        step, count = self.step, len(self.step.states)
        n, (sequences, _, constants) = inputs[0], step.split(inputs[1:])
        cotangents = [c if isinstance(c.type, DisconnectedType) else c.astype("float64") for c in cotangents]
        given = [i for i, c in enumerate(cotangents) if i >= count and not isinstance(c.type, DisconnectedType)]

        seeds = {i: pt.tensor(dtype="float64", shape=step.outputs[i].type.shape) for i in [*range(count), *given]}
        sums = [pt.tensor(dtype="float64", shape=constant.type.shape) for constant in step.constants]
        cost = pt.add(0.0, *((seed * step.outputs[i]).sum() for i, seed in seeds.items()))

        def pulled(variables: Sequence[Variable]) -> list[Variable]:
            found = grad(cost, list(variables), disconnected_inputs="ignore")
            return [pt.cast(g, "float64") for g in found]

        reverse = replace(
            step,
            rows=[*step.rows, *step.states, *(seeds[i] for i in given)],
            states=[*(seeds[i] for i in range(count)), *sums],
            updates=[*pulled(step.states), *map(pt.add, sums, pulled(step.constants))],
            emitted=pulled(step.rows),
            shapes=step.shapes
            | {seed: step.output_shapes[i] for i, seed in seeds.items()}
            | {total: step.shapes[constant] for total, constant in zip(sums, step.constants)},
            backwards=not step.backwards,
            most_lines=np.inf,  # the limit on the step itself has left room
        )
        first = [pt.zeros(reverse.shapes[state], "float64") for state in reverse.states]
        first[:count] = [z if isinstance(c.type, DisconnectedType) else c for z, c in zip(first, cotangents[:count])]
        before = outputs[count : 2 * count]
        results = Loop(reverse)(
            n, *sequences, *before, *(cotangents[i] for i in given), *first, *constants, return_list=True
        )
        return [*results[2 * len(first) :], *results[: len(first)]]

    def _stock_gradients(self, inputs: Any, cotangents: Any) -> list[Variable]:
        """The gradients of the stock scan, which marks those that are undefined and leaves the others usable."""
        placeholders = [variable.type() for variable in inputs]  # one input may be a function of another
        outputs = self.step.as_scan(*placeholders)
        given = {out: c for out, c in zip(outputs, cotangents) if not isinstance(c.type, DisconnectedType)}
        gradients = grad(
            None, placeholders[1:], known_grads=given, disconnected_inputs="ignore", null_gradients="return"
        )
        defined = [g for g in gradients if not isinstance(g.type, NullType)]
        replaced = dict(zip(defined, graph_replace(defined, dict(zip(placeholders, inputs)), strict=False)))
        return [replaced.get(g, g) for g in gradients]


def _local(i: int, at: tuple[int, ...]) -> str:
    return "_".join(map(str, (f"held{i}", *at, "")))


def _cell(array: str, at: tuple[Any, ...]) -> str:
    return f"{array}[{', '.join(map(str, at)) or '()'}]"


def _source(step: Step, unused: frozenset[int]) -> str:
    program, results = step.unrolled
    held, count = [*step.states, *step.constants], len(step.states)
    setup = [
        f"{_local(i, at)} = {_cell(f'held{i}', at)}"
        for i, variable in enumerate(held)
        for at in np.ndindex(step.shapes[variable])
    ]
    writes, finish = {}, []
    for i, (output, entries) in enumerate(zip(step.outputs, results)):
        shape = entries.shape if i < count else (0 if i in unused else "n", *entries.shape)
        setup.append(f"out{i} = np.empty(({''.join(f'{n}, ' for n in shape)}), np.{output.dtype})")
        for at, entry in np.ndenumerate(entries):
            if i < count:
                writes[_local(i, at)] = entry
                finish.append(f"{_cell(f'out{i}', at)} = {0 if i in unused else _local(i, at)}")
            elif i not in unused:
                writes[_cell(f"out{i}", ("t", *at))] = entry
    body = [*program.lines(writes.values()), *(f"{to} = {spell(entry)}" for to, entry in writes.items())]
    arguments = ["steps", *(f"row{i}" for i in range(len(step.rows))), *(f"held{i}" for i in range(len(held)))]
    lines = [
        "n = steps.item()",
        *setup,
        f"for t in {'range(n - 1, -1, -1)' if step.backwards else 'range(n)'}:",
        *(f"    {line}" for line in body or ["pass"]),
        *finish,
        f"return {', '.join(f'out{i}' for i in range(len(results)))}",
    ]
    return "\n    ".join([f"def loop({', '.join(arguments)}):", *lines])


def _python(op: Loop) -> tuple[Callable, str | None]:
    """The loop as a function for numba, and its key in the cache, unless an operation that it calls has none."""
    names: dict[str, Any] = {"__name__": __name__, "np": np}
    call_keys = []
    for (scalar_op, dtypes), name in op.calls:
        node = scalar_op.make_node(*(ps.get_scalar_type(dtype)() for dtype in dtypes))
        names[name], call_key = numba_funcify_and_cache_key(node.op, node=node)
        call_keys.append(call_key)
    described = (__name__, op.source, call_keys, pytensor.__version__, pytensor.config.numba__fastmath)
    key = None if None in call_keys else sha256(repr(described).encode()).hexdigest()
    return compile_numba_function_src(op.source, "loop", names, cache_key=key), key


@register_funcify_and_cache_key(Loop)
def _inside_a_graph(op: Loop, node: Apply, **_: Any) -> tuple[Callable, str | None]:
    function, key = _python(op)
    return numba_njit(function, error_model="numpy"), key


@cache
def _standalone(op: Loop) -> Callable:
    with checked_cache():
        function, key = _python(op)
        cached = key is not None and pytensor.config.numba__cache
        jitted = interruptible(numba_njit(function, error_model="numpy", final_function=True, cache=cached))
    return jitted if len(op.step.outputs) > 1 else lambda *inputs: [jitted(*inputs)]


@node_rewriter([Loop])
def skip_unused_outputs(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    unused = frozenset(i for i, output in enumerate(node.outputs) if not fgraph.clients[output])
    return None if unused == node.op.unused else Loop(node.op.step, unused).make_node(*node.inputs).outputs


optdb.register("mlesuite_skip_unused_outputs", dfs_rewriter(skip_unused_outputs), "numba", position=40)
