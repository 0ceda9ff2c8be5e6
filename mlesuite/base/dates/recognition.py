"""Which columns of text hold the date, and which the symbol. The rules are the same for files and frames."""

import re
from collections.abc import Hashable, Mapping

import pandas as pd

from mlesuite.base.dates import parsing
from mlesuite.base.dates.parsing import CLOCK, DATE, SERIAL, YEAR_MONTH, YEAR_MONTH_DAY, matches, refuse

_DATE_NAME = re.compile(
    r"(\w*[ _.])?(data|trade|obs|quote|price)?(date|datum|fecha|timestamp)s?([ _]?time)?([ _.]\w+| ?\(.*\))?"
    r"|time[ _]?(stamp|period)|day|week|month|quarter|year|period|caldt|(dt)?yyyy-?(mm)?-?(dd)?|日期|日付|날짜|дата"
)
_TIME_NAME = re.compile(
    r"(\w*[ _.]|open|close|unix)?(time|epoch)([ _.]\w+| ?\(.*\))?|(\w*_)?ts|ts_(event|utc|ms)|t|dt|unix|时间"
)
_CONTRACT_NAME = re.compile("expir|maturity|settle|delivery")
_SYMBOL_NAME = re.compile("(ticker|symbol|permno|gvkey|secid)s?")
_TEXT_SYMBOL_NAME = re.compile(r"(tic|sym|ric|isin|cusip|instrument|security|asset|stock|(\w+_)?code)s?")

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


def names_symbols(name: Hashable) -> bool:
    """Whether a name leaves no doubt that its column says which security each row is of, even in numbers."""
    return bool(_SYMBOL_NAME.fullmatch(_plain(name)))


def holds_symbols(column: pd.Series | pd.Index) -> bool:
    is_text = column.dtype.kind == "O"
    return names_symbols(column.name) or (is_text and bool(_TEXT_SYMBOL_NAME.fullmatch(_plain(column.name))))


def sampled(cells: pd.Series) -> pd.Series:
    return cells.iloc[:: len(cells) // SAMPLE + 1]


def holds_dates(cells: pd.Series, name: Hashable, labels_rows: bool = False) -> bool:
    """Whether a column of text holds dates. The less a bare number looks like one, the more its name must say."""
    sample, spellings = sampled(cells), [DATE]
    if names_time(name) or labels_rows:
        spellings += [YEAR_MONTH_DAY, YEAR_MONTH]
    if names_dates(name) or labels_rows:
        spellings += [parsing.YEAR]
    if names_dates(name):
        spellings += [SERIAL]
    if names_time(name):
        spellings += [parsing.UNIX_TIME]
    if matches(sample, rf"(?:{'|'.join(spellings)})(?:[.,]0+)?").mean() > 0.5:
        return True
    if not matches(sample, r"\d{6,19}").all() or sample.nunique() < 2:
        return False
    # Hardly any other numbers are all valid dates, or all Unix times of this century that fall on whole minutes.
    # It takes a few rows to rule out chance: one number in 60 is a whole minute, and one in 8 ends like a month.
    if matches(sample, YEAR_MONTH_DAY).all() or (len(sample) > 2 and matches(sample, YEAR_MONTH).all()):
        return True
    if not matches(sample, r"1\d{9}(?:\d{3})*").all():
        return False
    return labels_rows or (len(sample) > 5 and all(sample.str.slice(0, 10).astype(int) % 60 == 0))


def find_date[K](columns: Mapping[K, pd.Series], row_labels: K | None = None) -> K | None:
    """The key of the column that dates the rows, among columns of text that bear their names.

    A contract's date, such as an expiry, comes last, and counts only if each row has its own.
    """

    def is_contract_date(key: K) -> bool:
        return bool(_CONTRACT_NAME.search(_plain(columns[key].name)))

    def rank(key: K) -> tuple[bool, ...]:
        name = _plain(columns[key].name)
        return is_contract_date(key), name != "date", not names_dates(name), not names_time(name)

    for key in sorted(columns, key=rank):
        cells = columns[key]
        if holds_dates(cells, cells.name, key == row_labels) and (not is_contract_date(key) or cells.is_unique):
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
        sample, in_digits = sampled(cells), _plain(cells.name) in ("time", "hour") and not date.is_unique
        is_clock = matches(sample, CLOCK).mean() > 0.5 or (in_digits and matches(sample, parsing.DIGITS_CLOCK).all())
        if is_clock and ":" not in date.iloc[0]:
            return parts | {key: " "}
    return parts


def joined[K](date: pd.Series, others: Mapping[K, pd.Series], parts: Mapping[K, str]) -> pd.Series:
    """The text of each row's date, with the parts that `find_date_parts` found."""
    text = date
    for key, joint in parts.items():
        text = text + joint + others[key]
    return pd.Series(text, name=date.name)


def require_no_unread_time(cells: pd.Series, labels_rows: bool) -> None:
    """Refuse a column that looks like time, in a table without dates, unless it shows the rows to be in order."""
    if names_dates(cells.name) and not holds_dates(cells, None):
        unread = cells[cells.str.contains(r"\d") & ~matches(cells, r"[-+]?[\d.,]+")]
        refuse(unread, "is not a known date.", "Pass date_format=.")
    if labels_rows and matches(cells, SERIAL).all():
        refuse(cells, "may be a spreadsheet's date.", "Give the column a name: Date, if it is one.")
    if names_time(cells.name) and matches(cells, rf"{CLOCK}|[\d.]+").all():
        steps = pd.to_numeric(cells.str.replace(":", ""), errors="coerce").diff()
        if (steps < 0).sum() > (steps > 0).sum():
            refuse(cells, "begins a time that runs backwards, and is no known date.", "Pass date_format=.")


def require_one_calendar[K](date: pd.Series, later: Mapping[K, pd.Series]) -> None:
    """Refuse series side by side, each after dates of its own. A bar's closing time is no such date."""
    for cells in later.values():
        closes_bar = re.search("close|end", _plain(cells.name))
        if len(cells) > 1 and not closes_bar and holds_dates(cells, cells.name) and cells.is_unique:
            refuse(
                cells[cells != date.reindex(cells.index)],
                "differs from the row's first date, so each series may have its own dates.",
                "Save each with its dates as a file of its own, or name this column in text= to keep it.",
            )
