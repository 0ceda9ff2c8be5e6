"""The follow-through of shocks to a curve, which gives its paths the data's variance over a year."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from mlesuite.base.types import Array
from mlesuite.models.rates.maturities import filled
from mlesuite.models.rates.moves import Moves
from mlesuite.models.state_space.forecasts import Projection

SPANS = 8
"""Momentum is measured over a year, or over less so that the data hold this many spans."""

RISE, FADE = 0.5, 5.0
"""The time constants, in spans, with which a shock's follow-through builds up and dies away."""

LEAST_MOMENTUM = -0.9  # a shock is never reversed in full


def with_momentum(system: Projection, states: Array, moves: Moves) -> Projection:
    """Short yields keep going for months once they move, so daily shocks alone give half of a year's change or less.

    So a shock to each maturity is followed by `momentum * (fading**k - rising**k)` times itself, `k` periods on.
    """
    span = round(min(moves.periods_a_year, moves.lengths.sum() / SPANS))
    if span < 2:
        return system
    design, zeros = system.design, np.zeros(2 * len(moves.tau))
    rising, fading = np.exp(-1 / (span * np.array([RISE, FADE])))
    momentum = _momentum(system, states, moves, fading ** np.arange(span) - rising ** np.arange(span))
    fed = np.vstack([np.eye(design.shape[1]), design, design])
    return replace(
        system,
        design=np.hstack([design, np.diag(momentum), -np.diag(momentum)]),
        state_intercept=np.r_[system.state_intercept, zeros],
        transition=block_diag(system.transition, np.diag(np.repeat([fading, rising], len(design)))),
        state_cov=fed @ system.state_cov @ fed.T,
        state_cov_slope=np.zeros(len(fed)),
        mean=np.r_[system.mean, zeros],
        cov=block_diag(system.cov, np.diag(zeros)),
    )


@np.errstate(invalid="ignore", divide="ignore")
def _momentum(system: Projection, states: Array, moves: Moves, follow_through: Array) -> Array:
    """By maturity, the multiple of `follow_through` at which the variance over its span is that of past errors."""
    span, responses = len(follow_through), [system.design]
    for _ in range(span):
        responses.append(responses[-1] @ system.transition)
    to_start, to_shocks = responses[-1], np.array(responses[:-1])
    covariances = to_shocks @ system.state_cov
    # With a momentum m, the variance over the span is without_momentum + 2 m crossed + m**2 square.
    without_momentum = np.vecdot(covariances, to_shocks).sum(axis=0)
    with_first = np.vecdot(covariances, system.design)
    crossed, square = follow_through @ with_first, follow_through @ follow_through * with_first[0]

    ends = np.searchsorted(-moves.ages, span - 0.5 - moves.ages).clip(max=len(states) - 1)
    (starts,) = np.nonzero(abs(moves.ages - moves.ages[ends] - span) <= max(0.5, span / 10))
    expected = system.obs_intercept + to_shocks.sum(axis=0) @ system.state_intercept + states[starts] @ to_start.T
    errors = np.where(np.isnan(moves.y[starts]), np.nan, moves.y[ends[starts]] - expected)
    counts = np.isfinite(errors).sum(axis=0)
    excess = np.nansum(errors**2, axis=0) / counts - without_momentum
    momentum = (np.sqrt((crossed**2 + square * excess).clip(0)) - crossed) / square
    measured = np.where(counts >= SPANS / 2 * span, momentum.clip(LEAST_MOMENTUM), np.nan)
    return np.nan_to_num(filled(measured[None], moves.tau)[0])
