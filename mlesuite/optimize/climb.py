"""Quasi-Newton ascent that can land exactly on bounds."""

from itertools import pairwise
from math import isfinite, sqrt

import numpy as np

from mlesuite.base.types import Array
from mlesuite.optimize.problem import Problem, Trial

TOLERANCE = 1e-11
"""Stop when the squared length of the Newton step, in standard errors, is below this."""

FEW_TERMS = 10  # so few are parts of a likelihood, and not a term for each observation
ARMIJO = 1e-4  # the usual least part of the predicted rise that a step must achieve
STALLED = 1e-7  # a squared step that counts as converged once rounding stops all progress
NO_BOUNDS = np.zeros(0, int)

SUM_ROUNDING = 1e-14  # the error of a log-likelihood, for each unit of its size and each of its terms
LEAST_PREDICTED_RISE = 1e-14  # a line search gives up on a step that promises less, as rounding would hide it
LEAST_RISE = 1e-11  # a step that gains less than this beyond rounding has stalled


def climb(
    problem: Problem,
    at: Trial,
    inverse_hessian_root: Array,
    tolerance: float = TOLERANCE,
    path: list[Array] | None = None,
    iterations: int = 150,
    from_afar: bool = False,
) -> tuple[Trial, Array, bool]:
    """BFGS along the columns of a root of the inverse Hessian, in whose coordinates the step is the gradient.

    Gives the last point, the updated root, and whether it converged. A climb `from_afar` goes only halfway to a
    bound while much is left to gain, since on one it often sticks: a scale of zero is a stationary point.
    """
    stalls, inverse_hessian_root = 0, problem.tangent(at.x, inverse_hessian_root)
    for _ in range(iterations):
        step = gradient = at.gradient @ inverse_hessian_root
        gain = float(step @ step)
        if gain < tolerance:
            return at, inverse_hessian_root, True
        if gain > len(at.terms) > FEW_TERMS:  # no sensible step changes every term by much more than one
            step = step * sqrt(len(at.terms) / gain)
        move, met = inverse_hessian_root @ step, NO_BOUNDS
        x = at.x + move
        if inside := problem.contains(x):
            gain = float(gradient @ step)
        else:
            step, met = problem.step_inside(at.x, inverse_hessian_root, step)
            if from_afar and gradient @ step > 1:
                step, met = step / 2, NO_BOUNDS
            move, gain = inverse_hessian_root @ step, float(gradient @ step)
            x = problem.clip(at.x + move, met)
            if gain < tolerance:
                return at, inverse_hessian_root, True

        rounding = SUM_ROUNDING * (abs(at.value) + len(at.terms))
        length, new = 1.0, problem.at(x)
        while (rise := new.value - at.value) < ARMIJO * length * gain - rounding:
            # The top of the parabola through both ends, within limits.
            shorten = length * gain / (2 * (length * gain - rise)) if isfinite(rise) else 0.5
            length *= min(max(shorten, 0.1), 0.5)
            if length * gain < LEAST_PREDICTED_RISE:
                return at, inverse_hessian_root, gain < STALLED
            x = at.x + length * move
            new = problem.at(x if inside else problem.clip(x))

        turned = problem.tangent(new.x, inverse_hessian_root)
        gradient_change = (at.gradient - new.gradient) @ turned
        if turned is not inverse_hessian_root:
            gradient_change += gradient - at.gradient @ turned
        inverse_hessian_root = _update(turned, length * step, gradient_change)
        at = new
        if path is not None:
            path.append(at.x)
        stalls = stalls + 1 if rise < LEAST_RISE + rounding else 0
        if stalls > 4:
            return at, inverse_hessian_root, gain < STALLED
    return at, inverse_hessian_root, False


def learnt(inverse_hessian_root: Array, trials: list[Trial]) -> Array:
    """The root, updated by the gradients along another optimiser's path."""
    for before, after in pairwise(trials):
        step = np.linalg.lstsq(inverse_hessian_root, after.x - before.x)[0]
        gradient_change = (before.gradient - after.gradient) @ inverse_hessian_root
        inverse_hessian_root = _update(inverse_hessian_root, step, gradient_change)
    return inverse_hessian_root


def _update(inverse_hessian_root: Array, step: Array, gradient_change: Array) -> Array:
    """The BFGS update in product form, with Powell's damping where the function is hardly concave."""
    square, curve = step @ step, step @ gradient_change
    if curve < 0.2 * square:
        damping = 0.8 * square / (square - curve)
        gradient_change, curve = damping * gradient_change + (1 - damping) * step, 0.2 * square
    if not 0 < square * curve < np.inf:
        return inverse_hessian_root
    correction = step / sqrt(square * curve) - gradient_change / curve
    return inverse_hessian_root + (inverse_hessian_root @ step)[:, None] * correction
