"""The forecast origin: the data so far, the rows to come, and the position whose outcome is at risk."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from mlesuite.base.clock import next_step
from mlesuite.base.data import Data
from mlesuite.base.errors import ArgumentError, DataError
from mlesuite.base.gather import gather
from mlesuite.base.options import require_count, require_option
from mlesuite.base.tables import match_columns
from mlesuite.base.types import Array, Mask
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.outliers import looks_like_levels

type Outcome = Literal["sum", "change"]

MOST_CELLS = 2**22
"""How many simulated numbers, by path, period and column, are held at once."""


@dataclass(frozen=True, eq=False)
class Origin:
    past: Likelihood
    whole: Data
    """The past and then the rows to come, with their regressors. Their observations are known only in a backtest."""

    weights: Array | None = None
    on_change: bool = False
    """Whether the outcome is the change from the last value to the horizon's. Otherwise it is the sum of the rows."""

    compiled: bool = False
    """Whether so many forecasts will be made that machine code pays."""

    @property
    def horizon(self) -> int:
        return len(self.whole) - len(self.past.data)

    @property
    def ahead(self) -> Data:
        return self.whole.rows(slice(-self.horizon, None))

    @cached_property
    def extended(self) -> Likelihood:
        return Likelihood(self.past.model, self.whole)

    @property
    def exposures(self) -> Array:
        """How much each period counts in the outcome."""
        return np.r_[np.full(self.horizon - 1, 0.0 if self.on_change else 1.0), 1.0]

    @property
    def is_last_value(self) -> bool:
        """Whether the outcome depends on the last period alone."""
        return self.on_change or self.horizon == 1

    @property
    def baseline(self) -> float:
        """What the outcome is measured from."""
        return float(self.of_portfolio(self.past.data.latest)) if self.on_change else 0.0

    def of_portfolio(self, values: Array) -> Array:
        """Values by column, on the last axis, as the portfolio's. A column that is not held may be missing."""
        return values if self.weights is None else values[..., self.weights != 0] @ self.weights[self.weights != 0]

    @np.errstate(invalid="ignore")  # a variance that is exponential in a t may overflow on a rare path
    def outcomes(self, paths: Array) -> Array:
        return self.of_portfolio(paths) @ self.exposures - self.baseline

    @property
    def held(self) -> Mask:
        """The columns in which there is a position. All of them, if there are no weights."""
        return np.ones(len(self.whole.names), bool) if self.weights is None else self.weights != 0

    @property
    def baselines(self) -> Array:
        """What the outcome of each held column is measured from."""
        return self.past.data.latest[self.held] if self.on_change else np.zeros(self.held.sum())

    def by_position(self, paths: Array) -> Array:
        """The parts of `outcomes`, by path and held column."""
        assert self.weights is not None
        return (self.exposures @ paths[..., self.held] - self.baselines) * self.weights[self.held]

    def in_chunks(self, by_path: Array) -> list[Array]:
        """An array with a row for each path, in parts whose paths fit in memory."""
        size = max(MOST_CELLS // (self.horizon * len(self.whole.names)), 1)
        return np.split(by_path, range(size, len(by_path), size))


def is_on_change(likelihood: Likelihood, outcome: Outcome | None) -> bool:
    """Whether a loss is a fall from the last value: as the user says, or else the model, or else the data."""
    require_option("outcome", outcome, (None, "sum", "change"))
    if outcome is not None:
        return outcome == "change"
    if likelihood.model.levels is not None:
        return likelihood.model.levels
    columns = likelihood.data.y.reshape(len(likelihood.data), -1).T
    return likelihood.graph.process is not None and all(looks_like_levels(y[~np.isnan(y)]) for y in columns)


def with_rows_ahead(likelihood: Likelihood, horizon: int, regressors: Mapping[str, Any]) -> Data:
    """The data and `horizon` more rows: the regressors as given, the next times, and the last of everything else."""
    require_count("horizon", horizon)
    model, data = likelihood.model, likelihood.data
    needed = model.regressors(data)
    if model.measure and regressors.get(model.measure) is not None:
        raise ArgumentError(f"{model.title} forecasts `{model.measure}` itself, so leave out its future rows.")
    if unused := [name for name, rows in regressors.items() if rows is not None and name not in needed]:
        raise ArgumentError(
            f"{model.title} was fitted without `{unused[0]}` as a regressor, and this call has no option of that name."
        )
    ahead = {
        name: np.repeat([data.latest if array is data.y else array[-1]], horizon, 0)
        for name, array in data.arrays.items()
    }
    ahead |= {name: _future_rows(data, name, regressors.get(name), horizon) for name in needed}
    if "time" in data:
        ahead["time"] = ahead["time"] + next_step(data) * np.arange(1, horizon + 1)
    arrays = {name: np.concatenate([array, ahead[name]]) for name, array in data.arrays.items()}
    return Data(arrays, data.columns, pd.RangeIndex(len(data) + horizon))


def _future_rows(data: Data, name: str, given: Any, horizon: int) -> Array:
    """A DataFrame's columns are matched by name."""
    if given is None:
        raise DataError(f"The model was fitted with `{name}`, so a forecast needs its future rows: pass `{name}=`.")
    names = data.columns[name]
    given = match_columns(name, given, names)
    rows = gather({name: given}, frames=[name], missing="refuse").y
    if rows.shape != (horizon, len(names)) or len(given) != horizon:
        raise DataError(
            f"`{name}` needs a row for each of the {horizon} period(s) ahead, with {len(names)} column(s) and no "
            f"missing values, but its shape is {np.shape(given)}."
        )
    return rows.reshape(horizon, *data[name].shape[1:])


def portfolio_weights(data: Data, weights: Any) -> Array | None:
    """A weight for each column, matched by name where they have names. None for a single series."""
    names = list(data.names)
    if weights is None:
        if len(names) > 1:
            raise DataError(f"There are {len(names)} columns, so give `weights=` for a portfolio of them.")
        return None if data.y.ndim == 1 else np.ones(1)
    if data.y.ndim == 1:
        raise DataError("`weights` apply to models of several columns, and this one has a single series.")
    if isinstance(weights, pd.DataFrame) and "estimate" in weights:  # as `fit.portfolio` gives them
        weights = weights["estimate"]
    if isinstance(weights, Mapping | pd.Series):
        named = {str(name): weight for name, weight in weights.items()}
        if unknown := [name for name in named if name not in names]:
            raise DataError(f"`weights` names {unknown[0]!r}, which is not a column of the data.")
        weights = [named.get(name, 0.0) for name in names]
    weights = np.asarray(weights, float)
    if weights.shape != (len(names),) or not np.isfinite(weights).all() or not weights.any():
        raise DataError(f"`weights` must be {len(names)} finite numbers, one for each column, and not all zero.")
    return weights
