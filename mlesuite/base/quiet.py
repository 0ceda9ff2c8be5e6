"""Ignore warnings on one thread. `warnings.catch_warnings` would swap the filters of every thread."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class _QuietThreads(threading.local):
    """Takes the place of a filter's message pattern. It matches every message, but only on a `quiet` thread."""

    quiet = False

    def match(self, message: str) -> bool:
        return self.quiet


@contextmanager
def warnings_ignored() -> Iterator[None]:
    pattern = _QuietThreads()
    filters: list = warnings.filters  # type: ignore[assignment]
    entry = ("ignore", pattern, Warning, None, 0)
    try:
        pattern.quiet = True
        filters.insert(0, entry)
        yield
    finally:
        pattern.quiet = False  # another thread may have copied the filters meanwhile
        with suppress(ValueError):  # or emptied them
            filters.remove(entry)
