"""From a table of text to a frame: which column is the date, which are numbers, and which to leave out."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlesuite.base.dates import recognition
from mlesuite.base.dates.parsing import matches, parse_dates, refuse
from mlesuite.base.errors import DataError
from mlesuite.base.missing import missing_codes
from mlesuite.base.tenors import TREASURY
from mlesuite.files.cells import MISSING_MARKS, NUMBER
from mlesuite.files.layout import Name, Table
from mlesuite.files.numbers import find_decimal, holds_numbers, parse_numbers
from mlesuite.files.options import Options

type Columns = dict[int, pd.Series]
"""By position, the cells that are not missing, under the name that messages give them."""


def read_columns(
    table: Table, options: Options, keep_empty: bool = False
) -> tuple[pd.DataFrame, Callable[[], dict[str, Any]]]:
    """The frame, and a function for the options that its content settled. A named column may be kept though empty."""
    labels = [name or f"column {at + 1}" for at, name in enumerate(table.names)]
    if unknown := [name for name in options.text if name not in labels]:
        raise DataError(f"text= names {unknown}, but the columns are {labels}.")
    columns: Columns = {}
    for at, label in enumerate(labels):
        cells = table.cells[at].rename(label)
        marks = [] if recognition.holds_symbols(cells) else MISSING_MARKS  # NA is a ticker
        missing = cells.isin(["", None, *marks, *options.missing])
        columns[at] = cells[~missing] if missing.any() else cells
    _refuse_shifted_rows(table, columns)
    values = {at: columns.pop(at) for at, label in enumerate(labels) if label in options.text}
    dates, date_cells = _pop_dates(table, columns, options) or (None, pd.Series())

    numbers = {at: columns.pop(at) for at in list(columns) if holds_numbers(columns[at])}
    if 0 in numbers and any(table.names) and not table.names[0] and _counts_rows(numbers[0]):
        columns[0] = numbers.pop(0)
    if not numbers:
        raise DataError(f"none of the columns {labels} holds numbers.")
    _refuse_short_rows(table, labels, max(numbers))
    values |= {at: columns.pop(at) for at in list(columns) if _tells_symbols_apart(columns[at])}
    if keep_empty:
        values |= {at: columns.pop(at).astype(float) for at in list(columns) if table.names[at] and columns[at].empty}
    unread = [cells for at, cells in sorted(columns.items()) if table.names[at] or len(cells)]
    skipped = table.skipped + [f"column {cells.name!r}: {_why_unread(cells)}" for cells in unread]

    decimal = options.decimal or find_decimal(list(numbers.values()), table.separator)
    marked = pd.to_numeric(
        pd.Series(list(options.missing), dtype="str").str.replace(decimal, "."), errors="coerce"
    ).dropna()
    for at, cells in numbers.items():
        column = parse_numbers(cells, decimal)
        codes = missing_codes(column.to_numpy())
        skipped += [f"column {labels[at]!r}: {code:g} read as missing" for code in codes]
        values[at] = column.mask(column.isin([*codes, *marked])) if codes or len(marked) else column

    frame = pd.DataFrame(dict(sorted(values.items())), table.cells.index, copy=False)
    frame.columns = _column_index([labels[at] for at in sorted(values)], decimal)
    frame.index = pd.RangeIndex(len(frame)) if dates is None else dates.rename("date")
    frame = frame.sort_index(kind="stable")
    frame.attrs["skipped"] = skipped

    def conventions() -> dict[str, Any]:
        text = [labels[at] for at, cells in values.items() if cells.dtype.kind != "f" and isinstance(labels[at], str)]
        return {"decimal": decimal, "text": text, "dayfirst": None if dates is None else _dayfirst(date_cells, dates)}

    return frame, conventions


def _dayfirst(cells: pd.Series, dates: pd.DatetimeIndex) -> bool | None:
    """How dates were read, as one shows whose day is not its month. None if the order is beyond doubt."""
    row, orders = [int((dates.day != dates.month).argmax())], []
    for dayfirst in True, False:
        with suppress(DataError):
            if parse_dates(cells.iloc[row], dayfirst).strftime("%m %d").equals(dates[row].strftime("%m %d")):
                orders.append(dayfirst)
    return orders[0] if len(orders) == 1 else None


def _pop_dates(table: Table, columns: Columns, options: Options) -> tuple[pd.DatetimeIndex, pd.Series] | None:
    """Each row's date and its text, from columns that are then removed. Time that is not understood is refused."""
    candidates = {at: cells for at, cells in columns.items() if len(cells) and isinstance(table.names[at], str)}
    row_labels = table.key if not table.names[table.key] and len(columns) > 1 else None
    date = recognition.find_date(candidates, row_labels)
    if date is None and options.date_format and candidates:
        date = min(candidates, key=lambda at: not recognition.names_time(table.names[at]))
    if date is None:
        for at, cells in candidates.items():
            recognition.require_no_unread_time(cells, at == row_labels and any(table.names))
        return None
    parts = recognition.find_date_parts(candidates.pop(date), candidates)
    for at in date, *parts:
        if len(undated := table.cells.index.difference(columns[at].index)):
            raise DataError(f"line {undated[0]} has no date in column {columns[at].name!r}. Give it one, or delete it.")
    between_series = {at: cells for at, cells in candidates.items() if at > date + 1 and at + 1 in columns}
    recognition.require_one_calendar(columns[date], between_series)
    text = recognition.joined(columns.pop(date), {at: columns.pop(at) for at in parts}, parts)
    is_american = options.dayfirst is None and _is_treasury_month([table.names[at] for at in columns], text)
    return parse_dates(text, False if is_american else options.dayfirst, options.date_format), text


