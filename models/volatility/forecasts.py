"""Simulations and forecasts of the GARCH family. All come from the steps that give the likelihood."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mlesuite.base.data import Data
from mlesuite.base.errors import DataError
from mlesuite.base.gather import gather
from mlesuite.base.tables import match_columns
from mlesuite.base.types import Array, Point
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.model.likelihood import Likelihood

if TYPE_CHECKING:
    from mlesuite.models.volatility.model import Volatility

BURN_IN = 500
REGRESSORS = ("X", "variance_x")


@dataclass(frozen=True, eq=False)
class Runner:
    """A model at given parameters, driven by innovations."""

    model: "Volatility"
    likelihood: Likelihood
    point: Point

    @property
    def shape(self) -> tuple[float, ...]:
        return self.model.distribution.shape(self.point)

    def drive(self, noise: Array, rows: dict[str, Array], rest: tuple[float, float] | None = None) -> list[Array]:
        """The observations and the levels, a path for each row of `noise`, with regressors by period in `rows`.

        Paths start where the data end, or after a past at `rest`: a level and a mean.
        """
        outputs = self.likelihood.output(self.point, "path", "levels", fast=True, **_inputs(noise, rows, rest))
        return [output.reshape(noise.shape) for output in outputs]


def _inputs(noise: Array, rows: dict[str, Array], rest: tuple[float, float] | None = None) -> dict[str, Any]:
    """The paths laid end to end, under the names that the graph gave its inputs."""
    restart = np.zeros(noise.shape, bool)
    restart[:, 0] = True
    level, centre = rest or (0.0, 0.0)
    inputs = {
        "noise": noise.ravel(),
        "restart": restart.ravel(),
        "rested": bool(rest),
        "level": level,
        "centre": centre,
    }
    return inputs | {f"{name}_rows": np.tile(values, (len(noise), 1)) for name, values in rows.items()}


class Past(Runner):
    """Runs that start from a typical past, and not from the data's own."""

    @cached_property
    def resting(self) -> tuple[float, float, bool]:
        """A typical level and mean, and whether a burn-in is long enough to forget them."""
        model, point, data = self.model, self.point, self.likelihood.data
        persistence, _, volatility = self.likelihood.derived(self.likelihood.layout.pack(point), fast=True)
        centre = model.arma.centre(point, data)
        settles = persistence < 1 - 1 / BURN_IN and volatility > 0
        variance = volatility**2 if settles else data.y.var() or (volatility**2 if persistence < 0.9999 else 0)
        level = model.level(variance, point) if variance else 100 * point["omega"]
        return level, data.y[0] if centre is None else centre, settles and centre is not None

    def simulate(self, rng: np.random.Generator) -> Array:
        level, centre, settles = self.resting
        data, burn_in = self.likelihood.data, BURN_IN * settles
        noise = self.model.distribution.draw(rng, (1, burn_in + len(data)), *self.shape)
        rows = {name: np.vstack([typical, data[name]]) for name, typical in self._typical(burn_in).items()}
        return self.drive(noise, rows, (level, centre))[0][0, burn_in:]

    def news_impact(self, shocks: Array) -> Array:
        """The variance in the period after each shock."""

        def variances(noise: Array) -> Array:
            return self.model.variance(self.drive(noise, self._typical(2), self.resting[:2])[1], self.point)

        noise = shocks / np.sqrt(variances(np.zeros((1, 2)))[0, 0])
        return variances(np.outer(noise, [1, 0]))[:, 1]

    def _typical(self, count: int) -> dict[str, Array]:
        data = self.likelihood.data
        return {name: np.tile(data[name].mean(axis=0), (count, 1)) for name in REGRESSORS if name in data}


