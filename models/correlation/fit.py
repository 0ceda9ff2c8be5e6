"""What the fit of a book adds: covariances, correlations through time, and a display by asset."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

import mlesuite as ms
from mlesuite.base.types import Array, Figure
from mlesuite.base.wording import listed
from mlesuite.forecast.later_rows import START_TOLERANCE, started_afresh
from mlesuite.forecast.origin import Origin, with_rows_ahead
from mlesuite.forecast.predictive import Predict, PredictiveDistribution
from mlesuite.forecast.tables import origin_of
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.common.covariance_tables import MOST_CORRELATIONS, covariance_tables
from mlesuite.models.correlation import halts
from mlesuite.models.correlation.filtered import Recursion
from mlesuite.models.correlation.forecasts import BookForecaster, MarginsForecaster
from mlesuite.models.correlation.panel import panel_of
from mlesuite.results import display
from mlesuite.results.report import MOST_ROWS, rounded
from mlesuite.stages.fit import StagedFit


class BookFit(ms.Fit):
    """The fit of a covariance recursion to several assets."""

    @staticmethod
    def predictive_distribution(origin: Origin, x: Array) -> PredictiveDistribution:
        return BookForecaster(origin, x)

    @property
    def _recursion(self) -> tuple[Likelihood, Array]:
        return self.likelihood, self.solution.x

    @property
    def volatilities(self) -> pd.DataFrame:
        """Each asset's volatility on each date given the rows before, in the returns' units."""
        panel = panel_of(self.data)
        values = self.output("volatilities")[:, panel.originals] * abs(panel.multiples)
        return pd.DataFrame(values, self.data.index, self.data.headers).mask(np.isnan(self.data.y))

    def covariance(self, horizon: int = 1) -> pd.DataFrame:
        """Forecast the covariance matrix of the assets' returns in one future period.

        One step is exact. Beyond it, DCC's forecast is the approximation of Engle and Sheppard (2001).

        Parameters
        ----------
        horizon : int, default 1
            How many periods ahead that one lies. The matrix is of that period alone, and not of the sum up to it.

        Returns
        -------
        pandas.DataFrame
            The matrix by asset, in the returns' units squared.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> fit = ms.models.DCC().fit(returns)
        >>> fit.covariance().round(2)
                sp500  nasdaq
        sp500    3.54    3.94
        nasdaq   3.94    4.67
        """
        future = self._forecaster()(origin_of(self, horizon, {}), self.solution.x)
        assert isinstance(future, BookForecaster)
        return pd.DataFrame(future.covariance(horizon), self.data.headers, self.data.headers)

    def correlations(self, a: Any, b: Any) -> pd.Series:
        """Give the correlation of two assets through time.

        Parameters
        ----------
        a, b : str
            The two columns.

        Returns
        -------
        pandas.Series
            Their correlation on each date, given the rows before. It is missing until both have traded.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> fit = ms.models.DCC().fit(returns)
        >>> fit.correlations("sp500", "nasdaq").tail(2).round(3)
        Date
        2018-12-28    0.968
        2018-12-31    0.968
        Name: sp500, nasdaq, dtype: float64
        """
        if unknown := [name for name in (a, b) if str(name) not in self.data.names]:
            raise ms.DataError(f"{unknown[0]!r} is not among the assets: {listed(list(self.data.names))}.")
        filtered = Recursion.of(*self._recursion, np.array([self.data.names.index(str(name)) for name in (a, b)]))
        q = np.array(list(filtered.through_time()))
        values = pd.Series(q[:, 0, 1] / np.sqrt(q[:, 0, 0] * q[:, 1, 1]), self.data.index, name=f"{a}, {b}")
        return values.where(np.logical_or.accumulate(filtered.seen).all(axis=1))

    def plot(self) -> Figure:
        """Draw the volatilities and the average correlation through time, and the next period's correlations."""
        from mlesuite.models.correlation import plots

        return plots.overview(self.title, self.volatilities, self.states["mean_correlation"], self._next_covariance)

    def plot_correlations(self, *pairs: tuple[Any, Any]) -> Figure:
        """Draw the correlations of some pairs of assets through time.

        Parameters
        ----------
        *pairs : tuple of str
            The pairs of columns. By default the first asset is paired with each of the next seven.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which a notebook shows and `savefig` writes.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> fit = ms.models.DCC().fit(returns)
        >>> figure = fit.plot_correlations(("sp500", "nasdaq"))
        """
        from mlesuite.models.correlation import plots

        first, *others = self.data.headers[:MOST_CORRELATIONS]
        chosen = pairs or [(first, other) for other in others]
        return plots.correlations(self.title, pd.concat([self.correlations(*pair) for pair in chosen], axis=1))

    @cached_property
    def data_warning(self) -> str:
        panel, names = panel_of(self._recursion[0].data), self.data.names
        copies = [f"{names[j]} of {names[i]}" for j, i in enumerate(panel.originals) if i != j]
        sentences = [*halts.stopped(self.data), *halts.skipped(self.data)]
        if copies:
            sentences.append(f"Duplicates count once in the likelihood, and in full in risk: {listed(copies)}.")
        return " ".join([*sentences, super().data_warning]).strip()

    def _forecaster(self) -> Predict:
        likelihood, x = self._recursion
        memory = likelihood.model.coefficients(likelihood.layout.unpack(x)).b  # type: ignore[attr-defined]
        if self.source and len(self.data) < len(self.source.data) and memory ** len(self.data) > START_TOLERANCE:
            raise ms.DataError(started_afresh(len(self.data)))
        for caution in halts.stopped(self.data):
            warnings.warn(caution, ms.FitWarning, stacklevel=3)
        return self.predictive_distribution

    # The display

    @cached_property
    def _next_covariance(self) -> pd.DataFrame:
        """Unlike `covariance`, it refuses nothing."""
        future = self.predictive_distribution(
            Origin(self.likelihood, with_rows_ahead(self.likelihood, 1, {})), self.solution.x
        )
        assert isinstance(future, BookForecaster)
        return pd.DataFrame(future.covariance(1), list(self.data.names), list(self.data.names))

    def tables(self) -> list[pd.DataFrame]:
        return [*super().tables(), *self._by_asset(pd.DataFrame(index=list(self.data.names)))]

    def _by_asset(self, by_asset: pd.DataFrame) -> list[pd.DataFrame]:
        """A table by asset with each one's next volatility, and their next correlations if they are few."""
        if self.solution.failed:
            return []
        return covariance_tables(by_asset, self._next_covariance.to_numpy(), "next_volatility", "next")

    def remarks(self) -> list[str]:
        remarks, panel = super().remarks(), panel_of(self._recursion[0].data)
        if self.likelihood.is_composite:
            remarks.append(
                f"The likelihood is the composite of {panel.pairs().shape[1]:,} pairs of assets. It often finds "
                "correlations that move faster than the full likelihood does."
            )
        if panel.is_shrunk:
            remarks.append(
                "There are few rows for so many assets, so long-run correlations are shrunk to their average."
            )
        return remarks


