"""Ties, as a stale price gives. A t fits them as a spike, and the moves between them as a wild tail."""

import numpy as np

from mlesuite.base.data import Data
from mlesuite.core.definition import Objection

LEAST_SHARE = 0.2
"""With fewer ties than this in every column, fat tails are taken to be the data's own."""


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
