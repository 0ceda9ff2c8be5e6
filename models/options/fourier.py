"""Option prices from a characteristic function, after Lewis (2001), with Black's as a control variate.

With phi(u) = E[(S(T) / F)^(1/2 + iu)] and k = log(F / K),

    price = Black - sqrt(F K) / pi * integral over u > 0 of Re[exp(iuk) (phi - phi_Black)] / (u^2 + 1/4).

The range of u is cut into panels that widen geometrically, so a phi that decays slowly costs few more
nodes. On each, exp(iuk) times a polynomial is integrated exactly (Filon's method), so a far strike costs
none. The nodes and the weights depend on no parameter: they are data.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from numpy.polynomial.legendre import leggauss, legvander
from numpy.typing import NDArray
from pytensor.gradient import disconnected_grad
from pytensor.graph import Variable
from scipy.special import erfinv

from mlesuite.base.types import Array
from mlesuite.models.common.black import better_deviation, black, first_deviation, vega
from mlesuite.models.common.rowwise import each, each_with_slopes
from mlesuite.models.options.complex_pairs import Complex

CONTROL = 0.2
"""The volatility of the control variate, which also sets the scale of the panels."""

PANELS, NODES = 5, 16
"""The panels of level 0, which double with each level, and the nodes of a panel."""

RESOLUTION, CEILING = 1e-11, 0.99
"""The range of prices that have an implied volatility, as a fraction of the lesser of forward and strike."""

EXCESS = 20
"""The terms that `error_bound` adds up were over 50 times the true error, on 570 random surfaces."""

CHUNK = 4096  # pieces at a time, whose temporary arrays fit in the processor's cache

POINTS, WEIGHTS = leggauss(NODES)
_ORDERS, _RIGHT = np.arange(NODES)[:, None], slice(NODES // 2, None)
_EXPANSION = (2 * _ORDERS + 1) * 1j**_ORDERS * legvander(POINTS, NODES - 1).T * WEIGHTS


class Quadrature[T, Index](NamedTuple):
    """Arrays, or their variables in a graph. A smile has several panels, and a quote has a piece on each."""

    u: T
    """The nodes, panel after panel, with their `maturity` and `date_code`."""

    maturity: T
    date_code: Index
    cosines: T
    """The weights of the real part of the integrand, a row for each piece. `sines` are for the imaginary part."""

    sines: T
    piece_panel: Index
    piece_quote: Index


def quadrature(
    smile: NDArray[np.intp], maturity: Array, date: NDArray[np.intp], moneyness: Array, level: Array
) -> Quadrature[Array, NDArray[np.int32]]:
    """The rule for some quotes. Those with one number in `smile` share their maturity, date and level."""
    _, first, smile = np.unique(smile, return_index=True, return_inverse=True)
    spans = [_panels(int(own)) for own in level[first]]
    counts = np.array([len(span) for span in spans])
    owner = np.repeat(first, counts)
    middle, half = np.concatenate(spans).T / (CONTROL * np.sqrt(maturity[owner]))
    u = middle[:, None] + half[:, None] * POINTS

    quote = np.repeat(np.arange(len(smile)), counts[smile])
    panel = np.arange(len(quote)) + (counts.cumsum()[smile] - counts[smile].cumsum())[quote]
    cosines, sines = np.empty((2, len(panel), NODES))
    sizes = half[:, None] / (np.pi * (u**2 + 1 / 4))
    for first_piece in range(0, len(panel), CHUNK):
        part = slice(first_piece, first_piece + CHUNK)
        own, k = panel[part], moneyness[quote[part]]
        weights, size = _filon(k * half[own]), sizes[own]
        weights *= np.exp(k * 1j * middle[own] + abs(k) / 2)[:, None]
        cosines[part], sines[part] = weights.real * size, weights.imag * size
    owner = owner.repeat(NODES)
    dates, panels, quotes = (numbers.astype(np.int32) for numbers in (date[owner], panel, quote))  # as PyMC keeps them
    return Quadrature(u.ravel(), maturity[owner], dates, cosines, sines, panels, quotes)


def error_bound(rule: Quadrature[Array, NDArray[np.int32]], k: Array, real: Array, imag: Array) -> Array:
    """A generous estimate of each value's error, from the integrand at the nodes.

    It adds the last terms of each panel's Legendre series, and what would lie beyond the range if phi fell no further.
    """
    u = rule.u.reshape(-1, NODES)
    integrand = (real + 1j * imag).reshape(u.shape) / (np.pi * (u**2 + 1 / 4))
    errors = abs(integrand @ _EXPANSION[-2:].T).sum(axis=1) * (u[:, -1] - u[:, 0])
    is_last = np.append(u[1:, 0] < u[:-1, -1], True)
    errors += is_last * abs(integrand[:, -NODES // 4 :]).max(axis=1) * u[:, -1]
    return np.bincount(rule.piece_quote, errors[rule.piece_panel]) * np.exp(abs(k) / 2) / EXCESS


def blur(vol: Array, moneyness: Array, maturity: Array) -> Array:
    """How far a change in price of the resolution moves each volatility. It is negligible for any price that trades."""
    deviation = vol * np.sqrt(maturity)
    slope = np.sqrt(maturity / (2 * np.pi)) * np.exp(-((abs(moneyness) / deviation - deviation / 2) ** 2) / 2)
    return RESOLUTION / (slope + RESOLUTION)


def highest_vol(maturity: Array) -> Array:
    """The volatility at which an option at the money reaches the ceiling. Further from it, that takes more."""
    return 2 * np.sqrt(2) * erfinv(CEILING) / np.sqrt(maturity)


class Prices(NamedTuple):
    """By quote. Values are those of the out-of-the-money option, over the lesser of forward and strike."""

    value: Variable
    vol: Variable
    vega: Variable
    """The derivative of the value in the volatility."""


def price(
    log_phi: Callable[..., Complex],
    parameters: Sequence[Variable],
    rule: Quadrature[Variable, Variable],
    k: Variable,
    T: Variable,
) -> tuple[Prices, Variable, list[Variable]]:
    """The prices under `log_phi(u, T, *parameters)`, columns of the volatility and its slopes, and the integrand.

    A parameter is a scalar, or has a value for each date.
    """

    def integrand(u: Variable, T: Variable, *values: Variable) -> list[Variable]:
        phi = beyond_control(log_phi, u, T, *values)
        return [phi.real, phi.imag]

    nodes = [rule.u, rule.maturity], [p[rule.date_code] if p.ndim else p for p in parameters]
    at_nodes = each(integrand, *nodes)
    prices, _ = _implied(integral(rule, k, *at_nodes), k, T)

    real, imag = each_with_slopes(integrand, *nodes)
    first, *slopes = (integral(rule, k, real[:, j], imag[:, j]) for j in range(1 + len(parameters)))
    same, rate = _implied(first, k, T)
    return prices, pt.stack([same.vol, *(rate * slope for slope in slopes)], axis=1), at_nodes


def beyond_control(log_phi: Callable[..., Complex], u: Variable, T: Variable, *parameters: Variable) -> Complex:
    """phi - phi_Black."""
    return log_phi(u, T, *parameters).exp() - pt.exp(-(u**2 + 1 / 4) * CONTROL**2 * T / 2)


def integral(rule: Quadrature[Variable, Variable], k: Variable, real: Variable, imag: Variable) -> Variable:
    """What each price has beyond Black's, over the lesser of forward and strike, from `beyond_control` at the nodes."""
    real, imag = (part.reshape((-1, NODES))[rule.piece_panel] for part in (real, imag))
    return pt.zeros(k.shape)[rule.piece_quote].inc((rule.sines * imag - rule.cosines * real).sum(axis=1))


