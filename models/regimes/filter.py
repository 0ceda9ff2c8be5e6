"""A hidden Markov chain: its filter and its one-step distribution, as graphs.

An observation may depend on several periods' regimes. The hidden state is then a *history*
`(s(t), s(t-1), ...)`, numbered as the digits of a number in base `k`, with the newest first.
"""

from functools import cache, reduce
from itertools import product
from operator import mul
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import Variable

from mlesuite.base.types import Array
from mlesuite.likelihood.distributions import NormalErrors
from mlesuite.likelihood.graph import Outputs
from mlesuite.likelihood.lowering import recursion

NORMAL = NormalErrors()
UNROLLED = 128
"""The most histories for which straight-line code is worth the wait for compiling it."""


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
    return np.moveaxis(trees, -1, 0)


def observe_regimes(y: Variable, p: Variable, means: Variable, sigmas: Variable, seen: Variable) -> Outputs:
    """Declare `y` as a normal mixture, whose weights the filter carries from row to row.

    `means` and `sigmas` are by row and history. A row that is not `seen` teaches nothing.
    """
    logs = _log_densities(y, means, sigmas, seen)
    densities = _rescaled(logs)[0]
    predicted = _hamilton_filter(p, densities, sigmas.type.shape[1])
    distribution = {"logp": _logp, "logcdf": _logcdf, "random": _draw, "signature": "(h),(h),(h),()->()"}
    pm.CustomDist("observed", predicted, means, sigmas, seen, observed=y, **distribution)

    mean = pt.where(seen, (predicted * means).sum(axis=1), np.nan)
    variance = (predicted * (sigmas**2 + (means - mean[:, None]) ** 2)).sum(axis=1)
    filtered = predicted * densities / (predicted * densities).sum(axis=1, keepdims=True)
    extra = {"predicted": predicted, "filtered": filtered, "log_densities": logs}
    return Outputs(mean, (y - mean) / pt.sqrt(variance), extra=extra)


def _hamilton_filter(p: Variable, densities: Variable, count: int) -> Variable:
    """Each row's distribution of the `count` histories, given the rows before it."""
    k = p.type.shape[0]

    def step(density: Variable, predicted: Variable, p: Variable) -> tuple[Variable, Variable]:
        joint = predicted * density
        extended = p.T[:, :, None] * joint.reshape((k, -1))  # a new regime in front
        return extended.reshape((-1, k)).sum(axis=1) * (1 / joint.sum()), predicted  # the oldest summed out

    # The regimes before the sample are arbitrary: they have left the history by the first row that is seen.
    first = pt.specify_shape(stationary(p)[np.arange(count) // (count // k)] / (count // k), count)
    return recursion(step, [densities], [first, None], [p], unroll=count <= UNROLLED)[1]


def _log_densities(y: Variable, means: Variable, sigmas: Variable, seen: Variable) -> Variable:
    return seen[:, None] * NORMAL.logp(y[:, None] - means, sigmas**2)


def _rescaled(logs: Variable) -> tuple[Variable, Variable]:
    """Densities over the largest of their row, so that no outlier can underflow them all, and the log of that."""
    largest = disconnected_grad(logs.max(axis=1))
    return pt.exp(logs - largest[:, None]), largest


def _logp(y: Variable, weights: Variable, means: Variable, sigmas: Variable, seen: Variable) -> Variable:
    densities, largest = _rescaled(_log_densities(y, means, sigmas, seen))
    return pt.log((weights * densities).sum(axis=1)) + largest


def _logcdf(y: Variable, weights: Variable, means: Variable, sigmas: Variable, _: Variable) -> Variable:
    return pt.log((weights * NORMAL.cdf((y[:, None] - means) / sigmas)).sum(axis=1))


def _draw(weights: Array, means: Array, sigmas: Array, _: Array, rng: np.random.Generator, size: Any) -> Array:
    chosen = rng.multinomial(1, weights.clip(0, 1))
    return rng.normal((chosen * means).sum(axis=-1), (chosen * sigmas).sum(axis=-1), size)
