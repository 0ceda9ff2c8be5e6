"""A fit's forecasts and risk, by label."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mlesuite.base.data import Data
from mlesuite.base.errors import DataError
from mlesuite.base.options import require_count
from mlesuite.base.types import Array, Point
from mlesuite.bayes import posterior
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.forecast.risk import risk_of
from mlesuite.inference.estimates import Estimates

MOST_DRAWS = 1000
"""How many of a posterior's draws stand behind a figure."""


def forecast(fit: Estimates, horizon: int, weights: Any, **given: Any) -> pd.DataFrame:
    """`given` is what else the model's `outlook` takes, such as future regressors."""
    require_count("horizon", horizon)
    mean, variance = _outlook(fit, fit.point, weights, given).moments(horizon)
    return pd.DataFrame({"mean": mean, "variance": variance}, pd.RangeIndex(1, horizon + 1, name="horizon"))


def risk(fit: Estimates, level: float, horizon: int, weights: Any, seed: int, post: Any, **given: Any) -> pd.Series:
    require_count("horizon", horizon)
    require_level(level)
    outlooks = [_outlook(fit, point, weights, given) for point in ([fit.point] if post is None else _points(fit, post))]
    found = risk_of(outlooks, level, horizon, np.random.default_rng(seed))
    figures = pd.Series([found.var, found.es], ["var", "es"])
    figures.attrs["mc_error"] = found.mc_error
    return figures


def require_level(level: float) -> None:
    if np.ndim(level) or not 0.5 <= level < 1:
        raise ValueError(f"`level` is one confidence from 0.5 up to 1, such as 0.99, not {level!r}.")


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


def _points(fit: Estimates, post: Any) -> list[Point]:
    """Draws spread evenly over the chains. An applied fit takes the posterior of the fit that it came from."""
    if not hasattr(post, "children") or "posterior" not in post.children:
        raise TypeError("`post` must be the posterior that `fit.sample()` gave.")
    draws = posterior.vectors(fit.source or fit, post).reshape(-1, len(fit.values))
    return [fit.likelihood.layout.unpack(x) for x in draws[:: -(-len(draws) // MOST_DRAWS)]]


def require_forecasts(fit: Estimates) -> None:
    fit.require_maximum("forecasts", applied=True)


def _outlook(fit: Estimates, point: Point, weights: Any, given: dict[str, Any]) -> PredictiveDistribution:
    require_forecasts(fit)
    outlook: Callable[..., PredictiveDistribution] = fit.model.outlook
    return outlook(point, fit.data, portfolio_weights(fit.data, weights), **given)
