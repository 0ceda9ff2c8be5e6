"""Black's formula and its inverse, on arrays. They run the graphs that the pricer uses."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pytensor.tensor as pt

from mlesuite.base.types import Array
from mlesuite.compiler.function import interpreted
from mlesuite.compiler.lock import LOCK
from mlesuite.models.common import black

HALLEY_STEPS = 4


@cache
def _functions() -> tuple[Callable, Callable]:
    with LOCK:
        distance, given = pt.dvector("distance"), pt.dvector("given")
        deviation = black.first_deviation(distance, given)
        for _ in range(HALLEY_STEPS):
            deviation = black.better_deviation(distance, given, deviation)
        priced = [black.black(-distance, given), black.vega(-distance, given)]
        return interpreted([distance, given], priced), interpreted([distance, given], [deviation])


def time_value(deviation: Array, forward: Array, strike: Array) -> tuple[Array, Array]:
    """The undiscounted price of the option that is out of the money, and its derivative in `deviation`."""
    value, vega = _functions()[0](abs(np.log(forward / strike)), deviation)
    return value * np.maximum(forward, strike), vega * np.maximum(forward, strike)


def implied_deviation(value: Array, forward: Array, strike: Array) -> Array:
    """The volatility times the root of the maturity, for an undiscounted time value. Missing where none gives it."""
    possible = np.where((value > 0) & (value < np.minimum(forward, strike)), value, np.nan)
    return _functions()[1](abs(np.log(forward / strike)), possible / np.maximum(forward, strike))[0]
