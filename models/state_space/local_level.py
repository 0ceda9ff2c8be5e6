"""A level, and regression slopes, that drift as random walks. After Durbin and Koopman (2012), chapters 2 and 3."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.checks import require_independent, require_variation
from mlesuite.base.options import require_option
from mlesuite.base.regress import regress
from mlesuite.base.types import Coords, DataLike, Mask, Point
from mlesuite.base.units import require_no_prices
from mlesuite.models.state_space.model import StateSpace, System

PROFILE = 'Use `conf_int(method="profile")` for its interval.'
NO_NOISE = f"sigma_obs is zero: the series is seen without noise, and every change in it is there to stay. {PROFILE}"
NO_DRIFT = f"{{label}} is zero: the data show no drift in that state, so it is a constant. {PROFILE}"

EXACT_FIT = 1e-12  # scales below this part of the largest observation are the filter's rounding


@dataclass(frozen=True)
class LocalLevel(StateSpace):
    """A random walk seen with noise. Its first value is unknown, and uses up one observation.

    `sigma_obs` and `sigma_level` are standard deviations in the data's units. Values may be missing.

    Examples
    --------
    >>> y = ms.models.LocalLevel().simulate({"sigma_obs": 1.0, "sigma_level": 0.3}, 5000, seed=1)
    >>> ms.models.LocalLevel().fit(y).params.round(1).to_dict()
    {'sigma_obs': 1.0, 'sigma_level': 0.3}
    """

    states = ("level",)
    levels = True

    def equations(self) -> list[str]:
        return ["y(t) = level(t) + sigma_obs e(t)", "level(t+1) = level(t) + sigma_level u(t),  e, u ~ Normal(0, 1)"]

    def prepare(self, y: DataLike) -> ms.Data:  # type: ignore[override]
        """Read the observations.

        Parameters
        ----------
        y : array_like
            One series, in any units. Values may be missing.
        """
        return ms.gather({"y": y}, missing="keep")

    def scored(self, data: ms.Data) -> Mask:
        seen = ~np.isnan(data.y)
        seen[seen.argmax()] = False
        return seen

    def system(self) -> System:
        noise = ms.parameter("sigma_obs", 0.0, at_lower=NO_NOISE)
        drift = ms.parameter("sigma_level", 0.0, unit_root=0.0, at_lower=NO_DRIFT)
        pm.Deterministic("signal_to_noise", (drift / noise) ** 2)
        return System(design=1, obs_cov=noise**2, transition=1, state_cov=drift**2, diffuse=True)

    def start(self, data: ms.Data) -> Point:
        """By the changes' first autocorrelation, which is `-1 / (2 + signal_to_noise)`."""
        changes = np.diff(data.y[~np.isnan(data.y)])
        noise_share = -2 * float(changes[1:] @ changes[:-1] / (changes @ changes))
        return self._guess(data, 2 / min(max(noise_share, 0.1), 1 - 1 / np.sqrt(len(changes) + 1)) - 2)

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        """Over `n` rows, a drift first shows at a ratio near `1 / n^2`."""
        for ratio in (0.0, *np.geomspace(10 / len(data) ** 2, 100, 8)):
            yield self._guess(data, ratio)

    def _guess(self, data: ms.Data, ratio: float) -> Point:
        changes = np.diff(data.y[~np.isnan(data.y)])
        variance = changes @ changes / len(changes) / (2 + ratio)
        return {"sigma_obs": np.sqrt(variance), "sigma_level": np.sqrt(ratio * variance)}


