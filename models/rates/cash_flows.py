"""Cash flows as users give them: amounts by years, by labels such as "6M", or by dates."""

from collections.abc import Mapping
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlesuite.base.dates.index import is_dated
from mlesuite.base.dates.parsing import parse_dates
from mlesuite.base.dates.spacing import wall_clock
from mlesuite.base.errors import DataError
from mlesuite.base.options import require_count
from mlesuite.base.types import Array
from mlesuite.base.wording import row_name
from mlesuite.models.rates.maturities import LONGEST, years

DAYS_A_YEAR = 365

WHEN = 'The time of a cash flow is years from the last row, a label such as "18M", or a date such as "2030-05-15".'


class CashFlows(NamedTuple):
    years: Array
    """From the last row of the data to each payment."""

    amounts: Array


def read_cash_flows(given: Any, index: pd.Index) -> CashFlows:
    """Amounts of one time are added up. Dates up to the last of `index` have been paid, and are left out."""
    if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
        given = given.iloc[:, 0]
    if not isinstance(given, Mapping | pd.Series) or not len(given):
        raise DataError('`cash_flows` must map times to amounts, as in `{0.5: 2, "1Y": 102}` or `{"2030-05-15": 100}`.')
    labels, values = zip(*given.items())
    amounts = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").to_numpy(float, na_value=np.nan)
    if (is_odd := ~np.isfinite(amounts)).any():
        raise DataError(
            f"The cash flow at {row_name(labels[is_odd.argmax()])} is {values[is_odd.argmax()]!r}. Give a number."
        )
    times = np.array([np.nan if isinstance(label, pd.Period) else years(label) for label in labels])
    if (is_date := np.isnan(times)).any():
        times[is_date] = _years_to([label for label, dated in zip(labels, is_date) if dated], index)
    is_paid = is_date & (times <= 0)
    if (is_odd := ~is_paid & ~((times >= 0) & (times <= LONGEST))).any():
        raise DataError(
            f"A cash flow must be due in 0 to {LONGEST} years, and one is at {labels[is_odd.argmax()]!r}. {WHEN}"
        )
    if is_paid.all():
        raise DataError(f"Every cash flow was paid by {row_name(index[-1])}, the last date. Give later ones.")
    distinct, owners = np.unique(times[~is_paid], return_inverse=True)
    require_count("times of cash flows", len(distinct))
    return CashFlows(distinct, np.bincount(owners, amounts[~is_paid]))


def _years_to(labels: list[Any], index: pd.Index) -> Array:
    """Actual/365 from the last row. A period, such as a month, counts as its last day."""
    days = [label.end_time if isinstance(label, pd.Period) else label for label in labels]
    text = [f"{pd.Timestamp(day):%Y-%m-%d}" if _is_date(day) else str(day).strip() for day in days]
    try:
        dates = parse_dates(pd.Series(text, range(1, len(text) + 1), "str", "cash_flows"))
    except DataError as error:
        raise DataError(f"{WHEN} Read as dates, {error}") from None
    if not is_dated(index):
        raise DataError("The fitted rows have no dates, so time the cash flows in years from the last row.")
    last = index[-1].end_time if isinstance(index, pd.PeriodIndex) else wall_clock(index[-1:])[0]
    return (wall_clock(dates).normalize() - last.normalize()).days.to_numpy() / DAYS_A_YEAR


def _is_date(label: Any) -> bool:
    return isinstance(label, date | np.datetime64) and not pd.isna(label)
