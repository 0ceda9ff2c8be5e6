"""Frames of option quotes as checked data, and back.

The arrays keep the columns' names. A history's `date` holds codes, whose labels are `columns["date"]`. `type` is 1
for a call, -1 for a put, and 0 for anything else. `expiry` counts days from 1970. `columns["unused"]` names the
columns that played no part.
"""

from collections.abc import Hashable
from contextlib import nullcontext, suppress
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import mlesuite as ms
from mlesuite.base.dates.index import as_dates, as_timestamps, is_dated
from mlesuite.base.tables import to_pandas
from mlesuite.base.types import Array
from mlesuite.base.units import INSIST, require_decimals
from mlesuite.base.wording import row_name
from mlesuite.files.chain_names import is_chain
from mlesuite.inference.grouped import Grouped
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.common.columns import named_columns, plain_name

CONTRACT = ("maturity", "strike")
MARKET = ("forward", "spot", "rate", "dividend")
OPTIONAL = (*MARKET, "weight", "date", "expiry", "type")
RESULTS = ("implied_vol", "fitted", "error", "residual", "robust_weight", "outlier")
"""What `fit.quotes` has beside the contracts, so that it too can be priced."""

OF_A_CHAIN = ("bid", "ask", "price", "spot")
"""What `option_quotes` gives beside the columns that a calibration uses."""

DAYS_A_YEAR, EPOCH = 365, pd.Timestamp("1970-01-01")

SAME_MATURITY = 1e-9
"""In years: two ways of computing one maturity differ by less."""

TYPE_COLUMNS = ("type", "option_type", "optiontype", "cp_flag", "cp", "call_put", "put_call", "putcall", "right")
SIDES = dict.fromkeys(["call", "calls", "c", "ce"], 1.0) | dict.fromkeys(["put", "puts", "p", "pe"], -1.0)


def read_quotes(frame: object) -> ms.Data:
    """Quotes with their implied volatilities. Rows with a missing value are dropped."""
    frame = to_pandas(frame)
    if (
        isinstance(frame, pd.DataFrame)
        and is_chain(frame.columns.tolist())
        and "implied_vol" not in map(plain_name, frame)
    ):
        raise ms.DataError(
            "Column 'implied_vol' is missing: this is a chain of prices. Pass `ms.option_quotes(chain)`."
        )
    columns = _columns(frame, ("implied_vol", "strike"))
    if "maturity" not in columns:
        columns["maturity"] = _maturities(frame, columns)
    data = _gathered({"implied_vol": columns["implied_vol"], "maturity": columns["maturity"]} | columns)
    ms.require(data, data.y > 0, "implied_vol", "positive", "Drop those quotes.")
    unused, notes = _unused(frame, columns), getattr(frame, "attrs", {}).get("notes")
    notes = list(map(str, notes)) if isinstance(notes, list) and "expiry" in data else []  # those of `option_quotes`
    if odd := [label for label in unused if "expiry" not in data or plain_name(label) not in OF_A_CHAIN]:
        notes.append(f"Columns that the model does not use: {', '.join(map(repr, odd))}.")
    return replace(data, notes=(*data.notes, *notes), columns=data.columns | {"unused": tuple(map(plain_name, unused))})


def read_grid(frame: object, like: ms.Data | None = None) -> ms.Data:
    """Contracts to price, with ones for volatilities. The quotes `like` lend their dates and their market."""
    frame = to_pandas(frame)
    columns = _columns(frame, ("strike",))
    if "maturity" not in columns:
        columns["maturity"] = _maturities(frame, columns, like)
    if like is not None:
        columns.pop("weight", None)
    _refuse_unused(frame, columns, like)
    ones = pd.Series(1.0, columns["strike"].index)
    data = _gathered({"implied_vol": ones, "maturity": columns["maturity"]} | columns, like)
    if len(data) < len(ones):
        name, column = next((name, column) for name, column in columns.items() if column.isna().any())
        raise ms.DataError(
            f"Column {name!r} has no value at {row_name(column.isna().idxmax())}. Fill or drop that row."
        )
    return data


