"""The lower tail of a mixture of location-scale distributions, such as one for each draw of a posterior."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from scipy.optimize import brentq
from scipy.special import logsumexp, ndtri

from mlesuite.base.types import Array
from mlesuite.compiler.function import interpreted
from mlesuite.compiler.lock import LOCK
from mlesuite.likelihood.distributions import ErrorDistribution

QUANTILE_ACCURACY = 1e-9  # of a typical scale

STEPS, STEP = np.linspace(-2.75, 4.75, 61, retstep=True)
DEPTHS = np.exp(np.pi / 2 * np.sinh(STEPS))
WIDTHS = STEP * np.pi / 2 * np.cosh(STEPS) * DEPTHS
"""Takahasi and Mori's exp-sinh rule on the half line. It reaches far enough for the mean of a t with `nu` of 1.2."""


class Mixture(NamedTuple):
    """Each component is a row: its probability, its location, its scale and the shape of the errors."""

    errors: ErrorDistribution
    components: Sequence[Sequence[float]]

    @classmethod
    def pooled(cls, mixtures: Sequence[Mixture], weights: Array) -> Mixture:
        rows = [
            (weight * probability, *rest)
            for weight, mixture in zip(weights.tolist(), mixtures)
            for probability, *rest in mixture.components
        ]
        return cls(mixtures[0].errors, rows)

    def tail(self, probability: float) -> tuple[float, float]:
        """The quantile, and the mean below it."""
        weights, locations, scales, *shape = np.array(self.components).T
        cdf, log_density = _functions(self.errors, len(shape))
        size = weights @ scales

        @cache
        def excess(value: float) -> float:
            """In normal scores, which are nearly linear in the value."""
            below = weights @ cdf((value - locations) / scales, *shape)[0]
            return ndtri(np.clip(below, probability / 1e6, 1 - 1e-12)) - ndtri(probability)

        guess, reach = weights @ locations + size * ndtri(probability), size / 2
        if np.isnan(excess(guess - reach)):
            return np.nan, np.nan
        while excess(guess - reach) > 0 or excess(guess + reach) < 0:
            reach *= 2
        quantile = brentq(excess, guess - reach, guess + reach, xtol=QUANTILE_ACCURACY * size)
        if not all(_has_mean(self.errors, *row[3:]) for row in self.components):
            return quantile, -np.inf
        # Each component is integrated away from its centre. Where that is upwards, its mean of zero gives the rest.
        z = (quantile - locations) / scales
        densities = np.exp(log_density(z + np.where(z > 0, 1, -1) * DEPTHS[:, None], *shape)[0])
        shortfalls = (WIDTHS * DEPTHS) @ densities + z.clip(0)
        return quantile, quantile - shortfalls @ (weights * scales) / probability

    def log_density(self, value: float) -> float:
        weights, locations, scales, *shape = np.array(self.components).T
        (logs,) = _functions(self.errors, len(shape))[1](((value - locations) / scales)[None], *shape)
        return float(logsumexp(logs[0], b=weights / scales))


@cache
def _functions(errors: ErrorDistribution, count: int) -> tuple[Callable, Callable]:
    """The distribution function and the log-density, for a vector of each of `count` shapes."""
    with LOCK:
        z, grid, shape = pt.dvector(), pt.dmatrix(), [pt.dvector() for _ in range(count)]
        log_density = errors.logp(grid, pt.ones((), "float64"), *shape)
        return interpreted([z, *shape], [errors.cdf(z, *shape)]), interpreted([grid, *shape], [log_density])


@lru_cache(maxsize=2**14)
def _has_mean(errors: ErrorDistribution, *shape: float) -> bool:
    """A backtest asks about the same draws every day."""
    return errors.has_mean(*shape)
