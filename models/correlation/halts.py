"""Assets that do not trade. A halt's run of equal returns would drag a variance to zero, so it counts as missing."""

import numpy as np

import mlesuite as ms
from mlesuite.base.types import Array
from mlesuite.base.wording import listed
from mlesuite.models.correlation.duplicates import completed
from mlesuite.models.volatility.stale import STALE

FRESH_HALT = 3
"""So many zeros at the end are already taken for a halt, since each would lower tomorrow's risk."""


def traded(y: Array) -> Array:
    """The table, with NaN for each run of equal returns that is long enough to be a halt."""
    repeats = (y[1:] == y[:-1]).sum(axis=0)
    suspects = np.flatnonzero((repeats >= STALE / 2) | (y[-FRESH_HALT:] == 0).any(axis=0))  # holidays interrupt runs
    y = y.copy() if len(suspects) else y
    for column in suspects:
        rows = np.flatnonzero(~np.isnan(y[:, column]))
        runs = np.cumsum(np.diff(y[rows, column], prepend=np.nan) != 0)
        least = np.where((runs == runs[-1]) & (y[rows, column] == 0), FRESH_HALT, STALE)
        y[rows[np.bincount(runs)[runs] >= least], column] = np.nan
    return y


def stopped(data: ms.Data) -> list[str]:
    """A sentence, if any assets have stopped trading, and have no duplicate that goes on."""
    is_missing = np.isnan(completed(traded(data.y)))
    has_stopped = is_missing[-FRESH_HALT:].all(axis=0) & ~is_missing.all(axis=0)
    names = [
        f"{data.names[j]} since {data.where(-1 - is_missing[::-1, j].argmin())}" for j in np.flatnonzero(has_stopped)
    ]
    caution = "The forecast is of ordinary trading, and the jump when a halt ends may be far larger."
    return [f"There has been no trade in {listed(names)}. {caution}"] if names else []


def skipped(data: ms.Data) -> list[str]:
    """A sentence, if any returns were taken for a halt."""
    names = [data.names[j] for j in np.flatnonzero((np.isnan(traded(data.y)) & ~np.isnan(data.y)).any(axis=0))]
    return [f"Runs of equal returns in {listed(names)} were skipped as halts."] if names else []