def as_frame(data: ms.Data) -> pd.DataFrame:
    """The columns that `read_quotes` takes."""
    names = [name for name in (*CONTRACT, *MARKET, "weight", "implied_vol") if name in data]
    frame = pd.DataFrame({name: data[name] for name in names}, data.index)
    if "type" in data:
        frame["type"] = pd.Series(data["type"]).map({1: "call", -1: "put"}).to_numpy()
    if "expiry" in data:
        frame.insert(0, "expiry", expiries(data))
    if "date" in data and "date" not in map(plain_name, data.index.names):
        frame.insert(0, "date", as_dates(pd.Index(data.columns["date"]), "date")[date_codes(data)])
    return frame


def expiries(data: ms.Data) -> pd.DatetimeIndex:
    return (EPOCH + pd.to_timedelta(data["expiry"], "D")).as_unit("us")


def term(data: ms.Data, row: int | np.integer) -> str:
    """A quote's expiry as the user gave it."""
    return (
        f"expiry {row_name(expiries(data)[int(row)])}" if "expiry" in data else f"maturity {data['maturity'][row]:.3g}"
    )


def forwards(data: ms.Data) -> Array:
    if "forward" in data:
        return data["forward"]
    return data["spot"] * np.exp((data["rate"] - data.arrays.get("dividend", 0)) * data["maturity"])


def spots(data: ms.Data) -> Array:
    """Those given, or else each date's forwards extrapolated to a maturity of zero."""
    if "spot" in data:
        return data["spot"]
    knots = one_per_smile(data)
    codes = date_codes(knots)
    implied = [_implied_spot(knots.rows(codes == code)) for code in range(codes.max() + 1)]
    return np.array(implied)[date_codes(data)]


def _implied_spot(knots: ms.Data) -> float:
    """From the nearest forward and the next that is twice as far, or the last."""
    maturity, forward = knots["maturity"], knots["forward"]
    if len(knots) == 1:
        return forward[0]
    far = min(int(np.searchsorted(maturity, 2 * maturity[0])), len(knots) - 1)
    return forward[0] * (forward[0] / forward[far]) ** (maturity[0] / (maturity[far] - maturity[0]))


def discounts(data: ms.Data) -> Array:
    """Ones, where the quotes have no rate."""
    return np.exp(-data.arrays.get("rate", 0) * data["maturity"])


def sides(data: ms.Data) -> Array:
    """1 for each call and -1 for each put."""
    if "type" not in data:
        return np.ones(len(data))
    ms.require(data, data["type"] != 0, "type", '"call" or "put"', "Correct or drop that row.")
    return data["type"]


def weights(data: ms.Data) -> Array:
    return data["weight"] if "weight" in data else np.ones(len(data))


def noise_unit(data: ms.Data) -> float:
    """The `noise` that gives a quote of typical weight, their geometric mean, an error of one."""
    return float(np.exp(np.log(weights(data)).mean() / 2))


def dates(data: ms.Data) -> tuple[str, ...]:
    """The labels of a history's dates, in order. One surface alone has none."""
    labels = data.columns.get("date", ())
    return labels if len(labels) > 1 else ()


def date_codes(data: ms.Data) -> NDArray[np.intp]:
    return data["date"].astype(int) if "date" in data else np.zeros(len(data), int)


def by_date(likelihood: Likelihood) -> Grouped:
    """In a history, a quote reads only its own date's entry of a dated parameter."""
    return Grouped(list(likelihood.layout.slices.values()), date_codes(likelihood.data))


def coded(column: pd.Series) -> tuple[pd.Series, tuple[str, ...]]:
    """Numbers for a column of dates, which follow the calendar, and the dates as text."""
    codes, found = pd.factorize(column)
    ranks, found = pd.factorize(as_dates(pd.Index(list(found), name="date"), "date"), sort=True)
    labels = tuple(row_name(date) if isinstance(date, pd.Timestamp) else str(date) for date in found)
    return pd.Series(np.append(ranks, np.nan)[codes], column.index, name="date"), labels


