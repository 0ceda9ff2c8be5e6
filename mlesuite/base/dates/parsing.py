"""Dates as people and vendors write them: days, weeks, months, quarters and years, with or without a time of day."""

import datetime
import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlesuite.base.errors import DataError

CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?"
DIGITS_CLOCK = r"(?:[01]?\d|2[0-3])(?:[0-5]\d){0,2}|[3-5]\d(?:[0-5]\d)?"  # without leading zeros, 30 is 00:30
ZONE = r"z|utc|gmt|[-+][01]\d(?::?[0-5]\d)?"
WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
YEAR = r"(?:1[6-9]|2[01])\d\d"
YEAR_MONTH = rf"{YEAR}(?:0[1-9]|1[0-2])"
YEAR_MONTH_DAY = rf"{YEAR_MONTH}[0-3]\d(?:[0-2]\d(?:[0-5]\d){{1,2}})?"  # perhaps with hours, minutes and seconds
COMPACT_DATE = rf"{YEAR_MONTH}(?:[0-3]\d)?"
SERIAL = r"[1-7]\d{4}(?:[.,]\d+)?"  # a spreadsheet's count of days: 1927 to 2119
UNIX_TIME = r"-?\d{9,10}(?:\d{3}){0,3}(?:[.,]\d+)?"  # in seconds, or in thousandths down to nanoseconds

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WORD = r"[^\d ,./-]{3,10}\.?"  # a month's name in any language
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_CALENDARS = (
    r"\d{3}/\d\d/\d\d|\d{4}[-/._] ?\d\d?[-/._] ?\d\d?\.?|\d\d?[-/._] ?\d\d?[-/._] ?(?:\d\d|\d{4})",
    r"\d{4}[年년] ?\d\d?[月월](?: ?\d\d?[日일])?",
    r"\d{4}(?:[-/]|[-: ]?[mqw])\d\d?|\d\d?[-/]\d{4}|(?:q\d|\dq)[-/ ]?\d{4}",
    rf"{_DAY}[-/ ]?{_MONTH}[-/, ]*\d{{2,4}}|{_MONTH}[-/, ]*\d{{2,4}}|\d{{4}}[-/ ]{_MONTH}(?:[-/ ]\d\d?)?",
    rf"(?:{_DAY}[-/ ]{_WORD}|{_WORD}[-/ ]+{_DAY})[-/, ]+(?:\d\d|\d{{4}})",
)
DATE = rf"(?:{WEEKDAY})?(?:{'|'.join(_CALENDARS)})(?:(?:t|,? +)\d\d?:\d\d.*)?|\d{{8}}[t ]+\d\d?:?\d\d.*"
"""The shape of a date, whether or not it can be read. Bare numbers such as 201901 are not included."""

# Formats apply once punctuation has become single spaces. A column may mix those of one tuple.
DAYS = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y", "%Y %b %d")
DAY_FIRST = ("%d %m %Y", "%d %m %y")
MONTH_FIRST = ("%m %d %Y", "%m %d %y")
MONTHS = ("%Y %m", "%Y m %m", "%m %Y", "%b %Y", "%Y %b", "%b %y")
CLOCKS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S%p", "%I:%M%p")
# A parse that fails is slow, so a format is tried only on cells of its shape. Other fields have one or two digits.
_FIELDS = {"Y": r"\d{4}", "G": r"\d{4}", "f": r"\d+", "b": r"\D+", "p": r"\D+"}

LAST_SHORT_YEAR = 2049
"""A column of two-digit years ends in the hundred years up to this one."""

FEW_ROWS = 20  # so few serial numbers can miss two weekdays, or spell valid dates, by chance


class UnreadableCell(DataError):
    """The first of some cells, which cannot be read, or can be in two ways. `remedy` speaks of `read_table`."""

    def __init__(self, cells: pd.Series, problem: str, remedy: str) -> None:
        self.row, self.problem = cells.index[0], f"{cells.iloc[0][:60]!r} {problem}"
        super().__init__(f"line {self.row}, column {cells.name!r}: {self.problem} {remedy}".rstrip())


def refuse(cells: pd.Series, problem: str, remedy: str = "") -> None:
    """Raise for the first of these cells, if there are any."""
    if len(cells):
        raise UnreadableCell(cells, problem, remedy)


def matches(cells: pd.Series, pattern: str) -> pd.Series:
    """Which cells match the pattern in full, in any letter case. `str.fullmatch` takes 2 ms to inspect `DATE`."""
    text = pa.array(cells, pa.large_string())
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        pattern = pattern.replace(r"\d", r"\p{Nd}")  # digits of any script, which are slower to compile
    found = pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True)
    return pd.Series(np.array(found.fill_null(False)), cells.index, name=cells.name, copy=False)


