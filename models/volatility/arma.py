"""The mean of a volatility model: a constant, a risk premium, regressors, and AR and MA terms."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.regress import regress
from mlesuite.base.types import Array, Numeric, Point
from mlesuite.likelihood.tracing import follow
from mlesuite.models.volatility.lags import Ahead, Named, advance


@dataclass(frozen=True)
class Mean:
    """`y(t) = mu + X(t) slope + sum phi[i] y(t-i) + sum theta[j] e(t-j) + e(t)`.

    `in_mean` adds `risk_premium` times the volatility or the variance. The first `ar` rows are taken as given,
    and shocks before the rest are zero.
    """

    constant: bool
    ar: int
    ma: int
    in_mean: str | None = None
    ar_name: str = "phi"

    @property
    def lags(self) -> int:
        return max(self.ar, self.ma)

    def equation(self) -> str:
        terms = ["mu"] if self.constant else []
        if self.in_mean:
            terms.append("risk_premium sqrt(h(t))" if self.in_mean == "volatility" else "risk_premium h(t)")
        terms += [f"{self.ar_name}[{i}] y(t-{i})" for i in range(1, self.ar + 1)]
        terms += [f"theta[{j}] e(t-{j})" for j in range(1, self.ma + 1)]
        return f"y(t) = {' + '.join([*terms, 'e(t)'])}"

    def declare(self, regressors: bool) -> Named:
        values = {"mu": ms.parameter("mu")} if self.constant else {}
        if self.in_mean:
            values["risk_premium"] = ms.parameter("risk_premium")
        if self.ar:
            values["phi"] = ms.parameter(self.ar_name, dims="ar_lag", unit_root=1.0)
        if self.ma:
            invertible = 1.0 if self.ma == 1 else np.inf
            values["theta"] = ms.parameter("theta", -invertible, invertible, dims="ma_lag")
        return values | ({"slope": ms.parameter("slope", dims="regressor")} if regressors else {})

    def first_state(self, values: Named, y: Variable) -> Ahead:
        """After the rows that are taken as given."""
        ahead = [pt.zeros(())] * self.lags
        for i in range(self.ar):
            ahead = self.next_state(values, ahead, y[i], 0.0)
        return ahead

    def next_state(self, values: Named, ahead: Ahead, y: Numeric, shock: Numeric) -> Ahead:
        effects = [values[name] * past for name, past in (("phi", y), ("theta", shock)) if name in values]
        return advance(ahead, *effects) if self.lags else []

    def mean(self, values: Named, ahead: Ahead, regression: Numeric = 0.0, variance: Variable | None = None) -> Numeric:
        """Of the next observation, given what its regressors add. Without its variance, it has no risk premium."""
        mean = values.get("mu", 0.0) + regression + (ahead[0] if self.lags else 0.0)
        return mean + self._premium(values, variance) if self.in_mean and variance is not None else mean

    def _premium(self, values: Named, variance: Variable) -> Variable:
        return values["risk_premium"] * (pt.sqrt(variance) if self.in_mean == "volatility" else variance)

    def shocks(self, values: Named, first: Ahead, y: Variable, regression: Variable | None) -> Variable:
        """Those of the whole sample, from whose mean square the variance starts. Their risk premium is constant."""
        shocks = self._shocks_before_premium(values, first, y, regression)
        if not self.in_mean:
            return shocks
        return shocks - self._premium(values, pt.mean((shocks - shocks.mean()) ** 2))

    def _shocks_before_premium(self, values: Named, first: Ahead, y: Variable, regression: Variable | None) -> Variable:
        rows = [] if regression is None else [regression]
        if not self.lags:
            return y - self.mean(values, [], *rows)

        def step(ahead: Ahead, y: Variable, *regression: Variable) -> tuple[Ahead, list[Variable]]:
            shock = y - self.mean(values, ahead, *regression)
            return self.next_state(values, ahead, y, shock), [shock]

        return follow(step, first, y, *rows)[0]

    def start(self, data: ms.Data) -> tuple[Point, Array]:
        """Least squares, and its residuals."""
        y = data.y[self.ar :]
        if not self.ar and "X" not in data:
            mu = y.sum() / len(y) if self.constant else 0.0
            return {"mu": mu, "theta": 0.0}, y - mu
        lags = [data.y[self.ar - i : -i] for i in range(1, self.ar + 1)]
        columns = np.column_stack([*lags, *([data["X"][self.ar :]] if "X" in data else [])])
        mu, slopes, residuals = regress(y, columns, self.constant)
        return {"mu": mu, self.ar_name: slopes[: self.ar], "theta": 0.0, "slope": slopes[self.ar :]}, residuals

    def cancels(self, point: Point, data: ms.Data) -> bool:
        """Whether an AR and an MA root nearly cancel, which leaves a ridge with several peaks on it."""
        if not (self.ar and self.ma):
            return False
        gaps = np.subtract.outer(np.roots([1, *-point[self.ar_name]]), np.roots([1, *point["theta"]]))
        return bool((abs(gaps) < 5 / np.sqrt(len(data))).any())

    def along_ridge(self, point: Point, root: float) -> Point:
        """A start with no MA terms, given a root that the AR and MA terms share."""
        phi, theta = np.r_[root, np.zeros(self.ar - 1)], np.r_[-root, np.zeros(self.ma - 1)]
        mu = point["mu"] * (1 - root) / (1 - point[self.ar_name].sum())
        return point | {"mu": mu, self.ar_name: phi, "theta": theta}
