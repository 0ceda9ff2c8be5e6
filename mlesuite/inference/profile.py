"""The profile likelihood of a parameter, or of any function of the parameters."""

from collections.abc import Callable
from dataclasses import replace
from math import isfinite, sqrt
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from mlesuite.base.types import TINY, Array
from mlesuite.optimize.climb import climb
from mlesuite.optimize.curvature import rough_hessian_root
from mlesuite.optimize.maximise import maximise
from mlesuite.optimize.problem import NO_STEP, Problem, Solution, Trial

STRIDES = 60
CLOSE = 1e-4  # in standard errors
FAR = 1e7  # so many standard errors stand for infinity
AT_REST = 1e-7  # the squared Newton step at which the spring has settled, well within CLOSE of the profile's height

type Quantity = Callable[[Array], tuple[float, Array]]
"""A function of the parameter vector, with its gradient."""

LOG_ACCURACY = 1e-5  # an end that is sought by its logarithm is found to five digits
NEIGHBOUR = 1e-3  # in standard errors: off a singular point, at no cost in likelihood


class Station(NamedTuple):
    """A point on a profile, with the quantity's value and gradient there."""

    x: Array
    value: float
    gradient: Array
    depth: float
    """The root of the likelihood ratio."""

    basis: Array


def entry(j: int, size: int) -> Quantity:
    gradient = np.zeros(size)
    gradient[j] = 1
    return lambda x: (x[j], gradient)


def end_below_infinity(problem: Problem, solution: Solution, j: int, depth: float) -> float:
    """The lower end of the interval of a positive entry whose maximum lies at infinity."""
    alone = np.arange(len(solution.x)) == j
    held = replace(problem, free=problem.free & ~alone)

    def excess(log_value: float) -> float:
        return solution.value - maximise(held, np.where(alone, np.exp(log_value), solution.x)).value - depth**2 / 2

    logs = np.log(solution.x[j]) - np.arange(STRIDES)
    beyond = next((log for log in logs if excess(log) > 0), None)
    if beyond is None:
        return problem.bounds(solution.x)[0][j]
    return np.exp(brentq(excess, beyond, beyond + 1, xtol=LOG_ACCURACY))


