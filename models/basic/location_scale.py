"""Independent observations around a centre: the normal, and Student's t."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Point
from mlesuite.likelihood.distributions import ErrorDistribution, NormalErrors, StudentErrors, robust_scale
from mlesuite.models.common.ties import spike_on_ties


@dataclass(frozen=True)
class LocationScale(ms.Model):
    distribution: ClassVar[ErrorDistribution]
    independent_rows = True

    def graph(self, y: Variable) -> ms.Outputs:
        mu, sigma, shape = ms.parameter("mu"), ms.parameter("sigma", 0.0), self.distribution.declare()
        pm.Deterministic("variance", sigma**2 * self.distribution.variance(*shape))
        self.distribution.observe(y, mu, sigma**2, *shape)
        return ms.Outputs(fitted=pt.full_like(y, mu), residuals=(y - mu) / sigma)

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        return self.distribution.priors()


@dataclass(frozen=True)
class Normal(LocationScale):
    """Independent normal observations. For a known variance, fit with `fixed={"sigma": ...}`.

    Notes
    -----
    The model is `y ~ Normal(mu, sigma)`. The mean `mu` and the standard deviation `sigma` are in the data's units, and
    `variance` is derived. The estimate of the variance divides by the number of rows, so it is too low in a small
    sample.

    Examples
    --------
    >>> fit = ms.models.Normal().fit([0.5, -1.2, 0.3, 2.1, -0.4, 0.9, -0.7, 1.3])
    >>> fit.params.round(3).to_dict()
    {'mu': 0.35, 'sigma': 1.022}
    """

    distribution = NormalErrors()

    def equations(self) -> list[str]:
        return ["y ~ Normal(mu, sigma)"]

    def start(self, data: ms.Data) -> Point:
        return {"mu": data.y.mean(), "sigma": data.y.std()}


@dataclass(frozen=True)
class StudentT(LocationScale):
    """Independent Student-t observations. `sigma` is the scale, which is below the standard deviation.

    Notes
    -----
    The model is::

        y = mu + sigma z,   z ~ t(nu)

    `mu` and `sigma` are in the data's units. The degrees of freedom `nu` may be infinite, which is the normal and a
    `boundary`. The derived `variance` is `sigma^2 nu / (nu - 2)`.

    Examples
    --------
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> ms.models.StudentT().fit(returns).params.round(2).to_dict()
    {'mu': 0.05, 'sigma': 0.71, 'nu': 2.7}
    """

    distribution = StudentErrors()

    def equations(self) -> list[str]:
        return ["y = mu + sigma z,  z ~ t(nu)", "variance = sigma^2 nu / (nu - 2)"]

    def start(self, data: ms.Data) -> Point:
        centre = np.median(data.y)
        return {"mu": centre, "sigma": robust_scale(data.y - centre), "nu": 5.0}

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        yield {"mu": data.y.mean(), "sigma": data.y.std(), "nu": 100.0}
        for probability in 0.5, 0.25, 0.75:
            centre = np.quantile(data.y, probability)
            yield {"mu": centre, "sigma": robust_scale(data.y - centre) / 3, "nu": 1.0}

    def may_have_local_optima(self, point: Point, se: Point, data: ms.Data) -> bool:
        return len(data) < 100 or point["nu"] < 1

    def diagnose(self, point: Point, data: ms.Data) -> ms.Diagnosis | None:
        return spike_on_ties(point["nu"], data)
