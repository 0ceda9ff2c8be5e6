"""Maxima where the gradient jumps, as it does under an absolute value."""

from math import sqrt

import numpy as np
from scipy.optimize import nnls

from mlesuite.base.types import Array
from mlesuite.optimize.curvature import STEP, eigen, scores, stencil
from mlesuite.optimize.problem import Problem, Trial


def kink_root(problem: Problem, at: Trial, frame: Array) -> Array | None:
    """A root of the outer-product covariance, if the likelihood does fall on that scale."""
    found = scores(problem, at, frame)
    if not np.isfinite(found).all():
        return None
    values, vectors = eigen(found.T @ found)
    if values[0] <= 1e-12 * values[-1]:
        return None
    root = frame @ (vectors / np.sqrt(values))
    sides = [at.x + side * column for column in root.T for side in (0.3, -0.3)]
    falls = [at.value - problem.at(x).value for x in sides if problem.contains(x)]
    return root if all(abs(fall) > 1e-5 and fall < 1e3 for fall in falls) else None


def across_kinks(problem: Problem, at: Trial, root: Array) -> Array:
    """A root of the inverse Hessian, or NaN, from differences so wide that they average over the kinks."""
    for _ in range(2):  # the second time, each difference spans a true standard error
        changes = []
        for column in root.T:
            for width in 1, 0.3, 0.1:
                ahead, behind = (problem.at(at.x + side * width * column) for side in (1, -1))
                if ahead.value + behind.value > -np.inf:
                    break
            changes.append((behind.gradient - ahead.gradient) @ root / (2 * width))
        information = (np.array(changes) + np.array(changes).T) / 2
        values, vectors = eigen(np.nan_to_num(information))
        if not values[0] > 0:
            return root * np.nan
        root = root @ vectors / np.sqrt(values)
    return root


def over_kinks(problem: Problem, at: Trial, root: Array) -> tuple[Trial, bool]:
    """Climb by gradient sampling. Gives the last point, and whether it is a maximum.

    The direction is the shortest average of the gradients on all sides, which is zero at a maximum.
    """
    sampled: list[Array] = []
    for _ in range(100):
        if not sampled:
            pairs = stencil(problem, at, root)[1]
            sampled = [trial.gradient @ root for pair in pairs for trial in pair if trial.value > -np.inf]
            if not sampled:
                return at, False
        step = _shortest_average(np.array(sampled))
        if step @ step < 1e-6:
            return at, True
        norm = sqrt(step @ step)
        length = 1.0
        while (new := problem.at(problem.clip(at.x + length * (root @ step)))).value <= at.value + 1e-10:
            if length * norm < STEP:
                break
            length /= 3
        if new.value > at.value + 1e-10:
            at, sampled = new, []
        elif new.value > -np.inf and new.gradient @ root @ step < 0.9 * norm**2:
            sampled.append(new.gradient @ root)
        else:
            break
    return at, False


def _shortest_average(gradients: Array) -> Array:
    system = np.vstack([gradients.T, np.ones(len(gradients))])
    weights = nnls(system, np.eye(len(system))[-1], maxiter=50 * len(gradients))[0]
    return weights @ gradients / weights.sum()
