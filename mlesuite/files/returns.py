"""`log_returns`: from prices to what the models take."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mlesuite.base.data import row_name
from mlesuite.base.dates import as_dates, require_unique
from mlesuite.base.errors import DataError


def log_returns(prices: pd.Series | pd.DataFrame | ArrayLike) -> pd.Series | pd.DataFrame:
    """Log returns in decimals, each labelled by the later of its two dates.

    A date on which any column lacks a price is skipped for all columns, so that a row's returns span
    the same period. A list or an array gives a Series, or a DataFrame if it has two dimensions.
    """
    if np.ndim(prices) not in (1, 2):
        raise DataError(f"prices must be a series or a table, but have {np.ndim(prices)} dimensions.")
    if np.ndim(prices) == 1:
        series = pd.Series(prices)
        name = "prices" if series.name is None else series.name
        return log_returns(series.to_frame(name)).iloc[:, 0].rename(series.name)

    frame = _in_order(pd.DataFrame(prices))
    for name, column in frame.items():
        _check_prices(name, column.dropna().infer_objects())
    complete = frame.dropna().astype(float)
    if len(complete) < 2 or complete.empty:
        raise DataError(
            f"a return needs two dates with a price in every column, and there are {len(complete)}. "
            "Select the columns that you need first."
        )
    return np.log(complete / complete.shift()).iloc[1:]


def _in_order(frame: pd.DataFrame) -> pd.DataFrame:
    index = as_dates(frame.index) if len(frame) else frame.index
    if not isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        return frame
    require_unique("prices", index)
    return frame.set_axis(index).sort_index()


def _check_prices(name: object, prices: pd.Series) -> None:
    if prices.empty:
        raise DataError(f"column {name!r} has no prices.")
    if not pd.api.types.is_any_real_numeric_dtype(prices):
        raise DataError(
            f"column {name!r} holds {prices.iloc[0]!r} at {row_name(prices.index[0])}, and is not numeric. "
            "Select the columns of prices first."
        )
    wrong = prices[(prices <= 0) | np.isinf(prices)]
    if len(wrong):
        raise DataError(
            f"column {name!r} is {wrong.iloc[0]:g} at {row_name(wrong.index[0])}, but a price must be positive "
            "and finite. If these are returns already, use them as they are; if it is a gap, make it NaN."
        )
