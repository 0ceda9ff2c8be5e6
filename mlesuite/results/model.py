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
    """An immutable value that holds no data. Subclasses write the hooks of `Specification`."""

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
        """Maximise the likelihood, and judge the result.

        `method` is `"find_map"`, `"newton"` (faster, and what refits use) or `"em"`. `fixed` and
        `start` map labels to values, and `fixed` may hold derived quantities.
        `starts` is the number of starting points, which `seed` draws.
        The first `hold_back` rows feed a recursion but are not scored. A model of independent rows drops them.
        With `priors`, as `Fit.sample` takes them, the result is the posterior mode.
        """
        likelihood = Likelihood(self, self.read_data(*data, **named), fixed, hold_back)
        estimation.check(likelihood)
        if check_units:
            self.require_plausible(likelihood.data)
        likelihood = objective(likelihood, priors)
        return self.fit_class.best_of(likelihood, estimation.search(likelihood, method, start, starts, seed)).warn()

    @model_call
    def compile(self, *data: DataLike, **named: DataLike) -> None:
        """Compile the likelihood to machine code now, for data of this kind. Nobody needs to call it.

        Fits start at once as NumPy calls, and the engine compiles when that pays. This spares the slower fits before
        then. It takes the data that `fit` takes, and serves any number of rows.
        """
        Likelihood(self, self.read_data(*data, **named)).build_problem(compiled=True)
        with suppress(DataError), warnings_ignored():  # a search may call further functions
            self.fit(*data, method="newton", starts=1, check_units=False, **named)  # type: ignore[arg-type]

    @model_call
    def loglik(self, params: Params, *data: DataLike, hold_back: int | None = None, **named: DataLike) -> float:
        """The log-likelihood at given values, constants included. Minus infinity outside the support."""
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
        """Data that `fit` accepts. Regressors or a grid of quotes go in as keywords."""
        likelihood, x = self.on_placeholder_data(params, n, **given)
        return self.as_input(simulate(likelihood, x, np.random.default_rng(seed)))

    @model_call
    def information(self, params: Params, n: int | None = None, **given: Any) -> pd.DataFrame:
        """The Fisher information of one observation.

        By quadrature for one series of independent rows. Otherwise it is averaged over simulated
        samples of `n` rows (1,000 by default), or of the keywords' length, and is good to about a percent. Where
        parameters sum to one it is taken along that constraint, so it is singular: invert it with `pinv`.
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
        """A plain PyMC model in the user's units: `"flat"` for `pm.find_MAP`, or with priors for `pm.sample`.

        `"default"` gives the model's priors, and a dict overrides them by name.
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
        """Inside your own `pm.Model`: this model's likelihood of the data, as an observed variable of that `name`.

        `params` maps names or labels to numbers or to your variables. Outside the support the log-density is minus
        infinity. Calls that share variables pool their series.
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
        """Draws of the parameters from proper `priors`, and a sample of `n` rows for each, as `simulate` gives it.

        The groups are `prior` and `prior_predictive`. Regressors or a grid of quotes go in as keywords.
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
