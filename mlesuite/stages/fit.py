"""A fit in two stages. Each stage is an ordinary fit, and this one joins their verdicts and their errors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from xarray import DataTree

from mlesuite.base.types import Array, Figure, Mask
from mlesuite.base.wording import listed
from mlesuite.bayes.draws import natural_draws
from mlesuite.forecast.later_rows import require_start_forgotten
from mlesuite.inference import covariance, intervals
from mlesuite.inference.bandwidth import bartlett_sums
from mlesuite.inference.covariance import Kind
from mlesuite.model.likelihood import Likelihood
from mlesuite.optimize.problem import Indices, Solution
from mlesuite.results.fit import Fit
from mlesuite.stages.influence import influences
from mlesuite.stages.likelihood import StagedLikelihood

MOST_NAMED = 3  # verdicts of margins that a message gives in full
GIVEN_MARGINS = "These draws are of the second stage, given the margins at their estimates."


class StagedFit(Fit):
    likelihood: StagedLikelihood

    @classmethod
    def best_of(cls, likelihood: Likelihood, solutions: Sequence[Solution]) -> Self:
        return replace(super().best_of(likelihood, solutions), cov_kind="sandwich")

    # The stages

    @property
    def margins(self) -> dict[str, Fit]:
        """Each asset's own fit, on its own dates. One whose data were refused has none."""
        return {header: fit for header, fit in zip(self.data.headers, self._stages[:-1]) if fit is not None}

    @property
    def dependence(self) -> Fit:
        """The second stage's own fit, which takes the margins' standardised residuals for data."""
        assert self._stages[-1] is not None
        return self._stages[-1]

    @cached_property
    def _stages(self) -> list[Fit | None]:
        likelihood, x = self.likelihood, self.solution.x
        parts = [(margin.likelihood, x[margin.entries]) for margin in likelihood.margins]
        parts.append((likelihood.dependence(x), likelihood.dependence_vector(x)))
        sources = self.source._stages if isinstance(self.source, StagedFit) else [None] * len(parts)
        return [_stage(*part, solution, source) for part, solution, source in zip(parts, self.solution.stages, sources)]

    def _placed(self) -> Iterator[tuple[Fit, Indices, Mask | slice]]:
        """Each stage that has estimates, its entries of the vector, and which of its own those are."""
        for margin, fit in zip(self.likelihood.margins, self._stages):
            if fit is not None and not fit.solution.failed:
                yield fit, margin.entries, slice(None)
        yield self.dependence, self.likelihood.second, self.likelihood.is_estimated

    # The verdict

    @cached_property
    def message(self) -> str:
        """What the verdict means here, with any margin that is not `ok` by name."""
        names_by_verdict: dict[tuple[bool, str], list[str]] = {}
        for name, fit, solution in zip(self.data.names, self._stages, self.solution.stages):
            if solution.status != "ok":
                verdict = f"refused. {solution.reason}" if fit is None else f"{fit.status}. {fit.message}"
                names_by_verdict.setdefault((solution.failed, verdict), []).append(name)
        failures_first = sorted(names_by_verdict.items(), key=lambda item: not item[0][0])
        sentences = [_margin_verdict(names, *key) for key, names in failures_first[:MOST_NAMED]]
        if others := [name for _, names in failures_first[MOST_NAMED:] for name in names]:
            sentences.append(f"Other margins that are not ok: {listed(others)}.")
        if self.dependence.status != "ok":
            sentences.insert(0, f"The second stage is {self.dependence.status}. {self.dependence.message}")
        whole = " ".join(sentences) or "Each margin has an interior maximum, and so has the second stage given them."
        return f"{self.data_warning} {whole}".strip()

    @cached_property
    def data_warning(self) -> str:
        found = [f"In {name}: {fit.data_warning}" for name, fit in self.margins.items() if fit.data_warning]
        return " ".join(found[:MOST_NAMED])

    # Standard errors

    def with_cov(self, kind: Kind, lags: int | None = None) -> Self:
        """Choose the estimator of the covariance, and so of the standard errors.

        Parameters
        ----------
        kind : {"sandwich", "hac", "hessian"}
            `"sandwich"`, which the fit starts with, and `"hac"` allow for the estimation of the first stage.
            `"hessian"` takes each stage as if it were alone, which makes the second stage's errors too small.
        """
        if kind == "opg":
            raise ValueError('A fit in two stages has no "opg" errors. Use "sandwich" or "hac".')
        return super().with_cov(kind, lags)

    @cached_property
    def _by_row(self) -> Array:
        return influences(self.likelihood, self.solution)

    def _influences(self) -> Array | None:
        found = self._by_row[self.likelihood.second]
        return found[found.any(axis=1)].T if found.any() else None

    @cached_property
    def _uncompressed_root(self) -> Array:
        """A root of the covariance, with more columns than it needs."""
        if isinstance(self.source, StagedFit):
            return self.source._uncompressed_root
        if self.cov_kind != "hessian":
            return bartlett_sums(self._by_row.T, self.lags).T if self.lags else self._by_row
        root = np.zeros((len(self.values), len(self.values)))
        for fit, entries, own in self._placed():
            root[np.ix_(entries, entries[: fit.cov_root.shape[1]])] = fit.cov_root[own]
        return root

    @cached_property
    def errors(self) -> Array:
        if self.source:
            return self.source.errors
        has_error = np.zeros(len(self.values), bool)
        for fit, entries, own in self._placed():
            has_error[entries] = ~np.isnan(fit.errors[own])
        errors = np.sqrt(np.vecdot(self._uncompressed_root, self._uncompressed_root))
        return np.where(has_error, errors * abs(self.likelihood.layout.jacobian(self.solution.x)), np.nan)

    @cached_property
    def cov_root(self) -> Array:
        return self.cov_root_of(np.ones(len(self.values), bool))

    def cov_root_of(self, entries: Mask) -> Array:
        return np.linalg.qr(self._uncompressed_root[entries].T, mode="r").T

    @cached_property
    def _derived(self) -> Array:
        """They are of the second stage alone."""
        second, is_second = self.dependence, np.arange(len(self.values)) < len(self.likelihood.second)
        root = np.zeros((len(second.values), len(self.likelihood.second)))
        root[self.likelihood.is_estimated] = self.cov_root_of(is_second)
        values, errors = covariance.delta(second.likelihood.derived, second.solution, root)
        return np.column_stack([values, np.where(second.derived["se"].isna(), np.nan, errors)])

    # By row

    @property
    def fitted(self) -> pd.DataFrame:
        """Each margin's one-step mean."""
        return self._table("fitted")

    @property
    def residuals(self) -> pd.DataFrame:
        """Each margin's standardised residuals."""
        return self._table("residuals")

    @property
    def states(self) -> pd.DataFrame:
        """The states of the second stage, such as `mean_correlation`. Each of `margins` has its own."""
        return self.dependence.states

    @property
    def pit(self) -> None:
        """None, since the probability integral transform is of one series. Each of `margins` has its own."""

    def _table(self, output: str) -> pd.DataFrame:
        return pd.DataFrame(self.likelihood.by_asset(self.solution.x, output), self.data.index, self.data.headers)

    def diagnostics(self, lags: int | None = None) -> pd.DataFrame:
        """Test each margin's residuals. The table has a block of rows for each asset."""
        return pd.concat({name: fit.diagnostics(lags) for name, fit in self.margins.items() if not fit.solution.failed})

    def plot_profile(self, names: Sequence[str] | None = None) -> Figure:
        """Draw the profile likelihoods of the second stage, given the margins."""
        return self.dependence.plot_profile(names)

    # The posterior

    def sample(self, *arguments: Any, **options: Any) -> DataTree:
        """Draw from the posterior of the second stage, given the margins at their estimates."""
        post = self.dependence.sample(*arguments, **options)
        post["posterior"].attrs["given"] = GIVEN_MARGINS
        return post

    def predictive(self, post: DataTree, kind: str = "paths", seed: int | None = None) -> DataTree:
        """Simulate the standardised residuals, which are the second stage's data, under each posterior draw."""
        return self.dependence.predictive(post, kind, seed)

    def compare(self, post: DataTree) -> pd.DataFrame:
        """Set the second stage's MLE beside its posterior, both given the margins."""
        comparison: Any = self.dependence.compare(post)
        comparison.reading = [GIVEN_MARGINS, *comparison.reading]
        return comparison

    def plot_compare(self, post: DataTree, names: Sequence[str] | None = None) -> Figure:
        """Draw the second stage's posterior beside its MLE and profile likelihood, all given the margins."""
        return self.dependence.plot_compare(post, names)


