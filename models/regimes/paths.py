"""Paths of a hidden chain: what the whole sample says of them, and the likeliest one.

These start from the graph's filter. Histories are numbered as in `filter.py`, so of `h` in all,
history `z` is in regime `z // (h // k)`, and regime `j` takes it to `j * (h // k) + z // k`.
"""

import numpy as np

from mlesuite.base.types import Array
from mlesuite.likelihood.jit import jit


@jit
def smooth(p: Array, predicted: Array, filtered: Array) -> tuple[Array, Array]:
    """Kim's (1994) smoother: each row's distribution of the history, and the expected count of each transition."""
    k, (rows, count) = len(p), filtered.shape
    block = count // k
    smoothed, transitions = filtered.copy(), np.zeros((k, k))
    for t in range(rows - 2, -1, -1):
        for z in range(count):
            i, total = z // block, 0.0
            for j in range(k):
                after = j * block + z // k
                if predicted[t + 1, after] > 0:
                    both = filtered[t, z] * p[i, j] / predicted[t + 1, after] * smoothed[t + 1, after]
                    transitions[i, j] += both
                    total += both
            smoothed[t, z] = total
    return smoothed, transitions


@jit
def viterbi(log_p: Array, log_first: Array, log_densities: Array) -> np.ndarray:
    """The regimes along the likeliest path of histories (Viterbi, 1967)."""
    k, (rows, count) = len(log_p), log_densities.shape
    block = count // k
    best, sources = log_first + log_densities[0], np.zeros((rows, count), np.int32)
    for t in range(1, rows):
        before, best = best, np.full(count, -np.inf)
        for z in range(count):
            for j in range(k):
                after = j * block + z // k
                height = before[z] + log_p[z // block, j] + log_densities[t, after]
                if height > best[after]:
                    best[after], sources[t, after] = height, z
    path, z = np.empty(rows, np.int64), best.argmax()
    for t in range(rows - 1, -1, -1):
        path[t], z = z // block, sources[t, z]
    return path
