"""Independent positive observations: the exponential and the uniform."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Point


@dataclass(frozen=True)
class Positive(ms.Model):
    independent_rows = True

    def check(self, data: ms.Data) -> None:
        ms.require(data, data.y >= 0, data.names[0], "zero or more", "Use `Normal` or `StudentT` for signed data.")
        super().check(data)


@dataclass(frozen=True)
class Exponential(Positive):
    """Waiting times with density rate * exp(-rate * y).

    Notes
    -----
    The one parameter, `rate`, is in the inverse of the data's units. The derived `mean` is `1 / rate`.

    Examples
    --------
    >>> ms.models.Exponential().fit([1.0, 2.0, 4.0, 9.0]).params.round(3).to_dict()
    {'rate': 0.25}
    """

    def graph(self, y: Variable) -> None:
        rate = ms.parameter("rate", 0.0)
        pm.Deterministic("mean", 1 / rate)
        pm.Exponential("observed", rate, observed=y)

    def start(self, data: ms.Data) -> Point:
        return {"rate": 1 / data.y.mean()}


class UniformFit(ms.Fit):
    """A fit whose estimate is a sample maximum, to which the usual theory does not apply."""

    def conf_int(
        self, level: float = 0.95, method: str = "wald", *, names: Sequence[str] | None = None, **options: Any
    ) -> pd.DataFrame:
        """Compute the interval of `upper`. By default it is the exact one, from `max` to `max / (1 - level)^(1/n)`.

        Parameters
        ----------
        method : {"wald", "profile"}, default "wald"
            The default gives the exact interval. The bootstrap is refused, since none of its samples exceeds the
            maximum.
        """
        if method == "bootstrap":
            raise ValueError("No bootstrap sample exceeds the maximum, so its interval is wrong. The default is exact.")
        table = super().conf_int(level, method, names=names, **options)
        if method == "wald" and self.k:
            table.loc["upper"] = self.values[0] / np.array([1, (1 - level) ** (1 / (self.source or self).nobs)])
        return table


@dataclass(frozen=True)
class Uniform(Positive):
    """Observations that are uniform between 0 and `upper`.

    Notes
    -----
    The one parameter, `upper`, is in the data's units. Its estimate is the sample's maximum, so the verdict is always
    `boundary` and there is no standard error. The default interval is exact.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=ms.FitWarning):
    ...     fit = ms.models.Uniform().fit([1.0, 2.0, 4.0, 9.0])
    >>> fit.conf_int().round(2)
           lower  upper
    upper    9.0  19.03
    """

    fit_class = UniformFit

    def graph(self, y: Variable) -> None:
        edge = "upper is the sample maximum. It has no standard error: use `conf_int()`, which is exact."
        upper = ms.parameter("upper", y.max(), at_lower=edge)
        pm.Uniform("observed", 0, upper, observed=y)

    def start(self, data: ms.Data) -> Point:
        return {"upper": data.y.max()}
