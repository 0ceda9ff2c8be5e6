"""`range_variance`: each period's variance from its open, high, low and close."""

from typing import Literal

import numpy as np
import pandas as pd

from mlesuite.base.dates.index import is_time, require_one_series, split_index
from mlesuite.base.dates.spacing import in_days, long_gaps
from mlesuite.base.errors import DataError
from mlesuite.base.options import require_count, require_option
from mlesuite.base.tables import to_pandas, with_dates_as_index
from mlesuite.base.types import DataLike
from mlesuite.base.wording import row_name, rows_in_words
from mlesuite.files.returns import checked_prices

METHODS = "parkinson", "garman_klass", "rogers_satchell", "yang_zhang"

ROUNDED = 1e-6
"""How far a log price may lie outside its bar, as adjusted prices in single precision do."""


def range_variance(
    bars: DataLike,
    method: Literal["parkinson", "garman_klass", "rogers_satchell", "yang_zhang"] = "parkinson",
    *,
    overnight: bool = False,
    window: int = 1,
) -> pd.Series:
    """Estimate the variance of each period's log return from its open, high, low and close.

    Parameters
    ----------
    bars : pandas.DataFrame or table-like
        One asset's prices, in the columns `open`, `high`, `low` and `close`, in any letter case. Parkinson's estimator
        needs only the high and the low, unless `overnight` is true.
    method : {"parkinson", "garman_klass", "rogers_satchell", "yang_zhang"}, default "parkinson"
        The estimator. The first two assume no drift. Yang and Zhang's needs a `window` of at least 2, and always
        includes the night.
    overnight : bool, default False
        Whether to add the squared gap from the last close. By default the estimate is of the trading hours.
    window : int, default 1
        The number of bars to average over, up to each date.

    Returns
    -------
    pandas.Series
        The variance of one period, in squared decimals. Multiply by 10,000 to match returns in percent. Bars that lack
        a price are left out, and counted in `attrs["skipped"]`.

    Examples
    --------
    >>> from arch.data import sp500
    >>> (1e4 * ms.range_variance(sp500.load(), "garman_klass")).tail(2).round(2)
    Date
    2018-12-28    1.70
    2018-12-31    0.52
    Name: garman_klass, dtype: float64
    """
    require_option("method", method, METHODS)
    require_option("overnight", overnight, (True, False))
    require_count("window", window, 2 if method == "yang_zhang" else 1)
    is_range_alone = method == "parkinson" and not overnight
    every = _log_bars(bars, ["high", "low"] if is_range_alone else ["open", "high", "low", "close"])
    logs = every.dropna()
    if len(logs) < (needed := window + (overnight or method == "yang_zhang")):
        raise DataError(f"Too few rows: this estimate needs {needed:,} bar(s) with every price, not {len(logs):,}.")

    variance = _within_bars(logs, method)
    if method == "yang_zhang":
        k, body = 0.34 / (1.34 + (window + 1) / (window - 1)), logs["close"] - logs["open"]
        variance = (1 - k) * variance.rolling(window).mean() + k * body.rolling(window).var()
        variance += _gaps(logs).rolling(window).var()
    else:
        variance = variance + _gaps(logs) ** 2 if overnight else variance
        variance = variance.rolling(window).mean() if window > 1 else variance
    variance = variance.iloc[needed - 1 :].clip(lower=0).rename(method)
    lacking = len(every) - len(logs)
    variance.attrs = {"skipped": [f"{rows_in_words(lacking)} without every price"]} if lacking else {}
    return variance


def _within_bars(logs: pd.DataFrame, method: str) -> pd.Series:
    high, low = logs["high"], logs["low"]
    if method == "parkinson":
        return (high - low) ** 2 / (4 * np.log(2))
    first, last = logs["open"], logs["close"]
    if method == "garman_klass":
        return (high - low) ** 2 / 2 - (2 * np.log(2) - 1) * (last - first) ** 2
    return (high - last) * (high - first) + (low - last) * (low - first)


def _gaps(logs: pd.DataFrame) -> pd.Series:
    """From each close to the next open. Like a return, it is missing across a long halt."""
    return (logs["open"] - logs["close"].shift()).mask(np.r_[False, long_gaps(in_days(logs.index))])


def _log_bars(bars: DataLike, names: list[str]) -> pd.DataFrame:
    """The logs of these columns, in date order."""
    frame = to_pandas(bars)
    if not isinstance(frame, pd.DataFrame | dict):
        raise DataError(f"`bars` must be a table with the columns {', '.join(names)}, not {type(frame).__name__!r}.")
    frame = with_dates_as_index(pd.DataFrame(frame), "bars")
    dates, symbols = split_index(frame.index, "bars")
    if symbols is not None or is_time(dates):
        require_one_series("bars", dates, symbols)
    frame = frame.set_axis(dates).sort_index() if is_time(dates) else frame
    labels = [[str(part).strip().lower() for part in np.atleast_1d(label)] for label in frame.columns]
    logs = pd.DataFrame(index=frame.index)
    for name in names:
        if len(found := [j for j, parts in enumerate(labels) if name in parts]) != 1:
            present = ", ".join(map(repr, frame.columns[:12]))
            raise DataError(f"`bars` needs one column named {name!r}, of one asset, and has {len(found)} in {present}.")
        logs[name] = np.log(checked_prices(frame.columns[found[0]], frame.iloc[:, found[0]]))
    is_outside = (logs.max(axis=1) > logs["high"] + ROUNDED) | (logs.min(axis=1) < logs["low"] - ROUNDED)
    if is_outside.any():
        raise DataError(
            f"The bar at {row_name(is_outside.idxmax())} has a price above its high or below its low "
            f"({rows_in_words(is_outside.sum())} in all). Adjust all its prices alike, or correct them."
        )
    return logs
