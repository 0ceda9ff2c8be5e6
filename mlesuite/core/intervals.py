"""A fit's intervals, by label."""

from concurrent.futures import Executor
from functools import partial

import numpy as np
import pandas as pd

from mlesuite.base.errors import DataError
from mlesuite.base.types import Array
from mlesuite.base.work import cut, in_chunks
from mlesuite.core.definition import require_count
from mlesuite.core.estimates import Estimates
from mlesuite.core.estimation import re_estimate
from mlesuite.core.likelihood import Likelihood
from mlesuite.estimate.curvature import first_frame
from mlesuite.estimate.problem import Solution
from mlesuite.inference.intervals import Profile, bias_corrected, centre_and_spread, critical, entry, within_support


def wald(fit: Estimates, level: float) -> Array:
    """The estimates plus and minus their errors, cut to the support. A row for each parameter."""
    return np.column_stack([_cut_to_support(fit, fit.values + side * critical(level) * fit.errors) for side in (-1, 1)])


def _cut_to_support(fit: Estimates, values: Array) -> Array:
    """Natural values, each cut to what its parameter can reach."""
    layout, problem, x = fit.likelihood.layout, fit.likelihood.problem, fit.solution.x
    ends = layout.flip(np.where(layout.endless, np.maximum(values, 1e-300), values))
    joint = fit.likelihood.graph.bounds_read or problem.restricted
    cut = within_support(problem, x, ends) if joint else ends.clip(*problem.bounds(x))
    return np.where(cut == ends, values, layout.natural(cut))


def profile_of(fit: Estimates, label: str) -> tuple[Profile, bool] | None:
    """The profile of a free parameter or a derived quantity, and whether it is in the reciprocal."""
    likelihood, solution = fit.likelihood, fit.solution
    _require_maximum(fit, "a profile")
    problem = likelihood.problem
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

        return Profile(problem, solution, frame, quantity), False
    j = likelihood.labels.index(label)
    if not likelihood.free[j]:
        return None
    return Profile(problem, solution, frame, entry(j, len(solution.x)), linear=True), bool(likelihood.layout.endless[j])


def profile(fit: Estimates, level: float, labels: list[str]) -> Array:
    """The values that a likelihood-ratio test does not reject. A row for each label."""
    depth = critical(level)

    def interval(chunk: list[str]) -> list[list[float]]:
        found = profile_of(fit, chunk[0])
        if found is None:
            return [[np.nan, np.nan]]
        ends = [found[0].side(sign, depth)[0] for sign in (-1, 1)]
        return [[_reciprocal(end) for end in ends[::-1]] if found[1] else ends]

    return np.array(in_chunks(interval, [[label] for label in labels], "Profiling"))


def _reciprocal(value: float) -> float:
    return np.inf if value < 1e-9 else 1 / value


def bootstrap(fit: Estimates, level: float, draws: int, seed: int, executor: Executor | None) -> pd.DataFrame:
    """Refit data simulated from the fit, and sum up the estimates of parameters and derived quantities."""
    require_count("draws", draws, 10)
    critical(level)
    _require_maximum(fit, "a bootstrap")
    likelihood = fit.likelihood
    work = partial(_replicate, likelihood, fit.solution, seed)
    found = np.array(in_chunks(work, cut(draws, 50), "Bootstrapping", executor))
    if len(found) < draws / 2:
        raise ValueError(f"Only {len(found)} of {draws} simulated samples had a maximum, too few for a bootstrap.")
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


def _replicate(likelihood: Likelihood, solution: Solution, seed: int, chunk: range) -> list[Array]:
    rng, found = np.random.default_rng([seed, chunk.start]), []
    for _ in chunk:
        try:
            other = likelihood.on(likelihood.simulate(solution.x, rng))
            x = re_estimate(other, solution)
        except DataError:
            continue
        if x is not None:
            found.append(np.concatenate([other.layout.natural(x), likelihood.derived(x, fast=True)]))
    return found


def _require_maximum(fit: Estimates, what: str) -> None:
    if fit.source is not None:
        raise ValueError(f"These parameters were fitted to other data. Ask the original fit for {what}.")
    if fit.status in ("unbounded", "not_converged"):
        raise ValueError(f"There is no maximum to take {what} around: the fit is {fit.status}.")
