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
        """The `mean` and `variance` of each of the next periods alone: of each column, or of a portfolio's `weights`.

        A model with regressors needs a row of each for every period, as in `X=`. With `post`, they are those of the
        posterior predictive, and the observation falls between `lower` and `upper` with probability `level`, by
        default 0.9. `mean_lower` to `variance_upper` are credible intervals for the two forecasts themselves.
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
        """Simulated futures: a row for each period, and a column for each path (of each series).

        With `post`, each path has its own draw of the parameters.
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
        """`var` and `es` over the next `horizon` periods, as positive losses in the data's units.

        It is a Series, or for lists of levels or horizons a DataFrame with `mc_error` too. `attrs["as_of"]` is the
        last date. `method="historical"` resamples the standardised residuals, and `"evt"` gives them Pareto tails.

        The loss is on the sum of the observations. For a model of levels, such as a rate, it is the fall from
        the last value. `attrs["outcome"]` says which, `"sum"` or `"change"`, and `outcome=` chooses.

        Where the figures are simulated, `attrs["mc_error"]` is the larger of their Monte Carlo standard errors,
        and `level` is at most 0.9999. Where they are exact it is zero. With `post`, they allow for the
        posterior's uncertainty about the parameters.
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
        """Each position's Euler share of `var` and `es`, in the data's units. They sum to the figures of `risk`.

        A share is the position's mean loss when the portfolio loses the VaR, or more than it. A hedge's is negative.
        """
        return future.contributions(
            self, self._forecaster(), weights, level, horizon, seed, method, outcome, regressors
        )

    @passes_options_to(contributions, rest="regressors")
    def plot_contributions(self, weights: DataLike, level: float = 0.99, horizon: int = 1, **options: Any) -> Figure:
        """Each position's share of VaR and ES as bars. It takes what `contributions` does."""
        from mlesuite.results import plots

        periods = "one period" if horizon == 1 else f"{horizon} periods"
        title = f"{self.title}: {100 * level:g}% risk over {periods}"
        return plots.contributions(self.contributions(weights, level, horizon, **options), title)

    def stress(
        self, shocks: DataLike, weights: DataLike, *, outcome: Outcome | None = None, **regressors: DataLike
    ) -> pd.Series:
        """Each position's expected P&L in the next period, and their `total`, given the returns of some columns.

        `shocks` maps columns, held or not, to returns in the data's units, or for a model of levels to changes.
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
