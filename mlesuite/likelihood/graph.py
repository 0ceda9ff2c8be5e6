"""A PyMC model as functions of its data and one parameter vector. Priors and Jacobians play no part."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean
from pymc.exceptions import UndefinedMomentException
from pymc.pytensorf import constant_fold, rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable, graph_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from mlesuite.likelihood.compiler import compiled, interpreted
from mlesuite.likelihood.layout import Block, Layout
from mlesuite.likelihood.lock import LOCK
from mlesuite.likelihood.lowering import lower
from mlesuite.likelihood.parameters import INFINITY, Traits, describe_support, support, traits_of
from mlesuite.likelihood.precision import in_double_precision, is_single_precision, rebuilt


def built_once[T](build: Callable[[Any], T]) -> "cached_property[T]":
    """A cached property that threads build one at a time."""

    @wraps(build)
    def locked(self: Any) -> T:
        with LOCK:
            return vars(self)[build.__name__] if build.__name__ in vars(self) else build(self)

    return cached_property(locked)


@dataclass(frozen=True)
class Outputs:
    """What a graph offers beyond its likelihood. Arrays by row end at the data's last row."""

    fitted: Variable | None = None
    """One-step means. By default, the mean of the observed variable."""

    residuals: Variable | None = None
    """Standardised residuals. By default, the normal quantiles of the predictive distribution function."""

    states: Mapping[str, Variable] = field(default_factory=dict)
    extra: Mapping[str, Variable] = field(default_factory=dict)
    """Anything else, for the model's own use through `Graph.output`."""

    @property
    def named(self) -> dict[str, Variable]:
        return {"fitted": self.fitted, "residuals": self.residuals, **self.states, **self.extra}


