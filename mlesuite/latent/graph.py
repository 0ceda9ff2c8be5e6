"""The functions of a PyMC model with latent variables.

Those that it has as a `Graph` take the parameters followed by `u`, or the parameters alone if they read no more.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pymc as pm
from pytensor.graph import Variable, graph_replace

from mlesuite.base.types import Array
from mlesuite.compiler.function import interpreted, shared
from mlesuite.compiler.lock import LOCK, built_once
from mlesuite.compiler.rewrites import without_checks
from mlesuite.latent.autoregression import as_recursion
from mlesuite.latent.joint import JointDensity
from mlesuite.latent.marginal import MarginalKernel
from mlesuite.latent.reader import LatentReading
from mlesuite.likelihood.graph import Graph, Outputs, end_to_end
from mlesuite.likelihood.random import random_function
from mlesuite.likelihood.roles import Roles, roles_in
from mlesuite.sparse.dependence import Dependence, TooDense


def read_graph(
    model: pm.Model,
    data: Mapping[str, Variable],
    outputs: Outputs,
    title: str,
    order: Sequence[str] = (),
    open_dim: str | None = None,
    named: Collection[str] = (),
) -> Graph:
    """The graph of the kind that the model calls for. The `named` variables are latent whatever their priors."""
    roles = roles_in(model, named)
    if roles.latent:
        return LatentGraph(model, data, outputs, title, order, roles)
    return Graph(model, data, outputs, title, order, open_dim, roles)


class LatentGraph(Graph):
    def __init__(
        self,
        model: pm.Model,
        data: Mapping[str, Variable],
        outputs: Outputs,
        title: str,
        order: Sequence[str],
        roles: Roles,
    ) -> None:
        super().__init__(model, data, outputs, title, order, None, roles)
        self._reading = reading = LatentReading(model, data, order, roles)
        self._inputs = [*reading.data, reading.x, reading.u]
        self._own_inputs = dict(zip(self._inputs, [*self.data, self.x, self.x[self.layout.size :]]))
        self.values |= dict(zip(self.latent_names, self._in_own_inputs([each.value for each in reading.latent])))
        self._quantities: dict[str, Callable] = {}
        self._dependences: dict[str, Dependence] = {}

    @property
    def latent_names(self) -> list[str]:
        return [rv.name for rv in self.roles.latent]

    def _in_own_inputs(self, expressions: list[Variable]) -> list[Variable]:
        return graph_replace(expressions, self._own_inputs, strict=False)

    @built_once
    def terms(self) -> list[Variable]:
        return self._in_own_inputs(self._reading.terms)

    @built_once
    def joint(self) -> JointDensity:
        reading = self._reading
        prior, observed = terms = end_to_end(reading.prior_terms), end_to_end(reading.terms)
        return shared("joint", self._inputs, terms, lambda: JointDensity(self._inputs, prior, observed, self.title))

    @built_once
    def kernel(self) -> MarginalKernel:  # type: ignore[override]
        return MarginalKernel(self.joint, self.typical_latent, self._sizes, self.layout.size)

    @built_once
    def statistics(self) -> Callable:
        return lambda *_: []

    @built_once
    def process(self) -> None:
        return None

    @built_once
    def conditional_terms(self) -> Callable:
        """`(*data, x) -> [the observations' log-densities given the latent variables]`."""
        return interpreted([*self.data, self.x], without_checks([self._all_terms]))

    def quantity(self, name: str) -> Callable:
        """`(*data, x) -> [value]` of one of the `latent_quantities`."""
        with LOCK:
            if name not in self._quantities:
                self._quantities[name] = interpreted([*self.data, self.x], self.express([self.model[name]]))
            return self._quantities[name]

    def is_entrywise(self, name: str, data: Sequence[np.ndarray], x: Array, u: Array) -> bool:
        """Whether each entry of such a quantity reads one entry of `u` at most."""
        reading = self._reading
        with LOCK, suppress(TooDense):
            if name not in self._dependences:
                (value,) = reading.express([self.model[name]])
                self._dependences[name] = Dependence(reading.data, [reading.x], reading.u, value)
            return bool(np.diff(self._dependences[name].pattern(*data, x, u).indptr).max() <= 1)
        return False

    # Values of `u`

    def typical_latent(self, data: Sequence[np.ndarray], x: Array) -> Array:
        """Each latent variable at the centre of its prior."""
        return self._in_turn(self._typical, data, x)

    def at_typical_latent(self, data: Sequence[np.ndarray], x: Array) -> Array:
        return np.concatenate([x, self.typical_latent(data, x)])

    def draw_latent(self, rng: np.random.Generator, data: Sequence[np.ndarray], x: Array) -> Array:
        """A draw from the prior."""
        return self._in_turn(partial(self._draws, rng), data, x)

    def unconstrained(self, values: Sequence[Array], data: Sequence[np.ndarray], x: Array) -> Array:
        """From the value of each latent variable."""
        return self._in_turn(partial(self._unconstrained, *values), data, x)

    def _in_turn(self, function: Callable, data: Sequence[np.ndarray], x: Array) -> Array:
        """Each part is made given those before it."""
        parts = [np.zeros(size) for size in self._sizes(*data)]
        for i in range(len(parts)):
            parts[i] = function(*data, x, np.concatenate(parts))[i]
        return np.concatenate(parts)

    @built_once
    def _sizes(self) -> Callable:
        return interpreted(self._reading.data, [each.size for each in self._reading.latent])

    @built_once
    def _typical(self) -> Callable:
        return interpreted(self._inputs, [each.unconstrained(each.typical) for each in self._reading.latent])

    @built_once
    def _draws(self) -> Callable:
        return random_function(
            self._inputs, [each.unconstrained(as_recursion(each.rv)) for each in self._reading.latent]
        )

    @built_once
    def _unconstrained(self) -> Callable:
        values = [each.value.type() for each in self._reading.latent]
        parts = [each.unconstrained(value) for each, value in zip(self._reading.latent, values)]
        return interpreted([*values, *self._inputs], parts)
