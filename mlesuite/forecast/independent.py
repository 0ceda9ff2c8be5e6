"""The future of a model of independent rows."""

from dataclasses import dataclass

import numpy as np

from mlesuite.base.data import Data
from mlesuite.base.types import Array
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.likelihood.distributions import ErrorDistribution, NormalErrors
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.simulation import one_step


class IndependentRows(PredictiveDistribution):
    """Draws of the graph's observed variable, given the regressors of the rows ahead."""

    def paths(self, count: int, rng: np.random.Generator) -> Array:
        past, ahead = self.origin.past, self.origin.ahead
        if past.graph.resizable:
            drawn = one_step(self._on(ahead.rows(np.tile(range(len(ahead)), count))), self.x, rng)
        else:  # then every row has the same distribution
            samples = -(-count * len(ahead) // len(past.data))
            drawn = np.concatenate([one_step(past, self.x, rng) for _ in range(samples)])[: count * len(ahead)]
        return drawn.reshape(count, *ahead.y.shape)

    def moments(self) -> tuple[Array, Array]:
        mean, variance = super().moments()
        if self.origin.past.graph.reads:
            return mean, variance
        return np.full_like(mean, mean[0]), np.full_like(variance, variance[0])

    def log_cdf(self, values: Array) -> Array:
        graph, ahead = self.origin.past.graph, self.origin.ahead
        if graph.cdf is None or not graph.resizable or ahead.y.ndim > 1 or graph.observed[0][0].dtype != "float64":
            raise NotImplementedError
        return np.log(graph.cdf(*self._on(ahead.rows(np.zeros(len(values), int)).observing(values)).arrays, self.x)[1])

    def _on(self, data: Data) -> Likelihood:
        return Likelihood(self.origin.past.model, data)


@dataclass(frozen=True, eq=False)
class LocationScale(IndependentRows):
    """A series or a portfolio whose errors have a location and a scale, for all periods or for each."""

    errors: ErrorDistribution
    shape: tuple[float, ...]
    location: Array | float
    scale: Array | float

    def moments(self) -> tuple[Array, Array]:
        mean, variance = (
            self.location if self.has_tail_mean() else np.inf,
            self.scale**2 * self.errors.variance(*self.shape),
        )
        return np.full(self.origin.horizon, mean), np.full(self.origin.horizon, variance)

    def exact_tail(self, probability: float) -> tuple[float, float] | None:
        origin = self.origin
        if origin.horizon > 1 and self.errors != NormalErrors():
            return None
        location, scale = (origin.exposures * self.location).sum(), np.linalg.norm(origin.exposures * self.scale)
        return self.errors.tail(probability, location - origin.baseline, scale, *self.shape)

    def has_tail_mean(self) -> bool:
        return self.errors.has_mean(*self.shape)

    @property
    def follows_shocks(self) -> bool:
        return True

    def outcomes(self, shocks: Array, rng: np.random.Generator) -> Array:
        paths = self.location + self.scale * self.errors.from_normal(shocks, *self.shape)
        return paths @ self.origin.exposures - self.origin.baseline
