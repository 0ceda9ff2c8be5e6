"""Ties, as a stale price gives. A t fits them as a spike, and the moves between them as a wild tail."""

import numpy as np

import mlesuite as ms

LEAST_SHARE, WILD_NU = 0.1, 3
"""Ties are blamed for a `nu` of 2 or less if they are this share of a column, and for one of 3 at twice the share."""

MATERIAL_WEIGHT = 0.05
"""A row at the centre counts 1 + d / nu times. Rows of zeros with less of all the weight hardly move the fit."""

OVERWEIGHT = 1.5
"""A row of zeros that counts for less than this is much like any other row."""

FEWEST_TIES = 5
DROP_HOLIDAYS = "Drop the rows of closed markets, as with `returns[returns.any(axis=1)]`."


def spike_on_holidays(nu: float, data: ms.Data) -> ms.Diagnosis | None:
    """Object to the rows of zeros that prices carried over closed days leave, where they pull `nu` down."""
    closed, weight = np.count_nonzero(~data.y.any(axis=1)), 1 + len(data.names) / nu
    if closed < FEWEST_TIES or weight < OVERWEIGHT or (share := weight * closed / len(data)) < MATERIAL_WEIGHT:
        return None
    cause = f"{closed:,} rows of zeros hold {min(share, 1):.0%} of the weight, and drag nu down."
    return ms.Diagnosis("unbounded", f"{cause} {DROP_HOLIDAYS}", ("nu",))


def spike_on_ties(nu: float, data: ms.Data) -> ms.Diagnosis | None:
    """Object to wild tails if one value fills much of a column. Rounding is let pass: it ties many values alike."""
    if nu > WILD_NU:
        return None
    for name, column in zip(data.names, data.y.reshape(len(data), -1).T):
        values, counts = np.unique(column, return_counts=True)
        second, most = np.sort(np.append(counts, 0))[-2:]
        if most >= max(FEWEST_TIES, 2 * second, LEAST_SHARE * len(column) * max(nu - 1, 1)):
            ties = f"In {name!r}, {most / len(column):.0%} of rows are ties at {values[counts.argmax()]:g}. "
            which_column = ties if data.y.ndim > 1 else ""  # the verdict's message counts the ties of one series
            return ms.Diagnosis(
                "unbounded",
                f"{which_column}The scale collapses towards the ties and drags nu down to {nu:.2g}, which "
                "says nothing of the tails. Leave out stale prices, or use returns over longer periods.",
                ("nu",),
            )
    return None
