"""From a likelihood to a fit: starting points, the method, more starts when in doubt, and refits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, singledispatch

import numpy as np

from mlesuite.base.checks import require
from mlesuite.base.errors import DataError
from mlesuite.base.options import require_count, require_option
from mlesuite.base.types import ROUNDING, Array, Params
from mlesuite.model import integration
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.specification import Diagnosis, Presolved
from mlesuite.model.starts import first_point, other_points
from mlesuite.optimize.climb import TOLERANCE, climb
from mlesuite.optimize.maximise import ATTEMPTS, DENSE, maximise
from mlesuite.optimize.problem import FLAT_LENGTH, Problem, Solution
from mlesuite.optimize.search import best_of, distinct_maxima, iterate, starts_needed

METHODS = ("find_map", "newton", "em")

NEAR_ZERO = 3
"""Unless a model knows better, a positive parameter within so many standard errors of zero hints at a rival maximum."""

REFIT_TOLERANCE = 1e-8  # of a squared Newton step: estimates are within 1e-4 standard errors of the maximum
DRAW_TOLERANCE = 1e-5  # within 0.003, which is far below a bootstrap's own noise

CLOSE_RIVAL = 2.0
"""Maxima within so much log-likelihood of each other cannot be told apart, and seldom come as just two."""

STILL_FIXED = 1e-12  # the relative change that the canonical form may make to a fixed value, by rounding
LEAST_GAIN = 1e-9  # in log-likelihood, for another search from the canonical form to be worth making

SINGULAR = 1e8
"""A derived quantity with such an elasticity is all but at a point where it is undefined, as 0 / 0 is."""


@singledispatch
def check(likelihood: Likelihood) -> None:
    """Refuse data that cannot be fitted."""
    data, parameters = likelihood.data, int(np.count_nonzero(likelihood.free))
    likelihood.model.check(data)
    if {rv.dtype[:3] for rv in likelihood.graph.model.observed_RVs} == {"int"}:
        is_whole = (data.y == data.y.round()).reshape(len(data), -1).all(axis=1)
        require(data, is_whole | ~likelihood.scored, data.names[0], "a whole number", "The distribution is discrete.")
    if likelihood.model.pointwise and likelihood.nobs * len(data.names) < max(parameters, 1):
        raise DataError(
            f"Too few rows: {likelihood.model.title} has {parameters} free parameters, and {data.names[0]!r} "
            f"has {likelihood.nobs} rows to score. Pass more data, or fix some parameters."
        )


@singledispatch
def search(
    likelihood: Likelihood,
    method: str = "newton",
    start: Params | None = None,
    starts: int | None = None,
    seed: int = 0,
) -> list[Solution]:
    """Where each starting point leads. `find_MAP` climbs from the first, and Newton steps from the rest."""
    require_option("method", method, METHODS)
    if starts is not None:
        require_count("starts", starts)
    guess = cache(likelihood.first_guess)
    first = first_point(likelihood, start, guess)
    solutions = [_solve(likelihood, first, method)]
    others = other_points(likelihood, first, seed, None if start is None else guess)

    def search_until(enough: Callable[[], int]) -> None:
        while len(solutions) < enough() and (x := next(others, None)) is not None:
            known = distinct_maxima(solutions)
            solutions.append(_solve(likelihood, x, "em" if method == "em" else "newton", known=known))

    search_until(lambda: starts or likelihood.model.default_starts)
    best, maxima = best_of(solutions), distinct_maxima(solutions) if len(solutions) > 1 else []
    has_close_rival = len(maxima) > 1 and maxima[1].value > best.value - CLOSE_RIVAL
    if starts is None and len(first) <= DENSE and (has_close_rival or may_have_local_optima(likelihood, best)):
        least, most = 4 * len(solutions), likelihood.model.most_starts(likelihood.data)
        search_until(lambda: max(least, starts_needed(solutions, most)))
    return solutions


@singledispatch
def refit(likelihood: Likelihood, previous: Solution, tolerance: float = REFIT_TOLERANCE) -> list[Solution]:
    """Start where a fit to similar data ended. A result that would make a first fit search further does so here too."""
    if previous.closed_form is not None or previous.inverse_hessian_root is None or not previous.regular:
        return search(likelihood)
    x = likelihood.problem.inside(previous.x)
    if x is None:
        return search(likelihood)
    warm = _solve(likelihood, x, "newton", previous.inverse_hessian_root, tolerance)
    return [*search(likelihood), warm] if may_have_local_optima(likelihood, warm) else [warm]


@singledispatch
def re_estimate(likelihood: Likelihood, previous: Solution) -> Array | None:
    """Only the estimates, for data simulated from a previous fit. None if there is no maximum."""
    problem, model = likelihood.problem, likelihood.model
    if previous.status == "ok" and previous.inverse_hessian_root is not None and model.default_starts == 1:
        with np.errstate(all="ignore"):
            at, root, converged = climb(problem, problem.at(previous.x), previous.inverse_hessian_root, DRAW_TOLERANCE)
        if converged and at.value > -np.inf and _is_interior(problem, at.x):
            rough = _reviewed(likelihood, Solution(at.x, at.value, "ok", root, root))
            if not may_have_local_optima(likelihood, rough):
                return rough.x
    best = best_of(refit(likelihood, previous))
    return None if best.failed else best.x


def _is_interior(problem: Problem, x: Array) -> bool:
    touching = (problem.slack(x) <= 0) & np.tile(problem.free, 2)
    return not touching.any() or bool(problem.decides(x, problem.slack)[touching].all())


def refine(likelihood: Likelihood, solutions: Sequence[Solution]) -> tuple[Likelihood, Sequence[Solution]]:
    """Resume every search for as long as the numerics are too coarse at the best point, and can be made finer."""
    best = best_of(solutions)
    while (finer := likelihood.refined(best.x, best.cov_root)) is not likelihood:
        likelihood, solutions = finer, resume(finer, solutions)
        best = best_of(solutions)
    return likelihood, [integration.judged(likelihood, best) if each is best else each for each in solutions]


def resume(likelihood: Likelihood, solutions: Sequence[Solution]) -> list[Solution]:
    """Where searches end that start from those of a likelihood with coarser numerics."""
    distinct = {solution.x.tobytes(): solution.x for solution in solutions}
    ends = {key: _solve(likelihood, x, "newton") for key, x in distinct.items()}
    return [replace(ends[solution.x.tobytes()]) for solution in solutions]  # each start has a solution of its own


def may_have_local_optima(likelihood: Likelihood, solution: Solution) -> bool:
    """Whether a maximum is of a kind that often has rivals, judged by the larger of two standard errors.

    A model's hook replaces the rule of a parameter near zero, since it knows where that is harmless: GARCH's
    `omega` is that near in a great many sound fits, and each would pay for five starts.
    """
    if not solution.regular or solution.misspecification > likelihood.model.most_misspecification:
        return True
    if solution.cov_root is None:
        return False
    layout = likelihood.layout
    sandwich_root = solution.cov_root if solution.sandwich_root is None else solution.sandwich_root
    se = np.maximum(np.linalg.norm(solution.cov_root, axis=1), np.linalg.norm(sandwich_root, axis=1))
    if not likelihood.model.has("may_have_local_optima"):
        is_scale = likelihood.free & (likelihood.problem.bounds(solution.x)[0] == 0)
        unexplored = likelihood.free.sum() > 1 and likelihood.model.default_starts == 1
        return bool(unexplored and (is_scale & (solution.x <= NEAR_ZERO * se)).any())
    se *= abs(layout.jacobian(solution.x))
    return likelihood.model.may_have_local_optima(layout.unpack(solution.x), layout.split(se), likelihood.data)


def canonical(likelihood: Likelihood, x: Array) -> Array:
    """The equivalent point that the model reports, unless that would move a fixed value or go against a prior."""
    if not likelihood.model.has("canonical"):
        return x
    other = likelihood.layout.pack(likelihood.model.canonical(likelihood.layout.unpack(x), likelihood.data))
    fixed = ~likelihood.free
    moved = not np.allclose(other, x, rtol=ROUNDING, atol=0)
    if not likelihood.holds_derived(other) or likelihood.log_prior(other) < likelihood.log_prior(x) - LEAST_GAIN:
        return x
    return other if moved and np.allclose(other[fixed], x[fixed], rtol=STILL_FIXED, atol=0) else x


def undetermined(likelihood: Likelihood, diagnosis: Diagnosis | None) -> list[int]:
    """The entries that a diagnosis calls unidentified. None of them, if one is fixed."""
    names = diagnosis.parameters if diagnosis else ()
    entries = [j for name in names for j in likelihood.layout.positions(name, likelihood.labels)]
    return entries if likelihood.free[entries].all() else []


def _solve(
    likelihood: Likelihood,
    x: Array,
    method: str,
    inverse_hessian_root: Array | None = None,
    tolerance: float = TOLERANCE,
    known: Sequence[Solution] = (),
) -> Solution:
    problem, path = likelihood.problem_for_new_search(), []
    if method == "em":
        path = _em(likelihood, x)
        x = problem.clip(path.pop())
    if inverse_hessian_root is None and (nearer := likelihood.model.presolve(likelihood, x)) is not x:
        nearer, root = nearer if isinstance(nearer, Presolved) else (nearer, None)
        inverse_hessian_root = None if likelihood.is_narrowed else root
        inside = problem.inside(nearer) if likelihood.is_narrowed else nearer
        path, x = (path, x) if inside is None else ([*path, x], inside)
    solution = maximise(
        problem, x, inverse_hessian_root, by_find_map=method == "find_map", tolerance=tolerance, known=known
    )
    for _ in range(ATTEMPTS):  # a rotation constraint is linearised, so optimise again from the canonical form
        if solution.status == "unbounded" or (other := canonical(likelihood, solution.x)) is solution.x:
            break
        path, before, solution = [*path, *solution.path[:-1]], solution.value, maximise(problem, problem.clip(other))
        if solution.value < before + LEAST_GAIN:
            break
    return _reviewed(likelihood, replace(solution, path=(*path, *solution.path)) if path else solution)


def _em(likelihood: Likelihood, start: Array) -> list[Array]:
    layout, model, free = likelihood.layout, likelihood.model, likelihood.free
    held = {name for name, where in layout.slices.items() if not free[where].any()}
    is_unrestricted = free.all() and not likelihood.is_narrowed

    def step(x: Array) -> tuple[Array, bool]:
        point = model.em_step(layout.unpack(x), likelihood.data, held)
        x = np.where(free, layout.pack(point), start)
        inside = x if is_unrestricted or not np.isfinite(x).all() else likelihood.problem.inside(x)
        return np.full_like(x, np.nan) if inside is None else inside, point.get("settled", False)

    return iterate(step, start)


def _reviewed(likelihood: Likelihood, solution: Solution) -> Solution:
    """The solution after the model has had its say."""
    if likelihood.fixed_derived and (reason := _singular_limit(likelihood, solution.x)):
        return Solution(solution.x, solution.value, "not_converged", reason=reason, path=solution.path)
    if likelihood.has_latent and (reason := integration.stopped_by_inner_search(likelihood, solution)):
        return Solution(solution.x, solution.value, "not_converged", reason=reason, path=solution.path)
    if not likelihood.model.has("diagnose") or not np.isfinite(solution.value):
        return solution
    diagnosis = likelihood.model.diagnose(likelihood.layout.unpack(solution.x), likelihood.data)
    if diagnosis is None or (diagnosis.parameters and not undetermined(likelihood, diagnosis)):
        return solution
    if diagnosis.status != "not_identified":
        return Solution(solution.x, solution.value, diagnosis.status, reason=diagnosis.message, path=solution.path)
    if solution.failed or not (entries := undetermined(likelihood, diagnosis)):
        return solution
    axes = np.diag(FLAT_LENGTH * (1 + abs(solution.x)))[:, entries]
    flat = axes if solution.flat is None else np.hstack([solution.flat, axes])
    return replace(solution, status="not_identified", flat=flat, reason=diagnosis.message)


@np.errstate(all="ignore")
def _singular_limit(likelihood: Likelihood, x: Array) -> str:
    """Why there is no maximum, if a search has escaped a fixed derived value through a point where it is undefined."""
    for label, value in likelihood.fixed_derived.items():
        moves = likelihood.derived_with_gradient(label)(x)[1] * x
        if value and np.linalg.norm(moves[likelihood.free]) > SINGULAR * abs(value):
            values, entries = likelihood.layout.natural(x), np.flatnonzero(likelihood.entries_behind([label], x))
            where = ", ".join(f"{likelihood.labels[j]} = {values[j]:.3g}" for j in entries[:8])
            return (
                f"There is no maximum with {label} fixed at {value:g}. The likelihood rises towards a limit in which "
                f"{label} is undefined, near {where}. Choose a value nearer the free estimate, or fit that limit."
            )
    return ""
