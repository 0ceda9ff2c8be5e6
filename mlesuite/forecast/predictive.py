"""What a model at given parameters says of the rows after its data. Paths are enough, and the rest are shortcuts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, roots_laguerre

from mlesuite.base.types import Array, Point
from mlesuite.forecast.origin import Origin

SIMULATED_CELLS = 2_000_000
"""How many simulated numbers stand behind a forecast of moments."""

FEWEST_PATHS = 2000
"""Those of a long horizon, where fewer would leave errors of several percent."""

BISECTIONS, TINY = 44, 1e-30
"""A quantile is bisected on `asinh(value / TINY)`, which finds it to ten digits in any units."""


@dataclass(frozen=True, eq=False)
class PredictiveDistribution(ABC):
    origin: Origin
    x: Array

    @cached_property
    def point(self) -> Point:
        return self.origin.past.layout.unpack(self.x)

    @abstractmethod
    def paths(self, count: int, rng: np.random.Generator) -> Array:
        """Simulated futures, by path, period and any column."""

    def log_cdf(self, values: Array) -> Array:
        """That of the next observation, where it is one continuous number."""
        raise NotImplementedError

    def moments(self) -> tuple[Array, Array]:
        """The portfolio's mean and variance in each of the next periods. One that does not exist is infinite."""
        paths = self.origin.of_portfolio(self.paths(self.paths_for_moments, np.random.default_rng(0)))
        mean, variance = paths.mean(axis=0), paths.var(axis=0)
        scores = np.linspace(-7, 7, 57)
        if (quantiles := self._quantiles(log_ndtr(scores))) is not None:
            mean[0] = np.average(quantiles, weights=np.exp(-(scores**2) / 2))
            variance[0] = np.average((quantiles - mean[0]) ** 2, weights=np.exp(-(scores**2) / 2))
        return mean, variance

    @property
    def paths_for_moments(self) -> int:
        return max(SIMULATED_CELLS // max(self.origin.ahead.y.size, 10), FEWEST_PATHS)

    def exact_tail(self, probability: float) -> tuple[float, float] | None:
        """The outcome's quantile, and its mean below that. With None, they have to be simulated."""
        depths, weights = roots_laguerre(32)
        quantiles = self._quantiles(np.log(probability) - np.r_[0, depths]) if self.origin.horizon == 1 else None
        if quantiles is None:
            return None
        return quantiles[0] - self.origin.baseline, float(weights @ quantiles[1:]) - self.origin.baseline

    def has_tail_mean(self) -> bool:
        """Whether the outcome has a mean in its lower tail, which no simulation can tell."""
        return True

    @property
    def follows_shocks(self) -> bool:
        """Whether `outcomes` is driven by the shocks that it is given, which can then be chosen to reduce variance."""
        return False

    def outcomes(self, shocks: Array, rng: np.random.Generator) -> Array:
        """That of each path, given standard normal `shocks` by path and period. A low shock is a fall."""
        parts = np.array_split(shocks, min(len(shocks), len(self.origin.whole.names)))  # each the size of one series
        return np.concatenate([self.origin.outcomes(self.paths(len(part), rng)) for part in parts])

    def log_score(self) -> float:
        """The log-density of the one row ahead, once that is known, given only the rows before it."""
        return self.origin.extended.terms(self.x)[-1]

    @np.errstate(all="ignore")
    def _quantiles(self, log_probabilities: Array) -> Array | None:
        at, step = np.zeros(len(log_probabilities)), np.arcsinh(TINY**-2)
        try:
            for _ in range(BISECTIONS):
                step /= 2
                at += np.where(self.log_cdf(TINY * np.sinh(at)) < log_probabilities, step, -step)
        except NotImplementedError:
            return None
        return TINY * np.sinh(at)
