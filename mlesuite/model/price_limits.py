"""Returns that pile up on their extremes, which no distribution without a limit describes."""

import numpy as np

from mlesuite.base.data import Data
from mlesuite.model.outliers import looks_like_levels

FEWEST_PILED = 8
"""A pile has so many values, beyond three times the number in the band next to it."""

PILE_WIDTH = 0.025
"""A pile is within this fraction of the range from an extreme, which allows for prices that are rounded to ticks."""


def pile_up(data: Data) -> str:
    """In words, a crowd of observations at an extreme of returns, as a price limit or winsorising leaves."""
    y = data.y
    if y.ndim > 1 or len(y) < 10 * FEWEST_PILED:
        return ""
    low, high = y.min(), y.max()
    band = PILE_WIDTH * (high - low)
    if not low < 0 < high or np.count_nonzero((y > high - band) | (y < low + band)) < FEWEST_PILED:
        return ""
    # A level may rest at an extreme, and counts are all ties.
    if looks_like_levels(y) or len(np.unique(y)) < min(len(y) / 4, 50):
        return ""
    piles = []
    for extreme in low, high:
        width = 2 * PILE_WIDTH * abs(extreme - np.median(y))
        on, near = (np.count_nonzero(abs(y - extreme) < reach) for reach in (width, 2 * width))
        if on >= FEWEST_PILED + 3 * (near - on):
            piles.append(f"{on:,} at {extreme:.4g}")
    if not piles:
        return ""
    return (
        f"Observations of {data.names[0]!r} pile up on the extremes ({' and '.join(piles)}), as under a price limit "
        "or after winsorising. The model knows of no limit, so its tails and risk figures do not hold."
    )
