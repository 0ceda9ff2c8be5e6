"""Maturities in years, from the labels of a panel's columns, and yields between them."""

import re
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

import mlesuite as ms
from mlesuite.base.types import Array
from mlesuite.base.units import require_maturities_in_years

MATURITIES = (0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 7.0, 10.0)
"""Those of a simulated panel, unless others are given."""

BEND = 3.0
"""Yields are linear in `tau / (tau + BEND)`, which levels off over the years as curves do.

A spline follows a smooth curve more closely, but each roll multiplies a real curve's kinks, and forecasts with them.
"""

LONGEST = 100  # years
LONGEST_LABEL = 24  # characters

A_YEAR = {"d": 365, "w": 52, "m": 12, "y": 1}

TENOR = re.compile(r"[a-z_ ]*?(\d+\.?\d*)[ _-]?(d|days?|w|wks?|weeks?|m|mos?|mths?|months?|y|yrs?|years?)")

FEDERAL_RESERVE = {
    r"(?:d?gs|wgs|dfii|fii)(\d+)(?:yr)?": r"\1y",
    r"(?:d?gs|wgs)(\d+)mo?": r"\1m",
    r"(?:h15/h15/)?riflgfc([my])(\d\d)(?:_xii)?(?:_n\.\w+)?": r"\2\1",
    r"market yield on u\.s\. treasury securities at (\d+)-(month|year)\s+constant maturity.*": r"\1\2",
}
"""The names of constant-maturity Treasury yields in FRED and in the H.15 release, and the tenor in each."""

TREASURY = re.compile(r"\d+(?:\.\d+)? ?(?:mo|month|yr)")
"""The headers of the US Treasury's par yield curves."""


def tenor_of(label: Any) -> re.Match[str] | None:
    """The count and the unit in a label such as "3M" or "DGS10"."""
    text = str(label).strip().lower()
    named = (found.expand(tenor) for name, tenor in FEDERAL_RESERVE.items() if (found := re.fullmatch(name, text)))
    return TENOR.fullmatch(next(named, text))


def names_treasury_yield(label: Any) -> bool:
    """Whether a label is spelled as the US Treasury, FRED or the H.15 release head their par yields."""
    return any(re.fullmatch(name, str(label).strip().lower()) for name in (TREASURY.pattern, *FEDERAL_RESERVE))


def years(label: Any) -> float:
    """A maturity from a number of years, or from text such as "0.25", "3M" or "10 Yr". NaN if it is neither."""
    if tenor := tenor_of(label):
        return float(tenor[1]) / A_YEAR[tenor[2][0]]
    try:
        return float(str(label))
    except ValueError:
        return np.nan


def interpolate(at: Array, tau: Array, curve: Array) -> Array:
    """The yields `at` any maturities, from the cells that a curve has. The first and the last segment run on."""
    order = [j for j in np.argsort(tau) if not np.isnan(curve[j])]
    knots, yields = tau[order] / (tau[order] + BEND), curve[order]
    if len(order) > 1:
        first, last = ((yields[j] - yields[j - 1]) / (knots[j] - knots[j - 1]) for j in (1, -1))
        yields[0], yields[-1] = yields[0] - first * knots[0], yields[-1] + last * (1 - knots[-1])
        knots[0], knots[-1] = 0, 1
    return np.interp(at / (at + BEND), knots, yields)


def interpolation(at: Array, tau: Array) -> Array:
    """Interpolation as a matrix, with a row for each of `tau`."""
    return np.array([interpolate(at, tau, unit) for unit in np.eye(len(tau))])


def flat_ended_interpolation(at: Array, tau: Array) -> Array:
    """The same, but flat before the first maturity and after the last."""
    return interpolation(at.clip(tau.min(), tau.max()), tau)


def filled(table: Array, tau: Array) -> Array:
    """Each row with its gaps interpolated across maturities, and flat at the ends. An empty row stays empty."""
    order, gaps = np.argsort(tau), np.isnan(table)
    if not gaps.any():
        return table
    table, knots, columns = table[:, order], tau[order] / (tau[order] + BEND), np.arange(len(tau))
    below = np.maximum.accumulate(np.where(gaps[:, order], -1, columns), axis=1)
    above = np.minimum.accumulate(np.where(gaps[:, order], len(tau), columns)[:, ::-1], axis=1)[:, ::-1]
    below, above = np.where(below < 0, above, below) % len(tau), np.where(above == len(tau), below, above) % len(tau)
    share = (knots - knots[below]) / np.where(above > below, knots[above] - knots[below], np.inf)
    low, high = np.take_along_axis(table, below, 1), np.take_along_axis(table, above, 1)
    return (low + share * (high - low))[:, np.argsort(order)]


def requested(maturities: Any) -> tuple[pd.Index, Array]:
    """The maturities at which a user asks for a curve: as they were labelled, and in years."""
    index = pd.Index(maturities if np.ndim(maturities) else [maturities], name="maturity")
    tau = np.array([years(label) for label in index])
    if not (valid := np.isfinite(tau) & (tau >= 0)).all():
        raise ms.DataError(
            f'Maturities are years from 0 up, or text such as "3M", not {index.tolist()[valid.argmin()]!r}.'
        )
    return index, tau


def label_of(header: Any) -> str:
    """A maturity for a plot, as the user wrote it. A sentence is cut to its tenor, and 0.0833 years are shown as 1M."""
    if tenor := tenor_of(header):
        return str(header) if len(str(header)) <= LONGEST_LABEL else f"{tenor[1]}-{tenor[2]}"
    months = 12 * years(header)
    is_months = abs(months - round(months)) < 0.005 and round(months) % 12 and months < 24
    return f"{round(months)}M" if is_months else f"{years(header):.4g}Y"


def tau_of(data: ms.Data) -> Array:
    return np.array(maturities_of(data.names))


def require_years_in(names: tuple[str, ...]) -> None:
    """Refuse bare numbers that are evidently months or days."""
    if not any(map(tenor_of, names)):
        require_maturities_in_years(maturities_of(names), "The columns' maturities")


@lru_cache(maxsize=64)
def maturities_of(names: tuple[str, ...]) -> tuple[float, ...]:
    found = tuple(map(years, names))
    for position, (name, maturity) in enumerate(zip(names, found)):
        if not 0 < maturity <= LONGEST:
            raise ms.DataError(
                f"Column {name!r} is no maturity. Label each column in years, above 0 and up to {LONGEST}, "
                'as in 0.25, "3M" or "10Y". To fit a short rate, pass that column alone.'
            )
        if (first := found.index(maturity)) != position:
            raise ms.DataError(f"Columns {names[first]!r} and {name!r} have the same maturity. Leave one out.")
    return found
