"""What the volatility models share: a mean, a variance equation and a distribution, joined in one graph."""

from collections.abc import Iterator
from itertools import islice
from typing import ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.checks import require_independent, require_rows, require_variation
from mlesuite.base.options import require_count, require_option
from mlesuite.base.types import TINY, Array, Coords, DataLike, Mask, Numeric, Point
from mlesuite.base.units import require_no_prices, require_returns
from mlesuite.likelihood.distributions import ErrorDistribution
from mlesuite.models.common.ties import WILD_NU, spike_on_ties
from mlesuite.models.volatility import stale
from mlesuite.models.volatility.arma import Mean
from mlesuite.models.volatility.exogenous import declare_slopes, exogenous_term
from mlesuite.models.volatility.fit import VolatilityFit
from mlesuite.models.volatility.innovations import DISTRIBUTIONS
from mlesuite.models.volatility.lags import Ahead
from mlesuite.models.volatility.premium import runaway
from mlesuite.models.volatility.variance import VarianceEquation

ROWS_PER_PARAMETER = 50
OUTLIER = 50
"""A squared shock of this many times the mean, and a tenth of the sum, can make a maximum of its own."""


class Volatility(VarianceEquation, ms.Model):
    """Returns with a conditional variance. A subclass writes its equation, and has these options among its fields."""

    mean: str
    ar: int
    ma: int

    fit_class = VolatilityFit

    variance_order: ClassVar[tuple[str, ...]]
    """The parameters of the variance equation. If `phi` is among them, the AR terms are called `ar`."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        of_mean = "mu", "risk_premium", _ar_name(cls.variance_order), "theta", "slope"
        cls.order = (*of_mean, *cls.variance_order, "variance_slope", "nu", "skew")

    def __post_init__(self) -> None:
        for name in "ar", "ma":
            require_count(name, getattr(self, name), 0)
        require_option("mean", self.mean, ("constant", "zero"))
        require_option("dist", self.dist, DISTRIBUTIONS)
        require_option("in_mean", self.in_mean, (None, "volatility", "variance"))

    @property
    def variance_lags(self) -> int:
        """How many rows the variance equation adds to the fewest that can be fitted."""
        return len(self.variance_order) - 1

    @property
    def distribution(self) -> ErrorDistribution:
        return DISTRIBUTIONS[self.dist]

    @property
    def arma(self) -> Mean:
        return Mean(self.mean == "constant", self.ar, self.ma, self.in_mean, _ar_name(self.variance_order))

    def equations(self) -> list[str]:
        return [
            f"{self.arma.equation()},  e(t) = sqrt(h(t)) z(t)",
            f"z(t) ~ {self.dist}, of unit variance",
            self.variance_equation(),
        ]

    # The data

    def prepare(self, returns: DataLike, X: DataLike = None, variance_x: DataLike = None) -> ms.Data:
        """Join the returns and any regressors.

        Parameters
        ----------
        returns : array_like
            One series of returns, in any units, such as percent or decimals. A missing value inside the sample is
            refused.
        X : array_like, optional
            Regressors of the mean, a column each, whose coefficients are `slope[column]`. A row acts on its own date.
        variance_x : array_like, optional
            Regressors of the variance equation, whose coefficients are `variance_slope[column]`. A row acts on its own
            date, so lag whatever was not known the day before. They must not be negative, unless the equation is in
            logs.
        """
        data = ms.gather({"y": returns, "X": X, "variance_x": variance_x}, frames=("X", "variance_x"), missing="refuse")
        require_rows(data, self.ar + 1)
        if variance_x is not None:
            self.check_exogenous(data)
        return data

    def check(self, data: ms.Data) -> None:
        require_rows(data, 8 + self.variance_lags + 2 * self.ar + self.ma)
        require_variation(data)
        if "X" in data:
            columns = np.column_stack([data["X"], data.y])[self.ar :]
            require_independent(columns, data.columns["X"] + data.names, centre=self.mean == "constant")
        if "variance_x" in data:
            require_independent(data["variance_x"][self.ar :], data.columns["variance_x"])

    def check_units(self, data: ms.Data) -> None:
        require_returns(data)
        require_no_prices(data, "X")

    def inputs(self, data: ms.Data) -> dict[str, Array]:
        if "variance_x" not in data or self.signed:
            return data.arrays
        return data.arrays | {"largest": data["variance_x"].max(axis=0, keepdims=True).clip(TINY)}

    def coords(self, data: ms.Data) -> Coords:
        orders = {"ar_lag": self.ar, "ma_lag": self.ma}
        regressors = {"regressor": "X", "variance_regressor": "variance_x"}
        lags = {dim: tuple(range(1, order + 1)) for dim, order in orders.items() if order}
        return lags | {dim: data.columns[name] for dim, name in regressors.items() if name in data}

    def scored(self, data: ms.Data) -> Mask:
        scored = super().scored(data)
        scored[: self.ar] = False
        return scored

    # The model

    def graph(
        self,
        y: Variable,
        X: Variable | None = None,
        variance_x: Variable | None = None,
        largest: Variable | None = None,
    ) -> ms.Outputs:
        arma, shape = self.arma, self.distribution.declare()
        coefficients, declared = arma.declare(X is not None), self.declare(shape)
        values, rows = declared.values, {}
        if X is not None:
            rows["regression"] = (X[self.ar :] * coefficients["slope"]).sum(axis=1)
        if variance_x is not None and self.signed:
            slopes = ms.parameter("variance_slope", dims="variance_regressor")
            rows["exogenous"] = (variance_x[self.ar :] * slopes).sum(axis=1)
        elif variance_x is not None:
            slopes = declare_slopes(values["omega"], largest)
            rows["exogenous"] = exogenous_term(values["omega"], slopes, variance_x[self.ar :])

        def moments(state: Ahead, regression: Numeric = 0.0, exogenous: Numeric = 0.0) -> tuple[Variable, ...]:
            level = state[arma.lags] + exogenous
            variance = self.variance(level, values)
            return arma.mean(coefficients, state[: arma.lags], regression, variance), variance, level

        def distribution(state: Ahead, **row: Variable) -> Variable:
            mean, variance, _ = moments(state, **row)
            return self.distribution.dist(mean, variance, *shape)

        def update(state: Ahead, y: Variable, **row: Variable) -> Ahead:
            mean, _, level = moments(state, **row)
            of_mean = arma.next_state(coefficients, list(state[: arma.lags]), y, y - mean)
            return of_mean + self.next_state(values, list(state[arma.lags :]), level, y - mean)

        observed, first = y[self.ar :] if self.ar else y, arma.first_state(coefficients, y)
        shocks = arma.shocks(coefficients, first, observed, rows.get("regression"))
        states = ms.process(
            distribution, update, initial=first + self.first_state(declared, shocks), observed=observed, **rows
        )
        mean, variance, level = moments(states, **rows)
        volatility = pt.sqrt(variance)

        typical = pt.mean(rows.get("exogenous", 0.0))
        self.derive(declared, typical)
        news_impact = self.news_impact(declared, pt.dscalar("variance"), typical, pt.dvector("shocks"))
        extra = {"mean_impact": declared.mean_impact, "news_impact": news_impact}
        shown = {"volatility": volatility} | self.components(list(states[arma.lags :]), level)
        return ms.Outputs(pt.zeros_like(observed) + mean, (observed - mean) / volatility, shown, extra)

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        return self.distribution.priors()

    # The search

    def start(self, data: ms.Data) -> Point:
        return next(self._starts(data))

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        if self.ar and self.ma:
            yield from (self.arma.along_ridge(self.start(data), root) for root in (0.9, -0.9, 0.99, -0.99))
        yield from islice(self._starts(data), 1, None)

    def _starts(self, data: ms.Data) -> Iterator[Point]:
        point, shocks = self.arma.start(data)
        point |= self.distribution.start() | {"variance_slope": 0.0, "risk_premium": 0.0}
        return (point | guess for guess in self.guesses(shocks))

    def may_have_local_optima(self, point: Point, se: Point, data: ms.Data) -> bool:
        """Rival maxima come with little evidence, and with one shock that outweighs the rest."""
        few_rows = len(data) < ROWS_PER_PARAMETER * sum(value.size for value in point.values())
        if few_rows or self.tail_index(point) < WILD_NU or self.is_weakly_determined(point, se, data):
            return True
        squares = (data.y - data.y.sum() / len(data)) ** 2
        return bool(squares.max() > max(OUTLIER / len(data), 0.1) * squares.sum()) or self.arma.cancels(point, data)

    def diagnose(self, point: Point, data: ms.Data) -> ms.Diagnosis | None:
        if reason := stale.collapse(self, point, data):
            return ms.Diagnosis("unbounded", reason)
        return (
            spike_on_ties(self.tail_index(point), data)
            or self.unidentified(point)
            or runaway(self, self.in_mean, point, data)
        )


def _ar_name(taken: tuple[str, ...]) -> str:
    return "ar" if "phi" in taken else "phi"
