"""What the rate models share: their data, and the curves that their fit gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph import Variable
from scipy.special import ndtri
from xarray import DataTree

import mlesuite as ms
from mlesuite.base.checks import require_scored, require_variation
from mlesuite.base.clock import with_times
from mlesuite.base.options import require_count, require_product, require_years
from mlesuite.base.tables import is_table
from mlesuite.base.types import Array, DataLike, Figure, Point
from mlesuite.base.units import require_decimal_rates, require_time_step
from mlesuite.forecast.draws import credible_level, posterior_vectors, stratified_uniforms, summary
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.forecast.tables import listed, origin_of, risk
from mlesuite.models.rates.cash_flows import read_cash_flows
from mlesuite.models.rates.maturities import MATURITIES, maturities_of, requested, require_years_in, tau_of
from mlesuite.models.rates.misfit import allowing_for_misfit, shows_misfit
from mlesuite.models.rates.repricing import CurveMap, Repriced, present_value, simulated_curves
from mlesuite.models.state_space import kalman
from mlesuite.models.state_space.filtered import FilteredFit
from mlesuite.models.state_space.forecasts import KalmanForecaster

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
PLOTTED_PATHS, PLOTTED_HORIZONS = 4000, 30  # the horizons are closest at first, where a fan widens fastest

MISFIT = (
    "The curves do not move as the model's independent noise would have them, so forecasts, paths and risk start "
    "from the last curve, and their shocks are as large as the data's."
)

FEW_QUOTES = 10  # a maturity that has just been introduced need not have moved yet

EXACT_FIT = 1e-7  # of the largest yield. The filter works in variances, so it keeps only half the digits


class RatesFit(FilteredFit):
    """The fit of a rate model, with its curves, their fans, and the risk of cash flows."""

    @staticmethod
    def predictive_distribution(origin: Origin, x: Array) -> PredictiveDistribution:
        model = origin.past.model
        assert isinstance(model, RateModel)
        return allowing_for_misfit(model.forecaster(origin, x), model.dt)

    @property
    def model(self) -> RateModel:
        return cast(RateModel, super().model)

    @property
    def fitted(self) -> pd.Series | pd.DataFrame:
        """Each row's mean given the earlier rows. Missing on a first row that the model takes as given."""
        fitted = super().fitted
        fitted.iloc[: self.model.scored(self.data).argmax()] = np.nan
        return fitted

    @property
    def fitted_curves(self) -> pd.DataFrame:
        """A panel's yields less their noise, given every row. `fitted` has them given the earlier rows alone."""
        if self.data.y.ndim == 1:
            raise ValueError("This fit is to one series. `zero_curve` gives the curve that it implies.")
        (design, intercept), (state, _) = self.output("design", "obs_intercept"), self._states["smoothed"]
        curves = intercept + (design * state[:, None]).sum(axis=-1)
        return pd.DataFrame(self.by_row(curves[self.model.scored(self.data).argmax() :], "fitted"))

    def zero_curve(
        self,
        maturities: Any = None,
        rate: float | None = None,
        se: bool = False,
        *,
        post: DataTree | None = None,
        level: float | None = None,
    ) -> pd.Series | pd.DataFrame:
        """Continuously compounded zero yields on the last date, or where the short rate is `rate`.

        A fit to one series prices with no risk premium.

        Parameters
        ----------
        maturities : list, optional
            Years, or labels such as "3M". By default a panel's own columns.
        rate : float, optional
            A short rate in decimals, for Vasicek and CIR.
        se : bool
            Whether to give standard errors, which cover the parameters and a panel's filtered state.
        post : DataTree, optional
            A posterior, under which each row is as `derive` gives it.
        level : float, optional
            The probability of the posterior's intervals, by default 0.9.

        Returns
        -------
        Series or DataFrame
            Annual yields in decimals, by maturity. With `se` or `post`, a table with `estimate` and `se`.

        Examples
        --------
        >>> model = ms.models.Vasicek(dt=1 / 12)
        >>> truth = {"kappa": 0.3, "theta": 0.04, "sigma": 0.01}
        >>> fit = model.fit(model.simulate(truth, 120, seed=1), fixed=truth).apply([0.031, 0.029, 0.030])
        >>> fit.zero_curve(["1Y", "10Y"]).round(4).to_dict()
        {'1Y': 0.0313, '10Y': 0.0365}
        """
        return self._curve("yield", lambda tau, yields: yields, maturities, rate, 1.0, se, post, level)

    def discount(
        self,
        maturities: Any = None,
        rate: float | None = None,
        se: bool = False,
        *,
        post: DataTree | None = None,
        level: float | None = None,
    ) -> pd.Series | pd.DataFrame:
        """The prices of zero-coupon bonds that pay one.

        Parameters
        ----------
        maturities, rate, se, post, level
            As for `zero_curve`.

        Returns
        -------
        Series or DataFrame
            Discount factors by maturity. With `se` or `post`, a table with `estimate` and `se`.

        Examples
        --------
        >>> model = ms.models.Vasicek(dt=1 / 12)
        >>> truth = {"kappa": 0.3, "theta": 0.04, "sigma": 0.01}
        >>> fit = model.fit(model.simulate(truth, 120, seed=1), fixed=truth).apply([0.031, 0.029, 0.030])
        >>> fit.discount([1, 10]).round(3).to_dict()
        {1: 0.969, 10: 0.694}
        """
        return self._curve("discount", _price, maturities, rate, 1.0, se, post, level)

    def survival(
        self,
        maturities: Any = None,
        recovery: float = 0.4,
        rate: float | None = None,
        se: bool = False,
        *,
        post: DataTree | None = None,
        level: float | None = None,
    ) -> pd.Series | pd.DataFrame:
        """Risk-neutral chances of no default, where the data are spreads: the intensity times `1 - recovery`.

        Parameters
        ----------
        recovery : float
            The share of the face value that a default leaves, from 0 up to 1.
        maturities, rate, se, post, level
            As for `zero_curve`.

        Returns
        -------
        Series or DataFrame
            Probabilities by maturity. With `se` or `post`, a table with `estimate` and `se`.

        Examples
        --------
        >>> model = ms.models.Vasicek(dt=1 / 12)
        >>> truth = {"kappa": 0.3, "theta": 0.04, "sigma": 0.01}
        >>> fit = model.fit(model.simulate(truth, 120, seed=1), fixed=truth).apply([0.031, 0.029, 0.030])
        >>> fit.survival([1, 10], recovery=0.4).round(2).to_dict()
        {1: 0.95, 10: 0.55}
        """
        if not 0 <= recovery < 1:
            raise ValueError(f"`recovery` is a share from 0 up to 1, such as 0.4, not {recovery!r}.")
        return self._curve("survival", _price, maturities, rate, 1 / (1 - recovery), se, post, level)

    def fan(
        self,
        horizon: int | Sequence[int],
        maturities: Any = None,
        quantiles: Sequence[float] = QUANTILES,
        count: int = 10_000,
        seed: int | None = 0,
        *,
        post: DataTree | None = None,
    ) -> pd.DataFrame:
        """Quantiles of the zero curve some periods ahead, on the model's `paths`.

        Parameters
        ----------
        horizon : int or list of int
            The periods of `dt` after the last row.
        maturities : list, optional
            Years from the horizon, or labels such as "3M". By default a panel's own columns.
        quantiles : list of float
            Probabilities between 0 and 1.
        count, seed : int
            The number of paths, and their seed.
        post : DataTree, optional
            A posterior, whose draws of the parameters then share the paths.

        Returns
        -------
        DataFrame
            Zero yields in decimals, with a column for each quantile, and a row for each maturity or for a list of
            horizons each `(horizon, maturity)`.

        Examples
        --------
        >>> model = ms.models.Vasicek(dt=1 / 12)
        >>> truth = {"kappa": 0.3, "theta": 0.04, "sigma": 0.01}
        >>> fit = model.fit(model.simulate(truth, 120, seed=1), fixed=truth).apply([0.031, 0.029, 0.030])
        >>> fit.fan(12, ["1Y"], [0.05, 0.95]).round(2).loc["1Y"].to_dict()
        {0.05: 0.02, 0.95: 0.05}
        """
        index, tau = self._maturities(maturities)
        periods, probabilities = listed("horizon", horizon), np.ravel(quantiles)
        are_numbers = probabilities.dtype.kind == "f" and len(probabilities) > 0
        if not (are_numbers and ((probabilities > 0) & (probabilities < 1)).all()):
            raise ValueError(f"`quantiles` are probabilities between 0 and 1, such as [0.05, 0.95], not {quantiles!r}.")
        for each in periods:
            require_product(count=count, horizon=each)
        require_count("count * horizon", count * max(max(periods) * len(self.data.names), len(periods) * len(tau)))
        vectors = [self.solution.x] if post is None else list(posterior_vectors(self, post))
        curves = simulated_curves(
            self._forecaster(), origin_of(self, max(periods), {}), vectors, tau, periods, count, seed
        )
        rows = (
            pd.MultiIndex.from_product([periods, index], names=["horizon", "maturity"]) if np.ndim(horizon) else index
        )
        table = np.quantile(curves, probabilities, axis=0).reshape(len(probabilities), -1).T
        return pd.DataFrame(table, rows, pd.Index(probabilities, name="quantile"))

    def plot_fan(self, horizon: int, maturities: Any = None, *, post: DataTree | None = None) -> Figure:
        """The fan of curves `horizon` periods ahead, and that of the shortest and the longest yield until then.

        Parameters
        ----------
        horizon, maturities, post
            As for `fan`, with one horizon.

        Returns
        -------
        Figure
            The median, and the central 50% and 90% of the paths.

        Examples
        --------
        >>> model = ms.models.Vasicek(dt=1 / 12)
        >>> truth = {"kappa": 0.3, "theta": 0.04, "sigma": 0.01}
        >>> fit = model.fit(model.simulate(truth, 120, seed=1), fixed=truth).apply([0.031, 0.029, 0.030])
        >>> len(fit.plot_fan(12).axes)
        3
        """
        from mlesuite.models.rates import plots

        require_count("horizon", horizon)
        periods = np.unique((horizon * np.linspace(0, 1, PLOTTED_HORIZONS) ** 2).round().clip(1)).astype(int).tolist()
        fan, (_, tau) = self.fan(periods, maturities, count=PLOTTED_PATHS, post=post), self._maturities(maturities)
        history = CurveMap.at(tau, self.likelihood, self.solution.x)
        return plots.fan(self, fan, tau, history)

    def cash_flow_risk(
        self,
        cash_flows: Mapping[Any, float] | pd.Series,
        level: float | Sequence[float] = 0.99,
        horizon: int | Sequence[int] = 1,
        seed: int = 0,
        *,
        method: str = "model",
        post: DataTree | None = None,
    ) -> Any:
        """Value at risk and expected shortfall of fixed cash flows, repriced in full on each simulated curve.

        The loss is the value today less the value at the horizon. By then every flow is nearer by the horizon, and
        those that fell due are held as cash, without interest.

        Parameters
        ----------
        cash_flows : dict or Series
            Amounts that are received, or if negative paid, by time: years from the last row, labels such as "18M",
            or dates (Actual/365). Dates up to that of the last row are left out.
        level, horizon, seed, method, post
            As for `risk`. The horizon is in periods of `dt`.

        Returns
        -------
        Series or DataFrame
            `var` and `es` as positive losses in the currency of the amounts, laid out as by `risk`.
            `attrs["value"]` is the present value on the last curve.

        Examples
        --------
        >>> model = ms.models.Vasicek(dt=1 / 12)
        >>> truth = {"kappa": 0.3, "theta": 0.04, "sigma": 0.01}
        >>> fit = model.fit(model.simulate(truth, 120, seed=1), fixed=truth).apply([0.031, 0.029, 0.030])
        >>> risk = fit.cash_flow_risk({"1Y": 4, "2Y": 104}, level=0.99)
        >>> print(round(risk.attrs["value"], 1), round(risk["var"], 1))
        101.3 0.7
        """
        flows, predict = read_cash_flows(cash_flows, self.data.index), self._forecaster()

        def repriced(origin: Origin, x: Array) -> Repriced:
            return Repriced.of(flows, self.model.dt, predict, method, np.max(level), origin, x)

        any_weights = np.ones(len(self.data.names)) if self.data.y.ndim > 1 else None
        figures = risk(self, repriced, level, horizon, any_weights, seed, post, "model", "change", {})
        figures.attrs |= {"method": method, "value": present_value(flows, self.likelihood, self.solution.x)}
        return figures

    def remarks(self) -> list[str]:
        if self.data.y.ndim > 1 and not self.solution.failed and shows_misfit(self.output("residuals")):
            return [*super().remarks(), MISFIT]
        return super().remarks()

    def plot(self) -> Figure:
        """Fitted against observed curves, or one rate with its forecast and its residuals."""
        from mlesuite.models.rates import plots

        if self.data.y.ndim > 1:
            return plots.curves(self, self.fitted_curves)
        return plots.short_rate(self, pd.DataFrame(self.zero_curve(np.linspace(0, 10, 41), se=True)))

    def _maturities(self, given: Any) -> tuple[pd.Index, Array]:
        default = self.data.headers if self.data.y.ndim > 1 else MATURITIES
        return requested(default if given is None else given)

    def _curve(
        self, name: str, result: Any, maturities: Any, rate: Any, scale: float, se: bool, post: Any, level: float | None
    ) -> Any:
        level = credible_level(post, level)
        index, tau = self._maturities(maturities)

        def values(x: Array, shift: Any = 0.0) -> Array:
            now, _ = self.model.curve_input(self, x, tau, rate)
            return result(tau, self.likelihood.output(x, "curve", tau=tau, now=now + shift, scale=scale))

        if post is not None:
            vectors = posterior_vectors(self, post)
            scores = ndtri(stratified_uniforms(1, len(vectors))[0])  # of the filtered state's error
            drawn = [values(x, z * self.model.curve_input(self, x, tau, rate)[1]) for x, z in zip(vectors, scores)]
            return summary(np.array(drawn), level, index)
        x = self.solution.x
        if not se:
            return pd.Series(values(x), index, name=name)
        table, (_, sd) = self.delta(values, index), self.model.curve_input(self, x, tau, rate)
        of_parameters = table["se"].fillna(0) if self.solution.regular else table["se"]
        of_state = (values(x, sd) - values(x, -sd)) / 2
        return table.assign(se=np.hypot(of_parameters, of_state))


