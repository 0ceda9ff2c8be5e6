"""The multivariate t's information in closed form, for the vector (mu, triangle of scale, 1 / nu).

With `distance` a row's squared Mahalanobis distance, its weight is w = (nu + d) / (nu + distance).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import digamma, zeta

from mlesuite.base.types import Array, Mask, Point
from mlesuite.models.covariances import Blocks, Updated, Wishart, holding
from mlesuite.models.matrices import inverse, symmetric, triangle

NEARLY_NORMAL = 3000.0
"""Beyond this `nu` the formulas lose their digits, and the information in 1 / nu has all but reached its limit."""


def whitened(y: Array, point: Point) -> tuple[Array, Array]:
    """Rows of uncorrelated errors, and the scale's Cholesky factor. The errors are NaN if it has none."""
    root, failed = dpotrf(symmetric(point["scale"]), lower=True)
    errors = dtrmm(np.nan if failed else 1.0, dtrtri(root, lower=True)[0], (y - point["mu"]).T, 0, 1, overwrite_b=True)
    return errors.T, root


def nu_derivatives(distances: Array, nu: float, d: int) -> tuple[float, float]:
    """The first two derivatives in `nu` of the mean log-density of a row. `zeta(2, x)` is the trigamma."""
    n, halves, reciprocals = len(distances), np.array([nu + d, nu]) / 2, 1 / (nu + distances)
    first, second = reciprocals.sum() / n, reciprocals @ reciprocals / n
    score = np.subtract(*digamma(halves)) + np.log(nu * reciprocals).sum() / n + 1 - (nu + d) * first
    curvature = np.subtract(*zeta(2, halves)) / 2 + 1 / nu - 2 * first + (nu + d) * second
    return score / 2, curvature / 2


def effective_rows(n: int, nu: float, d: int) -> float:
    """How many normal rows would tell as much about the mean and the shape of the scale matrix."""
    return n * (nu + d) / (nu + d + 2)


def expected_covariance(point: Point, n: int, held: Mask) -> Blocks:
    """The inverse of Fisher's information (Lange, Little and Taylor, 1989).

    It is a normal sample's, but for the overall size of the scale matrix, which trades off against `nu`.
    """
    scale, nu, d = symmetric(point["scale"]), min(point["nu"], NEARLY_NORMAL), len(point["mu"])
    rows = effective_rows(n, point["nu"], d)
    of_size, of_both = d * nu / (2 * (nu + d + 2)), nu**2 * d / ((nu + d) * (nu + d + 2))
    of_nu = (zeta(2, nu / 2) - zeta(2, (nu + d) / 2)) / 4 - d * (nu + d + 4) / (2 * nu * (nu + d) * (nu + d + 2))
    core = np.linalg.inv([[of_size, of_both], [of_both, nu**4 * of_nu]]) / n
    core[0, 0] -= 2 / (rows * d)  # what the Wishart part already gives the size
    basis = np.zeros((len(held) - d, 2))
    basis[:-1, 0], basis[-1, 1] = point["scale"], 1
    rest = Updated(Blocks((Wishart(scale, rows), np.zeros((1, 1)))), basis, core)
    return Blocks((holding(scale / rows, held[:d]), holding(rest, held[d:])), "the expected information")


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
        z, root = whitened(self.y, self.point)
        distances, (i, j) = np.einsum("ij,ij->i", z, z), np.tril_indices(d)
        cells = 2.0 - (i == j)  # how often each entry of the triangle stands in the matrix
        falls = np.hstack([2 * z, z[:, i] * z[:, j] * cells])  # of each distance, along each entry
        cross = nu**2 * ((distances - d) / (nu + distances) ** 2) @ falls / 2
        falls *= (np.sqrt((self.point["nu"] + d) / 2) / (self.point["nu"] + distances))[:, None]
        score, curvature = nu_derivatives(distances, nu, d)

        information = np.diag(n * np.r_[np.ones(d), cells / 2, -(nu**4) * curvature - 2 * nu**3 * score])
        information[:-1, :-1] -= falls.T @ falls
        information[-1, :-1] = information[:-1, -1] = cross
        covariance = inverse(information[free][:, free])
        if covariance is None:
            return np.full(information.shape, np.nan)
        stretch = triangle(root @ symmetric(np.eye(len(cells))) @ root.T).T
        back = block_diag(root, stretch, 1)[:, free]
        return back @ covariance @ back.T
