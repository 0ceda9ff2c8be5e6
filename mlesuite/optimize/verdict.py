"""Judge a point from the likelihood around it, whatever the optimiser claimed."""

from math import isfinite, sqrt
from typing import NamedTuple

import numpy as np

from mlesuite.base.types import TINY, Array, Mask, Status
from mlesuite.optimize.climb import NO_BOUNDS, climb
from mlesuite.optimize.curvature import LEAST_CURVATURE, STEP, eigen, measure, nudge, or_own_size, scales, settle
from mlesuite.optimize.kinks import kink_root, over_kinks
from mlesuite.optimize.problem import (
    FLAT_LENGTH,
    NO_STEP,
    ON_BOUND,
    PARALLEL,
    Indices,
    Problem,
    Solution,
    Trial,
    split,
)

BETTER = 1e-6  # a rise in the log-likelihood that counts
NO_FALL = 2e-8  # a fall that does not count
SUSPECT = 1e-4  # a curvature, with that of each entry alone as the unit, which a ridge could be faking
NEGLIGIBLE = 1e-8  # the squared length of a Newton step, in standard errors
AT_THE_TOP = 1e-14  # a squared step that is not worth taking
TOUCHING = 1e-3  # a point within so many standard errors of a bound is tried on it
NEARBY = 1e-2  # in standard errors: bounds further off than this are not looked at
LEFT_OVER = 1e-5  # a move along a bound that is this part of `NEARBY` is rounding
OFF_BOUND = 1e-9  # a bound nearer than this part of a move is one that the point is already on
CORNER_STEP = 1e-3  # in standard errors: so short that it meets only the corner's own bounds


class Onward(NamedTuple):
    """Not a maximum yet: go on from here, measuring the curvature anew if none is given."""

    at: Trial
    inverse_hessian_root: Array | None = None


class Peak(NamedTuple):
    """A maximum along the directions in which the likelihood falls."""

    at: Trial
    cov_root: Array
    kink: bool
    score_products: Array | None


def examine(problem: Problem, at: Trial, inverse_hessian_root: Array, origin: Array) -> Solution | Onward:
    """The verdict on `at`, which a search reached from `origin`, or a better place to go on from."""
    at, active, along, across = _land(problem, at, inverse_hessian_root)
    curvature = settle(problem, at, along, active)
    cov_root, kink, score_products = curvature.inverse_hessian_root, False, curvature.score_products
    flat: list[Array] = []

    if not curvature.settled or _collinear(cov_root):
        fresh, idle = _fresh_basis(problem, at)
        at, active, along, across = _land(problem, at, fresh)
        found = _flat_directions(problem, at, along, active, origin)
        if isinstance(found, Onward):
            return found
        cov_root, flat = found
        flat += list(np.diag(1 + abs(at.x))[idle])
        peak = _smooth_or_kinked(problem, at, cov_root, active)
        if isinstance(peak, Onward):
            return peak
        at, cov_root, kink, score_products = peak

    inverse_hessian_root = np.hstack([cov_root, across]) if len(active) else cov_root
    step = at.gradient @ cov_root
    if not kink and step @ step > NEGLIGIBLE:
        top = climb(problem, at, cov_root)[0]
        if top is not at or step @ step > 100 * NEGLIGIBLE:  # or else rounding hides what little is left
            return Onward(top, None if flat else inverse_hessian_root)

    for inward in _inward(problem, at, inverse_hessian_root, active):
        left = _leave_bound(problem, at, inward, cov_root)
        if isinstance(left, Onward):
            return left
        flat += left

    status: Status = "not_identified" if flat else "boundary" if len(active) else "ok"
    directions = np.array(flat).T if flat else None
    sandwich_root, misspecification = _sandwich(cov_root, score_products)
    x, value = (at.x, at.value) if flat or kink else last_step(problem, at, cov_root @ step, active.tolist())
    return Solution(
        x,
        value,
        status,
        inverse_hessian_root,
        cov_root,
        active=tuple(active.tolist()),
        flat=directions,
        kink=kink,
        sandwich_root=sandwich_root,
        misspecification=misspecification,
        lowest_term=at.terms.min(initial=np.inf),
    )


