"""The sampler's coordinates, and the posterior's log-density in them.

    z --whitening--> u --linear constraints--> straight --curved bound--> x

All of this runs as Python, and as machine code. It is one file because numba's cache watches only one.
"""

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np

from mlesuite.base.types import Array
from mlesuite.optimize.problem import Indices


class Spline(NamedTuple):
    """A matrix as a piecewise polynomial in one number. Beyond the knots it goes straight on."""

    knots: Array
    coefficients: Array
    """By piece and falling power."""


class Whitening(NamedTuple):
    """`u = centre + shear @ (exp(log_scales) * z)`, whose three parts are functions of a position on a ridge.

    Unless they are constants, that position is an entry of `centre`, and the shear is unit triangular in the other
    entries of `u` and `z`. So the log-determinant is that of the position's slope, plus the sum of `log_scales`.
    """

    position: Spline
    """The position and its slope, in one row, as functions of `z[0]`."""

    parts: Spline
    """The rows `[centre, log_scales, *shear]`."""


class LinearConstraints(NamedTuple):
    """`straight = origin + basis @ y`, where `y` keeps `rows @ [y, 1] >= 0` and is a function of any `u`."""

    origin: Array
    basis: Array
    rows: Array
    first: Indices
    """Rows `first[j]` up to `first[j + 1]` bound `y[j]`, given the entries before it."""


class CurvedBound(NamedTuple):
    """One entry is stretched with the room that the others leave it, so that its upper bound stays at `ceiling`."""

    entry: int
    """Negative if there is none."""

    floor: float
    ceiling: float
    nudges: Array
    """Steps for differences of the bound, as rows."""


class Target(NamedTuple):
    """What is sampled. In machine code each function is the `pointers` of a callback."""

    densities: Sequence[Any] | Indices
    """`x -> (value, gradient)` of the log-likelihood, and of any log prior."""

    bounds: Any
    walls: int
    """Whether there are bounds that the coordinates do not keep, and that the sampler runs into."""

    curved_bound: CurvedBound
    constraints: LinearConstraints
    whitening: Whitening


def log_density(target: Target, z: Array) -> tuple[float, Array]:
    """The posterior's, up to a constant, with its gradient."""
    u, whitening_log_det, parts, slopes, bend = _whiten(target.whitening, z)
    straight, jacobian, value, log_det_gradient = _constrain(target.constraints, u)
    x, ratio = stretch(target.curved_bound, target.bounds, straight)
    gradient = np.zeros(len(x))
    if not (ratio > 0 and _is_inside(target, x)):
        return -inf, np.zeros(len(z))
    for density in target.densities:
        term, term_gradient = call(density, x)
        value += term[0]
        gradient += term_gradient
    _pull_back_stretch(target.curved_bound, target.bounds, straight, ratio, gradient)
    gradient = gradient @ target.constraints.basis @ jacobian + log_det_gradient
    gradient = _pull_back_whitening(parts, slopes, bend, z, gradient)
    value += np.log(ratio) + whitening_log_det
    if not np.isfinite(value + gradient.sum()):
        return -inf, np.zeros(len(z))
    return value, gradient


def parameters(target: Target, draws: Array) -> Array:
    """The engine's vector for each row of draws of `z`."""
    x = np.empty((len(draws), len(target.constraints.origin)))
    for i in range(len(draws)):
        straight = _constrain(target.constraints, _whiten(target.whitening, draws[i])[0])[0]
        for j, entry in enumerate(stretch(target.curved_bound, target.bounds, straight)[0]):
            x[i, j] = entry
    return x


def call(function: Any, x: Array) -> tuple[Array, Array]:
    first, second, *_ = function(x)
    return np.atleast_1d(first), second


def _is_inside(target: Target, x: Array) -> bool:
    if not target.walls:
        return True
    lower, upper = call(target.bounds, x)
    return bool(((lower <= x) & (x <= upper)).all())


# Whitening


def _whiten(whitening: Whitening, z: Array) -> tuple[Array, float, Array, Array, float]:
    """`u`, the log-determinant, and the parts. Then the derivatives in `z[0]` of the parts and of the slope's log."""
    position, change = _evaluate(whitening.position, z[0])
    parts, slopes = _evaluate(whitening.parts, position[0, 0])
    u, slope = parts[0] + parts[2:] @ (np.exp(parts[1]) * z), position[0, 1]
    return u, np.log(slope) + parts[1].sum(), parts, slopes * slope, change[0, 1] / slope


