"""The quotes that are of no use whatever the forward is. Each gets a `reason`, which is empty while it is kept."""

import re

import numpy as np
import pandas as pd

from mlesuite.base.errors import DataError
from mlesuite.base.wording import listed, row_name
from mlesuite.models.options.quotes import DAYS_A_YEAR

CLOSED = 0.8
"""Where this share of a day's quotes has neither bid nor ask, the market was closed."""

LEAST_TRADES, LEAST_TRADED = 5, 0.1
"""The latest day of trading dates a chain if so many of its contracts traded then, and such a share of them."""

MINIMUM_TICKS = 5
"""Many options trade in steps of five cents."""

SHORTEST_INDEX = 3
"""A shorter root with a letter added is another company's, as CP is to C."""

FINEST_TICK = 1e-7
"""As a part of the strike. Prices from a model are hardly better than that."""


def leave_out(quotes: pd.DataFrame, which: pd.Series | np.ndarray, reason: str) -> None:
    """A quote keeps the first reason that it was given."""
    if (newly := np.asarray(which) & (quotes["reason"].to_numpy() == "")).any():
        quotes["reason"] = pd.Series(np.where(newly, reason, quotes["reason"].to_numpy()), quotes.index, object)


def kept(quotes: pd.DataFrame) -> pd.Series:
    return pd.Series(quotes["reason"].to_numpy() == "", quotes.index)


def screen(quotes: pd.DataFrame, date: pd.Timestamp | None, notes: list[str]) -> pd.DataFrame:
    """The quotes in order, each with its `reason`, `maturity`, `tick`, and the prices `low` and `high` that hold it."""
    quotes = quotes.assign(reason=pd.Series("", quotes.index, object), time=quotes["date"])
    _add_dates(quotes, date, notes)
    leave_out(quotes, quotes["expiry"].isna() | quotes["date"].isna(), "no date or expiry")
    leave_out(quotes, ~(quotes["strike"] > 0), "no strike")
    leave_out(quotes, quotes["side"] == 0, "neither call nor put")
    quotes["maturity"] = (quotes["expiry"] - quotes["date"]).dt.days / DAYS_A_YEAR
    leave_out(quotes, quotes["maturity"] <= 0, "expired")
    _add_prices(quotes, notes)
    _keep_one_root(quotes)

    keys = ["date", "expiry", "strike", "side"]
    quotes["spread"] = quotes["high"] - quotes["low"]
    order = [*keys, "time", "spread", "low"]
    quotes = quotes.sort_values(order, ascending=[name != "time" for name in order], ignore_index=True)
    leave_out(quotes, quotes.assign(kept=kept(quotes)).duplicated([*keys, "kept"]), "duplicate")
    quotes["tick"] = _tick(quotes[kept(quotes)])
    leave_out(quotes, _at_minimum_price(quotes), "minimum price")
    return quotes


def _add_dates(quotes: pd.DataFrame, date: pd.Timestamp | None, notes: list[str]) -> None:
    stated, traded = quotes["date"].dt.normalize(), quotes["last_trade"].dt.normalize()
    if date is not None and stated.nunique() > 1:
        if not (stated == date).any():
            raise DataError(
                f"The chain has no quotes of {row_name(date)}: its dates run from {row_name(stated.min())} to "
                f"{row_name(stated.max())}. Pass one of them as `date`, or none for a history."
            )
        leave_out(quotes, stated != date, "another date")
    elif date is not None:
        stated = pd.Series(date.as_unit("us"), quotes.index)
        if traded.max() > date + pd.Timedelta(days=1):  # the times may be those of another zone
            notes.append(f"Check the date: it is {row_name(date)}, and there are trades of {row_name(traded.max())}.")
    elif stated.isna().all():
        if (traded == traded.max()).sum() < max(LEAST_TRADES, LEAST_TRADED * len(quotes)):
            raise DataError('The chain does not say on which day it was quoted. Pass that, as in date="2024-03-01".')
        stated = pd.Series(traded.max(), quotes.index)
        notes.append(f"The chain states no date, so it has that of its latest trades, {row_name(traded.max())}.")
    quotes["date"] = stated
    quotes["old"] = traded < traded.where(traded <= stated).groupby(stated).transform("max")


