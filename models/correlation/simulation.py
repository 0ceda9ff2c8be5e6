"""New samples from the recursion. Its long-run target is no parameter, so it comes from data or from the user."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import mlesuite as ms
from mlesuite.base.types import Array, Point
from mlesuite.models.correlation.filtered import Recursion, State
from mlesuite.models.correlation.panel import panel_of
from mlesuite.models.correlation.recursion import CovarianceRecursion
from mlesuite.models.correlation.target import correlation


@dataclass(frozen=True, eq=False)
class WithTarget(ms.Data):
    """Placeholder data, and the matrix to simulate them from."""

    target: Any = None

    @classmethod
    def of(cls, data: ms.Data, given: Any) -> WithTarget:
        names = list(data.names)
        if isinstance(given, pd.DataFrame):
            given = given.rename(index=str, columns=str).reindex(index=names, columns=names)
        target = np.eye(len(names)) if given is None else np.asarray(given, float)
        is_symmetric = target.shape == (len(names), len(names)) and np.allclose(target, target.T)
        if not is_symmetric or np.linalg.eigvalsh(target)[0] <= 0:
            raise ms.DataError(f"The matrix must be positive definite, with a row and a column for each of {names}.")
        return cls(**vars(data), target=target)


def draw_rows(model: CovarianceRecursion, point: Point, data: ms.Data, rng: np.random.Generator) -> Array:
    if isinstance(data, WithTarget) and data.placeholder:
        state = State(model, point, data.target, data.target, _normal_bad_news(data.target))
        return state.draw(1, len(data), rng)[0]
    y, columns = np.full(data.y.shape, np.nan), panel_of(data).modelled
    y[:, columns] = Recursion(model, point, data, columns).first.draw(1, len(data), rng)[0]
    return y


def _normal_bad_news(covariance: Array) -> Array:
    """The mean product of two normal variables' falls."""
    rho, scales = correlation(covariance).clip(-1, 1), np.sqrt(covariance.diagonal())
    return np.outer(scales, scales) * (rho * np.arccos(-rho) + np.sqrt(1 - rho**2)) / (2 * np.pi)
