"""The time axis of a pandas object: its dates, from the index, a level or a column, and the symbol of each row."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa

from mlesuite.base.dates import recognition
from mlesuite.base.dates.parsing import UnreadableCell, parse_dates
from mlesuite.base.dates.recognition import names_dates, names_time, sampled
from mlesuite.base.errors import DataError
from mlesuite.base.wording import row_name

LEAST_DATE_NUMBER = 10_000
"""A smaller number is at most a year. Years stay numbers, which have their order as they are."""


def is_dated(index: pd.Index) -> bool:
    return isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)


def as_timestamps(dates: pd.Index) -> pd.DatetimeIndex:
    """An index that `is_dated`, with periods as their first instants."""
    return dates if isinstance(dates, pd.DatetimeIndex) else pd.PeriodIndex(dates).to_timestamp()


def is_time(index: pd.Index) -> bool:
    """Whether the rows belong in the order of this index: it holds dates, or distinct numbers named as time.

    Larger numbers than years may be dates in some other spelling, such as 12312016, whose order is not the calendar's.
    """
    if _counts_time(index) and index.is_unique:
        return index.dtype.kind == "m" or not names_dates(index.name) or index.max() < LEAST_DATE_NUMBER
    return is_dated(index)


def _counts_time(values: pd.Index | pd.Series) -> bool:
    return values.dtype.kind == "m" or (values.dtype.kind in "iuf" and names_time(values.name))


def as_dates(index: pd.Index, source: str) -> pd.Index:
    """An index of one level as dates, if that is what it holds, in whatever type. `source` names it in errors."""
    if is_dated(index) or isinstance(index, pd.RangeIndex) or not _may_hold_dates(index):
        return index
    if isinstance(index, pd.CategoricalIndex) and not index.hasnans:
        return as_dates(index.astype(index.categories.dtype), source)
    if index.dtype.kind == "M":  # Arrow's timestamps and dates
        return pd.DatetimeIndex(pa.array(index.array).to_pandas(date_as_object=False), name=index.name)
    if recognition.holds_dates(_text(sampled(index.to_series())), index.name, labels_rows=True):
        return _parsed(_text(index), len(index), source)
    if names_dates(index.name):
        with _naming(source):
            recognition.require_no_unread_time(_text(index), labels_rows=False)
    return index


def _may_hold_dates(values: pd.Index | pd.Series) -> bool:
    """A quick look that rules out most columns of numbers."""
    is_index = isinstance(values, pd.Index)
    if values.dtype.kind in "iu" or (values.dtype.kind == "f" and (is_index or names_time(values.name))):
        return bool((values.array[-1:].to_numpy(float, na_value=np.nan) >= LEAST_DATE_NUMBER).any())
    return values.dtype.kind not in "fbcm" and len(values) > 0


def date_from_columns(
    columns: list[pd.Series], source: str, are_observations: bool
) -> tuple[pd.Index | None, list[int]]:
    """The dates in a frame's columns or index levels, if there are any, and the positions of those that gave them.

    Among observations, any column named `date` counts too, and so do years that a month or a quarter completes.
    Among regressors those may be a trend.
    """
    samples = {at: _text(sampled(column)) for at, column in enumerate(columns) if _may_hold_dates(column)}
    date = recognition.find_date({at: sample for at, sample in samples.items() if len(sample)})
    names = [str(column.name).lower() for column in columns]
    if date is None and are_observations:
        date = next((names.index(name) for name in ("date", "year") if name in names), None)
    if date is None:
        return None, []
    others = {at: _text(column) for at, column in enumerate(columns) if at != date and names_time(column.name)}
    parts = recognition.find_date_parts(_text(columns[date]), others) if others else {}
    if parts:
        text = recognition.joined(_text(columns[date]), others, parts)
        return _parsed(text, len(columns[date]), source), [date, *parts]
    dates = as_dates(pd.Index(columns[date]), source)
    return (dates, [date]) if is_dated(dates) or names[date] == "date" else (None, [])


def split_index(index: pd.Index, source: str) -> tuple[pd.Index, pd.Index | None]:
    """An index as its time, where it has any, and the symbol of each row, where there are several."""
    if index.nlevels == 1:
        return as_dates(index, source), None
    levels = [pd.Series(index.get_level_values(at)) for at in range(index.nlevels)]
    times, used = date_from_columns(levels, source, are_observations=True)
    if times is None:
        used = [at for at, level in enumerate(levels) if _counts_time(level)]
        if len(used) != 1:
            return index, None
        times = index.get_level_values(used[0])
    others = [level for at, level in enumerate(levels) if at not in used and not names_time(level.name)]
    symbols = [level for level in others if 1 < level.nunique() < len(level)]
    return times, pd.MultiIndex.from_arrays(symbols) if symbols else None


def _text(values: pd.Index | pd.Series) -> pd.Series:
    """The values that are not missing, as text by position."""
    return pd.Series(values.array, name=values.name).dropna().astype("str").str.strip()


def _parsed(text: pd.Series, length: int, source: str) -> pd.DatetimeIndex:
    with _naming(source):
        dates = pd.Series(parse_dates(text.dropna()), text.dropna().index)
    return pd.DatetimeIndex(dates.reindex(range(length)), name=text.name)


@contextmanager
def _naming(source: str) -> Iterator[None]:
    """Word an unreadable date for someone who has a frame, and not a file."""
    try:
        yield
    except UnreadableCell as error:
        raise DataError(
            f"The dates of `{source}` cannot be read: at row {error.row}, {error.problem} "
            "Convert them with `pd.to_datetime(..., format=...)`."
        ) from None


def require_one_series(source: str, dates: pd.Index, symbols: pd.Index | None = None) -> None:
    """Refuse rows without a date, repeated dates, and a long table of several symbols."""
    by_symbol = "To fit each alone, use `ms.fit_many(model, frame, by=...)`. To fit them jointly, give each a column."
    if symbols is not None:
        first, second = (", ".join(map(str, symbol)) for symbol in symbols.unique()[:2])
        raise DataError(f"`{source}` holds several series, such as {first} and {second}, and is not one. {by_symbol}")
    if dates.nlevels == 1 and dates.hasnans:
        raise DataError(f"Row {dates.isna().argmax()} of `{source}` has no date. Give it one, or drop it.")
    if not dates.is_unique:
        repeated = dates.duplicated()
        remedy = (
            f"If it holds several tickers, name their column `ticker`. {by_symbol}"
            if repeated.sum() > 1
            else "Keep one row for each."
        )
        raise DataError(f"`{source}` has more than one row for {row_name(dates[repeated][0])}. {remedy}")
