"""Priors by name: checked, described, and joined into one density. Parameters without one are flat."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import isqrt
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.utils import ParameterValueError
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import Constant, Op, Variable, clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from mlesuite.base.data import Data
from mlesuite.base.options import require_option
from mlesuite.base.types import Array
from mlesuite.bayes.matrix_priors import MatrixPrior, matrix_distribution, of_distribution
from mlesuite.bayes.quantities import Quantities
from mlesuite.compiler.function import Density, interpreted, shared
from mlesuite.compiler.lock import LOCK
from mlesuite.compiler.scans import lower
from mlesuite.likelihood.graph import Graph
from mlesuite.likelihood.layout import Layout
from mlesuite.likelihood.parameters import support
from mlesuite.likelihood.precision import rebuilt
from mlesuite.likelihood.reader import folded
from mlesuite.likelihood.tracing import is_constant
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.specification import Specification

type LogPrior = Callable[[Array], Sequence[Array]]
type LogDensity = Callable[[Mapping[str, Variable]], Variable]
type Priors = Mapping[str, Variable | LogDensity] | LogDensity

FUNCTION = "a function"


@dataclass(frozen=True)
class Prior:
    """A distribution for some `entries` among the parameters and derived quantities, or a function that reads them."""

    name: str
    entries: list[int]
    dist: Variable | LogDensity
    is_given: bool = True
    """By the user, and not as the model's default."""

    def logp(self, quantities: Quantities, dist: Variable | None = None) -> Variable:
        """The log-density, perhaps under another `dist` of the same shape."""
        if not isinstance(self.dist, Variable):
            return pt.sum(self.dist(quantities))
        dist, chosen = self.dist if dist is None else dist, quantities.entries(self.entries)
        return pm.logp(dist, chosen.reshape(_shape(self.dist)) if size_of(self.dist) > 1 else chosen).sum()


def is_flat(option: Priors | str | None) -> bool:
    return option is None or (isinstance(option, str) and option == "flat")


def as_given(option: Priors | str | None) -> Priors:
    """The user's own priors in an option that may also be `"default"`."""
    if isinstance(option, str):
        require_option("priors", option, ("default",))
    return {} if option is None or isinstance(option, str) else option


def resolve(likelihood: Likelihood, given: Priors | None) -> list[Prior]:
    """The user's priors, and the model's defaults for the free entries that those leave."""
    likelihood.require_posterior()
    given = {"joint": given} if callable(given) else given or {}
    if not isinstance(given, Mapping):
        raise TypeError('`priors` maps names to distributions, as in {"nu": pm.Gamma.dist(2, 0.1)}, or is a function.')
    with LOCK:
        quantities = Quantities(likelihood)
        is_fixed = [label in likelihood.fixed_derived for label in likelihood.derived_labels]
        taken, priors = np.r_[~likelihood.free, np.array(is_fixed, bool)], []
        checked = [_given(name, dist, Quantities(likelihood)) for name, dist in given.items()]
        for prior in sorted(checked, key=lambda prior: (callable(prior.dist), len(prior.entries))):
            left = [i for i in prior.entries if not taken[i]]
            if not left and not callable(prior.dist):
                raise ValueError(f"`{prior.name}` is fixed, or has a prior already, so this one would have no effect.")
            is_scalar = not callable(prior.dist) and size_of(prior.dist) == 1
            priors.append(replace(prior, entries=left) if is_scalar else prior)
            taken[_moving(prior, likelihood)] = True
        priors.sort(key=lambda prior: list(given).index(prior.name))
        for name, dist in likelihood.model.priors(likelihood.data).items():
            entries = quantities.positions(name)
            if left := [i for i in entries if not taken[i]]:
                is_scalar = not callable(dist) and size_of(dist) == 1
                priors.append(Prior(name, left if is_scalar else entries, dist, is_given=False))
                if name in given:
                    raise ValueError(
                        f"The function named `{name}` does not depend on all of that parameter. Rename it."
                    )
    return priors


