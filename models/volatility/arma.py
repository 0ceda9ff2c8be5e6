"""The mean of a volatility model: a constant, regressors, and AR and MA terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from mlesuite.base.data import Data
from mlesuite.base.regress import regress
from mlesuite.base.types import Array, Point
from mlesuite.likelihood.parameters import parameter
from mlesuite.models.volatility.lags import Ahead, Named, advance, follow, steady


@dataclass(frozen=True)
class Mean:
    """`y(t) = mu + X(t) slope + sum phi[i] y(t-i) + sum theta[j] e(t-j) + e(t)`.

    The first `ar` rows are taken as given, and shocks before the rest are zero.
    """

    constant: bool
    ar: int
    ma: int

    @property
    def lags(self) -> int:
        return max(self.ar, self.ma)

    def equation(self) -> str:
        terms = ["mu"] * self.constant + [f"phi[{i}] y(t-{i})" for i in range(1, self.ar + 1)]
        terms += [f"theta[{j}] e(t-{j})" for j in range(1, self.ma + 1)]
        return f"y(t) = {' + '.join([*terms, 'e(t)'])}"

    def declare(self, regressors: bool) -> Named:
        values = {"mu": parameter("mu")} if self.constant else {}
        if self.ar:
            values["phi"] = parameter("phi", dims="ar_lag", unit_root=1.0)
        if self.ma:
            invertible = 1.0 if self.ma == 1 else np.inf
            values["theta"] = parameter("theta", -invertible, invertible, dims="ma_lag")
        return values | ({"slope": parameter("slope", dims="regressor")} if regressors else {})

    def filter(self, values: Named, y: Variable, X: Variable | None) -> tuple[Ahead, Any]:
        """The state after the observations, and the one-step mean of each after the first `ar`."""
        if not self.lags:
            return [], _drift(values, X)
        ahead = [pt.zeros(())] * self.lags
        for i in range(self.ar):
            ahead = advance(ahead, *self._effects(values, y[i], 0.0))
        ahead, (carried,) = self._run(values, ahead, {"y": y[self.ar :], "net": (y - _drift(values, X))[self.ar :]})
        return ahead, _drift(values, None if X is None else X[self.ar :]) + carried

    def generate(self, values: Named, first: Ahead, shocks: Variable, X: Variable | None, restart: Variable) -> Any:
        """The observations that some shocks give."""
        fresh = _drift(values, X) + shocks
        if not self.lags:
            return fresh
        return fresh + self._run(values, first, {"e": shocks, "fresh": fresh, "restart": restart})[1][0]

    def at_rest(self, values: Named, centre: Variable) -> Ahead:
        """The state after a past that stayed at `centre`."""
        return steady(self.lags, *self._effects(values, centre, 0.0))

    def _run(self, values: Named, first: Ahead, rows: Named) -> tuple[Ahead, list[Variable]]:
        def step(ahead: Ahead, at: Named) -> tuple[Ahead, list[Variable]]:
            y, e = (at["y"], at["net"] - ahead[0]) if "y" in at else (at["fresh"] + ahead[0], at["e"])
            return advance(ahead, *self._effects(at, y, e)), [ahead[0].copy()]

        return follow(step, first, rows, {name: values[name] for name in ("phi", "theta") if name in values}, 1)

    @staticmethod
    def _effects(values: Named, y: Any, e: Any) -> list[Variable]:
        return [values[name] * past for name, past in (("phi", y), ("theta", e)) if name in values]

    def centre(self, point: Point, data: Data) -> float | None:
        """The long-run mean. None if the AR terms never settle."""
        phi = point.get("phi", np.zeros(0))
        if self.ar and abs(np.roots([1, *-phi])).max(initial=0) >= 1:
            return None
        return _drift(point, data["X"].mean(axis=0) if "X" in data else None) / (1 - phi.sum())

    def start(self, data: Data) -> tuple[Point, Array]:
        """Least squares, and its residuals."""
        y = data.y[self.ar :]
        if not self.ar and "X" not in data:
            mu = y.sum() / len(y) if self.constant else 0.0
            return {"mu": mu, "theta": 0.0}, y - mu
        lags = [data.y[self.ar - i : -i] for i in range(1, self.ar + 1)]
        columns = np.column_stack([*lags, *([data["X"][self.ar :]] if "X" in data else [])])
        mu, slopes, residuals = regress(y, columns, self.constant)
        return {"mu": mu, "phi": slopes[: self.ar], "theta": 0.0, "slope": slopes[self.ar :]}, residuals

    def cancels(self, point: Point, data: Data) -> bool:
        """Whether an AR and an MA root nearly cancel, which leaves a ridge with several peaks on it."""
        if not (self.ar and self.ma):
            return False
        gaps = np.subtract.outer(np.roots([1, *-point["phi"]]), np.roots([1, *point["theta"]]))
        return bool((abs(gaps) < 5 / np.sqrt(len(data))).any())

    def along_ridge(self, point: Point, root: float) -> Point:
        """A start with no MA terms, given a root that the AR and MA terms share."""
        phi, theta = np.r_[root, np.zeros(self.ar - 1)], np.r_[-root, np.zeros(self.ma - 1)]
        return point | {"mu": point["mu"] * (1 - root) / (1 - point["phi"].sum()), "phi": phi, "theta": theta}


def _drift(values: Named, X: Any) -> Any:
    mu = values.get("mu", 0.0)
    return mu if X is None else mu + (X * values["slope"]).sum(-1)