def parse_dates(cells: pd.Series, dayfirst: bool | None = None, date_format: str | None = None) -> pd.DatetimeIndex:
    """The dates in a column of text. A week, a month, a quarter or a year becomes its first day.

    Times that state their offset from UTC stay instants: at that offset, or in UTC if it changes. Local
    midnights are calendar dates, and have no zone.
    """
    if date_format:
        try:
            dates = pd.to_datetime(cells, format=date_format, errors="coerce", utc="%z" in date_format)
        except (ValueError, re.error) as error:
            raise DataError(f"date_format is not a `strptime` format: {error}") from None
        refuse(cells[dates.isna()], f"does not match date_format={date_format!r}.", "Correct one of them.")
        return pd.DatetimeIndex(_in_one_century(dates) if "%y" in date_format else dates).as_unit("us")
    with suppress(pa.ArrowInvalid):  # ISO 8601, which is most long files
        pa.array(cells.head(100)).cast(pa.timestamp("us"))  # a cast that fails is slow on a whole column
        return pd.DatetimeIndex(np.asarray(pa.array(cells).cast(pa.timestamp("us"))), copy=False)
    if re.fullmatch(r"-?[\d.,]+", cells.iloc[0]):
        cells = cells.str.replace(r"^(\d+)[.,]0*$", r"\1", regex=True)
        if matches(cells, SERIAL).all():
            return _from_serial_numbers(cells)
        if matches(cells, YEAR_MONTH_DAY).all():
            cells = cells.str.replace(r"^(\d{8})(\d)", r"\1 \2", regex=True)
        elif matches(cells, UNIX_TIME).mean() > 0.5 and matches(cells, r"-?\d+(?:[.,]\d+)?").all():
            return _from_unix_time(_counts(cells))
    return _parse_stamps(cells, dayfirst)


def _counts(cells: pd.Series) -> np.ndarray:
    return cells.str.replace(",", ".").astype(float).to_numpy()


def _from_serial_numbers(cells: pd.Series) -> pd.DatetimeIndex:
    """A spreadsheet's days. Those of SAS, Stata and R start elsewhere, which moves the weekend."""
    dates = pd.to_datetime(_counts(cells), unit="D", origin="1899-12-30").round("s").as_unit("us")
    weekdays = set(dates.day_of_week)
    moved_weekend = len(weekdays) == 5 and max(weekdays) > 4
    if len(cells) > FEW_ROWS and (moved_weekend or matches(cells, r"\d(?:0[1-9]|1[0-2])[0-3]\d").all()):
        refuse(cells, "does not count days as a spreadsheet does.", "Write the dates out, or pass date_format=.")
    return dates


def _from_unix_time(counts: np.ndarray) -> pd.DatetimeIndex:
    """Instants in UTC. The unit is the one that puts them between 1973 and 2286."""
    thousands = (int(np.log10(abs(counts).max())) - 7) // 3
    stamps = pd.DatetimeIndex((counts * 1e3 ** (2 - thousands)).round().astype("datetime64[us]"))
    return stamps if stamps.is_normalized else stamps.tz_localize("UTC")


def _parse_stamps(cells: pd.Series, dayfirst: bool | None) -> pd.DatetimeIndex:
    """Days and times repeat, so each distinct one is parsed once."""
    (days, day_of), (times, time_of) = map(_distinct, _split_stamps(cells))
    clocks, offsets = _parse_times(times)
    dates = _parse_days(days, dayfirst).iloc[day_of]
    if not days.str.contains(r"\d{4}").any():
        dates = _in_one_century(dates)
    local = pd.DatetimeIndex(dates.to_numpy() + clocks.to_numpy()[time_of]).as_unit("us")
    if offsets.isna().all() or local.is_normalized:
        return local
    refuse(times[offsets.isna()], "has no offset from UTC, and other rows have one.", "Give it to all or to none.")
    instants = (local - offsets.to_numpy()[time_of]).tz_localize("UTC")
    return instants.tz_convert(datetime.timezone(offsets.iloc[0])) if offsets.nunique() == 1 else instants


