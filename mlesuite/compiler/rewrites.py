"""The few rewrites that a graph needs before it runs as NumPy calls."""

from collections.abc import Sequence

import pymc  # noqa: F401  (registers the rewrite named in CHECKS)
from pytensor import config
from pytensor.compile import optdb
from pytensor.graph import FunctionGraph, Variable
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.graph.rewriting.db import RewriteDatabaseQuery

from mlesuite.compiler.loop import skip_unused_outputs
from mlesuite.compiler.lowering import lower

CHECKS = "local_check_parameter_to_ninf_switch"  # an invalid parameter gives -inf, not an error


def for_numpy(outputs: Sequence[Variable], is_density: bool) -> list[Variable]:
    """A density and its gradient also get the guards against overflow and NaN that compiling gives them."""
    graph = FunctionGraph(outputs=lower(outputs), copy_inputs=False)
    guards = ["canonicalize", "stabilize", CHECKS] if is_density else []
    with config.change_flags(cxx=""):
        optdb.query(RewriteDatabaseQuery(["minimum_compile", "merge", *guards])).rewrite(graph)
    dfs_rewriter(skip_unused_outputs).rewrite(graph)
    return graph.outputs
