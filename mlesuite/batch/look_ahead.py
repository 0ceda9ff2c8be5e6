"""Regressors that would tell a backtest the outcome that it is to forecast."""

import numpy as np

from mlesuite.base.data import Data
from mlesuite.base.errors import ArgumentError, DataError
from mlesuite.base.regress import regress
from mlesuite.base.types import Array
from mlesuite.results.model import Model

SAME_DAY = 0.2
"""The share of a day's surprise that no predictor of returns or of their size explains."""


def require_usable_regressors(model: Model, data: Data, horizon: int, conditional: bool | None) -> None:
    """Refuse regressors that may not have been known at the origin, unless `conditional` says what they are."""
    regressors = model.regressors(data)
    if conditional and not regressors:
        raise ArgumentError(f"`conditional` applies to forecasts from regressors, and {model.title} makes none here.")
    if conditional is None and regressors and horizon > 1:
        raise DataError(
            f"A forecast over {horizon} steps reads that many rows of `{regressors[0]}`, and a lag makes only the "
            "first known. Pass `conditional=True` for risk given those rows, or `conditional=False` if they were all "
            "known, as a calendar is."
        )
    if conditional is None:
        _require_known_ahead(data, regressors)


def _require_known_ahead(data: Data, regressors: list[str]) -> None:
    """Refuse a regressor whose own news explains the same day's outcome, or its size. Dummies are known in advance."""
    y = data.y.reshape(len(data), -1).mean(axis=1)
    for name in regressors:
        for column, x in zip(data.columns[name], data[name].T):
            seen = ~np.isnan(x + y)
            if seen.sum() < 30 or len(np.unique(x[seen])) <= 2:
                continue
            share = max(_share_explained(outcome[seen], x[seen]) for outcome in (y, abs(y - np.nanmean(y))))
            if share > SAME_DAY + 10 / seen.sum():
                raise DataError(
                    f"Column {column!r} of `{name}` explains {share:.0%} of the same day's move in {data.names[0]!r}, "
                    "so it is evidently not known the day before. Lag it with `.shift()`. Or pass `conditional=True` "
                    "for risk given each day's regressors, or `conditional=False` if it is known."
                )


def _share_explained(y: Array, x: Array) -> float:
    """The squared partial correlation of each day's `y` and `x`, given both on the day before."""
    yesterday = np.column_stack([y[:-1], x[:-1]])
    surprise, news = (regress(values[1:], yesterday).residuals for values in (y, x))
    return float((surprise @ news) ** 2 / ((surprise @ surprise) * (news @ news) or np.inf))
