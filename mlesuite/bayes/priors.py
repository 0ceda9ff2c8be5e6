"""Priors by name: checked, described, and joined into one density. Parameters without one are flat."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.utils import ParameterValueError
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import Constant, Op, Variable, clone_replace
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor.random.op import RandomVariable

from mlesuite.base.types import Array, Mask
from mlesuite.compiler.function import Density, interpreted
from mlesuite.compiler.lock import LOCK
from mlesuite.likelihood.graph import Graph
from mlesuite.likelihood.layout import Layout
from mlesuite.likelihood.parameters import support
from mlesuite.likelihood.precision import rebuilt
from mlesuite.likelihood.reader import folded
from mlesuite.likelihood.tracing import is_constant


@dataclass(frozen=True)
class Prior:
    """A distribution for some entries of the parameter vector."""

    name: str
    entries: list[int]
    dist: Variable

    def logp(self, values: Variable, dist: Variable | None = None) -> Variable:
        """The log-density of the prior's entries among natural `values`."""
        dist = self.dist if dist is None else dist
        chosen = values[self.entries]
        return pm.logp(dist, chosen.reshape(_shape(self.dist)) if _size(self.dist) > 1 else chosen).sum()


def resolve(
    defaults: Mapping[str, Variable],
    given: Mapping[str, Variable] | None,
    layout: Layout,
    labels: Sequence[str],
    free: Mask,
) -> list[Prior]:
    """The user's priors, and the defaults for the free entries that those leave."""
    if not isinstance(given or {}, Mapping):
        raise TypeError('`priors` maps names to distributions, as in {"nu": pm.Gamma.dist(2, 0.1)}.')
    priors, taken = [], ~free
    for name, dist in (given or {}).items():
        entries = layout.positions(name, labels)
        _check(name, dist, entries, layout)
        if taken[entries].all():
            raise ValueError(f"`{name}` is fixed, or has a prior already, so this prior would have no effect.")
        priors.append(Prior(name, entries, dist))
        taken[entries] = True
    for name, dist in defaults.items():
        entries = layout.positions(name, labels)
        if left := [i for i in entries if not taken[i]]:
            priors.append(Prior(name, left if _size(dist) == 1 else entries, dist))
    return priors


def _check(name: str, dist: Variable, entries: list[int], layout: Layout) -> None:
    op = getattr(getattr(dist, "owner", None), "op", None)
    if not isinstance(op, RandomVariable | SymbolicRandomVariable) or any(v.name for v in ancestors([dist]) if v.owner):
        raise TypeError(f"The prior of `{name}` must be made by `.dist`, as in pm.Gamma.dist(2, 0.1), not {dist!r}.")
    if not dist.dtype.startswith("float"):
        raise ValueError(f"`{name}` is continuous, so its prior cannot be discrete.")
    if _size(dist) not in (1, len(entries)):
        raise ValueError(f"`{name}` has {len(entries)} value(s), and its prior has {_size(dist)}.")
    if isinstance(op, FlatRV | HalfFlatRV) and layout.reciprocal[entries].any():
        raise ValueError(f"A flat prior on `{name}` gives no posterior: the likelihood levels off as it grows.")


def describe(dist: Variable) -> str:
    """A distribution as its user wrote it: PyMC keeps a rate as one over a number, and the number is shown."""
    op, shown = dist.owner.op, []
    for argument in _arguments(dist):
        leaves = list(graph_inputs([argument]))
        if is_constant(argument):
            value = np.ravel(leaves[0].data if len(leaves) == 1 else _value(argument))
            shown.append(f"{value[0]:.4g}" if (value == value[0]).all() else "[...]")
        else:
            shown.append(describe(argument) if getattr(argument.owner, "op", None) in _random_ops(dist) else "...")
    return f"{getattr(op, '_print_name', [op.name])[0]}({', '.join(shown)})"


def limits(priors: Sequence[Prior], size: int) -> tuple[Array, Array]:
    """The natural bounds that the priors themselves set."""
    ends = np.array([np.full(size, -np.inf), np.full(size, np.inf)])
    for prior in priors:
        for side, end in zip(ends, support(prior.dist)[:2]):
            if is_constant(end := pt.as_tensor(end)):
                side[prior.entries] = np.ravel(_value(end))
    return ends[0], ends[1]


def mass_between(priors: Sequence[Prior], lower: Array, upper: Array) -> Array:
    """The weight that each entry's prior puts between two ends. One where that cannot be told."""
    mass = np.ones(len(lower))
    for prior in priors:
        ends = np.array([lower[prior.entries], upper[prior.entries]])
        plain = isinstance(prior.dist.owner.op, RandomVariable) and _size(prior.dist) == 1
        if plain and all(map(is_constant, _arguments(prior.dist))):
            with LOCK, suppress(NotImplementedError, ParameterValueError):
                below = np.exp(_value(pm.logcdf(prior.dist, ends.clip(-1e100, 1e100))))
                mass[prior.entries] = np.nan_to_num(below[1] - below[0], nan=1)
    return mass


def density(
    graph: Graph, layout: Layout, priors: Sequence[Prior], compiled: bool
) -> Callable[..., tuple[Array, Array]] | None:
    """`(*data, x) -> (log prior, gradient)` in the engine's vector. None if that is flat.

    Hyperparameters are arguments of the compiled code, so defaults that follow the data share it.
    """
    reciprocals = np.flatnonzero(layout.reciprocal)
    if not priors and not len(reciprocals):
        return None
    with LOCK:
        values = pt.concatenate([value.ravel() for value in graph.values.values()])
        total = pt.add(0.0, *(-2 * pt.log(graph.x[i]) for i in reciprocals))
        hyperparameters: dict[Variable, Array] = {}
        for prior in priors:
            node = prior.dist.owner
            lifted = {v: v.type() for v in _arguments(prior.dist) if is_constant(v) and np.isfinite(_value(v)).all()}
            hyperparameters |= {new: np.array(_value(old), order="C") for old, new in lifted.items()}
            inputs = [lifted.get(old, folded(new)) for old, new in zip(node.inputs, graph.express(node.inputs))]
            total += prior.logp(values, rebuilt(node, inputs)[prior.dist.index])
        total = rewrite_pregrad(clone_replace(total))
        gradient = pt.grad(total, graph.x, disconnected_inputs="ignore")
        inputs = [*hyperparameters, *graph.data, graph.x]
        function = Density(inputs, [total, gradient], f"the priors of {graph.title}").implementation(compiled)
    arguments = list(hyperparameters.values())
    return lambda *inputs: function(*arguments, *inputs)


def _arguments(dist: Variable) -> list[Variable]:
    op = dist.owner.op
    inputs = op.dist_params(dist.owner) if isinstance(op, RandomVariable) else dist.owner.inputs
    return [v for v in inputs if hasattr(v, "dtype") and v.type.shape != (0,)]


def _random_ops(dist: Variable) -> list[Op]:
    ops = [v.owner.op for v in ancestors([dist]) if v.owner]
    return [op for op in ops if isinstance(op, RandomVariable | SymbolicRandomVariable)]


def _value(variable: Variable) -> Array:
    return variable.data if isinstance(variable, Constant) else interpreted([], [variable])()[0]


def _shape(dist: Variable) -> tuple[int, ...]:
    return dist.type.shape if None not in dist.type.shape else tuple(_value(dist.shape))


def _size(dist: Variable) -> int:
    return int(np.prod(_shape(dist)))
