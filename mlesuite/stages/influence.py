"""How far each row moves the estimates of both stages (Newey and McFadden, 1994; Engle and Sheppard, 2001).

A margin's estimates move by its inverse Hessian times its scores. The second stage's scores then gain what that
move does to them, through the residuals. The products of these influences sum to the sandwich covariance.
"""

from collections.abc import Sequence

import numpy as np

from mlesuite.base.types import Array
from mlesuite.inference.covariance import hessian_root
from mlesuite.model.likelihood import Likelihood
from mlesuite.optimize.curvature import STEP
from mlesuite.optimize.problem import Solution
from mlesuite.stages.likelihood import StagedLikelihood


@np.errstate(all="ignore")
def influences(likelihood: StagedLikelihood, solution: Solution) -> Array:
    """By entry of the vector and row of the data. All derivatives are along roots of the inverse Hessians."""
    x, (*first, second) = solution.x, solution.stages
    found = np.zeros((len(x), len(likelihood.data)))
    dependence, second_root = likelihood.dependence(x), hessian_root(second)
    second_scores = _scores(dependence, second.x, second_root)
    sensitivities = _sensitivities(dependence, second.x, second_root)
    for asset, (margin, own) in enumerate(zip(likelihood.margins, first)):
        if not margin.is_usable(x):
            continue
        root = hessian_root(own)
        scores = _scores(margin.likelihood, own.x, root)
        base, *moved = (margin.likelihood.output(point, "residuals") for point in _stencil(own.x, root))
        residuals, rows = _differences(base, moved), margin.rows[-len(base) :]
        found[np.ix_(margin.entries, rows)] = root @ scores
        second_scores[:, rows] += sensitivities[:, rows, asset] @ residuals.T @ scores
    found[likelihood.second] = (second_root @ second_scores)[likelihood.is_estimated]
    return found


def _scores(likelihood: Likelihood, x: Array, root: Array) -> Array:
    base, *moved = (likelihood.problem.evaluate(point)[2] for point in _stencil(x, root))
    return _differences(base, moved)


def _sensitivities(dependence: Likelihood, x: Array, root: Array) -> Array:
    """The derivative of the second stage's summed scores in each residual, by direction, row and asset."""
    if not root.size:
        return np.zeros((0, *dependence.data.y.shape))
    gradient, weights = dependence.graph.gradient_in_observations, dependence.scored.astype(float)
    base, *moved = (gradient(*dependence.arrays, weights, point)[0] for point in _stencil(x, root))
    return _differences(base, moved)


def _stencil(x: Array, root: Array) -> list[Array]:
    return [x, *(x + STEP * root.T)]


def _differences(base: Array, moved: Sequence[Array]) -> Array:
    return (np.reshape(moved, (-1, *base.shape)) - base) / STEP
