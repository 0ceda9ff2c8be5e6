"""The long-run correlations of a book: by pair on their common rows, shrunk where those are few."""

from typing import NamedTuple

import numpy as np

import mlesuite as ms
from mlesuite.base.types import Array

ROWS_PER_ASSET = 10
"""With fewer common rows, a sample correlation is shrunk towards the average one."""

LEAST_EIGENVALUE = 1e-10


def outer(values: Array) -> Array:
    return values[:, None] * values


def correlation(covariance: Array) -> Array:
    return covariance / outer(np.sqrt(covariance.diagonal()))


class PairwiseMoments(NamedTuple):
    """By pair of columns, over their common rows: the count, the sum of products, and the first's sum of squares."""

    counts: Array
    products: Array
    squares: Array

    @classmethod
    def of(cls, table: Array) -> PairwiseMoments:
        seen = ~np.isnan(table)
        y = np.where(seen, table, 0.0)
        products = y.T @ y
        if seen.all():
            return cls(
                np.full(products.shape, float(len(y))), products, products.diagonal()[:, None].repeat(len(products), 1)
            )
        return cls(seen.T @ seen.astype(float), products, (y**2).T @ seen.astype(float))

    @property
    @np.errstate(all="ignore")
    def correlations(self) -> Array:
        """Zero where there are no common rows."""
        return np.nan_to_num(self.products / np.sqrt(self.squares * self.squares.T))


def shrunk(correlations: Array, counts: Array) -> Array:
    """Towards their average, by the share of their spread that is sampling error (Ledoit and Wolf, 2004).

    Shrinking towards zero would understate the risk of a long book.
    """
    is_pair = ~np.eye(len(counts), dtype=bool)
    is_noisy = is_pair & (counts < ROWS_PER_ASSET * len(counts))
    if not is_noisy.any():
        return correlations
    if not counts[is_pair].any():
        raise ms.DataError("No two assets have a date in common, so there is no correlation to estimate.")
    average = np.average(correlations[is_pair], weights=counts[is_pair])
    noise = (1 - average**2) ** 2 / counts
    excess = ((correlations - average) ** 2 - noise)[is_pair & (counts > 0)]
    signal = max(np.average(excess, weights=counts[is_pair & (counts > 0)]), 0)
    return np.where(
        is_noisy, average + (correlations - average) * np.nan_to_num(signal / (signal + noise)), correlations
    )


def positive_definite(correlations: Array) -> Array:
    """Pairs measured on different rows may contradict each other. No eigenvalue is trusted below that error."""
    try:
        np.linalg.cholesky(correlations - LEAST_EIGENVALUE * np.eye(len(correlations)))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(correlations)
        return correlation(vectors * values.clip(max(-values[0], LEAST_EIGENVALUE)) @ vectors.T)
    return correlations
