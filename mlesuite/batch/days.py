"""One day of a backtest: what was forecast from the rows before it, and what happened."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlesuite.base.data import Data
from mlesuite.base.types import Array
from mlesuite.batch.recipe import Recipe
from mlesuite.forecast.origin import Origin
from mlesuite.model.likelihood import Likelihood

type Position = tuple[Array | None, bool]
"""The weights of a portfolio, and whether its outcome is a change in level."""

type Figures = Callable[[Origin], tuple[float, float, float]]
"""The VaR, the ES and the log score of the row after an origin."""


class Forecast(NamedTuple):
    var: float
    es: float
    log_score: float
    pnl: float


@np.errstate(all="ignore")
def forecast_day(
    recipe: Recipe, data: Data, position: Position, figures: Figures | None, compiled: bool = False
) -> Forecast:
    """That of the last row. Without `figures`, or without an observation, there is only the outcome."""
    data = recipe.model.without_held_back(data, recipe.hold_back)
    origin = Origin(Likelihood(recipe.model, data.rows(slice(-1))), data, *position, compiled)
    pnl = origin.outcomes(data.y[None, -1:])[0]
    if figures is None or np.isnan(data.y[-1]).all() or not origin.extended.scored[-1]:
        return Forecast(np.nan, np.nan, np.nan, pnl)
    return Forecast(*figures(origin), pnl)