def _implied(correction: Variable, k: Variable, T: Variable) -> tuple[Prices, Variable]:
    """The prices that differ from the control's by `correction`, and the derivative of the volatility in that.

    Values are eased onto a floor at the resolution, so that rounding cannot make the likelihood rough. Only the
    last step of the inversion is differentiated: it converges cubically, so two derivatives are exact.
    """

    def call(correction: Variable, distance: Variable, sqrt_T: Variable) -> list[Variable]:
        value = black(-distance, CONTROL * sqrt_T) * pt.exp(distance) + correction
        floored = pt.sqrt(pt.sqrt(pt.minimum(pt.maximum(value, 0), CEILING) ** 4 + RESOLUTION**4))
        return [value, floored * pt.exp(-distance), pt.grad(floored, correction)]

    def rough(price: Variable, distance: Variable) -> list[Variable]:
        deviation = first_deviation(distance, price)
        for _ in range(3):
            deviation = better_deviation(distance, price, deviation)
        return [deviation]

    def exact(price: Variable, distance: Variable, sqrt_T: Variable, near: Variable) -> list[Variable]:
        deviation = better_deviation(distance, price, near)
        return [deviation / sqrt_T, vega(-distance, deviation) * pt.exp(distance) * sqrt_T]

    distance, sqrt_T = abs(k), pt.sqrt(T)
    value, target, eased = each(call, [correction, distance, sqrt_T])
    (near,) = each(rough, [target, distance])
    vol, slope = each(exact, [target, distance, sqrt_T, disconnected_grad(near)])
    return Prices(value, vol, slope), eased / slope


@cache
def _panels(level: int) -> Array:
    """The middle and the half-width of each panel, in reciprocal deviations of the control variate."""
    edges = np.r_[0, np.geomspace(0.6 / 2**level, 100 * 4**level, PANELS * 2**level)]
    return np.column_stack([edges[1:] + edges[:-1], np.diff(edges)]) / 2


def _filon(frequency: Array) -> Array:
    """For each frequency w, the weights of f at the Gauss points in the integral of exp(iwt) f(t) from -1 to 1."""
    slow = abs(frequency) < 0.4 * NODES  # there Gauss's own rule does as well, and the recurrence is unstable
    right = np.empty((len(frequency), NODES // 2), complex)  # those on the left are their conjugates
    angles = frequency[slow, None] * POINTS[_RIGHT]
    right.real[slow], right.imag[slow] = np.cos(angles) * WEIGHTS[_RIGHT], np.sin(angles) * WEIGHTS[_RIGHT]
    w = frequency[~slow]
    bessel = np.empty((NODES, len(w)))  # spherical: the transforms of Legendre's polynomials
    bessel[0] = np.sin(w) / w
    bessel[1], ratios = (bessel[0] - np.cos(w)) / w, (2 * _ORDERS + 1) / w
    for order in range(1, NODES - 1):  # `spherical_jn` starts anew for each order, and takes 20 times as long
        bessel[order + 1] = ratios[order] * bessel[order] - bessel[order - 1]
    right[~slow] = bessel.T @ _EXPANSION[:, _RIGHT]
    return np.concatenate([right[:, ::-1].conj(), right], axis=1)
