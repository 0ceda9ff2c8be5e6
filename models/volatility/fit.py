"""What a fit of a volatility model adds: the news impact curve, and a guard against stale prices."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from xarray import DataTree

import mlesuite as ms
from mlesuite.base.types import Array, Figure
from mlesuite.forecast.draws import credible_level, under_posterior
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.predictive import Predict, PredictiveDistribution
from mlesuite.models.volatility import stale
from mlesuite.models.volatility.forecasts import VolatilityForecaster
from mlesuite.models.volatility.variance import VarianceEquation

NEARLY_INTEGRATED = 0.998
"""Beyond this persistence the long-run variance is no typical one, and that of the data stands in."""


class VarianceFit(ms.Fit):
    """The fit of any model of one series that has the state `volatility`."""

    def plot(self) -> Figure:
        """Draw the returns within two volatilities of their mean, and the residuals."""
        from mlesuite.results import plots

        return plots.through_time(self, 2 * self.states["volatility"], "mean ± 2 volatilities")

    def remarks(self) -> list[str]:
        caution = self._stale_caution() if self.status != "unbounded" else ""
        return [*super().remarks(), caution] if caution else super().remarks()

    def _stale_caution(self) -> str:
        if run := stale.longest(self.data):
            return f"The series has {run}, as a stale price gives, which drags the variance down. Cut those rows."
        return ""

    def _forecaster(self) -> Predict:
        """A verdict says nothing of data that the fit was applied to afterwards, so forecasts look for themselves."""
        if self.status == "unbounded":
            return self.predictive_distribution
        if run := stale.final(self.data):
            raise ms.DataError(
                f"The series ends in {run}, as a stale price gives, so a forecast would be too low. Cut them."
            )
        if caution := self._stale_caution():
            warnings.warn(caution, ms.FitWarning, stacklevel=3)
        return self.predictive_distribution


class VolatilityFit(VarianceFit):
    """The fit of a model of the GARCH kind, which also has a news impact curve."""

    @staticmethod
    def predictive_distribution(origin: Origin, x: Array) -> PredictiveDistribution:
        equation = origin.past.model
        assert isinstance(equation, VarianceEquation)
        if "variance_x" in origin.whole:
            equation.check_exogenous(origin.ahead)
        return VolatilityForecaster(origin, x, equation)

    def news_impact(
        self,
        shocks: ArrayLike | None = None,
        se: bool = False,
        *,
        post: DataTree | None = None,
        level: float | None = None,
    ) -> pd.Series | pd.DataFrame:
        """Compute the news impact curve: the next period's variance after each shock.

        The past is at the long-run variance, or at the sample's if there is none or the persistence is 0.998 or more.

        Parameters
        ----------
        shocks : array_like, optional
            Returns less their mean, in the data's units. By default they span four standard deviations on each side.
        se : bool, default False
            Whether to add standard errors, by the delta method.
        post : xarray.DataTree, optional
            Draws from `sample`, over which the curve is then summarised.
        level : float, optional
            The probability of the credible intervals, 0.9 by default. It applies only with `post`.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            The variance by `shock`, in the data's units squared. With `se` it is a table of `estimate` and `se`. With
            `post` it also has `lower` and `upper`, as in `derive`.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GARCH().fit(returns)
        >>> fit.news_impact([-3, 0, 3], se=True).round(2)
               estimate    se
        shock
        -3.0       2.16  0.31
         0.0       1.25  0.27
         3.0       2.16  0.31
        """
        level = credible_level(post, level)
        if shocks is None:
            shocks = np.linspace(-4, 4, 161) * self.data.y.std()
        grid = ms.gather({"shocks": np.ravel(shocks)}, missing="refuse").y

        def curve(x: Array) -> Array:
            derived = dict(zip(self.likelihood.derived_labels, self.likelihood.derived(x)))
            persistence, long_run_volatility = derived.get("persistence", 1.0), derived.get("long_run_volatility", 0.0)
            settles = persistence < NEARLY_INTEGRATED and long_run_volatility > 0
            variance = long_run_volatility**2 if settles else self.data.y.var()
            return self.likelihood.output(x, "news_impact", variance=variance, shocks=grid)

        index = pd.Index(grid, name="shock")
        if post is not None:
            return under_posterior(self, curve, post, level, index)
        return self.delta(curve, index) if se else pd.Series(curve(self.solution.x), index, name="variance")

    def plot_news_impact(self, shocks: ArrayLike | None = None) -> Figure:
        """Draw the news impact curve, with a 95% band.

        Parameters
        ----------
        shocks : array_like, optional
            Returns less their mean, in the data's units. By default they span four standard deviations on each side.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which a notebook shows and `savefig` writes.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GARCH().fit(returns)
        >>> figure = fit.plot_news_impact()
        """
        from mlesuite.results.figures import BLUE, GREY, band, panels, text

        curve = self.news_impact(shocks, se=True).sort_index()
        figure, axes = panels("N", f"{self.model.title}: news impact", (7, 4.5))
        band(axes["N"], curve.index, curve["estimate"], curve["se"], lowest=0, label="95% band")
        axes["N"].plot(curve.index, curve["estimate"], color=BLUE, label="estimate")
        axes["N"].axvline(0, color=GREY, lw=0.6)
        axes["N"].set(xlabel=f"shock to {text(self.data.names[0])}", ylabel="next period's variance", ylim=(0, None))
        axes["N"].legend(frameon=False)
        return figure
