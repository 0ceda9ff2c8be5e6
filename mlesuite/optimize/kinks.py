"""Maxima where the gradient jumps, as it does under an absolute value."""

from math import sqrt

import numpy as np
from scipy.optimize import nnls

from mlesuite.base.types import Array
from mlesuite.optimize.curvature import STEP, eigen, scores, stencil
from mlesuite.optimize.problem import Problem, Trial

SINGULAR = 1e-12  # an eigenvalue this far below the largest is rounding
RISE = 1e-10  # the least gain in the log-likelihood that is not rounding
LEAST_FALL, MOST_FALL = 1e-5, 1e3  # over 0.3 standard errors, where a parabola falls 0.045: beyond, the scale is wrong
STATIONARY = 1e-6  # the squared length of an average gradient, in standard errors, that counts as zero


def kink_root(problem: Problem, at: Trial, basis: Array) -> Array | None:
    """A root of the outer-product covariance, if the likelihood does fall on that scale."""
    found = scores(problem, at, basis)
    if not np.isfinite(found).all():
        return None
    values, vectors = eigen(found.T @ found)
    if values[0] <= SINGULAR * values[-1]:
        return None
    cov_root = basis @ (vectors / np.sqrt(values))
    sides = [at.x + side * column for column in cov_root.T for side in (0.3, -0.3)]
    falls = [at.value - problem.at(x).value for x in sides if problem.contains(x)]
    return cov_root if all(abs(fall) > LEAST_FALL and fall < MOST_FALL for fall in falls) else None


def across_kinks(problem: Problem, at: Trial, cov_root: Array) -> Array:
    """A root of the inverse Hessian, or NaN, from differences so wide that they average over the kinks."""
    for _ in range(2):  # the second time, each difference spans a true standard error
        changes = []
        for column in cov_root.T:
            for width in 1, 0.3, 0.1:
                ahead, behind = (problem.at(at.x + side * width * column) for side in (1, -1))
                if ahead.value + behind.value > -np.inf:
                    break
            changes.append((behind.gradient - ahead.gradient) @ cov_root / (2 * width))
        information = (np.array(changes) + np.array(changes).T) / 2
        values, vectors = eigen(np.nan_to_num(information))
        if not values[0] > 0:
            return cov_root * np.nan
        cov_root = cov_root @ vectors / np.sqrt(values)
    return cov_root


def over_kinks(problem: Problem, at: Trial, cov_root: Array) -> tuple[Trial, bool]:
    """Climb by gradient sampling. Gives the last point, and whether it is a maximum.

    The direction is the shortest average of the gradients on all sides, which is zero at a maximum.
    """
    sampled: list[Array] = []
    for _ in range(100):
        if not sampled:
            pairs = stencil(problem, at, cov_root)[1]
            sampled = [trial.gradient @ cov_root for pair in pairs for trial in pair if trial.value > -np.inf]
            if not sampled:
                return at, False
        step = _shortest_average(np.array(sampled))
        if step @ step < STATIONARY:
            return at, True
        norm = sqrt(step @ step)
        length = 1.0
        while (new := problem.at(problem.clip(at.x + length * (cov_root @ step)))).value <= at.value + RISE:
            if length * norm < STEP:
                break
            length /= 3
        if new.value > at.value + RISE:
            at, sampled = new, []
        elif new.value > -np.inf and new.gradient @ cov_root @ step < 0.9 * norm**2:
            sampled.append(new.gradient @ cov_root)
        else:
            break
    return at, False


def _shortest_average(gradients: Array) -> Array:
    system = np.vstack([gradients.T, np.ones(len(gradients))])
    weights = nnls(system, np.eye(len(system))[-1], maxiter=50 * len(gradients))[0]
    return weights @ gradients / weights.sum()