def _add_prices(quotes: pd.DataFrame, notes: list[str]) -> None:
    """The bid and the ask, or on a day that has none, the `price` for both."""
    bid, ask, price = quotes["bid"], quotes["ask"], quotes["price"]
    unquoted = ~(bid > 0) & ~(ask > 0)
    closed = unquoted.groupby(quotes["date"]).transform("mean") >= CLOSED
    priced = (closed & bool(price.notna().any())) | (bid.isna() & ask.isna() & price.notna() & ~quotes["is_last_trade"])
    if (priced & bid.notna()).any():
        notes.append("Bids and asks are zero, as outside trading hours, so the prices are those of the day's trades.")
    untraded = quotes["old"] | (quotes["last_trade"].isna() & quotes["is_last_trade"] & (quotes["volume"] == 0))
    leave_out(quotes, priced & ~(price > 0), "no price")
    leave_out(quotes, priced & untraded, "stale")
    leave_out(quotes, ~priced & ~(bid > 0), "zero bid")
    leave_out(quotes, ~priced & ~(ask > 0), "no ask")
    leave_out(quotes, ~priced & (bid > ask), "crossed")
    quotes["low"], quotes["high"], quotes["priced"] = bid.mask(priced, price), ask.mask(priced, price), priced


def _at_minimum_price(quotes: pd.DataFrame) -> pd.Series:
    """Trades and settlements at the least price that the exchange allows, which only bounds an option's value.

    That is a day's lowest price, if it is a few ticks or if several calls or puts share it.
    """
    price = quotes["low"].where(quotes["priced"] & kept(quotes))
    is_lowest = price == price.groupby(quotes["date"]).transform("min")
    is_shared = is_lowest.groupby([quotes["date"], quotes["side"]]).transform("sum") > 1
    is_floor = is_lowest & (is_shared | (price <= MINIMUM_TICKS * quotes["tick"]))
    return is_lowest & is_floor.groupby(quotes["date"]).transform("any")


def _keep_one_root(quotes: pd.DataFrame) -> None:
    """Each expiry keeps one class of standard contracts, since the others have forwards of their own."""
    roots = sorted(set(quotes["root"].unique()) - {""})
    if len(roots) < 2:
        return
    plain = {root: root.strip("0123456789") for root in roots}
    leave_out(
        quotes, quotes["root"].isin([r for r in roots if r != plain[r] and plain[r] in roots]), "adjusted contract"
    )
    base = min(plain.values(), key=len)
    suffix = "(W|P|Q|PM)?" if len(base) >= SHORTEST_INDEX else ""
    if not all(re.fullmatch(re.escape(base) + suffix, name) for name in plain.values()):
        raise DataError(f"The chain holds options on several underlyings: {listed(roots)}. Pass one at a time.")
    # The plain root of an index settles in the morning. Whole days are exact for the others, so they count double.
    votes = kept(quotes) * np.where(quotes["root"] == base, 1, 2)
    counts = votes.groupby([quotes["date"], quotes["expiry"], quotes["root"]]).sum()
    chosen = counts.groupby(level=[0, 1]).idxmax().tolist()
    leave_out(quotes, ~pd.MultiIndex.from_frame(quotes[["date", "expiry", "root"]]).isin(chosen), "second root")


def _tick(quotes: pd.DataFrame) -> float:
    """The last digit of the prices. Round figures in a few quotes do not make it more than a cent or a basis point."""
    prices, level = quotes[["low", "high"]].to_numpy(), quotes["strike"].median()
    ticks = [tick for tick in 10.0 ** -np.arange(9) if FINEST_TICK * level < tick <= max(0.01, 1e-4 * level)]
    dividing = (tick for tick in ticks if np.mean(abs(prices / tick - np.round(prices / tick)) < 0.01) > 0.8)
    return next(dividing, FINEST_TICK * level)
