"""Paths of a process whose distribution must be drawn from at each step: all paths at once, a step at a time."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, FunctionGraph, Variable, clone_replace, vectorize_graph
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable

from mlesuite.base.types import Array
from mlesuite.compiler.function import interpreted
from mlesuite.compiler.rewrites import inline
from mlesuite.compiler.scans import has_stock_scan
from mlesuite.likelihood.dynamics import Dynamics, ProcessInputs

type Paths = Callable[[ProcessInputs[Array], int, np.random.Generator], Array]


def one_step_draws(dynamics: Dynamics, inputs: ProcessInputs[Variable]) -> Callable[..., list[Array]] | None:
    """`(*inputs, *generators) -> [a draw at each step, given the observed past]`, all steps at once."""
    zero = pt.scalar(dtype="int8")
    if (draw := _draw_by_path(dynamics, zero)) is None:
        return None
    rows = {zero: pt.zeros_like(inputs.scored, "int8")}
    rows |= zip(dynamics.states, dynamics.at_each_step(dynamics.states, inputs))
    rows |= zip([*dynamics.regressors.values(), *dynamics.constants], [*inputs.regressors, *inputs.constants])
    return interpreted([*inputs.flat(), *dynamics.generators], [vectorize_graph(draw, rows)])


def stepwise_paths(dynamics: Dynamics) -> Paths | None:
    """`(inputs, count, rng) -> draws by path and step`."""
    zero, scored = pt.scalar(dtype="int8"), pt.dscalar()
    if (draw := _draw_by_path(dynamics, zero)) is None:
        return None
    updates = clone_replace(dynamics.updates, {dynamics.y: pt.switch(scored, draw, dynamics.y)}, rebuild_strict=False)
    by_path = {one: pt.tensor(dtype=one.dtype, shape=(None, *one.type.shape)) for one in (zero, *dynamics.states)}
    arguments = [*by_path.values(), dynamics.y, scored, *dynamics.regressors.values(), *dynamics.constants]
    step = interpreted([*arguments, *dynamics.generators], vectorize_graph([draw, *updates], by_path))

    def paths(inputs: ProcessInputs[Array], count: int, rng: np.random.Generator) -> Array:
        zeros, generators, draws = np.zeros(count, np.int8), rng.spawn(len(dynamics.generators)), []
        observed = inputs.observed.reshape(len(inputs.scored), *inputs.observed.shape[1 : 1 + dynamics.y.ndim])
        states = inputs.initial
        for row in zip(observed, inputs.scored, *inputs.regressors):
            states = [np.full((count, *first.shape), state) for first, state in zip(inputs.initial, states)]
            drawn, *states = step(zeros, *states, *row, *inputs.constants, *generators)
            draws.append(drawn)
        return np.stack(draws, axis=1)

    return paths


def _draw_by_path(dynamics: Dynamics, zero: Variable) -> Variable | None:
    """One draw, which becomes many when `zero` does. None if it is itself a loop, as rejection sampling is."""
    graph = FunctionGraph(outputs=[dynamics.distribution], copy_inputs=False)
    dfs_rewriter(inline, ignore_newtrees=False).rewrite(graph)
    if has_stock_scan(graph.outputs):
        return None
    for node in list(toposort(graph.outputs)):
        if isinstance(node.op, RandomVariable):
            graph.replace_all(list(zip(node.outputs, _by_path(node, zero))), import_missing=True)
    return graph.outputs[0]


def _by_path(node: Apply, zero: Variable) -> list[Variable]:
    """A draw whose parameters have its size, and depend on the path. Otherwise all paths might share one draw."""
    op, parameters = node.op, list(node.op.dist_params(node))
    size = op.size_param(node)
    if hasattr(size, "ndim"):
        core_shapes = [list(p.shape)[p.ndim - ndim :] for p, ndim in zip(parameters, op.ndims_params)]
        parameters = [pt.broadcast_to(p, [*size, *core]) for p, core in zip(parameters, core_shapes)]
    return op.make_node(op.rng_param(node), None, parameters[0] + zero, *parameters[1:]).outputs
