"""A long scalar formula applied to every row. As a loop it compiles several times sooner than as arrays."""

from collections.abc import Callable, Sequence

import pytensor.tensor as pt
from pytensor.graph import Variable

from mlesuite.likelihood.lowering import recursion

type Formula = Callable[..., Sequence[Variable]]


def each(formula: Formula, rows: Sequence[Variable], parameters: Sequence[Variable] = ()) -> list[Variable]:
    """The results of `formula(*row, *parameters)`, by row. A parameter is a scalar, or has a value for each row."""
    return recursion(formula, [*rows, *(pt.full(rows[0].shape, p) if p.ndim == 0 else p for p in parameters)], [])


def each_with_slopes(formula: Formula, rows: Sequence[Variable], parameters: Sequence[Variable]) -> list[Variable]:
    """As `each`, with a column for the result itself and then one for its derivative in each parameter."""

    def extended(*arguments: Variable) -> list[Variable]:
        return [pt.stack([result, *pt.grad(result, arguments[len(rows) :])]) for result in formula(*arguments)]

    return each(extended, rows, parameters)
