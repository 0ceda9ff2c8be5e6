"""What the GARCH family shares: a mean, a variance equation and a distribution, joined in one graph."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.checks import require_independent, require_rows, require_variation
from mlesuite.base.options import require_count, require_option
from mlesuite.base.types import TINY, Array, Coords, DataLike, Mask, Numeric, Point
from mlesuite.base.units import require_no_prices, require_returns
from mlesuite.likelihood.distributions import ErrorDistribution, robust_scale
from mlesuite.models.common.ties import WILD_NU, spike_on_ties
from mlesuite.models.volatility import stale
from mlesuite.models.volatility.arma import Mean
from mlesuite.models.volatility.exogenous import declare_slopes, exogenous_term
from mlesuite.models.volatility.fit import VolatilityFit
from mlesuite.models.volatility.innovations import DISTRIBUTIONS
from mlesuite.models.volatility.lags import Ahead
from mlesuite.models.volatility.variance import VarianceEquation

OTHER_STARTS = (
    (0.9, 0.0, 0.0),
    (0.0, 0.999, 0.0),
    (0.05, 0.6, -0.7),
    (0.01, 0.985, 0.0),
    (0.05, 0.0, 0.0),
    (0.6, 0.3, 0.0),
    (0.02, 0.93, 0.9),
)
"""The `alpha`, `beta` and `tilt` of each."""

ROWS_PER_PARAMETER = 50
OUTLIER = 50
"""A squared shock of this many times the mean, and a tenth of the sum, can make a maximum of its own."""


@dataclass(frozen=True)
class Volatility(VarianceEquation, ms.Model):
    """Returns whose variance follows `p` past shocks and `q` past variances. Subclasses write that equation."""

    p: int = 1
    q: int = 1
    mean: Literal["constant", "zero"] = "constant"
    ar: int = 0
    ma: int = 0
    dist: Literal["normal", "t", "skewt", "ged"] = "normal"
    stationary: bool = True

    fit_class = VolatilityFit
    order = ("mu", "phi", "theta", "slope", "omega", "alpha", "gamma", "beta", "delta", "variance_slope", "nu", "skew")

    def __post_init__(self) -> None:
        require_count("p", self.p)
        for name in "q", "ar", "ma":
            require_count(name, getattr(self, name), 0)
        require_option("mean", self.mean, ("constant", "zero"))
        require_option("dist", self.dist, DISTRIBUTIONS)
        require_option("stationary", self.stationary, (True, False))

    @property
    def distribution(self) -> ErrorDistribution:
        return DISTRIBUTIONS[self.dist]

    @property
    def arma(self) -> Mean:
        return Mean(self.mean == "constant", self.ar, self.ma)

    def equations(self) -> list[str]:
        return [
            f"{self.arma.equation()},  e(t) = sqrt(h(t)) z(t)",
            f"z(t) ~ {self.dist}, of unit variance",
            self.variance_equation(),
        ]

    # The data

    def prepare(self, returns: DataLike, X: DataLike = None, variance_x: DataLike = None) -> ms.Data:
        data = ms.gather({"y": returns, "X": X, "variance_x": variance_x}, frames=("X", "variance_x"), missing="refuse")
        require_rows(data, self.ar + 1)
        if variance_x is not None:
            self.check_exogenous(data)
        return data

    def check(self, data: ms.Data) -> None:
        require_rows(data, 8 + self.p + self.q + 2 * self.ar + self.ma)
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
        orders = {"shock_lag": self.p, "variance_lag": self.q, "ar_lag": self.ar, "ma_lag": self.ma}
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

        def mean_and_level(
            state: Ahead, regression: Numeric = 0.0, exogenous: Numeric = 0.0
        ) -> tuple[Variable, Variable]:
            mean = arma.mean(coefficients, state[: arma.lags], regression)
            return mean, state[arma.lags] + exogenous

        def distribution(state: Ahead, **row: Variable) -> Variable:
            mean, level = mean_and_level(state, **row)
            return self.distribution.dist(mean, self.variance(level, values), *shape)

        def update(state: Ahead, y: Variable, **row: Variable) -> Ahead:
            mean, level = mean_and_level(state, **row)
            of_mean = arma.next_state(coefficients, list(state[: arma.lags]), y, y - mean)
            return of_mean + self.next_state(values, list(state[arma.lags :]), level, y - mean)

        observed, first = y[self.ar :] if self.ar else y, arma.first_state(coefficients, y)
        shocks = arma.shocks(coefficients, first, observed, rows.get("regression"))
        states = ms.process(
            distribution, update, initial=first + self.first_state(values, shocks), observed=observed, **rows
        )
        mean, level = mean_and_level(states, **rows)
        volatility = pt.sqrt(self.variance(level, values))

        typical = pt.mean(rows.get("exogenous", 0.0))
        self.derive(declared, typical)
        news_impact = self.news_impact(declared, pt.dscalar("variance"), typical, pt.dvector("shocks"))
        extra = {"mean_impact": declared.mean_impact, "news_impact": news_impact}
        return ms.Outputs(
            pt.zeros_like(observed) + mean, (observed - mean) / volatility, {"volatility": volatility}, extra
        )

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        return self.distribution.priors()

    # The search

    def start(self, data: ms.Data) -> Point:
        return self._start(data, 0.1, 0.88, 0.5)

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        if self.ar and self.ma:
            yield from (self.arma.along_ridge(self.start(data), root) for root in (0.9, -0.9, 0.99, -0.99))
        yield from (self._start(data, *numbers) for numbers in OTHER_STARTS)
        yield self._start(data, 0.9, 0.0, 0.0, robust=True)

    def _start(self, data: ms.Data, alpha: float, beta: float, tilt: float, robust: bool = False) -> Point:
        """A `robust` start has the omega of the ordinary shocks, and leaves outliers to alpha."""
        point, shocks = self.arma.start(data)
        variance = robust_scale(shocks) ** 2 / (1 - alpha - beta) if robust else float(shocks @ shocks) / len(shocks)
        guess = self.guess(variance, alpha, beta if self.q else 0.0, tilt)
        guess["beta"] /= max(self.q, 1)
        return point | guess | self.distribution.start() | {"variance_slope": 0.0}

    def may_have_local_optima(self, point: Point, se: Point, data: ms.Data) -> bool:
        """Rival maxima come with little evidence for alpha or for beta, and with one shock that outweighs the rest."""

        def within(count: float, *names: str) -> bool:
            return all((abs(point[name]) <= count * se[name]).all() for name in names)

        few_rows = len(data) < ROWS_PER_PARAMETER * sum(value.size for value in point.values())
        if few_rows or within(2 if self.p == 1 else 3, *self.reactions) or (self.q and within(2, "beta")):
            return True
        if self._tail_index(point) < WILD_NU:
            return True
        squares = (data.y - data.y.sum() / len(data)) ** 2
        if within(3.5, *self.reactions):  # a long memory may have been fitted to what is a short one
            likeness = [squares[lag:] @ squares[:-lag] / squares[lag:].sum() - squares.mean() for lag in range(1, 6)]
            if likeness[0] > 2 * np.mean(likeness[1:]):
                return True
        return bool(squares.max() > max(OUTLIER / len(data), 0.1) * squares.sum()) or self.arma.cancels(point, data)

    def _tail_index(self, point: Point) -> float:
        """The order from which the distribution's moments are infinite. The GED's `nu` is no such thing."""
        return point["nu"] if self.dist in ("t", "skewt") else np.inf

    def diagnose(self, point: Point, data: ms.Data) -> ms.Diagnosis | None:
        if reason := stale.collapse(self, point, data):
            return ms.Diagnosis("unbounded", reason)
        if ties := spike_on_ties(self._tail_index(point), data):
            return ties
        if self.q and not any(point[name].any() for name in (*self.reactions, "variance_slope") if name in point):
            names = " and ".join(self.reactions)
            return ms.Diagnosis(
                "not_identified",
                f"{names} {'are' if self.reactions[1:] else 'is'} zero, so shocks do not move the variance, and beta "
                "means nothing without alpha. There is no sign of volatility clustering: use `Normal` or `StudentT`.",
                ("omega", "beta"),
            )
        return None
