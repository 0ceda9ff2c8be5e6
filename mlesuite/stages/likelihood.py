"""The likelihoods of both stages, under one vector of parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from mlesuite.base.data import Data
from mlesuite.base.types import Array, Mask, Params
from mlesuite.likelihood.layout import Layout
from mlesuite.model.likelihood import Likelihood
from mlesuite.optimize.problem import Indices, Problem
from mlesuite.results.model import Model

ASSET = "asset"


@dataclass(frozen=True)
class Stages(Model):
    """What the author of a two-stage model writes."""

    margin: Model
    """A model of one series, whose outputs have `residuals` and the state `volatility`."""

    @property
    def dependence(self) -> Model:
        """The model of the margins' standardised residuals: a table with NaN where an asset has none."""
        raise NotImplementedError

    def traded(self, data: Data) -> Array:
        """The observations, with NaN for any that a margin should not see."""
        return data.y

    def seen(self, residuals: Data) -> Mask:
        """The cells of which the dependence has a density."""
        return ~np.isnan(residuals.y)


class Margin(NamedTuple):
    """One asset's likelihood, on its own `rows` of the data and its own `entries` of the vector."""

    likelihood: Likelihood
    rows: Indices
    entries: Indices

    def is_usable(self, x: Array) -> bool:
        """Whether it has estimates, and rows to score."""
        return bool(self.likelihood.nobs and np.isfinite(x[self.entries]).all())


