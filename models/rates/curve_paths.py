"""Paths of whole curves, from a Gaussian state that is not the filter's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlesuite.base.types import Array
from mlesuite.models.state_space.forecasts import KalmanForecaster, Projection

LEAST_EIGENVALUE = 1e-14  # of the largest. Less is rounding


@dataclass(frozen=True, eq=False)
class CurveForecaster(KalmanForecaster):
    """Yields that are linear in a Gaussian state, with no further noise."""

    curve: Projection

    @property
    def projection(self) -> Projection:
        return self.curve

    def standardised_residuals(self) -> Array:
        """The filter's residuals cannot drive these paths."""
        raise NotImplementedError

    def innovations_of(self, shocks: Array) -> Array:
        return shocks

    def paths(self, count: int, rng: np.random.Generator) -> Array:
        return self._paths(count, rng, None)

    def driven_by(self, innovations: Array, rng: np.random.Generator) -> Array:
        """The state's shocks are the portfolio's innovations along its direction, and normal across it."""
        return self._paths(len(innovations), rng, innovations)

    def _paths(self, count: int, rng: np.random.Generator, innovations: Array | None) -> Array:
        system, state = self.curve, self.curve.mean
        curves = np.empty((count, *self.origin.ahead.y.shape))
        for period in range(self.origin.horizon):
            root = self._shock_roots[min(period, 1)]
            shocks = rng.standard_normal((count, root.shape[1]))
            if innovations is not None:
                direction = self._weights @ system.design @ root
                direction /= np.linalg.norm(direction)
                shocks += np.outer(innovations[:, period] - shocks @ direction, direction)
            state = system.state_intercept + state @ system.transition.T + shocks @ root.T
            curves[:, period] = system.obs_intercept + state @ system.design.T
        return curves

    @cached_property
    def _shock_roots(self) -> tuple[Array, Array]:
        """Those of the first period, which include what is unknown of the state now, and of any later one."""
        return _root(self._state_moments[1][0]), _root(self.curve.state_cov)


def _root(cov: Array) -> Array:
    """A factor of a covariance matrix, without the directions in which it is mere rounding."""
    values, vectors = np.linalg.eigh(cov)
    return (vectors * np.sqrt(values.clip(0)))[:, values > LEAST_EIGENVALUE * values[-1]]
