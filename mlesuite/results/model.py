"""What users call on a model."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph import Variable
from xarray import DataTree

from mlesuite.base.arguments import signature_of
from mlesuite.base.errors import DataError
from mlesuite.base.options import require_count, require_option
from mlesuite.base.quiet import warnings_ignored
from mlesuite.base.types import Array, DataLike, Params
from mlesuite.bayes import export, pooling
from mlesuite.bayes.mode import objective
from mlesuite.bayes.prior_predictive import prior_predictive
from mlesuite.bayes.priors import Priors, as_given, describe, scaled_to_data
from mlesuite.compiler.lock import LOCK
from mlesuite.inference import information
from mlesuite.model import estimation
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.simulation import simulate
from mlesuite.model.specification import Specification
from mlesuite.results.fit import Fit
from mlesuite.results.introspection import complete_overrides, model_call
from mlesuite.results.report import Report


@dataclass(frozen=True)
class Model(Specification):
    """The base class of every model: an immutable value that has options and holds no data.

    Printing a model shows its equations, parameters and priors. To write your own, subclass this as a frozen dataclass
    whose fields are the options, and write the hooks `graph` and `start`. Every other hook has a default.

    Attributes
    ----------
    levels : bool or None
        A class attribute that says whether the observations are levels, whose risk is that of their change. With None,
        the default, the data of a recursion decide.
    measure : str or None
        A class attribute with the name of the data that `process` is given as its `measure`. They are simulated with
        the observations, and are no regressor.
    fit_class : type
        A class attribute with the subclass of `Fit` that `fit` returns.

    See Also
    --------
    process : State a recursion by one step.
    check_model : Run the conformance checks on a model.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> import pymc as pm
    >>> @dataclass(frozen=True)
    ... class Waits(ms.Model):
    ...     def graph(self, y):
    ...         pm.Exponential("observed", ms.parameter("rate", lower=0.0), observed=y)
    ...
    ...     def start(self, data):
    ...         return {"rate": 1.0}
    >>> Waits().fit([1.0, 2.0, 4.0, 9.0]).params.round(3).to_dict()
    {'rate': 0.25}
    """

    fit_class: ClassVar[type[Fit]] = Fit

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        complete_overrides(cls, Model)

    @model_call
    def fit(
        self,
        *data: DataLike,
        method: str = "find_map",
        fixed: Params | None = None,
        start: Params | None = None,
        starts: int | None = None,
        hold_back: int | None = None,
        seed: int = 0,
        check_units: bool = True,
        priors: Priors | str | None = None,
        **named: DataLike,
    ) -> Fit:
        """Estimate the parameters by maximum likelihood, and judge the optimum.

        Parameters
        ----------
        *data, **named : array_like
            The data, by position or by name. Each model has its own arguments, which its `help` shows here.
        method : {"find_map", "newton", "em"}, default "find_map"
            The optimiser. `"find_map"` is `pm.find_MAP` under flat priors, finished by Newton steps. `"newton"` gives
            the same answer sooner. `"em"` begins with EM, in a model that has such a step.
        fixed : mapping, optional
            Values at which to hold parameters or derived quantities, by name or label, as in `{"mu": 0}`.
        start : mapping, optional
            Starting values for some or all of the parameters, in the data's units.
        starts : int, optional
            The number of starting points. By default the model chooses, and more are tried if the result is doubtful.
        hold_back : int, optional
            The number of first rows that feed a recursion but have no term in the likelihood. A model of independent
            rows drops them.
        seed : int, default 0
            The seed of any random starting points.
        check_units : bool, default True
            Whether to refuse data that are evidently in other units, such as prices where returns are meant.
        priors : mapping, callable or "default", optional
            Priors, as `Fit.sample` takes them. With them the result is the posterior mode, and not the MLE.

        Returns
        -------
        Fit
            The estimates and their standard errors, in the data's units. Read its verdict, `status`, first.

        Raises
        ------
        DataError
            If the data cannot be fitted. The message names the column, the row and the remedy.

        Warns
        -----
        FitWarning
            If the verdict is not `ok`, or a row that looks like an error dominates the likelihood.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> fit = ms.models.GARCH().fit(returns)
        >>> fit.status
        'ok'
        >>> fit.params.round(3).to_dict()
        {'mu': 0.052, 'omega': 0.018, 'alpha[1]': 0.102, 'beta[1]': 0.885}
        """
        likelihood = Likelihood(self, self.read_data(*data, **named), fixed, hold_back)
        estimation.check(likelihood)
        if check_units:
            self.require_plausible(likelihood.data)
        likelihood = objective(likelihood, priors)
        return self.fit_class.best_of(likelihood, estimation.search(likelihood, method, start, starts, seed)).warn()

    @model_call
    def compile(self, *data: DataLike, **named: DataLike) -> None:
        """Compile the likelihood to machine code now, for data of this kind.

        This call is never needed. A fit starts at once as NumPy calls, and the engine compiles when that pays.
        Compiling first spares the slower fits before then. It takes up to 30 seconds, once for each machine, and the
        code serves any number of rows.

        Parameters
        ----------
        *data, **named : array_like
            The data, by position or by name. Each model has its own arguments, which its `help` shows here.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> ms.models.GARCH().compile(returns)  # doctest: +SKIP
        """
        Likelihood(self, self.read_data(*data, **named)).build_problem(compiled=True)
        with suppress(DataError), warnings_ignored():  # a search may call further functions
            self.fit(*data, method="newton", starts=1, check_units=False, **named)  # type: ignore[arg-type]

    @model_call
    def loglik(self, params: Params, *data: DataLike, hold_back: int | None = None, **named: DataLike) -> float:
        """Evaluate the log-likelihood at given values of the parameters.

        Parameters
        ----------
        params : mapping or pandas.Series
            A value for every parameter, by label (`"alpha[1]"`) or for a whole array by name, in the data's units. A
            fit's `params` will do.
        *data, **named : array_like
            The data, by position or by name. Each model has its own arguments, which its `help` shows here.
        hold_back : int, optional
            The number of first rows that have no term in the likelihood, as in `fit`.

        Returns
        -------
        float
            The log-likelihood, constants included. It is minus infinity outside the parameters' support.

        Examples
        --------
        >>> round(ms.models.Normal().loglik({"mu": 0, "sigma": 1}, [0.5, -1.2, 0.3]), 4)
        -3.6468
        """
        likelihood = Likelihood(self, self.read_data(*data, **named), hold_back=hold_back)
        x = likelihood.vector(params)
        try:
            likelihood.require_support(x)
        except DataError:
            return -np.inf
        value = float(likelihood.refined(x).problem.evaluate(x)[0])
        return -np.inf if np.isnan(value) else value

    @model_call
    def simulate(self, params: Params, n: int | None = None, seed: int | None = None, **given: Any) -> Any:
        """Draw a sample from the model at given values of the parameters.

        A recursion starts from its stationary distribution where it has one. To continue from the end of fitted data,
        use `Fit.paths`.

        Parameters
        ----------
        params : mapping or pandas.Series
            A value for every parameter, by label (`"alpha[1]"`) or for a whole array by name, in the data's units. A
            fit's `params` will do.
        n : int, optional
            The number of rows. It may be left out where regressors or other keywords give the length.
        seed : int, optional
            The seed of the random numbers. By default each call gives another sample.
        **given : array_like
            What the sample is conditioned on, such as regressors or a grid of quotes. Each model has its own keywords,
            which its `help` shows here.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            The sample in the units of `params`, and in the form that `fit` takes.

        Examples
        --------
        >>> sample = ms.models.Normal().simulate({"mu": 5, "sigma": 2}, 10_000, seed=1)
        >>> sample.agg(["mean", "std"]).round(1).to_dict()
        {'mean': 5.0, 'std': 2.0}
        """
        likelihood, x = self.on_placeholder_data(params, n, **given)
        return self.as_input(simulate(likelihood, x, np.random.default_rng(seed)))

    @model_call
    def information(self, params: Params, n: int | None = None, **given: Any) -> pd.DataFrame:
        """Compute the Fisher information of one observation.

        For one series of independent rows it is found by quadrature. Otherwise it is averaged over simulated samples,
        and is good to about a percent.

        Parameters
        ----------
        params : mapping or pandas.Series
            A value for every parameter, by label (`"alpha[1]"`) or for a whole array by name, in the data's units. A
            fit's `params` will do.
        n : int, optional
            The rows of each simulated sample. By default it is the length of the keywords, or else 1,000.
        **given : array_like
            What the sample is conditioned on, such as regressors or a grid of quotes. Each model has its own keywords,
            which its `help` shows here.

        Returns
        -------
        pandas.DataFrame
            The matrix, labelled by the free parameters. Its inverse over the number of rows is the asymptotic
            covariance of the MLE. Where parameters sum to one it is singular, so invert it with `np.linalg.pinv`.

        Examples
        --------
        >>> ms.models.Exponential().information({"rate": 2}).round(3)
              rate
        rate  0.25
        """
        likelihood, x = self.on_placeholder_data(params, 1000 if n is None and not given else n, **given)
        jacobian, free = likelihood.layout.jacobian(x), likelihood.free
        matrix = information.fisher(likelihood, x) / np.outer(jacobian, jacobian)
        return pd.DataFrame(matrix, likelihood.index, likelihood.index).loc[free, free]

    def on_placeholder_data(self, params: Params, n: int | None, **given: Any) -> tuple[Likelihood, Array]:
        """A likelihood on placeholder data to simulate from, and the checked vector of `params`."""
        likelihood = self._on_placeholder(list(params.keys()), n, **given)
        x = likelihood.vector(params)
        likelihood.require_support(x)
        return likelihood.refined(x), x

    def _on_placeholder(self, labels: list[str], n: int | None, **given: Any) -> Likelihood:
        if n is not None:
            require_count("n", n)
        return Likelihood(self, replace(self.placeholder_data(n, labels, **given), placeholder=True))

    @model_call
    def to_pymc(self, *data: DataLike, priors: Priors | str = "flat", **named: DataLike) -> pm.Model:
        """Build the model on these data as a plain PyMC model, in the data's units.

        Parameters
        ----------
        *data, **named : array_like
            The data, by position or by name. Each model has its own arguments, which its `help` shows here.
        priors : {"flat", "default"}, mapping or callable, default "flat"
            `"flat"` suits `pm.find_MAP`, whose result is then the MLE. `"default"` gives the model's own priors, for
            `pm.sample`. A mapping or a function overrides those, as in `Fit.sample`.

        Returns
        -------
        pymc.Model
            A new model, whose free variables are the parameters.

        Examples
        --------
        >>> plain = ms.models.Normal().to_pymc([0.5, -1.2, 0.3, 2.1])
        >>> [variable.name for variable in plain.free_RVs]
        ['mu', 'sigma']
        """
        if isinstance(priors, str):
            require_option("priors", priors, ("flat", "default"))
        likelihood = Likelihood(self, self.read_data(*data, **named))
        estimation.check(likelihood)
        if priors == "flat":
            return export.with_flat_priors(likelihood)
        return export.with_priors(likelihood, as_given(priors))

    @model_call
    def observe(
        self, name: str, params: Mapping[str, Any], *data: DataLike, check_units: bool = True, **named: DataLike
    ) -> Variable:
        """Add this model's likelihood of the data to the PyMC model that you are building.

        Call it inside `with pm.Model():`. Calls that share variables pool their series.

        Parameters
        ----------
        name : str
            The name of the new observed variable.
        params : mapping
            A number or one of your variables for every parameter, by name or label.
        *data, **named : array_like
            The data, by position or by name. Each model has its own arguments, which its `help` shows here.
        check_units : bool, default True
            Whether to refuse data that are evidently in other units, such as prices where returns are meant.

        Returns
        -------
        pytensor.tensor.TensorVariable
            The observed variable. Its log-density is minus infinity outside the parameters' support.

        Examples
        --------
        >>> import pymc as pm
        >>> with pm.Model() as pooled:
        ...     sigma = pm.HalfNormal("sigma")
        ...     for name, y in {"early": [0.5, -1.2, 0.3], "late": [2.1, -0.4, 0.9]}.items():
        ...         observed = ms.models.Normal().observe(name, {"mu": 0, "sigma": sigma}, y)
        >>> [variable.name for variable in pooled.observed_RVs]
        ['early', 'late']
        """
        likelihood = Likelihood(self, self.read_data(*data, **named))
        self.check(likelihood.data)
        if check_units:
            self.require_plausible(likelihood.data)
        return pooling.observe(likelihood, name, params)

    @model_call
    def prior_predictive(
        self, priors: Priors | str, n: int | None = None, seed: int | None = None, *, draws: int = 500, **given: Any
    ) -> DataTree:
        """Draw parameters from their priors, and simulate a sample for each draw.

        Parameters
        ----------
        priors : mapping, callable or "default"
            Priors, as `Fit.sample` takes them. Together with the model's defaults they must be proper. A default that
            is scaled to the data must be replaced, since there are no data.
        n : int, optional
            The rows of each sample, as in `simulate`.
        seed : int, optional
            The seed of the random numbers. By default each call gives other draws.
        draws : int, default 500
            The number of draws.
        **given : array_like
            What the sample is conditioned on, such as regressors or a grid of quotes. Each model has its own keywords,
            which its `help` shows here.

        Returns
        -------
        xarray.DataTree
            ArviZ's groups `prior` and `prior_predictive`.

        Examples
        --------
        >>> import pymc as pm
        >>> priors = {"mu": pm.Normal.dist(0, 1), "sigma": pm.HalfNormal.dist(1)}
        >>> implied = ms.models.Normal().prior_predictive(priors, n=20, seed=1, draws=100)
        >>> implied["prior_predictive"]["observed"].shape
        (1, 100, 20)
        """
        labels = list(priors) if isinstance(priors, Mapping) else []
        return prior_predictive(self._on_placeholder(labels, n, **given), as_given(priors), draws, seed)

    def example(self) -> tuple[DataLike, ...]:
        """Arguments for `prepare` that show the model's parameters when it is printed."""
        required = [p for p in signature_of(self.prepare).parameters.values() if p.default is p.empty]
        return tuple(np.random.default_rng(0).uniform(0.01, 0.1, (len(required), 60)))

    def _report(self) -> Report:
        likelihood = Likelihood(self, self.prepare(*self.example()))
        with LOCK:
            priors = {name: describe(dist) for name, dist in self.priors(likelihood.data).items()}
        scaled = scaled_to_data(self, likelihood.data)
        rows = {}
        for block in likelihood.layout.blocks:
            prior = priors.get(block.name, "flat")
            prior = f"{prior.partition('(')[0]}, scaled to the data" if block.name in scaled else prior
            prior = f"fixed at {self.constants()[block.name]:g}" if block.name in self.constants() else prior
            name = f"{block.name}[{', '.join(map(str, block.dims))}]" if block.shape else block.name
            rows[name] = [likelihood.graph.supports[block.name], prior]
        table = pd.DataFrame.from_dict(rows, "index", columns=["support", "prior for sampling"])
        derived = ", ".join(block.name for block in likelihood.graph.derived_layout.blocks)
        return Report(self.title, "", self.equations(), [table], [f"Derived: {derived}."] if derived else [])

    def __dir__(self) -> list[str]:
        """What users call, and the options. The hooks are for authors."""
        shown = {
            "fit",
            "compile",
            "loglik",
            "simulate",
            "information",
            "to_pymc",
            "observe",
            "prior_predictive",
            "title",
        }
        shown |= {field.name for field in fields(self) if field.repr}
        return [name for name in super().__dir__() if name in shown or name.startswith("_")]

    def __str__(self) -> str:
        return self._report().text()

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": str(self)}

    def _repr_html_(self) -> str:
        return self._report().html()
