"""Stochastic volatility, after Taylor (1982), with the leverage of Harvey and Shephard (1996)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.checks import require_rows, require_variation
from mlesuite.base.options import require_option
from mlesuite.base.types import DataLike, Mask, Point
from mlesuite.base.units import require_returns
from mlesuite.likelihood.distributions import ErrorDistribution, robust_scale
from mlesuite.models.volatility import stale
from mlesuite.models.volatility.innovations import DISTRIBUTIONS
from mlesuite.models.volatility.stochastic_fit import StochasticVolatilityFit

OTHER_STARTS = (0.3, 0.6), (0.995, 0.05), (0.8, 0.4)
"""The `phi` and `sigma` of each."""

NEARLY_ONE, MOST_LEVERAGE = 0.99999, 0.999
"""At one, `phi` has no stationary distribution, and `rho` leaves a return no noise of its own."""

WILD_SIGMA = 4.0
"""The most that `sigma` may be. With one return of exactly `mu` the likelihood rises without limit far beyond it."""

MANY_TIES, SIGMA_OF_TIES = 0.1, 1.0
"""With this share of the returns at one value, so large a `sigma` fits them and not the volatility."""


@dataclass(frozen=True)
class StochasticVolatility(ms.Model):
    """Returns whose log-variance is an autoregression with shocks of its own. It is integrated out.

    Parameters
    ----------
    mean : {"constant", "zero"}, default "constant"
        Whether the mean has the intercept `mu`.
    dist : {"normal", "t"}, default "normal"
        The distribution of `z`, which has unit variance. The t has `nu` degrees of freedom.
    leverage : bool, default False
        Whether `z(t)` has a correlation `rho` with `e(t)`. It is negative when volatility rises after a fall.

    Notes
    -----
    The model is::

        y(t) = mu + scale exp(h(t) / 2) z(t)
        h(t+1) = phi h(t) + sigma e(t),   e(t) ~ Normal(0, 1)

    `mu` and `scale` are in the returns' units, and the rest have no unit. The derived quantities are the `half_life` in
    periods and the `long_run_volatility`. `h` starts from its stationary distribution, and is integrated out by
    Laplace's approximation, whose error is in `fit.approximation`.

    References
    ----------
    Taylor (1982), with the leverage of Harvey and Shephard (1996).

    Examples
    --------
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> fit = ms.models.StochasticVolatility().fit(returns[-1000:])
    >>> fit.params.round(2).to_dict()
    {'mu': 0.06, 'scale': 0.64, 'phi': 0.94, 'sigma': 0.36}
    """

    mean: Literal["constant", "zero"] = "constant"
    dist: Literal["normal", "t"] = "normal"
    leverage: bool = False

    fit_class = StochasticVolatilityFit

    def __post_init__(self) -> None:
        require_option("mean", self.mean, ("constant", "zero"))
        require_option("dist", self.dist, ("normal", "t"))
        require_option("leverage", self.leverage, (True, False))

    @property
    def distribution(self) -> ErrorDistribution:
        return DISTRIBUTIONS[self.dist]

    def equations(self) -> list[str]:
        shock = "z(t) = rho e(t) + sqrt(1 - rho^2) w(t),  w(t)" if self.leverage else "z(t)"
        return [
            f"y(t) = {'mu + ' * (self.mean == 'constant')}scale exp(h(t) / 2) z(t)",
            "h(t+1) = phi h(t) + sigma e(t),  e(t) ~ normal",
            f"{shock} ~ {self.dist}, of unit variance",
        ]

    def prepare(self, returns: DataLike) -> ms.Data:
        """Gather the returns.

        Parameters
        ----------
        returns : array_like
            One series of returns, in any units. Zeros need no offset. A missing value inside the sample is refused.
        """
        return ms.gather({"y": returns}, missing="refuse")

    def check(self, data: ms.Data) -> None:
        require_rows(data, 10)
        require_variation(data)
        if run := stale.final(data):
            raise ms.DataError(f"The series ends in {run}, as a stale price gives. Cut those rows.")

    def check_units(self, data: ms.Data) -> None:
        require_returns(data)

    def scored(self, data: ms.Data) -> Mask:
        """A stale price says nothing of the volatility, which goes on unseen until trading resumes."""
        return ~stale.inner_runs(data)

    def graph(self, y: Variable) -> ms.Outputs:
        mu = ms.parameter("mu") if self.mean == "constant" else 0.0
        scale, phi = ms.parameter("scale", 0.0), ms.parameter("phi", -NEARLY_ONE, NEARLY_ONE, unit_root=1.0)
        sigma, shape = ms.parameter("sigma", 0.0, WILD_SIGMA), self.distribution.declare()
        spread = sigma / pt.sqrt(1 - phi**2)

        # With leverage the last return tells of the next day's log-variance too.
        days = y.shape[0] + 1 if self.leverage else y.shape[0]
        h = pm.AR("h", [phi], sigma, init_dist=pm.Normal.dist(0, spread), shape=(days,))
        volatility = pm.Deterministic("volatility", scale * pt.exp((h[:-1] if self.leverage else h) / 2))
        if self.leverage:
            rho, e = ms.parameter("rho", -MOST_LEVERAGE, MOST_LEVERAGE), (h[1:] - phi * h[:-1]) / sigma
            self.distribution.observe(y, mu + rho * e * volatility, (1 - rho**2) * volatility**2, *shape)
        else:
            self.distribution.observe(y, mu, volatility**2, *shape)

        pm.Deterministic("half_life", np.log(0.5) / pt.log(abs(phi)))
        pm.Deterministic("long_run_volatility", scale * pt.exp(spread**2 / 4))
        return ms.Outputs(pt.zeros_like(y) + mu, (y - mu) / volatility)

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        """Near a unit root the data say nothing of the scale."""
        scale = pm.LogNormal.dist(np.log(robust_scale(data.y)), 1.0)
        return {"scale": scale, "sigma": pm.HalfNormal.dist(1.0)} | self.distribution.priors()

    def start(self, data: ms.Data) -> Point:
        mu = data.y.mean() if self.mean == "constant" else 0.0
        point = {"mu": mu, "scale": 1.1 * abs(data.y - mu).mean(), "phi": 0.96, "sigma": 0.2, "rho": 0.0}
        return point | self.distribution.start()

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        return (self.start(data) | {"phi": phi, "sigma": sigma} for phi, sigma in OTHER_STARTS)

    def most_starts(self, data: ms.Data) -> int:
        """Maxima are many only where the volatility hardly moves, and there each search is long."""
        return 8

    def diagnose(self, point: Point, data: ms.Data) -> ms.Diagnosis | None:
        if point["sigma"] == 0:
            return ms.Diagnosis(
                "not_identified",
                "sigma is zero, so the volatility is constant and phi means nothing. Use `Normal` or `StudentT`.",
                ("phi", "rho") if self.leverage else ("phi",),
            )
        ties = np.unique(data.y, return_counts=True)[1].max() / len(data)
        if point["sigma"] == WILD_SIGMA or (ties >= MANY_TIES and point["sigma"] > SIGMA_OF_TIES):
            return ms.Diagnosis(
                "unbounded",
                f"The volatility collapses on returns that equal the mean, and drives sigma to {point['sigma']:.2g}. "
                "Leave out stale prices, or use returns over longer periods.",
            )
        return None
