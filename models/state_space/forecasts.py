"""The exact moments and tails of a linear Gaussian model. Its paths come from the process."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlesuite.base.types import Array, Mask
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.forecast.mixture import Mixture
from mlesuite.forecast.predictive import Allocation, Elliptical
from mlesuite.likelihood.distributions import NormalErrors
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.state_space.kalman import MATRICES, STATE_EQUATION


@dataclass(frozen=True)
class Projection:
    """A `System` in numbers, with the mean and the covariance of its state now.

    The first three have a row for each period ahead, or else are the same in all.
    """

    design: Array
    obs_intercept: Array
    obs_cov: Array
    state_intercept: Array
    transition: Array
    state_cov: Array
    state_cov_slope: Array
    mean: Array
    cov: Array

    def state_moments(self, steps: int) -> tuple[Array, Array]:
        """The state's mean and covariance after each step."""
        T, means, covs = self.transition, [self.mean], [self.cov]
        for _ in range(steps):
            covs.append(T @ covs[-1] @ T.T + self.state_cov + np.diag(self.state_cov_slope * means[-1].clip(0)))
            means.append(self.state_intercept + T @ means[-1])
        return np.array(means[1:]), np.array(covs[1:])

    def next_state(self, state: Array, rng: np.random.Generator) -> Array:
        """A draw, for one state or for a row of each."""
        return self.state_intercept + state @ self.transition.T + rng.standard_normal(state.shape) @ self._shock_root.T

    @cached_property
    def _shock_root(self) -> Array:
        values, vectors = np.linalg.eigh(self.state_cov)
        return vectors * np.sqrt(values.clip(0))


