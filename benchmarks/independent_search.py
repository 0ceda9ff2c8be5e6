"""A search for a better maximum by SciPy's SLSQP, which shares only the compiled likelihood with the engine."""

import numpy as np
from scipy.optimize import minimize

from mlesuite.optimize.maximise import maximise

SPIKE = 5
"""A term this far above the fit's highest is on its way to infinity, and its point is no regular maximum."""


def slsqp(problem, x, sizes, radius=None):
    """The end of a constrained search, and whether SciPy calls it converged."""
    free = problem.free
    finite = np.isfinite(problem.slack(x))
    norms = np.tile(sizes, 2)[finite]

    def point(u):
        moved = x.copy()
        moved[free] += sizes[free] * u
        return moved

    def loss(u):
        at = problem.at(problem.clip(point(u)))
        return (base - at.value, -(at.gradient * sizes)[free]) if at.value > base - 1e12 else (1e12, 0 * u)

    base = problem.at(x).value
    constraints = [{"type": "ineq", "fun": lambda u: problem.slack(point(u))[finite] / norms}] * bool(finite.any())
    constraints += [{"type": "eq", "fun": lambda u: problem.ties(point(u))}] if problem.ties else []
    bounds = radius and [(-radius, radius)] * free.sum()
    options = {"maxiter": 150, "ftol": 1e-8}
    found = minimize(
        loss, np.zeros(free.sum()), jac=True, method="SLSQP", bounds=bounds, constraints=constraints, options=options
    )
    end = problem.clip(point(found.x))
    tied = problem.ties is None or abs(problem.ties(end)).max() < 1e-8
    return problem.at(end if tied else x), found.success


def own_sizes(problem, x, guess):
    """For each entry, a move that changes the log-likelihood by about one."""
    sizes, base = np.where(x == 0, np.where(guess == 0, 1, abs(guess)), abs(x)), problem.at(x).value
    for j in np.flatnonzero(problem.free):
        for _ in range(60):
            move = np.eye(len(x))[j] * sizes[j]
            changes = [abs(problem.at(x + side * move).value - base) for side in (1, -1)]
            if min(changes) < 2:
                break
            sizes[j] /= 3
        for _ in range(12):
            move = np.eye(len(x))[j] * sizes[j] * 3
            if not all(abs(problem.at(x + side * move).value - base) < 0.5 for side in (1, -1)):
                break
            sizes[j] *= 3
    return sizes


def random_start(problem, guess, sizes, rng):
    x = guess.copy()
    for j in np.flatnonzero(problem.free):
        lower, upper = (end[j] for end in problem.bounds(x))
        if np.isfinite(upper - lower):
            x[j] = lower + (upper - lower) * rng.beta(0.7, 0.7)
        elif np.isfinite(lower):
            x[j] = lower + (guess[j] - lower or sizes[j]) * rng.lognormal(0, 1.2)
        else:
            x[j] += 3 * sizes[j] * rng.normal()
    return problem.inside(x)


def _setting(fit):
    problem, x = fit.likelihood.problem, fit.solution.x
    guess = np.where(problem.free, fit.likelihood.layout.pack(fit.model.start(fit.data)), x)
    return problem, x, guess, own_sizes(problem, x, guess)


def nearby_gain(fit, rng):
    """By how much the log-likelihood can be raised close to the estimate."""
    problem, x, _, sizes = _setting(fit)
    near = problem.inside(problem.clip(x + problem.free * sizes * rng.normal(0, 0.003, len(x))))
    return (
        max(slsqp(problem, start, sizes, radius=0.01)[0].value for start in (x, near) if start is not None) - fit.loglik
    )


def highest_maximum(fit, starts, rng):
    """The log-likelihood of the highest regular maximum that random starts reach, or else the fit's own."""
    problem, x, guess, sizes = _setting(fit)
    highest, peak = fit.loglik, problem.at(x).terms.max()
    for _ in range(starts):
        draws = (random_start(problem, guess, sizes, rng) for _ in range(50))
        start = next((point for point in draws if point is not None and problem.at(point).value > -np.inf), None)
        if start is None:
            continue
        end, converged = slsqp(problem, start, sizes * np.sqrt(fit.nobs) / 10)
        if converged and end.value > highest + 1e-4 and not _is_spike(fit, end, guess, peak):
            highest = end.value
    return highest


def _is_spike(fit, end, guess, peak):
    problem = fit.likelihood.problem
    top = maximise(problem, end.x)  # only to tell whether SLSQP stopped on the way up
    diagnosis = fit.model.diagnose(fit.likelihood.layout.unpack(top.x), fit.data)
    if top.status == "unbounded" or end.terms.max() > peak + SPIKE or (diagnosis and diagnosis.status == "unbounded"):
        return True
    return slsqp(problem, end.x, own_sizes(problem, end.x, guess))[0].terms.max() > peak + SPIKE
