"""How far apart rows are. Everything here goes by instants, so the zone in which they are stated plays no part."""

from datetime import tzinfo

import numpy as np
import pandas as pd

from mlesuite.base.dates.index import as_timestamps, is_dated
from mlesuite.base.types import Array, Mask

DAYS_A_YEAR = 365.25

LONGEST_HOLIDAY = 20
"""Days between two prices. Shanghai has closed for this long at New Year."""

LONG_WEEKEND = 5
"""Days from the last price before Easter to the first after it."""

MOST_HOLIDAYS = 0.08
"""The fraction of weekdays on which a market may be closed. More absent rows than this are missing data."""

OVERNIGHT = 4 / 24
"""A longer pause, in days, is no lunch break."""

STEP_TOLERANCE = 0.25
"""A gap this near a whole number of steps counts as that: months differ, and a holiday moves a week's end."""

ABOUT_A_DAY = 0.9
"""The least gap, in days, between daily rows. A day has 23 hours when the clocks go forward."""

MAX_SPACING_RATIO = 2.5
"""The factor between two spacings that no day count explains."""

MAX_INTRADAY_RATIO = 15
"""That factor within a day, where `dt` may count only the hours in which a market is open."""

LONG_GAP_FACTOR = 3.5
"""A gap of this many times the usual one has lost at least three rows."""

CLOSED_DAY_FRACTION = 0.1
"""A market is closed on a day of the week that has fewer rows than this fraction of a usual day's."""

NEXT_BAR = 1.5  # a gap of fewer bars than this is nearer to one bar than to two, so none is missing
LEAST_AT_DT = 1 / 20  # the fraction of gaps at `dt` that excuse another median, as when weekly rows turn daily
TRADING_DAYS = (200, 320)  # in a year: markets of five or six days a week lie between these, and 365 does not

USUAL_STEPS = {1: "1/252", 7: "1/52", 14: "1/26", 30.4: "1/12", 91.3: "1/4", 182.6: "1/2", 365.25: "1"}
"""The `dt` of the usual numbers of days between rows."""


def in_days(index: pd.Index) -> Array:
    """The days since the earliest date. Rows without dates are taken for trading days."""
    if not is_dated(index) or index.empty:
        return 7 / 5 * np.arange(len(index), dtype=np.float64)
    dates = as_timestamps(index)
    instants = dates.to_numpy(f"datetime64[{dates.unit}]")  # in UTC, if they have a zone
    return np.asarray((instants - instants.min()) / np.timedelta64(1, "D"), float)


def usual_spacing(dates: pd.Index) -> float:
    """The median number of days between rows, in any order."""
    return float(np.median(np.diff(np.sort(in_days(dates))))) if len(dates) > 1 else np.nan


def is_daily_or_finer(index: pd.Index) -> bool:
    """Whether an index has dates on which one market may trade while another is closed."""
    return is_dated(index) and usual_spacing(index) < 2


def long_gaps(days: Array) -> Mask:
    """For each gap between ascending times, whether it is far longer than both a holiday and the usual gap."""
    gaps = np.diff(days)
    beyond_holiday = gaps > LONGEST_HOLIDAY + STEP_TOLERANCE
    return beyond_holiday & (gaps > LONG_GAP_FACTOR * np.median(gaps)) if beyond_holiday.any() else beyond_holiday


def in_short_gaps(days: Array, missing: Mask) -> Mask:
    """The missing rows between two values that are no further apart than a holiday puts them."""
    before = np.maximum.accumulate(np.where(missing, -np.inf, days))
    after = np.minimum.accumulate(np.where(missing, np.inf, days)[::-1])[::-1]
    return missing & (after - before <= LONGEST_HOLIDAY + STEP_TOLERANCE)


def dt_mismatch(dates: pd.Index, dt: float) -> str:
    """In words, how the dates contradict a step of `dt` years. They do not if some rows are that far apart."""
    if not is_dated(dates) or len(dates) < 3 or _fits(gaps := np.diff(in_days(dates)), dt):
        return ""
    days = np.median(gaps)
    return (
        f"The rows are typically {days:.3g} {'day' if days == 1 else 'days'} apart, but `dt` is {dt:.3g} years, "
        f"which is {dt * DAYS_A_YEAR:.3g} days. Use `dt={usual_step(dates) or _step_of(days)}`"
    )


