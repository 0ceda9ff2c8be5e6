"""From files and column names to the arguments of `fit`."""

import sys
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mlesuite.base.dates.recognition import holds_symbols
from mlesuite.base.errors import DataError
from mlesuite.base.wording import rows_in_words
from mlesuite.cli.options import Job, Source
from mlesuite.files.returns import table_returns
from mlesuite.files.table import read_table

MOST_LISTED = 50  # columns in a message


def read(job: Job, by: Sequence[str] = ()) -> tuple[pd.Series | pd.DataFrame, dict[str, pd.DataFrame]]:
    """The observations, with the columns in `by` that group them, and the model's other data by keyword."""
    source = job.source
    table = _reported(read_table(source.file, **source.reader_options), source.file)
    if absent := [word for word in by if not _find(table, word) and word.lower() != "date"]:
        raise DataError(
            f"There is no column {absent[0]!r} among {_listed(table)}. If it holds text, add --text {absent[0]}."
        )
    other = _reported(_second_table(source.join, source), source.join) if source.join else pd.DataFrame()
    for word in source.from_percent or []:
        holder = other if _find(other, word) and not _find(table, word) else table
        if not all(dtype.kind == "f" for dtype in holder[_require(holder, word)].dtypes):
            raise DataError(f"Column {word!r} is text, and cannot be divided by 100.")
        holder[_find(holder, word)] /= 100

    joined = {name: _pick(other, words) for name, words in job.columns.items() if all(_find(other, w) for w in words)}
    if source.join and not joined:
        raise ValueError(f"--join is for regressors, so choose them all among its columns: {_listed(other)}.")
    beside = {name: _pick(table, words) for name, words in job.columns.items() if name not in joined}
    if source.column:
        symbols = [_name(name) for name, column in table.items() if holds_symbols(column)]
        y = _pick(table, [*source.column, *(word for word in by if _find(table, word)), *symbols])
        y = y.loc[:, ~y.columns.duplicated()]
    else:
        taken = [word for name in beside for word in job.columns[name]]
        y = _flat(table.drop(columns=[column for word in taken for column in _find(table, word)]))
        if y.shape[1] != 1 and not by:
            _require_all_to_suit(job, y, beside | joined)
    if source.prices:
        names = dict.fromkeys(name for frame in (y, *beside.values()) for name in frame)
        groups = [_name(column) for word in by for column in _find(table, word)]
        returns = _returns(_flat(table)[list(names)], groups, source.file) * (100 if source.percent else 1)
        beside = {name: returns[frame.columns] for name, frame in beside.items()}
        y = returns[[name for name in y if name in returns]]
    return y if by or y.shape[1] > 1 else y.iloc[:, 0], beside | joined


def _returns(prices: pd.DataFrame, groups: list[str], path: Path) -> pd.DataFrame:
    """The returns within each group. The columns are modelled together, so they are taken between shared dates."""
    shared = prices.dropna()
    if len(shared) < len(prices):
        lacking = prices.isna().sum()
        reason = f"without a price in every column chosen; {lacking.idxmax()!r} lacks {lacking.max():,}"
        print(f"{path.name}: left out {rows_in_words(len(prices) - len(shared))} {reason}", file=sys.stderr)
    returns = _reported(table_returns(shared.set_index(groups, append=True) if groups else shared), path)
    return returns.dropna()


def _reported(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    for part in table.attrs.pop("skipped", []):
        print(f"{path.name}: left out {part}", file=sys.stderr)
    return table


def _second_table(path: Path, source: Source) -> pd.DataFrame:
    """Marks for missing values always apply. The two files may write dates and numbers differently."""
    try:
        return read_table(path, missing=source.missing or ())
    except DataError:
        spelling = ("dayfirst", "date_format", "decimal", "missing")
        return read_table(path, **{name: value for name, value in source.reader_options.items() if name in spelling})


def _require_all_to_suit(job: Job, y: pd.DataFrame, named: dict[str, pd.DataFrame]) -> None:
    """With no column chosen, the model gets them all, if it will have them."""
    if y.columns.empty:
        raise DataError("Every column is a regressor, so none is left to model.")
    try:
        job.model.read_data(y, **named)
    except DataError as refusal:
        if isinstance(job.model.example()[0], Mapping | pd.DataFrame):  # it picks its columns by name
            raise
        raise DataError(f"{refusal} Select with --column among: {_listed(y)}.") from None


def _name(column: Hashable) -> str:
    """A column of two levels, as in a download of several tickers, is `Close:SPY`."""
    return ":".join(map(str, column)) if isinstance(column, tuple) else str(column)


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis([_name(column) for column in table.columns], axis=1)


def _listed(table: pd.DataFrame) -> str:
    more = f" and {table.shape[1] - MOST_LISTED:,} more" if table.shape[1] > MOST_LISTED else ""
    return ", ".join(repr(_name(column)) for column in table.columns[:MOST_LISTED]) + more


def _find(table: pd.DataFrame, word: str) -> list[Any]:
    """The columns that a word stands for: one, all under a heading, or a list with commas."""
    for spell in str, str.casefold:
        for name in _name, lambda column: _name(column[:1] if isinstance(column, tuple) else column):
            if found := [column for column in table.columns if spell(name(column)) == spell(word)]:
                return found
    parts = [_find(table, part.strip()) for part in word.split(",")] if "," in word else []
    return [column for part in parts for column in part] if all(parts) else []


def _require(table: pd.DataFrame, word: str) -> list[Any]:
    if found := _find(table, word):
        return found
    raise DataError(f"There is no column {word!r}. The columns are: {_listed(table)}.")


def _pick(table: pd.DataFrame, words: Sequence[str]) -> pd.DataFrame:
    return _flat(table[[column for word in words for column in _require(table, word)]])
