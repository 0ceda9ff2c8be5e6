"""Refusals of an option's value. Each raises `ValueError`, naming the option."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import prod
from numbers import Real

import numpy as np

LIMITS = {
    **dict.fromkeys(["p", "q", "ar", "ma"], 60),  # over a year of weeks
    "k": 200,
    "each of lags": 1_000,
    "lags": 10_000,
    "truncation": 10_000,
    "starts": 10_000,
    "n": 20_000_000,
    "horizon": 25_000,  # a century of trading days
    "count": 10_000_000,
    "times of cash flows": 40_000,  # a century of days
    "reps": 1_000_000,
    "draws": 1_000_000,
    "tune": 1_000_000,
    "chains": 1_000,
    "cores": 1_000,
    "draws * chains": 5_000_000,
    "tune * chains": 5_000_000,
    "draws * chains * parameters": 100_000_000,
    "count * horizon": 100_000_000,
    "rows * assets * assets": 50_000_000,
    "rows * truncation": 50_000_000,
}
"""The largest value of each option, and of products of options. `docs/limits.md` states them."""

_LIMITED = ContextVar("limited", default=True)


@contextmanager
def without_limits() -> Iterator[None]:
    """No size is too large within this block, in this thread."""
    token = _LIMITED.set(False)
    try:
        yield
    finally:
        _LIMITED.reset(token)


def require_years(name: str, value: object, most: float) -> None:
    """Refuse a length of time that is not in years."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= most:
        raise ValueError(f"`{name}` is in years (a trading day is 1/252), above 0 and up to {most:g}, not {value!r}.")


def require_option(name: str, value: object, choices: Iterable[object]) -> None:
    """Refuse an option that is not among its choices."""
    if value not in (choices := list(choices)):
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_count(name: str, value: object, least: int = 1) -> None:
    """Refuse what is not a whole number from `least` up to the option's limit, if it has one."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")
    if value > LIMITS.get(name, value) and _LIMITED.get():
        raise ValueError(f"`{name}` is {value:,}, and the limit is {LIMITS[name]:,}. Choose a smaller value.")


def require_product(**counts: int) -> None:
    """Refuse counts of which one, or the product, is past its limit. Give them in the order of `LIMITS`."""
    for name, value in counts.items():
        require_count(name, value)
    require_count(" * ".join(counts), prod(map(int, counts.values())))
