"""The Gaussian short rate of Vasicek (1977)."""

from dataclasses import dataclass

from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Numeric, Point
from mlesuite.likelihood.distributions import NormalErrors
from mlesuite.models.rates.loadings import convexity, drift_loading, loading
from mlesuite.models.rates.short_rate import ShortRate


@dataclass(frozen=True)
class Vasicek(ShortRate):
    """A rate or a spread that reverts to `theta` with normal shocks, seen every `dt` years.

    One series is fitted by its exact transition distribution, and a frame of zero yields by the Kalman filter.
    Rates are decimals, and `kappa` and `sigma` are per year.

    Parameters
    ----------
    dt : float
        The usual time between rows, in years. Where there are dates, each step follows them.

    Examples
    --------
    >>> model = ms.models.Vasicek(dt=1 / 12)
    >>> rates = model.simulate({"kappa": 0.5, "theta": 0.04, "sigma": 0.01}, 600, seed=1)
    >>> print(round(model.fit(rates).params["sigma"], 2))
    0.01
    """

    power = 0.0

    def equations(self) -> list[str]:
        return [
            "dr = kappa (theta - r) dt + sigma dW",
            "For a panel: yield(tau) = a(tau) + b(tau) r + noise e,  e ~ Normal(0, 1),",
            "priced with the drift kappa (theta - r) + risk_premium sigma",
        ]

    def declare_theta(self) -> Variable:
        return ms.parameter("theta")

    def variance(self, kappa: Numeric, theta: Numeric, sigma: Numeric, reversion: Numeric) -> tuple[Numeric, Numeric]:
        return sigma**2 * reversion * (2 - reversion) / (2 * kappa), 0.0

    def transition(
        self, before: Variable, reversion: Variable, kappa: Numeric, theta: Numeric, sigma: Numeric
    ) -> Variable:
        mean = before + (theta - before) * reversion
        return NormalErrors().dist(mean, self.variance(kappa, theta, sigma, reversion)[0])

    def tail(self, probability: float, before: float, reversion: float, point: Point) -> tuple[float, float]:
        variance, _ = self.variance(point["kappa"], point["theta"], point["sigma"], reversion)
        return NormalErrors().tail(probability, before + (point["theta"] - before) * reversion, variance**0.5)

    def yields(
        self, tau: Variable, kappa: Numeric, theta: Numeric, sigma: Numeric, premium: Numeric
    ) -> tuple[Variable, Variable]:
        x, drift = kappa * tau, kappa * theta + premium * sigma
        return drift * tau * drift_loading(x) - (sigma * tau) ** 2 * convexity(x) / 2, loading(x)

    def real_world(self, speed: float, drift: float, theta: float, sigma: float) -> Point:
        return {"kappa": speed, "risk_premium": (drift - speed * theta) / sigma}
