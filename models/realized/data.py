"""Returns and their realised measure, from two series or from one table of both."""

from dataclasses import replace

import numpy as np
import pandas as pd

import mlesuite as ms
from mlesuite.base.tables import is_table, to_pandas, with_dates_as_index
from mlesuite.base.types import DataLike

POSITIVE = (
    "The model takes its log, so pass the variance itself. Drop a day on which the price did not move, "
    "or give it a floor, such as the square of a tick's return."
)


def returns_and_measure(returns: DataLike, realized: DataLike) -> ms.Data:
    """The measure is a table of one column. Of several, it is the one with the name of the returns."""
    returns, realized = to_pandas(returns), to_pandas(realized)
    if realized is None:
        returns, realized = _two_columns(returns)
    elif isinstance(realized, pd.DataFrame) and getattr(returns, "name", None) in realized.columns:
        realized = with_dates_as_index(realized, "realized")[returns.name]
    data = ms.gather({"y": returns, "realized": realized}, missing="refuse")
    ms.require(data, data["realized"] > 0, data.columns["realized"][0], "a positive realised measure", POSITIVE)
    return replace(data, arrays=data.arrays | {"realized": data["realized"][:, None].copy()})


def _two_columns(given: DataLike) -> tuple[pd.Series, pd.Series]:
    table = with_dates_as_index(pd.DataFrame(given), "returns") if is_table(given) else pd.DataFrame()
    if {"returns", "realized"} <= set(table):
        return table["returns"], table["realized"]
    if table.shape[1] != 2:
        raise ms.DataError(
            "This model needs a realised measure of each period's variance. Pass it as `realized`, or pass one "
            "table of two columns, the returns first. `ms.realized_variance` and `ms.range_variance` make one."
        )
    return table.iloc[:, 0], table.iloc[:, 1]


def check_measure(data: ms.Data) -> None:
    if not np.ptp(data["realized"]):
        raise ms.DataError(f"Column {data.columns['realized'][0]!r} is constant, so it measures no variance.")
