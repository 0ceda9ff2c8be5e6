"""Carrying a fit on to later rows, with its state."""

from collections.abc import Mapping, Sequence
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from mlesuite.base.data import Data
from mlesuite.base.dates.index import is_time
from mlesuite.base.errors import ArgumentError, DataError
from mlesuite.base.gather import gather
from mlesuite.base.tables import is_table, to_pandas, with_dates_as_index
from mlesuite.base.types import ROUNDING, Array, Mask
from mlesuite.base.wording import row_name, rows_in_words
from mlesuite.likelihood.dynamics import ProcessInputs
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.point_estimate import PointEstimate

START_TOLERANCE = 0.02
"""A start is forgotten once it moves the next row's log-densities by less than this part of their range."""

LONG_GAP = 1.25
"""New rows continue the old unless the step to them is this many times longer than all but the rarest so far."""

LONG_RUN = 20
"""Among values that often recur, as counts do, so many must repeat in order to be taken for the same rows."""


def with_later_rows(
    likelihood: Likelihood, rows: Sequence[Any], named: Mapping[str, Any], check_gap: bool
) -> dict[str, pd.Series | pd.DataFrame] | None:
    """Each of the data by name, continued by those rows that are new. None if none is."""
    model, old = likelihood.model, likelihood.data
    first, *others = (name for name in old.arrays if name != "time")
    if not all(map(model.takes, others)):
        raise ValueError(f"{model.title} cannot be continued by later rows. Use `fit.apply` on all the rows.")
    if model.measure and len(rows) == 1 and not named:
        rows = _observations_and_measure(rows[0], old.names[0], old.columns[model.measure][0])
    given = dict(zip([first, *others], rows)) | dict(named)
    if given.keys() != {first, *others} or len(rows) + len(named) != len(given):
        raise ArgumentError(f"`update` takes the new observations{''.join(f', and `{name}`' for name in others)}.")
    if model.measure:
        given[model.measure] = _as_measure(given[model.measure], old.names[0], old.columns[model.measure][0])
    tables = {name: _as_rows(given[name], old, name) for name in old.arrays if name in given}
    new = gather(tables, frames=[name for name in tables if old[name].ndim > 1], missing="ignore").with_columns_of(old)
    for name in tables:
        if old[name].ndim > 1 and new.columns[name] != old.columns[name]:
            raise DataError(
                f"The new rows must have the columns that were fitted: {', '.join(old.columns[name][:20])}."
            )

    index = _labels(new, old, is_labelled=isinstance(tables[first], pd.Series | pd.DataFrame))
    known = old.index.get_indexer(index) if old.index.is_unique else np.full(len(index), -1)
    if model.measure:  # the rows that the fit has need not bring theirs again
        is_absent = (known >= 0) & np.isnan(new[model.measure]).ravel()
        new[model.measure][is_absent] = old[model.measure][known[is_absent]]
    is_later = np.asarray(index > old.index[-1])
    _require_unchanged(likelihood, new, known, ~is_later & np.asarray(index >= old.index[0]))
    if not is_later.any():
        return None
    if check_gap and is_later.all() and not model.independent_rows:
        _require_no_gap(old.index, index[0])
    arrays = {name: np.concatenate([old[name], new[name][is_later]]) for name in tables}
    whole = Data(
        arrays, old.columns, old.index.append(index[is_later]).set_names(old.index.name), (), old.given_headers
    )
    return {name: whole.to_pandas(name) for name in tables}


def _observations_and_measure(given: Any, *names: str) -> list[Any]:
    """A table of both, or one row of it, as two series: by their fitted names, or else in this order."""
    table = to_pandas(given)
    if isinstance(table, pd.Series) and set(map(str, table.index)) == set(names):
        table = pd.DataFrame([table])
    if not is_table(table):
        return [given]
    if isinstance(table, np.ndarray | list):
        return list(np.transpose(table))
    table = with_dates_as_index(pd.DataFrame(table), "new_rows").rename(columns=str)
    return [column for _, column in (table[list(names)] if set(names) <= set(table) else table).items()]


def _as_measure(given: Any, of: str, name: str) -> Any:
    """Under its fitted `name`. From a table of several series' measures, it is that `of` this one."""
    table = to_pandas(given)
    if isinstance(table, pd.DataFrame):
        table = with_dates_as_index(table, "measure").rename(columns=str)
        table = table[of] if of in table else table.squeeze(axis=1)
    return table.rename(name) if isinstance(table, pd.Series) else table


def _as_rows(given: Any, old: Data, name: str) -> Any:
    """A number, or one row of a table, as a table of one row."""
    if isinstance(given, pd.Series) and old[name].ndim > 1 and set(map(str, given.index)) == set(old.columns[name]):
        return pd.DataFrame([given])
    if old[name].ndim == 1 or old[name].shape[1] == 1:
        return [given] if np.isscalar(given) else given
    return given if is_table(given) else np.atleast_2d(given)