def _moving(prior: Prior, likelihood: Likelihood) -> list[int]:
    """The entries that a prior depends on. A function may read a whole array and use a part of it."""
    layout, graph = likelihood.layout, likelihood.graph
    in_arrays = [j for j in prior.entries if j < layout.size and layout.owners[j].shape]
    if not callable(prior.dist) or isinstance(prior.dist, MatrixPrior) or not in_arrays:
        return prior.entries
    function = interpreted([*graph.data, graph.x], lower([prior.logp(Quantities(likelihood))]))
    x = np.random.default_rng(0).uniform(0.2, 0.4, layout.size)
    base, *moved = (function(*likelihood.arrays, x + 0.01 * (np.arange(len(x)) == j))[0] for j in (-1, *in_arrays))
    unused = [j for j, value in zip(in_arrays, moved) if np.isfinite(base) and value == base]
    return [j for j in prior.entries if j not in unused]


def _given(name: str, dist: Any, quantities: Quantities) -> Prior:
    if (node := matrix_distribution(dist)) is not None:
        entries = quantities.positions(name)
        block = quantities.layout.owners[entries[0]]
        if name not in quantities.layout.slices or not block.traits.symmetric:
            raise ValueError(f"`{name}` is no covariance matrix, so its prior cannot be a Wishart or an LKJ.")
        size = isqrt(2 * block.shape[-1])
        if size_of(node.default_output()) not in (size**2, block.shape[-1]):
            raise ValueError(f"`{name}` is {size} by {size}, and its prior is not.")
        dist = of_distribution(name, node, describe(node.default_output()))
    if not callable(dist):
        _check(name, dist, quantities.positions(name), quantities.layout)
        return Prior(name, quantities.positions(name), dist)
    rule = "A prior that is a function takes a map of tensors, and gives a tensor made from them by `pt` or `pm.logp`."
    try:
        log_density = dist(quantities)
    except TypeError as error:
        raise TypeError(rule) from error
    if not isinstance(log_density, Variable) or not quantities.read:
        raise TypeError(rule)
    return Prior(name, sorted(quantities.read), dist)


def _check(name: str, dist: Variable, entries: list[int], layout: Layout) -> None:
    op = getattr(getattr(dist, "owner", None), "op", None)
    if not isinstance(op, RandomVariable | SymbolicRandomVariable) or any(v.name for v in ancestors([dist]) if v.owner):
        raise TypeError(f"The prior of `{name}` must be made by `.dist`, as in pm.Gamma.dist(2, 0.1), not {dist!r}.")
    if not dist.dtype.startswith("float"):
        raise ValueError(f"`{name}` is continuous, so its prior cannot be discrete.")
    if size_of(dist) not in (1, len(entries)):
        raise ValueError(f"`{name}` has {len(entries)} value(s), and its prior has {size_of(dist)}.")
    if isinstance(op, FlatRV | HalfFlatRV) and layout.reciprocal[entries].any():
        raise ValueError(f"A flat prior on `{name}` gives no posterior: the likelihood levels off as it grows.")


def describe(dist: Variable | LogDensity) -> str:
    """A distribution with the arguments that `.dist` takes in order. PyMC keeps a rate as its reciprocal."""
    if not isinstance(dist, Variable):
        return getattr(dist, "description", FUNCTION)
    op, shown = dist.owner.op, []
    for argument in (arguments := _arguments(dist)):
        if is_constant(argument):
            is_rate = op.name in ("exponential", "gamma") and argument is arguments[-1]
            value = np.ravel(value_of(argument)) ** (-1.0 if is_rate else 1)
            shown.append(f"{value[0]:.4g}" if (value == value[0]).all() else "[...]")
        else:
            shown.append(describe(argument) if getattr(argument.owner, "op", None) in _random_ops(dist) else "...")
    name = getattr(op, "_print_name", [op.name])[0].replace("_lkjcholeskycov", "LKJCholeskyCov")
    return f"{name}({', '.join(shown)})"


@np.errstate(all="ignore")
def scaled_to_data(model: Specification, data: Data) -> set[str]:
    """The parameters whose default priors change with the observations."""
    values = np.random.default_rng(0).uniform(0.01, 0.1, data.y.shape)
    with LOCK:
        one, other = (model.priors(data.observing(scale * values)) for scale in (1, 2))
        return {name for name in one if describe(one[name]) != describe(other[name])}