class StagedLikelihood(Likelihood):
    """The vector has the dependence's parameters, and then each of the margin's for all the assets.

    Those of a margin that could not be fitted are NaN, and its asset is left out of the dependence.
    """

    model: Stages

    def _read_data(self) -> None:
        margin, dependence = examples(self.model)
        self.arrays, self.graph = (), dependence.graph
        self.coords = {**margin.coords, ASSET: self.data.names}
        self.layout, self._entries = _layout(self.model, len(self.data.names))
        self.is_estimated = dependence.free
        """Which of the dependence's parameters are in the vector. Its constructor fixed the others."""
        self.second = np.arange(self.is_estimated.sum())
        """Their entries."""
        self.has_term = ~np.isnan(self.data.y).all(axis=1)
        self.has_term[: margin.has_term.argmax()] = False
        self._dependence: tuple[bytes, Likelihood] | None = None

    def require_posterior(self) -> None:
        raise ValueError(
            f"{self.model.title} is estimated in two stages, and has no joint posterior. `fit.sample(priors=...)` "
            "draws the second stage's parameters given the margins."
        )

    @cached_property
    def margins(self) -> list[Margin]:
        margins, index = [], self.data.index
        for name, column, entries in zip(self.data.names, self.model.traded(self.data).T, self._entries):
            rows = np.flatnonzero(~np.isnan(column))
            data = Data({"y": column[rows]}, {"y": (name,)}, index if len(rows) == len(index) else index[rows])
            hold_back = self.hold_back and int(rows.searchsorted(self.hold_back))
            fixed = self.of_margin(self.held, entries)
            margins.append(Margin(Likelihood(self.model.margin, data, fixed, hold_back), rows, entries))
        return margins

    def of_margin(self, values: Array, entries: Indices) -> Params:
        """One margin's part of some natural values, under its own labels. NaN stands for no value."""
        return _given(examples(self.model)[0], values[entries])

    def of_dependence(self, values: Array) -> Params:
        return _given(examples(self.model)[1], self.dependence_vector(values))

    def dependence_vector(self, x: Array) -> Array:
        whole = examples(self.model)[1].held.copy()
        whole[self.is_estimated] = x[self.second]
        return whole

    def by_asset(self, x: Array, name: str) -> Array:
        """An output of the margins, by row and asset."""
        table = np.full(self.data.y.shape, np.nan)
        for column, margin in zip(table.T, self.margins):
            if margin.is_usable(x):
                values = margin.likelihood.output(x[margin.entries], name)
                column[margin.rows[-len(values) :]] = values
        return table

    def dependence(self, x: Array) -> Likelihood:
        """The second stage's likelihood, given the margins' parameters in `x`. The last is kept."""
        kept, key = self._dependence, x[len(self.second) :].tobytes()
        if kept is None or kept[0] != key:
            data = replace(self.data.observing(self.by_asset(x, "residuals")), notes=())
            fixed = dict(self.of_dependence(self.held)) | self.fixed_derived
            kept = self._dependence = key, Likelihood(self.model.dependence, data, fixed, self.hold_back)
        return kept[1]

    def stages(self, x: Array) -> list[tuple[Likelihood, Array]]:
        first = [(margin.likelihood, x[margin.entries]) for margin in self.margins if margin.is_usable(x)]
        return [*first, (self.dependence(x), self.dependence_vector(x))]

    def joint_terms(self, x: Array, of_dependence: Array) -> Array:
        """The log-density of each row of returns, from that of its residuals. A composite is of the residuals."""
        if self.is_composite:
            return of_dependence
        seen = self.model.seen(self.dependence(x).data)
        return of_dependence - np.log(self.by_asset(x, "volatility")).sum(axis=1, where=seen) * self.scored

    def build_problem(self, compiled: bool) -> Problem:
        """Its gradient is each stage's own, which is what the estimates set to zero."""

        def evaluate(x: Array) -> tuple[Any, Array, Array]:
            gradient = np.zeros(len(x))
            _, of_dependence, terms = self.dependence(x).problem.evaluate(self.dependence_vector(x))
            gradient[self.second] = of_dependence[self.is_estimated]
            for margin in self.margins:
                if margin.is_usable(x):
                    gradient[margin.entries] = margin.likelihood.problem.evaluate(x[margin.entries])[1]
            terms = self.joint_terms(x, terms)
            return terms.sum(), gradient, terms

        def bounds(x: Array) -> Sequence[Array]:
            ends = np.empty((2, len(x)))
            for margin in self.margins:
                ends[:, margin.entries] = margin.likelihood.problem.bounds(x[margin.entries])
            # Outside a margin's support there are no residuals, so the last ones serve.
            dependence = self.dependence(x) if self._dependence is None else self._dependence[1]
            ends[:, self.second] = np.array(dependence.problem.bounds(self.dependence_vector(x)))[:, self.is_estimated]
            return list(ends)

        problem = Problem(evaluate, bounds, self.free)
        return self._with_derived_ties(problem) if self.fixed_derived else problem

    @cached_property
    def problem(self) -> Problem:
        """Each stage chooses for itself whether to compile."""
        return self.build_problem(compiled=False)

    def reachable(self, x: Array, ends: Array) -> Array:
        cut = ends.copy()
        for margin in self.margins:
            if margin.is_usable(x):
                cut[margin.entries] = margin.likelihood.reachable(x[margin.entries], ends[margin.entries])
        whole = self.dependence(x).reachable(self.dependence_vector(x), self.dependence_vector(ends))
        cut[self.second] = whole[self.is_estimated]
        return cut

    def derived(self, x: Array) -> Array:
        return self.dependence(x).derived(self.dependence_vector(x))

    def derived_with_gradient(self, label: str) -> Callable[[Array], tuple[float, Array]]:
        def quantity(x: Array) -> tuple[float, Array]:
            value, gradient = self.dependence(x).derived_with_gradient(label)(self.dependence_vector(x))
            return value, np.r_[gradient[self.is_estimated], np.zeros(len(x) - len(self.second))]

        return quantity


@lru_cache(maxsize=64)
def examples(model: Stages) -> tuple[Likelihood, Likelihood]:
    """The margin and the dependence on data that only show their parameters."""
    margin, dependence = (Likelihood(part, part.prepare(*part.example())) for part in (model.margin, model.dependence))
    return margin, dependence


@lru_cache(maxsize=64)
def _layout(model: Stages, assets: int) -> tuple[Layout, Indices]:
    """Also gives each margin's entries, a row for each asset."""
    margin, dependence = examples(model)
    blocks = [block for block in dependence.layout.blocks if block.name not in model.dependence.constants()]
    for block in margin.layout.blocks:
        name = f"margin_{block.name}" if block.name in dependence.layout.slices else block.name
        blocks.append(
            replace(block, name=name, shape=(assets, *block.shape), dims=(ASSET, *block.dims), shown_as=block.name)
        )
    layout = Layout(blocks)
    entries = [np.arange(layout.size)[layout.slices[block.name]] for block in blocks[-len(margin.layout.blocks) :]]
    return layout, np.hstack([block.reshape(assets, -1) for block in entries])


def _given(example: Likelihood, values: Array) -> Params:
    return {example.labels[j]: values[j] for j in np.flatnonzero(example.free & ~np.isnan(values))}
