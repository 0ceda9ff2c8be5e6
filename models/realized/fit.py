"""What a fit of realised GARCH adds: the returns' part of the likelihood, and exact forecasts."""

import numpy as np
import pandas as pd
from scipy.special import logsumexp, ndtr

from mlesuite.base.types import Array
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.tables import origin_of
from mlesuite.likelihood.distributions import NormalErrors
from mlesuite.models.volatility.fit import VarianceFit

SCORES = np.linspace(-8, 8, 201)
"""The normal scores of the quantiles over which other innovations than normal ones are integrated."""


class RealizedForecaster(Forecaster):
    """The log-variance is an AR(1), whose shock is `gamma` times the measure's: `w = tau(z) + sigma_u u`."""

    @property
    def decay(self) -> Array:
        """The powers of the persistence, from zero up to the horizon less two."""
        return (self.point["beta"] + self.point["phi"] * self.point["gamma"]) ** np.arange(self.origin.horizon - 1)

    def mean_log_variances(self) -> Array:
        point, (first,) = self.point, self.next_step.state
        step = point["omega"] + point["gamma"] * (point["xi"] + point["phi"] * first) + (point["beta"] - 1) * first
        return first + step * np.r_[0, self.decay.cumsum()]

    def log_moments(self, power: float) -> Array:
        """The log of the mean of `h^power` in each period."""
        shocks = self.cumulant_function(power * self.point["gamma"] * self.decay)
        return power * self.mean_log_variances() + np.r_[0, shocks.cumsum()]

    @np.errstate(all="ignore")
    def cumulant_function(self, a: Array) -> Array:
        """`log E exp(a w)`. Under a t it is infinite as a rule, since `w` holds the square of the innovation."""
        linear, square = a * self.point["tau1"], a * self.point["tau2"]
        is_infinite = 2 * square >= 1
        if isinstance(self.errors, NormalErrors):
            of_z = (linear**2 / (1 - 2 * square) - np.log1p(-2 * square)) / 2
        else:
            z, weights = self.errors.quantile(ndtr(SCORES), *self.shape), np.exp(-(SCORES**2) / 2)
            of_z = logsumexp(np.outer(linear, z) + np.outer(square, z**2), axis=1, b=weights / weights.sum())
            if not self.errors.decay(*self.shape):
                is_infinite = (square > 0) | ((square == 0) & (linear != 0))
        return np.where(is_infinite, np.inf, of_z - square + (a * self.point["sigma_u"]) ** 2 / 2)

    @np.errstate(over="ignore")
    def moments(self) -> tuple[Array, Array]:
        return np.full(self.origin.horizon, self.point.get("mu", 0.0)), np.exp(self.log_moments(1))

    def has_tail_mean(self) -> bool:
        return bool(np.isfinite(self.log_moments(0.5)[-1]))

    @property
    def is_exponential_in_innovations(self) -> bool:
        return bool(self.point["gamma"] > 0 and self.point["tau2"] >= 0)


class RealizedFit(VarianceFit):
    """The fit of `RealizedGARCH`, which also forecasts the measure."""

    @staticmethod
    def predictive_distribution(origin: Origin, x: Array) -> RealizedForecaster:
        return RealizedForecaster(origin, x)

    @property
    def loglik_returns(self) -> float:
        """The part of `loglik` that is of the returns alone, as the whole of a GARCH model's is."""
        return float(self.likelihood.partial_terms(self.solution.x).sum())

    def forecast_realized(self, horizon: int) -> pd.DataFrame:
        """Forecast the realised measure in each of the next periods.

        Parameters
        ----------
        horizon : int
            The number of periods ahead.

        Returns
        -------
        pandas.DataFrame
            A row for each `horizon` from 1, with the `mean` of the measure in its own units, and the mean of its log,
            `mean_log`. Under a t with a positive `tau2`, the first is infinite.

        Examples
        --------
        >>> from arch.data import sp500
        >>> bars = sp500.load()
        >>> returns, realized = 100 * ms.log_returns(bars["Adj Close"]), 1e4 * ms.range_variance(bars)
        >>> fit = ms.models.RealizedGARCH().fit(returns, realized)
        >>> fit.forecast_realized(2).round(2)
                 mean  mean_log
        horizon
        1        2.13      0.39
        2        2.09      0.36
        """
        future, point = RealizedForecaster(origin_of(self, horizon, {}), self.solution.x), self.point
        mean = np.exp(point["xi"] + future.log_moments(point["phi"]) + future.cumulant_function(np.ones(1)))
        mean_log = point["xi"] + point["phi"] * future.mean_log_variances()
        return pd.DataFrame({"mean": mean, "mean_log": mean_log}, pd.RangeIndex(1, horizon + 1, name="horizon"))

    def remarks(self) -> list[str]:
        facts, *others = super().remarks()
        part = f"That is of the returns and the log of the measure. The returns' part is {self.loglik_returns:,.3f}."
        return [facts, part, *others]
