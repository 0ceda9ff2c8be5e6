"""Several starting points, and the choice among where they end."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mlesuite.base.types import Array
from mlesuite.optimize.curvature import scales
from mlesuite.optimize.problem import Problem, Solution, Trial

SAME = 1e-6  # log-likelihoods this close are taken for one maximum

DISTINCT = 1e-3
"""Maxima whose log-likelihoods differ by more than this are counted apart."""

LEVELLED = 0.1
"""A likelihood that gains less than this while a parameter grows fourfold has a finite limit."""

NEAR = 0.3
"""A climb that has settled within so many standard errors of a maximum is on that one's peak."""

PROBES, MOST_STARTS = 5, 40  # the starts while all agree, and the most when they do not
HARDLY_MOVED = 1e-6  # a step this small, against an entry's size and its travel so far, ends an iteration


def distinct_maxima(solutions: Sequence[Solution]) -> list[Solution]:
    """One solution for each height at which a search found a maximum, highest first."""
    maxima: list[Solution] = []
    for solution in sorted((s for s in solutions if not s.failed), key=lambda s: -s.value):
        if not maxima or solution.value < maxima[-1].value - DISTINCT:
            maxima.append(solution)
    return maxima


def starts_needed(solutions: Sequence[Solution], most: int = MOST_STARTS) -> int:
    """How many starts make it unlikely that a maximum is still unseen, given the number that have been found.

    With w maxima from n starts, w (n - 1) / (n - w - 2) are expected in all (Boender and Rinnooy Kan, 1987). That is
    within a half of w from n = 2 w^2 + 3 w + 2. Fewer will do while all agree, since the first are set far apart.
    """
    found = len(distinct_maxima(solutions))
    return PROBES if found == 1 else min(max(2 * found**2 + 3 * found + 2, 2 * PROBES), most)


def is_near(maximum: Solution, at: Trial) -> bool:
    as_high = -DISTINCT < maximum.value - at.value < NEAR**2 / 2
    if maximum.inverse_hessian_root is None or not maximum.regular or not as_high:
        return False
    move, *_ = np.linalg.lstsq(maximum.inverse_hessian_root, at.x - maximum.x)
    return bool(move @ move < NEAR**2)


def best_of(solutions: Sequence[Solution]) -> Solution:
    """The highest maximum that is not a spike. An unfinished search wins only by a clear margin.

    That is wider over a likelihood that levels off, along which it may only have gone further.
    """
    highest = max((s for s in solutions if not s.failed), key=lambda s: s.value, default=None)
    margin = LEVELLED if highest is not None and highest.status == "not_identified" else DISTINCT

    def height(solution: Solution) -> float:
        return solution.value - (margin if solution.status == "not_converged" else 0)

    finite = [s for s in solutions if s.status != "unbounded" and s.value > -np.inf]
    if all(s.status == "not_converged" for s in finite):
        finite = [s for s in solutions if s.status == "unbounded"] or list(solutions)
    top = max(map(height, finite))
    return next(solution for solution in finite if height(solution) >= top - SAME)


def scattered(problem: Problem, x: Array, rng: np.random.Generator) -> Iterator[Array]:
    """An unending supply of points around `x`: anywhere between two bounds, and by factors away from one."""
    at = problem.at(x)
    with np.errstate(all="ignore"):
        reach = scales(problem, at)[0] * np.sqrt(len(at.terms)) if at.value > -np.inf else 1 + abs(x)
    while True:
        point = x.copy()
        for j in np.flatnonzero(problem.free):
            lower, upper = (end[j] for end in problem.bounds(point))
            if np.isfinite(upper - lower):
                point[j] = lower + (upper - lower) * rng.uniform(0.02, 0.98)
            elif np.isfinite(end := min(lower, upper, key=abs)):
                point[j] = end + ((x[j] - end) or np.sign(lower + upper)) * rng.lognormal()
            else:
                point[j] += reach[j] * rng.normal()
        yield point


def iterate(step: Callable[[Array], tuple[Array, bool]], x: Array, most: int = 300) -> list[Array]:
    """Apply a step, such as EM's, until it says it has settled or hardly moves. Gives the points visited."""
    path = [x]
    for _ in range(most):
        with np.errstate(all="ignore"):
            x, settled = step(x)
        if not np.isfinite(x).all():
            break
        path.append(x)
        if settled or (abs(x - path[-2]) <= HARDLY_MOVED * (abs(x) + abs(x - path[0]))).all():
            break
    return path
