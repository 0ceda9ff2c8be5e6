"""A chain in any layout as one row for each quote, under fixed names.

`side` is 1 for a call, -1 for a put and 0 if unknown. What the chain does not state is missing.
"""

from collections.abc import Hashable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlesuite.base.dates.parsing import SERIAL, UnreadableCell, matches, parse_dates
from mlesuite.base.errors import DataError
from mlesuite.base.tables import to_pandas
from mlesuite.base.wording import listed
from mlesuite.files import chain_names
from mlesuite.files.cells import MISSING_MARKS
from mlesuite.files.numbers import holds_numbers, parse_numbers
from mlesuite.files.table import read_table
from mlesuite.models.options.quotes import SIDES

NUMBERS = ("strike", "bid", "ask", "price", "volume", "spot", "forward", "rate", "dividend")
DATES = ("date", "expiry", "last_trade")
LAST_TRADE_PRICES = ("lastprice", "lastsale", "last", "ltp")

_OCC = r"^(?:O:)?(?P<root>[A-Z0-9.^]{1,6}?) *(?P<year>\d\d)(?P<month>\d\d)(?P<day>\d\d)(?P<side>[CP])(?P<strike>\d{8})$"
_CBOE = r"\((?P<root>[A-Z]+\d?)(?P<year>\d\d)(?P<day>\d\d)(?P<month>[A-X])(?P<strike>\d+(?:\.\d+)?)(?:-\w+)?\)$"
_WHOLE_DAY = rf"\d{{8}}.*|{SERIAL}|.*?(?:\d+|[a-z]+)[^a-z\d]+[a-z\d]+[^a-z\d]+\d+.*|\d+[a-z]+\d+"


def tidy(chain: object) -> pd.DataFrame:
    """`chain` is a table, a path, several of them, or what yfinance's `option_chain` returns."""
    parts: Any = [chain]
    if isinstance(chain, list | tuple) and not all(isinstance(row, Mapping) and _is_row(row) for row in chain):
        parts = [getattr(chain, name) for name in ("calls", "puts") if hasattr(chain, name)] or chain
    return pd.concat([leg for part in parts for leg in _legs(_frame(part))], ignore_index=True)


def days(column: pd.Series, zone: str | None = None) -> pd.Series:
    """The times in a column of any type, by the clock of `zone` or their own. Each distinct value is parsed once."""
    codes, distinct = pd.factorize(column)
    if not isinstance(distinct, pd.DatetimeIndex):
        text = pd.Series(list(map(str, distinct)), dtype="str", name=column.name).str.strip()
        text = text[~text.isin(["", *MISSING_MARKS])]
        if len(vague := text[~matches(text, _WHOLE_DAY)]):
            raise DataError(f"`{column.name}` holds {vague.iloc[0]!r}, which is not a day. Write it as 2024-06-21.")
        try:
            parsed = parse_dates(text) if len(text) else pd.DatetimeIndex([])
        except UnreadableCell as error:
            raise DataError(f"In `{column.name}`, {error.problem} Write the dates as 2024-06-21.") from None
        distinct = pd.DatetimeIndex(pd.Series(parsed, text.index).reindex(range(len(distinct))))
    distinct = distinct.tz_convert(zone) if zone and distinct.tz else distinct
    times = np.append(distinct.tz_localize(None).as_unit("us").to_numpy(), np.datetime64("NaT", "us"))
    return pd.Series(times[codes], column.index)


def _is_row(record: Mapping) -> bool:
    return all(map(pd.api.types.is_scalar, record.values()))


def _frame(chain: object) -> pd.DataFrame:
    frame = read_table(chain) if isinstance(chain, str | PathLike) else to_pandas(chain)
    if isinstance(frame, Mapping | list | tuple):
        try:
            frame = pd.DataFrame(frame)
        except ValueError as error:
            raise DataError(f"The columns of the chain do not make a table: {error}.") from None
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"The chain must be a DataFrame or a file's path, not {type(frame).__name__!r}.")
    if frame.empty:
        raise DataError("The chain is empty.")
    return frame


def _legs(frame: pd.DataFrame) -> list[pd.DataFrame]:
    """The whole frame, or its calls and its puts where they lie side by side."""
    levels = [(name, frame.index.get_level_values(at)) for at, name in enumerate(frame.index.names) if name]
    own = zip(chain_names.with_sides(frame.columns.tolist()), (column for _, column in frame.items()))
    named = [(chain_names.split_name(label), pd.Series(values.array, name=label)) for label, values in (*own, *levels)]
    sides = sorted({side for (_, side), _ in named} - {0}, reverse=True) or [0]
    rows = pd.RangeIndex(len(frame)) if levels or not frame.index.is_unique else frame.index.to_flat_index()
    legs = [{spelling: column for (spelling, own), column in named[::-1] if own in (0, side)} for side in sides]
    return [_quotes(leg, side, frame.columns.tolist()).assign(row=rows) for leg, side in zip(legs, sides)]


