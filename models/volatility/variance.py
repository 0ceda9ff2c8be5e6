"""The hooks of a variance equation. Its *level* is what it models: the variance, its log, or a power of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Array, Numeric, Point
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.likelihood.tracing import at_each
from mlesuite.models.volatility.lags import Ahead, Named

INTEGRATED = 1e-12  # a persistence this near one is on its bound, to rounding


class Declared(NamedTuple):
    """An equation's parameters, and the mean impact by lag that they imply: `offset + mean_impact * level`."""

    values: Named
    mean_impact: Variable | Array
    offset: Numeric = 0.0


class VarianceEquation(ABC):
    """The hooks are written for a level that is the variance. `at` maps names to parameters.

    The state is a list, whose first entry is the next level before regressors are added to it.
    """

    dist: str
    in_mean: str | None

    signed: ClassVar[bool] = False
    """Whether the level may be negative."""

    @abstractmethod
    def variance_equation(self) -> str: ...

    @abstractmethod
    def declare(self, shape: tuple[Variable, ...]) -> Declared:
        """The parameters, given those of the distribution."""

    @abstractmethod
    def steady_state(self, declared: Declared, level: Variable) -> Ahead:
        """After a past that stayed at this level, with shocks of average impact."""

    def first_state(self, declared: Declared, shocks: Variable) -> Ahead:
        """After a past in which the variance was the mean square of the shocks."""
        return self.steady_state(declared, self.level(pt.mean(shocks**2), declared.values))

    @abstractmethod
    def next_state(self, values: Named, ahead: Ahead, level: Variable, shock: Variable) -> Ahead: ...

    def level(self, variance: Variable | Array, at: Named) -> Variable | Array:
        return variance

    def variance(self, level: Variable | Array, at: Named) -> Variable | Array:
        return level

    def derive(self, declared: Declared, exogenous: Numeric) -> None:
        """Name the derived quantities, given what regressors add on average."""
        return

    def components(self, ahead: Ahead, level: Variable) -> Named:
        """The states that a fit shows beside `volatility`."""
        return {}

    @abstractmethod
    def guesses(self, shocks: Array) -> Iterator[Point]:
        """Starts for a search, best first."""

    @abstractmethod
    def is_weakly_determined(self, point: Point, se: Point, data: ms.Data) -> bool:
        """Whether the equation is at a kind of maximum that often has rivals."""

    def unidentified(self, point: Point) -> ms.Diagnosis | None:
        """The parameters that only shape the start of the recursion at this point, if any."""
        return None

    def mean_variances(self, future: Forecaster) -> Array:
        """The mean of each of the next periods' variances. Simulation is right for any equation."""
        return future.conditional_moments()[1].mean(axis=0)

    def explodes(self, future: Forecaster, power: float) -> bool:
        """Whether this power of the variance has no mean beyond the next period."""
        return False

    def has_moment(self, point: Point, power: float) -> bool:
        """Whether the innovations' tails leave this power of the variance a mean, if it does not explode."""
        return bool(self.tail_index(point) > 2 * power)

    # What follows from the hooks

    def tail_index(self, point: Point) -> float:
        """The order from which the distribution's moments are infinite. The GED's `nu` is no such thing."""
        return point["nu"] if self.dist in ("t", "skewt") else np.inf

    def check_exogenous(self, data: ms.Data) -> None:
        """Refuse regressors that could take the variance below zero."""
        remedy = "It could make the variance negative. Pass its square or its size, or use `EGARCH`."
        for name, column in zip(data.columns["variance_x"], data["variance_x"].T):
            ms.require(data, self.signed | (column >= 0), name, "zero or more", remedy)

    def news_impact(self, declared: Declared, variance: Variable, exogenous: Numeric, shocks: Variable) -> Variable:
        """The variance after each shock, following a past that stayed at `variance`."""
        values, shock = declared.values, pt.dscalar()
        ahead = self.steady_state(declared, self.level(variance, values))
        following = self.next_state(values, ahead, ahead[0] + exogenous, shock)[0] + exogenous
        return at_each(self.variance(following, values), shock, shocks)

    def derive_reversion(
        self, values: Named, persistence: Variable, inflow: Numeric, rate: Variable | None = None
    ) -> None:
        """Name the persistence, the half-life, and the volatility at the level's long-run mean."""
        fades = pm.Deterministic("persistence", persistence) < 1 - INTEGRATED
        rate = -pt.log(persistence) if rate is None else rate
        pm.Deterministic("half_life", pt.switch(fades, np.log(2) / rate, np.inf))
        volatility = pt.sqrt(self.variance(inflow / (1 - persistence), values))
        pm.Deterministic("long_run_volatility", pt.switch(fades, volatility, np.inf))

    @property
    def is_affine(self) -> bool:
        """Whether, without regressors, the next variance is `omega + c(z) h`."""
        return False

    def mean_levels(self, future: Forecaster, memory: Array) -> Array:
        """Exact: the levels of a path without shocks, plus the mean feedback of the shocks that it lacks.

        `memory` has the coefficients of past levels, by lag.
        """
        horizon, mean_impact = future.origin.horizon, future.origin.past.output(future.x, "mean_impact")
        quiet = self.level(future.run(np.zeros((1, horizon)))[2][0], future.point)
        p, q = len(mean_impact), len(memory)
        lead = max(p, q)
        levels, shock_feedback = np.zeros((2, lead + horizon))
        for t in range(lead, lead + horizon):
            shock_feedback[t] = mean_impact[::-1] @ levels[t - p : t] + memory[::-1] @ shock_feedback[t - q : t]
            levels[t] = quiet[t - lead] + shock_feedback[t]
            if levels[t] == np.inf:
                levels[t:] = np.inf
                break
        return levels[lead:]


def near_zero(point: Point, se: Point, count: float, *names: str) -> bool:
    """Whether all these parameters are within so many standard errors of zero."""
    return all(np.all(abs(point[name]) <= count * se[name]) for name in names)


def has_short_memory(y: Array) -> bool:
    """Whether squares are far more alike at the first lag than at the next few. A fit may have missed that."""
    squares = (y - y.sum() / len(y)) ** 2
    likeness = [squares[lag:] @ squares[:-lag] / squares[lag:].sum() - squares.mean() for lag in range(1, 6)]
    return bool(likeness[0] > 2 * np.mean(likeness[1:]))
