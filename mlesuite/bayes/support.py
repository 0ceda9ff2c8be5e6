"""Where a posterior has mass: inside its priors' own supports, and whether that mass is finite."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from mlesuite.base.types import Array
from mlesuite.bayes import priors
from mlesuite.model.estimation import canonical
from mlesuite.model.likelihood import Likelihood
from mlesuite.optimize.problem import Problem, within_support

JUST_INSIDE = 1e-6  # the step into a prior's support, as a part of its width or of the estimate
SIZE_OF_ZERO = 1e-9  # what an estimate of zero counts as in that step
NO_MASS = 1e-12  # a prior with less probability than this on the support excludes it
FAR, LEVEL = 1e3, 0.01  # the factor between the points at which a tail is tried, and an allowance in its log-density


@np.errstate(all="ignore")
def limits(likelihood: Likelihood, chosen: Sequence[priors.Prior], x: Array) -> Array:
    """The priors' own bounds on the free entries of the engine's vector, which must leave the model some room."""
    layout, problem = likelihood.layout, likelihood.problem
    chosen = [prior for prior in chosen if prior.entries[-1] < layout.size and not callable(prior.dist)]
    natural = np.array(priors.limits(chosen, layout.size))
    ends = np.sort(layout.to_internal(np.where(layout.reciprocal, natural.clip(0), natural)), axis=0)
    low, high = np.where(problem.free, ends, [[-np.inf], [np.inf]])
    # Where the MLE is outside a prior, the model must allow a point just inside it.
    margin = JUST_INSIDE * np.minimum(high - low, np.where(x == 0, SIZE_OF_ZERO, abs(x)))
    entrance = np.where(x < low, low + margin, np.where(x > high, high - margin, x))
    empty = (low >= high) | (within_support(problem, x, entrance) != entrance)
    empty |= priors.mass_between(chosen, *_natural_support(likelihood, x)) < NO_MASS
    if names := [f"`{prior.name}`" for prior in chosen if empty[prior.entries].any()]:
        raise ValueError(f"The prior of {', '.join(names)} puts no weight on values that the model allows.")
    return np.array([low, high])


def _natural_support(likelihood: Likelihood, x: Array) -> Array:
    """Each entry's lower and upper end, where these do not move with the others."""
    fixed_ends = np.array(likelihood.problem.bounds(x))
    moved = np.array(likelihood.problem.bounds(0.9 * x + 1e-3))  # any point at which every entry differs
    ends = np.where(fixed_ends == moved, fixed_ends, [[-np.inf], [np.inf]])
    return np.sort(likelihood.layout.to_internal(ends), axis=0)


def further_constraints(likelihood: Likelihood, chosen: Sequence[priors.Prior], x: Array) -> Callable[[Array], Array]:
    """Values that must be positive: a derived quantity's distances to its prior's ends, and the order of labels."""
    layout, pairs = likelihood.layout, []
    low, high = np.array(priors.limits(chosen, layout.size + len(likelihood.derived_labels)))[:, layout.size :]
    for block in layout.blocks:
        entries = np.arange(layout.size)[layout.slices[block.name]]
        if block.traits.sorts_labels and any(prior.is_given for prior in chosen):  # defaults treat all labels alike
            swapped = x.copy()
            swapped[entries] = x[entries[::-1]]
            if canonical(likelihood, swapped) is not swapped:  # or else fixed values tell the labels apart
                pairs += list(pairwise(entries))
    below, above = np.array(pairs, int).reshape(-1, 2).T

    def slack(x: Array) -> Array:
        derived = likelihood.derived(x)
        return np.r_[(derived - low)[np.isfinite(low)], (high - derived)[np.isfinite(high)], x[above] - x[below]]

    return slack


@np.errstate(all="ignore")
def improper_labels(likelihood: Likelihood, problem: Problem, log_prior: priors.LogPrior | None, x: Array) -> list[str]:
    """The parameters beyond whose furthest draw the density falls no faster than their reciprocal."""
    layout, found = likelihood.layout, []
    draws = layout.to_internal(x.reshape(-1, layout.size))

    def log_density(values: Array) -> float:
        x = np.where(layout.reciprocal, 1 / values, values)
        return problem.at(x).value + (0 if log_prior is None else log_prior(x)[2].sum())

    for j in np.flatnonzero(likelihood.free):
        extreme, is_entry = draws[abs(draws[:, j]).argmax()], np.arange(layout.size) == j
        far, further, remote = (np.where(is_entry, FAR**power * extreme, extreme) for power in (1, 2, 10))
        is_unbounded = extreme[j] != 0 and problem.contains(layout.to_internal(remote))
        is_tied = problem.ties is not None and not np.allclose(problem.ties(far), problem.ties(extreme))
        if not is_unbounded or is_tied:
            continue
        falls = -np.diff([log_density(values) for values in (extreme, far, further)])
        if (falls < np.log(FAR) + LEVEL).all():
            found.append(likelihood.labels[j])
    return found
