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
from mlesuite.base.missing import without_closed_days
from mlesuite.base.options import require_count, require_option
from mlesuite.base.types import Array, DataLike, Mask, Point
from mlesuite.likelihood.distributions import ErrorDistribution
from mlesuite.likelihood.statistic import statistic
from mlesuite.likelihood.tracing import follow
from mlesuite.models.correlation.density import DISTRIBUTIONS, joint_log_density, pair_log_density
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


@dataclass(frozen=True)
class CovarianceRecursion(ms.Model):
    """Subclasses declare their parameters, and say which `coefficients` those make."""

    dist: Literal["normal", "t"] = field(default="normal", kw_only=True)
    likelihood: Literal["auto", "full", "composite"] = field(default="auto", kw_only=True)

    open_dim = "asset"
    levels = False
    most_misspecification = np.inf  # on real returns it grows with the number of assets, and foretells no rival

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
        return without_closed_days(ms.gather({"y": returns}, frames=("y",), missing="keep"))

    def example(self) -> tuple[DataLike, ...]:
        return (np.random.default_rng(0).normal(size=(60, 2)),)

    def is_composite(self, data: ms.Data) -> bool:
        is_wide = self.likelihood == "auto" and len(data.names) > min(MOST_JOINT_COLUMNS, len(data) - 1)
        return len(data.names) > 1 and (is_wide or self.likelihood == "composite")

    def check(self, data: ms.Data) -> None:
        """Duplicates and halts are named by the fit, and stop no other asset."""
        if not self.is_composite(data):
            require_count("rows * assets * assets", len(data) * len(data.names) ** 2)

    def scored(self, data: ms.Data) -> Mask:
        return ~np.isnan(data.y).all(axis=1)

    def inputs(self, data: ms.Data) -> dict[str, Array]:
        panel = panel_of(data)
        assets, kind = np.arange(len(data.names)), "pairs" if self.is_composite(data) else "triangle"
        cells = panel.pairs() if kind == "pairs" else np.array(np.tril_indices(len(assets)))
        unexplained = panel.unexplained(np.r_[assets, cells[0]], np.r_[assets, cells[1]])
        inputs: dict[str, Any] = {"y": panel.y, "seen": panel.seen.astype(float), "adjustment": panel.adjustment}
        return inputs | {"unexplained": unexplained, kind: np.ascontiguousarray(cells.T, np.int32)}

    # The model

    def graph(
        self,
        y: Variable,
        seen: Variable,
        unexplained: Variable,
        adjustment: Variable,
        triangle: Variable | None = None,
        pairs: Variable | None = None,
        largest_bad_news: Variable | None = None,
    ) -> ms.Outputs:
        """Each entry of Q is a recursion of its own. The full likelihood needs a `triangle` of them."""
        coefficients, shape = self.coefficients(self.declare(largest_bad_news)), self.errors.declare()
        table, cells = Table(y, seen, unexplained, adjustment), triangle if pairs is None else pairs
        assert cells is not None
        rows, columns = cells.T[0], cells.T[1]
        diagonal, q = table.diagonal().path(coefficients), table.entries(rows, columns).path(coefficients)
        if pairs is None:
            pm.Potential("returns", joint_log_density(self.is_correlation, q, diagonal, y, seen, *shape))
        else:
            pm.Potential("composite", self._composite(coefficients, shape, table, rows, columns))

        has_traded = pt.cumsum(seen, axis=0) > 0
        is_pair = has_traded[:, rows] * has_traded[:, columns] * pt.neq(rows, columns)
        correlations = q / pt.sqrt(diagonal[:, rows] * diagonal[:, columns])
        states = {"mean_correlation": (is_pair * correlations).sum(axis=1) / is_pair.sum(axis=1)}
        volatilities = pt.ones_like(y) if self.is_correlation else pt.sqrt(diagonal)
        return ms.Outputs(pt.zeros_like(y), y / volatilities, states, {"volatilities": volatilities})

    def _composite(
        self, coefficients: Coefficients, shape: Sequence[Variable], table: Table, first: Variable, second: Variable
    ) -> Variable:
        """The densities are summed within the recursion, which spares a dozen arrays by row and pair."""
        entries = [table.diagonal(first), table.diagonal(second), table.entries(first, second)]
        intercepts = [coefficients.intercept(each.target, each.mean_bad_news) for each in entries]

        def step(q: list[Variable], is_seen: Variable, *products: Variable) -> tuple[list, list]:
            news, bad_news = products[:3], products[3:]
            density = pair_log_density(self.is_correlation, q, news, *shape)
            return list(map(coefficients.step, q, intercepts, news, bad_news)), [(is_seen * density).sum()]

        is_seen = statistic(table.seen[:, first] * table.seen[:, second])
        products = [*(each.news for each in entries), *(each.bad_news for each in entries)]
        return follow(step, [each.target for each in entries], is_seen, *products)[0]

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
    """With a column for each asset, and then one for each cell of the likelihood."""

    adjustment: Variable

    def diagonal(self, assets: Variable | slice = slice(None)) -> Entries:
        y, unexplained = self.y[:, assets], self.unexplained[:, : self.y.shape[1]][:, assets]
        return _entries(y, y, self.seen[:, assets], unexplained, pt.diagonal(self.adjustment)[assets])

    def entries(self, rows: Variable, columns: Variable) -> Entries:
        seen, unexplained = self.seen[:, rows] * self.seen[:, columns], self.unexplained[:, self.y.shape[1] :]
        return _entries(self.y[:, rows], self.y[:, columns], seen, unexplained, self.adjustment[rows, columns])


def _entries(left: Variable, right: Variable, seen: Variable, unexplained: Variable, adjustment: Variable) -> Entries:
    products, bad_news = left * right, pt.minimum(left, 0.0) * pt.minimum(right, 0.0)
    target = (products * seen).sum(axis=0) / pt.maximum(seen.sum(axis=0), 1.0) + adjustment
    return Entries(*map(statistic, (products + unexplained, bad_news, target, bad_news.mean(axis=0))))
