"""A fit's forecasts, paths and risk, by label."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlesuite.base.options import require_count, require_product
from mlesuite.base.types import Array
from mlesuite.bayes import posterior
from mlesuite.forecast.later_rows import require_possible, require_start_forgotten
from mlesuite.forecast.origin import Origin, Outcome, is_on_change, portfolio_weights, with_rows_ahead
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.forecast.risk import risk_of
from mlesuite.inference.estimates import Estimates

MOST_DRAWS = 1000
"""How many of a posterior's draws stand behind a figure."""


def require_level(level: float) -> None:
    if np.ndim(level) or not 0.5 <= level < 1:
        raise ValueError(f"`level` is one confidence from 0.5 up to 1, such as 0.99, not {level!r}.")


def _posterior_vectors(fit: Estimates, post: Any) -> list[Array]:
    """Draws spread evenly over the chains. An applied fit takes the posterior of the fit that it came from."""
    if not hasattr(post, "children") or "posterior" not in post.children:
        raise TypeError("`post` must be the posterior that `fit.sample()` gave.")
    draws = posterior.vectors(fit.source or fit, post).reshape(-1, len(fit.values))
    return list(draws[:: -(-len(draws) // MOST_DRAWS)].copy())


type Predict = Callable[[Origin, Array], PredictiveDistribution]


def forecast(
    fit: Estimates, predict: Predict, horizon: int, weights: Any, regressors: Mapping[str, Any]
) -> pd.DataFrame:
    origin, data = _origin(fit, horizon, regressors), fit.data

    def moments(weights: Any) -> tuple[Array, Array]:
        return predict(replace(origin, weights=portfolio_weights(data, weights)), fit.solution.x).moments()

    if data.y.ndim == 1 or weights is not None:
        return pd.DataFrame(dict(zip(("mean", "variance"), moments(weights))), _periods(horizon))
    by_column = np.array([moments(alone) for alone in np.eye(len(data.names))])
    columns = pd.MultiIndex.from_product([["mean", "variance"], data.headers])
    return pd.DataFrame(by_column.T.reshape(horizon, -1), _periods(horizon), columns)


def paths(
    fit: Estimates, predict: Predict, horizon: int, count: int, seed: int | None, regressors: Mapping[str, Any]
) -> pd.DataFrame:
    require_product(count=count, horizon=horizon)
    require_count("count * horizon", count * horizon * len(fit.data.names))
    drawn = predict(_origin(fit, horizon, regressors), fit.solution.x).paths(count, np.random.default_rng(seed))
    if fit.data.y.ndim == 1:
        return pd.DataFrame(drawn.T, _periods(horizon), pd.RangeIndex(count, name="path"))
    columns = pd.MultiIndex.from_product([fit.data.headers, range(count)], names=["series", "path"])
    return pd.DataFrame(drawn.transpose(1, 2, 0).reshape(horizon, -1), _periods(horizon), columns)


def risk(
    fit: Estimates,
    predict: Predict,
    level: float,
    horizon: int,
    weights: Any,
    seed: int,
    post: Any,
    outcome: Outcome | None,
    regressors: Mapping[str, Any],
) -> pd.Series:
    require_level(level)
    origin = _origin(fit, horizon, regressors)
    origin = replace(
        origin,
        weights=portfolio_weights(fit.data, weights),
        on_change=is_on_change((fit.source or fit).likelihood, outcome),
    )
    vectors = [fit.solution.x] if post is None else _posterior_vectors(fit, post)
    found = risk_of([predict(origin, x) for x in vectors], level, seed)
    figures = pd.Series(
        [found.var, found.es], ["var", "es"], name="fall from the last value" if origin.on_change else None
    )
    figures.attrs = {"mc_error": found.mc_error, "outcome": "change" if origin.on_change else "sum"}
    return figures


def _origin(fit: Estimates, horizon: int, regressors: Mapping[str, Any]) -> Origin:
    fit.require_maximum("forecasts", applied=True)
    origin = Origin(fit.likelihood, with_rows_ahead(fit.likelihood, horizon, regressors))
    if fit.source is not None:
        require_possible(fit)
        require_start_forgotten(fit.likelihood, fit.source.likelihood, fit.solution.x)
    return origin


def _periods(horizon: int) -> pd.Index:
    return pd.RangeIndex(1, horizon + 1, name="horizon")
