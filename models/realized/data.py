"""Returns and their realised measure, from two series or from one table of both."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import mlesuite as ms
from mlesuite.base.tables import is_table, to_pandas, with_dates_as_index
from mlesuite.base.types import DataLike
from mlesuite.base.units import INSIST

POSITIVE = (
    "The model takes its log, so pass the variance itself. Drop a day on which the price did not move, "
    "or give it a floor, such as the square of a tick's return."
)


OTHER_UNITS = 1000
"""The factor between a measure and its last month's that is taken for a change of units. Percent gives 10,000."""

MONTH, LAST_ROWS = 22, 10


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


def _two_columns(given: Any) -> tuple[pd.Series, pd.Series]:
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


def require_same_units_to_the_end(data: ms.Data) -> None:
    """Refuse last rows whose measure is like no earlier one, unless a return as wild explains that."""
    measure, squares = data["realized"][:, 0], data.y**2
    for first in range(max(len(data) - LAST_ROWS, MONTH), len(data)):
        before, last, month = measure[:first], measure[first:], slice(first - MONTH, first)
        usual = np.exp(np.log(measure[month]).mean())
        wildness = max(squares[first:].max() / (squares[month].mean() or np.inf), 1)
        is_lower = last.max() < usual / OTHER_UNITS and last.max() < before.min()
        if is_lower or (last.min() > usual * OTHER_UNITS * wildness**0.5 and last.min() > before.max()):
            raise ms.DataError(
                f"Column {data.columns['realized'][0]!r} is {last[0]:.3g} at {data.where(first)}, after about "
                f"{usual:.3g}, as if it went between percent and decimals. Bring it to one scale, {INSIST}"
            )
