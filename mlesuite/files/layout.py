"""Where the table lies in a grid of cells: under titles and a header, above notes and further tables."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlesuite.base.dates.parsing import COMPACT_DATE, DATE, YEAR, matches, refuse
from mlesuite.base.dates.recognition import names_dates
from mlesuite.base.errors import DataError, OnlyHolidays
from mlesuite.files.cells import NUMBER, Kind, classify, stripped
from mlesuite.files.chain_names import is_side_by_side
from mlesuite.files.options import Options

HEAD_ROWS = 300  # enough to get past any title and notes, to the rows of data
TITLE_ROWS = 12  # CBOE writes three, and people add their own
LONGEST_MATURITY = 50  # years, as of the longest government bonds that curves quote
MONTH_TOLERANCE = 0.005  # in months: one month written as 0.083 years is 0.004 off
SUMMARY = r"(?:grand )?(?:totals?|sum|average|mean|count|rows|highest|lowest)\b.*"
FIGURE = r"[-+]?\d\S*"  # a number or a date, perhaps mistyped

type Name = str | tuple[str, str]


class Table(NamedTuple):
    """Rows of data by line number, under the names that the file gives them ("" for none).

    `key` is the column that marks a row as data, and `skipped` describes the lines left out.
    """

    cells: pd.DataFrame
    names: list[Name]
    key: int
    skipped: list[str]
    separator: str | None = None
    titles: tuple[tuple[str, ...], ...] = ()
    """The cells of the lines above the header."""


def find_table(grid: pd.DataFrame, options: Options, separator: str | None = None) -> Table:
    """Separate the data from all else."""
    grid, header = grid.set_axis(range(grid.shape[1]), axis=1).set_axis(range(1, len(grid) + 1)), options.header
    if separator in (",", " ") and not options.separator and _is_one_column(grid.head(HEAD_ROWS), separator, options):
        grid = _rejoined(grid, separator).to_frame(0)
    grid = grid.apply(stripped)
    header = _chain_header(grid) if header is None else header
    head = grid.loc[header or 1 :].head(HEAD_ROWS).fillna("")
    kinds = classify(head)
    figures = kinds[kinds.index != header].loc[lambda rows: rows.eq(Kind.NUMBER).any(axis=1)]
    if figures.empty:
        dated = kinds[kinds.eq(Kind.DATE).any(axis=1)]
        if kinds.shape[1] > 1 and len(dated) and not dated.eq(Kind.TEXT).any(axis=None):
            raise OnlyHolidays("there are no rows of numbers, only dates without a value.")
        raise DataError("there are no rows of numbers. If the cells are not split rightly, pass separator=.")

    # The column that marks a row as data holds the dates if there are any, or else the first numbers.
    key_kind = Kind.DATE if figures.eq(Kind.DATE).mean().max() >= 0.5 else Kind.NUMBER
    counts = figures.eq(key_kind).sum()
    keys = counts.index[2 * counts > counts.max()]
    key = next((at for at in keys if matches(head.loc[figures.index, at], COMPACT_DATE).mean() > 0.5), keys[0])

    first = header + 1 if header else _first_row(head, kinds, key, key_kind)
    headers = [header] if header else []
    if header is None and not (headers := _header_lines(head.loc[: first - 1], kinds, key)) and key_kind == Kind.NUMBER:
        _refuse_numeric_header(head.loc[first:])
    header_rows = head.loc[headers]
    cells = _data_rows(grid.loc[first:], key, key_kind, header_rows)
    others = grid.index.difference(cells.index).difference(headers)
    skipped = _describe(grid.loc[others].fillna("")) if len(others) else []
    titles = grid.loc[: min(headers, default=1) - 1].tail(TITLE_ROWS).fillna("").to_numpy()
    return Table(cells, _names(header_rows, key), key, skipped, separator, tuple(map(tuple, titles)))


def _chain_header(grid: pd.DataFrame) -> int | None:
    """The line of CBOE's header, whose repeated names would pass for the second of two levels."""
    for line, row in enumerate(grid.head(TITLE_ROWS).fillna("").to_numpy().tolist(), 1):
        if "puts" in map(str.lower, row) and is_side_by_side(row):
            return line
    return None


