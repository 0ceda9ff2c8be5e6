"""A likelihood's limit on a bound where the joint density has none, as where a random effect's variance is zero.

Within a margin of such a bound, the likelihood is extrapolated from the margin. That is made so narrow that the
likelihood changes by less than `FLAT` across it.
"""

from collections.abc import Callable, Sequence
from math import isfinite

import numpy as np

from mlesuite.base.types import Array
from mlesuite.latent.marginal import Marginal

FIRST_MARGIN = 1e-2  # of the distance from the bound at which a search starts
FLAT = 1e-4
RELEVANT, FAR_BELOW = 20, 1e-2  # so far below the highest point yet, an error of this part of the rest does no harm
NARROWINGS, NARROWING = 12, 5
CANCELLED, DIGITS = 0.02, 6
"""What is left of a slope, and of a change in value, is only the extrapolation's error. A search must not take it for
the effect of a parameter that has none in the limit, as a process's persistence has none without shocks."""

CLEARANCE = 1e-3  # of a margin: where the mode is found that stands for its limit


class WithLimits:
    """A `Marginal` that is defined on its bounds, wherever it has a finite limit there."""

    def __init__(self, marginal: Marginal, bounds: Callable[[Array], Sequence[Array]]) -> None:
        self.marginal, self._bounds, self._highest = marginal, bounds, -np.inf
        self._widest = self._margins = np.zeros(0)
        self._singular: set[int] = set()

    def __call__(self, x: Array) -> tuple[Array, Array, Array]:
        """Margins that a far lower point called for are not kept, since they may be so narrow as to be noisy."""
        margins, found = self._margins.copy(), self._evaluate(x)
        if found[0] > self._highest + RELEVANT:
            self._highest, self._margins = float(found[0]), np.minimum(NARROWING * self._margins, self._widest)
        elif not found[0] > self._highest - RELEVANT and len(margins):
            self._margins = np.minimum(margins, self._widest)
        return found

    def _evaluate(self, x: Array) -> tuple[Array, Array, Array]:
        for _ in range(NARROWINGS):
            numbers, distances = self._near(x)
            if not len(numbers):
                return self.marginal(x)
            if found := self._extrapolated(x, numbers, distances):
                return np.array(found[0]), found[1], np.array([found[0]]).round(DIGITS)
        return self.marginal(x)

    def forget(self) -> None:
        """What one search has learnt, so that the next owes it nothing."""
        self._highest, self._margins = -np.inf, self._widest.copy()
        self.marginal.conditional.forget()

    def inside(self, x: Array) -> Array:
        """The point itself, or one so near to it that it has the same mode, and a Hessian."""
        if len(self._near(x)[0]):
            self._evaluate(x)
        numbers, distances = self._near(x)
        return x + (CLEARANCE * self._margins[numbers] - distances).clip(0) @ _inward(numbers, len(x))

    def _near(self, x: Array) -> tuple[np.ndarray, Array]:
        """The bounds within whose margins the point is, numbered as a `Problem` has them, and their distances."""
        lower, upper = self._bounds(x)
        slack = np.concatenate([x - lower, upper - x])
        if not len(self._margins):
            self._widest = FIRST_MARGIN * np.where(np.isinf(slack), 0, np.where(slack > 0, slack, 1))
            self._margins = self._widest.copy()
        for number in set(np.flatnonzero(abs(slack) < self._margins).tolist()) - self._singular:
            if self.marginal.conditional.is_defined(x - slack[number] * _inward(np.array([number]), len(x))[0]):
                self._margins[number] = self._widest[number] = 0
            else:
                self._singular.add(number)
        numbers = np.flatnonzero(abs(slack) < self._margins)
        return numbers, slack[numbers]

    def _extrapolated(self, x: Array, numbers: np.ndarray, distances: Array) -> tuple[Array | float, Array] | None:
        """By a parabola along each entry, from one and two margins. None if a margin had to be narrowed."""
        inward, margins = _inward(numbers, len(x)), self._margins[numbers]
        corner = x + (margins - distances) @ inward
        value, gradient, _ = self.marginal(corner)
        slopes, shortfall = inward @ gradient, max(self._highest - float(value) - RELEVANT, 0)
        flat = FLAT + FAR_BELOW * shortfall
        if not isfinite(value) or (shortfall and (slopes * margins > flat).any()):  # it only falls further
            return self.marginal(x)[:2]
        if (steep := ~(abs(slopes) * margins < flat)).any():
            self._margins[numbers[steep]] /= NARROWING
            return None
        further = np.array([self.marginal(corner + move)[1] for move in margins[:, None] * inward])
        bends = ((further * inward).sum(axis=1) - slopes) / margins
        if (steep := ~(abs(bends) * margins**2 < flat)).any():
            self._margins[numbers[steep]] /= NARROWING
            return None
        steps = distances - margins
        changes, outward = steps * (slopes + bends * steps / 2), margins * (slopes + bends * margins / 2)
        # The other entries' slopes change in proportion to the likelihood.
        shares = np.divide(changes, outward, np.zeros(len(steps)), where=outward != 0).clip(-1, 0)
        correction = shares @ (further - gradient)
        gradient = np.where(abs(gradient + correction) < CANCELLED * abs(correction), 0, gradient + correction)
        gradient[numbers % len(x)] = (slopes + bends * steps) * inward.sum(axis=1)
        return float(value + changes.sum()), gradient


def _inward(numbers: np.ndarray, size: int) -> Array:
    """The unit move that leaves each bound."""
    return np.where(numbers < size, 1.0, -1.0)[:, None] * (numbers[:, None] % size == np.arange(size))
