"""Robust standard errors from a model's own formula for each row's influence."""

from functools import cached_property

import numpy as np

from mlesuite.base.types import Array
from mlesuite.inference.covariance import Kind
from mlesuite.results.fit import Fit

MOST_PRODUCTS = 2e9
"""The most products, over lags, rows and pairs of columns, that `robust_se` takes unasked: under a second's work."""


class InfluenceFit(Fit):
    """A fit whose robust standard errors take no scores from the graph, and so suit any number of columns."""

    def _robust_variances(self) -> Array | None:
        """Of the engine's vector, with this fit's `lags`. None leaves them to the engine."""
        raise NotImplementedError

    @cached_property
    def _by_influence(self) -> Array | None:
        origin = self.source if isinstance(self.source, InfluenceFit) else self
        if (variances := origin._robust_variances()) is None:
            return None
        jacobian = self.likelihood.layout.jacobian(self.solution.x)
        return np.sqrt(np.where(variances > 0, variances, np.nan)) * abs(jacobian)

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
