"""The distribution of a sample: as it is, or with generalised Pareto tails."""

from dataclasses import dataclass
from functools import cached_property
from math import floor
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from mlesuite.base.errors import DataError
from mlesuite.base.types import Array
from mlesuite.forecast.exceedances import NO_MAXIMUM, fit_excesses
from mlesuite.likelihood.extreme_value import from_reduced

FEWEST_BEYOND = 2
"""How many residuals a level must leave in the tail. With one, both figures would be the worst day's."""

TAIL_SHARE, FEWEST_EXCESSES = 0.1, 25
"""The part of the residuals to which a tail is fitted, as in McNeil and Frey, and the fewest that will do."""

FURTHEST = 100
"""A fitted tail is followed to events that are this many times rarer than one in the whole sample."""

WHOLE = 1 + 1e-9
"""Lifts a count that rounding left just short of a whole number, as `(1 - 0.9) * 100` is."""


class ParetoTail(NamedTuple):
    """Losses exceed the `threshold` with a `probability`, by generalised Pareto amounts."""

    threshold: float
    probability: float
    scale: float
    shape: float

    @classmethod
    def fitted(cls, losses: Array) -> Self:
        """To the largest of some ascending losses. Where there is no maximum, it is the uniform at a shape of -1."""
        threshold = losses[-1 - floor(TAIL_SHARE * len(losses) * WHOLE)]
        excesses = losses[losses > threshold] - threshold
        if len(np.unique(excesses)) < FEWEST_EXCESSES / 2:
            raise DataError('The largest residuals are mostly ties, which fit no tail. Use method="historical".')
        fit = fit_excesses(excesses)
        scale, shape = fit.values
        if shape <= NO_MAXIMUM:
            scale, shape = excesses.max(), NO_MAXIMUM
        elif fit.solution.failed:
            raise DataError(f'The fit of a tail to the residuals is {fit.status}. Use method="historical".')
        return cls(threshold, len(excesses) / len(losses), scale, shape)

    def loss(self, probability: Array | float) -> Array:
        """That which is exceeded with a probability of at most the threshold's."""
        return self.threshold + from_reduced(np.log(self.probability / probability), self.scale, self.shape)

    def mean_beyond(self, loss: float) -> float:
        mean_excess = (
            (self.scale + self.shape * (loss - self.threshold)) / (1 - self.shape) if self.shape < 1 else np.inf
        )
        return loss + mean_excess


@dataclass(frozen=True, eq=False)
class Empirical:
    """Each of some values is as likely as any other."""

    ascending: Array

    def require_resolved(self, level: float) -> None:
        if (1 - level) * len(self.ascending) * WHOLE < FEWEST_BEYOND:
            raise DataError(
                f"`level` is {level!r}, which {len(self.ascending):,} residuals cannot resolve: it needs "
                f'{FEWEST_BEYOND / (1 - level):,.0f}. Use a lower level, more data, or method="evt".'
            )

    def tail(self, probability: float) -> tuple[float, float]:
        """The quantile, and the mean of that much probability from the bottom, of which the quantile has a part."""
        count = probability * len(self.ascending)
        quantile = self.ascending[floor(count * WHOLE)]
        return float(quantile), float(quantile + (self.ascending - quantile).clip(max=0).sum() / count)

    def from_normal(self, scores: Array) -> Array:
        """The values that have the ranks of these standard normal ones."""
        return self.ascending.take((ndtr(scores) * len(self.ascending)).astype(int), mode="clip")

    def heaviest_shape(self, both_tails: bool) -> float:
        """The extreme-value index, of the lower tail or of either."""
        return -np.inf


@dataclass(frozen=True, eq=False)
class WithParetoTails(Empirical):
    """The same in the middle. The upper tail is fitted only for paths, where a rise feeds later variances."""

    @cached_property
    def lower(self) -> ParetoTail:
        return ParetoTail.fitted(-self.ascending[::-1])

    @cached_property
    def upper(self) -> ParetoTail:
        return ParetoTail.fitted(self.ascending)

    def require_resolved(self, level: float) -> None:
        count = len(self.ascending)
        if count * TAIL_SHARE * WHOLE < FEWEST_EXCESSES:
            raise DataError(
                f'method="evt" fits a tail to the worst tenth of the residuals, and needs '
                f'{FEWEST_EXCESSES / TAIL_SHARE:.0f} in all, not {count}. Use more data, or method="model".'
            )
        if (1 - level) * count * FURTHEST * WHOLE < 1:
            raise DataError(
                f"`level` is {level!r}, too far beyond {count:,} residuals for their tail to resolve: it needs "
                f"{1 / ((1 - level) * FURTHEST):,.0f}. Use a lower level, or more data."
            )

    def tail(self, probability: float) -> tuple[float, float]:
        lower = self.lower
        if probability <= lower.probability:
            loss = float(lower.loss(probability))
            return -loss, -lower.mean_beyond(loss)
        quantile, mean = super().tail(probability)
        fitted_over_seen = -lower.mean_beyond(lower.threshold) - super().tail(lower.probability)[1]
        return quantile, mean + fitted_over_seen * lower.probability / probability

    def from_normal(self, scores: Array) -> Array:
        values = super().from_normal(scores)
        for sign, tail in (-1, self.lower), (1, self.upper):
            beyond = ndtr(-sign * scores)
            is_in_tail = beyond < tail.probability
            values[is_in_tail] = sign * tail.loss(beyond[is_in_tail])
        return values

    def heaviest_shape(self, both_tails: bool) -> float:
        return max(self.lower.shape, self.upper.shape) if both_tails else self.lower.shape
