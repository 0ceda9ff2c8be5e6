"""The future of a regime-switching autoregression."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.signal import lfilter
from scipy.special import ndtr, ndtri

from mlesuite.base.types import Array
from mlesuite.forecast.inversion import REACH, tail_by_inversion
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.models.regimes.paths import run_on


@dataclass(frozen=True)
class RegimeOutlook(PredictiveDistribution):
    """`mu` and `sigma` have an entry for each regime, and the last three fields one for each history."""

    p: Array
    mu: Array
    sigma: Array
    phi: Array
    odds: Array
    """The distribution of the history at the last row."""

    regimes: np.ndarray
    deviations: Array
    """Of the last observations from their regimes' means, newest first."""

    def moments(self, horizon: int) -> tuple[Array, Array]:
        """Given the history, a future value is a regime's mean, plus a known deviation, plus later shocks."""
        means, variances, shocks, responses = np.empty((4, horizon))
        ahead, deviations = self.p[self.regimes], self.deviations
        impulse = np.zeros(len(self.phi))
        for h in range(horizon):
            carried = deviations @ self.phi
            odds, centres = self.odds[:, None] * ahead, self.mu + carried[:, None]
            means[h] = (odds * centres).sum()
            shocks[h], responses[h] = (odds * self.sigma**2).sum(), impulse @ self.phi if h else 1
            variances[h] = (odds * (centres - means[h]) ** 2).sum() + responses[: h + 1] ** 2 @ shocks[h::-1]
            ahead = ahead @ self.p
            deviations, impulse = np.c_[carried, deviations][:, :-1], np.r_[responses[h], impulse][:-1]
        return means, variances

    def tail(self, share: float) -> tuple[float, float]:
        odds, centres = self.odds[:, None] * self.p[self.regimes], self.mu + (self.deviations @ self.phi)[:, None]
        own, size = centres + self.sigma * ndtri(share), self.sigma.min()

        def excess(value: float) -> float:
            return (odds * ndtr((value - centres) / self.sigma)).sum() - share

        quantile = brentq(excess, own.min() - size, own.max() + size, xtol=1e-13 * size, maxiter=500)
        z = (quantile - centres) / self.sigma
        below = centres * ndtr(z) - self.sigma * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        return quantile, (odds * below).sum() / share

    def paths(self, horizon: int, count: int, rng: np.random.Generator) -> Array:
        history = rng.choice(len(self.odds), count, p=self.odds)
        return self._run(history, rng.random((count, horizon)), rng.standard_normal((count, horizon)))

    @property
    def follows_shocks(self) -> bool:
        return True

    def sums(self, shocks: Array, rng: np.random.Generator) -> Array:
        history = rng.choice(len(self.odds), len(shocks), p=self.odds)
        return self._run(history, rng.random(shocks.shape), shocks).sum(axis=1)

    def tail_of_sum(self, share: float, horizon: int) -> tuple[float, float] | None:
        """Given the regimes the sum is normal, so its characteristic function is a product of transition matrices."""
        if horizon == 1:
            return self.tail(share)
        carried, responses = self._echoes(horizon)

        def characteristic(u: Array) -> Array:
            by_regime = (self.odds * np.exp(1j * np.outer(u, carried))) @ np.eye(len(self.p))[self.regimes]
            shifts, spreads = 1j * np.outer(u, self.mu), np.outer(u, self.sigma) ** 2 / 2
            for response in responses:
                by_regime = by_regime @ self.p * np.exp(shifts - response**2 * spreads)
            return by_regime.sum(axis=1)

        means, reach = np.add.outer(carried, horizon * self.mu), REACH * self.sigma.max() * np.linalg.norm(responses)
        return tail_by_inversion(characteristic, means.min() - reach, means.max() + reach, share)

    def _echoes(self, horizon: int) -> tuple[Array, Array]:
        """What the autoregression adds to the sum from each history's deviations, and for each period's unit shock."""
        responses = lfilter([1], np.r_[1, -self.phi], np.ones(horizon))[::-1]
        by_lag = [self.phi[lag:][:horizon] @ responses[: len(self.phi) - lag] for lag in range(len(self.phi))]
        return self.deviations @ np.array(by_lag), responses

    def _run(self, history: np.ndarray, uniforms: Array, normals: Array) -> Array:
        last = self.regimes[history], self.deviations[history]
        return run_on(self.p, self.mu, self.sigma, self.phi, *last, uniforms, normals)
