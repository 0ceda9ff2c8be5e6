"""The recursion in numbers, for the assets that are asked about: through the data, and on its own draws.

The graph would keep a matrix for every row and factorise one for every path and period, which 500 assets do not allow.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

import mlesuite as ms
from mlesuite.base.types import TINY, Array, Point
from mlesuite.likelihood.distributions import ErrorDistribution
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.correlation.panel import panel_of
from mlesuite.models.correlation.recursion import Coefficients, CovarianceRecursion
from mlesuite.models.correlation.target import correlation, outer
from mlesuite.optimize.problem import Indices

FORGOTTEN = 1e-17  # the weight of a row that no longer moves the last digit
NO_VARIANCE = 1e-12  # an eigenvalue of a correlation matrix that is zero, to rounding


@dataclass(frozen=True, eq=False)
class State:
    """Where the recursion stands before its next row."""

    model: CovarianceRecursion
    point: Point
    q: Array
    target: Array
    mean_bad_news: Array
    signs: Array | float = 1.0
    """Minus one for the duplicate of an asset that is held short, whose bad news are its rises."""

    @property
    def coefficients(self) -> Coefficients:
        return self.model.coefficients(self.point)

    @property
    def errors(self) -> ErrorDistribution:
        return self.model.errors

    @property
    def shape(self) -> tuple[float, ...]:
        return self.errors.shape(self.point)

    def covariance(self, period: int) -> Array:
        """That of one of the next periods. Beyond the first, a correlation's news are taken to have Q for their mean.

        That is Engle and Sheppard's (2001) approximation. Falls are taken to make half of any excess over the target.
        """
        a, b, g = self.coefficients
        q = self.target + (a + b + (g or 0) / 2) ** (period - 1) * (self.q - self.target)
        return correlation(q) if self.model.is_correlation else q

    def paths(self, innovations: Array, exposures: Array, rng: np.random.Generator) -> Array:
        """By path, period and asset. The `innovations` are those of a portfolio with these `exposures`.

        A path's Q is a part that all share plus the products of its own news, so it is drawn as a sum of the two.
        """
        (a, b, g), (count, horizon), size = self.coefficients, innovations.shape, len(self.q)
        (basis, of_intercept), found = self._common_basis, np.empty((count, horizon, size))
        variances, news = 1 - of_intercept, np.empty((0, count, size))
        for period, innovation in enumerate(innovations.T):
            root = basis * np.sqrt(variances)
            draw = rng.standard_normal((count, root.shape[1])) @ root.T
            draw += np.einsum("kp,kpi->pi", rng.standard_normal(news.shape[:2]), news)
            scales: Array = np.ones((1, 1))
            if self.model.is_correlation:
                scales = np.sqrt(np.vecdot(root, root) + np.einsum("kpi,kpi->pi", news, news))

            # The draw's part along the portfolio gives way to the innovation.
            weights = exposures / scales
            along = weights @ root @ root.T + np.einsum("kp,kpi->pi", np.vecdot(news, weights), news)
            volatility = np.sqrt(np.vecdot(along, weights).clip(TINY))[:, None]
            along /= volatility
            draw -= along * np.vecdot(draw, weights)[:, None] / volatility
            y = found[:, period] = (along * innovation[:, None] + draw * self._mixing(innovation, rng)) / scales

            variances = of_intercept + b * variances
            latest = [np.sqrt(a) * y, *([np.sqrt(g) * _falls(y, self.signs)] if g else [])]
            news = np.concatenate([np.sqrt(b) * news, latest])
            if len(news) > 2 * size + 10:  # fewer vectors have the same products
                news = np.linalg.qr(news.swapaxes(0, 1), mode="r").swapaxes(0, 1)
        return found

    def draw(self, count: int, horizon: int, rng: np.random.Generator) -> Array:
        """Paths that no one portfolio drives."""
        return self.paths(self.errors.draw(rng, (count, horizon), *self.shape), np.eye(len(self.q))[0], rng)

    def _mixing(self, innovation: Array, rng: np.random.Generator) -> Array | float:
        """The scale of a t's other directions, given its value in one."""
        if not self.shape:
            return 1.0
        (nu,) = self.shape
        return np.sqrt((nu - 2 + innovation**2) / rng.chisquare(nu + 1, len(innovation)))[:, None]

    @cached_property
    def _common_basis(self) -> tuple[Array, Array]:
        """Directions in which Q and the intercept are both diagonal and sum to one, and the intercept's share."""
        intercept = self.coefficients.intercept(self.target, self.mean_bad_news)
        scales = np.sqrt((self.q + intercept).diagonal())[:, None]
        values, vectors = np.linalg.eigh(correlation(self.q + intercept))
        vectors, lengths = vectors[:, values > NO_VARIANCE], np.sqrt(values[values > NO_VARIANCE])
        whitener = vectors / lengths / scales
        shares, rotation = np.linalg.eigh(whitener.T @ intercept @ whitener)
        return scales * vectors * lengths @ rotation, shares.clip(0, 1)


