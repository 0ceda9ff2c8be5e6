"""Value at risk and expected shortfall over the next periods: exact, or simulated to a known error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from mlesuite.base.errors import DataError
from mlesuite.base.types import Array
from mlesuite.forecast.filtered import METHODS as METHODS
from mlesuite.forecast.filtered import by_method
from mlesuite.forecast.mixture import Mixture
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.forecast.tail_sampling import Proposal, even_draws

RELATIVE_ERROR = 0.00125
"""The Monte Carlo standard error at which simulation stops. Half a percent is then four errors."""

HIGHEST_LEVEL = 0.9999
"""Beyond this, too few paths reach the tail for a figure or its error to be trusted."""

REPLICATES, MOST_ROUNDS = 8, 16
"""A round of simulation has this many independent replicates, whose scatter gives the error."""

PATHS, PILOT_PATHS = 4096, 2048
"""Those of a replicate, and of the run that aims the proposal. Sobol points are balanced in powers of two."""

ROUGH_PATHS = 2048
"""Those of a figure that is one of thousands, as in a backtest."""

FEWEST_WIDE_PATHS = 256
"""Those of a replicate, however many columns a path has."""

SHARED_SPAN = 10.5
"""Levels share their paths if their tail probabilities are within this factor, since one proposal suits them all."""

FEWEST_PATHS = 32
"""Those that a replicate takes from each draw of a posterior, so that one round is enough as a rule."""

TAIL_PATHS, MOST_POOLED_PATHS = 2000, 2**21
"""How many paths of one period should fall in the tail, where weighted draws are pooled, and the most in all."""

MOST_SHOCKS = 2**22
"""How many are held at once."""

WORK = 2**23
"""No round starts after this many simulated numbers, so that a long or wide job ends with a larger error, and soon."""

BAND = 0.35
"""The quantiles that are smoothed, in normal scores either side: 0.4% to 2.4% for 1%. The bias is under 0.05%."""


class Risk(NamedTuple):
    """Positive losses."""

    var: float
    es: float
    mc_error: float
    """The larger of the two Monte Carlo standard errors."""


def risks_of(
    futures: Sequence[PredictiveDistribution],
    levels: Sequence[float],
    seed: int = 0,
    method: str = "model",
    rough: bool = False,
) -> list[Risk]:
    """The risk at each level of an outcome that follows any one of the distributions, each as likely.

    A `rough` simulation is of one distribution, to about 1%. It is quickest with a seed that was used lately.
    """
    futures = [by_method(future, method, max(levels)) for future in futures]
    found: dict[float, Risk] = {}
    for level in levels if len(futures) == 1 else ():
        if exact := futures[0].exact_tail(1 - level):
            found[level] = Risk(-exact[0], -exact[1], 0.0)
    while left := sorted(set(levels) - set(found)):
        _require_within_reach(left[-1])
        shared = [level for level in left if 1 - left[0] <= SHARED_SPAN * (1 - level)]
        tails = 1 - np.array(shared)
        risks = _roughly(futures, tails, seed) if rough else _simulated(futures, tails, np.random.default_rng(seed))
        found |= zip(shared, risks)
    return [found[level] for level in levels]


def risk_of(futures: Sequence[PredictiveDistribution], level: float, seed: int = 0) -> Risk:
    """The same at one level, under the model's own innovations."""
    return risks_of(futures, [level], seed)[0]


def next_period_risk(
    futures: Sequence[PredictiveDistribution], shares: Array, level: float, rng: np.random.Generator
) -> tuple[float, float]:
    """VaR and ES at a horizon of one, of an outcome that follows each distribution with its share of probability."""
    if mixtures := [mixture for future in futures if (mixture := future.next_outcome())]:
        quantile, mean = Mixture.pooled(mixtures, shares).tail(1 - level)
        return -quantile, -mean
    _require_within_reach(level)
    counts = np.ceil(shares * min(TAIL_PATHS / (1 - level), MOST_POOLED_PATHS)).astype(int)
    outcomes = [future.outcomes(rng.standard_normal((count, 1)), rng) for future, count in zip(futures, counts)]
    var, shortfall = _estimate(-np.hstack(outcomes), np.repeat(shares / counts, counts) * counts.sum(), 1 - level)
    return var, shortfall if futures[int(shares.argmax())].has_tail_mean() else np.inf


def _require_within_reach(level: float) -> None:
    if level > HIGHEST_LEVEL:
        raise DataError(
            f"`level` is {level!r}, beyond what simulated paths can resolve. Use at most {HIGHEST_LEVEL}, or one step "
            "without `post`, which is exact at any level."
        )


