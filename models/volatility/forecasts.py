"""The exact moments of the volatility models. Their paths and their risk come from the process."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from scipy.special import ndtr

from mlesuite.base.types import Array
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.models.volatility.variance import VarianceEquation

SCORES = np.linspace(-8, 8, 2001)
MOST_FROM_ONE_PATH = 0.02


@dataclass(frozen=True, eq=False)
class VolatilityForecaster(Forecaster):
    equation: VarianceEquation

    def moments(self) -> tuple[Array, Array]:
        """With AR or MA terms a shock moves later observations too, by its impulse response."""
        horizon, variances = self.origin.horizon, self.equation.mean_variances(self)
        if self.point.get("risk_premium", 0.0):
            return self._moments_with_premium(variances)
        (mean, moved), _, squares = self.run(np.outer([0.0, 1.0], np.arange(horizon) == 0))
        squared_responses = np.trim_zeros((moved - mean) ** 2 / squares[0, 0], "b")
        if len(squared_responses) < 2:
            return mean, variances
        is_infinite = np.isinf(variances)
        carried = np.convolve(squared_responses, np.where(is_infinite, 0, variances))[:horizon]
        return mean, np.where(is_infinite, np.inf, carried)

    def _moments_with_premium(self, variances: Array) -> tuple[Array, Array]:
        """The conditional mean moves with the variance, so its own mean and variance are simulated.

        Under fat tails a few paths may carry that variance, which is then unknown, unless it has a recursion.
        """
        locations, _ = self.conditional_moments()
        mean, spread = locations.mean(axis=0), locations.var(axis=0)
        power, spread[0] = 1.0 if self.equation.in_mean == "variance" else 0.5, 0.0
        has_lags_or_regressors = any(name in self.point for name in ("phi", "theta", "variance_slope"))
        if self.equation.in_mean == "variance" and self.equation.is_affine and not has_lags_or_regressors:
            spread = self.point["risk_premium"] ** 2 * self._variances_of_variance(variances)
        else:
            largest = ((locations - mean) ** 2).max(axis=0) / len(locations)
            spread[largest > MOST_FROM_ONE_PATH * (variances + spread)] = np.nan
        if self.equation.explodes(self, power):
            mean[1:] = np.sign(self.point["risk_premium"]) * np.inf
        if self.equation.explodes(self, 2 * power) or not self.equation.has_moment(self.point, 2 * power):
            spread[1:] = np.inf
        return mean, variances + spread

    def _variances_of_variance(self, means: Array) -> Array:
        """Where the next variance is `omega + c(z) h`. The moments of `c` are by quadrature over one step."""
        if len(means) == 1:
            return np.zeros(1)
        nodes = self.errors.quantile(ndtr(SCORES), *self.shape)
        factors = (self.run(np.outer(nodes, np.arange(len(means)) == 0))[2][:, 1] - self.point["omega"]) / means[0]
        mean, square = np.average([factors, factors**2], axis=1, weights=np.exp(-(SCORES**2) / 2))
        steps = accumulate(means[:-1], lambda spread, h: square * spread + (square - mean**2) * h**2, initial=0.0)
        return np.array(list(steps))

    def has_tail_mean(self) -> bool:
        return self.origin.horizon == 1 or not self.equation.explodes(self, 0.5)

    @property
    def is_exponential_in_innovations(self) -> bool:
        return self.equation.explodes(self, np.inf)


def by_quadrature(future: Forecaster, explodes: bool) -> Array:
    """The mean variances, where innovations add up in their log, so that each multiplies the mean by a factor."""
    nodes = np.r_[0, future.errors.quantile(ndtr(SCORES), *future.shape)]
    variances = future.run(np.outer(nodes, np.arange(future.origin.horizon) == 0))[2]
    if explodes:
        return np.r_[variances[0, 0], np.full(future.origin.horizon - 1, np.inf)]
    factors = np.average(variances[1:] / variances[0], axis=0, weights=np.exp(-(SCORES**2) / 2))
    return variances[0] * factors.cumprod()
