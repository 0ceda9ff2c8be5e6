"""Where each parameter sits in the engine's vector, and what users call it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product
from math import prod

import numpy as np

from mlesuite.base.errors import DataError
from mlesuite.base.types import Array, Coords, Mask, Params, Point
from mlesuite.likelihood.parameters import INFINITY, Traits


@dataclass(frozen=True)
class Block:
    """One named array in a vector."""

    name: str
    shape: tuple[int, ...]
    dims: tuple[str | None, ...]
    traits: Traits = Traits()  # noqa: RUF009  (immutable)
    shown_as: str = ""
    """The name in its labels, where another block has that name."""

    def axes(self, coords: Coords) -> list[Sequence]:
        return [coords.get(dim or "") or range(n) for dim, n in zip(self.dims, self.shape)]

    def labels(self, coords: Coords) -> list[str]:
        if not self.shape:
            return [self.name]
        name, axes = self.shown_as or self.name, (map(str, axis) for axis in self.axes(coords))
        return [f"{name}[{entry}]" for entry in map(", ".join, product(*axes))]


class Layout:
    """Blocks laid end to end. The vector holds natural values, but the reciprocal of one that may be infinite."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = tuple(blocks)
        ends = [0, *accumulate(prod(block.shape) for block in blocks)]
        self.size = ends[-1]
        self.slices = {block.name: slice(a, b) for block, a, b in zip(blocks, ends, ends[1:])}
        self._any_reciprocal = any(block.traits.allow_infinite for block in blocks)

    @cached_property
    def owners(self) -> list[Block]:
        """The block of each entry."""
        return [block for block in self.blocks for _ in range(prod(block.shape))]

    @cached_property
    def reciprocal(self) -> Mask:
        return np.array([block.traits.allow_infinite for block in self.owners], bool)

    def labels(self, coords: Coords) -> list[str]:
        return [label for block in self.blocks for label in block.labels(coords)]

    def to_internal(self, values: Array) -> Array:
        """From natural values to the engine's vector, or back."""
        flipped = np.array(values, float)
        if self._any_reciprocal:
            with np.errstate(divide="ignore"):
                flipped[..., self.reciprocal] = 1 / np.minimum(flipped[..., self.reciprocal], INFINITY)
        return flipped

    def natural(self, x: Array) -> Array:
        """The values to show a user, with a true infinity for its stand-in."""
        return (
            np.where(self.reciprocal & (x <= 1 / INFINITY), np.inf, self.to_internal(x))
            if self._any_reciprocal
            else x.copy()
        )

    def jacobian(self, x: Array) -> Array:
        """The derivative of each natural value in its entry of the vector."""
        return np.where(self.reciprocal, -(self.to_internal(x) ** 2), 1.0) if self._any_reciprocal else np.ones(len(x))

    def pack(self, point: Point) -> Array:
        values = np.empty(self.size)
        for name, where in self.slices.items():
            value = point[name]
            values[where] = value.ravel() if isinstance(value, np.ndarray) else value
        return self.to_internal(values)

    def unpack(self, x: Array) -> Point:
        return self.split(self.to_internal(x))

    def split(self, values: Array) -> Point:
        """Cut the last axis into the blocks."""
        lead = values.shape[:-1]
        return {b.name: values[..., self.slices[b.name]].reshape(lead + b.shape)[()] for b in self.blocks}

    def positions(self, name: str, labels: Sequence[str]) -> list[int]:
        """The entries that a label, or the name of a whole block, stands for."""
        if name in labels:
            return [labels.index(name)]
        if name in self.slices:
            return list(range(self.size)[self.slices[name]])
        bare = str(name).replace(" ", "")
        if found := [i for i, label in enumerate(labels) if label.replace(" ", "") == bare]:
            return found
        shown = ", ".join(labels[:20]) + (", ..." if len(labels) > 20 else "")
        raise DataError(f"There is no parameter {name!r}. The parameters are: {shown}.")

    def read(self, params: Params, labels: Sequence[str]) -> Array:
        """Natural values from a user's map, with NaN for those that it leaves out."""
        values = np.full(self.size, np.nan)
        exact = {label: [i] for i, label in enumerate(labels)}
        for name, value in params.items():
            where = exact.get(str(name)) or self.positions(str(name), labels)
            try:
                values[where] = np.ravel(value)
            except TypeError, ValueError:
                raise DataError(f"`{name}` needs {len(where)} number(s), not {value!r}.") from None
            if np.isnan(values[where]).any():
                raise DataError(f"`{name}` needs a number, not {value!r}.")
        return values
