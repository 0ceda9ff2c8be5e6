"""A saved fit or batch, carried on to the rows of later files."""

import sys
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from mlesuite.base.data import Data
from mlesuite.base.errors import DataError
from mlesuite.base.wording import key_name
from mlesuite.batch.batch import Batch
from mlesuite.batch.recipe import as_tables
from mlesuite.batch.samples import Windows
from mlesuite.batch.updating import failed_refit
from mlesuite.cli import later_files, prices
from mlesuite.cli.columns import name_of
from mlesuite.cli.later_files import LaterRows
from mlesuite.cli.options import Source
from mlesuite.cli.reading import Reading
from mlesuite.results.fit import Fit


class Updated(NamedTuple):
    """The outcome of `mlesuite update`."""

    result: Fit | Batch
    refused: dict[str, str]
    """By series, or by the title of a single fit, why it kept its earlier rows or estimates."""

    rows_added: int
    changed: bool
    """Whether there is anything to save."""


def update(saved: Fit | Batch, given: Source, refit: bool, check_units: bool) -> Updated:
    first = reading = later_files.reading_of(saved, given)
    result, check_units = saved, check_units and reading.check_units
    refused: dict[str, str] = {}
    for rows in later_files.read(reading, given, saved):
        last_prices: dict[str, prices.LastPrices] = {}
        if reading.options.get("prices"):
            rows, last_prices = _returns(rows, reading, samples_of(result), isinstance(saved, Batch))
        result = _with_rows(result, rows, reading, check_units)
        refusals = rows.refused | {_name(key, reading): why for key, why in getattr(result, "refused", {}).items()}
        taken = {name: last for name, last in last_prices.items() if name not in refusals}
        reading, refused = replace(reading, last_prices=reading.last_prices | taken), refused | refusals
    if refit:
        result, failed = _refitted(result, reading)
        refused = failed | refused
    added = _row_count(result) - _row_count(saved)
    changed = added > 0 or reading != first or _has_other_estimates(result, saved)
    return Updated(replace(result, reading=reading.to_json()) if changed else saved, refused, added, changed)


def samples_of(result: Fit | Batch) -> dict[Hashable, Data]:
    """The data of each series of a batch, or under None all the data."""
    if isinstance(result, Fit):
        return {None: result.data}
    if isinstance(result.samples, Windows):
        return {None: result.samples.data}
    return {key: data for key, data in zip(result.index, result.samples) if isinstance(data, Data)}


def _row_count(result: Fit | Batch) -> int:
    return sum(map(len, samples_of(result).values()))


def _has_other_estimates(result: Fit | Batch, saved: Fit | Batch) -> bool:
    if isinstance(result, Batch) and isinstance(saved, Batch):
        return len(result) != len(saved) or any(new is not old for new, old in zip(result.rows, saved.rows))
    return result is not saved


def _name(key: Hashable, reading: Reading) -> str:
    return name_of(key) if reading.each else key_name(key)


def _known_returns(samples: dict[Hashable, Data], reading: Reading) -> dict[str, pd.DataFrame]:
    """The returns that the fit holds, cut and named as `prices.series_of` has the prices."""
    known = {}
    for key, data in samples.items():
        names = [_name(key, reading)] if reading.each else reading.observed
        parts = [pd.DataFrame(data.y, data.index, names)]
        parts += [pd.DataFrame(data[name], data.index, columns) for name, columns in reading.beside.items()]
        table = pd.concat(parts, axis=1)
        known[_name(key, reading)] = table.loc[:, ~table.columns.duplicated()]
    if reading.own_dates and not reading.each:
        return {key_name(name): part for name, part in prices.series_of(known["None"], [], True).items()}
    return known


