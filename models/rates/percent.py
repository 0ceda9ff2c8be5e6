"""Whether curves of yields are in percent. One curve may show it, whereas `base/units.py` needs a rate's history."""

import numpy as np

from mlesuite.base.types import Array
from mlesuite.base.units import WHOLE_PERCENT

HIGHEST, HIGHEST_TYPICAL, LOWEST = 1.0, 0.6, -0.08
"""Yields beyond these are percent. Real yields on inflation-linked bonds have fallen to about -0.04."""

STEEPEST, STEEP_RATIO = 0.15, 4
"""A curve that spans over 15 percentage points, with its highest yield four times its lowest, is in percent."""

FEWEST_ROUND = 20  # so many yields that are all whole percentages are percent with two decimals


def sign_of_percent(yields: Array) -> str:
    """In words, what shows that some curves, a row each, are in percent. Empty if nothing does."""
    curves = yields[~np.isnan(yields).all(axis=1)]
    if not curves.size:
        return ""
    low, high, cells = np.nanmin(curves, axis=1), np.nanmax(curves, axis=1), curves[~np.isnan(curves)]
    if high.max() > HIGHEST or np.median(cells) > HIGHEST_TYPICAL:
        return f"they reach {high.max():g}"
    if low.min() < LOWEST:
        return f"they fall to {low.min():g}"
    if (is_steep := (high - low > STEEPEST) & (high > STEEP_RATIO * low)).mean() > 0.5:
        return f"a curve runs from {low[is_steep][0]:g} to {high[is_steep][0]:g}"
    moves = np.count_nonzero(np.nan_to_num(np.diff(curves, axis=0)))
    return "they move only by steps of 0.01" if moves >= FEWEST_ROUND and has_two_decimals(cells) else ""


def has_two_decimals(values: Array) -> bool:
    """Whether every value is a multiple of 0.01, as published yields in percent are."""
    return not (abs(100 * values - (100 * values).round()) > WHOLE_PERCENT).any()
