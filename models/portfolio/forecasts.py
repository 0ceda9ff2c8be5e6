"""The future of independent rows from a multivariate normal or t, in which any portfolio is normal or t too."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlesuite.base.types import Array
from mlesuite.forecast.independent import LocationScale
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.predictive import Allocation, Elliptical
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

    def next_row(self) -> Elliptical:
        return Elliptical(self.means, self.scale_matrix, self.errors, self.shape)

    def allocation(self) -> Allocation:
        """In every period a position expects the same share of the portfolio's surprise, and so in their sum."""
        return Allocation.of(self.origin, self.origin.exposures.sum() * self.means, self.scale_matrix)

    def standardised_residuals(self) -> Array:
        past = self.origin.past
        return (self.origin.of_portfolio(past.scored_rows(past.data.y)) - self.location) / self.scale

    def driven_by(self, innovations: Array, rng: np.random.Generator) -> Array:
        """Given the portfolio's innovation, the rest of a t has one more degree of freedom, and grows with it."""
        loadings = self.origin.of_portfolio(self.scale_matrix) / self.scale
        rest = rng.multivariate_normal(0 * self.means, self.scale_matrix, innovations.shape, method="cholesky")
        rest -= self.origin.of_portfolio(rest)[..., None] / self.scale * loadings
        for nu in self.shape:
            rest *= np.sqrt((nu + innovations**2) / rng.chisquare(nu + 1, innovations.shape))[..., None]
        return self.means + innovations[..., None] * loadings + rest


class WithUnknownFactors(EllipticalRows):
    """Normal rows, of which the graph has only the distribution given the factors."""

    def paths(self, count: int, rng: np.random.Generator) -> Array:
        return rng.multivariate_normal(self.means, self.scale_matrix, (count, self.origin.horizon), method="cholesky")

    def log_score(self) -> float:
        from scipy.stats import multivariate_normal

        return float(multivariate_normal.logpdf(self.origin.whole.y[-1], self.means, self.scale_matrix))
