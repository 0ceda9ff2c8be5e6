"""The multivariate Student-t: fat-tailed means and covariances for many assets."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import Variable

from mlesuite.base.checks import oddities, require_independent, require_rows, require_variation
from mlesuite.base.data import Data
from mlesuite.base.gather import gather
from mlesuite.base.options import require_option
from mlesuite.base.types import Array, Coords, Mask, Point
from mlesuite.base.units import require_returns
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.likelihood.distributions import StudentErrors
from mlesuite.likelihood.graph import Outputs
from mlesuite.likelihood.parameters import parameter
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.specification import Diagnosis
from mlesuite.models.common.ties import DROP_HOLIDAYS, spike_on_holidays, spike_on_ties
from mlesuite.models.portfolio.covariances import Blocks, affordable
from mlesuite.models.portfolio.elliptical import labelled_moments, observe_rows, placeholder_assets
from mlesuite.models.portfolio.forecasts import EllipticalRows
from mlesuite.models.portfolio.matrices import centred, pairs, positive_definite, symmetric, triangle, variance_priors
from mlesuite.models.portfolio.robust import InfluenceFit
from mlesuite.models.portfolio.t_information import (
    ObservedCovariance,
    best_tails,
    effective_rows,
    expected_covariance,
    sandwich_variances,
    whitened,
)
from mlesuite.optimize.maximise import DENSE
from mlesuite.optimize.problem import Covariance
from mlesuite.results.model import Model
from mlesuite.results.report import MOST_ROWS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STUDENT = StudentErrors()
NO_COVARIANCE = "With nu = {:.3g}, at or below 2, the t has no covariance. `scale` and `risk(weights=)` still apply."


class MultivariateTFit(InfluenceFit):
    def moments(self) -> tuple[pd.Series, pd.DataFrame]:
        """The mean and the covariance, which is the scale matrix times nu / (nu - 2)."""
        point = self.point
        if self.solution.regular and point["nu"] <= 2:
            raise ValueError(NO_COVARIANCE.format(point["nu"]))
        return labelled_moments(self, point["mu"], symmetric(point["scale"]) * STUDENT.variance(point["nu"]))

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

    def robust_variances(self) -> Array | None:
        free = self.likelihood.free
        if not isinstance(self.solution.closed_form, Blocks) or not free[:-1].all():
            return None
        return sandwich_variances(self.data.y, self.point, not free[-1] or self.status != "ok", self.lags or 0)

    def remarks(self) -> list[str]:
        lines, nu, error = super().remarks(), self.values[-1], self.errors[-1]
        if not self.solution.regular:
            return lines
        if len(self.values) > MOST_ROWS:  # the table stops short of it
            lines.append(f"nu is {nu:.4g}" + (f", with an error of {error:.3g}." if error > 0 else "."))
        if nu <= 2:
            lines.append(NO_COVARIANCE.format(nu))
        return lines

    @staticmethod
    def predictive_distribution(origin: Origin, x: Array) -> PredictiveDistribution:
        point = origin.past.layout.unpack(x)
        return EllipticalRows.of(origin, x, point["mu"], symmetric(point["scale"]), point["nu"])

    def plot(self) -> "Figure":
        """Each row's weight, and its distance from the centre against the t's distribution and the normal's."""
        from mlesuite.models.portfolio import plots

        return plots.distances(self)


