"""The exact moments and tails of a regime-switching autoregression. Its paths come from the process."""

from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.signal import lfilter
from scipy.special import ndtr, ndtri

import mlesuite as ms
from mlesuite.base.types import Array
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.forecast.inversion import REACH, tail_by_inversion
from mlesuite.forecast.mixture import Mixture
from mlesuite.likelihood.distributions import NormalErrors
from mlesuite.models.regimes.filter import histories

QUANTILE_ACCURACY = 1e-13  # of the smallest sigma: close to rounding, in any units


class RegimeForecaster(Forecaster):
    @cached_property
    def _parameters(self) -> tuple[Array, Array, Array, Array]:
        """`p`, `mu`, `sigma` and `phi` in full, whatever switches."""
        point, k = self.point, len(self.point["p"])
        return point["p"], np.full(k, point["mu"]), np.full(k, point["sigma"]), point.get("phi", np.zeros(0))

    @cached_property
    def _histories(self) -> tuple[Array, np.ndarray, Array]:
        """For each history of the next row: its probability, its regime, and the last deviations, newest first."""
        (p, mu, _, phi), data = self._parameters, self.origin.past.data
        recent = data.y[::-1][: len(phi)]
        if np.isnan(recent).any():
            raise ms.DataError(
                f"A forecast with ar={len(phi)} needs the last {len(phi)} rows, and {data.names[0]!r} has no value at "
                f"{data.where(-1 - int(np.isnan(recent).argmax()))}. Fill or drop that row, and use `fit.apply`."
            )
        probabilities = self.origin.extended.output(self.x, "predicted")[len(data)]
        regimes = histories(len(p), len(phi) + 1 if np.ndim(self.point["mu"]) else 1)
        return probabilities, regimes[:, 0], recent - (mu[regimes[:, 1:]] if regimes.shape[1] > 1 else mu[:, None])

    def moments(self) -> tuple[Array, Array]:
        """Given the history, a future value is a regime's mean, plus a known deviation, plus later shocks."""
        (p, mu, sigma, phi), (probabilities, regimes, deviations) = self._parameters, self._histories
        means, variances, shocks = np.empty((3, self.origin.horizon))
        responses = lfilter([1], np.r_[1, -phi], np.arange(self.origin.horizon) == 0)
        joint = probabilities[:, None] * np.eye(len(p))[regimes]
        for h in range(self.origin.horizon):
            carried = deviations @ phi
            centres = mu + carried[:, None]
            means[h], shocks[h] = (joint * centres).sum(), (joint * sigma**2).sum()
            variances[h] = (joint * (centres - means[h]) ** 2).sum() + responses[: h + 1] ** 2 @ shocks[h::-1]
            joint, deviations = joint @ p, np.c_[carried, deviations][:, :-1]
        return means, variances

    def next_outcome(self) -> Mixture:
        (_, mu, sigma, phi), (probabilities, regimes, deviations) = self._parameters, self._histories
        centres = mu[regimes] + deviations @ phi - self.origin.baseline
        return Mixture(NormalErrors(), np.column_stack([probabilities, centres, sigma[regimes]]).tolist())

    def exact_tail(self, probability: float) -> tuple[float, float] | None:
        """Given the regimes the sum is normal, so its characteristic function is a product of transition matrices."""
        (p, mu, sigma, phi), (probabilities, regimes, deviations) = self._parameters, self._histories
        horizon = self.origin.horizon
        if horizon == 1:
            return _tail_of_mixture(probability, *np.array(self.next_outcome().components).T)
        if self.origin.on_change:
            return None
        responses = lfilter([1], np.r_[1, -phi], np.ones(horizon))[::-1]  # of the sum, to each period's unit shock
        carried = deviations @ np.array([phi[lag:][:horizon] @ responses[: len(phi) - lag] for lag in range(len(phi))])

        def characteristic(u: Array) -> Array:
            by_regime = (probabilities * np.exp(1j * np.outer(u, carried))) @ np.eye(len(p))[regimes]
            shifts, decays = 1j * np.outer(u, mu), np.outer(u, sigma) ** 2 / 2
            for response in responses:
                by_regime = by_regime * np.exp(shifts - response**2 * decays) @ p
            return by_regime.sum(axis=1)

        means, reach = np.add.outer(carried, horizon * mu), REACH * sigma.max() * np.linalg.norm(responses)
        return tail_by_inversion(characteristic, means.min() - reach, means.max() + reach, probability)


def _tail_of_mixture(probability: float, weights: Array, means: Array, sigmas: Array) -> tuple[float, float]:
    def excess(value: float) -> float:
        return float(weights @ ndtr((value - means) / sigmas)) - probability

    own, size = means + sigmas * ndtri(probability), sigmas.min()
    quantile = brentq(excess, own.min() - size, own.max() + size, xtol=QUANTILE_ACCURACY * size, maxiter=500)
    z = (quantile - means) / sigmas
    return quantile, weights @ (means * ndtr(z) - sigmas * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)) / probability
