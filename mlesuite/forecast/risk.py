"""Value at risk and expected shortfall of the sum of the next periods: exact, or simulated to a known error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from mlesuite.base.errors import DataError
from mlesuite.base.types import Array
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.forecast.tail_sampling import Proposal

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


def risk_of(outlooks: Sequence[PredictiveDistribution], level: float, horizon: int, rng: np.random.Generator) -> Risk:
    """The risk of a future that follows any one of the outlooks, each as likely."""
    if len(outlooks) == 1 and (exact := outlooks[0].tail_of_sum(1 - level, horizon)):
        return Risk(-exact[0], -exact[1], 0.0)
    if level > HIGHEST_LEVEL:
        raise DataError(
            f"`level` is {level!r}, beyond what simulated paths can resolve. Use at most {HIGHEST_LEVEL}, or one step "
            "without `post`, which is exact at any level."
        )
    return _simulated(outlooks, 1 - level, horizon, rng)


def _simulated(
    outlooks: Sequence[PredictiveDistribution], tail_probability: float, horizon: int, rng: np.random.Generator
) -> Risk:
    """Rounds of replicates, until the error is small enough."""
    proposal = _aimed(outlooks, tail_probability, horizon, rng) if outlooks[0].follows_shocks else None
    wanted = PATHS if proposal else max(PATHS, 10 / tail_probability)  # each replicate needs some paths in the tail
    each = 2 ** int(np.ceil(np.log2(max(wanted / len(outlooks), FEWEST_PATHS))))
    has_shortfall = all(outlook.has_tail_mean(horizon) for outlook in outlooks)
    figures = slice(2 if has_shortfall else 1)

    rounds, estimates = [], []
    for _ in range(MOST_ROUNDS):
        rounds.append(_round(outlooks, proposal, each, horizon, rng))
        estimates += [_estimate(losses, weights, tail_probability) for losses, weights in zip(*rounds[-1])]
        means, errors = np.mean(estimates, axis=0), np.std(estimates, axis=0, ddof=1) / np.sqrt(len(estimates))
        # A drift can bring a figure to zero, and then the depth of the tail is its scale.
        scales = np.maximum(abs(means), means[1] - means[0] if has_shortfall else 0)
        paths = len(estimates) * each * len(outlooks)
        if (errors <= RELATIVE_ERROR * scales)[figures].all() or paths * horizon >= WORK:
            break
    losses, weights = np.concatenate(rounds, axis=1).reshape(2, -1)
    var, shortfall = _estimate(losses, weights, tail_probability)
    return Risk(var, shortfall if has_shortfall else np.inf, float(errors[figures].max()))


def _aimed(
    outlooks: Sequence[PredictiveDistribution], tail_probability: float, horizon: int, rng: np.random.Generator
) -> Proposal:
    """The proposal that is fitted to the tail of a pilot run (the cross-entropy method)."""
    first = Proposal.even(tail_probability, horizon)
    if PILOT_PATHS * horizon > MOST_SHOCKS:
        return first
    shocks, weights = first.draw(PILOT_PATHS, rng)
    losses = -outlooks[len(outlooks) // 2].sums(shocks, rng)
    in_tail = losses > _estimate(losses, weights, tail_probability)[0]
    return first.fitted_to(shocks, weights * in_tail) if in_tail.any() else first


def _round(
    outlooks: Sequence[PredictiveDistribution],
    proposal: Proposal | None,
    each: int,
    horizon: int,
    rng: np.random.Generator,
) -> Array:
    """The losses and their weights, by replicate and path. A replicate has `each` paths from every outlook."""
    if each > 1 and REPLICATES * each * len(outlooks) * horizon > MOST_SHOCKS:
        return np.concatenate([_round(outlooks, proposal, each // 2, horizon, rng) for _ in range(2)], axis=2)
    count = each * len(outlooks)
    shocks, weights = np.zeros((REPLICATES, count, horizon)), np.ones((REPLICATES, count))
    if proposal:
        for i in range(REPLICATES):
            shocks[i], weights[i] = proposal.draw(count, rng)
    parts = zip(outlooks, np.split(shocks, len(outlooks), axis=1))
    sums = [outlook.sums(part.reshape(-1, horizon), rng).reshape(REPLICATES, each) for outlook, part in parts]
    return np.stack([-np.hstack(sums), weights])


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
