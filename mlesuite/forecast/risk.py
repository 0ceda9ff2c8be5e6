"""Value at risk and expected shortfall over the next periods: exact, or simulated to a known error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from mlesuite.base.errors import DataError
from mlesuite.base.options import require_option
from mlesuite.base.types import Array
from mlesuite.forecast.mixture import Mixture
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.forecast.tail_sampling import Proposal

METHODS = "model", "historical", "evt"
"""The innovations: the model's own, its standardised residuals, or those with a generalised Pareto tail."""

RELATIVE_ERROR = 0.00125
"""The Monte Carlo standard error at which simulation stops. Half a percent is then four errors."""

HIGHEST_LEVEL = 0.9999
"""Beyond this, too few paths reach the tail for a figure or its error to be trusted."""

REPLICATES, MOST_ROUNDS = 8, 16
"""A round of simulation has this many independent replicates, whose scatter gives the error."""

PATHS, PILOT_PATHS = 4096, 2048
"""Those of a replicate, and of the run that aims the proposal. Sobol points are balanced in powers of two."""

FEWEST_PATHS = 32
"""Those that a replicate takes from each draw of a posterior, so that one round is enough as a rule."""

TAIL_PATHS, MOST_POOLED_PATHS = 2000, 2**21
"""How many paths of one period should fall in the tail, where weighted draws are pooled, and the most in all."""

MOST_SHOCKS = 2**22
"""How many are held at once."""

WORK = 2**23
"""No further round starts after this many shocks, so that a long horizon ends with a larger error, and soon."""

BAND = 0.35
"""The quantiles that are smoothed, in normal scores either side: 0.4% to 2.4% for 1%. The bias is under 0.05%."""


class Risk(NamedTuple):
    """Positive losses."""

    var: float
    es: float
    mc_error: float
    """The larger of the two Monte Carlo standard errors."""


def risks_of(
    futures: Sequence[PredictiveDistribution], levels: Sequence[float], seed: int = 0, method: str = "model"
) -> list[Risk]:
    """The risk at each level of an outcome that follows any one of the distributions, each as likely."""
    require_option("method", method, METHODS)
    if method != "model":
        raise NotImplementedError(method)
    return [risk_of(futures, level, seed) for level in levels]


def risk_of(futures: Sequence[PredictiveDistribution], level: float, seed: int = 0) -> Risk:
    """The risk of an outcome that follows any one of the distributions, each as likely."""
    if len(futures) == 1 and (exact := futures[0].exact_tail(1 - level)):
        return Risk(-exact[0], -exact[1], 0.0)
    _require_within_reach(level)
    return _simulated(futures, 1 - level, futures[0].origin.horizon, np.random.default_rng(seed))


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
    futures: Sequence[PredictiveDistribution], tail_probability: float, horizon: int, rng: np.random.Generator
) -> Risk:
    """Rounds of replicates, until the error is small enough."""
    proposal = _aimed(futures, tail_probability, horizon, rng) if futures[0].follows_shocks else None
    wanted = PATHS if proposal else max(PATHS, 10 / tail_probability)  # each replicate needs some paths in the tail
    each = 2 ** int(np.ceil(np.log2(max(wanted / len(futures), FEWEST_PATHS))))
    has_shortfall = all(future.has_tail_mean() for future in futures)
    figures = slice(2 if has_shortfall else 1)

    rounds, estimates = [], []
    for _ in range(MOST_ROUNDS):
        rounds.append(_round(futures, proposal, each, horizon, rng))
        estimates += [_estimate(losses, weights, tail_probability) for losses, weights in zip(*rounds[-1])]
        means, errors = np.mean(estimates, axis=0), np.std(estimates, axis=0, ddof=1) / np.sqrt(len(estimates))
        # A drift can bring a figure to zero, and then the depth of the tail is its scale.
        scales = np.maximum(abs(means), means[1] - means[0] if has_shortfall else 0)
        paths = len(estimates) * each * len(futures)
        if (errors <= RELATIVE_ERROR * scales)[figures].all() or paths * horizon >= WORK:
            break
    losses, weights = np.concatenate(rounds, axis=1).reshape(2, -1)
    var, shortfall = _estimate(losses, weights, tail_probability)
    return Risk(var, shortfall if has_shortfall else np.inf, float(errors[figures].max()))


def _aimed(
    futures: Sequence[PredictiveDistribution], tail_probability: float, horizon: int, rng: np.random.Generator
) -> Proposal:
    """The proposal that is fitted to the tail of a pilot run (the cross-entropy method)."""
    first = Proposal.even(tail_probability, horizon)
    if PILOT_PATHS * horizon > MOST_SHOCKS:
        return first
    shocks, weights = first.draw(PILOT_PATHS, rng)
    losses = -futures[len(futures) // 2].outcomes(shocks, rng)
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
