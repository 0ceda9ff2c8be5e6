"""One day of a backtest: what was forecast from the rows before it, and what happened."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mlesuite.base.data import Data
from mlesuite.base.errors import LeftOut
from mlesuite.base.types import Array
from mlesuite.batch.recipe import Recipe
from mlesuite.forecast.origin import Origin
from mlesuite.model.likelihood import Likelihood

type Figures = Callable[[Origin], tuple[Sequence[float], Sequence[float], float]]
"""The VaR and the ES at each level, and the log score, of the rows after an origin."""


@dataclass(frozen=True)
class Target:
    """What a backtest forecasts on each day."""

    level: float | tuple[float, ...]
    horizon: int
    method: str
    """As in `fit.risk`."""

    weights: Array | None = None
    on_change: bool = False
    """Whether the outcome is the change in a level. Otherwise it is the sum of the rows."""

    @property
    def levels(self) -> tuple[float, ...]:
        return as_tuple(self.level)

    @property
    def has_log_score(self) -> bool:
        """A sum of several rows has no density in closed form, and resampled residuals have none at all."""
        return self.horizon == 1 and self.method == "model"


class Forecast(NamedTuple):
    var: Sequence[float]
    es: Sequence[float]
    """These two are by level."""

    log_score: float
    pnl: float

    @classmethod
    def missing(cls, target: Target, pnl: float) -> Self:
        unknown = [np.nan] * len(target.levels)
        return cls(unknown, unknown, np.nan, pnl)


def as_tuple(level: float | tuple[float, ...]) -> tuple[float, ...]:
    return level if isinstance(level, tuple) else (level,)


def likelihood_to_forecast(recipe: Recipe, data: Data) -> Likelihood:
    """The model on some rows, without the fixed values and priors, which only a search needs."""
    return Likelihood(recipe.model, data)


@np.errstate(all="ignore")
def forecast_day(
    recipe: Recipe, data: Data, target: Target, figures: Figures | None, compiled: bool = False
) -> Forecast:
    """That of the last `horizon` rows. Without `figures`, or without an observation, there is only the outcome."""
    data, horizon = recipe.model.without_held_back(data, recipe.hold_back), target.horizon
    past = likelihood_to_forecast(recipe, data.rows(slice(-horizon)))
    whole = data if horizon == 1 else _as_known_at_origin(data, past)
    origin = Origin(past, whole, target.weights, target.on_change, compiled)
    counted = data.y[-1:] if origin.is_last_value else data.y[-horizon:]
    if counted.ndim > 1 and len(counted) > 1:  # a holiday's move is in the next return
        counted = np.where(np.isnan(counted).all(axis=0), np.nan, np.nan_to_num(counted))
    pnl = origin.of_portfolio(counted).sum() - origin.baseline
    if figures is None or np.isnan(data.y[-1]).all() or not origin.extended.scored[-1]:
        return Forecast.missing(target, pnl)
    try:
        return Forecast(*figures(origin), pnl)
    except LeftOut:
        return Forecast.missing(target, pnl)


def _as_known_at_origin(data: Data, past: Likelihood) -> Data:
    """The rows ahead keep their times and regressors. All else repeats the last value, so no path can see it."""
    known, rows = {*past.model.regressors(data), "time"}, len(past.data)
    arrays = {name: array if name in known else array.copy() for name, array in data.arrays.items()}
    for name in arrays.keys() - known:
        arrays[name][rows:] = past.data.latest if data[name] is data.y else past.data[name][-1]
    return replace(data, arrays=arrays)
