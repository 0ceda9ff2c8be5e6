"""Black's (1976) formula in a graph.

Prices are undiscounted and in units of the strike. `moneyness` is log(forward / strike), and
`deviation` is the volatility times the square root of the maturity.
"""

from math import pi, sqrt

import pytensor.tensor as pt
from pytensor.graph import Variable

from mlesuite.likelihood.distributions import normal_cdf, normal_pdf

LEAST_DISTANCE = 1e-30  # avoids 0 / 0 exactly at the money


def black(moneyness: Variable, deviation: Variable, side: Variable | int = 1) -> Variable:
    """The price of a call, or with a `side` of -1 that of a put."""
    d1 = moneyness / deviation + deviation / 2
    return side * (pt.exp(moneyness) * normal_cdf(side * d1) - normal_cdf(side * (d1 - deviation)))


def vega(moneyness: Variable, deviation: Variable) -> Variable:
    """The derivative of either price in `deviation`."""
    return normal_pdf(moneyness / deviation - deviation / 2)


def first_deviation(distance: Variable, price: Variable) -> Variable:
    """Roughly the deviation at which a call of moneyness `-distance` is worth `price`.

    It is the sum of the limits far from the money and at it.
    """
    scaled, away = price * pt.exp(distance), distance + LEAST_DISTANCE
    return away / pt.sqrt(2 * pt.log1p(away / (10 * scaled))) + sqrt(2 * pi) * scaled


def better_deviation(distance: Variable, price: Variable, deviation: Variable) -> Variable:
    """One of Halley's steps on the log of that price, which triples the correct digits."""
    value = black(-distance, deviation)
    slope = vega(-distance, deviation) / value
    bend = distance**2 / deviation**3 - deviation / 4 - slope
    newton = pt.log(price / value) / slope
    return deviation + newton / pt.maximum(1 + newton * bend / 2, 0.5)
