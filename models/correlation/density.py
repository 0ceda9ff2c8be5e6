"""The density of a row of returns given its matrix Q: normal, or t with the same covariance."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from mlesuite.base.types import Array, Numeric
from mlesuite.compiler.function import interpreted
from mlesuite.compiler.lock import LOCK
from mlesuite.likelihood.distributions import LOG_2PI, ErrorDistribution, NormalErrors, StudentErrors, t_constant
from mlesuite.likelihood.mahalanobis import log_det_and_distance

DISTRIBUTIONS: dict[str, ErrorDistribution] = {"normal": NormalErrors(), "t": StudentErrors(unit_variance=True)}


def log_density(size: Numeric, log_det: Variable, distance: Variable, nu: Variable | None = None) -> Variable:
    """Of `size` values, from the log-determinant of their covariance and their squared Mahalanobis distance."""
    if nu is None:
        return -(size * LOG_2PI + log_det + distance) / 2
    constant = t_constant(nu, size) - size / 2 * pt.log1p(-2 / nu)
    return constant - log_det / 2 - (nu + size) / 2 * pt.log1p(distance / (nu - 2))


def pair_log_density(
    is_correlation: bool, q: Sequence[Variable], products: Sequence[Variable], *shape: Variable
) -> Variable:
    """Both sequences have the first asset's entry, the second's, and the one that they share."""
    scale = pt.sqrt(q[0] * q[1])
    rho, log_scale = q[2] / scale, 0.0 if is_correlation else pt.log(scale)
    if not is_correlation:
        products = products[0] / q[0], products[1] / q[1], products[2] / scale
    distance = (products[0] + products[1] - 2 * rho * products[2]) / (1 - rho**2)
    return log_density(2.0, pt.log(1 - rho**2) + 2 * log_scale, distance, *shape)


def joint_log_density(
    is_correlation: bool, q: Variable, diagonal: Variable, y: Variable, seen: Variable, *shape: Variable
) -> Variable:
    """Of what is `seen` in each row, given the lower triangle of its Q. A correlation is Q scaled by its diagonal."""
    log_det, distance = log_det_and_distance(q, y * pt.sqrt(diagonal) if is_correlation else y, seen)
    if is_correlation:
        log_det -= (seen * pt.log(diagonal)).sum(axis=1)
    return log_density(seen.sum(axis=1), log_det, distance, *shape)


def log_density_of_row(y: Array, covariance: Array, *shape: float) -> float:
    """The same density in numbers, for one row of mean zero."""
    return _of_rows(len(shape))(covariance[None, *np.tril_indices(len(y))], y[None], *shape)[0].item()


@cache
def _of_rows(shapes: int) -> Callable:
    with LOCK:
        q, y, shape = pt.dmatrix(), pt.dmatrix(), [pt.dscalar() for _ in range(shapes)]
        found = joint_log_density(False, q, y, y, pt.ones_like(y), *shape)
        return interpreted([q, y, *shape], [found])
