"""Confidence intervals: Wald, profile likelihood and bias-corrected bootstrap."""

from collections.abc import Callable
from dataclasses import replace
from math import isfinite, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from mlesuite.base.types import Array, Mask
from mlesuite.estimate.climb import climb
from mlesuite.estimate.curvature import first_frame
from mlesuite.estimate.maximise import maximise
from mlesuite.estimate.problem import Problem, Solution, Trial

type Quantity = Callable[[Array], tuple[float, Array]]
"""A function of the parameter vector, with its gradient."""


class Station(NamedTuple):
    """A point on a profile, with the quantity's value and gradient there."""

    x: Array
    value: float
    gradient: Array
    depth: float
    """The root of the likelihood ratio."""

    frame: Array


def critical(level: float) -> float:
    """How many standard errors a two-sided interval spans on each side."""
    if not 0 < level < 1:
        raise ValueError(f"`level` must lie between 0 and 1, such as 0.95, not {level!r}.")
    return float(ndtri((1 + level) / 2))


@np.errstate(all="ignore")
def within_support(problem: Problem, x: Array, ends: Array) -> Array:
    """Each entry's end, cut to what that entry can reach while the other free entries give way."""
    cut = ends.copy()
    for j in np.flatnonzero(np.isfinite(ends) & (ends != x)):
        moved = np.where(np.arange(len(x)) == j, ends, x)
        if not problem.contains(moved):
            frame = problem.frame(x, np.where(moved == x, 1e4, 1) * abs(ends[j] - x[j]))
            step = np.linalg.lstsq(frame[[j]], [ends[j] - x[j]])[0]
            step, met = problem.step_inside(x, frame, step)
            reached = problem.clip(x + frame @ step, met)[j]
            cut[j] = ends[j] if abs(reached - ends[j]) < 1e-6 * abs(ends[j] - x[j]) else reached
    return cut


def entry(j: int, size: int) -> Quantity:
    gradient = np.zeros(size)
    gradient[j] = 1
    return lambda x: (x[j], gradient)


