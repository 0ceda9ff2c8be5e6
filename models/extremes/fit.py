"""What the models of extremes share: return levels, and risk with the data taken as losses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import hyp1f1
from xarray import DataTree

import mlesuite as ms
from mlesuite.base.types import Array, Params
from mlesuite.forecast import tables
from mlesuite.forecast.draws import under_posterior
from mlesuite.forecast.exceedances import IRREGULAR
from mlesuite.forecast.origin import Origin, Outcome
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.inference import covariance
from mlesuite.inference.hypotheses import critical
from mlesuite.inference.profile import Profile
from mlesuite.likelihood.extreme_value import from_reduced
from mlesuite.model.likelihood import Likelihood
from mlesuite.optimize.curvature import rough_hessian_root


class ExtremesFit(ms.Fit):
    """The last two parameters are the scale and the shape, and any before them is the location."""

    def return_level(self, period: ArrayLike, level: float = 0.95, *, post: DataTree | None = None) -> Any:
        """Estimate the loss that is exceeded once in so many rows, on average.

        Parameters
        ----------
        period : float or list of float
            The return period in rows of the data: days for daily losses, and blocks for maxima.
        level : float, default 0.95
            The confidence of the interval.
        post : xarray.DataTree, optional
            Draws from `sample`, for the posterior's median and interval.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            The `estimate` as a positive loss in the data's units, its `se`, and the `lower` and `upper` ends of the
            profile likelihood's interval. That reaches much further up than down, so do not build one from `se`. A list
            gives a row for each `period`.

        Examples
        --------
        >>> from arch.data import sp500
        >>> losses = -100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GeneralizedPareto(threshold=2.0).fit(losses)
        >>> fit.return_level([252, 2520]).round(1)
                estimate   se  lower  upper
        period
        252          4.6  0.2    4.2    5.1
        2520         8.4  1.1    6.9   11.8
        """
        self.require_maximum("return levels", applied=True)
        periods, depth = np.atleast_1d(period), critical(level)
        if periods.ndim > 1 or periods.dtype.kind not in "iuf" or not periods.size or not np.isfinite(periods).all():
            raise ValueError(f"`period` must be a finite number of rows, or a list of some, not {period!r}.")
        reduced, index = self._reduced(periods), pd.Index(periods, name="period")
        if post is not None:
            table = under_posterior(self, lambda x: self._level(x, reduced), post, level, index)
        else:
            table = self.delta(lambda x: self._level(x, reduced), index)
            table[["lower", "upper"]] = [self._profile_interval(each, depth) for each in reduced]
        return table if np.ndim(period) else table.iloc[0].rename(None)

    def _reduced(self, periods: Array) -> Array:
        """The reduced variates of the return levels."""
        raise NotImplementedError

    def _level(self, x: Array, reduced: Any) -> Array:
        raise NotImplementedError

    @np.errstate(all="ignore")
    def _profile_interval(self, reduced: float, depth: float) -> list[float]:
        """Under a robust covariance the cut-off grows with the standard error, as in `conf_int`."""

        def quantity(x: Array) -> tuple[float, Array]:
            scale, shape = x[-2:]
            slopes = [1.0, from_reduced(reduced, 1.0, shape), scale * reduced**2 * hyp1f1(2, 3, shape * reduced) / 2]
            return float(self._level(x, reduced)), np.array(slopes[-len(x) :])

        fit = self.source or self
        solution, gradient = fit.solution, quantity(fit.solution.x)[1]
        plain = np.linalg.norm(gradient @ covariance.hessian_root(solution))
        if not plain > 0:  # an irregular fit, or a level that no free parameter moves
            return [np.nan, np.nan]
        if fit.cov_kind in ("sandwich", "hac"):
            depth *= float(np.linalg.norm(gradient @ fit.cov_root) / plain)
        problem, basis = fit.likelihood.problem_for_new_search(), solution.inverse_hessian_root
        basis = rough_hessian_root(problem, problem.at(solution.x)) if basis is None else basis
        profile = Profile(problem, solution.value, solution.x, basis, quantity)
        return [profile.end(sign, depth) for sign in (-1, 1)]

    def critical_values(self, level: float, labels: Sequence[str]) -> Array:
        """No likelihood ratio is chi-square where the MLE is irregular."""
        return super().critical_values(level, labels) * (np.nan if self.point["shape"] <= IRREGULAR else 1.0)

    def risk(
        self,
        level: float | Sequence[float] = 0.99,
        horizon: int | Sequence[int] = 1,
        weights: Any = None,
        seed: int = 0,
        post: DataTree | None = None,
        X: Any = None,
        *,
        method: str = "model",
        outcome: Outcome | None = None,
        **regressors: Any,
    ) -> Any:
        """Compute value at risk and expected shortfall of the next row, as positive losses in the data's units.

        The data are losses already, so the figures are those of their upper tail. They are unconditional. For
        tomorrow's risk, use `method="evt"` on a volatility model.

        Parameters
        ----------
        level : float or list of float, default 0.99
            The confidence. Under `GeneralizedPareto` its VaR must lie above the threshold.
        horizon, weights, X, method, outcome, **regressors : optional
            Leave these at their defaults, since the model describes one row of one series by its own tail.

        Examples
        --------
        >>> from arch.data import sp500
        >>> losses = -100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GeneralizedPareto(threshold=2.0).fit(losses)
        >>> fit.risk(0.999).round(2).to_dict()
        {'var': 6.68, 'es': 8.84}
        """
        if method in ("historical", "evt") or outcome == "change" or np.any(np.ravel(horizon) != 1):
            raise ValueError(
                f"{self.model.title} gives the risk of one row, from its own tail. For other horizons or methods, fit "
                'a model of the returns, and use its `risk(method="evt")`.'
            )
        predict = self._next_loss
        return tables.risk(self, predict, level, horizon, weights, seed, post, method, outcome, regressors | {"X": X})

    def _next_loss(self, origin: Origin, x: Array) -> PredictiveDistribution:
        raise NotImplementedError

    @classmethod
    def why_no_future(cls, likelihood: Likelihood) -> str:
        return (
            f"{likelihood.model.title} makes no forecasts: it describes the largest losses, and no series of returns. "
            'Use `return_level` or `risk`, or else `method="evt"` on a model of the returns.'
        )

    @staticmethod
    def predictive_distribution(origin: Origin, x: Array) -> PredictiveDistribution:
        raise ValueError(ExtremesFit.why_no_future(origin.past))


@dataclass(frozen=True)
class Extremes(ms.Model):
    independent_rows = True

    def information(self, params: Params, n: int | None = None, **given: Any) -> pd.DataFrame:
        if params.get("shape", 0) <= IRREGULAR:
            raise ValueError(f"{self.title} has no Fisher information at a shape of -0.5 or below: it is infinite.")
        return super().information(params, n, **given)


@dataclass(frozen=True, eq=False)
class NextLoss(PredictiveDistribution):
    """The next row as a profit: minus the loss that the model describes."""

    @property
    def follows_shocks(self) -> bool:
        return True

    def has_tail_mean(self) -> bool:
        return bool(self.point["shape"] < 1)

    def driven_by(self, innovations: Array, rng: np.random.Generator) -> Array:
        return innovations

    def paths(self, count: int, rng: np.random.Generator) -> Array:
        return self.innovations_of(rng.standard_normal((count, 1)))
