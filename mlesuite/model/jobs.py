"""Long work: in chunks, on an executor if there is one, under a progress bar if anyone can see it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import partial

import cloudpickle
import numpy as np

from mlesuite.base.errors import DataError
from mlesuite.base.progress import progress
from mlesuite.compiler.planning import Job, plan, working_on

TRIALS = 25  # in a chunk, which has one stream of random numbers: another size would change every seeded result


def in_chunks[T, R](
    work: Callable[[T], Iterable[R]],
    chunks: Sequence[T],
    what: str,
    executor: Executor | None = None,
    finished: dict[int, list[R]] | None = None,
    fits: int = 0,
) -> list[R]:
    """The results of `work` on each chunk, joined in order.

    Callers cut chunks without regard to the executor, so that it changes no result. `finished` is
    filled with the results by their chunk's number, for a caller that wants them after a failure.
    If each result is one of so many `fits`, the first are rehearsed to learn whether compiling will pay.
    """
    finished = {} if finished is None else finished
    job = plan(lambda: work(chunks[0]), fits)
    tasks: list[Callable[[list[R]], list[R]]] = [partial(_work_on, work, chunk, job) for chunk in chunks]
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
    return in_chunks(partial(_trials, trial, seed), chunks, what, executor, fits=count)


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


def _work_on[T, R](work: Callable[[T], Iterable[R]], chunk: T, job: Job, results: list[R]) -> list[R]:
    """`results` keeps what came before a failure."""
    with working_on(job):
        results.extend(work(chunk))
    return results


def _run_chunk[R](parcel: Parcel[Callable[[list[R]], list[R]]]) -> Parcel[list[R]]:
    return Parcel(parcel.open()([]))
