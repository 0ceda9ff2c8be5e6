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
    second_scores, sensitivities = _second_stage(dependence, second.x, second_root)
    for asset, (margin, own) in enumerate(zip(likelihood.margins, first)):
        if not margin.is_usable(x):
            continue
        root, residuals = hessian_root(own), dependence.data.y[:, asset]
        points, rows = _stencil(own.x, root), margin.rows[margin.likelihood.has_term]
        base, *moved = (margin.likelihood.problem.evaluate(point)[2] for point in points)
        scores = np.zeros((root.shape[1], len(residuals)))
        scores[:, rows] = _differences(base, moved)
        moved = [margin.likelihood.output(point, "residuals") for point in points[1:]]
        found[margin.entries] = root @ scores
        second_scores += sensitivities[asset].take(rows, axis=1) @ _differences(residuals[rows], moved).T @ scores
    found[likelihood.second] = (second_root @ second_scores)[likelihood.is_estimated]
    return found


def _second_stage(dependence: Likelihood, x: Array, root: Array) -> tuple[Array, Array]:
    """Its scores by direction and row, and their sum's derivative in each residual, by asset, direction and row."""
    rows, assets = dependence.data.y.shape
    if not root.size:
        return np.zeros((0, rows)), np.zeros((assets, 0, rows))
    function, weights = dependence.graph.gradient_in_observations, dependence.scored.astype(float)
    terms, gradients = zip(*(function(*dependence.arrays, weights, point) for point in _stencil(x, root)))
    sensitivities = _differences(gradients[0], gradients[1:]).transpose(2, 0, 1)
    return _differences(terms[0], terms[1:]), np.ascontiguousarray(sensitivities)


def _stencil(x: Array, root: Array) -> list[Array]:
    return [x, *(x + STEP * root.T)]


def _differences(base: Array, moved: Sequence[Array]) -> Array:
    return (np.reshape(moved, (-1, *base.shape)) - base) / STEP
