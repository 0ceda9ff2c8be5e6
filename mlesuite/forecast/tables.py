"""A fit's forecasts, paths, risk and its parts, by label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mlesuite.base.data import Data
from mlesuite.base.errors import DataError
from mlesuite.base.options import require_count, require_option, require_product
from mlesuite.base.types import Array
from mlesuite.base.wording import row_name
from mlesuite.forecast import attribution, posterior_predictive
from mlesuite.forecast.draws import MOST_CHEAP_DRAWS, credible_level, posterior_vectors
from mlesuite.forecast.filtered import METHODS, by_method
from mlesuite.forecast.later_rows import require_possible, require_start_forgotten
from mlesuite.forecast.origin import Origin, Outcome, is_on_change, portfolio_weights, with_rows_ahead
from mlesuite.forecast.predictive import Predict, moments_by_position
from mlesuite.forecast.risk import risk_of, risks_of
from mlesuite.inference.estimates import Estimates


def require_level(level: float) -> None:
    if not isinstance(level, Real) or not 0.5 <= float(level) < 1:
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
    level: float | Sequence[float],
    horizon: int | Sequence[int],
    weights: Any,
    seed: int,
    post: Any,
    method: str,
    outcome: Outcome | None,
    regressors: Mapping[str, Any],
) -> pd.Series | pd.DataFrame:
    levels, horizons = listed("level", level), listed("horizon", horizon)
    for each in levels:
        require_level(each)
    for each in horizons:
        require_count("horizon", each)
    require_option("method", method, METHODS)
    longest = _position(fit, max(horizons), weights, outcome, regressors)
    vectors = [fit.solution.x] if post is None else list(posterior_vectors(fit, post))
    found = {}
    for steps in horizons:
        origin = replace(longest, whole=longest.whole.rows(slice(len(fit.data) + steps)))
        found[steps] = risks_of([predict(origin, x) for x in vectors], levels, seed, method)
    if np.ndim(level) or np.ndim(horizon):
        rows = [found[steps][i] for i in range(len(levels)) for steps in horizons]
        index = pd.MultiIndex.from_product([levels, horizons], names=["level", "horizon"])
        return _dated(pd.DataFrame(rows, index), longest, method)
    ((var, shortfall, error),) = found[horizons[0]]
    return _dated(pd.Series([var, shortfall], ["var", "es"]), longest, method, mc_error=error)


def contributions(
    fit: Estimates,
    predict: Predict,
    weights: Any,
    level: float,
    horizon: int,
    seed: int,
    method: str,
    outcome: Outcome | None,
    regressors: Mapping[str, Any],
) -> pd.DataFrame:
    _require_columns(fit, "contributions")
    require_level(level)
    origin = _position(fit, horizon, weights, outcome, regressors)
    future, table = by_method(predict(origin, fit.solution.x), method, level), np.zeros((2, len(fit.data.names)))
    table[:, origin.held], error = attribution.contributions(future, level, risk_of([future], level, seed), seed)
    return _dated(pd.DataFrame(table.T, fit.data.headers, ["var", "es"]), origin, method, mc_error=error)


def stress(
    fit: Estimates, predict: Predict, shocks: Any, weights: Any, outcome: Outcome | None, regressors: Mapping[str, Any]
) -> pd.Series:
    _require_columns(fit, "a stress")
    if "total" in fit.data.names:
        raise DataError("A column is named 'total', as the last row of a stress is. Rename it.")
    book, given = _position(fit, 1, weights, outcome, regressors), _shocks(fit.data.names, shocks)
    assert book.weights is not None
    origin = replace(book, weights=(book.held | ~np.isnan(given)).astype(float))
    expected = np.zeros(len(given))
    expected[origin.held] = attribution.expected_given(predict(origin, fit.solution.x), given)
    profits = np.where(book.held, book.weights * expected, 0.0)
    figures = pd.Series([*profits, profits.sum()], [*fit.data.headers, "total"], name=f"P&L {_as_of(fit.data)}")
    figures.attrs = {"as_of": fit.data.index[-1], "outcome": _outcome(origin)}
    return figures


def listed(name: str, given: Any) -> list:
    """One value or several, each once."""
    if np.ndim(given) > 1 or not np.size(given):
        raise ValueError(f"`{name}` must be one value or a list of some, not {given!r}.")
    return list(dict.fromkeys(given if np.ndim(given) else [given]))


def _shocks(names: Sequence[str], shocks: Any) -> Array:
    """A value for each column, which is NaN where there is no shock."""
    if not isinstance(shocks, Mapping | pd.Series) or not len(shocks):
        raise DataError(f"`shocks` must map some columns to their returns, as in `{{{names[0]!r}: -5.0}}`.")
    named = {str(name): value for name, value in shocks.items()}
    if len(named) < len(shocks):
        raise DataError("`shocks` names a column twice.")
    for name, value in named.items():
        if name not in names:
            raise DataError(f"`shocks` names {name!r}, which is not a column of the data.")
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise DataError(f"The shock to {name!r} must be a finite number, not {value!r}.")
    return np.array([named.get(name, np.nan) for name in names], float)


def _require_columns(fit: Estimates, what: str) -> None:
    if fit.data.y.ndim == 1:
        raise DataError(f"Only a model of several columns has {what}, and this one has a single series.")


def _dated[T: (pd.Series, pd.DataFrame)](losses: T, origin: Origin, method: str, **attrs: float) -> T:
    """With the date of the last row, both in the display and in `attrs`."""
    data = origin.past.data
    title = f"fall from the last value, {_as_of(data)}" if origin.on_change else _as_of(data)
    losses = losses.rename(title) if isinstance(losses, pd.Series) else losses.rename_axis(columns=title)
    losses.attrs = {"outcome": _outcome(origin), "method": method, "as_of": data.index[-1]}
    losses.attrs.update(attrs.items())
    return losses


def _as_of(data: Data) -> str:
    return f"as of {row_name(data.index[-1])}"


def _outcome(origin: Origin) -> Outcome:
    return "change" if origin.on_change else "sum"


def _position(
    fit: Estimates, horizon: int, weights: Any, outcome: Outcome | None, regressors: Mapping[str, Any]
) -> Origin:
    return replace(
        origin_of(fit, horizon, regressors),
        weights=portfolio_weights(fit.data, weights),
        on_change=is_on_change((fit.source or fit).likelihood, outcome),
    )


def origin_of(fit: Estimates, horizon: int, regressors: Mapping[str, Any]) -> Origin:
    fit.require_maximum("forecasts", applied=True)
    origin = Origin(fit.likelihood, with_rows_ahead(fit.likelihood, horizon, regressors))
    if fit.source is not None:
        require_possible(fit)
        require_start_forgotten(fit.likelihood, fit.source.likelihood, fit.solution.x)
    return origin


def _periods(horizon: int) -> pd.Index:
    return pd.RangeIndex(1, horizon + 1, name="horizon")
