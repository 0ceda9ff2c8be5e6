"""Long work: in chunks, on an executor if there is one, under a progress bar if anyone can see it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from html import escape
from time import monotonic
from typing import NamedTuple
from uuid import UUID, uuid4

import cloudpickle
import numpy as np
from rich.console import Console
from rich.progress import Progress

from mlesuite.base.errors import DataError

BAR_DELAY = 1.0  # seconds before a bar appears, so that quick work shows none
REDRAW_DELAY = 0.2  # seconds between a notebook's updates, each of which is a message to the browser
TRIALS = 25  # in a chunk, which has one stream of random numbers: another size would change every seeded result


class Chunk(NamedTuple):
    """Which of a job's chunks this is, and of how many."""

    job: UUID
    number: int
    total: int


CHUNK: ContextVar[Chunk | None] = ContextVar("chunk", default=None)
"""The one that this thread is working on, from which the engine foresees whether compiling will pay."""


def in_chunks[T, R](
    work: Callable[[T], Iterable[R]],
    chunks: Sequence[T],
    what: str,
    executor: Executor | None = None,
    finished: dict[int, list[R]] | None = None,
) -> list[R]:
    """The results of `work` on each chunk, joined in order.

    Callers cut chunks without regard to the executor, so that it changes no result. `finished` is
    filled with the results by their chunk's number, for a caller that wants them after a failure.
    """
    finished = {} if finished is None else finished
    job = uuid4()
    tasks: list[Callable[[list[R]], list[R]]] = [
        partial(_work_on, work, chunk, Chunk(job, i, len(chunks))) for i, chunk in enumerate(chunks)
    ]
    with progress(what, len(chunks)) as advance:
        if executor is None:
            for i, task in enumerate(tasks):
                task(finished.setdefault(i, []))
                advance()
        else:
            futures: list[Future[Parcel[list[R]]]] = []
            try:
                futures.extend(executor.submit(_run_chunk, Parcel(task)) for task in tasks)
                for i, future in enumerate(futures):
                    finished[i] = future.result().open()
                    advance()
            finally:
                for future in futures:
                    future.cancel()
                for i, future in enumerate(futures):
                    if i not in finished and future.done() and not future.cancelled() and future.exception() is None:
                        finished[i] = future.result().open()
    return [result for i in range(len(chunks)) for result in finished[i]]


@contextmanager
def keeping_partial(finished_part: Callable[[], object]) -> Iterator[None]:
    """Give whatever exception stops this block the attribute `partial`, unless the finished part is None."""
    try:
        yield
    except BaseException as stop:
        if (part := finished_part()) is not None:
            stop.partial = part  # type: ignore[attr-defined]
            stop.add_note("What had finished is this exception's `partial`: at a prompt, `sys.last_value.partial`.")
        raise


def replicate[R](
    trial: Callable[[np.random.Generator], R], count: int, seed: int, what: str, executor: Executor | None
) -> list[R | None]:
    """The results of seeded trials, with None for one that simulates data which its model refuses."""
    chunks = [range(start, min(start + TRIALS, count)) for start in range(0, count, TRIALS)]
    return in_chunks(partial(_trials, trial, seed), chunks, what, executor)


def _trials[R](trial: Callable[[np.random.Generator], R], seed: int, chunk: range) -> Iterator[R | None]:
    rng = np.random.default_rng([seed, chunk.start])
    for _ in chunk:
        try:
            yield trial(rng)
        except DataError:
            yield None


class Parcel[V]:
    """A value that leaves its process as one string of bytes, and within it is not copied.

    Dask would otherwise send arrays as views of its messages, unaligned or read-only, which compiled
    code cannot take. This way a scheduler also never imports the model.
    """

    def __init__(self, value: V, packed: bytes | None = None) -> None:
        self.value, self.packed = value, packed

    def __reduce__(self) -> tuple[type, tuple[None, bytes]]:
        return Parcel, (None, self.packed or cloudpickle.dumps(self.value))

    def open(self) -> V:
        return cloudpickle.loads(self.packed) if self.packed else self.value


def _work_on[T, R](work: Callable[[T], Iterable[R]], items: T, chunk: Chunk, results: list[R]) -> list[R]:
    """`results` keeps what came before a failure."""
    outer = CHUNK.set(chunk)
    try:
        results.extend(work(items))
    finally:
        CHUNK.reset(outer)
    return results


def _run_chunk[R](parcel: Parcel[Callable[[list[R]], list[R]]]) -> Parcel[list[R]]:
    return Parcel(parcel.open()([]))


def is_watched() -> bool:
    """Whether a terminal or a notebook would show a progress bar."""
    console = Console(stderr=True)
    return console.is_terminal or console.is_jupyter


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[..., None]]:
    """Yields a function to call after each step. The bar is gone when the work is done."""
    console, due = Console(stderr=True), monotonic() + BAR_DELAY
    if console.is_jupyter:
        yield from _notebook_progress(what, total, due)
        return
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task(what, total=total)

    def advance(count: int = 1) -> None:
        bar.advance(task, count)
        if monotonic() > due:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()


def _notebook_progress(what: str, total: int, due: float) -> Iterator[Callable[..., None]]:
    """Rich's bar needs ipywidgets in a notebook. A plain display that is updated needs nothing."""
    from IPython.display import HTML, DisplayHandle

    handle, done, shown = DisplayHandle(), 0, False

    def advance(count: int = 1) -> None:
        nonlocal done, due, shown
        done += count
        if monotonic() > due:
            (handle.update if shown else handle.display)(HTML(f"{escape(what)} <progress value={done} max={total}>"))
            due, shown = monotonic() + REDRAW_DELAY, True

    try:
        yield advance
    finally:
        if shown:
            handle.update(HTML(""))
