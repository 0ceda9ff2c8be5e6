"""A state-space model run forward from a known distribution of its state: forecasts, risk and simulated data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from mlesuite.base.types import Array, Point
from mlesuite.forecast.independent import Independent
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.likelihood.distributions import NormalErrors
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.state_space.kalman import MATRICES


@dataclass(frozen=True)
class Projection(PredictiveDistribution):
    """A `System` in numbers, with the mean and the covariance of its state now."""

    design: Array
    obs_intercept: Array
    obs_cov: Array
    transition: Array
    state_intercept: Array
    state_cov: Array
    state_cov_slope: Array
    mean: Array
    cov: Array
    weights: Array | None = None

    @classmethod
    def from_first_row(cls, likelihood: Likelihood, point: Point) -> Self:
        return cls(*likelihood.output(point, *MATRICES, "first_mean", "first_cov"))

    @classmethod
    def from_last_row(cls, likelihood: Likelihood, point: Point, weights: Array | None) -> Self:
        *matrices, means, covs = likelihood.output(point, *MATRICES, "a", "P")
        return cls(**dict(zip(MATRICES, matrices)), mean=means[-1], cov=covs[-1], weights=weights)

    def later(self, steps: int) -> Self:
        """The same, some periods on, with nothing seen meanwhile."""
        means, covs = self.state_moments(steps)
        return replace(self, mean=means[-1], cov=covs[-1])

    def state_moments(self, steps: int) -> tuple[Array, Array]:
        """The state's mean and covariance now and after each step."""
        T, means, covs = self.transition, [self.mean], [self.cov]
        for _ in range(steps):
            covs.append(T @ covs[-1] @ T.T + self.state_cov + np.diag(self.state_cov_slope * means[-1].clip(0)))
            means.append(self.state_intercept + T @ means[-1])
        return np.array(means), np.array(covs)

    def joint_moments(self, horizon: int) -> tuple[Array, Array]:
        """The mean vector and the covariance matrix of each of the next rows."""
        means, covs = self.state_moments(horizon)
        noise = self.obs_cov[..., None] * np.eye(self.obs_cov.shape[-1])
        return self._seen_as(means[1:]), self.design @ covs[1:] @ self.design.mT + noise

    def state_paths(self, steps: int, count: int, rng: np.random.Generator) -> Array:
        """Draws of the state now and after each step, by path, period and state."""
        if self.state_cov_slope.any():
            raise ValueError("A quasi-likelihood does not say how to draw the states.")
        x = self.state_intercept + rng.standard_normal((count, steps + 1, len(self.mean))) @ _root(self.state_cov).T
        x[:, 0] = self.mean + rng.standard_normal((count, len(self.mean))) @ _root(self.cov).T
        reach, power = 1, self.transition
        while reach <= steps:  # each pass doubles the number of past shocks that a period has summed
            x[:, reach:] += x[:, :-reach] @ power.T
            reach, power = 2 * reach, power @ power
        return x

    def joint_paths(self, horizon: int, count: int, rng: np.random.Generator) -> Array:
        """Draws of the next rows, by path, period and series."""
        return self._with_noise(self.state_paths(horizon, count, rng)[:, 1:], rng)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """One table of `n` rows, of which the first is seen now."""
        return self._with_noise(self.state_paths(n - 1, 1, rng)[0], rng)

    def sample_at(self, times: Array, over: Callable[[float], "Projection"], rng: np.random.Generator) -> Array:
        """As `sample`, at times that need not be evenly spaced. `over` gives the system for a step of any length."""
        steps, over, now = np.diff(times).round(9), cache(over), self
        rows: list[Array] = []
        for run in np.split(steps, np.flatnonzero(np.diff(steps)) + 1):
            system = replace(over(run[0]) if run.any() else self, mean=now.mean, cov=now.cov)
            states = system.state_paths(len(run) * run.any(), 1, rng)[0]
            rows.append(np.broadcast_to(states, (len(run) + 1, len(self.mean)))[bool(rows) :])
            now = replace(system, mean=states[-1], cov=0 * self.cov)
        return self._with_noise(np.concatenate(rows), rng)

    def moments(self, horizon: int) -> tuple[Array, Array]:
        means, covs = self.joint_moments(horizon)
        return means @ self._portfolio, covs @ self._portfolio @ self._portfolio

    def tail(self, share: float) -> tuple[float, float]:
        (mean,), (variance,), distribution = *self.moments(1), NormalErrors()
        return mean + np.sqrt(variance) * distribution.quantile(share), mean + np.sqrt(
            variance
        ) * distribution.tail_mean(share)

    def paths(self, horizon: int, count: int, rng: np.random.Generator) -> Array:
        parts = np.array_split(range(count), min(count, len(self._portfolio)))  # no larger than one series' paths
        return np.vstack([self.joint_paths(horizon, len(part), rng) @ self._portfolio for part in parts])

    def tail_of_sum(self, share: float, horizon: int) -> tuple[float, float] | None:
        if horizon == 1 or not self._is_normal:
            return super().tail_of_sum(share, horizon)
        return self._normal_sum(horizon).tail(share)

    @property
    def follows_shocks(self) -> bool:
        return self._is_normal

    def sums(self, shocks: Array, rng: np.random.Generator) -> Array:
        if not self._is_normal:
            return super().sums(shocks, rng)
        horizon = shocks.shape[1]
        return self._normal_sum(horizon).sums(shocks.sum(axis=1, keepdims=True) / np.sqrt(horizon), rng)

    @property
    def _is_normal(self) -> bool:
        return not self.state_cov_slope.any()

    def _normal_sum(self, horizon: int) -> Independent:
        """The distribution of the sum of the next periods. A shock to the state counts in every later one."""
        weights, states = self._portfolio, len(self.mean)
        variance = np.broadcast_to(self.obs_cov @ weights**2, horizon).sum()
        exposure = np.zeros(states)
        for loading in np.broadcast_to(weights @ self.design, (horizon, states))[::-1]:
            exposure = exposure + loading
            variance += exposure @ self.state_cov @ exposure
            exposure = exposure @ self.transition
        variance += exposure @ self.cov @ exposure
        return Independent(NormalErrors(), (), self.moments(horizon)[0].sum(), np.sqrt(max(variance, 0)))

    @property
    def _portfolio(self) -> Array:
        return np.ones(1) if self.weights is None else self.weights

    def _seen_as(self, states: Array) -> Array:
        return self.obs_intercept + np.einsum("...pm,...m->...p", self.design, states)

    def _with_noise(self, states: Array, rng: np.random.Generator) -> Array:
        mean = self._seen_as(states)
        return mean + np.sqrt(self.obs_cov) * rng.standard_normal(mean.shape)


def _root(cov: Array) -> Array:
    """A square root that exists where a variance is zero, and is accurate where units differ."""
    sds = np.sqrt(cov.diagonal().clip(0))
    values, vectors = np.linalg.eigh(cov / np.where(sds, sds, 1) / np.where(sds, sds, 1)[:, None])
    return sds[:, None] * vectors * np.sqrt(values.clip(0))
