"""One mean-reverting factor, seen either directly or through a panel of yields. Vasicek and CIR fill it in."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.clock import steps_since, times
from mlesuite.base.gaps import latest, previous
from mlesuite.base.types import Array, Coords, Mask, Numeric, Params, Point
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.rates.curves import RateModel, RatesFit, panel_inputs
from mlesuite.models.rates.loadings import cross_section
from mlesuite.models.rates.maturities import MATURITIES, maturities_of
from mlesuite.models.rates.short_rate_fit import SLOWEST, ShortRateFit
from mlesuite.models.state_space import kalman
from mlesuite.models.state_space.forecasts import KalmanForecaster
from mlesuite.models.state_space.system import System

NO_REVERSION = (
    "kappa is at its floor, next to zero: this sample shows no mean reversion. theta and the half-life then mean "
    "nothing, and only the drift, kappa times theta, is estimated. Use a longer span, or hold theta with `fixed=`."
)
FORGOTTEN = 15
"""Beyond this `kappa dt`, one row tells nothing of the next."""

EXACT_FIT = 1e-15  # shocks below this part of the largest rate are its rounding


@dataclass(frozen=True)
class ShortRate(RateModel, ABC):
    """`dr = kappa (theta - r) dt + sigma r^power dW`."""

    power: ClassVar[float]

    fit_class = ShortRateFit

    @abstractmethod
    def declare_theta(self) -> Variable: ...

    @abstractmethod
    def variance(self, kappa: Numeric, theta: Numeric, sigma: Numeric, reversion: Numeric) -> tuple[Numeric, Numeric]:
        """The variance of the rate, as an intercept and a slope in the rate a time `t` earlier.

        Here and below, `reversion` is `1 - exp(-kappa t)`: the fraction of the way to `theta` that the mean has moved.
        """

    @abstractmethod
    def transition(
        self, before: Variable, reversion: Variable, kappa: Numeric, theta: Numeric, sigma: Numeric
    ) -> Variable:
        """The exact distribution of the rate, given an earlier one."""

    @abstractmethod
    def tail(self, probability: float, before: float, reversion: float, point: Point) -> tuple[float, float]:
        """That distribution's quantile, and its mean below that."""

    @abstractmethod
    def yields(
        self, tau: Variable, kappa: Numeric, theta: Numeric, sigma: Numeric, premium: Numeric
    ) -> tuple[Variable, Variable]:
        """Zero yields, as an intercept and a slope in the short rate."""

    @abstractmethod
    def real_world(self, speed: float, drift: float, theta: float, sigma: float) -> Point:
        """`kappa` and `risk_premium` for a risk-neutral drift of `drift - speed r`."""

    # The data

    def inputs(self, data: ms.Data) -> dict[str, Array]:
        if data.y.ndim > 1:
            return panel_inputs(data)
        seen = ~np.isnan(data.y)
        y, earlier, counts = data.y[latest(seen)], previous(seen), self.scored(data).astype(float)
        step_index, lengths = pd.factorize(self.dt * steps_since(data, earlier))  # so that no row costs an exponential
        steps: dict[str, np.ndarray] = {"step_index": step_index.astype(np.int32), "lengths": lengths}
        return {"y": y, "first": y[:1], "counts": counts} | steps

    def coords(self, data: ms.Data) -> Coords:
        return {"state": ("short_rate",)} if data.y.ndim > 1 else {}

    def scored(self, data: ms.Data) -> Mask:
        seen = ~np.isnan(data.y)
        if seen.ndim > 1:
            return seen.any(axis=1)
        seen[seen.argmax()] = False
        return seen

    # The model

    def graph(self, y: Variable, **inputs: Variable) -> ms.Outputs:
        kappa, theta = ms.parameter("kappa", SLOWEST, unit_root=0.0, at_lower=NO_REVERSION), self.declare_theta()
        sigma = ms.parameter("sigma", 0.0)
        premium = ms.parameter("risk_premium") if y.ndim > 1 else 0.0
        pm.Deterministic("half_life", np.log(2) / kappa)
        if self.power:
            pm.Deterministic("feller_ratio", 2 * kappa * theta / sigma**2)

        # A multiple of the rate follows the same model, with theta and sigma rescaled.
        tau, now, scale = pt.dvector("tau"), pt.dvector("now"), pt.dscalar("scale")
        intercept, slope = self.yields(tau, kappa, scale * theta, scale ** (1 - self.power) * sigma, premium)

        if y.ndim > 1:
            outputs = self._panel(y, kappa, theta, sigma, premium, **inputs)
        else:
            outputs = self._series(y, kappa, theta, sigma, **inputs)
        return replace(outputs, extra={**outputs.extra, "curve": intercept + slope * scale * now})

    def _series(self, y: Variable, kappa: Variable, theta: Variable, sigma: Variable, **inputs: Variable) -> ms.Outputs:
        """The rate itself is seen, and the state is the last value that was."""
        reversion, counts = -pt.expm1(-kappa * inputs["lengths"])[inputs["step_index"]], inputs["counts"]
        before = ms.process(
            lambda before, reversion: self.transition(before, reversion, kappa, theta, sigma),
            lambda before, y, seen: pt.switch(seen, y, before),
            initial=inputs["first"][0],
            observed=y,
            scored=counts,
            reversion=reversion,
            seen=counts,
        )
        mean = before + (theta - before) * reversion
        shock, shock_slope = self.variance(kappa, theta, sigma, reversion)
        return ms.Outputs(mean, pt.switch(counts, (y - mean) / pt.sqrt(shock + shock_slope * before), np.nan))

    def _panel(
        self,
        y: Variable,
        kappa: Numeric,
        theta: Numeric,
        sigma: Numeric,
        premium: Numeric,
        *,
        seen: Variable,
        tau: Variable,
        steps: Variable | None = None,
    ) -> ms.Outputs:
        """The rate is hidden, and is filtered from yields that are seen with noise."""
        intercept, slope = self.yields(tau, kappa, theta, sigma, premium)
        system = System(
            design=slope[:, None],
            obs_intercept=intercept,
            obs_cov=pt.full_like(tau, ms.parameter("noise", 0.0) ** 2),
            initial_mean=theta,
            initial_cov=self.variance(kappa, theta, sigma, 1.0)[0],
            **self._state_equation(kappa, theta, sigma, -pt.expm1(-kappa * self.dt)),
        )
        uneven = None
        if steps is not None:
            uneven = self._state_equation(kappa, theta, sigma, -pt.expm1(-kappa * self.dt * steps))
        return kalman.observe(system.in_full(None, 1), y, seen, uneven)

    def _state_equation(
        self, kappa: Numeric, theta: Numeric, sigma: Numeric, reversion: Variable
    ) -> dict[str, Variable]:
        """The rate's move over a step, or over each of several."""
        shock, shock_slope = self.variance(kappa, theta, sigma, reversion)
        return {
            "transition": (1 - reversion)[..., None, None],
            "state_intercept": (theta * reversion)[..., None],
            "state_cov": pt.as_tensor(shock)[..., None, None],
            "state_cov_slope": (shock_slope + 0 * reversion)[..., None],  # the sum gives a constant the steps' shape
        }

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        """The likelihood levels off in `theta` as `kappa` falls to zero."""
        level, sd = np.nanmean(data.y), np.nanstd(data.y)
        return super().priors(data) | {"theta": pm.Normal.dist(level, 2 * sd)}

    # The search

    def start(self, data: ms.Data) -> Point:
        return self._by_cross_section(data) if data.y.ndim > 1 else self._by_autoregression(data)

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        if data.y.ndim > 1:  # a rival takes sigma from the curve's convexity, at several times that of the rate's moves
            yield from (self._by_cross_section(data, convexity=factor) for factor in (5, 3))
        for kappa in (0.5, 0.05, 2.0):
            yield self._by_cross_section(data, kappa) if data.y.ndim > 1 else self._by_autoregression(data, kappa)

    def diagnose(self, point: Point, data: ms.Data) -> ms.Diagnosis | None:
        if point["sigma"] ** (1 / (1 - self.power)) < EXACT_FIT * np.nanmax(abs(data.y)) and data.y.ndim == 1:
            return ms.Diagnosis("unbounded", "The rate follows its drift exactly, so sigma collapses to zero.")
        if data.y.ndim == 1 and point["kappa"] * self.dt > FORGOTTEN:
            return ms.Diagnosis(
                "not_identified",
                "One row tells nothing of the next, so kappa has no upper limit, and sigma grows with it. "
                "Check that these are levels of a rate and not its changes, or use `Normal`.",
                ("kappa", "sigma"),
            )
        return super().diagnose(point, data)

    def _by_autoregression(self, data: ms.Data, kappa: float | None = None) -> Point:
        """Least squares of each rate on the last, weighted by its variance. For Vasicek without gaps, the maximum."""
        (rows,) = np.nonzero(~np.isnan(data.y))
        before, change, dt = (
            data.y[rows[:-1]],
            np.diff(data.y[rows]),
            self.dt * float(np.ptp(times(data)[rows])) / (len(rows) - 1),
        )
        weights = 1 / (before + before.mean() / 100) if self.power else np.ones(len(before))
        level, trend = before @ weights / weights.sum(), change @ weights / weights.sum()
        if kappa is None:
            reversion = -(weights * (before - level)) @ (change - trend) / (weights @ (before - level) ** 2 or np.inf)
            kappa = max(-float(np.log1p(-reversion)) if reversion < 1 else 2 * FORGOTTEN, SLOWEST * dt) / dt
        reversion = -np.expm1(-kappa * dt)
        theta = max(level + trend / reversion, level / 100) if self.power else level + trend / reversion
        shock, shock_slope = self.variance(kappa, theta, 1.0, reversion)
        squares = (change - (theta - before) * reversion) ** 2
        sigma = np.sqrt(weights @ squares / (weights @ (shock + shock_slope * before)))
        return {"kappa": kappa, "theta": theta, "sigma": sigma}

    def _by_cross_section(self, data: ms.Data, speed: float | None = None, convexity: float = 1) -> Point:
        """The speed from the yields' loadings on one factor, and the risk-neutral drift from their mean curve."""
        tau, seen = np.array(maturities_of(data.names)), ~np.isnan(data.y)
        means = np.nansum(data.y, axis=0) / seen.sum(axis=0).clip(1)
        found, factor, slope = cross_section(data.y - means, tau)
        if speed is not None:
            found["kappa"], slope = speed, -np.expm1(-speed * tau) / (speed * tau)
        loadings = np.column_stack([slope, (1 - slope) / found["kappa"]])
        theta, drift = np.linalg.lstsq(loadings[seen.any(axis=0)], means[seen.any(axis=0)])[0]
        misfit = (means - loadings @ [theta, drift])[seen.any(axis=0)]
        theta = max(theta, factor.std() / 10) if self.power else theta
        sigma = convexity * np.sqrt(np.mean(np.diff(factor) ** 2) / self.dt) / theta**self.power
        noise = np.sqrt(found["noise"] ** 2 + np.mean(misfit**2))
        return {"theta": theta, "sigma": sigma, "noise": noise} | self.real_world(found["kappa"], drift, theta, sigma)

    # Simulation and forecasts

    def on_placeholder_data(self, params: Params, n: int | None, **given: Any) -> tuple[Likelihood, Array]:
        """One series starts at `initial=`, by default `theta`. A panel takes `maturities=`."""
        is_panel = "maturities" in given or "noise" in params
        default = {"maturities": MATURITIES} if is_panel else {"initial": params.get("theta", 1.0)}
        if unknown := given.keys() - default.keys():
            raise TypeError(f"`{unknown.pop()}` does not apply. One series takes `initial`, and a panel `maturities`.")
        return super().on_placeholder_data(params, n, **default | given)

    def placeholder_data(  # type: ignore[override]
        self, n: int | None, labels: Iterable[str], initial: Any = 0.01, maturities: Any = None
    ) -> ms.Data:
        """Make rates to simulate into.

        Parameters
        ----------
        initial : float, optional
            The first value of one series, in decimals. Left out, it is `theta`.
        maturities : list, optional
            Those of a panel: years, or labels such as "3M". With `noise` among the parameters, there are eight by
            default, from three months to ten years.
        """
        return self._placeholder(n, initial, maturities)

    def forecaster(self, origin: Origin, x: Array) -> PredictiveDistribution:
        return KalmanForecaster(origin, x) if origin.whole.y.ndim > 1 else RateForecaster(origin, x, self)

    def curve_input(self, fit: RatesFit, x: Array, tau: Array, rate: float | None) -> tuple[Array, Array]:
        y, variance = fit.data.y, 0.0
        if rate is None and y.ndim > 1:
            rate, variance = (moments[-1].item() for moments in fit.likelihood.output(x, "a", "P"))
        elif rate is None:
            rate = y[~np.isnan(y)][-1]
        elif not (0 if self.power else -np.inf) <= rate < np.inf:
            raise ms.DataError(f"`rate` must be a short rate that {self.title} can reach, not {rate!r}.")
        elif abs(rate) >= max(1, 3 * np.nanmax(abs(y))):
            raise ms.DataError(
                f"`rate` is a decimal, such as 0.05 for 5%, and {rate:g} looks like percent: divide by 100."
            )
        return np.full(len(tau), rate), np.full(len(tau), np.sqrt(max(variance, 0)))


@dataclass(frozen=True, eq=False)
class RateForecaster(Forecaster):
    """Any later value of a rate that is seen is one exact transition from the last."""

    model: ShortRate

    @property
    def _reversion(self) -> Array:
        """The part of the last rate's distance from `theta` that is gone by each period."""
        time, (seen,) = times(self.origin.whole), np.nonzero(~np.isnan(self.origin.past.data.y))
        return -np.expm1(-self.point["kappa"] * self.model.dt * (time[-self.origin.horizon :] - time[seen[-1]]))

    def moments(self) -> tuple[Array, Array]:
        point, rate, reversion = self.point, self.origin.past.data.latest, self._reversion
        shock, shock_slope = self.model.variance(point["kappa"], point["theta"], point["sigma"], reversion)
        return rate + (point["theta"] - rate) * reversion, shock + shock_slope * rate

    def exact_tail(self, probability: float) -> tuple[float, float] | None:
        if not self.origin.is_last_value:
            return None
        latest = float(self.origin.past.data.latest)
        quantile, mean = self.model.tail(probability, latest, self._reversion[-1], self.point)
        return quantile - self.origin.baseline, mean - self.origin.baseline

    def has_tail_mean(self) -> bool:
        return True
