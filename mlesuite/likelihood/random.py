"""Random variables of our own, and draws of any."""

from collections.abc import Callable, Sequence

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.moments.means import _mean
from pymc.logprob.abstract import _logcdf, _logprob
from pytensor.graph import Variable, graph_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from mlesuite.base.types import Numeric, Size
from mlesuite.compiler.function import interpreted


class OwnRV(RandomVariable):
    """A distribution whose `logp`, `logcdf` and `mean` are methods, each taking its parameters last."""

    needs_rows = False
    """Whether those take only whole vectors of rows, and cannot be stated for one row and then vectorised."""

    is_guarded = False
    """Whether an undefined log-density is minus infinity, as PyMC's own are at an invalid parameter."""

    def dist(self, *parameters: Numeric, size: Size | Variable | None = None) -> Variable:
        return self(*parameters, size=size, rng=pt.random.shared_rng(seed=None), return_next_rng=True)[1]

    def logp(self, value: Variable, /, *parameters: Variable) -> Variable:
        raise NotImplementedError

    def logcdf(self, value: Variable, /, *parameters: Variable) -> Variable:
        raise NotImplementedError

    def mean(self, *parameters: Variable) -> Variable:
        raise NotImplementedError


@_logprob.register(OwnRV)
def _own_logp(
    op: OwnRV, values: Sequence[Variable], rng: Variable, size: Variable, *parameters: Variable, **_: object
) -> Variable:
    terms = op.logp(*values, *parameters)
    return pt.switch(pt.isnan(terms), -np.inf, terms) if op.is_guarded else terms


_logcdf.register(OwnRV, lambda op, value, rng, size, *parameters, **_: op.logcdf(value, *parameters))
_mean.register(OwnRV, lambda op, rv, rng, size, *parameters: op.mean(*parameters))


def gufunc_axes(arrays: Sequence[Variable]) -> list[str]:
    """For a signature in which each array is taken whole."""
    return [f"({','.join(f'axis{i}_{j}' for j in range(array.ndim))})" for i, array in enumerate(arrays)]


def random_function(inputs: Sequence[Variable], draws: Sequence[Variable]) -> Callable:
    """`(rng, *inputs) -> draws`."""
    generators = [v for v in graph_inputs(draws) if isinstance(v.type, RandomType)]
    rngs = [rng.type() for rng in generators]
    function = interpreted([*rngs, *inputs], graph_replace(draws, dict(zip(generators, rngs))))
    return lambda rng, *values: function(*rng.spawn(len(rngs)), *values)