def _is_treasury_month(names: list[Name], dates: pd.Series) -> bool:
    """Whether these are the US Treasury's headers, over dates that with the month first are weekdays of one month.

    Its longer files settle the order themselves, and one that was saved again with the day first fails this.
    """
    headers = [str(name).lower() for name in names if name]
    if len(headers) < 2 or not all(map(TREASURY.fullmatch, headers)):
        return False
    with suppress(DataError):
        if matches(dates, r"\d\d?/\d\d?/(?:\d\d){1,2}").all():
            days = parse_dates(dates, dayfirst=False)
            return days.to_period("M").nunique() == 1 and days.day_of_week.max() < 5
    return False


def _why_unread(cells: pd.Series) -> str:
    return "empty" if cells.empty else "further dates" if recognition.holds_dates(cells, None) else "no figures"


def _tells_symbols_apart(cells: pd.Series) -> bool:
    """Whether this is the ticker of a long table, without which its series would run together."""
    return recognition.holds_symbols(cells) and 1 < cells.nunique() < len(cells)


def _counts_rows(cells: pd.Series) -> bool:
    """Whether a column is the row numbers that pandas and R write."""
    from_zero_or_one = cells.iloc[0] in ("0", "1") and matches(cells, r"\d{1,9}").all()
    return bool(from_zero_or_one and (np.diff(cells.astype(int)) > 0).all())


def _refuse_shifted_rows(table: Table, columns: Columns) -> None:
    """A separator inside a number pushes a figure beyond the header, and an open quotation mark swallows rows."""
    last_named = max(at for at, name in enumerate(table.names) if name or at == table.key or not any(table.names))
    for at, cells in columns.items():
        if at > last_named:
            remedy = "Name the column, or quote numbers that hold a separator."
            refuse(cells[matches(cells, NUMBER)], f"lies beyond the last named column. {remedy}")
        longest = pc.max(pc.binary_length(pa.array(cells))).as_py() or 0
        if table.separator and longest > 2 * len(columns) and not holds_numbers(cells.tail(1)):
            row = rf"\n[^\n]*\d{re.escape(table.separator)}[-+]?\d"
            refuse(cells[cells.str.contains(row)], "opens a quotation mark and does not close it.")


def _refuse_short_rows(table: Table, labels: list[Name], last: int) -> None:
    """A line that stops among the numbers was cut off or has lost a cell. A date alone is a holiday."""
    short = table.cells[last].isna()
    if short.any() and len(lines := table.cells[short].count(axis=1).loc[lambda count: count > 1].index):
        raise DataError(
            f"line {lines[0]} has too few cells: it ends before column {labels[last]!r}. "
            "Complete it, with an empty cell for each missing value."
        )


def _column_index(labels: list[Name], decimal: str) -> pd.Index:
    """Column labels: two levels for several tickers, and maturities with a decimal point."""
    plain = [label for label in labels if isinstance(label, str)]
    index: pd.Index = pd.Index([re.sub(rf"^(\d+)[{decimal}](\d+)$", r"\1.\2", label) for label in plain])
    if len(plain) < len(labels):
        index = pd.MultiIndex.from_tuples([pair if isinstance(pair, tuple) else (pair, "") for pair in labels])
    if index.has_duplicates:
        twice = index.get_level_values(-1)[index.duplicated()][0]
        raise DataError(f"two columns are named {twice!r}. Rename one of them.")
    return index
