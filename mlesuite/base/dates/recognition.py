"""Which columns or index levels hold the date, and which the symbol. The rules are the same for files and frames."""

import re
from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from mlesuite.base.dates.parsing import (
    CLOCK,
    DATE,
    SERIAL,
    UNIX_TIME,
    YEAR,
    YEAR_MONTH,
    YEAR_MONTH_DAY,
    UnreadableDate,
    matches,
    parse_dates,
)
from mlesuite.base.errors import DataError

_DATE_NAME = re.compile(
    r"(\w*[ _.])?(data|trade|obs|quote|price)?(date|datum|fecha|timestamp)s?([ _]?time)?([ _.]\w+| ?\(.*\))?"
    r"|time[ _]?(stamp|period)|day|week|month|quarter|year|period|caldt|(dt)?yyyy-?(mm)?-?(dd)?|日期|日付|날짜|дата"
)
_TIME_NAME = re.compile(r"(\w*[ _.]|open|close|unix)?(time|ts|epoch)([ _.]\w+| ?\(.*\))?|t|dt|unix|时间")
_CONTRACT_NAME = re.compile("expir|maturity|settle|delivery")
_SYMBOL_NAME = re.compile("(ticker|symbol|tic|sym|ric|isin|cusip|instrument|security|asset|stock)s?")

SAMPLE = 1000
"""So many evenly spaced cells are enough to recognise a column."""


def _plain(name: Hashable) -> str:
    return "" if name is None else str(name).strip("<># ").lower()


def names_dates(name: Hashable) -> bool:
    """Whether a name says that its column holds calendar dates."""
    return bool(_DATE_NAME.fullmatch(_plain(name)))


def names_time(name: Hashable) -> bool:
    """Whether a name says that its column holds time, which may be a mere count of seconds or years."""
    return names_dates(name) or bool(_TIME_NAME.fullmatch(_plain(name)))


def holds_symbols(column: pd.Series | pd.Index) -> bool:
    """Whether a column says which security each row is of. Only CRSP and Compustat do that with numbers."""
    name = _plain(column.name)
    return name in ("permno", "gvkey") or (column.dtype.kind == "O" and bool(_SYMBOL_NAME.fullmatch(name)))


def sampled(cells: pd.Series) -> pd.Series:
    return cells.iloc[:: len(cells) // SAMPLE + 1]


def holds_dates(cells: pd.Series, name: Hashable, labels_rows: bool = False) -> bool:
    """Whether a column of text holds dates. The less a bare number looks like one, the more its name must say."""
    sample, spellings = sampled(cells), [DATE]
    if names_time(name) or labels_rows:
        spellings += [YEAR_MONTH_DAY, YEAR_MONTH]
    if names_dates(name) or labels_rows:
        spellings += [YEAR]
    if names_dates(name):
        spellings += [SERIAL]
    if names_time(name):
        spellings += [UNIX_TIME]
    if matches(sample, rf"(?:{'|'.join(spellings)})(?:[.,]0+)?").mean() > 0.5:
        return True
    if not matches(sample, r"\d{6,19}").all() or sample.nunique() < 2:
        return False
    in_order = sample.is_monotonic_increasing or sample.is_monotonic_decreasing
    # Hardly any other numbers are all valid dates, or all Unix times of this century and in order.
    unix_times = matches(sample, r"1\d{9}(?:\d{3})*").all() and (labels_rows or (in_order and len(sample) > 20))
    months = len(sample) > 2 and matches(sample, YEAR_MONTH).all()
    return unix_times or months or matches(sample, YEAR_MONTH_DAY).all()


def find_date[K](columns: Mapping[K, pd.Series], row_labels: K | None = None) -> K | None:
    """The key of the column that dates the rows, among columns of text that bear their names.

    A contract's date, such as an expiry, comes last, and counts only if each row has its own.
    """

    def rank(key: K) -> tuple[bool, ...]:
        name = _plain(columns[key].name)
        return bool(_CONTRACT_NAME.search(name)), name != "date", not names_dates(name), not names_time(name)

    for key in sorted(columns, key=rank):
        cells = columns[key]
        if holds_dates(cells, cells.name, key == row_labels) and (not rank(key)[0] or cells.is_unique):
            return key
    return None


def find_date_parts[K](date: pd.Series, others: Mapping[K, pd.Series]) -> dict[K, str]:
    """The columns that complete a date, each with the text that joins it on.

    They are the quarter, or the month and the day, after a year; and the time of day where dates have none.
    """
    named, parts = {_plain(cells.name): key for key, cells in others.items()}, {}
    if _plain(date.name) == "year":
        calendar = {"month": "-", "day": "-"} if "month" in named else {"quarter": "Q"}
        parts = {named[name]: joint for name, joint in calendar.items() if name in named}
    for key, cells in others.items():
        clock = rf"{CLOCK}|\d{{1,6}}" if _plain(cells.name) in ("time", "hour") and not date.is_unique else CLOCK
        if ":" not in date.iloc[0] and matches(sampled(cells), clock).mean() > 0.5:
            return parts | {key: " "}
    return parts


def joined[K](date: pd.Series, others: Mapping[K, pd.Series], parts: Mapping[K, str]) -> pd.Series:
    """The text of each row's date, with the parts that `find_date_parts` found."""
    for key, joint in parts.items():
        date = (date + joint + others[key]).rename(date.name)
    return date


def is_dated(index: pd.Index) -> bool:
    return isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)


