"""What an operation on arrays of known shape does, learnt by running it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor.basic as basic
import pytensor.tensor.subtensor as subtensor
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Op, Variable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, SpecifyShape

from mlesuite.compiler.program import CannotLower

SELECTING = (
    *(DimShuffle, Reshape, SpecifyShape, TypeCastingOp, basic.Alloc, basic.ExtractDiag, basic.Split),
    *(basic.ScalarFromTensor, basic.TensorFromScalar, subtensor.Subtensor, subtensor.AdvancedSubtensor),
)
"""Operations whose every entry is one of their first input's."""


class Piece(NamedTuple):
    """What one input adds to one output: `output[target[j]] += weights[j] * input[source[j]]`."""

    input: int
    output: int
    source: np.ndarray
    target: np.ndarray
    weights: np.ndarray


def is_matrix_product(op: Op) -> bool:
    return isinstance(getattr(op, "core_op", op), Dot)


def linear_inputs(node: Apply) -> int:
    """How many leading inputs an operation is linear in. The rest are indices or shapes."""
    op = node.op
    if isinstance(op, SELECTING) or (isinstance(op, CumOp) and op.mode == "add"):
        return 1
    if isinstance(op, subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor):
        return 2
    if isinstance(op, basic.Join | basic.MakeVector):
        return len(node.inputs)
    raise CannotLower(str(op))


def linear_map(
    node: Apply, shapes: Sequence[tuple[int, ...]], indices: Sequence[np.ndarray]
) -> tuple[list[tuple[int, ...]], list[Piece]]:
    """The shapes of the outputs, and where each entry goes, from running the operation on one unit entry at a time."""
    if isinstance(node.op, SELECTING) and node.inputs[0].dtype == "float64":
        return _selection(node, shapes[0], indices)
    probes = [np.zeros(shape) for shape in shapes]
    output_shapes = [result.shape for result in perform(node, [*probes, *indices])]
    moves: dict[tuple[int, int], list[tuple]] = defaultdict(list)
    for i, probe in enumerate(probes):
        for source in np.ndindex(probe.shape):
            probe[source] = 1
            for j, weights in enumerate(perform(node, [*probes, *indices])):
                moves[i, j] += [(source, target, weights[tuple(target)]) for target in np.argwhere(weights)]
            probe[source] = 0
    return output_shapes, [Piece(*pair, *map(np.array, zip(*found))) for pair, found in moves.items() if found]


def _selection(
    node: Apply, shape: tuple[int, ...], indices: Sequence[np.ndarray]
) -> tuple[list[tuple[int, ...]], list[Piece]]:
    """One run on the entries' own numbers shows where all of them go."""
    places, numbers = np.argwhere(np.ones(shape)), np.arange(np.prod(shape, dtype=int)).reshape(shape)
    results = perform(node, [numbers, *indices])
    return [result.shape for result in results], [
        Piece(0, j, places[result.ravel().astype(int)], np.argwhere(np.ones(result.shape)), np.ones(result.size))
        for j, result in enumerate(results)
        if result.size
    ]


def perform(node: Apply, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    def typed(variable: Variable, entries: np.ndarray) -> Any:
        if not hasattr(variable.type, "dtype"):  # None, or a slice
            return entries.item()
        values = np.array(entries, variable.type.dtype)
        return values[()] if isinstance(variable.type, ps.ScalarType) else values

    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(map(typed, node.inputs, inputs)), storage)
    return [np.asarray(cell[0]) for cell in storage]
