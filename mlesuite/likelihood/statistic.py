"""Parts of a likelihood that depend on the data alone, and so are computed once for a whole search."""

from collections.abc import Sequence

from pytensor.compile.ops import ViewOp
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors


class Statistic(ViewOp):
    """The identity, which marks its input."""


def statistic(expression: Variable) -> Variable:
    """The same expression, which must read no parameter. It is worth marking if it is costly."""
    return Statistic()(expression)


def statistics_in(outputs: Sequence[Variable]) -> list[Variable]:
    """Those that the outputs read directly."""
    marked = [v for v in ancestors(outputs) if v.owner and isinstance(v.owner.op, Statistic)]
    return [v for v in ancestors(outputs, marked) if v in marked]
