"""The SABR smile, by the expansions of Hagan, Kumar, Lesniewski and Woodward (2002)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import isfinite
from numbers import Real
from typing import Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.options import require_option
from mlesuite.base.types import Array, Point
from mlesuite.compiler.function import interpreted
from mlesuite.compiler.lock import LOCK
from mlesuite.likelihood.distributions import normal_cdf, normal_pdf
from mlesuite.models.common.black import black
from mlesuite.models.common.rowwise import each, each_with_slopes
from mlesuite.models.options import greeks, quotes
from mlesuite.models.options.quote_model import QuoteModel

WIDEST_RHO = 0.9999
"""At one, the expansion gives far strikes no volatility at all."""

NEAR_MONEY = 3e-3
"""Within this, three terms of the series for t / artanh(t) are exact to rounding."""


@dataclass(frozen=True)
class SABR(QuoteModel):
    """One smile, of a forward whose volatility is lognormal.

    Parameters
    ----------
    beta : float or None, default 0.5
        The power of the forward in its volatility, from 0 to 1. With None it is estimated.
    shift : float, default 0.0
        What is added to the forward and the strikes, so that they may be negative.
    vol : {"lognormal", "normal"}, default "lognormal"
        Whether the quotes are Black's volatilities, or Bachelier's in the forward's units.
    errors : {"normal", "t"}, default "normal"
        The distribution of the quotes' errors. Student's t resists junk quotes, and adds the parameter `noise_nu`.

    Notes
    -----
    For a forward `F`, the model is::

        dF = a (F + shift)^beta dW,   a(0) = alpha
        da = nu a dZ,   corr(dW, dZ) = rho

    `alpha` is in units of the forward to the power `1 - beta`, and `nu` is an annual volatility. `noise` is the scale
    of the errors in implied volatility.

    References
    ----------
    Hagan, Kumar, Lesniewski and Woodward (2002).

    Examples
    --------
    >>> smile = {"maturity": 1.0, "strike": [80, 90, 100, 110, 120], "forward": 100}
    >>> fit = ms.models.SABR(beta=1).fit(smile | {"implied_vol": [0.251, 0.222, 0.201, 0.189, 0.186]})
    >>> round(float(fit.params["alpha"]), 2)
    0.2
    """

    beta: float | None = 0.5
    shift: float = 0.0
    vol: Literal["lognormal", "normal"] = "lognormal"

    default_starts = 3
    least_noise = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        require_option("vol", self.vol, ("lognormal", "normal"))
        if self.beta is not None and not (isinstance(self.beta, Real) and 0 <= self.beta <= 1):
            raise ValueError(f"`beta` must lie between 0 and 1, or be None to be estimated, not {self.beta!r}.")
        if not (isinstance(self.shift, Real) and isfinite(self.shift) and self.shift >= 0):
            raise ValueError(f"`shift` must be a number of at least 0, not {self.shift!r}.")

    @property
    def _signed(self) -> bool:
        """Whether forward and strikes may have any sign, since only their difference matters."""
        return self.vol == "normal" and self.beta == 0

    def equations(self) -> list[str]:
        level = f"(F + {self.shift:g})" if self.shift else "F"
        return [
            f"dF = a {level}^{'beta' if self.beta is None else f'{self.beta:g}'} dW,  a(0) = alpha",
            "da = nu a dZ,  corr(dW, dZ) = rho",
            self.noise_equation(f"Hagan's {self.vol} volatility"),
        ]

    def prepare(self, frame: object) -> ms.Data:
        """Gather the quotes of one smile.

        Parameters
        ----------
        frame : pandas.DataFrame or table-like
            A row for each quote, with one `maturity` in years, `strike`, `implied_vol` as a decimal, and its `forward`,
            or else `spot` and `rate` with any `dividend` yield. `weight` multiplies a quote's precision.
        """
        data = super().prepare(frame)
        term = '"expiry"' if "expiry" in data else '"maturity"'
        by = f'["date", {term}]' if quotes.dates(data) else term
        remedy = f"SABR takes one smile: for several, use `ms.fit_many(model, frame, by={by})`."
        for name in "date", "maturity":
            if name in data:
                ms.require(data, data[name] == data[name][0], name, "the same in every row", remedy)
        return data

    def contracts(self, data: ms.Data) -> ms.Data:
        if not self._signed:
            remedy = 'For negative rates use a larger `shift`, or `SABR(beta=0, vol="normal")`.'
            quotes.require_positive_prices(data, remedy, self.shift)
        return data

    def check_units(self, data: ms.Data) -> None:
        """A normal volatility is in the forward's units, so it is judged against the strikes."""
        level = max(abs(data["strike"]).max(), abs(quotes.forwards(data)).max(), 0.02)
        quotes.require_units(data, highest_vol=5 if self.vol == "lognormal" else 3 * level)

    def inputs(self, data: ms.Data) -> dict[str, Array]:
        """A fixed `beta` and the shift are data, so that all their values share one compiled function."""
        F, K = quotes.forwards(data) + self.shift, data["strike"] + self.shift
        fixed = {} if self.beta is None else {"beta": np.full(len(data), float(self.beta))}
        return {"y": data.y, "weight": quotes.weights(data), "F": F, "K": K, "T": data["maturity"]} | fixed

    def graph(
        self, y: Variable, weight: Variable, F: Variable, K: Variable, T: Variable, beta: Variable | None = None
    ) -> ms.Outputs:
        rows = [F, K, T] if beta is None else [F, K, T, beta]
        parameters = [ms.parameter("beta", 0.0, 1.0)] if beta is None else []
        parameters += [
            ms.parameter("alpha", 0.0),
            ms.parameter("rho", -WIDEST_RHO, WIDEST_RHO),
            ms.parameter("nu", 0.0),
        ]
        (vol,) = each(self._hagan, rows, parameters)
        (linearised,) = each_with_slopes(self._hagan, rows, parameters)

        valid = pt.where(vol > 0, vol, np.nan)
        time_value = self._price(F, K, valid * pt.sqrt(T), pt.where(K < F, -1, 1))
        return self.observe_quotes(y, weight, vol, linearised=linearised, implied_vol=valid, time_value=time_value)

    def _price(self, F: Variable, K: Variable, deviation: Variable, side: Variable) -> Variable:
        """Black's or Bachelier's, undiscounted: a call's, or with a `side` of -1 a put's."""
        if self.vol == "lognormal":
            return K * black(pt.log(F / K), deviation, side)
        within = side * (F - K) / deviation
        return deviation * (normal_pdf(within) + within * normal_cdf(within))

    def forward_greeks(self, point: Point, data: ms.Data) -> Array:
        inputs, beta = self.inputs(data), point.get("beta", self.beta)
        rows = inputs["F"], inputs["K"], inputs["T"], quotes.sides(data), np.full(len(data), point["alpha"])
        return _greeks_function(self)(*rows, beta, point["rho"], point["nu"])[0]

    def _hagan(self, F: Variable, K: Variable, T: Variable, beta: Variable, *parameters: Variable) -> list[Variable]:
        """The implied volatility."""
        alpha, rho, nu = parameters
        drift = (2 - 3 * rho**2) * nu**2 / 24
        if self._signed:
            return [alpha * _z_over_x(nu / alpha * (F - K), rho) * (1 + drift * T)]
        moneyness, local = pt.log(F / K), alpha * pt.exp((beta - 1) / 2 * pt.log(F * K))
        leading = local * _z_over_x(nu / local * moneyness, rho) / _sinh_over((1 - beta) * moneyness)
        drift += rho * beta * nu * local / 4 + ((1 - beta) * local) ** 2 / 24
        if self.vol == "lognormal":
            return [leading * (1 + drift * T)]
        return [pt.sqrt(F * K) * _sinh_over(moneyness) * leading * (1 + (drift - local**2 / 24) * T)]

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        """With `beta` free, a flat `alpha` would tilt `beta` by the forward's unit. This is nearly flat in its log."""
        if self.beta is not None:
            return super().priors(data)
        span = abs(np.log(quotes.forwards(data).mean() + self.shift))
        return super().priors(data) | {"alpha": pm.LogNormal.dist(np.log(self.start(data)["alpha"]), 2 + 2 * span)}

    def start(self, data: ms.Data) -> Point:
        return self._guess(data, 0.5, -0.2, 0.5)

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        yield self._guess(data, 0.2, 0.6, 0.3)
        yield self._guess(data, 0.9, -0.7, 1.0)
        while True:
            yield self._guess(data, rng.uniform(), rng.uniform(-0.9, 0.9), rng.uniform(0.05, 1.5))

    def _guess(self, data: ms.Data, beta: float, rho: float, total_nu: float) -> Point:
        """`alpha` matches the quote nearest the money, and `total_nu` is nu sqrt(T)."""
        forward = quotes.forwards(data)
        row = abs(data["strike"] - forward).argmin()
        power = (1 if self.vol == "lognormal" else 0) - (beta if self.beta is None else self.beta)
        vol = self.start_vols(data)[row]
        alpha, nu = vol * abs(forward[row] + self.shift) ** power, total_nu / np.sqrt(data["maturity"][row])
        return {"beta": beta, "alpha": alpha, "rho": rho, "nu": nu} | self.noise_start(data, vol / 100)

    def default_grid(self, n: int) -> pd.DataFrame:
        """A year's smile around a forward of 1."""
        return pd.DataFrame({"maturity": 1.0, "strike": np.geomspace(0.6, 1.5, n), "forward": 1.0})