def _rejoined(grid: pd.DataFrame, separator: str) -> pd.Series:
    """The lines as they were before they were split."""
    lines = grid[0].fillna("")
    for at in grid.columns[1:]:
        lines = lines + (separator + grid[at]).fillna("")
    return lines.where(lines.str.strip(separator) != "", "")


def _is_one_column(head: pd.DataFrame, separator: str, options: Options) -> bool:
    """Whether rows such as `0,25` are one number each. Only a lone name above them, or `decimal`, can tell."""
    figure = r"[-+]?[\d.]+(?:,\d+)? ?%?"
    if head.shape[1] < 2 or not matches(stripped(head[0]), figure).any():
        return False
    rows = stripped(_rejoined(head, separator)).loc[lambda rows: rows != ""]
    figures = rows[matches(rows, figure)]
    if figures.empty or 2 * len(figures) < len(rows):
        return False
    titles, split = rows[rows.index < figures.index[0]], figures[figures.str.contains(",")]
    if titles.empty and options.decimal is None and not figures.str.contains(r"\.(?:\d{0,2}|\d{4,})(?:,|$)").any():
        refuse(split, "may be one number or two. Pass decimal=',' for one, or separator=',' for two.")
    return separator == " " or options.decimal == "," or (not titles.empty and "," not in titles.iloc[-1])


def _first_row(head: pd.DataFrame, kinds: pd.DataFrame, key: int, key_kind: Kind) -> int:
    """Start from a typical row and climb past damaged ones, so that none is taken for a title."""
    values, keyed = kinds.isin([Kind.NUMBER, Kind.DATE]).sum(axis=1), kinds[key] == key_kind
    first = (keyed & (2 * values > values[keyed].median())).idxmax()
    for line in reversed(kinds.index[(kinds.index < first) & kinds.any(axis=1)]):
        row, label = kinds.loc[line], head.loc[line, key]
        figures = keyed[line] or row.eq(Kind.NUMBER).any() or re.fullmatch(FIGURE, label)
        dashes = len(row) > 1 and not "".join(head.loc[line]).strip("-")  # a rule, or a row of no units
        if not figures and (row.max() != Kind.MISSING or dashes):
            break
        named_above = line - 1 in kinds.index and kinds.loc[line - 1, row != Kind.EMPTY].eq(Kind.TEXT).all()
        if row[key] in (Kind.TEXT, Kind.EMPTY) and (names_dates(label) or not named_above):
            break  # a header of maturities or strikes
        first = line
    return first


def _header_lines(above: pd.DataFrame, kinds: pd.DataFrame, key: int) -> list[int]:
    """The line that names the columns, or two lines where names repeat, as with several tickers."""
    numeric = kinds.columns[kinds.drop(above.index).eq(Kind.NUMBER).any()]
    filled = kinds.loc[above.index] != Kind.EMPTY
    named = filled[numeric.drop([key], errors="ignore") if len(numeric) > 1 else numeric].sum(axis=1)
    named[above[0].str.fullmatch("(?:#|```|sep=).*|NA") & ~filled.iloc[:, 1:].any(axis=1)] = 0
    if not named.any():
        return []
    if above[key].iloc[named.argmax()]:  # under a blank corner, metadata may follow the header for long
        paragraph = (~filled.any(axis=1)).cumsum()
        named = named[paragraph == paragraph[2 * named > named.max()].iloc[-1]]
    lines = sorted(named.index[named == named.max()], key=lambda line: above.loc[line, key].lower() == "ticker")
    if above.shape[1] == 1 and len(lines) > 1:
        words = above.loc[lines[1:], 0].rename(above.loc[lines[0], 0])
        refuse(words, f"is not a number. If it is the column's name, pass header={lines[1]}.")
    main = next((line for line in reversed(lines) if names_dates(above.loc[line, key])), lines[0])
    if above.loc[main, numeric].is_unique:
        return [main]
    tickers, groups = [line for line in lines if line != main], [line for line in named.index[named > 0] if line < main]
    return [main, tickers[0]] if tickers else [*groups[-1:], main]


