"""What a model at given parameters says of the rows after its data. Paths are enough, and the rest are shortcuts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_ndtr, roots_laguerre

from mlesuite.base.types import Array, Point
from mlesuite.forecast.mixture import Mixture
from mlesuite.forecast.origin import Origin
from mlesuite.likelihood.distributions import ErrorDistribution

SIMULATED_CELLS, MOST_PATHS = 10_000_000, 200_000
"""What stands behind a forecast of moments: a second's work at most, and errors of about 0.3% at short horizons."""

SCORES = np.linspace(-7, 7, 57)
"""The normal scores of the quantiles that are integrated for moments. Beyond 7 a distribution function is rounding."""

LAGUERRE = roots_laguerre(32)
"""The nodes and weights that integrate a tail over the log of its probability."""

NO_MEAN = 0.98
"""The extreme-value index from which a tail has no mean, with a margin. From half of it there is no variance."""

BISECTIONS, SMALLEST_UNIT = 44, 1e-30
"""A quantile is bisected on `asinh(value / SMALLEST_UNIT)`, which finds it to ten digits in any units."""


class Elliptical(NamedTuple):
    """A row of which any portfolio `w` is `w @ means + sqrt(w @ scale_matrix @ w) * z`, for a `z` from `errors`.

    The entries of a column that is not held may be NaN.
    """

    means: Array
    scale_matrix: Array
    errors: ErrorDistribution
    shape: tuple[float, ...]

    def of_portfolio(self, origin: Origin) -> tuple[float, float]:
        """The location and the scale of the next outcome."""
        square = origin.of_portfolio(origin.of_portfolio(self.scale_matrix))
        return float(origin.of_portfolio(self.means)) - origin.baseline, max(float(square), 0) ** 0.5


class NormalMixture(NamedTuple):
    """A row that is one of several normals. Each array is by component."""

    probabilities: Array
    means: Array
    covariances: Array


class Allocation(NamedTuple):
    """Given the portfolio's outcome, each held position expects its mean, and its share of the surprise."""

    means: Array
    shares: Array

    @classmethod
    def of(cls, origin: Origin, means: Array, scale_matrix: Array) -> Self:
        """For columns whose sums, or last values, are elliptical."""
        assert origin.weights is not None
        weights = origin.weights[origin.held]
        parts = weights * origin.of_portfolio(scale_matrix[origin.held])
        return cls(weights * (means[origin.held] - origin.baselines), parts / (parts.sum() or 1.0))


