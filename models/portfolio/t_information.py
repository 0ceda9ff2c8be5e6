"""The multivariate t's information in closed form, for the vector (mu, triangle of scale, 1 / nu).

With `distance` a row's squared Mahalanobis distance, its weight is w = (nu + d) / (nu + distance).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import digamma, zeta

from mlesuite.base.types import Array, Mask, Point
from mlesuite.inference.influence import product_variances, scatter_variances
from mlesuite.inference.structured import Blocks, Updated, Wishart, holding
from mlesuite.inference.symmetric import inverse, symmetric, triangle
from mlesuite.likelihood.parameters import INFINITY

NEARLY_NORMAL = 3000.0
"""Beyond this `nu` the formulas lose their digits, and the information in 1 / nu has all but reached its limit."""

SMALL_STEP = 0.05
"""After a relative Newton step this small, the next EM step does better than another."""


def whitened(y: Array, point: Point) -> tuple[Array, Array]:
    """Rows of uncorrelated residuals, and the scale's Cholesky factor. The residuals are NaN if it has none."""
    cholesky, failed = dpotrf(symmetric(point["scale"]), lower=True)
    residuals, whitener = np.subtract(y, point["mu"], order="F"), dtrtri(cholesky, lower=True)[0]
    return dtrmm(np.nan if failed else 1.0, whitener, residuals, side=1, lower=1, trans_a=1, overwrite_b=True), cholesky


class Derivatives(NamedTuple):
    """Of a row's mean log-density, in `nu` and in the log of a factor on the whole scale matrix, its size."""

    nu: float
    size: float
    nu_nu: float
    nu_size: float
    size_size: float


def derivatives(distances: Array, nu: float, d: int) -> Derivatives:
    """`zeta(2, x)` is the trigamma function."""
    n, reciprocals = len(distances), 1 / (nu + distances)
    first, second = float(reciprocals.sum()) / n, float(reciprocals @ reciprocals) / n
    logs = float(np.log(nu * reciprocals).sum()) / n
    return Derivatives(
        nu=(digamma((nu + d) / 2) - digamma(nu / 2) + logs + 1 - (nu + d) * first) / 2,
        size=nu * (1 - (nu + d) * first) / 2,
        nu_nu=((zeta(2, (nu + d) / 2) - zeta(2, nu / 2)) / 2 + 1 / nu - 2 * first + (nu + d) * second) / 2,
        nu_size=(1 - (2 * nu + d) * first + nu * (nu + d) * second) / 2,
        size_size=-nu * (nu + d) * (first - nu * second) / 2,
    )


def best_tails(distances: Array, nu: float, d: int) -> tuple[float, float]:
    """`nu` and the size, by Newton steps until they are small. The two trade off, so they move together."""
    nu, size = min(nu, NEARLY_NORMAL), 1.0
    for _ in range(50):
        slope = derivatives(distances / size, nu, d)
        follow = -slope.nu_size / slope.size_size  # how the best size moves with nu
        score = slope.nu + follow * slope.size
        bend = -nu * (slope.nu_nu + follow * slope.nu_size) - 2 * score
        shrink = min(max(score / bend if bend > 0 else np.sign(score), -0.5), 0.75)  # of 1 / nu
        shrink = min(shrink, 1 - nu / NEARLY_NORMAL)
        growth = min(max(follow * nu * shrink - slope.size / slope.size_size, -1), 1)
        nu, size = nu / (1 - shrink), size * np.exp(growth)
        if not max(abs(shrink), abs(growth)) > SMALL_STEP:
            break
    return INFINITY if nu > 0.999 * NEARLY_NORMAL else nu, size


def effective_rows(n: int, nu: float, d: int) -> float:
    """How many normal rows would tell as much about the mean and the shape of the scale matrix."""
    return n * (nu + d) / (nu + d + 2)


def expected_covariance(point: Point, n: int, held: Mask) -> Blocks:
    """The inverse of Fisher's information (Lange, Little and Taylor, 1989).

    It is a normal sample's, but for the overall size of the scale matrix, which trades off against `nu`.
    """
    scale, d = symmetric(point["scale"]), len(point["mu"])
    rows, basis = effective_rows(n, point["nu"], d), np.zeros((len(held) - d, 2))
    basis[:-1, 0], basis[-1, 1] = point["scale"], 1
    rest = Updated(Blocks((Wishart(scale, rows), np.zeros((1, 1)))), basis, _of_tails(point, n, held[-1]))
    parts = holding(scale / rows, held[:d]), holding(rest, np.r_[held[d:-1], False])
    return Blocks(parts, "the expected information")


