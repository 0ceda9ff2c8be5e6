"""A PyMC model with latent variables. Its vector `x` has the parameters and then `u`, the latent variables.

One that is bounded enters `u` through its transform. A function that reads none of them takes the parameters alone.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import constant_fold
from pytensor.graph import Variable, graph_replace

from mlesuite.base.types import Array
from mlesuite.compiler.function import interpreted, shared
from mlesuite.compiler.lock import LOCK, built_once
from mlesuite.compiler.rewrites import without_checks
from mlesuite.latent.autoregression import as_recursion
from mlesuite.latent.joint import JointDensity
from mlesuite.latent.marginal import MarginalKernel
from mlesuite.likelihood.distributions import log_density
from mlesuite.likelihood.graph import Graph, Outputs
from mlesuite.likelihood.random import random_function
from mlesuite.likelihood.roles import Roles, is_partly_observed, roles_in
from mlesuite.sparse.dependence import Dependence, TooDense


class Latent(NamedTuple):
    rv: Variable
    """Given the parameters and the earlier latent variables."""

    value: Variable
    log_jacobian: Variable
    unconstrained: Callable[[Variable], Variable]
    """From a value to its part of `u`."""

    size: Variable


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
    return (LatentGraph if roles.latent else Graph)(model, data, outputs, title, order, open_dim, roles)


class LatentGraph(Graph):
    def __init__(
        self,
        model: pm.Model,
        data: Mapping[str, Variable],
        outputs: Outputs,
        title: str,
        order: Sequence[str],
        open_dim: str | None,
        roles: Roles,
    ) -> None:
        super().__init__(model, data, outputs, title, order, open_dim, roles)
        self.u, self.latent = self.x[self.layout.size :], {}
        self._quantities: dict[str, Callable] = {}
        for rv in roles.latent:
            latent = self.latent[rv.name] = self._declare(rv)
            self.values[rv.name] = latent.value

    def _declare(self, declared: Variable) -> Latent:
        rv, transform = self.conditional(declared), self.model.rvs_to_transforms[declared]
        inputs, shape = rv.owner.inputs, self._shape_of(declared)
        if transform is not None:
            shape = _folded(list(transform.forward(pt.zeros(shape), *inputs).shape))
        size, first = _folded([pt.prod(pt.as_tensor(shape, dtype=int)), sum(v.size for v in self.latent.values())])
        part = self.u[first : first + size]
        part = pt.specify_shape(part if len(shape) == 1 else part.reshape(shape), shape)
        if transform is None:
            return Latent(rv, part, pt.zeros(()), lambda value: value.ravel(), size)
        value, log_jacobian = transform.backward(part, *inputs), transform.log_jac_det(part, *inputs)
        return Latent(rv, value, log_jacobian, lambda value: transform.forward(value, *inputs).ravel(), size)

    def _shape_of(self, declared: Variable) -> list[Variable]:
        return _folded(self.express(_folded(list(declared.shape))))

    @built_once
    def terms(self) -> list[Variable]:
        """Given the latent variables. The missing entries of a multivariate observation share its one term."""
        terms = []
        for declared, (rv, value) in zip(self.model.observed_RVs, self.observed):
            if is_partly_observed(declared):
                values = [value, self.values[declared.owner.outputs[1].name]]
                terms.append(_logprob(rv.owner.op, values, *rv.owner.inputs)[0].sum())
            else:
                terms.append(log_density(rv, value))
        return terms + self.express(self.model.potentials)

    @built_once
    def _prior_terms(self) -> Variable:
        terms = [pt.zeros(0)]
        for rv, value, log_jacobian, *_ in self.latent.values():
            density = pt.zeros(()) if is_partly_observed(rv) else log_density(rv, value)
            terms.append((density + log_jacobian.sum(list(range(density.ndim, log_jacobian.ndim)))).ravel())
        return pt.concatenate(terms).astype("float64")

    @built_once
    def joint(self) -> JointDensity:
        u = pt.dvector("latent")
        terms = graph_replace([self._prior_terms, self._all_terms], {self.u: u})
        return shared(
            "joint", [*self.data, self.x, u], terms, lambda: JointDensity(self.data, self.x, u, *terms, self.title)
        )

    @built_once
    def kernel(self) -> MarginalKernel:  # type: ignore[override]
        return MarginalKernel(self.joint, self.typical_latent, self._sizes, self.layout.size)

    @built_once
    def statistics(self) -> Callable:
        return lambda *_: []

    @built_once
    def process(self) -> None:
        return None

    def quantity(self, name: str) -> Callable:
        """`(*data, x) -> [value]` of one of the `latent_quantities`."""
        with LOCK:
            if name not in self._quantities:
                self._quantities[name] = interpreted([*self.data, self.x], self.express([self.model[name]]))
            return self._quantities[name]

    def is_entrywise(self, name: str, data: Sequence[np.ndarray], x: Array, u: Array) -> bool:
        """Whether each entry of such a quantity reads one entry of `u` at most."""
        with LOCK, suppress(TooDense):
            vector = pt.dvector()
            (value,) = graph_replace(self.express([self.model[name]]), {self.u: vector})
            return np.diff(Dependence(self.data, [self.x], vector, value).pattern(*data, x, u).indptr).max() <= 1
        return False

    @built_once
    def conditional_terms(self) -> Callable:
        """`(*data, x) -> [the observations' log-densities given the latent variables]`."""
        return interpreted([*self.data, self.x], without_checks([self._all_terms]))

    # Values of `u`

    def typical_latent(self, data: Sequence[np.ndarray], x: Array) -> Array:
        """Each latent variable at the centre of its prior."""
        return self._in_turn(self._support_points, data, x)

    def at_typical_latent(self, data: Sequence[np.ndarray], x: Array) -> Array:
        return np.concatenate([x, self.typical_latent(data, x)])

    def draw_latent(self, rng: np.random.Generator, data: Sequence[np.ndarray], x: Array) -> Array:
        """A draw from the prior."""
        return self._in_turn(partial(self._draws, rng), data, x)

    def unconstrained(self, values: Sequence[Array], data: Sequence[np.ndarray], x: Array) -> Array:
        """From the value of each latent variable."""
        return self._in_turn(partial(self._unconstrained, *values), data, x)

    def _in_turn(self, function: Callable, data: Sequence[np.ndarray], x: Array) -> Array:
        parts = [np.zeros(size) for size in self._sizes(*data)]
        for i in range(len(parts)):
            parts[i] = function(*data, np.concatenate([x, *parts]))[i]
        return np.concatenate(parts)

    @built_once
    def _sizes(self) -> Callable:
        return interpreted(self.data, [latent.size for latent in self.latent.values()])

    @built_once
    def _support_points(self) -> Callable:
        points = []
        for declared, latent in zip(self.roles.latent, self.latent.values()):
            like = {latent.rv: pt.zeros(self._shape_of(declared))}  # or else it would be drawn, for its shape
            points.append(latent.unconstrained(graph_replace(support_point(latent.rv), like, strict=False)))
        return interpreted([*self.data, self.x], points)

    @built_once
    def _unconstrained(self) -> Callable:
        values = [latent.value.type() for latent in self.latent.values()]
        parts = [latent.unconstrained(value) for latent, value in zip(self.latent.values(), values)]
        return interpreted([*values, *self.data, self.x], parts)

    @built_once
    def _draws(self) -> Callable:
        draws = [latent.unconstrained(as_recursion(latent.rv)) for latent in self.latent.values()]
        return random_function([*self.data, self.x], draws)


def _folded(integers: Sequence[Variable | int]) -> list[Variable]:
    """As constants, or else in terms of the data's shapes."""
    return [pt.as_tensor(each) for each in constant_fold([pt.as_tensor(v) for v in integers], raise_not_constant=False)]
