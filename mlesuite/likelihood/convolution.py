"""Convolution by the fast Fourier transform. PyTensor's own takes a product for every row and lag."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, FunctionGraph, Op, Variable, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from scipy import fft

from mlesuite.base.types import Array


def convolve(a: Variable, b: Variable) -> Variable:
    """As `np.convolve`. Rounding errors are relative to the largest entry of the result, and not to each."""
    return Convolution()(a, b, 0)


class Convolution(Op):
    """The full convolution of two vectors, less `trim` entries at either end."""

    __props__ = ()

    def make_node(self, a: Variable, b: Variable, trim: Any) -> Apply:
        return Apply(self, [a, b, pt.as_tensor(trim).astype("int64")], [pt.dvector()])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Array]]) -> None:
        a, b, trim = inputs
        end = len(a) + len(b) - 1 - int(trim)
        size = fft.next_fast_len(end, real=True)
        outputs[0][0] = fft.irfft(fft.rfft(a, size) * fft.rfft(b, size), size)[int(trim) : end]

    def infer_shape(self, node: Apply, shapes: list[tuple]) -> list[tuple]:
        return [(shapes[0][0] + shapes[1][0] - 1 - 2 * node.inputs[2],)]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [True], [False]]

    def pullback(self, inputs: list[Variable], outputs: list[Variable], cotangents: list[Variable]) -> list[Variable]:
        a, b, trim = inputs
        return [*(self(cotangents[0], v[::-1], v.shape[0] - 1 - trim) for v in (b, a)), DisconnectedType()()]


def by_butterflies(a: Array, b: Array, trim: Array) -> Array:
    """`Convolution` for numba, which has no Fourier transform.

    The convolution of `a + ib` with itself has twice that of `a` and `b` as its imaginary part. The inverse transform
    retraces the forward one, so the order of the frequencies never has to be restored.
    """
    end, size = len(a) + len(b) - 1 - trim.item(), 4
    while size < end:
        size *= 2
    real, imag, cos, sin = np.zeros(size), np.zeros(size), np.ones(size), np.zeros(size)
    norm_a, norm_b = np.sqrt((a * a).sum()), np.sqrt((b * b).sum())
    for n in range(len(a) if norm_a else 0):
        real[n] = a[n] * (1 / norm_a)
    for n in range(len(b) if norm_b else 0):
        imag[n] = b[n] * (1 / norm_b)

    half = 1
    while 2 * half < size:  # entry `half + j` is for the angle `pi j / half`
        c, s = np.cos(np.pi / (2 * half)), np.sin(np.pi / (2 * half))
        for n in range(half, 2 * half):
            cos[2 * n], sin[2 * n] = cos[n], sin[n]
            cos[2 * n + 1], sin[2 * n + 1] = cos[n] * c - sin[n] * s, sin[n] * c + cos[n] * s
        half *= 2

    while half > 2:
        for block in range(0, size, 2 * half):
            for k in range(half):
                i, j, w = np.uint64(block + k), np.uint64(block + k + half), np.uint64(half + k)
                x, y = real[i] - real[j], imag[i] - imag[j]
                real[i], imag[i] = real[i] + real[j], imag[i] + imag[j]
                real[j], imag[j] = x * cos[w] + y * sin[w], y * cos[w] - x * sin[w]
        half //= 2
    for block in range(size // 4):  # loops as short as the last two stages' are slow, so each block is squared directly
        i, j, w, m = np.uint64(4 * block), np.uint64(4 * block + 1), np.uint64(4 * block + 2), np.uint64(4 * block + 3)
        p, q = complex(real[i], imag[i]), complex(real[j], imag[j])
        r, t = complex(real[w], imag[w]), complex(real[m], imag[m])
        p, q, r, t = p * p + r * r + q * (t + t), (p * q + r * t), p * (r + r) + q * q + t * t, (p * t + q * r)
        real[i], real[j], real[w], real[m] = p.real, 2 * q.real, r.real, 2 * t.real
        imag[i], imag[j], imag[w], imag[m] = p.imag, 2 * q.imag, r.imag, 2 * t.imag
    half = 4
    while half < size:
        for block in range(0, size, 2 * half):
            for k in range(half):
                i, j, w = np.uint64(block + k), np.uint64(block + k + half), np.uint64(half + k)
                x, y = real[j] * cos[w] - imag[j] * sin[w], imag[j] * cos[w] + real[j] * sin[w]
                real[j], imag[j] = real[i] - x, imag[i] - y
                real[i], imag[i] = real[i] + x, imag[i] + y
        half *= 2
    return imag[trim.item() : end] * (norm_a * norm_b * 2 / size)


@node_rewriter([Convolution])
def ready_for_numba(fgraph: FunctionGraph, node: Apply) -> None:
    """Tell numba's backend of the operation only now, in anyone's compile, so that numba is not imported sooner."""
    from mlesuite.compiler.numba_function import implement

    implement(Convolution, by_butterflies)


optdb.register("mlesuite_convolutions", dfs_rewriter(ready_for_numba), "numba", position=40)
