"""Changes of coordinates that straighten a curved ridge or bound, which NUTS would keep running off or into."""

from collections.abc import Callable
from dataclasses import replace
from math import inf, log

import numpy as np

from mlesuite.base.types import Array, Mask
from mlesuite.bayes.unconstraining import LINEAR
from mlesuite.optimize.problem import Problem, jacobian_along

type Reparameterized = tuple[Problem, Callable[[Array], Array]]
"""A problem in other coordinates, with the map back from them."""

type Ridge = Callable[[Array], tuple[int, float, Array]]
"""An unbounded entry, the function of the others that it follows, and that function's gradient."""

BOUND_ROUNDING = 1e-12  # a relative error in a bound that is rounding, and no sign of curvature
STEP = 1e-6  # for differences of a bound, in each entry's scale


def along_ridge(problem: Problem, origin: Array, ridge: Ridge | None, candidates: Mask) -> Reparameterized:
    """Measure one entry from the ridge that it follows. Such a shear has no Jacobian."""
    if ridge is None or not (candidates & problem.free)[ridge(origin)[0]]:
        return problem, lambda x: x
    j, base, _ = ridge(origin)
    unit = np.eye(len(origin))[j]

    def evaluate(straight: Array) -> tuple[Array, Array, Array]:
        _, offset, shift_gradient = ridge(straight)
        value, gradient, terms = problem.evaluate(straight + (offset - base) * unit)
        return value, gradient + gradient[j] * shift_gradient, terms

    return replace(problem, evaluate=evaluate), lambda straight: straight + (ridge(straight)[1] - base) * unit


@np.errstate(all="ignore")
def under_flat_bound(problem: Problem, origin: Array, scales: Array, candidates: Mask) -> Reparameterized:
    """Hold the nearest curved upper bound still.

    That entry is stretched with the room that the others leave it, and the value includes the Jacobian.
    """
    moves = np.diag(scales)[:, problem.free]
    lower, upper = problem.bounds(origin)
    probe = 0.1 * np.cos(np.arange(moves.shape[1]))
    upper_jacobian = jacobian_along(lambda x: problem.bounds(x)[1], origin, moves)
    error = abs(problem.bounds(origin + moves @ probe)[1] - upper - upper_jacobian @ probe)
    curved = candidates & problem.free & (upper > lower) & np.isfinite(upper - lower)
    curved &= (error > LINEAR * abs(upper_jacobian).sum(axis=1)) & (error > BOUND_ROUNDING * abs(upper))
    # Stretching an entry must not move another's bounds, and needs a lower bound that stays put.
    lower_jacobian = jacobian_along(lambda x: problem.bounds(x)[0], origin, moves)
    curved &= ~lower_jacobian.any(axis=1)
    curved[problem.free] &= ~np.nan_to_num(np.vstack([lower_jacobian, upper_jacobian])).any(axis=0)
    if not curved.any():
        return problem, lambda x: x
    j = np.where(curved, (upper - origin) / np.linalg.norm(upper_jacobian, axis=1), inf).argmin()
    floor, ceiling = lower[j], upper[j]
    nudges = STEP * np.diag(scales)[problem.free & (scales > 0)][upper_jacobian[j] != 0]
    per_nudge = nudges / (nudges * nudges).sum(axis=1, keepdims=True)

    def stretch(x: Array) -> float:
        return (problem.bounds(x)[1][j] - floor) / (ceiling - floor)

    def restore(straight: Array, ratio: float | None = None) -> Array:
        x = straight.copy()
        x[j] = floor + (x[j] - floor) * (stretch(straight) if ratio is None else ratio)
        return x

    def evaluate(straight: Array) -> tuple[Array, Array, Array]:
        if not (ratio := stretch(straight)) > 0:
            return np.array(-inf), np.zeros(len(straight)), np.zeros(1)
        value, gradient, terms = problem.evaluate(restore(straight, ratio))
        shift_gradient = np.array([stretch(straight + nudge) - ratio for nudge in nudges]) @ per_nudge
        moved = gradient + (gradient[j] * (straight[j] - floor) + 1 / ratio) * shift_gradient
        moved[j] = gradient[j] * ratio
        return value + log(ratio), moved, terms

    def bounds(straight: Array) -> tuple[Array, Array]:
        lower, upper = problem.bounds(straight)
        return lower, np.where(np.arange(len(upper)) == j, ceiling, upper)

    return replace(problem, evaluate=evaluate, bounds=bounds), restore
