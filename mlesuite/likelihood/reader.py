"""The one reader of a `pm.Model`, behind both a subclass and `ms.fit`: its parameters, data and observations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.pytensorf import constant_fold
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable, graph_replace
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.basic import StudentTRV
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from mlesuite.base.types import Coords, Numeric
from mlesuite.compiler.function import interpreted
from mlesuite.compiler.lock import built_once
from mlesuite.compiler.scans import static_shape
from mlesuite.likelihood.distributions import log_density
from mlesuite.likelihood.layout import Block, Layout
from mlesuite.likelihood.parameters import support, traits_of
from mlesuite.likelihood.precision import in_double_precision, is_single_precision, rebuilt
from mlesuite.likelihood.process import ProcessRV, process_inputs
from mlesuite.likelihood.roles import Roles
from mlesuite.likelihood.tracing import is_constant

FEWEST_ROWS = 20
"""With no more rows than this, a `Deterministic` of their length is small enough to count as a derived quantity."""


class Reading:
    """A model's expressions in terms of its data and one parameter vector, `x`. Priors and Jacobians play no part.

    `data` names the model's variables that become arguments, and `order` lists parameters in the order of their labels.
    With an `open_dim`, the data's columns and the parameter of that dimension may have any length.
    """

    def __init__(
        self, model: pm.Model, data: Mapping[str, Variable], order: Sequence[str], open_dim: str | None, roles: Roles
    ) -> None:
        self.model, self.open_dim, self.roles = model, open_dim, roles
        self.free = sorted(roles.parameters, key=lambda rv: order.index(rv.name) if rv.name in order else len(order))
        may_be_infinite = {found for rv in model.observed_RVs for found in _degrees_of_freedom(model, rv)}
        blocks = []
        for rv in self.free:
            traits = traits_of(rv)
            traits = replace(traits, allow_infinite=True, null=np.inf) if rv in may_be_infinite else traits
            blocks.append(replace(self.block_of(rv.name, _shape(rv)), traits=traits))
        self.layout, self.x = Layout(blocks), pt.dvector("parameters")
        self.data = [v.type(name) if open_dim else _argument(name, v, self._row_count) for name, v in data.items()]
        self._arguments = dict(zip(data.values(), self.data))
        self.values, shift = {}, 0
        for block in self.layout.blocks:
            where = self.layout.slices[block.name]
            start, stop = where.start + shift, where.stop + shift
            if open_dim and block.dims == (open_dim,):
                shift = -self.layout.size  # what follows is counted from the end
                value = self.x[start : stop + shift or None]
                self._arguments[model.dim_lengths[open_dim]] = value.shape[0]
            elif block.shape:
                value = pt.specify_shape(self.x[start : stop or None].reshape(block.shape), block.shape)
            else:
                value = self.x[start]
            self.values[block.name] = 1 / value if block.traits.allow_infinite else value

    def layout_for(self, coords: Coords) -> Layout:
        """The layout with the open dimension at its length in these coordinates."""
        if self.open_dim is None or self.open_dim not in coords:
            return self.layout
        return _resized(self.layout, self.open_dim, len(coords[self.open_dim]))

    def express(self, expressions: Sequence[Numeric]) -> list[Variable]:
        """The model's expressions in terms of `self.data` and `self.x` alone."""
        values = {rv: self.values[rv.name].astype(rv.dtype) for rv in self.model.free_RVs if rv.name in self.values}
        values |= {rv: self.model.rvs_to_values[rv] for rv in self.model.observed_RVs}
        found = graph_replace(
            [e if isinstance(e, Variable) else pt.as_tensor(e) for e in expressions], values, strict=False
        )
        frozen = {
            v: pt.constant(v.get_value())
            for v in graph_inputs(found)
            if isinstance(v, SharedVariable) and not isinstance(v.type, RandomType)
        }
        found = graph_replace(found, frozen | self._arguments, strict=False)
        return in_double_precision(found) if is_single_precision(self.model) else found

    @built_once
    def observed(self) -> list[tuple[Variable, Variable]]:
        """Each observed variable, as a random variable given the parameters, with its value."""
        rvs = self.model.observed_RVs
        return list(zip(map(self.conditional, rvs), self.express([self.model.rvs_to_values[rv] for rv in rvs])))

    def conditional(self, rv: Variable) -> Variable:
        """A random variable of the model, given those that it depends on."""
        # PyMC's densities look for constant arguments, such as an infinite end of a truncation.
        return rebuilt(rv.owner, [folded(v) for v in self.express(rv.owner.inputs)])[rv.index]

    @cached_property
    def is_censored(self) -> bool:
        return any(isinstance(rv.owner.op, CensoredRV) for rv in self.model.observed_RVs)

    @built_once
    def reads(self) -> set[str]:
        """The data that the observed variables' distributions depend on. None, for identical independent rows."""
        return self.data_behind(self._parameters)

    @property
    def _parameters(self) -> list[Variable]:
        nodes = [rv.owner for rv, _ in self.observed]
        sizes = [node.op.size_param(node) for node in nodes if getattr(node.op, "signature", None)]
        return [v for node in nodes for v in node.inputs if v not in sizes]

    @built_once
    def observations(self) -> set[str]:
        """The data that hold the observed values."""
        return self.data_behind([value for _, value in self.observed])

    @property
    def resizable(self) -> bool:
        """Whether the functions take data of any length."""
        return all(variable.type.shape[0] is None for variable in self.data if variable.ndim)

    @cached_property
    def _row_count(self) -> int:
        """Of the first observed variable, as the model was built."""
        values = [self.model.rvs_to_values[rv] for rv in self.model.observed_RVs[:1]]
        return max((len(np.atleast_1d(value_of(leaf))) for leaf in graph_inputs(values)), default=0)

    @built_once
    def terms(self) -> list[Variable]:
        """The log-densities of each observed variable, and then each potential."""
        return [log_density(rv, value) for rv, value in self.observed] + self.express(self.model.potentials)

    @built_once
    def process(self) -> Variable | None:
        """The observed variable, if it is a process and the model has nothing else."""
        is_alone = len(self.observed) == 1 and not self.model.potentials
        return self.observed[0][0] if is_alone and isinstance(self.observed[0][0].owner.op, ProcessRV) else None

    @built_once
    def regressors(self) -> set[str]:
        """The data that each row's distribution reads, other than through the state of a process."""
        return self.values_behind(self._parameters if self.process is None else process_inputs(self.process).regressors)

    @built_once
    def uses_sample_statistics(self) -> bool:
        """Whether the first state or a constant of the process is made from the observations."""
        inputs = process_inputs(self.process)
        return bool(self.values_behind([*inputs.initial, *inputs.constants]) & self.observations)

    def values_behind(self, expressions: Sequence[Variable]) -> set[str]:
        """As `data_behind`, without the arrays of which they read only the length."""
        lengths = [v for v in ancestors(expressions) if v.owner and isinstance(v.owner.op, Shape | Shape_i)]
        return {v.name for v in ancestors(expressions, lengths) if v in self.data and v.ndim}

    def data_behind(self, expressions: Sequence[Variable]) -> set[str]:
        """The names of the arrays that some expressions read."""
        return {v.name for v in graph_inputs(expressions) if v in self.data and v.ndim}

    @built_once
    def deterministics(self) -> tuple[Layout, dict[str, Variable]]:
        """The derived quantities, and the states, which have a value for each row."""
        blocks, states = [], {}
        for variable, expressed in zip(self._computable, self.express(self._computable)):
            shape = static_shape(expressed)
            is_as_long_as_data = len(shape) > 0 and shape[0] == self._row_count
            is_by_row = None in shape or (is_as_long_as_data and self._row_count > FEWEST_ROWS)
            if not is_by_row:
                blocks += [] if self._reads(variable, self.roles.latent) else [self.block_of(variable.name, shape)]
            elif len(shape) == 1:
                states[variable.name] = variable
            elif len(shape) == 2 and shape[1] is not None:
                labels = self.model.coords.get(self.block_of(variable.name, (0, 0)).dims[1]) or range(shape[1])
                states |= {f"{variable.name}[{label}]": variable[:, j] for j, label in enumerate(labels)}
        return Layout(blocks), states

    @built_once
    def latent_quantities(self) -> list[Variable]:
        """The latent variables, and then each `Deterministic` that depends on them."""
        return self.roles.latent + [v for v in self._computable if self._reads(v, self.roles.latent)]

    @cached_property
    def _computable(self) -> list[Variable]:
        """The deterministics, but for those that read missing values which were left out."""
        return [v for v in self.model.deterministics if not self._reads(v, self.roles.unread)]

    def _reads(self, variable: Variable, rvs: Sequence[Variable]) -> bool:
        return bool(rvs) and not set(rvs).isdisjoint(ancestors([variable], self.model.free_RVs))

    def block_of(self, name: str, shape: Sequence[Any]) -> Block:
        dims = self.model.named_vars_to_dims.get(name) or (None,) * len(shape)
        return Block(name, tuple(map(int, shape)), tuple(dims))


