"""The recursion that DCC and EWMA share, with its full and its pairwise likelihood.

Q(t+1) = (1 - a - b) target + a y y' + b Q(t) + g (n n' - mean n n'),  n = min(y, 0),  Q(1) = target
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.options import require_count, require_option
from mlesuite.base.types import Array, DataLike, Mask, Point
from mlesuite.likelihood.distributions import ErrorDistribution
from mlesuite.likelihood.statistic import statistic
from mlesuite.likelihood.tracing import follow
from mlesuite.models.correlation.density import DISTRIBUTIONS, EllipticalRV, pair_log_density
from mlesuite.models.correlation.panel import panel_of

MOST_JOINT_COLUMNS = 50
"""Beyond this the full likelihood is slow, and biases `a` towards zero (Pakel et al., 2021)."""


class Coefficients(NamedTuple):
    """As graphs or as numbers. `g` is None in a symmetric model."""

    a: Any
    b: Any
    g: Any = None

    def intercept(self, target: Any, mean_bad_news: Any) -> Any:
        symmetric = (1 - self.a - self.b) * target
        return symmetric if self.g is None else symmetric - self.g * mean_bad_news

    def step(self, q: Any, intercept: Any, news: Any, bad_news: Any) -> Any:
        """For a matrix or any of its entries. The news are products of returns, and the bad news those of falls."""
        symmetric = intercept + self.a * news + self.b * q
        return symmetric if self.g is None else symmetric + self.g * bad_news


def outer(y: Any) -> Any:
    return y[:, None] * y[None, :]


def falls(y: Variable) -> Variable:
    return pt.minimum(y, 0.0)


@dataclass(frozen=True)
class CovarianceRecursion(ms.Model):
    """Subclasses declare their parameters, and say which `coefficients` those make."""

    dist: Literal["normal", "t"] = field(default="normal", kw_only=True)
    likelihood: Literal["auto", "full", "composite"] = field(default="auto", kw_only=True)

    open_dim = "asset"
    levels = False

    is_correlation: ClassVar[bool]
    """Whether Q is scaled to a unit diagonal."""

    def __post_init__(self) -> None:
        require_option("dist", self.dist, DISTRIBUTIONS)
        require_option("likelihood", self.likelihood, ("auto", "full", "composite"))

    @property
    def errors(self) -> ErrorDistribution:
        return DISTRIBUTIONS[self.dist]

    def declare(self, largest_bad_news: Variable | None) -> dict[str, Variable]:
        """The parameters of the recursion."""
        raise NotImplementedError

    def coefficients(self, point: Point) -> Coefficients:
        raise NotImplementedError

    # The data

    def prepare(self, returns: DataLike) -> ms.Data:
        return ms.gather({"y": returns}, frames=("y",), missing="keep")

    def example(self) -> tuple[DataLike, ...]:
        return (np.random.default_rng(0).normal(size=(60, 2)),)

    def is_composite(self, data: ms.Data) -> bool:
        is_wide = self.likelihood == "auto" and len(data.names) > MOST_JOINT_COLUMNS
        return len(data.names) > 1 and (is_wide or self.likelihood == "composite")

    def check(self, data: ms.Data) -> None:
        """Duplicates and halts are named by the fit, and stop no other asset."""
        if not self.is_composite(data):
            require_count("rows * assets * assets", len(data) * len(data.names) ** 2)

    def scored(self, data: ms.Data) -> Mask:
        return panel_of(data).seen.any(axis=1)

    def inputs(self, data: ms.Data) -> dict[str, Array]:
        panel = panel_of(data)
        inputs = {"y": panel.y, "seen": panel.seen * 1.0, "unexplained": panel.unexplained}
        inputs["adjustment"] = panel.adjustment
        if self.is_composite(data):
            inputs["first"], inputs["second"] = panel.pairs()
        return inputs

    # The model

    def graph(
        self,
        y: Variable,
        seen: Variable,
        unexplained: Variable,
        adjustment: Variable,
        first: Variable | None = None,
        second: Variable | None = None,
        largest_bad_news: Variable | None = None,
    ) -> ms.Outputs:
        coefficients, shape = self.coefficients(self.declare(largest_bad_news)), self.errors.declare()
        table = Table(y, seen, unexplained, adjustment)
        if first is None:
            variances, mean_correlation = self._observe_jointly(coefficients, shape, table)
        else:
            variances, mean_correlation = self._observe_pairs(coefficients, shape, table, first, second)
        volatilities = pt.ones_like(y) if self.is_correlation else pt.sqrt(variances)
        states, extra = {"mean_correlation": mean_correlation}, {"volatilities": volatilities}
        return ms.Outputs(pt.zeros_like(y), y / volatilities, states, extra)

    def _observe_jointly(
        self, coefficients: Coefficients, shape: Sequence[Variable], table: Table
    ) -> tuple[Variable, Variable]:
        """The diagonal is a state of its own, which spares the gradient a matrix for each row."""
        y, seen, identity = table.y, table.seen, statistic(pt.eye(table.y.shape[1]))
        target = statistic((y * seen).T @ (y * seen) / pt.maximum(seen.T @ seen, 1.0) + table.adjustment)
        intercept = coefficients.intercept(target, statistic(falls(y).T @ falls(y) / y.shape[0]))
        own_intercept = pt.diagonal(intercept)

        def distribution(state: tuple[Variable, Variable], seen: Variable) -> Variable:
            return EllipticalRV.of(self.is_correlation, *state, seen, *shape)

        def update(state: tuple[Variable, Variable], y: Variable, unexplained: Variable) -> tuple[Variable, Variable]:
            return (
                coefficients.step(state[0], intercept, outer(y) + identity * unexplained, outer(falls(y))),
                coefficients.step(state[1], own_intercept, y**2 + unexplained, falls(y) ** 2),
            )

        initial = target, pt.diagonal(target)
        q, variances = ms.process(
            distribution, update, initial=initial, observed=y, seen=seen, unexplained=table.unexplained
        )
        weights, count = seen / pt.sqrt(variances), seen.sum(axis=1)
        total = ((q * weights[:, None, :]).sum(axis=2) * weights).sum(axis=1)
        return variances, (total - count) / (count * (count - 1))

    def _observe_pairs(
        self, coefficients: Coefficients, shape: Sequence[Variable], table: Table, first: Variable, second: Variable
    ) -> tuple[Variable, Variable]:
        """Each pair needs three entries of Q, and each entry is a recursion of its own."""
        is_seen = statistic(table.seen[:, first] * table.seen[:, second])
        entries = [table.entries(first, first), table.entries(second, second), table.entries(first, second)]
        intercepts = [coefficients.intercept(each.target, each.mean_bad_news) for each in entries]

        def step(q: list[Variable], is_seen: Variable, *products: Variable) -> tuple[list, list]:
            news, bad_news = products[:3], products[3:]
            density = pair_log_density(self.is_correlation, q, news, *shape)
            return list(map(coefficients.step, q, intercepts, news, bad_news)), [(is_seen * density).sum()]

        products = [*(each.news for each in entries), *(each.bad_news for each in entries)]
        pm.Potential("pairs", follow(step, [each.target for each in entries], is_seen, *products)[0])

        q = [each.path(coefficients) for each in entries]
        assets = pt.arange(table.y.shape[1])
        total = (is_seen * q[2] / pt.sqrt(q[0] * q[1])).sum(axis=1)
        return table.entries(assets, assets).path(coefficients), total / is_seen.sum(axis=1)

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        return self.errors.priors()


class Entries(NamedTuple):
    """What drives some entries of Q. The news have a row for each of the data's."""

    news: Variable
    bad_news: Variable
    target: Variable
    mean_bad_news: Variable

    def path(self, coefficients: Coefficients) -> Variable:
        intercept = coefficients.intercept(self.target, self.mean_bad_news)

        def step(state: list[Variable], news: Variable, bad_news: Variable) -> tuple[list, list]:
            return [coefficients.step(state[0], intercept, news, bad_news)], state

        return follow(step, [self.target], self.news, self.bad_news)[0]


class Table(NamedTuple):
    """A `Panel` in the graph."""

    y: Variable
    seen: Variable
    unexplained: Variable
    adjustment: Variable

    def entries(self, rows: Variable, columns: Variable) -> Entries:
        left, right = self.y[:, rows], self.y[:, columns]
        news = left * right + (self.unexplained[:, rows] if rows is columns else 0.0)
        is_seen, bad_news = self.seen[:, rows] * self.seen[:, columns], falls(left) * falls(right)
        target = (news * is_seen).sum(axis=0) / pt.maximum(is_seen.sum(axis=0), 1.0) + self.adjustment[rows, columns]
        return Entries(*map(statistic, (news, bad_news, target, bad_news.mean(axis=0))))
