"""A table of returns as a covariance recursion takes it: without gaps or duplicates, and with a long-run target."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

import mlesuite as ms
from mlesuite.base.types import Array, Mask
from mlesuite.models.correlation.halts import traded
from mlesuite.optimize.problem import Indices

DUPLICATE, FEWEST_COMMON_ROWS = 0.9999, 20
"""Columns with this correlation, over at least so many rows, are one asset."""

ROWS_PER_ASSET = 10
"""With fewer common rows, a sample correlation is shrunk towards the average one."""

LEAST_EIGENVALUE = 1e-8
FEWEST_PAIRS = 200  # in a composite likelihood, beyond which more hardly improve the estimates

_PANELS: WeakKeyDictionary[ms.Data, Panel] = WeakKeyDictionary()


class Panel(NamedTuple):
    """A column that is empty or a duplicate is never `seen`, and has no covariances."""

    y: Array
    """A missing value is its expectation under the target, given the rest of its row."""

    seen: Mask
    unexplained: Array
    """The variance that such an expectation leaves out. It is zero where a value is seen."""

    target: Array
    """The long-run matrix of second moments."""

    adjustment: Array
    """What the target adds to the plain means of products, by shrinkage and by being made positive definite."""

    originals: Indices
    """For each column itself, or the one that it duplicates."""

    multiples: Array
    """Each column over its original. It is NaN for an empty one."""

    is_shrunk: bool

    @property
    def modelled(self) -> Indices:
        """The columns that are not empty."""
        return np.flatnonzero(np.isfinite(self.multiples))

    def pairs(self) -> Indices:
        """Those of a composite likelihood: neighbours in order of length of history and of average correlation.

        So they overlap, and do not depend on the order of the columns. Every asset is in one at least.
        """
        counts = self.seen.sum(axis=0)
        order = np.lexsort((correlation(self.target).sum(axis=1), counts))[np.count_nonzero(counts == 0) :]
        disjoint = np.unique(np.r_[0 : len(order) - 1 : 2, len(order) - 2])
        if len(disjoint) >= FEWEST_PAIRS:
            return np.array([order[disjoint], order[disjoint + 1]])
        gaps = range(1, min(len(order), 1 + -(-FEWEST_PAIRS // len(order))))
        return np.hstack([[order[:-gap], order[gap:]] for gap in gaps])


def panel_of(data: ms.Data) -> Panel:
    """It is kept for as long as the data are."""
    if data not in _PANELS:
        _PANELS[data] = _panel(traded(data.y))
    return _PANELS[data]


def outer(values: Array) -> Array:
    return values[:, None] * values


def correlation(covariance: Array) -> Array:
    scales = np.sqrt(covariance.diagonal())
    return covariance / outer(scales)


@np.errstate(all="ignore")
def _panel(given: Array) -> Panel:
    seen = ~np.isnan(given)
    y, is_complete = np.where(seen, given, 0.0), seen.all()
    products = y.T @ y
    # By pair: their common rows, and the first one's sum of squares on those.
    counts = np.full(products.shape, float(len(y))) if is_complete else seen.T @ seen.astype(float)
    squares = products.diagonal()[:, None] if is_complete else (y**2).T @ seen.astype(float)
    correlations = np.nan_to_num(products / np.sqrt(squares * squares.T))

    is_alike = (abs(correlations) > DUPLICATE) & (counts >= FEWEST_COMMON_ROWS) | np.eye(len(products), dtype=bool)
    originals = np.where(is_alike, counts.diagonal(), -1).argmax(axis=1)  # the longest history stands for the others
    originals, columns = originals[originals], np.arange(len(products))
    multiples = products[columns, originals] / np.broadcast_to(squares, products.shape)[originals, columns]
    is_kept = (originals == columns) & (products.diagonal() > 0)

    kept, target = np.ix_(is_kept, is_kept), np.eye(len(products))
    scales = np.sqrt(products.diagonal() / counts.diagonal())[is_kept]
    sample = correlations[kept]
    shrunk = _shrunk(sample, counts[kept])
    target[kept] = _positive_definite(shrunk) * outer(scales)
    adjustment = target - products / counts.clip(1) * np.outer(is_kept, is_kept)
    seen, y = seen & is_kept, y * is_kept
    return Panel(*_imputed(y, seen, target), target, adjustment, originals, multiples, shrunk is not sample)


def _shrunk(correlations: Array, counts: Array) -> Array:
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


def _positive_definite(correlations: Array) -> Array:
    """Pairs measured on different rows may contradict each other. No eigenvalue is trusted below that error."""
    try:
        np.linalg.cholesky(correlations - LEAST_EIGENVALUE * np.eye(len(correlations)))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(correlations)
        return correlation(vectors * values.clip(max(-values[0], LEAST_EIGENVALUE)) @ vectors.T)
    return correlations


def _imputed(y: Array, seen: Mask, target: Array) -> tuple[Array, Mask, Array]:
    """`y` has zeros for the values that it lacks."""
    unexplained = np.zeros(y.shape)
    if seen.all():
        return y, seen, unexplained
    precision = np.linalg.inv(target)
    pulls = y @ precision
    by_pattern: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(~seen.all(axis=1)):
        by_pattern.setdefault(seen[row].tobytes(), []).append(int(row))
    for rows in by_pattern.values():
        missing = ~seen[rows[0]]
        cells, conditional = np.ix_(rows, missing), np.linalg.inv(precision[np.ix_(missing, missing)])
        y[cells], unexplained[cells] = -pulls[cells] @ conditional, conditional.diagonal()
    return y, seen, unexplained
