"""Recognise dates in an index, and match the dates of two inputs."""

import datetime

import numpy as np
import pandas as pd

from mlesuite.base.data import row_name
from mlesuite.base.errors import DataError

DATE = r"\d{4}[-/.]\d{1,2}([-/.]\d{1,2}.*)?|\d{1,2}[-/.]\d{1,2}[-/.]\d{4}"


def as_dates(index: pd.Index) -> pd.Index:
    """The index as dates if that is what it holds, as it does after `read_csv` without `parse_dates`."""
    if index.dtype.kind != "O" or isinstance(index, pd.PeriodIndex | pd.MultiIndex):
        return index
    if isinstance(index[0], datetime.date):
        return pd.to_datetime(index, utc=getattr(index[0], "tzinfo", None) is not None)
    if index.inferred_type != "string" or not index.str.fullmatch(DATE).all():
        return index
    text = index.str.slice(0, 10).str.replace(r"[/.]", "-", regex=True) + index.str.slice(10, 19)
    readings = [pd.to_datetime(text, format=form, errors="coerce") for form in ("ISO8601", "%m-%d-%Y", "%d-%m-%Y")]
    readings = [dates for dates in readings if not dates.hasnans]
    if len(readings) != 1:
        raise DataError(
            f"The index holds text such as {index[0]!r}, which cannot be read as dates in just one way. "
            "Convert it with `pd.to_datetime(..., dayfirst=...)`."
        )
    return readings[0]


def require_unique(name: str, index: pd.Index) -> None:
    if index.nlevels == 1 and index.hasnans:
        raise DataError(f"Row {index.isna().argmax()} of `{name}` has no date. Give it one, or drop it.")
    if not index.is_unique:
        repeated = row_name(index[index.duplicated()][0])
        raise DataError(f"`{name}` has more than one row for {repeated}. Keep one row for each.")


def common_calendar(ours: pd.Index, theirs: pd.Index, our_name: str, their_name: str) -> tuple[pd.Index, pd.Index]:
    """Two indexes with labels that match where they mean the same day, month, quarter or year."""
    if not all(isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) for index in (ours, theirs)):
        return ours, theirs
    if getattr(ours, "tz", None) and getattr(theirs, "tz", None) and min(map(_spacing, (ours, theirs))) < 0.9:
        return ours, theirs
    ours, theirs = (i.to_timestamp() if isinstance(i, pd.PeriodIndex) else i.tz_localize(None) for i in (ours, theirs))
    days = _spacing(ours), _spacing(theirs)
    if max(days) > 2.5 * min(days):
        raise DataError(
            f"`{our_name}` has a row every {days[0]:.3g} days and `{their_name}` every {days[1]:.3g}. "
            "Bring them to one frequency first."
        )
    for period, shortest in ("Y", 360), ("Q", 88), ("M", 27), ("D", 0.9):
        if min(days) >= shortest and ours.to_period(period).is_unique and theirs.to_period(period).is_unique:
            return ours.to_period(period), theirs.to_period(period)
    return ours, theirs


def _spacing(index: pd.DatetimeIndex) -> float:
    """The usual number of days between rows."""
    return (
        float(np.median(np.diff(np.sort(index.tz_localize(None).to_numpy())) / np.timedelta64(1, "D")))
        if len(index) > 1
        else np.nan
    )
