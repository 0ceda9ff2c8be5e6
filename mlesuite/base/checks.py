"""Refusals that several models share. Each raises `DataError`, naming the column and the remedy."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.linalg.lapack import dpotrf

from mlesuite.base.data import Data
from mlesuite.base.errors import DataError
from mlesuite.base.regress import centred_products, column_means
from mlesuite.base.types import Array, Mask

INSIST = "or insist with `check_units=False`."
TIME_STEPS = {1: "1/252", 7: "1/52", 14: "1/26", 30.4: "1/12", 91.3: "1/4", 182.6: "1/2", 365.25: "1"}
"""The `dt` of the usual numbers of days between rows."""


def require(data: Data, valid: Mask, column: str, rule: str, remedy: str) -> None:
    """Refuse the rows where `valid` is false. `rule` completes "must be"."""
    if not valid.all():
        rows = np.flatnonzero(~valid)
        shown = ", ".join(map(data.where, rows[:3])) + (f" and {len(rows) - 3:,} more" if len(rows) > 3 else "")
        raise DataError(f"Column {column!r} must be {rule}, but is not at {shown}. {remedy}")


def require_rows(data: Data, least: int, purpose: str = "this model") -> None:
    if len(data) < least:
        raise DataError(f"Too few rows: {purpose} needs at least {least}, and {data.names[0]!r} has {len(data)}.")


def require_variation(data: Data) -> None:
    y = data.y
    if (np.fmax.reduce(y[:32]) > np.fmin.reduce(y[:32])).all():  # as a rule the first rows settle it
        return
    constant = np.fmax.reduce(y) == np.fmin.reduce(y)
    if len(y) > 1 and constant.any():
        raise DataError(
            f"Column {data.names[np.argmax(constant)]!r} is constant, so there is no spread to estimate. "
            "Check that it is the right column."
        )


def require_independent(columns: Array, names: Collection[str], centre: bool = True) -> None:
    """Refuse columns of which one is a linear function of the others, and of a constant if `centre`."""
    products = centred_products(columns, column_means(columns) * centre)
    sizes = np.sqrt(products.diagonal())
    constant = sizes <= 1e-12 * np.sqrt(len(columns)) * abs(columns[0])
    if constant.any():
        raise DataError(
            f"Column {list(names)[constant.argmax()]!r} is constant"
            + (", and the model has a constant of its own." if centre else " at zero.")
            + " Leave it out."
        )
    correlation = products / sizes / sizes[:, None]
    _, singular = dpotrf(correlation - 1e-13 * len(sizes) * np.eye(len(sizes)))
    if singular:
        vectors = np.linalg.eigh(correlation).eigenvectors
        involved = ", ".join(repr(name) for name, weight in zip(names, vectors[:, 0]) if abs(weight) > 1e-4)
        raise DataError(f"Columns {involved} are collinear: one is a linear function of the rest. Leave one out.")


def require_returns(data: Data) -> None:
    """Refuse values that are never negative, if they barely move from row to row (prices) or from one (1 + r)."""
    table = data.y.reshape(len(data), -1)
    for j in np.flatnonzero(~(np.fmin.reduce(table[:64]) <= 0)):
        column = table[~np.isnan(table[:, j]), j]
        if len(column) < 20 or column.min() <= 0:
            continue
        # Rates and bill returns are persistent too, but small.
        if column.mean() > 0.5 and np.diff(column).var() < 0.5 * column.var():
            raise DataError(
                f"Column {data.names[j]!r} looks like prices (it starts at {column[0]:g} and never goes negative), "
                f"but this model takes returns. Use `ms.log_returns(prices)`, {INSIST}"
            )
        if abs(column.mean() - 1) < 0.15 and column.std() < 0.25:
            raise DataError(
                f"Column {data.names[j]!r} looks like gross returns (it averages {column.mean():.4g} and never goes "
                f"negative), but this model takes net returns. Subtract 1 or take logs, {INSIST}"
            )


def require_time_step(data: Data, dt: float) -> None:
    """Refuse a `dt` that the dates of the rows contradict. An index without dates says nothing."""
    index = data.index.to_timestamp() if isinstance(data.index, pd.PeriodIndex) else data.index
    if not isinstance(index, pd.DatetimeIndex) or len(index) < 3:
        return
    days = (index[1:] - index[:-1]).median() / pd.Timedelta(days=1)
    most = 2.5 if days > 0.9 else 15  # within a day `dt` may count trading hours, under a fifth of the year's
    if not 1 / 2.5 <= dt * 365.25 / days <= most:
        step = next((step for usual, step in TIME_STEPS.items() if abs(days / usual - 1) < 0.1), f"{days / 365.25:.3g}")
        raise DataError(
            f"The rows are typically {days:.3g} day{'s' * (days != 1)} apart, but `dt` is {dt:.3g} years, which is "
            f"{dt * 365.25:.3g} days. Use `dt={step}`, {INSIST}"
        )


def require_decimals(
    data: Data,
    values: Array,
    column: str,
    rule: str = "a decimal, such as 0.05 for 5%",
    remedy: str = "It looks like percent: divide by 100",
    *,
    typical: float = 0.6,
    most: float = 1.0,
) -> None:
    """Refuse evident percent: values above `most`, or above `typical` if their median is. `rule` may name `{limit}`."""
    if (values > typical).any():
        limit = typical if np.nanmedian(values) > typical else most
        require(data, ~(values > limit), column, rule.format(limit=f"{limit:g}"), f"{remedy}, {INSIST}")


def oddities(data: Data, least_share: float = 0) -> str:
    """A sentence on ties and stale runs in the observations, which let a likelihood grow without limit."""
    y = data.y.reshape(len(data), -1)
    _, first, counts = np.unique(y, axis=0, return_index=True, return_counts=True)
    if counts.max() < max(3, least_share * len(y)):
        return ""
    tied = y[first[counts.argmax()]]
    value = "zero" if not tied.any() else ", ".join(f"{v:g}" for v in tied[:5])
    start, length = longest_run((y == tied).all(axis=1))
    run = f", with a run of {length:,} from {data.where(start)}" if length >= 10 else ""
    return f"{counts.max() / len(y):.0%} of the observations are ties at {value}{run}."


def longest_run(flags: Mask) -> tuple[int, int]:
    """The start and the length of the longest run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    lengths = edges[1::2] - edges[::2]
    return (int(edges[2 * lengths.argmax()]), int(lengths.max())) if len(lengths) else (0, 0)
