"""A hidden Markov chain: its stationary distribution and its filter, as graphs.

An observation may depend on several periods' regimes. The hidden state is then a *history*
`(s(t), s(t-1), ...)`, numbered as the digits of a number in base `k`, with the newest first.
"""

from collections.abc import Sequence
from functools import cache, reduce
from itertools import product
from operator import mul
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.models.regimes.mixtures import MIXTURES


@cache
def histories(k: int, length: int) -> np.ndarray:
    """The regimes of each history, a row each."""
    return np.array(list(product(range(k), repeat=length)))


def stationary(p: Any) -> Any:
    """The long-run share of each regime, in a graph or in numbers. Missing if there is no single such distribution.

    By the Markov chain tree theorem, a share is proportional to the weight of the trees of moves that lead
    to its regime. Unlike a linear solve, this stays accurate and non-negative as probabilities reach zero.
    """
    k = p.type.shape[0] if isinstance(p, Variable) else len(p)
    weights = reduce(mul, (p.ravel()[moves] for moves in _trees(k))).sum(axis=1)
    return weights / weights.sum()


@cache
def _trees(k: int) -> np.ndarray:
    """Positions in `p` by move, root and tree. In a tree every regime but the root has one move, towards it."""
    trees: list[list] = [[] for _ in range(k)]
    for to in histories(k, k):
        root, *others = {*np.linalg.matrix_power(np.eye(k, dtype=int)[to], k).argmax(axis=1)}
        if not others:
            trees[root].append([k * i + to[i] for i in range(k) if i != root])
    return np.moveaxis(np.array(trees), -1, 0)


def observe_regimes(
    y: Variable,
    seen: Variable,
    p: Variable,
    intercepts: Variable,
    scales: Sequence[Variable],
    phi: Sequence[Variable],
    regression: tuple[Variable, Variable] | None = None,
) -> ms.Outputs:
    """Declare `y` as a normal mixture, whose weights Hamilton's filter carries from row to row.

    `intercepts` and `scales` are by history, and `phi` adds the last observations. A `regression` is the regressors,
    and their coefficients by history. A row that is not `seen` teaches nothing.
    """
    k, count, lags, kind = p.type.shape[0], intercepts.type.shape[0], len(phi), MIXTURES[y.ndim]
    X, slopes = regression or (None, None)

    def mixture(state: Sequence[Variable], seen: Variable, x: Variable | None = None) -> tuple[Variable, ...]:
        predicted, *past = state
        means = intercepts if x is None else intercepts + pt.tensordot(x, slopes, [[x.ndim - 1], [y.ndim]])
        if past:
            means += pt.expand_dims(sum(weight * value for weight, value in zip(phi, past)), -y.ndim)
        return predicted, means, *scales, seen

    def update(state: Sequence[Variable], y: Variable, seen: Variable, x: Variable | None = None) -> list[Variable]:
        joint = kind.joint(y, *mixture(state, seen, x))[0]
        extended = p.T[:, :, None] * joint.reshape((k, -1))  # a new regime in front
        predicted = extended.reshape((-1, k)).sum(axis=1) * (1 / joint.sum(axis=-1))  # the oldest summed out
        newest_first = [y, *state[1:]]
        return [predicted, *newest_first[:lags]]

    # The regimes and the values before the sample are arbitrary: they are gone by the first row that is seen.
    first = pt.specify_shape(stationary(p)[np.arange(count) // (count // k)] / (count // k), count)
    states = ms.process(
        lambda state, seen, x=None: kind.dist(*mixture(state, seen, x)),
        update,
        initial=[first, *[y[0]] * lags],
        observed=y,
        scored=seen,
        seen=seen,
        **({} if X is None else {"x": X}),
    )
    predicted, *components = mixture(states, seen, X)
    joint, _ = kind.joint(y, predicted, *components)
    weights, means = pt.shape_padright(predicted, y.ndim - 1), components[0]
    mean = pt.where(pt.shape_padright(seen, y.ndim - 1), (weights * means).sum(axis=1), np.nan)
    variance = (weights * (kind.variances(scales[0]) + (means - mean[:, None]) ** 2)).sum(axis=1)
    extra = {"predicted": predicted, "filtered": joint / joint.sum(axis=1, keepdims=True)}
    return ms.Outputs(
        mean, (y - mean) / pt.sqrt(variance), extra=extra | {"log_densities": kind.log_densities(y, *components)}
    )
