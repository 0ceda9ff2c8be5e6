"""A fit's forecasts, paths and risk, by label."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlesuite.base.options import require_count, require_product
from mlesuite.forecast import posterior_predictive
from mlesuite.forecast.draws import MOST_CHEAP_DRAWS, credible_level, posterior_vectors
from mlesuite.forecast.later_rows import require_possible, require_start_forgotten
from mlesuite.forecast.origin import Origin, Outcome, is_on_change, portfolio_weights, with_rows_ahead
from mlesuite.forecast.predictive import Predict, moments_by_position
from mlesuite.forecast.risk import risk_of
from mlesuite.inference.estimates import Estimates


def require_level(level: float) -> None:
    if np.ndim(level) or not 0.5 <= level < 1:
        raise ValueError(f"`level` is one confidence from 0.5 up to 1, such as 0.99, not {level!r}.")


def forecast(
    fit: Estimates,
    predict: Predict,
    horizon: int,
    weights: Any,
    post: Any,
    level: float | None,
    regressors: Mapping[str, Any],
) -> pd.DataFrame:
    origin, data, level = origin_of(fit, horizon, regressors), fit.data, credible_level(post, level)
    is_single = data.y.ndim == 1 or weights is not None
    held = [weights] if is_single else np.eye(len(data.names))
    positions = [replace(origin, weights=portfolio_weights(data, each)) for each in held]
    if post is None:
        found = dict(zip(("mean", "variance"), moments_by_position(predict, positions, fit.solution.x)))
    else:
        found = posterior_predictive.forecast(predict, positions, posterior_vectors(fit, post), level)
    columns = list(found) if is_single else pd.MultiIndex.from_product([list(found), data.headers])
    return pd.DataFrame(np.concatenate(list(found.values())).T, _periods(horizon), columns)


def paths(
    fit: Estimates,
    predict: Predict,
    horizon: int,
    count: int,
    seed: int | None,
    post: Any,
    regressors: Mapping[str, Any],
) -> pd.DataFrame:
    require_product(count=count, horizon=horizon)
    require_count("count * horizon", count * horizon * len(fit.data.names))
    origin, rng = origin_of(fit, horizon, regressors), np.random.default_rng(seed)
    if post is None:
        drawn = predict(origin, fit.solution.x).paths(count, rng)
    else:
        vectors = posterior_vectors(fit, post, MOST_CHEAP_DRAWS)
        drawn = posterior_predictive.paths(predict, origin, vectors, count, rng)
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
    origin = origin_of(fit, horizon, regressors)
    origin = replace(
        origin,
        weights=portfolio_weights(fit.data, weights),
        on_change=is_on_change((fit.source or fit).likelihood, outcome),
    )
    vectors = [fit.solution.x] if post is None else list(posterior_vectors(fit, post))
    found = risk_of([predict(origin, x) for x in vectors], level, seed)
    figures = pd.Series(
        [found.var, found.es], ["var", "es"], name="fall from the last value" if origin.on_change else None
    )
    figures.attrs = {"mc_error": found.mc_error, "outcome": "change" if origin.on_change else "sum"}
    return figures


def origin_of(fit: Estimates, horizon: int, regressors: Mapping[str, Any]) -> Origin:
    fit.require_maximum("forecasts", applied=True)
    origin = Origin(fit.likelihood, with_rows_ahead(fit.likelihood, horizon, regressors))
    if fit.source is not None:
        require_possible(fit)
        require_start_forgotten(fit.likelihood, fit.source.likelihood, fit.solution.x)
    return origin


def _periods(horizon: int) -> pd.Index:
    return pd.RangeIndex(1, horizon + 1, name="horizon")
