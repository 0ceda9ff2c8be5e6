"""What a fitted model says of the observations after its data."""

from abc import ABC, abstractmethod

import numpy as np

from mlesuite.base.types import Array


class PredictiveDistribution(ABC):
    """The future of one series, given the data so far and the parameters."""

    @abstractmethod
    def moments(self, horizon: int) -> tuple[Array, Array]:
        """The mean and the variance of each of the next periods. One that does not exist is infinite."""

    @abstractmethod
    def tail(self, tail_probability: float) -> tuple[float, float]:
        """The next observation's quantile at `tail_probability`, and its mean below that, both exact."""

    @abstractmethod
    def paths(self, horizon: int, count: int, rng: np.random.Generator) -> Array:
        """Simulated futures, as `count` rows of `horizon` periods."""

    def has_tail_mean(self, horizon: int) -> bool:
        """Whether the sum of the next periods has a mean in its lower tail, which no simulation can tell."""
        return bool(np.isfinite(self.tail(0.01)[1]))

    def tail_of_sum(self, tail_probability: float, horizon: int) -> tuple[float, float] | None:
        """As `tail`, for the sum of the next periods. With None, it has to be simulated."""
        return self.tail(tail_probability) if horizon == 1 else None

    @property
    def follows_shocks(self) -> bool:
        """Whether `sums` is driven by the shocks that it is given, so that they can be chosen to reduce variance."""
        return False

    def sums(self, shocks: Array, rng: np.random.Generator) -> Array:
        """The sum of each path, given standard normal `shocks` by path and period. A low shock is a fall."""
        count, horizon = shocks.shape
        return self.paths(horizon, count, rng).sum(axis=1)
