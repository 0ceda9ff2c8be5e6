"""The multivariate Student-t: fat-tailed means and covariances for many assets."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import Variable
from xarray import DataTree

import mlesuite as ms
from mlesuite.base.checks import oddities, require_independent, require_rows, require_variation
from mlesuite.base.options import require_option
from mlesuite.base.types import Array, Coords, DataLike, Figure, Mask, Point
from mlesuite.base.units import require_returns
from mlesuite.bayes.matrix_priors import geisser_cornfield
from mlesuite.forecast.draws import MOST_CHEAP_DRAWS, credible_level, posterior_vectors
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.inference.structured import Blocks, affordable
from mlesuite.inference.symmetric import symmetric, triangle
from mlesuite.likelihood.distributions import StudentErrors
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.common.covariance_tables import covariance_tables
from mlesuite.models.common.ties import DROP_HOLIDAYS, spike_on_holidays, spike_on_ties
from mlesuite.models.portfolio.elliptical import by_asset, labelled_moments, observe_rows, placeholder_assets
from mlesuite.models.portfolio.forecasts import EllipticalRows
from mlesuite.models.portfolio.matrices import centred, pairs, positive_definite
from mlesuite.models.portfolio.t_information import (
    ObservedCovariance,
    best_tails,
    effective_rows,
    expected_covariance,
    sandwich_variances,
    whitened,
)
from mlesuite.models.portfolio.under_posterior import predictive_moments, weight_bands
from mlesuite.optimize.maximise import DENSE
from mlesuite.optimize.problem import Covariance
from mlesuite.optimize.search import iterate
from mlesuite.results import display
from mlesuite.results.influence_fit import InfluenceFit

STUDENT = StudentErrors()
NO_COVARIANCE = "With nu = {:.3g}, at or below 2, the t has no covariance. `scale` and `risk(weights=)` still apply."
NO_TANGENCY = (
    "There is no tangency portfolio: the minimum-variance portfolio earns no more than `risk_free` ({:g}), and the "
    "usual formula would give the lowest Sharpe ratio."
)

LEAST_TANGENCY_Z = 4
"""Tangency weights are ratios, and the delta method needs their denominator this many standard errors from zero.

