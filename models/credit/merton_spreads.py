"""Merton's (1974) firm, fitted to a curve of its credit spreads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import DataLike, Figure, Point
from mlesuite.base.units import INSIST, require_decimals, require_maturities_in_years
from mlesuite.likelihood.distributions import normal_cdf
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.common.calibration import Calibration
from mlesuite.models.common.columns import named_columns
from mlesuite.models.credit.firm import CreditFit, credit_spread, distance

EXACT = "The spreads are fitted exactly: noise is at its floor, a ten-thousandth of a basis point."
SIGMAS = np.geomspace(0.02, 2.5, 24)


class SpreadsFit(CreditFit):
    """The fit of `MertonSpreads`, with the risk-neutral chances of default that the curve implies."""

    def plot(self) -> Figure:
        """Draw the fitted against the observed curve, and the chances of default that it implies."""
        from mlesuite.models.credit import plots

        return plots.curve(self)


@dataclass(frozen=True)
class MertonSpreads(Calibration):
    """Credit `spread` by `maturity`, with normal errors, for a firm of given `leverage` and asset volatility.

    `leverage` is Merton's: the debt, discounted at the safe rate, over the value of the assets.

    Notes
    -----
    At each maturity `T`, the model is::

        spread = -log(N(d2) + N(-d1) / leverage) / T + noise z,   z ~ Normal(0, 1)
        d1 = -log(leverage) / (sigma sqrt(T)) + sigma sqrt(T) / 2,   d2 = d1 - sigma sqrt(T)

    `leverage` has no unit, `sigma` is the annual volatility of the assets, and `noise` is in the spreads' decimals. The
    derived `distance_to_default` and `default_probability` are risk-neutral, at one year.

    References
    ----------
    Merton (1974).

    Examples
    --------
    >>> curve = {"maturity": [1, 2, 3, 5, 7, 10], "spread": [0.0024, 0.0061, 0.0092, 0.0131, 0.0149, 0.0163]}
    >>> fit = ms.models.MertonSpreads().fit(curve)
    >>> fit.params[["leverage", "sigma"]].round(2).to_dict()
    {'leverage': 0.57, 'sigma': 0.26}
    """

    fit_class = SpreadsFit
    least_noise = 1e-8

    def equations(self) -> list[str]:
        return [
            "spread = -log(N(d2) + N(-d1) / leverage) / T + noise z,  T the maturity,  z ~ Normal(0, 1)",
            "d1 = -log(leverage) / (sigma sqrt(T)) + sigma sqrt(T) / 2,  d2 = d1 - sigma sqrt(T)",
        ]

    def prepare(self, frame: DataLike) -> ms.Data:
        """Gather the curve.

        Parameters
        ----------
        frame : pandas.DataFrame or table-like
            A row for each bond, with its `maturity` in years and its `spread` over the safe rate as a continuously
            compounded decimal. It needs three quotes, at two or more maturities.
        """
        data = ms.gather(named_columns(frame, ("spread", "maturity")), ordered=False)
        ms.require(data, data["maturity"] > 0, "maturity", "positive", "It is the time to maturity in years.")
        return data

    def example(self) -> tuple[object, ...]:
        return ({"maturity": [1, 3, 5, 10], "spread": [0.002, 0.009, 0.012, 0.014]},)

    def check(self, data: ms.Data) -> None:
        if not (data.y > 0).any():
            raise ms.DataError("Column 'spread' has no positive value. It is the bond's yield less the safe yield.")

    def check_units(self, data: ms.Data) -> None:
        ms.require(data, data["maturity"] <= 100, "maturity", "in years", f"Convert days or months, {INSIST}")
        require_maturities_in_years(data["maturity"].tolist(), "Column 'maturity'")
        rule = "a decimal, such as 0.015 for 150 basis points"
        remedy = "Divide percent by 100 and basis points by 10,000"
        require_decimals(data, data.y, "spread", rule, remedy, typical=0.4, most=np.inf)

    def graph(self, spread: Variable, maturity: Variable) -> ms.Outputs:
        leverage, sigma = ms.parameter("leverage", 0.0), ms.parameter("sigma", 0.0)
        noise, cover = ms.parameter("noise", self.least_noise, at_lower=EXACT), -pt.log(leverage)
        curve = credit_spread(cover, sigma, maturity)
        pm.Normal("observed", curve, noise, observed=spread)

        in_a_year = pm.Deterministic("distance_to_default", distance(cover, sigma, 1.0))
        pm.Deterministic("default_probability", normal_cdf(-in_a_year))
        years, sigmas = pt.dvector("years"), pt.dcol("sigmas")
        extra = {"spreads": credit_spread(cover, sigma, years), "neutral_distances": distance(cover, sigma, years)}
        extra["trials"] = credit_spread(pt.dcol("covers"), sigmas, maturity)
        return ms.Outputs(curve, (spread - curve) / noise, extra=extra)

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        """Once the noise is as large as the spreads, the likelihood hardly depends on the firm."""
        return {
            "leverage": pm.LogNormal.dist(np.log(0.5), 1),
            "sigma": pm.LogNormal.dist(np.log(0.3), 1),
            "noise": pm.HalfNormal.dist(abs(data.y).max()),
        }

    def start(self, data: ms.Data) -> Point:
        return next(self._valley(data))

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        return islice(self._valley(data), 1, None, 2)

    def may_have_local_optima(self, point: Point, se: Point, data: ms.Data) -> bool:
        """A curve that is fitted loosely, or whose level alone is fitted, may have a rival."""
        return bool(point["noise"] > 0.1 * data.y.std())

    def _valley(self, data: ms.Data) -> Iterator[Point]:
        """For each of many volatilities, the leverage that gives the curve its mean level. The best come first."""
        likelihood, sigmas, mean_spread = Likelihood(self, data), SIGMAS[:, None], data.y.clip(0).mean()
        covers, step = np.zeros_like(sigmas), (8 + 4 * sigmas) * sigmas * np.sqrt(data["maturity"].max()) + 1
        for _ in range(18):  # bisection, which stops at an edge if no cover gives that mean
            curves = likelihood.output(np.ones(3), "trials", covers=covers, sigmas=sigmas)
            step /= 2
            # Spreads fall as the cover grows.
            covers = covers + np.where(curves.mean(axis=1, keepdims=True) > mean_spread, step, -step)
        noises = np.sqrt(((curves - data.y) ** 2).mean(axis=1))
        for i in noises.argsort():
            yield {"leverage": np.exp(-covers[i, 0]), "sigma": SIGMAS[i], "noise": max(noises[i], self.least_noise)}

    def placeholder_data(self, n: int | None, labels: Iterable[str], maturity: Any = None, **given: Any) -> ms.Data:
        """Make a curve to simulate into.

        Parameters
        ----------
        maturity : array_like, optional
            The maturities in years. By default there are `n` of them, evenly spaced up to ten years.
        """
        if maturity is None and n:
            maturity = np.linspace(10 / n, 10, n)
        if given:
            raise TypeError(f"`simulate` takes `maturity`, and not `{next(iter(given))}`.")
        if np.ndim(maturity) != 1 or n not in (None, len(maturity)):
            raise ms.DataError("Give a list `maturity`, or else the number of maturities `n`.")
        return self.prepare({"maturity": maturity, "spread": 0.0})

    def as_input(self, data: ms.Data) -> pd.DataFrame:
        return pd.DataFrame({"maturity": data["maturity"], "spread": data.y}, data.index)
