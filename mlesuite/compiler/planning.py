"""Whether a job of many fits compiles. It is settled beforehand, so that every worker runs the same way."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Protocol

from mlesuite.base.options import require_option

SETTING = "MLESUITE_COMPILE"

MIN_FITS_TO_PLAN = 50
"""In a job of so many fits, a rehearsal of two costs little."""


def forced() -> bool | None:
    """Whether the user wants everything compiled, or nothing. Either holds every fit to one way."""
    if (of_caller := JOB.get().forced) is not None:
        return of_caller
    choices, value = {"auto": None, "always": True, "never": False}, os.environ.get(SETTING, "auto")
    require_option(SETTING, value, tuple(choices))
    return choices[value]


class Candidate(Protocol):
    @property
    def digest(self) -> str: ...

    def repays(self, overhead_to_come: float) -> bool: ...


class Job(NamedTuple):
    fits: int = 0
    forced: bool | None = None
    """The caller's setting, which a worker in another process does not share."""

    to_compile: frozenset[str] | None = None
    """The digests of the kernels, or None if each search chooses for itself."""

    overheads: dict[Candidate, float] | None = None
    """In a rehearsal, the seconds that each kernel has lost by not being compiled."""


JOB: ContextVar[Job] = ContextVar("job", default=Job())  # noqa: B039  (immutable)


@contextmanager
def working_on(job: Job) -> Iterator[None]:
    outer = JOB.set(job if job.fits else JOB.get()._replace(forced=job.forced))
    try:
        yield
    finally:
        JOB.reset(outer)


def plan(work: Callable[[], Iterable], fits: int) -> Job:
    """Rehearse the first two fits that `work` yields. The second is typical, since the first has no warm start."""
    if fits < MIN_FITS_TO_PLAN or forced() is not None:
        return Job(fits, forced())
    overheads: dict[Candidate, float] = defaultdict(float)
    with working_on(Job(fits, None, frozenset(), overheads)):
        results = iter(work())
        next(results, None)
        overheads.clear()
        next(results, None)
    repaying = [kernel for kernel, seconds in overheads.items() if kernel.repays(fits * seconds)]
    return Job(fits, None, frozenset(kernel.digest for kernel in repaying))
