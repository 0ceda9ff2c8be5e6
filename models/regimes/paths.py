"""Paths of a hidden chain: what the whole sample says of them, and the likeliest one.

These start from the graph's filter. Histories are numbered as in `filter.py`, so of `h` in all,
history `z` is in regime `z // (h // k)`, and regime `j` takes it to `j * (h // k) + z // k`.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from mlesuite.base.types import Array
from mlesuite.compiler.function import interpreted
from mlesuite.compiler.lock import LOCK
from mlesuite.likelihood.lowering import recursion


def smooth(p: Array, predicted: Array, filtered: Array) -> tuple[Array, Array]:
    """Kim's (1994) smoother: each row's distribution of the history, and the expected count of each transition."""
    smoothed, transitions = _smoother(len(p), filtered.shape[1])(p, predicted, filtered)
    return smoothed, transitions


def viterbi(log_p: Array, log_first: Array, log_densities: Array) -> np.ndarray:
    """The regimes along the likeliest path of histories (Viterbi, 1967)."""
    k, (rows, count) = len(log_p), log_densities.shape
    (heights,) = _best_heights(k, count)(log_p, log_first, log_densities)
    block = count // k
    path, z = np.empty(rows, np.int64), heights[-1].argmax()
    for t in range(rows - 1, 0, -1):
        path[t] = z // block
        sources = z % block * k + np.arange(k)
        z = sources[(heights[t - 1, sources] + log_p[sources // block, path[t]]).argmax()]
    path[0] = z // block
    return path


@cache
def _smoother(k: int, count: int) -> Callable:
    history, block = np.arange(count), count // k

    def step(predicted: Variable, filtered: Variable, later: Variable, counts: Variable, p: Variable) -> list[Variable]:
        gain = pt.switch(predicted > 0, later / predicted, 0.0).reshape((k, block))
        both = filtered[:, None] * p[history // block] * gain.T[history // k]  # by history and next regime
        return [both.sum(axis=1), counts + both.reshape((k, block, k)).sum(axis=1)]

    with LOCK:
        p, predicted, filtered = pt.tensor(shape=(k, k)), pt.tensor(shape=(None, count)), pt.tensor(shape=(None, count))
        smoothed, counts = recursion(step, [predicted[:0:-1], filtered[-2::-1]], [filtered[-1], pt.zeros((k, k))], [p])
        return interpreted(
            [p, predicted, filtered], [pt.concatenate([smoothed[::-1], filtered[-1:]]), counts[-1:].sum(0)]
        )


@cache
def _best_heights(k: int, count: int) -> Callable:
    """The log-density of the likeliest path to each row's each history."""
    block = count // k

    def step(log_densities: Variable, before: Variable, log_p: Variable) -> Variable:
        moved = before + log_p[np.arange(count) // block].T  # by next regime and history
        return moved.reshape((count, k)).max(axis=1) + log_densities

    with LOCK:
        log_p, log_first, logs = pt.tensor(shape=(k, k)), pt.tensor(shape=(count,)), pt.tensor(shape=(None, count))
        (later,) = recursion(step, [logs[1:]], [log_first + logs[0]], [log_p])
        return interpreted([log_p, log_first, logs], [pt.concatenate([(log_first + logs[0])[None], later])])
