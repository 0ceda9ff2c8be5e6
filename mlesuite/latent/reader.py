"""A model's expressions in terms of its data, its parameters, `x`, and one vector of its latent variables, `u`.

One that is bounded enters `u` through its transform. The steps of a walk enter as its levels.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import constant_fold
from pytensor.graph import Variable, graph_replace

from mlesuite.base.types import Numeric
from mlesuite.compiler.lock import built_once
from mlesuite.latent.walks import Levels, axis_of_walk, from_levels
from mlesuite.likelihood.distributions import log_density
from mlesuite.likelihood.reader import Reading
from mlesuite.likelihood.roles import Roles, is_partly_observed


class Latent(NamedTuple):
    rv: Variable
    """Given the parameters and the earlier latent variables."""

    value: Variable
    log_jacobian: Variable
    unconstrained: Callable[[Variable], Variable]
    """From a value to its part of `u`."""

    size: Variable
    """Of that part."""

    typical: Variable
    """A value at the centre of its prior."""


class LatentReading(Reading):
    def __init__(self, model: pm.Model, data: Mapping[str, Variable], order: Sequence[str], roles: Roles) -> None:
        super().__init__(model, data, order, None, roles)
        self.u = pt.dvector("latent")
        self.latent: list[Latent] = []
        self._walks: dict[Variable, tuple[int, Variable]] = {}
        for rv in roles.latent:
            self.latent.append(self._declare(rv))
            self.values[rv.name] = self.latent[-1].value

    def _declare(self, declared: Variable) -> Latent:
        rv, transform = self.conditional(declared), self.model.rvs_to_transforms[declared]
        inputs, shape = rv.owner.inputs, _folded(self.express(_folded(list(declared.shape))))
        typical = graph_replace(support_point(rv), {rv: pt.zeros(shape)}, strict=False)  # or else drawn, for its shape
        if transform is None and (axis := axis_of_walk(self.model, declared)) is not None:
            transform = Levels(axis)
        elif transform is not None:
            shape = _folded(list(transform.forward(pt.zeros(shape), *inputs).shape))
        size, first = _folded([pt.prod(pt.as_tensor(shape, dtype=int)), sum(each.size for each in self.latent)])
        part = self.u[first : first + size]
        part = pt.specify_shape(part if len(shape) == 1 else part.reshape(shape), shape)
        if transform is None:
            return Latent(rv, part, pt.zeros(()), pt.flatten, size, typical)
        value, log_jacobian = transform.backward(part, *inputs), transform.log_jac_det(part, *inputs)
        if isinstance(transform, Levels):
            self._walks[value] = transform.axis, part
        return Latent(rv, value, log_jacobian, lambda v: transform.forward(v, *inputs).ravel(), size, typical)

    def express(self, expressions: Sequence[Numeric]) -> list[Variable]:
        return from_levels(super().express(expressions), self._walks)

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

    @property
    def prior_terms(self) -> list[Variable]:
        """The log-densities of `u`."""
        terms = []
        for rv, value, log_jacobian, *_ in self.latent:
            density = pt.zeros(()) if is_partly_observed(rv) else log_density(rv, value)
            terms.append(density + log_jacobian.sum(list(range(density.ndim, log_jacobian.ndim))))
        return terms


def _folded(integers: Sequence[Variable | int]) -> list[Variable]:
    """As constants, or else in terms of the data's shapes."""
    return [pt.as_tensor(each) for each in constant_fold([pt.as_tensor(v) for v in integers], raise_not_constant=False)]
