"""A likelihood's function, and when compiling it pays.

It is compiled once the time that machine code would have saved equals the wait, which at worst doubles what
hindsight would have cost. A job of known length looks ahead instead. Times are reckoned from the graph and
not by a clock, so that a script switches at the same fit on every run.
"""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from pytensor.graph import Variable
from pytensor.tensor.elemwise import CAReduce, Elemwise

from mlesuite.base.options import require_option
from mlesuite.base.work import CHUNK, Chunk
from mlesuite.compiler.function import Density
from mlesuite.compiler.lock import built_once

SETTING = "MLESUITE_COMPILE"

# Seconds on one machine, of which only the ratios matter. Each wait is a fixed part, and a part for each operation.
COMPILING, LOADING = (4.0, 0.04), (0.8, 0.004)
SAVED_PER_OPERATION, SAVED_PER_ENTRY = 1e-6, 0.5e-9


def setting() -> str:
    """The user's choice. "always" and "never" hold every fit to one way, and so to the same last digits."""
    value = os.environ.get(SETTING, "auto")
    require_option(SETTING, value, ("auto", "always", "never"))
    return value


class Kernel(Density):
    """A function that keeps count of what it loses by not being compiled."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable], what: str) -> None:
        super().__init__(inputs, outputs, what)
        self._lost = 0.0
        self._job_began: tuple[Chunk, float] | None = None

    def on(self, arrays: Sequence[np.ndarray], compiled: bool) -> Callable:
        """The function of its last input, given the others."""
        function = self.way(compiled)
        if function is not vars(self).get("interpreted"):
            return partial(function, *arrays)
        entries = max(array.size for array in arrays)
        loss = SAVED_PER_OPERATION * len(self.source.nodes) + SAVED_PER_ENTRY * entries * self._passes

        def counted(x: np.ndarray) -> Any:
            self._lost += loss
            return function(*arrays, x)

        return counted

    def is_worth_compiling(self) -> bool:
        if (chosen := setting()) != "auto":
            return chosen == "always"
        if self.is_compiled or self.must_compile:
            return True
        fixed, each = LOADING if self._lost and self.is_on_disk else COMPILING
        return self._expected_loss() > fixed + each * len(self.source.nodes)

    def _expected_loss(self) -> float:
        """What the rest of the job at hand will lose. Outside one, as much again as has been lost."""
        chunk = CHUNK.get()
        if chunk is None:
            return self._lost
        if self._job_began is None or self._job_began[0].job != chunk.job:
            self._job_began = chunk, self._lost
            return self._lost
        first, lost_before = self._job_began
        per_chunk = (self._lost - lost_before) / (abs(chunk.number - first.number) + 1)
        return per_chunk * (chunk.total - chunk.number - 1)

    @built_once
    def _passes(self) -> int:
        """How many operations run down the data, which machine code would fuse."""
        nodes = [node for node in self.source.nodes if isinstance(node.op, Elemwise | CAReduce)]
        return sum(any(None in variable.type.shape for variable in node.inputs) for node in nodes)
