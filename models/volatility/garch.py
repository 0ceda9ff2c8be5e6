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

        y(t) = mu + e(t),   e(t) = sqrt(h(t)) z(t)
        h(t) = omega + alpha[1] e(t-1)^2 + beta[1] h(t-1)

    `mu` is in the returns' units and `omega` in their square. `alpha` and `beta` have no unit, and none of the three is
    negative. AR and MA terms add `phi[i] y(t-i)` and `theta[j] e(t-j)` to the mean.

    The derived quantities are the `persistence`, `alpha + beta`, the `half_life` of a shock in periods, and the
    `long_run_volatility` of one period in the returns' units. `fit.states["volatility"]` is `sqrt(h)`.

    The recursion starts from the mean squared residual. `arch` starts from a backcast, so its log-likelihood differs.

    References
    ----------
    Bollerslev (1986).

    Examples
    --------
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> fit = ms.models.GARCH().fit(returns)
    >>> fit.params.round(3).to_dict()
    {'mu': 0.052, 'omega': 0.018, 'alpha[1]': 0.102, 'beta[1]': 0.885}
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

        y(t) = mu + e(t),   e(t) = sqrt(h(t)) z(t)
        h(t) = omega + (alpha[1] + gamma[1] [e(t-1) < 0]) e(t-1)^2 + beta[1] h(t-1)

    `mu` is in the returns' units, `omega` is in their square, and the rest have no unit. `gamma` is positive when falls
    raise the variance more than rises. An equity index often ends at `alpha = 0`, which is a `boundary`.

    The `persistence` is `alpha + gamma E[z^2; z < 0] + beta`, where that mean is one half unless `z` is skewed. The
    mean, the regressors and the other derived quantities are as in `GARCH`.

    References
    ----------
    Glosten, Jagannathan and Runkle (1993).

    Examples
    --------
    >>> from arch.data import nasdaq
    >>> returns = 100 * ms.log_returns(nasdaq.load()["Adj Close"])
    >>> ms.models.GJR().fit(returns).params.round(3).to_dict()
    {'mu': 0.033, 'omega': 0.022, 'alpha[1]': 0.016, 'gamma[1]': 0.122, 'beta[1]': 0.91}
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
