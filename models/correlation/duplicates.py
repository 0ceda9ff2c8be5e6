"""Columns that are one asset: under two tickers, in other units, or as a long and a short position."""

import numpy as np

from mlesuite.base.types import Array
from mlesuite.models.correlation.target import PairwiseMoments
from mlesuite.optimize.problem import Indices

DUPLICATE, FEWEST_COMMON_ROWS = 1 - 1e-9, 20
"""Columns with this correlation, over at least so many rows, differ only by rounding. Less is a basis risk."""


@np.errstate(all="ignore")
def originals_of(moments: PairwiseMoments) -> tuple[Indices, Array]:
    """For each column itself or the one that it duplicates, and its multiple of that, which is NaN if it is empty."""
    columns = np.arange(len(moments.counts))
    is_alike = (abs(moments.correlations) > DUPLICATE) & (moments.counts >= FEWEST_COMMON_ROWS)
    is_alike[columns, columns] = True
    originals = np.where(is_alike, moments.counts.diagonal(), -1).argmax(axis=1)  # the longest history
    originals = originals[originals]
    return originals, moments.products[columns, originals] / moments.squares[originals, columns]


def completed(y: Array) -> Array:
    """The table, in which duplicates have each other's rows, so that none of an asset's history is lost."""
    if not np.isnan(y).any():
        return y
    originals, multiples = originals_of(PairwiseMoments.of(y))
    copies = np.flatnonzero(originals != np.arange(len(originals)))
    y = y.copy() if len(copies) else y
    for copy in copies:
        original = y[:, originals[copy]]
        np.copyto(original, y[:, copy] / multiples[copy], where=np.isnan(original))
    for copy in copies:
        np.copyto(y[:, copy], y[:, originals[copy]] * multiples[copy], where=np.isnan(y[:, copy]))
    return y