def is_time(index: pd.Index) -> bool:
    """Whether the rows belong in the order of this index: it holds dates, or distinct numbers named as time."""
    counts_time = index.dtype.kind == "m" or (index.dtype.kind in "iuf" and names_time(index.name))
    return is_dated(index) or (counts_time and index.is_unique)


def as_dates(index: pd.Index, source: str) -> pd.Index:
    """An index of one level as dates, if that is what it holds, in whatever type. `source` names it in errors."""
    if is_dated(index) or isinstance(index, pd.RangeIndex) or not len(index):
        return index
    if isinstance(index, pd.CategoricalIndex):
        return as_dates(index.astype(index.categories.dtype), source) if not index.hasnans else index
    if index.dtype.kind == "M":  # Arrow's timestamps and dates
        return pd.DatetimeIndex(pa.array(index.array).to_pandas(date_as_object=False), name=index.name)
    if not may_hold_dates(index):
        return index
    text = _text(index)
    return _parsed(text, index, source) if holds_dates(text, index.name, labels_rows=True) else index


def may_hold_dates(values: pd.Index | pd.Series) -> bool:
    """A quick look that rules out most columns of numbers. Years alone stay numbers, which are in order as they are."""
    if values.dtype.kind in "iu" or (values.dtype.kind == "f" and names_time(values.name)):
        return bool(len(values)) and (values[-1:].to_numpy(float, na_value=np.nan) >= 10_000).all()
    return values.dtype.kind not in "fbcm"


def date_from_columns(columns: list[pd.Series], source: str) -> tuple[pd.Index | None, list[int]]:
    """The dates in a frame's columns or index levels, if there are any, and the positions of those that gave them."""
    typed = [at for at, column in enumerate(columns) if column.dtype.kind == "M" or is_dated(pd.Index(column[:1]))]
    written = {at: _text(sampled(column)) for at, column in enumerate(columns) if may_hold_dates(column)}
    written |= {at: pd.Series("2000-01-01", written[at].index, name=columns[at].name) for at in typed}
    if (date := find_date(written)) is None:
        return None, []
    clocks = {at: _text(column) for at, column in enumerate(columns) if at != date and names_time(column.name)}
    parts = find_date_parts(_text(columns[date]), clocks) if clocks else {}
    if not parts:
        dates = pd.Index(columns[date])
        return as_dates(dates if names_time(dates.name) else dates.rename(None), source).rename(dates.name), [date]
    return _parsed(joined(_text(columns[date]), clocks, parts), pd.Index(columns[date]), source), [date, *parts]


def split_index(index: pd.Index, source: str) -> tuple[pd.Index, pd.Index | None]:
    """An index as its dates, where it has any, and the symbol of each row, where there are several."""
    if index.nlevels == 1:
        return as_dates(index, source), None
    levels = [index.get_level_values(at).to_series(index=range(len(index))) for at in range(index.nlevels)]
    calendar = {_plain(level.name): _text(level) for level in levels if names_dates(level.name)}
    dates, _ = date_from_columns(levels, source)
    if dates is None and "year" in calendar and (parts := find_date_parts(calendar["year"], calendar)):
        dates = _parsed(joined(calendar["year"], calendar, parts), index, source).rename("date")
    if dates is None:
        return index, None
    others = [level for level in levels if not names_time(level.name) and level.name != dates.name]
    others = [level for level in levels if level.dtype.kind != "M"] if dates.name is None else others
    varying = [level.to_numpy() for level in others if 1 < level.nunique() < len(level) and not _is_date(level, source)]
    return dates, pd.Index(list(zip(*varying)), tupleize_cols=False) if varying else None


def _is_date(level: pd.Series, source: str) -> bool:
    return may_hold_dates(level) and holds_dates(_text(sampled(level)), level.name, labels_rows=True)


def _text(values: pd.Index | pd.Series) -> pd.Series:
    """The values that are not missing, as text by position."""
    return pd.Series(values.array, name=values.name).dropna().astype("str").str.strip()


def _parsed(text: pd.Series, like: pd.Index, source: str) -> pd.DatetimeIndex:
    try:
        dates = pd.Series(parse_dates(text), text.index)
    except UnreadableDate as error:
        raise DataError(
            f"The dates of `{source}` cannot be read: at row {error.row}, {error.problem} "
            "Convert them with `pd.to_datetime(..., format=...)`."
        ) from None
    return pd.DatetimeIndex(dates.reindex(range(len(like))), name=like.name)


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
        remedy = f"It may hold several tickers. {by_symbol}" if repeated.mean() > 0.1 else "Keep one row for each."
        raise DataError(f"`{source}` has more than one row for {row_name(dates[repeated][0])}. {remedy}")


def row_name(label: object) -> str:
    """A row as a user knows it, for messages."""
    if isinstance(label, pd.Timestamp):
        return str(label.date() if label == label.normalize() else label)
    return str(label) if isinstance(label, pd.Period) else f"row {label}"