def _stage(likelihood: Likelihood, x: Array, solution: Solution, source: Fit | None) -> Fit | None:
    """With a `source`, these are other data than the solution's."""
    if np.isnan(solution.x).any() or not likelihood.nobs:
        return None
    if not solution.failed:
        solution = replace(solution, x=x, value=likelihood.problem.at(x).value if source else solution.value)
    kind: Any = likelihood.model.fit_class  # type: ignore[attr-defined]
    return kind(likelihood, solution, (), "sandwich" if likelihood.is_composite else "hessian", source=source)


def _margin_verdict(names: list[str], failed: bool, verdict: str) -> str:
    subject = f"The margin of {names[0]} is" if len(names) == 1 else f"The margins of {listed(names)} are"
    return f"{subject} {'left out, and the other assets stand: ' if failed else ''}{verdict}".strip()


@natural_draws.register
def _(fit: StagedFit, post: DataTree, group: str = "posterior") -> Array:
    """The margins stay at their estimates."""
    second = natural_draws(fit.dependence, post, group)
    draws = np.tile(fit.values, (*second.shape[:2], 1))
    draws[..., fit.likelihood.second] = second[..., fit.likelihood.is_estimated]
    return draws


@intervals.profile_ends.register
def _(fit: StagedFit, cutoffs: dict[str, Array]) -> Array:
    """Each profile is that of its own stage."""
    ends = pd.DataFrame(np.nan, list(cutoffs), ["lower", "upper"])
    for stage, entries, own in fit._placed():
        labels = dict(zip(fit.likelihood.index[entries], stage.likelihood.index[own]))
        labels |= {label: label for label in fit.likelihood.derived_labels if stage is fit.dependence}
        if wanted := [label for label in labels if label in cutoffs]:
            ends.loc[wanted] = intervals.profile_ends(stage, {labels[label]: cutoffs[label] for label in wanted})
    return ends.to_numpy()


@require_start_forgotten.register
def _(applied: StagedLikelihood, source: StagedLikelihood, x: Array) -> None:
    for margin, fitted in zip(applied.margins, source.margins):
        if margin.is_usable(x):
            require_start_forgotten(margin.likelihood, fitted.likelihood, x[margin.entries])
