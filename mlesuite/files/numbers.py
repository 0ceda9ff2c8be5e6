"""Columns of figures: decimal marks, thousands, percent signs and codes for missing values."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from mlesuite.base.dates.parsing import matches, refuse
from mlesuite.base.dates.recognition import sampled
from mlesuite.base.tenors import A_YEAR
from mlesuite.files.cells import CURRENCY, GROUPING, MINUS, NUMBER, SPACES

EXPONENTS = {"%": "e-2", "K": "e3", "M": "e6", "B": "e9", "T": "e12"}
YEARS = {unit.upper(): 1 / count for unit, count in A_YEAR.items()}
# `3M` is three million shares or three months, so the column's name decides.
VOLUME_NAME = re.compile(r"^vol\.?$|volume|turnover|cap\b|交易量|成交量", re.IGNORECASE)
TENOR_NAME = re.compile(r"maturity|tenor|term|expiry", re.IGNORECASE)


def holds_numbers(cells: pd.Series) -> bool:
    """Whether figures outnumber words. A word that repeats counts once, as it may mark missing values."""
    suffixed = r"|[\d.,]+ ?[a-z]" if _units(cells) else ""
    return matches(sampled(cells).drop_duplicates(), NUMBER + suffixed).mean() >= 0.5


def find_decimal(columns: list[pd.Series], separator: str | None) -> str:
    """The decimal mark of a file, from the figures that can be read in only one way."""
    for parts in ([sampled(cells) for cells in columns], columns):
        cells = pd.concat(parts).str.replace(r"^\D*?([.,]?\d)|(\d)\D+$", r"\1\2", regex=True)
        point, comma = (matches(cells, rf"{_digits(mark)}(?:e[-+]?\d+)?") for mark in ".,")
        if (point != comma).any():
            return "." if point.sum() >= comma.sum() else ","
    # Where semicolons or tabs separate the cells, 1.234 is as likely to be a whole number.
    for cells in columns:
        doubtful = cells.str.contains(r"\d[.,]\d" if separator in (";", "\t") else r"\d,\d")
        refuse(cells[doubtful], "may have a decimal mark or a thousands separator. Pass decimal='.' or decimal=','.")
    return "."


def parse_numbers(cells: pd.Series, decimal: str) -> pd.Series:
    """Floats from cells that are not missing, as a spreadsheet shows them: `$1,234.50`, `(0.25)`, `1.5%`, `2.3M`."""
    if decimal == "." or not cells.str.contains(".", regex=False).any():
        with suppress(pa.ArrowInvalid):
            plain = cells if decimal == "." else cells.str.replace(",", ".")
            _cast(plain.head(100))  # a cast that fails is slow on a whole column
            return _cast(plain)
    if matches(cells, r"\d{1,3}(?:'(?:[0-2]\d|3[01])\d?\+?)?").all():
        refuse(cells[cells.str.contains("'")], "may be a price in 32nds, or thousands. Write the column as decimals.")
    units, text = _units(cells), cells.str.replace(f"[{SPACES}]*(?:{CURRENCY})[{SPACES}]*", "", regex=True)
    text = text.str.replace(f"[{MINUS}]", "-", regex=True).str.replace(r"^\((.*)\)$|^(.*)-$", r"-\1\2", regex=True)
    refuse(
        cells[~matches(text, rf"[-+]?(?:{_digits(decimal)}(?:e[-+]?\d+| ?[%{units}])?|inf|infinity)")],
        f"is not a number with decimal={decimal!r}. Correct it, pass it in missing=[...] "
        "if it marks a missing value, or name the column in text=[...].",
    )
    if (percent := text.str.endswith("%")).any():
        bare = ~percent & text.str.contains("[1-9a-z]", case=False)
        refuse(min(cells[bare], cells[percent], key=len), "differs from the rest of the column in its % sign.")
    text = text.str.replace(f"[{GROUPING}{',' if decimal == '.' else '.'}]", "", regex=True)
    text = text.str.replace(decimal, ".").str.upper()
    if TENOR_NAME.search(str(cells.name)) and not percent.any():
        return _cast(text.str.rstrip(units)) * text.str[-1].map(YEARS).fillna(1.0)
    for suffix in "%" if percent.any() else units:
        text = text.str.replace(suffix, EXPONENTS[suffix])
    return _cast(text)


def _units(cells: pd.Series) -> str:
    """The letters that may follow a figure in a column of this name."""
    if TENOR_NAME.search(str(cells.name)):
        return "".join(YEARS)
    return "KMBT" if VOLUME_NAME.search(str(cells.name)) else ""


def _digits(decimal: str) -> str:
    """The pattern of ASCII digits with this decimal mark, grouped in thousands or in lakhs."""
    thousands = "," if decimal == "." else "."
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}{GROUPING}]\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    return rf"(?:(?:\d+|{grouped}|{lakhs})(?:[{decimal}]\d*)?|[{decimal}]\d+)".replace(r"\d", "[0-9]")


def _cast(cells: pd.Series) -> pd.Series:
    return pd.Series(np.asarray(pa.array(cells).cast(pa.float64())), cells.index, copy=False)
