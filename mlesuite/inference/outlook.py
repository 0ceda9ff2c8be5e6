"""What a fitted model says of the observations after its data, and the risk that follows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from mlesuite.base.types import Array

PATHS = 100_000
"""How many paths stand behind a simulated figure."""


class Outlook(ABC):
    """The future of one series, given the data so far and the parameters."""

    @abstractmethod
    def moments(self, horizon: int) -> tuple[Array, Array]:
        """The mean and the variance of each of the next periods. One that does not exist is infinite."""

    @abstractmethod
    def tail(self, share: float) -> tuple[float, float]:
        """The next observation's quantile at `share`, and its mean below that, both exact."""

    @abstractmethod
    def paths(self, horizon: int, count: int, rng: np.random.Generator) -> Array:
        """Simulated futures, as `count` rows of `horizon` periods."""

    def has_tail_mean(self, horizon: int) -> bool:
        """Whether the sum of the next periods has a mean in its lower tail, which no simulation can tell."""
        return bool(np.isfinite(self.tail(0.01)[1]))

    def risk(self, level: float, horizon: int, rng: np.random.Generator) -> tuple[float, float]:
        """Value at risk and expected shortfall of the sum of the next periods, as positive losses."""
        if horizon == 1:
            quantile, mean = self.tail(1 - level)
            return -quantile, -mean
        batch = max(1, min(PATHS, 5_000_000 // horizon))
        sums = [self.paths(horizon, batch, rng).sum(axis=1) for _ in range(-(-PATHS // batch))]
        var, shortfall = empirical_risk(np.concatenate(sums), level)
        return var, shortfall if self.has_tail_mean(horizon) else np.inf


def pooled_risk(
    outlooks: Sequence[Outlook], level: float, horizon: int, rng: np.random.Generator
) -> tuple[float, float]:
    """The risk of a future that follows any one of the outlooks, each as likely. It is simulated at any horizon."""
    count = -(-max(PATHS, 4_000_000 // horizon) // len(outlooks))
    sums = [outlook.paths(horizon, count, rng).sum(axis=1) for outlook in outlooks]
    var, shortfall = empirical_risk(np.concatenate(sums), level)
    return var, shortfall if all(outlook.has_tail_mean(horizon) for outlook in outlooks) else np.inf


def empirical_risk(outcomes: Array, level: float) -> tuple[float, float]:
    quantile = np.quantile(outcomes, 1 - level)
    return -float(quantile), -float(outcomes[outcomes <= quantile].mean())
