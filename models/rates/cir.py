"""The square-root short rate of Cox, Ingersoll and Ross (1985)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from mlesuite.base.checks import require
from mlesuite.base.data import Data
from mlesuite.base.types import Array, Point
from mlesuite.forecast.inversion import REACH, tail_by_inversion
from mlesuite.likelihood.parameters import parameter
from mlesuite.models.rates import noncentral
from mlesuite.models.rates.curves import loading
from mlesuite.models.rates.short_rate import ShortRate
from mlesuite.models.state_space.projection import Projection

NO_FLOOR = (
    "theta is zero: the rate only decays over this sample, and nothing holds it off zero. "
    "Use a longer span, or hold theta with `fixed=`."
)


@dataclass(frozen=True)
class CIR(ShortRate):
    """A positive rate or spread that reverts to `theta`, with a variance in proportion to its level.

    One series is fitted by its exact transition distribution, and a frame of zero yields by the Kalman filter's
    quasi-likelihood. Feller's condition (a `feller_ratio` of at least one) is reported, never imposed.
    """

    power = 0.5

    def equations(self) -> list[str]:
        return [
            "dr = kappa (theta - r) dt + sigma sqrt(r) dW",
            "For a panel: yield(tau) = a(tau) + b(tau) r + noise e,  e ~ Normal(0, 1),",
            "priced with the drift kappa (theta - r) + risk_premium r",
        ]

    def inputs(self, data: Data) -> dict[str, Array]:
        if data.y.ndim == 1:
            _require_positive(data, "Use `Vasicek`, which allows zero and negative rates.")
        return super().inputs(data)

    def check_units(self, data: Data) -> None:
        super().check_units(data)
        _require_positive(data, "Use `Vasicek`, or insist with `check_units=False` that these cells are noise.")

    def declare_theta(self) -> Variable:
        return parameter("theta", 0.0, at_lower=NO_FLOOR)

    def variance(self, kappa: Any, theta: Any, sigma: Any, faded: Any) -> tuple[Any, Any]:
        return sigma**2 * theta * faded**2 / (2 * kappa), sigma**2 * faded * (1 - faded) / kappa

    def observe(self, y: Variable, before: Variable, counts: Variable, faded: Variable, *parameters: Variable) -> None:
        c, shape, kept = _transition(faded, *parameters)
        pm.CustomDist(
            "observed",
            c,
            shape,
            kept * before,
            counts,
            logp=lambda y, c, shape, u, counts: counts * noncentral.logp(y, c, shape.flatten()[0], u),
            logcdf=lambda y, c, shape, u, _: pt.log(noncentral.cdf_in_graph(c * y, shape * pt.ones_like(u), u)),
            random=lambda c, shape, u, _, rng, size: rng.gamma(shape + rng.poisson(u)) / c,
            observed=y,
        )

    def yields(self, tau: Variable, kappa: Any, theta: Any, sigma: Any, premium: Any) -> tuple[Variable, Variable]:
        """The paper's equation 23, arranged so that it neither overflows nor cancels."""
        speed = kappa - premium
        gamma = pt.sqrt(speed**2 + 2 * sigma**2)
        total = pt.switch(speed > 0, gamma + speed, 2 * sigma**2 / (gamma + abs(speed)))  # gamma + speed
        b = loading(gamma * tau)
        z = pt.maximum(sigma**2 * tau * b / total, 1e-100)
        return 2 * kappa * theta / total * (1 + b * pt.log1p(-z) / z), b / (1 - z)

    def real_world(self, speed: float, drift: float, theta: float, sigma: float) -> Point:
        kappa = max(drift / theta, 0.01)
        return {"kappa": kappa, "risk_premium": kappa - speed}

    def may_have_local_optima(self, point: Point, errors: Point, data: Data) -> bool:
        """A filtered rate that keeps crossing zero puts kinks in the quasi-likelihood, with maxima between them."""
        hugs_zero = 4 * point["kappa"] * point["theta"] < point["sigma"] ** 2
        return bool("noise" in point and hugs_zero and np.nanmin(data.y) < point["noise"])

    def ridge(self, point: Point, data: Data) -> tuple[str, float, Point] | None:
        """A panel pins the risk-neutral speed, `kappa - risk_premium`, far better than its parts."""
        return ("risk_premium", point["kappa"], {"kappa": 1.0}) if "risk_premium" in point else None

    def project(self, ahead: Projection, point: Point, years: float) -> Projection:
        faded = -np.expm1(-point["kappa"] * years)
        return SquareRoot(
            **vars(ahead), distribution=_transition(faded, point["kappa"], point["theta"], point["sigma"])
        )


