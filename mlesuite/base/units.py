"""Refusals of data that are evidently in other units than a model takes. `check_units=False` turns them off."""

from collections.abc import Sequence

import numpy as np

from mlesuite.base.checks import require
from mlesuite.base.data import Data
from mlesuite.base.dates.spacing import dt_mismatch, is_daily_or_finer
from mlesuite.base.errors import DataError
from mlesuite.base.missing import CODES, CRSP_CODES, missing_codes
from mlesuite.base.types import Array

INSIST = "or insist with `check_units=False`."

FEWEST_TO_JUDGE = 20
"""Fewer values than this cannot show what kind of series they are."""

FIRST_ROWS = 64
"""Returns turn negative within so many rows, which spares most columns a closer look."""

CRITICAL_Z = 3.5
"""A correlation this many standard errors from zero arises by chance once in two thousand."""

OTHER_SCALE = 20
"""A factor between two samples that is a change of units. The S&P 500's wildest month is 13 times its calmest year."""

HIGH_AND_VOLATILE = 0.009
"""A rate's median times its annual volatility, in decimals. For US bills from 1979 to 1982 it was below 0.008."""

WHOLE_PERCENT = 1e-5  # a percentage this near a whole number is one, even if it was stored in single precision


def _columns(data: Data, name: str | None = None) -> list[tuple[str, Array]]:
    array = data.y if name is None else data[name]
    return list(zip(data.names if name is None else data.columns[name], array.reshape(len(data), -1).T))


def _is_persistent(values: Array, most: float = 0.5) -> bool:
    """Whether values move little from row to row: the variance of the changes is under `most` of their own."""
    return _variance(values[1:] - values[:-1]) < most * _variance(values)


def _variance(values: Array) -> float:
    """`np.var` without its overhead, which over ten columns would be a tenth of a small fit."""
    deviations = values - values.sum() / len(values)
    return float(deviations @ deviations / len(values))


def looks_like_returns(values: Array) -> bool:
    """Whether values scatter around zero, with little memory of the one before."""
    if len(values) < FEWEST_TO_JUDGE or _is_persistent(values, 1.2):
        return False
    return bool(abs(values.mean()) < values.std() / 2)


def require_returns(data: Data) -> None:
    """Refuse prices, gross returns, and a vendor's code for a missing return."""
    table = data.y.reshape(len(data), -1)
    low = table[table <= max(CRSP_CODES)]
    if len(low) and np.isin(low, CODES + CRSP_CODES).any():
        for name, column in _columns(data):
            if np.nanquantile(abs(column), 0.5) < 0.1 and (codes := missing_codes(column)):  # in decimals
                remedy = f"{codes[0]:g} is a vendor's code for a missing value. Make it NaN, {INSIST}"
                require(data, ~np.isin(column, codes), name, "a return like its other values", remedy)
    for j in np.flatnonzero(~(np.fmin.reduce(table[:FIRST_ROWS]) <= 0)):
        column = table[:, j][~np.isnan(table[:, j])]
        if len(column) < FEWEST_TO_JUDGE or column.min() <= 0:
            continue
        # Rates and bill returns are persistent too, but small.
        if (mean := column.sum() / len(column)) > 0.5 and _is_persistent(column):
            raise DataError(
                f"Column {data.names[j]!r} looks like prices (it starts at {column[0]:g} and never goes negative), "
                f"but this model takes returns. Use `ms.log_returns(prices)`, {INSIST}"
            )
        if abs(mean - 1) < 0.15 and column.std() < 0.25:
            raise DataError(
                f"Column {data.names[j]!r} looks like gross returns (it averages {mean:.4g} and never goes "
                f"negative), but this model takes net returns. Subtract 1 or take logs, {INSIST}"
            )


def require_no_prices(data: Data, regressors: str, must_be_returns: bool = False) -> None:
    """Refuse evident prices as regressors of returns. A yield, a ratio, the VIX and a trend all pass.

    Prices wander like a random walk and move with the returns. A random walk that does not is still taken for
    prices if it is daily and above 50, or if it is above 2 and the regressors `must_be_returns`.
    """
    if regressors not in data:
        return
    for j in np.flatnonzero(data[regressors][:FIRST_ROWS].min(axis=0) > 0):
        levels, y = data[regressors][:, j], data.y.reshape(len(data), -1).mean(axis=1)
        if np.isnan(levels + y).any():
            levels, y = levels[~np.isnan(levels + y)], y[~np.isnan(levels + y)]
        if not (looks_like_returns(y) and levels.min() > 0 and _is_persistent(levels, 0.2)):
            continue
        changes = np.diff(np.log(levels))
        same_day, lagged = (np.corrcoef(changes, returns)[0, 1] for returns in (y[1:], y[:-1]))
        noise = CRITICAL_Z / np.sqrt(len(changes))
        wanders = looks_like_returns(changes) and np.mean(changes < 0) > 0.2
        if not wanders or abs(lagged) > max(noise, same_day):  # a trend, or a predictor that is lagged on purpose
            continue
        least_price = 2 if must_be_returns else 50 if is_daily_or_finer(data.index) else np.inf
        if same_day > max(0.3, noise) or np.median(levels) > least_price:
            raise DataError(
                f"Column {data.columns[regressors][j]!r} of `{regressors}` looks like prices (it starts at "
                f"{levels[0]:g}), and {data.names[0]!r} like returns. Use `ms.log_returns(prices)`, {INSIST}"
            )


