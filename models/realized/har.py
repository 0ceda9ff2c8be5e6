"""The heterogeneous autoregression of Corsi (2009)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.lib.stride_tricks import sliding_window_view
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.checks import require_independent, require_rows, require_variation
from mlesuite.base.options import require_count
from mlesuite.base.regress import regress
from mlesuite.base.types import Array, Coords, DataLike, Mask, Point
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.forecast.origin import Origin

SPARE_ROWS = 4
"""Those that are scored beyond one for each lag."""


class HARForecaster(Forecaster):
    """Every later value is normal, and a shock moves it by the impulse response."""

    def _means_and_responses(self) -> Array:
        means, moved = self.run(np.outer([0.0, 1.0], np.arange(self.origin.horizon) == 0))[0]
        return np.array([means, moved - means])

    def moments(self) -> tuple[Array, Array]:
        means, responses = self._means_and_responses()
        return means, np.cumsum(responses**2)

    def exact_tail(self, probability: float) -> tuple[float, float]:
        (means, responses), origin = self._means_and_responses(), self.origin
        scale = np.linalg.norm(responses if origin.on_change else responses.cumsum())
        return self.errors.tail(probability, origin.outcomes(means), scale)


class HARFit(ms.Fit):
    """The fit of `HAR`, whose forecasts are of the measure."""

    @staticmethod
    def predictive_distribution(origin: Origin, x: Array) -> HARForecaster:
        return HARForecaster(origin, x)

    def forecast(self, *arguments: Any, **options: Any) -> pd.DataFrame:
        """Forecast the `mean` of the measure in each of the next periods, and the `variance` of that forecast's error.

        For a fit to logs, the measure's own mean is `exp(mean + variance / 2)`. For a fit to its level, a forecast that
        is not positive is refused.

        Examples
        --------
        >>> from arch.data import sp500
        >>> fit = ms.models.HAR().fit(np.log(1e4 * ms.range_variance(sp500.load())))
        >>> fit.forecast(2).round(2)
                 mean  variance
        horizon
        1        0.44      0.72
        2        0.51      0.75
        """
        table = super().forecast(*arguments, **options)
        if self.data.y.min() >= 0 and table["mean"].min() <= 0:
            raise ms.DataError(
                f"The forecast of {self.data.names[0]!r} falls to {table['mean'].min():.3g}, which no variance can, "
                "as after a spike in its level. Fit its log instead."
            )
        return table


@dataclass(frozen=True)
class HAR(ms.Model):
    """A realised measure, or its log, on its own means over the last day, week and month, or other `lags`.

    Parameters
    ----------
    lags : tuple of int, default (1, 5, 22)
        The lengths of the averages, in rows and in ascending order. The first rows, as many as the longest, are
        conditioned on.

    Notes
    -----
    The heterogeneous autoregression is::

        y(t) = intercept + beta[1] y(t-1) + beta[5] mean(y(t-1), ..., y(t-5))
               + beta[22] mean(y(t-1), ..., y(t-22)) + sigma z(t),   z(t) ~ Normal(0, 1)

    So the estimates are those of least squares. `intercept` and `sigma` are in the data's units. The derived quantities
    are the `persistence`, which is the sum of the `beta`, and the `long_run_mean`. `fit.risk` is on a fall of the
    measure, and not on returns.

    References
    ----------
    Corsi (2009).

    Examples
    --------
    >>> from arch.data import sp500
    >>> fit = ms.models.HAR().fit(np.log(1e4 * ms.range_variance(sp500.load())))
    >>> fit.params.round(2).to_dict()
    {'intercept': -0.06, 'beta[1]': 0.09, 'beta[5]': 0.53, 'beta[22]': 0.31, 'sigma': 0.85}
    """

    lags: tuple[int, ...] = (1, 5, 22)

    levels = True
    fit_class = HARFit

    def __post_init__(self) -> None:
        lags = tuple(self.lags) if np.iterable(self.lags) else (self.lags,)
        for lag in lags:
            require_count("each of lags", lag)
        if not lags or list(lags) != sorted(set(lags)):
            raise ValueError(f"`lags` must be different and ascending, such as (1, 5, 22), not {self.lags!r}.")
        object.__setattr__(self, "lags", tuple(map(int, lags)))

    @property
    def averaging(self) -> Array:
        """For each of the `lags`, the weights of the past values in its mean, the latest first."""
        lags = np.array(self.lags)[:, None]
        return (np.arange(self.lags[-1]) < lags) / lags

    def equations(self) -> list[str]:
        terms = ["beta[1] y(t-1)" if lag == 1 else f"beta[{lag}] mean(y(t-1), ..., y(t-{lag}))" for lag in self.lags]
        return [f"y(t) = intercept + {' + '.join(terms)} + sigma z(t)", "z(t) ~ normal"]

    def prepare(self, y: DataLike) -> ms.Data:
        """Gather the measure.

        Parameters
        ----------
        y : array_like
            A realised measure in any units or, better, its log. A missing value inside the sample is refused.
        """
        data = ms.gather({"y": y}, missing="refuse")
        require_rows(data, self.lags[-1] + 1)
        return data

    def check(self, data: ms.Data) -> None:
        require_rows(data, self.lags[-1] + len(self.lags) + SPARE_ROWS)
        require_variation(data)
        names = [*(f"mean of the last {lag}" for lag in self.lags), *data.names]
        require_independent(np.column_stack([self._past_means(data.y), data.y[self.lags[-1] :]]), names)

    def example(self) -> tuple[DataLike, ...]:
        return (np.ones(self.lags[-1] + 1),)

    def coords(self, data: ms.Data) -> Coords:
        return {"lag": self.lags}

    def scored(self, data: ms.Data) -> Mask:
        return np.arange(len(data)) >= self.lags[-1]

    def graph(self, y: Variable) -> ms.Outputs:
        intercept, beta = ms.parameter("intercept"), ms.parameter("beta", dims="lag", unit_root=1.0)
        sigma, longest = ms.parameter("sigma", 0.0), self.lags[-1]
        coefficients = pt.specify_shape(beta @ self.averaging, longest)

        def distribution(past: Variable) -> Variable:
            return pm.Normal.dist(intercept + past @ coefficients, sigma)

        def update(past: Variable, y: Variable) -> Variable:
            return pt.concatenate([y[None], past[:-1]])

        first, observed = pt.specify_shape(y[longest - 1 :: -1], longest), y[longest:]
        mean = intercept + ms.process(distribution, update, initial=first, observed=observed) @ coefficients
        persistence = pm.Deterministic("persistence", beta.sum())
        pm.Deterministic("long_run_mean", pt.switch(persistence < 1, intercept / (1 - persistence), np.inf))
        return ms.Outputs(mean, (observed - mean) / sigma)

    def start(self, data: ms.Data) -> Point:
        line = regress(data.y[self.lags[-1] :], self._past_means(data.y))
        return {"intercept": line.intercept, "beta": line.slopes, "sigma": line.residuals.std()}

    def _past_means(self, y: Array) -> Array:
        return sliding_window_view(y[:-1], self.lags[-1]) @ self.averaging[:, ::-1].T
