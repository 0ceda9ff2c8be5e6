"""What every fit through the Kalman filter adds: states with bands, and the future of several series."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mlesuite.base.errors import DataError
from mlesuite.base.options import require_count, require_option, require_product
from mlesuite.base.types import Array
from mlesuite.forecast import tables as future
from mlesuite.inference.hypotheses import critical
from mlesuite.models.state_space.smoother import state_estimates
from mlesuite.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class FilteredFit(Fit):
    @property
    def states(self) -> pd.DataFrame:
        """`filtered[name]` given the rows so far and `smoothed[name]` given all, each with its `_sd[name]`."""
        columns = {
            f"{kind}{suffix}[{name}]": column
            for kind, pair in self._states.items()
            for suffix, values in zip(("", "_sd"), pair)
            for name, column in zip(self.likelihood.coords["state"], values.T)
        }
        return pd.DataFrame(columns, self.data.index, copy=True)

    @property
    def fitted(self) -> pd.Series | pd.DataFrame:
        """Each row's mean given the earlier rows. Missing where those, or the regressors, do not determine it."""
        fitted = super().fitted
        if "X" in self.data:
            fitted.loc[np.isnan(self.data["X"]).any(axis=1)] = np.nan
        return fitted

    def bands(self, level: float = 0.95, kind: str = "smoothed") -> pd.DataFrame:
        """Each state's `estimate`, `lower` and `upper`. They take the parameters as known."""
        require_option("kind", kind, ("smoothed", "filtered"))
        if not self._states:
            raise ValueError(f"{self.model.title} has no hidden state when it is fitted to one series.")
        means, sds = self._states[kind]
        columns = {
            (name, end): mean + side * critical(level) * sd if side else mean
            for name, mean, sd in zip(self.likelihood.coords["state"], means.T, sds.T)
            for end, side in (("estimate", 0), ("lower", -1), ("upper", 1))
        }
        return pd.DataFrame(columns, self.data.index, copy=True)

    def forecast(self, horizon: int, weights: Any = None, X: Any = None) -> pd.DataFrame:
        """The `mean` and `variance` of each of the next periods, for each series or for a portfolio of them.

        A model with regressors needs their future values `X`, a row for each period.
        """
        given = self._regressors(horizon, X)
        if self.data.y.ndim == 1 or weights is not None:
            return future.forecast(self, horizon, weights, **given)
        means, covs = self._ahead(given).joint_moments(horizon)
        columns = pd.MultiIndex.from_product([["mean", "variance"], self.data.headers])
        return pd.DataFrame(np.hstack([means, covs.diagonal(0, 1, 2)]), _periods(horizon), columns)

    def risk(
        self, level: float = 0.99, horizon: int = 1, weights: Any = None, seed: int = 0, post: Any = None, X: Any = None
    ) -> pd.Series:
        """`var` and `es` of the sum of the next observations, as positive losses. `X` is as in `forecast`."""
        return future.risk(self, level, horizon, weights, seed, post, **self._regressors(horizon, X))

    def paths(self, horizon: int, count: int = 1000, seed: int | None = None, X: Any = None) -> pd.DataFrame:
        """Simulated futures: a row for each period, and a column for each path (of each series)."""
        require_product(count=count, horizon=horizon)
        drawn = self._ahead(self._regressors(horizon, X)).joint_paths(horizon, count, np.random.default_rng(seed))
        columns = pd.MultiIndex.from_product([self.data.headers, range(count)], names=["series", "path"])
        table = pd.DataFrame(drawn.transpose(1, 2, 0).reshape(horizon, -1), _periods(horizon), columns)
        return table if self.data.y.ndim > 1 else table.droplevel("series", axis=1)

    def plot(self) -> "Figure":
        """The data with their smoothed signal, and each state within its 95% band."""
        from mlesuite.models.state_space import plots

        return plots.states(self)

    @cached_property
    def _states(self) -> dict[str, tuple[Array, Array]]:
        return state_estimates(self.output) if "state" in self.likelihood.coords else {}

    def _regressors(self, horizon: int, X: Any) -> dict[str, Any]:
        require_count("horizon", horizon)
        if X is None:
            return {}
        if "X" not in self.data:
            raise DataError(f"{self.model.title} was fitted without regressors, so it takes no `X`.")
        if (rows := len(pd.DataFrame(X))) != horizon:
            raise DataError(f"`X` must have a row for each of the {horizon} period(s) ahead, and has {rows}.")
        return {"X": X}

    def _ahead(self, given: dict[str, Any]) -> Any:
        future.require_forecasts(self)
        return self.model.outlook(self.point, self.data, None, **given)


def _periods(horizon: int) -> pd.Index:
    return pd.RangeIndex(1, horizon + 1, name="horizon")
