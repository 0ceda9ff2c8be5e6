"""What one cell of a market data file can hold.

Cells travel as pandas strings indexed by line number, so that any step can name the line it refuses.
"""

import re
from enum import IntEnum

import numpy as np
import pandas as pd

from ..base.errors import DataError

_MARKS = (
    *(".", "..", "...", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?"),
    *("NA", "N/A", "N.A.", "n.a", "<NA>", "NaN", "NaT", "ND", "null", "None", "nil", "missing", r"\N"),
    *("#N/A", "#N/A N/A", "#NA", "#NV"),
)
MISSING_MARKS = sorted({case(mark) for mark in _MARKS for case in (str, str.lower, str.upper, str.title)})

SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
GROUPING = SPACES + "'\N{RIGHT SINGLE QUOTATION MARK}"
CURRENCY = "[$€£¥₹]|USD|EUR|GBP|JPY|CHF"
MINUS = "\N{MINUS SIGN}\N{EN DASH}"
_PREFIX = f"(?:[-+({MINUS}{SPACES}]|{CURRENCY})*"
_SUFFIX = f"(?:[-)%{SPACES}]|{CURRENCY})*"
NUMBER = rf"{_PREFIX}(?:[.,]?\d[\d.,{GROUPING}]*(?:e[-+]?\d+)?|inf|infinity){_SUFFIX}"

CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?"
ZONE = r"z|utc|gmt|[-+]\d\d:?\d\d|[-+]\d\d"
WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_CALENDAR = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.] ?\d\d?[-/.] ?(?:\d\d|\d{4})",
    r"\d{4}(?:[-/]|[-: ]?m)\d\d?|\d\d?[-/]\d{4}",
    r"\d{4}[-: ]?q\d|q\d[-/ ]?\d{4}",
    rf"(?:{_DAY}[-/ ]?)?{_MONTH}[-/, ]*\d{{2,4}}",
    rf"{_MONTH}[-/ ]{_DAY}[-/, ]+\d{{2,4}}",
    rf"\d{{4}}[-/ ]{_MONTH}(?:[-/ ]\d\d?)?",
)
# The shape of a date, valid or not. Dates written as bare numbers (201901) count as numbers here.
DATE = rf"(?:{WEEKDAY})?(?:{'|'.join(_CALENDAR)})(?:(?:t|,? +){CLOCK} ?(?:{ZONE})?)?|\d{{8}}[t ]+{CLOCK}"

YEAR = r"(?:1[6-9]|2[01])\d\d"
COMPACT_DATE = rf"{YEAR}(?:0[1-9]|1[0-2])(?:[0-3]\d)?"

_DATE_NAME = re.compile(
    r"(\w+[ _])?(date|datum|fecha)s?([ _]?time)?( ?\(.*\))?|time([ _]?(stamp|period))?"
    r"|day|week|month|quarter|year|period|caldt|(dt)?yyyy-?(mm)?-?(dd)?",
    re.IGNORECASE,
)


class Kind(IntEnum):
    """What a cell looks like."""

    EMPTY = 0
    MISSING = 1
    NUMBER = 2
    DATE = 3
    TEXT = 4


def matches(cells: pd.Series, pattern: str) -> pd.Series:
    """Which cells match the pattern in full, in any letter case."""
    return cells.str.fullmatch(f"(?:{pattern})", case=False)


def classify(rows: pd.DataFrame) -> pd.DataFrame:
    """The `Kind` of every cell."""
    cells = pd.Series(rows.to_numpy().ravel(), dtype="str").fillna("")
    kinds = np.select(
        [cells == "", cells.isin(MISSING_MARKS), matches(cells, DATE), matches(cells, NUMBER)],
        [Kind.EMPTY, Kind.MISSING, Kind.DATE, Kind.NUMBER],
        Kind.TEXT,
    )
    return pd.DataFrame(kinds.reshape(rows.shape), rows.index, rows.columns)


def names_dates(name: str) -> bool:
    """Whether a column's name says that it holds dates."""
    return bool(_DATE_NAME.fullmatch(name.strip("<># ")))


def thin[Cells: (pd.Series, pd.DataFrame)](cells: Cells) -> Cells:
    """About a thousand evenly spaced rows, which are enough to recognise a column."""
    return cells.iloc[:: len(cells) // 1000 + 1]


def refuse(cells: pd.Series, problem: str) -> None:
    """Raise a `DataError` for the first of these cells, if there are any."""
    if len(cells):
        raise DataError(f"line {cells.index[0]}, column {cells.name!r}: {cells.iloc[0][:60]!r} {problem}")
