"""From files and column names to the arguments of `fit`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from mlesuite.base.dates.recognition import holds_symbols
from mlesuite.base.errors import DataError
from mlesuite.base.wording import key_name
from mlesuite.cli import book, prices, yields
from mlesuite.cli.columns import Conventions, find, flat, from_percent, listed, name_of, pick, table_of
from mlesuite.cli.options import Job, Source
from mlesuite.cli.reading import FILE, JOIN, Reading

if TYPE_CHECKING:
    from mlesuite.model.specification import Specification

PROBE_ROWS = 100


class Inputs(NamedTuple):
    """What the files gave."""

    y: pd.Series | pd.DataFrame
    """The observations, with any columns that group them."""

    named: dict[str, pd.DataFrame]
    """The model's other data, by keyword."""

    reading: Reading


def read(
    job: Job, by: Sequence[str] = (), each: bool = False, opened: tuple[pd.DataFrame, Conventions] | None = None
) -> Inputs:
    """`opened` is the table of a lone file that has been read already. A pipe cannot be read twice."""
    source = job.source
    table, reading = _book(source) if len(source.files) > 1 else _one_file(source, by, opened)
    is_book = bool(reading.book)
    other, join_conventions = joined_table(source)
    divide_percent(source, None if is_book else table, other)
    table, reading = yields.converted(table, source, reading, lambda: job.model)

    joined = {name: pick(other, words) for name, words in job.columns.items() if all(find(other, w) for w in words)}
    if source.join and not joined:
        raise ValueError(f"--join is for regressors, so choose them all among its columns: {listed(other)}.")
    beside = {name: pick(table, words) for name, words in job.columns.items() if name not in joined}
    groups = [name_of(column) for word in by for column in find(table, word)]
    symbols = [] if is_book else [name_of(name) for name, column in table.items() if holds_symbols(column)]
    if source.column and not is_book:
        y = pick(table, [*source.column, *groups, *symbols])
        y = y.loc[:, ~y.columns.duplicated()]
    else:
        y = flat(table).drop(columns=[name for frame in beside.values() for name in frame])
        if y.shape[1] != 1 and not (by or each or is_book):
            _require_all_to_suit(job, y, beside | joined)

    observed, skips_gaps = [str(name) for name in y if name not in groups + symbols], False
    measure = job.model.measure
    if measure and measure not in job.columns and len(observed) == 2 and not (by or each or is_book):
        column = observed.pop(0 if observed[0] == measure else 1)
        y, beside = y.drop(columns=column), beside | {measure: y[[column]]}
    if len(observed) > 1 and not (by or each) and (is_book or source.prices):
        takes_several, skips_gaps = takes_columns(job.model, observed, job.columns)
        each = is_book and not takes_several
    if each and beside:
        raise ValueError("Columns that are fitted one by one take their regressors from --join.")
    unpriced = {name: beside.pop(name) for name in list(beside) if source.prices and name == measure}
    if measure and source.prices and by:
        raise ValueError("--prices with --by would take returns of the realised measure too. Give a column of returns.")
    reading = replace(
        reading,
        observed=observed,
        unpriced={name: frame.columns.tolist() for name, frame in unpriced.items()},
        beside={name: frame.columns.tolist() for name, frame in beside.items()},
        joined={name: frame.columns.tolist() for name, frame in joined.items()},
        each=each,
        own_dates=each or (skips_gaps and not beside),
        conventions=reading.conventions | {JOIN: join_conventions},
    )
    if source.prices:
        names = dict.fromkeys(name for frame in (y, *beside.values()) for name in frame)
        path = Path("the book") if is_book else source.files[0]
        returns = prices.returns_of(flat(table)[list(names)], groups, reading.own_dates, path)
        returns *= 100 if source.percent else 1
        series = prices.series_of(flat(table)[priced_columns(reading) + groups], groups, reading.own_dates)
        reading = replace(reading, last_prices={key_name(key): prices.last_of(part) for key, part in series.items()})
        beside = {name: returns[frame.columns] for name, frame in beside.items()}
        y = returns[[name for name in y if name in returns]]
        beside |= {name: frame[frame.index.isin(y.index)] for name, frame in unpriced.items()}
    return Inputs(y if by or each or y.shape[1] > 1 else y.iloc[:, 0], beside | joined, reading)


