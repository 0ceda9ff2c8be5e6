"""From one starting point to a verdict."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite

import numpy as np

from mlesuite.base.types import TINY, Array
from mlesuite.optimize.climb import TOLERANCE, climb, learnt
from mlesuite.optimize.curvature import rough_hessian_root, scales
from mlesuite.optimize.find_map import find_map
from mlesuite.optimize.problem import FLAT_LENGTH, Covariance, Problem, Solution, Trial
from mlesuite.optimize.search import DISTINCT, LEVELLED, is_near
from mlesuite.optimize.verdict import AT_THE_TOP, NEGLIGIBLE, examine, last_step

DENSE = 500
"""The most parameters for which a Hessian is measured and written out."""

SPIKE = 7.0
"""A term that has risen by this much, in a search that does not settle, is on its way to infinity."""

ROUGH = 1e-3
"""The squared Newton step, in standard errors, at which a climb shows which maximum it is heading for."""

ATTEMPTS = 8  # climbs from one start, each with the curvature measured anew
GUIDED_STEPS = 6  # last steps under an approximate curvature, each of which gains about a digit
STEPS_PER_PARAMETER = 4  # far from a maximum, BFGS's curvature is stale after so many
PROSPECT = 10  # an unsettled climb is given up if so many times (its last gain + 1) would not reach the best maximum
RUNAWAY = 1e3  # an entry that has grown by this factor may be on its way to infinity
AT_WALL = 1e-6  # a point this many standard errors from where the likelihood is undefined is on that edge


@np.errstate(all="ignore")
def maximise(
    problem: Problem,
    x: Array,
    inverse_hessian_root: Array | None = None,
    *,
    by_find_map: bool = False,
    tolerance: float = TOLERANCE,
    known: Sequence[Solution] = (),
) -> Solution:
    """Climb from `x`, by `pm.find_MAP` if asked and then by Newton steps, until a verdict holds.

    A climb that comes close to one of the maxima already `known`, highest first, ends there, and gives that solution.
    """
    start = at = problem.at(x)
    if not isfinite(at.value):
        return Solution(x, -np.inf, "not_converged", path=(x,))
    path = [x]
    if problem.closed_form is not None:
        at, solution = _by_closed_form(problem, at, by_find_map, path)
        if solution is not None or problem.free.sum() > DENSE:
            return replace(solution or Solution(at.x, at.value, "not_converged"), path=tuple(path))

    if known:
        if not any(is_near(maximum, at) for maximum in known):
            at, inverse_hessian_root = _approach(problem, at, known, path)
        if same := next((maximum for maximum in known if is_near(maximum, at)), None):
            return replace(same, path=(*path, same.x))

    for attempt in range(ATTEMPTS):
        if inverse_hessian_root is None:
            inverse_hessian_root = rough_hessian_root(problem, at)
        if by_find_map and inverse_hessian_root.size:
            trials, by_find_map = find_map(problem, at, inverse_hessian_root), False
            at, inverse_hessian_root = trials[-1], learnt(inverse_hessian_root, trials)
            path += [trial.x for trial in trials[1:]]
        before = at.value
        at, inverse_hessian_root, converged = climb(problem, at, inverse_hessian_root, tolerance, path)
        if not converged and attempt > 0:
            if at.value > before + 1 and _collapsing(problem, at, start):
                break
            if at.value < before + LEVELLED and (plateau := _levelled_off(problem, at, path)):
                return replace(plateau, path=(*path, plateau.x))
            if known and at.value + PROSPECT * (at.value - before + 1) < known[0].value:
                break
        if (at.x > RUNAWAY * abs(x)).any() and (limit := _at_infinity(problem, at, x)):
            return replace(limit, path=(*path, limit.x))
        found = examine(problem, at, inverse_hessian_root, x)
        if isinstance(found, Solution):
            return replace(found, path=tuple(path if found.x is path[-1] else [*path, found.x]))
        if not converged and (walled := _wall(problem, at)):
            problem = walled
        at, inverse_hessian_root = found
    return replace(_unfinished(problem, at, start), path=tuple(path))


def _approach(problem: Problem, at: Trial, known: Sequence[Solution], path: list[Array]) -> tuple[Trial, Array]:
    """Climb roughly from a distant start, until it is clear which maximum lies ahead."""
    far = at.value < known[0].value - len(at.terms)  # a nearer start may head straight for a rival on a bound
    for _ in range(ATTEMPTS):
        before, steps = at.value, STEPS_PER_PARAMETER * (int(problem.free.sum()) + 1)
        at, inverse_hessian_root, _ = climb(problem, at, rough_hessian_root(problem, at), ROUGH, path, steps, far)
        if at.value < before + LEVELLED or any(is_near(maximum, at) for maximum in known):
            break
    return at, inverse_hessian_root


def _by_closed_form(problem: Problem, at: Trial, by_find_map: bool, path: list[Array]) -> tuple[Trial, Solution | None]:
    """Newton steps with the model's own information matrix. No solution if it declines, or on failure."""
    assert problem.closed_form is not None
    polish = by_find_map and len(at.x) <= DENSE  # the other methods are chosen for speed
    for _ in range(50):
        lower, upper = problem.bounds(at.x)
        on = np.concatenate([(at.x <= lower) & (at.gradient < 0), (at.x >= upper) & (at.gradient > 0)])
        on &= np.tile(problem.free, 2)
        covariance = problem.closed_form(at.x, ~problem.free | on[: len(at.x)] | on[len(at.x) :])
        if covariance is None:
            break
        guide = getattr(covariance, "guide", covariance)
        move = guide @ at.gradient
        gain = at.gradient @ move
        # Among very many correlated parameters `find_MAP` would crawl, so there it comes last.
        if by_find_map and (len(at.x) <= DENSE or gain < NEGLIGIBLE):
            trials, by_find_map = find_map(problem, at, np.sqrt(guide.diagonal())), False
            if len(trials) > 1:
                at = trials[-1]
                path += [trial.x for trial in trials[1:]]
                continue
        if not gain >= 0:
            break
        new = at
        if gain >= NEGLIGIBLE:
            for length in 0.5 ** np.arange(20):
                if (new := problem.at(problem.clip(at.x + length * move))).value > at.value:
                    break
        if new.value <= at.value:
            if gain > 10 * NEGLIGIBLE:
                break
            active = tuple(on.nonzero()[0].tolist())
            if polish and gain > AT_THE_TOP:
                at, polish = _polished(problem, at, guide, list(active)), False
                continue
            solution = Solution(at.x, at.value, "boundary" if active else "ok", closed_form=covariance, active=active)
            return at, replace(solution, lowest_term=at.terms.min(initial=np.inf))
        at = new
        path.append(at.x)
    return at, None


