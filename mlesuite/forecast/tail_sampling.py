"""Importance sampling of the shocks behind a large loss, on scrambled Sobol points."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from scipy.special import ndtri

from mlesuite.base.types import Array

SOBOL_DIMENSIONS = 32
"""Beyond these, Sobol points are no more even than pseudo-random ones, and are dearer."""

SOBOL_BITS = 30

JUMP_PROBABILITIES = 0.2, 0.8
"""The least and the most of the paths that have a jump. Neither way to a loss may go unsampled."""

RISE_PROBABILITY = 0.2
"""The share of the jumps that go up. A rise leads to a loss only through the volatility that follows it."""

DRIFT_SD = 0.75
"""The standard deviation along the drift. Given a large loss it is less still, but the weights need a margin."""

DRIFT_WITH_JUMP = 0.3
"""The part of the drift that a path with a jump keeps."""

KEPT_SEEDS, LONGEST_KEPT = 16, 32
"""How many seeds `even_draws` remembers, and up to what horizon. That is under 20 MB."""


@dataclass(frozen=True)
class Proposal:
    """A mixture of the two ways to a large loss: every shock leans along `direction`, or one of them is a jump.

    The first is the usual one under thin tails, and the second under fat ones.
    """

    tail_probability: float
    direction: Array
    """A unit vector with an entry for each period."""

    jump_probability: float = 0.5

    @classmethod
    def even(cls, tail_probability: float, horizon: int) -> Self:
        return cls(tail_probability, np.full(horizon, -(horizon**-0.5)))

    def fitted_to(self, shocks: Array, weights: Array) -> Self:
        """The proposal that is most like these weighted paths. A parabola in time smooths out their sampling error."""
        basis = np.vander(np.linspace(-1, 1, len(self.direction)), 3)
        mean = basis @ np.linalg.lstsq(basis, weights @ shocks)[0]
        drifting, jumping = self._density_ratios(shocks)
        jump_probability = np.clip(np.average(jumping / (drifting + jumping), weights=weights), *JUMP_PROBABILITIES)
        direction = mean / np.linalg.norm(mean) if mean[0] < 0 else self.direction
        return replace(self, direction=direction, jump_probability=jump_probability)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Shocks by path and period, and each path's likelihood ratio. Every call is an independent replicate."""
        horizon = len(self.direction)
        points = _sobol_points(count, 1 + horizon, rng)
        (jumps,) = np.nonzero(points[:, 0] < self.jump_probability)
        shocks = ndtri(points[:, 1:])

        # Sobol's leading coordinates are the most even, so a reflection turns the first onto the drift.
        along = self._drift + DRIFT_SD * shocks[:, 0]
        along[jumps] = DRIFT_WITH_JUMP * self._drift + shocks[jumps, 0]
        shocks[:, 0] = along
        mirror = self.direction - (np.arange(horizon) == 0)
        shocks -= np.outer(shocks @ mirror, 2 * mirror / (mirror @ mirror))

        sides, periods = np.divmod(
            np.interp(
                points[jumps, 0] / self.jump_probability, [0, 1 - RISE_PROBABILITY, 1], [0, horizon, 2 * horizon]
            ),
            horizon,
        )
        shocks[jumps, periods.astype(int)] += np.where(sides, self._jump, -self._jump)
        return shocks, 1 / np.add(*self._density_ratios(shocks))

    @property
    def _drift(self) -> float:
        """Where the tail of a normal sum begins."""
        return -ndtri(self.tail_probability)

    @property
    def _jump(self) -> float:
        """The shock that one of the periods exceeds with the tail's probability."""
        return -ndtri(self.tail_probability / len(self.direction))

    def _density_ratios(self, shocks: Array) -> tuple[Array, Array]:
        """The two parts of the mixture's density, over that of independent standard normals."""
        along, lean, jump = shocks @ self.direction, DRIFT_WITH_JUMP * self._drift, self._jump
        drifting = np.exp((along**2 - ((along - self._drift) / DRIFT_SD) ** 2) / 2) / DRIFT_SD
        rises, centres = np.exp(jump * shocks), np.exp(jump * lean * self.direction)
        tilts = RISE_PROBABILITY * (rises @ (1 / centres)) + (1 - RISE_PROBABILITY) * ((1 / rises) @ centres)
        jumping = np.exp(lean * along - (lean**2 + jump**2) / 2) * tilts / len(centres)
        return (1 - self.jump_probability) * drifting, self.jump_probability * jumping


def even_draws(tail_probability: float, horizon: int, count: int, seed: int) -> tuple[Array, Array]:
    """Those of `Proposal.even`. They cost more than the paths that they drive, so recent short ones are kept."""
    draw = _kept_draws if horizon <= LONGEST_KEPT else _kept_draws.__wrapped__
    shocks, weights = draw(tail_probability, horizon, count, seed)
    return shocks.copy(), weights.copy()


@lru_cache(maxsize=2 * KEPT_SEEDS)  # for two groups of levels
def _kept_draws(tail_probability: float, horizon: int, count: int, seed: int) -> tuple[Array, Array]:
    return Proposal.even(tail_probability, horizon).draw(count, np.random.default_rng(seed))


def _sobol_points(count: int, dimension: int, rng: np.random.Generator) -> Array:
    """Uniform points, each in the middle of its cell so that none is zero."""
    from scipy.stats import qmc  # which takes half a second to import

    even = min(dimension, SOBOL_DIMENSIONS)
    net = qmc.Sobol(even, bits=SOBOL_BITS, rng=rng).random_base2((count - 1).bit_length())[:count]
    rest = rng.integers(2**SOBOL_BITS, size=(count, dimension - even)) / 2**SOBOL_BITS
    return np.hstack([net, rest]) + 0.5 / 2**SOBOL_BITS
