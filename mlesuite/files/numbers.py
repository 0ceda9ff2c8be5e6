"""Columns of figures: decimal marks, thousands, percent signs and codes for missing values."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from ..base.errors import DataError
from .cells import CURRENCY, GROUPING, MINUS, NUMBER, SPACES, matches, refuse, thin

# Kenneth French's codes, which CRSP and others share.
MISSING_CODES = (-99.99, -999.0, -9999.0)
EXPONENTS = {"%": "e-2", "K": "e3", "M": "e6", "B": "e9", "T": "e12"}
YEARS = {"D": 1 / 365, "W": 7 / 365, "M": 1 / 12, "Y": 1.0}
# `3M` is three million shares or three months, so the column's name decides.
VOLUME_NAME = re.compile(r"^vol\.?$|volume|turnover|cap\b", re.IGNORECASE)
TENOR_NAME = re.compile(r"maturity|tenor|term|expiry", re.IGNORECASE)
SUFFIXED = r"[\d.,]+ ?[a-z]"


def holds_numbers(cells: pd.Series) -> bool:
    """Whether figures outnumber words. A word that repeats counts once, as it may mark missing values."""
    distinct = thin(cells).drop_duplicates()
    figures = matches(distinct, f"{NUMBER}|{SUFFIXED}" if _units(str(cells.name)) else NUMBER)
    return figures.mean() >= 0.5


def find_decimal(columns: list[pd.Series], separator: str | None) -> str:
    """The decimal mark of a file, from the figures that can be read in only one way."""
    for parts in ([thin(cells) for cells in columns], columns):
        cells = pd.concat(parts).str.replace(r"^\D*?([.,]?\d)|(\d)\D+$", r"\1\2", regex=True)
        point, comma = matches(cells, _unsigned(".")), matches(cells, _unsigned(","))
        if (point != comma).any():
            return "." if point.sum() >= comma.sum() else ","
    # Where semicolons or tabs part the cells, 1.234 is as likely to be a whole number.
    doubtful = r"\d[.,]\d" if separator in (";", "\t") else r"\d,\d"
    for cells in columns:
        refuse(
            cells[cells.str.contains(doubtful)],
            "may have a decimal mark or a thousands separator. Pass decimal='.' or decimal=','.",
        )
    return "."


def parse_numbers(cells: pd.Series, decimal: str) -> pd.Series:
    """Floats from cells, none of which is missing."""
    if decimal == "." or not cells.str.contains(".", regex=False).any():
        with suppress(pa.ArrowInvalid):
            plain = cells if decimal == "." else cells.str.replace(",", ".")
            _cast(plain.head(100))  # a cast that fails is slow on a whole column
            return _cast(plain)
    return _parse_formatted(cells, decimal)


def missing_codes(values: np.ndarray) -> list[float]:
    """The codes such as -99.99 that a column uses. They are data where it often gets half that low."""
    if np.fmin.reduce(values) > max(MISSING_CODES):
        return []
    others = values[~np.isin(values, MISSING_CODES) & ~np.isnan(values)]
    return [code for code in MISSING_CODES if code in values and 20 * np.sum(others < code / 2) <= len(others)]


def marked_values(marks: list[str], decimal: str) -> list[float]:
    """The numbers among the marks for a missing value, spelled as the file does or else as Python does."""
    values = []
    for mark in marks:
        for spelling in decimal, ".":
            with suppress(DataError):
                values.append(parse_numbers(pd.Series([mark], dtype="str"), spelling).item())
                break
    return values


def _parse_formatted(cells: pd.Series, decimal: str) -> pd.Series:
    """Figures as a spreadsheet shows them: `$1,234.50`, `(0.25)`, `1.5%`, `2.3M`."""
    units = _units(str(cells.name))
    text = cells
    if text.str.contains(f"{CURRENCY}|[{MINUS}()]|-$").any():
        text = text.str.replace(f"[{SPACES}]*(?:{CURRENCY})[{SPACES}]*", "", regex=True)
        text = text.str.replace(f"[{MINUS}]", "-", regex=True)
        text = text.str.replace(r"^\((.*)\)$|^(.*)-$", r"-\1\2", regex=True)
    valid = matches(text, rf"[-+]?(?:{_unsigned(decimal)}|inf|infinity)|[-+]?{_digits(decimal)} ?[%{units}]")
    refuse(
        cells[~valid],
        f"is not a number with decimal={decimal!r}. Correct it, pass it in missing=[...] "
        "if it marks a missing value, or name the column in text=[...].",
    )
    percent = text.str.endswith("%")
    if percent.any():
        bare = ~percent & text.str.contains("[1-9a-z]", case=False)
        odd = min(cells[bare], cells[percent], key=len)
        refuse(odd, "differs from the rest of the column in its % sign, so its unit is unclear.")
    text = text.str.replace("," if decimal == "." else ".", "").str.replace(decimal, ".")
    if text.str.contains(f"[{GROUPING}]").any():
        text = text.str.replace(f"[{GROUPING}]", "", regex=True)
    if TENOR_NAME.search(str(cells.name)) and not percent.any():
        text = text.str.upper()
        return _cast(text.str.rstrip(units)) * text.str[-1].map(YEARS).fillna(1.0)
    for suffix in "%" if percent.any() else units:
        text = text.str.upper().str.replace(suffix, EXPONENTS[suffix])
    return _cast(text)


def _units(name: str) -> str:
    """The letters that may follow a figure in a column of this name."""
    return "".join(YEARS) if TENOR_NAME.search(name) else "KMBT" if VOLUME_NAME.search(name) else ""


def _digits(decimal: str) -> str:
    """The pattern of digits with this decimal mark, grouped in thousands or in lakhs."""
    thousands = "," if decimal == "." else "."
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}{GROUPING}]\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    return rf"(?:(?:\d+|{grouped}|{lakhs})(?:[{decimal}]\d*)?|[{decimal}]\d+)"


def _unsigned(decimal: str) -> str:
    return rf"{_digits(decimal)}(?:e[-+]?\d+)?"


def _cast(cells: pd.Series) -> pd.Series:
    return pd.Series(np.asarray(pa.array(cells).cast(pa.float64())), cells.index)
