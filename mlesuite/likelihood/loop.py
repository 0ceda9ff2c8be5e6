"""A loop over rows whose step is straight-line code, and whose derivative is another such loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, grad
from pytensor.graph import Apply, FunctionGraph, Op, Variable, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify, numba_njit, register_funcify_and_cache_key

from mlesuite.likelihood.unroll import MOST_LINES, Entries, Program, array_of, spell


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
            return array_of(self.shapes[variable], lambda at: program.assign(source(at)))

        inputs = {}
        for i, row in enumerate(self.rows):
            inputs[row] = read(row, lambda at: _cell(f"row{i}", ("t", *at)))  # noqa: B023
        for i, held in enumerate([*self.states, *self.constants]):
            inputs[held] = read(held, lambda at: _local(i, at))  # noqa: B023
        return program, program.run(self.outputs, inputs)

    @property
    def outputs(self) -> list[Variable]:
        return [*self.updates, *self.states, *self.emitted]

    @property
    def output_shapes(self) -> list[tuple[int, ...]]:
        return [entries.shape for entries in self.unrolled[1]]


class Loop(Op):
    """Run a step over `n` rows.

    Inputs: `n`, the sequences, the first states and the constants. Outputs: the last states, then
    the states before each step and what each step emits, stacked by row. Those that are `unused`
    are not computed.
    """

    __props__ = ("source",)

    def __init__(self, step: Step, unused: frozenset[int] = frozenset()) -> None:
        self.step, self.unused = step, unused
        self.source = _source(step, unused)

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
        """Run the step's own pullback over the rows in reverse, summing what reaches the constants."""
        step, count = self.step, len(self.step.states)
        n, sequences, constants = (inputs[0], inputs[1 : 1 + len(step.rows)], inputs[1 + len(step.rows) + count :])
        given = [i for i, c in enumerate(cotangents) if i >= count and not isinstance(c.type, DisconnectedType)]

        seeds = {i: pt.tensor(shape=step.outputs[i].type.shape) for i in [*range(count), *given]}
        sums = [pt.tensor(shape=constant.type.shape) for constant in step.constants]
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
            most_lines=np.inf,  # it is too late to go back to the stock loop
        )
        first = [pt.zeros(reverse.shapes[state], "float64") for state in reverse.states]
        first[:count] = [z if isinstance(c.type, DisconnectedType) else c for z, c in zip(first, cotangents[:count])]
        before = outputs[count : 2 * count]
        results = Loop(reverse)(
            n, *sequences, *before, *(cotangents[i] for i in given), *first, *constants, return_list=True
        )
        return [DisconnectedType()(), *results[2 * len(first) :], *results[: len(first)]]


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
        setup.append(f"out{i} = np.empty(({''.join(f'{n}, ' for n in shape)}), np.{np.dtype(output.dtype).name})")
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
    return "\n    ".join([f"def loop({', '.join(arguments)}):", *lines]).replace("np.bool)", "np.bool_)")


def _python(op: Loop) -> tuple[Callable, str]:
    calls = {name: numba_funcify(node.op, node=node) for name, node in op.step.unrolled[0].calls.items()}
    key = sha256(f"{__name__} {op.source}".encode()).hexdigest()
    return compile_numba_function_src(op.source, "loop", {"__name__": __name__, "np": np, **calls}, cache_key=key), key


@register_funcify_and_cache_key(Loop)
def _inside_a_graph(op: Loop, node: Apply, **_: Any) -> tuple[Callable, str]:
    function, key = _python(op)
    return numba_njit(function, error_model="numpy"), key


@cache
def _standalone(op: Loop) -> Callable:
    jitted = numba_njit(_python(op)[0], error_model="numpy", final_function=True, cache=True)
    return jitted if len(op.step.outputs) > 1 else lambda *inputs: [jitted(*inputs)]


@node_rewriter([Loop])
def skip_unused_outputs(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    unused = frozenset(i for i, output in enumerate(node.outputs) if not fgraph.clients[output])
    return None if unused == node.op.unused else Loop(node.op.step, unused).make_node(*node.inputs).outputs


optdb.register("mlesuite_skip_unused_outputs", dfs_rewriter(skip_unused_outputs), "numba", position=40)