def smiles(data: ms.Data) -> NDArray[np.intp]:
    """A number for each quote, shared by those of one date and maturity, and rising with them."""
    return np.unique(date_codes(data) + 1j * data["maturity"], return_inverse=True)[1]


def one_per_smile(data: ms.Data) -> ms.Data:
    """The first quote of each date and maturity, in their order."""
    return data.rows(np.unique(smiles(data), return_index=True)[1])


def require_positive_prices(data: ms.Data, remedy: str, shift: float = 0.0) -> None:
    rule = f"above {-shift:g}" if shift else "positive"
    ms.require(data, data["strike"] + shift > 0, "strike", rule, remedy)
    ms.require(data, forwards(data) + shift > 0, "forward" if "forward" in data else "spot", rule, remedy)


def require_units(data: ms.Data, highest_vol: float) -> None:
    """Refuse evident percent, days or moneyness."""
    rule, below_one = "a decimal of at most {limit}", np.nextafter(1, 0)
    require_decimals(data, data.y, "implied_vol", rule, typical=0.6 * highest_vol, most=highest_vol)
    for name in "rate", "dividend":
        if name in data:
            require_decimals(data, abs(data[name]), name, "a decimal below 1", typical=below_one, most=below_one)
    strike, forward, maturity = data["strike"], forwards(data), data["maturity"]
    # Options on rates run for decades, but no others are quoted only at whole years and beyond ten.
    longest = 10 if np.median(forward) > 1 and not (maturity % 1).any() else 50
    remedy = f"If these are days, divide by 365, and if months, by 12, {INSIST}"
    ms.require(data, maturity <= longest, "maturity", f"at most {longest} years", remedy)
    # Levels below one are left alone, since a rate near zero can be far from all its strikes.
    if (forward > np.maximum(5 * abs(strike), 1)).all() or (strike > np.maximum(5 * abs(forward), 1)).all():
        raise ms.DataError(
            f"Column 'strike' runs from {strike.min():g} to {strike.max():g}, far from the forward of "
            f"{np.median(forward):g}. If it holds moneyness, convert it to the forward's units, {INSIST}"
        )


def _columns(frame: Any, required: tuple[str, ...]) -> dict[str, pd.Series]:
    columns = named_columns(frame, required, ("maturity", *MARKET, "weight", "date", "expiry"))
    index = columns["strike"].index
    if "expiry" in columns:  # beside a maturity it may be any label, such as "3M"
        expiry, needed = columns.pop("expiry"), "maturity" not in columns
        with nullcontext() if needed else suppress(ms.DataError):
            columns["expiry"] = _day_numbers(expiry)
    for level, name in enumerate(index.names):
        if plain_name(name) == "date":
            columns.setdefault("date", pd.Series(index.get_level_values(level), index))
    flags = [pd.Series(frame[label], index) for label in frame if plain_name(label) in TYPE_COLUMNS]
    for flag in flags:
        if (side := flag.map(plain_name).map(SIDES)).notna().any():  # or else it is another type, such as "european"
            return columns | {"type": side.astype(float).fillna(0).rename("type")}
    return columns


