"""A PyMC model as functions of its data and one parameter vector. Priors and Jacobians play no part."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean
from pymc.exceptions import UndefinedMomentException
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import Constant, Variable, clone_replace, graph_replace
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor.basic import Alloc
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.subtensor import Subtensor

from mlesuite.base.types import TINY, Array
from mlesuite.compiler.function import Function, interpreted, shared
from mlesuite.compiler.kernel import Kernel
from mlesuite.compiler.lock import LOCK, built_once
from mlesuite.compiler.scans import lower
from mlesuite.likelihood.distributions import ErrorDistribution, LocationScaleRV, in_own_form
from mlesuite.likelihood.dynamics import Expression
from mlesuite.likelihood.layout import Layout
from mlesuite.likelihood.parameters import INFINITY, describe_support, support
from mlesuite.likelihood.process import by_row, process_inputs
from mlesuite.likelihood.random import random_function
from mlesuite.likelihood.reader import Reading
from mlesuite.likelihood.roles import Roles
from mlesuite.likelihood.simulator import Simulator, simulator_of
from mlesuite.likelihood.statistic import statistics_in

JUST_BELOW = 1e-12  # a relative step down that leaves out a value's own mass, and survives rounding


@dataclass(frozen=True)
class Outputs:
    """What a model's `graph` may return beyond its likelihood. Arrays by row end at the data's last row.

    Parameters
    ----------
    fitted : pytensor.tensor.TensorVariable, optional
        The one-step means. By default they are the mean of the observed variable.
    residuals : pytensor.tensor.TensorVariable, optional
        The standardised residuals. By default they are the normal quantiles of the probability integral transform.
    states : mapping of str to pytensor.tensor.TensorVariable, optional
        Columns of `fit.states`, beside the graph's `Deterministic` variables that have a value for each row.
    extra : mapping of str to pytensor.tensor.TensorVariable, optional
        Anything else, which a subclass of `Fit` evaluates at the estimates with `self.output(name)`.

    Examples
    --------
    >>> import pymc as pm
    >>> def graph(self, y):
    ...     mu, b = ms.parameter("mu"), ms.parameter("b", lower=0.0)
    ...     pm.Logistic("observed", mu, b, observed=y)
    ...     return ms.Outputs(residuals=(y - mu) / (b * np.pi / np.sqrt(3)))
    """

    fitted: Variable | None = None
    residuals: Variable | None = None
    states: Mapping[str, Variable] = field(default_factory=dict)
    extra: Mapping[str, Variable] = field(default_factory=dict)

    @property
    def named(self) -> dict[str, Variable]:
        """Every output by its name."""
        return {"fitted": self.fitted, "residuals": self.residuals, **self.states, **self.extra}


class Graph(Reading):
    """The functions of one model, each built on first use. All take `(*data, ..., x)`."""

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
        super().__init__(model, data, order, open_dim, roles)
        self.title, self._declared = title, outputs
        self._functions: dict[tuple, Function] = {}
        self._gradients: dict[str, Kernel] = {}

    @built_once
    def outputs(self) -> Outputs:
        return replace(self._declared, states={**self._declared.states, **self.deterministics[1]})

    @property
    def derived_layout(self) -> Layout:
        return self.deterministics[0]

    @built_once
    def _all_terms(self) -> Variable:
        return end_to_end(self.terms)

    @built_once
    def statistics(self) -> Callable:
        """`(*data) -> [the value of each marked `statistic`]`."""
        marked = statistics_in([self._all_terms])
        return interpreted(self.data, marked) if marked else lambda *_: []

    @built_once
    def kernel(self) -> Kernel:
        """`(*data, *statistics, weights, x) -> (log-likelihood, gradient, pointwise terms)`.

        The terms stand for the last rows of the data, and those with a weight of zero are left out.
        """
        given = {marked: marked.type() for marked in statistics_in([self._all_terms])}
        inputs = [*self.data, *given.values()]
        terms = graph_replace(self._all_terms, given) if given else self._all_terms

        def build() -> Kernel:
            weights = pt.dvector("weights")
            weighted = _weighted(terms, weights)
            gradient = pt.grad(weighted.sum(), self.x, disconnected_inputs="ignore")
            return Kernel([*inputs, weights, self.x], [weighted.sum(), gradient, weighted], self.title)

        return shared("kernel", [*inputs, self.x], [terms], build)

    @built_once
    def gradient_in_observations(self) -> Callable:
        """`(*data, weights, x) -> [pointwise terms, the log-likelihood's gradient in the first of the data]`."""
        weights = pt.dvector("weights")
        terms = _weighted(self._all_terms, weights)
        return interpreted([*self.data, weights, self.x], [terms, pt.grad(terms.sum(), self.data[0])])

    @built_once
    def _supports(self) -> tuple[list[Variable], list[Variable], list[Variable]]:
        lowers, uppers, ties = [], [], list(self.identifying_constraints.values())
        for rv, block in zip(self.free, self.layout.blocks):
            low, high, tie = support(rv, self.model.rvs_to_transforms[rv])
            if block.traits.allow_infinite:
                low, high = 1 / INFINITY, 1 / pt.as_tensor(low).astype("float64")
            lowers.append(pt.as_tensor(low).astype("float64"))
            uppers.append(pt.as_tensor(high).astype("float64"))
            ties += [] if tie is None else [tie]
        return self.express(lowers), self.express(uppers), self.express(ties)

    @property
    def identifying_constraints(self) -> dict[str, Variable]:
        """What `tie` declared, by the parameter that it settles."""
        return getattr(self.model, "mlesuite_ties", {})

    @built_once
    def supports(self) -> dict[str, str]:
        """Each parameter's support, in words."""
        return {rv.name: describe_support(rv, self.model.rvs_to_transforms[rv]) for rv in self.free}

    @built_once
    def bounds_read(self) -> set[str]:
        """The inputs that the bounds depend on."""
        lowers, uppers, _ = self._supports
        return {v.name for v in graph_inputs([*lowers, *uppers]) if not isinstance(v, Constant)}

    @built_once
    def bounds(self) -> Function:
        """`(*data, x) -> [lower, upper]`. An entry's bounds depend on no entry declared after it."""
        shapes = [value.shape if None in value.type.shape else value.type.shape for value in self.values.values()]
        filled = [[pt.full(shape, end).ravel() for end, shape in zip(side, shapes)] for side in self._supports[:2]]
        return self._function([pt.concatenate(side) for side in filled])

    @built_once
    def ties(self) -> Function | None:
        """`(*data, x) -> [values]` that are zero on the support, if there are any."""
        if not self._supports[2]:
            return None
        return self._function([pt.concatenate([tie.ravel() for tie in self._supports[2]])])

    @built_once
    def derived_values(self) -> dict[str, Variable]:
        names = [block.name for block in self.derived_layout.blocks]
        return dict(zip(names, self.express([self.model[name] for name in names])))

    @built_once
    def derived(self) -> Callable:
        """`(*data, x) -> [values]` of the named quantities."""
        values = pt.concatenate([value.ravel() for value in self.derived_values.values()])
        return interpreted([*self.data, self.x], [values])

    def derived_gradient(self, name: str) -> Kernel:
        """`(*data, i, x) -> (value, gradient)` of an entry of one named quantity."""
        with LOCK:
            if name not in self._gradients:
                i, whole = pt.lscalar("i"), self.derived_values[name]
                (value,) = lower([whole.ravel()[i] if whole.ndim else whole])
                outputs = [value, pt.grad(value, self.x, disconnected_inputs="ignore")]
                self._gradients[name] = Kernel([*self.data, i, self.x], outputs, f"`{name}` of {self.title}")
        return self._gradients[name]

    def output(self, names: tuple[str, ...]) -> Function:
        """`(*data, x, *extra) -> [values]` of named outputs, which may use inputs of their own, such as a grid."""
        if names not in self._functions:
            with LOCK:
                outputs, inputs = self.express([self.outputs.named[name] for name in names]), [*self.data, self.x]
                extra = [v for v in graph_inputs(outputs) if not isinstance(v, Constant) and v not in inputs]
                self._functions[names] = Function([*inputs, *extra], outputs, f"an output of {self.title}")
        return self._functions[names]

    @built_once
    def mean(self) -> Callable | None:
        """`(*data, x) -> [each observation's predictive mean]`."""
        return self._of_each_row(lambda rv, value: pt.zeros_like(value, "float64") + mean(rv))

    @built_once
    def cdf(self) -> Callable | None:
        """`(*data, x) -> [each observation's predictive distribution function just below its value, and at it]`."""

        def just_below(rv: Variable, value: Variable) -> Variable:
            if not rv.dtype.startswith("float"):
                return pt.exp(pm.logcdf(rv, value - 1))
            may_have_mass = not isinstance(rv.owner.op, RandomVariable)  # as a censored value has
            return pt.exp(pm.logcdf(rv, value - JUST_BELOW * abs(value) - TINY if may_have_mass else value))

        return self._of_each_row(just_below, lambda rv, value: pt.exp(pm.logcdf(rv, value)))

    def _of_each_row(self, *expressions: Expression) -> Callable | None:
        if len(self.observed) != 1:
            return None
        try:
            return interpreted([*self.data, self.x], [by_row(each, *self.observed[0]) for each in expressions])
        except NotImplementedError, UndefinedMomentException:
            return None

    @built_once
    def location_scale(self) -> tuple[ErrorDistribution, Callable] | None:
        """The errors of a lone series, if it has such, and `(*data, x) -> [location, squared scale, *shape]`."""
        if len(self.observed) != 1 or self.observed[0][0].ndim != 1:
            return None
        node = in_own_form(self.observed[0][0]).owner
        if not isinstance(node.op, LocationScaleRV) or self.data_behind(node.op.shape_of_errors(*node.inputs[2:])):
            return None
        return node.op.errors, interpreted([*self.data, self.x], node.inputs[2:])

    @built_once
    def observed_values(self) -> Callable:
        """`(*data) -> [the value of each observed variable]`."""
        return interpreted(self.data, [value for _, value in self.observed])

    @built_once
    def scored(self) -> Callable | None:
        """`(*data, x) -> [whether each row has a term]`, ending at the last row. None if all of them evidently do."""
        if len(self.observed) != 1 or self.model.potentials or not self.observed[0][1].ndim:
            return None
        value = self.observed[0][1]
        mask = pt.ones(value.shape[:1]) if self.process is None else process_inputs(self.process).scored
        is_sliced = any(isinstance(getattr(v.owner, "op", None), Subtensor) for v in ancestors([value]))
        if not is_sliced and not self.values_behind([mask]) and mask.owner and isinstance(mask.owner.op, Alloc):
            return None
        return interpreted([*self.data, self.x], [mask.reshape((value.shape[0], -1)).any(axis=1)])

    @built_once
    def simulator(self) -> Simulator:
        assert self.process is not None
        return simulator_of(self.process.owner.op.dynamics, self.process.ndim)

    @built_once
    def process_inputs(self) -> Callable:
        """`(*data, x) -> [the process's inputs]`."""
        assert self.process is not None
        return interpreted([*self.data, self.x], process_inputs(self.process).flat())

    def at_typical_latent(self, data: Sequence[np.ndarray], x: Array) -> Array:
        """The vector that any of the functions takes: the parameters, and any latent variables at typical values."""
        return x

    def _function(self, outputs: Sequence[Variable]) -> Function:
        inputs = [*self.data, self.x]
        return shared("outputs", inputs, outputs, lambda: Function(inputs, outputs, f"the constraints of {self.title}"))

    @built_once
    def draw(self) -> Callable:
        """`(rng, *data, x) -> [a draw of each observed variable, given the data that its distribution reads]`."""
        return random_function([*self.data, self.x], [rv for rv, _ in self.observed])


def end_to_end(terms: Sequence[Variable]) -> Variable:
    return pt.concatenate([part.ravel() for part in terms]).astype("float64")


def _weighted(terms: Variable, weights: Variable) -> Variable:
    """The terms, ready to be differentiated."""
    (lowered,) = rewrite_pregrad(lower(clone_replace([terms])))  # it rewrites in place
    return lowered * weights[-lowered.shape[0] :]


def tie(expression: Variable, of: str) -> None:
    """Keep an expression of the parameters at zero, to choose among points that fit equally well.

    Each tie takes one from the count of free parameters. It lapses if the user fixes an entry of the
    parameter that it is `of`, since that makes the choice instead.
    """
    vars(pm.modelcontext(None)).setdefault("mlesuite_ties", {})[of] = expression
