"""What every fit through the Kalman filter adds: states with bands."""

from functools import cached_property, partial

import numpy as np
import pandas as pd

import mlesuite as ms
from mlesuite.base.options import require_option
from mlesuite.base.types import Array, Figure
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.inference.hypotheses import critical
from mlesuite.models.state_space.forecasts import KalmanForecaster
from mlesuite.models.state_space.smoother import state_estimates
from mlesuite.results.posterior_states import State


class FilteredFit(ms.Fit):
    """A fit through the Kalman filter, with its states and their bands."""

    @staticmethod
    def predictive_distribution(origin: Origin, x: Array) -> PredictiveDistribution:
        return KalmanForecaster(origin, x)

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
        """Each state's `estimate`, `lower` and `upper`. They take the parameters as known.

        Parameters
        ----------
        level : float
            The probability between the two ends.
        kind : str
            `"smoothed"` is given all the rows, and `"filtered"` given the rows so far.

        Returns
        -------
        DataFrame
            A row for each row of the data, and the three columns under each state, in the state's units.

        Examples
        --------
        >>> fit = ms.models.LocalLevel().fit([1.0, 2.0, 3.0], fixed={"sigma_obs": 1, "sigma_level": 0})
        >>> fit.bands()["level"].iloc[-1].round(2).to_dict()
        {'estimate': 2.0, 'lower': 0.87, 'upper': 3.13}
        """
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

    def states_at(self, x: Array) -> dict[str, State]:
        if "state" not in self.likelihood.coords:
            return {}
        return {
            f"{kind}[{name}]": State(mean, sd)
            for kind, (means, sds) in state_estimates(partial(self.likelihood.output, x)).items()
            for name, mean, sd in zip(self.likelihood.coords["state"], means.T, sds.T)
        }

    def plot(self) -> Figure:
        """The data with their smoothed signal, and each state within its 95% band."""
        from mlesuite.models.state_space import plots

        return plots.states(self, self.bands(), self.bands(kind="filtered"))

    @cached_property
    def _states(self) -> dict[str, tuple[Array, Array]]:
        return state_estimates(self.output) if "state" in self.likelihood.coords else {}
