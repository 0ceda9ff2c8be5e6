"""Rows that dominate a likelihood, as a split, a misplaced decimal, a code for a missing value or a junk quote does.

A true crash is told apart by its company: other large moves come with it, and the tail leads up to it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mlesuite.base.data import Data
from mlesuite.base.types import Array

LEAST_SHARE = 0.05
"""A row with less than this share of a sum of squares cannot dominate it. This spares most fits all further work."""

GAP = 5
"""The factor by which errors in the data stand above every other value. October 1987 was 4.3 times any day before."""

ISOLATION = 10
"""The factor by which a residual stands above its neighbours. In October 1987 it was under 3."""

NEIGHBOURS = 25
MOST_OUTLIERS = 20
CAUSES = "Check for a split, a misplaced decimal, a code for a missing value or a junk quote"


def dominant_rows(data: Data, terms: Array, scored: np.ndarray) -> str:
    """In words, the rows that the fit rests on, if a few do. `terms` has the log-likelihood of each `scored` row.

    The data are searched as well as the terms, since a flexible model bends until an error looks ordinary.
    """
    for name in data.variables:
        table = data[name].reshape(len(data), -1)
        for j in _concentrated(table):
            if rows := _outliers(table[:, j]):
                values = ", ".join(f"{table[row, j]:.4g} at {data.where(row)}" for row in rows[:3])
                more = f" and {len(rows) - 3} more" if len(rows) > 3 else ""
                return (
                    f"Column {data.columns[name][j]!r} has {values}{more}, far out of line with its other values, "
                    f"which dominates the likelihood. {CAUSES}."
                )
    if (worst := _worst_term(terms)) is not None:
        return f"The observation at {data.where(np.flatnonzero(scored)[worst])} dominates the likelihood. {CAUSES}."
    return ""


def _concentrated(table: Array) -> np.ndarray:
    """The columns in which one change from row to row is a large part of them all."""
    squares = np.diff(table, axis=0) ** 2
    if np.isnan(total := np.ones(len(squares)) @ squares).any():
        return np.arange(table.shape[1])
    return np.flatnonzero(squares.max(axis=0, initial=0) > LEAST_SHARE / 2 * total)


def _outliers(column: Array) -> list[int]:
    """The rows of values that stand apart, or in a series of levels, of changes that do."""
    (rows,) = np.nonzero(~np.isnan(column))
    for values in [column[rows], np.log(column[rows])] if len(rows) and column[rows].min() > 0 else [column[rows]]:
        if len(values) < 6:
            break
        deviations, changes = abs(values - np.median(values)), abs(np.diff(values, prepend=values[0]))
        if found := _beyond_a_gap(deviations):
            return rows[found].tolist()
        if np.median(changes) < np.median(deviations) / 2 and (found := _beyond_a_gap(changes)):
            return [rows[at] for at in found if at - 1 not in found]  # the way back from a spike is no second error
    return []


def _beyond_a_gap(sizes: Array, factor: float = GAP) -> list[int]:
    """The positions of the few largest sizes, if a tail like that of the rest would leave no such gap below them.

    Under a Pareto tail of index 1 / xi, k times the log of the ratio of the kth size to the next is exponential with
    mean xi (Hill's estimator), so a gap of six xi has a chance of a quarter of a percent.
    """
    largest = np.sort(sizes)[::-1][: min(len(sizes) // 2 + 1, MOST_OUTLIERS + 50)]
    if not largest[-1] > 0:  # a dummy, or a rate that moves in rare steps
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
    if len(terms) < 10 or not terms.mean() - terms.min() > max(8, LEAST_SHARE * len(terms) / 2):
        return None
    shortfalls = (np.median(terms) - terms).clip(0)  # half the squared residual, were it normal
    worst = int(shortfalls.argmax())
    return worst if shortfalls[worst] > 0.75 * shortfalls.sum() or _is_isolated(np.sqrt(shortfalls), worst) else None


def _is_isolated(residuals: Array, row: int) -> bool:
    """Whether a residual stands far above its neighbours, and others do not. Under fat tails many do."""
    nearby = sliding_window_view(np.pad(residuals, NEIGHBOURS), 2 * NEIGHBOURS + 1)
    company = np.partition(nearby, -3)[:, -3].clip(np.quantile(residuals, 0.9))  # a wrong price spoils two returns
    ratios = residuals / company.clip(1e-6 * residuals[row])
    return ratios[row] > ISOLATION and row in _beyond_a_gap(ratios.clip(0.3), 2)  # half the residuals are zero
