"""A problem with non-linear equality constraints, such as a fixed half-life.

A search steps along the ties' tangent, and Newton's method brings each point back onto them. The curvature along
them is that of the Lagrangian. A bound that the ties already decide is no constraint of the search.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mlesuite.base.types import Array, Mask
from mlesuite.optimize.problem import ON_BOUND, TIED, Indices, Problem, Trial, split

EXACT = 1e-14  # a relative move that is rounding
CENTRAL_STEP = 1e-5  # relative: central differences over it are good to about ten digits
DEPENDENT = 1e-7  # a unit normal this near the span of others is in it, as far as such differences can tell
FAR_STEPS, NEAR_STEPS = 60, 10
"""Newton steps from any start, and from a search's trial point, which is better shortened than pursued."""

LONGEST_MOVE = 2.0  # of an entry in one Newton step, relative to its size
SUFFICIENT_DECREASE = 1e-2


class Linearised(NamedTuple):
    """The ties at a point, in terms that have no units."""

    sizes: Array
    """A size for each entry."""

    units: Array
    """How far each tie changes when the entries move by their sizes."""

    gaps: Array
    """The ties' values, in those units."""

    normals: Array
    """The ties' gradients, as rows, in those sizes and units."""


@dataclass(frozen=True, kw_only=True)
class CurvedProblem(Problem):
    ties_with_jacobian: Callable[[Array], tuple[Array, Array]]

    # Points

    def contains(self, x: Array) -> bool:
        return bool(self.slack(x).min() >= 0 and abs(self._linearised(x).gaps).max() < EXACT)

    def clip(self, x: Array, onto: ArrayLike = ()) -> Array:
        """It is NaN, where the likelihood is undefined, if there is no way back to the ties."""
        x, miss = self.nearest(x, onto, NEAR_STEPS)
        return x if miss < TIED else np.full(len(x), np.nan)

    def inside(self, x: Array) -> Array | None:
        x, miss = self.nearest(x)
        return x if miss < TIED else None

    def allows(self, x: Array, entry: int) -> bool:
        return replace(self, free=self.free & (np.arange(len(x)) != entry)).inside(x) is not None

    @np.errstate(all="ignore")
    def nearest(self, x: Array, onto: ArrayLike = (), steps: int = FAR_STEPS) -> tuple[Array, float]:
        """Where damped Newton steps towards the ties end, and the relative distance that is left."""
        on = np.isin(np.arange(2 * len(x)), onto)

        def distance(x: Array, ties: Array, scale: Linearised) -> float:
            slack = self.slack(x) / np.tile(scale.sizes, 2)
            return float(np.linalg.norm(np.r_[ties / scale.units, slack[on | (slack < 0)]]))

        x, miss = self._within_bounds(x, onto), np.inf
        for _ in range(steps):
            here = self._linearised(x)
            miss = distance(x, here.gaps * here.units, here)
            if not EXACT / 10 < miss < np.inf:
                break
            move = self._newton_move(x, here, on)
            for length in 0.5 ** np.arange(steps // 2 if miss > TIED else 1):
                trial = self._within_bounds(x + length * move, onto)
                ties, jacobian = self.ties_with_jacobian(trial)
                is_nearer = distance(trial, ties, here) < miss - SUFFICIENT_DECREASE * length * min(miss, 1)
                if is_nearer and np.isfinite(jacobian).all():
                    x = trial
                    break
            else:
                break
        return x, miss

    def _newton_move(self, x: Array, here: Linearised, on: Mask) -> Array:
        """The least relative move onto the linearised ties. It keeps to the bounds that it would otherwise cross."""
        slack = self.slack(x) / np.tile(here.sizes, 2)
        touching = np.flatnonzero(on | (slack < ON_BOUND))
        normals = self._bound_normals(x, here.sizes, touching)
        slack, kept = slack[touching], on[touching]
        while True:
            system = np.vstack([here.normals, normals[kept]]) * self.free
            step = _least_norm(system, -np.r_[here.gaps, slack[kept]])
            crossed = ~kept & (slack + normals @ step < 0)
            if not crossed.any():
                return here.sizes * step / max(abs(step).max() / LONGEST_MOVE, 1)
            kept |= crossed

    # Directions

    def tie_jacobian(self, x: Array, basis: Array) -> Array:
        return self.ties_with_jacobian(x)[1] @ basis

    def basis(self, x: Array, scales: Array) -> Array:
        return np.where(self.decides(x, lambda x: x)[:, None], 0, super().basis(x, scales))

    def tangent(self, x: Array, basis: Array) -> Array:
        sizes = (abs(x) + np.linalg.norm(basis, axis=1)) * self.free
        jacobian = self.ties_with_jacobian(x)[1]
        if not np.isfinite(jacobian).all():
            return basis
        moves = basis - sizes[:, None] * _least_norm(jacobian * sizes, jacobian @ basis)
        return np.where(self.decides(x, lambda x: x)[:, None], 0, moves)

    def constraints(self, x: Array, basis: Array) -> tuple[Indices, Array, Array]:
        """Without those that the ties decide, and with one of any that coincide along them."""
        numbers, distances, normals = super().constraints(x, basis)
        along = self._along_ties(x, lambda x: self.slack(x)[numbers])
        lengths = np.linalg.norm(along, axis=1)
        kept = np.flatnonzero(lengths > 0)
        planes = np.column_stack([along, self.slack(x)[numbers]])[kept] / lengths[kept, None]
        kept = kept[[not (abs(planes[:i] - plane).max(axis=1) < DEPENDENT).any() for i, plane in enumerate(planes)]]
        return numbers[kept], distances[kept], normals[kept]

    def decides(self, x: Array, function: Callable[[Array], Array]) -> Mask:
        return ~self._along_ties(x, function).any(axis=1)

    @np.errstate(all="ignore")
    def _along_ties(self, x: Array, function: Callable[[Array], Array]) -> Array:
        """A function's derivatives along the ties, a row for each value. One that is only rounding is zero."""
        here = self._linearised(x)
        gradients = _central_differences(function, x, np.diag(here.sizes)[:, self.free])
        along = gradients @ split(np.nan_to_num(here.normals[:, self.free]))[0]
        along[np.linalg.norm(along, axis=1) < DEPENDENT * np.linalg.norm(gradients, axis=1)] = 0
        return along

    def with_linear_ties(self, x: Array) -> Problem:
        here, lifted = self._linearised(x), self.decides(x, self.slack).reshape(2, -1)

        def bounds(point: Array) -> list[Array]:
            return list(np.where(lifted, [[-np.inf], [np.inf]], self.bounds(point)))

        return Problem(self.evaluate, bounds, self.free, lambda point: here.normals @ ((point - x) / here.sizes))

    def lagrangian(self, at: Trial, active: ArrayLike) -> tuple[Problem, Trial]:
        here = self._linearised(at.x)
        normals = np.vstack([here.normals, self._bound_normals(at.x, here.sizes, np.asarray(active, int))])
        forces = np.linalg.lstsq(normals[:, self.free].T, (at.gradient * here.sizes)[self.free], rcond=DEPENDENT)[0]
        multipliers = forces[: len(here.units)] / here.units

        def evaluate(x: Array) -> tuple[Array, Array, Array]:
            (value, gradient, terms), (ties, jacobian) = self.evaluate(x), self.ties_with_jacobian(x)
            return value - multipliers @ ties, gradient - multipliers @ jacobian, terms

        problem = replace(self, evaluate=evaluate)
        return problem, problem.at(at.x)

    @np.errstate(all="ignore")
    def _linearised(self, x: Array) -> Linearised:
        """An entry of zero takes the size at which it matters to the ties as much as the others do."""
        ties, jacobian = self.ties_with_jacobian(x)
        reach = np.linalg.norm(jacobian * x, axis=1)
        influence = (abs(jacobian) / np.where(reach > 0, reach, 1)[:, None]).max(axis=0)
        sizes = np.where(x != 0, abs(x), 1 / np.where(influence > 0, influence, 1))
        units = np.linalg.norm(jacobian * sizes, axis=1)
        units[units == 0] = 1
        return Linearised(sizes, units, ties / units, jacobian * sizes / units[:, None])

    def _bound_normals(self, x: Array, sizes: Array, numbers: Indices) -> Array:
        """The gradients of some constraints, each relative to the size of its entry."""
        if not len(numbers):
            return np.zeros((0, len(x)))
        gradients = _central_differences(lambda x: self.slack(x)[numbers], x, np.diag(sizes))
        return np.nan_to_num(gradients) / sizes[numbers % len(x), None]


def _central_differences(function: Callable[[Array], Array], x: Array, basis: Array) -> Array:
    changes = [function(x + move) - function(x - move) for move in CENTRAL_STEP * basis.T]
    return np.reshape(changes, (len(changes), len(function(x)))).T / (2 * CENTRAL_STEP)


def _least_norm(system: Array, targets: Array) -> Array:
    """The shortest solution of some equations, whatever their scales. Those that others imply do no harm."""
    lengths = np.linalg.norm(system, axis=1)
    lengths[lengths == 0] = 1
    return np.linalg.lstsq(system / lengths[:, None], (targets.T / lengths).T, rcond=DEPENDENT)[0]
