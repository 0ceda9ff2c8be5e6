"""Several starting points, and the choice among where they end."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mlesuite.base.types import Array
from mlesuite.estimate.curvature import scales
from mlesuite.estimate.problem import Problem, Solution

SAME = 1e-6  # log-likelihoods this close are taken for one maximum


def best_of(solutions: Sequence[Solution]) -> Solution:
    """The highest maximum that is not a spike. An unfinished search wins only by a clear margin."""

    if len(solutions) == 1:
        return solutions[0]

    def height(solution: Solution) -> float:
        return solution.value - (1e-3 if solution.status == "not_converged" else 0)

    finite = [s for s in solutions if s.status != "unbounded" and s.value > -np.inf]
    if all(s.status == "not_converged" for s in finite):
        finite = [s for s in solutions if s.status == "unbounded"] or list(solutions)
    top = max(map(height, finite))
    return next(solution for solution in finite if height(solution) >= top - SAME)


def scattered(problem: Problem, x: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Endless points around `x`: anywhere between two bounds, and by factors away from one."""
    at = problem.at(x)
    with np.errstate(all="ignore"):
        spread = scales(problem, at)[0] * np.sqrt(len(at.terms)) if at.value > -np.inf else 1 + abs(x)
    while True:
        point = x.copy()
        for j in np.flatnonzero(problem.free):
            lower, upper = (end[j] for end in problem.bounds(point))
            if np.isfinite(upper - lower):
                point[j] = lower + (upper - lower) * rng.uniform(0.02, 0.98)
            elif np.isfinite(end := min(lower, upper, key=abs)):
                point[j] = end + ((x[j] - end) or np.sign(lower + upper)) * rng.lognormal()
            else:
                point[j] += spread[j] * rng.normal()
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
        if settled or (abs(x - path[-2]) <= 1e-6 * (abs(x) + abs(x - path[0]))).all():
            break
    return path
