"""The asymmetric power ARCH of Ding, Granger and Engle (1993)."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Array, Point
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.models.volatility.family import GARCHFamily
from mlesuite.models.volatility.innovations import size_to_the
from mlesuite.models.volatility.lags import Named
from mlesuite.models.volatility.variance import Declared

FIRST_DELTA = 1.3
LEAST_DELTA = 0.5
"""Towards zero, a shock of exactly zero has no impact and all others the same, so `mu` finds a spike at any return."""


@dataclass(frozen=True)
class APARCH(GARCHFamily):
    """Returns whose volatility, to the power `delta`, follows past `(|e| - gamma e)^delta`.

    That is `|e|^delta` times `(1 - gamma)^delta` for a rise and `(1 + gamma)^delta` for a fall, which
    is how it is computed. `stationary=False` lifts the cap of one on persistence.

    Parameters
    ----------
    p, q : int, default 1
        The lags of the shocks and of the variance. `q` may be 0.
    mean : {"constant", "zero"}, default "constant"
        Whether the mean has the intercept `mu`.
    ar, ma : int, default 0
        The lags of the returns and of the shocks in the mean.
    dist : {"normal", "t", "skewt", "ged"}, default "normal"
        The distribution of `z`, which has unit variance: the normal, Student's t with `nu` degrees of freedom, Hansen's
        skewed t with `nu` and `skew`, or the generalised error distribution with the shape `nu`.
    stationary : bool, default True
        Whether to cap the persistence at one.
    in_mean : {"volatility", "variance"}, optional
        Adds `risk_premium` times that quantity to the mean.

    Notes
    -----
    With the default options, the model is::

        y(t) = mu + e(t),   e(t) = s(t) z(t)
        s(t)^delta = omega + alpha[1] (|e(t-1)| - gamma[1] e(t-1))^delta + beta[1] s(t-1)^delta

    `mu` is in the returns' units, and `omega` in those units to the power `delta`, which lies from 0.5 to 4. `gamma`
    lies from -1 to 1, and is positive when falls raise the variance more than rises. The `persistence` is
    `alpha E(|z| - gamma z)^delta + beta`. The mean, the regressors and the other derived quantities are as in `GARCH`.

    References
    ----------
    Ding, Granger and Engle (1993).

    Examples
    --------
    >>> from arch.data import nasdaq
    >>> returns = 100 * ms.log_returns(nasdaq.load()["Adj Close"])
    >>> ms.models.APARCH().fit(returns).params[["gamma[1]", "delta"]].round(2).to_dict()
    {'gamma[1]': 0.6, 'delta': 1.3}
    """

    spelling = "h({t})^(delta/2)", "alpha[{i}] (|e({t})| - gamma[{i}] e({t}))^delta"

    def declare(self, shape: tuple[Variable, ...]) -> Declared:
        omega = ms.parameter("omega", 0.0, guess=0.1)
        delta = ms.parameter("delta", LEAST_DELTA, 4.0, guess=FIRST_DELTA, null=2.0)
        one_sided = "{{label}} is at its bound of {}: only {} move the variance."
        ends = {"at_lower": one_sided.format(-1, "rises"), "at_upper": one_sided.format(1, "falls")}
        gamma = ms.parameter("gamma", -1.0, 1.0, dims="shock_lag", **ends)
        rise, fall = size_to_the(delta, 1 - gamma), size_to_the(delta, 1 + gamma)
        above, below = (pt.minimum(half, 1e12) for half in self.distribution.half_moments(delta, *shape))
        mean, term = rise * above + fall * below, "alpha[{i}] E(|z| - gamma[{i}] z)^delta"
        alpha = ms.parameter("alpha", 0.0, dims="shock_lag", weights=mean, guess=0.1 / self.p, **self.capped(1.0, term))
        values = {"omega": omega, "delta": delta, "rise_weight": alpha * rise, "fall_weight": alpha * fall}
        return Declared(values | self.declare_beta(1 - (alpha * mean).sum(), term, guess=0.8), alpha * mean)

    def level(self, variance: Variable | Array, at: Named) -> Variable | Array:
        return variance ** (at["delta"] / 2)

    def variance(self, level: Variable | Array, at: Named) -> Variable | Array:
        return np.exp(2 / at["delta"] * np.log(level))

    def news(self, e: Variable, at: Named) -> Named:
        size = size_to_the(at["delta"], e)
        return {"rise": size * (e > 0), "fall": size * (e < 0)}

    def impact(self, level: Variable, at: Named) -> Variable:
        return at["rise_weight"] * at["rise"] + at["fall_weight"] * at["fall"]

    def guess(self, variance: float, alpha: float, beta: float, tilt: float) -> Point:
        omega = variance ** (FIRST_DELTA / 2) * (1 - 0.85 * alpha - beta)
        return {"omega": omega, "alpha": alpha / self.p, "gamma": tilt, "beta": beta, "delta": FIRST_DELTA}

    def mean_variances(self, future: Forecaster) -> Array:
        """Simulated, and corrected by the exact mean of the level. At `delta = 2` that leaves no error."""
        levels = self.level(future.conditional_moments()[1], future.point)
        # Under a t, the level's mean is out of a sample's reach as delta nears nu.
        if self.distribution.decay(*future.shape) or future.point["delta"] <= max(2, future.point["nu"] / 2):
            levels = levels * self.exact_levels(future) / levels.mean(axis=0)
        return self.variance(levels, future.point).mean(axis=0)
