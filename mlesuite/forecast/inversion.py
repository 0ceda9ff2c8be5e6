"""The lower tail of a distribution from its characteristic function, by Fang and Oosterlee's (2008) cosine series."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from mlesuite.base.types import Array

REACH = 10
"""The standard deviations beyond which a normal density is lost in rounding."""

NEGLIGIBLE = 1e-5
"""The series ends where the characteristic function is this part of the tail's probability, which it errs by."""

LEAST_TAIL = 1e-10
"""Below this probability, rounding in the series matters."""

TERM_COUNTS = (2**8, 2**10, 2**12, 2**14, 2**16)
"""Tried in turn. A density that needs more has a spike, or scales that differ a thousandfold."""


def tail_by_inversion(
    characteristic: Callable[[Array], Array], low: float, high: float, tail_probability: float
) -> tuple[float, float] | None:
    """The quantile at `tail_probability` and the mean below it, if all the mass lies between `low` and `high`.

    None where the series cannot give them.
    """
    width = high - low
    if tail_probability < LEAST_TAIL or not 0 < width < np.inf:
        return None
    for count in TERM_COUNTS:
        u = np.arange(1, count, dtype=float) * np.pi / width
        values = characteristic(u)
        if abs(values[count // 2 :]).max() < NEGLIGIBLE * tail_probability:
            break
    else:
        return None
    terms = 2 * (values * np.exp(-1j * u * low)).real / u
    above = brentq(lambda x: (x + terms @ np.sin(u * x)) / width - tail_probability, 0, width, xtol=np.spacing(width))
    area = (above**2 / 2 + terms @ ((1 - np.cos(u * above)) / u)) / width  # under the distribution function
    return low + above, low + above - area / tail_probability
