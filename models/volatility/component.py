"""Component GARCH, after Engle and Lee (1999)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Array, Numeric, Point
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.models.volatility.lags import Ahead, Named
from mlesuite.models.volatility.model import Volatility
from mlesuite.models.volatility.variance import INTEGRATED, Declared, near_zero

STARTS = (
    (0.07, 0.8, 0.99, 0.03),
    (0.1, 0.2, 0.98, 0.06),
    (0.04, 0.6, 0.97, 0.25),
    (0.05, 0.2, 0.4, 0.15),
    (0.05, 0.92, 0.999, 0.005),
    (0.15, 0.25, 0.8, 0.08),
    (0.025, 0.97, 0.9999, 0.0001),
    (0.15, 0.6, 0.999, 0.005),
    (0.03, 0.05, 0.995, 0.02),
    (0.3, 0.05, 0.95, 0.02),
    (0.02, 0.6, 0.9, 0.1),
)
"""The `alpha`, `beta`, `rho` and `phi` of each."""


@dataclass(frozen=True)
class ComponentGARCH(Volatility):
    """Returns whose variance reverts quickly (`alpha + beta`) to a trend, which itself reverts slowly (`rho`).

    The support, `alpha + beta <= rho <= 1` and `phi <= beta`, keeps both the variance and its trend positive.

    Parameters
    ----------
    mean : {"constant", "zero"}, default "constant"
        Whether the mean has the intercept `mu`.
    ar, ma : int, default 0
        The lags of the returns and of the shocks in the mean.
    dist : {"normal", "t", "skewt", "ged"}, default "normal"
        The distribution of `z`, which has unit variance: the normal, Student's t with `nu` degrees of freedom, Hansen's
        skewed t with `nu` and `skew`, or the generalised error distribution with the shape `nu`.
    in_mean : {"volatility", "variance"}, optional
        Adds `risk_premium` times that quantity to the mean.

    Notes
    -----
    With the trend `q`, the model is::

        y(t) = mu + e(t),   e(t) = sqrt(h(t)) z(t)
        h(t) = q(t) + alpha (e(t-1)^2 - q(t-1)) + beta (h(t-1) - q(t-1))
        q(t) = omega + rho q(t-1) + phi (e(t-1)^2 - h(t-1))

    `mu` is in the returns' units, `omega` is in their square, and the rest have no unit. The `persistence` is `rho`,
    with its `half_life` in periods and its `long_run_volatility`. The `transitory_persistence` is `alpha + beta`, with
    its `transitory_half_life`. `fit.states["trend_volatility"]` is `sqrt(q)`. The mean and the regressors are as in
    `GARCH`, with AR terms labelled `ar[i]`.

    On a few years of data one component is often absent, and the fit is then `not_identified`.

    References
    ----------
    Engle and Lee (1999).

    Examples
    --------
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> ms.models.ComponentGARCH().fit(returns).params[["alpha", "beta", "rho"]].round(3).to_dict()
    {'alpha': 0.076, 'beta': 0.87, 'rho': 0.996}
    """

    mean: Literal["constant", "zero"] = "constant"
    ar: int = 0
    ma: int = 0
    dist: Literal["normal", "t", "skewt", "ged"] = "normal"
    in_mean: Literal["volatility", "variance"] | None = None

    variance_order = "omega", "alpha", "beta", "rho", "phi"
    default_starts = 2

    def equations(self) -> list[str]:
        return [*super().equations(), "q(t) = omega + rho q(t-1) + phi (e(t-1)^2 - h(t-1))"]

    def variance_equation(self) -> str:
        return "h(t) = q(t) + alpha (e(t-1)^2 - q(t-1)) + beta (h(t-1) - q(t-1))"

    def declare(self, shape: tuple[Variable, ...]) -> Declared:
        merged = "alpha + beta = rho, so the two components fade alike and are one. Use `GARCH`."
        omega = ms.parameter("omega", 0.0)
        rho = ms.parameter("rho", 0.0, 1.0, guess=0.98, at_upper="rho = 1: shocks to the trend never fade.")
        alpha = ms.parameter("alpha", 0.0, rho, guess=0.07, at_upper=merged)
        beta = ms.parameter("beta", 0.0, rho - alpha, guess=0.8, at_upper=merged)
        phi = ms.parameter(
            "phi", 0.0, beta, guess=0.03, at_upper="phi = beta, the cap that keeps the variance positive."
        )
        values = {"omega": omega, "alpha": alpha, "beta": beta, "rho": rho, "phi": phi}
        return Declared(values, pt.stack([alpha + phi, -phi * (alpha + beta) - alpha * rho]))  # as a GARCH(2, 2)

    def steady_state(self, declared: Declared, level: Variable) -> Ahead:
        """The variance, and its distance from the trend."""
        return [declared.values["omega"] + declared.values["rho"] * level, pt.zeros(())]

    def next_state(self, values: Named, ahead: Ahead, level: Variable, shock: Variable) -> Ahead:
        trend = level - ahead[1]
        transitory = values["alpha"] * (shock**2 - trend) + values["beta"] * ahead[1]
        return [values["omega"] + values["rho"] * trend + values["phi"] * (shock**2 - level) + transitory, transitory]

    def components(self, ahead: Ahead, level: Variable) -> Named:
        return {"trend_volatility": pt.sqrt(pt.maximum(level - ahead[1], 0))}

    def derive(self, declared: Declared, exogenous: Numeric) -> None:
        values = declared.values
        self.derive_reversion(values, values["rho"], values["omega"] + exogenous)
        fast = pm.Deterministic("transitory_persistence", values["alpha"] + values["beta"])
        pm.Deterministic("transitory_half_life", pt.switch(fast < 1 - INTEGRATED, np.log(0.5) / pt.log(fast), np.inf))

    def mean_variances(self, future: Forecaster) -> Array:
        alpha, beta, rho, phi = (future.point[name] for name in ("alpha", "beta", "rho", "phi"))
        return self.mean_levels(future, np.array([rho + beta - phi, phi * (alpha + beta) - beta * rho]))

    def guesses(self, shocks: Array) -> Iterator[Point]:
        variance = float(shocks @ shocks) / len(shocks)
        for alpha, beta, rho, phi in STARTS:
            yield {"omega": variance * (1 - rho), "alpha": alpha, "beta": beta, "rho": rho, "phi": phi}

    def is_weakly_determined(self, point: Point, se: Point, data: ms.Data) -> bool:
        return any(near_zero(point, se, 3, name) for name in ("alpha", "beta", "phi"))

    def unidentified(self, point: Point) -> ms.Diagnosis | None:
        has_trend = point["phi"] or np.any(point.get("variance_slope", 0.0))
        if not has_trend and not point["alpha"]:
            reason = "alpha and phi are zero. There is no sign of volatility clustering: use `Normal` or `StudentT`."
            return ms.Diagnosis("not_identified", reason, ("omega", "beta", "rho"))
        if not point["alpha"]:
            reason = "alpha is zero, so the variance never leaves its trend, and beta means nothing. Use `GARCH`."
            return ms.Diagnosis("not_identified", reason, ("beta",))
        if not has_trend:
            reason = "phi is zero, so shocks do not move the trend, and rho only shapes its start. Use `GARCH`."
            return ms.Diagnosis("not_identified", reason, ("omega", "rho"))
        return None