def usual_step(dates: pd.Index) -> str | None:
    """The `dt` of two or more ascending dates, as one would write it. Within a day it depends on a market's hours."""
    gaps = np.diff(in_days(dates))
    if (days := float(np.quantile(gaps, 0.5, method="lower"))) < ABOUT_A_DAY:
        return None
    weekdays = np.r_[0, _snapped(gaps).cumsum()].round().astype(int) % 7
    return "1/365" if round(days) == 1 and _open_days(weekdays).all() else _step_of(days)


def _step_of(days: float) -> str:
    near = [step for usual, step in USUAL_STEPS.items() if abs(days / usual - 1) < 0.1]  # February is 8% short
    return near[0] if near else f"{days / DAYS_A_YEAR:.3g}"


def _open_days(weekdays: np.ndarray) -> Mask:
    """For each day of the week, whether a market with rows on these is open."""
    rows = np.bincount(weekdays, minlength=7)
    return rows > CLOSED_DAY_FRACTION * np.median(rows)


def _fits(gaps: Array, dt: float) -> bool:
    """Whether the usual gap is about `dt`, or else enough of the gaps are."""
    steps = gaps / (dt * DAYS_A_YEAR)
    most = MAX_SPACING_RATIO if np.median(gaps) > ABOUT_A_DAY else MAX_INTRADAY_RATIO
    if 1 / most <= np.median(steps) <= MAX_SPACING_RATIO:
        return True
    about_one = (gaps.round() == 1) if _is_trading_day(dt) else abs(steps - 1) < STEP_TOLERANCE
    return bool(about_one.mean() >= LEAST_AT_DT)


def _is_trading_day(dt: float) -> bool:
    return TRADING_DAYS[0] < 1 / dt < TRADING_DAYS[1]


def time_steps(dates: pd.Index, dt: float, observed: Mask) -> Array | None:
    """The time from each row to the next, in multiples of `dt`. None if each is one, or the dates do not say.

    `dt` also says which clock is meant: 1/365 counts every day, and 1/252 only trading days.
    """
    if not is_dated(dates) or len(dates) < 2 or not _fits(gaps := np.diff(in_days(dates)), dt):
        return None
    bar, days_a_step = np.median(gaps), dt * DAYS_A_YEAR
    has_nights = gaps.max() > max(OVERNIGHT, NEXT_BAR * bar)
    if _is_trading_day(dt) and bar > ABOUT_A_DAY:
        steps = _in_trading_days(_snapped(gaps), observed, dt)
    elif has_nights and (1 + STEP_TOLERANCE) * bar < days_a_step < ABOUT_A_DAY:
        steps = _in_trading_hours(gaps, days_a_step)
    else:
        steps = _snapped(gaps / days_a_step)
    return None if (steps == 1).all() else steps


def _snapped(steps: Array) -> Array:
    whole = np.maximum(steps.round(), 1)
    return np.where(abs(steps - whole) < STEP_TOLERANCE, whole, steps)


def _in_trading_days(gaps: Array, observed: Mask, dt: float) -> Array:
    """Weekends take no time, nor do holidays. A series that trades on all seven days has 365 days to the year."""
    day = np.concatenate([[0], gaps.cumsum()]).round().astype(int)
    weekday = day % 7
    is_open = _open_days(weekday[observed])
    if is_open.all():
        return gaps / (365 * dt)
    if is_open.sum() < 6:  # five days, even where the rows are weekly
        rows = np.bincount(weekday[observed], minlength=7)
        saturday = (rows + np.roll(rows, -1)).argmin()
        is_open = np.isin(np.arange(7), [saturday, (saturday + 1) % 7], invert=True)

    steps = np.diff(day // 7 * is_open.sum() + is_open.cumsum()[weekday]).astype(float)
    holidays = np.isin(steps, [2, 3]) & (gaps <= LONG_WEEKEND)
    if (steps[holidays] - 1).sum() <= 2 + MOST_HOLIDAYS * steps.sum():
        steps[holidays] = 1
    return np.where(observed[:-1] & observed[1:] & (steps == 0), np.minimum(gaps, 1), steps)


def _in_trading_hours(gaps: Array, days_a_step: float) -> Array:
    """A night or a weekend is one step, and a longer closure counts in full."""
    bar = np.median(gaps)
    within_session = (gaps <= OVERNIGHT) | (gaps < NEXT_BAR * bar)
    return np.where(within_session, _snapped(gaps / bar), np.where(gaps <= LONG_WEEKEND, 1, gaps / days_a_step))


def wall_clock(dates: pd.Index, zone: tzinfo | None = None) -> pd.DatetimeIndex:
    """Dates as a clock in that zone shows them, or else one in their own."""
    stamps = as_timestamps(dates)
    return (stamps.tz_convert(zone) if zone and stamps.tz else stamps).tz_localize(None)
