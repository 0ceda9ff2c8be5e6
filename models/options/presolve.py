"""From a start to the maximum by least squares, which are reweighted under t errors."""

from collections.abc import Callable
from functools import partial
from math import isfinite

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from mlesuite.base.types import Array
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.specification import Presolved
from mlesuite.models.options import noise, quotes
from mlesuite.optimize.least_squares import Quadratic, gram, least_squares
from mlesuite.optimize.problem import Indices

NEAR_ENOUGH = 1e-3
"""Least squares hand over to the engine this near the minimum, in squared standard errors."""

ROUGHLY = 1.0  # the same, before the tails of the errors are estimated
ROUNDS = 3  # of estimating the tails and then the curve. They are all but orthogonal, so few are needed

LEAST_PIVOT = 1e-4
"""A smaller pivot of the scaled Cholesky factor shows a ridge, where the engine had better measure the curvature."""

RESOLVED = 0.1
"""A quote with less than this part of its own weight is beyond the pricer, and says nothing of the errors' tails."""

type LossFunction = Callable[[Array, float], noise.Loss]


class Presolver:
    """The engine's vector holds the curve's parameters, then `1 / noise_nu` under t errors, and last `noise`."""

    def __init__(self, likelihood: Likelihood, trust: Array) -> None:
        self.likelihood, self.grouped = likelihood, quotes.by_date(likelihood)
        self.tails = likelihood.layout.slices.get("noise_nu")
        self.count = self.tails.start if self.tails else likelihood.layout.size - 1
        self.moving = likelihood.free & (np.arange(likelihood.layout.size) < self.count)
        self.row_scale = np.sqrt(trust)
        if self.tails and (resolved := trust > RESOLVED * quotes.weights(likelihood.data)).any():
            self.rows: Indices | slice = np.flatnonzero(resolved)
        else:
            self.rows = slice(None)
        self.nobs = len(trust[self.rows])
        self._last: tuple[bytes, Array, Array] = b"", trust, trust

    @np.errstate(all="ignore")
    def __call__(self, x: Array) -> Presolved:
        free, (lower, upper) = self.likelihood.free, self.likelihood.problem.bounds(x)
        usual, least_scale = self.likelihood.first_guess(), lower[-1]

        def descend(x: Array, loss: LossFunction, tolerance: float) -> tuple[Array, Array, Quadratic]:
            quadratic = partial(self._quadratic, loss=loss, least_scale=least_scale)
            return least_squares(quadratic, x, self.moving, (lower, upper), usual, tolerance / self.nobs)

        loss: LossFunction = noise.normal_loss
        if self.tails:
            loss = partial(noise.student_loss, nu=1 / x[-2])
        if self.tails and free[-2]:
            for tolerance in [ROUGHLY] * (ROUNDS - 1):
                x, _, at = descend(x, loss, tolerance)
                if isfinite(at.squares):
                    x[-2] = 1 / noise.best_nu(self._linearised(x)[0][self.rows], least_scale, 1 / upper[-2])
                    loss = partial(noise.student_loss, nu=1 / x[-2])
        x, onward, at = descend(x, loss, NEAR_ENOUGH)
        if not isfinite(at.squares):
            return Presolved(x)
        residuals, slopes = self._linearised(x)
        if free[-1]:
            residuals = residuals - self.grouped.by_entry(slopes) @ (onward - x)[: self.count]
            onward[-1] = max(loss(residuals[self.rows], least_scale).scale, least_scale)
        onward = np.where(free, onward.clip(lower, upper), onward)
        is_regular = free[-1] and onward[-1] > least_scale
        return Presolved(onward, self._inverse_hessian_root(at, onward) if is_regular else None)

    def _linearised(self, x: Array) -> tuple[Array, Array]:
        """The weighted residuals, and the slopes of the weighted volatilities."""
        last, key = self._last, x[: self.count].tobytes()
        if last[0] != key:
            found = self.row_scale[:, None] * self.likelihood.output(x, "linearised", in_search=True)
            last = self._last = key, self.row_scale * self.likelihood.data.y - found[:, 0], found[:, 1:]
        return last[1:]

    def _quadratic(self, x: Array, loss: LossFunction, least_scale: float) -> Quadratic:
        residuals, slopes = self._linearised(x)
        if not isfinite(residuals @ residuals):
            return Quadratic(np.inf, np.zeros((self.count, self.count)), np.zeros(self.count))
        found = loss(residuals[self.rows], least_scale)
        weights, curvatures = np.zeros((2, len(residuals)))
        weights[self.rows], curvatures[self.rows] = found.weights, found.curvatures
        products = gram(self.grouped.by_entry(np.sqrt(curvatures)[:, None] * slopes))
        descent = weights * residuals @ self.grouped.by_entry(slopes)
        return Quadratic(found.mean_square, products / self.nobs, descent / self.nobs)

    def _inverse_hessian_root(self, at: Quadratic, x: Array) -> Array | None:
        """By Gauss and Newton's approximation. It spares the engine a gradient for each parameter."""
        free = self.likelihood.free
        information = np.zeros((len(free), len(free)))
        information[: self.count, : self.count] = at.products / at.squares
        information[self.count :, self.count :] = noise.information(x[-1], 1 / x[-2]) if self.tails else 2 / x[-1] ** 2
        information = self.nobs * information[free][:, free]
        sizes = np.sqrt(information.diagonal())
        factor, failed = dpotrf(information / sizes / sizes[:, None])
        if failed or not factor.diagonal().min() > LEAST_PIVOT:
            return None
        root = np.zeros((len(free), len(sizes)))
        root[free] = dtrtri(factor)[0] / sizes[:, None]
        return root
