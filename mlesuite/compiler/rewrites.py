"""The few rewrites that a graph needs before it runs as NumPy calls."""

from collections.abc import Sequence
from functools import cache

from pymc.logprob.utils import CheckParameterValue, local_check_parameter_to_ninf_switch
from pytensor import config
from pytensor.compile import optdb
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.graph import Apply, FunctionGraph, Variable, node_rewriter
from pytensor.graph.rewriting.basic import GraphRewriter, MergeOptimizer, SequentialGraphRewriter, dfs_rewriter
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import toposort
from pytensor.tensor.rewriting.blockwise import local_useless_unbatched_blockwise

from mlesuite.compiler.loop import skip_unused_outputs
from mlesuite.compiler.scans import has_stock_scan, lower_scan


def for_numpy(outputs: Sequence[Variable], guarded: bool = False) -> list[Variable]:
    """A few quick passes. To be `guarded` against overflow and NaN as compiled code is takes many times longer."""
    graph = FunctionGraph(outputs=list(outputs), copy_inputs=False)
    with config.change_flags(cxx=""):
        dfs_rewriter(local_useless_unbatched_blockwise, inline, ignore_newtrees=False).rewrite(graph)
        dfs_rewriter(lower_scan).rewrite(graph)
        _rewriter(guarded, has_stock_scan(graph.outputs)).rewrite(graph)
    return graph.outputs


@cache
def _rewriter(guarded: bool, has_scan: bool) -> GraphRewriter:
    """A stock scan needs most of PyTensor's rewrites to keep only the steps that are read, as in rejection sampling."""
    if has_scan:
        passes = Mode("py", "fast_run").excluding("fusion", "inplace").optimizer
    else:
        guards = ["canonicalize", "stabilize"] if guarded else []
        passes = optdb.query(RewriteDatabaseQuery(["minimum_compile", *guards]))
    return SequentialGraphRewriter(passes, MergeOptimizer(), dfs_rewriter(skip_unused_outputs))


@node_rewriter([OpFromGraph])
def inline(fgraph: FunctionGraph, node: Apply) -> list[Variable]:
    return node.op.fgraph.bind(node.inputs)


def without_checks(outputs: Sequence[Variable]) -> list[Variable]:
    """A density that is minus infinity at an invalid parameter, where PyMC's would raise."""
    if not any(isinstance(node.op, CheckParameterValue) for node in toposort(outputs)):
        return list(outputs)
    graph = FunctionGraph(outputs=list(outputs), copy_inputs=False)
    dfs_rewriter(local_check_parameter_to_ninf_switch).rewrite(graph)
    return graph.outputs