class Graph:
    """The functions of one model, each built on first use. All take `(*data, ..., x)`.

    `data` names the model's variables that become arguments. `order` lists parameters in the order
    of their labels, and `terms` gives the log-density of an observed variable at a value.
    """

    def __init__(
        self,
        model: pm.Model,
        data: Mapping[str, Variable],
        outputs: Outputs,
        title: str,
        order: Sequence[str] = (),
        terms: Callable[[Variable, Variable], Variable] = pm.logp,
        traits: Callable[[Variable], Traits] = traits_of,
    ) -> None:
        self.model, self.title, self.outputs, self._terms = model, title, outputs, terms
        self._functions: dict[tuple, Callable] = {}
        self._free = sorted(model.free_RVs, key=lambda rv: [*order, rv.name].index(rv.name))
        self.layout = Layout([replace(self._block(rv), traits=traits(rv)) for rv in self._free])
        self.x = pt.dvector("parameters")
        self.data = [variable.type(name) for name, variable in data.items()]
        self._arguments = dict(zip(data.values(), self.data))
        self.values = {}
        for block in self.layout.blocks:
            where = self.layout.slices[block.name]
            value = pt.specify_shape(self.x[where].reshape(block.shape), block.shape)
            value = value if block.shape else self.x[where.start]
            self.values[block.name] = 1 / value if block.traits.allow_infinite else value

    def express(self, expressions: Sequence[Any]) -> list[Variable]:
        """The model's expressions in terms of `self.data` and `self.x` alone."""
        values = {rv: self.values[rv.name].astype(rv.dtype) for rv in self._free}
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
        distributions = []
        for rv in self.model.observed_RVs:
            value, *inputs = self.express([self.model.rvs_to_values[rv], *rv.owner.inputs])
            # PyMC's densities look for constant arguments, such as an infinite end of a truncation.
            inputs = [folded(v) for v in inputs]
            distributions.append((rebuilt(rv.owner, inputs)[rv.index], value))
        return distributions

    @built_once
    def kernel(self) -> Callable:
        """`(*data, weights, x) -> (log-likelihood, gradient, pointwise terms)`.

        The terms stand for the last rows of the data, and those with a weight of zero are left out.
        """
        parts = [self._terms(*distribution) for distribution in self.observed] + self.express(self.model.potentials)
        terms = pt.concatenate([part.ravel() for part in parts]).astype("float64")
        weights = pt.dvector("weights")
        (terms,) = rewrite_pregrad(lower([terms]))
        terms = terms * weights[-terms.shape[0] :]
        gradient = pt.grad(terms.sum(), self.x, disconnected_inputs="ignore")
        return compiled([*self.data, weights, self.x], [terms.sum(), gradient, terms], self.title)

    @built_once
    def _supports(self) -> tuple[list[Variable], list[Variable], list[Variable]]:
        lowers, uppers, ties = [], [], list(self.gauges.values())
        for rv, block in zip(self._free, self.layout.blocks):
            low, high, tie = support(rv, self.model.rvs_to_transforms[rv])
            if block.traits.allow_infinite:
                low, high = 1 / INFINITY, 1 / pt.as_tensor(low).astype("float64")
            lowers.append(pt.as_tensor(low).astype("float64"))
            uppers.append(pt.as_tensor(high).astype("float64"))
            ties += [] if tie is None else [tie]
        return self.express(lowers), self.express(uppers), self.express(ties)

    @property
    def gauges(self) -> dict[str, Variable]:
        """What `tie` declared, by the parameter that it settles."""
        return getattr(self.model, "mlesuite_ties", {})

    @built_once
    def supports(self) -> dict[str, str]:
        """Each parameter's support, in words."""
        return {rv.name: describe_support(rv, self.model.rvs_to_transforms[rv]) for rv in self._free}

    @built_once
    def bounds_read(self) -> set[str]:
        """The inputs that the bounds depend on."""
        lowers, uppers, _ = self._supports
        return {v.name for v in graph_inputs([*lowers, *uppers]) if not isinstance(v, Constant)}

    @built_once
    def bounds(self) -> Callable:
        """`(*data, x) -> (lower, upper)`. An entry's bounds depend on no entry declared after it."""
        sides, inputs = self._supports[:2], [*self.data, self.x]
        shapes = [block.shape for block in self.layout.blocks]
        ends = [pt.concatenate([pt.full(shape, end).ravel() for end, shape in zip(side, shapes)]) for side in sides]
        if self.bounds_read:
            return compiled(inputs, ends, self.title)
        constant = tuple(interpreted([], ends)())
        return lambda *_: constant

    @built_once
    def ties(self) -> Callable | None:
        """`(*data, x) -> values` that are zero on the support, if there are any."""
        if not self._supports[2]:
            return None
        values = pt.concatenate([tie.ravel() for tie in self._supports[2]])
        function = compiled([*self.data, self.x], [values], self.title)
        return lambda *inputs: function(*inputs)[0]

    @built_once
    def derived_layout(self) -> Layout:
        return Layout([self._block(v) for v in self.model.deterministics if v.name not in self.outputs.named])

    @built_once
    def _derived(self) -> Variable:
        variables = self.express([self.model[block.name] for block in self.derived_layout.blocks])
        return pt.concatenate([pt.zeros(0), *(variable.ravel() for variable in variables)])

    @built_once
    def derived(self) -> Callable:
        """`(*data, x) -> [values]` of the named quantities."""
        return interpreted([*self.data, self.x], [self._derived])

    @built_once
    def derived_fast(self) -> Callable:
        return compiled([*self.data, self.x], [self._derived], self.title)

    @built_once
    def derived_gradient(self) -> Callable:
        """`(*data, i, x) -> (value, gradient)` of one named quantity."""
        i = pt.lscalar("i")
        (value,) = lower([self._derived[i]])
        gradient = pt.grad(value, self.x, disconnected_inputs="ignore")
        return compiled([*self.data, i, self.x], [value, gradient], self.title)

    def output(self, names: tuple[str, ...], fast: bool = False) -> Callable:
        """`(*data, x, **extra) -> [values]` of named outputs, compiled if they are to be `fast`.

        An output may use symbolic inputs of its own, such as a grid. They are passed by name.
        """
        if (names, fast) not in self._functions:
            with LOCK:
                outputs = self.express([self.outputs.named[name] for name in names])
                inputs = [*self.data, self.x]
                extra = [v for v in graph_inputs(outputs) if not isinstance(v, Constant) and v not in inputs]
                inputs += extra
                function = compiled(inputs, outputs, self.title) if fast else interpreted(inputs, outputs)
                self._functions[names, fast] = lambda *given, **named: function(
                    *given, *(np.array(named[v.name], v.dtype, order="C") for v in extra)
                )
        return self._functions[names, fast]

    @built_once
    def reads(self) -> set[str]:
        """The data that the observed variables' distributions depend on. None, for identical independent rows."""
        arguments = [v for rv, _ in self.observed for v in rv.owner.inputs if getattr(v, "dtype", "") == "float64"]
        return {v.name for v in graph_inputs(arguments) if v in self.data}

    @property
    def resizable(self) -> bool:
        """Whether the functions take data of any length."""
        return all(variable.type.shape[:1] == (None,) for variable in self.data)

    @built_once
    def mean(self) -> Callable | None:
        """`(*data, x) -> [each observation's predictive mean]`."""
        return self._of_the_distribution(lambda rv, value: pt.zeros_like(value, "float64") + mean(rv))

    @built_once
    def cdf(self) -> Callable | None:
        """`(*data, x) -> [each observation's predictive distribution function, just below and at its value]`."""

        def around(rv: Variable, value: Variable) -> Variable:
            at = pt.exp(pm.logcdf(rv, value)).ravel()
            if rv.dtype.startswith("float") and isinstance(rv.owner.op, RandomVariable):  # no value has a mass
                return pt.stack([at, at])
            below = value - 1e-12 * abs(value) - 1e-300 if rv.dtype.startswith("float") else value - 1
            return pt.stack([pt.exp(pm.logcdf(rv, below)).ravel(), at])

        return self._of_the_distribution(around)

    def _of_the_distribution(self, expression: Callable[[Variable, Variable], Variable]) -> Callable | None:
        if len(self.observed) != 1:
            return None
        try:
            return interpreted([*self.data, self.x], [expression(*self.observed[0])])
        except (NotImplementedError, UndefinedMomentException):
            return None

    @built_once
    def draw(self) -> Callable:
        """`(rng, *data, x) -> [a draw of each observed variable, given the data that its distribution reads]`."""
        draws = [rv for rv, _ in self.observed]
        shared = [v for v in graph_inputs(draws) if isinstance(v.type, RandomType)]
        rngs = [rng.type() for rng in shared]
        function = interpreted([*rngs, *self.data, self.x], graph_replace(draws, dict(zip(shared, rngs))))
        return lambda rng, *inputs: function(*rng.spawn(len(rngs)), *inputs)

    def _block(self, variable: Variable) -> Block:
        shape = variable.type.shape
        if None in shape:
            (found,) = constant_fold([variable.shape], raise_not_constant=False)
            shape = found.data if isinstance(found, Constant) else found
            shape = shape if isinstance(shape, np.ndarray) else interpreted([], [shape])()[0]
        dims = self.model.named_vars_to_dims.get(variable.name) or (None,) * len(shape)
        return Block(variable.name, tuple(map(int, shape)), tuple(dims))


def folded(variable: Variable) -> Variable:
    """A number that is computed from constants alone as one constant. Anything else as it is."""
    if not variable.owner or not hasattr(variable, "ndim") or any(n != 1 for n in variable.type.shape):
        return variable
    is_constant = all(isinstance(leaf, Constant) for leaf in graph_inputs([variable]))
    return pt.constant(constant_fold([variable])[0]) if is_constant else variable


def tie(expression: Variable, of: str) -> None:
    """Keep an expression of the parameters at zero, to choose among points that fit equally well.

    Each tie takes one from the count of free parameters. It lapses if the user fixes an entry of the
    parameter that it is `of`, since that makes the choice instead.
    """
    vars(pm.modelcontext(None)).setdefault("mlesuite_ties", {})[of] = expression
