"""Each regime's parameters in one form, whatever switches and however many series and regressors there are."""

from collections.abc import Container
from typing import NamedTuple, Self

import numpy as np

import mlesuite as ms
from mlesuite.base.types import Array, Point
from mlesuite.inference.symmetric import symmetric, triangle


class Components(NamedTuple):
    coefficients: Array
    """By regime, series and column of the `design`: `mu`, and then `beta`."""

    covariances: Array
    """By regime, series and series."""

    @classmethod
    def of(cls, point: Point) -> Self:
        covariances = symmetric(point["cov"]) if "cov" in point else np.reshape(point["sigma"], (-1, 1, 1)) ** 2
        k, d = len(point["p"]), covariances.shape[-1]
        mu = np.reshape(point["mu"], (-1, d, 1))
        coefficients = np.concatenate([mu, np.reshape(point.get("beta", ()), (len(mu), d, -1))], axis=2)
        return cls(coefficients.repeat(k // len(mu), axis=0), np.full((k, d, d), covariances))

    def as_point(self, switching: Container[str]) -> Point:
        """What does not switch is taken from the first regime."""
        coefficients = self.coefficients if "mean" in switching else self.coefficients[0]
        covariances = self.covariances if "variance" in switching else self.covariances[0]
        if covariances.shape[-1] == 1:
            coefficients, point = coefficients[..., 0, :], {"sigma": np.sqrt(covariances[..., 0, 0])}
        else:
            point = {"cov": triangle(covariances)}
        slopes = {"beta": coefficients[..., 1:]} if coefficients.shape[-1] > 1 else {}
        return point | {"mu": coefficients[..., 0][()]} | slopes

    @property
    def sizes(self) -> Array:
        """Each regime's `sigma`, or for several series the geometric mean of those of its principal components."""
        return np.exp(np.linalg.slogdet(self.covariances)[1] / (2 * self.covariances.shape[-1]))

    def means(self, design: Array) -> Array:
        """By row, regime and series."""
        return np.tensordot(design, self.coefficients, (-1, -1))


def table(data: ms.Data) -> Array:
    """The observations by row and series."""
    return data.y.reshape(len(data), -1)


def design(data: ms.Data) -> Array:
    """A constant, and any regressors."""
    return np.column_stack([np.ones(len(data)), *([data["X"]] if "X" in data else [])])


def with_lags(rows: Array, lags: int) -> Array:
    """By row, lag from zero, and column, with NaN before the sample."""
    padded = np.concatenate([np.full((lags, rows.shape[1]), np.nan), rows])
    return np.stack([padded[lags - lag :][: len(rows)] for lag in range(lags + 1)], axis=1)


def complete_rows(data: ms.Data) -> tuple[Array, Array]:
    """The `table` and the `design`, on the rows that lack nothing."""
    y, X = table(data), design(data)
    is_complete = ~np.isnan(np.hstack([y, X])).any(axis=1)
    return y[is_complete], X[is_complete]