def last_step(problem: Problem, at: Trial, move: Array, active: list[int]) -> tuple[Array, float]:
    """The top of the parabola, which is too near for the likelihood's values to show.

    It makes the estimates the same to a millionth of a standard error, wherever a search happened to stop.
    """
    gain = float(at.gradient @ move)
    if not AT_THE_TOP < gain < 100 * NEGLIGIBLE:
        return at.x, at.value
    x = problem.clip(at.x + move, active) if active or problem.restricted else at.x + move
    return (x, at.value + gain / 2) if problem.contains(x) else (at.x, at.value)


def _sandwich(cov_root: Array, score_products: Array | None) -> tuple[Array | None, float]:
    """A root of the sandwich covariance, and the most by which it exceeds the Hessian's."""
    if score_products is None or not isfinite(score_products.sum()):
        return None, 1.0
    ratios, directions = eigen(score_products)
    return cov_root @ directions * np.sqrt(ratios.clip(0)), float(ratios[-1])


def _fresh_basis(problem: Problem, at: Trial) -> tuple[Array, Mask]:
    """A basis in units that owe nothing to the search, and the entries left out of it for having no effect."""
    sizes = scales(problem, at)[0]
    idle = problem.free & (sizes == 0)
    sizes = or_own_size(sizes, at.x)
    if problem.ties is not None:  # an entry may act only through the others
        idle &= ~problem.tie_jacobian(at.x, np.diag(sizes)).any(axis=0)
    return problem.basis(at.x, np.where(idle, 0, sizes)), idle


def _smooth_or_kinked(problem: Problem, at: Trial, basis: Array, active: Indices) -> Peak | Onward:
    curvature = settle(problem, at, basis, active)
    if curvature.settled:
        return Peak(at, curvature.inverse_hessian_root, False, curvature.score_products)
    cov_root = kink_root(problem, at, basis)
    if cov_root is None:
        return Onward(at)
    top, is_maximum = over_kinks(problem, at, cov_root)
    return Peak(top, cov_root, True, None) if is_maximum and top.value <= at.value + BETTER else Onward(top)


def _land(problem: Problem, at: Trial, basis: Array) -> tuple[Trial, Indices, Array, Array]:
    """Put the point exactly on the bounds that it all but touches, and split the basis by them."""
    lower, upper = problem.bounds(at.x)
    reach = NEARBY * abs(basis).sum(axis=1)
    if not (np.minimum(at.x - lower, upper - at.x) <= reach).any():
        return at, NO_BOUNDS, basis, basis[:, :0]
    numbers, distances, normals = problem.constraints(at.x, basis)
    on = distances <= ON_BOUND
    for i in np.flatnonzero(distances < TOUCHING):
        x = problem.clip(at.x - distances[i] * (basis @ normals[i]), [*numbers[on], numbers[i]])
        landed = at if (x == at.x).all() else problem.at(x)
        if landed.value > at.value - BETTER / 2:
            at, on[i] = landed, True
    along, across = split(normals[on]) if on.any() else (np.eye(basis.shape[1]), normals[:0].T)
    moves = basis @ along
    moves[abs(moves).sum(axis=1) < LEFT_OVER * reach] = 0  # an entry on its bound must not move by rounding
    entries = numbers[on] % len(at.x)  # at a cusp the reach itself is little more than rounding
    moves[entries[abs(moves[entries]).sum(axis=1) < ON_BOUND * abs(at.x[entries])]] = 0
    return at, numbers[on], moves, basis @ across


def _collinear(cov_root: Array) -> bool:
    """Some estimates are so correlated that a ridge could be passing for a peak."""
    if cov_root.shape[1] < 2:
        return False
    unit = cov_root / (np.linalg.norm(cov_root, axis=1) + TINY)[:, None]
    return bool(eigen(unit.T @ unit)[0][0] < 10 * SUSPECT)