@dataclass(frozen=True, kw_only=True)
class SquareRoot(Projection):
    """Draws of the rate by its exact transition distribution."""

    distribution: tuple[float, float, float]

    def state_paths(self, steps: int, count: int, rng: np.random.Generator) -> Array:
        (c, shape, kept), mean, variance = self.distribution, max(self.mean[0], 0.0), self.cov[0, 0]
        size = None if count == 1 else count  # NumPy draws one number ten times faster than an array of one
        # A gamma is the stationary distribution, and keeps a filtered rate positive.
        path = [
            rng.gamma(mean**2 / variance, variance / mean, size) if mean * variance > 0 else np.full(size or (), mean)
        ]
        for _ in range(steps):
            path.append(rng.gamma(shape + rng.poisson(kept * path[-1])) / c)
        return np.array(path).T.reshape(count, -1, 1)

    def tail(self, share: float) -> tuple[float, float]:
        if self.weights is not None or self.cov.any():
            return super().tail(share)
        c, shape, kept = self.distribution
        quantile, mean = noncentral.tail(share, shape, kept * self.mean[0])
        return quantile / c, mean / c

    def tail_of_sum(self, share: float, horizon: int) -> tuple[float, float] | None:
        """The model is affine, so the sum's characteristic function follows by a recursion from the last period."""
        if horizon == 1:
            return self.tail(share)
        (c, shape, kept), mean, variance = self.distribution, max(self.mean[0], 0.0), self.cov[0, 0]
        weights = self._portfolio
        loading, offset = (weights @ self.design).item(), horizon * weights @ self.obs_intercept
        noise = np.sqrt(horizon * self.obs_cov @ weights**2)

        def characteristic(u: Array) -> Array:
            constant, slope = 1j * u * offset - (u * noise) ** 2 / 2, 0j * u  # its log is constant + slope * rate
            for _ in range(horizon):
                slope = slope + 1j * u * loading
                constant, slope = constant - shape * np.log1p(-slope / c), kept * slope / (c - slope)
            if mean * variance > 0:
                return np.exp(constant - mean**2 / variance * np.log1p(-slope * variance / mean))
            return np.exp(constant + slope * mean)

        means, covs = replace(self, mean=np.array([mean])).state_moments(horizon)
        total, sd = means[1:].sum(), np.sqrt(covs[1:]).sum()  # no correlation makes the sum's deviation larger
        highest = total + REACH * sd + (REACH * sd) ** 2 / total  # a gamma's tail falls off on the scale of sd^2 / mean
        low, high = sorted(loading * np.array([max(total - REACH * sd, 0), highest]))
        return tail_by_inversion(characteristic, offset + low - REACH * noise, offset + high + REACH * noise, share)


def _transition(faded: Any, kappa: Any, theta: Any, sigma: Any) -> tuple[Any, Any, Any]:
    """`c r` is a gamma, of `shape` plus a Poisson count whose mean is `kept` times the earlier rate."""
    c = 2 * kappa / (sigma**2 * faded)
    return c, 2 * kappa * theta / sigma**2, c * (1 - faded)


def _require_positive(data: Data, remedy: str) -> None:
    for name, column in zip(data.names, data.y.reshape(len(data), -1).T):
        require(data, ~(column <= 0), name, "above zero for CIR", remedy)
