"""The generalised Pareto likelihood of the values above a threshold, for a tail of residuals and for the model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pytensor.graph import Variable
from scipy.optimize import minimize_scalar

from mlesuite.base.data import Data
from mlesuite.base.types import Array, Mask, Point
from mlesuite.likelihood.extreme_value import ExceedanceRV
from mlesuite.likelihood.parameters import parameter
from mlesuite.model import estimation
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.point_estimate import PointEstimate
from mlesuite.model.specification import Diagnosis, Specification
from mlesuite.optimize.search import best_of

IRREGULAR, NO_MAXIMUM = -0.5, -1.0
"""The shapes from which the Fisher information is infinite, and from which the likelihood has no maximum."""

ROOM = 1.5
"""An impossible start is moved until its end point is this many times as far out as the last value."""

END_POINTS = np.linspace(-16, 24, 160)
"""Where a start is sought: values of `log(1 + shape * largest / scale)`, without zero."""


def diagnose_shape(shape: float, remedy: str) -> Diagnosis | None:
    """The verdict on a tail that ends too abruptly for the usual theory. It holds for block maxima too."""
    if shape <= NO_MAXIMUM:
        return Diagnosis(
            "unbounded",
            "shape is at or below -1, where the likelihood rises as the upper end point nears the largest value, so "
            f"there is no maximum to report. The data look capped, or are too few. {remedy}",
        )
    if shape <= IRREGULAR:
        return Diagnosis(
            "boundary",
            f"shape is {shape:.3g}, at or below -0.5, where the MLE is irregular: the largest values decide the upper "
            "end point. The estimates stand, but standard errors and likelihood-ratio intervals do not hold, and are "
            f"missing. {remedy}",
        )
    return None


def within_end_point(likelihood: Likelihood, x: Array, loc: float) -> Array:
    """A start under which every value is possible. The vector ends in the scale and the shape, and a free one gives."""
    (scale, shape), is_free = x[-2:], likelihood.free[-2:]
    least_scale = (-shape * (likelihood.scored_rows(likelihood.data.y) - loc)).max()
    if scale > least_scale or not is_free.any():
        return x
    stretch = ROOM * least_scale / scale
    return np.r_[x[:-2], (scale, shape / stretch) if is_free[1] else (scale * stretch, shape)]


@dataclass(frozen=True)
class Exceedances(Specification):
    threshold: float

    def scored(self, data: Data) -> Mask:
        return data.y > self.threshold

    def graph(self, y: Variable) -> None:
        scale, shape = parameter("scale", 0.0), parameter("shape")
        ExceedanceRV().observe(y, np.float64(self.threshold), scale, shape)

    def start(self, data: Data) -> Point:
        """Given `shape / scale`, the best shape is a mean of logs, so the search is along a line (Grimshaw's)."""
        excesses = data.y[self.scored(data)] - self.threshold
        relative = excesses / excesses.max()

        def along(end_point: Any) -> tuple[Array, Array]:
            shape = np.log1p(np.multiply.outer(np.expm1(end_point), relative)).mean(axis=-1)
            return shape / np.expm1(end_point), shape

        def misfit(end_point: Any) -> Any:
            scale, shape = along(end_point)
            return np.log(scale) + shape

        values = np.array([misfit(part) for part in np.split(END_POINTS, 4)]).ravel()
        (dips,) = np.nonzero((values[1:-1] < values[:-2]) & (values[1:-1] <= values[2:]))
        if not len(dips):
            return {"scale": excesses.mean(), "shape": 0.0}
        best = dips[values[dips + 1].argmin()]
        scale, shape = along(minimize_scalar(misfit, bounds=END_POINTS[[best, best + 2]]).x)
        return {"scale": scale * excesses.max(), "shape": shape}

    def presolve(self, likelihood: Likelihood, x: Array) -> Array:
        return within_end_point(likelihood, x, self.threshold)

    def diagnose(self, point: Point, data: Data) -> Diagnosis | None:
        return diagnose_shape(point["shape"], "Try a lower `threshold`, or hold shape above -0.5 with `fixed=`.")

    def may_have_local_optima(self, point: Point, se: Point, data: Data) -> bool:
        """The start has compared them all."""
        return False


def fit_excesses(excesses: Array) -> PointEstimate:
    """The fit to positive amounts by which some threshold is exceeded. One graph serves every threshold."""
    likelihood = Likelihood(Exceedances(0.0), Data({"y": excesses}, {"y": ("y",)}, pd.RangeIndex(len(excesses))))
    return PointEstimate(likelihood, best_of(estimation.search(likelihood, starts=1)))
