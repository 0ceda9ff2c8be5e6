"""The files of an `update`, read as the saved fit's own were."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from mlesuite.base.errors import DataError, OnlyHolidays
from mlesuite.batch.batch import Batch
from mlesuite.batch.samples import Windows
from mlesuite.cli import book, chains
from mlesuite.cli.columns import find, flat, name_of, pick, table_of
from mlesuite.cli.data import divide_percent, joined_table, priced_columns, takes_columns
from mlesuite.cli.options import Source
from mlesuite.cli.reading import FILE, JOIN, Reading
from mlesuite.cli.values import flag
from mlesuite.results.fit import Fit

UNITS = ("prices", "percent", "from_percent")
"""The options that an update cannot change, since the fit's data are in the units that they gave."""


class LaterRows(NamedTuple):
    """One file's rows, or those of a book's files together."""

    table: pd.DataFrame
    """The observations, the regressors beside them and the groups, under the names that the fit knows."""

    groups: list[str]
    joined: dict[str, pd.DataFrame]
    refused: dict[str, str]
    """By series of a batch, why its file could not be read."""


def reading_of(saved: Fit | Batch, given: Source) -> Reading:
    """The saved one. For a fit that was saved in Python, it comes from the fit's columns and the options given."""
    if saved.reading:
        reading = Reading.from_json(saved.reading)
        for name in UNITS:
            if name in given.given and given.given[name] != reading.options.get(name):
                raise ValueError(f"The fit's own files were not read with this {flag(name)}. Leave it out.")
        return reading
    given.require_consistent()
    samples = [saved.data] if isinstance(saved, Fit) else saved.samples
    data = samples.data if isinstance(samples, Windows) else next(s for s in samples if not isinstance(s, str))
    others = {name: list(data.columns[name]) for name in list(data.arrays)[1:] if saved.model.takes(name)}
    beside, joined = ({}, others) if given.join else (others, {})
    unpriced = {name: beside.pop(name) for name in list(beside) if given.prices and name == saved.model.measure}
    reading = Reading(given.given, list(data.names), beside, joined, unpriced=unpriced)
    if isinstance(saved, Fit) or isinstance(samples, Windows):
        is_joint = len(data.names) > 1 and not beside
        reading = replace(reading, own_dates=is_joint and takes_columns(saved.model, reading.observed, joined)[1])
    elif saved.by is None:
        reading = replace(reading, observed=list(map(name_of, saved.index)), each=True, own_dates=True)
    elif saved.by:
        return replace(reading, by=saved.by)
    else:
        raise DataError("This batch's groups were given row by row, so a file cannot say which it continues.")
    if len(given.files) == 1 or len(reading.observed) == 1:
        return reading
    daily = not isinstance(data.index, pd.DatetimeIndex) or data.index.is_normalized
    return replace(reading, book=dict.fromkeys(reading.observed, ""), daily=daily)


def read(reading: Reading, given: Source) -> list[LaterRows]:
    """The files of a book at once, and otherwise each file, the earliest first. A file of holidays gives none."""
    source = Source(given.files, join=given.join, **reading.options | given.given)
    if bool(reading.joined) != bool(source.join):
        raise ValueError(
            "The fit's regressors came from a second file, so give their later rows with --join."
            if reading.joined
            else "The fit has no regressors from a second file, so --join does not apply."
        )
    if reading.chain is not None:
        return [LaterRows(chains.later_quotes(source, reading.chain), [], {}, {})]
    other, _ = joined_table(source, reading.conventions.get(JOIN, {}))
    is_renamed, found = "column" in given.given, []
    if reading.book:
        divide_percent(source, None, other)
        return [rows._replace(joined=_regressors(reading, other)) for rows in _book(reading, source, is_renamed)]
    for path in source.files:
        with suppress(OnlyHolidays):
            found.append(_one_file(reading, source, path, other.copy(), is_renamed))
    return sorted(found, key=lambda rows: str(rows.table.index.min()))


def _regressors(reading: Reading, other: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {name: pick(other, words).set_axis(words, axis=1) for name, words in reading.joined.items()}


def _book(reading: Reading, source: Source, is_renamed: bool) -> list[LaterRows]:
    """In a batch a file may be absent or unreadable, at no cost to the others."""
    names = priced_columns(reading)
    files, series, refused = book.matched(source.files, names), {}, {}
    if not reading.each and (absent := [name for name in names if name not in files]):
        raise DataError(f"No file continues {absent[0]!r}. If it has no new rows, give its last file again.")
    for name, path in files.items():
        try:
            table, _ = table_of(path, source.reader_options, reading.conventions.get(name, {}))
            series[name] = book.series_in(table, path, source, "" if is_renamed else reading.book[name])
        except OnlyHolidays:
            continue
        except DataError as error:
            refused[name] = str(error)
    if refused and not (series and reading.each):
        raise DataError(next(iter(refused.values())))
    if not series:
        return []
    return [LaterRows(book.joined(series, reading.daily).reindex(columns=names), [], {}, refused)]


def _one_file(reading: Reading, source: Source, path: Path, other: pd.DataFrame, is_renamed: bool) -> LaterRows:
    """`--column` may give the new names of the fit's columns, in their order."""
    earlier = reading.conventions.get(FILE, {})
    table, _ = table_of(path, source.reader_options, earlier or {"text": []})
    divide_percent(source, table, other)
    groups = [name_of(column) for word in reading.by for column in find(table, word)]
    if absent := [word for word in reading.by if not find(table, word) and word.lower() != "date"]:
        raise DataError(f"{path} has no column {absent[0]!r}. If it holds text, add --text {absent[0]}.")
    names = [name for name in reading.observed if name not in groups]
    words = source.column if source.column and (is_renamed or not earlier) else names
    if reading.each:
        words = names = [name for name in names if find(table, name)] or names
    elif not earlier and not source.column and len(names) == table.shape[1] == 1:
        words = flat(table).columns.tolist()  # a series from Python may have no name
    observed = pick(table, words)
    if observed.shape[1] != len(names):
        raise DataError(
            f"{path} gives {observed.shape[1]} columns for the fit's {len(names)}: {', '.join(names[:20])}."
        )
    others = [name for name in priced_columns(reading) if name not in reading.observed] + groups
    rows = observed.set_axis(names, axis=1).assign(**{name: pick(table, [name]).iloc[:, 0].array for name in others})
    unpriced = {name: pick(table, words) for name, words in reading.unpriced.items()}
    return LaterRows(rows, groups, _regressors(reading, other) | unpriced, {})
