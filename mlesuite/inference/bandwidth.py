"""Whether scores are autocorrelated, and how many lags a HAC covariance then needs."""

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import ndtri

from mlesuite.base.types import Array

FALSE_ALARMS = 0.01
"""The size of the test for autocorrelation, over all the columns together."""

MATERIAL = 1.5
"""The ratio of long-run variance to variance, or its inverse, at which a standard error is off by a fifth."""

LONGEST = 0.25
"""The most lags, as a fraction of the rows. Scores sum to zero, so longer windows only shrink the estimate."""


def default_lags(nobs: float) -> int:
    """Newey and West's rule of thumb for Bartlett weights, which suits weak autocorrelation."""
    return int(4 * (nobs / 100) ** (2 / 9))


def bartlett_past(series: Array, lags: int) -> Array:
    """For each row, the sum of the `lags` rows before it under Bartlett's weights."""
    from scipy.ndimage import convolve1d

    weights = np.r_[np.zeros(lags + 1), bartlett_weights(lags)]
    return convolve1d(series, weights, axis=0, mode="constant")


def bartlett_sums(series: Array, lags: int) -> Array:
    """Scaled moving sums, whose products add up to the long-run covariance under Bartlett's weights."""
    totals = np.pad(series, [(lags + 1, lags), (0, 0)]).cumsum(axis=0)
    return (totals[lags + 1 :] - totals[: -lags - 1]) / np.sqrt(lags + 1)


@np.errstate(all="ignore")
def lags_needed(scores: Array) -> int:
    """The lags that suit the most persistent column. Zero if none is autocorrelated.

    The test is of the products of each score with its past, which have a mean of zero if scores are
    martingale differences. They are scaled by their own size, so it allows for changing variance.
    """
    rows, columns = scores.shape
    scores, fewest = scores - scores.mean(axis=0), default_lags(rows)
    products = scores * bartlett_past(scores, fewest)
    significant = abs(products.sum(axis=0)) > -ndtri(FALSE_ALARMS / 2 / columns) * np.linalg.norm(products, axis=0)
    ratios = 1 + 2 * products.sum(axis=0) / (scores * scores).sum(axis=0)
    autocorrelated = significant & ((ratios > MATERIAL) | (ratios < 1 / MATERIAL))
    if not autocorrelated.any():
        return 0
    return max(fewest, int(min(_optimal_lags(scores[:, autocorrelated]).max(), LONGEST * rows)))


def _optimal_lags(scores: Array) -> Array:
    """Andrews's (1991) bandwidth of each column, from its autocovariances up to the first that is not positive."""
    rows = len(scores)
    length = next_fast_len(2 * rows, real=True)
    autocovariances = irfft(abs(rfft(scores, length, axis=0)) ** 2, length, axis=0)[:rows]
    autocovariances *= np.logical_and.accumulate(autocovariances > 0)
    mean_lag = 2 * np.arange(rows) @ autocovariances / (2 * autocovariances.sum(axis=0) - autocovariances[0])
    return (1.5 * mean_lag**2 * rows) ** (1 / 3)


def bartlett_weights(lags: int) -> Array:
    """The weights of lags 1 to `lags`, which keep a long-run variance positive (Newey and West, 1987)."""
    return 1 - np.arange(1, lags + 1) / (lags + 1)
