"""The multivariate Student-t: fat-tailed means and covariances for many assets."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable
from scipy.linalg import solve_triangular
from scipy.optimize import brentq
from scipy.special import digamma

from mlesuite.base.checks import require_independent, require_returns, require_rows, require_variation
from mlesuite.base.data import Data
from mlesuite.base.gather import gather
from mlesuite.base.types import Array, Coords, Point
from mlesuite.core.fit import Fit
from mlesuite.core.model import Model
from mlesuite.likelihood.graph import Outputs
from mlesuite.likelihood.parameters import INFINITY, parameter
from mlesuite.models.laws import StudentLaw, t_constant
from mlesuite.models.matrices import pairs, positive_definite, symmetric, triangle

LAW = StudentLaw()


class MultivariateTFit(Fit):
    def moments(self) -> tuple[pd.Series, pd.DataFrame]:
        """The mean and the covariance, which is the scale matrix times nu / (nu - 2)."""
        point, names = self.point, list(self.data.names)
        if point["nu"] <= 2:
            raise ValueError(f"With nu = {point['nu']:.3g}, at or below 2, the t has no covariance.")
        covariance = symmetric(point["scale"]) * LAW.variance(point["nu"])
        return pd.Series(point["mu"], names, name="mean"), pd.DataFrame(covariance, names, names)

    @property
    def weights(self) -> pd.Series:
        """Each row's EM weight, (nu + d) / (nu + its squared Mahalanobis distance). Outliers get little."""
        return self.states["weight"]


@dataclass(frozen=True)
class MultivariateT(Model):
    """Independent rows from a multivariate t. Give `nu` to fix the degrees of freedom."""

    nu: float | None = None

    fit_class = MultivariateTFit

    def __post_init__(self) -> None:
        if self.nu is not None and not self.nu > 0:
            raise ValueError(f"`nu` must be positive, or None to estimate it, not {self.nu!r}.")

    def equations(self) -> list[str]:
        return ["y ~ multivariate t(nu, mu, scale)", "covariance = scale nu / (nu - 2)"]

    def prepare(self, y: Any) -> Data:
        return gather({"y": y}, frames=["y"])

    def check(self, data: Data) -> None:
        require_rows(data, len(data.names) + 2, f"a scale matrix of {len(data.names)} columns")
        require_variation(data)
        require_independent(data.y, data.names)

    def check_units(self, data: Data) -> None:
        require_returns(data)

    def coords(self, data: Data) -> Coords:
        return {"asset": data.names, "pair": pairs(data.names)}

    def constants(self) -> dict[str, float]:
        return {} if self.nu is None else {"nu": self.nu}

    def graph(self, y: Variable) -> Outputs:
        mu, scale, (nu,) = parameter("mu", dims="asset"), positive_definite("scale", "pair"), LAW.declare()
        root = pt.linalg.cholesky(scale)
        pm.CustomDist("observed", mu, root, nu, logp=_logp, random=_draw, signature="(d),(d,d),()->(d)", observed=y)
        weight = (nu + y.shape[1]) / (nu + _distances(y, mu, root))
        return Outputs(pt.full_like(y, mu), (y - mu) / pt.sqrt(pt.diag(scale)), {"weight": weight})

    def priors(self, data: Data) -> dict[str, Variable]:
        return LAW.priors()

    def start(self, data: Data) -> Point:
        point = _weighted_moments(data.y, np.ones(len(data))) | {"nu": self.nu or 8.0}
        for _ in range(3):
            point = self.em_step(point, data, {"nu"})
        return point

    def em_step(self, point: Point, data: Data, held: set[str]) -> Point:
        """ECME (Liu and Rubin, 1995): `nu` maximises the likelihood itself, which is much faster than plain EM."""
        y, nu = data.y, point["nu"]
        try:
            root = np.linalg.cholesky(symmetric(point["scale"]))
        except np.linalg.LinAlgError:
            return point | {"nu": np.nan}
        whitened = solve_triangular(root, (y - point["mu"]).T, lower=True, check_finite=False)
        distances = np.einsum("ij,ij->j", whitened, whitened)
        if "nu" not in held:
            nu = _best_nu(distances, y.shape[1])
        return _weighted_moments(y, (nu + y.shape[1]) / (nu + distances)) | {"nu": nu}

    def template(self, n: int | None, labels: Iterable[str], **given: Any) -> Data:
        names = [label[3:-1] for label in labels if label.startswith("mu[")]
        return self.prepare(pd.DataFrame(0.0, range(n or 0), names), **given)


def _distances(y: Variable, mu: Variable, root: Variable) -> Variable:
    """Squared Mahalanobis distances, given a Cholesky factor of the scale matrix."""
    inverse = pt.linalg.solve_triangular(root, pt.eye(root.shape[0]), lower=True)
    return (((y - mu) @ inverse.T) ** 2).sum(axis=1)


def _logp(y: Variable, mu: Variable, root: Variable, nu: Variable) -> Variable:
    d, root, nu = y.type.shape[1], root.reshape(root.shape[-2:]), nu.squeeze()
    return t_constant(nu, d) - pt.log(pt.diag(root)).sum() - (nu + d) / 2 * pt.log1p(_distances(y, mu, root) / nu)


def _draw(mu: Array, root: Array, nu: Array, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
    normal = rng.standard_normal((*size, mu.shape[-1])) @ root.reshape(root.shape[-2:]).T
    return mu + normal * np.sqrt(nu / rng.chisquare(nu, size))[..., None]


def _weighted_moments(y: Array, weights: Array) -> Point:
    """The M step. Dividing by the weights' sum, not the rows, has the same fixed point and is faster."""
    mu = weights @ y / weights.sum()
    scaled = (y - mu) * np.sqrt(weights / weights.sum())[:, None]
    return {"mu": mu, "scale": triangle(scaled.T @ scaled)}


def _best_nu(distances: Array, d: int) -> float:
    """The root of the score in `nu`, which is infinite if the score never turns negative."""

    def score(log_nu: float) -> float:
        nu = np.exp(log_nu)
        weights = (nu + d) / (nu + distances)
        gap = digamma((nu + d) / 2) - digamma(nu / 2) - np.log1p(d / nu)
        return nu**2 * (gap + 1 + np.mean(np.log(weights) - weights))

    return INFINITY if score(10) > 0 else np.exp(brentq(score, -7, 10, xtol=1e-9)) if score(-7) > 0 else np.nan
