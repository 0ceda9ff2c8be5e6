"""Rows that dominate a likelihood, as a split, a misplaced decimal, a code for a missing value or a junk quote does.

A true crash is told apart by its company: other large moves come with it, and the tail leads up to it.
"""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mlesuite.base.data import Data
from mlesuite.base.dates.spacing import in_days, long_gaps
from mlesuite.base.regress import block_rows
from mlesuite.base.types import Array, Mask

LEAST_SHARE = 0.05
"""A row with less than this share of a sum of squares cannot dominate it. This spares most fits all further work."""

GAP = 5
"""The factor by which errors in the data stand above every other value. October 1987 was 4.3 times any day before."""

ISOLATION = 10
"""The factor by which a residual stands above its neighbours. In October 1987 it was under 3."""

NEIGHBOURS = 25
FEWEST_VALUES = 6
MOST_OUTLIERS = 20
CAUSES = "Check for a split, a misplaced decimal, a code for a missing value or a junk quote"

LEAST_COMPANY = 1e-6  # of the suspect's residual: keeps the ratios finite where the neighbours are all zero


def dominant_rows(data: Data, terms: Array, scored: Mask) -> str:
    """In words, the rows that the fit rests on, if a few do. `terms` has the log-likelihood of each `scored` row.

    The data are searched as well as the terms, since a flexible model bends until an error looks ordinary.
    """
    for name in data.variables:
        table = data[name].reshape(len(data), -1)
        for j in _suspect_columns(table):
            if rows := _outliers(table[:, j], data.index):
                values = ", ".join(f"{table[row, j]:.4g} at {data.where(row)}" for row in rows[:3])
                more = f" and {len(rows) - 3} more" if len(rows) > 3 else ""
                return (
                    f"Column {data.columns[name][j]!r} has {values}{more}, far out of line with its other values, "
                    f"which dominates the likelihood. {CAUSES}."
                )
    if (worst := _worst_term(terms)) is not None:
        return f"The observation at {data.where(np.flatnonzero(scored)[worst])} dominates the likelihood. {CAUSES}."
    return ""


def may_dominate(lowest_term: float, loglik: float, nobs: int) -> bool:
    """Whether the lowest term is far enough below the mean for the terms to be worth a look."""
    return nobs >= 10 and loglik / nobs - lowest_term > max(8, min(nobs / 4, 30), LEAST_SHARE * nobs / 2)


def looks_like_levels(values: Array) -> bool:
    """Whether a series typically moves from row to row by under half its typical distance from its median."""
    return bool(_are_levels(values, _deviations(values)))


