"""What the models of option quotes share: independent errors in implied volatility."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from scipy.ndimage import median_filter

import mlesuite as ms
from mlesuite.base.options import require_option
from mlesuite.base.types import Array, DataLike, Figure, Point
from mlesuite.likelihood.distributions import StudentErrors
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.specification import Presolved
from mlesuite.models.common.calibration import Calibration
from mlesuite.models.options import greeks, noise, quotes
from mlesuite.models.options.junk import junk_quotes
from mlesuite.models.options.presolve import Presolver
from mlesuite.optimize.search import DISTINCT

NEIGHBOURS = 5  # quotes, of which two may be junk
LARGEST_FALL = 0.99  # of a volatility, by a simulated t error


class QuoteFit(ms.Fit):
    """A calibration. `fitted` holds the model's volatility for each quote."""

    if TYPE_CHECKING:

        @property
        def model(self) -> QuoteModel: ...

    def implied_vol(self, grid: object = None, se: bool = False) -> pd.Series | pd.DataFrame:
        """The model's implied volatilities, at any maturity and strike.

        Parameters
        ----------
        grid : DataFrame or dict, optional
            Contracts, with `maturity` in years and `strike`. By default, the quotes' own. A history needs `date` too,
            and one smile needs no `maturity`. Forwards and rates that the grid lacks are interpolated from the quotes.
            A column that would change nothing is refused, unless the quotes had it too.
        se : bool, default False
            Whether to add standard errors, by the delta method.

        Returns
        -------
        Series or DataFrame
            Annual volatilities as decimals, or with `se` the columns `estimate` and `se`. They are missing where a
            price is too near a limit to have a volatility.

        Examples
        --------
        >>> smile = {"maturity": 1.0, "strike": [80, 90, 100, 110, 120], "forward": 100}
        >>> fit = ms.models.SABR().fit(smile | {"implied_vol": [0.251, 0.222, 0.201, 0.189, 0.186]})
        >>> fit.implied_vol({"strike": [85, 105]}).round(2).tolist()
        [0.24, 0.19]
        """
        return self._on_grid(grid, se, "implied_vol")

    def price(self, grid: object = None, se: bool = False) -> pd.Series | pd.DataFrame:
        """The prices of European calls, or of puts where a column `type` says so.

        Parameters
        ----------
        grid : DataFrame or dict, optional
            Contracts, as for `implied_vol`. By default, the quotes' own.
        se : bool, default False
            Whether to add standard errors, by the delta method.

        Returns
        -------
        Series or DataFrame
            Prices for one unit of the underlying, in the strike's currency, and discounted at `rate` if there is one.
            With `se`, the columns `estimate` and `se`.

        Examples
        --------
        >>> smile = {"maturity": 1.0, "strike": [80, 90, 100, 110, 120], "forward": 100}
        >>> fit = ms.models.SABR().fit(smile | {"implied_vol": [0.251, 0.222, 0.201, 0.189, 0.186]})
        >>> fit.price({"strike": 110, "type": ["call", "put"]}).round().tolist()
        [4.0, 14.0]
        """
        return self._on_grid(grid, se, "price")

    def greeks(self, grid: object = None) -> pd.DataFrame:
        """The sensitivities of `price`, by differentiating the pricer with the parameters held.

        Parameters
        ----------
        grid : DataFrame or dict, optional
            Contracts as for `price`: calls, or puts where `type` says so. By default, the quotes' own.

        Returns
        -------
        DataFrame
            For one long option on one unit, in the strike's currency. `delta` and `gamma` are derivatives in the spot.
            `vega` is per unit of the initial volatility, `sqrt(v0)` or SABR's `alpha`: divide by 100 for a point.
            `theta` is per year that passes, with the spot, the rate and the dividend yield held.
            Quotes without a `spot` imply one: their forwards, extrapolated to a maturity of zero. With a single
            maturity that is the forward itself, as for an option on a future.

        Examples
        --------
        >>> smile = {"maturity": 1.0, "strike": [80, 90, 100, 110, 120], "forward": 100}
        >>> fit = ms.models.SABR().fit(smile | {"implied_vol": [0.251, 0.222, 0.201, 0.189, 0.186]})
        >>> fit.greeks({"strike": 100, "type": ["call", "put"]})["delta"].round(1).tolist()
        [0.6, -0.4]
        """
        data = self._grid(grid)
        return greeks.in_spot(self.model.forward_greeks(self.point, data), data, self.data)

    @cached_property
    def data_warning(self) -> str:
        return junk_quotes(self) if self.model.errors == "normal" else ""

    def warn(self, stacklevel: int = 3) -> Self:
        """Under t errors a bound of the noise's parameters is an ordinary outcome, which calls for no remedy.

        Among few quotes a noise on its floor is not: it may have collapsed.
        """
        labels = self.likelihood.labels
        on_bounds = {labels[number % len(labels)] for number in self.solution.active}
        ordinary = {"noise_nu", "noise"} if self.nobs >= 2 * self.k else {"noise_nu"}
        if self.model.errors == "t" and self.status == "boundary" and on_bounds <= ordinary:
            return self
        return super().warn(stacklevel + 1)

    @property
    def quotes(self) -> pd.DataFrame:
        """The quotes, with the model's volatility `fitted`, the `error` of each, and its standardised `residual`.

        Under t errors, `robust_weight` is the part of its weight that a quote kept, from 0 to 1, and `outlier` marks
        those that are missed by over five robust standard deviations.
        """
        fitted, frame = self.fitted.to_numpy(), quotes.as_frame(self.data)
        frame = frame.assign(fitted=fitted, error=self.data.y - fitted, residual=self.residuals.to_numpy())
        if self.model.errors == "normal":
            return frame
        weighted = (self.data.y - fitted) * np.sqrt(quotes.weights(self.data))
        return frame.assign(**noise.downweighting(weighted, self.point["noise"], self.point["noise_nu"]))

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
        """Draw each smile against its quotes, and the errors.

        Parameters
        ----------
        date : date or str, optional
            The date of a history to draw. By default, the last.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each maturity, in percent, and one of the errors, in volatility points.

        Examples
        --------
        >>> smile = {"maturity": 1.0, "strike": [80, 90, 100, 110, 120], "forward": 100}
        >>> fit = ms.models.SABR().fit(smile | {"implied_vol": [0.251, 0.222, 0.201, 0.189, 0.186]})
        >>> figure = fit.plot()
        """
        from mlesuite.models.options import plots

        return plots.smiles(self, self.quotes, self.implied_vol, date)

    def _findings(self) -> list[str]:
        """The remarks on the calibration itself, which come straight after the fit statistics."""
        lines = [
            f"RMSE {100 * self.rmse:.3g} volatility points. The standard errors assume independent quote noise: where "
            "the model misses whole stretches of a smile, they are too small."
        ]
        if self.model.errors == "t" and (table := self.quotes)["outlier"].any():
            errors, is_outlier = table["error"].to_numpy(), table["outlier"].to_numpy()
            worst, rest = abs(np.where(is_outlier, errors, 0)).argmax(), np.sqrt(np.nanmean(errors[~is_outlier] ** 2))
            lines.append(
                f"Outliers, which carry next to no weight: {is_outlier.sum():,} of the {len(table):,} quotes, the "
                f"worst at {self.data.where(worst)}. Without them the RMSE is {100 * rest:.3g} volatility points. "
                "`fit.quotes` marks them."
            )
        return lines

    def remarks(self) -> list[str]:
        lines = self._findings()
        if len(self.solutions) > 1 and len(heights := self.optima["loglik"]) > 1:
            lines.append(
                f"The starts found {len(heights)} distinct optima, the second {heights[0] - heights[1]:,.3f} lower "
                "in log-likelihood; `fit.optima` lists them."
            )
        first, *rest = super().remarks()
        return [first, *lines, *rest]

    def _grid(self, grid: object) -> ms.Data:
        return self.data if grid is None else self.model.contracts(quotes.read_grid(grid, self.data))

    def _on_grid(self, grid: object, se: bool, name: str) -> pd.Series | pd.DataFrame:
        data = self._grid(grid)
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

    errors: Literal["normal", "t"] = field(default="normal", kw_only=True)

    fit_class: ClassVar[type[ms.Fit]] = QuoteFit
    priced: ClassVar[tuple[str, ...]] = ("implied_vol", "time_value")
    """Outputs that are compiled together."""

    def __post_init__(self) -> None:
        require_option("errors", self.errors, ("normal", "t"))

    def prepare(self, frame: DataLike) -> ms.Data:
        """Gather the quotes.

        Parameters
        ----------
        frame : pandas.DataFrame or table-like
            A row for each quote, with `maturity` in years, `strike`, `implied_vol` as a decimal, and its `forward`, or
            else `spot` and `rate` with any `dividend` yield. `weight` multiplies a quote's precision.
        """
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
        of `vol` and its slope in each parameter of the curve.
        """
        nu = noise.declare_nu(y.size, self.curve_size()) if self.errors == "t" else None
        exact = "The quotes are fitted exactly: noise is at its floor, just above the error of the pricer."
        if nu is not None:
            exact = exact.replace("The quotes are", "All quotes but any outliers are")
        floor = self.least_noise * pt.exp(pt.log(weight).mean() / 2)  # `quotes.noise_unit`, in the graph
        square = ms.parameter("noise", floor, at_lower=exact) ** 2 / weight + blur**2
        if nu is None:
            pm.Normal("observed", vol, pt.sqrt(square), observed=y)
        else:
            StudentErrors().observe(y, vol, square, nu)
        return ms.Outputs(vol, (y - vol) / pt.sqrt(square), extra=extra)

    def curve_size(self) -> Variable:
        """The number of entries of the parameters that the graph has declared so far."""
        model = pm.modelcontext(None)
        sizes = [model.dim_lengths[self.open_dim] if rv.ndim else 1 for rv in model.free_RVs]
        return pt.as_tensor(sum(sizes))

    def noise_equation(self, mean: str) -> str:
        distribution = "StudentT(noise_nu, " if self.errors == "t" else "Normal("
        return f"implied_vol ~ {distribution}{mean}, noise / sqrt(weight))"

    def noise_start(self, data: ms.Data, vol_error: float) -> Point:
        tails = {"noise_nu": noise.FIRST_NU} if self.errors == "t" else {}
        return tails | {"noise": vol_error * quotes.noise_unit(data)}

    def start_vols(self, data: ms.Data) -> Array:
        """The volatilities that a start is read from. Under t errors, each is the median of those around it."""
        if self.errors == "normal":
            return data.y
        order = np.lexsort((data["strike"], data["maturity"], quotes.date_codes(data)))
        vols = np.empty(len(data))
        vols[order] = median_filter(data.y[order], NEIGHBOURS, mode="mirror")
        return vols

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        return {"noise_nu": StudentErrors().priors()["nu"]} if self.errors == "t" else {}

    def presolve(self, likelihood: Likelihood, x: Array) -> Presolved:
        return Presolver(likelihood, self._resolvable_weights(likelihood.data))(x)

    def forward_greeks(self, point: Point, data: ms.Data) -> Array:
        """A row for each contract, with the columns of `greeks.of_forward`."""
        raise NotImplementedError

    def _resolvable_weights(self, data: ms.Data) -> Array:
        """The weights of the squares: the quotes' own, less any that the pricer cannot honour in an exact fit."""
        floor = self.least_noise * quotes.noise_unit(data)
        return 1 / (1 / quotes.weights(data) + (self.inputs(data).get("blur", 0) / floor) ** 2)

    def placeholder_data(self, n: int | None, labels: Iterable[str], grid: DataLike = None, **columns: Any) -> ms.Data:
        """Contracts to simulate. Where none are given, `n` of them are laid out.

        Parameters
        ----------
        grid : pandas.DataFrame or table-like, optional
            The contracts, with the columns of the quotes but `implied_vol`.
        **columns : array_like
            The same columns as keywords, in place of `grid`.
        """
        frames = [frame for frame in (grid, columns.pop("quotes", None)) if frame is not None]
        if unknown := columns.keys() - {*quotes.CONTRACT, *quotes.OPTIONAL}:
            raise TypeError(f"`simulate` takes a `grid` of contracts, or its columns, and not `{unknown.pop()}`.")
        frames += [columns] if columns else []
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
        vols, scales = likelihood.output(point, "linearised")[:, 0], point["noise"] / np.sqrt(quotes.weights(data))
        if self.errors == "normal":
            return vols + scales * rng.standard_normal(len(data))
        # A t has tails that no volatility could have, so an error is at most the volatility, and less downwards.
        return vols + (scales * rng.standard_t(point["noise_nu"], len(data))).clip(-LARGEST_FALL * vols, vols)

    def as_input(self, data: ms.Data) -> pd.DataFrame:
        return quotes.as_frame(data)
