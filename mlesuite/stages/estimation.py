"""Each margin is maximised alone, and then the dependence given them all."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np

from mlesuite.base.errors import DataError
from mlesuite.base.options import require_option
from mlesuite.base.types import Array, Params, Status
from mlesuite.compiler.planning import JOB
from mlesuite.model import estimation
from mlesuite.model.jobs import in_chunks
from mlesuite.model.likelihood import Likelihood
from mlesuite.optimize.problem import Solution
from mlesuite.optimize.search import best_of
from mlesuite.stages.likelihood import StagedLikelihood

MARGINS_IN_CHUNK = 10

MILDEST_FIRST: tuple[Status, ...] = "ok", "boundary", "approximate", "not_identified", "not_converged", "unbounded"


@estimation.check.register
def check(likelihood: StagedLikelihood) -> None:
    """A margin that refuses its data is named in the verdict, and stops no other."""
    likelihood.model.check(likelihood.data)


@estimation.search.register
def search(
    likelihood: StagedLikelihood,
    method: str = "newton",
    start: Params | None = None,
    starts: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> list[Solution]:
    """The `method` is that of the second stage. The margins take Newton steps, as any batch does."""
    require_option("method", method, estimation.METHODS)
    given, margins = likelihood.read(start or {}), likelihood.margins
    tasks = [(margin.likelihood, likelihood.of_margin(given, margin.entries) or None) for margin in margins]
    chunks = [tasks[i : i + MARGINS_IN_CHUNK] for i in range(0, len(tasks), MARGINS_IN_CHUNK)]
    fits = 0 if JOB.get().fits else len(tasks)  # within a larger job, its plan of what to compile stands
    first = in_chunks(partial(_search_margins, starts, seed), chunks, "Fitting the margins", executor, fits=fits)
    dependence = _given_margins(likelihood, first)
    second = estimation.search(dependence, method, likelihood.of_dependence(given) or None, starts, seed)
    return [_joined(likelihood, first, best_of(second))]


@estimation.refit.register
def refit(
    likelihood: StagedLikelihood, previous: Solution, tolerance: float = estimation.REFIT_TOLERANCE
) -> list[Solution]:
    if not previous.stages:
        return search(likelihood)
    first = [
        _margin(margin.likelihood, partial(estimation.refit, margin.likelihood, before, tolerance))
        for margin, before in zip(likelihood.margins, previous.stages)
    ]
    second = estimation.refit(_given_margins(likelihood, first), previous.stages[-1], tolerance)
    return [_joined(likelihood, first, best_of(second))]


@estimation.re_estimate.register
def re_estimate(likelihood: StagedLikelihood, previous: Solution) -> Array | None:
    (found,) = refit(likelihood, previous)
    return None if found.failed or np.isnan(found.x).sum() > np.isnan(previous.x).sum() else found.x


def _search_margins(
    starts: int | None, seed: int, tasks: Sequence[tuple[Likelihood, Params | None]]
) -> Iterator[Solution]:
    for likelihood, start in tasks:
        yield _margin(likelihood, partial(estimation.search, likelihood, "newton", start, starts, seed))


def _margin(likelihood: Likelihood, solve: partial[list[Solution]]) -> Solution:
    try:
        estimation.check(likelihood)
        return replace(best_of(solve()), path=())
    except DataError as refusal:
        return Solution(np.full(likelihood.layout.size, np.nan), -np.inf, "not_converged", reason=str(refusal))


def _vector(likelihood: StagedLikelihood, first: Sequence[Solution]) -> Array:
    x = np.full(likelihood.layout.size, np.nan)
    for margin, solution in zip(likelihood.margins, first):
        x[margin.entries] = np.nan if solution.failed else solution.x
    return x


def _given_margins(likelihood: StagedLikelihood, first: Sequence[Solution]) -> Likelihood:
    failures = [(name, solution) for name, solution in zip(likelihood.data.names, first) if solution.failed]
    if len(first) - len(failures) < 2:
        name, solution = failures[0]
        cause = solution.reason or f"Its fit is {solution.status}."
        raise DataError(f"Two margins are needed, and that of {name!r} has no estimates. {cause}")
    dependence = likelihood.dependence(_vector(likelihood, first))
    estimation.check(dependence)
    return dependence


def _joined(likelihood: StagedLikelihood, first: Sequence[Solution], second: Solution) -> Solution:
    """The verdict is the gravest. A margin without a maximum leaves its own parameters undetermined, and no others."""
    x = _vector(likelihood, first)
    x[likelihood.second] = second.x[likelihood.is_estimated]
    statuses: list[Status] = ["not_identified" if solution.failed else solution.status for solution in first]
    status = max([*statuses, second.status], key=MILDEST_FIRST.index)
    value = second.value + likelihood.joint_terms(x, np.zeros(len(likelihood.data))).sum()
    return Solution(x, float(value), status, stages=(*first, replace(second, path=())))