def _quotes(columns: dict[str, pd.Series], side: int, labels: Sequence[Hashable]) -> pd.DataFrame:
    by_role: dict[str, list[pd.Series]] = {}
    for spelling, role in chain_names.ROLES.items():
        if spelling in columns:
            by_role.setdefault(role, []).append(columns[spelling])
    found: dict[str, Any] = next(filter(None, map(_from_symbols, by_role.get("symbol", []))), {})
    for role in NUMBERS:
        given = [column for column in by_role.get(role, []) if role != "spot" or _holds_numbers(column)]
        if given:
            found[role] = _numbers(given[0])
    if "expiry" in by_role and ("expiry" not in found or found["expiry"].hasnans):
        found["expiry"] = days(by_role["expiry"][0]).dt.normalize()
    for role in {"date", "last_trade"} & by_role.keys():
        found[role] = days(by_role[role][0], "America/New_York" if role == "last_trade" and "root" in found else None)
    stated_sides = [sides for sides in map(_sides, by_role.get("type", [])) if sides.any()]
    if side or stated_sides:
        found["side"] = side or stated_sides[0]
    if "root" not in found:
        names = [*by_role.get("root", []), *by_role.get("symbol", []), *by_role.get("spot", [])]
        tickers = [name for name in names if not _holds_numbers(name) and 4 * name.nunique() <= len(name)]
        found["root"] = tickers[0].astype("str").str.strip().str.upper() if tickers else ""
    _require_columns(found, labels)

    quotes = pd.DataFrame(found)
    absent = {name: np.datetime64("NaT", "us") if name in DATES else np.nan for name in (*NUMBERS, *DATES)}
    is_last_trade = "price" in by_role and chain_names.split_name(by_role["price"][0].name)[0] in LAST_TRADE_PRICES
    quotes = quotes.assign(**{name: value for name, value in absent.items() if name not in found})
    return quotes.assign(root=quotes["root"].fillna(""), is_last_trade=is_last_trade)


def _require_columns(found: Mapping[str, object], labels: Sequence[Hashable]) -> None:
    needed = {"expiry": "expiry", "strike": "strike", "type": "side"}
    if "price" not in found:
        needed |= {"bid": "bid", "ask": "ask"}
    for name, key in needed.items():
        if key not in found:
            raise DataError(
                f"Column {name!r} is missing: a chain needs 'expiry', 'strike', 'type' (call or put), and 'bid' and "
                f"'ask', or 'price'. It has {listed(list(map(repr, labels)), 20)}. Add or rename it."
            )


def _from_symbols(column: pd.Series) -> dict[str, pd.Series]:
    """The contract that each symbol names: OCC's `SPXW240621C05000000`, or CBOE's older `(SPXW2421F5000-E)`."""
    text = column.astype("str").str.strip().str.upper()
    pattern = next((p for p in (_OCC, _CBOE) if _parts(text.dropna().head(50), p)["root"].notna().mean() > 0.5), None)
    if pattern is None:
        return {}
    parts = _parts(text, pattern)
    strike, year, day = (parts[name].astype(float) for name in ("strike", "year", "day"))
    if pattern == _OCC:
        strike, month, side = strike / 1000, parts["month"].astype(float), parts["side"].map({"C": 1.0, "P": -1.0})
    else:  # A to L are the months of calls, and M to X those of puts
        letter = parts["month"].map({chr(ord("A") + at): float(at) for at in range(24)})
        month, side = letter % 12 + 1, (11.5 - letter).apply(np.sign)
    codes, distinct = pd.factorize((2000 + year) * 10_000 + month * 100 + day, use_na_sentinel=False)
    expiry = pd.to_datetime([f"{number:.0f}" for number in distinct], format="%Y%m%d", errors="coerce").as_unit("us")
    return {"root": parts["root"], "expiry": pd.Series(expiry[codes]), "strike": strike, "side": side.fillna(0.0)}


def _parts(text: pd.Series, pattern: str) -> pd.DataFrame:
    """As `str.extract`, which loops in Python."""
    found = pc.extract_regex(pa.array(text, pa.large_string()), pattern)
    return pd.DataFrame({field.name: part.to_pandas() for field, part in zip(found.type, found.flatten())})


def _sides(column: pd.Series) -> pd.Series:
    return column.astype("str").str.strip(" .").str.lower().map(SIDES).astype(float).fillna(0.0)


def _holds_numbers(column: pd.Series) -> bool:
    return column.dtype.kind in "fiu" or holds_numbers(column.dropna().astype("str"))


def _numbers(column: pd.Series) -> pd.Series:
    if column.dtype.kind not in "fiu":
        text = column.dropna().astype("str").str.strip()
        try:
            column = parse_numbers(text[~text.isin(["", *MISSING_MARKS])], ".").reindex(column.index)
        except UnreadableCell as error:
            raise DataError(
                f"Column {column.name!r} holds {column[error.row]!r} at row {error.row}, which is not a number. "
                "Correct it, or drop that row."
            ) from None
    values = column.to_numpy(float, na_value=np.nan)
    return pd.Series(np.where(np.isfinite(values), values, np.nan))
