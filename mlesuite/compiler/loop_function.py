"""A loop's machine code as a function of arrays. The same Python source allocates for it under NumPy and numba."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from mlesuite.compiler.llvm import Extent, machine_code
from mlesuite.compiler.step import Step


class LoopFunction:
    """`(steps, *inputs) -> outputs`, as `Loop` describes them."""

    def __init__(self, step: Step, unused: frozenset[int]) -> None:
        self.step, self.unused, self.code = step, unused, step.code(unused)
        self.dtypes = [variable.dtype for variable in (*step.inputs, *step.outputs)]

    @cached_property
    def for_numpy(self) -> Callable[..., tuple[np.ndarray, ...]]:
        count = 1 + len(self.code.extents)
        dtypes = list(map(np.dtype, self.dtypes))
        function = machine_code(self.code.source, count, len(dtypes))

        def run(arguments: tuple) -> None:
            arrays = list(map(np.asarray, arguments[count:], dtypes))
            function(*arguments[:count], *[array.ctypes.data for array in arrays])

        names: dict[str, Any] = {"np": np, "run": run}
        exec(self.wrapper(as_tuple=True), names)
        return names["loop"]

    def wrapper(self, as_tuple: bool) -> str:
        """The source of a function `loop`, which checks the inputs' shapes, as the machine code in `run` does not."""
        step, count = self.step, len(self.step.states)
        inputs = [f"input{i}" for i in range(len(step.inputs))]
        outputs = [f"output{i}" for i in range(len(step.outputs))]
        checks = ["n >= 0", *(f"len({sequence}) >= n" for sequence in inputs[: len(step.rows)])]
        checks += [f"{_length(left)} == {_length(right)}" for left, right in self.code.must_be_equal]
        lines = ["n = np.int64(steps.item())"]
        for i, (name, shape) in enumerate(zip(inputs, step.input_shapes)):
            is_row = i < len(step.rows)
            checks += [f"{name}.shape[{axis}] == {n}" for axis, n in enumerate(shape, is_row) if isinstance(n, int)]
            if shape or is_row:
                lines.append(f"{name} = np.ascontiguousarray({name})")
        lines.append(f"if not ({' and '.join(checks)}): raise ValueError('The arrays of a scan differ in shape.')")
        for i, (name, variable, shape) in enumerate(zip(outputs, step.outputs, step.output_shapes)):
            rows = "" if i < count else "0, " if i in self.unused else "n, "
            lines.append(f"{name} = np.empty(({rows}{''.join(f'{_length(n)}, ' for n in shape)}), np.{variable.dtype})")
        lines.append(f"run((n, {', '.join([*map(_length, self.code.extents), *inputs, *outputs])}))")
        lines.append(f"return {', '.join(outputs)}{',' if as_tuple else ''}")
        return "\n    ".join([f"def loop(steps, {', '.join(inputs)}):", *lines])


function_of = lru_cache(maxsize=256)(LoopFunction)
"""Kept apart from the step, so that a graph can be pickled."""


def _length(extent: int | Extent) -> str:
    return f"input{extent.argument}.shape[{extent.axis}]" if isinstance(extent, Extent) else str(extent)
