"""A table of returns as a covariance recursion takes it: without gaps or duplicates, and with a long-run target."""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

import mlesuite as ms
from mlesuite.base.types import Array, Mask
from mlesuite.models.correlation.duplicates import completed, originals_of
from mlesuite.models.correlation.halts import traded
from mlesuite.models.correlation.target import PairwiseMoments, correlation, outer, positive_definite, shrunk
from mlesuite.optimize.problem import Indices

NUGGET = 1e-13  # of each variance: it keeps Q invertible through a long stretch in which two assets were one
FEWEST_PAIRS = 200  # in a composite likelihood, beyond which more hardly improve the estimates

_PANELS: WeakKeyDictionary[ms.Data, Panel] = WeakKeyDictionary()


class Panel(NamedTuple):
    """A column that is empty or a duplicate is never `seen`, and has no covariances."""

    y: Array
    """A missing value is its expectation under the target, given the rest of its row."""

    seen: Mask
    target: Array
    """The long-run matrix of second moments."""

    precision: Array
    """Its inverse, if any value is missing."""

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

    def gaps(self, first_row: int = 0) -> Iterator[tuple[list[int], Indices, Array]]:
        """For each pattern of missing values: its rows, its columns, and their covariance given the others.

        That is what the products of their expectations leave out.
        """
        by_pattern: dict[bytes, list[int]] = {}
        for row in first_row + np.flatnonzero(~self.seen[first_row:].all(axis=1)):
            by_pattern.setdefault(self.seen[row].tobytes(), []).append(int(row))
        for rows in by_pattern.values():
            missing = np.flatnonzero(~self.seen[rows[0]])
            yield rows, missing, np.linalg.inv(self.precision[np.ix_(missing, missing)])

    def unexplained(self, first: Indices, second: Indices) -> Array:
        """Those covariances for some pairs of columns, by row and pair. Where either is seen, only the nugget."""
        found, place = np.zeros((len(self.y), len(first))), np.zeros(len(self.target), int)
        for rows, missing, covariance in self.gaps():
            place[missing] = range(len(missing))
            pairs = np.flatnonzero(~self.seen[rows[0], first] & ~self.seen[rows[0], second])
            found[np.ix_(rows, pairs)] = covariance[place[first[pairs]], place[second[pairs]]]
        return found + NUGGET * self.target[first, second] * (first == second)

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
        _PANELS[data] = _panel(usable(data.y))
    return _PANELS[data]


def usable(y: Array) -> Array:
    """The returns without halts, and with duplicates completed by each other."""
    return completed(traded(y))


@np.errstate(all="ignore")
def _panel(table: Array) -> Panel:
    moments = PairwiseMoments.of(table)
    (originals, multiples), (counts, products, _) = originals_of(moments), moments
    is_kept = (originals == np.arange(len(originals))) & (products.diagonal() > 0)

    kept, target = np.ix_(is_kept, is_kept), np.eye(len(products))
    sample, scales = moments.correlations[kept], np.sqrt(products.diagonal() / counts.diagonal())[is_kept]
    correlations = shrunk(sample, counts[kept])
    target[kept] = positive_definite(correlations) * outer(scales)
    adjustment = target - products / counts.clip(1) * outer(is_kept)

    seen = ~np.isnan(table) & is_kept
    y = np.where(seen, table, 0.0)
    precision = np.linalg.inv(target) if not seen.all() else np.zeros(0)
    panel = Panel(y, seen, target, precision, adjustment, originals, multiples, correlations is not sample)
    for rows, missing, covariance in panel.gaps():
        y[np.ix_(rows, missing)] = -y[rows] @ precision[:, missing] @ covariance
    return panel
