"""Maturities in years, from the labels of a panel's columns."""

import re
from functools import lru_cache
from typing import Any

import numpy as np

import mlesuite as ms

MATURITIES = (0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 7.0, 10.0)
"""Those of a simulated panel, unless others are given."""

A_YEAR = {"d": 365, "w": 52, "m": 12, "y": 1}

TENOR = re.compile(r"[a-z_ ]*?(\d+\.?\d*)[ _-]?(d|days?|w|wks?|weeks?|m|mos?|mths?|months?|y|yrs?|years?)")


def years(label: Any) -> float:
    """A maturity from a number of years, or from text such as "0.25", "3M" or "10 Yr". NaN if it is neither."""
    if tenor := TENOR.fullmatch(text := str(label).strip().lower()):
        return float(tenor[1]) / A_YEAR[tenor[2][0]]
    try:
        return float(text)
    except ValueError:
        return np.nan


@lru_cache(maxsize=64)
def maturities_of(names: tuple[str, ...]) -> tuple[float, ...]:
    found = tuple(map(years, names))
    for name, maturity in zip(names, found):
        if not 0 < maturity <= 100:
            raise ms.DataError(
                f"Column {name!r} is no maturity. Label each column in years, above 0 and up to 100, "
                'as in 0.25, "3M" or "10Y". To fit a short rate, pass that column alone.'
            )
        if (first := names[found.index(maturity)]) != name:
            raise ms.DataError(f"Columns {first!r} and {name!r} have the same maturity. Leave one out.")
    return found