def _suspect_columns(table: Array) -> NDArray[np.intp]:
    """The columns in which `_outliers` could find something. It tests them all at once, and most fail."""
    if table.shape[1] == 1 and _plain_returns(table[:, 0]):
        return np.zeros(0, np.intp)
    largest, total = _squared_changes(table)
    if len(table) < FEWEST_VALUES or np.isnan(total).any():
        return np.arange(table.shape[1])
    (concentrated,) = np.nonzero(largest > LEAST_SHARE / 2 * total)
    if not len(concentrated):
        return concentrated
    series = table.T[concentrated]
    deviations = _deviations(series)
    tails = np.sort(deviations)[:, -1 - min(MOST_OUTLIERS, len(table) // 3) :]
    has_gap = (tails[:, 1:] > GAP * tails[:, :-1]).any(axis=1)
    return concentrated[has_gap | _are_levels(series, deviations) | (series.min(axis=1) > 0)]


def _plain_returns(column: Array) -> bool:
    """A quick proof, which most returns pass, that they are no levels and that their tails have no room for a gap."""
    if len(column) < 5 * MOST_OUTLIERS:
        return False
    ordered = np.sort(column)
    lowest, low, median, high, highest = ordered[[0, MOST_OUTLIERS, len(column) // 2, -1 - MOST_OUTLIERS, -1]].tolist()
    no_room = max(highest - median, median - lowest) < GAP * max(high - median, median - low)
    return bool(no_room and lowest < 0 < highest and column[1:] @ column[:-1] < column @ column / 2)


def _squared_changes(table: Array) -> tuple[Array, Array]:
    """The largest and the sum in each column, a block of rows at a time, so that a long table is not copied."""
    (largest, total), rows = np.zeros((2, table.shape[1])), block_rows(table)
    for first in range(0, len(table) - 1, rows):
        block = table[first : first + rows + 1]
        squares = np.subtract(block[1:], block[:-1], order="F") ** 2  # columns reduce faster when contiguous
        largest, total = np.maximum(largest, squares.max(axis=0)), total + squares.sum(axis=0)
    return largest, total


def _outliers(column: Array, index: pd.Index) -> list[int]:
    """The rows of values that stand apart, or in a series of levels, of changes that do, but not over a long gap."""
    (rows,) = np.nonzero(~np.isnan(column))
    if len(seen := column[rows]) < FEWEST_VALUES:
        return []
    for values in [seen, np.log(seen)] if seen.min() > 0 else [seen]:
        if found := _beyond_a_gap(_deviations(values)):
            return rows[found].tolist()
        if not looks_like_levels(values):
            continue
        if found := _beyond_a_gap(np.where(long_gaps(in_days(index)[rows]), 0, abs(np.diff(values)))):
            return [rows[at + 1] for at in found if at - 1 not in found]  # the way back from a spike is no error
    return []


def _are_levels(series: Array, deviations: Array) -> Mask:
    return _median(abs(series[..., 1:] - series[..., :-1])) < _median(deviations) / 2


def _deviations(series: Array) -> Array:
    return abs(series - _median(series)[..., None])


def _median(series: Array) -> Array:
    """The upper one, along the last axis. `np.median` would be a tenth of a small fit."""
    middle = series.shape[-1] // 2
    return np.partition(series, middle)[..., middle]


def _beyond_a_gap(sizes: Array, factor: float = GAP) -> list[int]:
    """The positions of the few largest sizes, if a tail like that of the rest would leave no such gap below them.

    Under a Pareto tail of index 1 / xi, k times the log of the ratio of the kth size to the next is exponential with
    mean xi (Hill's estimator), so a gap of six xi has a chance of a quarter of a percent.
    """
    largest = np.sort(sizes)[::-1][: min(len(sizes) // 2 + 1, MOST_OUTLIERS + 50)]
    if not largest[-1] > 0:  # a dummy, or a rate that moves in rare steps
        return []
    if not (largest[:-1] > factor * largest[1:]).any():
        return []
    gaps = -np.diff(np.log(largest))
    count = int(gaps[: min(MOST_OUTLIERS, len(sizes) // 3)].argmax()) + 1
    tail = (gaps * np.arange(1, len(largest)))[count:]
    xi = min(tail.mean(), 0.5) if len(tail) < 10 else tail.mean()
    apart = gaps[count - 1] > np.log(factor) and count * gaps[count - 1] > 6 * xi
    matters = largest[0] ** 2 > LEAST_SHARE * (sizes @ sizes)
    return np.flatnonzero(sizes > largest[count]).tolist() if apart and matters else []


def _worst_term(terms: Array) -> int | None:
    """The position of a term that lies far below its neighbours, or that costs more than all the others together."""
    if not may_dominate(terms.min(initial=np.inf), terms.sum(), len(terms)):
        return None
    shortfalls = (np.median(terms) - terms).clip(0)  # half the squared residual, were it normal
    worst = int(shortfalls.argmax())
    return worst if shortfalls[worst] > 0.75 * shortfalls.sum() or _is_isolated(np.sqrt(shortfalls), worst) else None


def _is_isolated(residuals: Array, row: int) -> bool:
    """Whether a residual stands far above its neighbours, and others do not. Under fat tails many do."""
    if not residuals[row] > ISOLATION * np.sort(residuals[max(row - NEIGHBOURS, 0) : row + NEIGHBOURS + 1])[-3]:
        return False  # its own neighbours settle it, which spares a look at those of every row
    nearby = sliding_window_view(np.pad(residuals, NEIGHBOURS), 2 * NEIGHBOURS + 1)
    company = np.partition(nearby, -3)[:, -3].clip(np.quantile(residuals, 0.9))  # a wrong price spoils two returns
    ratios = residuals / company.clip(LEAST_COMPANY * residuals[row])
    return ratios[row] > ISOLATION and row in _beyond_a_gap(ratios.clip(0.3), 2)  # half the residuals are zero
