"""Assets that do not trade. A halt's run of equal returns would drag a variance to zero, so it counts as missing."""

import numpy as np

import mlesuite as ms
from mlesuite.base.types import Array
from mlesuite.base.wording import listed
from mlesuite.models.volatility.stale import STALE


def traded(y: Array) -> Array:
    """The table, with NaN for each run of equal returns that is long enough to be a halt."""
    suspects = np.flatnonzero((y[1:] == y[:-1]).sum(axis=0) >= STALE / 2)  # holidays may interrupt a run
    y = y.copy() if len(suspects) else y
    for column in suspects:
        rows = np.flatnonzero(~np.isnan(y[:, column]))
        runs = np.cumsum(np.diff(y[rows, column], prepend=np.nan) != 0)
        y[rows[np.bincount(runs)[runs] >= STALE], column] = np.nan
    return y


def stopped(data: ms.Data) -> list[str]:
    """A sentence, if any assets have stopped trading."""
    is_missing = np.isnan(traded(data.y))
    has_stopped = is_missing[-STALE:].all(axis=0) & ~is_missing.all(axis=0)
    names = [
        f"{data.names[j]} since {data.where(-1 - is_missing[::-1, j].argmin())}" for j in np.flatnonzero(has_stopped)
    ]
    caution = "The forecast is of ordinary trading, and the jump when a halt ends may be far larger."
    return [f"There has been no trade in {listed(names)}. {caution}"] if names else []


def skipped(data: ms.Data) -> list[str]:
    """A sentence, if any returns were taken for a halt."""
    names = [data.names[j] for j in np.flatnonzero((np.isnan(traded(data.y)) & ~np.isnan(data.y)).any(axis=0))]
    return [f"Runs of {STALE} or more equal returns in {listed(names)} were skipped as halts."] if names else []