def _returns(
    rows: LaterRows, reading: Reading, samples: dict[Hashable, Data], is_batch: bool
) -> tuple[LaterRows, dict[str, prices.LastPrices]]:
    """The rows with returns in place of prices, and each series' last prices."""
    known, scale = _known_returns(samples, reading), 100 if reading.options.get("percent") else 1
    returns, refused = {}, dict(rows.refused)
    last_prices: dict[str, prices.LastPrices] = {}
    for key, new in prices.series_of(rows.table, rows.groups, reading.own_dates).items():
        name = key_name(key)
        try:
            returns[key], last = prices.carried_on(new, reading.last_prices.get(name), known.get(name), scale)
        except DataError as error:
            if key is None or not is_batch:
                raise DataError(str(error) if key is None else f"{name}: {error}") from None
            refused[name] = str(error)
        else:
            last_prices |= {name: last} if last else {}
    if refused and not last_prices and all(part.empty for part in returns.values()):
        raise DataError(f"No series of the batch could be updated. At {': '.join(next(iter(refused.items())))}")
    if not returns:
        return rows._replace(table=rows.table[:0]), {}
    if rows.groups:
        table = pd.concat(returns, names=rows.groups).reset_index(rows.groups)
    else:
        table = pd.concat(returns.values(), axis=1, sort=True)
    return rows._replace(table=table, refused=refused), last_prices


def _with_rows(result: Fit | Batch, rows: LaterRows, reading: Reading, check_units: bool) -> Fit | Batch:
    table = rows.table
    y: Any = table[[name for name in dict.fromkeys(reading.observed + rows.groups) if name in table]]
    named: dict[str, Any] = {name: table[columns] for name, columns in reading.beside.items()} | rows.joined
    if y.isna().all(axis=None):
        return replace(result, refused={}) if isinstance(result, Batch) else result
    if isinstance(result, Batch) and not isinstance(result.samples, Windows):
        if reading.each:
            y = y.rename(columns={name_of(key): key for key in result.index})
        return result.update(y, check_units=check_units, **named)
    old = samples_of(result)[None]
    y = y.iloc[:, 0] if old.y.ndim == 1 else y
    if isinstance(result, Fit) and reading.own_dates:
        result, y = _with_late_cells(result, y)
    updated = result.update(y, check_units=check_units, **named)
    return updated if len(samples_of(updated)[None]) > len(old) else result  # the model may drop incomplete rows


def _with_late_cells(fit: Fit, new: pd.DataFrame) -> tuple[Fit, pd.DataFrame]:
    """A vendor's file may be a day behind the others. Its rows then fill what the fit took for holidays.

    Also gives the new rows with the fit's values in their gaps, since the files need not begin on one date.
    """
    old, named = as_tables(fit.data)
    if old.index.dtype.kind != new.index.dtype.kind:
        return fit, new
    new = new.set_axis(old.columns, axis=1)
    is_trailing = old.bfill().isna()
    filled = old.mask(is_trailing, new.reindex_like(old))
    if not filled.equals(old):
        fit = fit.apply(filled, check_units=False, **named)
    return fit, new.fillna(filled.reindex_like(new))


def _refitted(result: Fit | Batch, reading: Reading) -> tuple[Fit | Batch, dict[str, str]]:
    """With new estimates, unless they are of all the rows already. A failed search leaves the earlier ones."""
    if isinstance(result, Batch):
        if isinstance(result.samples, Windows):
            return result, {}
        batch = result.update(refit=True)
        return batch, {_name(key, reading): why for key, why in batch.refused.items()}
    y, named = as_tables(result.data)
    fit = result.update(y, refit=True, check_units=False, **named)
    if fit is not result and fit.solution.failed and not result.solution.failed:
        return result, {result.title: failed_refit(fit.status, fit.message)}
    return fit, {}


def warn_of_losses(saved: Fit | Batch, result: Fit | Batch) -> None:
    """Say on standard error what an update drops, and name a new row that looks like an error in the data."""
    if isinstance(saved, Fit) and isinstance(result, Fit):
        if saved.posterior is not None and result.posterior is None:
            print("The saved posterior was of the earlier rows, and is left out.", file=sys.stderr)
        if result.data_warning not in ("", saved.data_warning):
            print(f"Warning: {result.data_warning}", file=sys.stderr)
    elif isinstance(saved, Batch) and isinstance(result, Batch) and result.data_errors() != saved.data_errors():
        print(*(f"Warning: {words}" for words in result.data_errors()), file=sys.stderr)
