"""Straight-line scalar source for numba, with PyTensor's types.

An entry is a NumPy scalar (known now) or the name of a local variable (known at run time). Zeros and
ones fold away, so a sparse matrix costs nothing.
"""

import re
from collections.abc import Iterable
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps

type Entry = str | np.generic

MOST_LINES = 20_000  # past this, compiling costs more than the stock loop ever will
NAME = re.compile(r"\bv\d+\b")
DTYPES = {"bool", "float32", "float64", *ps.integer_dtypes}

ARITHMETIC = {
    ps.Add: "{} + {}",
    ps.Sub: "{} - {}",
    ps.Mul: "{} * {}",
    ps.TrueDiv: "{} / {}",
    ps.Pow: "np.power({}, {})",
    ps.Neg: "-{}",
    ps.Sqr: "{0} * {0}",
    ps.Sqrt: "np.sqrt({})",
    ps.Exp: "np.exp({})",
    ps.Log: "np.log({})",
    ps.Abs: "abs({})",
}
"""Operations whose operands are first cast to the type of their result."""

COMPARISONS = {ps.LT: "{} < {}", ps.LE: "{} <= {}", ps.GT: "{} > {}", ps.GE: "{} >= {}", ps.EQ: "{} == {}"}


class CannotUnroll(NotImplementedError):
    """The graph holds something that has no scalar form."""


class Program:
    """Scalar assignments in order of use, each written once."""

    def __init__(self, most_lines: float = MOST_LINES) -> None:
        self.most_lines = most_lines
        self.names: dict[str, str] = {}  # expression -> the variable that holds it
        self.dtypes: dict[str, str] = {}  # variable -> its type
        self.calls: dict[tuple[ps.ScalarOp, tuple[str, ...]], str] = {}  # operation and operand types -> function

    def lines(self, wanted: Iterable[Entry]) -> list[str]:
        """The assignments that `wanted` needs, and no others."""
        needed = {entry for entry in wanted if isinstance(entry, str)}
        lines = []
        for expression, name in reversed(self.names.items()):
            if name in needed:
                needed.update(NAME.findall(expression))
                lines.append(f"{name} = {expression}")
        return lines[::-1]

    def assign(self, expression: str, dtype: str) -> str:
        """The variable that holds an expression, which must be of this type."""
        if len(self.names) > self.most_lines:
            raise CannotUnroll("the step is too large")
        if dtype not in DTYPES:
            raise CannotUnroll(f"a value of type {dtype}")
        name = self.names.setdefault(expression, f"v{len(self.names)}")
        self.dtypes[name] = dtype
        return name

    def dtype(self, entry: Entry) -> str:
        return self.dtypes[entry] if isinstance(entry, str) else entry.dtype.name

    def cast(self, dtype: str, entry: Entry) -> Entry:
        if self.dtype(entry) == dtype:
            return entry
        return self.assign(f"np.{dtype}({entry})", dtype) if isinstance(entry, str) else entry.astype(dtype)

    def apply(self, op: ps.ScalarOp, dtype: str, *operands: Entry) -> Entry:
        """The result of an operation, in the type that PyTensor gives it: the sum of two booleans is a boolean."""
        cast = partial(self.cast, dtype)
        if type(op) in ARITHMETIC:
            return self._arithmetic(op, dtype, *map(cast, operands))
        if not any(isinstance(operand, str) for operand in operands):
            return _evaluate(op, dtype, *operands)
        if type(op) in COMPARISONS:
            return self.assign(COMPARISONS[type(op)].format(*map(spell, operands)), dtype)
        match op, operands:
            case (ps.Second(), (_, x)) | (ps.Identity() | ps.Cast(), (x,)):
                return cast(x)
            case ps.Switch(), (condition, yes, no) if not isinstance(condition, str) or spell(yes) == spell(no):
                return cast(yes if condition else no)
            case ps.Switch(), (condition, yes, no):
                return self.assign(f"{spell(cast(yes))} if {spell(condition)} else {spell(cast(no))}", dtype)
        return self._call(op, dtype, *operands)

    def _arithmetic(self, op: ps.ScalarOp, dtype: str, *operands: Any) -> Entry:
        if not any(isinstance(operand, str) for operand in operands):
            return _evaluate(op, dtype, *operands)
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
        spelled = [spell(operand) for operand in operands]
        if isinstance(op, ps.Add | ps.Mul):
            spelled.sort()
        expression = ARITHMETIC[type(op)].format(*spelled)
        return self.assign(expression if dtype == "float64" else f"np.{dtype}({expression})", dtype)  # numba widens

    def _call(self, op: ps.ScalarOp, dtype: str, *operands: Entry) -> Entry:
        """Leave a rarer operation to PyTensor's own numba version of it."""
        function = self.calls.setdefault((op, tuple(map(self.dtype, operands))), f"call{len(self.calls)}")
        return self.assign(f"np.{dtype}({function}({', '.join(map(spell, operands))}))", dtype)


def spell(entry: Entry) -> str:
    """An entry as source."""
    if isinstance(entry, str):
        return entry
    if entry.dtype.name not in DTYPES:
        raise CannotUnroll(f"a constant of type {entry.dtype}")
    number = f"({entry.item()!r})".replace("inf", "np.inf").replace("nan", "np.nan")
    return number if entry.dtype == np.float64 else f"np.{entry.dtype}{number}"


@np.errstate(all="ignore")
def _evaluate(op: ps.ScalarOp, dtype: str, *operands: Entry) -> Entry:
    return np.asarray(op.impl(*operands)).astype(dtype).flat[0]
