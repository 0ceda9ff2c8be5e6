"""`realized_variance`: each day's variance from its intraday prices."""

from datetime import timedelta

import numpy as np
import pandas as pd

from mlesuite.base.dates.index import as_timestamps, is_dated, require_one_series, split_index
from mlesuite.base.dates.spacing import in_days, long_gaps
from mlesuite.base.errors import DataError
from mlesuite.base.options import require_option
from mlesuite.base.tables import to_pandas, with_dates_as_index
from mlesuite.base.types import DataLike
from mlesuite.files.returns import checked_prices


def realized_variance(
    prices: DataLike, every: str | timedelta | None = "5min", *, overnight: bool = False
) -> pd.Series | pd.DataFrame:
    """Compute each day's realised variance: the sum of its squared intraday log returns.

    A day is a calendar date in the time zone of the labels. Nothing corrects for the bounce between bid and ask.

    Parameters
    ----------
    prices : pandas.Series, pandas.DataFrame or table-like
        Prices labelled by time, with a column for each asset. They may be irregular, out of order or share a time.
    every : str, datetime.timedelta or None, default "5min"
        The sampling interval. Returns run from a day's first price through the last at or before each multiple of it on
        the clock. None uses every price.
    overnight : bool, default False
        Whether to add the squared return from the last price of the day before.

    Returns
    -------
    pandas.Series or pandas.DataFrame
        The variance by `date`, in squared decimals. Multiply by 10,000 to match returns in percent. Days with only one
        price are left out, and counted in `attrs["skipped"]`.

    Examples
    --------
    >>> prices = pd.Series([100.0, 100.5, 99.8, 100.2], pd.date_range("2024-01-05 09:30", periods=4, freq="5min"))
    >>> (1e4 * ms.realized_variance(prices)).round(3)
    date
    2024-01-05    0.897
    Name: realized, dtype: float64
    """
    require_option("overnight", overnight, (True, False))
    step, prices = _step(every), to_pandas(prices)
    if not isinstance(prices, pd.Series | pd.DataFrame):
        raise DataError(
            f"`prices` must be a series or a table that is labelled by time, not {type(prices).__name__!r}."
        )
    frame = prices.to_frame("prices") if isinstance(prices, pd.Series) else with_dates_as_index(prices, "prices")
    times, symbols = split_index(frame.index, "prices")
    if not is_dated(times):
        raise DataError("`prices` has no times. Give it an index or a column of dates with the time of day.")
    require_one_series("prices", times.unique(), symbols)  # trades may share a time
    frame = frame.set_axis(as_timestamps(times)).sort_index(kind="stable")

    columns, skipped = [], []
    for name, column in frame.items():
        logs = pd.Series(np.log(checked_prices(name, column)), frame.index).dropna()
        columns.append(_by_day(name, logs, step, overnight))
        if lone := pd.DatetimeIndex(logs.index).tz_localize(None).normalize().value_counts().eq(1).sum():
            skipped.append(f"column {name!r}: {lone:,} day(s) with only one price")
    table = pd.concat(columns, axis=1, sort=True).set_axis(frame.columns, axis=1).rename_axis("date")
    found = table.iloc[:, 0].rename("realized") if isinstance(prices, pd.Series) else table
    found.attrs = {"skipped": skipped} if skipped else {}
    return found


def _step(every: str | timedelta | None) -> pd.Timedelta | None:
    if every is None:
        return None
    try:
        step = pd.Timedelta(every if isinstance(every, str | timedelta | np.timedelta64) else "unreadable")
    except ValueError:
        step = pd.Timedelta(0)
    if not pd.Timedelta("1ms") <= step <= pd.Timedelta("1D"):
        raise ValueError(f'`every` must be a length of time of at most a day, such as "5min", or None, not {every!r}.')
    return step


def _by_day(name: object, logs: pd.Series, step: pd.Timedelta | None, overnight: bool) -> pd.Series:
    """From one asset's log prices in time order."""
    clock = pd.DatetimeIndex(logs.index).tz_localize(None)
    days = clock.normalize()
    if days.is_unique:
        raise DataError(
            f"Column {name!r} has no day with two prices, so they are not intraday. For daily bars, use "
            "`ms.range_variance`."
        )
    is_kept = days.duplicated(keep=False)
    if step is not None:
        intervals = np.asarray(-(-(clock - days) // step))
        is_kept &= ~days.duplicated() | ~days.duplicated(keep="last") | np.r_[np.diff(intervals) != 0, True]
    days, squares = days[is_kept], np.diff(logs.to_numpy()[is_kept], prepend=np.nan) ** 2
    opens = ~days.duplicated()
    variance = pd.Series(np.where(opens, 0.0, squares), days).groupby(level=0).sum()
    if not overnight:
        return variance
    return (variance + squares[opens]).iloc[1:].mask(long_gaps(in_days(variance.index)))