def _day_numbers(column: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(column)
    found = as_dates(pd.Index(distinct, name="date"), str(column.name))
    if (codes < 0).any() or not is_dated(found):
        raise ms.DataError(f"Column {column.name!r} must have a date in every row. For years, use 'maturity'.")
    days = (as_timestamps(found).tz_localize(None).normalize() - EPOCH).days
    return pd.Series(days.to_numpy(float)[codes], column.index, name=column.name)


def _maturities(frame: Any, columns: dict[str, pd.Series], like: ms.Data | None = None) -> pd.Series:
    """Years to each `expiry`, or else the one maturity of the quotes `like`.

    An expiry that those have keeps its maturity, whatever their day count. Otherwise it is Actual/365.
    """
    index = columns["strike"].index
    if "expiry" not in columns:
        if like is None or np.ptp(like["maturity"]):
            named_columns(frame, (*columns.keys() & {"implied_vol"}, *CONTRACT))  # which refuses it
        assert like is not None
        return pd.Series(like["maturity"][0], index, name="maturity")
    expiry = columns["expiry"].to_numpy()
    if "date" in columns:
        today = _day_numbers(columns["date"]).to_numpy()
    elif like is not None and "date" in like:
        today = _day_numbers(pd.Series(like.columns["date"][-1], index, name="date")).to_numpy()
    elif like is not None and "expiry" in like:
        today = np.round(like["expiry"][0] - DAYS_A_YEAR * like["maturity"][0])
    else:
        raise ms.DataError("Column 'expiry' needs the 'date' of the quotes. Add that, or give 'maturity' in years.")
    maturity = pd.Series((expiry - today) / DAYS_A_YEAR, index, name="maturity")
    if like is None or "expiry" not in like or dates(like):
        return maturity
    quoted = pd.Series(like["maturity"]).groupby(like["expiry"]).first().reindex(expiry).to_numpy()
    return maturity.where(np.isnan(quoted), quoted)


def _unused(frame: Any, columns: dict[str, pd.Series]) -> list[Hashable]:
    """The labels of the frame's columns that play no part. A forward leaves none to the spot and the dividend."""
    used = columns.keys() - ({"spot", "dividend"} if "forward" in columns else set())
    used |= set(TYPE_COLUMNS) if "type" in columns else set()
    return [label for label in frame if plain_name(label) not in used]


def _refuse_unused(frame: Any, columns: dict[str, pd.Series], like: ms.Data | None) -> None:
    """Refuse a column of a grid that would change nothing, unless it came with the quotes."""
    unused = _unused(frame, columns)
    if like is None and "implied_vol" in map(plain_name, unused):  # market quotes, lent to a simulation
        return
    excused = (*RESULTS, *like.columns.get("unused", ()), *({"weight"} & like.arrays.keys())) if like else ()
    for label in unused:
        if (name := plain_name(label)) in excused:
            continue
        if name in TYPE_COLUMNS:
            remedy = 'Each row must say "call" or "put".'
        elif name in MARKET:
            remedy = "The grid's 'forward' allows for it already. Drop one of the two."
        else:
            known = (*CONTRACT, *MARKET, "date", "expiry", "type")
            meant = "".join(f"Did you mean {match!r}? " for match in get_close_matches(name, known, 1))
            remedy = f"{meant}A grid takes {', '.join(map(repr, known))}. Rename or drop it."
        raise ms.DataError(f"Column {label!r} would have no effect. {remedy}")


def _gathered(columns: dict[str, pd.Series], like: ms.Data | None = None) -> ms.Data:
    labels: tuple[str, ...] = ()
    if "date" in columns and len(columns["date"]):
        columns["date"], labels = coded(columns["date"])
    data = ms.gather(columns, ordered=False)
    ms.require(data, data["maturity"] > 0, "maturity", "positive", "Drop the options that have expired.")
    ms.require(data, weights(data) > 0, "weight", "positive", "To leave a quote out, drop its row.")
    if labels:
        used, codes = np.unique(date_codes(data), return_inverse=True)
        data = _dated(data, codes, tuple(labels[code] for code in used))
    if like is not None:
        _require_usable_market(data, like)
        data = _with_market(_on_dates(data, like), like)
    if "forward" not in data and not ("spot" in data and "rate" in data):
        absent = "rate" if "spot" in data else "forward"
        raise ms.DataError(f"Column {absent!r} is missing: give each quote's 'forward', or its 'spot' and 'rate'.")
    return data


def _dated(data: ms.Data, codes: NDArray[np.intp], labels: tuple[str, ...]) -> ms.Data:
    return replace(data, arrays=data.arrays | {"date": codes.astype(float)}, columns=data.columns | {"date": labels})


def _on_dates(grid: ms.Data, like: ms.Data) -> ms.Data:
    """A grid with the codes that the fitted quotes gave to their dates."""
    if "date" not in grid and dates(like):
        raise ms.DataError("Column 'date' is missing: this fit has a surface for each date. Say which each row is for.")
    if "date" not in grid or ("date" not in like and not dates(grid)):
        return grid
    known = like.columns.get("date", ())
    codes = pd.Index(known).get_indexer(pd.Index(grid.columns["date"]))[date_codes(grid)]
    ms.require(grid, codes >= 0, "date", "a date that was fitted", "Price each date with a fit to its own quotes.")
    return _dated(grid, codes, known)


def _require_usable_market(grid: ms.Data, like: ms.Data) -> None:
    """Refuse a grid's rates in evident percent, and a dividend that could not move the forward."""
    for name in "rate", "dividend":
        if name in grid and np.max(abs(like.arrays.get(name, np.zeros(1)))) < 1:
            ms.require(grid, abs(grid[name]) < 1, name, "a decimal below 1", "It looks like percent: divide by 100.")
    if "dividend" in grid and "forward" in like and "forward" not in grid and "spot" not in grid:
        raise ms.DataError(
            "Column 'dividend' would have no effect: the quotes gave their 'forward', which allows for dividends. "
            "Add 'spot' and 'rate' to the grid, or give it a 'forward' of its own."
        )


def _implied_dividends(like: ms.Data) -> Array:
    """The yields that lead from the quotes' spot to their forwards."""
    if "spot" not in like and np.bincount(date_codes(one_per_smile(like))).min() == 1:
        raise ms.DataError(
            "Column 'spot' needs a 'dividend' beside it: the quotes gave one forward and no spot, which leaves the "
            "dividend yield unknown. Add it, or give the grid a 'forward'."
        )
    return like["rate"] - np.log(like["forward"] / spots(like)) / like["maturity"]


def _with_market(grid: ms.Data, like: ms.Data) -> ms.Data:
    """A grid with the market columns that it lacks, interpolated in maturity from the quotes of its date."""
    borrowed = ("rate", "dividend") if "forward" in grid or "spot" in grid else MARKET
    if "spot" in grid and "forward" not in grid and "dividend" not in grid and "forward" in like and "rate" in like:
        like = replace(like, arrays=like.arrays | {"dividend": _implied_dividends(like)})
    lacking = [name for name in borrowed if name in like and name not in grid]
    filled = {name: np.empty(len(grid)) for name in lacking}
    knots, grid_dates = one_per_smile(like), date_codes(grid)
    covered = np.ones(len(grid), bool)
    knot_dates = date_codes(knots)
    for code in np.unique(grid_dates):
        rows, own = grid_dates == code, knot_dates == code
        wanted, quoted = grid["maturity"][rows], knots["maturity"][own]
        for name, values in filled.items():
            values[rows] = np.interp(wanted, quoted, knots[name][own])
        if "forward" in filled and "spot" in like:  # which is the forward at a maturity of zero
            quoted = np.r_[0, quoted]
            filled["forward"][rows] = np.interp(wanted, quoted, np.r_[knots["spot"][own][0], knots["forward"][own]])
        covered[rows] = (quoted[0] - SAME_MATURITY <= wanted) & (wanted <= quoted[-1] + SAME_MATURITY)
    if "forward" in filled and (len(knots) == 1 or np.ptp(like["forward"]) > 0):  # not known to be flat
        remedy = "Beyond the quoted expiries, add a column 'forward'."
        ms.require(grid, covered, "maturity", "within those quoted", remedy)
    return replace(grid, arrays=grid.arrays | filled, columns=grid.columns | {name: (name,) for name in filled})