def supports(priors: Sequence[Prior], size: int) -> tuple[Array, Array]:
    """The natural bounds that the priors themselves set."""
    ends = np.array([np.full(size, -np.inf), np.full(size, np.inf)])
    for prior in priors:
        for side, end in zip(ends, () if callable(prior.dist) else support(prior.dist)[:2]):
            if is_constant(end := pt.as_tensor(end)):
                side[prior.entries] = np.ravel(value_of(end))
    return ends[0], ends[1]


def mass_between(priors: Sequence[Prior], low: Array, high: Array) -> Array:
    """The weight that each entry's prior puts between two ends. One where that cannot be told."""
    mass = np.ones(len(low))
    for prior in priors:
        if not isinstance(prior.dist, Variable) or isinstance(prior.dist.owner.op, FlatRV | HalfFlatRV):
            continue
        ends = np.array([low[prior.entries], high[prior.entries]])
        plain = isinstance(prior.dist.owner.op, RandomVariable) and size_of(prior.dist) == 1
        if plain and all(map(is_constant, _arguments(prior.dist))):
            with LOCK, suppress(NotImplementedError, ParameterValueError):
                below = np.exp(value_of(pm.logcdf(prior.dist, ends.clip(-1e100, 1e100))))
                mass[prior.entries] = np.nan_to_num(below[1] - below[0], nan=1)
    return mass


def density(likelihood: Likelihood, priors: Sequence[Prior], compiled: bool) -> LogPrior | None:
    """`x -> (log prior, gradient, each prior's term)`. The first two are of the engine's vector. None if that is flat.

    Hyperparameters are arguments of the function, so defaults that follow the data share its machine code.
    """
    graph, reciprocals = likelihood.graph, np.flatnonzero(likelihood.layout.reciprocal)
    if not priors and not len(reciprocals):
        return None
    with LOCK:
        quantities, terms = Quantities(likelihood), []
        hyperparameters: dict[Variable, Array] = {}
        for prior in priors:
            if not isinstance(prior.dist, Variable):
                terms.append(prior.logp(quantities))
                continue
            lifted = {v: v.type() for v in _arguments(prior.dist) if is_constant(v) and np.isfinite(value_of(v)).all()}
            hyperparameters |= {new: np.array(value_of(old), order="C") for old, new in lifted.items()}
            terms.append(prior.logp(quantities, expressed(graph, prior.dist, lifted)))
        inputs, each = [*hyperparameters, *graph.data, graph.x], pt.as_tensor(terms, dtype="float64")
        log_jacobian = pt.add(0.0, *(-2 * pt.log(graph.x[i]) for i in reciprocals))

        def build() -> Density:
            (lowered,) = rewrite_pregrad(lower(clone_replace([each])))
            total = lowered.sum() + log_jacobian
            gradient = pt.grad(total, graph.x, disconnected_inputs="ignore")
            return Density(inputs, [total, gradient, lowered], f"the priors of {graph.title}")

        function = shared("priors", inputs, [each, log_jacobian], build)
    return partial(function.implementation(compiled), *hyperparameters.values(), *likelihood.arrays)


def expressed(graph: Graph, dist: Variable, replaced: Mapping[Variable, Variable]) -> Variable:
    """A distribution in terms of the graph's data and vector, with some of its arguments `replaced`."""
    inputs = dist.owner.inputs
    return rebuilt(dist.owner, [replaced.get(old, folded(new)) for old, new in zip(inputs, graph.express(inputs))])[
        dist.index
    ]


def _arguments(dist: Variable) -> list[Variable]:
    op = dist.owner.op
    inputs = op.dist_params(dist.owner) if isinstance(op, RandomVariable) else dist.owner.inputs
    return [v for v in inputs if hasattr(v, "dtype") and v.type.shape != (0,)]


def _random_ops(dist: Variable) -> list[Op]:
    ops = [v.owner.op for v in ancestors([dist]) if v.owner]
    return [op for op in ops if isinstance(op, RandomVariable | SymbolicRandomVariable)]


def value_of(variable: Variable) -> Array:
    return variable.data if isinstance(variable, Constant) else interpreted([], [variable])()[0]


def _shape(dist: Variable) -> tuple[int, ...]:
    return dist.type.shape if None not in dist.type.shape else tuple(value_of(dist.shape))


def size_of(dist: Variable) -> int:
    return int(np.prod(_shape(dist)))
