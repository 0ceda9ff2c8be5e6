"""The noncentral gamma: half a noncentral chi-square. Its density stays accurate where SciPy's underflows."""

from functools import reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike
from pytensor.compile.ops import wrap_py
from pytensor.graph import Variable
from scipy import special

from mlesuite.base.types import Array, Size
from mlesuite.likelihood.lowering import recursion
from mlesuite.likelihood.random import OwnRV

FAR = 25.0
"""Beyond this length of (order, argument), Debye's expansion of the Bessel function replaces its series."""

SERIES_TERMS, DEBYE_TERMS = 36, 8

LEAST_SHAPE = 1e-100  # stands for zero degrees of freedom, which SciPy's functions do not take


class NoncentralGammaRV(OwnRV):
    """Its parameters are the `c`, `shape` and `u` of `logp`."""

    name, signature, dtype = "noncentral_gamma", "(),(),()->()", "float64"
    needs_rows = True

    def rng_fn(self, rng: np.random.Generator, c: Array, shape: Array, u: Array, size: Size | None) -> Array:
        return draw(rng, c, shape, np.broadcast_to(u, np.broadcast(c, shape, u).shape if size is None else size))

    def logp(self, value: Variable, /, *parameters: Variable) -> Variable:
        c, shape, u = parameters
        return logp(value, c, shape.flatten()[0], u)

    def logcdf(self, value: Variable, /, *parameters: Variable) -> Variable:
        c, shape, u = parameters
        return pt.log(cdf_in_graph(c * value, shape * pt.ones_like(u), u))


def draw(rng: np.random.Generator, c: Any, shape: Any, u: Any) -> Any:
    return rng.gamma(shape + rng.poisson(u), 1.0) / c


def logp(x: Variable, c: Variable, shape: Variable, u: Variable) -> Variable:
    """The log-density of `x`, where `v = c x` is a gamma whose shape is `shape` plus a Poisson count of mean `u`.

    That of `v` is `exp(-u - v) (v / u)^(q / 2) I_q(2 sqrt(u v))`, with the order `q = shape - 1`.
    """
    v, q = c * x, shape - 1
    R = pt.sqrt(q**2 + 4 * u * v)
    is_far = R > FAR
    (near,), R = pt.nonzero(~is_far), pt.maximum(R, FAR)  # a branch needs a safe argument where it is not taken
    k = np.arange(2.0, SERIES_TERMS)
    (series,) = recursion(_series, [(u * v)[near]], [None], [1 / (k * (q + k))])
    (expansion,) = recursion(_expansion, [q / R, 1 / R], [None])
    factor = pt.switch(is_far, expansion / pt.sqrt(2 * np.pi * R), shape + pt.zeros_like(v)[near].set(series))
    exponent = pt.switch(is_far, (q**2 - (u - v) ** 2) / (R + u + v), -u - v - pt.gammaln(q + 2))  # R - u - v if far
    return exponent + q * pt.log(pt.switch(is_far, 2 * v / (q + R), v)) + pt.log(c * factor)


def cdf(v: Array | float, shape: ArrayLike, u: Array | float) -> Array:
    return special.chndtr(2 * v, 2 * np.maximum(shape, LEAST_SHAPE), 2 * u)


@wrap_py([pt.dvector] * 3, pt.dvector)
def cdf_in_graph(v: Array, shape: Array, u: Array) -> Array:
    return cdf(v, shape, u)


def tail(probability: float, shape: float, u: float) -> tuple[float, float]:
    """The quantile at `probability`, and the mean below it."""
    v = float(special.chndtrix(probability, 2 * max(shape, LEAST_SHAPE), 2 * u)) / 2
    return v, float(cdf(v, shape + np.array([1, 2]), u) @ [shape, u]) / probability


def _series(w: Variable, ratios: Variable) -> Variable:
    """The Bessel function's power series after its first term (DLMF 10.25.2), by Horner's rule."""
    return w * reduce(lambda rest, k: 1 + w * ratios[k] * rest, reversed(range(SERIES_TERMS - 2)), 1.0)


def _expansion(p: Variable, inverse: Variable) -> Variable:
    """The sum of `u_k(p) / q^k` (DLMF 10.41.3), in powers of `1 / R` so that it holds for any order."""
    return _horner(inverse, list(_horner(p * p, list(_debye_coefficients().T))))


def _horner(x: Variable, coefficients: list) -> Variable:
    return reduce(lambda rest, coefficient: coefficient + x * rest, coefficients[::-1])


def _debye_coefficients() -> Array:
    """Row `k` is Debye's `u_k(p) / p^k`, in powers of `p^2` (DLMF 10.41.9)."""
    p, u, table = Polynomial([0, 1]), Polynomial([1]), np.zeros((DEBYE_TERMS, DEBYE_TERMS))
    for k in range(DEBYE_TERMS):
        table[k, : k + 1] = u.coef[k::2]
        u = p**2 * (1 - p**2) * u.deriv() / 2 + ((1 - 5 * p**2) * u).integ() / 8
    return table
