"""Replace `pytensor.scan` by a `Loop`, before differentiation.

The stock loop allocates on every step, and its gradient is slow to rewrite.
"""

from collections.abc import Sequence

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, FunctionGraph, Variable, node_rewriter
from pytensor.graph.rewriting.basic import MergeOptimizer, dfs_rewriter
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan
from pytensor.tensor.basic import infer_static_shape
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.subtensor import IncSubtensor, Subtensor, get_idx_list

from mlesuite.compiler.loop import STOCK, Loop, warn_of_stock_scan
from mlesuite.compiler.program import CannotLower
from mlesuite.compiler.step import Step


def lower(outputs: Sequence[Variable]) -> list[Variable]:
    """The same outputs, with every scan that can be lowered replaced by a `Loop`."""
    if not has_stock_scan(outputs):
        return list(outputs)
    graph = FunctionGraph(outputs=list(outputs), copy_inputs=False)
    MergeOptimizer().rewrite(graph)  # equal scans would not be equal loops
    dfs_rewriter(lower_scan).rewrite(graph)
    return graph.outputs


def has_stock_scan(outputs: Sequence[Variable]) -> bool:
    return any(isinstance(node.op, Scan) for node in toposort(outputs))


@node_rewriter([Scan])
def lower_scan(fgraph: FunctionGraph, node: Apply) -> dict[Variable, Variable] | None:
    info = node.op.info
    if node.op.name == STOCK or info.n_mit_mot or any(isinstance(v.type, RandomType) for v in node.inputs):
        return None  # the gradient of a stock scan, of which the user has heard, or a simulation
    try:
        pasts, steps = _as_loop(node)
    except CannotLower as obstacle:
        warn_of_stock_scan("The step of a scan", str(obstacle))
        return None
    # A scan returns its first states and its steps in one buffer, from which callers cut the steps.
    replacements: dict[Variable, Variable] = {}
    for buffer, past, rows, lag in zip(node.outputs, pasts, steps, [-min(taps) for taps in info.tap_array]):
        cuts = [client for client, _ in fgraph.clients[buffer] if _cuts_from(client, lag)]
        replacements |= {cut.outputs[0]: rows for cut in cuts}
        if len(cuts) < len(fgraph.clients[buffer]):
            replacements[buffer] = pt.concatenate([past, rows])
    replacements |= zip(node.outputs[len(pasts) :], steps[len(pasts) :])
    return {old: old.type.filter_variable(new) for old, new in replacements.items()}


def _as_loop(node: Apply) -> tuple[list[Variable], list[Variable]]:
    """The first rows of each state's buffer, and every output's value after each step."""
    op, (inputs, outputs) = node.op, _inner_graph(node.op)
    if op.info.as_while or op.info.n_untraced_sit_sot:
        raise CannotLower("a condition for stopping" if op.info.as_while else "a state that is no array")
    if not all(isinstance(variable.type, pt.TensorType) for variable in node.inputs[1:]):
        raise CannotLower("an input that is no dense array")
    rows, constants = op.inner_seqs(inputs), op.inner_non_seqs(inputs)
    sequences, outer_constants = op.outer_seqs(node.inputs), op.outer_non_seqs(node.inputs)
    shapes = {row: static_shape(sequence, 1) for row, sequence in zip(rows, sequences)}
    shapes |= {inner: static_shape(outer) for inner, outer in zip(constants, outer_constants)}

    # A state with several taps becomes a chain of states, each handing its value to the one before.
    pasts, states, first, updates = [], [], [], []
    tapped = iter(inputs[len(rows) :])
    buffers = [*op.outer_mitsot(node.inputs), *op.outer_sitsot(node.inputs)]
    outputs = [inner.astype(outer.dtype) for inner, outer in zip(outputs, node.outputs)]
    for buffer, taps, output in zip(buffers, op.info.tap_array, outputs):
        by_tap = {tap: next(tapped) for tap in taps}
        chain = [by_tap[tap] if tap in by_tap else output.type() for tap in range(min(taps), 0)]
        past = _past(buffer, len(chain))
        pasts.append(past)
        states += chain
        first += [past[i] for i in range(len(chain))]
        updates += [*chain[1:], output]
        shapes |= dict.fromkeys(chain, static_shape(past, 1))

    loop = Loop(Step(rows, states, constants, updates, outputs, shapes))
    results = loop(node.inputs[0], *sequences, *first, *outer_constants, return_list=True)
    # A gradient needs the states before each step in any case, so one that is emitted as it is need not be kept twice.
    kept, emitted = dict(zip(states, results[len(states) :])), results[2 * len(states) :]
    return pasts, [kept.get(_copied(output), rows) for output, rows in zip(outputs, emitted)]


def _copied(variable: Variable) -> Variable:
    while isinstance(getattr(getattr(variable.owner, "op", None), "scalar_op", None), ps.Identity):
        variable = variable.owner.inputs[0]
    return variable


def _inner_graph(op: Scan) -> tuple[list[Variable], list[Variable]]:
    inner = op.fgraph.unfreeze()
    return list(inner.inputs), list(inner.outputs)


def _past(buffer: Variable, lag: int) -> Variable:
    """The first `lag` rows of a buffer that `scan` allocated, without allocating it."""
    if buffer.owner and isinstance(buffer.owner.op, IncSubtensor) and buffer.owner.inputs[1].ndim == buffer.ndim:
        return buffer.owner.inputs[1]
    return buffer[:lag]


def static_shape(array: Variable, skip: int = 0) -> tuple[int | None, ...]:
    """The lengths of the axes after the first `skip`, with None for one that is known only at run time."""
    shape = array.type.shape[skip:]
    return tuple(infer_static_shape(list(array.shape)[skip:])[1] if None in shape else shape)


def _cuts_from(node: Apply, lag: int) -> bool:
    if not isinstance(node.op, Subtensor):
        return False
    match get_idx_list(node.inputs, node.op.idx_list):
        case (slice(start=start, stop=None, step=None),):
            return bool(getattr(start, "data", None) == lag)
    return False