@dataclass(frozen=True, eq=False)
class PredictiveDistribution(ABC):
    origin: Origin
    x: Array
    moment_paths: int | None = field(default=None, kw_only=True)
    """How many paths simulated moments take, where the draws of a posterior share the work."""

    moment_seed: int = field(default=0, kw_only=True)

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
        paths = self.origin.of_portfolio(self.paths(self.paths_for_moments, np.random.default_rng(self.moment_seed)))
        mean, variance = paths.mean(axis=0), paths.var(axis=0)
        if (quantiles := self._next_quantiles) is not None:
            densities, heaviest = np.exp(-(SCORES**2) / 2), max(self._tail_indices)
            mean[0] = np.average(quantiles, weights=densities)
            variance[0] = np.average((quantiles - mean[0]) ** 2, weights=densities)
            mean[:] = np.inf if heaviest > NO_MEAN else mean
            variance[:] = np.inf if heaviest > NO_MEAN / 2 else variance
        return mean, variance

    def moments_of(self, weights: Array) -> Array | None:
        """The `moments` of several portfolios, a row of weights each, if that is sooner done than one by one."""
        return None

    @property
    def paths_for_moments(self) -> int:
        return self.moment_paths or min(-(-SIMULATED_CELLS // self.origin.ahead.y.size), MOST_PATHS)

    def exact_tail(self, probability: float) -> tuple[float, float] | None:
        """The outcome's quantile, and its mean below that. With None, they have to be simulated."""
        if self.origin.horizon == 1 and (row := self.next_row()) is not None:
            return row.errors.tail(probability, *row.of_portfolio(self.origin), *row.shape)
        depths, weights = LAGUERRE
        quantiles = self._quantiles(np.log(probability) - np.r_[0, depths]) if self.origin.horizon == 1 else None
        if quantiles is None:
            return None
        mean = float(weights @ quantiles[1:]) if self.has_tail_mean() else -np.inf
        return quantiles[0] - self.origin.baseline, mean - self.origin.baseline

    def next_outcome(self) -> Mixture | None:
        """The outcome's distribution at a horizon of one, if its components have a location and a scale."""
        row = self.next_row()
        return None if row is None else Mixture(row.errors, [(1.0, *row.of_portfolio(self.origin), *row.shape)])

    def has_tail_mean(self) -> bool:
        """Whether the outcome has a mean in its lower tail, which no simulation can tell."""
        row = self.next_row()
        return self._tail_indices[0] < NO_MEAN if row is None else row.errors.has_mean(*row.shape)

    @property
    def is_exponential_in_innovations(self) -> bool:
        """Whether a later scale is, so that a Pareto tail of innovations leaves later outcomes without a mean."""
        return False

    @property
    def follows_shocks(self) -> bool:
        """Whether `outcomes` is driven by the shocks that it is given, which can then be chosen to reduce variance."""
        return False

    def outcomes(self, shocks: Array, rng: np.random.Generator) -> Array:
        """That of each path, given standard normal `shocks` by path and period. A low shock is a fall."""
        if self.follows_shocks:
            return self.outcomes_driven_by(self.innovations_of(shocks), rng)
        return np.concatenate([self.origin.outcomes(self.paths(len(c), rng)) for c in self.origin.in_chunks(shocks)])

    def outcomes_driven_by(self, innovations: Array, rng: np.random.Generator) -> Array:
        """Those of the paths of `driven_by`. At a horizon of one they must be a line in the innovation."""
        return np.concatenate(
            [self.origin.outcomes(self.driven_by(c, rng)) for c in self.origin.in_chunks(innovations)]
        )

    def paths_from(self, shocks: Array, rng: np.random.Generator) -> Array:
        """A path for each row of `shocks`, which drive it if it `follows_shocks`."""
        return self.driven_by(self.innovations_of(shocks), rng) if self.follows_shocks else self.paths(len(shocks), rng)

    @property
    def simulated_columns(self) -> int:
        """How many numbers a period of `outcomes` takes, which is its cost."""
        return int(self.origin.held.sum())

    def allocation(self) -> Allocation | None:
        """Exact contributions follow from it. With None, they have to be simulated."""
        row = self.next_row() if self.origin.horizon == 1 else None
        return None if row is None else Allocation.of(self.origin, row.means, row.scale_matrix)

    def next_row(self) -> Elliptical | None:
        """The next row's distribution over the columns, if it is elliptical."""
        return None

    def next_row_mixture(self) -> NormalMixture | None:
        """The same, if it is a mixture of normals."""
        return None

    def standardised_residuals(self) -> Array:
        """The portfolio's, one for each scored past row, on the scale of the innovations that `driven_by` takes."""
        raise NotImplementedError

    def driven_by(self, innovations: Array, rng: np.random.Generator) -> Array:
        """Paths by path, period and any column, given the portfolio's innovations by path and period."""
        raise NotImplementedError

    def innovations_of(self, shocks: Array) -> Array:
        """The model's own innovations, at the quantiles of some standard normal shocks."""
        raise NotImplementedError

    def log_score(self) -> float:
        """The log-density of the one row ahead, once that is known, given only the rows before it."""
        return self.origin.extended.terms(self.x)[-1]

    @cached_property
    def _next_quantiles(self) -> Array | None:
        return self._quantiles(log_ndtr(SCORES))

    @property
    def _tail_indices(self) -> tuple[float, float]:
        """The extreme-value index of the next observation's lower tail and of its upper, where they can be told."""
        if self._next_quantiles is None:
            return 0.0, 0.0
        distances = abs(self._next_quantiles - np.median(self._next_quantiles))
        lower, upper = np.log(distances[[0, -1]] / distances[[4, -5]]) / (log_ndtr(SCORES[4]) - log_ndtr(SCORES[0]))
        return lower, upper

    @np.errstate(all="ignore")
    def _quantiles(self, log_probabilities: Array) -> Array | None:
        at, step = np.zeros(len(log_probabilities)), np.arcsinh(SMALLEST_UNIT**-2)
        try:
            for _ in range(BISECTIONS):
                step /= 2
                at += np.where(self.log_cdf(SMALLEST_UNIT * np.sinh(at)) < log_probabilities, step, -step)
        except NotImplementedError:
            return None
        return SMALLEST_UNIT * np.sinh(at)


type Predict = Callable[[Origin, Array], PredictiveDistribution]


def moments_by_position(
    predict: Predict, positions: Sequence[Origin], x: Array, paths: int | None = None, seed: int = 0
) -> Array:
    """The means and then the variances, by position and period. The positions differ only in their weights."""
    first = predict(positions[0], x)
    if len(positions) > 1 and (found := first.moments_of(np.array([each.weights for each in positions]))) is not None:
        return found
    futures = [first, *(predict(position, x) for position in positions[1:])]
    if paths is not None:
        futures = [replace(future, moment_paths=paths, moment_seed=seed) for future in futures]
    return np.stack([future.moments() for future in futures], axis=1)
