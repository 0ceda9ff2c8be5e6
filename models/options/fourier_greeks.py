"""Derivatives of the Fourier price. It is linear in the integrand, so that is differentiated, node by node."""

from collections.abc import Callable
from functools import lru_cache
from typing import Protocol

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Array
from mlesuite.compiler.function import interpreted
from mlesuite.compiler.lock import LOCK
from mlesuite.models.common.black import black
from mlesuite.models.options import fourier, greeks, quotes
from mlesuite.models.options.complex_pairs import Complex
from mlesuite.optimize.problem import Indices

ACCURACY = 1e-6
"""A Greek is settled once a finer quadrature moves it by less than this part of its size at the money."""

CHUNK = 1000  # contracts at a time, which bounds the memory of the finest quadrature


class FourierModel(Protocol):
    """Equal models share one function of Greeks. Their bound methods are not equal, so those cannot be its key."""

    def log_phi(self, u: Variable, T: Variable, *parameters: Variable) -> Complex: ...
    def __hash__(self) -> int: ...


def forward_greeks(model: FourierModel, parameters: list[Array], data: ms.Data, finest: int) -> Array:
    """The columns of `greeks.of_forward`. The first parameter is the initial variance, with an entry for each date.

    Gamma's integrand decays more slowly than the price's, so the quadrature is refined for the Greeks themselves.
    """
    function, smile = _function(model, len(parameters)), quotes.smiles(data)
    forward, strike, T, side = quotes.forwards(data), data["strike"], data["maturity"], quotes.sides(data)
    k, date, deviation = np.log(forward / strike), quotes.date_codes(data), fourier.CONTROL * np.sqrt(T)

    def at_level(rows: Indices, level: int) -> Array:
        rule = fourier.quadrature(smile[rows], T[rows], date[rows], k[rows], np.full(len(rows), level))
        vol = np.sqrt(np.atleast_1d(parameters[0]))[rule.date_code]
        node_growth, growth = np.ones(len(vol)), np.ones(len(rows))
        return function(*rule, node_growth, vol, *parameters[1:], k[rows], growth, T[rows], side[rows])[0]

    sizes = np.column_stack([deviation, np.ones(len(data)), 1 / deviation, np.sqrt(T), deviation / T])
    found = np.empty(sizes.shape)
    for rows in np.split(np.argsort(smile, kind="stable"), range(CHUNK, len(data), CHUNK)):
        found[rows] = at_level(rows, 0)
        for level in range(1, finest + 1):
            coarse, found[rows] = found[rows], at_level(rows, level)
            if not len(rows := rows[(abs(found[rows] - coarse) > ACCURACY * sizes[rows]).any(axis=1)]):
                break
    order_in_forward = np.array([0, 1, 2, 0, 0])  # of each column as a derivative
    return found * strike[:, None] / forward[:, None] ** order_in_forward


@lru_cache(maxsize=32)
def _function(model: FourierModel, count: int) -> Callable:
    """In units of the strike, with the forward as a multiple `growth` of today's. It runs as NumPy calls."""
    with LOCK:
        kinds = pt.dvector, pt.dvector, pt.ivector, pt.dmatrix, pt.dmatrix, pt.ivector, pt.ivector
        rule = fourier.Quadrature(*(kind() for kind in kinds))
        node_growth, vol, k, growth, T, side = pt.dvectors(6)
        others = [pt.dscalar() for _ in range(count - 1)]
        shift = (Complex(pt.constant(1 / 2), rule.u) * pt.log(node_growth)).exp()
        phi = fourier.beyond_control(model.log_phi, rule.u, rule.maturity, vol**2, *others) * shift
        real, imag = (greeks.of_forward(part, node_growth, vol, rule.maturity) for part in (phi.real, phi.imag))
        control_price = black(k + pt.log(growth), fourier.CONTROL * pt.sqrt(T), side)
        unused_vol = pt.zeros_like(side)  # the control variate has no vega
        control = greeks.of_forward(control_price, growth, unused_vol, T)
        lesser = pt.exp(pt.minimum(k, 0))
        columns = [own + lesser * fourier.integral(rule, k, *parts) for own, *parts in zip(control, real, imag)]
        return interpreted([*rule, node_growth, vol, *others, k, growth, T, side], [pt.stack(columns, axis=1)])