def _simulated(
    futures: Sequence[PredictiveDistribution], tail_probabilities: Array, rng: np.random.Generator
) -> list[Risk]:
    """Rounds of replicates, until every error is small enough."""
    first, horizon = futures[0], futures[0].origin.horizon
    middle = np.sqrt(tail_probabilities.min() * tail_probabilities.max())
    proposal = aimed_proposal(futures, middle, rng) if first.follows_shocks else None
    wanted = replicate_paths(first, tail_probabilities.min())
    each = 2 ** int(np.ceil(np.log2(max(wanted / len(futures), FEWEST_PATHS))))
    has_shortfall = all(future.has_tail_mean() for future in futures)
    figures = slice(2 if has_shortfall else 1)

    rounds, estimates = [], []
    for _ in range(MOST_ROUNDS):
        rounds.append(_round(futures, proposal, each, horizon, rng))
        estimates += [[_estimate(row, weights, p) for p in tail_probabilities] for row, weights in zip(*rounds[-1])]
        means, errors = np.mean(estimates, axis=0).T, np.std(estimates, axis=0, ddof=1).T / np.sqrt(len(estimates))
        # A drift can bring a figure to zero, and then the depth of the tail is its scale.
        scales = np.maximum(abs(means), means[1] - means[0] if has_shortfall else 0)
        work = len(estimates) * each * len(futures) * horizon * first.simulated_columns
        if (errors <= RELATIVE_ERROR * scales)[figures].all() or work >= WORK:
            break
    losses, weights = np.concatenate(rounds, axis=1).reshape(2, -1)
    pooled = [_estimate(losses, weights, p) for p in tail_probabilities]
    return [
        Risk(var, float(shortfall) if has_shortfall else np.inf, float(error))
        for (var, shortfall), error in zip(pooled, errors[figures].max(axis=0))
    ]


def _roughly(futures: Sequence[PredictiveDistribution], tail_probabilities: Array, seed: int) -> list[Risk]:
    """One small replicate without a pilot run, so its error is unknown."""
    (future,) = futures
    horizon, count = future.origin.horizon, replicate_paths(future, tail_probabilities.min())
    if future.follows_shocks:
        middle = np.sqrt(tail_probabilities.min() * tail_probabilities.max())
        shocks, weights = even_draws(middle, horizon, min(count, ROUGH_PATHS), seed)
    else:  # plain paths are noisier, and so there are more
        shocks, weights = np.zeros((2 * count, horizon)), np.ones(2 * count)
    losses, has_shortfall = -future.outcomes(shocks, np.random.default_rng([seed, 1])), future.has_tail_mean()
    estimates = (_estimate(losses, weights, p) for p in tail_probabilities)
    return [Risk(var, float(shortfall) if has_shortfall else np.inf, np.nan) for var, shortfall in estimates]


def replicate_paths(future: PredictiveDistribution, tail_probability: float) -> int:
    """How many paths a replicate takes: fewer for a wide book, but without a proposal always some in the tail."""
    columns, paths = future.simulated_columns, PATHS
    while columns > 1 and paths > FEWEST_WIDE_PATHS and REPLICATES * paths * future.origin.horizon * columns > WORK:
        paths //= 2
    return paths if future.follows_shocks else max(paths, int(np.ceil(10 / tail_probability)))


def aimed_proposal(
    futures: Sequence[PredictiveDistribution], tail_probability: float, rng: np.random.Generator
) -> Proposal:
    """The proposal that is fitted to the tail of a pilot run (the cross-entropy method)."""
    future = futures[len(futures) // 2]
    first = Proposal.even(tail_probability, future.origin.horizon)
    if PILOT_PATHS * future.origin.horizon > MOST_SHOCKS:
        return first
    shocks, weights = first.draw(min(PILOT_PATHS, replicate_paths(future, tail_probability)), rng)
    losses = -future.outcomes(shocks, rng)
    in_tail = losses > _estimate(losses, weights, tail_probability)[0]
    return first.fitted_to(shocks, weights * in_tail) if in_tail.any() else first


def _round(
    futures: Sequence[PredictiveDistribution],
    proposal: Proposal | None,
    each: int,
    horizon: int,
    rng: np.random.Generator,
) -> Array:
    """The losses and their weights, by replicate and path. A replicate has `each` paths from every future."""
    if each > 1 and REPLICATES * each * len(futures) * horizon > MOST_SHOCKS:
        return np.concatenate([_round(futures, proposal, each // 2, horizon, rng) for _ in range(2)], axis=2)
    count = each * len(futures)
    shocks, weights = np.zeros((REPLICATES, count, horizon)), np.ones((REPLICATES, count))
    if proposal:
        for i in range(REPLICATES):
            shocks[i], weights[i] = proposal.draw(count, rng)
    parts = zip(futures, np.split(shocks, len(futures), axis=1))
    outcomes = [future.outcomes(part.reshape(-1, horizon), rng).reshape(REPLICATES, each) for future, part in parts]
    return np.stack([-np.hstack(outcomes), weights])


def _estimate(losses: Array, weights: Array, tail_probability: float) -> tuple[float, float]:
    """Value at risk and expected shortfall of weighted paths.

    The quantile is read off a parabola through its neighbours, since Sobol points do best on smooth integrands.
    """
    order = np.argsort(-losses)
    beyond = (weights[order].cumsum() - weights[order] / 2) / len(losses)
    steps = np.linspace(-1, 1, 41)
    quantiles = np.interp(ndtr(ndtri(tail_probability) + BAND * steps), beyond, losses[order])
    kernel = (1 - steps**2) * (3 - 7 * steps**2)  # Epanechnikov's, of fourth order: it reproduces any cubic
    var = float(kernel @ quantiles / kernel.sum())
    return var, var + float(weights @ (losses - var).clip(0)) / (tail_probability * len(losses))