def _refuse_numeric_header(rows: pd.DataFrame) -> None:
    """Ask about a first row that may be maturities in years, or the 0, 1, 2 that pandas writes as names."""
    years = rows.replace(",", ".", regex=True).apply(pd.to_numeric, errors="coerce").dropna(how="all", axis=1)
    months = 12 * years
    whole_months = ((months - months.round()).abs() < MONTH_TOLERANCE) & (years >= 0) & (years <= LONGEST_MATURITY)
    rising = years.iloc[0].diff().dropna().gt(0).all() and (years.shape[1] > 1 or rows.iloc[0, 0] == "0")
    if rising and whole_months.iloc[0].all() and whole_months.iloc[1:].all(axis=1).mean() < 0.5:
        refuse(rows[0], f"may begin a row of names or of data. Pass header={rows.index[0]} for names, or header=0.")


def _names(headers: pd.DataFrame, key: int) -> list[Name]:
    """One name a column. Under a header of two lines it is a pair, except for the key column."""
    if len(headers) < 2:
        return [" ".join(" ".join(cells).split()) for _, cells in headers.items()]
    groups = headers.iloc[0].replace("", None).ffill().fillna("")  # merged cells hold their text only once
    return [(groups[at], name) if name and at != key else "" for at, name in enumerate(headers.iloc[1])]


def _data_rows(rows: pd.DataFrame, key: int, key_kind: Kind, headers: pd.DataFrame) -> pd.DataFrame:
    """Leave out empty rows, comments, repeated headers and what follows the table.

    A row that is none of these stays, however odd, so that reading its cells names the fault.
    """
    keyed = matches(rows[key], DATE if key_kind == Kind.DATE else NUMBER)
    if keyed.all():
        return rows
    odd = rows[~keyed].fillna("")
    kinds = classify(odd)
    empty, comment = ~kinds.any(axis=1), odd[0].str.match("# |#$|```")
    repeated = odd.apply(lambda cells: cells.isin(headers[cells.name])).all(axis=1) & ~empty
    notes = kinds.eq(Kind.TEXT).any(axis=1) & ~kinds.eq(Kind.NUMBER).any(axis=1) & ~matches(odd[key], FIGURE)
    if rows.shape[1] == 1:  # a word straight under a lone column is a stray value
        notes &= (odd.index - 1).isin(odd.index)
    notes |= matches(odd[key], SUMMARY) | repeated
    labels = rows[key].drop(odd.index[empty | comment | notes])
    for end in odd.index[notes & ~comment][:HEAD_ROWS]:
        if labels.loc[end:].empty or _restates(labels.loc[end:], labels.loc[:end]):
            rows = rows.loc[: end - 1]
            break
    return rows.drop(odd.index[empty | comment | repeated], errors="ignore")


def _restates(later: pd.Series, labels: pd.Series) -> bool:
    """Whether further tables cover the first one's period again, by year or under other weights, as French's do."""
    dated = labels.is_unique and matches(labels.head(1), f"{COMPACT_DATE}|{DATE}").any()
    return bool(dated and (matches(later, YEAR) | (matches(later, COMPACT_DATE) & later.isin(labels))).all())


def _describe(rows: pd.DataFrame) -> list[str]:
    """One note for each run of lines that were left out and hold something."""
    rows, notes = rows[rows.ne("").any(axis=1)], []
    for _, run in rows.groupby(rows.index - np.arange(len(rows))):
        lines = f"line {run.index[0]}" if len(run) == 1 else f"lines {run.index[0]} to {run.index[-1]}"
        notes.append(f"{lines}: {' '.join(run.iloc[0]).strip()[:60]}")
    return notes
