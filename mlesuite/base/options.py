"""Refusals of an option's value. Each raises `ValueError`, naming the option."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np


def require_years(name: str, value: Any, most: float) -> None:
    """Refuse a length of time that is not in years."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= most:
        raise ValueError(f"`{name}` is in years (a trading day is 1/252), above 0 and up to {most:g}, not {value!r}.")


def require_option(name: str, value: Any, choices: Iterable[Any]) -> None:
    """Refuse an option that is not among its choices."""
    if value not in (choices := list(choices)):
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")
