"""Greeks, as derivatives of the pricing graph. They are taken in the forward, and then carried over to the spot."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Array
from mlesuite.models.options import quotes


def of_forward(price: Variable, forward: Variable, volatility: Variable, maturity: Variable) -> list[Variable]:
    """An undiscounted price, its two derivatives in the forward, and those in the volatility and the maturity.

    All are vectors, and each price depends on its own entries alone.
    """
    delta, vega, decay = pt.grad(price.sum(), [forward, volatility, maturity], disconnected_inputs="ignore")
    return [price, delta, pt.grad(delta.sum(), forward), vega, decay]


def in_spot(forward_greeks: Array, grid: ms.Data, quoted: ms.Data) -> pd.DataFrame:
    """The Greeks of discounted prices, from the columns of `of_forward`."""
    price, delta, gamma, vega, decay = (forward_greeks * quotes.discounts(grid)[:, None]).T
    carry = _carry(grid) if "spot" in grid else _interpolated_carry(grid, quoted)
    growth = np.exp(carry * grid["maturity"])
    theta = grid.arrays.get("rate", 0) * price - decay - carry * quotes.forwards(grid) * delta
    return pd.DataFrame({"delta": growth * delta, "gamma": growth**2 * gamma, "vega": vega, "theta": theta}, grid.index)


def _carry(data: ms.Data) -> Array:
    """The rate less the dividend yield."""
    forward, spot = quotes.forwards(data), quotes.spots(data)
    has_growth = forward * spot > 0  # a rate's forward may have any sign, and is then its own underlying
    return np.log(np.divide(forward, spot, out=np.ones(len(data)), where=has_growth)) / data["maturity"]


def _interpolated_carry(grid: ms.Data, quoted: ms.Data) -> Array:
    """That of the quotes of the same date, and flat beyond their maturities."""
    knots = quotes.one_per_smile(quoted)
    known, carry, codes = _carry(knots), np.zeros(len(grid)), quotes.date_codes(grid)
    for code in np.unique(codes):
        own, rows = quotes.date_codes(knots) == code, codes == code
        carry[rows] = np.interp(grid["maturity"][rows], knots["maturity"][own], known[own])
    return carry
