"""Where searches start: within the support, and at any fixed values."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from mlesuite.base.errors import DataError
from mlesuite.base.types import Array, Params
from mlesuite.model.likelihood import Likelihood
from mlesuite.optimize.curved import CurvedProblem
from mlesuite.optimize.problem import within_support
from mlesuite.optimize.search import scattered

REACHING_STARTS = 20  # from which a fixed derived value is sought, before it is called out of reach


def first_point(likelihood: Likelihood, start: Params | None, guess: Callable[[], Array]) -> Array:
    """The given and fixed values, and the model's `guess` at the rest, moved into the support."""
    if likelihood.fixed_derived:
        return _first_tied_point(likelihood, start, guess)
    given = likelihood.held if start is None else likelihood.merged(start)
    missing, problem = np.isnan(given), likelihood.problem
    if missing.all():
        x = guess()
    else:
        x, problem = likelihood.layout.to_internal(given), replace(problem, free=missing)
        x = np.where(missing, guess(), x) if missing.any() else x
    with np.errstate(all="ignore"):
        inside = problem.inside(x)
    if inside is None:
        _refuse_unreachable(likelihood, given, guess())
        likelihood.require_support(x)
        raise DataError("The values in `fixed` and `start` leave no room for the other parameters.")
    on_bound = np.flatnonzero(~missing & (problem.slack(inside) <= 0).reshape(2, -1).any(axis=0))
    if len(on_bound) and problem.at(inside).value == -np.inf:
        label, value = likelihood.labels[on_bound[0]], given[on_bound[0]]
        raise DataError(f"The data are impossible with `{label}` at {value:g}. Move it off its bound.")
    return inside


def _first_tied_point(likelihood: Likelihood, start: Params | None, guess: Callable[[], Array]) -> Array:
    """A first point, moved to where the derived quantities have their fixed values. Refuses values out of reach."""
    untied, problem, ends = likelihood.with_derived({}), likelihood.problem, []
    assert isinstance(problem, CurvedProblem)
    first = first_point(untied, start, guess)
    for x in islice(chain([first], other_points(untied, first, 0, None)), REACHING_STARTS):
        if (inside := problem.inside(x)) is not None:
            _refuse_stationary(likelihood, inside)
            return inside
        ends.append(problem.nearest(x)[0])
    wanted = likelihood.fixed_derived
    rows = [likelihood.derived_labels.index(label) for label in wanted]
    with np.errstate(all="ignore"):
        reached = np.array([likelihood.derived(x)[rows] for x in ends])
    nearest = reached[np.nan_to_num(abs(reached - list(wanted.values())).sum(axis=1), nan=np.inf).argmin()]
    values = " and ".join(f"`{label}` = {value:.10g}" for label, value in wanted.items())
    beside = " beside the other fixed values" if not likelihood.free.all() else ""
    raise DataError(
        f"{likelihood.model.title} cannot have {values}{beside}. The nearest that its parameters came is "
        f"{' and '.join(f'{value:.6g}' for value in nearest)}. Choose another value, or fix parameters instead."
    )


def _refuse_stationary(likelihood: Likelihood, x: Array) -> None:
    """Where a quantity has no slope, as a square has none at zero, its tie would restrict no direction."""
    for label, value in likelihood.fixed_derived.items():
        if not likelihood.derived_with_gradient(label)(x)[1].any():
            raise DataError(f"`{label}` does not move with the parameters at {value:g}. Fix those that give it that.")


@np.errstate(all="ignore")
def _refuse_unreachable(likelihood: Likelihood, given: Array, guess: Array) -> None:
    """Refuse a value that no choice of the other parameters allows."""
    layout, problem = likelihood.layout, replace(likelihood.problem, free=np.ones(len(given), bool))
    wanted = layout.to_internal(given)
    reached = within_support(problem, guess, wanted)
    for j in np.flatnonzero(~np.isnan(given) & ~layout.reciprocal & (reached != wanted)):
        traits, side = layout.owners[j].traits, "most" if reached[j] < given[j] else "least"
        there = (traits.at_upper if side == "most" else traits.at_lower).replace("{label}", likelihood.labels[j])
        remark = f" There, {there}" if there else ""
        raise DataError(f"`{likelihood.labels[j]}` must be at {side} {reached[j]:.6g}, not {given[j]:g}.{remark}")


def other_points(likelihood: Likelihood, first: Array, seed: int, guess: Callable[[], Array] | None) -> Iterator[Array]:
    """The model's first `guess` if the user's start took its place, its other guesses, and then scattered points."""
    rng, problem = np.random.default_rng(seed), likelihood.problem
    others = map(likelihood.layout.pack, likelihood.model.other_starts(likelihood.data, rng))
    for x in islice(chain([guess()] if guess else [], others, scattered(problem, first, rng)), 10_000):
        with np.errstate(all="ignore"):
            inside = problem.inside(np.where(problem.free, x, first))
        if inside is not None:
            yield inside