def _evaluate(spline: Spline, at: float) -> tuple[Array, Array]:
    """Its value and its derivative, by Horner's rule."""
    knots, piece = spline.knots, 0
    inside = min(max(at, knots[0]), knots[-1])
    while knots[piece + 1] < inside:
        piece += 1
    value = spline.coefficients[piece, 0]
    derivative = np.zeros(value.shape)
    for coefficient in spline.coefficients[piece, 1:]:
        derivative = derivative * (inside - knots[piece]) + value
        value = value * (inside - knots[piece]) + coefficient
    return value + derivative * (at - inside), derivative


def _pull_back_whitening(parts: Array, slopes: Array, bend: float, z: Array, gradient: Array) -> Array:
    """From a gradient in `u` to one in `z`, with that of the log-determinant."""
    scales = np.exp(parts[1])
    pulled = gradient @ parts[2:] * scales
    pulled[0] += gradient @ (slopes[0] + slopes[2:] @ (scales * z)) + (pulled * z + 1) @ slopes[1] + bend
    return pulled


# Linear constraints


def interval(constraints: LinearConstraints, j: int, y: Array) -> tuple[float, float, int, int]:
    """The ends that earlier coordinates leave to coordinate `j`, and the rows that set them."""
    rows, lower, upper, below, above = constraints.rows, -inf, inf, -1, -1
    for r in range(constraints.first[j], constraints.first[j + 1]):
        rest = rows[r, -1]
        for i in range(j):
            rest += rows[r, i] * y[i]
        if rows[r, j] > 0 and -rest > lower:
            lower, below = -rest, r
        elif rows[r, j] < 0 and rest < upper:
            upper, above = rest, r
    return lower, upper, below, above


def _constrain(constraints: LinearConstraints, u: Array) -> tuple[Array, Array, float, Array]:
    """The point, `dy/du`, and the log of its determinant with the gradient of that."""
    size, rows = len(u), constraints.rows
    y, jacobian, log_det, gradient = np.zeros(size), np.zeros((size, size)), 0.0, np.zeros(size)
    for j in range(size):
        lower, upper, below, above = interval(constraints, j, y)
        fraction, widening = 0.0, 0.0  # how far y follows the upper end, and one over the width
        if below >= 0 and above >= 0:
            fraction, widening = 1 / (1 + np.exp(-u[j])), 1 / (upper - lower)
            y[j], jacobian[j, j] = lower + fraction / widening, fraction / (1 + np.exp(u[j])) / widening
            gradient[j] = 1 - 2 * fraction
        elif below >= 0:
            y[j], jacobian[j, j], gradient[j] = lower + np.exp(u[j]), np.exp(u[j]), 1.0
        elif above >= 0:
            y[j], jacobian[j, j], gradient[j], fraction = upper - np.exp(-u[j]), np.exp(-u[j]), -1.0, 1.0
        else:
            y[j], jacobian[j, j] = u[j], 1.0
        log_det += np.log(jacobian[j, j])
        for i in range(j):
            of_lower = -rows[below, i] if below >= 0 else 0.0
            of_upper = rows[above, i] if above >= 0 else 0.0
            if of_lower or of_upper:
                for k in range(i + 1):
                    jacobian[j, k] += ((1 - fraction) * of_lower + fraction * of_upper) * jacobian[i, k]
                    gradient[k] += (of_upper - of_lower) * widening * jacobian[i, k]
    return constraints.origin + constraints.basis @ y, jacobian, log_det, gradient


# A curved bound


def stretch(bound: CurvedBound, bounds: Any, straight: Array) -> tuple[Array, float]:
    """The engine's vector, and the ratio by which its entry was stretched."""
    if bound.entry < 0:
        return straight, 1.0
    x, ratio = straight.copy(), _ratio(bound, bounds, straight)
    x[bound.entry] = bound.floor + (x[bound.entry] - bound.floor) * ratio
    return x, ratio


def _ratio(bound: CurvedBound, bounds: Any, straight: Array) -> float:
    return (call(bounds, straight)[1][bound.entry] - bound.floor) / (bound.ceiling - bound.floor)


def _pull_back_stretch(bound: CurvedBound, bounds: Any, straight: Array, ratio: float, gradient: Array) -> None:
    """Turn a gradient in `x` into one in `straight`, with that of the ratio's logarithm."""
    if bound.entry < 0:
        return
    per_ratio = gradient[bound.entry] * (straight[bound.entry] - bound.floor) + 1 / ratio
    gradient[bound.entry] *= ratio
    for nudge in bound.nudges:
        gradient += per_ratio * (_ratio(bound, bounds, straight + nudge) - ratio) / (nudge @ nudge) * nudge


CALLEES = (
    _is_inside,
    _whiten,
    _evaluate,
    _pull_back_whitening,
    interval,
    _constrain,
    stretch,
    _ratio,
    _pull_back_stretch,
)