def require_same_scale(data: Data, fitted: Data) -> None:
    """Refuse data on another scale than those that were fitted. A few small values are no evidence."""
    for name in [name for name in data.variables if name in fitted]:
        for (column, new), (_, old) in zip(_columns(data, name), _columns(fitted, name)):
            sizes = [abs(values[abs(values) > 0]) for values in (new, old)]
            if min(map(len, sizes)) < 10:
                continue
            typical = np.median(sizes[0])
            # A level may be anywhere that it has been, as rates were near zero.
            reference = (
                np.clip(typical, sizes[1].min(), sizes[1].max()) if _is_persistent(sizes[1]) else np.median(sizes[1])
            )
            ratio = typical / reference
            # A regressor such as a power swings by more than returns do, but its samples still overlap.
            overlap = name != data.variables[0] and typical < sizes[1].max() and reference < sizes[0].max()
            if not overlap and not 1 / OTHER_SCALE < ratio < OTHER_SCALE:
                raise DataError(
                    f"Column {column!r} is typically {max(ratio, 1 / ratio):,.0f} times "
                    f"{'larger' if ratio > 1 else 'smaller'} than in the data that were fitted, as percent is against "
                    f"decimals. Bring it to the fit's scale, {INSIST}"
                )


def require_time_step(data: Data, dt: float) -> None:
    if found := dt_mismatch(data.index, dt):
        raise DataError(f"{found}, {INSIST}")


def require_decimals(
    data: Data,
    values: Array,
    column: str,
    rule: str = "a decimal, such as 0.05 for 5%",
    remedy: str = "It looks like percent: divide by 100 (basis points by 10,000)",
    *,
    typical: float = 0.6,
    most: float = 1.0,
) -> None:
    """Refuse evident percent: values above `most`, or above `typical` if their median is. `rule` may name `{limit}`."""
    if (values > typical).any():
        limit = typical if np.nanmedian(values) > typical else most
        require(data, ~(values > limit), column, rule.format(limit=f"{limit:g}"), f"{remedy}, {INSIST}")


def require_decimal_rates(data: Data, rates: Array, column: str, dt: float) -> None:
    """Refuse a history of rates in percent, also one from the years when they stayed under one percent."""
    require_decimals(data, abs(rates), column, "in decimals, such as 0.05 for 5%")
    rates = rates[~np.isnan(rates)]
    if len(rates) >= FEWEST_TO_JUDGE and abs(rates).max() > 0.05 and (sign := _sign_of_percent(rates, dt)):
        raise DataError(
            f"Column {column!r} must be in decimals, such as 0.05 for 5%, but then {sign}. "
            f"It looks like percent: divide by 100, {INSIST}"
        )


def _sign_of_percent(rates: Array, dt: float) -> str:
    level, percent = np.median(rates), 100 * rates
    if level < -0.1:
        return f"it would typically be {level:.0%}"
    is_whole = np.allclose(percent, percent.round(), rtol=0, atol=WHOLE_PERCENT)
    if is_whole and np.count_nonzero(np.diff(rates)) > len(rates) / 10:
        return "it would move only by whole percentage points, and often"
    rows = int(np.clip(round(1 / (12 * dt)), 1, len(rates) // 10))  # over a month, a one-day spike hardly counts
    moves = abs(rates[rows:] - rates[:-rows])
    volatility = np.sqrt(np.mean(moves.clip(max=np.quantile(moves, 0.95)) ** 2) / (rows * dt))  # nor does one error
    if level > 0.08 and level * volatility > HIGH_AND_VOLATILE:
        return f"it would typically be {level:.0%}, and move by {100 * volatility:.0f} percentage points a year"
    return ""


def require_maturities_in_years(maturities: Sequence[float], what: str) -> None:
    """Refuse a ladder of bare maturities that is evidently in days or months, such as 3, 6, 12, 24."""
    ladder = set(maturities)
    if 10 in ladder or any(maturity % 1 for maturity in ladder):
        return
    in_days = ladder <= {1, 7, 14, 21, 28, 30, 60, 90, 91} and (14 in ladder or min(ladder) >= 7)
    in_months = all(maturity % 3 == 0 for maturity in ladder - {1, 2}) and ladder & {12, 18, 24, 36}
    if len(ladder) > 1 and (in_days or in_months or max(ladder) > 50):
        listed = ", ".join(f"{maturity:g}" for maturity in sorted(ladder)[:8])
        unit = "days" if in_days else "months"
        raise DataError(f"{what} must be in years, but {listed} look like {unit}. Convert them, {INSIST}")