class Recursion:
    """The recursion of some `columns` of the data. It needs no others, and a duplicate follows its original."""

    def __init__(self, model: CovarianceRecursion, point: Point, data: ms.Data, columns: Indices) -> None:
        panel = panel_of(data)
        originals, multiples = panel.originals[columns], panel.multiples[columns]
        self.y, self.seen = panel.y[:, originals] * multiples, panel.seen[:, originals]
        self._panel, self._originals, self._multiples = panel, originals, multiples
        self._falls = _falls(self.y, np.sign(multiples))
        target, mean_bad_news = (
            panel.target[np.ix_(originals, originals)] * outer(multiples),
            self._falls.T @ self._falls / len(self.y),
        )
        self.first = State(model, point, target, target, mean_bad_news, np.sign(multiples))
        self._intercept = self.first.coefficients.intercept(target, mean_bad_news)

    @classmethod
    def of(cls, likelihood: Likelihood, x: Array, columns: Indices) -> Recursion:
        assert isinstance(likelihood.model, CovarianceRecursion)
        return cls(likelihood.model, likelihood.layout.unpack(x), likelihood.data, columns)

    def _gaps(self, first_row: int = 0) -> Iterator[tuple[list[int], tuple, Array]]:
        """As the panel's, with the cells of this Q in place of the columns."""
        for rows, missing, covariance in self._panel.gaps(first_row):
            if len(ours := np.flatnonzero(~self.seen[rows[0]])):
                places = missing.searchsorted(self._originals[ours])
                yield rows, np.ix_(ours, ours), covariance[np.ix_(places, places)] * outer(self._multiples[ours])

    def through_time(self) -> Iterator[Array]:
        """Q before each row."""
        q, coefficients = self.first.q, self.first.coefficients
        gaps = {row: (cells, covariance) for rows, cells, covariance in self._gaps() for row in rows}
        for row, (y, falls) in enumerate(zip(self.y, self._falls)):
            yield q
            news = outer(y)
            if row in gaps:
                news[gaps[row][0]] += gaps[row][1]
            q = coefficients.step(q, self._intercept, news, None if coefficients.g is None else outer(falls))

    @cached_property
    def last(self) -> State:
        """After all the rows. The recursion is linear, so that is one step on their discounted sums."""
        first = self.first
        weights = first.coefficients.b ** np.arange(len(self.y))[::-1]
        news, bad_news = (rows.T * weights @ rows for rows in (self.y, self._falls))
        for rows, cells, covariance in self._gaps(int(np.argmax(weights > FORGOTTEN))):
            news[cells] += weights[rows].sum() * covariance
        q = first.coefficients.step(weights[0] * first.q, weights.sum() * self._intercept, news, bad_news)
        return replace(first, q=q)


def _falls(y: Array, signs: Array | float) -> Array:
    return signs * (signs * y).clip(max=0)
