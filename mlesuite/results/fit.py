"""A fitted model. Each member is a few lines that call the layers below."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr
from xarray import DataTree

from mlesuite.base.arguments import passes_options_to
from mlesuite.base.errors import DataError, FitWarning
from mlesuite.base.options import require_count, require_option
from mlesuite.base.types import Array, DataLike, Figure, Params
from mlesuite.base.units import require_same_scale
from mlesuite.bayes import comparison, posterior
from mlesuite.bayes.priors import Priors, as_given
from mlesuite.forecast.draws import credible_level, derive
from mlesuite.forecast.later_rows import require_possible, with_later_rows
from mlesuite.inference import diagnostics, intervals, latent, nulls
from mlesuite.inference.bootstrap import bootstrap
from mlesuite.model import estimation
from mlesuite.model.estimation import refine
from mlesuite.model.likelihood import Likelihood
from mlesuite.optimize.problem import Solution
from mlesuite.optimize.search import best_of
from mlesuite.results import display
from mlesuite.results.forecasts import Forecasts
from mlesuite.results.introspection import complete_overrides
from mlesuite.results.posterior_states import State, posterior_states
from mlesuite.results.report import Report

FOR_AUTHORS = {"likelihood", "solution", "solutions", "source", "data", "point", "cov_kind", "lags", "values", "errors"}
FOR_AUTHORS |= {"robust_errors", "cov_root", "cov_root_of", "delta", "by_row", "output", "require_maximum", "best_of"}
FOR_AUTHORS |= {"warn", "data_warning", "critical_values", "near_unit_root", "predictive_distribution", "why_no_future"}
FOR_AUTHORS |= {"tables", "remarks", "disagreement", "states_at", "reading"}
"""What a subclass builds on. Tab completion leaves it out."""


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Forecasts):
    """The result of `model.fit`: immutable, picklable, and in the user's units."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)  # or else a subclass would take new attributes
        complete_overrides(cls, Fit)

    @classmethod
    def best_of(cls, likelihood: Likelihood, solutions: Sequence[Solution]) -> Self:
        """The fit at the best of the solutions."""
        likelihood, solutions = refine(likelihood, solutions)
        return cls(
            likelihood, best_of(solutions), tuple(solutions), "sandwich" if likelihood.is_composite else "hessian"
        )

    def warn(self, stacklevel: int = 3) -> Self:
        """Give a `FitWarning` unless the verdict is `ok` and no row dominates the likelihood."""
        if self.status != "ok" or self.data_warning:
            warnings.warn(f"{self.model.title} is {self.status}. {self.message}", FitWarning, stacklevel)
        return self

    # Tables, intervals and tests

    def summary(self) -> pd.DataFrame:
        """Estimates, standard errors, robust ones, z-tests against zero and 95% intervals.

        There is no z-test where zero is on or beyond a bound, as for a scale, or is a unit root.
        """
        z = nulls.z_statistics(self)
        columns = {"estimate": self.values, "se": self.errors, "robust_se": self.robust_errors, "z": z}
        ends = self.conf_int()
        columns |= {"pvalue": 2 * ndtr(-abs(z)), "lower": ends["lower"].to_numpy(), "upper": ends["upper"].to_numpy()}
        return pd.DataFrame(columns, self.likelihood.index)

    def bootstrap(
        self,
        draws: int = 1000,
        seed: int = 0,
        level: float = 0.95,
        executor: Executor | None = None,
        *,
        names: Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """The parametric bootstrap: `bias`, the `corrected` estimate, `se` and a bias-corrected interval.

        Where the draws are too wild to have a mean, quantiles stand in. Under a strong bias or on a bound,
        the interval is the profile's, corrected for the bias of the draws. It is missing with too few draws
        for `level`. `attrs["failed"]` counts the simulated samples that had no maximum. `names` picks rows.
        """
        return bootstrap(self, level, draws, seed, executor, names)

    @passes_options_to(bootstrap)
    def conf_int(
        self, level: float = 0.95, method: str = "wald", *, names: Sequence[str] | None = None, **options: Any
    ) -> pd.DataFrame:
        """Intervals by `"wald"`, `"profile"` or `"bootstrap"`, never outside the support.

        The last two cover derived quantities as well. `names` picks rows, and the other options are
        those of `bootstrap`. Wald and profile intervals follow `with_cov`.
        """
        require_option("method", method, ("wald", "profile", "bootstrap"))
        if options and method != "bootstrap":
            raise TypeError(f'`{next(iter(options))}` applies only to method="bootstrap".')
        likelihood = self.likelihood
        labels = likelihood.labels + ([] if method == "wald" else likelihood.derived_labels)
        rows = labels if names is None else likelihood.choose(names, labels)
        if method == "profile":
            return pd.DataFrame(intervals.profile(self, level, rows), rows, ["lower", "upper"])
        if method == "bootstrap":
            return self.bootstrap(level=level, names=names, **options)[["lower", "upper"]]
        table = pd.DataFrame(intervals.wald(self, level), likelihood.index, ["lower", "upper"])
        return table if names is None else table.loc[rows]

    def derive(
        self, fn: Callable[[pd.Series], float], post: DataTree | None = None, level: float | None = None
    ) -> pd.Series:
        """The `estimate` and the standard error, `se`, of any function of `params`.

        With `post` they are its posterior median and half its central 68% range, and `lower` and `upper`
        hold `level` of the posterior, by default 0.9.
        """
        level = credible_level(post, level)
        return super().derive(fn) if post is None else derive(self, fn, post, level)

    def wald_test(self, null: Params) -> pd.Series:
        """Test that some parameters or derived quantities have given values, with this fit's covariance.

        A null on or beyond a bound, or near a unit root, is refused in favour of `ms.lr_test`.
        """
        return nulls.wald_test(self, null)

    def diagnostics(self, lags: int | None = None) -> pd.DataFrame:
        """Ljung-Box on the residuals and their squares, ARCH-LM, and Kolmogorov-Smirnov on the PIT.

        The p-values allow for the estimated parameters. With several columns of residuals there is a block
        of rows for each.
        """
        lags = max(1, min(10, self.likelihood.nobs // 5)) if lags is None else lags
        require_count("lags", lags)
        if 2 * lags + 1 >= self.likelihood.nobs:
            raise DataError(f"Too few rows for diagnostics with {lags} lags.")
        return diagnostics.table(self, lags)

    # Latent variables

    @property
    def latent(self) -> pd.DataFrame:
        """Each latent variable's `estimate`, its mode given the data, and an `se` that allows for the parameters'."""
        tables = [self.derive_latent(rv.name) for rv in self.likelihood.graph.roles.latent]
        return pd.concat(tables) if tables else pd.DataFrame({"estimate": [], "se": []})

    def derive_latent(self, name: str) -> pd.DataFrame:
        """As `latent`, for one latent variable or a `Deterministic` that depends on some, as `sd * z` does."""
        return latent.table(self, name)

    @property
    def approximation(self) -> pd.Series:
        """How well the latent variables were integrated out.

        `nodes` is 1 for Laplace's approximation, and more for quadrature. `error` is the exact log-likelihood less
        `loglik`. For Laplace's it comes from importance sampling, with its `mc_error` and `effective_draws`. `shift`
        is how far the exact likelihood would move the estimates, in standard errors.
        """
        return self._approximation.copy()

    @cached_property
    def _approximation(self) -> pd.Series:
        return latent.approximation(self)

    # Other data

    def apply(self, *data: DataLike, check_units: bool = True, **named: DataLike) -> Self:
        """The same parameters and standard errors on other data, with no refit. A recursion starts afresh."""
        prepared = self.model.read_data(*data, **named)
        if check_units:
            self.model.require_plausible(prepared)
        other = self.likelihood.on(prepared.with_columns_of(self.data))
        if other.labels != self.likelihood.labels:
            raise DataError(
                "The new data must have the same columns, and give the same parameters, as those that were fitted."
            )
        if check_units:
            require_same_scale(other.data, self.data)
        if not other.nobs:
            raise DataError(
                f"Too few rows: none of the {len(prepared)} is left to score. For later rows, use `update`."
            )
        other = other.refined(self.solution.x)
        at = other.problem.at(self.solution.x)
        solution = replace(self.solution, value=at.value, lowest_term=at.terms.min(initial=np.inf), path=())
        return replace(
            self, likelihood=other, solution=solution, solutions=(), source=self.source or self, posterior=None
        )

    def update(self, *new_rows: DataLike, refit: bool = False, check_units: bool = True, **named: DataLike) -> Self:
        """The fit on its data and these later rows, so that its state is carried on. `refit=True` estimates again.

        Rows that it already has are ignored if they are unchanged, and refused if not. So are rows that
        seem to skip some, unless `check_units=False`. Regressors go in as they did for `fit`.
        """
        require_option("refit", refit, (True, False))
        whole, updated = with_later_rows(self.likelihood, new_rows, named, check_units), self
        if whole is not None:
            y = whole.pop(next(iter(whole)))
            updated = self.apply(y, check_units=check_units, **whole)
            estimation.check(updated.likelihood)
            if check_units:
                require_same_scale(updated.data.rows(slice(len(self.data), None)), self.data)
        if refit and updated.source is not None:
            updated = self.best_of(updated.likelihood, estimation.search(updated.likelihood))
            return replace(updated, reading=self.reading).with_cov(self.cov_kind, self.lags).warn()
        if whole is not None:
            require_possible(updated)
        if whole is not None and updated.data_warning not in ("", self.data_warning):
            warnings.warn(updated.data_warning, FitWarning, 2)
        return updated

    # The posterior

    def sample(
        self,
        draws: int = 1000,
        tune: int | None = None,
        chains: int = 4,
        priors: Priors | str | None = None,
        seed: int | None = None,
        **sampler_options: Any,
    ) -> DataTree:
        """The same graph under NUTS, after 1,000 iterations to `tune` it. Other options go to `nutpie.sample`.

        Latent variables are sampled with the parameters, exactly, by split HMC. That needs only 100 iterations.

        `priors` maps names or labels, derived ones too, to distributions. It may also be a function, which gives a
        log-density from a map of names to tensors. A posterior mode is sampled under its own priors by default.
        """
        given = None if priors is None else as_given(priors)
        return posterior.sample(self, given, seed, draws=draws, tune=tune, chains=chains, **sampler_options)

    def predictive(self, post: DataTree, kind: str = "paths", seed: int | None = None) -> DataTree:
        """`post` with `posterior_predictive`: free-running `"paths"`, or `"one_step"` given the observed past."""
        return posterior.predictive(self, post, kind, seed)

    def posterior_states(self, post: DataTree, level: float = 0.9) -> pd.DataFrame:
        """Each of `states` by date: its posterior median, `estimate`, and the `lower` and `upper` ends of a band.

        The band of a latent state includes its own uncertainty. A regime's probability also has its `mean`.
        """
        return posterior_states(self, self.states_at, post, credible_level(post, level))

    def states_at(self, x: Array) -> dict[str, State]:
        """`states` at other parameters. A model's fit may say which are latent, or probabilities."""
        states = replace(self, solution=replace(self.solution, x=x)).states
        return {str(name): State(column.to_numpy(float)) for name, column in states.items()}

    def compare(self, post: DataTree) -> pd.DataFrame:
        """The MLE beside the posterior, under a reading in plain words, which is also in `.reading`."""
        return comparison.compare(self, post, self.conf_int())

    def save(self, path: str | PathLike, posterior: DataTree | None = None, *, overwrite: bool = False) -> None:
        """Write the model, the data, the results and perhaps a posterior to one netCDF file, whole or not at all.

        An earlier saved fit is replaced, and any other file only with `overwrite`. A read-only file never is.
        """
        from mlesuite.saving.write import write

        write(self, path, posterior, overwrite)

    # Pictures and text

    def plot(self) -> Figure:
        """The data against the fitted model."""
        from mlesuite.results import plots

        return plots.overview(self)

    def plot_profile(self, names: Sequence[str] | None = None) -> Figure:
        """Each profile likelihood against the parabola that its standard error assumes."""
        from mlesuite.results import parameter_plots

        return parameter_plots.profiles(self, names)

    def plot_compare(self, post: DataTree, names: Sequence[str] | None = None) -> Figure:
        """The posterior, the MLE's normal approximation and the profile likelihood, overlaid."""
        from mlesuite.results import parameter_plots

        return parameter_plots.comparison(self, post, names)

    def tables(self) -> list[pd.DataFrame]:
        """The display's tables, as text. A model's fit may show others."""
        return display.tables(self, self.summary())

    def remarks(self) -> list[str]:
        """The display's sentences below the tables. A model's fit may add to them."""
        is_integrated = self.likelihood.has_latent and not self.solution.failed and np.isfinite(self.loglik)
        integration = [display.integration(self, self.approximation)] if is_integrated else []
        return display.remarks(self) + integration + self.disagreement()

    def disagreement(self) -> list[str]:
        """The display's remark, if the scores are autocorrelated or the Hessian and sandwich errors disagree."""
        return display.disagreement(self)

    def _report(self) -> Report:
        return Report(self.title, self.status, [self.message], self.tables(), self.remarks())

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name not in FOR_AUTHORS]

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()
