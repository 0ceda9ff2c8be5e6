"""`option_quotes`: from bids and asks to implied volatilities, forwards and weights."""

import warnings
from numbers import Real

import numpy as np
import pandas as pd

from mlesuite.base.errors import DataError, FitWarning
from mlesuite.base.wording import row_name
from mlesuite.models.options.chain import arbitrage, inversion
from mlesuite.models.options.chain.forwards import with_forwards
from mlesuite.models.options.chain.result import OptionQuotes, Record
from mlesuite.models.options.chain.screening import kept, leave_out, screen
from mlesuite.models.options.chain.tidy import days, tidy

HIGHEST_VOL, HIGHEST_DEVIATION, LEAST_VALUE = 5, 4.5, 1e-9
"""The limits of what the models price. The last is a time value as a part of the lesser of forward and strike."""

TRADE_SPREAD = 0.01
"""The spread in volatility that a price without a bid and an ask is taken to have."""

TRADE_NOISE = 0.1
"""The largest part of its time value by which such a price may be excused for having been set at another moment."""

PREMIUM_SLACK = 0.1
"""The part of its early exercise premium by which a quote may seem to offer an arbitrage, since that is approximate."""

EARLY_EXERCISE = (
    "Early exercise shows in the put-call parity, so these are American options. An estimate of its premium was taken "
    "out of the prices, and forwards, rates and volatilities are approximate."
)
CONTRADICTED = ("outside bounds", "breaks parity", "not monotone", "not convex")


def option_quotes(
    chain: object,
    date: object = None,
    spot: float | None = None,
    rate: float | None = None,
    dividend: float | None = None,
) -> OptionQuotes:
    """Turn an option chain into the quotes that `Heston`, `Bates` and `SABR` take.

    Forwards and discounts come from put-call parity. Out-of-the-money quotes are kept, and weighted by their
    spreads. Zero bids, and crossed, stale and arbitrage-violating quotes are left out and listed.

    Parameters
    ----------
    chain : DataFrame, path, or a list of them
        The columns `expiry` (a date), `strike`, `type` (call or put), and `bid` and `ask`, or `price`, in the units
        of the strike. CBOE's and Yahoo's layouts are read as they are.
    date : date or str, optional
        The day of the quotes, unless the chain states it. A chain of several dates gives a history.
    spot : float, optional
        The price of the underlying, unless the chain states it. Greeks need it, and so does a chain without parity.
    rate : float, optional
        A continuously compounded decimal for every expiry, in place of the rates that the parity implies.
    dividend : float, optional
        A continuous yield, as a decimal. It is used only where the parity gives no forward.

    Returns
    -------
    DataFrame
        A row for each quote that was kept: `date`, `expiry`, `maturity` (years, Actual/365), `strike`, `type`, the
        prices, `implied_vol` (Black's, a decimal), `forward`, `rate`, `weight`, and `spot` if it is known.
        Its `left_out` lists every other quote with the reason, and `forwards` has a row for each expiry.

    Warns
    -----
    FitWarning
        If early exercise shows in the parity.

    Examples
    --------
    >>> chain = pd.DataFrame({
    ...     "expiry": "2025-03-01",
    ...     "strike": [90, 100, 110] * 2,
    ...     "type": ["call"] * 3 + ["put"] * 3,
    ...     "bid": [14.09, 8.29, 4.47, 2.64, 6.45, 12.24],
    ...     "ask": [14.19, 8.39, 4.57, 2.74, 6.55, 12.34],
    ... })
    >>> quotes = ms.option_quotes(chain, "2024-03-01")
    >>> quotes[["strike", "type", "forward", "implied_vol"]].round({"forward": 1, "implied_vol": 2})
       strike  type  forward  implied_vol
    0    90.0   put    101.9         0.19
    1   100.0   put    101.9         0.19
    2   110.0  call    101.9         0.19
    >>> quotes.left_out["reason"].unique().tolist()
    ['in the money']
    """
    notes: list[str] = []
    quotes = screen(_with_market(tidy(chain), spot=spot, rate=rate, dividend=dividend), _day(date), notes)
    _require_some(quotes)
    usable = quotes[kept(quotes)]
    with np.errstate(all="ignore"):
        usable, is_american = with_forwards(usable.assign(smile=usable.groupby(["date", "expiry"]).ngroup()), notes)
        usable = _judged(usable, _has_both_sides(quotes)[usable.index])
    is_stale = usable["old"] & usable["reason"].isin(CONTRADICTED)
    quotes.loc[usable.index, "reason"] = usable["reason"].mask(is_stale, "stale")
    _require_some(quotes)
    if is_american:
        notes.append(EARLY_EXERCISE)
        warnings.warn(EARLY_EXERCISE, FitWarning, 2)
    return _result(quotes, usable, is_american, notes)


