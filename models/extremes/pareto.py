"""Peaks over a threshold."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

import mlesuite as ms
from mlesuite.base.types import Array, Figure, Point
from mlesuite.forecast.exceedances import Exceedances
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.residuals import WHOLE, Empirical, ParetoTail
from mlesuite.likelihood.extreme_value import from_reduced
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.simulation import one_step
from mlesuite.models.extremes.fit import Extremes, ExtremesFit, NextLoss

FEWEST_EXCEEDANCES = 3


class GeneralizedParetoFit(ExtremesFit):
    """The fit of `GeneralizedPareto`, with its return levels and a plot for choosing the threshold."""

    @property
    def exceedance_rate(self) -> float:
        """The share of the rows that are above the threshold. Return levels take it as known."""
        return self.nobs / len(self.data)

    @property
    def _threshold(self) -> float:
        assert isinstance(self.model, Exceedances)
        return self.model.threshold

    def _reduced(self, periods: Array) -> Array:
        if periods.min() * self.exceedance_rate * WHOLE < 1:
            raise ValueError(
                f"`period` is in rows, and the threshold is itself exceeded once in {1 / self.exceedance_rate:,.5g}, "
                f"so the level for {periods.min():g} is below it. Use a longer period, or a lower `threshold`."
            )
        return np.log(periods * self.exceedance_rate).clip(0)

    def _level(self, x: Array, reduced: Any) -> Array:
        return self._threshold + from_reduced(reduced, *x)

    def _next_loss(self, origin: Origin, x: Array) -> NextLoss:
        return NextPeak(origin, x, ParetoTail(self._threshold, self.exceedance_rate, *x))

    def remarks(self) -> list[str]:
        rate = f"{self.nobs:,} of {len(self.data):,} rows ({self.exceedance_rate:.2%}) are above the threshold."
        return [*super().remarks(), rate]

    def plot(self) -> Figure:
        """Draw the return levels and the exceedances against them, beside a Q-Q plot."""
        from mlesuite.models.extremes import plots

        peaks = self.data.y[self.likelihood.scored]
        return plots.return_levels(self, peaks, lambda p: self._level(self.solution.x, -np.log1p(-p)))

    def plot_threshold(self, thresholds: ArrayLike | None = None) -> Figure:
        """Draw the mean excess, the shape and the modified scale over a range of thresholds, with this fit's marked.

        Above a threshold that is high enough the first is a straight line, and the other two are constant.

        Parameters
        ----------
        thresholds : array_like, optional
            The thresholds to try, in the losses' units. By default they are chosen from the data.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which a notebook shows and `savefig` writes.

        Examples
        --------
        >>> from arch.data import sp500
        >>> losses = -100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GeneralizedPareto(threshold=2.0).fit(losses)
        >>> figure = fit.plot_threshold([1.5, 2.0, 2.5, 3.0])
        """
        from mlesuite.models.extremes import plots

        return plots.thresholds(self.data, self._threshold, thresholds)


@dataclass(frozen=True, eq=False)
class NextPeak(NextLoss):
    tail: ParetoTail

    def exact_tail(self, probability: float) -> tuple[float, float]:
        if probability > self.tail.probability * WHOLE:
            raise ms.DataError(
                f"`level` is {1 - probability:g}, whose VaR is below the threshold. Use a level above "
                f"{1 - self.tail.probability:.6g}, or a lower `threshold`."
            )
        loss = float(self.tail.loss(probability))
        return -loss, -self.tail.mean_beyond(loss)

    def innovations_of(self, shocks: Array) -> Array:
        """Below the threshold, the rows are as they were seen."""
        beyond, seen = ndtr(shocks), Empirical(np.sort(-self.origin.past.data.y))
        return np.where(beyond < self.tail.probability, -self.tail.loss(beyond), seen.from_normal(shocks))


@dataclass(frozen=True)
class GeneralizedPareto(Exceedances, Extremes):
    """Losses whose excesses over a `threshold` are generalised Pareto. A positive `shape` is a heavy tail.

    Pass all the losses, as positive numbers. Those at or below the threshold count only in the rate of exceedances.

    Parameters
    ----------
    threshold : float
        The loss `u` above which the tail begins, in the losses' units.

    Notes
    -----
    The excess `e` of a loss `y` over the threshold has the distribution::

        P(y > u + e | y > u) = (1 + shape e / scale)^(-1 / shape)

    `scale` is in the losses' units, and `shape` has none. From a shape of 1 the tail has no mean, and at -0.5 or below
    there are no standard errors. `nobs` counts the losses above the threshold. The fit has return levels and `risk`,
    which take the rows as independent, and no forecasts.

    References
    ----------
    Pickands (1975), and Davison and Smith (1990).

    Examples
    --------
    >>> from arch.data import sp500
    >>> losses = -100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> fit = ms.models.GeneralizedPareto(threshold=2.0).fit(losses)
    >>> fit.params.round(2).to_dict()
    {'scale': 0.83, 'shape': 0.19}
    """

    fit_class = GeneralizedParetoFit

    def __post_init__(self) -> None:
        if isinstance(self.threshold, bool) or not isinstance(self.threshold, Real) or not np.isfinite(self.threshold):
            raise ValueError(f"`threshold` must be a finite number, in the losses' units, not {self.threshold!r}.")

    def equations(self) -> list[str]:
        return [f"P(y > u + e | y > u) = (1 + shape e / scale)^(-1 / shape), for u = {self.threshold:g}"]

    def check(self, data: ms.Data) -> None:
        if (count := len(np.unique(data.y[self.scored(data)]))) < FEWEST_EXCEEDANCES:
            raise ms.DataError(
                f"Too few rows: {data.names[0]!r} has {count} distinct values above the threshold of "
                f"{self.threshold:g}, and its largest is {data.y.max():g}. Lower `threshold`, and pass losses as "
                "positive numbers."
            )

    def placeholder_data(self, n: int | None, labels: Iterable[str], **given: Any) -> ms.Data:
        """Every simulated row is an exceedance."""
        data = super().placeholder_data(n, labels, **given)
        return data.observing(data.y + np.nextafter(self.threshold, np.inf))

    def draw(self, point: Point, data: ms.Data, rng: np.random.Generator) -> Array:
        """The graph's own draws, for the rows that are above the threshold. The others stay, and so does the rate."""
        likelihood = Likelihood(self, data)
        return np.where(likelihood.scored, one_step(likelihood, likelihood.layout.pack(point), rng), data.y)
