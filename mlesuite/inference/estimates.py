"""The estimates of a fit, with their standard errors and its verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from typing import Self

import numpy as np
import pandas as pd
from xarray import DataTree

from mlesuite.base.data import Data
from mlesuite.base.options import require_count, require_option
from mlesuite.base.types import Array, Mask
from mlesuite.inference import bandwidth, covariance
from mlesuite.inference.covariance import Kind
from mlesuite.inference.hypotheses import critical
from mlesuite.model.messages import message
from mlesuite.model.outliers import dominant_rows, may_dominate
from mlesuite.model.point_estimate import PointEstimate
from mlesuite.model.price_limits import pile_up
from mlesuite.optimize.curvature import scores
from mlesuite.optimize.maximise import DENSE
from mlesuite.optimize.problem import Solution

NEAR_UNIT_ROOT = 3.5
"""Within so many standard errors of a unit root, a test at 5% rejects over 6.5% of true nulls, and up to 30%."""


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(PointEstimate):
    """A point estimate with its covariance and the account of its verdict."""

    solutions: tuple[Solution, ...] = ()
    """Where each start ended."""

    cov_kind: Kind = "hessian"
    lags: int | None = None
    source: Estimates | None = None
    """The fit whose parameters these are, if they were applied to other data."""

    posterior: DataTree | None = None
    """The draws that were saved with this fit, if it was loaded from a file that has them."""

    reading: str = ""
    """How the command line read the data, as JSON, so that it can read later rows alike."""

    @cached_property
    def message(self) -> str:
        """What the verdict means here, and what to do about it."""
        if self.source:
            verdict = self.source.message
        else:
            verdict = message(self.likelihood, self.solution, self.errors, advise=not self.data_warning)
        return verdict if self.data_warning in verdict else f"{self.data_warning} {verdict}"

    @cached_property
    def data_warning(self) -> str:
        """The part of `message` that names rows which look like errors in the data. Most often it is empty."""
        likelihood, has_terms = self.likelihood, self.likelihood.has_scores and not self.solution.failed
        has_terms = has_terms and may_dominate(self.solution.lowest_term, self.solution.value, likelihood.nobs)
        terms = likelihood.terms(self.solution.x) if has_terms else np.zeros(0)
        dominant = dominant_rows(self.data, terms, likelihood.scored)
        return dominant if dominant or likelihood.graph.is_censored else pile_up(self.data)

    @property
    def se(self) -> pd.Series:
        """The standard errors by label. One is missing if its parameter is fixed, on a bound or undetermined."""
        return pd.Series(self.errors, self.likelihood.index, name="se", copy=True)

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance matrix of the estimates, by label. `with_cov` chooses its estimator."""
        jacobian = np.where(np.isnan(self.errors), nan, self.likelihood.layout.jacobian(self.solution.x))
        cov_root = self.cov_root * jacobian[:, None]
        return pd.DataFrame(cov_root @ cov_root.T, self.likelihood.index, self.likelihood.index)

    @property
    def derived(self) -> pd.DataFrame:
        """The `estimate` and the delta-method `se` of each quantity that the model derives, such as `half_life`."""
        return pd.DataFrame(self._derived, self.likelihood.derived_labels, ["estimate", "se"], copy=True)

    def derive(self, fn: Callable[[pd.Series], float]) -> pd.Series:
        """The estimate and the standard error of any function of `params`."""
        layout, index = self.likelihood.layout, self.likelihood.index
        found = self.delta(lambda x: np.asarray(fn(pd.Series(layout.natural(x), index)), float))
        if len(found) != 1:
            raise ValueError(f"The function must give one number, not {len(found)}.")
        return found.iloc[0].rename(None)

    def delta(self, function: Callable[[Array], Array], index: pd.Index | None = None) -> pd.DataFrame:
        """Estimates and standard errors of a function of the engine's vector, such as an output of the graph."""
        values, errors = covariance.delta(function, self.solution, self.cov_root)
        return pd.DataFrame({"estimate": values, "se": errors}, index)

    def with_cov(self, kind: Kind, lags: int | None = None) -> Self:
        """Choose the estimator of the covariance, and so of the standard errors.

        Parameters
        ----------
        kind : {"hessian", "opg", "sandwich", "hac"}
            The inverse Hessian and the outer product of the scores assume that the model is right. The sandwich allows
            for a wrong distribution, and HAC (Newey and West's, with Bartlett weights) for autocorrelated scores too.
        lags : int, optional
            The lags of `"hac"`. The default is `hac_lags`, or `4 (n / 100)^(2/9)` for `n` rows if that is zero.

        Returns
        -------
        Fit
            A fit with the same estimates, whose standard errors, intervals and Wald tests use that covariance.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GARCH().fit(returns)
        >>> fit.with_cov("sandwich").se.round(3).to_dict()
        {'mu': 0.012, 'omega': 0.005, 'alpha[1]': 0.013, 'beta[1]': 0.014}
        """
        require_option("kind", kind, covariance.KINDS)
        if kind != "hessian" and not self.likelihood.has_scores:
            raise ValueError(f"The {kind} covariance needs a term for each observation, and this likelihood has none.")
        if kind != "hessian" and self.likelihood.priors:
            raise ValueError(f"The scores know nothing of the priors, so a posterior mode has no {kind} covariance.")
        if kind == "hac":
            nobs = (self.source or self).nobs
            lags = (self.hac_lags or bandwidth.default_lags(nobs)) if lags is None else lags
            require_count("lags", lags, 0)
            if lags >= nobs:
                raise ValueError(f"`lags` must be fewer than the {nobs} observations.")
        elif lags is not None:
            raise ValueError('`lags` applies only to kind="hac".')
        return replace(self, cov_kind=kind, lags=lags, source=self.source and self.source.with_cov(kind, lags))

    @cached_property
    def hac_lags(self) -> int:
        """The lags that the autocorrelation of the scores calls for. Zero where they show none."""
        if self.source:
            return self.source.hac_lags
        influences = self._influences() if self.likelihood.has_scores and not self.solution.failed else None
        lags = 0 if influences is None else bandwidth.lags_needed(influences)
        return 0 if lags and self.model.independent_rows and _sorted_by_outcome(self.data) else lags

    @np.errstate(all="ignore")
    def _influences(self) -> Array | None:
        """How far each row moves each estimate. None where that is unknown, or too costly for a display."""
        if self.likelihood.free.sum() > DENSE:
            return None
        problem, cov_root = self.likelihood.problem, covariance.hessian_root(self.solution)
        if not cov_root.size or not np.isfinite(cov_root).all():
            return None
        found = scores(problem, problem.at(self.solution.x), cov_root)
        return found[found.any(axis=1)] @ cov_root.T if found.any() else None

    def critical_values(self, level: float, labels: Sequence[str]) -> Array:
        """Where each interval ends, in standard errors or signed roots of the likelihood ratio: a row for each label.

        They are the normal's, unless a model's fit knows better.
        """
        return np.tile([-critical(level), critical(level)], (len(labels), 1))

    def _stands_for_infinity(self, label: str) -> float:
        """The size beyond which the end of a profile interval means no limit."""
        return np.inf

    @property
    def trace(self) -> pd.Series:
        """The log-likelihood at each iteration of the winning start."""
        values = [self.likelihood.problem.at(x).value for x in self.solution.path]
        return pd.Series(values, name="loglik", dtype=float).rename_axis("iteration")

    @property
    def starts(self) -> pd.DataFrame:
        """A row for each starting point: the `loglik`, `status` and parameters at its end, and if it was `chosen`."""
        layout, solutions = self.likelihood.layout, self.solutions
        ends = pd.DataFrame([layout.natural(s.x) for s in solutions], columns=self.likelihood.index)
        verdicts = [(s.value, s.status, s is self.solution) for s in solutions]
        table = pd.concat([pd.DataFrame(verdicts, columns=["loglik", "status", "chosen"]), ends], axis=1)
        return table.rename_axis("start")

    def require_maximum(self, what: str, applied: bool = False) -> None:
        """Refuse `what` of a fit that failed, and unless it may be `applied`, of one that was made on other data."""
        if self.solution.failed:
            raise ValueError(f"This fit is {self.status}, with no maximum to give {what}. {self.message}")
        if self.source is not None and not applied:
            raise ValueError(f"These parameters were fitted to other data. Ask the original fit for {what}.")

    def near_unit_root(self, null: Array) -> Mask:
        """The entries of a null whose test a unit root upsets. A model's fit may add to them."""
        layout, near = self.likelihood.layout, np.zeros(len(null), bool)
        tested, null = ~np.isnan(null), np.where(self.likelihood.free, null, self.values)
        for block in layout.blocks:
            if (unit_root := block.traits.unit_root) is not None:
                entries = layout.slices[block.name]
                near[entries] = ~(abs(null[entries] - unit_root) > NEAR_UNIT_ROOT * self.errors[entries])
                se_of_sum = np.linalg.norm(self.cov_root[entries].sum(axis=0))
                near[entries] |= abs(null[entries].sum() - unit_root) < NEAR_UNIT_ROOT * se_of_sum
        return near & tested

    # The same as arrays

    @cached_property
    def robust_errors(self) -> Array:
        """Sandwich standard errors, or HAC if chosen or if the scores are autocorrelated. Missing without scores."""
        if self.likelihood.priors:
            return np.full(len(self.errors), np.nan)
        kind: Kind = "hac" if self.cov_kind == "hac" or self.hac_lags else "sandwich"
        return self.errors if kind == self.cov_kind else self._errors_if_affordable(kind)

    def _errors_if_affordable(self, kind: Kind) -> Array:
        affordable = self.likelihood.has_scores and self.likelihood.free.sum() <= DENSE
        return self.with_cov(kind).errors if affordable else np.full(len(self.errors), np.nan)

    @cached_property
    def errors(self) -> Array:
        solution = self.solution
        if solution.closed_form is not None and self.cov_kind == "hessian":
            moves = np.sqrt(solution.closed_form.diagonal())[:, None]
        else:
            moves = self.cov_root
        return covariance.standard_errors(moves, solution.flat) * abs(self.likelihood.layout.jacobian(solution.x))

    @cached_property
    def cov_root(self) -> Array:
        """The covariance of the engine's vector is `cov_root @ cov_root.T`."""
        if self.source:
            return self.source.cov_root
        root = covariance.hessian_root(self.solution)
        if self.cov_kind == "hessian":
            return root
        return covariance.score_root(self.cov_kind, self.likelihood.problem, self.solution, root, self.lags or 0)

    def cov_root_of(self, entries: Mask) -> Array:
        """A root for some entries only, which a closed form gives even where the whole is too large."""
        if self.solution.closed_form is None or self.cov_kind != "hessian":
            return self.cov_root[entries]
        return covariance.closed_form_root(self.solution.closed_form, entries)

    @cached_property
    def _derived(self) -> Array:
        if not self.likelihood.derived_labels:
            return np.zeros((0, 2))
        cov_root = np.array(nan) if len(self.solution.x) > covariance.LARGEST else self.cov_root
        values, errors = covariance.delta(self.likelihood.derived, self.solution, cov_root)
        errors[self.likelihood.is_fixed(self.solution.x)[len(self.solution.x) :]] = nan
        return np.column_stack([values, errors])


def _sorted_by_outcome(data: Data) -> bool:
    """Whether undated rows were sorted by an observation, which correlates the scores of independent rows.

    If a regressor is in order too, it may be a trend, and the rows in time order.
    """

    def in_order(array: Array) -> bool:
        steps = np.diff(array, axis=0)
        return bool(((steps > 0).any(axis=0) != (steps < 0).any(axis=0)).any())

    dated = isinstance(data.index, pd.DatetimeIndex | pd.PeriodIndex)
    observations, *others = data.arrays.values()
    return not dated and in_order(observations) and not any(map(in_order, others))
