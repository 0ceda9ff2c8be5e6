"""Where the table lies in a grid of cells: under titles and a header, above notes and further tables."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..base.errors import DataError
from .cells import COMPACT_DATE, DATE, NUMBER, SPACES, YEAR, Kind, classify, matches, names_dates, refuse

HEAD_ROWS = 300
SUMMARY = r"(?:grand )?(?:totals?|sum|average|mean|count|rows|highest|lowest)\b.*"
FIGURE = r"[-+]?\d\S*"  # a number or a date, perhaps mistyped

type Name = str | tuple[str, str]


@dataclass(frozen=True)
class Table:
    """Rows of data by line number, under the names that the file gives them ("" for none).

    `key` is the column that marks a row as data, and `skipped` describes the lines left out.
    """

    cells: pd.DataFrame
    names: list[Name]
    key: int
    skipped: list[str]
    separator: str | None = None

    @property
    def labels(self) -> list[Name]:
        """The names, with `column 1` and so on where there is none."""
        return [name or f"column {at + 1}" for at, name in enumerate(self.names)]


def find_table(grid: pd.DataFrame, header: int | None, separator: str | None = None) -> Table:
    """Separate the data from all else. `header` is the line of the names, or 0 for none."""
    grid = pd.DataFrame(dict(enumerate(cells.str.strip(SPACES + "\t\r\n") for _, cells in grid.items())))
    grid.index += 1
    head = grid.loc[header or 1 :].head(HEAD_ROWS).fillna("")
    kinds = classify(head)
    below = kinds.iloc[1:] if header else kinds
    if not below.eq(Kind.NUMBER).any(axis=None):
        raise DataError("there are no rows of numbers. If the cells are not split rightly, pass separator=.")
    key, key_kind = _find_key(head, below)
    first = header + 1 if header else _first_row(head, kinds, key, key_kind)
    if header is None:
        headers = _header_lines(head.loc[: first - 1], kinds, key)
        if not headers and key_kind == Kind.NUMBER:
            _check_headless(head.loc[first:])
    else:
        headers = [header] if header else []
    cells = _data_rows(grid.loc[first:], key, key_kind, head.loc[headers])
    others = grid[~grid.index.isin(cells.index) & ~grid.index.isin(headers)].fillna("")
    return Table(cells, _names(head.loc[headers], key), key, _describe(others), separator)


def _find_key(head: pd.DataFrame, kinds: pd.DataFrame) -> tuple[int, Kind]:
    """The column that marks a row as data: the dates if there are any, or else the first numbers."""
    figures = kinds[kinds.eq(Kind.NUMBER).any(axis=1)]
    kind = Kind.DATE if figures.eq(Kind.DATE).mean().max() >= 0.5 else Kind.NUMBER
    counts = figures.eq(kind).sum()
    candidates = counts.index[2 * counts > counts.max()]
    compact = (at for at in candidates if matches(head.loc[figures.index, at], COMPACT_DATE).mean() > 0.5)
    return next(compact, candidates[0]), kind


def _first_row(head: pd.DataFrame, kinds: pd.DataFrame, key: int, key_kind: Kind) -> int:
    """Start from a typical row and climb past damaged ones, so that none is taken for a title."""
    values = kinds.isin([Kind.NUMBER, Kind.DATE]).sum(axis=1)
    keyed = kinds[key] == key_kind
    first = (keyed & (2 * values > values[keyed].median())).idxmax()
    for line in reversed(kinds.index[(kinds.index < first) & kinds.any(axis=1)]):
        row, label = kinds.loc[line], head.loc[line, key]
        figures = keyed[line] or row.eq(Kind.NUMBER).any() or re.fullmatch(FIGURE, label)
        dashes = len(row) > 1 and not "".join(head.loc[line]).strip("-")  # a rule, or a row of no units
        if not figures and (row.max() != Kind.MISSING or dashes):
            break
        if row[key] in (Kind.TEXT, Kind.EMPTY):  # perhaps a header of maturities or strikes
            named_above = line > 1 and kinds.loc[line - 1, row != Kind.EMPTY].eq(Kind.TEXT).all()
            if names_dates(label) or not named_above:
                break
        first = line
    return first


def _header_lines(above: pd.DataFrame, kinds: pd.DataFrame, key: int) -> list[int]:
    """The line that names the columns, or two lines where names repeat, as with several tickers."""
    numeric = kinds.columns[kinds.drop(above.index).eq(Kind.NUMBER).any()]
    named = above[numeric.drop(key, errors="ignore") if len(numeric) > 1 else numeric].ne("").sum(axis=1)
    named[above[0].str.match("#|```|sep=") & above.iloc[:, 1:].eq("").all(axis=1)] = 0
    if not named.any():
        return []
    if above.loc[named.idxmax(), key]:  # under a blank corner, metadata may follow the header for long
        paragraph = above.eq("").all(axis=1).cumsum()
        named = named[paragraph == paragraph[2 * named > named.max()].iloc[-1]]
    lines = sorted(named.index[named == named.max()], key=lambda line: above.loc[line, key].lower() == "ticker")
    if above.shape[1] == 1 and len(lines) > 1:
        words = above.loc[lines[1:], 0].rename(above.loc[lines[0], 0])
        refuse(words, f"is not a number. If it is the column's name, pass header={lines[1]}.")
    main = next((line for line in reversed(lines) if names_dates(above.loc[line, key])), lines[0])
    if above.loc[main, numeric].is_unique:
        return [main]
    tickers = [line for line in lines if line != main]
    groups = [line for line in named.index[named > 0] if line < main]
    return [main, tickers[0]] if tickers else [*groups[-1:], main]


def _check_headless(rows: pd.DataFrame) -> None:
    """Ask about a first row that may be maturities in years, or the 0, 1, 2 that pandas writes as names."""
    years = rows.replace(",", ".", regex=True).apply(pd.to_numeric, errors="coerce").dropna(how="all", axis=1)
    whole_months = ((12 * years - (12 * years).round()).abs() < 0.005) & (years >= 0) & (years <= 50)
    first = years.iloc[0]
    ladder = first.diff().dropna().gt(0).all() and (len(first) > 1 or rows.iloc[0, 0] == "0")
    if ladder and whole_months.iloc[0].all() and whole_months.iloc[1:].all(axis=1).mean() < 0.5:
        line = rows.index[0]
        raise DataError(
            f"line {line}: {' '.join(rows.iloc[0])[:60]!r} may be names or data. "
            f"Pass header={line} for names, or header=0 for data."
        )


def _names(headers: pd.DataFrame, key: int) -> list[Name]:
    """One name a column. Under a header of two lines it is a pair, except for the key column."""
    if len(headers) < 2:
        return [" ".join(" ".join(cells).split()) for _, cells in headers.items()]
    groups, members = headers.iloc[0], headers.iloc[1]
    groups = groups.mask(groups == "").ffill().fillna("")  # merged cells hold their text only once
    return [(groups[at], name) if name and at != key else "" for at, name in members.items()]


def _data_rows(rows: pd.DataFrame, key: int, key_kind: Kind, headers: pd.DataFrame) -> pd.DataFrame:
    """Leave out empty rows, comments, repeated headers and what follows the table.

    A row that is none of these stays, however odd, so that reading its cells names the fault.
    """
    keyed = matches(rows[key], DATE if key_kind == Kind.DATE else NUMBER)
    odd = rows[~keyed].fillna("")
    if odd.empty:
        return rows
    kinds = classify(odd)
    empty = ~kinds.any(axis=1)
    comment = odd[0].str.match("# |#$|```")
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
    """Whether further tables cover the first one's period again, as in Kenneth French's files.

    His give the same months under other weights, or whole years.
    """
    if not labels.is_unique or not matches(labels.head(1), f"{COMPACT_DATE}|{DATE}").any():
        return False
    return (matches(later, YEAR) | (matches(later, COMPACT_DATE) & later.isin(labels))).all()


def _describe(rows: pd.DataFrame) -> list[str]:
    """One note for each run of lines that were left out and hold something."""
    rows = rows[rows.ne("").any(axis=1)]
    notes = []
    for _, run in rows.groupby(rows.index - np.arange(len(rows))):
        first, last = run.index[[0, -1]]
        lines = f"line {first}" if first == last else f"lines {first} to {last}"
        notes.append(f"{lines}: {' '.join(run.iloc[0]).strip()[:60]}")
    return notes
