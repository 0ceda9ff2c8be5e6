"""A fit's intervals, by label."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from mlesuite.base.options import require_count
from mlesuite.base.types import Array
from mlesuite.base.work import in_chunks, replicate
from mlesuite.core.estimates import Estimates
from mlesuite.core.estimation import re_estimate, undetermined
from mlesuite.core.likelihood import Likelihood
from mlesuite.estimate.curvature import first_frame
from mlesuite.estimate.maximise import DENSE, maximise
from mlesuite.estimate.problem import Solution, runaways
from mlesuite.inference.intervals import bias_corrected, centre_and_spread, critical, within_support
from mlesuite.inference.profile import Profile, end_below_infinity, entry


def wald(fit: Estimates, level: float) -> Array:
    """The estimates plus and minus their errors, cut to the support. A row for each parameter."""
    return np.column_stack([_cut_to_support(fit, fit.values + side * critical(level) * fit.errors) for side in (-1, 1)])


def reachable(fit: Estimates, ends: Array) -> Array:
    """Entries of the engine's vector, each cut to what it can reach while the others give way."""
    problem, x = fit.likelihood.problem, fit.solution.x
    joint = fit.likelihood.graph.bounds_read or problem.restricted
    return within_support(problem, x, ends) if joint else ends.clip(*problem.bounds(x))


def _cut_to_support(fit: Estimates, values: Array) -> Array:
    """Natural values, each cut to what its parameter can reach."""
    layout = fit.likelihood.layout
    ends = layout.flip(np.where(layout.endless, np.maximum(values, 1e-300), values))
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
        regular = solution.regular and solution.frame is not None
        frame = solution.frame if regular else first_frame(problem, problem.at(solution.x))
    assert frame is not None
    if label not in likelihood.labels:
        if (
            solution.status == "ok"
            and np.isnan(fit.derived.loc[label, "se"])
            and np.isfinite(fit.derived.loc[label, "estimate"])
        ):
            return None  # a constant has no profile
        which = np.array(likelihood.derived_labels.index(label))

        def quantity(x: Array) -> tuple[float, Array]:
            value, gradient = likelihood.graph.derived_gradient(*likelihood.arrays, which, x)
            return float(value), gradient

        return Profile(problem, solution.value, solution.x, frame, quantity), False
    j = likelihood.labels.index(label)
    if not problem.free[j]:
        return None
    return Profile(problem, solution.value, solution.x, frame, entry(j, len(solution.x)), linear=True), bool(
        likelihood.layout.endless[j]
    )


def profile(fit: Estimates, level: float, labels: list[str]) -> Array:
    """The values that a likelihood-ratio test does not reject. A row for each label."""
    depth, problem = critical(level), fit.likelihood.problem
    fit.require_maximum("a profile")
    detours = _detours(fit, depth)
    endless = {fit.likelihood.labels[j]: j for j in runaways(problem, fit.solution)}

    def interval(chunk: list[str]) -> list[list[float]]:
        if chunk[0] in endless:
            return [[end_below_infinity(problem, fit.solution, endless[chunk[0]], depth), np.inf]]
        found = profile_of(fit, chunk[0])
        if found is None:
            return [[np.nan, np.nan]]
        profiles = [found[0], *detours.get(chunk[0], [])]
        ends = [sign * np.max([sign * each.end(sign, depth) for each in profiles]) for sign in (-1, 1)]
        return [[_reciprocal(end) for end in ends[::-1]] if found[1] else ends]

    return np.array(in_chunks(interval, [[label] for label in labels], "Profiling"))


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
        void = undetermined(likelihood, fit.model.objection(likelihood.layout.unpack(x), likelihood.data))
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


def bootstrap(fit: Estimates, level: float, draws: int, seed: int, executor: Executor | None) -> pd.DataFrame:
    """Refit data simulated from the fit, and sum up the estimates of parameters and derived quantities."""
    require_count("draws", draws, 10)
    critical(level)
    fit.require_maximum("a bootstrap")
    likelihood = fit.likelihood
    found = bootstrapped(partial(_replicate, likelihood, fit.solution), draws, seed, executor)
    estimates = np.r_[fit.values, likelihood.derived(fit.solution.x)]
    centre, spread, wild = centre_and_spread(found)
    with np.errstate(all="ignore"):
        bias, size, layout = centre - estimates, len(fit.values), likelihood.layout
        x = _cut_to_support(fit, (estimates - bias)[:size])
        derived = np.where(wild[size:], likelihood.derived(layout.flip(x)), (estimates - bias)[size:])
        table = pd.DataFrame(
            {"estimate": estimates, "bias": bias, "corrected": np.r_[x, derived], "se": spread},
            [*likelihood.labels, *likelihood.derived_labels],
        )
        table[["lower", "upper"]] = [bias_corrected(column, value, level) for column, value in zip(found.T, estimates)]
    table.iloc[np.flatnonzero(~likelihood.free), 1:] = np.nan
    table.attrs["failed"] = draws - len(found)
    return table


def bootstrapped(
    statistic: Callable[[np.random.Generator], Array | float | None], draws: int, seed: int, executor: Executor | None
) -> Array:
    """A statistic of each simulated sample that has one, which most must."""
    found = [value for value in replicate(statistic, draws, seed, "Bootstrapping", executor) if value is not None]
    if len(found) < draws / 2:
        raise ValueError(f"Only {len(found)} of {draws} simulated samples had a maximum, too few for a bootstrap.")
    return np.array(found)


def _replicate(likelihood: Likelihood, solution: Solution, rng: np.random.Generator) -> Array | None:
    x = re_estimate(likelihood.on(likelihood.simulate(solution.x, rng)), solution)
    return None if x is None else np.concatenate([likelihood.layout.natural(x), likelihood.derived(x, fast=True)])
