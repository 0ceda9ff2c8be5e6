"""The dynamic Nelson-Siegel curve of Diebold and Li (2006), estimated in one step by the Kalman filter."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Array, Coords, DataLike, Mask, Point
from mlesuite.models.rates.anchors import anchored_starts
from mlesuite.models.rates.curves import RateModel, RatesFit, panel_inputs
from mlesuite.models.rates.loadings import loading
from mlesuite.models.rates.maturities import MATURITIES, tau_of
from mlesuite.models.state_space import kalman
from mlesuite.models.state_space.system import System
from mlesuite.optimize.search import PROBES

FACTORS = ("level", "slope", "curvature")

EXACT_MATURITY = "{label} is zero: the fitted curve passes through that yield on every date, as is usual."

MOST_STARTS = 12  # they are ranked so well that the highest maximum is among the first few
LONG_PANEL = 10_000  # cells, from which rival maxima are hundreds apart in log-likelihood

MOST_PHI = 1 - 1e-6  # where a `sigma` falls to zero, the stationary variance would be 0 / 0 at a unit root
LEAST_PHI = 1e-100  # keeps a power of `phi` differentiable at zero


@dataclass(frozen=True)
class NelsonSiegel(RateModel):
    """Zero yields as a level, a slope and a curvature, each an AR(1), seen every `dt` years.

    It takes a frame of zero yields in decimals, with a column for each of three or more maturities. Cells may be
    missing. `decay` is per year, `phi` and `sigma` are per step of `dt`, and each column has its own `noise`.

    Parameters
    ----------
    dt : float
        The usual time between rows, in years. Where there are dates, each step follows them.

    Examples
    --------
    >>> model = ms.models.NelsonSiegel(dt=1 / 12)
    >>> truth = {"decay": 0.6, "mu": [0.05, -0.01, 0], "phi": 0.9, "sigma": 0.004, "noise": 0.0003}
    >>> fit = model.fit(model.simulate(truth, 300, seed=1))
    >>> print(round(fit.params["decay"], 1))
    0.6
    """

    order = ()

    def equations(self) -> list[str]:
        return [
            "yield(t, tau) = level(t) + b(tau) slope(t) + (b(tau) - exp(-decay tau)) curvature(t) + noise[tau] e",
            "b(tau) = (1 - exp(-decay tau)) / (decay tau)",
            "factor(t + dt) = mu + phi (factor(t) - mu) + sigma u,  all e and u independent Normal(0, 1)",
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
        if len(data.names) < len(FACTORS):
            raise ms.DataError(
                "NelsonSiegel takes a frame of zero yields with a column for each of three or more maturities, and "
                f"there is only {' and '.join(map(repr, data.names))}. Use `Vasicek` for one rate or two."
            )
        return data

    def example(self) -> tuple[DataLike, ...]:
        return (pd.DataFrame(np.random.default_rng(0).uniform(0.01, 0.1, (60, 4)), columns=[1, 2, 5, 10]),)

    def inputs(self, data: ms.Data) -> dict[str, Array]:
        return panel_inputs(data)

    def coords(self, data: ms.Data) -> Coords:
        return {"state": FACTORS, "maturity": data.names}

    def scored(self, data: ms.Data) -> Mask:
        return ~np.isnan(data.y).all(axis=1)

    def graph(self, y: Variable, seen: Variable, tau: Variable, steps: Variable | None = None) -> ms.Outputs:
        decay, mu = ms.parameter("decay", 0.0), ms.parameter("mu", dims="state")
        phi, sigma = ms.parameter("phi", -MOST_PHI, MOST_PHI, dims="state"), ms.parameter("sigma", 0.0, dims="state")
        noise = ms.parameter("noise", 0.0, dims="maturity", at_lower=EXACT_MATURITY)
        stationary_variance, eye = sigma**2 / ((1 - phi) * (1 + phi)), np.eye(len(FACTORS))
        system = System(
            design=_loadings(decay * tau),
            obs_intercept=pt.zeros_like(tau),
            obs_cov=noise**2,
            transition=phi,
            state_intercept=(1 - phi) * mu,
            state_cov=sigma**2,
            initial_mean=mu,
            initial_cov=stationary_variance,
        )
        uneven = None
        if steps is not None:  # `phi ** steps`, and its real part where a negative `phi` meets a fraction of a step
            kept = pt.maximum(abs(phi), LEAST_PHI) ** steps[:, None]
            kept *= pt.switch(phi < 0, pt.cos(np.pi * steps[:, None]), 1.0)
            uneven = {
                "transition": kept[..., None] * eye,
                "state_intercept": (1 - kept) * mu,
                "state_cov": (stationary_variance * (1 - kept) * (1 + kept))[..., None] * eye,
            }
        outputs = kalman.observe(system.in_full(None, len(FACTORS)), y, seen, uneven)

        tau, now, scale = pt.dvector("tau"), pt.dvector("now"), pt.dscalar("scale")
        return replace(outputs, extra={**outputs.extra, "loadings": _loadings(decay * tau), "curve": scale * now})

    def priors(self, data: ms.Data) -> dict[str, Variable]:
        """The likelihood levels off in `mu` as `phi` nears one, and in `decay` as that grows."""
        centre, reach = [np.nanmean(data.y), 0, 0], 2 * np.nanmax(abs(data.y))
        return {"decay": pm.HalfNormal.dist(2 / tau_of(data).min()), "mu": pm.Normal.dist(centre, reach)}

    def start(self, data: ms.Data) -> Point:
        return next(anchored_starts(data.y, tau_of(data)))

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        return islice(anchored_starts(data.y, tau_of(data)), 1, None)

    def most_starts(self, data: ms.Data) -> int:
        return MOST_STARTS if data.y.size < LONG_PANEL else PROBES

    def placeholder_data(  # type: ignore[override]
        self, n: int | None, labels: Iterable[str], maturities: Any = None
    ) -> ms.Data:
        """Make curves to simulate into.

        Parameters
        ----------
        maturities : list, optional
            Years, or labels such as "3M". By default they are those in the labels of `noise`, or else eight from three
            months to ten years.
        """
        named = [label[len("noise[") : -1] for label in labels if label.startswith("noise[")]
        return self._placeholder(n, 0.0, (named or MATURITIES) if maturities is None else maturities)

    def curve_input(self, fit: RatesFit, x: Array, tau: Array, rate: float | None) -> tuple[Array, Array]:
        if rate is not None:
            raise ValueError("`rate` does not apply to NelsonSiegel, whose curve has three factors.")
        loadings, means, covs = fit.likelihood.output(x, "loadings", "a", "P", tau=tau)
        return loadings @ means[-1], np.sqrt(np.vecdot(loadings @ covs[-1], loadings).clip(0))


def _loadings(x: Variable) -> Variable:
    """By maturity and factor, at `x = decay tau`."""
    slope = loading(x)
    return pt.stack([pt.ones_like(x), slope, slope - pt.exp(-x)], axis=1)