def panel_inputs(data: ms.Data) -> dict[str, Array]:
    """The filter's cells, their maturities, and where dates are uneven the `steps` from each row to the next."""
    uneven = {"steps": np.diff(data["time"], append=data["time"][-1] + 1)} if "time" in data else {}
    return kalman.cells(data.y) | {"tau": tau_of(data)} | uneven


def _price(tau: Array, yields: Array) -> Array:
    return np.exp(-tau * yields)


@dataclass(frozen=True)
class RateModel(ms.Model):
    """A model of rates or spreads in decimals, seen every `dt` years or as their dates say.

    Its graph has an output `curve`: the zero yields at `tau` of `scale` times the rate, given its value `now`.
    """

    dt: float

    fit_class: ClassVar[type[RatesFit]] = RatesFit
    levels = True
    open_dim = "maturity"
    order: ClassVar[tuple[str, ...]] = ("kappa", "theta", "sigma", "risk_premium", "noise")

    def __post_init__(self) -> None:
        require_years("dt", self.dt, 5)

    def prepare(self, rates: DataLike) -> ms.Data:
        """Read the rates, and their times from any dates.

        Parameters
        ----------
        rates : Series or DataFrame
            Continuously compounded rates or spreads in decimals. A frame has zero yields, in columns that are named by
            maturity: years, or labels such as "3M". Values may be missing. `ms.zero_yields` converts par yields.
        """
        data = ms.gather({"y": rates}, frames=["y"] if is_table(rates) else [], missing="keep")
        if data.y.ndim > 1:
            maturities_of(data.names)
        return with_times(data, self.dt, ~np.isnan(data.y.reshape(len(data), -1)).all(axis=1))

    def example(self) -> tuple[DataLike, ...]:
        return (pd.DataFrame(np.random.default_rng(0).uniform(0.01, 0.1, (60, 2)), columns=[1, 10]),)

    def check(self, data: ms.Data) -> None:
        require_scored(data, self.scored(data), 3, self.title)
        is_new = np.isfinite(data.y).sum(axis=0) < FEW_QUOTES
        if np.any(is_new) and not np.all(is_new):
            data = data.observing(np.where(is_new, np.nan, data.y))
        require_variation(data)

    def check_units(self, data: ms.Data) -> None:
        require_time_step(data, self.dt)
        if data.y.ndim > 1:
            require_years_in(data.names)
        for name, column in zip(data.names, data.y.reshape(len(data), -1).T):
            require_decimal_rates(data, column, name, self.dt)

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        return {"kappa": pm.HalfNormal.dist(1 / self.dt)}

    def diagnose(self, point: Point, data: ms.Data) -> ms.Diagnosis | None:
        """Below this `noise` the filter sees only its own rounding."""
        exact = "The model fits the curves exactly, so noise collapses to zero. Hold it with `fixed=`, at 1e-5 or more."
        is_exact = np.max(point.get("noise", np.inf)) < EXACT_FIT * np.nanmax(abs(data.y))
        return ms.Diagnosis("unbounded", exact) if is_exact else None

    def forecaster(self, origin: Origin, x: Array) -> PredictiveDistribution:
        """What follows an origin if the model holds."""
        return KalmanForecaster(origin, x)

    def curve_input(self, fit: RatesFit, x: Array, tau: Array, rate: float | None) -> tuple[Array, Array]:
        """What `curve` takes as `now` at each of `tau`, and its standard deviation given the parameters."""
        raise NotImplementedError

    def _placeholder(self, n: int | None, first: Any, maturities: Any = None) -> ms.Data:
        """Data to simulate, of which every row is `first`."""
        if n is None:
            raise ms.DataError("Give the number of rows to simulate, `n`.")
        if maturities is None:
            return self.prepare(pd.Series(np.full(n, float(first)), name="rate"))
        if np.ndim(maturities) != 1 or len(maturities) < 2:
            raise ms.DataError(f"`maturities` must list two or more, not {maturities!r}.")
        return self.prepare(pd.DataFrame(np.full((n, len(maturities)), first, float), columns=maturities))
