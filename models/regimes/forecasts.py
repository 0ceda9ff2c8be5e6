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
from mlesuite.forecast.predictive import NormalMixture
from mlesuite.likelihood.distributions import NormalErrors
from mlesuite.models.regimes.components import Components, design, table
from mlesuite.models.regimes.filter import histories

QUANTILE_ACCURACY = 1e-13  # of the smallest sigma: close to rounding, in any units


class RegimeForecaster(Forecaster):
    """Any portfolio of several series follows the model of one series, with the same chain."""

    @cached_property
    def _components(self) -> Components:
        return Components.of(self.point)

    @cached_property
    def _means(self) -> Array:
        """By row, regime and series, from the first row that is a lag of those ahead."""
        rows = self.origin.horizon + len(self.point.get("phi", ()))
        return self._components.means(design(self.origin.whole)[-rows:])

    @property
    def _weights(self) -> Array:
        return np.ones(1) if self.origin.weights is None else self.origin.weights

    @cached_property
    def _parameters(self) -> tuple[Array, Array, Array, Array]:
        """`p`, the portfolio's mean by period and regime, its `sigma` by regime, and `phi`."""
        point, weights = self.point, self._weights
        sigma = np.sqrt(self._components.covariances @ weights @ weights)
        return point["p"], self._means[-self.origin.horizon :] @ weights, sigma, point.get("phi", np.zeros(0))

    @cached_property
    def _histories_by_series(self) -> tuple[Array, np.ndarray, Array]:
        """For each history of the next row: its probability, its regime, and the last deviations, newest first."""
        data, k, lags = self.origin.past.data, len(self.point["p"]), len(self.point.get("phi", ()))
        recent = (table(data)[::-1][:lags, None] - self._means[:lags][::-1]).swapaxes(0, 1)
        if (is_missing := np.isnan(recent).any(axis=(0, 2))).any():
            raise ms.DataError(
                f"A forecast with ar={lags} needs the last {lags} rows, and a value is missing at "
                f"{data.where(-1 - int(is_missing.argmax()))}. Fill or drop that row, and use `fit.apply`."
            )
        probabilities = self.origin.extended.output(self.x, "predicted")[len(data)]
        regimes = histories(k, 1 if len(probabilities) == k else lags + 1)
        return probabilities, regimes[:, 0], recent[regimes[:, 1:], range(lags)] if len(regimes) > k else recent

    @cached_property
    def _histories(self) -> tuple[Array, np.ndarray, Array]:
        probabilities, regimes, deviations = self._histories_by_series
        return probabilities, regimes, deviations @ self._weights

    def next_row_mixture(self) -> NormalMixture:
        (probabilities, regimes, deviations), phi = self._histories_by_series, self._parameters[-1]
        means = self._means[len(phi), regimes] + phi @ deviations
        return NormalMixture(probabilities, means, self._components.covariances[regimes])

    def moments(self) -> tuple[Array, Array]:
        """Given the history, a future value is a regime's mean, plus a known deviation, plus later shocks."""
        (p, mu, sigma, phi), (probabilities, regimes, deviations) = self._parameters, self._histories
        means, variances, shocks = np.empty((3, self.origin.horizon))
        responses = lfilter([1], np.r_[1, -phi], np.arange(self.origin.horizon) == 0)
        joint = probabilities[:, None] * np.eye(len(p))[regimes]
        for h in range(self.origin.horizon):
            carried = deviations @ phi
            centres = mu[h] + carried[:, None]
            means[h], shocks[h] = (joint * centres).sum(), (joint * sigma**2).sum()
            variances[h] = (joint * (centres - means[h]) ** 2).sum() + responses[: h + 1] ** 2 @ shocks[h::-1]
            joint, deviations = joint @ p, np.c_[carried, deviations][:, :-1]
        return means, variances

    def next_outcome(self) -> Mixture:
        (_, mu, sigma, phi), (probabilities, regimes, deviations) = self._parameters, self._histories
        centres = mu[0, regimes] + deviations @ phi - self.origin.baseline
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
            decays = np.outer(u, sigma) ** 2 / 2
            for means, response in zip(mu, responses):
                by_regime = by_regime * np.exp(1j * np.outer(u, means) - response**2 * decays) @ p
            return by_regime.sum(axis=1)

        reach = REACH * sigma.max() * np.linalg.norm(responses)
        low, high = carried.min() + mu.min(axis=1).sum() - reach, carried.max() + mu.max(axis=1).sum() + reach
        return tail_by_inversion(characteristic, low, high, probability)


def _tail_of_mixture(probability: float, weights: Array, means: Array, sigmas: Array) -> tuple[float, float]:
    def excess(value: float) -> float:
        return float(weights @ ndtr((value - means) / sigmas)) - probability

    own, size = means + sigmas * ndtri(probability), sigmas.min()
    quantile = brentq(excess, own.min() - size, own.max() + size, xtol=QUANTILE_ACCURACY * size, maxiter=500)
    z = (quantile - means) / sigmas
    return quantile, weights @ (means * ndtr(z) - sigmas * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)) / probability
