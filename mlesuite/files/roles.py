"""What each column of a table is: the date, the time of day, numbers, or something to leave out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..base.errors import DataError
from .cells import CLOCK, NUMBER, matches, names_dates, refuse, thin
from .dates import holds_dates
from .layout import Table
from .numbers import find_decimal, holds_numbers
from .options import Options


@dataclass(frozen=True)
class Roles:
    """Columns by position, with the decimal mark of the numbers and a note on each column left out."""

    date: int | None
    clock: int | None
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
    clock = None if date is None else _find_clock(free.pop(date), free)
    numbers = [at for at, cells in free.items() if holds_numbers(cells)]
    if 0 in numbers and any(table.names) and not table.names[0] and _counts_rows(free[0]):
        numbers.remove(0)
    if not numbers:
        raise DataError(f"none of the columns {labels} holds numbers.")
    _check_short_rows(table, numbers[-1])
    decimal = options.decimal or find_decimal([free[at] for at in numbers], table.separator)
    skipped = [
        f"column {labels[at]!r}: {'empty' if free[at].empty else 'no figures'}"
        for at in sorted(free.keys() - {clock, *numbers})
        if table.names[at] or not free[at].empty
    ]
    return Roles(date, clock, numbers, text, decimal, skipped)


def _find_date(table: Table, free: dict[int, pd.Series], options: Options) -> int | None:
    """The first column of dates, but one that is named as such comes before the others."""
    names = {at: name for at in free if isinstance(name := table.names[at], str)}
    ranked = sorted(names, key=lambda at: (names[at].lower() != "date", not names_dates(names[at])))
    for at in ranked:
        labels_rows = at == 0 and not names[at] and len(free) > 1
        if holds_dates(free[at], names[at], labels_rows):
            return at
    if options.date_format and ranked:
        return ranked[0]
    for at in ranked:
        if names_dates(names[at]) and "date" in names[at].lower():
            words = free[at][~matches(free[at], NUMBER)]
            refuse(words, "is not a date in a known spelling. Pass date_format=.")
    return None


def _find_clock(dates: pd.Series, free: dict[int, pd.Series]) -> int | None:
    """The column with the time of day, where the dates have none."""
    if dates.empty or ":" in dates.iloc[0]:
        return None
    likely = (at for at, cells in free.items() if not cells.empty and ":" in cells.iloc[0])
    return next((at for at in likely if matches(thin(free[at]), CLOCK).mean() > 0.5), None)


def _counts_rows(cells: pd.Series) -> bool:
    """Whether a column is the row numbers that pandas and R write."""
    whole = cells.iloc[0] in ("0", "1") and matches(cells, r"\d{1,9}").all()
    return whole and (np.diff(cells.astype(int)) > 0).all()


def _check_long_rows(table: Table, filled: dict[int, pd.Series]) -> None:
    """A figure beyond the header shows that a separator inside a number has shifted the row."""
    last_named = max((at for at, name in enumerate(table.names) if name), default=len(table.names))
    for cells in list(filled.values())[last_named + 1 :]:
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
