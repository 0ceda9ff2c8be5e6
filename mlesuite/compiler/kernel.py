"""A likelihood's function, and when compiling it pays.

It is compiled once the time that machine code would have saved equals the wait, which at worst doubles what
hindsight would have cost. A job of many fits looks ahead instead. Times are reckoned from the graph and not by a
clock, so that a busy machine changes no digit.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph import Variable
from pytensor.tensor.elemwise import CAReduce, Elemwise

from mlesuite.base.options import require_option
from mlesuite.compiler.function import Density
from mlesuite.compiler.lock import built_once
from mlesuite.compiler.loop import Loop

SETTING = "MLESUITE_COMPILE"

# Seconds on one machine, of which only the ratios matter. Each wait is a fixed part, and a part for each operation.
COMPILING, LOADING = (4.0, 0.04), (0.8, 0.004)
SAVED_PER_OPERATION, SAVED_PER_LOOP, SAVED_PER_ENTRY = 1e-6, 40e-6, 0.7e-9

FEWEST_PLANNED = 50
"""In a job of so many fits, a rehearsal of two costs little."""

MISJUDGED = 3
"""A job's choice is dropped after losing so many waits, as when its first samples are far smaller than the rest."""


def setting() -> str:
    """The user's choice. "always" and "never" hold every fit to one way, and so to the same last digits."""
    value = os.environ.get(SETTING, "auto")
    require_option(SETTING, value, ("auto", "always", "never"))
    return value


class Job(NamedTuple):
    """Many fits, with the choice that was made for all of them, whichever worker runs which."""

    fits: int = 0
    to_compile: frozenset[str] | None = None
    """The titles of the kernels, or None if each fit chooses for itself."""

    losses: "dict[Kernel, float] | None" = None
    """Where a rehearsal keeps its count."""


JOB: ContextVar[Job] = ContextVar("job", default=Job())  # noqa: B039


@contextmanager
def working_on(job: Job) -> Iterator[None]:
    outer = JOB.set(job if job.fits else JOB.get())
    try:
        yield
    finally:
        JOB.reset(outer)


def plan(work: Callable[[], Iterable], fits: int) -> Job:
    """Rehearse the first two fits that `work` yields. The second is typical, since the first has no warm start."""
    if fits < FEWEST_PLANNED or setting() != "auto":
        return Job(fits)
    losses: dict[Kernel, float] = defaultdict(float)
    with working_on(Job(fits, frozenset(), losses)):
        results = iter(work())
        next(results, None)
        losses.clear()
        next(results, None)
    return Job(fits, frozenset(kernel.what for kernel, loss in losses.items() if kernel.repays(fits * loss)))


class Kernel(Density):
    """A function that keeps count of what it loses by not being compiled."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable], what: str) -> None:
        super().__init__(inputs, outputs, what)
        self._lost = 0.0

    def on(self, arrays: Sequence[np.ndarray], compiled: bool) -> Callable:
        """The function of its last input, given the others."""
        if compiled or self.must_compile:
            return partial(self.compiled, *arrays)
        function, loss = self.interpreted, self.loss_per_call(arrays)

        def counted(x: np.ndarray) -> Any:
            self._lost += loss
            if (rehearsed := JOB.get().losses) is not None:
                rehearsed[self] += loss
            return function(*arrays, x)

        return counted

    def is_worth_compiling(self) -> bool:
        if (chosen := setting()) != "auto":
            return chosen == "always"
        if self.is_compiled or self.must_compile:
            return True
        if (planned := JOB.get().to_compile) is None:
            return self.repays(0)
        return self.what in planned or self._lost > MISJUDGED * self.wait()

    def repays(self, loss_to_come: float) -> bool:
        loss = self._lost + loss_to_come
        return loss > self.wait(COMPILING) or (loss > self.wait(LOADING) and self.is_on_disk)

    def wait(self, rates: tuple[float, float] = COMPILING) -> float:
        return rates[0] + rates[1] * len(self.source.nodes)

    def loss_per_call(self, arrays: Sequence[np.ndarray]) -> float:
        fixed, per_entry = self._losses
        return fixed + per_entry * max(array.size for array in arrays)

    @built_once
    def _losses(self) -> tuple[float, float]:
        """The overhead of the calls, and that of the passes down the data, which machine code would fuse."""
        nodes = self.source.nodes
        calls = sum(SAVED_PER_LOOP if isinstance(node.op, Loop) else SAVED_PER_OPERATION for node in nodes)
        fusible = [node for node in nodes if isinstance(node.op, Elemwise | CAReduce)]
        return calls, SAVED_PER_ENTRY * sum(any(None in v.type.shape for v in node.inputs) for node in fusible)
