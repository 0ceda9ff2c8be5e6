"""One-day forecasts under each window's posterior, after Bürkner, Gabry and Vehtari (2020). It runs on a worker."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from mlesuite.base.data import Data
from mlesuite.base.options import require_product
from mlesuite.base.quiet import warnings_ignored
from mlesuite.base.types import Array
from mlesuite.batch.days import Forecast, Target, forecast_day
from mlesuite.batch.recipe import Recipe, Row
from mlesuite.batch.reweighting import Draws, Weights
from mlesuite.batch.samples import Windows
from mlesuite.bayes import posterior
from mlesuite.bayes.draws import vectors
from mlesuite.bayes.priors import Priors, as_given
from mlesuite.compiler.kernel import LEAPFROG_STEPS
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.risk import next_period_risk
from mlesuite.model.likelihood import Likelihood

if TYPE_CHECKING:
    from xarray import DataTree

FEWEST_DRAWS = 100
"""With fewer, the tail of the weights is too short to fit."""

LEAST_EFFICIENCY = 0.1
"""The effective share of the draws below which the sampler runs again, since Pareto k is itself a noisy estimate."""

MOST_DIVERGING, MOST_R_HAT = 0.01, 1.05
"""Beyond these a run is reported. Short chains of a healthy sampler often pass the usual R-hat of 1.01."""


@dataclass(frozen=True)
class Sampling:
    """The options of a backtest under the posterior."""

    priors: Priors | str | None = None
    draws: int = 150
    tune: int = 400
    chains: int = 4
    target_accept: float | None = None
    pareto_k: float = 0.7

    def __post_init__(self) -> None:
        require_product(draws=self.draws, chains=self.chains)
        require_product(tune=self.tune, chains=self.chains)
        if self.size < FEWEST_DRAWS:
            raise ValueError(f"Importance sampling needs `draws * chains` of at least {FEWEST_DRAWS}, not {self.size}.")
        if not self.pareto_k <= 1:
            raise ValueError(f"`pareto_k` is a threshold of at most 1, such as 0.7, not {self.pareto_k!r}.")

    @classmethod
    def read(cls, keywords: dict[str, Any]) -> tuple[Sampling, dict[str, Any]]:
        """These options among the keywords of a backtest, and the other keywords."""
        options = {f.name: keywords[f.name] for f in fields(cls) if f.name in keywords}
        return cls(**options), {name: value for name, value in keywords.items() if name not in options}

    @property
    def size(self) -> int:
        return self.draws * self.chains

    @property
    def for_nutpie(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in ("draws", "tune", "chains", "target_accept")}
        return {name: value for name, value in options.items() if value is not None}

    def accepts(self, weights: Weights) -> bool:
        """Few draws call for a lower threshold (Vehtari et al., 2024)."""
        threshold = min(self.pareto_k, 1 - 1 / np.log10(self.size))
        return not weights.pareto_k > threshold and weights.ess >= LEAST_EFFICIENCY * self.size

    def is_worth_compiling(self, window: Likelihood, days: int) -> bool:
        """Whether the weights and the forecasts of so many days repay machine code. The sampler decides for itself."""
        return window.graph.kernel.is_worth_compiling_to_sample(window.arrays, days * self.size // LEAPFROG_STEPS)


class Day(NamedTuple):
    """A forecast, and how its posterior came about."""

    number: int
    forecast: Forecast
    pareto_k: float
    ess: float
    refit: Row | None
    """The estimates from which the sampler started, if it was due that day."""

    trouble: str


@dataclass(frozen=True)
class LeaveFutureOut:
    recipe: Recipe
    sampling: Sampling
    target: Target
    refit: int
    compiled: bool

    def run(self, chunk: tuple[int, Windows]) -> Iterator[Day]:
        """Days from the one with this number on. Each is a window, and the row that follows it."""
        draws: Draws | None = None
        weights: Weights | None = None
        for number, data in enumerate(chunk[1], chunk[0]):
            row, trouble, window = None, "", data.rows(slice(-1))
            with np.errstate(all="ignore"):
                if number % self.refit == 0:
                    weights = draws.weights_for(self.recipe.likelihood(window)) if draws else None
                    if weights is None or not self.sampling.accepts(weights):
                        row, fresh, trouble = self._sample(window, number)
                        draws, weights = (fresh, fresh.even) if fresh else (draws, weights)
                forecast = self._forecast(data, draws, weights, number)
            pareto_k, ess = (weights.pareto_k, weights.ess) if weights else (np.nan, np.nan)
            yield Day(number, forecast, pareto_k, ess, row, trouble)

    def _sample(self, window: Data, number: int) -> tuple[Row, Draws | None, str]:
        """The window's fit, its draws unless that or the sampler failed, and any trouble with them."""
        (row,), sampling = self.recipe.run([window]), self.sampling
        if row.failed:
            return row, None, ""
        fit = self.recipe.restore(row, window)
        seed = int(np.random.default_rng([self.recipe.seed, number]).integers(2**62))
        given = as_given(sampling.priors)
        try:
            with warnings_ignored():  # the backtest gives one for all its runs
                post = posterior.sample(fit, given, seed, for_arviz=False, progress_bar=False, **sampling.for_nutpie)
        except ValueError as error:
            return Row("error", str(error)), None, ""
        by_chain = vectors(fit, post)
        pooled = np.ascontiguousarray(by_chain.reshape(-1, by_chain.shape[-1]))
        return row, Draws(fit.likelihood, pooled, given, self.compiled), _trouble(post, by_chain)

    def _forecast(self, data: Data, draws: Draws | None, weights: Weights | None, number: int) -> Forecast:
        def figures(origin: Origin) -> tuple[list[float], list[float], float]:
            assert draws is not None and weights is not None
            predict, counts = self.recipe.model.fit_class.predictive_distribution, weights.values > 0
            futures, shares = [predict(origin, x) for x in draws.vectors[counts]], weights.values[counts]
            seed, levels = [self.recipe.seed, number, 1], self.target.levels
            risks = [next_period_risk(futures, shares, level, np.random.default_rng(seed)) for level in levels]
            log_score = logsumexp([future.log_score() for future in futures], b=shares)
            return [var for var, _ in risks], [es for _, es in risks], log_score

        return forecast_day(self.recipe, data, self.target, None if draws is None else figures, self.compiled)


def _trouble(post: DataTree, by_chain: Array) -> str:
    """What is wrong with a run, given its draws by chain. Most often it is empty."""
    from arviz_stats.base import array_stats

    found, diverging = [], float(post["sample_stats"]["diverging"].mean())
    if improper := json.loads(post["posterior"].attrs.get("improper", "[]")):
        found.append(f"the posterior is improper along {', '.join(improper)}")
    if diverging > MOST_DIVERGING:
        found.append(f"{diverging:.0%} of the draws diverged")
    series = np.moveaxis(by_chain, -1, 0)[np.ptp(by_chain, axis=(0, 1)) > 0]
    if len(by_chain) > 1 and (r_hat := array_stats.rhat(series).max()) > MOST_R_HAT:
        found.append(f"the chains disagree, with an R-hat of {r_hat:.2f}")
    return "; ".join(found)