class Profile:
    """The likelihood along one quantity, with everything else maximised anew.

    The quantity is pulled towards a target by a stiff spring. Wherever that ends, the point is
    exactly on the profile, and bounds need no care: the quantity just stops short of the target.
    """

    def __init__(
        self, problem: Problem, solution: Solution, frame: Array, quantity: Quantity, linear: bool = False
    ) -> None:
        self.problem, self.quantity, self.top, self.frame = problem, quantity, solution.value, frame
        self.centre, self.linear = solution.x, linear

    @np.errstate(all="ignore")
    def side(self, sign: int, depth: float) -> tuple[float, list[tuple[float, float]]]:
        """Where the signed root of the likelihood ratio reaches `depth`, or else the end of the support.

        Also gives the points visited, as (quantity, fall in log-likelihood).
        """
        inner = Station(self.centre, *self.quantity(self.centre), 0.0, self.frame)
        if not isfinite(inner.value):
            inner = self._finite_start(inner)
            if sign * self.quantity(self.centre)[0] > 0 or not isfinite(inner.value):
                return float(self.quantity(self.centre)[0]), []
        first, outer = inner, None
        visited: list[tuple[float, float]] = []
        stride = depth * np.linalg.norm(inner.gradient @ self.frame)
        for _ in range(60):
            if not 0 < stride < np.inf:
                return inner.value, visited
            if outer is not None:  # the root of the likelihood ratio is nearly linear
                share = (depth - inner.depth) / (outer.depth - inner.depth)
                stride = abs(outer.value - inner.value) * min(max(share, 0.05), 0.95)
            new = self._pull(inner, inner.value + sign * stride)
            if new is None:
                stride, outer = stride / 4, None
                continue
            visited.append((new.value, new.depth**2 / 2))
            if abs(new.depth - depth) < 1e-4:
                return new.value, visited
            moved = sign * (new.value - inner.value)
            if new.depth > depth:
                outer = new
                continue
            if self._infinite_nearby(new, sign, depth):
                return sign * np.inf, visited
            if moved < 1e-7 * stride or (moved < 0.5 * stride and self._held(new)):
                return new.value, visited
            if abs(new.value - first.value) > 1e7 * (abs(first.value) + abs(visited[0][0] - first.value)):
                return sign * np.inf, visited
            rate = max((new.depth - inner.depth) / moved, 1e-300)
            stride, inner = min((depth - new.depth) / rate, 3 * abs(new.value - first.value)), new
        return (sign * np.inf if outer is None and inner.depth > 1e-3 else inner.value), visited

    def _infinite_nearby(self, point: Station, sign: int, depth: float) -> bool:
        """The quantity is infinite on a bound close by, where the likelihood is still high enough."""
        if self.linear:
            return False
        for number, distance, normal in zip(*self.problem.constraints(point.x, point.frame)):
            x = self.problem.clip(point.x - distance * (point.frame @ normal), [number])
            if distance < 1 and sign * self.quantity(x)[0] == np.inf and self._depth(self.problem.at(x)) < depth:
                return True
        return False

    def _held(self, point: Station) -> bool:
        """The bounds let the quantity go no further."""
        slope = point.gradient @ point.frame
        steps = [self.problem.step_inside(point.x, point.frame, s * slope / np.linalg.norm(slope))[0] for s in (1, -1)]
        return min(step @ step for step in steps) < 1e-12

    def _finite_start(self, point: Station) -> Station:
        """A neighbour of a maximum at which the quantity is infinite, as a half-life is at a unit root."""
        for column in (*self.frame.T, *-self.frame.T):
            x = self.problem.clip(point.x + 1e-3 * column)
            if isfinite(self.quantity(x)[0]):
                return Station(x, *self.quantity(x), self._depth(self.problem.at(x)), self.frame)
        return point

    def _depth(self, at: Trial) -> float:
        return sqrt(2 * max(self.top - at.value, 0))

    def _pull(self, start: Station, target: float) -> Station | None:
        slope = start.gradient @ start.frame
        scale, distance = np.linalg.norm(slope), abs(target - start.value)
        give = 0.01 * min(scale, distance) if self.linear else 0.03 * distance
        give = min(give, sqrt(0.01 * distance * scale / (1 + start.depth)))

        def evaluate(x: Array) -> tuple[Array, Array, Array]:
            (value, gradient, terms), (reached, direction) = self.problem.evaluate(x), self.quantity(x)
            stretch = (reached - target) / give
            return value - stretch * stretch / 2, gradient - stretch / give * direction, terms[:0]

        sprung = replace(self.problem, evaluate=evaluate, closed_form=None)
        unit, squeeze = slope / scale, give / sqrt(give**2 + scale**2)
        frame = start.frame - (1 - squeeze) * np.outer(start.frame @ unit, unit)
        at, _, converged = climb(sprung, sprung.at(start.x), frame, 1e-7)
        # A move that is long for what it cost has followed a ridge, on which the frame is no guide.
        length = np.linalg.norm(np.linalg.lstsq(start.frame, at.x - start.x)[0])
        converged &= length < 3 * (1 + self._depth(self.problem.at(at.x)))
        if not converged:
            at = self.problem.at(maximise(sprung, at.x).x)
        at, (value, gradient) = self.problem.at(at.x), self.quantity(at.x)
        if not isfinite(at.value + value):
            return None
        frame = start.frame if converged else first_frame(self.problem, at)
        return Station(at.x, value, gradient, self._depth(at), frame)


@np.errstate(all="ignore")
def centre_and_spread(draws: Array) -> tuple[Array, Array, Mask]:
    """Each column's mean and standard deviation, and whether it is too wild to have them.

    A ratio or a half-life has no mean. The median and half the central 68% range then stand in.
    """
    low, median, high = np.quantile(draws, [0.1587, 0.5, 0.8413], axis=0, method="closest_observation")
    mean, sd, half = draws.mean(axis=0), draws.std(axis=0, ddof=1), (high - low) / 2
    wild = ~np.isfinite(sd) | ((sd > 2.5 * half) & (half > 0))
    return np.where(wild, median, mean), np.where(wild, half, sd), wild


def bias_corrected(draws: Array, estimate: float, level: float) -> Array:
    """Efron's bias-corrected percentile interval."""
    draws = draws[~np.isnan(draws)]
    if not len(draws):
        return np.full(2, np.nan)
    below = ((draws < estimate).sum() + (draws == estimate).sum() / 2 + 0.5) / (len(draws) + 1)
    shares = ndtr(2 * ndtri(below) + critical(level) * np.array([-1, 1]))
    return np.quantile(draws, shares, method="closest_observation")
