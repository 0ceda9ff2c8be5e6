"""A weighted sum of many past values, in the step of a process.

Its state is what the past already adds to each of the coming sums. Fed the data, the sums are one convolution,
unless what is summed depends on them. A short path needs only the beginning of the state.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op, Variable, graph_replace
from pytensor.graph.traversal import ancestors, toposort

from mlesuite.base.types import Array
from mlesuite.likelihood.convolution import convolve


def distributed_lag(ahead: Variable, weights: Variable, value: Variable) -> tuple[Variable, Variable]:
    """`weights[0] * value + weights[1] * (the value before) + ...`, and the next `ahead`, which is a state.

    `ahead` has what earlier values add to this sum and to each later one, and is as long as `weights`.
    """
    if ahead.type.shape[0] is None:
        raise ValueError("The state of a distributed lag needs a length that is known when the graph is built.")
    total, following = DistributedLag()(ahead, weights, value)
    return total, following


class DistributedLag(Op):
    """It marks the sum for the engine, and is `written_out` in any loop that still has it."""

    __props__ = ()
    gufunc_signature = "(n),(n),()->(),(n)"

    def make_node(self, ahead: Variable, weights: Variable, value: Variable) -> Apply:
        return Apply(self, [ahead, weights, value], [pt.dscalar(), ahead.type()])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Array]]) -> None:
        ahead, weights, value = inputs
        totals = ahead + weights * value
        outputs[0][0], outputs[1][0] = np.asarray(totals[0]), np.append(totals[1:], 0.0)


def written_out(outputs: Sequence[Variable]) -> list[Variable]:
    """The same outputs, with each distributed lag in plain operations."""
    while node := next((node for node in toposort(outputs) if isinstance(node.op, DistributedLag)), None):
        ahead, weights, value = node.inputs
        totals = ahead + weights * value
        following = pt.specify_shape(pt.concatenate([totals[1:], np.zeros(1)]), ahead.type.shape)
        outputs = graph_replace(outputs, dict(zip(node.outputs, (totals[0], following))), strict=False)
    return list(outputs)


def lags_in(updates: dict[Variable, Variable], rows: Iterable[Variable]) -> dict[Variable, Apply]:
    """The states that serve a distributed lag with constant weights and nothing else, each with its node."""
    found, varying = {}, {*updates, *rows}
    for state, update in updates.items():
        if (node := update.owner) and isinstance(node.op, DistributedLag) and node.inputs[0] is state:
            others = [*node.inputs[1:], *(other for key, other in updates.items() if key is not state)]
            is_private = {state, update}.isdisjoint(ancestors(others, node.outputs[:1]))
            if is_private and varying.isdisjoint(ancestors([node.inputs[1]])):
                found[state] = node
    return found


def sums_of(ahead: Variable, weights: Variable, values: Variable) -> Variable:
    """The sum at each of the `values`, followed by the state after the last."""
    sums = pt.concatenate([convolve(values, weights), np.zeros(1)])
    return sums[: ahead.shape[0]].inc(ahead)


def cut_short(
    lags: Iterable[Variable], reach: int, first: dict[Variable, Variable], updates: Sequence[Variable]
) -> tuple[dict[Variable, Variable], list[Variable]]:
    """The states with their first values, and their updates, with only the first `reach` entries of these `lags`."""
    states, values = list(first), list(first.values())
    for i in [i for i, state in enumerate(first) if state in lags and state.type.shape[0] > reach]:
        node, states[i], values[i] = updates[i].owner, pt.tensor(dtype="float64", shape=(reach,)), values[i][:reach]
        total, following = distributed_lag(states[i], node.inputs[1][:reach], node.inputs[2])
        updates = graph_replace([*updates[:i], following, *updates[i + 1 :]], {node.outputs[0]: total}, strict=False)
    return dict(zip(states, values)), list(updates)
