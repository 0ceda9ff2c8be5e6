"""Long work: in chunks, on an executor if there is one, under a progress bar if anyone can see it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic
from typing import Any

import cloudpickle
import numpy as np

from mlesuite.base.errors import DataError

PATIENCE = 1.0  # seconds before a bar appears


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
    with progress(what, len(chunks)) as advance:
        if executor is None:
            for i, chunk in enumerate(chunks):
                finished.setdefault(i, []).extend(work(chunk))  # it keeps what came before a failure
                advance()
        else:
            _on_executor(work, chunks, executor, finished, advance)
    return [result for i in range(len(chunks)) for result in finished[i]]


def _on_executor[T, R](
    work: Callable[[T], Iterable[R]],
    chunks: Sequence[T],
    executor: Executor,
    finished: dict[int, list[R]],
    advance: Callable[[], None],
) -> None:
    futures: list[Future] = []
    try:
        futures.extend(executor.submit(run_chunk, Parcel((work, chunk))) for chunk in chunks)
        for i, future in enumerate(futures):
            finished[i] = future.result().open()
            advance()
    finally:
        for future in futures:
            future.cancel()
        for i, future in enumerate(futures):
            if i not in finished and future.done() and not future.cancelled() and future.exception() is None:
                finished[i] = future.result().open()


@contextmanager
def keeping_partial(finished_part: Callable[[], Any]) -> Iterator[None]:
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
    return in_chunks(partial(_trials, trial, seed), cut(count, 25), what, executor)


def _trials[R](trial: Callable[[np.random.Generator], R], seed: int, chunk: range) -> list[R | None]:
    rng = np.random.default_rng([seed, chunk.start])
    results: list[R | None] = [None] * len(chunk)
    for i in range(len(chunk)):
        with suppress(DataError):
            results[i] = trial(rng)
    return results


class Parcel:
    """A value that leaves its process as one string of bytes, and within it is not copied.

    Dask would otherwise send arrays as views of its messages, unaligned or read-only, which compiled
    code cannot take. This way a scheduler also never imports the model.
    """

    def __init__(self, value: Any, packed: bytes | None = None) -> None:
        self.value, self.packed = value, packed

    def __reduce__(self) -> tuple:
        return Parcel, (None, self.packed or cloudpickle.dumps(self.value))

    def open(self) -> Any:
        return cloudpickle.loads(self.packed) if self.packed else self.value


def run_chunk(parcel: Parcel) -> Parcel:
    work, chunk = parcel.open()
    return Parcel(list(work(chunk)))


def cut(count: int, size: int) -> list[range]:
    """`range(count)` in pieces of a given size."""
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def is_watched() -> bool:
    """Whether a terminal or a notebook would show a progress bar."""
    from rich.console import Console

    console = Console(stderr=True)
    return console.is_terminal or console.is_jupyter


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[..., None]]:
    """Yields a function to call after each step. The bar is gone when the work is done."""
    from rich.console import Console
    from rich.progress import Progress

    console, began = Console(stderr=True), monotonic()
    if console.is_jupyter:
        with _notebook_progress(what, total, began) as advance:
            yield advance
        return
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task(what, total=total)

    def step(count: int = 1) -> None:
        bar.advance(task, count)
        if monotonic() > began + PATIENCE:
            bar.start()

    try:
        yield step
    finally:
        if bar.live.is_started:
            bar.stop()


@contextmanager
def _notebook_progress(what: str, total: int, began: float) -> Iterator[Callable[..., None]]:
    """Rich's bar needs ipywidgets in a notebook. A plain display that is updated needs nothing."""
    from html import escape

    from IPython.display import HTML, DisplayHandle

    handle, done, shown = DisplayHandle(), 0, 0.0

    def step(count: int = 1) -> None:
        nonlocal done, shown
        done += count
        if monotonic() > max(began + PATIENCE, shown + 0.2):
            (handle.update if shown else handle.display)(HTML(f"{escape(what)} <progress value={done} max={total}>"))
            shown = monotonic()

    try:
        yield step
    finally:
        if shown:
            handle.update(HTML(""))
