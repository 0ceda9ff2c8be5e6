"""Recursions with lags, of any order.

The state is a list, `ahead`, of what the past already adds to this period and to each of the next
few. A period reads the first entry, and then adds its own effects to the later ones.
"""

from collections.abc import Iterable
from functools import reduce
from itertools import zip_longest
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Variable

from mlesuite.base.types import Numeric

type Named = dict[str, Any]
type Ahead = list[Any]


def advance(ahead: Ahead, *effects: Iterable[Variable], base: Numeric | None = None) -> Ahead:
    """One period on. Each effect is a vector by lag, and every period starts out with `base`."""
    columns = zip_longest([*ahead[1:], base], *effects)
    return [reduce(pt.add, [term for term in column if term is not None]) for column in columns]


def steady(length: int, *effects: Iterable[Variable], base: Numeric | None = None) -> Ahead:
    """The state after a past in which every period had the same effects."""
    ahead = [None] * length
    for _ in range(length):
        ahead = advance(ahead, *effects, base=base)
    return ahead
