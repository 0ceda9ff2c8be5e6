"""A likelihood's function, and when compiling it pays.

It is compiled once the time that machine code would have saved equals the wait, which at worst doubles what
hindsight would have cost. Times are reckoned from the graph and not by a clock, so a busy machine changes no digit.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import Any

import numpy as np
from pytensor.graph import Variable
from pytensor.tensor.elemwise import CAReduce, Elemwise

from mlesuite.compiler.function import Density
from mlesuite.compiler.lock import built_once
from mlesuite.compiler.loop import Loop
from mlesuite.compiler.planning import JOB, forced

# Seconds on one machine, of which only the ratios matter. Each wait is a fixed part, and a part for each operation.
COMPILING, LOADING = (4.0, 0.04), (0.8, 0.004)
PER_OPERATION, PER_LOOP, PER_ENTRY = 1e-6, 40e-6, 0.7e-9

MAX_OVERRUN = 3
"""A job's plan is dropped after losing so many waits, as when its first samples are far smaller than the rest."""

SEARCH_CALLS = 30  # of the kernel, in a short search
SMALL_POSTERIOR = 2000  # iterations, up to which only a costly likelihood is compiled
LEAPFROG_STEPS = 10  # in a typical iteration, warm-up included


class Kernel(Density):
    """A function that keeps count of its overhead: the seconds that it loses by not being compiled."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable], title: str) -> None:
        super().__init__(inputs, outputs, title)
        self._overhead = 0.0

    def on(self, arrays: Sequence[np.ndarray], compiled: bool) -> Callable:
        """The function of its last inputs, given the others."""
        if compiled or self.must_compile:
            if (rehearsed := JOB.get().overheads) is not None:
                rehearsed[self] = inf  # so that workers in other processes compile too
            return partial(self.compiled, *arrays)
        function, seconds = self.interpreted, self._overhead_per_call(arrays)

        def counted(*rest: np.ndarray) -> Any:
            self._overhead += seconds
            if (rehearsed := JOB.get().overheads) is not None:
                rehearsed[self] += seconds
            return function(*arrays, *rest)

        return counted

    @property
    def runs_compiled(self) -> bool:
        return self.is_compiled and forced() is not False

    def is_worth_compiling(self, arrays: Sequence[np.ndarray], calls: int = SEARCH_CALLS) -> bool:
        """For the next search, or another job of so many calls."""
        if (choice := forced()) is not None:
            return choice
        if self.is_compiled or self.must_compile:
            return True
        if (planned := JOB.get().to_compile) is None:
            return self.repays(calls * self._overhead_per_call(arrays))
        return (bool(planned) and self.digest in planned) or self._overhead > MAX_OVERRUN * self._seconds(COMPILING)

    def is_worth_compiling_to_sample(self, arrays: Sequence[np.ndarray], iterations: int) -> bool:
        """Only the call decides, and not what ran before it, so that a seed gives a fit the same draws again."""
        if (choice := forced()) is not None:
            return choice
        gradients = iterations * LEAPFROG_STEPS
        return iterations > SMALL_POSTERIOR or gradients * self._overhead_per_call(arrays) > self._seconds(COMPILING)

    def repays(self, overhead_to_come: float) -> bool:
        overhead = self._overhead + overhead_to_come
        return overhead > self._seconds(COMPILING) or (overhead > self._seconds(LOADING) and self.is_on_disk)

    def _seconds(self, rates: tuple[float, float]) -> float:
        return rates[0] + rates[1] * len(self.source.nodes)

    def _overhead_per_call(self, arrays: Sequence[np.ndarray]) -> float:
        fixed, per_entry = self._overhead_rates
        return fixed + per_entry * max((array.size for array in arrays), default=0)

    @built_once
    def _overhead_rates(self) -> tuple[float, float]:
        """That of the calls, and that of the passes down the data, which machine code would fuse."""
        nodes = self.source.nodes
        calls = sum(PER_LOOP if isinstance(node.op, Loop) else PER_OPERATION for node in nodes)
        fusible = [node for node in nodes if isinstance(node.op, Elemwise | CAReduce)]
        passes = sum(any(None in variable.type.shape for variable in node.inputs) for node in fusible)
        return calls, PER_ENTRY * passes + self.source.python_seconds_per_entry
