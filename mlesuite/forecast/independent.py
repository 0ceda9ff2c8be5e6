"""The future of a model of independent rows."""

from dataclasses import dataclass

import numpy as np

from mlesuite.base.types import Array
from mlesuite.forecast.mixture import Mixture
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.likelihood.distributions import ErrorDistribution, NormalErrors
from mlesuite.model.simulation import one_step


class IndependentRows(PredictiveDistribution):
    """Draws of the graph's observed variable, given the regressors of the rows ahead."""

    def paths(self, count: int, rng: np.random.Generator) -> Array:
        past, ahead = self.origin.past, self.origin.ahead
        if self._reads_row_numbers:
            drawn = np.array([one_step(self.origin.extended, self.x, rng)[-len(ahead) :] for _ in range(count)])
        elif past.graph.resizable:
            (drawn,) = past.graph.draw(rng, *self._inputs(np.tile(range(len(ahead)), count)).values(), self.x)
        else:  # then every row has the same distribution
            samples = -(-count * len(ahead) // len(past.data))
            drawn = np.concatenate([one_step(past, self.x, rng) for _ in range(samples)])[: count * len(ahead)]
        return drawn.astype(float).reshape(count, *ahead.y.shape)

    def moments(self) -> tuple[Array, Array]:
        mean, variance = super().moments()
        if self.origin.past.graph.reads:
            return mean, variance
        return np.full_like(mean, mean[0]), np.full_like(variance, variance[0])

    def log_cdf(self, values: Array) -> Array:
        graph = self.origin.past.graph
        if (
            graph.cdf is None
            or not graph.resizable
            or self._reads_row_numbers
            or self.origin.whole.y.ndim > 1
            or graph.observed[0][0].dtype != "float64"
        ):
            raise NotImplementedError
        inputs = self._inputs(np.zeros(len(values), int)) | dict.fromkeys(graph.observations, values)
        return np.log(graph.cdf(*inputs.values(), self.x)[1])

    @property
    def _reads_row_numbers(self) -> bool:
        """As a trend does, so that a row cannot be taken out of its place."""
        return bool(self.origin.past.graph.reads & self.origin.past.graph.observations)

    def _inputs(self, periods: np.ndarray) -> dict[str, Array]:
        """The graph's data for some of the periods ahead, counted from zero."""
        extended, rows = self.origin.extended, len(self.origin.past.data) + periods
        inputs = {argument.name: array for argument, array in zip(extended.graph.data, extended.arrays)}
        return {name: array[rows] if len(array) == len(extended.data) else array for name, array in inputs.items()}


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

    def next_outcome(self) -> Mixture | None:
        location, scale = np.ravel(self.location)[0] - self.origin.baseline, np.ravel(self.scale)[0]
        return Mixture(self.errors, [(1.0, location, scale, *self.shape)])

    def has_tail_mean(self) -> bool:
        return self.errors.has_mean(*self.shape)

    @property
    def follows_shocks(self) -> bool:
        return True

    @property
    def simulated_columns(self) -> int:
        return 1

    def standardised_residuals(self) -> Array:
        past = self.origin.past
        assert past.graph.location_scale is not None
        location, square, *_ = past.graph.location_scale[1](*past.arrays, self.x)
        (observed,) = past.graph.observed_values(*past.arrays)
        return past.scored_rows((observed - location) / np.sqrt(square))

    def innovations_of(self, shocks: Array) -> Array:
        return self.errors.from_normal(shocks, *self.shape)

    def driven_by(self, innovations: Array, rng: np.random.Generator) -> Array:
        return self.location + self.scale * innovations

    def outcomes_driven_by(self, innovations: Array, rng: np.random.Generator) -> Array:
        return (self.location + self.scale * innovations) @ self.origin.exposures - self.origin.baseline
