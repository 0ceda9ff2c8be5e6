"""The lock around PyTensor, which changes global flags and reuses storage."""

from collections.abc import Callable
from functools import cached_property, wraps
from threading import RLock
from typing import Any

from pytensor import config


class PyTensorLock:
    """A reentrant lock under which PyTensor works in double precision, whatever the caller's `floatX`."""

    def __init__(self) -> None:
        self.mutex = RLock()
        """The lock alone, for frequent calls that build no graph themselves."""
        self._outer_precisions: list[str] = []

    def __enter__(self) -> None:
        self.mutex.acquire()
        self._outer_precisions.append(config.floatX)
        config.floatX = "float64"

    def __exit__(self, *_: object) -> None:
        config.floatX = self._outer_precisions.pop()
        self.mutex.release()


LOCK = PyTensorLock()
"""Held while PyTensor builds, rewrites or compiles a graph."""


def built_once[T](build: Callable[[Any], T]) -> cached_property[T]:
    """A cached property that threads build one at a time."""

    @wraps(build)
    def locked(self: Any) -> T:
        with LOCK:
            return vars(self)[build.__name__] if build.__name__ in vars(self) else build(self)

    return cached_property(locked)
