"""The square-root short rate of Cox, Ingersoll and Ross (1985)."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.clock import times
from mlesuite.base.types import Array, Numeric, Point
from mlesuite.forecast.inversion import REACH, tail_by_inversion
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.rates import noncentral
from mlesuite.models.rates.loadings import loading
from mlesuite.models.rates.short_rate import ShortRate
from mlesuite.models.state_space.forecasts import KalmanForecaster

NO_FLOOR = (
    "theta is zero: the rate only decays over this sample, and nothing holds it off zero. "
    "Use a longer span, or hold theta with `fixed=`."
)

LEAST_Z = 1e-100  # gives log(1 - z) / z its limit at zero, and its square does not underflow in the gradient


@dataclass(frozen=True)
class CIR(ShortRate):
    """A positive rate or spread that reverts to `theta`, with a variance in proportion to its level.

    One series is fitted by its exact transition distribution, and a frame of zero yields by the Kalman filter's
    quasi-likelihood. Feller's condition (a `feller_ratio` of at least one) is reported, never imposed.
    Rates are decimals, and `kappa` and `sigma` are per year.

    Parameters
    ----------
    dt : float
        The usual time between rows, in years. Where there are dates, each step follows them.

    Examples
    --------
    >>> model = ms.models.CIR(dt=1 / 12)
    >>> rates = model.simulate({"kappa": 0.5, "theta": 0.04, "sigma": 0.05}, 600, seed=1)
    >>> print(round(model.fit(rates).params["sigma"], 2))
    0.05
    """

    power = 0.5

    def equations(self) -> list[str]:
        return [
            "dr = kappa (theta - r) dt + sigma sqrt(r) dW",
            "For a panel: yield(tau) = a(tau) + b(tau) r + noise e,  e ~ Normal(0, 1),",
            "priced with the drift kappa (theta - r) + risk_premium r",
        ]

    def inputs(self, data: ms.Data) -> dict[str, Array]:
        if data.y.ndim == 1:
            _require_positive(data, "Use `Vasicek`, which allows zero and negative rates.")
        return super().inputs(data)

    def check_units(self, data: ms.Data) -> None:
        super().check_units(data)
        _require_positive(data, "Use `Vasicek`, or insist with `check_units=False` that these cells are noise.")

    def declare_theta(self) -> Variable:
        return ms.parameter("theta", 0.0, at_lower=NO_FLOOR)

    def variance(self, kappa: Numeric, theta: Numeric, sigma: Numeric, reversion: Numeric) -> tuple[Numeric, Numeric]:
        return sigma**2 * theta * reversion**2 / (2 * kappa), sigma**2 * reversion * (1 - reversion) / kappa

    def transition(
        self, before: Variable, reversion: Variable, kappa: Numeric, theta: Numeric, sigma: Numeric
    ) -> Variable:
        c, shape, kept = _transition(reversion, {"kappa": kappa, "theta": theta, "sigma": sigma})
        return noncentral.NoncentralGammaRV().dist(c, shape, kept * before)

    def tail(self, probability: float, before: float, reversion: float, point: Point) -> tuple[float, float]:
        c, shape, kept = _transition(reversion, point)
        quantile, mean = noncentral.tail(probability, shape, kept * before)
        return quantile / c, mean / c

    def yields(
        self, tau: Variable, kappa: Numeric, theta: Numeric, sigma: Numeric, premium: Numeric
    ) -> tuple[Variable, Variable]:
        """The paper's equation 23, arranged so that it neither overflows nor cancels."""
        speed = kappa - premium
        gamma = pt.sqrt(speed**2 + 2 * sigma**2)
        total = pt.switch(speed > 0, gamma + speed, 2 * sigma**2 / (gamma + abs(speed)))  # gamma + speed
        b = loading(gamma * tau)
        z = pt.maximum(sigma**2 * tau * b / total, LEAST_Z)
        return 2 * kappa * theta / total * (1 + b * pt.log1p(-z) / z), b / (1 - z)

    def real_world(self, speed: float, drift: float, theta: float, sigma: float) -> Point:
        kappa = max(drift / theta, 0.01)
        return {"kappa": kappa, "risk_premium": kappa - speed}

    def may_have_local_optima(self, point: Point, se: Point, data: ms.Data) -> bool:
        """A filtered rate that keeps crossing zero puts kinks in the quasi-likelihood, with maxima between them."""
        hugs_zero = 4 * point["kappa"] * point["theta"] < point["sigma"] ** 2
        return bool("noise" in point and hugs_zero and np.nanmin(data.y) < point["noise"])

    def draw(self, point: Point, data: ms.Data, rng: np.random.Generator) -> Array | None:
        """A panel's process is a normal approximation, so its curves are drawn from the rate's true distribution."""
        if data.y.ndim == 1:
            return None
        stationary = point["theta"], self.variance(point["kappa"], point["theta"], point["sigma"], 1.0)[0]
        rates = _rates(point, *stationary, self.dt * np.diff(times(data)), 1, rng)[0]
        design, intercept = Likelihood(self, data).output(point, "design", "obs_intercept")
        return _curves(point, rates, design, intercept, rng)

    def forecaster(self, origin: Origin, x: Array) -> PredictiveDistribution:
        return PanelForecaster(origin, x, self.dt) if origin.whole.y.ndim > 1 else super().forecaster(origin, x)


