"""What Merton's (1974) firm says of its debt, whichever data it was fitted to.

The firm defaults if its assets fall short of its debt when that is due. Its debt is then a safe bond
less a put on the assets, and its equity is a call on them.
"""

from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph import Variable
from scipy.special import ndtr

import mlesuite as ms
from mlesuite.inference.hypotheses import critical
from mlesuite.likelihood.distributions import normal_cdf
from mlesuite.models.common.black import black

MATURITIES = (0.5, 1, 2, 3, 5, 7, 10)


def distance(cover: Variable, sigma: Variable, years: Variable | float) -> Variable:
    """Standard deviations from default, where `cover` is the log of the assets' mean at maturity over the debt."""
    deviation = sigma * pt.sqrt(years)
    return cover / deviation - deviation / 2


def credit_spread(cover: Variable, sigma: Variable, years: Variable) -> Variable:
    """The debt's yield above the safe rate, for a risk-neutral `cover`."""
    deviation, d2 = sigma * pt.sqrt(years), distance(cover, sigma, years)
    put, debt = black(cover, deviation, -1), normal_cdf(d2) + pt.exp(cover) * normal_cdf(-d2 - deviation)
    return -pt.switch(put < 0.5, pt.log1p(-pt.minimum(put, 0.5)), pt.log(debt)) / years  # whichever keeps its digits


class CreditFit(ms.Fit):
    """The graph has the outputs `spreads` and `distances`, and perhaps `neutral_distances`, by `years`."""

    def distance_to_default(self, horizon: ArrayLike = 1.0, se: bool = False, risk_neutral: bool | None = None) -> Any:
        """How many standard deviations the assets are expected to stand above the debt in `horizon` years."""
        return self._by_years(self._distances(risk_neutral), "distance_to_default", "horizon", horizon, se)

    def default_probability(self, horizon: ArrayLike = 1.0, se: bool = False, risk_neutral: bool | None = None) -> Any:
        """The chance that the assets fall short of the debt, were it due in `horizon` years.

        A number, or a Series for several horizons. With `se` there are `estimate`, `se` and a 95% interval,
        taken on the distance to default, since the error in a small probability is far from symmetric.
        It is real-world where the data tell the assets' drift, unless `risk_neutral`.
        """
        found = self.distance_to_default(horizon, se, risk_neutral)
        if not se:
            return ndtr(-found).rename("default_probability") if np.ndim(horizon) else float(ndtr(-found))
        z, error = found["estimate"], found["se"]
        reach = critical(0.95) * error
        table = {"estimate": ndtr(-z), "se": error * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)}
        return type(found)(table | {"lower": ndtr(-z - reach), "upper": ndtr(-z + reach)})

    def spread(self, maturities: ArrayLike = MATURITIES, se: bool = False) -> Any:
        """The continuously compounded credit spread of the debt, were it due at each maturity, in years."""
        return self._by_years("spreads", "spread", "maturity", maturities, se)

    def _distances(self, risk_neutral: bool | None) -> str:
        real = "distances" in self.likelihood.graph.outputs.extra
        if risk_neutral is False and not real:
            raise ValueError("Spreads tell only of risk-neutral chances. For real-world ones, fit `Merton` to equity.")
        return "distances" if real and not risk_neutral else "neutral_distances"

    def _by_years(self, output: str, name: str, axis: str, given: Any, se: bool) -> Any:
        index = pd.Index(given if np.ndim(given) else [given], name=axis)
        if index.dtype.kind not in "iuf" or not (np.isfinite(index) & (index > 0)).all():
            raise ms.DataError(f"A {axis} is a positive number of years, such as 0.5 or 5, not {given!r:.60}.")
        self.require_maximum("a measure of default", applied=True)
        table = self.delta(lambda x: self.likelihood.output(x, output, years=index), index)
        if np.ndim(given):
            return table if se else table["estimate"].rename(name)
        return table.iloc[0].rename(name) if se else float(table["estimate"].iloc[0])
