"""How far apart rows are. Everything here goes by instants, so the zone in which they are stated plays no part."""

from datetime import tzinfo

import numpy as np
import pandas as pd

from mlesuite.base.dates.recognition import is_dated
from mlesuite.base.types import Array, Mask

DAYS_A_YEAR = 365.25

LONGEST_HOLIDAY = 20
"""Days between two prices. Shanghai has closed for this long at New Year."""

LONG_WEEKEND = 5
"""Days from the last price before Easter to the first after it."""

MOST_HOLIDAYS = 0.08
"""The share of weekdays on which a market may be closed. More absent rows than this are missing data."""

OVERNIGHT = 4 / 24
"""A longer pause, in days, is no lunch break."""

DRIFT = 0.25
"""A gap this near a whole number of steps counts as that: months differ, and a holiday moves a week's end."""

CONTRADICTION = 2.5
"""The factor between `dt` and the spacing of the rows that no day count explains."""

TRADING_HOURS = 15
"""That factor within a day, where `dt` may count only the hours in which a market is open."""

USUAL_STEPS = {1: "1/252", 7: "1/52", 14: "1/26", 30.4: "1/12", 91.3: "1/4", 182.6: "1/2", 365.25: "1"}
"""The `dt` of the usual numbers of days between rows."""


def in_days(dates: pd.Index) -> Array:
    """The days since the earliest date."""
    stamps = (dates.to_timestamp() if isinstance(dates, pd.PeriodIndex) else dates).values
    return (stamps - stamps.min()) / np.timedelta64(1, "D")


def usual_spacing(dates: pd.Index) -> float:
    """The median number of days between rows, in any order."""
    return float(np.median(np.diff(np.sort(in_days(dates))))) if len(dates) > 1 else np.nan


def is_daily_or_finer(index: pd.Index) -> bool:
    """Whether an index has dates on which one market may trade while another is closed."""
    return is_dated(index) and usual_spacing(index) < 2


def long_gaps(days: Array) -> Mask:
    """For each gap between ascending times, whether it is far longer than both a holiday and the usual gap."""
    gaps = np.diff(days)
    beyond_holiday = gaps > LONGEST_HOLIDAY + DRIFT
    return beyond_holiday & (gaps > 3.5 * np.median(gaps)) if beyond_holiday.any() else beyond_holiday


def in_short_gaps(days: Array, missing: Mask) -> Mask:
    """The missing rows between two values that are no further apart than a holiday puts them."""
    before = np.maximum.accumulate(np.where(missing, -np.inf, days))
    after = np.minimum.accumulate(np.where(missing, np.inf, days)[::-1])[::-1]
    return missing & (after - before <= LONGEST_HOLIDAY + DRIFT)


def contradiction(dates: pd.Index, dt: float) -> str:
    """In words, how the dates contradict a step of `dt` years. They do not if some rows are that far apart."""
    if not is_dated(dates) or len(dates) < 3 or _fits(gaps := np.diff(in_days(dates)), dt):
        return ""
    days = np.median(gaps)
    step = next((step for usual, step in USUAL_STEPS.items() if abs(days / usual - 1) < 0.1), f"{days / 365.25:.3g}")
    return (
        f"The rows are typically {days:.3g} day{'s' * int(days != 1)} apart, but `dt` is {dt:.3g} years, which is "
        f"{dt * DAYS_A_YEAR:.3g} days. Use `dt={step}`"
    )


def _fits(gaps: Array, dt: float) -> bool:
    """Whether the usual gap is about `dt`, or else a twentieth of the gaps are, as when weekly rows turn daily."""
    usual, steps = np.median(gaps), gaps / (dt * DAYS_A_YEAR)
    if 1 / (CONTRADICTION if usual > 0.9 else TRADING_HOURS) <= usual / (dt * DAYS_A_YEAR) <= CONTRADICTION:
        return True
    return np.count_nonzero((steps > 0.6) & (steps < 1 + DRIFT)) >= 0.05 * len(gaps)  # a day is 0.69 of 1/252


def time_steps(dates: pd.Index, dt: float, observed: Mask) -> Array | None:
    """The time from each row to the next, in multiples of `dt`. None if each is one, or the dates do not say.

    `dt` also says which clock is meant: 1/365 counts every day, and 1/252 only trading days.
    """
    if not is_dated(dates) or len(dates) < 2 or not _fits(gaps := np.diff(in_days(dates)), dt):
        return None
    days_a_step = dt * DAYS_A_YEAR
    if 1.2 < days_a_step < 1.8 and np.median(gaps) > 0.9:
        steps = _in_trading_days(_snapped(gaps), observed, dt)
    elif days_a_step > 1.25 * np.median(gaps) and np.median(gaps) < 0.9 and gaps.max() > OVERNIGHT:
        steps = _in_trading_hours(gaps, days_a_step)
    else:
        steps = _snapped(gaps / days_a_step)
    return None if (steps == 1).all() else steps


def _snapped(steps: Array) -> Array:
    whole = np.maximum(steps.round(), 1)
    return np.where(abs(steps - whole) < DRIFT, whole, steps)


def _in_trading_days(gaps: Array, observed: Mask, dt: float) -> Array:
    """Weekends take no time, nor do holidays. A series that trades at weekends has 365 days to the year."""
    day = np.concatenate([[0], gaps.cumsum()]).round().astype(int)
    weekday = day % 7
    rows = np.bincount(weekday[observed], minlength=7)
    rows_in_two_days = rows + np.roll(rows, -1)
    saturday = rows_in_two_days.argmin()
    if rows_in_two_days[saturday] > 0.2 * np.median(rows):
        return gaps / (365 * dt)

    open_days = np.isin(np.arange(7), [saturday, (saturday + 1) % 7], invert=True)
    steps = np.diff(day // 7 * 5 + open_days.cumsum()[weekday]).astype(float)
    holidays = (steps > 1) & (steps <= 3) & (gaps <= LONG_WEEKEND)
    if (steps[holidays] - 1).sum() <= 2 + MOST_HOLIDAYS * steps.sum():
        steps[holidays] = 1
    return np.where(observed[:-1] & observed[1:] & (steps == 0), np.minimum(gaps, 1), steps)


def _in_trading_hours(gaps: Array, days_a_step: float) -> Array:
    """A night or a weekend is one step, and a longer closure counts in full."""
    bar = np.median(gaps)
    within_session = (gaps <= OVERNIGHT) | (gaps < 1.5 * bar)
    return np.where(within_session, _snapped(gaps / bar), np.where(gaps <= LONG_WEEKEND, 1, gaps / days_a_step))


def wall_clock(dates: pd.Index, zone: tzinfo | None = None) -> pd.DatetimeIndex:
    """Dates as a clock in that zone shows them, or else one in their own."""
    stamps = dates.to_timestamp() if isinstance(dates, pd.PeriodIndex) else dates
    return (stamps.tz_convert(zone) if zone and stamps.tz else stamps).tz_localize(None)


def is_weekend(stamps: pd.DatetimeIndex) -> Mask:
    """Fridays count too, since they are the weekend in some markets, and a zone can move Saturday onto one."""
    return np.asarray(stamps.dayofweek >= 4)
