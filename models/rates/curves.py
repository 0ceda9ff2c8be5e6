"""What the rate models share: their data, and the curves that their fit gives."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph import Variable
from scipy.special import ndtri

import mlesuite as ms
from mlesuite.base.checks import require_scored, require_variation
from mlesuite.base.clock import with_times
from mlesuite.base.options import require_years
from mlesuite.base.tables import is_table
from mlesuite.base.types import Array, DataLike, Point
from mlesuite.base.units import require_decimal_rates, require_maturities_in_years, require_time_step
from mlesuite.forecast.draws import credible_level, posterior_vectors, stratified_uniforms, summary
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.models.rates.maturities import MATURITIES, TENOR, maturities_of, years
from mlesuite.models.state_space.filtered import FilteredFit

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from xarray import DataTree

EXACT_FIT = 1e-7  # of the largest yield. The filter works in variances, so it keeps only half the digits


class RatesFit(FilteredFit):
    @staticmethod
    def predictive_distribution(origin: Origin, x: Array) -> PredictiveDistribution:
        model = origin.past.model
        assert isinstance(model, RateModel)
        return model.forecaster(origin, x)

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

        With `se`, a table of `estimate` and `se`, which covers the parameters and a panel's filtered state.
        A fit to one series prices with no risk premium. With `post`, each row is as `derive` gives it.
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
        """The prices of zero-coupon bonds that pay one. The arguments are those of `zero_curve`."""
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
        """Risk-neutral chances of no default, where the data are spreads: the intensity times `1 - recovery`."""
        if not 0 <= recovery < 1:
            raise ValueError(f"`recovery` is a share from 0 up to 1, such as 0.4, not {recovery!r}.")
        return self._curve("survival", _price, maturities, rate, 1 / (1 - recovery), se, post, level)

    def plot(self) -> Figure:
        """Fitted against observed curves, or one rate with its forecast and its residuals."""
        from mlesuite.models.rates import plots

        if self.data.y.ndim > 1:
            return plots.curves(self, self.fitted_curves)
        return plots.short_rate(self, pd.DataFrame(self.zero_curve(np.linspace(0, 10, 41), se=True)))

    def _curve(
        self, name: str, result: Any, maturities: Any, rate: Any, scale: float, se: bool, post: Any, level: float | None
    ) -> Any:
        level = credible_level(post, level)
        if maturities is None:
            maturities = maturities_of(self.data.names) if self.data.y.ndim > 1 else MATURITIES
        index = pd.Index(maturities if np.ndim(maturities) else [maturities], name="maturity")
        tau = np.array([years(label) for label in index])
        if not (valid := np.isfinite(tau) & (tau >= 0)).all():
            raise ms.DataError(
                f'Maturities are years from 0 up, or text such as "3M", not {index.tolist()[valid.argmin()]!r}.'
            )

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
    order = ("kappa", "theta", "sigma", "risk_premium", "noise")

    def __post_init__(self) -> None:
        require_years("dt", self.dt, 5)

    def prepare(self, rates: DataLike) -> ms.Data:
        data = ms.gather({"y": rates}, frames=["y"] if is_table(rates) else [], missing="keep")
        if data.y.ndim > 1:
            maturities_of(data.names)
        return with_times(data, self.dt, ~np.isnan(data.y.reshape(len(data), -1)).all(axis=1))

    def example(self) -> tuple[DataLike, ...]:
        return (pd.DataFrame(np.random.default_rng(0).uniform(0.01, 0.1, (60, 2)), columns=[1, 10]),)

    def check(self, data: ms.Data) -> None:
        require_scored(data, self.scored(data), 3, self.title)
        require_variation(data)

    def check_units(self, data: ms.Data) -> None:
        require_time_step(data, self.dt)
        if data.y.ndim > 1 and not any(TENOR.fullmatch(name.strip().lower()) for name in data.names):
            require_maturities_in_years(maturities_of(data.names), "The columns' maturities")
        for name, column in zip(data.names, data.y.reshape(len(data), -1).T):
            require_decimal_rates(data, column, name, self.dt)

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        return {"kappa": pm.HalfNormal.dist(1 / self.dt)}

    def diagnose(self, point: Point, data: ms.Data) -> ms.Diagnosis | None:
        """Below this `noise` the filter sees only its own rounding."""
        exact = "The model fits the curves exactly, so noise collapses to zero. Hold it with `fixed=`, at 1e-5 or more."
        is_exact = point.get("noise", np.inf) < EXACT_FIT * np.nanmax(abs(data.y))
        return ms.Diagnosis("unbounded", exact) if is_exact else None

    def forecaster(self, origin: Origin, x: Array) -> PredictiveDistribution:
        raise NotImplementedError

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