def _split_stamps(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The day and the time of each cell. If all days are equally wide, cutting is far faster than replacing."""
    width = len(re.split("[T ]", cells.iloc[0])[0])
    if width >= 6 and cells.str.match(rf"[\d/.-]{{{width}}}[T ] ?\d").all():
        return cells.str.slice(0, width), cells.str.slice(width + 1)
    days = cells.str.replace(r"(?:[Tt]|,? +)\d\d?:\d\d.*", "", regex=True)
    return days, cells.str.replace(r"^[^:]*?(?:[Tt ](\d\d?:.*))?$", r"\1", regex=True)


def _distinct(cells: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """The first cell with each value, and which of those each cell equals."""
    codes = cells.factorize()[0]
    return cells[np.diff(np.maximum.accumulate(codes), prepend=-1) > 0], codes


def _parse_times(times: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The time since midnight, and the offset from UTC where one is stated. A zone's name, such as EST, is dropped."""
    parts = times.str.extract(rf"^ *({CLOCK}|\d{{1,6}}) ?(?:({ZONE})|[a-z_/]{{2,}})?$", flags=re.IGNORECASE)
    text = parts[0].where(times != "", "0:00").str.replace(",", ".").str.replace(" ", "")
    if matches(text, r"\d+").all():  # 93500 is 09:35:00, and 935 is 09:35
        width, spelling = (6, "%H%M%S") if text.str.len().max() > 4 else (4, "%H%M")
        hours_only = text.str.len().max() <= 2
        clocks = _first_match(text, ("%H",)) if hours_only else _first_match(text.str.zfill(width), (spelling,))
    else:
        clocks = _first_match(text, CLOCKS)
    refuse(times[clocks.isna()], "is not a time of day.", "Correct it, or pass date_format=.")
    zones = parts[1].str.replace(r"^\D+$", "Z", regex=True)
    offsets = {zone: pd.Timestamp(f"2000-01-01T00:00{zone}").utcoffset() for zone in zones.dropna().unique()}
    return clocks - clocks.dt.normalize(), zones.map(offsets)


def _parse_days(cells: pd.Series, dayfirst: bool | None) -> pd.Series:
    """Read the column in every way that `dayfirst` allows, and insist that one way fits."""
    text = _simplify(cells)
    orders = {None: (DAY_FIRST, MONTH_FIRST), True: (DAY_FIRST,), False: (MONTH_FIRST,)}[dayfirst]
    plain = _first_match(text.where(~matches(text, r"\d{1,7}")), DAYS)
    readings = [plain.fillna(_first_match(text, order)) for order in orders]
    if all(reading.hasnans for reading in readings):
        readings += _periods(text)
    best = max(readings, key=pd.Series.count)
    spelling = "Correct it, or give their spelling with dayfirst= or date_format=."
    refuse(cells[best.isna()], "is not a date in the spelling of the others, or in any that is known.", spelling)
    if dayfirst is None and readings[0].count() == readings[1].count() == len(cells):
        either = "Pass dayfirst=True or dayfirst=False."
        refuse(cells[readings[0] != readings[1]], "may have the day or the month first.", either)
    if text.str.contains(r"\d{4}").any():
        return best
    year_first = _first_match(text, ("%y %m %d",))
    if dayfirst is None and not year_first.hasnans and _span(year_first) < _span(best):
        refuse(cells, "may have the year or the day first.", "Pass date_format=, or dayfirst=True.")
    return best


def _span(dates: pd.Series) -> np.timedelta64:
    return np.ptp(_in_one_century(dates).to_numpy())


def _simplify(cells: pd.Series) -> pd.Series:
    """`Monday, January 6th, 2020` as `jan 6 2020`."""
    text = cells.str.lower().str.replace(f"^{WEEKDAY}", "", regex=True)
    text = text.str.replace(r"(\d)(?:st|nd|rd|th)", r"\1", regex=True)
    text = text.str.replace(r"([a-z]{1,3})[a-z]*", r" \1 ", regex=True)
    return text.str.replace(r"[-/.,: 年月日년월일]+", " ", regex=True).str.strip()


def _first_match(text: pd.Series, formats: tuple[str, ...]) -> pd.Series:
    """Each cell under the first format that fits it, or NaT."""
    dates = np.full(len(text), "NaT", "datetime64[us]")
    for spelling in formats:
        shape = re.sub("%(.)", lambda field: _FIELDS.get(field[1], r"\d\d?"), spelling).replace(" ", r"\s+")
        if (unread := np.isnat(dates)).any() and (likely := unread & matches(text, shape).to_numpy()).any():
            dates[likely] = pd.to_datetime(text[likely], format=spelling, errors="coerce", cache=False)
    return pd.Series(dates, text.index)


def _periods(text: pd.Series) -> list[pd.Series]:
    """The cells as months in two ways, as years, as quarters and as ISO weeks."""
    quarters = text.str.replace(r"^(?:q (\d) ?|(\d) q )(\d{4})$", r"\3 q \1\2", regex=True)
    for quarter, month in ("1", "1"), ("2", "4"), ("3", "7"), ("4", "10"):
        quarters = quarters.str.replace(f"q {quarter}$", f"from {month}", regex=True)
    return [
        _first_match(text, MONTHS),
        _first_match(text.where(text.str.len() == 6), ("%Y%m",)),
        _first_match(text, ("%Y",)),
        _first_match(quarters, ("%Y from %m",)),
        _first_match(text + " 1", ("%G w %V %u",)),
    ]


def _in_one_century(dates: pd.Series) -> pd.Series:
    """Dates with two-digit years as one unbroken history, in whatever order its rows are.

    Rows that are in order stay so, however long they run. Otherwise the history begins after the
    longest stretch of a century in which it has no date.
    """
    within_century = (dates.dt.year % 100 + (dates.dt.day_of_year - 0.5) / 366).to_numpy()
    years = np.unwrap(within_century, period=100)
    if (np.diff(years) > 0).any() and (np.diff(years) < 0).any():
        distinct = np.unique(within_century)
        first = distinct[np.diff(distinct, prepend=distinct[-1] - 100).argmax()]
        years = within_century + 100 * (within_century < first)
    years = np.floor(years).astype(int)
    years += (LAST_SHORT_YEAR - years.max()) // 100 * 100
    days = pd.to_datetime({"year": years, "month": dates.dt.month.to_numpy(), "day": 1}).set_axis(dates.index)
    moved = days + (dates.dt.tz_localize(None) - dates.dt.tz_localize(None).dt.to_period("M").dt.start_time)
    return moved.dt.tz_localize(dates.dt.tz)
