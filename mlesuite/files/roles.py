"""What each column of a table is: the date, the time of day, numbers, or something to leave out."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..base.errors import DataError
from .cells import CLOCK, NUMBER, matches, names_dates, refuse, thin
from .dates import SERIAL, holds_dates
from .layout import Table
from .numbers import find_decimal, holds_numbers
from .options import Options


@dataclass(frozen=True)
class Roles:
    """Columns by position, with the decimal mark of the numbers and a note on each column left out.

    `date_parts` are columns that complete the date, each with the text that joins it on.
    """

    date: int | None
    date_parts: dict[int, str]
    numbers: list[int]
    text: list[int]
    decimal: str
    skipped: list[str]


def find_roles(table: Table, filled: dict[int, pd.Series], options: Options) -> Roles:
    """Judge the columns by `filled`, their cells that are not missing."""
    labels = table.labels
    if unknown := [name for name in options.text if name not in labels]:
        raise DataError(f"text= names {unknown}, but the columns are {labels}.")
    _check_long_rows(table, filled)
    text = [at for at in filled if labels[at] in options.text]
    free = {at: cells for at, cells in filled.items() if at not in text}
    date = _find_date(table, free, options)
    parts = {} if date is None else _find_date_parts(free.pop(date), free)
    free = {at: cells for at, cells in free.items() if at not in parts}
    numbers = [at for at, cells in free.items() if holds_numbers(cells)]
    if 0 in numbers and any(table.names) and not table.names[0] and _counts_rows(free[0]):
        numbers.remove(0)
    if not numbers:
        raise DataError(f"none of the columns {labels} holds numbers.")
    _check_short_rows(table, numbers[-1])
    if date is not None:
        _check_one_calendar(table, filled[date], free, numbers)
    decimal = options.decimal or find_decimal([free[at] for at in numbers], table.separator)
    skipped = [
        f"column {labels[at]!r}: {'empty' if free[at].empty else 'no figures'}"
        for at in sorted(free.keys() - set(numbers))
        if table.names[at] or not free[at].empty
    ]
    return Roles(date, parts, numbers, text, decimal, skipped)


def _find_date(table: Table, free: dict[int, pd.Series], options: Options) -> int | None:
    """The first column of dates, but one that is named as such comes before the others."""
    names = {at: name for at in free if isinstance(name := table.names[at], str)}
    ranked = sorted(names, key=lambda at: (names[at].lower() != "date", not names_dates(names[at])))
    for at in ranked:
        labels_rows = at == table.key and not names[at] and len(free) > 1
        if holds_dates(free[at], names[at], labels_rows):
            return at
    if options.date_format and ranked:
        return ranked[0]
    for at in ranked:
        cells = free[at]
        if names_dates(names[at]) and re.search("date|datum|fecha|stamp", names[at].lower()):
            refuse(cells[~matches(cells, NUMBER)], "is not a date in a known spelling. Pass date_format=.")
        if at == table.key and any(table.names) and not names[at] and matches(cells, SERIAL).all():
            refuse(cells, "may be a spreadsheet's date. Give the column a name: Date, if it is one.")
    return None


def _find_date_parts(dates: pd.Series, free: dict[int, pd.Series]) -> dict[int, str]:
    """The quarter, month and day after a column of years, and the time of day where dates have none."""
    parts = {}
    if str(dates.name).lower() == "year":
        named = {str(cells.name).lower(): at for at, cells in free.items()}
        calendar = {"month": "-", "day": "-"} if "month" in named else {"quarter": "Q"}
        parts = {named[name]: joint for name, joint in calendar.items() if name in named}
    timed = [at for at, cells in free.items() if not cells.empty and ":" in cells.iloc[0]]
    clocks = [at for at in timed if matches(thin(free[at]), CLOCK).mean() > 0.5]
    if clocks and not dates.head(1).str.contains(":").any():
        parts[clocks[0]] = " "
    return parts


def _check_one_calendar(table: Table, dates: pd.Series, free: dict[int, pd.Series], numbers: list[int]) -> None:
    """Series side by side, each after dates of its own, must not be read on the first one's dates."""
    for at, cells in free.items():
        between = at not in numbers and at + 1 in numbers and at > numbers[0]
        if between and len(cells) > 1 and cells.is_unique and holds_dates(cells, str(table.names[at]), False):
            refuse(
                cells[cells != dates.reindex(cells.index)],
                "differs from the row's first date, so each series may have its own dates. Save each with its dates "
                "as a file of its own, or name this column in text= to keep it.",
            )


def _counts_rows(cells: pd.Series) -> bool:
    """Whether a column is the row numbers that pandas and R write."""
    whole = cells.iloc[0] in ("0", "1") and matches(cells, r"\d{1,9}").all()
    return whole and (np.diff(cells.astype(int)) > 0).all()


def _check_long_rows(table: Table, filled: dict[int, pd.Series]) -> None:
    """A figure beyond the header shows that a separator inside a number has shifted the row."""
    if not any(table.names):
        return
    last = max(at for at, name in enumerate(table.names) if name or at == table.key)
    for cells in list(filled.values())[last + 1 :]:
        refuse(
            cells[matches(cells, NUMBER)],
            "lies beyond the last named column. Name the column, or quote numbers that hold a separator.",
        )


def _check_short_rows(table: Table, last: int) -> None:
    """A line that stops among the numbers was cut off or has lost a cell. A date alone is a holiday."""
    if not table.cells[last].hasnans:
        return
    broken = table.cells[last].isna() & (table.cells.count(axis=1) > 1)
    if broken.any():
        raise DataError(
            f"line {broken.idxmax()} has too few cells: it ends before column {table.labels[last]!r}. "
            "Complete it, with an empty cell for each missing value."
        )
