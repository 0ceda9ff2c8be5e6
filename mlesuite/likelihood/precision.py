"""A graph that its user built under `floatX=float32`, in double precision. Differences of gradients need it."""

from collections.abc import Sequence
from copy import copy

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pymc.initial_point import make_initial_point_expression
from pymc.pytensorf import find_rng_nodes, replace_rng_nodes, reseed_rngs
from pytensor import config
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan

from mlesuite.compiler.function import interpreted
from mlesuite.compiler.lock import LOCK


def in_double_precision(outputs: Sequence[Variable], known: dict[Variable, Variable] | None = None) -> list[Variable]:
    """The same outputs with nothing rounded on the way. `known` has replacements for some of the inputs."""
    known = dict(known or {})

    def doubled(variable: Variable) -> Variable:
        if variable not in known:
            known[variable] = variable.astype("float64") if _is_single(variable) else variable
        return known[variable]

    for node in toposort(outputs, blockers=list(known)):
        known.update(zip(node.outputs, rebuilt(node, [doubled(variable) for variable in node.inputs])))
    return [doubled(variable) for variable in outputs]


def rebuilt(node: Apply, inputs: Sequence[Variable]) -> list[Variable]:
    """A node's outputs from other inputs, in double precision where they were in single."""
    op = node.op
    if not any(map(_is_single, [*node.inputs, *node.outputs])):
        return op.make_node(*inputs).outputs
    if isinstance(getattr(op, "scalar_op", None), ps.Cast) and _is_single(node.out):
        return [inputs[0].astype("float64")]
    if isinstance(op, OpFromGraph | Scan):
        inner = op.fgraph.unfreeze()
        arguments = {variable: _placeholder(variable) for variable in inner.inputs}
        graph = FunctionGraph(list(arguments.values()), in_double_precision(inner.outputs, arguments))
        is_scan = isinstance(op, Scan)
        op = Scan(graph.inputs, graph.outputs, op.info, name=op.name) if is_scan else op.clone_with_inner_graph(graph)
    elif getattr(op, "dtype", None) == "float32":
        op = copy(op)
        op.dtype = "float64"
    return op.make_node(*inputs).outputs


def is_single_precision(model: pm.Model) -> bool:
    return any(map(_is_single, model.basic_RVs))


def initial_point(model: pm.Model) -> dict[str, np.ndarray]:
    """PyMC's starting values, which it can work out only in the precision that the model was built in."""
    with LOCK, config.change_flags(floatX="float32" if is_single_precision(model) else "float64"):
        expressions = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=model.rvs_to_initial_values,
        )
        expressions = replace_rng_nodes(expressions)
        reseed_rngs(find_rng_nodes(expressions), 0)
        return dict(zip([rv.name for rv in model.free_RVs], interpreted([], expressions)()))


def _is_single(variable: Variable) -> bool:
    return getattr(variable.type, "dtype", None) == "float32"


def _placeholder(variable: Variable) -> Variable:
    return variable.type.clone(dtype="float64")() if _is_single(variable) else variable.type()
