"""White's and Newey and West's variances, without the matrix of which they are the diagonal.

An estimate's error is a sum of each row's influence on it. Its variance is the sum of the influences'
squares, and of their products some rows apart with Bartlett's weights.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from mlesuite.base.types import Array
from mlesuite.inference.covariance import Kind
from mlesuite.models.portfolio.matrices import triangle
from mlesuite.results.fit import Fit

MOST_PRODUCTS = 2e9
"""The most products, over lags, rows and pairs of assets, that `robust_se` takes unasked: under a second's work."""


class InfluenceFit(Fit):
    """A fit whose robust errors take no scores from the graph, and so suit any number of assets."""

    def robust_variances(self) -> Array | None:
        """Of the engine's vector, with this fit's `lags`. None leaves them to the engine."""
        raise NotImplementedError

    @cached_property
    def _by_influence(self) -> Array | None:
        origin = self.source if isinstance(self.source, InfluenceFit) else self
        if (variances := origin.robust_variances()) is None:
            return None
        return np.sqrt(np.where(variances > 0, variances, np.nan)) * abs(
            self.likelihood.layout.jacobian(self.solution.x)
        )

    @cached_property
    def errors(self) -> Array:
        robust = self._by_influence if self.cov_kind in ("sandwich", "hac") else None
        return super().errors if robust is None else robust

    def _errors_if_affordable(self, kind: Kind) -> Array:
        if self.hac_lags * self.data.y.size * len(self.data.names) > MOST_PRODUCTS:
            return np.full(len(self.errors), np.nan)
        errors = self.with_cov(kind)._by_influence
        return super()._errors_if_affordable(kind) if errors is None else errors

    def _influences(self) -> Array | None:
        """The residuals stand for the scores of the means, and the terms for those of the covariance."""
        residuals = self.residuals.to_numpy()[self.likelihood.scored]
        return np.column_stack([residuals, self.likelihood.terms(self.solution.x)])


def of_products(left: Array, right: Array, lags: int) -> Array:
    """For influences `outer(left[t], right[t])`."""
    return sum(w * (left[t] * left[s]).T @ (right[t] * right[s]) for w, t, s in _bartlett(len(left), lags))


def of_scatter(e: Array, matrix: Array, shares: Array, lags: int) -> Array:
    """For influences `outer(e[t], e[t]) - shares[t] * matrix`, as a lower triangle."""
    total = np.zeros_like(matrix)
    for weight, t, s in _bartlett(len(e), lags):
        products, crossed = e[t] * e[s], e[t].T * shares[s] @ e[t] + e[s].T * shares[t] @ e[s]
        total += weight * (products.T @ products - matrix * crossed + matrix**2 * (shares[t] @ shares[s]))
    return triangle(total)


def _bartlett(n: int, lags: int) -> Iterator[tuple[float, slice, slice]]:
    """Each lag's weight, counting both directions, with the later rows and the earlier ones."""
    for lag in range(lags + 1):
        yield 2 - 2 * lag / (lags + 1) if lag else 1, slice(lag, n), slice(n - lag)
