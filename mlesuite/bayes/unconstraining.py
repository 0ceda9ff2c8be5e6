"""The constraints that the sampler's coordinates keep.

Fixed parameters, ties, a prior's own support and bounds that depend on other parameters mostly come down to linear
constraints. Each coordinate in turn is then squeezed into the interval that the earlier ones leave it. One curved bound
is straightened first. Any other is a wall, which the sampler cannot cross.
"""

from collections.abc import Callable
from dataclasses import replace
from math import inf, log

import numpy as np

from mlesuite.base.types import Array, Mask
from mlesuite.bayes.coordinates import CurvedBound, LinearConstraints, interval, stretch
from mlesuite.optimize.problem import Indices, Problem, jacobian_along

LINEAR = 1e-8  # a bound that its linearisation predicts to this relative error is linear
ROUNDING = 1e-7  # a coefficient this much below a constraint's largest is left over from differencing
LEAST_PIVOT = 1e-3  # of a tie's largest coefficient: dividing by less would magnify its error
BOUND_ROUNDING = 1e-12  # a relative error in a bound that is rounding, and no sign of curvature
STEP = 1e-6  # for differences of a bound, in each entry's scale


@np.errstate(all="ignore")
def constraints_of(
    problem: Problem, origin: Array, scales: Array, limits: Array, further: Callable[[Array], Array]
) -> tuple[bool, CurvedBound, LinearConstraints]:
    """Whether there are walls, and what can be kept.

    `limits` has more lower and upper bounds, as two rows. The `further` values stay positive if they are linear.
    """
    basis = np.diag(scales)[:, problem.free]
    curved = _nearest_curved_bound(problem, origin, basis, ~np.isfinite(limits).any(axis=0))
    if problem.ties is not None:
        basis = _eliminate(basis, jacobian_along(problem.ties, origin, basis))

    def straight_bounds(straight: Array) -> tuple[Array, Array]:
        lower, upper = problem.bounds(straight)
        return lower, np.where(np.arange(len(upper)) == curved.entry, curved.ceiling, upper)

    own, walls = linear_rows(replace(problem, bounds=straight_bounds).slack, origin, basis)
    more, _ = linear_rows(lambda straight: further(stretch(curved, problem.bounds, straight)[0]), origin, basis)
    box = np.column_stack([np.vstack([basis, -basis]), np.r_[origin - limits[0], limits[1] - origin]])
    rows, first = _by_last_entry(np.vstack([own, more, box[np.isfinite(box[:, -1])]]), basis.shape[1])
    return walls, curved, LinearConstraints(origin.copy(), basis.copy(order="C"), rows.copy(order="C"), first)


def near_origin(constraints: LinearConstraints) -> Array:
    """Unconstrained coordinates of the origin, moved inside where it is on or beyond a bound."""
    u, y = np.zeros((2, constraints.basis.shape[1]))
    for j in range(len(u)):
        lower, upper, _, _ = interval(constraints, j, y)
        margin = min(0.5, (upper - lower) / 10)
        if not margin > 0:
            raise ValueError("The priors and the fixed values leave no room for the parameters.")
        y[j] = min(max(0, lower + margin), upper - margin)
        u[j] = (log(y[j] - lower) if lower > -inf else 0) - (log(upper - y[j]) if upper < inf else 0)
    return u


def linear_rows(slack: Callable[[Array], Array], origin: Array, basis: Array) -> tuple[Array, bool]:
    """The constraints that are linear, as rows, and whether there are others."""
    rows = np.column_stack([jacobian_along(slack, origin, basis), slack(origin)])
    probe = _probe(basis)
    error = abs(slack(origin + basis @ probe) - rows @ [*probe, 1])
    finite = np.isfinite(rows[:, -1])
    linear = finite & (error <= LINEAR * abs(rows).sum(axis=1))
    return rows[linear], bool((finite & ~linear).any())


def _probe(basis: Array) -> Array:
    """A short step in no special direction."""
    return 0.1 * np.cos(np.arange(basis.shape[1]))


def _nearest_curved_bound(problem: Problem, origin: Array, moves: Array, candidates: Mask) -> CurvedBound:
    lower, upper = problem.bounds(origin)
    lower_jacobian, upper_jacobian = np.split(jacobian_along(lambda x: np.hstack(problem.bounds(x)), origin, moves), 2)
    error = abs(problem.bounds(origin + moves @ _probe(moves))[1] - upper - upper_jacobian @ _probe(moves))
    curved = candidates & problem.free & (upper > lower) & np.isfinite(upper - lower)
    curved &= (error > LINEAR * abs(upper_jacobian).sum(axis=1)) & (error > BOUND_ROUNDING * abs(upper))
    # Stretching an entry must not move another's bounds, and needs a lower bound that stays put.
    curved &= ~lower_jacobian.any(axis=1)
    curved[problem.free] &= ~np.nan_to_num(np.vstack([lower_jacobian, upper_jacobian])).any(axis=0)
    if not curved.any():
        return CurvedBound(-1, 0.0, 0.0, np.zeros((0, len(origin))))
    j = int(np.where(curved, (upper - origin) / np.linalg.norm(upper_jacobian, axis=1), inf).argmin())
    return CurvedBound(j, lower[j], upper[j], np.array(STEP * moves.T[upper_jacobian[j] != 0], order="C"))


def _eliminate(basis: Array, ties: Array) -> Array:
    """Let the last coordinate of each tie follow from the others."""
    for i in range(len(ties)):
        tie = ties[i]
        if tie.any():
            last = np.flatnonzero(abs(tie) > LEAST_PIVOT * abs(tie).max())[-1]
            substitution = np.delete(np.eye(len(tie)) - np.outer(np.eye(len(tie))[last], tie / tie[last]), last, 1)
            basis, ties = basis @ substitution, ties @ substitution
    return basis


def _by_last_entry(rows: Array, size: int) -> tuple[Array, Indices]:
    """Sort constraints by their last coordinate, adding what they imply of earlier ones (Fourier-Motzkin)."""
    groups = []
    for j in reversed(range(size)):
        rows[:, :size][abs(rows[:, :size]) < ROUNDING * abs(rows[:, :size]).max(axis=1, keepdims=True)] = 0
        own, rows = rows[rows[:, j] != 0], rows[rows[:, j] == 0]
        own = own / abs(own[:, [j]])
        groups.append(own[np.unique(own.round(8), axis=0, return_index=True)[1]])
        implied = [a + b for a in groups[-1] if a[j] > 0 for b in groups[-1] if b[j] < 0]
        rows = np.vstack([rows, *(row for row in implied if abs(row[:size]).max() > ROUNDING)])
    return np.vstack(groups[::-1]), np.cumsum([0, *map(len, groups[::-1])])
