"""Carrying the series of a batch on to later rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlesuite.base.data import Data
from mlesuite.base.dates.index import is_dated
from mlesuite.base.dates.spacing import is_daily_or_finer
from mlesuite.base.errors import ArgumentError, DataError, MissingRows
from mlesuite.base.quiet import warnings_ignored
from mlesuite.base.types import DataLike
from mlesuite.base.units import require_same_scale
from mlesuite.base.wording import key_name
from mlesuite.batch.members import Members, chunk_size, run
from mlesuite.batch.recipe import Recipe, Row, as_tables
from mlesuite.batch.samples import Part, Windows, sample_of, split
from mlesuite.forecast.later_rows import with_later_rows
from mlesuite.model.jobs import in_chunks
from mlesuite.model.likelihood import Likelihood
from mlesuite.results.model import Model


class Entry(NamedTuple):
    """One series of a batch."""

    sample: Data | str
    row: Row
    refusal: str = ""
    """Why its new rows or its new estimates were not taken."""


UNSEEN = Entry("", Row("error", ""))
"""A series that the batch does not have yet."""


@dataclass(frozen=True)
class Update:
    """The options of `Batch.update`. This is what runs on a worker."""

    recipe: Recipe
    named: Mapping[str, Any]
    refit: bool

    def run(self, series: Sequence[tuple[Entry, Part | None]]) -> Iterator[Entry]:
        """Each series with its new rows. One that has none, or whose rows are refused, keeps its sample and its row."""
        for old, part in series:
            try:
                new = old if part is None or part[0].isna().to_numpy().all() else self._extended(old, part)
            except ArgumentError:
                raise
            except (ValueError, ArithmeticError) as error:
                new = old._replace(refusal=str(error))
            yield self._refitted(new) if self.refit and new.row.fitted_rows else new

    def _extended(self, old: Entry, part: Part) -> Entry:
        """A series without estimates to keep is fitted on all its rows."""
        whole = self._whole(old.sample, part)
        if whole is None or whole == old.sample:
            return old
        if old.row.failed or isinstance(old.sample, str) or isinstance(whole, str):
            return Entry(whole, next(self.recipe.run([whole])))
        y, named = as_tables(whole)
        with warnings_ignored():  # the batch gives one for all
            fit = self.recipe.restore(old.row, old.sample).update(y, check_units=self.recipe.check_units, **named)
        facts: dict[str, Any] = {"message": fit.message, "loglik": fit.loglik, "dominated": bool(fit.data_warning)}
        return Entry(whole, old.row._replace(fitted_rows=old.row.fitted_rows or len(old.sample), **facts))

    def _whole(self, old: Data | str, part: Part) -> Data | str | None:
        """The sample with the part's later rows. None if it has none."""
        model, rows = self.recipe.model, part[0]
        if isinstance(old, str):
            return sample_of(model, part, self.named)
        is_daily = is_dated(old.index) and len(old) > 1 and is_daily_or_finer(old.index)
        try:
            try:  # a day without a value is a holiday, and a longer period is a gap if the model can skip it
                return continued(model, old, [rows.dropna(how="all") if is_daily else rows], self.named, self._checks)
            except MissingRows:
                return continued(model, old, [rows.dropna()], self.named, self._checks)
        except ValueError:
            if _are_equal(sample_of(model, part, self.named), old):  # such as a day's quotes, which take no later rows
                return None
            raise

    @property
    def _checks(self) -> bool:
        return self.recipe.check_units

    def _refitted(self, entry: Entry) -> Entry:
        (row,) = self.recipe.run([entry.sample])
        if row.failed:
            return entry._replace(refusal=entry.refusal or failed_refit(row.status, row.message))
        return entry._replace(row=row)


def failed_refit(status: str, message: str) -> str:
    return f"The refit's status is `{status}`, so the earlier estimates stay. {message}"


def continued(model: Model, old: Data, rows: Sequence[Any], named: Mapping[str, Any], check_gap: bool) -> Data | None:
    """The data with those rows that are new. None if none is."""
    tables = with_later_rows(Likelihood(model, old), rows, named, check_gap)
    whole = None if tables is None else model.read_data(tables.pop(next(iter(tables))), **tables)
    return whole if whole is not None and len(whole) > len(old) else None  # the model may drop incomplete rows


def with_later_windows[B: Members](
    batch: B,
    old: Windows,
    rows: Sequence[DataLike],
    named: Mapping[str, DataLike],
    check_units: bool,
    executor: Executor | None,
) -> B:
    """The same windows, and those that the later rows complete."""
    whole = continued(batch.recipe.model, old.data, rows, named, check_units)
    if whole is None:
        return batch
    if check_units:
        batch.recipe.model.require_plausible(whole)
        require_same_scale(whole.rows(slice(len(old.data), None)), old.data)
    samples = replace(old, data=whole, ends=range(old.ends.start, len(whole) + 1, old.ends.step))
    longer = replace(batch, index=samples.keys, samples=samples)
    return run(longer, executor) if len(samples) > len(old) else longer


def with_later_series[B: Members](
    batch: B, update: Update, frame: DataLike, by: object, executor: Executor | None
) -> B:
    """Each column or group carried on, and any new one fitted."""
    keys, named = batch.index[:0], update.named
    parts: Iterable[Part] = ()
    if frame is not None:
        keys, parts, named = split(batch.recipe.model, _as_table(frame, batch.index), by, named)
    index = batch.index.append(unseen) if len(unseen := keys[~keys.isin(batch.index)]) else batch.index
    before = [*map(Entry, batch.samples, batch.rows), *[UNSEEN] * len(unseen)]
    given = dict(zip(index.get_indexer(keys).tolist(), parts))
    series = [(entry, given.get(i)) for i, entry in enumerate(before)]
    size, what = chunk_size(series), f"Updating {batch.recipe.model.title}"
    chunks = [series[start : start + size] for start in range(0, len(series), size)]
    after = in_chunks(replace(update, named=named).run, chunks, what, executor, fits=len(series) * update.refit)
    _require_some_taken(list(map(key_name, index)), before, after, [i in given for i in range(len(index))])
    samples, rows, reasons = zip(*after)
    refused = {key: reason for key, reason in zip(index, reasons) if reason}
    return replace(batch, index=index, samples=samples, rows=rows, refused=refused)


def _as_table(new: Any, keys: pd.Index) -> Any:
    """One row of a table, as `frame.iloc[-1]` gives it, is a table of one row."""
    with suppress(TypeError):
        if isinstance(new, pd.Series) and new.index.isin(keys).all():
            return pd.DataFrame([new])
    return new


def _are_equal(new: Data | str, old: Data) -> bool:
    if isinstance(new, str) or new.columns != old.columns:
        return False
    return all(np.array_equal(new[name], old[name], equal_nan=True) for name in old.arrays)


def _require_some_taken(names: Sequence[str], before: Sequence[Entry], after: Sequence[Entry], given: Any) -> None:
    """Refuse an update of which no series could use anything. `given` marks the series that had a part in it."""
    reasons = {
        name: new.refusal if new.sample is old.sample else new.row.message
        for name, old, new, has_part in zip(names, before, after, given)
        if has_part and ((new.refusal and new.sample is old.sample) or (old is UNSEEN and new.row.status == "error"))
    }
    if reasons and len(reasons) == sum(given):
        name, reason = next(iter(reasons.items()))
        raise DataError(f"No series of the batch could be updated. At {name}: {reason}")
