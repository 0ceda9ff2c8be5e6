"""Whether the latent variables were integrated out well enough, and the verdict if they were not."""

from dataclasses import replace

import numpy as np

from mlesuite.base.types import Array
from mlesuite.latent import error
from mlesuite.model.likelihood import Likelihood
from mlesuite.optimize.problem import ON_BOUND, Solution, runaways

MATERIAL = 0.5
"""A bias of so many standard errors lowers the coverage of a 95% interval to 92%."""

NO_MODE = "the search for the mode of the latent variables fails"


def shift(likelihood: Likelihood, solution: Solution) -> tuple[Array, float]:
    """The move from the estimates to the exact likelihood's maximum, and its length in standard errors."""
    assert solution.cov_root is not None
    step = error.shift(likelihood.marginal, likelihood.latent_mode(solution.x), solution.cov_root)
    return solution.cov_root @ step, float(np.linalg.norm(step))


def judged(likelihood: Likelihood, solution: Solution) -> Solution:
    """The solution, which is `approximate` if the error of the integral would move it materially."""
    if not likelihood.has_latent or not solution.regular or solution.cov_root is None:
        return solution
    if likelihood.marginal.groups.finer(likelihood.marginal.nodes):
        moves, distance = np.zeros(len(solution.x)), 0.0  # or else that finer rule would have been taken
    else:
        moves, distance = shift(likelihood, solution)
    remedy = "`fit.sample()` needs no approximation, so report its posterior."
    if error.has_another_mode(likelihood.marginal.conditional, likelihood.latent_mode(solution.x)):
        reason = (
            "The latent variables have more than one mode, and the likelihood counts only one. Identify their signs "
            "or labels, or give them or the observations thinner tails."
        )
    elif np.isnan(distance):
        reason = f"The error of the integral is unknown, since {NO_MODE} nearby. {remedy}"
    elif distance > MATERIAL:
        se = np.linalg.norm(solution.cov_root, axis=1)
        j = np.divide(np.abs(moves), se, np.zeros(len(se)), where=se > 0).argmax()
        exact = likelihood.layout.natural(likelihood.problem.clip(solution.x + moves))[j]
        reason = (
            f"The data say too little of each latent variable for an accurate integral. The exact likelihood would "
            f"move the estimates by about {distance:.1f} standard errors, and {likelihood.labels[j]} to about "
            f"{exact:.3g}. {remedy}"
        )
    else:
        return solution
    return replace(solution, status="approximate", reason=reason)


def _levels_off(likelihood: Likelihood, solution: Solution) -> bool:
    """Whether the likelihood is as high with the culprits a hundred times as far from their bounds."""
    problem, x = likelihood.problem, solution.x.copy()
    for j in solution.culprits:
        end = min((end[j] for end in problem.bounds(x)), key=lambda end: abs(end - x[j]))
        x[j] = end + 100 * (x[j] - end)
    return bool(solution.culprits) and problem.at(x).value > solution.value - 1


def stopped_by_inner_search(likelihood: Likelihood, solution: Solution) -> str:
    """Why no maximum could be shown, if the search was stopped only by the latent variables' having no clear mode."""
    size, slack = len(solution.x), likelihood.problem.slack(solution.x)
    walls = [n % size for n in solution.active if slack[n] > ON_BOUND * (1 + abs(solution.x[n % size]))]
    if walls := [j for j in walls if j not in runaways(likelihood.problem, solution)]:
        where = f"beyond {likelihood.labels[walls[0]]} = {likelihood.layout.natural(solution.x)[walls[0]]:.6g}"
    elif solution.value == -np.inf:
        where = "at the start, or the data are impossible there"
    elif solution.status == "unbounded" and _levels_off(likelihood, solution):
        names = " and ".join(likelihood.labels[j] for j in solution.culprits)
        return (
            f"No maximum could be shown: the likelihood levels off as {names} nears a bound, where rounding hides what "
            "is left. Hold it at a small value with `fixed=`, or leave out the latent variables that it scales."
        )
    else:
        return ""
    return (
        f"No maximum could be shown: {NO_MODE} {where}. Their joint density with the data must be smooth and have a "
        "peak. Try `start=`, or use `pm.sample`."
    )
