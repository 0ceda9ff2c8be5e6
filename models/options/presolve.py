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
NU_ROUNDS = 2  # of estimating the curve and then the tails. They are all but orthogonal, so few are needed

RECIPROCAL_NU, NOISE = -2, -1  # positions in the engine's vector

LEAST_PIVOT = 1e-4
"""A smaller pivot of the scaled Cholesky factor shows a ridge, where the engine had better measure the curvature."""

RESOLVED = 0.1
"""A quote with less than this part of its own weight is beyond the pricer, and says nothing of the errors' tails."""

type LossFunction = Callable[[Array, float], noise.Loss]


class Presolver:
    """The engine's vector holds the curve's parameters, then `1 / noise_nu` under t errors, and last `noise`."""

    def __init__(self, likelihood: Likelihood, weights: Array) -> None:
        self.likelihood, self.grouped = likelihood, quotes.by_date(likelihood)
        self.has_t_errors = "noise_nu" in likelihood.layout.slices
        self.curve_size = likelihood.layout.size - (2 if self.has_t_errors else 1)
        self.moving = likelihood.free & (np.arange(likelihood.layout.size) < self.curve_size)
        self.row_scale = np.sqrt(weights)
        if self.has_t_errors and (resolved := weights > RESOLVED * quotes.weights(likelihood.data)).any():
            self.rows: Indices | slice = np.flatnonzero(resolved)
        else:
            self.rows = slice(None)
        self.nobs = len(weights[self.rows])
        self._last: tuple[bytes, Array, Array] = b"", np.empty(0), np.empty(0)

    @np.errstate(all="ignore")
    def __call__(self, x: Array) -> Presolved:
        free, (lower, upper) = self.likelihood.free, self.likelihood.problem.bounds(x)
        usual, least_scale = self.likelihood.first_guess(), lower[NOISE]

        def descend(x: Array, loss: LossFunction, tolerance: float) -> tuple[Array, Array, Quadratic]:
            quadratic = partial(self._quadratic, loss=loss, least_scale=least_scale)
            return least_squares(quadratic, x, self.moving, (lower, upper), usual, tolerance / self.nobs)

        loss: LossFunction = noise.normal_loss
        if self.has_t_errors:
            loss = partial(noise.student_loss, nu=1 / x[RECIPROCAL_NU])
        if self.has_t_errors and free[RECIPROCAL_NU]:
            for _ in range(NU_ROUNDS):
                x, _, at = descend(x, loss, ROUGHLY)
                if isfinite(at.squares):
                    residuals, least_nu = self._linearised(x)[0][self.rows], 1 / upper[RECIPROCAL_NU]
                    x[RECIPROCAL_NU] = 1 / noise.best_nu(residuals, least_scale, least_nu)
                    loss = partial(noise.student_loss, nu=1 / x[RECIPROCAL_NU])
        x, onward, at = descend(x, loss, NEAR_ENOUGH)
        if not isfinite(at.squares):
            return Presolved(x)
        residuals, slopes = self._linearised(x)
        if free[NOISE]:
            residuals = residuals - self.grouped.by_entry(slopes) @ (onward - x)[: self.curve_size]
            onward[NOISE] = max(loss(residuals[self.rows], least_scale).scale, least_scale)
        onward = np.where(free, onward.clip(lower, upper), onward)
        is_regular = free[NOISE] and onward[NOISE] > least_scale
        return Presolved(onward, self._inverse_hessian_root(at, onward) if is_regular else None)

    def _linearised(self, x: Array) -> tuple[Array, Array]:
        """The weighted residuals, and the slopes of the weighted volatilities."""
        last, key = self._last, x[: self.curve_size].tobytes()
        if last[0] != key:
            found = self.row_scale[:, None] * self.likelihood.output(x, "linearised", in_search=True)
            last = self._last = key, self.row_scale * self.likelihood.data.y - found[:, 0], found[:, 1:]
        return last[1:]

    def _quadratic(self, x: Array, loss: LossFunction, least_scale: float) -> Quadratic:
        residuals, slopes = self._linearised(x)
        if not isfinite(residuals @ residuals):
            return Quadratic(np.inf, np.zeros((self.curve_size, self.curve_size)), np.zeros(self.curve_size))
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
        information[: self.curve_size, : self.curve_size] = at.products / at.squares
        of_noise = noise.information(x[NOISE], 1 / x[RECIPROCAL_NU]) if self.has_t_errors else 2 / x[NOISE] ** 2
        information[self.curve_size :, self.curve_size :] = of_noise
        information = self.nobs * information[free][:, free]
        sizes = np.sqrt(information.diagonal())
        factor, failed = dpotrf(information / sizes / sizes[:, None])
        if failed or not factor.diagonal().min() > LEAST_PIVOT:
            return None
        root = np.zeros((len(free), len(sizes)))
        root[free] = dtrtri(factor)[0] / sizes[:, None]
        return root
