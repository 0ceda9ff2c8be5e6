"""What one cell of a market data file can hold.

Cells travel as pandas strings indexed by line number, so that any step can name the line it refuses.
"""

from enum import IntEnum

import numpy as np
import pandas as pd

from mlesuite.base.dates.parsing import DATE, matches

_MARKS = (
    *(".", "..", "...", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", "#N/A", "#N/A N/A", "#NA", "#NV"),
    *("NA", "N/A", "N.A.", "n.a", "<NA>", "NaN", "NaT", "ND", "null", "None", "nil", "missing", r"\N"),
)
MISSING_MARKS = sorted({case(mark) for mark in _MARKS for case in (str, str.lower, str.upper, str.title)})

SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
GROUPING = SPACES + "'\N{RIGHT SINGLE QUOTATION MARK}"
CURRENCY = "[$€£¥₹]|USD|EUR|GBP|JPY|CHF"
MINUS = "\N{MINUS SIGN}\N{EN DASH}"
_FIGURES = rf"[.,]?\d[\d.,{GROUPING}]*(?:e[-+]?\d+)?|inf|infinity"
NUMBER = rf"(?:[-+({MINUS}{SPACES}]|{CURRENCY})*(?:{_FIGURES})(?:[-)%{SPACES}]|{CURRENCY})*"


class Kind(IntEnum):
    """What a cell looks like."""

    EMPTY, MISSING, NUMBER, DATE, TEXT = range(5)


def stripped(cells: pd.Series) -> pd.Series:
    return cells.str.strip(SPACES + "\t\r\n")


def classify(rows: pd.DataFrame) -> pd.DataFrame:
    """The `Kind` of every cell."""
    cells = pd.Series(rows.to_numpy().ravel(), dtype="str")
    tests = [cells == "", cells.isin(MISSING_MARKS), matches(cells, DATE), matches(cells, NUMBER)]
    kinds = np.select(tests, [Kind.EMPTY, Kind.MISSING, Kind.DATE, Kind.NUMBER], Kind.TEXT)
    return pd.DataFrame(kinds.reshape(rows.shape), rows.index, rows.columns)
