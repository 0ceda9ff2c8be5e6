"""Scales, scores and curvature, from differences of the exact gradient and of the pointwise terms.

A second-derivative graph would take far longer to compile, and no less time to run.
"""

from math import isfinite, sqrt
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dsyevd

from mlesuite.base.types import Array
from mlesuite.optimize.problem import Indices, Problem, Trial

STEP = 1e-4  # in standard errors
WELL_SCALED = 20  # how far from one the curvature in a basis may be, for its measurement to stand
LEAST_CURVATURE = 1e-6  # a flat direction is rescaled as if it had this much, and less counts as none
LEAST_NUDGE, MOST_NUDGE = 1e-6, 3e-2  # in standard errors: well above rounding, and still local
NO_EFFECT = 1e-12  # in standard errors: a change this small is rounding
LEAST_SIZE = 1e-8  # a smaller change counts as this, so that a step grows by a bounded factor
LONGEST_STEP = 1e40  # a direction that has no effect over this has none in any units
FIRST_STEP, FIRST_STEP_FROM_ZERO = 1e-5, 1e-6  # relative and absolute: guesses, which `nudge` corrects
STAND_IN_SCALE = 1e-2  # of an entry's own size, where the likelihood gives it no scale
CONCAVE_FLOOR, SADDLE_FLOOR = 1e-8, 1e-2  # on a rough curvature, which earns long steps only where it is concave
LEAST_RELATIVE_STEP = 1e-11  # of an entry, so that about five digits of the step survive the addition
SMOOTH_SKEW = 2e-3  # the part of a curvature by which its two sides may differ without a kink
SADDLE = -1e-3  # an eigenvalue below this is truly negative, and measuring again will not change that
BEND_STEP = 1e-2  # in standard errors: second differences of a bound need a longer step than `STEP`


class Curvature(NamedTuple):
    """The information matrix, as a basis along which it is plus or minus the identity."""

    inverse_hessian_root: Array
    eigenvalues: Array
    """Of the information in the basis that was measured. Near one if that basis was already good."""

    smooth: bool
    """The gradient changed alike on both sides of the point."""

    score_products: Array | None = None
    """The sum of each score's products with itself and its neighbours. It is near the identity in a right model."""

    @property
    def settled(self) -> bool:
        """The measurement can be trusted, and shows a maximum."""
        values = self.eigenvalues
        return self.smooth and (not len(values) or 1 / WELL_SCALED < values[0] <= values[-1] < WELL_SCALED)


def eigen(symmetric: Array) -> tuple[Array, Array]:
    """`np.linalg.eigh` without its overhead, which would be a tenth of a small fit."""
    return dsyevd(symmetric)[:2] if symmetric.size else (np.zeros(0), symmetric)


def nudge(problem: Problem, at: Trial, direction: Array, step: float) -> tuple[float, float, Trial]:
    """Find a step along a direction that moves the likelihood slightly, whatever the units.

    Gives the direction's scale (zero if it has no effect), the step and the trial there.
    """
    shrunk = False
    for _ in range(24):
        moved = problem.at(at.x + step * direction)
        if not isfinite(moved.value):
            step, shrunk = -0.1 * step, True
            continue
        change = moved.terms - at.terms
        size = sqrt(max(change @ change, abs(step * (direction @ (moved.gradient - at.gradient)))))
        if LEAST_NUDGE < size < MOST_NUDGE or (shrunk and NO_EFFECT < size < LEAST_NUDGE):
            return abs(step) / size, step, moved
        shrunk |= size > LEAST_NUDGE
        step *= STEP / max(size, LEAST_SIZE)
        if abs(step) > LONGEST_STEP:
            break
    return 0.0, step, at


def scales(problem: Problem, at: Trial) -> tuple[Array, Array]:
    """Each free entry's rough standard error given the others, and the information in those units."""
    found, size = np.zeros(len(at.x)), len(at.x)
    hessian = np.zeros((size, size))
    for j, direction in enumerate(np.eye(size)):
        if problem.free[j]:
            found[j], step, moved = nudge(problem, at, direction, FIRST_STEP * abs(at.x[j]) or FIRST_STEP_FROM_ZERO)
            hessian[j] = (moved.gradient - at.gradient) / step
    return found, -(hessian + hessian.T) / 2


def or_own_size(sizes: Array, x: Array) -> Array:
    """Scales, with a stand-in for entries that have no effect here but may have one elsewhere."""
    return np.where(sizes > 0, sizes, np.where(x == 0, STAND_IN_SCALE, STAND_IN_SCALE * abs(x)))


def rough_hessian_root(problem: Problem, at: Trial) -> Array:
    """A root of the inverse Hessian, made positive definite, at a point that may be far from the maximum."""
    sizes, information = scales(problem, at)
    basis = problem.basis(at.x, or_own_size(sizes, at.x))
    values, vectors = eigen(basis.T @ information @ basis)
    if not len(values):
        return basis
    floor = CONCAVE_FLOOR if values[0] > 0 else SADDLE_FLOOR
    return basis @ (vectors / np.sqrt(np.maximum(abs(values), floor)))


