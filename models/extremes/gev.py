"""Block maxima."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph import Variable
from scipy.special import factorial, log_ndtr

import mlesuite as ms
from mlesuite.base.types import Array, Figure, Point
from mlesuite.forecast.exceedances import diagnose_shape, within_end_point
from mlesuite.forecast.origin import Origin
from mlesuite.likelihood.extreme_value import MaximumRV, from_reduced
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.specification import Diagnosis
from mlesuite.models.extremes.fit import Extremes, ExtremesFit, NextLoss

TERMS = np.arange(20)
"""Of the exponential series in a tail mean, which is exact to rounding for a tail of up to a half."""


class GEVFit(ExtremesFit):
    """The fit of `GEV`, with its return levels."""

    def _reduced(self, periods: Array) -> Array:
        if periods.min() <= 1:
            raise ValueError(f"`period` is in blocks, and must be above 1, not {periods.min():g}.")
        return -np.log(-np.log1p(-1 / periods))

    def _level(self, x: Array, reduced: Any) -> Array:
        return x[0] + from_reduced(reduced, *x[1:])

    def _next_loss(self, origin: Origin, x: Array) -> NextLoss:
        return NextMaximum(origin, x)

    def plot(self) -> Figure:
        """Draw the return levels and the maxima against them, beside a Q-Q plot."""
        from mlesuite.models.extremes import plots

        return plots.return_levels(self, self.data.y, lambda p: self._level(self.solution.x, -np.log(-np.log(p))))


class NextMaximum(NextLoss):
    def exact_tail(self, probability: float) -> tuple[float, float]:
        """The mean excess is the integral of the survival function, `1 - exp(-w)` for `w = exp(-reduced)`."""
        (loc, scale, shape), w = self.x, -np.log1p(-probability)
        loss, orders = loc + from_reduced(-np.log(w), scale, shape), TERMS + 1
        if shape >= 1:
            return -loss, -np.inf
        excess = scale * ((-1.0) ** TERMS * w ** (orders - shape) / (factorial(orders) * (orders - shape))).sum()
        return -loss, -loss - excess / probability

    def innovations_of(self, shocks: Array) -> Array:
        return -self.x[0] - from_reduced(-np.log(-log_ndtr(-shocks)), *self.x[1:])


@dataclass(frozen=True)
class GEV(Extremes):
    """The largest losses of equal blocks, such as years, as generalised extreme values.

    A positive `shape` is a heavy tail. SciPy's `c` is minus the shape.

    Notes
    -----
    The largest loss `y` of a block has the distribution::

        P(y <= v) = exp(-(1 + shape (v - loc) / scale)^(-1 / shape))

    `loc` and `scale` are in the losses' units, and `shape` has none. `fixed={"shape": 0}` gives the Gumbel. At a shape
    of -0.5 or below there are no standard errors. The fit has return levels and `risk`, and no forecasts.

    References
    ----------
    Jenkinson (1955). Coles (2001) has the likelihood and its profile intervals.

    Examples
    --------
    >>> from arch.data import sp500
    >>> losses = -100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> ms.models.GEV().fit(losses.resample("QE").max()).params.round(2).to_dict()
    {'loc': 2.01, 'scale': 0.93, 'shape': 0.16}
    """

    fit_class = GEVFit

    def equations(self) -> list[str]:
        return ["P(y <= v) = exp(-(1 + shape (v - loc) / scale)^(-1 / shape))"]

    def graph(self, y: Variable) -> None:
        MaximumRV().observe(y, ms.parameter("loc"), ms.parameter("scale", 0.0), ms.parameter("shape"))

    def start(self, data: ms.Data) -> Point:
        """The shape is read off three quantiles whose reduced variates are evenly spaced."""
        low, middle, high = np.quantile(data.y, np.exp(-np.exp([1.0, 0.0, -1.0])))
        shape = np.log((high - middle) / (middle - low)) if low < middle < high else 0.0
        return _with_shape(data.y, np.clip(shape, -0.4, 2))

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        return (_with_shape(data.y, shape) for shape in (0.0, -0.4, 0.5))

    def presolve(self, likelihood: Likelihood, x: Array) -> Array:
        return within_end_point(likelihood, x, x[0])

    def diagnose(self, point: Point, data: ms.Data) -> Diagnosis | None:
        return diagnose_shape(point["shape"], "Use more blocks, or hold shape above -0.5 with `fixed=`.")


def _with_shape(y: Array, shape: float) -> Point:
    """The location and the scale that match the quartiles."""
    low, high = np.quantile(y, [0.25, 0.75])
    first, third = from_reduced(-np.log(-np.log([0.25, 0.75])), 1.0, shape)
    scale = (high - low or y.std()) / (third - first)
    return {"loc": low - scale * first, "scale": scale, "shape": shape}
