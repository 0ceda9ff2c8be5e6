"""The future of a panel of yields, allowing for the misfit that real curves carry from each date to the next.

The likelihoods take a curve's distance from the model for fresh noise. Where the residuals reject that, the future
starts from the last curve, its misfit fades as past misfit did, and the shocks are as large as the past ones.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtri

from mlesuite.base.types import TINY, Array
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.models.rates.curve_paths import CurveForecaster
from mlesuite.models.rates.maturities import filled
from mlesuite.models.rates.momentum import with_momentum
from mlesuite.models.rates.moves import Moves
from mlesuite.models.state_space.forecasts import KalmanForecaster, Projection

FALSE_ALARM = 1e-6
"""Data from the model itself are taken for misfit less often than this."""

FEWEST_MOVES = 10  # from which the data's own shocks are measured


@dataclass(frozen=True, eq=False)
class MisfitForecaster(CurveForecaster):
    shocks: Array | None
    """The past shocks to the curve, by row and maturity. None for a model that refuses historical simulation."""

    def standardised_residuals(self) -> Array:
        if self.shocks is None:
            raise NotImplementedError
        shocks = self.shocks @ self._weights
        return shocks / np.sqrt(np.mean(shocks**2))

    def log_score(self) -> float:
        row, system = self.origin.ahead.y[0], self.curve
        (mean,), (cov,) = system.state_moments(1)
        design, surprise = system.design[~np.isnan(row)], (row - system.obs_intercept - system.design @ mean)
        cov, surprise = design @ cov @ design.T, surprise[~np.isnan(row)]
        return -float(np.linalg.slogdet(2 * np.pi * cov)[1] + surprise @ np.linalg.solve(cov, surprise)) / 2


class History(NamedTuple):
    """A system whose shocks are yet to be sized, with its state by row and its shocks by move."""

    system: Projection
    states: Array
    shocks: Array


def allowing_for_misfit(future: PredictiveDistribution, dt: float) -> PredictiveDistribution:
    """The model's own future, unless it is of a panel whose residuals show that the data do not move that way."""
    origin = future.origin
    if origin.whole.y.ndim == 1:
        return future
    assert isinstance(future, KalmanForecaster)
    (residuals, factors), moves = origin.past.output(future.x, "residuals", "a"), Moves(origin, dt)
    if len(moves.later) < FEWEST_MOVES or not shows_misfit(residuals):
        return future
    is_whole_curve = isinstance(future, CurveForecaster)
    system, states, shocks = (
        _of_whole_curve(future.projection, moves) if is_whole_curve else _of_factors(future.projection, factors, moves)
    )
    past, cov = shocks @ system.design.T, shocks.T @ shocks / len(shocks)
    if not (np.isfinite(past).all() and past.any(axis=0).all()):
        return future
    # Few moves of many maturities leave some portfolios without risk, so each maturity gets a little of its own.
    cov[-len(moves.tau) :, -len(moves.tau) :] += np.diag(np.mean(past**2, axis=0)) * len(moves.tau) / len(past) ** 2
    system = replace(system, state_cov=cov, cov=_unknown_now(cov, moves))
    system = with_momentum(system, states, moves) if origin.horizon > 1 else system
    return MisfitForecaster(origin, future.x, system, past if future.follows_shocks and not is_whole_curve else None)


def shows_misfit(residuals: Array) -> bool:
    """Whether standardised residuals follow those of the row before, or have a variance other than one, by column."""
    residuals = residuals[~np.isnan(residuals).all(axis=1)]
    earlier, later = residuals[:-1], residuals[1:]
    if len(later) < FEWEST_MOVES:
        return False
    products, counts = np.nan_to_num(earlier * later), np.isfinite(later).sum(axis=0)
    autocorrelation = products.sum(axis=0) ** 2 / ((products**2).sum(axis=0) + TINY)
    variances = np.nansum(later**2, axis=0)[counts > 0] / counts[counts > 0] + TINY
    # Twice this would be chi-square for normal residuals, so the test errs towards the model.
    log_likelihood_ratio = counts[counts > 0] * (variances - 1 - np.log(variances)) / 2
    return bool(autocorrelation.sum() + log_likelihood_ratio.sum() > chdtri(2 * later.shape[1], FALSE_ALARM))