@dataclass(frozen=True)
class DynamicRegression(StateSpace):
    """A regression whose intercept (the level) and slopes drift. Each uses up one observation.

    To hold one still, fix its scale at zero.

    Parameters
    ----------
    intercept : bool
        Whether there is a level beside the slopes on `X`.

    Examples
    --------
    >>> market = pd.Series(np.random.default_rng(0).normal(size=2000), name="market")
    >>> model = ms.models.DynamicRegression(intercept=False)
    >>> stock = model.simulate({"sigma_obs": 1.0, "sigma_beta[market]": 0.1}, X=market, seed=1)
    >>> model.fit(stock, market).params.round(1).to_dict()
    {'sigma_obs': 1.0, 'sigma_beta[market]': 0.1}
    """

    intercept: bool = True

    def __post_init__(self) -> None:
        require_option("intercept", self.intercept, (True, False))

    def equations(self) -> list[str]:
        regression = "X(t) beta(t) + sigma_obs e(t)"
        drift = "beta(t+1) = beta(t) + sigma_beta w(t),  all shocks independent Normal(0, 1)"
        if self.intercept:
            return [f"y(t) = level(t) + {regression}", "level(t+1) = level(t) + sigma_level u(t)", drift]
        return [f"y(t) = {regression}", drift]

    def prepare(self, y: DataLike, X: DataLike = None) -> ms.Data:
        """Read the observations and the regressors.

        Parameters
        ----------
        y : array_like
            One series, in any units. Values may be missing.
        X : array_like, optional
            The regressors, a column each. A row with a missing regressor is skipped.
        """
        data = super().prepare(y, X)
        if data.y.ndim > 1:
            raise ms.DataError(
                f"`y` must be one series, but has several columns ({', '.join(data.names)}). Choose one."
            )
        if self.intercept and "level" in data.columns["X"]:
            raise ms.DataError("Column 'level' of `X` has the name of the drifting intercept. Rename it.")
        return data

    def check(self, data: ms.Data) -> None:
        require_variation(data)
        require_independent(data["X"][~np.isnan(data.y)], data.columns["X"], centre=self.intercept)

    def check_units(self, data: ms.Data) -> None:
        require_no_prices(data, "X")

    def coords(self, data: ms.Data) -> Coords:
        slopes = data.columns["X"]
        return {**super().coords(data), "state": ("level", *slopes) if self.intercept else slopes}

    def system(self, X: Variable) -> System:
        noise = ms.parameter("sigma_obs", 0.0, at_lower=NO_NOISE)
        level = [ms.parameter("sigma_level", 0.0, unit_root=0.0, at_lower=NO_DRIFT)[None]] if self.intercept else []
        drifts = pt.concatenate(
            [*level, ms.parameter("sigma_beta", 0.0, dims="regressor", unit_root=0.0, at_lower=NO_DRIFT)]
        )
        design = pt.concatenate([pt.ones_like(X[:, :1]), X], axis=1) if self.intercept else X
        return System(design=design, obs_cov=noise**2, transition=1, state_cov=drifts**2, diffuse=True)

    def start(self, data: ms.Data) -> Point:
        return next(self._guesses(data, [(0.03, 0.05)]))

    def other_starts(self, data: ms.Data, rng: np.random.Generator) -> Iterator[Point]:
        paces = 0.0, 3 / len(data), 0.5
        return self._guesses(data, product(paces, paces))

    def diagnose(self, point: Point, data: ms.Data) -> ms.Diagnosis | None:
        scales = point["sigma_obs"] + point.get("sigma_level", 0) + point["sigma_beta"] @ np.nanmax(abs(data["X"]), 0)
        exact = "The regressors fit the data exactly, so every scale collapses to zero. Check that y is not among them."
        return ms.Diagnosis("unbounded", exact) if scales < EXACT_FIT * np.nanmax(abs(data.y)) else None

    def _guesses(self, data: ms.Data, drifts: Iterable[tuple[float, float]]) -> Iterator[Point]:
        """Least squares for the noise, with the level's and the slopes' drifts as multiples of it."""
        seen = ~np.isnan(data.y)
        y, X = data.y[seen], data["X"][seen]
        sizes = np.sqrt(((X - self.intercept * X.mean(axis=0)) ** 2).mean(axis=0))
        noise = np.sqrt(np.mean(regress(y, X, self.intercept).residuals ** 2))
        if self.intercept:  # a level that has wandered far is no noise
            noise = min(noise, regress(np.diff(y), np.diff(X, axis=0), intercept=False).residuals.std())
        for level, slope in drifts:
            yield {"sigma_obs": noise, "sigma_level": level * noise, "sigma_beta": slope * noise / sizes}
