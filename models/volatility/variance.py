"""The recursion that every variance equation of the GARCH family shares.

    level(t) = omega + sum impact[i](e(t-i)) + sum beta[j] level(t-j) + variance_x(t) variance_slope

The *level* is what is modelled: the variance, its log, or a power of the volatility.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable, vectorize_graph

import mlesuite as ms
from mlesuite.base.types import Array, Numeric, Point
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.models.volatility.lags import Ahead, Named, advance, steady

NEWTON_STEPS = 7
"""Enough for the largest root to ten digits, with up to 22 lags."""

INTEGRATED = 1e-12  # a persistence this near one is on its bound, to rounding


class Declared(NamedTuple):
    """An equation's parameters, and the mean impact by lag that they imply: `offset + mean_impact * level`."""

    values: Named
    mean_impact: Variable | Array
    offset: Numeric = 0.0


class VarianceEquation(ABC):
    """The hooks are written for a level that is the variance. `at` maps names to parameters and news."""

    p: int
    q: int
    stationary: bool

    signed: ClassVar[bool] = False
    """Whether the level may be negative."""

    reactions: ClassVar[tuple[str, ...]] = ("alpha",)
    """The parameters without which shocks have no impact."""

    spelling: ClassVar[tuple[str, str]]
    """The level and a shock's impact as text, with `{t}` for the period and `{i}` for the lag."""

    @abstractmethod
    def declare(self, shape: tuple[Variable, ...]) -> Declared:
        """The parameters, given those of the distribution."""

    @abstractmethod
    def news(self, e: Variable, at: Named) -> Named:
        """The functions of a shock that its impact is made of."""

    @abstractmethod
    def impact(self, level: Variable, at: Named) -> Variable:
        """What a period's news adds to each of the next `p` levels."""

    @abstractmethod
    def guess(self, variance: float, alpha: float, beta: float, tilt: float) -> Point:
        """A start like a GARCH(1,1) with this `alpha` and `beta`. Only falls matter at a `tilt` of one."""

    def level(self, variance: Variable | Array, at: Named) -> Variable | Array:
        return variance

    def variance(self, level: Variable | Array, at: Named) -> Variable | Array:
        return level

    def impact_before(self, level: Variable, values: Named, news: Named) -> Variable:
        """Before the sample, all news is at its sample mean."""
        return self.impact(level, values | {name: rows.mean() for name, rows in news.items()})

    def mean_variances(self, future: Forecaster) -> Array:
        """The mean of each of the next periods' variances. Simulation is right for any equation."""
        return future.conditional_moments()[1].mean(axis=0)

    def mean_levels(self, future: Forecaster) -> Array:
        """Exact: the levels of a path without shocks, plus the mean feedback of the shocks that it lacks."""
        horizon, beta = future.origin.horizon, future.point.get("beta", np.zeros(0))
        mean_impact = future.origin.past.output(future.x, "mean_impact")
        quiet = self.level(future.run(np.zeros((1, horizon)))[2][0], future.point)
        lead = max(self.p, self.q)
        levels, shock_feedback = np.zeros((2, lead + horizon))
        for t in range(lead, lead + horizon):
            shock_feedback[t] = mean_impact[::-1] @ levels[t - self.p : t] + beta[::-1] @ shock_feedback[t - self.q : t]
            levels[t] = quiet[t - lead] + shock_feedback[t]
            if levels[t] == np.inf:
                levels[t:] = np.inf
                break
        return levels[lead:]

    def explodes(self, future: Forecaster, power: float) -> bool:
        """Whether this power of the variance has no mean beyond the next period."""
        return False

    # What follows from the hooks

    def check_exogenous(self, data: ms.Data) -> None:
        """Refuse regressors that could take the variance below zero."""
        remedy = "It could make the variance negative. Pass its square or its size, or use `EGARCH`."
        for name, column in zip(data.columns["variance_x"], data["variance_x"].T):
            ms.require(data, self.signed | (column >= 0), name, "zero or more", remedy)

    def variance_equation(self) -> str:
        level, impact = self.spelling
        terms = [impact.format(i=i, t=f"t-{i}") for i in range(1, self.p + 1)]
        terms += [f"beta[{j}] {level.format(t=f't-{j}')}" for j in range(1, self.q + 1)]
        return f"{level.format(t='t')} = omega + {' + '.join(terms)}"

    def capped(self, room: Numeric, *terms: str) -> Named:
        """Keywords of `parameter` that keep the persistence, spelled as `terms` and `beta`, within one."""
        spelled = [term.format(i=i + 1) for term in terms for i in range(self.p)]
        spelled += [f"beta[{j + 1}]" for j in range(self.q)]
        message = (
            f"{' + '.join(spelled)} = 1: the sum is at its cap, so shocks to the variance never fade. "
            "`stationary=False` lifts the cap."
        )
        return {"total": room, "at_upper": message} if self.stationary else {}

    def declare_beta(self, room: Numeric, *terms: str, guess: float = np.nan) -> Named:
        if not self.q:
            return {}
        return {
            "beta": ms.parameter("beta", 0.0, dims="variance_lag", guess=guess / self.q, **self.capped(room, *terms))
        }

    def derive(self, declared: Declared, exogenous: Numeric) -> None:
        """Name the persistence, the half-life, and the volatility at the level's long-run mean."""
        values = declared.values
        persistence = pm.Deterministic("persistence", pt.sum(declared.mean_impact) + pt.sum(values.get("beta", 0.0)))
        fades = persistence < 1 - INTEGRATED
        pm.Deterministic("half_life", pt.switch(fades, np.log(2) / self._decay_rate(declared, persistence), np.inf))
        inflow = values["omega"] + pt.sum(declared.offset) + exogenous
        volatility = pt.sqrt(self.variance(inflow / (1 - persistence), values))
        pm.Deterministic("long_run_volatility", pt.switch(fades, volatility, np.inf))

    def _decay_rate(self, declared: Declared, persistence: Variable) -> Variable:
        """Minus the log of the largest root of the level's autoregression, which is how fast a forecast reverts.

        It solves `log sum(coefficient[lag] exp(lag rate)) = 0`. No coefficient is negative, so that function is
        convex, with a slope between one and the longest lag, and Newton's method needs few steps.
        """
        if max(self.p, self.q) == 1:
            return -pt.log(persistence)
        lags = np.r_[1 : self.p + 1, 1 : self.q + 1]
        coefficients = pt.concatenate(
            [declared.mean_impact * np.ones(self.p), declared.values.get("beta", np.zeros(0))]
        )
        rate = 0.0
        for _ in range(NEWTON_STEPS):
            terms = coefficients * pt.exp(lags * rate)
            rate -= pt.log(terms.sum()) * terms.sum() / (lags * terms).sum()
        return pt.switch(persistence > 0, rate, np.inf)

    def first_state(self, values: Named, shocks: Variable) -> Ahead:
        """After a past in which the variance was the mean square of the shocks."""
        before = self.level(pt.mean(shocks**2), values)
        return self._steady(values, self.impact_before(before, values, self.news(shocks, values)), before)

    def next_state(self, values: Named, ahead: Ahead, level: Variable, shock: Variable) -> Ahead:
        memory = values["beta"] * level if self.q else ()
        return advance(ahead, self.impact(level, values | self.news(shock, values)), memory, base=values["omega"])

    def news_impact(self, declared: Declared, variance: Variable, exogenous: Numeric, shocks: Variable) -> Variable:
        """The variance after each shock, following a past that stayed at `variance` with shocks of average impact."""
        values, level, shock = declared.values, self.level(variance, declared.values), pt.dscalar()
        ahead = self._steady(values, declared.offset + declared.mean_impact * level, level)
        following = self.next_state(values, ahead, ahead[0] + exogenous, shock)[0] + exogenous
        return vectorize_graph(self.variance(following, values), {shock: shocks})

    def _steady(self, values: Named, impact: Variable, level: Variable) -> Ahead:
        return steady(max(self.p, self.q), impact, values["beta"] * level if self.q else (), base=values["omega"])