class KalmanForecaster(Forecaster):
    @cached_property
    def projection(self) -> Projection:
        now = len(self.origin.past.data) - 1
        *matrices, means, covs = self.origin.extended.output(self.x, *MATRICES, "a", "P")
        system = dict(zip(MATRICES, matrices))
        for name, matrix in system.items():
            constant_ndim = 2 if name in ("design", "transition", "state_cov") else 1
            if matrix.ndim > constant_ndim:  # time is its first axis
                system[name] = matrix[now] if name in STATE_EQUATION else matrix[now + 1 :]
        return Projection(**system, mean=means[now], cov=covs[now])

    @cached_property
    def portfolio(self) -> tuple[Array, Array, Array]:
        """Its loadings on the state, its intercept and the variance of its noise, in each period."""
        return self._portfolio_of(self._weights)

    def _portfolio_of(self, weights: Array) -> tuple[Array, Array, Array]:
        system, horizon = self.projection, self.origin.horizon
        loadings = np.broadcast_to(weights @ system.design, (horizon, len(system.mean)))
        return loadings, np.full(horizon, system.obs_intercept @ weights), np.full(horizon, system.obs_cov @ weights**2)

    @cached_property
    def _state_moments(self) -> tuple[Array, Array]:
        return self.projection.state_moments(self.origin.horizon)

    def moments(self) -> tuple[Array, Array]:
        return self._moments(*self.portfolio)

    def moments_of(self, weights: Array) -> Array:
        return np.stack([self._moments(*self._portfolio_of(each)) for each in weights], axis=1)

    def _moments(self, loadings: Array, intercepts: Array, noises: Array) -> tuple[Array, Array]:
        means, covs = self._state_moments
        return intercepts + np.vecdot(loadings, means), noises + np.einsum("ti,tij,tj->t", loadings, covs, loadings)

    def next_outcome(self) -> Mixture | None:
        """A subclass whose outcome is not normal does not follow the shocks either."""
        return Mixture(NormalErrors(), [(1.0, *self._normal_outcome)]) if self.follows_shocks else None

    def exact_tail(self, probability: float) -> tuple[float, float] | None:
        return NormalErrors().tail(probability, *self._normal_outcome)

    def has_tail_mean(self) -> bool:
        return True

    @property
    def follows_shocks(self) -> bool:
        return True

    def next_row(self) -> Elliptical | None:
        if not self.follows_shocks or self.origin.whole.y.ndim == 1:
            return None
        first_period = np.arange(self.origin.horizon) == 0
        return Elliptical(*self._moments_of_sums(first_period.astype(float)), NormalErrors(), ())

    def allocation(self) -> Allocation | None:
        if not self.follows_shocks:
            return None
        return Allocation.of(self.origin, *self._moments_of_sums(self.origin.exposures))

    def outcomes(self, shocks: Array, rng: np.random.Generator) -> Array:
        mean, sd = self._normal_outcome
        return mean + sd * shocks.sum(axis=1) / np.sqrt(self.origin.horizon)

    def standardised_residuals(self) -> Array:
        """Those of the rows in which every held cell is scored."""
        if not self.follows_shocks:
            raise NotImplementedError
        past = self.origin.past
        directions, innovations, is_scored = self._by_cell(past)
        return np.vecdot(directions, innovations)[past.scored & is_scored[:, self.origin.held].all(axis=1)]

    def driven_by(self, innovations: Array, rng: np.random.Generator) -> Array:
        """The cells' innovations are the portfolio's along its direction, and normal across it."""
        directions = self._directions_ahead
        cells = rng.standard_normal((*innovations.shape, directions.shape[1]))
        cells += (innovations - np.vecdot(cells, directions))[..., None] * directions
        return self.run(cells.reshape(len(cells), -1), rng)[0].reshape(len(cells), *self.origin.ahead.y.shape)

    @cached_property
    def _directions_ahead(self) -> Array:
        return self._by_cell(self.origin.extended)[0][-self.origin.horizon :]

    @np.errstate(invalid="ignore", divide="ignore")
    def _by_cell(self, rows: Likelihood) -> tuple[Array, Array, Mask]:
        """By row and column: the portfolio's unit direction among the cells' innovations, those, and which count.

        A cell's surprise moves the portfolio by its own weight, and through the gain by those of the later cells.
        """
        shape, weights = (len(rows.data), len(rows.data.names)), self._weights
        design, gains, *cells = rows.output(self.x, "design", "K", "v", "F", "counts")
        surprises, variances, counts = (np.reshape(each, shape) for each in cells)
        loadings, sds = weights[:, None] * design, np.sqrt(np.where(counts, variances, 0))
        later = loadings.sum(axis=-2, keepdims=True) - loadings.cumsum(axis=-2)
        moves = sds * (weights + np.vecdot(later, gains.reshape(*shape, -1)))
        directions = moves / np.linalg.norm(moves, axis=1, keepdims=True)
        return directions, np.where(sds > 0, surprises / sds, 0), counts != 0

    @property
    def _weights(self) -> Array:
        return np.ones(1) if self.origin.weights is None else self.origin.weights

    @cached_property
    def _normal_outcome(self) -> tuple[float, float]:
        """Its mean and standard deviation."""
        (mean,), ((variance,),) = self._moments_of_sums(self.origin.exposures, self._weights[None])
        return float(mean) - self.origin.baseline, max(float(variance), 0) ** 0.5

    def _moments_of_sums(self, exposures: Array, weights: Array | None = None) -> tuple[Array, Array]:
        """The means and the covariance of weighted sums over the periods: of portfolios, or else of the columns.

        A shock to the state counts in every later period.
        """
        system, (states, _) = self.projection, self._state_moments
        by_period = len(exposures), len(self.origin.whole.names)
        weights = np.eye(by_period[1]) if weights is None else weights
        design = np.broadcast_to(system.design, (*by_period, len(system.mean)))
        means = exposures @ (system.obs_intercept + np.matvec(design, states))
        cov = weights * (exposures**2 @ np.broadcast_to(system.obs_cov, by_period)) @ weights.T
        to_state = np.zeros((len(weights), len(system.mean)))
        for loadings in (weights @ design * exposures[:, None, None])[::-1]:
            to_state = to_state + loadings
            cov += to_state @ system.state_cov @ to_state.T
            to_state = to_state @ system.transition
        return weights @ means, cov + to_state @ system.cov @ to_state.T
