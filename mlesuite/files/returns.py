"""`log_returns`: from prices to what the models take."""

import numpy as np
import pandas as pd

from mlesuite.base.dates.index import is_time, require_one_series, split_index
from mlesuite.base.dates.spacing import in_days, long_gaps
from mlesuite.base.errors import DataError
from mlesuite.base.tables import to_pandas, with_dates_as_index
from mlesuite.base.types import Array, DataLike
from mlesuite.base.wording import row_name, rows_in_words


def log_returns(prices: DataLike) -> pd.Series | pd.DataFrame:
    """Turn prices into log returns, in decimals.

    Each column, and each ticker of a long table, has the returns between its own prices. So a holiday, a halt or a late
    listing costs the others nothing. For rows that span the same days in every column, pass `prices.dropna()`.

    Parameters
    ----------
    prices : array_like
        Positive prices, in any date order: a series, a table with a column for each asset, or a long table with a
        ticker on each row.

    Returns
    -------
    pandas.Series or pandas.DataFrame
        `log(price / previous price)` in date order, labelled by the later date. Multiply by 100 for percent. A return
        across a gap of over 20 days, and of over 3.5 times the usual spacing, is missing. If anything was left out,
        `attrs["skipped"]` lists it.

    Examples
    --------
    >>> prices = pd.Series([100.0, 102.0, 99.0], pd.to_datetime(["2024-01-04", "2024-01-05", "2024-01-08"]))
    >>> ms.log_returns(prices).round(4)
    2024-01-05    0.0198
    2024-01-08   -0.0299
    dtype: float64
    """
    prices = to_pandas(prices)
    if not isinstance(prices, pd.Series | pd.DataFrame | dict) and np.ndim(prices) not in (1, 2):
        raise DataError(f"prices must be a series or a table, but have {np.ndim(prices)} dimensions.")
    if np.ndim(prices) == 1:
        series = pd.Series(prices)
        name = "prices" if series.name is None else series.name
        returns = table_returns(series.to_frame(name)).iloc[:, 0]
        returns.name = series.name
        return returns
    return table_returns(pd.DataFrame(prices))


def table_returns(prices: pd.DataFrame) -> pd.DataFrame:
    frame = with_dates_as_index(prices, "prices")
    dates, symbols = split_index(frame.index, "prices")
    if symbols is None:
        returns, skipped = _of_one_calendar(frame.set_axis(dates))
    else:
        returns, skipped = _by_symbol(frame, dates, symbols)
    if returns.empty:
        raise DataError("a return needs two dates with a price, and no column has them.")
    returns.attrs = {"skipped": skipped} if skipped else {}
    return returns


def _by_symbol(frame: pd.DataFrame, dates: pd.Index, symbols: pd.Index) -> tuple[pd.DataFrame, list[str]]:
    """A long table keeps its index, with each symbol's rows together."""
    parts, skipped = [], []
    codes, names = symbols.factorize()
    for symbol, (_, own) in zip(names, pd.Series(range(len(frame)), dates).groupby(codes)):
        require_one_series(f"prices of {symbol[0]}", own.index)
        returns, notes = _of_one_calendar(frame.iloc[own].set_axis(own.index))
        parts.append(returns.set_axis(frame.index[own[returns.index].to_numpy()]))
        skipped += [f"{', '.join(map(str, symbol))}: {note}" for note in notes]
    return pd.concat(parts), skipped


def _of_one_calendar(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    if is_time(frame.index):
        require_one_series("prices", frame.index)
        frame = frame.sort_index()
    days = in_days(frame.index)
    returns, has_row, skipped = np.full(frame.shape, np.nan), np.zeros(len(frame), bool), []
    for j, (name, column) in enumerate(frame.items()):
        values = checked_prices(name, column)
        (rows,) = np.nonzero(~np.isnan(values))
        gaps = long_gaps(days[rows])
        returns[rows[1:], j] = np.where(gaps, np.nan, np.log(values[rows[1:]] / values[rows[:-1]]))
        has_row[rows[1:]] = True
        if not len(rows):
            skipped.append(f"column {name!r} has no prices")
        elif gaps.any():
            start, end = (row_name(frame.index[rows[gaps.argmax() + side]]) for side in (0, 1))
            others = f", nor across {gaps.sum() - 1:,} more" if gaps.sum() > 1 else ""
            skipped.append(f"column {name!r}: no return across the gap from {start} to {end}{others}")
    if empty := frame.isna().all(axis=1).sum():
        skipped.append(f"{rows_in_words(empty)} without a price")
    return pd.DataFrame(returns, frame.index, frame.columns)[has_row], skipped


def checked_prices(name: object, column: pd.Series) -> Array:
    numbers = column if column.dtype.kind in "fiu" else pd.to_numeric(column.astype("str"), errors="coerce")
    values = numbers.to_numpy(float, na_value=np.nan)
    if len(wrong := np.flatnonzero(np.isnan(values) & column.notna().to_numpy())):
        raise DataError(
            f"column {name!r} holds {column.iloc[wrong[0]]!r} at {row_name(column.index[wrong[0]])}, and is not "
            "numeric. Select the columns of prices first."
        )
    if len(wrong := np.flatnonzero((values <= 0) | np.isinf(values))):
        raise DataError(
            f"column {name!r} is {values[wrong[0]]:g} at {row_name(column.index[wrong[0]])}, but a price must be "
            "positive and finite. If these are returns already, use them as they are; if it is a gap, make it NaN."
        )
    return values
