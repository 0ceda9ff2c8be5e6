"""From a step that is written as Python functions to a scan that runs as fast as one tuned by hand.

The functions are called once, on placeholders. Whatever else of the model they use becomes a constant of the step.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedGrad
from pytensor.graph import Constant, Variable, graph_replace, vectorize_graph
from pytensor.graph.basic import equal_computations
from pytensor.graph.replace import _vectorize_node
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.tensor.elemwise import DimShuffle

from mlesuite.compiler.scans import static_shape
from mlesuite.compiler.unroll import fixed_entries
from mlesuite.likelihood.distributed_lag import written_out
from mlesuite.likelihood.lowering import recursion
from mlesuite.likelihood.precision import in_double_precision

type Bindings = dict[Variable, Variable]
"""Each placeholder of a step, with what it stands for outside."""

COSTLY = (ps.Exp, ps.Expm1, ps.Log, ps.Log1p)
"""A loop's gradient computes its step again, so these are taken outside wherever the state does not enter."""

# PyTensor would vectorise this identity as a loop over the rows.
_vectorize_node.register(DisconnectedGrad, lambda op, node, array: op.make_node(array))


TYPED_DIGITS = 8
"""A number with more digits than this was computed, as `y.std()` is, and not typed."""


def is_statistic(variable: Variable) -> bool:
    """Whether it is a constant that would differ in a model that is built again on other data."""
    if not isinstance(variable, Constant) or getattr(variable, "dtype", "") != "float64" or variable.ndim:
        return False
    return bool(np.isfinite(variable.data) and float(f"{variable.data:.{TYPED_DIGITS}g}") != variable.data)


def is_constant(variable: Variable) -> bool:
    return all(isinstance(leaf, Constant) for leaf in graph_inputs([variable]))


def placeholder(array: Variable, of_row: bool = False) -> Variable:
    """One for an array, or for a row of it."""
    dtype = "float64" if array.dtype.startswith("float") else array.dtype
    return pt.tensor(dtype=dtype, shape=static_shape(array, of_row))


def fixed(array: Variable) -> np.ndarray:
    """The entries of an array that no parameter moves, with NaN for the others."""
    return fixed_entries(array, pm.modelcontext(None).free_RVs)


def cut_out(outputs: Sequence[Variable], placeholders: Sequence[Variable]) -> tuple[list[Variable], Bindings]:
    """The outputs in terms of placeholders alone, and the constants that this adds to them.

    Entries that no parameter moves are written into the step, where zeros and ones cost nothing.
    """
    inner, constants = {variable: variable for variable in placeholders}, {}
    for outer in _inputs_from_outside(outputs, placeholders):
        if outer in inner or (is_constant(outer) and not any(map(is_statistic, graph_inputs([outer])))):
            continue
        if twins := [known for known in inner if known.owner and equal_computations([known], [outer])]:
            inner[outer] = inner[twins[0]]
            continue
        shape = static_shape(outer)
        known = np.array(np.nan) if None in shape or is_constant(outer) else fixed(pt.specify_shape(outer, shape))
        moving = np.flatnonzero(np.isnan(known))
        inner[outer] = pt.constant(np.nan_to_num(known, posinf=np.inf, neginf=-np.inf).astype(outer.dtype))
        if len(moving) == known.size:
            inner[outer] = placeholder(outer)
            constants[inner[outer]] = outer.astype(inner[outer].dtype)
        elif len(moving):
            entries = outer.ravel()[moving]
            values = placeholder(entries)
            constants[values] = entries.astype(values.dtype)
            inner[outer] = inner[outer].ravel()[moving].set(values).reshape(shape)
    return in_double_precision(outputs, inner), constants


def _inputs_from_outside(outputs: Sequence[Variable], placeholders: Sequence[Variable]) -> list[Variable]:
    """The arrays that the step takes from the model. A transpose stays within it, so as to be no second constant."""
    within = descendants(placeholders, outputs)
    arrays = {v for v in ancestors(outputs) if isinstance(v.type, pt.TensorType)} - within
    outside = {v for v in arrays if not isinstance(getattr(v.owner, "op", None), DimShuffle)}
    return [v for v in ancestors(outputs, blockers=outside) if v in outside]


def descendants(sources: Iterable[Variable], outputs: Sequence[Variable]) -> set[Variable]:
    """The sources, and what depends on them on the way to the outputs."""
    found = set(sources)
    for node in toposort(outputs):
        if not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def at_each(expression: Variable, one: Variable, entries: Variable) -> Variable:
    """An expression of `one` at each of some entries. PyTensor alone would copy a parameter that another bounds."""
    within = descendants([one], [expression])
    outside = [v for v in ancestors([expression], set(ancestors([expression])) - within) if v not in within]
    return vectorize_graph(expression, {one: entries} | {v: v for v in outside})


def scan_over(
    rows: Bindings, states: Bindings, constants: Bindings, updates: Sequence[Variable], emitted: Sequence[Variable]
) -> list[Variable]:
    """What a step emits on each row, as its `states` go on to their `updates`."""
    outputs = written_out([*updates, *emitted])
    recursive = descendants(states, outputs)
    costly = [v for v in ancestors(outputs) if v.owner and isinstance(getattr(v.owner.op, "scalar_op", None), COSTLY)]
    outside = (set(costly) & descendants(rows, outputs)) - recursive
    used = list(ancestors(outputs, outside))
    hoisted = [v for v in used if v in outside]
    sequences = {row: array for row, array in rows.items() if row in used}
    sequences |= dict(zip(hoisted, vectorize_graph(hoisted, rows | constants)))
    constants = {constant: value for constant, value in constants.items() if constant in used}

    def step(*values: Variable) -> list[Variable]:
        arguments = dict(zip([*sequences, *states, *constants], values))
        return [v.copy() if hasattr(v, "ndim") else v for v in graph_replace(outputs, arguments, strict=False)]

    first, steps = [*states.values(), *[None] * len(emitted)], next(iter(rows.values())).shape[0]
    return recursion(step, list(sequences.values()), first, list(constants.values()), steps)[len(states) :]


def follow(step: Callable[..., tuple[list, list]], initial: Sequence[Variable], *rows: Variable) -> list[Variable]:
    """Run `step(state, *row) -> (next state, emitted)` down the rows, for a recursion that has no distribution."""
    states = {placeholder(part): part for part in initial}
    by_row = {placeholder(array, of_row=True): array for array in rows}
    updates, emitted = step(list(states), *by_row)
    outputs, constants = cut_out([*updates, *emitted], [*states, *by_row])
    return scan_over(by_row, states, constants, outputs[: len(states)], outputs[len(states) :])