def _polished(problem: Problem, at: Trial, guide: Covariance, active: list[int]) -> Trial:
    for _ in range(GUIDED_STEPS):
        if (x := last_step(problem, at, guide @ at.gradient, active)[0]) is at.x:
            break
        at = problem.at(x)
    return at


def _at_infinity(problem: Problem, at: Trial, origin: Array) -> Solution | None:
    """The maximum over the rest, if a positive entry has run off to where its size no longer matters.

    Out there rounding roughens the likelihood, so the entry is held before it can pass for a peak or a kink.
    """
    lower, upper = problem.bounds(at.x)
    positive = problem.free & (origin > lower) & (lower >= 0) & np.isinf(upper)
    for j in np.flatnonzero(positive & (at.x > RUNAWAY * abs(origin))):
        alone = np.arange(len(at.x)) == j
        falls = [at.value - problem.at(np.where(alone, nearer, at.x)).value for nearer in (at.x[j] / 10, origin[j])]
        if abs(falls[0]) < DISTINCT < falls[1]:
            rest = maximise(replace(problem, free=problem.free & ~alone), at.x)
            if rest.regular:
                active = (*rest.active, len(at.x) + int(j))
                return replace(rest, status="boundary", inverse_hessian_root=None, active=active)
    return None


def _levelled_off(problem: Problem, at: Trial, path: list[Array]) -> Solution | None:
    """The maximum over the rest, if an entry is running off along a ridge whose height has a limit."""
    travelled = abs(at.x) / np.maximum(abs(np.array(path)).min(axis=0), TINY)
    for j in np.flatnonzero(problem.free & (travelled > 100)):
        alone = np.arange(len(at.x)) == j
        held = replace(problem, free=problem.free & ~alone)
        earlier = next(x for x in reversed(path) if abs(x[j]) < abs(at.x[j]) / 4)
        if problem.at(earlier).value > at.value - LEVELLED and (rest := maximise(held, at.x)).regular:
            ridge = np.where(abs(rest.x - earlier) > abs(earlier) / 2, FLAT_LENGTH * (rest.x - earlier), 0)
            return replace(rest, status="not_identified", inverse_hessian_root=None, flat=ridge[:, None])
    return None


def _collapsing(problem: Problem, at: Trial, start: Trial) -> tuple[int, ...]:
    """If some terms have shot up, the entries that have closed in on a bound, or else run away."""
    if at.terms.max(initial=-np.inf) <= start.terms.max(initial=-np.inf) + SPIKE:
        return ()
    slack = problem.slack(at.x)
    near = (slack < problem.slack(start.x) / RUNAWAY).reshape(2, -1).any(axis=0) & problem.free
    short = near & (slack.reshape(2, -1) > 0).all(axis=0)
    blamed = short if short.any() else near if near.any() else abs(at.x) > RUNAWAY * abs(start.x)
    return tuple(np.flatnonzero(blamed).tolist())


def _wall(problem: Problem, at: Trial) -> Problem | None:
    """Declare as a bound the edge of the support that the data set, as a uniform's maximum does."""
    sizes = scales(problem, at)[0]
    moves = np.diag(np.sign(at.gradient) * sizes)

    def undefined(move: Array) -> bool:
        return not isfinite(problem.at(at.x + move).value)

    blocked = np.array([problem.contains(at.x + AT_WALL * move) and undefined(AT_WALL * move) for move in moves])
    # A wall that moves with other entries is no bound of one.
    if not blocked.any() or not all(
        undefined(AT_WALL * moves[j] + side * moves[i])
        for j in np.flatnonzero(blocked)
        for i in range(len(moves))
        for side in (0.01, -0.01)
        if i != j
    ):
        return None
    floor = np.where(blocked & (at.gradient < 0), at.x, -np.inf)
    ceiling = np.where(blocked & (at.gradient > 0), at.x, np.inf)

    def bounds(x: Array) -> tuple[Array, Array]:
        lower, upper = problem.bounds(x)
        return np.maximum(lower, floor), np.minimum(upper, ceiling)

    return replace(problem, bounds=bounds)


def _unfinished(problem: Problem, at: Trial, start: Trial) -> Solution:
    """The verdict on a search that never settled, with the entries to blame."""
    if culprits := _collapsing(problem, at, start):
        return Solution(at.x, at.value, "unbounded", culprits=culprits)
    steepest = np.argmax(np.nan_to_num(abs(at.gradient) * scales(problem, at)[0]))
    return Solution(at.x, at.value, "not_converged", culprits=(int(steepest),))