def priced_columns(reading: Reading) -> list[str]:
    """Those that `--prices` turns into returns."""
    return list(dict.fromkeys([*reading.observed, *(name for names in reading.beside.values() for name in names)]))


def _one_file(
    source: Source, by: Sequence[str], opened: tuple[pd.DataFrame, Conventions] | None
) -> tuple[pd.DataFrame, Reading]:
    table, conventions = opened or table_of(source.files[0], source.reader_options)
    if absent := [word for word in by if not find(table, word) and word.lower() != "date"]:
        raise DataError(
            f"There is no column {absent[0]!r} among {listed(table)}. If it holds text, add --text {absent[0]}."
        )
    return table, Reading(source.given, by=list(by), conventions={FILE: conventions})


def _book(source: Source) -> tuple[pd.DataFrame, Reading]:
    series: dict[str, pd.Series] = {}
    conventions: dict[str, Conventions] = {}
    for name, path in book.names_of(source.files).items():
        table, conventions[name] = table_of(path, source.reader_options)
        if not series and not source.column and yields.holds_curves(table):
            history = yields.one_history(table, source, conventions[name])
            return history, Reading(source.given, conventions={FILE: conventions[name]})
        series[name] = book.series_in(table, path, source)
    headers, daily = {name: str(column.name) for name, column in series.items()}, book.are_daily(series)
    return book.joined(series, daily), Reading(source.given, book=headers, daily=daily, conventions=conventions)


def joined_table(source: Source, earlier: Conventions | None = None) -> tuple[pd.DataFrame, Conventions]:
    """Marks for missing values always apply. The two files may write dates and numbers differently."""
    if not source.join:
        return pd.DataFrame(), {}
    try:
        return table_of(source.join, {"missing": source.missing or []}, earlier)
    except DataError:
        spelling = ("dayfirst", "date_format", "decimal", "missing")
        return table_of(source.join, {k: v for k, v in source.reader_options.items() if k in spelling}, earlier)


def divide_percent(source: Source, table: pd.DataFrame | None, other: pd.DataFrame) -> None:
    """Apply `--from-percent` to the file or to the joined one. A book's files, for None, have had it."""
    for word in source.from_percent or []:
        if find(other, word) and (table is None or not find(table, word)):
            from_percent(other, word)
        elif table is not None:
            from_percent(table, word)


def takes_columns(model: Specification, names: list[str], regressors: Iterable[str]) -> tuple[bool, bool]:
    """Whether the model takes these columns together, and whether it keeps a row that one of them lacks.

    It is shown made-up returns, since the real ones may be refused for other reasons.
    """
    rng = np.random.default_rng(0)
    returns = pd.DataFrame(rng.normal(0, 0.01, (PROBE_ROWS + len(names), len(names))), columns=names)
    named = {name: rng.normal(size=(len(returns), 1)) for name in regressors}
    holed = returns.copy()
    holed.iloc[PROBE_ROWS // 2, 0] = np.nan
    takes_several = False
    try:
        model.read_data(returns, **named)
        takes_several = True
        return True, bool(np.isnan(model.read_data(holed, **named).y).any())
    except DataError:
        return takes_several, False


def _require_all_to_suit(job: Job, y: pd.DataFrame, named: dict[str, pd.DataFrame]) -> None:
    """With no column chosen, the model gets them all, if it will have them."""
    if y.columns.empty:
        raise DataError("Every column is a regressor, so none is left to model.")
    try:
        job.model.read_data(y, **named)
    except DataError as refusal:
        if isinstance(job.model.example()[0], Mapping | pd.DataFrame):  # it picks its columns by name
            raise
        raise DataError(f"{refusal} Fit them all with --each, or select with --column among: {listed(y)}.") from None