def _of_tails(point: Point, n: int, nu_is_held: bool) -> Array:
    """The covariance of the size and 1 / nu, less what a normal sample's already gives the size."""
    nu, d = min(point["nu"], NEARLY_NORMAL), len(point["mu"])
    of_size, of_both = d * point["nu"] / (2 * (point["nu"] + d + 2)), nu**2 * d / ((nu + d) * (nu + d + 2))
    of_nu = (zeta(2, nu / 2) - zeta(2, (nu + d) / 2)) / 4 - d * (nu + d + 4) / (2 * nu * (nu + d) * (nu + d + 2))
    core = np.diag([1 / of_size, 0]) if nu_is_held else np.linalg.inv([[of_size, of_both], [of_both, nu**4 * of_nu]])
    core[0, 0] -= 2 / (effective_rows(1, point["nu"], d) * d)
    return core / n


def sandwich_variances(y: Array, point: Point, nu_is_held: bool, lags: int) -> Array:
    """Robust variances, where a row's influence is its score times the expected covariance."""
    (n, d), nu, z = y.shape, min(point["nu"], NEARLY_NORMAL), whitened(y, point)[0]
    distances, e, rows = np.einsum("ij,ij->i", z, z), y - point["mu"], effective_rows(n, point["nu"], d)
    weights, ones = (point["nu"] + d) / (point["nu"] + distances), np.ones((n, 1))
    in_nu = digamma((nu + d) / 2) - digamma(nu / 2) - np.log1p(distances / nu) + (distances - d) / (nu + distances)
    on_size, on_nu = _of_tails(point, n, nu_is_held) @ [weights * distances - d, -(nu**2) * in_nu] / 2
    return np.r_[
        product_variances(e * (weights / rows)[:, None], ones, lags)[:, 0],
        scatter_variances(e * np.sqrt(weights / rows)[:, None], symmetric(point["scale"]), 1 / rows - on_size, lags),
        product_variances(on_nu[:, None], ones, lags)[0],
    ]


@dataclass(frozen=True, eq=False)
class ObservedCovariance:
    """The inverse of the observed information at a maximum. It is costly, so it waits until it is used.

    Either all of `mu` is held or none, and none of `scale`.
    """

    y: Array
    point: Point
    held: Mask
    guide: Blocks
    """The expected covariance, by which the search steers."""

    def __matmul__(self, vectors: Array) -> Array:
        return self.matrix @ vectors

    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    @cached_property
    def matrix(self) -> Array:
        """NaN unless the information is positive definite. It is inverted where the scale is the identity."""
        (n, d), nu, free = self.y.shape, min(self.point["nu"], NEARLY_NORMAL), ~self.held
        z, cholesky = whitened(self.y, self.point)
        distances, (i, j) = np.einsum("ij,ij->i", z, z), np.tril_indices(d)
        cells = 2.0 - (i == j)  # how often each entry of the triangle stands in the matrix
        falls = np.hstack([2 * z, z[:, i] * z[:, j] * cells])  # of each distance, along each entry
        cross = nu**2 * ((distances - d) / (nu + distances) ** 2) @ falls / 2
        falls *= (np.sqrt((self.point["nu"] + d) / 2) / (self.point["nu"] + distances))[:, None]
        slope = derivatives(distances, nu, d)

        information = np.diag(n * np.r_[np.ones(d), cells / 2, -(nu**4) * slope.nu_nu - 2 * nu**3 * slope.nu])
        information[:-1, :-1] -= falls.T @ falls
        information[-1, :-1] = information[:-1, -1] = cross
        covariance = inverse(information[free][:, free])
        if covariance is None:
            return np.full(information.shape, np.nan)
        stretch = triangle(cholesky @ symmetric(np.eye(len(cells))) @ cholesky.T).T
        back = block_diag(cholesky, stretch, np.ones((1, 1)))[:, free]
        return back @ covariance @ back.T
