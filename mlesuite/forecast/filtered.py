"""A model's future, driven by its own standardised residuals in place of the errors that it assumes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlesuite.base.errors import ArgumentError
from mlesuite.base.options import require_option
from mlesuite.base.types import Array
from mlesuite.forecast.predictive import Allocation, PredictiveDistribution
from mlesuite.forecast.residuals import Empirical, WithParetoTails

METHODS = "model", "historical", "evt"
"""The innovations: the model's own, its standardised residuals, or those with generalised Pareto tails."""


@dataclass(frozen=True, eq=False)
class Filtered(PredictiveDistribution):
    """Filtered historical simulation, or with Pareto tails McNeil and Frey's method."""

    future: PredictiveDistribution
    residuals: Empirical

    @classmethod
    def of(cls, future: PredictiveDistribution, method: str) -> Self:
        try:
            residuals = np.sort(future.standardised_residuals())
        except NotImplementedError:
            raise ArgumentError(
                f'method="{method}" does not apply to {future.origin.past.model.title}: its paths are not driven by '
                'one standardised residual a period, so there are none to resample. Use method="model".'
            ) from None
        return cls(future.origin, future.x, future, (WithParetoTails if method == "evt" else Empirical)(residuals))

    def exact_tail(self, probability: float) -> tuple[float, float] | None:
        """The next outcome is a line in the innovation, which two points give."""
        if self.origin.horizon > 1:
            return None
        location, moved = self.future.outcomes_driven_by(np.array([[0.0], [1.0]]), np.random.default_rng(0))
        quantile, mean = self.residuals.tail(probability)
        return float(location + (moved - location) * quantile), float(location + (moved - location) * mean)

    def has_tail_mean(self) -> bool:
        is_simulated = self.origin.horizon > 1
        limit = 0 if is_simulated and self.future.is_exponential_in_innovations else 1
        return self.residuals.heaviest_shape(both_tails=is_simulated) < limit

    @property
    def follows_shocks(self) -> bool:
        return True

    @property
    def simulated_columns(self) -> int:
        return self.future.simulated_columns

    def innovations_of(self, shocks: Array) -> Array:
        return self.residuals.from_normal(shocks)

    def driven_by(self, innovations: Array, rng: np.random.Generator) -> Array:
        return self.future.driven_by(innovations, rng)

    def outcomes_driven_by(self, innovations: Array, rng: np.random.Generator) -> Array:
        return self.future.outcomes_driven_by(innovations, rng)

    def paths(self, count: int, rng: np.random.Generator) -> Array:
        return self.driven_by(self.innovations_of(rng.standard_normal((count, self.origin.horizon))), rng)

    def allocation(self) -> Allocation | None:
        return self.future.allocation()


def by_method(future: PredictiveDistribution, method: str, level: float) -> PredictiveDistribution:
    """The future with the innovations of a method, which must be able to resolve the level."""
    require_option("method", method, METHODS)
    if method == "model":
        return future
    filtered = Filtered.of(future, method)
    filtered.residuals.require_resolved(level)
    return filtered
