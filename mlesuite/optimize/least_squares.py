"""Levenberg-Marquardt steps, which carry a start to the least sum of squares far sooner than BFGS does."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.sparse import csr_array

from mlesuite.base.types import Array, Mask

type Jacobian = Array | csr_array

MOST_STEPS = 200
FIRST_DAMPING = 1e-2

LONGEST = 1.5
"""The longest step, as the log of a factor."""

GOOD_GAIN, POOR_GAIN = 0.7, 0.25
"""The damping falls after a step that keeps more of its promised gain than the first, and rises below the second."""


@np.errstate(all="ignore")
def least_squares(
    linearised: Callable[[Array], tuple[Array, Jacobian]],
    start: Array,
    moving: Mask,
    bounds: Sequence[Array],
    usual: Array,
    *,
    tolerance: float,
    floor: float,
) -> tuple[Array, float]:
    """The point reached, and its sum of squares. `linearised` gives the residuals and the fitted values' Jacobian.

    The search ends when a step promises a relative gain below `tolerance`. `floor` is added to the sum of squares,
    so that this happens in an exact fit too. Steps are relative, so they need no units. An entry closes in on a
    bound by factors, and never crosses it. It leaves one by a fraction of its `usual` size, so it cannot stick there.
    """
    point, entries = start.copy(), np.flatnonzero(moving)

    def normal_equations(x: Array) -> tuple[float, Array, Array]:
        point[entries] = x
        residuals, jacobian = linearised(point)
        jacobian = jacobian[:, entries]
        return float(residuals @ residuals + floor), gram(jacobian), residuals @ jacobian

    x, lower, upper, usual = (values[entries] for values in (start, *bounds, usual))
    (squares, products, descent), damping = normal_equations(x), FIRST_DAMPING
    for _ in range(MOST_STEPS if len(x) else 0):
        scale = np.minimum(np.where(descent > 0, upper - x, x - lower), np.maximum(abs(x), abs(usual)))
        system, slope = products * scale * scale[:, None] / squares, descent * scale / squares
        step, damping = _damped_step(system, slope, damping)
        promised = step @ (2 * slope - system @ step)
        if not promised > tolerance:
            break
        room = np.where(step > 0, upper - x, x - lower)
        move = np.where(np.isinf(room), scale * np.expm1(abs(step)), -room * np.expm1(-abs(step) * scale / room))
        trial = x + np.sign(step) * np.nan_to_num(move)
        found = normal_equations(trial)
        gain_ratio = (1 - found[0] / squares) / promised
        if gain_ratio > 0 and np.isfinite(found[1].sum()):
            x, (squares, products, descent) = trial, found
        damping *= 0.1 if gain_ratio > GOOD_GAIN else 1 if gain_ratio > POOR_GAIN else 5
    alone = x + descent / products.diagonal()  # an entry that would cross its bound has all but reached it
    point[entries] = np.where(alone < lower, lower, np.where(alone > upper, upper, x))
    return point, squares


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
