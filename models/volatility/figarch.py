"""Fractionally integrated GARCH, after Baillie, Bollerslev and Mikkelsen (1996)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.options import require_count, require_product
from mlesuite.base.types import Array, Point
from mlesuite.forecast.forecaster import Forecaster
from mlesuite.likelihood.distributed_lag import distributed_lag
from mlesuite.likelihood.tracing import follow
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.volatility.lags import Ahead, Named
from mlesuite.models.volatility.model import Volatility
from mlesuite.models.volatility.variance import Declared, near_zero

STARTS = (
    (0.1, 0.5, 0.5),
    (0.0, 0.97, 0.93),
    (0.43, 0.1, 0.42),
    (0.1, 0.05, 0.0),
    (0.35, 0.25, 0.55),
    (0.0, 0.99, 0.98),
    (0.0, 0.8, 0.1),
    (0.4, 0.1, 0.1),
    (0.0, 0.15, 0.1),
)
"""The `phi`, `d` and `beta` of each."""

USUAL_BETAS, CLEAR_LEAD = (0.92, 0.955), 12.0
"""Integrated GARCH is tried at these. A search from there has been seen to gain up to 8 in log-likelihood."""


@dataclass(frozen=True)
class FIGARCH(Volatility):
    """Returns whose variance has long memory: the weight of a squared shock falls as its lag to the power `-1 - d`.

    The weights are cut off after `truncation` lags. The support is that of `arch`, within which none is negative.

    Parameters
    ----------
    truncation : int, default 1000
        The number of past squared shocks that enter the variance.
    mean : {"constant", "zero"}, default "constant"
        Whether the mean has the intercept `mu`.
    ar, ma : int, default 0
        The lags of the returns and of the shocks in the mean.
    dist : {"normal", "t", "skewt", "ged"}, default "normal"
        The distribution of `z`, which has unit variance: the normal, Student's t with `nu` degrees of freedom, Hansen's
        skewed t with `nu` and `skew`, or the generalised error distribution with the shape `nu`.
    in_mean : {"volatility", "variance"}, optional
        Adds `risk_premium` times that quantity to the mean.

    Notes
    -----
    With the lag operator `L`, the model is FIGARCH(1, d, 1)::

        y(t) = mu + e(t),   e(t) = sqrt(h(t)) z(t)
        h(t) = omega / (1 - beta) + [1 - (1 - phi L) (1 - L)^d / (1 - beta L)] e(t)^2

    `mu` is in the returns' units and `omega` in their square. The rest have no unit, and keep `0 <= d <= 1`,
    `0 <= phi <= (1 - d) / 2` and `0 <= beta <= d + phi`. There is no `persistence` or `long_run_volatility`. The mean
    and the regressors are as in `GARCH`, with AR terms labelled `ar[i]`.

    References
    ----------
    Baillie, Bollerslev and Mikkelsen (1996).

    Examples
    --------
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> ms.models.FIGARCH().fit(returns).params.round(2).to_dict()
    {'mu': 0.05, 'omega': 0.04, 'phi': 0.09, 'd': 0.55, 'beta': 0.56}
    """

    truncation: int = 1000
    mean: Literal["constant", "zero"] = "constant"
    ar: int = 0
    ma: int = 0
    dist: Literal["normal", "t", "skewt", "ged"] = "normal"
    in_mean: Literal["volatility", "variance"] | None = None

    variance_order = "omega", "phi", "d", "beta"

    def __post_init__(self) -> None:
        require_count("truncation", self.truncation, 2)
        super().__post_init__()

    def check(self, data: ms.Data) -> None:
        """With a risk premium each shock depends on the variance, and the gradient keeps every row's state."""
        if self.in_mean:
            require_product(rows=len(data), truncation=self.truncation)
        super().check(data)

    def variance_equation(self) -> str:
        return (
            f"h(t) = omega / (1 - beta) + [1 - (1 - phi L) (1 - L)^d / (1 - beta L)] e(t)^2, to lag {self.truncation}"
        )

    def declare(self, shape: tuple[Variable, ...]) -> Declared:
        omega = ms.parameter("omega", 0.0)
        d = ms.parameter(
            "d",
            0.0,
            1.0,
            at_lower="d is zero: the variance has no long memory. Use `GARCH`.",
            at_upper="d = 1, which is integrated GARCH: the weights fall geometrically. Use `GARCH`.",
        )
        capped = "phi = (1 - d) / 2, the cap that keeps every weight positive. `ComponentGARCH` may fit better."
        phi = ms.parameter("phi", 0.0, (1 - d) / 2, at_upper=capped)
        beta = ms.parameter("beta", 0.0, d + phi, at_upper="beta = d + phi, so the latest shock has no weight.")
        impacts = self._impacts(phi, d, beta)
        return Declared({"omega": omega, "beta": beta, "impacts": impacts}, impacts)

    def _impacts(self, phi: Variable, d: Variable, beta: Variable) -> Variable:
        """The `alpha` of the same model as a GARCH(truncation + 1, 1). The last cancels what `beta` would carry on."""

        def step(state: Ahead, lag: Variable) -> tuple[Ahead, list[Variable]]:
            before, weight = state
            fractional = before * ((lag - 1 - d) / lag)  # minus the coefficient of this lag in (1 - L)^d
            impact = pt.switch(lag > self.truncation, -beta * weight, fractional - phi * before)
            return [fractional, beta * weight + impact], [impact]

        first = phi - beta + d
        (later,) = follow(step, [d, first], pt.as_tensor(np.arange(2.0, self.truncation + 2)))
        return pt.specify_shape(pt.concatenate([first[None], later]), self.truncation + 1)

    def steady_state(self, declared: Declared, level: Variable) -> Ahead:
        values = declared.values
        total = values["impacts"].sum()
        ahead = pt.specify_shape(level * (total - values["impacts"].cumsum()), self.truncation + 1)
        return [values["omega"] + (values["beta"] + total) * level, ahead]

    def next_state(self, values: Named, ahead: Ahead, level: Variable, shock: Variable) -> Ahead:
        total, later = distributed_lag(ahead[1], values["impacts"], shock**2)
        return [values["omega"] + total + values["beta"] * level, later]

    def mean_variances(self, future: Forecaster) -> Array:
        return self.mean_levels(future, np.ravel(future.point["beta"]))

    def guesses(self, shocks: Array) -> Iterator[Point]:
        variance, lags = float(shocks @ shocks) / len(shocks), np.arange(1, self.truncation + 1)
        for phi, d, beta in STARTS:
            beyond = np.prod(1 - d / lags)  # the weight that (1 - L)^d has past the truncation
            yield {"omega": variance * ((1 - phi) * beyond + 0.02 * (1 - beta)), "phi": phi, "d": d, "beta": beta}

    def is_weakly_determined(self, point: Point, se: Point, data: ms.Data) -> bool:
        if near_zero(point, se, 4, "d") or near_zero(point, se, 3, "beta") or point["d"] > 1 - 3 * se["d"]:
            return True
        return self._lead_over_integrated(point, data) < CLEAR_LEAD

    def _lead_over_integrated(self, point: Point, data: ms.Data) -> float:
        """In log-likelihood. Integrated GARCH is often a second maximum, however small the standard error of `d`."""
        likelihood, floor = Likelihood(self, data), point["omega"] / (1 - point["beta"])
        rivals = [point | {"omega": floor * (1 - beta), "phi": 0.0, "d": 1.0, "beta": beta} for beta in USUAL_BETAS]
        own, *others = (likelihood.problem.at(likelihood.layout.pack(each)).value for each in (point, *rivals))
        return own - max(others)
