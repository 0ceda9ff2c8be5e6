"""Adaptive Gauss-Hermite quadrature, for latent variables that fall into small independent groups."""

from collections.abc import Callable
from functools import cached_property
from itertools import product

import numpy as np
from scipy.special import logsumexp, roots_hermitenorm

from mlesuite.base.types import Array
from mlesuite.latent.conditional import Conditional, Cotangents, Mode
from mlesuite.sparse.factor import inner

RULES = 1, 5, 11, 21, 41, 81
"""The nodes along each dimension, from coarse to fine. One is Laplace's approximation."""

MOST_NODES = 1331  # in a group: eleven in each of three dimensions
NEGLIGIBLE_SHARE = 1e-14


class Groups:
    """The blocks of the Hessian, if each term reads one at most. Otherwise all the latent variables are one group."""

    def __init__(self, conditional: Conditional, parameters: int) -> None:
        self._conditional, self.of_latent = conditional, conditional.structure.groups
        self._of_term = None
        if self.of_latent.any():
            self._of_term = conditional.joint.groups_of_terms(conditional.arrays[:-1], parameters, self.of_latent)
        if self._of_term is None:
            self.of_latent = np.zeros_like(self.of_latent)
        sizes = np.bincount(self.of_latent)
        self.count, self.dimension = len(sizes), int(sizes.max())

    def finer(self, nodes: int) -> int | None:
        """The next rule, if it can be afforded."""
        return next((n for n in RULES if n > nodes and self.dimension <= np.log(MOST_NODES + 1) / np.log(n)), None)

    def log_weights(self, mode: Mode, z: Array) -> Array:
        """In each group, the log of the joint density over the normal approximation's, less the mode's `log_volume`."""
        u = mode.u + mode.factor.root(z)
        if self._of_term is None:
            return np.array([self._conditional.at_point(mode.x, u)[0] + inner(z, z) / 2])
        terms = self._by_term(mode.x, u, np.zeros(len(self._of_term)))[3]
        return np.bincount(self._of_term, terms, self.count) + np.bincount(self.of_latent, z * z / 2)

    @cached_property
    def _by_term(self) -> Callable:
        return self._conditional.bound(self._conditional.joint.by_term)

    @cached_property
    def _ranks(self) -> np.ndarray:
        """Of each latent variable within its group."""
        order = np.argsort(self.of_latent, stable=True)
        return np.argsort(order) - np.searchsorted(self.of_latent[order], self.of_latent)

    @np.errstate(all="ignore")
    def integral(self, mode: Mode, nodes: int) -> tuple[float, Array]:
        """The log-likelihood by a product rule around the mode, and its gradient."""
        abscissae, weights = roots_hermitenorm(nodes)
        grid = np.array(list(product(range(nodes), repeat=self.dimension)))
        points, log_masses = abscissae[grid], np.log(weights / weights.sum())[grid].sum(axis=1)
        logs = np.array([self.log_weights(mode, point[self._ranks]) for point in points]) + log_masses[:, None]
        logs[np.isnan(logs)] = -np.inf
        integrals = logsumexp(logs, axis=0)
        total = Cotangents(*np.zeros((3, 1)))
        for point, shares in zip(points, np.exp(logs - integrals)):
            if (counts := shares > NEGLIGIBLE_SHARE).any():  # far out, a density may overflow
                part = self._cotangents(mode, point[self._ranks] * counts[self.of_latent], shares * counts)
                total = Cotangents(*map(np.add, total, part))
        return integrals.sum() + mode.log_volume, self._conditional.total_gradient(mode, total)

    def _cotangents(self, mode: Mode, z: Array, shares: Array) -> Cotangents:
        move = mode.factor.root(z)
        if self._of_term is None:
            in_u, in_x = (shares[0] * each for each in self._conditional.at_point(mode.x, mode.u + move)[1:])
        else:
            _, in_u, in_x, _ = self._by_term(mode.x, mode.u + move, shares[self._of_term])
        return Cotangents(in_x, in_u, mode.factor.root_cotangent(z, move, mode.factor.root_transposed(in_u)))
