"""Ties, as a stale price gives. A t fits them as a spike, and the moves between them as a wild tail."""

from dataclasses import replace

import numpy as np

from mlesuite.base.data import Data
from mlesuite.base.wording import rows_in_words
from mlesuite.core.definition import Objection

LEAST_SHARE = 0.2
"""With fewer ties than this in every column, fat tails are taken to be the data's own."""

MOST_HOLIDAYS = 0.1
"""No market is closed on more of its weekdays."""

MATERIAL_WEIGHT, USUAL_NU = 0.03, 5
"""A row at the centre counts 1 + d / nu times. Rows of zeros with less of all the weight hardly move the fit."""

DROP_HOLIDAYS = "Drop the rows of closed markets, as with `returns[returns.any(axis=1)]`."


def without_holidays(data: Data) -> Data:
    """Drop the rows of zeros that prices carried over closed days leave, where they would pull `nu` down."""
    closed = ~data.y.any(axis=1)
    if not MATERIAL_WEIGHT / (1 + len(data.names) / USUAL_NU) < closed.mean() <= MOST_HOLIDAYS or len(data.names) < 3:
        return data
    note = f"{rows_in_words(closed.sum())} of zeros dropped, as days on which the market was closed."
    return replace(data.rows(~closed), notes=(*data.notes, note))


def spike_on_holidays(nu: float, data: Data) -> Objection | None:
    """Object to more rows of zeros than holidays explain, if they draw extra weight."""
    if len(data.names) < 3 or len(data.names) < nu / 2 or (~data.y.any(axis=1)).mean() <= MOST_HOLIDAYS:
        return None
    return Objection("unbounded", f"The scale collapses towards the ties, which drag nu down. {DROP_HOLIDAYS}")


def spike_on_ties(nu: float, data: Data) -> Objection | None:
    """Object to a t without a variance if one value fills much of a column."""
    if nu > 2:
        return None
    for name, column in zip(data.names, data.y.reshape(len(data), -1).T):
        values, counts = np.unique(column, return_counts=True)
        if counts.max() >= max(5, LEAST_SHARE * len(column)):
            ties = f"In {name!r}, {counts.max() / len(column):.0%} of rows are ties at {values[counts.argmax()]:g}. "
            return Objection(
                "unbounded",
                f"{ties * (data.y.ndim > 1)}The scale collapses towards the ties and drags nu down to {nu:.2g}, which "
                "says nothing of the tails. Leave out stale prices, or use returns over longer periods.",
            )
    return None
