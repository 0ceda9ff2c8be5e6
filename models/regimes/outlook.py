"""The future of a regime-switching autoregression."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from mlesuite.base.types import Array
from mlesuite.inference.outlook import Outlook
from mlesuite.models.regimes.paths import run_on


@dataclass(frozen=True)
class RegimeOutlook(Outlook):
    """`mu` and `sigma` have an entry for each regime, and the last three fields one for each history."""

    p: Array
    mu: Array
    sigma: Array
    phi: Array
    odds: Array
    """The law of the history at the last row."""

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
        noise = rng.random((count, horizon)), rng.standard_normal((count, horizon))
        return run_on(self.p, self.mu, self.sigma, self.phi, self.regimes[history], self.deviations[history], *noise)