def _flat_directions(
    problem: Problem, at: Trial, basis: Array, active: Indices, origin: Array
) -> tuple[Array, list[Array]] | Onward:
    """Split a basis into the directions in which the likelihood falls and those in which it does not.

    The Hessian only names suspects. Each is walked along while the other directions are maximised
    anew, so a curved ridge counts as flat and a merely ill-conditioned peak does not.
    """
    curvature = measure(problem, at, basis, active)
    values = curvature.eigenvalues
    firm = curvature.inverse_hessian_root[:, values > SUSPECT]
    kept = list(firm.T)
    flat: list[Array] = []
    for value, column in zip(values[values <= SUSPECT], curvature.inverse_hessian_root.T):
        direction = column * sqrt(max(abs(value), LEAST_CURVATURE))
        length = min(max(sqrt(2 * BETTER / (abs(value) + TINY)), 1), 300)  # a parabola falls by `BETTER` over it
        lengths = [side * min(length, 0.9 * _room(problem, at, side * direction)) for side in (1, -1)]
        longest = max(map(abs, lengths))
        ends = [_walk(problem, at, each * direction, firm) for each in lengths if abs(each) >= longest / 3]
        best = max(ends, key=lambda end: end.value)
        if NO_FALL < best.value - at.value < min(BETTER, at.value - min(end.value for end in ends)):
            onward = best.x - at.x  # short of a peak, or on a slope that levels off: only the first falls further on
            best = _walk(problem, at, min(4, 0.9 * _room(problem, at, onward)) * onward, firm)
        if best.value > at.value + BETTER:
            return Onward(best)
        (flat if best.value > at.value - NO_FALL else kept).append(direction)

    if not curvature.smooth and basis.size:
        # A likelihood that levels off looks lopsided, and does not fall if the search is carried on.
        journey = basis @ np.linalg.lstsq(basis, at.x - origin)[0]
        beyond = problem.at(problem.clip(at.x + journey))
        if beyond.value > at.value + BETTER:
            return Onward(beyond)
        far = abs(beyond.x - at.x) > 0.3 * abs(at.x)
        if beyond.value > at.value - NO_FALL and far.any():
            rest = basis @ split(basis[far])[0]
            return rest, [np.where(far, FLAT_LENGTH * journey, 0)]
    return np.array(kept).reshape(-1, len(at.x)).T, flat


def _walk(problem: Problem, at: Trial, move: Array, others: Array) -> Trial:
    """The best point after a move, over the other directions. A move to where nothing is defined is shortened."""
    for length in 1, 0.25, 0.06:
        moved = problem.at(problem.clip(at.x + length * move))
        if isfinite(moved.value):
            return climb(problem, moved, others, iterations=60)[0]
    return moved


def _room(problem: Problem, at: Trial, move: Array) -> float:
    """How many times a move fits before it meets a bound that the point is not already on."""
    _, distances, normals = problem.constraints(at.x, move[:, None])
    return distances[(normals[:, 0] < 0) & (distances > OFF_BOUND)].min(initial=np.inf)


def _inward(problem: Problem, at: Trial, basis: Array, active: Indices) -> list[Array]:
    """For each active constraint, a direction that leaves it and keeps the others."""
    if not len(active):
        return []
    numbers, _, normals = problem.constraints(at.x, basis)
    normals = normals[np.isin(numbers, active)]
    if len(normals) > np.linalg.matrix_rank(normals, PARALLEL):  # a corner: more bounds than directions
        moves = [problem.step_inside(at.x, basis, CORNER_STEP * normal)[0] * (1 / CORNER_STEP) for normal in normals]
        return [basis @ move for move in moves if move @ move > NO_STEP]
    return list((basis @ np.linalg.pinv(normals)).T)


def _leave_bound(problem: Problem, at: Trial, inward: Array, cov_root: Array) -> list[Array] | Onward:
    """Check that leaving a bound costs something. Gives the direction if it is flat instead.

    The gradient cannot always tell: a scale of zero is a stationary point, maximum or not.
    """
    scale, step, moved = nudge(problem, at, inward, STEP)
    if not scale:
        return [inward]
    size = step / scale
    if size > 0 and at.value - moved.value > 0.01 * size + size**2:  # it falls at once, faster than a parabola
        return []
    most = 0.9 * _room(problem, at, inward)
    ends = [_walk(problem, at, min(length * scale, most) * inward, cov_root) for length in (0.03, 1, 5)]
    best = max(ends, key=lambda end: end.value)
    if best.value > at.value + BETTER:
        return Onward(best)
    return [ends[1].x - at.x] if ends[1].value > at.value - NO_FALL else []
