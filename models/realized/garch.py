"""The log-linear realised GARCH(1,1) of Hansen, Huang and Shek (2012)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.checks import require_rows, require_variation
from mlesuite.base.options import require_option
from mlesuite.base.types import TINY, DataLike, Point
from mlesuite.base.units import require_returns
from mlesuite.likelihood.distributions import ErrorDistribution
from mlesuite.models.common.ties import spike_on_ties
from mlesuite.models.realized.data import check_measure, require_same_units_to_the_end, returns_and_measure
from mlesuite.models.realized.fit import RealizedFit
from mlesuite.models.volatility.innovations import DISTRIBUTIONS
from mlesuite.models.volatility.variance import INTEGRATED

FEWEST_ROWS, ROWS_PER_PARAMETER = 20, 50

OTHER_STARTS = (0.05, 0.94), (0.5, 0.0), (0.6, 0.35), (0.05, 0.5), (0.01, 0.985)
"""The `gamma` and `beta` of each."""

TREND_BETA, TREND_PHI = 0.97, 4.0
"""Of the start in which the variance only drifts: over a few months, and a quarter as far as the measure, in logs."""

AT_CAP = "beta + phi gamma = 1: the persistence is at its cap, so shocks to the variance never fade."


@dataclass(frozen=True)
class RealizedGARCH(ms.Model):
    """Returns whose log-variance follows a realised measure, which has an equation of its own.

    `realized` is any positive measure of each period's variance, in any units. The likelihood is that of the
    returns and the log of the measure together.

    Parameters
    ----------
    mean : {"constant", "zero"}, default "constant"
        Whether the mean has the intercept `mu`.
    dist : {"normal", "t", "skewt"}, default "normal"
        The distribution of `z`, which has unit variance. The t has `nu` degrees of freedom, and Hansen's skewed t has
        `skew` too.

    Notes
    -----
    For returns `y` and a measure `x`, the model is::

        y(t) = mu + sqrt(h(t)) z(t)
        log h(t) = omega + gamma log x(t-1) + beta log h(t-1)
        log x(t) = xi + phi log h(t) + tau1 z(t) + tau2 (z(t)^2 - 1) + sigma_u u(t),   u(t) ~ Normal(0, 1)

    `mu` is in the returns' units, `omega` and `xi` absorb the scales of both series, and the rest have no unit. The
    `persistence` is `beta + phi gamma`, with its `half_life` in periods and its `long_run_volatility`. Forecasts
    simulate the measure too, so they need no future rows of it.

    References
    ----------
    Hansen, Huang and Shek (2012).

    Examples
    --------
    >>> from arch.data import sp500
    >>> bars = sp500.load()
    >>> returns, realized = 100 * ms.log_returns(bars["Adj Close"]), 1e4 * ms.range_variance(bars)
    >>> fit = ms.models.RealizedGARCH().fit(returns, realized)
    >>> fit.params[["gamma", "beta", "phi"]].round(2).to_dict()
    {'gamma': 0.21, 'beta': 0.74, 'phi': 1.11}
    """

    mean: Literal["constant", "zero"] = "constant"
    dist: Literal["normal", "t", "skewt"] = "normal"

    measure = "realized"
    levels = False
    fit_class = RealizedFit
    order = ("mu", "omega", "gamma", "beta", "xi", "phi", "tau1", "tau2", "sigma_u", "nu", "skew")

    def __post_init__(self) -> None:
        require_option("mean", self.mean, ("constant", "zero"))
        require_option("dist", self.dist, ("normal", "t", "skewt"))

    @property
    def errors(self) -> ErrorDistribution:
        return DISTRIBUTIONS[self.dist]

    def equations(self) -> list[str]:
        mean = "mu + " if self.mean == "constant" else ""
        return [
            f"y(t) = {mean}sqrt(h(t)) z(t),  z(t) ~ {self.dist}, of unit variance",
            "log h(t) = omega + gamma log x(t-1) + beta log h(t-1)",
            "log x(t) = xi + phi log h(t) + tau1 z(t) + tau2 (z(t)^2 - 1) + sigma_u u(t),  u(t) ~ normal",
        ]

    # The data

    def prepare(self, returns: DataLike, realized: DataLike = None) -> ms.Data:
        """Join the returns and their measure.

        Parameters
        ----------
        returns : array_like
            One series of returns, in any units, or a table of the returns and then the measure.
        realized : array_like, optional
            A positive measure of each period's variance, in any units, such as `ms.realized_variance` and
            `ms.range_variance` give. It is required unless `returns` holds it.
        """
        return returns_and_measure(returns, realized)

    def check(self, data: ms.Data) -> None:
        require_rows(data, FEWEST_ROWS)
        require_variation(data)
        check_measure(data)

    def check_units(self, data: ms.Data) -> None:
        require_returns(data)
        require_same_units_to_the_end(data)

    def example(self) -> tuple[DataLike, ...]:
        return tuple(np.random.default_rng(0).uniform(0.01, 0.1, (2, 60)))

    def as_input(self, data: ms.Data) -> pd.DataFrame:
        return super().as_input(data).set_axis(["returns", "realized"], axis=1)

    # The model

    def graph(self, y: Variable, realized: Variable) -> ms.Outputs:
        mu = ms.parameter("mu") if self.mean == "constant" else 0.0
        omega, xi, tau1, tau2 = map(ms.parameter, ("omega", "xi", "tau1", "tau2"))
        phi, sigma_u = ms.parameter("phi", 0.0, null=1.0), ms.parameter("sigma_u", 0.0)
        beta = ms.parameter("beta", 0.0, 1.0, at_upper=AT_CAP)
        gamma = ms.parameter("gamma", 0.0, (1 - beta) / pt.maximum(phi, TINY**0.25), at_upper=AT_CAP)
        shape = self.errors.declare()

        def distribution(log_variance: Variable) -> Variable:
            return self.errors.dist(mu, pt.exp(log_variance), *shape)

        def measurement(log_variance: Variable, y: Variable) -> Variable:
            z = (y - mu) * pt.exp(-log_variance / 2)
            return pm.Normal.dist(xi + phi * log_variance + tau1 * z + tau2 * (z**2 - 1), sigma_u)

        def update(log_variance: Variable, y: Variable, log_measure: Variable) -> Variable:
            return omega + gamma * log_measure + beta * log_variance

        first = pt.log(pt.mean((y - mu) ** 2))
        log_variance = ms.process(
            distribution, update, initial=first, observed=y, measure=realized[:, 0], measurement=measurement
        )
        volatility = pt.exp(log_variance / 2)

        persistence = pm.Deterministic("persistence", beta + phi * gamma)
        fades = persistence < 1 - INTEGRATED
        pm.Deterministic("half_life", pt.switch(fades, np.log(0.5) / pt.log(persistence), np.inf))
        long_run = pt.exp((omega + gamma * xi) / (1 - persistence) / 2)
        pm.Deterministic("long_run_volatility", pt.switch(fades, long_run, np.inf))
        return ms.Outputs(pt.zeros_like(y) + mu, (y - mu) / volatility, {"volatility": volatility})

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        """The likelihood levels off as `phi` grows and `gamma` shrinks, since the returns' variance is then flat."""
        return {"phi": pm.Gamma.dist(2, 1)} | self.errors.priors()

    # The search

    def start(self, data: ms.Data) -> Point:
        return self._start(data, 0.3, 0.65)

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        yield self._trend(data)
        yield from (self._start(data, *pair) for pair in OTHER_STARTS)

    def _start(self, data: ms.Data, gamma: float, beta: float) -> Point:
        """A measure in proportion to the variance, with both at their sample levels."""
        mu, logs = data.y.mean() if self.mean == "constant" else 0.0, np.log(data["realized"])
        level = np.log(np.mean((data.y - mu) ** 2))
        of_measure = {"xi": logs.mean() - level, "phi": 1.0, "tau1": 0.0, "tau2": 0.0, "sigma_u": logs.std()}
        of_variance = {"omega": (1 - beta) * level - gamma * logs.mean(), "gamma": gamma, "beta": beta}
        return {"mu": mu} | of_variance | of_measure | self.errors.start()

    def _trend(self, data: ms.Data) -> Point:
        """A variance that only drifts away from its first value, as the measure does. Short samples can favour that."""
        point, log_measure = self._start(data, 0.0, TREND_BETA), np.log(data["realized"]).ravel()
        decay = TREND_BETA ** np.arange(len(log_measure))
        first_excess, long_run_log_measure = np.polyfit(decay, log_measure, 1)
        first_log_variance = point["omega"] / (1 - TREND_BETA)
        long_run_log_variance = first_log_variance - first_excess / TREND_PHI
        return point | {
            "omega": (1 - TREND_BETA) * long_run_log_variance,
            "phi": TREND_PHI,
            "xi": long_run_log_measure - TREND_PHI * long_run_log_variance,
        }

    def may_have_local_optima(self, point: Point, se: Point, data: ms.Data) -> bool:
        is_weak = any(point[name] <= 3 * se[name] for name in ("gamma", "beta", "phi"))
        return is_weak or len(data) < ROWS_PER_PARAMETER * len(point)

    def diagnose(self, point: Point, data: ms.Data) -> ms.Diagnosis | None:
        if ties := spike_on_ties(point.get("nu", np.inf), data):
            return ties
        if point["gamma"] == 0:
            reason = "gamma is zero, so the measure does not move the variance, and beta and phi mean nothing."
            remedy = "Check that it is of the same asset and dates, or use `GARCH`."
            return ms.Diagnosis("not_identified", f"{reason} {remedy}", ("omega", "beta", "xi", "phi"))
        return None