@dataclass(frozen=True, eq=False)
class Future(Runner, PredictiveDistribution):
    """What follows the data. `regressors` has the future rows of those that the model was given."""

    regressors: dict[str, Any]

    def tail(self, share: float) -> tuple[float, float]:
        distribution, (mean, level) = self.model.distribution, self.run(np.zeros((1, 1)))
        mean, volatility = mean.item(), self.model.variance(level.item(), self.point) ** 0.5
        return mean + volatility * distribution.quantile(
            share, *self.shape
        ), mean + volatility * distribution.tail_mean(share, *self.shape)

    def paths(self, horizon: int, count: int, rng: np.random.Generator) -> Array:
        return self.run(self.model.distribution.draw(rng, (count, horizon), *self.shape))[0]

    @property
    def follows_shocks(self) -> bool:
        return True

    def sums(self, shocks: Array, rng: np.random.Generator) -> Array:
        return self.run(self.model.distribution.from_normal(shocks, *self.shape))[0].sum(axis=1)

    def has_tail_mean(self, horizon: int) -> bool:
        return horizon == 1 or not self.model.explodes(self, 0.5)

    def moments(self, horizon: int) -> tuple[Array, Array]:
        (mean, moved), levels = self.after(np.array([0.0, 1.0]), horizon)
        variances = self.model.mean_variances(self, horizon)
        if self.model.ar or self.model.ma:  # a shock moves later observations too
            squares = (moved - mean) ** 2 / self.model.variance(levels[0, 0], self.point)
            endless = np.isinf(variances)
            variances = np.where(endless, np.inf, np.convolve(squares, np.where(endless, 0, variances))[:horizon])
        return mean, variances

    def mean_levels(self, horizon: int) -> Array:
        """Exact where a shock's mean impact is a share of its level: the path without shocks, plus their echoes."""
        share, beta = self.likelihood.output(self.point, "share"), self.point.get("beta", np.zeros(0))
        quiet = self.run(np.zeros((1, horizon)))[1][0]
        lead = max(len(share), len(beta))
        levels, echoes = np.zeros(lead + horizon), np.zeros(lead + horizon)
        for t in range(lead, lead + horizon):
            echoes[t] = share[::-1] @ levels[t - len(share) : t] + beta[::-1] @ echoes[t - len(beta) : t]
            levels[t] = quiet[t - lead] + echoes[t]
            if levels[t] == np.inf:
                levels[t:] = np.inf
                break
        return levels[lead:]

    def after(self, innovations: Array, horizon: int) -> list[Array]:
        """A run for each first innovation, with none after it."""
        return self.run(np.outer(innovations, np.arange(horizon) == 0))

    def run(self, noise: Array) -> list[Array]:
        return self.drive(noise, self._regressors(noise.shape[1]))

    def log_density(self, value: float) -> float:
        """That of the next observation."""
        inputs = _inputs(np.zeros((1, 1)), self._regressors(1))
        return float(self.likelihood.output(self.point, "next_term", fast=True, value=value, **inputs))

    def _regressors(self, horizon: int) -> dict[str, Array]:
        data = self.likelihood.data
        wanted = [name for name in REGRESSORS if name in data or self.regressors.get(name) is not None]
        return {name: self._rows(name, data, horizon) for name in wanted}

    def _rows(self, name: str, data: Data, horizon: int) -> Array:
        if name not in data:
            raise DataError(f"The model was fitted without `{name}`, so a forecast cannot use it.")
        names, given = data.columns[name], self.regressors.get(name)
        if given is None:
            raise DataError(f"The model was fitted with `{name}`, so a forecast needs its future rows: pass `{name}=`.")
        given = match_columns(name, given, names)
        future = gather({name: given}, frames=[name], missing="refuse")
        if name == "variance_x":
            self.model.check_pushes(future)
        if future.y.shape != (horizon, len(names)) or len(given) != horizon:
            raise DataError(
                f"`{name}` needs a row for each of the {horizon} period(s) ahead, with {len(names)} column(s) and no "
                f"missing values, but its shape is {np.shape(given)}."
            )
        return future.y
