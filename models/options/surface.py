"""Models of a surface, or a history of surfaces, that are priced through their characteristic function."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite
from typing import TYPE_CHECKING, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Array, Coords, Mask, Point
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.options import fourier, fourier_greeks, quotes
from mlesuite.models.options.complex_pairs import Complex
from mlesuite.models.options.quote_model import QuoteFit, QuoteModel
from mlesuite.optimize.curvature import STEP
from mlesuite.optimize.least_squares import gram
from mlesuite.results.report import rounded

ACCURACY = 1e-6
"""The error in volatility, a hundredth of a basis point, beyond which a smile's quadrature is refined."""

ROUNDING = 3e-15
"""A change in a time value that is no sign of a coarse quadrature."""

HEADROOM = 0.95
"""The part of the pricer's highest volatility that a quote may have, so that the fit can pass on either side of it."""

FINEST, MOST_WEIGHTS = 6, 20_000_000
"""Refining stops at this level, or where the quotes could need more weights than this."""

CHUNK = 2000  # quotes that are checked at a time

_INPUTS: WeakKeyDictionary[ms.Data, dict[str, Array]] = WeakKeyDictionary()

LEAST_RELATIVE_STEP, LONGEST_STEP = 1e-7, 1e-3  # above the pricer's rounding, and within where it is linear


class SurfaceFit(QuoteFit):
    """A calibration of `Heston` or `Bates`, to a surface or to a history of surfaces."""

    if TYPE_CHECKING:

        @property
        def model(self) -> SurfaceModel: ...

    @property
    def fitted(self) -> pd.Series:
        """The model's volatility for each quote. Missing where its price is too near a limit to have one."""
        vols = self.likelihood.output(self.solution.x, *self.model.priced)[0]
        return pd.Series(vols, self.data.index, name="fitted", copy=True)

    @cached_property
    def robust_errors(self) -> Array:
        covariance = self.solution.closed_form
        if not isinstance(covariance, np.ndarray) or self.cov_kind != "hessian" or self.source:
            return super().robust_errors
        likelihood, x, by_date = self.likelihood, self.solution.x, quotes.by_date(self.likelihood)
        variances = by_date.sandwich_variances(likelihood.problem, x, _steps(likelihood, x), covariance)
        return np.where(np.isnan(self.errors), np.nan, np.sqrt(variances) * abs(likelihood.layout.jacobian(x)))

    def _influences(self) -> Array | None:
        """A history's scores take a pricing for each date's `v0`, which is too much for a display."""
        return super()._influences() if self.solution.closed_form is None else None

    def tables(self) -> list[pd.DataFrame]:
        """A long history shows only its first and last `v0`, so that the shared parameters stay in view."""
        count = len(quotes.dates(self.data))
        if count <= 10:
            return super().tables()
        summary = self.summary()
        kept = np.r_[:3, count - 3 : len(summary)]
        estimates = rounded(summary.take(kept))
        estimates.loc[~self.likelihood.free[kept], "se"] = "fixed"
        gap = pd.DataFrame("", [f"... {count - 6:,} more"], estimates.columns)
        return [pd.concat([estimates[:3], gap, estimates[3:]]), *super().tables()[1:]]

    def _findings(self) -> list[str]:
        lines = super()._findings()
        if isfinite(ratio := self.derived["estimate"]["feller_ratio"]):
            verdict = "stays positive" if ratio >= 1 else "can touch zero. That is usual, and the prices allow for it"
            lines.append(f"The Feller ratio, 2 kappa theta / sigma^2, is {ratio:.3g}, so the variance {verdict}.")
        return lines

    def remarks(self) -> list[str]:
        lines = super().remarks()
        if len(lost := np.flatnonzero(self.fitted.isna())):
            lines.append(
                f"The model prices {len(lost):,} of the quotes, from {self.data.where(lost[0])}, too near a limit for "
                "their volatilities to be resolved, so `fitted` is missing there. Drop those quotes."
            )
        if (error := self.model.quadrature_errors(self.point, self.data).max()) > self.model.least_noise:
            lines.append(f"Even the finest quadrature leaves an error of up to {1e4 * error:.2g} bp of volatility.")
        return lines