def _labels(new: Data, old: Data, is_labelled: bool) -> pd.Index:
    """The new rows' labels, in the kind of the old. Bare numbers follow on from any that repeat the last rows."""
    ours, theirs = old.index, new.index
    if not is_time(theirs) and ours.dtype.kind == "i" and ours.is_monotonic_increasing:
        if is_labelled:
            return theirs
        repeated = _repeated_rows(new.y, old.y)
        known = np.r_[np.arange(len(old) - repeated, 0) + ours[0], ours[max(len(old) - repeated, 0) :]]
        return pd.Index(np.r_[known, np.arange(1, len(new) - repeated + 1) + ours[-1]])
    if isinstance(theirs, pd.DatetimeIndex) and isinstance(ours, pd.PeriodIndex):
        theirs = theirs.tz_localize(None).to_period(ours.freqstr)
    if isinstance(theirs, pd.DatetimeIndex) and isinstance(ours, pd.DatetimeIndex) and bool(ours.tz) == bool(theirs.tz):
        theirs = theirs.tz_convert(ours.tz) if ours.tz else theirs
        if ours.normalize().is_unique:  # one row a day, whatever its time
            same_day = ours.normalize().get_indexer(theirs.normalize())
            theirs = theirs.where(same_day < 0, ours[same_day])
    elif theirs.dtype != ours.dtype or not is_time(ours):
        raise DataError(
            f"The fitted rows are labelled by {ours.dtype}, and the new ones by {theirs.dtype}. Give them the same "
            "kind of dates, or use `fit.apply` on all the rows."
        )
    if not theirs.is_unique:
        raise DataError(f"The new rows have {row_name(theirs[theirs.duplicated()][0])} twice. Pass one row for each.")
    return theirs


def _repeated_rows(new: Array, old: Array) -> int:
    """How many of the new rows lead up to the last old one, in a run that is too unlikely to be chance."""
    old, new = (np.nan_to_num(rows.reshape(len(rows), -1)) for rows in (old, new))
    fewest = 1 if (old == old[-1]).all(axis=1).sum() == 1 and old[-1].any() else min(len(old), LONG_RUN)
    for count in np.flatnonzero((new == old[-1]).all(axis=1))[::-1] + 1:
        if count >= fewest and np.array_equal(new[:count][-len(old) :], old[-count:]):
            return int(count)
    return 0


def _require_unchanged(likelihood: Likelihood, new: Data, known: np.ndarray, within: Mask) -> None:
    """Refuse a row within the fitted span that differs, or that is complete and was not there."""
    old = likelihood.data
    theirs = np.column_stack(list(new.arrays.values()))
    ours = np.column_stack([old[name] for name in new.arrays])[known]
    differs = ~np.isclose(ours, theirs, rtol=ROUNDING, atol=0, equal_nan=True).all(axis=1)
    is_changed = within & np.where(known < 0, ~np.isnan(theirs).any(axis=1), differs)
    if is_changed.any():
        raise DataError(
            f"The row at {new.where(int(is_changed.argmax()))} is not what the fit has, and `update` only adds later "
            "rows. For revised data, use `fit.apply` or fit again. If row numbers mean nothing, pass an array."
        )


def _require_no_gap(old: pd.Index, first: Any) -> None:
    """Refuse rows that seem to skip some, whose news the state would miss."""
    labels = old.append(pd.Index([first]))
    if isinstance(labels, pd.DatetimeIndex):
        days = labels.tz_localize(None).to_numpy().astype("datetime64[D]")
        steps, least = np.busday_count(days[:-1], days[1:]), 2  # any market may close for a day
    elif isinstance(labels, pd.PeriodIndex) or labels.dtype.kind == "i":
        steps, least = np.diff(labels.astype("int64")), 1
    else:
        return
    if len(steps) > 1 and steps[-1] > LONG_GAP * max(np.quantile(steps[:-1], 0.995, method="higher"), least):
        raise DataError(
            f"The fitted rows end at {row_name(old[-1])} and the new ones start at {row_name(first)}, so some seem to "
            "be missing. Include them. If there are none, start the new rows with the last fitted one."
        )


@singledispatch
def require_start_forgotten(applied: Likelihood, source: Likelihood, x: Array) -> None:
    """Refuse to forecast from rows so few that it matters whether the state starts afresh, or where the fit left it."""
    shared = min(len(applied.data), len(source.data))
    is_same_series = np.array_equal(applied.data.y[:shared], source.data.y[:shared], equal_nan=True)
    if applied.graph.process is None or (is_same_series and applied.data.where(0) == source.data.where(0)):
        return
    simulator, inputs, fitted = applied.graph.simulator, applied.process_inputs(x), source.process_inputs(x)
    steps = len(inputs.scored) // len(inputs.observed)

    def then(rows: ProcessInputs[Array], observed: Array) -> ProcessInputs[Array]:
        """The rows and one more, with this observation."""
        scored, *regressors = (np.concatenate([array, array[-steps:]]) for array in (rows.scored, *rows.regressors))
        return rows._replace(observed=np.concatenate([rows.observed, [observed]]), scored=scored, regressors=regressors)

    left_at = source.graph.simulator.after(then(fitted, fitted.observed[-1]), len(fitted.scored)).state
    carried = inputs._replace(initial=left_at)
    last, change = inputs.observed[-1], np.diff(fitted.observed, axis=0).std(axis=0)
    probes = [last, (last + 3 * change).astype(last.dtype)]
    afresh, continued = (
        np.array([simulator.after(then(rows, probe), len(inputs.scored)).log_density for probe in probes])
        for rows in (inputs, carried)
    )
    if abs(afresh - continued).max() > START_TOLERANCE * (1 + np.ptp(continued)):
        raise DataError(started_afresh(len(applied.data)))


def started_afresh(rows: int) -> str:
    return (
        f"`apply` starts the recursion afresh, and {rows_in_words(rows)} cannot make up for that in a forecast. "
        "To carry the state on to later rows, use `fit.update(new_rows)`. Or apply it to a longer series."
    )


def require_possible(fit: PointEstimate) -> None:
    """Refuse rows to which the parameters give no density, after which a state means nothing."""
    if fit.likelihood.graph.process is not None and not np.isfinite(fit.loglik):
        row = np.flatnonzero(fit.likelihood.scored)[np.isfinite(fit.likelihood.terms(fit.solution.x)).argmin()]
        raise DataError(f"The observation at {fit.data.where(row)} is impossible under {fit.model.title}. Correct it.")
