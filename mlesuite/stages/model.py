"""What users call on a model that is estimated in two stages."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph import Variable

from mlesuite.base.data import Data
from mlesuite.base.errors import DataError
from mlesuite.base.gather import gather
from mlesuite.base.missing import without_closed_days
from mlesuite.base.types import Array, DataLike, Params, Point
from mlesuite.bayes.mode import objective
from mlesuite.bayes.priors import Priors
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.simulation import simulate
from mlesuite.results.fit import Fit
from mlesuite.results.model import Model
from mlesuite.results.report import Report
from mlesuite.stages import estimation
from mlesuite.stages.export import joint_model
from mlesuite.stages.fit import StagedFit
from mlesuite.stages.likelihood import StagedLikelihood, Stages, examples


@dataclass(frozen=True)
class TwoStage(Stages):
    fit_class: ClassVar[type[Fit]] = StagedFit
    likelihood_class = StagedLikelihood
    levels = False

    def __post_init__(self) -> None:
        outputs = None
        if isinstance(self.margin, Model) and self.margin.likelihood_class is None:
            likelihood = examples(self)[0]
            outputs = None if likelihood.has_latent else likelihood.graph.outputs
        if outputs is None or outputs.residuals is None or "volatility" not in outputs.states:
            raise TypeError(
                f"`margin` must be a volatility model such as `GARCH()`, with no latent state, not {self.margin!r:.60}."
            )

    def prepare(self, returns: DataLike) -> Data:
        """Gather the returns, and drop the rows on which no asset has one.

        Parameters
        ----------
        returns : pandas.DataFrame or array_like
            The returns of two or more assets, a column each, in any units. Holidays and the dates before a listing are
            left as NaN.
        """
        data = without_closed_days(gather({"y": returns}, frames=("y",), missing="keep"))
        if len(data.names) < 2:
            raise DataError(f"{self.title} needs a table of two columns or more. For one series, fit its `margin`.")
        return data

    def check(self, data: Data) -> None:
        """Each stage checks its own data."""

    def constants(self) -> dict[str, float]:
        return self.margin.constants()

    def is_composite(self, data: Data) -> bool:
        return self.dependence.is_composite(data)

    def placeholder_data(self, n: int | None, labels: Iterable[str], **given: Any) -> Data:
        """The assets are those that the labels of the margin's first scalar parameter name."""
        block = next(block.name for block in examples(self)[0].layout.blocks if not block.shape)
        names = [label[len(block) + 1 : -1] for label in labels if label.startswith(f"{block}[")]
        if len(names) < 2 or n is None:
            raise DataError(f"Give the number of rows, `n`, and name the assets, as in `{block}[a]` and `{block}[b]`.")
        return self.read_data(
            pd.DataFrame(np.random.default_rng(0).normal(size=(n, len(names))), columns=names), **given
        )

    def draw(self, point: Point, data: Data, rng: np.random.Generator) -> Array:
        """The dependence draws the standardised residuals, and each margin is run on its own."""
        likelihood: Any = Likelihood(self, data)
        x, y = likelihood.layout.pack(point), data.y.copy()
        dependence = likelihood.dependence(x)
        dependence = dependence.on(replace(dependence.data, placeholder=data.placeholder))
        residuals = np.nan_to_num(simulate(dependence, likelihood.dependence_vector(x), rng).y)
        for asset, margin in enumerate(likelihood.margins):
            if margin.is_usable(x):
                own, at = margin.likelihood, x[margin.entries]
                if data.placeholder:  # its first state comes from data, which must be of the margin's own scale
                    own = own.on(simulate(own.on(replace(own.data, placeholder=True)), at, rng))
                inputs = own.process_inputs(at)
                rows = margin.rows[-len(inputs.scored) :]
                y[rows, asset] = own.graph.simulator.run(inputs, 1, rng, residuals[None, rows, asset])[0][0]
        return y

    def fit(  # type: ignore[override]
        self,
        returns: DataLike,
        *,
        method: str = "find_map",
        fixed: Params | None = None,
        start: Params | None = None,
        starts: int | None = None,
        hold_back: int | None = None,
        seed: int = 0,
        check_units: bool = True,
        priors: Priors | str | None = None,
        executor: Executor | None = None,
    ) -> Fit:
        """Fit each asset's margin to its own history, and then the correlations of their standardised residuals.

        Parameters
        ----------
        method : {"find_map", "newton"}, default "find_map"
            The optimiser of the second stage. The margins take Newton steps.
        priors : None
            A model of two stages has no posterior mode, so any priors are refused.
        executor : concurrent.futures.Executor, optional
            Fits the margins on other cores or on a cluster. By default they are fitted in this process.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> fit = ms.models.DCC().fit(returns)
        >>> fit.params[["a", "b"]].round(3).to_dict()
        {'a': 0.042, 'b': 0.951}
        """
        likelihood: Any = objective(Likelihood(self, self.read_data(returns), fixed, hold_back), priors)
        self.check(likelihood.data)
        if check_units:
            self.require_plausible(likelihood.data)
        solutions = estimation.search(likelihood, method, start, starts, seed, executor)
        return self.fit_class.best_of(likelihood, solutions).warn()

    def compile(self, *data: DataLike, **named: DataLike) -> None:
        """Compile both stages to machine code now. This call is never needed."""
        likelihood = StagedLikelihood(self, self.read_data(*data, **named))
        for stage, _ in likelihood.stages(estimation.search(likelihood)[0].x)[-2:]:
            stage.build_problem(compiled=True)

    def to_pymc(self, *data: DataLike, priors: Priors | str = "flat", **named: DataLike) -> pm.Model:
        """Build both stages as one PyMC model, in which `DAX::omega` is the `omega` of the column DAX.

        It needs complete rows and the full likelihood.

        Parameters
        ----------
        priors : "flat", default "flat"
            The priors are flat, and any others are refused.
        """
        likelihood: Any = objective(Likelihood(self, self.read_data(*data, **named)), priors)
        return joint_model(likelihood, estimation.search(likelihood)[0].x)

    def observe(self, *arguments: Any, **named: Any) -> Variable:
        """Raise `ValueError`, since a model of two stages cannot be observed. Its `margin` can, as below."""
        raise ValueError(f"{self.title} is estimated in two stages, and cannot be observed. Its `margin` can.")

    def information(self, *arguments: Any, **named: Any) -> pd.DataFrame:
        """Raise `ValueError`, since no information matrix gives the errors of two stages. The `margin` has one."""
        raise ValueError(f"{self.title} is estimated in two stages, so no information matrix gives its errors.")

    def _report(self) -> Report:
        first, second = self.margin._report(), self.dependence._report()
        of_margin = first.tables[0].rename(lambda label: f"{label} of each asset")
        table = pd.concat([second.tables[0].drop(list(self.dependence.constants())), of_margin])
        return replace(second, title=self.title, lead=self.equations(), tables=[table])
