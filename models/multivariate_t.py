"""The multivariate Student-t: fat-tailed means and covariances for many assets."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import Variable

from mlesuite.base.checks import require_independent, require_returns, require_rows, require_variation
from mlesuite.base.data import Data
from mlesuite.base.gather import gather
from mlesuite.base.types import Array, Coords, Mask, Point
from mlesuite.core.definition import require_option
from mlesuite.core.fit import Fit
from mlesuite.core.model import Model
from mlesuite.core.report import MOST_ROWS
from mlesuite.estimate.maximise import DENSE
from mlesuite.estimate.problem import Covariance
from mlesuite.inference.outlook import Outlook
from mlesuite.likelihood.graph import Outputs
from mlesuite.likelihood.parameters import INFINITY, parameter
from mlesuite.models.covariances import Blocks, affordable
from mlesuite.models.elliptical import blank_assets, labelled_moments, observe_rows
from mlesuite.models.laws import Independent, StudentLaw
from mlesuite.models.matrices import pairs, positive_definite, symmetric, triangle, variance_priors
from mlesuite.models.t_information import (
    NEARLY_NORMAL,
    ObservedCovariance,
    effective_rows,
    expected_covariance,
    nu_derivatives,
    whitened,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LAW = StudentLaw()
NO_COVARIANCE = "With nu = {:.3g}, at or below 2, the t has no covariance. `scale` and `risk(weights=)` still apply."


class MultivariateTFit(Fit):
    def moments(self) -> tuple[pd.Series, pd.DataFrame]:
        """The mean and the covariance, which is the scale matrix times nu / (nu - 2)."""
        point = self.point
        if self.solution.regular and point["nu"] <= 2:
            raise ValueError(NO_COVARIANCE.format(point["nu"]))
        return labelled_moments(self, point["mu"], symmetric(point["scale"]) * LAW.variance(point["nu"]))

    @property
    def weights(self) -> pd.Series:
        """Each row's EM weight, (nu + d) / (nu + its squared Mahalanobis distance). Outliers get little."""
        return self.states["weight"]

    def portfolio(
        self, kind: Literal["min_variance", "tangency"] = "min_variance", risk_free: float = 0.0
    ) -> pd.DataFrame:
        """Weights that sum to one, short sales allowed: columns `estimate` and `se`, by the delta method.

        `"tangency"` has the highest Sharpe ratio, over a `risk_free` return in the data's units.
        """
        require_option("kind", kind, ("min_variance", "tangency"))
        if not np.isfinite(risk_free) or (risk_free and kind != "tangency"):
            raise ValueError('`risk_free` must be a finite number, and applies only to kind="tangency".')
        assets = self.moments()[0].index

        def holdings(point: Point) -> Array:
            reward = point["mu"] - risk_free if kind == "tangency" else np.ones(len(assets))
            return np.linalg.solve(symmetric(point["scale"]), reward)

        def weights(x: Array) -> Array:
            unscaled = holdings(self.likelihood.layout.unpack(x))
            return unscaled / unscaled.sum()

        if holdings(self.point).sum() <= 0:
            raise ValueError(
                "There is no tangency portfolio: the minimum-variance portfolio earns no more than "
                f"`risk_free` ({risk_free:g}), and the usual formula would give the lowest Sharpe ratio."
            )
        if self.cov_kind != "hessian" or not isinstance(self.solution.closed_form, Blocks) or self._holds_scale:
            return self.delta(weights, assets)
        errors = self._weight_errors(holdings(self.point), kind == "tangency")
        return pd.DataFrame({"estimate": weights(self.solution.x), "se": errors}, assets)

    @property
    def _holds_scale(self) -> bool:
        return not self.likelihood.free[self.likelihood.layout.slices["scale"]].all()

    def _weight_errors(self, holdings: Array, uses_mean: bool) -> Array:
        """The delta method under the expected information, which needs no covariance of all the parameters."""
        assert isinstance(self.solution.closed_form, Blocks)
        point, d = self.point, len(holdings)
        scale, rows = symmetric(point["scale"]), effective_rows(int((self.source or self).nobs), point["nu"], d)
        slopes = (np.eye(d) - holdings[:, None] / holdings.sum()) @ np.linalg.inv(scale) / holdings.sum()
        noise = scale * (holdings @ scale @ holdings) / rows  # of scale @ holdings, but for its size, which cancels
        noise += uses_mean * (self.solution.closed_form.parts[0] @ np.eye(d))
        return np.sqrt((slopes @ noise * slopes).sum(axis=1))

    def remarks(self) -> list[str]:
        nu, error = self.values[-1], self.errors[-1]
        last = [f"nu is {nu:.4g}" + (f", with an error of {error:.3g}." if error > 0 else ".")]
        return super().remarks() + ([NO_COVARIANCE.format(nu)] if nu <= 2 else last * (len(self.values) > MOST_ROWS))

    def plot(self) -> "Figure":
        """Each row's weight, and its distance from the centre against the t's law and the normal's."""
        from mlesuite.models import portfolio_plots

        return portfolio_plots.distances(self)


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
        distance = observe_rows(y, mu, scale, nu)
        states = {"weight": (nu + y.shape[1]) / (nu + distance), "distance": distance}
        return Outputs(pt.full_like(y, mu), (y - mu) / pt.sqrt(pt.diag(scale)), states)

    def priors(self, data: Data) -> dict[str, Variable]:
        return LAW.priors() | variance_priors("scale", data.names, data.y.var(axis=0), len(data) - 1)

    def start(self, data: Data) -> Point:
        """The sample moments, after one reweighting that takes them out of the grip of outliers."""
        moments = _weighted_moments(data.y, np.ones(len(data)))
        return self.em_step(moments | {"nu": self.nu or 8.0}, data, {"nu"})

    def em_step(self, point: Point, data: Data, held: set[str]) -> Point:
        """ECME (Liu and Rubin, 1995): `nu` climbs the likelihood itself, which is much faster than plain EM."""
        errors, d = whitened(data.y, point)[0], len(data.names)
        distances = np.einsum("ij,ij->i", errors, errors)
        nu = point["nu"] if "nu" in held else _better_nu(distances, point["nu"], d)
        return _weighted_moments(data.y, (nu + d) / (nu + distances), point["mu"] if "mu" in held else None) | {
            "nu": nu
        }

    def covariance(self, point: Point, data: Data, held: Mask) -> Covariance | None:
        """From the observed information up to `DENSE` parameters, and from the expected one beyond."""
        n, d = data.y.shape
        if len(held) > DENSE:
            return expected_covariance(point, n, held) if affordable(held[d:]) else None
        if held[d:-1].any() or held[:d].any() != held[:d].all() or point["nu"] < 1:
            return None
        observed = ObservedCovariance(data.y, point, held, expected_covariance(point, n, held))
        # Few rows can hold a saddle, which only the observed information tells from a maximum.
        return observed if n >= 50 + 5 * d or np.isfinite(observed.diagonal()).all() else None

    def template(self, n: int | None, labels: Iterable[str], **given: Any) -> Data:
        return blank_assets(self, n, labels, "mu", **given)

    def outlook(self, point: Point, data: Data, weights: Array | None) -> Outlook:
        """A portfolio of jointly t returns is t, with the same `nu`."""
        assert weights is not None
        scale = np.sqrt(weights @ symmetric(point["scale"]) @ weights)
        return Independent(LAW, (point["nu"],), weights @ point["mu"], scale)


def _weighted_moments(y: Array, weights: Array, mu: Array | None = None) -> Point:
    """The M step. Dividing by the weights' sum, not the rows, has the same fixed point and is faster."""
    shares = weights / weights.sum()
    mu = shares @ y if mu is None else mu
    scaled = y - mu
    scaled *= np.sqrt(shares)[:, None]
    return {"mu": mu, "scale": triangle(scaled.T @ scaled)}


def _better_nu(distances: Array, nu: float, d: int) -> float:
    """Newton steps in 1 / nu, until they are small. It is infinite if the score stays positive."""
    nu = min(nu, NEARLY_NORMAL)
    for _ in range(30):
        score, curvature = nu_derivatives(distances, nu, d)
        if nu >= NEARLY_NORMAL and score > 0:
            return INFINITY
        bend = -(nu * curvature + 2 * score)
        shrink = min(max(score / bend if bend > 0 else np.sign(score), -0.5), 0.75)
        nu = min(nu / (1 - shrink), NEARLY_NORMAL)
        if not abs(shrink) > 0.1:
            break
    return nu
