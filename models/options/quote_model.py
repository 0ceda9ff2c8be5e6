"""What the models of option quotes share: independent normal errors in implied volatility."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Array, DataLike, Point
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.common.calibration import Calibration
from mlesuite.models.options import quotes
from mlesuite.models.options.junk import junk_quotes
from mlesuite.optimize.least_squares import Jacobian, least_squares
from mlesuite.optimize.search import DISTINCT

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NEAR_ENOUGH = 1e-3
"""Least squares hand over to the engine this near the minimum, in squared standard errors."""


class QuoteFit(ms.Fit):
    """A calibration. `fitted` holds the model's volatility for each quote."""

    if TYPE_CHECKING:

        @property
        def model(self) -> QuoteModel: ...

    def implied_vol(self, grid: object = None, se: bool = False) -> pd.Series | pd.DataFrame:
        """The model's volatilities on a frame of `maturity` and `strike`, by default the quotes' own.

        A history needs `date` too, and one smile needs no `maturity`. Forwards and rates that the grid lacks are
        interpolated from the quotes. The result is missing where a price is too near a limit to have a volatility.
        A column that would change nothing is refused, unless the quotes had it too.
        """
        return self._on_grid(grid, se, "implied_vol")

    def price(self, grid: object = None, se: bool = False) -> pd.Series | pd.DataFrame:
        """Prices on a grid as for `implied_vol`, discounted at `rate` if there is one.

        They are those of calls, or of puts where a column `type` says so.
        """
        return self._on_grid(grid, se, "price")

    @cached_property
    def data_warning(self) -> str:
        return junk_quotes(self)

    @property
    def quotes(self) -> pd.DataFrame:
        """The quotes, with the model's volatility `fitted`, the `error` of each, and its standardised `residual`."""
        fitted, frame = self.fitted.to_numpy(), quotes.as_frame(self.data)
        return frame.assign(fitted=fitted, error=self.data.y - fitted, residual=self.residuals.to_numpy())

    @property
    def rmse(self) -> float:
        """The root mean square of the errors in volatility, unweighted and as a decimal."""
        return float(np.sqrt(((self.data.y - self.fitted) ** 2).mean()))

    @property
    def optima(self) -> pd.DataFrame:
        """The distinct maxima that were found, best first, with the number of `starts` that reached each."""
        ends = self.starts.drop(columns="chosen").sort_values("loglik", ascending=False, kind="stable")
        ends = ends[ends["status"] != "not_converged"]
        group = (ends["loglik"].diff() < -DISTINCT).cumsum().rename("optimum")
        table = ends.groupby(group).first()
        table.insert(2, "starts", group.value_counts())
        return table

    def plot(self, date: object = None) -> Figure:
        """Each smile against its quotes, and the errors. For a history it is that of one date, by default the last."""
        from mlesuite.models.options import plots

        return plots.smiles(self, self.quotes, self.implied_vol, date)

    def _findings(self) -> list[str]:
        """The remarks on the calibration itself, which come straight after the fit statistics."""
        return [
            f"RMSE {100 * self.rmse:.3g} volatility points. The standard errors assume independent quote noise: where "
            "the model misses whole stretches of a smile, they are too small."
        ]

    def remarks(self) -> list[str]:
        lines = self._findings()
        if len(self.solutions) > 1 and len(heights := self.optima["loglik"]) > 1:
            lines.append(
                f"The starts found {len(heights)} distinct optima, the second {heights[0] - heights[1]:,.3f} lower "
                "in log-likelihood; `fit.optima` lists them."
            )
        first, *rest = super().remarks()
        return [first, *lines, *rest]

    def _on_grid(self, grid: object, se: bool, name: str) -> pd.Series | pd.DataFrame:
        data = self.data if grid is None else self.model.contracts(quotes.read_grid(grid, self.data))
        likelihood = Likelihood(self.model, data).refined(self.solution.x)
        side = quotes.sides(data) if name == "price" else 1
        intrinsic = np.maximum(side * (quotes.forwards(data) - data["strike"]), 0)

        def values(x: Array) -> Array:
            vol, value, *_ = likelihood.output(x, *self.model.priced)
            return (intrinsic + value) * quotes.discounts(data) if name == "price" else vol

        return self.delta(values, data.index) if se else pd.Series(values(self.solution.x), data.index, name=name)


