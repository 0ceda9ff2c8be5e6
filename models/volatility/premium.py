"""The degenerate branch of a model with a risk premium.

As the variance flattens, the premium and `mu` can run off in opposite directions. The mean is then an autoregression
on past squares, which fits noise. The likelihood often has no maximum there, and such a fit's filter is unstable.
"""

import numpy as np

import mlesuite as ms
from mlesuite.base.types import Point
from mlesuite.model.likelihood import Likelihood

STEEP = 5.0
"""A premium of more than so many standard deviations of the shocks is no market's."""

NOISE = 30.0
"""A premium whose movements gain less than this in twice the log-likelihood may owe them to chance."""


def runaway(model: ms.Model, in_mean: str | None, point: Point, data: ms.Data) -> ms.Diagnosis | None:
    """Like a spike, such a point gives way to any regular maximum."""
    if not in_mean or "mu" not in point:
        return None
    premium, power = abs(point["risk_premium"]), 2 if in_mean == "variance" else 1
    steep = STEEP * data.y.std()
    if premium * data.y.std() ** power < steep and abs(point["mu"] - data.y.mean()) < steep:
        return None
    volatility = Likelihood(model, data).output(point, "volatility")
    premiums = premium * volatility**power
    if premiums.mean() < steep or len(data) * premiums.var() > NOISE * np.mean(volatility**2):
        return None
    return ms.Diagnosis(
        "unbounded",
        "The variance hardly moves, so mu and risk_premium have run off in opposite directions. "
        'Use mean="zero", or leave out `in_mean`.',
        ("mu", "risk_premium"),
    )
