"""What a fit says of the future. Each member is a few lines that call `forecast`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from xarray import DataTree

from mlesuite.base.arguments import passes_options_to
from mlesuite.base.types import Array, DataLike, Figure
from mlesuite.forecast import tables as future
from mlesuite.forecast.forecaster import from_graph, why_no_future
from mlesuite.forecast.origin import Origin, Outcome
from mlesuite.forecast.predictive import Predict, PredictiveDistribution
from mlesuite.inference.estimates import Estimates
from mlesuite.model.likelihood import Likelihood


@dataclass(frozen=True, eq=False, repr=False)
class Forecasts(Estimates):
    """The part of a `Fit` that looks beyond its data."""

    def forecast(
        self,
        horizon: int,
        weights: DataLike = None,
        X: DataLike = None,
        *,
        post: DataTree | None = None,
        level: float | None = None,
        **regressors: DataLike,
    ) -> pd.DataFrame:
        """Forecast the mean and the variance of each of the next periods, from the end of the data.

        Parameters
        ----------
        horizon : int
            The number of periods ahead. A period is one row of the data.
        weights : mapping or array_like, optional
            The positions of a portfolio, by column. By default each column is forecast alone.
        X : array_like, optional
            The future rows of the regressors, one for each period, if the model was fitted with `X`.
        post : xarray.DataTree, optional
            Draws from `sample`, to forecast with the posterior predictive. By default the estimates are taken as true.
        level : float, optional
            The probability of the credible intervals, 0.9 by default. It applies only with `post`.
        **regressors : array_like
            The future rows of any other regressors, such as `variance_x`, under the names by which `fit` took them.

        Returns
        -------
        pandas.DataFrame
            A row for each `horizon` from 1, with the `mean` in the data's units and the `variance` in their square.
            Each is of that period alone, and not of the sum up to it. Several columns have these as an outer level.
            With `post`, the observation falls between `lower` and `upper` with probability `level`, and `mean_lower`,
            `mean_upper`, `variance_lower` and `variance_upper` are credible intervals for the two forecasts.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GARCH().fit(returns)
        >>> fit.forecast(3).round(2)
                 mean  variance
        horizon
        1        0.05      3.54
        2        0.05      3.52
        3        0.05      3.49
        """
        return future.forecast(self, self._forecaster(), horizon, weights, post, level, regressors | {"X": X})

    def paths(
        self,
        horizon: int,
        count: int = 1000,
        seed: int | None = 0,
        X: DataLike = None,
        *,
        post: DataTree | None = None,
        **regressors: DataLike,
    ) -> pd.DataFrame:
        """Simulate futures that continue from the end of the data.

        Parameters
        ----------
        horizon : int
            The number of periods ahead. A period is one row of the data.
        count : int, default 1000
            The number of paths.
        seed : int or None, default 0
            The seed of the simulation. With None each call gives other paths.
        X : array_like, optional
            The future rows of the regressors, one for each period, if the model was fitted with `X`.
        post : xarray.DataTree, optional
            Draws from `sample`. Each path then has its own draw of the parameters.
        **regressors : array_like
            The future rows of any other regressors, such as `variance_x`, under the names by which `fit` took them.

        Returns
        -------
        pandas.DataFrame
            The observations in the data's units, not cumulated, with a row for each `horizon` and a column for each
            `path`. For several series the columns are `(series, path)`.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GARCH().fit(returns)
        >>> fit.paths(10, count=500).shape
        (10, 500)
        """
        return future.paths(self, self._forecaster(), horizon, count, seed, post, regressors | {"X": X})

    def risk(
        self,
        level: float | Sequence[float] = 0.99,
        horizon: int | Sequence[int] = 1,
        weights: DataLike = None,
        seed: int = 0,
        post: DataTree | None = None,
        X: DataLike = None,
        *,
        method: str = "model",
        outcome: Outcome | None = None,
        **regressors: DataLike,
    ) -> Any:
        """Compute value at risk and expected shortfall, as positive losses in the data's units.

        Value at risk is the loss that is exceeded with probability `1 - level`, and expected shortfall is the mean loss
        beyond it. So for returns in percent, a `var` of 4.3 is a loss of 4.3%. The figures are exact where the model
        allows, and are otherwise simulated to a standard error of about 0.125%.

        Parameters
        ----------
        level : float or list of float, default 0.99
            The confidence, from 0.5 up to 1. Where the figures are simulated it is at most 0.9999.
        horizon : int or list of int, default 1
            The number of periods that the loss covers, from the end of the data. A period is one row.
        weights : mapping or array_like, optional
            The position in each column, by name or in the columns' order. A column that is not named has no position. A
            model of several columns needs them, and a model of one series takes none.
        seed : int, default 0
            The seed of the simulation, where the figures are simulated.
        post : xarray.DataTree, optional
            Draws from `sample`, to allow for the uncertainty about the parameters. By default the estimates are taken
            as true.
        X : array_like, optional
            The future rows of the regressors, one for each period, if the model was fitted with `X`.
        method : {"model", "historical", "evt"}, default "model"
            Where the innovations come from: the model's own distribution, the standardised residuals (filtered
            historical simulation), or those residuals with generalised Pareto tails.
        outcome : {"sum", "change"}, optional
            Whether the profit is the sum of the next observations, as for returns, or the change from the last one, as
            for a rate or another level. By default the model or its data decide.
        **regressors : array_like
            The future rows of any other regressors, such as `variance_x`, under the names by which `fit` took them.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            `var` and `es`, as positive losses in the data's units, times those of the weights. Lists give a DataFrame
            with a row for each `(level, horizon)`, and the column `mc_error` too. That is the larger Monte Carlo
            standard error of the two, or zero if they are exact, and a Series has it in `attrs["mc_error"]`. `attrs`
            also has `as_of`, the last date, and the `method` and the `outcome`. `es` is infinite if the tail has no
            mean.

        See Also
        --------
        contributions : Each position's share of these figures.
        mlesuite.backtest : Test such forecasts against what happened.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GARCH().fit(returns)
        >>> fit.risk(0.99).round(2)
        var    4.33
        es     4.96
        Name: as of 2018-12-31, dtype: float64
        >>> fit.risk([0.975, 0.99], method="historical").round(2)
        as of 2018-12-31   var    es  mc_error
        level horizon
        0.975 1           4.10  5.31       0.0
        0.990 1           5.07  6.51       0.0
        """
        return future.risk(
            self, self._forecaster(), level, horizon, weights, seed, post, method, outcome, regressors | {"X": X}
        )

    def contributions(
        self,
        weights: DataLike,
        level: float = 0.99,
        horizon: int = 1,
        seed: int = 0,
        *,
        method: str = "model",
        outcome: Outcome | None = None,
        **regressors: DataLike,
    ) -> pd.DataFrame:
        """Split a portfolio's value at risk and expected shortfall among its positions.

        A position's Euler share is its mean loss when the portfolio loses its VaR, or for ES more than that.

        Parameters
        ----------
        weights : mapping or array_like
            The position in each column, by name or in the columns' order. A short position is negative, and the weights
            need not sum to one.
        level : float, default 0.99
            The confidence.
        horizon : int, default 1
            The number of periods that the loss covers.
        seed : int, default 0
            The seed of the simulation, where the figures are simulated.
        method : {"model", "historical", "evt"}, default "model"
            As in `risk`. It changes the totals, and their split remains the model's.
        outcome : {"sum", "change"}, optional
            Whether the profit is the sum of the next observations, as for returns, or the change from the last one, as
            for a rate or another level. By default the model or its data decide.
        **regressors : array_like
            The future rows of any regressors, such as `X`, under the names by which `fit` took them.

        Returns
        -------
        pandas.DataFrame
            The shares of `var` and `es` by column of the data, as losses in the data's units times those of the
            weights. They sum to the figures of `risk`, and a hedge's are negative.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> fit = ms.models.MultivariateT().fit(returns)
        >>> fit.contributions({"nasdaq": 1.0, "sp500": -0.6}).round(2)
        as of 2018-12-31   var    es
        sp500            -1.72 -3.15
        nasdaq            4.80  8.77
        """
        return future.contributions(
            self, self._forecaster(), weights, level, horizon, seed, method, outcome, regressors
        )

    @passes_options_to(contributions, rest="regressors")
    def plot_contributions(self, weights: DataLike, level: float = 0.99, horizon: int = 1, **options: Any) -> Figure:
        """Draw each position's share of value at risk and expected shortfall as bars.

        Parameters
        ----------
        weights : mapping or array_like
            The position in each column, by name or in the columns' order. A short position is negative, and the weights
            need not sum to one.
        level, horizon, seed, method, outcome, **regressors : optional
            As in `contributions`.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which a notebook shows and `savefig` writes.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> fit = ms.models.MultivariateT().fit(returns)
        >>> figure = fit.plot_contributions({"nasdaq": 1.0, "sp500": -0.6})
        """
        from mlesuite.results import plots

        periods = "one period" if horizon == 1 else f"{horizon} periods"
        title = f"{self.title}: {100 * level:g}% risk over {periods}"
        return plots.contributions(self.contributions(weights, level, horizon, **options), title)

    def stress(
        self, shocks: DataLike, weights: DataLike, *, outcome: Outcome | None = None, **regressors: DataLike
    ) -> pd.Series:
        """Compute each position's expected profit in the next period, given the returns of some columns.

        The other columns move by their conditional means.

        Parameters
        ----------
        shocks : mapping
            By column, a return in the data's units, or for a model of levels a change. A shocked column need not be
            held.
        weights : mapping or array_like
            The position in each column, by name or in the columns' order. A short position is negative, and the weights
            need not sum to one.
        outcome : {"sum", "change"}, optional
            Whether the profit is the sum of the next observations, as for returns, or the change from the last one, as
            for a rate or another level. By default the model or its data decide.
        **regressors : array_like
            The future rows of any regressors, such as `X`, under the names by which `fit` took them.

        Returns
        -------
        pandas.Series
            The expected profit by column, and then their `total`, in the data's units times those of the weights.
            Unlike in `risk`, a gain is positive and a loss is negative.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> fit = ms.models.MultivariateT().fit(returns)
        >>> fit.stress({"sp500": -5.0}, {"nasdaq": 1.0, "sp500": -0.6}).round(2)
        sp500     3.00
        nasdaq   -5.77
        total    -2.77
        Name: P&L as of 2018-12-31, dtype: float64
        """
        return future.stress(self, self._forecaster(), shocks, weights, outcome, regressors)

    @staticmethod
    def predictive_distribution(origin: Origin, x: Array) -> PredictiveDistribution:
        """What follows an origin. The graph gives it, and a model's fit may add shortcuts such as exact moments."""
        return from_graph(origin, x)

    @classmethod
    def why_no_future(cls, likelihood: Likelihood) -> str:
        """Empty if there is one."""
        return why_no_future(likelihood) if cls.predictive_distribution is Forecasts.predictive_distribution else ""

    def _forecaster(self) -> Predict:
        """A model's fit may first look at the data."""
        return self.predictive_distribution
