"""A fit's forecasts and risk, by label."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mlesuite.base.data import Data
from mlesuite.base.errors import DataError
from mlesuite.base.types import Array
from mlesuite.core.definition import require_count
from mlesuite.core.estimates import Estimates
from mlesuite.inference.outlook import Outlook


def forecast(fit: Estimates, horizon: int, weights: Any) -> pd.DataFrame:
    require_count("horizon", horizon)
    mean, variance = _outlook(fit, weights).moments(horizon)
    return pd.DataFrame({"mean": mean, "variance": variance}, pd.RangeIndex(1, horizon + 1, name="horizon"))


def risk(fit: Estimates, level: float, horizon: int, weights: Any, seed: int) -> pd.Series:
    require_count("horizon", horizon)
    require_level(level)
    return pd.Series(_outlook(fit, weights).risk(level, horizon, np.random.default_rng(seed)), ["var", "es"])


def require_level(level: float) -> None:
    if not 0.5 <= level < 1:
        raise ValueError(f"`level` is a confidence from 0.5 up to 1, such as 0.99, not {level!r}.")


def portfolio_weights(data: Data, weights: Any) -> Array | None:
    """A weight for each column, matched by name where they have names. None for a single series."""
    names = list(data.names)
    if weights is None:
        if len(names) > 1:
            raise DataError(f"There are {len(names)} columns, so give `weights=` for a portfolio of them.")
        return None if data.y.ndim == 1 else np.ones(1)
    if data.y.ndim == 1:
        raise DataError("`weights` apply to models of several columns, and this one has a single series.")
    if isinstance(weights, Mapping | pd.Series):
        named = {str(name): weight for name, weight in weights.items()}
        if unknown := [name for name in named if name not in names]:
            raise DataError(f"`weights` names {unknown[0]!r}, which is not a column of the data.")
        weights = [named.get(name, 0.0) for name in names]
    weights = np.asarray(weights, float)
    if weights.shape != (len(names),) or not np.isfinite(weights).all() or not weights.any():
        raise DataError(f"`weights` must be {len(names)} finite numbers, one for each column, and not all zero.")
    return weights


def _outlook(fit: Estimates, weights: Any) -> Outlook:
    if fit.status in ("unbounded", "not_converged"):
        raise ValueError(f"A fit that is {fit.status} makes no forecasts. {fit.message}")
    return fit.model.outlook(fit.point, fit.data, portfolio_weights(fit.data, weights))
