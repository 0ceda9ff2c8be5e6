"""A book: several files as one table, with a column for each file."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from mlesuite.base.dates.index import is_dated, require_one_series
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


def series_in(table: pd.DataFrame, path: Path, source: Source) -> pd.Series:
    """The first of `--column` that a file has, or else its only column of numbers. Vendors name them differently."""
    for word in source.from_percent or []:
        if find(table, word):
            from_percent(table, word)
    numbers = [name for name, column in table.items() if column.dtype.kind == "f" and not holds_symbols(column)]
    numbers = [name for name in numbers if table[name].notna().any()] or numbers
    chosen = next(filter(None, (find(table, word) for word in source.column or [])), numbers)
    if len(chosen) != 1:
        raise DataError(f"{path}: a file of a book gives one column. Select it with --column among: {listed(table)}.")
    if not is_dated(table.index):
        raise DataError(f"{path}: the files of a book are joined on their dates, and this one has none.")
    require_one_series(str(path), table.index)
    return flat(table[chosen]).iloc[:, 0]


def joined(series: Mapping[str, pd.Series]) -> pd.DataFrame:
    """The series on all their dates. Daily rows are joined by the day, since markets close at different hours."""
    if all(column.index.normalize().is_unique for column in series.values()):
        series = {name: s.set_axis(s.index.tz_localize(None).normalize()) for name, s in series.items()}
    elif len({column.index.tz is None for column in series.values()}) > 1:
        raise DataError("Some of the files state their offset from UTC and others do not. Give it to all or to none.")
    return pd.concat(series, axis=1, sort=True)