def stencil(problem: Problem, at: Trial, basis: Array) -> tuple[Array, list[tuple[Trial, Trial]]]:
    """A small step for each column of the basis, and the trials on either side."""
    reaches = abs(basis).sum(axis=1).tolist()
    largest = max((abs(x) / reach for x, reach in zip(at.x.tolist(), reaches) if reach), default=0)
    rounding = LEAST_RELATIVE_STEP * largest
    steps, pairs = np.full(basis.shape[1], min(max(STEP, rounding), 0.1)), []
    for j, column in enumerate(basis.T):
        for _ in range(6):
            move = steps[j] * column
            pair = problem.at(at.x + move), problem.at(at.x - move)
            if isfinite(pair[0].value + pair[1].value):
                break
            steps[j] /= 10
        pairs.append(pair)
    return steps, pairs


def scores(problem: Problem, at: Trial, basis: Array) -> Array:
    """The derivative of each term (rows) along each column of the basis."""
    found = np.empty((len(at.terms), basis.shape[1]), order="F")
    for j in range(basis.shape[1]):
        (step,), ((ahead, behind),) = stencil(problem, at, basis[:, [j]])
        found[:, j] = (ahead.terms - behind.terms) / (2 * step)
    return found


def measure(problem: Problem, at: Trial, basis: Array, active: Indices) -> Curvature:
    """The observed information along a basis that keeps the `active` constraints."""
    if not basis.shape[1]:
        return Curvature(basis, np.zeros(0), True)
    problem, at = problem.lagrangian(at, active)
    steps, pairs = stencil(problem, at, basis)
    gradients = np.array([[ahead.gradient, behind.gradient] for ahead, behind in pairs]) - at.gradient
    changes = gradients @ basis / steps[:, None, None]
    information = (changes[:, 1] - changes[:, 0]) / 2
    if len(active):
        information -= _bend(problem, at, basis, active)
    if not isfinite(information.sum()):
        return Curvature(basis, np.zeros(basis.shape[1]), False)
    values, vectors = eigen((information + information.T) / 2)
    # A kink may be all the curvature of the weakest direction, and so only a small part of each column's.
    curves, lopsided = information.diagonal().tolist(), abs((changes[:, 0] + changes[:, 1]).diagonal()).tolist()
    weakest, smooth = max(values[0], 1 / WELL_SCALED) / len(values), True
    for step, (ahead, behind), column, curve, skew in zip(steps.tolist(), pairs, basis.T, curves, lopsided):
        allowed = min(0.2 * weakest + (SMOOTH_SKEW + 3 * step) * abs(curve), 0.1 * abs(curve)) + LEAST_CURVATURE
        # Exactly on a kink both sides look alike, but the value falls twice as far as on a parabola.
        on_kink = (2 * at.value - ahead.value - behind.value) / step**2 - curve > allowed
        if not skew <= allowed or (on_kink and _along(problem, at, column, 10 * step) < curve - allowed):
            smooth = False
            break
    rescaling = vectors / np.sqrt(np.maximum(abs(values), LEAST_CURVATURE))
    differences, per_step = np.array([ahead.terms - behind.terms for ahead, behind in pairs]), rescaling.T / (2 * steps)
    lagged = differences[:, 1:] @ differences[:, :-1].T
    score_products = per_step @ (differences @ differences.T + lagged + lagged.T) @ per_step.T
    return Curvature(basis @ rescaling, values, smooth, score_products)


def settle(problem: Problem, at: Trial, basis: Array, active: Indices) -> Curvature:
    """Measure again in each rescaled basis, until an ill-conditioned Hessian is known accurately."""
    for _ in range(4):
        curvature = measure(problem, at, basis, active)
        if curvature.settled or not curvature.smooth or curvature.eigenvalues[0] < SADDLE:
            break
        basis = curvature.inverse_hessian_root
    return curvature


def _along(problem: Problem, at: Trial, direction: Array, step: float) -> float:
    """The curvature over a step. That of a kink shrinks as the step grows."""
    ahead, behind = problem.at(at.x + step * direction), problem.at(at.x - step * direction)
    return float((behind.gradient - ahead.gradient) @ direction) / (2 * step)


def _bend(problem: Problem, at: Trial, basis: Array, active: Indices) -> Array:
    """What curved constraints add to the Hessian along them."""
    entries, step = active % len(at.x), BEND_STEP

    def pull(move: Array) -> float:
        return float(np.concatenate(problem.bounds(at.x + step * move))[active] @ at.gradient[entries])

    base, sides = pull(0 * at.x), np.array([pull(column) for column in basis.T])
    if abs(pull(basis.sum(axis=1)) + pull(-basis.sum(axis=1)) - 2 * base) < LEAST_CURVATURE * step**2:
        return np.zeros((len(sides), len(sides)))
    corners = np.array([[pull(a + b) for b in basis.T] for a in basis.T])
    return np.nan_to_num((corners - sides - sides[:, None] + base) / step**2)