@dataclass(frozen=True, eq=False)
class PanelForecaster(KalmanForecaster):
    """The filter's moments are exact. Tails and paths take the filtered rate as a gamma, and its true transitions."""

    dt: float

    follows_shocks = False

    @property
    def _now(self) -> tuple[float, float, Array]:
        """The filtered rate's mean and variance, and the years from each period to the next."""
        years = self.dt * np.diff(times(self.origin.whole))[-self.origin.horizon :]
        return max(self.projection.mean[0], 0.0), self.projection.cov[0, 0], years

    def paths(self, count: int, rng: np.random.Generator) -> Array:
        rates = _rates(self.point, *self._now, count, rng)[:, 1:]
        return _curves(self.point, rates, self.projection.design, self.projection.obs_intercept, rng)

    def outcomes(self, shocks: Array, rng: np.random.Generator) -> Array:
        return PredictiveDistribution.outcomes(self, shocks, rng)

    def exact_tail(self, probability: float) -> tuple[float, float] | None:
        """The model is affine, so the log of the characteristic function is linear in the rate now."""
        if not self.origin.is_last_value:
            return None
        (mean, variance, years), (loadings, intercepts, noises) = self._now, self.portfolio
        c, shape, kept = _transition(-np.expm1(-self.point["kappa"] * years.sum()), self.point)
        loading, offset, noise = loadings[-1, 0], intercepts[-1] - self.origin.baseline, np.sqrt(noises[-1])

        def characteristic(u: Array) -> Array:
            on_rate = kept * 1j * u * loading / (c - 1j * u * loading)
            of_rate = (
                -(mean**2) / variance * np.log1p(-on_rate * variance / mean) if mean * variance > 0 else on_rate * mean
            )
            return np.exp(1j * u * offset - (u * noise) ** 2 / 2 - shape * np.log1p(-1j * u * loading / c) + of_rate)

        centre, sd = (shape + kept * mean) / c, np.sqrt(shape + 2 * kept * mean + kept**2 * variance) / c
        highest = (
            centre + REACH * sd + (REACH * sd) ** 2 / centre
        )  # a gamma's tail falls off on the scale of sd^2 / mean
        low, high = offset + np.sort(loading * np.array([max(centre - REACH * sd, 0), highest]))
        return tail_by_inversion(characteristic, low - REACH * noise, high + REACH * noise, probability)


def _rates(point: Point, mean: float, variance: Numeric, years: Array, count: int, rng: np.random.Generator) -> Array:
    """By path: a rate from the gamma with these moments, and the rate after each step."""
    size = None if count == 1 else count  # NumPy draws one number ten times faster than an array of one
    path = [rng.gamma(mean**2 / variance, variance / mean, size) if mean * variance > 0 else np.full(size or (), mean)]
    for step in years:
        c, shape, kept = _transition(-np.expm1(-point["kappa"] * step), point)
        path.append(noncentral.draw(rng, c, shape, kept * path[-1]) if step else path[-1])
    return np.array(path).T.reshape(count, -1)


def _curves(point: Point, rates: Array, design: Array, intercept: Array, rng: np.random.Generator) -> Array:
    return rng.normal(intercept + rates[..., None] * design[:, 0], point["noise"])


def _transition[T: (float, Variable)](reversion: T, point: Point) -> tuple[T, T, T]:
    """`c r` is a gamma, of `shape` plus a Poisson count whose mean is `kept` times the earlier rate."""
    c = 2 * point["kappa"] / (point["sigma"] ** 2 * reversion)
    return c, 2 * point["kappa"] * point["theta"] / point["sigma"] ** 2, c * (1 - reversion)


def _require_positive(data: ms.Data, remedy: str) -> None:
    for name, column in zip(data.names, data.y.reshape(len(data), -1).T):
        is_possible = ~(column < 0) if data.y.ndim > 1 else ~(column <= 0)  # a panel's zero is a rounded yield
        ms.require(data, is_possible, name, "above zero for CIR", remedy)
