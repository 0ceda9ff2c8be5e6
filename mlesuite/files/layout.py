"""Where the table lies in a grid of cells: under titles and a header, above notes and further tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..base.errors import DataError
from .cells import DATE, NUMBER, SPACES, Kind, classify, matches, names_dates, refuse

HEAD_ROWS = 300
SUMMARY = r"(?:grand )?(?:totals?|sum|average|mean|count|rows|highest|lowest)\b.*"

type Name = str | tuple[str, str]


@dataclass(frozen=True)
class Table:
    """Rows of data by line number, under the names that the file gives them ("" for none)."""

    cells: pd.DataFrame
    names: list[Name]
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
    key, key_kind = _find_key(below)
    if header is None:
        first = _first_row(head, kinds, key, key_kind)
        headers = _header_lines(head.loc[: first - 1], kinds, key)
        if not headers and key_kind == Kind.NUMBER:
            _check_headless(head.loc[first:])
        if headers and key_kind == Kind.NUMBER:  # units may lie under the header, but `1.5M` is data
            figures = head.loc[max(headers) + 1 : first, key].str.match(r"[-+]?\d")
            first = min([first, *figures.index[figures]])
    else:
        first = header + 1 if header else _first_row(head, kinds, key, key_kind)
        headers = [header] if header else []
    names = _names(head.loc[headers], key)
    cells = _data_rows(grid.loc[first:], key, key_kind, head.loc[headers])
    others = grid.drop(index=headers).loc[lambda rows: ~rows.index.isin(cells.index)].fillna("")
    return Table(cells, names, _describe(others), separator)


def _find_key(kinds: pd.DataFrame) -> tuple[int, Kind]:
    """The column that marks a row as data: the dates if there are any, or else the first numbers."""
    figures = kinds[kinds.eq(Kind.NUMBER).any(axis=1)]
    kind = Kind.DATE if figures.eq(Kind.DATE).mean().max() >= 0.5 else Kind.NUMBER
    counts = figures.eq(kind).sum()
    return (2 * counts > counts.max()).idxmax(), kind


def _first_row(head: pd.DataFrame, kinds: pd.DataFrame, key: int, key_kind: Kind) -> int:
    """Start from a typical row and climb past damaged ones, so that none is taken for a title."""
    values = kinds.isin([Kind.NUMBER, Kind.DATE]).sum(axis=1)
    keyed = kinds[key] == key_kind
    first = (keyed & (2 * values > values[keyed].median())).idxmax()
    for line in reversed(kinds.index[(kinds.index < first) & kinds.any(axis=1)]):
        has_figures = keyed[line] or kinds.loc[line].eq(Kind.NUMBER).any()
        if not has_figures and kinds.loc[line].max() != Kind.MISSING:
            break
        if kinds.loc[line, key] in (Kind.TEXT, Kind.EMPTY):  # perhaps a header of maturities or strikes
            named_above = line > 1 and (kinds.loc[line - 1] == Kind.TEXT)[kinds.loc[line] > 0].all()
            if names_dates(head.loc[line, key]) or not named_above:
                break
        first = line
    return first


def _header_lines(above: pd.DataFrame, kinds: pd.DataFrame, key: int) -> list[int]:
    """The line that names the columns, or two where names repeat, as with several tickers."""
    body = kinds.drop(above.index)
    numeric = body.columns[body.eq(Kind.NUMBER).any()]
    named = above[numeric.drop(key, errors="ignore") if len(numeric) > 1 else numeric].ne("").sum(axis=1)
    remarks = above[0].str.startswith("#") | above[0].str.startswith("```") | above[0].str.startswith("sep=")
    named[remarks & above.iloc[:, 1:].eq("").all(axis=1)] = 0
    if not named.any():
        return []
    block = above.eq("").all(axis=1).cumsum()
    nearest = named[block == block[named[2 * named > named.max()].index[-1]]]
    lines = list(nearest.index[nearest == nearest.max()])
    if above.shape[1] == 1 and len(lines) > 1:
        refuse(
            above.loc[lines[1:], 0].rename(above.loc[lines[0], 0]),
            f"is not a number. If it is the column's name, pass header={lines[1]}.",
        )
    lines.sort(key=lambda line: above.loc[line, key].lower() == "ticker")
    main = next((line for line in reversed(lines) if names_dates(above.loc[line, key])), lines[0])
    if above.loc[main, numeric].is_unique:
        return [main]
    groups = [line for line in nearest.index[nearest > 0] if line < main]
    tickers = [line for line in lines if line != main]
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
    kinds = classify(odd)
    empty = ~kinds.any(axis=1)
    comment = odd[0].str.match("# |#$|```")
    repeated = odd.apply(lambda cells: cells.isin(headers[cells.name])).all(axis=1) & ~empty
    prose = kinds.eq(Kind.TEXT).any(axis=1) & ~kinds.eq(Kind.NUMBER).any(axis=1)
    if rows.shape[1] == 1:  # a word straight under a lone column is a stray value
        prose &= (odd.index - 1).isin(odd.index)
    summary = matches(odd[key], SUMMARY)
    harmless = odd.index[empty | comment | repeated | prose | summary]
    for end in odd.index[(prose | summary | repeated) & ~comment][:HEAD_ROWS]:
        later = rows.loc[end:, key].drop(harmless, errors="ignore")
        if later.empty or (repeated.loc[end:].any() and _restates(later, rows.loc[: end - 1, key])):
            rows = rows.loc[: end - 1]
            break
    left_out = odd.index[empty | comment | repeated]
    return rows.drop(left_out, errors="ignore") if len(left_out) else rows


def _restates(later: pd.Series, labels: pd.Series) -> bool:
    """Whether further tables cover the first one's dates again, as Kenneth French's annual ones do."""
    monthly = matches(labels.head(1), rf"\d{{6}}|\d{{8}}|{DATE}").all()
    return monthly and (later.isin(labels) | matches(later, r"\d{4}")).all()


def _describe(rows: pd.DataFrame) -> list[str]:
    """One note for each run of lines that were left out and hold something."""
    rows = rows[rows.ne("").any(axis=1)]
    notes = []
    for _, run in rows.groupby(rows.index - np.arange(len(rows))):
        first, last = run.index[[0, -1]]
        lines = f"line {first}" if first == last else f"lines {first} to {last}"
        notes.append(f"{lines}: {' '.join(run.iloc[0]).strip()[:60]}")
    return notes
