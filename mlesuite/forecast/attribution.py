"""A portfolio's risk by position: Euler contributions, and the expected outcome of a stress."""

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from mlesuite.base.errors import DataError
from mlesuite.base.types import Array
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.predictive import NormalMixture, PredictiveDistribution
from mlesuite.forecast.risk import BAND, REPLICATES, WORK, Risk, aimed_proposal, replicate_paths

MOST_PATHS = 2**15
"""Those of a replicate, where contributions are simulated."""

SINGULAR, MISSED = 1e-10, 1e-6
"""An eigenvalue of the stressed columns' correlations that is rounding, and a miss in their own scales that is not."""


def contributions(future: PredictiveDistribution, level: float, total: Risk, seed: int) -> tuple[Array, float]:
    """Each held position's mean loss given a loss of the VaR, and given one beyond it, and any Monte Carlo error."""
    totals = np.array([total.var, total.es if np.isfinite(total.es) else total.var])
    if (allocation := future.allocation()) is not None:
        means, shares = allocation
        parts, error = np.outer(totals + means.sum(), shares) - means, total.mc_error * float(abs(shares).max())
    elif future.origin.horizon == 1 and (mixture := future.next_row_mixture()) is not None:
        parts, error = _of_mixture(mixture, future.origin, total.var), 0.0
    else:
        parts, error = _simulated(future, 1 - level, totals, np.random.default_rng(seed))
    if not np.isfinite(total.es):
        parts[1] = np.inf
    return parts, float(error)


def _of_mixture(mixture: NormalMixture, origin: Origin, var: float) -> Array:
    """Within a component a position's mean is a line in the outcome. The outcome also changes the components' odds."""
    assert origin.weights is not None
    means = origin.by_position(mixture.means[:, None])
    covariances = (origin.of_portfolio(mixture.covariances) * origin.weights)[:, origin.held]
    scales = np.sqrt(covariances.sum(axis=1, keepdims=True))
    z, slopes = (-var - means.sum(axis=1, keepdims=True)) / scales, covariances / scales
    densities, odds = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), mixture.probabilities
    at = odds @ (densities / scales * (means + slopes * z)) / (odds @ (densities / scales))
    beyond = odds @ (ndtr(z) * means - densities * slopes) / (odds @ ndtr(z))
    return -np.array([at, beyond])


def _simulated(
    future: PredictiveDistribution, tail_probability: float, totals: Array, rng: np.random.Generator
) -> tuple[Array, float]:
    origin = future.origin
    proposal = aimed_proposal([future], tail_probability, rng) if future.follows_shocks else None
    affordable = min(WORK // (REPLICATES * origin.horizon * future.simulated_columns), MOST_PATHS)
    count = max(2 ** (affordable.bit_length() - 1), replicate_paths(future, tail_probability))

    def replicate() -> tuple[Array, Array]:
        """Losses by path and position, and the paths' weights."""
        shocks, weights = proposal.draw(count, rng) if proposal else (np.zeros((count, origin.horizon)), np.ones(count))
        parts = [origin.by_position(future.paths_from(chunk, rng)) for chunk in origin.in_chunks(shocks)]
        return -np.concatenate(parts), weights

    replicates = [replicate() for _ in range(REPLICATES)]
    scatter = np.std([_euler(*each, tail_probability, totals) for each in replicates], axis=0, ddof=1)
    losses, weights = map(np.concatenate, zip(*replicates))
    return _euler(losses, weights, tail_probability, totals), scatter.max() / np.sqrt(REPLICATES)


def _euler(losses: Array, weights: Array, tail_probability: float, totals: Array) -> Array:
    """Regressions of each position's loss on the portfolio's, near the VaR and beyond it, read off at the totals.

    The fitted values of the parts add up to the whole, so nothing has to be rescaled.
    """
    whole = losses.sum(axis=1)
    order = np.argsort(-whole)
    beyond = (weights[order].cumsum() - weights[order] / 2) / len(whole)
    near = ndtr(ndtri(tail_probability) + np.array([-BAND, BAND]))
    parts = []
    for total, (low, high) in zip(totals, [near, (0, tail_probability)]):
        first, last = beyond.searchsorted([low, high])
        rows = order[first : max(last, first + 2)]
        shares = weights[rows] / weights[rows].sum()
        means, deviations = shares @ losses[rows], whole[rows] - shares @ whole[rows]
        moves = (shares * deviations) @ (losses[rows] - means)
        slopes = moves / moves.sum() if np.ptp(whole[rows]) else np.full(len(means), 1 / len(means))
        parts.append(means + slopes * (total - means.sum()))
    return np.array(parts)


def expected_given(future: PredictiveDistribution, shocks: Array) -> Array:
    """The next outcome of each column that the origin holds, given `shocks`, which are NaN for the other columns.

    It is the conditional mean of an elliptical row or a normal mixture, and the best linear predictor of any other.
    """
    origin, held = future.origin, future.origin.held
    if (mixture := future.next_row_mixture()) is not None:
        return _expected_in_mixture(mixture, origin, shocks[held])
    if (row := future.next_row()) is not None:
        means, matrix = row.means[held], row.scale_matrix[np.ix_(held, held)]
    else:
        rng, counts = np.random.default_rng(0), origin.in_chunks(np.zeros(future.paths_for_moments))
        rows = np.concatenate([future.paths(len(chunk), rng)[:, 0, held] for chunk in counts])
        means, matrix = rows.mean(axis=0), np.atleast_2d(np.cov(rows.T))
    means, shocks = means - origin.baselines, shocks[held]
    is_given = ~np.isnan(shocks)
    scales = np.sqrt(matrix.diagonal()[is_given])
    scales[scales == 0] = 1
    loadings, surprises = matrix[:, is_given] / scales, (shocks - means)[is_given] / scales
    expected = means + loadings @ np.linalg.lstsq(loadings[is_given] / scales[:, None], surprises, SINGULAR)[0]
    if (is_missed := abs(expected - shocks)[is_given] > MISSED * scales * (1 + abs(surprises).max())).any():
        names = ", ".join(map(repr, np.array(origin.whole.names)[held][is_given][is_missed].tolist()))
        raise DataError(f"The model ties {names} exactly, so it rules these `shocks` out. Shock fewer of them.")
    return np.where(is_given, shocks, expected)


@np.errstate(divide="ignore")
def _expected_in_mixture(mixture: NormalMixture, origin: Origin, shocks: Array) -> Array:
    """Each component's regression on the shocks, weighted by its probability given them."""
    is_given, means = ~np.isnan(shocks), mixture.means[:, origin.held] - origin.baselines
    loadings = mixture.covariances[:, origin.held][..., origin.held][..., is_given]
    surprises, matrices = (shocks - means)[:, is_given], loadings[:, is_given]
    solved = np.linalg.solve(matrices, surprises[..., None])[..., 0]
    log_densities = -(np.vecdot(surprises, solved) + np.linalg.slogdet(matrices)[1]) / 2
    expected = softmax(np.log(mixture.probabilities) + log_densities) @ (means + np.matvec(loadings, solved))
    return np.where(is_given, shocks, expected)
