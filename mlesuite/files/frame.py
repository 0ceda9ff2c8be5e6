"""From a table of strings to the frame that users get."""

import re

import numpy as np
import pandas as pd

from ..base.errors import DataError
from .dates import parse_dates
from .layout import Name, Table
from .numbers import marked_values, missing_codes, parse_numbers
from .options import Options
from .roles import Roles, find_roles


def read_frame(table: Table, options: Options) -> pd.DataFrame:
    """Read every cell as its column's role demands."""
    filled = filled_cells(table, options)
    roles = find_roles(table, filled, options)
    columns = {at: filled[at] for at in roles.text}
    columns |= {at: parse_numbers(filled[at], roles.decimal) for at in roles.numbers}
    dates = None if roles.date is None else read_dates(table.cells.index, filled, roles, options)
    return assemble(pd.DataFrame(columns, table.cells.index, copy=False), dates, table, roles, options)


def filled_cells(table: Table, options: Options) -> dict[int, pd.Series]:
    """Each column without its missing values, under the name that messages give it."""
    marks = options.marks
    return {
        at: cells[cells.notna() & ~cells.isin(marks)].rename(label)
        for (at, cells), label in zip(table.cells.items(), table.labels)
    }


def read_dates(lines: pd.Index, filled: dict[int, pd.Series], roles: Roles, options: Options) -> pd.Series:
    """A date for every line, joined from its parts where they have columns of their own."""
    assert roles.date is not None
    for at in (roles.date, *roles.date_parts):
        if len(filled[at]) < len(lines):
            raise DataError(
                f"line {lines.difference(filled[at].index)[0]} has no date in column {filled[at].name!r}. "
                "Give the row its date, or delete it."
            )
    cells = filled[roles.date]
    for at, joint in roles.date_parts.items():
        cells = (cells + joint + filled[at]).rename(cells.name)
    return parse_dates(cells, options.dayfirst, options.date_format)


def assemble(
    values: pd.DataFrame, dates: pd.Series | None, table: Table, roles: Roles, options: Options
) -> pd.DataFrame:
    """Name the columns of `values`, blank the codes for missing values, and put the rows in order."""
    labels, skipped = table.labels, table.skipped + roles.skipped
    if marked := marked_values(options.missing, roles.decimal):
        values[roles.numbers] = values[roles.numbers].replace(marked, np.nan)
    for at in roles.numbers:
        coded = missing_codes(values[at].to_numpy())
        if coded:
            skipped.append(f"column {labels[at]!r}: {coded[0]:g} read as missing")
            values[at] = values[at].replace(coded, np.nan)
    frame = values.sort_index(axis=1)
    frame.columns = _index([labels[at] for at in frame.columns], roles.decimal)
    if dates is None:
        frame.index = pd.RangeIndex(len(frame))
    else:
        frame.index = pd.DatetimeIndex(dates, name="date", copy=False).as_unit("us")
        frame = frame.sort_index(kind="stable")
    frame.attrs["skipped"] = skipped
    return frame


def _index(labels: list[Name], decimal: str) -> pd.Index:
    """Column labels: two levels for several tickers, and maturities with a decimal point."""
    if any(isinstance(label, tuple) for label in labels):
        index = pd.MultiIndex.from_tuples([pair if isinstance(pair, tuple) else (pair, "") for pair in labels])
    else:
        index = pd.Index([re.sub(rf"^(\d+)[{decimal}](\d+)$", r"\1.\2", str(label)) for label in labels])
    if index.has_duplicates:
        raise DataError(f"two columns are named {index[index.duplicated()][0]!r}. Rename one of them.")
    return index
