"""Machine code that Python calls."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

from mlesuite.likelihood.cache import checked_cache


def jit(function: Callable) -> Callable:
    """`numba.njit`, kept in the checked cache and `interruptible`. Division by zero follows NumPy."""
    jitted = numba.njit(function, error_model="numpy")
    with checked_cache(), suppress(RuntimeError):  # numba's refusal where no folder can be written
        jitted.enable_caching()
    return interruptible(jitted)


def interruptible(jitted: Callable, *leading: Any) -> Callable:
    """A jitted function, with its `leading` arguments bound, from which Ctrl-C arrives as `KeyboardInterrupt`.

    numba runs Python code to return an array, and wraps what a signal handler raises there in a `SystemError`.
    """

    def call(*arguments: Any) -> Any:
        try:
            return jitted(*leading, *arguments)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__ is not None:
                cause = cause.__cause__
            raise cause from None

    return call