@lru_cache(maxsize=64)
def _resized(layout: Layout, dim: str, length: int) -> Layout:
    return Layout([replace(block, shape=(length,)) if block.dims == (dim,) else block for block in layout.blocks])


def _shape(rv: Variable) -> Sequence[int]:
    """A free variable's, which may be that of its coordinates."""
    if None not in rv.type.shape:
        return rv.type.shape
    (shape,) = constant_fold([rv.shape], raise_not_constant=False)
    return tuple(shape if isinstance(shape, np.ndarray) else interpreted([], [shape])()[0])


def value_of(variable: Variable) -> np.ndarray:
    return variable.data if isinstance(variable, Constant) else variable.get_value()


def _argument(name: str, variable: Variable, rows: int) -> Variable:
    """Only an array with a value for each row may change its length."""
    shape = np.shape(value_of(variable))
    is_open = shape[:1] == (rows,) and variable.type.shape[0] is None
    return pt.tensor(name, dtype=variable.dtype, shape=(None, *shape[1:]) if is_open else shape)


def _degrees_of_freedom(model: pm.Model, rv: Variable) -> list[Variable]:
    """The free variable that is a t's `nu`, up to a constant, if it has a lower bound and no upper one."""
    dynamics = getattr(rv.owner.op, "dynamics", None)
    node = dynamics.distribution.owner if dynamics else rv.owner
    if not isinstance(node.op, StudentTRV):
        return []
    nu = node.op.dist_params(node)[0]
    if dynamics:
        nu = dict(zip(dynamics.constants, process_inputs(rv).constants)).get(nu, nu)
    steps = [v for v in ancestors([nu], model.free_RVs) if v.owner]
    free = [v for v in steps if v in model.free_RVs]
    operations = [getattr(v.owner.op, "scalar_op", v.owner.op) for v in steps if v not in free]
    if len(free) != 1 or not all(isinstance(op, DimShuffle | ps.Add | ps.Identity) for op in operations):
        return []
    low, high = (folded(pt.as_tensor(end)) for end in support(free[0], model.rvs_to_transforms[free[0]])[:2])
    is_half_line = np.all(getattr(high, "data", 0) == np.inf) and np.all(getattr(low, "data", 0) >= 0)
    return free if is_half_line else []


def folded(variable: Variable) -> Variable:
    """A number that is computed from constants alone as one constant. Anything else as it is."""
    if not variable.owner or not hasattr(variable, "ndim") or any(n != 1 for n in variable.type.shape):
        return variable
    return pt.constant(constant_fold([variable])[0]) if is_constant(variable) else variable
