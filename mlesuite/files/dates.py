"""Columns of dates: days, months, quarters and years, with or without a time of day."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from .cells import CLOCK, COMPACT_DATE, DATE, WEEKDAY, YEAR, ZONE, matches, names_dates, refuse, thin

# Formats apply once punctuation has become single spaces. A column may mix those of one line.
DAYS = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y", "%Y %b %d")
MONTHS = ("%Y %m", "%Y m %m", "%m %Y", "%b %Y", "%Y %b", "%b %y")
DAY_FIRST = ("%d %m %Y", "%d %m %y")
MONTH_FIRST = ("%m %d %Y", "%m %d %y")

SERIAL = r"[1-7]\d{4}(?:[.,]\d+)?"  # a spreadsheet's count of days: 1927 to 2119
EPOCH = r"\d{9,10}|\d{12,13}"  # Unix time, in seconds or milliseconds
CONTRACT_NAME = re.compile(r"expir|maturity|settle|delivery", re.IGNORECASE)


def holds_dates(cells: pd.Series, name: str, labels_rows: bool) -> bool:
    """Whether a column holds dates. Bare numbers count only under a fitting name, or as row labels."""
    if CONTRACT_NAME.search(name):
        return False
    patterns = [DATE]
    if names_dates(name) or labels_rows:
        patterns += [COMPACT_DATE, YEAR]
    if names_dates(name) and name.lower() != "time":  # which may count seconds since midnight
        patterns.append(SERIAL)
    if names_dates(name):
        patterns.append(EPOCH)
    return matches(thin(cells), "|".join(patterns)).mean() > 0.5


def parse_dates(cells: pd.Series, dayfirst: bool | None, date_format: str | None) -> pd.Series:
    """Timestamps from cells. A month, quarter or year becomes its first day."""
    if date_format:
        dates = pd.to_datetime(cells, format=date_format, errors="coerce", utc="%z" in date_format)
        refuse(cells[dates.isna()], f"does not match date_format={date_format!r}.")
        return dates
    with suppress(pa.ArrowInvalid):
        _cast_iso(cells.head(100))  # a cast that fails is slow on a whole column
        return _cast_iso(cells)
    if matches(cells, SERIAL).all():
        days = cells.str.replace(",", ".").astype(float)
        return pd.to_datetime(days, unit="D", origin="1899-12-30").dt.round("s")
    if matches(cells, EPOCH).all():
        counts = cells.astype("int64")
        return pd.to_datetime(counts, unit="ms" if counts.max() > 10**11 else "s")
    return _parse_stamps(cells, dayfirst)


def _cast_iso(cells: pd.Series) -> pd.Series:
    return pa.array(cells).cast(pa.timestamp("us")).to_pandas().set_axis(cells.index)


def _parse_stamps(cells: pd.Series, dayfirst: bool | None) -> pd.Series:
    """Days and times repeat, so each distinct one is parsed once."""
    (days, day_of), (times, time_of) = map(_distinct, _split_stamps(cells))
    clock, offset = _parse_times(times)
    jumps = offset.nunique() > 1 and clock.max() > pd.Timedelta(0)  # local clocks jump, and may repeat an hour
    since_midnight = (clock - offset if jumps else clock).to_numpy()[time_of]
    dates = pd.Series(_parse_days(days, dayfirst).to_numpy()[day_of] + since_midnight, cells.index, name=cells.name)
    return dates.dt.tz_localize("UTC") if jumps else dates


def _split_stamps(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The day and the time of each cell. If all days are equally wide, cutting is far faster than replacing."""
    width = len(re.split("[T ]", cells.iloc[0])[0])
    if cells.str.match(rf"[\d/.-]{{{width}}}[T ]\d\d?:").all():
        return cells.str.slice(0, width), cells.str.slice(width + 1)
    days = cells.str.replace(r"(?:T|,? +)\d\d?:\d\d.*", "", regex=True)
    return days, cells.str.replace(r"^[^:]*?(?:[T ](\d\d?:.*))?$", r"\1", regex=True)


