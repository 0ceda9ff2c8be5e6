"""The density of a row of returns given its matrix Q: normal, or t with the same covariance."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor.random.op import RandomVariable

from mlesuite.base.types import Array, Numeric
from mlesuite.compiler.function import interpreted
from mlesuite.compiler.lock import LOCK
from mlesuite.likelihood.distributions import LOG_2PI, ErrorDistribution, NormalErrors, StudentErrors, t_constant
from mlesuite.likelihood.mahalanobis import log_det_and_distance
from mlesuite.likelihood.random import OwnRV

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


class EllipticalRV(OwnRV):
    """A row, given Q, its diagonal and which entries are seen. If it `is_correlation`, Q is scaled by that diagonal."""

    name = "elliptical"
    needs_rows = True
    __props__ = (*RandomVariable.__props__, "is_correlation")

    def __init__(self, is_correlation: bool, **properties: Any) -> None:
        super().__init__(**properties)
        self.is_correlation = is_correlation

    @classmethod
    def of(cls, is_correlation: bool, q: Variable, diagonal: Variable, seen: Variable, *shape: Variable) -> Variable:
        op = cls(is_correlation, signature=f"(n,n),(n),(n){',()' * len(shape)}->(n)", dtype="float64")
        return op.dist(q, diagonal, seen, *shape)

    def logp(self, y: Variable, /, *parameters: Variable) -> Variable:
        q, diagonal, seen, *shape = parameters
        log_det, distance = log_det_and_distance(q, y * pt.sqrt(diagonal) if self.is_correlation else y, seen)
        if self.is_correlation:
            log_det -= (seen * pt.log(diagonal)).sum(axis=1)
        return log_density(seen.sum(axis=1), log_det, distance, *shape)


def log_density_of_row(y: Array, covariance: Array, *shape: float) -> float:
    """The same density in numbers, for one row of mean zero."""
    return _of_rows(len(shape))(covariance[None], y[None], *shape)[0].item()


@cache
def _of_rows(shapes: int) -> Callable:
    with LOCK:
        q, y, shape = pt.dtensor3(), pt.dmatrix(), [pt.dscalar() for _ in range(shapes)]
        found = log_density(y.shape[1].astype(float), *log_det_and_distance(q, y, pt.ones_like(y)), *shape)
        return interpreted([q, y, *shape], [found])
