"""The moments of many assets, and their best weights, where the parameters are uncertain."""

import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd

import mlesuite as ms
from mlesuite.base.types import Array
from mlesuite.forecast.draws import summary


def predictive_moments(draws: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The mean and the covariance of the next row, by the law of total covariance, from those under each draw."""
    means, total = [], np.zeros(())
    for mean, covariance in draws:
        means.append(mean)
        total = total + covariance
    return np.mean(means, axis=0), total / len(means) + np.cov(means, rowvar=False, ddof=0)


def weight_bands(holdings: Array, level: float, assets: pd.Index) -> pd.DataFrame:
    """`se`, `lower` and `upper` of each draw's own best weights, from its holdings before they are made to sum to one.

    A draw whose holdings sum to nothing or less has no best weights, and counts as beyond both ends.
    """
    totals = holdings.sum(axis=1, keepdims=True)
    low, high = (summary(np.where(totals > 0, holdings / totals, end), level, assets) for end in (-np.inf, np.inf))
    table = pd.DataFrame({"se": np.maximum(low["se"], high["se"]), "lower": low["lower"], "upper": high["upper"]})
    if np.isinf(table["upper"]).any():
        warnings.warn(
            f"The tangency weights have no limits: under {np.mean(totals <= 0):.0%} of the draws the minimum-variance "
            'portfolio earns no more than `risk_free`. Use more rows, a prior on `mu`, or kind="min_variance".',
            ms.FitWarning,
            stacklevel=4,
        )
    return table
