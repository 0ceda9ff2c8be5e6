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
    """A fitted model, as `model.fit` and `ms.fit` return it.

    A fit is immutable and picklable, and its figures are in the data's units. Printing it shows the verdict, the
    estimates and the fit statistics. What is costly is computed on first use. Many models return a subclass with
    further members.

    Attributes
    ----------
    posterior : xarray.DataTree or None
        The draws that were saved with this fit, if it was loaded from a file that has them.

    Examples
    --------
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> fit = ms.models.GARCH().fit(returns)
    >>> fit.status
    'ok'
    >>> fit.params.round(3).to_dict()
    {'mu': 0.052, 'omega': 0.018, 'alpha[1]': 0.102, 'beta[1]': 0.885}
    >>> fit.derived.loc["half_life"].round().to_dict()
    {'estimate': 54.0, 'se': 16.0}
    """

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
        """Tabulate the estimates with their standard errors, z-tests and 95% intervals.

        Returns
        -------
        pandas.DataFrame
            A row for each parameter, with the columns `estimate`, `se`, `robust_se`, `z`, `pvalue`, `lower` and
            `upper`. `robust_se` is the sandwich estimator's, or HAC if the scores are autocorrelated. The two-sided
            test against zero is missing where zero is on or beyond a bound, as for a scale, or is a unit root.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GARCH().fit(returns)
        >>> fit.summary().round(3)
                  estimate     se  robust_se     z  pvalue  lower  upper
        mu           0.052  0.011      0.012  4.62     0.0  0.030  0.075
        omega        0.018  0.003      0.005   NaN     NaN  0.012  0.023
        alpha[1]     0.102  0.009      0.013   NaN     NaN  0.084  0.120
        beta[1]      0.885  0.010      0.014   NaN     NaN  0.866  0.904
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
        """Run the parametric bootstrap: refit the model to samples that are simulated from this fit.

        The interval is Efron's bias-corrected percentile. Under a strong bias or on a bound it is the profile
        likelihood's, corrected for the bias of the draws. Where the draws are too wild to have a mean, quantiles stand
        in for their moments.

        Parameters
        ----------
        draws : int, default 1000
            The number of simulated samples. A 95% interval needs at least 39, and is missing with fewer.
        seed : int, default 0
            The seed of the simulation.
        level : float, default 0.95
            The confidence of the two-sided intervals.
        executor : concurrent.futures.Executor, optional
            Runs the fits on other cores or on a cluster. By default they run in this process.
        names : list of str, optional
            The parameters or derived quantities to report, by name (`"alpha"`) or by label (`"alpha[1]"`). By default
            all are reported.

        Returns
        -------
        pandas.DataFrame
            A row for each parameter and derived quantity, with the `estimate`, its `bias` (the mean of the draws less
            the estimate), the `corrected` estimate, `se`, `lower` and `upper`. `attrs["failed"]` counts the samples
            that had no maximum.

        Examples
        --------
        >>> fit = ms.models.Normal().fit([0.5, -1.2, 0.3, 2.1, -0.4, 0.9, -0.7, 1.3])
        >>> fit.bootstrap(draws=200, names=["sigma"]).round(2)
               estimate  bias  corrected    se  lower  upper
        sigma      1.02 -0.08       1.11  0.27   0.72   2.12
        """
        return bootstrap(self, level, draws, seed, executor, names)

    @passes_options_to(bootstrap)
    def conf_int(
        self, level: float = 0.95, method: str = "wald", *, names: Sequence[str] | None = None, **options: Any
    ) -> pd.DataFrame:
        """Compute confidence intervals, which never leave the parameters' support.

        Parameters
        ----------
        level : float, default 0.95
            The confidence of the two-sided intervals.
        method : {"wald", "profile", "bootstrap"}, default "wald"
            Wald intervals suit large samples, the profile likelihood suits a lopsided likelihood or an estimate near a
            bound, and the bootstrap suits a biased estimate. The first two follow `with_cov`.
        names : list of str, optional
            The parameters or derived quantities to report, by name (`"alpha"`) or by label (`"alpha[1]"`). By default
            all are reported.
        draws, seed, executor : optional
            As in `bootstrap`. They apply only to that method.

        Returns
        -------
        pandas.DataFrame
            The columns `lower` and `upper`, in the units of the estimates, with a row for each parameter. Profile and
            bootstrap intervals have rows for the derived quantities too.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GARCH().fit(returns)
        >>> fit.conf_int(method="profile", names=["alpha", "persistence"]).round(3)
                     lower  upper
        alpha[1]     0.085  0.121
        persistence  0.980  0.994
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
        """Estimate any function of the parameters, with a standard error by the delta method.

        Parameters
        ----------
        fn : callable
            Takes a Series like `params`, and returns one number.
        post : xarray.DataTree, optional
            Draws from `sample`, over which the function is then summarised.
        level : float, optional
            The probability of the credible intervals, 0.9 by default. It applies only with `post`.

        Returns
        -------
        pandas.Series
            The `estimate` and its `se`. With `post` they are the posterior median and half the central 68% range, and
            `lower` and `upper` are the ends of a central credible interval.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GARCH().fit(returns)
        >>> fit.derive(lambda p: p["alpha[1]"] / p["beta[1]"]).round(3).to_dict()
        {'estimate': 0.115, 'se': 0.011}
        """
        level = credible_level(post, level)
        return super().derive(fn) if post is None else derive(self, fn, post, level)

    def wald_test(self, null: Params) -> pd.Series:
        """Test that some parameters or derived quantities have given values, with this fit's covariance.

        A null on or beyond a bound, or near a unit root, is refused in favour of `ms.lr_test`.

        Parameters
        ----------
        null : mapping
            The values under the null hypothesis, by name or label. They are tested jointly.

        Returns
        -------
        pandas.Series
            The `statistic`, its degrees of freedom `df`, and the `pvalue`.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GARCH().fit(returns)
        >>> fit.wald_test({"half_life": 30}).round(2).to_dict()
        {'statistic': 2.29, 'df': 1.0, 'pvalue': 0.13}
        """
        return nulls.wald_test(self, null)

    def diagnostics(self, lags: int | None = None) -> pd.DataFrame:
        """Test the residuals for autocorrelation, for volatility clustering and for the wrong distribution.

        Parameters
        ----------
        lags : int, optional
            The lags of the Ljung-Box and ARCH-LM tests. The default is 10, or a fifth of the rows if that is fewer.

        Returns
        -------
        pandas.DataFrame
            The `statistic` and `pvalue` of `ljung_box`, `ljung_box_squares`, `arch_lm` and, where the fit has a `pit`,
            the Kolmogorov-Smirnov test `pit_uniformity`. A small p-value speaks against the model. The p-values allow
            for the estimated parameters. Several columns of residuals have a block of rows each.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GARCH().fit(returns)
        >>> fit.diagnostics().round(2)
                           statistic  pvalue
        ljung_box              23.60    0.01
        ljung_box_squares      14.63    0.10
        arch_lm                14.62    0.10
        pit_uniformity          0.04    0.00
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
        """Estimate one latent variable, or a `Deterministic` that depends on some, such as `sd * z`.

        Parameters
        ----------
        name : str
            The variable's name in the PyMC model.

        Returns
        -------
        pandas.DataFrame
            A row for each entry. `estimate` is its value at the latent variables' mode given the data, and `se`
            includes the uncertainty of the parameters.

        Examples
        --------
        >>> import pymc as pm
        >>> with pm.Model(coords={"desk": ["rates", "credit", "equity"]}) as model:
        ...     effect = pm.Normal("effect", 0, pm.HalfNormal("sd"), dims="desk")
        ...     pnl = pm.Normal("pnl", effect, 1, observed=[[2.1, -0.3, -2.5], [1.5, 0.7, -1.9]])
        >>> fit = ms.fit(model)
        >>> fit.derive_latent("effect").round(2)
                        estimate    se
        effect[rates]       1.47  0.69
        effect[credit]      0.16  0.64
        effect[equity]     -1.79  0.72
        """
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
        """Put the same parameters and standard errors on other data, with no refit.

        A recursion starts afresh. For rows that follow the fitted ones, use `update`.

        Parameters
        ----------
        *data : array_like
            The other data, in the same units, as the model's `fit` takes them.
        check_units : bool, default True
            Whether to refuse data that are evidently in other units than those that were fitted.
        **named : array_like
            Any data that `fit` takes by name, such as `X`.

        Returns
        -------
        Fit
            A new fit, whose log-likelihood, residuals, states and forecasts are those of the other data.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GARCH().fit(returns[:"2009"])
        >>> round(fit.apply(returns["2010":]).loglik, 1)
        -2769.0
        """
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
        """Extend the fit with later rows, so that its state and its forecasts move on.

        Rows that the fit already has are ignored if they are unchanged, so a daily job can run twice. Changed rows are
        refused.

        Parameters
        ----------
        *new_rows : array_like
            The later rows, in the same units, as the model's `fit` takes its data.
        refit : bool, default False
            Whether to estimate the parameters again on all the rows. By default they are kept.
        check_units : bool, default True
            Whether to refuse rows that are evidently in other units, or that seem to skip some dates.
        **named : array_like
            The later rows of any data that `fit` takes by name, such as `X`.

        Returns
        -------
        Fit
            The fit on the old rows and the new. This fit is unchanged.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GARCH().fit(returns[:"2017"])
        >>> fit.update(returns["2018"]).risk().round(2)
        var    4.28
        es     4.91
        Name: as of 2018-12-31, dtype: float64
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
        """Draw from the posterior, by NUTS on the graph that gave the MLE.

        Latent variables are sampled with the parameters, from their exact posterior, by split Hamiltonian Monte Carlo.

        Parameters
        ----------
        draws : int, default 1000
            The draws to keep from each chain.
        tune : int, optional
            The warm-up iterations of each chain. The default is 1,000, or 100 with latent variables.
        chains : int, default 4
            The number of chains.
        priors : mapping, callable or "default", optional
            PyMC distributions such as `pm.Beta.dist(20, 1.5)`, by the name or label of a parameter or a derived
            quantity, in the data's units. A function takes a mapping of names to tensors, and returns a log-density.
            Other parameters keep the model's defaults, which `print(model)` shows. A posterior mode is sampled under
            its own priors by default.
        seed : int, optional
            The seed of the sampler. By default each call gives other draws.
        **sampler_options
            Keywords of `nutpie.sample`, such as `target_accept`, `cores` and `save_warmup`. Without `target_accept`,
            the sampler starts at 0.9 and takes shorter steps if draws diverge.

        Returns
        -------
        xarray.DataTree
            ArviZ's groups `posterior`, with the derived quantities too, and `sample_stats`. Where they exist it also
            has `observed_data`, `log_likelihood`, `log_prior` and `prior`.

        See Also
        --------
        compare : Set the MLE beside these draws.

        Examples
        --------
        >>> fit = ms.models.Normal().fit([0.5, -1.2, 0.3, 2.1, -0.4, 0.9, -0.7, 1.3])
        >>> post = fit.sample(draws=150, tune=100, chains=2, seed=1)
        >>> post["posterior"]["sigma"].shape
        (2, 150)
        """
        given = None if priors is None else as_given(priors)
        return posterior.sample(self, given, seed, draws=draws, tune=tune, chains=chains, **sampler_options)

    def predictive(self, post: DataTree, kind: str = "paths", seed: int | None = None) -> DataTree:
        """Simulate the fitted rows under each posterior draw, for posterior predictive checks.

        Parameters
        ----------
        post : xarray.DataTree
            Posterior draws from `fit.sample()`.
        kind : {"paths", "one_step"}, default "paths"
            With `"paths"` a recursion runs on its own draws. With `"one_step"` each row is drawn given the observed
            past, which flatters the model.
        seed : int, optional
            The seed of the simulation. By default each call gives other draws.

        Returns
        -------
        xarray.DataTree
            A copy of `post` with the group `posterior_predictive`, by chain, draw and row, in the data's units.

        Examples
        --------
        >>> fit = ms.models.Normal().fit([0.5, -1.2, 0.3, 2.1, -0.4, 0.9, -0.7, 1.3])
        >>> post = fit.sample(draws=150, tune=100, chains=2, seed=1)
        >>> fit.predictive(post, seed=1)["posterior_predictive"]["observed"].shape
        (2, 150, 8)
        """
        return posterior.predictive(self, post, kind, seed)

    def posterior_states(self, post: DataTree, level: float = 0.9) -> pd.DataFrame:
        """Give each of `states` a credible band, such as one around the volatility on each date.

        Parameters
        ----------
        post : xarray.DataTree
            Posterior draws from `fit.sample()`.
        level : float, default 0.9
            The probability of the central band.

        Returns
        -------
        pandas.DataFrame
            By date, and under the name of each state, the posterior median `estimate` and the band's `lower` and
            `upper` ends. The band of a latent state includes its own uncertainty. A regime's probability also has its
            `mean`.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GARCH().fit(returns[-1000:])
        >>> post = fit.sample(draws=100, tune=150, chains=1, seed=1)
        >>> list(fit.posterior_states(post)["volatility"].columns)
        ['estimate', 'lower', 'upper']
        """
        return posterior_states(self, self.states_at, post, credible_level(post, level))

    def states_at(self, x: Array) -> dict[str, State]:
        """`states` at other parameters. A model's fit may say which are latent, or probabilities."""
        states = replace(self, solution=replace(self.solution, x=x)).states
        return {str(name): State(column.to_numpy(float)) for name, column in states.items()}

    def compare(self, post: DataTree) -> pd.DataFrame:
        """Set the MLE beside the posterior, with a reading of their differences in plain words.

        Parameters
        ----------
        post : xarray.DataTree
            Posterior draws from `fit.sample()`.

        Returns
        -------
        pandas.DataFrame
            A row for each parameter and derived quantity. The MLE has `mle`, `se`, `mle_lower` and `mle_upper`. The
            posterior has `mean`, `sd`, `median`, `posterior_lower`, `posterior_upper`, `r_hat` and `ess_bulk`. Both
            intervals hold 95%. `shift` is the median less the MLE, over half the posterior's central 68% range. The
            attribute `reading` has the sentences that the display shows above the main columns.

        Examples
        --------
        >>> fit = ms.models.Normal().fit([0.5, -1.2, 0.3, 2.1, -0.4, 0.9, -0.7, 1.3])
        >>> post = fit.sample(draws=150, tune=100, chains=2, seed=1)
        >>> (fit.compare(post)["shift"]["sigma"] > 0).item()  # in a small sample the MLE of a scale is low
        True
        """
        return comparison.compare(self, post, self.conf_int())

    def save(self, path: str | PathLike, posterior: DataTree | None = None, *, overwrite: bool = False) -> None:
        """Write the model, the data and the results to one netCDF file, which `ms.load` opens.

        The file is written whole or not at all. A fit of a plain PyMC model, and a posterior mode, cannot be saved.

        Parameters
        ----------
        path : str or path-like
            The file to write, by convention with the suffix `.nc`.
        posterior : xarray.DataTree, optional
            Draws from `sample`, to keep in the same file.
        overwrite : bool, default False
            Whether to replace a file that is not an earlier saved result. A read-only file is never replaced.

        Raises
        ------
        FileExistsError
            If another kind of file is in the way, and `overwrite` is false.

        Examples
        --------
        >>> fit = ms.models.Normal().fit([0.5, -1.2, 0.3, 2.1, -0.4, 0.9, -0.7, 1.3])
        >>> fit.save("fit.nc")
        >>> ms.load("fit.nc").params.equals(fit.params)
        True
        """
        from mlesuite.saving.write import write

        write(self, path, posterior, overwrite)

    # Pictures and text

    def plot(self) -> Figure:
        """Draw the data against the fitted model: as a density, against the fitted values, or through time.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which a notebook shows and `savefig` writes.

        Examples
        --------
        >>> fit = ms.models.Normal().fit([0.5, -1.2, 0.3, 2.1, -0.4, 0.9, -0.7, 1.3])
        >>> figure = fit.plot()
        """
        from mlesuite.results import plots

        return plots.overview(self)

    def plot_profile(self, names: Sequence[str] | None = None) -> Figure:
        """Draw each profile likelihood against the parabola that its standard error assumes.

        Where the two differ, prefer `conf_int(method="profile")` to the Wald interval.

        Parameters
        ----------
        names : list of str, optional
            The parameters or derived quantities to draw, by name or label. By default the free parameters are drawn.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which a notebook shows and `savefig` writes.

        Examples
        --------
        >>> fit = ms.models.Normal().fit([0.5, -1.2, 0.3, 2.1, -0.4, 0.9, -0.7, 1.3])
        >>> figure = fit.plot_profile(["sigma"])
        """
        from mlesuite.results import parameter_plots

        return parameter_plots.profiles(self, names)

    def plot_compare(self, post: DataTree, names: Sequence[str] | None = None) -> Figure:
        """Draw the posterior, the MLE's normal approximation and the profile likelihood of each parameter.

        Parameters
        ----------
        post : xarray.DataTree
            Posterior draws from `fit.sample()`.
        names : list of str, optional
            The parameters or derived quantities to draw, by name or label. By default the free parameters are drawn.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which a notebook shows and `savefig` writes.

        Examples
        --------
        >>> fit = ms.models.Normal().fit([0.5, -1.2, 0.3, 2.1, -0.4, 0.9, -0.7, 1.3])
        >>> post = fit.sample(draws=150, tune=100, chains=2, seed=1)
        >>> figure = fit.plot_compare(post, ["sigma"])
        """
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
