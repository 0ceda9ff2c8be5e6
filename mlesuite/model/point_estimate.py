"""A model bound to its data and to a solution, and what that gives without a covariance."""

from dataclasses import dataclass
from functools import cached_property
from math import log, nan
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mlesuite.base.data import Data
from mlesuite.base.types import LEAST_PIT, Array, Point, Status
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.specification import Specification
from mlesuite.optimize.problem import Solution


@dataclass(frozen=True, eq=False, repr=False)
class PointEstimate:
    """The part of a `Fit` that inference, sampling and forecasts all start from. Each table is a fresh copy."""

    likelihood: Likelihood
    solution: Solution

    @property
    def model(self) -> Specification:
        """The model that was fitted."""
        return self.likelihood.model

    @property
    def title(self) -> str:
        """The model's title, followed by "posterior mode" if the fit had priors."""
        return f"{self.model.title}, posterior mode" if self.likelihood.priors else self.model.title

    @property
    def data(self) -> Data:
        return self.likelihood.data

    @property
    def point(self) -> Point:
        """The estimates by the graph's variable names."""
        return self.likelihood.layout.unpack(self.solution.x)

    @property
    def status(self) -> Status:
        """The verdict: `ok`, `boundary`, `approximate`, `not_identified`, `unbounded` or `not_converged`."""
        return self.solution.status

    @property
    def values(self) -> Array:
        likelihood = self.likelihood
        return np.where(likelihood.free, likelihood.layout.natural(self.solution.x), likelihood.held)

    @property
    def params(self) -> pd.Series:
        """The estimates by label, such as `alpha[1]`, in the data's units. Fixed parameters are included."""
        return pd.Series(self.values, self.likelihood.index, name="estimate")

    @property
    def loglik(self) -> float:
        """The log-likelihood, constants included."""
        return self.solution.value - self.likelihood.log_prior(self.solution.x)

    @cached_property
    def nobs(self) -> float:
        """The number of terms in the likelihood. Missing if it is not a sum over observations."""
        return self.likelihood.nobs if self.model.pointwise else nan

    @cached_property
    def k(self) -> int:
        """The number of free parameters."""
        problem = self.likelihood.problem
        if problem.ties is None:
            return int(problem.free.sum())
        if problem.ties_only_identify:
            return int(problem.free.sum()) - len(problem.ties(self.solution.x))
        return problem.basis(self.solution.x, np.where(self.solution.x == 0, 1, abs(self.solution.x))).shape[1]

    @property
    def aic(self) -> float:
        """Akaike's criterion: lower is better. A posterior mode and a composite likelihood have none."""
        return nan if self._has_no_criteria else 2 * self.k - 2 * self.loglik

    @property
    def bic(self) -> float:
        """Schwarz's criterion: lower is better. A posterior mode and a composite likelihood have none."""
        return nan if self._has_no_criteria else self.k * log(self.nobs) - 2 * self.loglik

    @property
    def _has_no_criteria(self) -> bool:
        return bool(self.likelihood.priors) or self.likelihood.is_composite

    # By row

    @property
    def fitted(self) -> pd.Series | pd.DataFrame:
        """The mean of each observation given the rows before it and any regressors, in the data's units."""
        graph = self.likelihood.graph
        if graph.outputs.fitted is not None:
            return self.by_row(self.output("fitted"), "fitted")
        if graph.mean is None:
            raise ValueError(f"{self.model.title} does not say what its observations' mean is.")
        means = graph.mean(*self.likelihood.arrays, self.likelihood.with_latent(self.solution.x))[0]
        return self.by_row(means.reshape(-1, *self.data.y.shape[1:]), "fitted")

    @property
    def residuals(self) -> pd.Series | pd.DataFrame:
        """Standardised residuals. Where the model defines none, the normal quantiles of the PIT."""
        if self.likelihood.graph.outputs.residuals is not None:
            residuals = self.by_row(self.likelihood.output(self._with_drawn_latent, "residuals"), "residuals")
            same_shape = residuals.shape == self.data.y.shape
            return residuals.mask(np.isnan(self.data.y)) if same_shape else residuals
        if (pit := self.pit) is None:
            raise ValueError(f"{self.model.title} has no distribution function to make residuals from.")
        return pd.Series(ndtri(pit.clip(LEAST_PIT, 1 - LEAST_PIT)), pit.index, name="residuals")

    @property
    def pit(self) -> pd.Series | None:
        """Each observation's probability integral transform, which is uniform if the model is right.

        It is None for several series, and where the distribution function is unknown.
        """
        cdf = self.likelihood.graph.cdf
        if cdf is None or self.data.y.ndim > 1:
            return None
        below, at = map(np.ravel, cdf(*self.likelihood.arrays, self._with_drawn_latent))
        # A value with a mass of its own, as a count has, is spread over its jump (Dunn and Smyth, 1996).
        pit = self.by_row(below + np.random.default_rng(1996).uniform(size=len(at)) * (at - below), "pit")
        assert isinstance(pit, pd.Series)
        return pit.where(self.likelihood.has_term)

    @property
    def _with_drawn_latent(self) -> Array:
        """Residuals have the model's own distribution at a draw of any latent variables, and not at their mode."""
        return self.likelihood.with_latent(self.solution.x, np.random.default_rng(1))

    @property
    def states(self) -> pd.DataFrame:
        """What the model tracks through time, such as `volatility`: a column for each, on the data's index."""
        columns = {name: self.by_row(self.output(name), name) for name in self.likelihood.graph.outputs.states}
        return pd.DataFrame(columns, self.data.index)

    def output(self, *names: str, **extra: Any) -> Any:
        """Named outputs of the graph at the estimates."""
        return self.likelihood.output(self.solution.x, *names, **extra)

    def by_row(self, values: Array, name: str) -> pd.Series | pd.DataFrame:
        """An array that ends at the last row, on the data's index."""
        index = self.data.index
        padded = np.concatenate([np.full((len(index) - len(values), *values.shape[1:]), np.nan), values])
        if padded.ndim == 1:
            return pd.Series(padded, index, name=name)
        return pd.DataFrame(padded, index, self.data.headers)
