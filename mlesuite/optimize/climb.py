"""Quasi-Newton ascent that can land exactly on bounds."""

from itertools import pairwise
from math import isfinite, sqrt

import numpy as np

from mlesuite.base.types import Array
from mlesuite.optimize.problem import Problem, Trial

TOLERANCE = 1e-11
"""Stop when the squared length of the Newton step, in standard errors, is below this."""

NO_BOUNDS = np.zeros(0, int)


def climb(
    problem: Problem,
    at: Trial,
    frame: Array,
    tolerance: float = TOLERANCE,
    path: list[Array] | None = None,
    iterations: int = 150,
) -> tuple[Trial, Array, bool]:
    """BFGS within the span of a frame. Gives the last point, the updated frame, and whether it converged.

    The frame is a square root of the inverse Hessian, so in its coordinates the step is the gradient.
    """
    stalls = 0
    for _ in range(iterations):
        step = slope = at.gradient @ frame
        gain = step @ step
        if gain < tolerance:
            return at, frame, True
        if gain > len(at.terms) > 10:  # no sensible step changes every term by much more than one
            step = step * sqrt(len(at.terms) / gain)
        move, met = frame @ step, NO_BOUNDS
        x = at.x + move
        if inside := problem.contains(x):
            gain = slope @ step
        else:
            step, met = problem.step_inside(at.x, frame, step)
            move, gain = frame @ step, slope @ step
            x = problem.clip(at.x + move, met)
            if gain < tolerance:
                return at, frame, True

        rounding = 1e-14 * (abs(at.value) + len(at.terms))
        length, new = 1.0, problem.at(x)
        while (rise := new.value - at.value) < 1e-4 * length * gain - rounding:
            # The top of the parabola through both ends, within limits.
            shorten = length * gain / (2 * (length * gain - rise)) if isfinite(rise) else 0.5
            length *= min(max(shorten, 0.1), 0.5)
            if length * gain < 1e-14:
                return at, frame, gain < 1e-7
            x = at.x + length * move
            new = problem.at(x if inside else problem.clip(x))

        frame = _update(frame, length * step, slope - new.gradient @ frame)
        at = new
        if path is not None:
            path.append(at.x)
        stalls = stalls + 1 if rise < 1e-11 + rounding else 0
        if stalls > 4:
            return at, frame, gain < 1e-7
    return at, frame, False


def learnt(frame: Array, trials: list[Trial]) -> Array:
    """A frame updated by the gradients along another optimiser's path."""
    for before, after in pairwise(trials):
        step = np.linalg.lstsq(frame, after.x - before.x)[0]
        frame = _update(frame, step, (before.gradient - after.gradient) @ frame)
    return frame


def _update(frame: Array, step: Array, fall: Array) -> Array:
    """The BFGS update in product form, with Powell's damping where the function is hardly concave."""
    square, curve = step @ step, step @ fall
    if curve < 0.2 * square:
        share = 0.8 * square / (square - curve)
        fall, curve = share * fall + (1 - share) * step, 0.2 * square
    if not 0 < square * curve < np.inf:
        return frame
    return frame + (frame @ step)[:, None] * (step / sqrt(square * curve) - fall / curve)
