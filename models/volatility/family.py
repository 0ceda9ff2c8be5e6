"""The recursion that the GARCH family shares.

level(t) = omega + sum impact[i](e(t-i)) + sum beta[j] level(t-j) + variance_x(t) variance_slope
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.options import require_count, require_option
from mlesuite.base.types import Array, Coords, Numeric, Point
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.likelihood.distributions import robust_scale
from mlesuite.models.volatility.lags import Ahead, Named, advance, steady
from mlesuite.models.volatility.model import Volatility
from mlesuite.models.volatility.variance import Declared, has_short_memory, near_zero

NEWTON_STEPS = 7
"""Enough for the largest root to ten digits, with up to 22 lags."""

STARTS = (
    (0.1, 0.88, 0.5),
    (0.9, 0.0, 0.0),
    (0.0, 0.999, 0.0),
    (0.05, 0.6, -0.7),
    (0.01, 0.985, 0.0),
    (0.05, 0.0, 0.0),
    (0.6, 0.3, 0.0),
    (0.02, 0.93, 0.9),
)
"""The `alpha`, `beta` and `tilt` of each."""


@dataclass(frozen=True)
class GARCHFamily(Volatility):
    """Returns whose variance follows `p` past shocks and `q` past variances. Subclasses write a shock's impact."""

    p: int = 1
    q: int = 1
    mean: Literal["constant", "zero"] = "constant"
    ar: int = 0
    ma: int = 0
    dist: Literal["normal", "t", "skewt", "ged"] = "normal"
    stationary: bool = True
    in_mean: Literal["volatility", "variance"] | None = None

    variance_order = "omega", "alpha", "gamma", "beta", "delta"

    reactions: ClassVar[tuple[str, ...]] = ("alpha",)
    """The parameters without which shocks have no impact."""

    spelling: ClassVar[tuple[str, str]]
    """The level and a shock's impact as text, with `{t}` for the period and `{i}` for the lag."""

    def __post_init__(self) -> None:
        require_count("p", self.p)
        require_count("q", self.q, 0)
        require_option("stationary", self.stationary, (True, False))
        super().__post_init__()

    @abstractmethod
    def news(self, e: Variable, at: Named) -> Named:
        """The functions of a shock that its impact is made of."""

    @abstractmethod
    def impact(self, level: Variable, at: Named) -> Variable:
        """What a period's news adds to each of the next `p` levels."""

    @abstractmethod
    def guess(self, variance: float, alpha: float, beta: float, tilt: float) -> Point:
        """A start like a GARCH(1,1) with this `alpha` and `beta`. Only falls matter at a `tilt` of one."""

    def impact_before(self, level: Variable, values: Named, news: Named) -> Variable:
        """Before the sample, all news is at its sample mean."""
        return self.impact(level, values | {name: rows.mean() for name, rows in news.items()})

    # What follows from the hooks

    @property
    def variance_lags(self) -> int:
        return self.p + self.q

    def coords(self, data: ms.Data) -> Coords:
        orders = {"shock_lag": self.p, "variance_lag": self.q}
        return {dim: tuple(range(1, order + 1)) for dim, order in orders.items() if order} | super().coords(data)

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
        values = declared.values
        persistence = pt.sum(declared.mean_impact) + pt.sum(values.get("beta", 0.0))
        inflow = values["omega"] + pt.sum(declared.offset) + exogenous
        self.derive_reversion(values, persistence, inflow, self._decay_rate(declared, persistence))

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

    def first_state(self, declared: Declared, shocks: Variable) -> Ahead:
        values = declared.values
        before = self.level(pt.mean(shocks**2), values)
        return self._steady(values, self.impact_before(before, values, self.news(shocks, values)), before)

    def steady_state(self, declared: Declared, level: Variable) -> Ahead:
        return self._steady(declared.values, declared.offset + declared.mean_impact * level, level)

    def _steady(self, values: Named, impact: Variable, level: Variable) -> Ahead:
        return steady(max(self.p, self.q), impact, values["beta"] * level if self.q else (), base=values["omega"])

    def next_state(self, values: Named, ahead: Ahead, level: Variable, shock: Variable) -> Ahead:
        memory = values["beta"] * level if self.q else ()
        return advance(ahead, self.impact(level, values | self.news(shock, values)), memory, base=values["omega"])

    def exact_levels(self, future: Forecaster) -> Array:
        return self.mean_levels(future, future.point.get("beta", np.zeros(0)))

    # The search

    def guesses(self, shocks: Array) -> Iterator[Point]:
        """The last has the omega of the ordinary shocks, and leaves outliers to alpha."""
        variance = float(shocks @ shocks) / len(shocks)
        yield from (self._guess(variance, *numbers) for numbers in STARTS)
        yield self._guess(robust_scale(shocks) ** 2 / (1 - 0.9), 0.9, 0.0, 0.0)

    def _guess(self, variance: float, alpha: float, beta: float, tilt: float) -> Point:
        guess = self.guess(variance, alpha, beta if self.q else 0.0, tilt)
        return guess | {"beta": guess["beta"] / max(self.q, 1)}

    def is_weakly_determined(self, point: Point, se: Point, data: ms.Data) -> bool:
        """Rival maxima come with little evidence for alpha or for beta."""
        if near_zero(point, se, 2 if self.p == 1 else 3, *self.reactions):
            return True
        if self.q and near_zero(point, se, 2, "beta"):
            return True
        return near_zero(point, se, 3.5, *self.reactions) and has_short_memory(data.y)

    def unidentified(self, point: Point) -> ms.Diagnosis | None:
        if self.q and not any(point[name].any() for name in (*self.reactions, "variance_slope") if name in point):
            names = " and ".join(self.reactions)
            return ms.Diagnosis(
                "not_identified",
                f"{names} {'are' if self.reactions[1:] else 'is'} zero, so shocks do not move the variance, and beta "
                "means nothing without alpha. There is no sign of volatility clustering: use `Normal` or `StudentT`.",
                ("omega", "beta"),
            )
        return None