def _distinct(cells: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """The first cell with each value, and which of those each cell equals."""
    codes = cells.factorize()[0]
    return cells[np.diff(np.maximum.accumulate(codes), prepend=-1) > 0], codes


def _parse_times(times: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The time since midnight, and the offset from UTC."""
    parts = times.str.extract(f"^({CLOCK}) ?({ZONE})?$", flags=re.IGNORECASE)
    text = parts[0].where(times != "", "0:00").str.replace(",", ".").str.replace(" ", "")
    clock = _first_match(text, ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S%p", "%I:%M%p"))
    refuse(times[clock.isna()], "is not a time of day. Correct it, or pass date_format=.")
    zones = parts[1].where(parts[1].str.contains(r"\d"), "Z")
    offsets = {zone: pd.Timestamp(f"2000-01-01T00:00{zone}").utcoffset() for zone in zones.unique()}
    return clock - clock.dt.normalize(), zones.map(offsets)


def _parse_days(cells: pd.Series, dayfirst: bool | None) -> pd.Series:
    """Read the column in every way that the options allow, and insist that one way fits."""
    text = _simplify(cells)
    orders = {None: (DAY_FIRST, MONTH_FIRST), True: (DAY_FIRST,), False: (MONTH_FIRST,)}[dayfirst]
    readings = [_first_match(text.where(~matches(text, r"\d{1,7}")), DAYS + order) for order in orders]
    readings += [
        _first_match(text, MONTHS),
        _first_match(text.where(text.str.len() == 6), ("%Y%m",)),
        _first_match(text, ("%Y",)),
        _quarters(text),
    ]
    best = max(readings, key=pd.Series.count)
    refuse(
        cells[best.isna()],
        "is not a date like the others. Correct it, or give their spelling with dayfirst= or date_format=.",
    )
    if dayfirst is None and readings[0].count() == readings[1].count() == len(cells):
        refuse(
            cells[readings[0] != readings[1]],
            "may have the day or the month first. Pass dayfirst=True or dayfirst=False.",
        )
    year_first = _first_match(text, ("%y %m %d",))
    if dayfirst is None and year_first.notna().all() and _span(year_first) < _span(best):
        refuse(cells, "may have the year or the day first. Pass date_format=, or dayfirst=True.")
    # A year of two digits is never far in the future: 62 is 1962.
    future = ~text.str.contains(r"\d{4}") & (best.dt.year > pd.Timestamp.now().year + 1)
    return best.mask(future, best - pd.DateOffset(years=100))


def _simplify(cells: pd.Series) -> pd.Series:
    """`Monday, January 6th, 2020` as `jan 6 2020`."""
    text = cells.str.lower().str.replace(f"^{WEEKDAY}", "", regex=True)
    text = text.str.replace(r"(\d)(?:st|nd|rd|th)", r"\1", regex=True)
    text = text.str.replace(r"([a-z]{1,3})[a-z]*", r" \1 ", regex=True)
    return text.str.replace(r"[-/.,: ]+", " ", regex=True).str.strip()


def _first_match(text: pd.Series, formats: tuple[str, ...]) -> pd.Series:
    """Each cell under the first format that fits it, or NaT."""
    dates = pd.Series(pd.NaT, text.index, dtype="datetime64[us]")
    for spelling in formats:
        parsed = pd.to_datetime(text[dates.isna()], format=spelling, errors="coerce")
        dates = dates.fillna(parsed.dt.as_unit("us"))
    return dates


def _quarters(text: pd.Series) -> pd.Series:
    parts = text.str.replace(r"^(q \d) ?(\d{4})$", r"\2 \1", regex=True).str.extract(r"^(\d{4}) q ([1-4])$")
    months = parts[1].map({"1": "1", "2": "4", "3": "7", "4": "10"}).astype("str")
    return _first_match(parts[0] + " " + months, ("%Y %m",))


def _span(dates: pd.Series) -> pd.Timedelta:
    return dates.max() - dates.min()
