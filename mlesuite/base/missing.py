"""Missing values: which rows are dropped, kept or refused, and the true reason for each."""

from dataclasses import replace
from typing import Literal

import numpy as np

from mlesuite.base.data import Data
from mlesuite.base.errors import DataError, MissingRows
from mlesuite.base.types import Array, Mask
from mlesuite.base.wording import rows_in_words

type Missing = Literal["drop", "keep", "refuse", "ignore"]

CODES = (-99.99, -999.0, -9999.0, -99999.0)
CRSP_CODES = (-44.0, -55.0, -66.0, -77.0, -88.0, -99.0)


def without_missing(data: Data, missing: Missing, unmatched: dict[str, Mask]) -> Data:
    """The rows that a model can use. `unmatched` has, by input, the dates for which it had no row at all."""
    cells = np.column_stack(list(data.arrays.values()))
    columns = [column for names in data.columns.values() for column in names]
    if len(infinite := np.argwhere(np.isinf(cells))):
        i, j = infinite[0]
        raise DataError(
            f"Column {columns[j]!r} is infinite at {data.where(i)}, as the return on a price of zero is. "
            "Correct that value, or make it missing."
        )
    holes, width = np.isnan(cells), len(data.names)
    if holes.all(axis=0).any():
        raise DataError(f"Column {columns[holes.all(axis=0).argmax()]!r} has no values. Leave it out.")
    gaps = holes[:, :width].all(axis=1) | holes[:, width:].any(axis=1) if missing == "keep" else holes.any(axis=1)
    if gaps.all():
        raise DataError("No row has a value in every column. Leave out the columns with the fewest values.")
    span = np.logical_or.accumulate(~gaps) & np.logical_or.accumulate(~gaps[::-1])[::-1]
    keep, inside = ~gaps if missing == "drop" else span, gaps & span
    if missing != "keep" and inside.any():
        refusal = _refusal(data, inside, columns[holes[inside.argmax()].argmax()], unmatched)
        if missing == "refuse":
            raise refusal
        data = replace(data, dropped_inside=str(refusal))

    notes, dropped = [], ~keep
    for name, absent in unmatched.items():
        if count := np.count_nonzero(dropped & absent):
            notes.append(f"{rows_in_words(count)} had no match in `{name}`, and went unused.")
            dropped &= ~absent
    if dropped.any():
        by_column = holes[dropped].sum(axis=0)
        culprit = f" {columns[by_column.argmax()]!r} lacks the most: {by_column.max():,}." if np.ptp(by_column) else ""
        notes.append(f"{rows_in_words(dropped.sum())} with missing values dropped.{culprit}")
    if skipped := holes[keep].any(axis=1).sum():
        notes.append(f"Missing values skipped in {rows_in_words(skipped)}.")
    arrays = {name: array[keep] for name, array in data.arrays.items()}
    return replace(data, arrays=arrays, index=data.index[keep], notes=(*data.notes, *notes))


def without_closed_days(data: Data) -> Data:
    """The rows that have any observation. A recursion of several assets takes no step while no market is open."""
    is_open = ~np.isnan(data.y).all(axis=1)
    return data if is_open.all() else replace(data.rows(is_open), notes=data.notes, doubts=data.doubts)


def _refusal(data: Data, inside: Mask, column: str, unmatched: dict[str, Mask]) -> MissingRows:
    """The remedy must lose nothing. `pct_change` also blanks the return after a holiday, so its gaps are pairs."""
    first, lone = inside.argmax(), inside & ~np.roll(inside, 1) & ~np.roll(inside, -1)
    if absent := [name for name, rows in unmatched.items() if rows[first]]:
        cause = f"`{absent[0]}` has no row for"
        remedy = "Join the prices first, as in `ms.log_returns(prices.dropna())`, or fill a level forward."
    elif lone.any():
        cause = f"Column {column!r} has no value at"
        remedy = "If the market was closed and the next return spans that day, drop those rows with `.dropna()`."
    else:
        cause = f"Column {column!r} has no value at"
        remedy = (
            "`pct_change` and `diff` lose the return after each missing price: take the returns with "
            "`ms.log_returns(prices)`, which keeps it. Cut the rows of a halt."
        )
    return MissingRows(
        f"{cause} {data.where(first)}, inside the sample ({rows_in_words(inside.sum())} in all), and this model's "
        f"recursion cannot skip a row. {remedy}"
    )


def missing_codes(values: Array) -> list[float]:
    """The vendors' codes for a missing value that a column uses. A value that could be data is no code."""
    if not np.fmin.reduce(values) <= max(CRSP_CODES):
        return []
    others = values[~np.isin(values, CODES + CRSP_CODES) & ~np.isnan(values)]
    lowest, large = (others.min(), np.quantile(abs(others), 0.9)) if len(others) else (0, 0)

    def is_code(code: float) -> bool:
        if code in CRSP_CODES:  # among returns in decimals
            return bool(len(others) > 0 and large < 1 and lowest > code)
        return bool(code < lowest and (lowest >= 0 or -code > 10 * large or np.sum(values == code) >= 3))

    return [code for code in CODES + CRSP_CODES if code in values and is_code(code)]