def _of_whole_curve(system: Projection, moves: Moves) -> History:
    """Where the state is the curve itself, the misfit that persists is in each maturity's drift.

    That keeps its mean error, and leads to the forward curve only as far as the yields followed their forwards.
    """
    curves, eye, roots = filled(moves.y, moves.tau), np.eye(len(moves.tau)), np.sqrt(moves.lengths)
    drifts = curves[moves.earlier] @ (system.transition - eye).T
    changes = filled(moves.shocks(moves.y, 0.0), moves.tau)
    followed = _slopes(roots * (drifts - drifts.mean(axis=0)), changes).clip(0, 1)
    shocks = changes - roots * followed * drifts
    intercept = (roots * shocks).sum(axis=0) / moves.lengths.sum()
    transition = eye + followed[:, None] * (system.transition - eye)
    return History(
        replace(system, state_intercept=intercept, transition=transition), curves, shocks - roots * intercept
    )


def _of_factors(model: Projection, factors: Array, moves: Moves) -> History:
    """The state is the filtered factors, and each maturity's misfit, which is an AR(1) about its mean.

    A short rate's reversion is learnt from the shape of the curves, so it counts only as far as the rate followed it.
    """
    misfit = moves.y - model.obs_intercept - factors @ model.design.T
    seen, zeros, eye = ~np.isnan(misfit), np.zeros(len(moves.tau)), np.eye(len(model.mean))
    mean = np.nansum(misfit, axis=0) / seen.sum(axis=0).clip(1)
    misfit -= mean
    kept = _persistence(misfit, moves)

    drifts = model.state_intercept + factors[moves.earlier] @ (model.transition - eye).T
    followed = _slopes(np.sqrt(moves.lengths) * drifts, moves.shocks(factors, 0.0)).clip(0, 1)
    drifts *= followed
    of_factors = moves.shocks(factors, drifts)
    of_curve = moves.shocks(moves.y, drifts @ model.design.T + (kept - 1) * misfit[moves.earlier])
    shocks = np.hstack([of_factors, filled(of_curve, moves.tau) - of_factors @ model.design.T])

    last = _last_seen(moves.y)
    system = Projection(
        design=np.hstack([model.design, np.eye(len(kept))]),
        obs_intercept=model.obs_intercept + mean,
        obs_cov=zeros,
        state_intercept=np.r_[followed * model.state_intercept, zeros],
        transition=block_diag(eye + followed[:, None] * (model.transition - eye), np.diag(kept)),
        state_cov=np.zeros((shocks.shape[1],) * 2),
        state_cov_slope=np.zeros(shocks.shape[1]),
        mean=np.r_[model.mean, np.nan_to_num(misfit[last, range(len(last))]) * kept ** moves.ages[last]],
        cov=np.zeros((shocks.shape[1],) * 2),
    )
    return History(system, np.hstack([factors, np.nan_to_num(misfit)]), shocks)


def _slopes(x: Array, y: Array) -> Array:
    """By column, least squares through the origin on the rows that have both."""
    return np.nansum(x * y, axis=0) / (np.nansum(np.where(np.isnan(y), 0, x**2), axis=0) + TINY)


def _persistence(misfit: Array, moves: Moves) -> Array:
    """By column, the share of a misfit that is left a period later: least squares, less Kendall's bias."""
    changes = moves.shocks(misfit, 0.0)
    kept = 1 + _slopes(np.sqrt(moves.lengths) * misfit[moves.earlier], changes)
    return (kept + (1 + 3 * kept) / np.isfinite(changes).sum(axis=0).clip(1)).clip(0, 1 - 1 / (4 * len(changes)))


def _last_seen(y: Array) -> np.ndarray:
    """By column, the last row that has it, or else the first row."""
    return np.where(np.isnan(y), 0, np.arange(len(y))[:, None]).max(axis=0)


def _unknown_now(shock_cov: Array, moves: Moves) -> Array:
    """The state's covariance on the last date: all has moved since the last curve, and older cells on their own too.

    The state ends with an entry for each maturity, whose own moves are those that the others do not explain.
    """
    ages, count = moves.ages[_last_seen(moves.y)], len(moves.tau)
    own = 1 / np.linalg.inv(shock_cov[-count:, -count:]).diagonal()
    return ages.min() * shock_cov + np.diag(np.r_[np.zeros(len(shock_cov) - count), (ages - ages.min()) * own])
