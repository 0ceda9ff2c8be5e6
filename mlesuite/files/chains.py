"""A file of option quotes. Unlike other tables it needs its text: the contracts' symbols, types and expiries."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from mlesuite.base.dates.parsing import parse_dates
from mlesuite.base.dates.recognition import holds_dates, names_time
from mlesuite.base.errors import DataError
from mlesuite.files import chain_names
from mlesuite.files.cells import MISSING_MARKS
from mlesuite.files.columns import read_columns
from mlesuite.files.layout import Table
from mlesuite.files.numbers import holds_numbers
from mlesuite.files.options import Options

UNCHANGED = ("pc", "PC", "unch", "UNCH")
"""What exchanges write for a net change of zero."""

_TITLE_DATE = re.compile(r"\b([a-z]{3,9}\.? \d\d?,? \d{4}|\d\d? [a-z]{3,9},? \d{4}|\d{4}[-/年]\d\d?[-/月]\d\d?)", re.I)
_TITLE_MOMENT = re.compile(r"@ *\d\d?:|\bbid:? +\d", re.I)
_TITLE_SPOT = re.compile(r"(?:last: *)?(\d[\d,]*(?:\.\d+)?|\d+,\d+)", re.I)


def holds_options(table: Table) -> bool:
    with_expiries = chain_names.has_volatilities(table.names) and "expiry" in map(chain_names.role_of, table.names)
    return with_expiries or chain_names.is_chain(table.names)


def read_options(
    table: Table, options: Options, keep_empty: bool = False
) -> tuple[pd.DataFrame, Callable[[], dict[str, Any]]]:
    """As `read_columns`. Only the date of the quotes becomes the index, and CBOE's title gives that and the spot."""
    is_cboe, is_chain = chain_names.is_side_by_side(table.names), chain_names.is_chain(table.names)
    table = table._replace(names=chain_names.with_sides(table.names))
    roles = {name: chain_names.role_of(name) for name in table.names}
    text: list[str] = []
    dates: dict[str, pd.Series] = {}
    for at, name in enumerate(table.names):
        role = roles[name]
        if not isinstance(name, str) or not name or role == "date" or name in options.text:
            continue
        cells = table.cells[at].rename(name)
        cells = cells[~cells.isin(["", None, *MISSING_MARKS, *options.missing])]
        is_text, is_dates = not holds_numbers(cells), role in ("expiry", "last_trade")
        may_be_dates = role == "expiry" or (is_chain and (is_text or is_dates or names_time(name)))
        if len(cells) and may_be_dates and holds_dates(cells, "date" if is_dates else name):
            text.append(name)
            dates |= {name: cells} if is_dates else {}
        elif len(cells) and is_text and role in ("type", "symbol", "root", "expiry", "spot"):
            text.append(name)

    own_format = options.date_format if "date" in roles.values() or not dates else None
    wider = replace(
        options, text=[*options.text, *text], missing=[*options.missing, *UNCHANGED], date_format=own_format
    )
    frame, conventions = read_columns(table, wider, keep_empty)
    for name, cells in dates.items():
        try:
            frame[name] = _parsed(frame[name], cells, False if is_cboe and options.dayfirst is None else None, options)
        except DataError:  # it stays text, where a symbol or a maturity can stand in for it
            if is_chain and roles[name] == "expiry" and "symbol" not in roles.values():
                raise
    if is_cboe:
        _add_title(frame, table.titles)
    return frame, conventions


def _parsed(column: pd.Series, cells: pd.Series, dayfirst: bool | None, options: Options) -> pd.DatetimeIndex:
    """A column of the frame as dates. `cells` has the same text by line, for messages."""
    distinct = cells.drop_duplicates()
    dates = parse_dates(distinct, options.dayfirst if dayfirst is None else dayfirst, options.date_format)
    return pd.DatetimeIndex(pd.Series(dates, distinct).reindex(pd.Index(column)))


def _add_title(frame: pd.DataFrame, titles: tuple[tuple[str, ...], ...]) -> None:
    """One line has the date and the underlying's bid, and the one above it the underlying's name and last price."""
    lines = [(), *(cells for cells in titles if any(cells))]
    found_at = (at for at, cells in enumerate(lines) if _TITLE_MOMENT.search(" ".join(cells)))
    if (at := next(found_at, None)) is None:
        return
    underlying, moment = lines[at - 1], lines[at]
    if stated := _TITLE_DATE.search(" ".join(moment)):
        with suppress(DataError):
            day = pd.offsets.BDay().rollback(parse_dates(pd.Series([stated[1]]))[0])  # a weekend has Friday's quotes
            frame.index = pd.DatetimeIndex([day], name="date").repeat(len(frame))
    prices = [found[1] for cell in underlying[1:3] if (found := _TITLE_SPOT.fullmatch(cell))]
    # A lone comma is a decimal mark, unless it may separate thousands.
    if prices and "spot" not in frame and not re.fullmatch(r"\d{1,3},\d{3}", prices[0]):
        frame["spot"] = float(prices[0].replace(",", "" if "." in prices[0] or prices[0].count(",") > 1 else "."))
