"""The one-factor model of Hull and White (1990), fitted to how a curve moves from each date to the next."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.clock import steps_since, times
from mlesuite.base.gaps import previous
from mlesuite.base.types import Array, Coords, DataLike, Mask, Point
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.rates.curve_paths import CurveForecaster
from mlesuite.models.rates.curves import RateModel, RatesFit
from mlesuite.models.rates.loadings import convexity, cross_section, loading
from mlesuite.models.rates.maturities import MATURITIES, flat_ended_interpolation, interpolate, interpolation, tau_of
from mlesuite.models.state_space import kalman
from mlesuite.models.state_space.forecasts import Projection
from mlesuite.models.state_space.system import System

HO_LEE = (
    "kappa is zero: long yields move at least as much as short ones, so this is the model of Ho and Lee. "
    'Use `conf_int(method="profile")` for its interval.'
)

ROLL_ERROR_SCALE = 0.02**2
"""Interpolation errs alike on every date, as a wrong convexity would.

Convexity is in proportion to `sigma**2`, so one unit of the state `roll_error` is the convexity of a `sigma` of 2%.
Without this allowance smooth curves tell `sigma` through the convexity, a fraction of a basis point, and it is biased.
"""


@dataclass(frozen=True)
class HullWhite(RateModel):
    """Each zero curve is the forward curve that the last one implied, plus a drift, one shock and noise.

    The forward curve is interpolated, and the filter estimates the lasting error of that as the state `roll_error`.
    It takes a frame of zero yields in decimals, with a column for each maturity.

    Parameters
    ----------
    dt : float
        The usual time between rows, in years. Where there are dates, each step follows them.

    Examples
    --------
    >>> model = ms.models.HullWhite(dt=1 / 12)
    >>> curves = model.simulate({"kappa": 0.1, "sigma": 0.008, "risk_premium": 0.2, "noise": 0.0002}, 120, seed=1)
    >>> print(round(model.fit(curves).params["kappa"], 1))
    0.1
    """

    def equations(self) -> list[str]:
        return [
            "yield(t, tau) = forward(t - dt, tau) + b(tau) (drift(tau) + shock(t)) + noise e,  e ~ Normal(0, 1)",
            "b(tau) = (1 - exp(-kappa tau)) / (kappa tau),  B(tau) = tau b(tau)",
            "shock ~ Normal(0, V),  V = sigma^2 (1 - exp(-2 kappa dt)) / (2 kappa)",
            "drift(tau) = V B(tau) / 2 + sigma^2 B(dt)^2 / 2 - risk_premium sigma B(dt)",
        ]

    def prepare(self, rates: DataLike) -> ms.Data:
        """Read the curves, and their times from any dates.

        Parameters
        ----------
        rates : DataFrame
            Continuously compounded zero yields or spreads in decimals, in columns that are named by maturity: years,
            or labels such as "3M". Cells may be missing. `ms.zero_yields` converts par yields.
        """
        data = super().prepare(rates)
        if data.y.ndim == 1:
            raise ms.DataError(
                f"HullWhite takes a frame of zero yields with a column for each maturity, and {data.names[0]!r} "
                "is one series. Use `Vasicek` for a short rate."
            )
        return data

    def inputs(self, data: ms.Data) -> dict[str, Array]:
        """A cell counts if the last curve had it too. After an empty row the step is longer."""
        tau, rows, seen = tau_of(data), np.arange(len(data)), ~np.isnan(data.y)
        earlier = previous(seen.any(axis=1))
        steps, curves, forward = steps_since(data, earlier), data.y[earlier], np.empty(data.y.shape)
        for row in np.flatnonzero(np.isnan(curves).any(axis=1) & seen.any()):
            curves[row] = interpolate(tau, tau, curves[row])
        lengths, kinds = np.unique(steps, return_inverse=True)
        for step in lengths:
            forward[steps == step] = curves[steps == step] @ _roll(tau, step * self.dt).T
        counted = np.where(seen[earlier] & (earlier < rows)[:, None], data.y, np.nan)
        clock: dict[str, np.ndarray] = {"lengths": lengths, "kinds": kinds.astype(np.int32)}  # as PyMC keeps integers
        return kalman.cells(counted) | clock | {"forward": np.nan_to_num(forward), "tau": tau}

    def coords(self, data: ms.Data) -> Coords:
        return {"state": ("shock", "roll_error")}

    def scored(self, data: ms.Data) -> Mask:
        seen = ~np.isnan(data.y)
        earlier = previous(seen.any(axis=1))
        return (seen & seen[earlier]).any(axis=1) & (earlier < np.arange(len(data)))

    def graph(
        self, y: Variable, seen: Variable, lengths: Variable, kinds: Variable, forward: Variable, tau: Variable
    ) -> ms.Outputs:
        """A row's step is `lengths[kinds]` times `dt`, so what depends on the step is computed once for each length."""
        kappa, sigma = ms.parameter("kappa", 0.0, at_lower=HO_LEE), ms.parameter("sigma", 0.0)
        premium, noise = ms.parameter("risk_premium"), ms.parameter("noise", 0.0)
        pm.Deterministic("half_life", np.log(2) / kappa)

        dt = self.dt * lengths[:, None]
        b, B, V = loading(kappa * tau), dt * loading(kappa * dt), dt * loading(2 * kappa * dt)
        convex = V * tau * b**2 / 2
        drift = (sigma**2 * (convex + b * B**2 / 2) - premium * sigma * b * B)[kinds]
        system = System(
            design=pt.stack([sigma * pt.sqrt(V) * b, ROLL_ERROR_SCALE * convex], axis=-1)[kinds],
            obs_intercept=forward + drift,
            obs_cov=noise**2 * lengths[kinds, None] * pt.ones_like(tau),
            transition=[0, 1],
            state_cov=[1, 0],
            initial_mean=0,
            initial_cov=1,
        )
        outputs = kalman.observe(system.in_full(None, 2), y, seen)

        tau, now, scale = pt.dvector("tau"), pt.dvector("now"), pt.dscalar("scale")
        curve = scale * now - scale * (scale - 1) * (sigma * tau) ** 2 * convexity(kappa * tau) / 2
        return replace(outputs, extra={**outputs.extra, "curve": curve, "drift": drift})

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        """The likelihood levels off in `risk_premium` as `sigma` falls to zero."""
        return super().priors(data) | {"risk_premium": pm.Normal.dist(0, 5)}

    def start(self, data: ms.Data) -> Point:
        inputs = self.inputs(data)
        surprises = np.where(inputs["seen"], inputs["y"] - inputs["forward"], np.nan)
        found, shocks, _ = cross_section(surprises, inputs["tau"])
        sigma = np.sqrt(np.mean(shocks**2) / self.dt)
        return found | {"sigma": sigma, "risk_premium": -shocks.mean() / (sigma * self.dt or 1)}

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        first = self.start(data)
        return (first | {"kappa": kappa} for kappa in (0.0, 0.5, 3.0))

    def placeholder_data(  # type: ignore[override]
        self, n: int | None, labels: Iterable[str], maturities: Any = None, initial: Any = 0.04
    ) -> ms.Data:
        """Make curves to simulate into.

        Parameters
        ----------
        maturities : list, optional
            Years, or labels such as "3M". By default there are eight, from three months to ten years.
        initial : float or array_like, default 0.04
            The first curve in decimals: one number, a yield for each maturity, or a Series by maturity.
        """
        if isinstance(initial, pd.Series):
            maturities = initial.index if maturities is None else maturities
            initial = initial[list(maturities)].to_numpy()
        return self._placeholder(n, initial, MATURITIES if maturities is None else maturities)

    def draw(self, point: Point, data: ms.Data, rng: np.random.Generator) -> Array:
        """The filter takes each forward curve as data, so a path rolls the curve forward itself."""
        over = cache(partial(self._from_curve, point, data, int(np.isnan(data.y).all(axis=1).argmin())))
        curves = [over(1.0).mean]
        for step in np.diff(times(data)).round(9):
            curves.append(over(step).next_state(curves[-1], rng) if step else curves[-1])
        return np.array(curves)

    def forecaster(self, origin: Origin, x: Array) -> PredictiveDistribution:
        step = np.diff(times(origin.whole))[-origin.horizon]
        return CurveForecaster(origin, x, self._last_curve(origin.past.layout.unpack(x), origin.past.data, step))

    def curve_input(self, fit: RatesFit, x: Array, tau: Array, rate: float | None) -> tuple[Array, Array]:
        if rate is not None:
            raise ValueError("`rate` does not apply to HullWhite, whose curve is the last one observed.")
        now, quoted = self._last_curve(fit.likelihood.layout.unpack(x), fit.data, 1.0), tau_of(fit.data)
        weights = flat_ended_interpolation(tau, quoted)
        return now.mean @ weights, np.sqrt((now.cov @ weights * weights).sum(axis=0).clip(0))

    def _last_curve(self, point: Point, data: ms.Data, next_step: float) -> Projection:
        """The last complete curve, rolled forward through the later rows, given the cells that they have."""
        (complete,) = np.nonzero((~np.isnan(data.y) | np.isnan(data.y).all(axis=0)).all(axis=1))
        if not len(complete):
            raise ms.DataError(
                "No row has every maturity, so there is no curve to roll forward to the last date. "
                f"Leave out the columns with the most gaps, such as {data.names[np.isnan(data.y).sum(0).argmax()]!r}."
            )
        over = cache(partial(self._from_curve, point, data, complete[-1]))
        now = ahead = over(next_step)
        for curve, step in zip(data.y[complete[-1] + 1 :], np.diff(times(data)[complete[-1] :])):
            now = _given(replace(over(step), mean=now.mean, cov=now.cov), curve) if step else now
        return replace(ahead, mean=now.mean, cov=now.cov)

    def _from_curve(self, point: Point, data: ms.Data, row: int, step: float) -> Projection:
        """The state is the whole curve, which rolls forward by `step` times `dt`."""
        tau = tau_of(data)
        two_rows = ms.Data({"y": data.y[[row, row]], "time": np.array([0, step])}, data.columns, pd.RangeIndex(2))
        design, drift = (values[1] for values in Likelihood(self, two_rows).output(point, "design", "drift"))
        shock, eye, zeros = design[:, :1], np.eye(len(tau)), np.zeros(len(tau))
        moves = drift, _roll(tau, step * self.dt), shock @ shock.T + step * point["noise"] ** 2 * eye, zeros
        return Projection(eye, zeros, zeros, *moves, interpolate(tau, tau, data.y[row]), 0 * eye)


def _given(before: Projection, curve: Array) -> Projection:
    """The normal distribution of the next curve, once some of its cells are seen."""
    seen, ((mean,), (cov,)) = ~np.isnan(curve), before.state_moments(1)
    gain = np.linalg.solve(cov[np.ix_(seen, seen)], cov[seen]).T
    mean, cov = mean + gain @ (curve - mean)[seen], cov - gain @ cov[seen]
    return replace(before, mean=np.where(seen, curve, mean), cov=cov * np.outer(~seen, ~seen))


def _roll(tau: Array, dt: float) -> Array:
    """The matrix from a zero curve to the one that it implies for `dt` later."""
    return (((tau + dt) * interpolation(tau + dt, tau) - dt * interpolation(np.array([dt]), tau)) / tau).T
