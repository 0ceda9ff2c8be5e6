"""The sentence that goes with a verdict: which parameter, what was seen, and what to do."""

import numpy as np

from mlesuite.base.checks import oddities
from mlesuite.base.types import ROUNDING, Array, Mask
from mlesuite.likelihood.roles import may_be_standardised
from mlesuite.model.likelihood import Likelihood
from mlesuite.optimize.problem import ON_BOUND, Solution, runaways


def message(likelihood: Likelihood, solution: Solution, se: Array, advise: bool = True) -> str:
    """`se` is missing along flat directions. Do not `advise` on the model where the data are at fault."""
    names = _names([likelihood.labels[j] for j in solution.culprits])
    remarks = [_bound(likelihood, solution, number) for number in solution.active[:6]]
    if not advise:  # the first sentence says what was seen, and the rest what to do
        remarks = [remark.split(". ")[0].rstrip(".") + "." for remark in remarks]
    bounds = " ".join(dict.fromkeys(remarks))
    objective = "posterior density" if likelihood.priors else "likelihood"
    match solution.status:
        case "unbounded" if solution.reason:
            return f"{oddities(likelihood.data, 0.1)} {solution.reason}".strip()
        case _ if solution.reason:
            return solution.reason
        case "ok" if solution.kink:
            return "A maximum at a kink, which no step improves. Standard errors come from the scores' outer product."
        case "ok" if likelihood.fixed_derived:
            held = _names([f"{label} fixed at {value:g}" for label, value in likelihood.fixed_derived.items()])
            return f"A maximum with {held}: the {objective} falls in every direction that is left free."
        case "ok":
            return f"An interior maximum: the gradient vanishes, and the {objective} falls in every direction."
        case "boundary":
            more = f" So are {len(solution.active) - 6} more." if len(solution.active) > 6 else ""
            return bounds + more
        case "not_identified":
            assert solution.flat is not None
            moved = np.isnan(se) & (abs(solution.flat).max(axis=1) > ROUNDING * abs(solution.x))
            names = _names([label for label, flat in zip(likelihood.labels, moved) if flat])
            return (
                f"The data cannot determine {names}: the likelihood is flat, or levels off, in a direction that moves "
                f"{'it' if moved.sum() == 1 else 'them'}. Hold one with `fixed=`, or simplify the model. "
                f"{_random_effects(likelihood, moved)}{bounds}"
            ).strip()
        case "unbounded":
            cause = oddities(likelihood.data) or "The model can fit some observations exactly."
            return (
                f"The likelihood grows without limit as {names} collapses, so there is no maximum to report. {cause} "
                "Remove stale or repeated values, hold that parameter with `fixed=`, or use a simpler model."
            )
    if not np.isfinite(solution.value):
        rows = np.flatnonzero(~np.isfinite(likelihood.problem.evaluate(solution.x)[2])[::-1])
        blamed = 0 < len(rows) < len(likelihood.data) / 2 and likelihood.has_scores
        check = f"Check the observation at {likelihood.data.where(-1 - rows[-1])}, or pass" if blamed else "Pass"
        return f"The likelihood is zero or undefined at every start. {check} values that suit the data with `start=`."
    return (
        f"No maximum could be shown: the {objective} was still changing along {names}. "
        "Try `start=` or more `starts=`, or hold that parameter with `fixed=`."
    )


def _random_effects(likelihood: Likelihood, moved: Mask) -> str:
    """An array with a prior of its own, which the data cannot determine, may have been meant as random effects."""
    graph, slices = likelihood.graph, likelihood.layout.slices
    names = [rv.name for rv in graph.free if moved[slices[rv.name]].any() and may_be_standardised(graph.model, rv)]
    return f"If {_names(names)} holds random effects, integrate them out with `latent={names}`. " if names else ""


def _bound(likelihood: Likelihood, solution: Solution, number: int) -> str:
    size, layout = len(solution.x), likelihood.layout
    j, label = number % size, likelihood.labels[number % size]
    traits = layout.owners[j].traits
    upper = (number >= size) != traits.allow_infinite
    value = layout.natural(solution.x)[j]
    if likelihood.priors and likelihood.without_priors.problem.slack(solution.x)[number] > ON_BOUND:
        order = ", or by the order of the labels, which the priors contradict" * traits.sorts_labels
        return f"{label} is held at {value:.6g} by the edge of a prior{order}. Widen that prior."
    if own := traits.at_upper if upper else traits.at_lower:
        return own.replace("{label}", label)
    if np.isinf(value) or (upper and not traits.allow_infinite and j in runaways(likelihood.problem, solution)):
        return f"{label} is infinite, so the model reduces to its limit. Use the simpler model, or fix {label}."
    return (
        f"{label} is at its {'upper' if upper else 'lower'} bound of {value:.6g}, where a standard error means "
        'nothing. Use `conf_int(method="profile")` for its interval, or hold it with `fixed=`.'
    )


def _names(labels: list[str]) -> str:
    if len(labels) > 8:
        return f"{', '.join(labels[:8])} and {len(labels) - 8} more"
    return " and ".join(filter(None, [", ".join(labels[:-1]), *labels[-1:]])) or "a parameter"