There the 95% interval of a reciprocal covers 92.5%. Below 2, no finite interval is right (Fieller's problem).
"""

AT_CENTRE, NEAR_CENTRE = 1e-8, 1e-2
"""The signs of a scale collapsing onto rows: a row's squared distance, and its deviations in units of the scale."""

SETTLED = 1e-8
"""EM stops this near the maximum, in squared standard errors."""


class MultivariateTFit(InfluenceFit):
    """The fit of `MultivariateT`, with the assets' moments and portfolios of them."""

    def moments(self, post: DataTree | None = None) -> tuple[pd.Series, pd.DataFrame]:
        """Give the mean and the covariance of one period's returns, as portfolio optimisers take them.

        Parameters
        ----------
        post : xarray.DataTree, optional
            Draws from `sample`, for the moments of the posterior predictive.

        Returns
        -------
        mean : pandas.Series
            The mean by asset, in the returns' units.
        covariance : pandas.DataFrame
            The scale matrix times `nu / (nu - 2)`, in those units squared.

        Raises
        ------
        ValueError
            If `nu` is 2 or less, so that there is no covariance.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> fit = ms.models.MultivariateT().fit(returns)
        >>> mean, covariance = fit.moments()
        >>> covariance.round(1)
                sp500  nasdaq
        sp500     3.9     4.5
        nasdaq    4.5     6.3
        """
        if post is not None:
            return labelled_moments(self, *predictive_moments(self._moments_by_draw(post)))
        point = self.point
        if self.solution.regular and point["nu"] <= 2:
            raise ValueError(NO_COVARIANCE.format(point["nu"]))
        return labelled_moments(self, point["mu"], symmetric(point["scale"]) * STUDENT.variance(point["nu"]))

    def _moments_by_draw(self, post: DataTree) -> Iterator[tuple[Array, Array]]:
        draws = self.likelihood.layout.unpack(posterior_vectors(self, post, MOST_CHEAP_DRAWS))
        if count := np.count_nonzero(draws["nu"] <= 2):
            raise ValueError(
                f"In {count:,} of {len(draws['nu']):,} draws nu is at or below 2, so the posterior predictive has no "
                'covariance. Keep it above, as with priors={"nu": pm.Uniform.dist(2.5, 100)}.'
            )
        for mean, scale, nu in zip(draws["mu"], draws["scale"], draws["nu"]):
            yield mean, symmetric(scale) * STUDENT.variance(nu)

    @property
    def weights(self) -> pd.Series:
        """Each row's EM weight, (nu + d) / (nu + its squared Mahalanobis distance). Outliers get little."""
        return self.states["weight"]

    def portfolio(
        self,
        kind: Literal["min_variance", "tangency"] = "min_variance",
        risk_free: float = 0.0,
        post: DataTree | None = None,
        level: float | None = None,
    ) -> pd.DataFrame:
        """Compute mean-variance portfolio weights, with short sales allowed, and their standard errors.

        Parameters
        ----------
        kind : {"min_variance", "tangency"}, default "min_variance"
            The portfolio of least variance, or that of the highest Sharpe ratio.
        risk_free : float, default 0.0
            The safe return of one period, in the data's units. It applies only to `"tangency"`.
        post : xarray.DataTree, optional
            Draws from `sample`, for the weights that are best under the posterior predictive.
        level : float, optional
            The probability of the credible intervals, 0.9 by default. It applies only with `post`.

        Returns
        -------
        pandas.DataFrame
            By asset, the `estimate` of its weight and its `se` by the delta method. The weights sum to one. A tangency
            portfolio's `se` is missing, with a warning, unless the minimum-variance portfolio beats `risk_free` by four
            standard errors. With `post`, `se`, `lower` and `upper` describe each draw's own best weights.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> fit = ms.models.MultivariateT().fit(returns)
        >>> fit.portfolio().round(2)
                estimate    se
        sp500       1.51  0.03
        nasdaq     -0.51  0.03
        """
        require_option("kind", kind, ("min_variance", "tangency"))
        if not np.isfinite(risk_free) or (risk_free and kind != "tangency"):
            raise ValueError('`risk_free` must be a finite number, and applies only to kind="tangency".')
        level = credible_level(post, level)
        if post is not None:
            return self._portfolio_under(post, level, risk_free if kind == "tangency" else None)
        assets = self.moments()[0].index

        def solved(point: Point) -> Array:
            """The weights, and the weights of least variance, each before it is divided by its sum."""
            ones = np.ones(len(assets))
            reward = point["mu"] - risk_free if kind == "tangency" else ones
            return np.linalg.solve(symmetric(point["scale"]), np.column_stack([reward, ones])).T

        def weights_and_premium(x: Array) -> Array:
            """The premium is the excess return of the minimum-variance portfolio: the weights' denominator."""
            holdings, safest = solved(self.likelihood.layout.unpack(x))
            return np.append(holdings / holdings.sum(), holdings.sum() / safest.sum())

        if (holdings := solved(self.point)[0]).sum() <= 0:
            raise ValueError(NO_TANGENCY.format(risk_free))
        covariance, scale_is_free = self.solution.closed_form, self.likelihood.free[len(assets) : -1].all()
        if self.cov_kind == "hessian" and isinstance(covariance, Blocks) and scale_is_free:
            mean_cov = covariance.parts[0] @ np.eye(len(assets)) if kind == "tangency" else 0.0
            estimates, se = weights_and_premium(self.solution.x), self._portfolio_se(holdings, mean_cov)
        else:
            estimates, se = self.delta(weights_and_premium).to_numpy(copy=True).T
        if kind == "tangency" and estimates[-1] < LEAST_TANGENCY_Z * se[-1]:
            warnings.warn(
                "The tangency weights have no standard errors: they divide by the excess return of the "
                f"minimum-variance portfolio, which is only {estimates[-1] / se[-1]:.1f} standard errors above zero, "
                f'and the delta method needs {LEAST_TANGENCY_Z}. Use more rows, or kind="min_variance".',
                ms.FitWarning,
                stacklevel=2,
            )
            se[:] = np.nan
        return pd.DataFrame({"estimate": estimates[:-1], "se": se[:-1]}, assets)

    def _portfolio_under(self, post: DataTree, level: float, risk_free: float | None) -> pd.DataFrame:
        """The tangency portfolio over `risk_free`, or without it the one of least variance."""

        def holdings(mean: Array, covariance: Array) -> Array:
            return np.linalg.solve(covariance, np.ones(len(mean)) if risk_free is None else mean - risk_free)

        mean, covariance = self.moments(post)
        if (best := holdings(mean.to_numpy(), covariance.to_numpy())).sum() <= 0:
            raise ValueError(NO_TANGENCY.format(risk_free))
        table = weight_bands(np.array([holdings(*draw) for draw in self._moments_by_draw(post)]), level, mean.index)
        table.insert(0, "estimate", best / best.sum())
        return table

    def _portfolio_se(self, holdings: Array, mean_cov: Array | float) -> Array:
        """Of the weights and the premium, under the expected information, without a covariance of all parameters."""
        point, d = self.point, len(holdings)
        scale, rows = symmetric(point["scale"]), effective_rows(int((self.source or self).nobs), point["nu"], d)
        precision = np.linalg.inv(scale)
        of_weights = (np.eye(d) - holdings[:, None] / holdings.sum()) @ precision / holdings.sum()
        slopes = np.vstack([of_weights, precision.sum(axis=0) / precision.sum()])
        noise = scale * (holdings @ scale @ holdings) / rows  # of scale @ holdings, but for its size, which cancels
        return np.sqrt((slopes @ (noise + mean_cov) * slopes).sum(axis=1))

    def _robust_variances(self) -> Array | None:
        free = self.likelihood.free
        if not isinstance(self.solution.closed_form, Blocks) or not free[:-1].all():
            return None
        return sandwich_variances(self.data.y, self.point, not free[-1] or self.status != "ok", self.lags or 0)

    def tables(self) -> list[pd.DataFrame]:
        """Volatilities and correlations stand for the scale matrix, which `summary` has."""
        if not self.solution.regular:
            return super().tables()
        nu, names = self.point["nu"], list(self.data.names)
        means = by_asset(self, "mu").reindex(names)
        matrix = symmetric(self.point["scale"]) * (STUDENT.variance(nu) if nu > 2 else 1)
        return [
            *display.tables(self, self.summary()[-1:]),
            *covariance_tables(means, matrix, "volatility" if nu > 2 else "scale"),
        ]

    def remarks(self) -> list[str]:
        has_no_covariance = self.solution.regular and self.values[-1] <= 2
        return super().remarks() + [NO_COVARIANCE.format(self.values[-1])] * bool(has_no_covariance)

    @staticmethod
    def predictive_distribution(origin: Origin, x: Array) -> PredictiveDistribution:
        point = origin.past.layout.unpack(x)
        return EllipticalRows.of(origin, x, point["mu"], symmetric(point["scale"]), point["nu"])

    def plot(self) -> Figure:
        """Draw each row's weight, and its distance from the centre against the t's distribution and the normal's."""
        from mlesuite.models.portfolio import plots

        return plots.distances(self)


@dataclass(frozen=True)
class MultivariateT(ms.Model):
    """Independent rows from a multivariate t. Give `nu` to fix the degrees of freedom.

    Parameters
    ----------
    nu : float, optional
        The degrees of freedom. By default they are estimated.

    Notes
    -----
    The model is::

        y ~ multivariate t(nu, mu, scale),   covariance = scale nu / (nu - 2)

    `mu[a]` is in the returns' units, and the lower triangle `scale[a, b]` in their square. An infinite `nu` is the
    normal, and a `boundary`. `method="em"` is the fastest way to fit it.

    References
    ----------
    Liu and Rubin (1995), for the EM step.

    Examples
    --------
    >>> from arch.data import nasdaq, sp500
    >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
    >>> returns = 100 * ms.log_returns(prices)
    >>> fit = ms.models.MultivariateT().fit(returns)
    >>> fit.params[["mu[sp500]", "mu[nasdaq]", "nu"]].round(2).to_dict()
    {'mu[sp500]': 0.07, 'mu[nasdaq]': 0.1, 'nu': 2.27}
    """

    nu: float | None = None

    fit_class = MultivariateTFit

    independent_rows = True

    def __post_init__(self) -> None:
        if self.nu is not None and not self.nu > 0:
            raise ValueError(f"`nu` must be positive, or None to estimate it, not {self.nu!r}.")

    def equations(self) -> list[str]:
        return ["y ~ multivariate t(nu, mu, scale)", "covariance = scale nu / (nu - 2)"]

    def prepare(self, y: DataLike) -> ms.Data:
        """Gather the returns.

        Parameters
        ----------
        y : pandas.DataFrame or array_like
            The returns, with a column for each asset, in any units. A row with any missing value is dropped.
        """
        return ms.gather({"y": y}, frames=["y"])

    def check(self, data: ms.Data) -> None:
        require_rows(data, len(data.names) + 2, f"a scale matrix of {len(data.names)} columns")
        require_variation(data)
        require_independent(data.y, data.names)

    def check_units(self, data: ms.Data) -> None:
        require_returns(data)

    def coords(self, data: ms.Data) -> Coords:
        return {"asset": data.names, "pair": pairs(data.names)}

    def constants(self) -> dict[str, float]:
        return {} if self.nu is None else {"nu": self.nu}

    def graph(self, y: Variable) -> ms.Outputs:
        mu, scale, (nu,) = ms.parameter("mu", dims="asset"), positive_definite("scale", "pair"), STUDENT.declare()
        distance = observe_rows(y, mu, scale, nu)
        states = {"weight": (nu + y.shape[1]) / (nu + distance), "distance": distance}
        return ms.Outputs(pt.full_like(y, mu), (y - mu) / pt.sqrt(pt.diag(scale)), states)

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        return STUDENT.priors() | {"scale": geisser_cornfield("scale")}

    def start(self, data: ms.Data) -> Point:
        """The sample moments."""
        mu, residuals = centred(data.y)
        return {"mu": mu, "scale": triangle(residuals.T @ residuals) / len(data), "nu": self.nu or 8.0}

    def em_step(self, point: Point, data: ms.Data, held: set[str]) -> Point:
        """ECME (Liu and Rubin, 1995), worked in residuals that the current scale makes uncorrelated.

        Three things make it faster than plain EM, and leave its fixed point alone: `nu` climbs the likelihood
        itself, the scatter is divided by the weights' sum and not by the rows, and small steps are lengthened.
        """
        (n, d), (residuals, cholesky) = data.y.shape, whitened(data.y, point)
        distances = np.einsum("ij,ij->i", residuals, residuals)
        nu, size = (point["nu"], 1.0) if held & {"nu", "scale"} else best_tails(distances, point["nu"], d)
        weights = 1 / (nu + distances / size)  # the E step, but for a factor that cancels
        weights /= weights.sum()

        shift = np.zeros(d) if "mu" in held else weights @ residuals
        residuals *= np.sqrt(weights)[:, None]
        scatter = residuals.T @ residuals - shift[:, None] * shift
        shift, scatter, settled = _lengthened(shift, scatter, nu, n)
        mu, scale = point["mu"] + cholesky @ shift, triangle(cholesky @ scatter @ cholesky.T)
        stepped = {"mu": mu, "scale": scale, "nu": nu}
        collapsing = distances.min() < AT_CENTRE and self.diagnose(stepped, data) is not None
        return stepped | {"settled": settled or collapsing}

    def presolve(self, likelihood: Likelihood, x: Array) -> Array:
        """With few rows a column, outliers hide in the sample covariance, and a normal can be a lesser maximum.

        So EM runs from the start, and also from where a spell at `nu` = 4 leaves it.
        """
        data, layout, free = likelihood.data, likelihood.layout, likelihood.free
        if len(data) >= 3 * len(data.names) or not free[:-1].all():
            return x

        def step(x: Array, nu_is_held: bool = not free[-1]) -> tuple[Array, bool]:
            point = self.em_step(layout.unpack(x), data, {"nu"} if nu_is_held else set())
            return layout.pack(point), point["settled"]

        starts = [x]
        if free[-1]:
            fat_tailed = layout.pack(layout.unpack(x) | {"nu": 4.0})
            starts.append(iterate(partial(step, nu_is_held=True), fat_tailed, 30)[-1])
        ends = [iterate(step, start, 1000)[-1] for start in starts]
        with np.errstate(all="ignore"):
            settled = [end for end in ends if step(end)[1] and not self.diagnose(layout.unpack(end), data)]
        return max([x, *settled], key=lambda end: likelihood.problem.at(end).value)

    def covariance(self, point: Point, data: ms.Data, held: Mask) -> Covariance | None:
        """From the observed information up to `DENSE` parameters, and from the expected one beyond."""
        n, d = data.y.shape
        if len(held) > DENSE:
            return expected_covariance(point, n, held) if affordable(held[d:]) else None
        if held[d:-1].any() or held[:d].any() != held[:d].all() or point["nu"] < 1:
            return None
        observed = ObservedCovariance(data.y, point, held, expected_covariance(point, n, held))
        # Few rows can hold a saddle, which only the observed information tells from a maximum.
        return observed if n >= 50 + 5 * d or np.isfinite(observed.diagonal()).all() else None

    def diagnose(self, point: Point, data: ms.Data) -> ms.Diagnosis | None:
        """If over nu / (nu + d) of the rows sit at the centre, shrinking the scale gains without limit."""
        (n, d), mu, reach = data.y.shape, point["mu"], NEAR_CENTRE * np.sqrt(symmetric(point["scale"]).diagonal())
        candidates = data.y[abs(data.y[:, 0] - mu[0]) <= reach[0]]
        if np.count_nonzero((abs(candidates - mu) <= reach).all(axis=1)) * (point["nu"] + d) <= n * point["nu"]:
            return spike_on_holidays(point["nu"], data) or spike_on_ties(point["nu"], data)
        cause = "The likelihood grows without limit as the scale collapses onto one point."
        if ties := oddities(data):
            return ms.Diagnosis("unbounded", f"{cause} {ties} In {d} columns few ties are enough. {DROP_HOLIDAYS}")
        return ms.Diagnosis("unbounded", f"{cause} Use more rows, or fix `nu` at a larger value.")

    def placeholder_data(self, n: int | None, labels: Iterable[str], **given: Any) -> ms.Data:
        return placeholder_assets(self, n, labels, "mu", **given)


def _lengthened(shift: Array, scatter: Array, nu: float, n: int) -> tuple[Array, Array, bool]:
    """An M step from a mean of zero and a scale of one, lengthened, and whether the next would be negligible.

    Near the maximum EM falls short by a fraction of about 2 / (nu + d), and by more with few rows a parameter.
    """
    d = len(shift)
    size, crowding = scatter.trace() / d, d * (d + 1) / 2 / n
    shape = scatter - size * np.eye(d)
    change = np.vdot(shape, shape)
    near = change < size**2 / 4 and shift @ shift < size / 20 and nu > 1
    shortfall = min(2 * (1 + crowding) / (nu + d), 0.5) if near else 0.0
    moved = n * (shift @ shift + (change + d * (size - 1) ** 2) / 2)  # in squared standard errors
    remaining = (3 * np.sqrt(crowding) + 0.3) / (min(nu, 30) + d) if n >= 3 * d else 1  # as a fraction of this step
    return (1 + shortfall) * shift, scatter + shortfall * shape, moved * remaining**2 < SETTLED
