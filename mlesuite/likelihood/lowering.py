"""Scans that are lowered to fast loops in any PyMC compile. Other people's are lowered only inside `ms.fit`."""

from collections.abc import Callable, Sequence
from typing import Any

import pytensor
from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph, Variable, node_rewriter
from pytensor.scan.op import Scan

from mlesuite.compiler.scans import lower_scan

NAME = "mlesuite"


def recursion(
    step: Callable,
    sequences: Sequence[Any],
    first: Sequence[Any],
    constants: Sequence[Any] = (),
    steps: Variable | None = None,
) -> list[Variable]:
    """`pytensor.scan` of `step(*rows, *states, *constants)`, giving a list of its stacked outputs.

    `first` has the first value of each state, and `None` for an output that is not fed back. The
    step may use arithmetic, matrix products, sums and constant indices.
    By default it takes as many `steps` as the shortest sequence has rows.
    """
    outputs = pytensor.scan(
        step, list(sequences), list(first), list(constants), n_steps=steps, name=NAME, return_updates=False
    )
    return outputs if isinstance(outputs, list) else [outputs]


@node_rewriter([Scan])
def lower_own_scan(fgraph: FunctionGraph, node: Apply) -> dict[Variable, Variable] | None:
    return lower_scan.transform(fgraph, node) if node.op.name == NAME else None


# PyMC canonicalises a graph before it differentiates it.
optdb["canonicalize"].register("mlesuite_lowering", lower_own_scan, "fast_run")