@lru_cache(maxsize=32)
def _greeks_function(model: SABR) -> Callable:
    with LOCK:
        inputs = [*pt.dvectors(5), *pt.dscalars(3)]
        F, K, T, side, alpha, beta, rho, nu = inputs
        (vol,) = model._hagan(F, K, T, beta, alpha, rho, nu)
        columns = pt.stack(greeks.of_forward(model._price(F, K, vol * pt.sqrt(T), side), F, alpha, T), axis=1)
        return interpreted(inputs, [pt.where(vol[:, None] > 0, columns, np.nan)])


def _z_over_x(z: Variable, rho: Variable) -> Variable:
    """Hagan's z / x(z), by x(z) = 2 artanh(t), which has no cancellation. A series carries it through the money."""
    root = pt.sqrt(1 - 2 * rho * z + z**2)
    t = z / (1 + root)
    near = abs(t) < NEAR_MONEY
    far = pt.switch(near, 0.5, t)
    return (1 + root) / 2 * pt.switch(near, 1 - t**2 / 3 - 4 * t**4 / 45, far / pt.arctanh(far))


def _sinh_over(x: Variable) -> Variable:
    """sinh(x / 2) / (x / 2), cut where the paper cuts it."""
    return 1 + x**2 / 24 + x**4 / 1920
