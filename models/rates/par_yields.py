"""Zero yields from par yields, by bootstrapping all dates at once."""

from typing import overload

import numpy as np
import pandas as pd

from mlesuite.base.errors import DataError
from mlesuite.base.options import require_option
from mlesuite.base.tables import to_pandas, with_dates_as_index
from mlesuite.base.types import Array
from mlesuite.base.units import INSIST
from mlesuite.base.wording import row_name
from mlesuite.models.rates.maturities import maturities_of, require_years_in
from mlesuite.models.rates.percent import sign_of_percent

FREQUENCIES = (1, 2, 3, 4, 6, 12)

NO_STUB = 1e-6  # of a coupon period: a maturity this near a whole number of periods is one
NEWTON_STEPS, SETTLED = 50, 1e-13  # the second is of the log of a bond's price


@overload
def zero_yields(par: pd.Series, frequency: int = 2, *, check_units: bool = True) -> pd.Series: ...
@overload
def zero_yields(par: pd.DataFrame, frequency: int = 2, *, check_units: bool = True) -> pd.DataFrame: ...
def zero_yields(
    par: pd.Series | pd.DataFrame, frequency: int = 2, *, check_units: bool = True
) -> pd.Series | pd.DataFrame:
    """Continuously compounded zero yields from par yields, such as the US Treasury's constant-maturity rates.

    Each par yield is the coupon of a bond that is issued today at a price of one. Coupons are counted back from
    the maturity, and a short first period pays in proportion, so a maturity of up to one period earns simple
    interest. Forward rates are constant between the maturities that a date has.

    Parameters
    ----------
    par : DataFrame or Series
        Annual par yields in decimals: a row for each date and a column for each maturity, or one curve indexed by
        maturity. Maturities are years, or labels such as "3 Mo", "10Y" and "DGS10". Cells may be missing.
    frequency : int
        The coupons in a year: 1, 2, 3, 4, 6 or 12.
    check_units : bool
        Whether to refuse evident percent, and maturities that are evidently months or days.

    Returns
    -------
    DataFrame or Series
        Annual zero yields in decimals, with the same labels and index, and missing in the same cells.

    Examples
    --------
    >>> par = pd.Series({"6 Mo": 0.040, "2 Yr": 0.042, "10 Yr": 0.045})
    >>> ms.zero_yields(par).round(5).to_dict()
    {'6 Mo': 0.03961, '2 Yr': 0.04159, '10 Yr': 0.04465}
    """
    require_option("frequency", frequency, FREQUENCIES)
    if isinstance(par, pd.Series):
        curve = zero_yields(par.to_frame().T, frequency, check_units=check_units).iloc[0]
        curve.name = par.name
        return curve
    if not isinstance(given := to_pandas(par), pd.DataFrame):
        raise DataError("`par` must be a frame with a column for each maturity, or a Series indexed by maturity.")
    table = given[with_dates_as_index(given, "par").columns]  # a column of dates stays as it is
    names = tuple(map(str, table.columns))
    tau, yields = np.array(maturities_of(names)), _numbers(table)
    if check_units:
        require_years_in(names)
        if sign := sign_of_percent(yields):
            raise DataError(
                f"Par yields must be in decimals, such as 0.05 for 5%, but {sign}. "
                f"They look like percent: divide by 100, {INSIST}"
            )
    zeros = _bootstrap(yields, tau, frequency)
    if len(failed := np.argwhere((np.isnan(zeros) & ~np.isnan(yields))[:, np.argsort(tau)])):
        row, column = failed[0, 0], np.argsort(tau)[failed[0, 1]]
        raise DataError(
            f"No positive discount factor prices {names[column]!r} at par at {row_name(table.index[row])}, where its "
            f"yield is {yields[row, column]:g}. Correct that yield or a shorter one, or make it missing."
        )
    result = given.copy()
    result[table.columns] = zeros
    return result


def _numbers(table: pd.DataFrame) -> Array:
    columns = []
    for name, cells in table.items():
        columns.append(pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan))
        if (is_odd := ~np.isfinite(columns[-1]) & cells.notna().to_numpy()).any():
            raise DataError(
                f"The par yield of {name!r} at {row_name(table.index[int(is_odd.argmax())])} is "
                f"{cells.tolist()[is_odd.argmax()]!r}, which is no finite number. Make it NaN, or use `ms.read_table`."
            )
    return np.array(columns).T.reshape(table.shape)


def _payment_times(maturity: float, frequency: int) -> Array:
    count = max(int(np.ceil(maturity * frequency - NO_STUB)), 1)
    return (maturity - np.arange(count)[::-1] / frequency).round(12)


@np.errstate(all="ignore")
def _bootstrap(par: Array, tau: Array, frequency: int) -> Array:
    """From the shortest maturity up, the constant forward rate since a date's last maturity that gives a price of one.

    Before the first step, and beyond the maturities that a date has reached, `discounts` are zero.
    """
    schedules = [_payment_times(maturity, frequency) for maturity in tau]
    grid = np.unique(np.concatenate([[], *schedules]))
    discounts, zeros = np.zeros((len(par), len(grid))), np.full(par.shape, np.nan)
    reached, log_discount = np.zeros(len(par)), np.zeros(len(par))
    for j in np.argsort(tau):
        (rows,), times = np.nonzero(~np.isnan(par[:, j])), schedules[j]
        start, at_start = reached[rows, None], log_discount[rows, None]
        payments = par[rows, j, None] * np.diff(times, prepend=0) + (times == times[-1])
        unpriced = 1 - (payments * discounts[np.ix_(rows, grid.searchsorted(times))]).sum(axis=1, keepdims=True)
        later = times > start.min(initial=times[-1] / 2)
        spans = times[later] - start
        forward = _forward(np.where(spans > 0, payments[:, later], 0) * np.exp(at_start) / unpriced, spans.clip(0))
        (new,) = np.nonzero((grid > start.min(initial=np.inf)) & (grid <= times[-1]))
        spans = grid[new] - start
        discounts[np.ix_(rows, new)] += np.where(spans > 0, np.exp(at_start - forward * spans), 0)
        reached[rows], log_discount[rows] = times[-1], (at_start - forward * (tau[j] - start))[:, 0]
        zeros[rows, j] = -log_discount[rows] / tau[j]
    return np.where(abs(zeros) < SETTLED, 0.0, zeros)  # so that a bill at zero is not below it by rounding


def _forward(payments: Array, spans: Array) -> Array:
    """By row, the rate that discounts the payments to one, or NaN. The log of their value is nearly linear in it."""
    forward = np.zeros((len(payments), 1))
    for _ in range(NEWTON_STEPS):
        values = payments * np.exp(-forward * spans)
        price = values.sum(axis=1, keepdims=True)
        forward += np.log(price) * price / np.vecdot(values, spans)[:, None]
        if not (is_unsettled := abs(np.log(price)) > SETTLED).any():
            break
    return np.where(is_unsettled, np.nan, forward)
