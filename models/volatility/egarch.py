"""EGARCH, after Nelson (1991)."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Array, Point
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.models.volatility.family import GARCHFamily
from mlesuite.models.volatility.forecasts import by_quadrature
from mlesuite.models.volatility.lags import Named
from mlesuite.models.volatility.variance import Declared

NORMAL_SIZE = np.sqrt(2 / np.pi)
"""The mean of `|z|` for a normal. It centres the shock term whatever the distribution."""


@dataclass(frozen=True)
class EGARCH(GARCHFamily):
    """Returns whose log-variance follows the size (`alpha`) and the sign (`gamma`) of past innovations.

    `alpha` and `beta` are never negative: beyond that the filter is not invertible, and short samples
    have no regular maximum. `stationary=False` lifts the cap of one on the sum of the `beta`.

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

        y(t) = mu + sqrt(h(t)) z(t)
        log h(t) = omega + alpha[1] (|z(t-1)| - sqrt(2/pi)) + gamma[1] z(t-1) + beta[1] log h(t-1)

    `mu` is in the returns' units, `omega` shifts with their log, and the rest have no unit. `gamma` is negative when
    falls raise the variance more than rises. The `persistence` is `beta`. The mean, the regressors and the other
    derived quantities are as in `GARCH`.

    Under a t or a skewed t, the variance forecast and expected shortfall are infinite beyond one step. `dist="ged"`
    gives fat tails with finite moments.

    References
    ----------
    Nelson (1991).

    Examples
    --------
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> ms.models.EGARCH().fit(returns).params[["alpha[1]", "gamma[1]", "beta[1]"]].round(3).to_dict()
    {'alpha[1]': 0.134, 'gamma[1]': -0.151, 'beta[1]': 0.974}
    """

    spelling = "log h({t})", "alpha[{i}] (|z({t})| - sqrt(2/pi)) + gamma[{i}] z({t})"
    reactions = "alpha", "gamma"
    signed = True

    def declare(self, shape: tuple[Variable, ...]) -> Declared:
        omega = ms.parameter("omega")
        alpha = ms.parameter("alpha", 0.0, dims="shock_lag", guess=0.5 / self.p)
        gamma = ms.parameter("gamma", dims="shock_lag")
        values = {"omega": omega, "alpha": alpha, "gamma": gamma} | self.declare_beta(1.0, guess=0.8)
        return Declared(
            values, pt.zeros(self.p), alpha * (sum(self.distribution.half_moments(1, *shape)) - NORMAL_SIZE)
        )

    def level(self, variance: Variable | Array, at: Named) -> Variable | Array:
        return np.log(variance)

    def variance(self, level: Variable | Array, at: Named) -> Variable | Array:
        return np.exp(level)

    def news(self, e: Variable, at: Named) -> Named:
        return {"e": e}

    def impact(self, level: Variable, at: Named) -> Variable:
        e, precision = at["e"], pt.exp(-0.5 * level)  # z = e * precision
        return (at["alpha"] * abs(e) + at["gamma"] * e) * precision - at["alpha"] * NORMAL_SIZE

    def impact_before(self, level: Variable, values: Named, news: Named) -> Variable:
        return pt.zeros(self.p)

    def guess(self, variance: float, alpha: float, beta: float, tilt: float) -> Point:
        beta = alpha + beta if beta else 0.0  # here beta alone is the persistence
        alpha = min(1.5 * alpha, 0.5) / self.p
        return {"omega": np.log(variance) * (1 - beta), "alpha": alpha, "gamma": -alpha * tilt, "beta": beta}

    def explodes(self, future: Forecaster, power: float) -> bool:
        """The variance is an exponential of innovations, which has no mean under a t."""
        steepest = (future.point["alpha"] + abs(future.point["gamma"])).max()
        return bool(steepest > 0 and power * steepest >= self.distribution.decay(*future.shape))

    def mean_variances(self, future: Forecaster) -> Array:
        return by_quadrature(future, self.explodes(future, 1))
