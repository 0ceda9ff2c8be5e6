"""Priors of a covariance matrix, as log-densities in its entries, up to a constant."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.multivariate import LKJCorrRV, WishartRV, _LKJCholeskyCovRV
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort

from mlesuite.base.types import Array


@dataclass(frozen=True)
class MatrixPrior:
    """A log-density of the matrix that has this `name`, or of each in a stack of them."""

    name: str
    log_density: Callable[[Variable], Variable]
    description: str
    is_improper: bool

    def __call__(self, quantities: Mapping[str, Variable]) -> Variable:
        matrices = quantities[self.name]
        return pt.add(*(self.log_density(matrices[at]) for at in np.ndindex(matrices.type.shape[:-2])))


def geisser_cornfield(name: str) -> MatrixPrior:
    """The determinant to the power of minus the number of columns (Geisser and Cornfield, 1963).

    Under normal errors each variance then has the posterior that it would have alone, however many others there are.
    """
    return MatrixPrior(name, lambda matrix: -matrix.shape[0] * _log_det(matrix), "det^-d", is_improper=True)


def lkj_with_lognormal_scales(name: str, log_scales: Array, spread: float) -> MatrixPrior:
    """Uniform correlations, and standard deviations whose logarithms are normal around `log_scales`."""

    def log_density(matrix: Variable) -> Variable:
        scales = pm.logp(pm.LogNormal.dist(log_scales, spread), pt.sqrt(pt.diag(matrix)))
        return _lkj(1.0, matrix) + scales.sum()

    return MatrixPrior(name, log_density, "LKJ(1) with lognormal scales", is_improper=False)


def matrix_distribution(dist: object) -> Apply | None:
    """The Wishart or LKJ behind what `.dist` gave, which for `LKJCholeskyCov` is a tuple."""
    nodes = toposort(dist[:1]) if isinstance(dist, tuple) else [getattr(dist, "owner", None)]
    return next((node for node in nodes if node and isinstance(node.op, tuple(LOG_DENSITIES))), None)


def of_distribution(name: str, node: Apply, description: str) -> MatrixPrior:
    log_density = next(function for kind, function in LOG_DENSITIES.items() if isinstance(node.op, kind))
    return MatrixPrior(name, partial(log_density, node), description, isinstance(node.op, LKJCorrRV))


def _log_det(matrix: Variable) -> Variable:
    return 2 * pt.log(pt.diag(pt.linalg.cholesky(matrix))).sum()


def _wishart(node: Apply, matrix: Variable) -> Variable:
    return pm.logp(node.default_output(), matrix)


def _lkj(eta: Variable, matrix: Variable) -> Variable:
    """With flat standard deviations, whose product to the power d is the Jacobian of splitting off the correlations."""
    log_variances = pt.log(pt.diag(matrix)).sum()
    return (eta - 1) * (_log_det(matrix) - log_variances) - matrix.shape[0] / 2 * log_variances


def _lkj_with_scales(node: Apply, matrix: Variable) -> Variable:
    *_, eta, scales = node.inputs
    return _lkj(eta, matrix) + pm.logp(scales, pt.sqrt(pt.diag(matrix))).sum()


def _lkj_alone(node: Apply, matrix: Variable) -> Variable:
    """Each standard deviation is flat in its logarithm."""
    return _lkj(node.inputs[-1], matrix) - pt.log(pt.diag(matrix)).sum() / 2


LOG_DENSITIES = {WishartRV: _wishart, _LKJCholeskyCovRV: _lkj_with_scales, LKJCorrRV: _lkj_alone}
