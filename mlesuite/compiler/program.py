"""A straight-line program of scalar operations, with PyTensor's types.

An entry is a NumPy scalar (known now) or the name of a value (known at run time). Zeros and
ones fold away, so a sparse matrix costs nothing.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pytensor.scalar as ps

type Entry = str | np.generic
type Entries = np.ndarray

ARITHMETIC = (ps.Add, ps.Sub, ps.Mul, ps.TrueDiv, ps.Pow, ps.Neg, ps.Sqr, ps.Sqrt, ps.Exp, ps.Log, ps.Abs)
"""Operations whose operands are first cast to the type of their result."""


class CannotLower(NotImplementedError):
    """A step holds something that a `Loop` cannot run. The message says what."""


class Instruction(NamedTuple):
    op: ps.ScalarOp
    operands: tuple[Entry, ...]


class Program:
    """Instructions in order of use, each written once. It gives up at `most_instructions`."""

    def __init__(self, most_instructions: float = np.inf) -> None:
        self.most_instructions = most_instructions
        self.dtypes: dict[str, str] = {}
        self._instructions: dict[str, Instruction] = {}
        self._names: dict[tuple, str] = {}

    def needed_for(self, wanted: Iterable[Entry]) -> dict[str, Instruction]:
        """The instructions that `wanted` needs, and no others, by the name of their result."""
        needed = {entry for entry in wanted if isinstance(entry, str)}
        for name, instruction in reversed(self._instructions.items()):
            if name in needed:
                needed.update(operand for operand in instruction.operands if isinstance(operand, str))
        return {name: instruction for name, instruction in self._instructions.items() if name in needed}

    def unknowns(self, shape: Sequence[int], dtype: str) -> Entries:
        """A new array, such as an input."""
        return array_of(shape, lambda _: self._unknown(dtype))

    def _unknown(self, dtype: str) -> str:
        if len(self.dtypes) >= self.most_instructions:
            raise CannotLower("too many scalar operations")
        name = f"v{len(self.dtypes)}"
        self.dtypes[name] = dtype
        return name

    def dtype(self, entry: Entry) -> str:
        return self.dtypes[entry] if isinstance(entry, str) else entry.dtype.name

    def cast(self, dtype: str, entry: Entry) -> Entry:
        if self.dtype(entry) == dtype:
            return entry
        return self._result_of(ps.identity, dtype, entry) if isinstance(entry, str) else entry.astype(dtype)

    def apply(self, op: ps.ScalarOp, dtype: str, *operands: Entry) -> Entry:
        """The result of an operation, in the type that PyTensor gives it: the sum of two booleans is a boolean."""
        cast = partial(self.cast, dtype)
        if isinstance(op, ARITHMETIC):
            return self._arithmetic(op, dtype, *map(cast, operands))
        match op, operands:
            case (ps.Second(), (_, x)) | (ps.Identity() | ps.Cast(), (x,)):
                return cast(x)
            case ps.Switch(), (condition, yes, no) if not isinstance(condition, str) or repr(yes) == repr(no):
                return cast(yes if condition else no)
        return self._result_of(op, dtype, *operands)

    def _arithmetic(self, op: ps.ScalarOp, dtype: str, *operands: Any) -> Entry:
        if not any(isinstance(operand, str) for operand in operands):
            return self._result_of(op, dtype, *operands)
        if isinstance(op, ps.Add | ps.Mul) and len(operands) != 2:
            return reduce(partial(self._arithmetic, op, dtype), operands)
        match op, operands:
            case (ps.Mul(), (0, _) | (_, 0)) | (ps.TrueDiv(), (0, _)):
                return np.dtype(dtype).type(0)
            case (
                (ps.Add(), (0, x) | (x, 0))
                | (ps.Mul(), (1, x) | (x, 1))
                | (ps.Sub(), (x, 0))
                | (ps.TrueDiv() | ps.Pow(), (x, 1))
            ):
                return x
            case ps.Pow(), (x, 2):
                return self._arithmetic(ps.mul, dtype, x, x)
        return self._result_of(
            op, dtype, *(sorted(operands, key=repr) if isinstance(op, ps.Add | ps.Mul) else operands)
        )

    def _result_of(self, op: ps.ScalarOp, dtype: str, *operands: Entry) -> Entry:
        if not any(isinstance(operand, str) for operand in operands):
            with np.errstate(all="ignore"):
                return np.asarray(op.impl(*operands)).astype(dtype).flat[0]
        key = op, dtype, repr(operands)  # as numbers, 0.0 would equal -0.0, and NaN nothing
        if key not in self._names:
            self._names[key] = self._unknown(dtype)
            self._instructions[self._names[key]] = Instruction(op, operands)
        return self._names[key]


def array_of(shape: Sequence[int], entry: Callable[[tuple[int, ...]], Entry]) -> Entries:
    """An array of entries, each made from its position."""
    return np.array([entry(at) for at in np.ndindex(*shape)], object).reshape(shape)
