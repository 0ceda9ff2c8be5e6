"""The exact moments of the GARCH family. Its paths and its risk come from the process."""

from dataclasses import dataclass

import numpy as np

from mlesuite.base.types import Array
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.models.volatility.variance import VarianceEquation


@dataclass(frozen=True, eq=False)
class VolatilityForecaster(Forecaster):
    equation: VarianceEquation

    def moments(self) -> tuple[Array, Array]:
        """With AR or MA terms a shock moves later observations too, by its impulse response."""
        horizon, variances = self.origin.horizon, self.equation.mean_variances(self)
        (mean, moved), _, squares = self.run(np.outer([0.0, 1.0], np.arange(horizon) == 0))
        squared_responses = np.trim_zeros((moved - mean) ** 2 / squares[0, 0], "b")
        if len(squared_responses) < 2:
            return mean, variances
        is_infinite = np.isinf(variances)
        carried = np.convolve(squared_responses, np.where(is_infinite, 0, variances))[:horizon]
        return mean, np.where(is_infinite, np.inf, carried)

    def has_tail_mean(self) -> bool:
        return self.origin.horizon == 1 or not self.equation.explodes(self, 0.5)

    @property
    def is_exponential_in_innovations(self) -> bool:
        return self.equation.explodes(self, np.inf)
