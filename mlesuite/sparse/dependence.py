"""Which entries of a graph's output depend on which entries of an input vector: the pattern of its Jacobian.

The pattern is carried through the graph an operation at a time, so it holds at every point. An operation that has no
rule here is taken to mix all its entries.
"""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor.basic as basic
import pytensor.tensor.subtensor as subtensor
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from scipy import sparse

from mlesuite.compiler.numpy_calls import node_function
from mlesuite.compiler.numpy_source import NumPySource
from mlesuite.compiler.operations import is_matrix_product
from mlesuite.compiler.rewrites import for_numpy, without_checks

type Pattern = sparse.csr_array
"""A boolean matrix with a row for each entry of an array."""

type Known = dict[Variable, Any]

REARRANGING = (
    *(subtensor.Subtensor, subtensor.AdvancedSubtensor, DimShuffle, Reshape, SpecifyShape),
    *(basic.Join, basic.Split, basic.Alloc, basic.MakeVector, basic.ExtractDiag, TypeCastingOp, CheckAndRaise),
)
INCREMENTING = subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor

MOST_ENTRIES = 20_000_000
MOST_PRODUCTS = 1_000_000_000
"""Of any one pattern, and of the work of making it."""


class TooDense(Exception):
    """A pattern, or the factor of one, is past its limit."""


class Dependence:
    """The pattern of `output` in `vector`, given the `data`. It holds whatever the other `variables` are."""

    def __init__(
        self, data: Sequence[Variable], variables: Sequence[Variable], vector: Variable, output: Variable
    ) -> None:
        (self.output,), self.vector = for_numpy(without_checks([output])), vector
        self._varying, dependent, self._nodes = {*variables, vector}, {vector}, []
        for node in toposort([self.output]):
            if any(v in self._varying for v in _read_by_value(node)):
                self._varying.update(node.outputs)
            if any(v in dependent for v in _read_by_value(node)) and any(map(_is_real, node.outputs)):
                dependent.update(filter(_is_real, node.outputs))
                self._nodes.append(node)
        arrays = [v for node in self._nodes for v in (*node.inputs, *node.outputs) if hasattr(v, "shape")]
        self._arrays = list(dict.fromkeys([self.output, *arrays]))
        self._consulted = list(dict.fromkeys(v for node in self._nodes for v in self._consults(node)))
        outputs = [*(v.shape for v in self._arrays), *self._consulted]
        self._measure = NumPySource([*data, *variables, vector], outputs).function()
        lengths = [v for v in ancestors(self._consulted) if v.owner and isinstance(v.owner.op, Shape | Shape_i)]
        read = set(ancestors(self._consulted, lengths))
        self.reads = [i for i, v in enumerate(data) if v in read]
        """The data whose values shape the pattern, as group indices do. Of the others only the shapes matter."""

    def _consults(self, node: Apply) -> list[Variable]:
        """The inputs whose values its rule reads: positions, or a design matrix with its zeros."""
        if isinstance(node.op, REARRANGING + INCREMENTING):
            return [v for v in node.inputs if not _is_real(v)]
        if is_matrix_product(node.op) or isinstance(getattr(node.op, "scalar_op", None), ps.Mul):
            return [v for v in node.inputs if v not in self._varying and v.type.broadcastable.count(False) > 1]
        return []

    def pattern(self, *inputs: np.ndarray) -> Pattern:
        """It takes the data, any values of the variables, and any vector of the right length."""
        found, size = self._measure(*inputs), len(inputs[-1])
        shapes = {v: tuple(shape.tolist()) for v, shape in zip(self._arrays, found)}
        values = dict(zip(self._consulted, found[len(self._arrays) :]))
        patterns = {self.vector: sparse.eye_array(size, dtype=bool, format="csr")}
        last_use = {v: node for node in self._nodes for v in node.inputs}
        for node in self._nodes:
            for output in filter(_is_real, node.outputs):
                parts = list(self._parts(node, output, patterns, shapes, values))
                patterns[output] = sum(parts[1:], parts[0])
            for v in {v for v in node.inputs if last_use[v] is node}:
                patterns.pop(v, None)
        return patterns.get(self.output, sparse.csr_array((prod(shapes[self.output]), size), dtype=bool))

    def _parts(self, node: Apply, output: Variable, patterns: Known, shapes: Known, values: Known) -> Iterator[Pattern]:
        """What an output takes from each input that depends on the vector."""
        op, shape, read = node.op, shapes[output], _read_by_value(node)
        has_fixed_positions = not any(v in self._varying for v in self._consults(node))
        for i, source in enumerate(node.inputs):
            if source not in patterns or source not in read:
                continue
            pattern, entries = patterns[source], _numbered(shapes[source])
            if isinstance(op, Elemwise):
                masks = [values[v] != 0 for v in self._consults(node)]
                yield _gathered(pattern, np.broadcast_to(np.where(masks[0], entries, -1) if masks else entries, shape))
            elif isinstance(op, REARRANGING) and has_fixed_positions:
                arguments = [np.full(shapes[v], -1.0) if _is_real(v) else values[v] for v in node.inputs]
                arguments[i] = entries.astype(float)
                yield _gathered(pattern, node_function(node)(*arguments)[output.index].astype(int))
            elif isinstance(op, INCREMENTING) and has_fixed_positions:
                index = subtensor.unflatten_index_variables([values[v] for v in node.inputs[2:]], op.idx_list)
                targets = _numbered(shape)[tuple(index)]
                if i == 0 and op.set_instead_of_inc:
                    entries[tuple(index)] = -1
                yield _gathered(pattern, entries) if i == 0 else _merged(pattern, entries, targets, prod(shape))
            elif is_matrix_product(op) and output.ndim == 2:
                other = node.inputs[1 - i]
                mask = sparse.csr_array(values[other] != 0 if other in values else np.ones(shapes[other], bool))
                _require_affordable(mask.nnz * shape[i])
                identity = sparse.eye_array(shape[i], dtype=bool)
                yield _product(
                    sparse.kron(mask, identity, "csr") if i else sparse.kron(identity, mask.T, "csr"), pattern
                )
            else:
                from_source, to_output = _independent_blocks(node, source, output, shapes)
                count = to_output.max(initial=0) + 1
                blocks = _merged(pattern, entries, from_source, count)
                yield _gathered(blocks, np.broadcast_to(to_output, shape))


