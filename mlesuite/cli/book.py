"""A book: several files as one table, with a column for each file."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from mlesuite.base.dates.index import as_timestamps, is_dated, require_one_series
from mlesuite.base.dates.recognition import holds_symbols
from mlesuite.base.errors import DataError
from mlesuite.cli.columns import find, flat, from_percent, listed
from mlesuite.cli.options import Source
from mlesuite.cli.targets import labelled


def names_of(files: Sequence[Path]) -> dict[str, Path]:
    """Each file under its label, or its own name without the ending, or if others share that, its folder's."""
    pairs = [labelled(file) for file in files]
    stems = Counter(path.stem for label, path in pairs if not label)
    return _distinct(
        [
            (label or (path.stem if stems[path.stem] == 1 else path.absolute().parent.name), path)
            for label, path in pairs
        ]
    )


def matched(files: Sequence[Path], names: Sequence[str]) -> dict[str, Path]:
    """Later files under the names that the book has: `SPY.csv`, `SPY_2025-01-31.csv` and `SPY/today.csv` are `SPY`."""
    found = []
    for label, path in map(labelled, files):
        places = [label] if label else [path.stem, path.absolute().parent.name]
        exact = [name for place in places for name in names if name.casefold() == place.casefold()]
        within = [] if label else [name for name in names if _is_word_of(name, path.stem)]
        within = [name for name in within if not any(name in other for other in within if other != name)]
        if not exact and len(within) != 1:
            raise DataError(
                f"{path}: its name does not tell which of the fit's series it continues: {', '.join(names[:20])}. "
                f"Say so, as in {names[0]}={path}, or fit again to add a series."
            )
        found.append(((exact or within)[0], path))
    return _distinct(found)


def _is_word_of(name: str, stem: str) -> bool:
    """Whether a file's name is a series' with a date or a word in lower case beside it. `BRK-B` is not `BRK`."""
    rest, count = re.subn(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "", stem, count=1, flags=re.IGNORECASE)
    return count == 1 and not re.search(r"[A-Z]|(?<![a-z])[a-z](?![a-z])", rest)


def _distinct(pairs: Sequence[tuple[str, Path]]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for name, path in pairs:
        if name in files:
            raise DataError(f"{files[name]} and {path} would both be {name!r}. Give each series one file: NAME={path}.")
        files[name] = path
    return files


def series_in(table: pd.DataFrame, path: Path, source: Source, header: str = "") -> pd.Series:
    """The first of `--column` that a file has, or else its only column of numbers. Vendors name them differently.

    A later file must have the `header` that the first one's column had.
    """
    for word in source.from_percent or []:
        if find(table, word):
            from_percent(table, word)
    numbers = [name for name, column in table.items() if column.dtype.kind == "f" and not holds_symbols(column)]
    numbers = [name for name in numbers if table[name].notna().any()] or numbers
    words, otherwise = ([header], []) if header else (source.column or [], numbers)
    chosen = next(filter(None, (find(table, word) for word in words)), otherwise)
    if len(chosen) != 1:
        problem = f"there is no column {header!r}" if header else "a file of a book gives one column"
        raise DataError(f"{path}: {problem}. Select it with --column among: {listed(table)}.")
    if not is_dated(table.index):
        raise DataError(f"{path}: the files of a book are joined on their dates, and this one has none.")
    require_one_series(str(path), table.index)
    return flat(table[chosen]).iloc[:, 0]


def are_daily(series: Mapping[str, pd.Series]) -> bool:
    """Whether no series has two rows on one day."""
    return all(as_timestamps(column.index).normalize().is_unique for column in series.values())


def joined(series: Mapping[str, pd.Series], daily: bool) -> pd.DataFrame:
    """The series on all their dates. `daily` rows are joined by the day, since markets close at different hours."""
    dates = {name: as_timestamps(column.index) for name, column in series.items()}
    if daily:
        series = {name: series[name].set_axis(times.tz_localize(None).normalize()) for name, times in dates.items()}
        if not are_daily(series):
            raise DataError("The fit has a row a day, and one of these files has more.")
    elif len({times.tz is None for times in dates.values()}) > 1:
        raise DataError("Some of the files state their offset from UTC and others do not. Give it to all or to none.")
    return pd.concat(series, axis=1, sort=True)
