"""Which rows of two inputs belong together."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mlesuite.base.dates.index import as_timestamps, is_dated, require_one_series
from mlesuite.base.dates.spacing import ABOUT_A_DAY, MAX_SPACING_RATIO, usual_spacing, wall_clock
from mlesuite.base.errors import DataError
from mlesuite.base.wording import row_name

PERIODS = {"Y": 360, "Q": 88, "M": 27, "D": ABOUT_A_DAY}
"""The fewest days between rows that stand for a whole year, quarter, month or day."""

DAYS_APART = 7
"""How far weekends and holidays can move the last trading day of a period."""

DATE_LINE = pd.Timedelta(hours=14)
"""How far ahead of UTC a new day first begins."""

END_MATCHES = 2  # the two ends of an overlap may each add or lose a match, whichever reading of the dates is right


class Axis(NamedTuple):
    """An input's name and its index."""

    name: str
    labels: pd.Index


def matching_rows(ours: Axis, theirs: Axis) -> np.ndarray:
    """For each of our rows, the position of theirs, or -1."""
    for axis in ours, theirs:
        require_one_series(*axis)
    dated = is_dated(ours.labels) and is_dated(theirs.labels)
    our_keys, their_keys = _common_keys(ours, theirs) if dated else (ours.labels, theirs.labels)
    rows = their_keys.get_indexer(our_keys)
    if (rows < 0).all():
        raise DataError(
            f"`{ours.name}` and `{theirs.name}` share no index label: they start at {row_name(ours.labels[0])} and "
            f"{row_name(theirs.labels[0])}. Give them the same kind of index, or pass arrays."
        )
    return rows


def _common_keys(ours: Axis, theirs: Axis) -> tuple[pd.Index, pd.Index]:
    """Two indexes as keys that are equal where they mean the same instant, day, month, quarter or year."""
    first, second = as_timestamps(ours.labels), as_timestamps(theirs.labels)
    spacings = np.array([usual_spacing(first), usual_spacing(second)])
    spacings[np.isnan(spacings)] = np.fmax.reduce(spacings, initial=1)  # a lone row takes the other's, or a day
    if max(spacings) > MAX_SPACING_RATIO * min(spacings):
        raise DataError(
            f"`{ours.name}` has a row every {spacings[0]:.3g} days and `{theirs.name}` every {spacings[1]:.3g}. "
            "Bring them to one frequency first."
        )
    same_clock = _share_instants(first, second)
    if same_clock and first.tz is not None:
        second = second.tz_convert(first.tz)
    for period, fewest_days in PERIODS.items():
        if min(spacings) < fewest_days:
            continue
        keys = _local(first, period), _local(second, period)
        if keys[0].is_unique and keys[1].is_unique:
            if not same_clock:
                _require_market_dates(ours.name, first, Axis(theirs.name, keys[1]), period)
                _require_market_dates(theirs.name, second, Axis(ours.name, keys[0]), period)
                if period != "D":
                    _require_same_periods(ours, theirs, period)
            return keys
    if (first.tz is None) != (second.tz is None):
        naive, aware = (ours, theirs) if first.tz is None else (theirs, ours)
        raise DataError(
            f"The times of `{aware.name}` have a zone and those of `{naive.name}` have none, so they cannot be "
            f'matched. Say which zone `{naive.name}` is in, as with `.tz_localize("America/New_York")`.'
        )
    return first, second


def _local(stamps: pd.DatetimeIndex, period: str) -> pd.PeriodIndex:
    return stamps.tz_localize(None).to_period(period)


def _share_instants(first: pd.DatetimeIndex, second: pd.DatetimeIndex) -> bool:
    """Whether two inputs were stamped by one clock, in whatever zones they are stated. Midnights are mere dates."""
    if (first.tz is None) != (second.tz is None) or (first.is_normalized and second.is_normalized):
        return False
    same_instant = np.count_nonzero(second.get_indexer(first) >= 0)
    same_day = _local(first, "D").isin(_local(second, "D")).sum()
    return bool(same_instant > 0 and same_instant >= same_day / 2)


def _require_same_periods(ours: Axis, theirs: Axis, period: str) -> None:
    """Refuse true dates that fall in different parts of their periods, as the ends of fiscal and calendar years do.

    A constant day that is no month's end, such as the first, is a mere label of its period.
    """

    def days_to_end(axis: Axis) -> float:
        if isinstance(axis.labels, pd.PeriodIndex):
            return 0
        stamps = wall_clock(axis.labels)
        is_label = stamps.day.nunique() == 1 and (stamps.days_in_month - stamps.day).max() > DAYS_APART
        return 0 if is_label else pd.Series(stamps.to_period(period).end_time - stamps).median().days

    if abs(days_to_end(ours) - days_to_end(theirs)) > DAYS_APART:
        raise DataError(
            f"`{ours.name}` has dates such as {row_name(ours.labels[0])} and `{theirs.name}` such as "
            f"{row_name(theirs.labels[0])}, so their periods end at different times. Take both at the same dates, or "
            f'if these are mere labels, use `.to_period("{period}")`.'
        )


def _require_market_dates(name: str, stamps: pd.DatetimeIndex, other: Axis, period: str) -> None:
    """Refuse stamps whose dates may not be their market's: in UTC, Berlin's Monday begins on Sunday at 23:00."""
    if stamps.is_normalized:
        return

    def matched(days_later: int) -> int:
        keys = _local(stamps.tz_localize(None) + pd.Timedelta(days=days_later), period)
        return int(keys.isin(other.labels).sum()) if keys.is_unique else 0

    lead = matched(0) - max(matched(-1), matched(1))
    if lead < -END_MATCHES or (lead <= END_MATCHES and _may_be_foreign_midnights(stamps, period)):
        raise DataError(
            f"`{name}` is stamped at times such as {row_name(stamps[0])}, and fits the calendar of "
            f"`{other.name}` as well or better when moved by a day, so it may have been converted from another zone. "
            "Give it its market's own dates, as with `.tz_convert(zone).tz_localize(None).normalize()`."
        )


def _may_be_foreign_midnights(stamps: pd.DatetimeIndex, period: str) -> bool:
    """Whether the stamps are midnight somewhere that is already in another period.

    One time of day in a named zone, such as 16:00 in New York, is taken to be that market's own.
    """
    if stamps.tz is None:
        return False
    local, utc = stamps.tz_localize(None), stamps.tz_convert(None)
    own_zone = "/" in str(stamps.tz) and "UTC" not in str(stamps.tz) and (local - local.normalize()).nunique() == 1
    on_half_hours = (utc == utc.floor("30min")).all()
    return bool(not own_zone and on_half_hours and (_local(utc + DATE_LINE, period) != _local(local, period)).any())
