"""One step of a loop, and the code that runs it over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from pytensor.graph import Variable

from mlesuite.compiler import scalars
from mlesuite.compiler.arrays import ArrayWriter
from mlesuite.compiler.llvm import INTEGER, Buffer, Code, Extent, Shape, number
from mlesuite.compiler.program import CannotLower, Entries, Entry, Program
from mlesuite.compiler.unroll import unroll

type Static = tuple[int, ...]

MOST_UNROLLED = 1500
"""With more scalar operations than this, a step and its gradient would take over a second to compile."""


class LoopCode(NamedTuple):
    """A function in LLVM's IR of the number of steps, the `extents`, and the addresses of inputs and outputs."""

    source: str
    extents: list[Extent]
    must_be_equal: list[tuple[int | Extent, int | Extent]]


@dataclass(frozen=True, eq=False)
class Step:
    """One step: `(rows, states, constants) -> (updates, emitted)`."""

    rows: Sequence[Variable]
    states: Sequence[Variable]
    constants: Sequence[Variable]
    updates: Sequence[Variable]
    emitted: Sequence[Variable]
    shapes: dict[Variable, tuple[int | None, ...]]
    """Of every input, with None for a length that is known only at run time."""

    backwards: bool = False
    most_unrolled: float = MOST_UNROLLED

    @property
    def inputs(self) -> list[Variable]:
        return [*self.rows, *self.states, *self.constants]

    @property
    def outputs(self) -> list[Variable]:
        return [*self.updates, *self.states, *self.emitted]

    def split[T](self, inputs: Sequence[T]) -> tuple[Sequence[T], Sequence[T], Sequence[T]]:
        """Those that belong to the rows, to the states and to the constants."""
        rows, states = len(self.rows), len(self.states)
        return inputs[:rows], inputs[rows : rows + states], inputs[rows + states :]

    @cached_property
    def input_shapes(self) -> list[Shape]:
        return [
            tuple(
                Extent(i, axis) if n is None else n for axis, n in enumerate(self.shapes[v], start=i < len(self.rows))
            )
            for i, v in enumerate(self.inputs)
        ]

    @cached_property
    def output_shapes(self) -> list[Shape]:
        """Raises `CannotLower` if the step holds what a loop cannot run."""
        if self.unrolled:
            shapes = [entries.shape for entries in self.unrolled.outputs]
        else:
            code, inputs = self._function()
            views = ArrayWriter(code, {v: buffer.view for v, buffer in zip(self.inputs, inputs)}).write(self.outputs)
            shapes = [view.shape for view in views]
        return [*self.split(self.input_shapes)[1], *shapes[len(self.states) :]]

    @cached_property
    def unrolled(self) -> Unrolled | None:
        """The step as scalar operations, if its shapes are static and it is small."""
        if any(None in shape for shape in self.shapes.values()):
            return None
        program = Program(self.most_unrolled)
        try:
            inputs = [program.unknowns(cast(Static, self.shapes[v]), v.dtype) for v in self.inputs]
            return Unrolled(program, inputs, unroll(program, self.outputs, dict(zip(self.inputs, inputs))))
        except CannotLower:
            return None

    def code(self, unused: frozenset[int]) -> LoopCode:
        """The loop over the rows. Of the outputs that are stacked by row, it leaves out the `unused` ones."""
        (code, inputs), count = self._function(), len(self.states)
        sequences, first, constants = self.split(inputs)
        addresses = code.addresses[len(inputs) :]
        outputs = _buffers(code, addresses, self.output_shapes, self.outputs)
        states = [code.temporary(state.shape, state.dtype).fill(state.view) for state in first]
        with code.loop(code.steps) as i:
            t = code.builder.sub(code.builder.sub(code.steps, INTEGER(1)), i) if self.backwards else i
            arguments = [*(sequence.row(t) for sequence in sequences), *states, *constants]
            targets = {j: output.row(t) for j, output in enumerate(outputs) if j >= count and j not in unused}
            targets |= enumerate(states)  # last, since what is emitted reads the states
            if self.unrolled:
                self.unrolled.write(code, arguments, targets)
            else:
                self._write_as_arrays(code, arguments, targets)
        for last, state in zip(outputs, states):
            last.fill(state.view)
        return LoopCode(code.finish(), self._extents, list(code.must_be_equal))

    @property
    def _extents(self) -> list[Extent]:
        return [n for shape in self.input_shapes for n in shape if isinstance(n, Extent)]

    def _function(self) -> tuple[Code, list[Buffer]]:
        code = Code(self._extents, len(self.inputs) + len(self.outputs))
        return code, _buffers(code, code.addresses, self.input_shapes, self.inputs)

    def _write_as_arrays(self, code: Code, arguments: list[Buffer], targets: dict[int, Buffer]) -> None:
        writer = ArrayWriter(code, {variable: buffer.view for variable, buffer in zip(self.inputs, arguments)})
        views = dict(zip(targets, writer.write([self.outputs[j] for j in targets])))
        for j in range(len(self.states)):  # no state is overwritten until all the updates have read it
            views[j] = code.temporary(views[j].shape, views[j].dtype).fill(views[j]).view
        for j, target in targets.items():
            target.fill(views[j])


class Unrolled(NamedTuple):
    """A step as a program, with the entries of its inputs and outputs."""

    program: Program
    inputs: list[Entries]
    outputs: list[Entries]

    def write(self, code: Code, arguments: list[Buffer], targets: dict[int, Buffer]) -> None:
        values = {
            entry: buffer.load(list(map(INTEGER, at)))
            for buffer, entries in zip(arguments, self.inputs)
            for at, entry in np.ndenumerate(entries)
        }

        def value(entry: Entry) -> object:
            return values[entry] if isinstance(entry, str) else number(entry)

        program, wanted = self.program, [entry for j in targets for entry in self.outputs[j].flat]
        for name, (op, operands) in program.needed_for(wanted).items():
            dtypes = list(map(program.dtype, operands))
            values[name] = scalars.apply(code, op, program.dtype(name), list(map(value, operands)), dtypes)
        for j, target in targets.items():
            for at, entry in np.ndenumerate(np.broadcast_to(self.outputs[j], cast(Static, target.shape))):
                target.store(list(map(INTEGER, at)), value(entry))


def _buffers(code: Code, addresses: Sequence[Any], shapes: Sequence[Shape], like: Sequence[Variable]) -> list[Buffer]:
    return [Buffer(code, address, shape, variable.dtype) for address, shape, variable in zip(addresses, shapes, like)]
