"""GARCH(p, q), after Bollerslev (1986)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

from mlesuite.base.checks import longest_run, require_returns, require_rows, require_variation
from mlesuite.base.data import Data
from mlesuite.base.gather import gather
from mlesuite.base.types import Array, Coords, Point
from mlesuite.core.definition import Objection, require_count, require_option
from mlesuite.core.fit import Fit
from mlesuite.core.likelihood import Likelihood
from mlesuite.core.model import Model
from mlesuite.likelihood.graph import Outputs
from mlesuite.likelihood.lowering import recursion
from mlesuite.likelihood.parameters import parameter
from mlesuite.models.laws import Independent, Law, NormalLaw, StudentLaw

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LAWS: dict[str, Law] = {"normal": NormalLaw(), "t": StudentLaw(unit_variance=True)}
BURN_IN = 500
STALE = 10
"""A run of this many equal returns, at the end of the sample, is taken for a stale price."""


class VolatilityFit(Fit):
    def plot(self) -> "Figure":
        """The returns within two volatilities of their mean, and the residuals."""
        from mlesuite.core import plots

        return plots.through_time(self, 2 * self.states["volatility"], "mean ± 2 volatilities")


@dataclass(frozen=True)
class GARCH(Model):
    """Returns whose variance follows `p` past squared shocks and `q` past variances.

    `stationary=False` lifts the cap of one on persistence.
    """

    p: int = 1
    q: int = 1
    mean: Literal["constant", "zero"] = "constant"
    dist: Literal["normal", "t"] = "normal"
    stationary: bool = True

    fit_class = VolatilityFit

    def __post_init__(self) -> None:
        require_count("p", self.p)
        require_count("q", self.q, 0)
        require_option("mean", self.mean, ("constant", "zero"))
        require_option("dist", self.dist, LAWS)
        require_option("stationary", self.stationary, (True, False))

    @property
    def law(self) -> Law:
        return LAWS[self.dist]

    def equations(self) -> list[str]:
        terms = [f"alpha[{i}] e(t-{i})^2" for i in range(1, self.p + 1)]
        terms += [f"beta[{j}] h(t-{j})" for j in range(1, self.q + 1)]
        return [
            f"y(t) = {'mu + ' * (self.mean == 'constant')}e(t),  e(t) = sqrt(h(t)) z(t)",
            f"z(t) ~ {self.dist}, of unit variance",
            f"h(t) = omega + {' + '.join(terms)}",
        ]

    def prepare(self, returns: Any) -> Data:
        return gather({"y": returns}, missing="refuse")

    def check(self, data: Data) -> None:
        require_rows(data, 8 + self.p + self.q)
        require_variation(data)

    def check_units(self, data: Data) -> None:
        require_returns(data)

    def coords(self, data: Data) -> Coords:
        return {"shock_lag": tuple(range(1, self.p + 1)), "variance_lag": tuple(range(1, self.q + 1))}

    def graph(self, y: Variable) -> Outputs:
        mu = parameter("mu") if self.mean == "constant" else 0.0
        omega = parameter("omega", 0.0)
        terms = [f"alpha[{i + 1}]" for i in range(self.p)] + [f"beta[{j + 1}]" for j in range(self.q)]
        cap = (
            f"{' + '.join(terms)} = 1: the sum is at its cap, so shocks to the variance never fade. "
            "`stationary=False` lifts the cap."
        )
        alpha = parameter("alpha", 0.0, dims="shock_lag", total=1.0 if self.stationary else None, at_upper=cap)
        beta = pt.zeros(1)
        if self.q:
            beta = parameter(
                "beta", 0.0, dims="variance_lag", total=1 - alpha.sum() if self.stationary else None, at_upper=cap
            )
        shape = self.law.declare()

        persistence = pm.Deterministic("persistence", alpha.sum() + beta.sum())
        fades = persistence < 1 - 1e-12
        pm.Deterministic("half_life", pt.switch(fades, np.log(0.5) / pt.log(persistence), np.inf))
        pm.Deterministic("long_run_volatility", pt.switch(fades, pt.sqrt(omega / (1 - persistence)), np.inf))

        def run(rows: Variable, before: Variable, simulating: bool) -> list[Variable]:
            def step(row: Variable, squares: Variable, variances: Variable, *constants: Variable) -> tuple:
                omega, alpha, beta = constants
                variance = omega + (alpha * squares).sum() + (beta * variances).sum()
                shock = pt.sqrt(variance) * row if simulating else row
                return _push(shock**2, squares), _push(variance, variances), variance, shock

            first = [pt.full(lags.type.shape, before) for lags in (alpha, beta)]
            return recursion(step, [rows], [*first, None, None], [omega, alpha, beta])[2:]

        shocks = y - mu
        variance, _ = run(shocks, pt.mean(shocks**2), simulating=False)
        self.law.observe(y, mu, variance, *shape)
        _, drawn = run(pt.dvector("noise"), pt.dscalar("before"), simulating=True)
        volatility = pt.sqrt(variance)
        ahead, _ = run(pt.concatenate([shocks, pt.zeros(1)]), pt.mean(shocks**2), simulating=False)
        extra = {"path": mu + drawn, "next": ahead[-1]}
        return Outputs(pt.full_like(y, mu), shocks / volatility, {"volatility": volatility}, extra)

    def outlook(self, point: Point, data: Data, weights: Array | None) -> Independent:
        variance = Likelihood(self, data).output(point, "next", fast=True)
        return Independent(self.law, self.law.shape(point), float(point.get("mu", 0)), float(np.sqrt(variance)))

    def priors(self, data: Data) -> dict[str, Variable]:
        return self.law.priors()

    def start(self, data: Data) -> Point:
        return self._guess(data, 0.09, 0.88)

    def other_starts(self, data: Data, rng: np.random.Generator) -> Iterator[Point]:
        for alpha, beta in (
            (0.01, 0.985),
            (0.05, 0.0),
            (0.0, 0.999),
            (0.05, 0.6),
            (0.6, 0.3),
            (0.02, 0.93),
            (0.9, 0.0),
        ):
            yield self._guess(data, alpha, beta)

    def _guess(self, data: Data, alpha: float, beta: float) -> Point:
        mu = data.y.sum() / len(data) if self.mean == "constant" else 0.0
        shocks, beta = data.y - mu, beta if self.q else 0.0
        return self.law.start() | {
            "mu": mu,
            "omega": shocks @ shocks / len(data) * (1 - alpha - beta),
            "alpha": alpha / self.p,
            "beta": beta / max(self.q, 1),
        }

    def doubtful(self, point: Point, errors: Point, data: Data) -> bool:
        return bool((point["alpha"] <= 2 * errors["alpha"]).all())

    def objection(self, point: Point, data: Data) -> Objection | None:
        y = data.y
        if y[-1] == y[-STALE] and (y[-STALE:] == y[-1]).all():
            start, length = longest_run(np.logical_and.accumulate((y == y[-1])[::-1])[::-1])
            return Objection(
                "unbounded",
                f"The series ends in a run of {length} {'zeros' if y[-1] == 0 else 'equal returns'} "
                f"from {data.where(start)}, as a stale price gives. On it omega and the variance collapse, "
                "and the likelihood grows without limit. Cut those rows.",
            )
        if self.q and not point["alpha"].any():
            return Objection(
                "not_identified",
                "alpha is zero, so shocks do not move the variance, and beta means nothing without alpha. "
                "There is no sign of volatility clustering: use `Normal` or `StudentT`.",
                ("omega", "beta"),
            )
        return None

    def draw(self, point: Point, data: Data, rng: np.random.Generator) -> Array:
        """From the stationary law, or where there is none, from the variance of the data."""
        room = 1 - point["alpha"].sum() - np.sum(point.get("beta", 0))
        settles = room > 1 / BURN_IN and point["omega"] > 0
        before = point["omega"] / room if settles else data.y.var() or point["omega"] / max(room, 0.01)
        noise = self.law.draw(rng, len(data) + BURN_IN * settles, *self.law.shape(point))
        return Likelihood(self, data).output(point, "path", fast=True, noise=noise, before=before)[-len(data) :]


def _push(value: Variable, past: Variable) -> Variable:
    """A vector of lags, one period on."""
    return pt.concatenate([value[None], past[:-1]])
