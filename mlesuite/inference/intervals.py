"""Wald and profile-likelihood intervals, by label."""

from dataclasses import replace

import numpy as np

from mlesuite.base.types import Array
from mlesuite.base.work import in_chunks
from mlesuite.inference.estimates import Estimates
from mlesuite.inference.profile import Profile, end_below_infinity, entry
from mlesuite.model.estimation import undetermined
from mlesuite.optimize.curvature import first_frame
from mlesuite.optimize.maximise import DENSE, maximise
from mlesuite.optimize.problem import runaways, within_support


def wald(fit: Estimates, level: float) -> Array:
    """The estimates plus and minus their errors, cut to the support. A row for each parameter.

    That of a parameter which may be infinite is taken on its reciprocal, where the likelihood is nearer a parabola.
    """
    layout, x = fit.likelihood.layout, fit.solution.x
    moves = fit.critical_values(level, fit.likelihood.labels).T * fit.errors / layout.jacobian(x)
    return np.column_stack([layout.natural(reachable(fit, x + move)) for move in moves])


def reachable(fit: Estimates, ends: Array) -> Array:
    """Entries of the engine's vector, each cut to what it can reach while the others give way."""
    problem, x = fit.likelihood.problem, fit.solution.x
    joint = fit.likelihood.graph.bounds_read or problem.restricted
    return within_support(problem, x, ends) if joint else ends.clip(*problem.bounds(x))


def cut_to_support(fit: Estimates, values: Array) -> Array:
    """Natural values, each cut to what its parameter can reach."""
    layout = fit.likelihood.layout
    ends = layout.to_internal(np.where(layout.reciprocal, np.maximum(values, 1e-300), values))
    cut = reachable(fit, ends)
    return np.where(cut == ends, values, layout.natural(cut))


def profile_of(fit: Estimates, label: str) -> tuple[Profile, bool] | None:
    """The profile of a free parameter or a derived quantity, and whether it is in the reciprocal."""
    likelihood, solution = fit.likelihood, fit.solution
    fit.require_maximum("a profile")
    problem = likelihood.problem
    if far := runaways(problem, solution):
        problem = replace(problem, free=problem.free & ~np.isin(range(len(solution.x)), far))
    with np.errstate(all="ignore"):
        regular = solution.regular and solution.inverse_hessian_root is not None
        frame = solution.inverse_hessian_root if regular else first_frame(problem, problem.at(solution.x))
    assert frame is not None
    if label not in likelihood.labels:
        if (
            solution.status in ("ok", "not_identified")
            and np.isnan(fit.derived.loc[label, "se"])
            and np.isfinite(fit.derived.loc[label, "estimate"])
        ):
            return None  # a constant, or what the data do not determine
        which = np.array(likelihood.derived_labels.index(label))

        def quantity(x: Array) -> tuple[float, Array]:
            value, gradient = likelihood.graph.derived_gradient(*likelihood.arrays, which, x)
            return float(value), gradient

        return Profile(problem, solution.value, solution.x, frame, quantity), False
    j = likelihood.labels.index(label)
    if not problem.free[j]:
        return None
    return Profile(problem, solution.value, solution.x, frame, entry(j, len(solution.x)), linear=True), bool(
        likelihood.layout.reciprocal[j]
    )


def profile(fit: Estimates, level: float, labels: list[str]) -> Array:
    """The values that a likelihood-ratio test does not reject. A row for each label."""
    return profile_ends(fit, labels, fit.critical_values(level, labels))


def profile_ends(fit: Estimates, labels: list[str], critical_values: Array) -> Array:
    """Where the signed root of the likelihood ratio reaches each label's two values."""
    fit.require_maximum("a profile")
    problem, roots = fit.likelihood.problem, dict(zip(labels, critical_values))
    detours = _detours(fit, abs(critical_values).max(axis=1).min(initial=np.inf))
    endless = {fit.likelihood.labels[j]: j for j in runaways(problem, fit.solution)}

    def interval(chunk: list[str]) -> list[list[float]]:
        (label,) = chunk
        if label in endless:
            return [[end_below_infinity(problem, fit.solution, endless[label], -roots[label][0]), np.inf]]
        found = profile_of(fit, label)
        if found is None:
            return [[np.nan, np.nan]]
        profiles = [found[0], *detours.get(label, [])]
        if found[1]:
            return [[_reciprocal(_furthest(profiles, -root)) for root in roots[label]]]
        return [[_furthest(profiles, root) for root in roots[label]]]

    return np.array(in_chunks(interval, [[label] for label in labels], "Profiling"))


def _furthest(profiles: list[Profile], root: float) -> float:
    sign = 1 if root > 0 else -1
    return sign * np.max([sign * each.end(sign, abs(root)) for each in profiles])


@np.errstate(all="ignore")
def _detours(fit: Estimates, depth: float) -> dict[str, list[Profile]]:
    """Further profiles, from bounds that the data do not reject and on which some parameters stop mattering.

    With no jumps, any jump size fits. The path from the maximum would never find that out.
    """
    likelihood, top = fit.likelihood, fit.solution
    problem, size = likelihood.problem, len(top.x)
    detours: dict[str, list[Profile]] = {}
    for j in np.flatnonzero(problem.free & np.isfinite(problem.bounds(top.x)[0])) if size <= DENSE else ():
        x = problem.clip(top.x, [j])
        void = undetermined(likelihood, fit.model.diagnose(likelihood.layout.unpack(x), likelihood.data))
        if void and j not in void:
            held = replace(problem, free=problem.free & (np.arange(size) != j))
            there = maximise(held, x)
            if top.value - there.value < depth**2 / 2:
                frame = first_frame(held, held.at(there.x))
                for i in void:
                    detour = Profile(held, top.value, there.x, frame, entry(i, size), linear=True)
                    detours.setdefault(likelihood.labels[i], []).append(detour)
    return detours


def _reciprocal(value: float) -> float:
    return np.inf if value < 1e-9 else 1 / value
