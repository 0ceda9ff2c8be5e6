"""Levenberg-Marquardt steps, which carry a start to the least sum of squares far sooner than BFGS does."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dposv

from mlesuite.base.types import Array

type Linearised = Callable[[Array], tuple[float, Array, Array]]
"""Maps a point to its mean squared residual, and to the means of `J'J` and `J'r` for the slopes `J` of the fit."""

LONGEST = 1.5
"""The longest step in the log of a distance to a bound."""


@np.errstate(all="ignore")
def least_squares(linearised: Linearised, x: Array, lower: Array, upper: Array, enough: float) -> tuple[Array, float]:
    """The point reached, and its mean square. The search ends when a step promises less than a share `enough`.

    Steps are taken in the logs of distances to the bounds, so that they need no units and stay inside.
    An entry that has an upper bound must have a lower one.
    """
    bounded, capped = np.isfinite(lower), np.isfinite(upper)
    margin = np.where(capped, 1e-3 * (upper - lower), 1e-8)
    x = np.clip(x, lower + margin * ((x <= lower) | capped), upper - margin)
    square, products, pull = linearised(x)
    damping = 1e-2
    for _ in range(200):
        room = np.where(bounded, x - lower, 1.0)
        used = np.where(capped, room / (upper - lower), 0.0)
        scale = room * (1 - used)
        system, slope = products * scale * scale[:, None] / square, pull * scale / square
        step, damping = _damped_step(system, slope, damping)
        promise = step @ (2 * slope - system @ step)
        if not promise > enough:
            break
        growth = np.expm1(step)
        trial = x + np.where(bounded, scale * growth / (1 + used * growth), step)
        found = linearised(trial)
        kept = (1 - found[0] / square) / promise
        if kept > 0 and np.isfinite(found[1].sum()):
            x, (square, products, pull) = trial, found
        damping *= 0.1 if kept > 0.7 else 1 if kept > 0.25 else 5
    alone = x + pull / products.diagonal()  # an entry that would cross its bound has all but reached it
    return np.where(alone < lower, lower, np.where(alone > upper, upper, x)), square


def _damped_step(system: Array, slope: Array, damping: float) -> tuple[Array, float]:
    """The step under the least damping, from this one up, that keeps it short. Zero if there is none."""
    identity = np.eye(len(slope))
    for _ in range(60):
        _, step, failed = dposv(system + damping * identity, slope)
        if not failed and abs(step).max() <= LONGEST:
            return step, damping
        damping *= 3
    return np.zeros(len(slope)), damping
