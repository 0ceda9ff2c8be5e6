"""What a fit of the GARCH family adds: the news impact curve, and forecasts given future regressors."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mlesuite.base.errors import DataError, FitWarning
from mlesuite.base.gather import gather
from mlesuite.base.types import Array
from mlesuite.forecast import tables as future
from mlesuite.models.volatility import stale
from mlesuite.models.volatility.forecasts import Past
from mlesuite.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from xarray import DataTree


class VolatilityFit(Fit):
    def forecast(self, horizon: int, weights: Any = None, *, X: Any = None, variance_x: Any = None) -> pd.DataFrame:
        """The `mean` and `variance` of each of the next periods alone, given a row of any regressors for each."""
        self._require_live_prices()
        return future.forecast(self, horizon, weights, X=X, variance_x=variance_x)

    def risk(
        self,
        level: float = 0.99,
        horizon: int = 1,
        weights: Any = None,
        seed: int = 0,
        post: "DataTree | None" = None,
        *,
        X: Any = None,
        variance_x: Any = None,
    ) -> pd.Series:
        """`var` and `es` as for any fit, given a row of any regressors for each period."""
        self._require_live_prices()
        return future.risk(self, level, horizon, weights, seed, post, X=X, variance_x=variance_x)

    def news_impact(self, shocks: Any = None, se: bool = False) -> pd.Series | pd.DataFrame:
        """The next variance after each shock, from a past at the long-run level. With `se`, also its error."""
        if shocks is None:
            shocks = np.linspace(-4, 4, 161) * self.data.y.std()
        grid = gather({"shocks": np.ravel(shocks)}, missing="refuse").y
        model: Any = self.model

        def curve(x: Array) -> Array:
            return Past(model, self.likelihood, self.likelihood.layout.unpack(x)).news_impact(grid)

        index = pd.Index(grid, name="shock")
        return self.delta(curve, index) if se else pd.Series(curve(self.solution.x), index, name="variance")

    def plot(self) -> "Figure":
        """The returns within two volatilities of their mean, and the residuals."""
        from mlesuite.results import plots

        return plots.through_time(self, 2 * self.states["volatility"], "mean ± 2 volatilities")

    def plot_news_impact(self, shocks: Any = None) -> "Figure":
        """The news impact curve, with a 95% band."""
        from mlesuite.results.figures import BLUE, GREY, band, panels, text

        curve = self.news_impact(shocks, se=True).sort_index()
        figure, axes = panels("N", f"{self.model.title}: news impact", (7, 4.5))
        band(axes["N"], curve.index, curve["estimate"], curve["se"], lowest=0, label="95% band")
        axes["N"].plot(curve.index, curve["estimate"], color=BLUE, label="estimate")
        axes["N"].axvline(0, color=GREY, lw=0.6)
        axes["N"].set(xlabel=f"shock to {text(self.data.names[0])}", ylabel="next period's variance", ylim=(0, None))
        axes["N"].legend(frameon=False)
        return figure

    def remarks(self) -> list[str]:
        caution = self._stale_caution() if self.status != "unbounded" else ""
        return super().remarks() + [caution] * bool(caution)

    def _stale_caution(self) -> str:
        run = stale.longest(self.data)
        return run and f"The series has {run}, as a stale price gives, which drags the variance down. Cut those rows."

    def _require_live_prices(self) -> None:
        """A verdict says nothing of data that the fit was applied to afterwards, so forecasts look for themselves."""
        if self.status == "unbounded":
            return
        if run := stale.final(self.data):
            raise DataError(
                f"The series ends in {run}, as a stale price gives, so a forecast would be too low. Cut them."
            )
        if caution := self._stale_caution():
            warnings.warn(caution, FitWarning, stacklevel=3)