def _independent_blocks(node: Apply, source: Variable, output: Variable, shapes: Known) -> tuple[Any, Any]:
    """For the entries of an input and of an output, the block within which the operation mixes them."""
    op, shape = node.op, shapes[output]
    if isinstance(op, Blockwise):
        batch = _numbered(shape[: op.batch_ndim(node)])
        of_source, of_output = (batch.reshape(batch.shape + (1,) * (v.ndim - batch.ndim)) for v in (source, output))
        return of_source, of_output
    axes = getattr(op, "axis", None)
    if axes is None or not (isinstance(op, CAReduce) or shapes[source] == shape):
        return np.zeros((), int), np.zeros((), int)
    kept = np.array(shapes[source])
    kept[np.array(axes, int)] = 1
    blocks = _numbered(tuple(kept))
    return blocks, blocks.reshape(shape) if isinstance(op, CAReduce) else blocks


def _numbered(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(prod(shape)).reshape(shape)


def _gathered(pattern: Pattern, rows: np.ndarray) -> Pattern:
    """These rows of a pattern. A negative number gives an empty one."""
    rows = rows.ravel()
    if len(rows) == pattern.shape[0] and (rows == np.arange(len(rows))).all():
        return pattern
    return _merged(pattern, rows[rows >= 0], np.flatnonzero(rows >= 0), len(rows))


def _merged(pattern: Pattern, rows: np.ndarray, targets: np.ndarray, count: int) -> Pattern:
    """`count` rows, each the union of the `rows` whose target it is."""
    rows, targets = (each.ravel() for each in np.broadcast_arrays(rows, targets))
    links = sparse.csr_array((np.ones(len(rows), bool), (targets, rows)), (count, pattern.shape[0]))
    return _product(links, pattern)


def _product(links: Pattern, pattern: Pattern) -> Pattern:
    products = links @ np.diff(pattern.indptr).astype(float)
    _require_affordable(products.clip(max=pattern.shape[1]).sum(), products.sum())
    return links @ pattern


def _require_affordable(entries: float, products: float = 0) -> None:
    if entries > MOST_ENTRIES or products > MOST_PRODUCTS:
        raise TooDense


def _is_real(variable: Variable) -> bool:
    return getattr(variable.type, "dtype", "").startswith("float")


def _read_by_value(node: Apply) -> list[Variable]:
    if isinstance(node.op, Shape | Shape_i):
        return []
    return node.inputs[1:] if isinstance(getattr(node.op, "scalar_op", None), ps.Second) else node.inputs
