"""The posterior of one window, carried to later ones by Pareto-smoothed importance sampling (Vehtari et al., 2024)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from mlesuite.base.types import ROUNDING, Array
from mlesuite.bayes import priors
from mlesuite.model.likelihood import Likelihood


class Weights(NamedTuple):
    values: Array
    """One for each draw. They sum to one."""

    pareto_k: float
    """The shape of their tail. It is missing for even weights, and infinite where they cannot be used."""

    @property
    def ess(self) -> float:
        """Kish's effective number of draws."""
        return float(1 / (self.values @ self.values))


@dataclass(frozen=True, eq=False)
class Draws:
    """One run of the sampler."""

    likelihood: Likelihood
    vectors: Array
    given: priors.Priors | None
    compiled: bool

    @property
    def even(self) -> Weights:
        return Weights(np.full(len(self.vectors), 1 / len(self.vectors)), np.nan)

    def weights_for(self, window: Likelihood) -> Weights:
        """From the ratio of whole posteriors, since rows may leave, and a recursion's start moves with the window."""
        x = self.vectors[0]
        if not np.array_equal(window.problem.bounds(x), self.likelihood.problem.bounds(x)):
            return self.even._replace(pareto_k=np.inf)  # no weights can fill a part of the support that has no draws
        log_ratios = self._log_posterior(window) - self._own_log_posterior
        if np.ptp(log_ratios) < ROUNDING:
            return self.even
        return smoothed(log_ratios) or self.even._replace(pareto_k=np.inf)

    @cached_property
    def _own_log_posterior(self) -> Array:
        return self._log_posterior(self.likelihood)

    def _log_posterior(self, window: Likelihood) -> Array:
        """At each draw, up to terms that are the same in every window."""
        evaluate = window.build_problem(self.compiled).evaluate
        loglik = np.array([evaluate(x)[0] for x in self.vectors])
        return loglik + self._log_prior(window, self.vectors) if self._prior_follows_data else loglik

    def _log_prior(self, window: Likelihood, vectors: Array) -> Array:
        density = priors.density(window, priors.resolve(window, self.given), compiled=False)
        return np.array([0.0 if density is None else density(x)[0] for x in vectors])

    @cached_property
    def _prior_follows_data(self) -> bool:
        """A prior is slow to build, so it is tried on two parts of the window that share no row and no length."""
        data = self.likelihood.data
        parts = data.rows(slice(len(data) // 3)), data.rows(slice(len(data) // 3, None))
        try:
            first, second = (
                self._log_prior(Likelihood(self.likelihood.model, part, self.likelihood.fixed), self.vectors[:3])
                for part in parts
            )
        except ValueError, IndexError:  # too few rows to tell
            return True
        return not (np.isfinite(first).all() and np.array_equal(first, second))


def smoothed(log_ratios: Array) -> Weights | None:
    """None if the ratios have no tail to fit."""
    from arviz_stats.base import array_stats

    is_possible = np.isfinite(log_ratios)
    try:
        log_weights, pareto_k = array_stats.psislw(-log_ratios[is_possible])  # it takes the negative, as LOO has it
    except ValueError:
        return None
    values = np.zeros(len(log_ratios))
    values[is_possible] = softmax(log_weights)
    return Weights(values, float(pareto_k)) if np.isfinite(pareto_k) else None
