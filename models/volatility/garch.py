"""GARCH, after Bollerslev (1986), and GJR, after Glosten, Jagannathan and Runkle (1993)."""

from dataclasses import dataclass

import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Array, Point
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.models.volatility.family import GARCHFamily
from mlesuite.models.volatility.lags import Named
from mlesuite.models.volatility.variance import Declared


@dataclass(frozen=True)
class GARCH(GARCHFamily):
    """Returns whose variance follows `p` past squared shocks and `q` past variances.

    `stationary=False` lifts the cap of one on persistence.
    """

    spelling = "h({t})", "alpha[{i}] e({t})^2"

    def declare(self, shape: tuple[Variable, ...]) -> Declared:
        omega = ms.parameter("omega", 0.0)
        alpha = ms.parameter("alpha", 0.0, dims="shock_lag", **self.capped(1.0, "alpha[{i}]"))
        return Declared({"omega": omega, "alpha": alpha} | self.declare_beta(1 - alpha.sum(), "alpha[{i}]"), alpha)

    def news(self, e: Variable, at: Named) -> Named:
        return {"square": e**2}

    def impact(self, level: Variable, at: Named) -> Variable:
        return at["alpha"] * at["square"]

    def mean_variances(self, future: Forecaster) -> Array:
        return self.exact_levels(future)

    @property
    def is_affine(self) -> bool:
        return self.p == 1 and self.q <= 1

    def guess(self, variance: float, alpha: float, beta: float, tilt: float) -> Point:
        return {"omega": variance * (1 - alpha - beta), "alpha": alpha / self.p, "beta": beta}


@dataclass(frozen=True)
class GJR(GARCHFamily):
    """GARCH in which a fall weighs `alpha + gamma`, and a rise `alpha`.

    `stationary=False` lifts the cap of one on persistence.
    """

    spelling = "h({t})", "(alpha[{i}] + gamma[{i}] [e({t}) < 0]) e({t})^2"
    reactions = "alpha", "gamma"

    def declare(self, shape: tuple[Variable, ...]) -> Declared:
        _, falls = self.distribution.half_moments(2, *shape)  # the share of the variance that is due to falls
        terms = "alpha[{i}]", "gamma[{i}] E[z^2; z < 0]" if self.dist == "skewt" else "gamma[{i}] / 2"
        ignored = "{label} cancels its alpha, so falls at that lag do not move the variance."
        omega = ms.parameter("omega", 0.0)
        alpha = ms.parameter("alpha", 0.0, dims="shock_lag", weights=1 - falls, **self.capped(1.0, *terms))
        cap = self.capped(1 - alpha.sum(), *terms)
        gamma = ms.parameter("gamma", -alpha, dims="shock_lag", weights=falls, at_lower=ignored, **cap)
        mean_impact = alpha + falls * gamma
        values = {"omega": omega, "alpha": alpha, "gamma": gamma}
        return Declared(values | self.declare_beta(1 - mean_impact.sum(), *terms), mean_impact)

    def news(self, e: Variable, at: Named) -> Named:
        return {"square": e**2, "fall": pt.minimum(e, 0) ** 2}

    def impact(self, level: Variable, at: Named) -> Variable:
        return at["alpha"] * at["square"] + at["gamma"] * at["fall"]

    def mean_variances(self, future: Forecaster) -> Array:
        return self.exact_levels(future)

    @property
    def is_affine(self) -> bool:
        return self.p == 1 and self.q <= 1

    def guess(self, variance: float, alpha: float, beta: float, tilt: float) -> Point:
        omega, alpha = variance * (1 - alpha - beta), alpha / self.p
        return {"omega": omega, "alpha": alpha * (1 - tilt), "gamma": 2 * alpha * tilt, "beta": beta}
