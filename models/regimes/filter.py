"""A hidden Markov chain: its filter and its one-step distribution, as graphs.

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
from pytensor.gradient import disconnected_grad
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.likelihood.distributions import DrivenRV, NormalErrors

NORMAL = NormalErrors()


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
    y: Variable, seen: Variable, p: Variable, means: Variable, sigmas: Variable, phi: Sequence[Variable]
) -> ms.Outputs:
    """Declare `y` as a normal mixture, whose weights Hamilton's filter carries from row to row.

    `means` and `sigmas` are by history, and `phi` adds the last observations. A row that is not `seen` teaches nothing.
    """
    k, count, lags = p.type.shape[0], sigmas.type.shape[0], len(phi)

    def mixture(state: Sequence[Variable], seen: Variable) -> tuple[Variable, ...]:
        predicted, *past = state
        carried = pt.shape_padright(sum(weight * value for weight, value in zip(phi, past))) if past else 0.0
        return predicted, means + carried, sigmas, seen

    def update(state: Sequence[Variable], y: Variable, seen: Variable) -> list[Variable]:
        joint = _joint(y, *mixture(state, seen))[0]
        extended = p.T[:, :, None] * joint.reshape((k, -1))  # a new regime in front
        predicted = extended.reshape((-1, k)).sum(axis=1) * (1 / joint.sum(axis=-1))  # the oldest summed out
        newest_first = [y, *state[1:]]
        return [predicted, *newest_first[:lags]]

    # The regimes and the values before the sample are arbitrary: they are gone by the first row that is seen.
    first = pt.specify_shape(stationary(p)[np.arange(count) // (count // k)] / (count // k), count)
    states = ms.process(
        lambda state, seen: MIXTURE.dist(*mixture(state, seen)),
        update,
        initial=[first, *[y[0]] * lags],
        observed=y,
        scored=seen,
        seen=seen,
    )
    predicted, centres, _, _ = mixture(states, seen)
    joint, _ = _joint(y, predicted, centres, sigmas, seen)
    mean = pt.where(seen, (predicted * centres).sum(axis=1), np.nan)
    variance = (predicted * (sigmas**2 + (centres - mean[:, None]) ** 2)).sum(axis=1)
    extra = {"predicted": predicted, "filtered": joint / joint.sum(axis=1, keepdims=True)}
    return ms.Outputs(
        mean, (y - mean) / pt.sqrt(variance), extra=extra | {"log_densities": _log_densities(y, centres, sigmas, seen)}
    )


class NormalMixtureRV(DrivenRV):
    """Its parameters are the weights, the means, the standard deviations, and whether the value is seen."""

    name, signature, dtype, errors = "normal_mixture", "(h),(h),(h),()->()", "float64", NORMAL

    def logp(self, value: Variable, /, *parameters: Variable) -> Variable:
        joint, log_factor = _joint(value, *parameters)
        return pt.log(joint.sum(axis=-1)) + log_factor

    def logcdf(self, value: Variable, /, *parameters: Variable) -> Variable:
        weights, means, sigmas, _ = parameters
        return pt.log((weights * NORMAL.cdf((value - means) / sigmas)).sum())

    def driven_by(self, innovation: Variable, uniform: Variable, /, *parameters: Variable) -> Variable:
        weights, means, sigmas, _ = parameters
        passed = (uniform * weights.sum() >= weights.cumsum()[:-1]).astype("float64")
        values = means + sigmas * innovation
        return values[0] + (passed * (values[1:] - values[:-1])).sum()


MIXTURE = NormalMixtureRV()


def _log_densities(y: Variable, means: Variable, sigmas: Variable, seen: Variable) -> Variable:
    return seen[..., None] * NORMAL.logp(y[..., None] - means, sigmas**2)


def _joint(y: Variable, weights: Variable, *components: Variable) -> tuple[Variable, Variable]:
    """Weights times densities, over the largest density so that no outlier can underflow them all, and its log."""
    logs = _log_densities(y, *components)
    largest = disconnected_grad(logs.max(axis=-1))
    return weights * pt.exp(logs - largest[..., None]), largest
