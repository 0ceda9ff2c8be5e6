"""Recursions with lags, of any order.

The state is a list, `ahead`, of what the past already adds to this period and to each of the next
few. A period reads the first entry, and then adds its own effects to the later ones.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import zip_longest
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Variable

from mlesuite.likelihood.lowering import recursion

type Named = dict[str, Any]
type Ahead = list[Any]


def advance(ahead: Ahead, *effects: Iterable[Variable], base: Any = None) -> Ahead:
    """One period on. Each effect is a vector by lag, and every period starts out with `base`."""
    columns = zip_longest([*ahead[1:], base], *effects)
    return [reduce(pt.add, [term for term in column if term is not None]) for column in columns]


def steady(length: int, *effects: Iterable[Variable], base: Any = None) -> Ahead:
    """The state after a past in which every period had the same effects."""
    ahead = [None] * length
    for _ in range(length):
        ahead = advance(ahead, *effects, base=base)
    return ahead


def either(condition: Variable, one: Iterable[Variable], other: Iterable[Variable]) -> Ahead:
    """One state where the condition holds, and the other where it does not."""
    return [pt.switch(condition, *pair) for pair in zip(one, other)]


def follow(
    step: Callable[[Ahead, Named], tuple[Ahead, list[Variable]]],
    first: Ahead,
    rows: Named,
    constants: Named,
    count: int,
) -> tuple[Ahead, list[Variable]]:
    """Run `step(ahead, named values) -> (ahead, outputs)` down the rows. Gives the last state and `count` outputs.

    Where a row named `restart` is true the state goes back to `first`, so one run can hold many paths.
    """
    size, restarts = len(first), first if "restart" in rows else []

    def flat(*values: Variable) -> list[Variable]:
        row, ahead, rest = values[: len(rows)], list(values[len(rows) :][:size]), values[len(rows) + size :]
        at = dict(zip(rows, row)) | dict(zip(constants, rest))
        if restarts:
            ahead = either(at["restart"], rest[len(constants) :], ahead)
        ahead, outputs = step(ahead, at)
        return [*ahead, *outputs]

    results = recursion(flat, list(rows.values()), [*first, *[None] * count], [*constants.values(), *restarts])
    return [states[-1] for states in results[:size]], results[size:]