class DCCFit(BookFit, StagedFit):
    """The fit of `DCC` or `CCC`, with the assets' covariances and each stage's own fit."""

    @staticmethod
    def predictive_distribution(origin: Origin, x: Array) -> PredictiveDistribution:
        return MarginsForecaster(origin, x)

    @property
    def _recursion(self) -> tuple[Likelihood, Array]:
        return self.dependence.likelihood, self.dependence.solution.x

    @property
    def volatilities(self) -> pd.DataFrame:
        """Each asset's volatility on each date given the rows before, in the returns' units."""
        return self._table("volatility")

    @cached_property
    def k(self) -> int:
        """The number of free parameters, with the long-run correlations."""
        assets = int(panel_of(self._recursion[0].data).seen.any(axis=0).sum())
        return sum(fit.k for fit, _, _ in self._placed()) + assets * (assets - 1) // 2

    def tables(self) -> list[pd.DataFrame]:
        estimates = pd.concat([self.params, self.se], axis=1).iloc[self.likelihood.second]
        shown = display.tables(self, estimates) if len(estimates) else []
        return shown + self._by_asset(self._margins_table())

    def _margins_table(self) -> pd.DataFrame:
        """A row for each asset, with the standard errors in brackets."""
        rows, table = {}, pd.DataFrame({"estimate": self.values, "se": self.errors})
        for name, margin, solution in zip(self.data.names[:MOST_ROWS], self.likelihood.margins, self.solution.stages):
            cells = rounded(table.iloc[margin.entries].set_axis(margin.likelihood.labels), digits=2)
            shown = cells["estimate"] + (" (" + cells["se"] + ")").replace(" (-)", "")
            rows[name] = {"margin": "left out" if solution.failed else solution.status, **shown.to_dict()}
        return pd.DataFrame.from_dict(rows, "index").reindex(list(self.data.names))

    def remarks(self) -> list[str]:
        remarks, margin_dist = super().remarks(), getattr(self.likelihood.model.margin, "dist", "normal")
        if margin_dist != "normal":
            remarks.append(
                f"The margins' dist={margin_dist!r} serves only their own estimates. The book's risk follows the joint "
                '`dist`, or with method="historical" the residuals.'
            )
        return remarks