def _day(date: object) -> pd.Timestamp | None:
    if date is None:
        return None
    if pd.api.types.is_list_like(date) or pd.isna(day := days(pd.Series([date], name="date"))[0]):
        raise DataError(f"`date` must be one day, such as 2024-03-01, not {date!r:.60}.")
    return day.normalize()


def _with_market(quotes: pd.DataFrame, **given: float | None) -> pd.DataFrame:
    """The arguments take the place of the chain's own columns."""
    for name, value in given.items():
        if value is not None:
            if isinstance(value, bool) or not isinstance(value, Real) or not np.isfinite(value):
                raise DataError(f"`{name}` must be one number, not {value!r:.60}. If it varies, make it a column.")
            if name == "spot" and value <= 0:
                raise DataError(f"`spot` must be positive, not {value:g}.")
            quotes[name] = float(value)
        if name != "spot" and (largest := quotes[name].abs().max()) >= 1:
            raise DataError(f"`{name}` must be a decimal below 1, not {largest:g}. For 5%, write 0.05.")
    return quotes.assign(**{name: quotes[name].where(quotes[name] > 0) for name in ("spot", "forward")})


def _has_both_sides(quotes: pd.DataFrame) -> pd.Series:
    """By quote, whether its expiry lists both calls and puts, kept or not."""
    sides = quotes.groupby(["date", "expiry"])["side"]
    return (sides.transform("max") > 0) & (sides.transform("min") < 0)


def _judged(quotes: pd.DataFrame, has_both_sides: pd.Series) -> pd.DataFrame:
    """The quotes with their volatilities, and with the reasons that depend on the forward.

    From here on `low`, `mid` and `high` are no longer prices, but undiscounted time values.
    """
    side, strike, forward = (quotes[name].to_numpy() for name in ("side", "strike", "forward"))
    intrinsic, lesser = np.maximum(side * (forward - strike), 0), np.minimum(forward, strike)
    low, high = ((quotes[name] - quotes["premium"]) / quotes["discount"] - intrinsic for name in ("low", "high"))
    mid = (low + high) / 2
    noise = np.minimum(3 * quotes["noise"], TRADE_NOISE * mid.abs()).where(quotes["priced"], 0)
    slack = (quotes["tick"] / 2 + noise + quotes["premium"] * PREMIUM_SLACK) / quotes["discount"]
    deviation = inversion.implied_deviation(mid.to_numpy(), forward, strike)
    quotes = quotes.assign(low=low - slack, high=high + slack, mid=mid, deviation=deviation)
    quotes["implied_vol"] = deviation / np.sqrt(quotes["maturity"])
    quotes["vega"] = inversion.time_value(deviation, forward, strike)[1] * np.sqrt(quotes["maturity"])

    in_the_money = np.where(side > 0, strike < forward, strike >= forward) & has_both_sides
    leave_out(quotes, np.isnan(forward), "no forward")
    below_intrinsic = (quotes["high"] < 0) & (quotes["premium"] == 0)
    leave_out(quotes, below_intrinsic | (quotes["low"] > lesser), "outside bounds")
    leave_out(quotes, in_the_money, "in the money")
    priceable = (quotes["implied_vol"] <= HIGHEST_VOL) & (deviation <= HIGHEST_DEVIATION) & (mid > LEAST_VALUE * lesser)
    leave_out(quotes, ~priceable, "no volatility")
    if len(rest := quotes[kept(quotes)]):
        quotes.loc[rest.index[arbitrage.breaking_parity(rest)], "reason"] = "breaks parity"
        reasons = arbitrage.static_arbitrage(quotes[kept(quotes)])
        quotes.loc[reasons.index, "reason"] = reasons
    # Where a pair misses the parity and its other leg has passed, the fault is this one's.
    passed = kept(quotes).groupby([quotes["smile"], quotes["strike"]]).transform("any")
    at_fault = passed & (quotes["reason"] == "in the money") & (quotes["gap"].abs() > quotes["leeway"])
    quotes.loc[at_fault, "reason"] = "breaks parity"
    return quotes