@dataclass(frozen=True)
class MultivariateT(Model):
    """Independent rows from a multivariate t. Give `nu` to fix the degrees of freedom."""

    nu: float | None = None

    fit_class = MultivariateTFit

    independent_rows = True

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
        mu, scale, (nu,) = parameter("mu", dims="asset"), positive_definite("scale", "pair"), STUDENT.declare()
        distance = observe_rows(y, mu, scale, nu)
        states = {"weight": (nu + y.shape[1]) / (nu + distance), "distance": distance}
        return Outputs(pt.full_like(y, mu), (y - mu) / pt.sqrt(pt.diag(scale)), states)

    def priors(self, data: Data) -> dict[str, Variable]:
        return STUDENT.priors() | variance_priors("scale", data.names, data.y.var(axis=0), len(data) - 1)

    def start(self, data: Data) -> Point:
        """The sample moments."""
        mu, errors = centred(data.y)
        return {"mu": mu, "scale": triangle(errors.T @ errors) / len(data), "nu": self.nu or 8.0}

    def em_step(self, point: Point, data: Data, held: set[str]) -> Point:
        """ECME (Liu and Rubin, 1995), worked in errors that the current scale makes uncorrelated.

        Three things make it faster than plain EM, and leave its fixed point alone: `nu` climbs the likelihood
        itself, the scatter is divided by the weights' sum and not by the rows, and small steps are lengthened.
        """
        (n, d), (errors, root) = data.y.shape, whitened(data.y, point)
        distances = np.einsum("ij,ij->i", errors, errors)
        nu, size = (point["nu"], 1.0) if held & {"nu", "scale"} else best_tails(distances, point["nu"], d)
        weights = 1 / (nu + distances / size)  # the E step, but for a factor that cancels
        weights /= weights.sum()

        shift = weights @ errors * ("mu" not in held)
        errors *= np.sqrt(weights)[:, None]
        scatter = errors.T @ errors - shift[:, None] * shift
        shift, scatter, settled = _lengthened(shift, scatter, nu, n)
        mu, scale = point["mu"] + root @ shift, triangle(root @ scatter @ root.T)
        stepped = {"mu": mu, "scale": scale, "nu": nu}
        collapsing = distances.min() < 1e-8 and self.diagnose(stepped, data) is not None
        return stepped | {"settled": settled or collapsing}

    def presolve(self, likelihood: Likelihood, x: Array) -> Array:
        """With few rows a column, outliers hide in the sample covariance, and a normal can be a lesser maximum.

        So EM runs from the start, and also from where a spell at `nu` = 4 leaves it.
        """
        data, layout, free = likelihood.data, likelihood.layout, likelihood.free
        if len(data) >= 3 * len(data.names) or not free[:-1].all():
            return x
        starts, held = [layout.unpack(x)], set() if free[-1] else {"nu"}
        starts += [self._by_em(starts[0] | {"nu": 4.0}, data, {"nu"}, 30)] if free[-1] else []
        ends = [self._by_em(start, data, held, 1000) for start in starts]
        settled = [layout.pack(end) for end in ends if end["settled"] and not self.diagnose(end, data)]
        return max([x, *settled], key=lambda end: likelihood.problem.at(end).value)

    @np.errstate(all="ignore")
    def _by_em(self, point: Point, data: Data, held: set[str], steps: int) -> Point:
        for _ in range(steps):
            point = self.em_step(point, data, held)
            if point["settled"] or np.isnan(point["scale"][0]):
                break
        return point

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

    def diagnose(self, point: Point, data: Data) -> Diagnosis | None:
        """If over nu / (nu + d) of the rows sit at the centre, shrinking the scale gains without limit."""
        (n, d), mu, reach = data.y.shape, point["mu"], 1e-2 * np.sqrt(symmetric(point["scale"]).diagonal())
        candidates = data.y[abs(data.y[:, 0] - mu[0]) <= reach[0]]
        if np.count_nonzero((abs(candidates - mu) <= reach).all(axis=1)) * (point["nu"] + d) <= n * point["nu"]:
            return spike_on_holidays(point["nu"], data) or spike_on_ties(point["nu"], data)
        cause = "The likelihood grows without limit as the scale collapses onto one point."
        if ties := oddities(data):
            return Diagnosis("unbounded", f"{cause} {ties} In {d} columns few ties are enough. {DROP_HOLIDAYS}")
        return Diagnosis("unbounded", f"{cause} Use more rows, or fix `nu` at a larger value.")

    def placeholder_data(self, n: int | None, labels: Iterable[str], **given: Any) -> Data:
        return placeholder_assets(self, n, labels, "mu", **given)


def _lengthened(shift: Array, scatter: Array, nu: float, n: int) -> tuple[Array, Array, bool]:
    """An M step from a mean of zero and a scale of one, lengthened, and whether the next would be negligible.

    Near the maximum EM falls short by a share of about 2 / (nu + d), and by more with few rows a parameter.
    """
    d = len(shift)
    size, crowding = scatter.trace() / d, d * (d + 1) / 2 / n
    shape = scatter - size * np.eye(d)
    change = np.vdot(shape, shape)
    near = change < size**2 / 4 and shift @ shift < size / 20 and nu > 1
    shortfall = min(2 * (1 + crowding) / (nu + d), 0.5) if near else 0.0
    moved = n * (shift @ shift + (change + d * (size - 1) ** 2) / 2)  # in squared standard errors
    remaining = (3 * np.sqrt(crowding) + 0.3) / (min(nu, 30) + d) if n >= 3 * d else 1  # as a share of this step
    return (1 + shortfall) * shift, scatter + shortfall * shape, moved * remaining**2 < 1e-8
