"""The future of independent rows from a location-scale family."""

from dataclasses import dataclass, replace

import numpy as np

from mlesuite.base.types import Array
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.likelihood.distributions import ErrorDistribution, NormalErrors


@dataclass(frozen=True)
class Independent(PredictiveDistribution):
    """Independent draws from a distribution, shifted and stretched."""

    distribution: ErrorDistribution
    shape: tuple[float, ...]
    mean: float
    scale: float

    def moments(self, horizon: int) -> tuple[Array, Array]:
        mean = self.mean if self.has_tail_mean(1) else np.inf
        return np.full(horizon, mean), np.full(horizon, self.scale**2 * self.distribution.variance(*self.shape))

    def tail(self, probability: float) -> tuple[float, float]:
        quantile, mean = (
            self.distribution.quantile(probability, *self.shape),
            self.distribution.tail_mean(probability, *self.shape),
        )
        return self.mean + self.scale * quantile, self.mean + self.scale * mean

    def paths(self, horizon: int, count: int, rng: np.random.Generator) -> Array:
        return self.mean + self.scale * self.distribution.draw(rng, (count, horizon), *self.shape)

    def tail_of_sum(self, probability: float, horizon: int) -> tuple[float, float] | None:
        if self.distribution != NormalErrors():
            return super().tail_of_sum(probability, horizon)
        return replace(self, mean=horizon * self.mean, scale=np.sqrt(horizon) * self.scale).tail(probability)

    @property
    def follows_shocks(self) -> bool:
        return True

    def sums(self, shocks: Array, rng: np.random.Generator) -> Array:
        return shocks.shape[1] * self.mean + self.scale * self.distribution.from_normal(shocks, *self.shape).sum(axis=1)
