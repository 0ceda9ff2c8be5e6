"""Black's (1976) formula in a graph.

Prices are undiscounted and in units of the strike. `moneyness` is log(forward / strike), and
`deviation` is the volatility times the square root of the maturity.
"""

from math import pi, sqrt

import pytensor.tensor as pt
from pytensor.graph import Variable


def normal_cdf(x: Variable) -> Variable:
    """Accurate to the last digits far into the left tail."""
    return pt.erfc(-x / sqrt(2)) / 2


def normal_pdf(x: Variable) -> Variable:
    return pt.exp(-(x**2) / 2) / sqrt(2 * pi)


def black(moneyness: Variable, deviation: Variable, side: Variable | int = 1) -> Variable:
    """The price of a call, or with a `side` of -1 that of a put."""
    d1 = moneyness / deviation + deviation / 2
    return side * (pt.exp(moneyness) * normal_cdf(side * d1) - normal_cdf(side * (d1 - deviation)))


def vega(moneyness: Variable, deviation: Variable) -> Variable:
    """The derivative of either price in `deviation`."""
    return normal_pdf(moneyness / deviation - deviation / 2)
