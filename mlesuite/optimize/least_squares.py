"""Levenberg-Marquardt steps, which carry a start to the least sum of squares far sooner than BFGS does."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.sparse import csr_array

from mlesuite.base.types import Array, Mask

type Jacobian = Array | csr_array

MOST_STEPS = 200
FIRST_DAMPING = 1e-2

LONGEST = 1.5
"""The longest step, as the log of a factor."""

LINEAR = 1e-2
"""A last step that is shorter than this is taken on trust."""

GOOD_GAIN, POOR_GAIN = 0.7, 0.25
"""The damping falls after a step that keeps more of its promised gain than the first, and rises below the second."""


class Quadratic(NamedTuple):
    """A sum of squares r'r, with J'J and J'r for the Jacobian J of the fitted values in the leading entries."""

    squares: float
    products: Array
    descent: Array


@np.errstate(all="ignore")
def least_squares(
    quadratic: Callable[[Array], Quadratic],
    start: Array,
    moving: Mask,
    bounds: Sequence[Array],
    usual: Array,
    tolerance: float,
) -> tuple[Array, Array, Quadratic]:
    """The best point that was tried, a better one that is too near to be worth trying, and the first one's quadratic.

    The search ends when a step promises a relative gain below `tolerance`. Steps are relative, so they need no units.
    An entry closes in on a bound by factors, and never crosses it. It leaves one by a fraction of its `usual` size, so
    it cannot stick there.
    """
    entries = np.flatnonzero(moving)
    block = np.ix_(entries, entries)

    def whole(x: Array) -> Array:
        point = start.copy()
        point[entries] = x
        return point

    x, lower, upper, usual = (values[entries] for values in (start, *bounds, abs(usual)))
    at, damping, trial = quadratic(start), FIRST_DAMPING, x
    for _ in range(MOST_STEPS if len(x) else 0):
        descent = at.descent[entries]
        scale = np.minimum(np.where(descent > 0, upper - x, x - lower), np.maximum(abs(x), usual))
        system, slope = at.products[block] * (scale / at.squares) * scale[:, None], descent * scale / at.squares
        step, damping = _damped_step(system, slope, damping)
        promised = step @ (2 * slope - system @ step)
        room, length = np.where(step > 0, upper - x, x - lower), abs(step)
        move = np.where(np.isinf(room), scale * np.expm1(length), -room * np.expm1(-length * scale / room))
        trial = np.where(move > 0, x + np.copysign(move, step), x)
        if not promised > tolerance:
            trial = trial if length.max() < LINEAR else x
            break
        found = quadratic(whole(trial))
        gain_ratio = (1 - found.squares / at.squares) / promised
        if gain_ratio > 0 and np.isfinite(found.products[block].sum()):
            x, at = trial, found
        trial = x
        damping *= 0.1 if gain_ratio > GOOD_GAIN else 1 if gain_ratio > POOR_GAIN else 5
    # An entry that would cross its bound has all but reached it.
    alone = x + at.descent[entries] / at.products.diagonal()[entries]
    return whole(x), whole(np.where(alone < lower, lower, np.where(alone > upper, upper, trial))), at


def _damped_step(system: Array, slope: Array, damping: float) -> tuple[Array, float]:
    """The step under the least damping, from this one up, that keeps it short. Zero if there is none."""
    identity = np.eye(len(slope))
    for _ in range(60):
        _, step, failed = dposv(system + damping * identity, slope)
        if not failed and abs(step).max() <= LONGEST:
            return step, damping
        damping *= 3
    return np.zeros(len(slope)), damping


def gram(matrix: Jacobian) -> Array:
    products = matrix.T @ matrix
    return products if isinstance(products, np.ndarray) else products.toarray()
