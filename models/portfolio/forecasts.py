"""The future of independent rows from a multivariate normal or t, in which any portfolio is normal or t too."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlesuite.base.types import Array
from mlesuite.forecast.independent import LocationScale
from mlesuite.forecast.origin import Origin
from mlesuite.likelihood.distributions import NormalErrors, StudentErrors


@dataclass(frozen=True, eq=False)
class EllipticalRows(LocationScale):
    means: Array
    scale_matrix: Array

    @classmethod
    def of(cls, origin: Origin, x: Array, means: Array, scale_matrix: Array, *nu: float) -> Self:
        weights = np.zeros(len(means)) if origin.weights is None else origin.weights
        location, scale = weights @ means, np.sqrt(weights @ scale_matrix @ weights)
        return cls(origin, x, StudentErrors() if nu else NormalErrors(), nu, location, scale, means, scale_matrix)

    def moments_of(self, weights: Array) -> Array:
        means = weights @ self.means if self.has_tail_mean() else np.full(len(weights), np.inf)
        variances = np.vecdot(weights @ self.scale_matrix, weights) * self.errors.variance(*self.shape)
        return np.array([means, variances])[..., None].repeat(self.origin.horizon, axis=-1)


class WithUnknownFactors(EllipticalRows):
    """Normal rows, of which the graph has only the distribution given the factors."""

    def paths(self, count: int, rng: np.random.Generator) -> Array:
        return rng.multivariate_normal(self.means, self.scale_matrix, (count, self.origin.horizon), method="cholesky")

    def log_score(self) -> float:
        from scipy.stats import multivariate_normal

        return float(multivariate_normal.logpdf(self.origin.whole.y[-1], self.means, self.scale_matrix))
