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
        """Compute how many standard deviations the log assets are expected to stand above the log debt.

        Parameters
        ----------
        horizon : float or array_like, default 1.0
            The years from the last row until the debt is due.
        se : bool, default False
            Whether to add standard errors, by the delta method.
        risk_neutral : bool, optional
            Whether the assets drift at the safe rate, and not at `mu`. By default `Merton` gives real-world figures.
            `MertonSpreads` has only risk-neutral ones.

        Returns
        -------
        float, pandas.Series or pandas.DataFrame
            The distance, which is larger for a safer firm: a number, or a Series by `horizon`. With `se`, each has an
            `estimate` and an `se`.

        Examples
        --------
        >>> curve = {"maturity": [1, 2, 3, 5, 7, 10], "spread": [0.0024, 0.0061, 0.0092, 0.0131, 0.0149, 0.0163]}
        >>> fit = ms.models.MertonSpreads().fit(curve)
        >>> fit.distance_to_default([1, 5], se=True).round(2)
                 estimate    se
        horizon
        1            2.08  0.04
        5            0.70  0.01
        """
        return self._by_years(self._distances(risk_neutral), "distance_to_default", "horizon", horizon, se)

    def default_probability(self, horizon: ArrayLike = 1.0, se: bool = False, risk_neutral: bool | None = None) -> Any:
        """Compute the probability that the assets fall short of the debt when it is due.

        Default can happen only at the horizon, so the probability is not cumulative, and may fall as the horizon grows.

        Parameters
        ----------
        horizon : float or array_like, default 1.0
            The years from the last row until the debt is due.
        se : bool, default False
            Whether to add standard errors, by the delta method.
        risk_neutral : bool, optional
            Whether the assets drift at the safe rate, and not at `mu`. By default `Merton` gives real-world figures.
            `MertonSpreads` has only risk-neutral ones.

        Returns
        -------
        float, pandas.Series or pandas.DataFrame
            The probability as a decimal: a number, or a Series by `horizon`. With `se`, each has an `estimate`, an
            `se`, and the `lower` and `upper` ends of a 95% interval. That is taken on the distance to default, since
            the error in a small probability is far from symmetric.

        Examples
        --------
        >>> curve = {"maturity": [1, 2, 3, 5, 7, 10], "spread": [0.0024, 0.0061, 0.0092, 0.0131, 0.0149, 0.0163]}
        >>> fit = ms.models.MertonSpreads().fit(curve)
        >>> fit.default_probability([1, 5], se=True).round(3)
                 estimate     se  lower  upper
        horizon
        1           0.019  0.002  0.016  0.023
        5           0.243  0.004  0.235  0.251
        """
        found = self.distance_to_default(horizon, se, risk_neutral)
        if not se:
            return ndtr(-found).rename("default_probability") if np.ndim(horizon) else float(ndtr(-found))
        z, error = found["estimate"], found["se"]
        reach = critical(0.95) * error
        table = {"estimate": ndtr(-z), "se": error * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)}
        return type(found)(table | {"lower": ndtr(-z - reach), "upper": ndtr(-z + reach)})

    def spread(self, maturities: ArrayLike = MATURITIES, se: bool = False) -> Any:
        """Compute the credit spread of the debt, were all of it due at each maturity.

        Parameters
        ----------
        maturities : float or array_like, default (0.5, 1, 2, 3, 5, 7, 10)
            The maturities in years.
        se : bool, default False
            Whether to add standard errors, by the delta method.

        Returns
        -------
        float, pandas.Series or pandas.DataFrame
            The annual yield over the safe rate, as a continuously compounded decimal, so 0.01 is 100 basis points. It
            is a number, or a Series by `maturity`. With `se`, each has an `estimate` and an `se`.

        Examples
        --------
        >>> curve = {"maturity": [1, 2, 3, 5, 7, 10], "spread": [0.0024, 0.0061, 0.0092, 0.0131, 0.0149, 0.0163]}
        >>> fit = ms.models.MertonSpreads().fit(curve)
        >>> fit.spread([4, 15]).round(4).to_dict()
        {4: 0.0117, 15: 0.0166}
        """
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
