"""Points for the search among regimes: first guesses, and the M step of EM."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from mlesuite.base.types import Array, Mask
from mlesuite.models.regimes.components import Components
from mlesuite.models.regimes.filter import stationary


def sorted_regimes(signal: Array, shares: Array, window: int) -> np.ndarray:
    """Rank the rows by a signal's mean over a window, and give each regime its share of them."""
    regimes, ranks = np.empty(len(signal), int), (np.arange(len(signal)) + 0.5) / len(signal)
    regimes[uniform_filter1d(signal, window).argsort()] = shares.cumsum()[:-1].searchsorted(ranks)
    return regimes


def guess_given(regimes: np.ndarray, k: int, y: Array, design: Array) -> tuple[Components, Array]:
    """Least squares within each regime, and the transition probabilities.

    Each regime also gets one row that is typical of the whole sample, so none is empty or collapsed.
    """
    coefficients, covariances = [], []
    errors = y - design @ least_squares(design, y)
    for member in regimes == np.arange(k)[:, None]:
        roots = np.sqrt(member + 1 / len(y))[:, None]
        coefficients.append(least_squares(roots * design, roots * y).T)
        own = y[member] - design[member] @ coefficients[-1].T
        covariances.append((own.T @ own + errors.T @ errors / len(y)) / (len(own) + 1))
    moves = np.bincount(k * regimes[:-1] + regimes[1:], minlength=k * k).reshape(k, k) + 1
    return Components(np.array(coefficients), np.array(covariances)), moves / moves.sum(axis=1, keepdims=True)


def least_squares(X: Array, y: Array) -> Array:
    """In any units of the columns."""
    sizes = np.linalg.norm(X, axis=0).clip(np.finfo(float).tiny)
    return (np.linalg.lstsq(X / sizes, y)[0].T / sizes).T


def better_coefficients(
    coefficients: Array, is_free: Mask, designs: Array, y: Array, probabilities: Array, precisions: Array
) -> Array:
    """Generalised least squares for the free columns of a matrix by series and regressor.

    `designs` is by history, row and regressor, `probabilities` by history and row, and `precisions` by history.
    """
    weighted = (designs * probabilities[..., None]).mT
    gradient = (precisions @ (weighted @ y - weighted @ designs @ coefficients.T).mT).sum(axis=0)
    information = np.einsum("hab,hij->aibj", precisions, (weighted @ designs)[:, is_free][..., is_free])
    gradient, better = gradient[:, is_free], coefficients.copy()
    better[:, is_free] += _solved(information.reshape(gradient.size, gradient.size), gradient.ravel()).reshape(
        gradient.shape
    )
    return better


def better_autoregression(deviations: Array, probabilities: Array, precisions: Array) -> Array:
    """Generalised least squares of `deviations`, by history, row, lag and series, on their lags."""
    weighted = deviations @ precisions[:, None] * probabilities[..., None, None]
    products = np.tensordot(weighted, deviations, ([0, 1, 3], [0, 1, 3]))
    return _solved(products[1:, 1:], products[1:, 0])


def _solved(matrix: Array, vector: Array) -> Array:
    """Missing if there is no single answer."""
    try:
        return np.linalg.solve(matrix, vector)
    except np.linalg.LinAlgError:
        return np.full(len(vector), np.nan)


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
