"""Wald and profile-likelihood intervals, by label."""

from dataclasses import replace
from functools import singledispatch

import numpy as np
import pandas as pd

from mlesuite.base.types import TINY, Array
from mlesuite.inference.estimates import Estimates
from mlesuite.inference.profile import Profile, end_below_infinity, entry
from mlesuite.model.estimation import undetermined
from mlesuite.model.jobs import in_chunks
from mlesuite.optimize.curvature import rough_hessian_root
from mlesuite.optimize.maximise import DENSE, maximise
from mlesuite.optimize.problem import runaways

LEAST_RECIPROCAL = 1e-9  # a reciprocal below this is on its bound, where the parameter is infinite


def wald(fit: Estimates, level: float) -> Array:
    """The estimates plus and minus their standard errors, cut to the support. A row for each parameter.

    That of a parameter which may be infinite is taken on its reciprocal, where the likelihood is nearer a parabola.
    """
    layout, x = fit.likelihood.layout, fit.solution.x
    moves = fit.critical_values(level, fit.likelihood.labels).T * fit.errors / layout.jacobian(x)
    return np.column_stack([layout.natural(fit.likelihood.reachable(x, x + move)) for move in moves])


def cut_to_support(fit: Estimates, values: Array) -> Array:
    """Natural values, each cut to what its parameter can reach."""
    layout = fit.likelihood.layout
    ends = layout.to_internal(np.where(layout.reciprocal, np.maximum(values, TINY), values))
    cut = fit.likelihood.reachable(fit.solution.x, ends)
    return np.where(cut == ends, values, layout.natural(cut))


def profile_of(fit: Estimates, label: str) -> tuple[Profile, bool] | None:
    """The profile of a free parameter or a derived quantity, and whether it is in the reciprocal."""
    likelihood, solution = fit.likelihood, fit.solution
    fit.require_maximum("a profile")
    if likelihood.is_fixed(solution.x)[(likelihood.labels + likelihood.derived_labels).index(label)]:
        return None
    problem = likelihood.problem_for_new_search()
    if far := runaways(problem, solution):
        problem = replace(problem, free=problem.free & ~np.isin(range(len(solution.x)), far))
    with np.errstate(all="ignore"):
        basis = solution.inverse_hessian_root
        if basis is None or not solution.regular:
            basis = rough_hessian_root(problem, problem.at(solution.x))
    if label not in likelihood.labels:
        estimate, se = fit.derived.loc[label].to_numpy()
        if solution.status in ("ok", "approximate", "not_identified") and np.isnan(se) and np.isfinite(estimate):
            return None  # a constant, or what the data do not determine
        return Profile(problem, solution.value, solution.x, basis, likelihood.derived_with_gradient(label)), False
    j = likelihood.labels.index(label)
    if not problem.free[j]:
        return None
    is_reciprocal = bool(likelihood.layout.reciprocal[j])
    return Profile(problem, solution.value, solution.x, basis, entry(j, len(solution.x)), linear=True), is_reciprocal


def profile(fit: Estimates, level: float, labels: list[str]) -> Array:
    """The values that a likelihood-ratio test does not reject. A row for each label."""
    return profile_ends(fit, dict(zip(labels, fit.critical_values(level, labels) * inflation(fit, labels)[:, None])))


def inflation(fit: Estimates, labels: list[str]) -> Array:
    """Each robust standard error over the Hessian's, or one if the fit does not use robust ones.

    In a wrong model that is the standard deviation of the signed root of the likelihood ratio.
    """
    if fit.cov_kind not in ("sandwich", "hac"):
        return np.ones(len(labels))
    robust, plain = (pd.concat([each.se, each.derived["se"]]) for each in (fit, fit.with_cov("hessian")))
    return (robust / plain)[labels].to_numpy()


@singledispatch
def profile_ends(fit: Estimates, cutoffs: dict[str, Array]) -> Array:
    """Where the signed root of the likelihood ratio reaches each label's two cut-offs. A row for each label."""
    fit.require_maximum("a profile")
    problem, depths = fit.likelihood.problem, [abs(pair).max() for pair in cutoffs.values()]
    detours = _detours(fit, min(filter(np.isfinite, depths), default=np.inf))
    infinite = {fit.likelihood.labels[j]: j for j in runaways(problem, fit.solution)}

    def interval(label: str) -> list[list[float]]:
        if np.isnan(cutoffs[label]).any():
            return [[np.nan, np.nan]]
        if label in infinite:
            return [[end_below_infinity(problem, fit.solution, infinite[label], -cutoffs[label][0]), np.inf]]
        found = profile_of(fit, label)
        if found is None:
            return [[np.nan, np.nan]]
        profiles = [found[0], *detours.get(label, [])]
        if found[1]:
            return [[_reciprocal(_furthest(profiles, -cutoff)) for cutoff in cutoffs[label]]]
        lower, upper = (_furthest(profiles, cutoff) for cutoff in cutoffs[label])
        limit = fit._stands_for_infinity(label)
        return [[-np.inf if lower < -limit else lower, np.inf if upper > limit else upper]]

    return np.array(in_chunks(interval, list(cutoffs), "Profiling"))


def _furthest(profiles: list[Profile], cutoff: float) -> float:
    sign = 1 if cutoff > 0 else -1
    return sign * np.max([sign * each.end(sign, abs(cutoff)) for each in profiles])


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
        unidentified = undetermined(likelihood, fit.model.diagnose(likelihood.layout.unpack(x), likelihood.data))
        if unidentified and j not in unidentified:
            held = replace(problem, free=problem.free & (np.arange(size) != j))
            there = maximise(held, x)
            if top.value - there.value < depth**2 / 2:
                basis = rough_hessian_root(held, held.at(there.x))
                for i in unidentified:
                    detour = Profile(held, top.value, there.x, basis, entry(i, size), linear=True)
                    detours.setdefault(likelihood.labels[i], []).append(detour)
    return detours


def _reciprocal(value: float) -> float:
    return np.inf if value < LEAST_RECIPROCAL else 1 / value
