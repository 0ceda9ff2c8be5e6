"""Beta-t-EGARCH, after Harvey and Chakravarty (2008), with the leverage term of Harvey and Sucarrat (2014)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Array, Numeric, Point
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.likelihood.distributions import robust_scale
from mlesuite.likelihood.parameters import INFINITY
from mlesuite.models.volatility.forecasts import by_quadrature
from mlesuite.models.volatility.lags import Ahead, Named
from mlesuite.models.volatility.model import Volatility
from mlesuite.models.volatility.variance import Declared, near_zero

STARTS = (
    (0.97, 0.05, 0.02),
    (0.5, 0.1, 0.0),
    (0.995, 0.01, 0.0),
    (0.9, 0.02, 0.06),
    (0.0, 0.05, 0.0),
    (0.9, 0.02, -0.03),
)
"""The `phi`, `kappa` and `kappa_star` of each."""


@dataclass(frozen=True)
class BetaTEGARCH(Volatility):
    """Student t returns whose log scale follows its own score, which is bounded, so that an outlier moves it little.

    `omega` is the mean log scale, at which the recursion starts. With a positive `kappa_star`, falls weigh more.

    Parameters
    ----------
    mean : {"constant", "zero"}, default "constant"
        Whether the mean has the intercept `mu`.
    ar, ma : int, default 0
        The lags of the returns and of the shocks in the mean.
    in_mean : {"volatility", "variance"}, optional
        Adds `risk_premium` times that quantity to the mean.

    Notes
    -----
    With the log scale `l` and its score `u`, the model is::

        y(t) = mu + e(t),   e(t) = exp(l(t)) z(t),   z(t) ~ t(nu)
        l(t) = omega + phi (l(t-1) - omega) + kappa u(t-1) + kappa_star sign(-e(t-1)) (u(t-1) + 1)
        u(t) = (nu + 1) e(t)^2 / (nu exp(2 l(t)) + e(t)^2) - 1

    `mu` is in the returns' units, `omega` is the log of a scale in those units, and the rest have no unit.
    `fixed={"kappa_star": 0}` gives the symmetric model. `fit.states["volatility"]` is the standard deviation,
    `exp(l) sqrt(nu / (nu - 2))`. The mean, the regressors and the derived quantities are as in `GARCH`, with AR terms
    labelled `ar[i]`.

    References
    ----------
    Harvey and Chakravarty (2008), with the leverage term of Harvey and Sucarrat (2014).

    Examples
    --------
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> ms.models.BetaTEGARCH().fit(returns).params[["phi", "kappa", "kappa_star"]].round(3).to_dict()
    {'phi': 0.981, 'kappa': 0.04, 'kappa_star': 0.048}
    """

    mean: Literal["constant", "zero"] = "constant"
    ar: int = 0
    ma: int = 0
    in_mean: Literal["volatility", "variance"] | None = None

    dist = "t"
    signed = True
    variance_order = "omega", "phi", "kappa", "kappa_star"

    def equations(self) -> list[str]:
        scale = "h(t) = exp(2 l(t)) nu / (nu - 2),  u(t) = (nu + 1) e(t)^2 / (nu exp(2 l(t)) + e(t)^2) - 1"
        return [*super().equations(), scale]

    def variance_equation(self) -> str:
        return "l(t) = omega + phi (l(t-1) - omega) + kappa u(t-1) + kappa_star sign(-e(t-1)) (u(t-1) + 1)"

    def declare(self, shape: tuple[Variable, ...]) -> Declared:
        values = {
            "omega": ms.parameter("omega"),
            "phi": ms.parameter("phi", 0.0, 1.0, guess=0.9, at_upper="phi = 1: shocks to the scale never fade."),
            "kappa": ms.parameter("kappa", 0.0, guess=0.05),
            "kappa_star": ms.parameter("kappa_star"),
        }
        return Declared(values | {"nu": shape[0]}, pt.zeros(1))

    def level(self, variance: Variable | Array, at: Named) -> Variable | Array:
        return np.log(variance * (1 - 2 / at["nu"])) / 2

    def variance(self, level: Variable | Array, at: Named) -> Variable | Array:
        return np.exp(2 * level) / (1 - 2 / at["nu"])

    def first_state(self, declared: Declared, shocks: Variable) -> Ahead:
        return [declared.values["omega"]]

    def steady_state(self, declared: Declared, level: Variable) -> Ahead:
        omega, phi = declared.values["omega"], declared.values["phi"]
        return [omega * (1 - phi) + phi * level]

    def next_state(self, values: Named, ahead: Ahead, level: Variable, shock: Variable) -> Ahead:
        omega, phi, kappa, kappa_star, nu = values.values()
        impact = (1 + 1 / nu) * shock * (kappa * shock - kappa_star * abs(shock))
        return [omega * (1 - phi) - kappa + phi * level + impact / (pt.exp(2 * level) + shock**2 * (1 / nu))]

    def derive(self, declared: Declared, exogenous: Numeric) -> None:
        values = declared.values
        self.derive_reversion(values, values["phi"], values["omega"] * (1 - values["phi"]) + exogenous)

    def explodes(self, future: Forecaster, power: float) -> bool:
        """The score is bounded by `nu`. Where that is infinite, the variance is an exponential of squared normals."""
        steepest = future.point["kappa"] + abs(future.point["kappa_star"])
        return bool(future.point["nu"] >= INFINITY and steepest > 0 and 4 * power * steepest >= 1)

    def has_moment(self, point: Point, power: float) -> bool:
        return True

    def mean_variances(self, future: Forecaster) -> Array:
        return by_quadrature(future, self.explodes(future, 1))

    def guesses(self, shocks: Array) -> Iterator[Point]:
        omega = np.log(robust_scale(shocks))
        for phi, kappa, kappa_star in STARTS:
            yield {"omega": omega, "phi": phi, "kappa": kappa, "kappa_star": kappa_star}

    def is_weakly_determined(self, point: Point, se: Point, data: ms.Data) -> bool:
        if near_zero(point, se, 3, "kappa") or near_zero(point, se, 2, "phi"):
            return True
        return point["phi"] > 1 - 2 * se["phi"]

    def unidentified(self, point: Point) -> ms.Diagnosis | None:
        if any(np.any(point.get(name, 0.0)) for name in ("kappa", "kappa_star", "variance_slope")):
            return None
        reason = (
            "kappa and kappa_star are zero, so shocks do not move the scale, and phi means nothing. Use `StudentT`."
        )
        return ms.Diagnosis("not_identified", reason, ("phi",))
