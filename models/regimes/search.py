"""Points for the search among regimes: first guesses, and the M step of EM."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from mlesuite.base.types import Array, Point
from mlesuite.models.regimes.filter import stationary


def sorted_guess(y: Array, shares: Array, window: int, by_level: bool) -> Point:
    """Rank the rows by their level or their size over a window, and give each regime its share of them."""
    k = len(shares)
    local = uniform_filter1d(y if by_level else abs(y - y.mean()), window)
    regimes = np.empty(len(y), int)
    regimes[local.argsort()] = shares.cumsum()[:-1].searchsorted((np.arange(len(y)) + 0.5) / len(y))
    # Each regime also gets one row that is typical of the whole sample, so none is empty or collapsed.
    rows = np.bincount(regimes, minlength=k) + 1
    mu = (np.bincount(regimes, y, k) + y.mean()) / rows
    squares = np.bincount(regimes, (y - mu[regimes]) ** 2, k) + y.var()
    moves = np.bincount(k * regimes[:-1] + regimes[1:], minlength=k * k).reshape(k, k) + 1
    return {"mu": mu, "sigma": np.sqrt(squares / rows), "p": moves / moves.sum(axis=1, keepdims=True)}


def weighted_least_squares(X: Array, y: Array, weights: Array) -> Array:
    """Over rows and histories, the leading axes of `weights`. Missing if there is no single answer."""
    X = np.broadcast_to(X, (*weights.shape, X.shape[-1])).reshape(weights.size, -1)
    weighted = X.T * weights.ravel()
    try:
        return np.linalg.solve(weighted @ X, weighted @ np.broadcast_to(y, weights.shape).ravel())
    except np.linalg.LinAlgError:
        return np.full(X.shape[1], np.nan)


def better_transitions(p: Array, counts: Array, first: Array) -> Array:
    """Transition probabilities that raise the expected log-likelihood of the chain's path.

    The textbook's shares of `counts` forget that the `first` regime is drawn from the stationary distribution,
    which moves with `p`. They can lower the likelihood, and they settle beside its maximum. So the slope
    of that term is added to the counts, and the step is halved until it is an improvement.
    """

    def expected(p: Array) -> float:
        return counts[counts > 0] @ np.log(p[counts > 0]) + first[first > 0] @ np.log(stationary(p)[first > 0])

    try:
        shares, before = stationary(p), expected(p)
        pull = np.linalg.solve(np.eye(len(p)) - p + shares, first / shares)
        target = np.maximum(counts + shares[:, None] * p * (pull - (p @ pull)[:, None]), counts / 10)
        step = target / target.sum(axis=1, keepdims=True) - p
        return next((p + length * step for length in 0.5 ** np.arange(8) if expected(p + length * step) >= before), p)
    except np.linalg.LinAlgError:
        return p