def _weights(quotes: pd.DataFrame) -> pd.Series:
    """The inverse squares of the spreads in volatility. The tightest quarter of a smile count alike."""
    spread = np.maximum(quotes["spread"], quotes["tick"]) / (quotes["discount"] * quotes["vega"])
    spread = spread.mask(quotes["priced"], spread.clip(lower=TRADE_SPREAD))
    live = spread.where((quotes["spread"] > 0) | quotes["priced"])
    quartile = live.groupby(quotes["smile"]).transform("quantile", 0.25)
    floor = np.fmax(quartile, live.quantile(0.1)).fillna(TRADE_SPREAD)
    weight = 1 / np.maximum(spread, floor) ** 2
    return weight / np.exp(np.log(weight).mean())


def _tally(quotes: pd.DataFrame) -> str:
    counts = quotes.loc[~kept(quotes), "reason"].value_counts()
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items()) or "none"


def _require_some(quotes: pd.DataFrame) -> None:
    if not kept(quotes).any():
        expired = (quotes["reason"] == "expired").all()
        remedy = f"Is {row_name(quotes['date'].max())} the right date?" if expired else "It needs live bids and asks."
        raise DataError(f"No quote of the chain can be used. Left out: {_tally(quotes)}. {remedy}")


def _result(quotes: pd.DataFrame, usable: pd.DataFrame, is_american: bool, notes: list[str]) -> OptionQuotes:
    types = {1: "call", -1: "put"}
    prices = [] if usable["priced"].all() else ["bid", "ask"]
    if usable["priced"].any():
        prices.append("price")
    left_out = quotes[~kept(quotes)].assign(type=lambda rest: rest["side"].map(types)).reset_index(drop=True)
    roots = ["root"] if quotes["root"].nunique() > 1 else []
    shown = ["row", *roots, "date", "expiry", "strike", "type", *prices, "reason"]
    left_out = left_out[shown].astype({"reason": "str"})

    by_smile = usable.assign(quotes=kept(usable)).groupby(["date", "expiry"])
    forwards = by_smile[["maturity", "forward", "rate", "discount", "source"]].first().join(by_smile["quotes"].sum())
    forwards = forwards[forwards["forward"].notna()]

    rest = usable[kept(usable)]
    rest = rest.assign(type=rest["side"].map(types), weight=_weights(rest)).reset_index(drop=True)
    market = ["forward", "rate", *(["spot"] if rest["spot"].notna().all() else [])]
    result = OptionQuotes(
        rest[["date", "expiry", "maturity", "strike", "type", *prices, "implied_vol", *market, "weight"]]
    )
    result._record = Record(left_out, forwards if rest["date"].nunique() > 1 else forwards.droplevel(0), is_american)
    summary = f"Of the chain's {len(quotes):,} quotes, {len(rest):,} were kept. Left out: {_tally(quotes)}."
    result.attrs = {"notes": [summary, *notes]}
    return result