@dataclass(frozen=True)
class SurfaceModel(QuoteModel):
    """Subclasses write `log_phi`. The level of each quote's quadrature travels with the data."""

    fit_class: ClassVar[type[ms.Fit]] = SurfaceFit
    priced = ("implied_vol", "time_value", "scaled_value", "vega", "real", "imag")
    least_noise = 1e-5
    open_dim = "date"

    def declare(self) -> list[Variable]:
        """The parameters of `log_phi`, in order. In a history one of them has a value for each `date`."""
        raise NotImplementedError

    def log_phi(self, u: Variable, T: Variable, *parameters: Variable) -> Complex:
        """The log of E[(F(T) / F(0))^(1/2 + iu)], for scalars."""
        raise NotImplementedError

    def contracts(self, data: ms.Data) -> ms.Data:
        quotes.require_positive_prices(data, "Drop those rows. For negative rates, use `SABR`.")
        return _at_levels(data, np.zeros(len(data)))

    def check(self, data: ms.Data) -> None:
        _require_below_ceiling(data, data.y)

    def check_units(self, data: ms.Data) -> None:
        quotes.require_units(data, highest_vol=5)

    def coords(self, data: ms.Data) -> Coords:
        return {"date": quotes.dates(data)} if quotes.dates(data) else {}

    def inputs(self, data: ms.Data) -> dict[str, Array]:
        if data not in _INPUTS:
            forward, strike, T = quotes.forwards(data), data["strike"], data["maturity"]
            k = np.log(forward / strike)
            rule = fourier.quadrature(quotes.smiles(data), T, quotes.date_codes(data), k, data["level"])
            observed = {"y": data.y, "weight": quotes.weights(data), "blur": fourier.blur(data.y, k, T)}
            _INPUTS[data] = observed | {"k": k, "T": T, "lesser": np.minimum(forward, strike)} | rule._asdict()
        return _INPUTS[data]

    def graph(self, y: Variable, weight: Variable, blur: Variable, lesser: Variable, **rest: Variable) -> ms.Outputs:
        k, T = rest.pop("k"), rest.pop("T")
        rule = fourier.Quadrature(**rest)
        (scaled, vol, vega), linearised, integrand = fourier.price(self.log_phi, self.declare(), rule, k, T)
        resolved = pt.where((scaled > 10 * fourier.RESOLUTION) & (scaled < fourier.CEILING), vol, np.nan)
        priced = dict(zip(self.priced, [resolved, lesser * pt.maximum(scaled, 0), scaled, vega, *integrand]))
        return self.observe_quotes(y, weight, vol, blur, linearised=linearised, **priced)

    def forward_greeks(self, point: Point, data: ms.Data) -> Array:
        curve = [value for name, value in point.items() if name not in ("noise", "noise_nu")]
        return fourier_greeks.forward_greeks(self, curve, data, FINEST)

    def covariance(self, point: Point, data: ms.Data, held: Mask) -> Array | None:
        if not quotes.dates(data):
            return None
        likelihood = Likelihood(self, data)
        x = likelihood.layout.pack(point)
        return quotes.by_date(likelihood).inverse_information(likelihood.problem, x, _steps(likelihood, x), held)

    def quadrature_errors(self, point: Point, data: ms.Data) -> Array:
        """How far each quote's volatility moves at the next level, or a bound on that where it is evidently small."""
        inputs: dict[str, np.ndarray] = self.inputs(data)
        *_, coarse, vega, real, imag = Likelihood(self, data).output(point, *self.priced, in_search=True)
        rule = fourier.Quadrature(*(inputs[name] for name in fourier.Quadrature._fields))
        errors = fourier.error_bound(rule, inputs["k"], real, imag) / vega
        doubtful = np.flatnonzero(~(errors < ACCURACY))
        for first in range(0, len(doubtful), CHUNK):
            some = data.rows(rows := doubtful[first : first + CHUNK])
            finer = Likelihood(self, _at_levels(some, some["level"] + 1))
            fine, vega = finer.output(point, *self.priced, in_search=True)[2:4]
            errors[rows] = np.maximum(abs(fine - coarse[rows]) - ROUNDING, 0) / vega
        return errors

    def refined(self, point: Point, data: ms.Data) -> ms.Data | None:
        finest = min(FINEST, np.log2(MOST_WEIGHTS / (len(data) * fourier.PANELS * fourier.NODES)))
        coarse = (self.quadrature_errors(point, data) > ACCURACY) & (data["level"] + 1 <= finest)
        if not coarse.any():
            return None
        smile = quotes.smiles(data)
        finer = _at_levels(data, data["level"] + np.isin(smile, smile[coarse]))
        return self.refined(point, finer) or finer

    def draw(self, point: Point, data: ms.Data, rng: np.random.Generator) -> Array:
        _require_below_ceiling(data, Likelihood(self, data).output(point, "linearised")[:, 0])
        return super().draw(point, data, rng)

    def default_grid(self, n: int) -> pd.DataFrame:
        """Up to six maturities, with strikes two deviations either side of a forward of 100."""
        maturity = np.sort(np.resize([0.25, 1, 1 / 12, 2, 0.5, 3][: max(1, n // 4)], n))
        place = pd.Series(maturity).groupby(maturity).transform(lambda smile: np.linspace(-2, 2, len(smile)))
        strike = 100 * np.exp(fourier.CONTROL * np.sqrt(maturity) * place)
        return pd.DataFrame({"maturity": maturity, "strike": strike, "forward": 100.0})


def _steps(likelihood: Likelihood, x: Array) -> Array:
    """For differences: a small part of each entry's standard error given the others, yet well above rounding."""
    linearised = likelihood.output(x, "linearised", in_search=True)
    slopes = np.sqrt(quotes.weights(likelihood.data))[:, None] * linearised[:, 1:]
    precisions = np.full(len(x), 2.0 * likelihood.nobs)  # in units of the noise, as that of the noise itself is
    of_curve = gram(quotes.by_date(likelihood).by_entry(slopes)).diagonal()
    precisions[: len(of_curve)] = of_curve
    precisions[len(of_curve) : -1] *= x[-1] ** 2  # 1 / noise_nu has no units
    return np.clip(STEP * x[-1] / np.sqrt(precisions), LEAST_RELATIVE_STEP * abs(x), LONGEST_STEP)


def _require_below_ceiling(data: ms.Data, vols: Array) -> None:
    highest = HEADROOM * fourier.highest_vol(data["maturity"])
    if len(beyond := np.flatnonzero(vols > highest)):
        row = beyond[0]
        raise ms.DataError(
            f"'implied_vol' at {data.where(row)} is over {highest[row]:.3g}, the most that can be priced at a maturity "
            f"of {data['maturity'][row]:.3g} years: such an option is worth nearly as much as the forward. Check that "
            "volatilities are not in percent, nor maturities in days, or drop that row."
        )


def _at_levels(data: ms.Data, level: Array) -> ms.Data:
    return replace(data, arrays=data.arrays | {"level": level}, columns=data.columns | {"level": ("level",)})
