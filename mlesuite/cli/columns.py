"""One file as a table, and its columns as the command line names them."""

import sys
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from mlesuite.base.errors import DataError
from mlesuite.files.table import read_with_conventions

MOST_LISTED = 50  # columns in a message

type Conventions = dict[str, Any]


def table_of(
    path: Path, options: Mapping[str, Any], earlier: Conventions | None = None
) -> tuple[pd.DataFrame, Conventions]:
    """A file's table and its conventions. Those of an `earlier` file apply unless this one contradicts them."""
    if earlier:
        text = [*earlier.get("text", []), *options.get("text", [])]
        with suppress(DataError):
            table, found = read_with_conventions(path, {**earlier, **options, "text": text}, keep_empty=True)
            return reported(table, path), found
    table, found = read_with_conventions(path, options, keep_empty=earlier is not None)
    return reported(table, path), found


def reported(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The table, once standard error has been told what was left out of it."""
    for part in table.attrs.pop("skipped", []):
        print(f"{path.name}: left out {part}", file=sys.stderr)
    return table


def from_percent(table: pd.DataFrame, word: str) -> None:
    """Divide the columns that a word stands for by 100."""
    if not all(dtype.kind == "f" for dtype in table[_require(table, word)].dtypes):
        raise DataError(f"Column {word!r} is text, and cannot be divided by 100.")
    table[find(table, word)] /= 100


def name_of(column: Hashable) -> str:
    """A column of two levels, as in a download of several tickers, is `Close:SPY`."""
    return ":".join(map(str, column)) if isinstance(column, tuple) else str(column)


def flat(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis([name_of(column) for column in table.columns], axis=1)


def listed(table: pd.DataFrame) -> str:
    more = f" and {table.shape[1] - MOST_LISTED:,} more" if table.shape[1] > MOST_LISTED else ""
    return ", ".join(repr(name_of(column)) for column in table.columns[:MOST_LISTED]) + more


def find(table: pd.DataFrame, word: str) -> list[Any]:
    """The columns that a word stands for: one, all under a heading, or a list with commas."""
    for spell in str, str.casefold:
        for name in name_of, lambda column: name_of(column[:1] if isinstance(column, tuple) else column):
            if found := [column for column in table.columns if spell(name(column)) == spell(word)]:
                return found
    parts = [find(table, part.strip()) for part in word.split(",")] if "," in word else []
    return [column for part in parts for column in part] if all(parts) else []


def _require(table: pd.DataFrame, word: str) -> list[Any]:
    if found := find(table, word):
        return found
    raise DataError(f"There is no column {word!r}. The columns are: {listed(table)}.")


def pick(table: pd.DataFrame, words: Sequence[str]) -> pd.DataFrame:
    return flat(table[[column for word in words for column in _require(table, word)]])