@dataclass(frozen=True)
class QuoteModel(Calibration):
    """A model of implied volatilities. Its `graph` declares its parameters, then ends in `observe_quotes`."""

    fit_class: ClassVar[type[ms.Fit]] = QuoteFit
    priced: ClassVar[tuple[str, ...]] = ("implied_vol", "time_value")
    """Outputs that are compiled together."""

    def prepare(self, frame: DataLike) -> ms.Data:
        return self.contracts(quotes.read_quotes(frame))

    def contracts(self, data: ms.Data) -> ms.Data:
        """The data, once it is checked that the model can price every row."""
        raise NotImplementedError

    def check(self, data: ms.Data) -> None:
        """A flat smile is no fault."""

    def example(self) -> tuple[object, ...]:
        smile = {"maturity": 1.0, "strike": [0.9, 1.0, 1.1], "forward": 1.0, "implied_vol": [0.22, 0.2, 0.19]}
        return (smile | {"expiry": "2030-01-18"},)

    def observe_quotes(
        self, y: Variable, weight: Variable, vol: Variable, blur: Variable | int = 0, **extra: Variable
    ) -> ms.Outputs:
        """Quotes `y` around the model's `vol`. The pricer's own error, `blur`, adds to their noise.

        `extra` holds the `implied_vol` and the `time_value` that a grid gets, and as `linearised`, columns
        of `vol` and its slope in each parameter but the noise.
        """
        exact = "The quotes are fitted exactly: noise is at its floor, just above the error of the pricer."
        floor = self.least_noise * pt.exp(pt.log(weight).mean() / 2)  # `quotes.noise_unit`, in the graph
        scale = pt.sqrt(ms.parameter("noise", floor, at_lower=exact) ** 2 / weight + blur**2)
        pm.Normal("observed", vol, scale, observed=y)
        return ms.Outputs(vol, (y - vol) / scale, extra=extra)

    def presolve(self, likelihood: Likelihood, x: Array) -> Array:
        """Whatever the noise, the other parameters minimise the sum of squares."""
        data, grouped, bounds = likelihood.data, quotes.by_date(likelihood), likelihood.problem.bounds(x)
        row_scale, least_noise = np.sqrt(self._trust(data) * likelihood.scored / likelihood.nobs), bounds[0][-1]

        def linearised(x: Array) -> tuple[Array, Jacobian]:
            found = row_scale[:, None] * likelihood.output(x, "linearised", in_search=True)
            return row_scale * data.y - found[:, 0], grouped.by_entry(found[:, 1:])

        moving, usual = np.append(likelihood.free[:-1], False), likelihood.layout.pack(self.start(data))
        tolerance, floor = NEAR_ENOUGH / likelihood.nobs, (least_noise / 100) ** 2
        x, mean_square = least_squares(linearised, x, moving, bounds, usual, tolerance=tolerance, floor=floor)
        if likelihood.free[-1] and np.isfinite(mean_square):
            x[-1] = max(np.sqrt(mean_square), least_noise)
        return x

    def _trust(self, data: ms.Data) -> Array:
        """The weights of the squares: the quotes' own, less any that the pricer cannot honour in an exact fit."""
        floor = self.least_noise * quotes.noise_unit(data)
        return 1 / (1 / quotes.weights(data) + (self.inputs(data).get("blur", 0) / floor) ** 2)

    def placeholder_data(self, n: int | None, labels: Iterable[str], **given: Any) -> ms.Data:
        """The contracts are a frame `grid`, or its columns as keywords. Without them, `n` quotes are laid out."""
        frames = [given.pop(name) for name in ("grid", "quotes") if name in given]
        if unknown := given.keys() - {*quotes.CONTRACT, *quotes.OPTIONAL}:
            raise TypeError(f"`simulate` takes a `grid` of contracts, or its columns, and not `{unknown.pop()}`.")
        frames += [given] if given else []
        if len(frames) > 1 or (n is None and not frames):
            raise ms.DataError(
                "Give the contracts once, as a frame `grid` or as its columns, or else their number `n`."
            )
        data = self.contracts(quotes.read_grid(frames[0] if frames else self.default_grid(n or 0)))
        if n not in (None, len(data)):
            raise ms.DataError(f"`n` is {n}, and the grid has {len(data)} rows. Leave `n` out.")
        return data

    def default_grid(self, n: int) -> pd.DataFrame:
        raise NotImplementedError

    def draw(self, point: Point, data: ms.Data, rng: np.random.Generator) -> Array:
        likelihood = Likelihood(self, data)
        errors = point["noise"] / np.sqrt(quotes.weights(data)) * rng.standard_normal(len(data))
        return likelihood.output(point, "linearised")[:, 0] + errors

    def as_input(self, data: ms.Data) -> pd.DataFrame:
        return quotes.as_frame(data)