class Profile:
    """The likelihood along one quantity, with everything else maximised anew.

    It is followed outwards from `centre`, and `top` is the maximum. The quantity is pulled towards a
    target by a stiff spring. Wherever that ends, the point is exactly on the profile, and bounds need no
    care: the quantity just stops short of the target.
    """

    def __init__(
        self, problem: Problem, top: float, centre: Array, basis: Array, quantity: Quantity, linear: bool = False
    ) -> None:
        self.problem, self.quantity, self.top, self.basis = problem, quantity, top, basis
        self.centre, self.linear = centre, linear
        self.visited: dict[float, float] = {}
        """The root of the likelihood ratio at each value of the quantity that has been reached."""

    @np.errstate(all="ignore")
    def end(self, sign: int, depth: float) -> float:
        """Where the root of the likelihood ratio reaches `depth` on one side, or else the end of the support.

        It is missing if the profile cannot be followed that far.
        """
        start = Station(self.centre, *self.quantity(self.centre), self._depth(self.problem.at(self.centre)), self.basis)
        if isfinite(start.value):
            return self._outwards(start, sign, depth)
        neighbour = self._finite_start(start)
        inwards = sign * start.value < 0 and isfinite(neighbour.value)
        return self._outwards(neighbour, sign, depth) if inwards else start.value

    def _outwards(self, first: Station, sign: int, depth: float) -> float:
        """Stride away from the maximum until the likelihood has fallen too far, or the quantity can go no further."""
        inner = first
        stride = unit = depth * float(np.linalg.norm(first.gradient @ self.basis))
        for _ in range(STRIDES):
            if not 0 < stride < np.inf:
                return inner.value
            new = self._pull(inner, inner.value + sign * stride)
            if new is None:
                stride /= 4
                continue
            if new.depth > depth - CLOSE:
                return self._between(inner, new, depth)
            moved, travelled = sign * (new.value - inner.value), abs(new.value - first.value)
            if travelled > FAR * (abs(first.value) + unit) or self._infinite_nearby(new, sign, depth):
                return sign * np.inf
            if moved < stride / FAR or (moved < stride / 2 and self._held(new)):
                return new.value
            rate = max((new.depth - inner.depth) / moved, TINY)
            stride, inner = min((depth - new.depth) / rate, 3 * travelled), new
        # The strides have shrunk against an edge at which the likelihood is undefined, or else have got lost.
        return inner.value if stride < unit / FAR else np.nan

    def _between(self, inner: Station, outer: Station, depth: float) -> float:
        """False position, since the root of the likelihood ratio is nearly linear."""
        new: Station | None = outer
        for _ in range(STRIDES):
            if new is None:
                return np.nan
            if abs(new.depth - depth) < CLOSE:
                return new.value
            inner, outer = (inner, new) if new.depth > depth else (new, outer)
            fraction = min(max((depth - inner.depth) / (outer.depth - inner.depth), 0.05), 0.95)
            new = self._pull(inner, inner.value + fraction * (outer.value - inner.value))
        return inner.value  # the profile jumps here

    def _infinite_nearby(self, point: Station, sign: int, depth: float) -> bool:
        """The quantity is infinite on a bound close by, where the likelihood is still high enough."""
        if self.linear:
            return False
        for number, distance, normal in zip(*self.problem.constraints(point.x, point.basis)):
            x = self.problem.clip(point.x - distance * (point.basis @ normal), [number])
            if distance < 1 and sign * self.quantity(x)[0] == np.inf and self._depth(self.problem.at(x)) < depth:
                return True
        return False

    def _held(self, point: Station) -> bool:
        """The bounds let the quantity go no further."""
        gradient_along = point.gradient @ point.basis
        steps = [
            self.problem.step_inside(point.x, point.basis, s * gradient_along / np.linalg.norm(gradient_along))[0]
            for s in (1, -1)
        ]
        return min(float(step @ step) for step in steps) < NO_STEP

    def _finite_start(self, point: Station) -> Station:
        """A neighbour of a maximum at which the quantity is infinite, as a half-life is at a unit root."""
        for column in (*self.basis.T, *-self.basis.T):
            x = self.problem.clip(point.x + NEIGHBOUR * column)
            if isfinite(self.quantity(x)[0]):
                return Station(x, *self.quantity(x), self._depth(self.problem.at(x)), self.basis)
        return point

    def _depth(self, at: Trial) -> float:
        return sqrt(2 * max(self.top - at.value, 0))

    def _pull(self, start: Station, target: float) -> Station | None:
        """The point of the profile at which a spring towards `target` comes to rest."""
        gradient_along = start.gradient @ start.basis
        scale, distance = np.linalg.norm(gradient_along), abs(target - start.value)
        if not scale * distance > 0:
            return start
        compliance = 0.01 * min(scale, distance) if self.linear else 0.03 * distance
        compliance = min(compliance, sqrt(0.01 * distance * scale / (1 + start.depth)))

        def evaluate(x: Array) -> tuple[Array, Array, Array]:
            (value, gradient, terms), (reached, direction) = self.problem.evaluate(x), self.quantity(x)
            stretch = (reached - target) / compliance
            return value - stretch * stretch / 2, gradient - stretch / compliance * direction, terms[:0]

        sprung = replace(self.problem, evaluate=evaluate, closed_form=None)
        unit, squeeze = gradient_along / scale, compliance / sqrt(compliance**2 + scale**2)
        basis = start.basis - (1 - squeeze) * np.outer(start.basis @ unit, unit)
        at, _, converged = climb(sprung, sprung.at(start.x), basis, AT_REST)
        # A move that is long for what it cost has followed a ridge, on which the curvature is no guide.
        length = float(np.linalg.norm(np.linalg.lstsq(start.basis, at.x - start.x)[0]))
        converged &= length < 3 * (1 + self._depth(self.problem.at(at.x)))
        if not converged:
            at = self.problem.at(maximise(sprung, at.x).x)
        at, (value, gradient) = self.problem.at(at.x), self.quantity(at.x)
        if not isfinite(at.value + value):
            return None
        basis = self.problem.tangent(at.x, start.basis) if converged else rough_hessian_root(self.problem, at)
        self.visited[value] = self._depth(at)
        return Station(at.x, value, gradient, self._depth(at), basis)
