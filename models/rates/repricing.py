"""Whole curves on a model's paths: their quantiles, and the value of cash flows on each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np

from mlesuite.base.clock import times
from mlesuite.base.types import ROUNDING, Array
from mlesuite.forecast.filtered import by_method
from mlesuite.forecast.origin import MOST_CELLS, Origin
from mlesuite.forecast.predictive import Predict, PredictiveDistribution
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.rates.cash_flows import CashFlows
from mlesuite.models.rates.maturities import flat_ended_interpolation, tau_of

FLOWS_A_DRAW = 8  # that are discounted in the time of one simulated number

RECENT_CURVES = 5
"""A maturity that is in none of so many last curves is no longer quoted, and is interpolated like any other."""


class CurveMap(NamedTuple):
    """Zero yields at some maturities, which are affine in a row of the data."""

    intercept: Array
    slopes: Array
    """By column of the data and maturity."""

    @classmethod
    def at(cls, tau: Array, likelihood: Likelihood, x: Array) -> Self:
        """One rate has the model's curve, and a panel is interpolated between its columns."""
        data = likelihood.data
        if data.y.ndim == 1:
            zero, one = (likelihood.output(x, "curve", tau=tau, now=0 * tau + rate, scale=1.0) for rate in (0, 1))
            return cls(zero, (one - zero)[None])
        seen, slopes = ~np.isnan(data.y), np.zeros((len(data.names), len(tau)))
        is_quoted = seen[seen.any(axis=1)][-RECENT_CURVES:].any(axis=0)
        slopes[is_quoted] = flat_ended_interpolation(tau, tau_of(data)[is_quoted])
        return cls(0 * tau, slopes)

    def yields(self, rows: Array) -> Array:
        """By row and maturity."""
        return self.intercept + np.nan_to_num(rows).reshape(-1, len(self.slopes)) @ self.slopes


def simulated_curves(
    predict: Predict, origin: Origin, vectors: Sequence[Array], tau: Array, periods: list[int], count: int, seed: Any
) -> Array:
    """By path, period and maturity. The vectors of parameters share the paths equally."""
    rng, curves = np.random.default_rng(seed), []
    for x in vectors:
        future, curve = predict(origin, x), CurveMap.at(tau, origin.past, x)
        for chunk in origin.in_chunks(np.empty(ceil(count / len(vectors)))):
            rows = future.paths(len(chunk), rng)[:, np.subtract(periods, 1)]
            curves.append(curve.yields(rows).reshape(len(chunk), len(periods), -1))
    return np.concatenate(curves)


def present_value(flows: CashFlows, likelihood: Likelihood, x: Array) -> float:
    """On the last curve."""
    (yields,) = CurveMap.at(flows.years, likelihood, x).yields(likelihood.data.latest)
    return float(np.exp(-flows.years * yields) @ flows.amounts)


@dataclass(frozen=True, eq=False)
class Repriced(PredictiveDistribution):
    """A future whose outcome is the change in the value of cash flows. Those paid on the way are held as cash."""

    future: PredictiveDistribution
    remaining: CashFlows
    """As they stand at the horizon."""

    curve: CurveMap
    cash_less_value: float
    """What was paid by the horizon, less the value of all the flows today."""

    direction: float
    """The sign that makes a low shock a loss."""

    @classmethod
    def of(
        cls, flows: CashFlows, dt: float, predict: Predict, method: str, level: float, origin: Origin, x: Array
    ) -> Self:
        """The paths are driven by the portfolio of key rate durations, whose residuals a `method` resamples."""
        elapsed = dt * np.ptp(times(origin.whole)[-origin.horizon - 1 :])
        is_due = flows.years > elapsed + ROUNDING
        remaining = CashFlows(flows.years[is_due] - elapsed, flows.amounts[is_due])
        curve = CurveMap.at(remaining.years, origin.past, x)
        values = remaining.amounts * np.exp(-remaining.years * curve.yields(origin.past.data.latest)[0])
        sensitivities = -curve.slopes @ (remaining.years * values)
        sensitivities = sensitivities if sensitivities.any() else np.ones(len(sensitivities))
        is_panel = origin.whole.y.ndim > 1
        origin = replace(origin, weights=sensitivities if is_panel else None)
        cash_less_value = flows.amounts[~is_due].sum() - present_value(flows, origin.past, x)
        direction = 1.0 if is_panel else np.sign(sensitivities[0])
        return cls(
            origin, x, by_method(predict(origin, x), method, level), remaining, curve, cash_less_value, direction
        )

    def paths(self, count: int, rng: np.random.Generator) -> Array:
        return self.future.paths(count, rng)

    def exact_tail(self, probability: float) -> tuple[float, float] | None:
        return None if len(self.remaining.years) else (self.cash_less_value, self.cash_less_value)

    def has_tail_mean(self) -> bool:
        return self.future.has_tail_mean()

    @property
    def follows_shocks(self) -> bool:
        return self.future.follows_shocks

    @property
    def simulated_columns(self) -> int:
        return len(self.origin.whole.names) + len(self.remaining.years) // (FLOWS_A_DRAW * self.origin.horizon)

    def outcomes(self, shocks: Array, rng: np.random.Generator) -> Array:
        chunks = self.origin.in_chunks(self.direction * shocks)
        rows = np.concatenate([self.future.paths_from(chunk, rng)[:, -1] for chunk in chunks])
        years, amounts = self.remaining
        parts = np.array_split(rows, 1 + len(rows) * len(years) // MOST_CELLS)
        return self.cash_less_value + np.concatenate([np.exp(-years * self.curve.yields(p)) @ amounts for p in parts])
