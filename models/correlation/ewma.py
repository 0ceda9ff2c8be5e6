"""The exponentially weighted moving average of RiskMetrics (1996)."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.checks import require_independent, require_rows, require_variation
from mlesuite.base.types import Array, DataLike, Mask, Point
from mlesuite.base.units import require_returns
from mlesuite.forecast.origin import Origin
from mlesuite.forecast.predictive import PredictiveDistribution
from mlesuite.models.correlation.fit import BookFit
from mlesuite.models.correlation.panel import panel_of
from mlesuite.models.correlation.recursion import Coefficients, CovarianceRecursion
from mlesuite.models.correlation.simulation import WithTarget, draw_rows
from mlesuite.models.volatility.fit import VarianceFit

NO_DECAY = "decay is one, so the covariance is constant. There is no sign of volatility clustering."


class EWMAFit(BookFit):
    """The fit of `EWMA` to several assets, with their covariances. Its fit to one series is an ordinary `Fit`."""

    def __new__(cls, likelihood: Any = None, *others: Any, **named: Any) -> Any:
        if likelihood is not None and likelihood.data.y.ndim == 1:
            return VarianceFit(likelihood, *others, **named)
        return super().__new__(cls)

    @staticmethod
    def predictive_distribution(origin: Origin, x: Array) -> PredictiveDistribution:
        return (VarianceFit if origin.whole.y.ndim == 1 else BookFit).predictive_distribution(origin, x)


@dataclass(frozen=True)
class EWMA(CovarianceRecursion):
    """Returns of mean zero, whose variance or covariance is a moving average of their past squares and products.

    `decay` is estimated unless it is given. RiskMetrics takes 0.94 for daily returns.

    Parameters
    ----------
    decay : float, optional
        The weight of the last covariance, above 0 and at most 1. By default it is estimated.
    dist : {"normal", "t"}, default "normal"
        The distribution of the returns given their covariance. The t has `nu` degrees of freedom.
    likelihood : {"auto", "full", "composite"}, default "auto"
        The likelihood of all the assets together, or the composite of pairs, which has no AIC and no posterior.
        `"auto"` takes the composite beyond 50 columns, or with no more rows than columns.

    Notes
    -----
    The returns `y(t)` have the covariance `Q(t)`, which starts from their mean products::

        Q(t+1) = decay Q(t) + (1 - decay) y(t) y(t)'

    `decay` has no unit, and the derived `half_life` is in periods. The forecast is the same at every horizon.

    References
    ----------
    RiskMetrics (1996).

    Examples
    --------
    >>> from arch.data import nasdaq, sp500
    >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
    >>> returns = 100 * ms.log_returns(prices)
    >>> ms.models.EWMA(decay=0.94).fit(returns).covariance().round(2)
            sp500  nasdaq
    sp500    3.11    3.63
    nasdaq   3.63    4.42
    """

    decay: float | None = None

    fit_class = EWMAFit
    is_correlation = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.decay is not None and not (isinstance(self.decay, Real) and 0 < self.decay <= 1):
            raise ValueError(f"`decay` is above 0 and at most 1, such as 0.94, not {self.decay!r}.")

    def equations(self) -> list[str]:
        return [f"y(t) ~ {self.dist}, of mean zero and covariance Q(t)", "Q(t+1) = decay Q(t) + (1 - decay) y y'"]

    # The data

    def prepare(self, returns: DataLike) -> ms.Data:
        """Gather one series or a book.

        Parameters
        ----------
        returns : array_like
            One series of returns, or a table with a column for each asset, in any units. Only a table may have missing
            values inside the sample.
        """
        table = super().prepare(returns)
        return table if len(table.names) > 1 else ms.gather({"y": returns}, missing="refuse")

    def example(self) -> tuple[DataLike, ...]:
        return (np.random.default_rng(0).normal(size=60),)

    def check(self, data: ms.Data) -> None:
        require_rows(data, 10)
        super().check(data)
        if data.y.ndim == 1:
            require_variation(data)
        elif not self.is_composite(data):
            panel = panel_of(data)
            kept = panel.seen.any(axis=0)
            require_rows(data, int(kept.sum()) + 1, 'likelihood="full", unlike "composite",')
            require_independent(panel.y[:, kept], np.array(data.names)[kept].tolist(), centre=False)

    def check_units(self, data: ms.Data) -> None:
        require_returns(data)

    def scored(self, data: ms.Data) -> Mask:
        return np.ones(len(data), bool) if data.y.ndim == 1 else super().scored(data)

    def inputs(self, data: ms.Data) -> dict[str, Array]:
        return data.arrays if data.y.ndim == 1 else super().inputs(data)

    # The model

    def declare(self, largest_bad_news: Variable | None = None) -> dict[str, Variable]:
        decay = ms.parameter("decay", 0.0, 1.0, at_upper=NO_DECAY)
        pm.Deterministic("half_life", pt.switch(decay < 1, np.log(0.5) / pt.log(decay), np.inf))
        return {"decay": decay}

    def coefficients(self, point: Point) -> Coefficients:
        return Coefficients(1 - point["decay"], point["decay"])

    def graph(self, y: Variable, *arguments: Any, **table: Variable) -> ms.Outputs:
        if y.ndim > 1:
            return super().graph(y, **table)
        coefficients, shape = self.coefficients(self.declare()), self.errors.declare()
        variance = ms.process(
            lambda variance: self.errors.dist(0.0, variance, *shape),
            lambda variance, y: coefficients.step(variance, 0.0, y**2, None),
            initial=pt.mean(y**2),
            observed=y,
        )
        return ms.Outputs(pt.zeros_like(y), y / pt.sqrt(variance), {"volatility": pt.sqrt(variance)})

    def constants(self) -> dict[str, float]:
        return {} if self.decay is None else {"decay": self.decay}

    def start(self, data: ms.Data) -> Point:
        """A full likelihood needs a memory of many rows for each asset."""
        assets = 2 if self.is_composite(data) else len(data.names)
        return {"decay": 1 - 0.06 / assets} | self.errors.start()

    def placeholder_data(self, n: int | None, labels: Iterable[str], covariance: Any = None, **given: Any) -> ms.Data:
        """Make one series or a book to simulate into.

        Parameters
        ----------
        covariance : array_like, optional
            The covariance matrix from which a book starts, in the returns' units squared. By default there is one
            series, which starts from a variance of one.
        """
        first = pd.DataFrame([[1.0]] if covariance is None else covariance)
        noise = np.random.default_rng(0).normal(size=(n or 0, len(first)))
        return WithTarget.of(self.read_data(pd.DataFrame(noise, columns=first.columns), **given), first)

    def draw(self, point: Point, data: ms.Data, rng: np.random.Generator) -> Array | None:
        """Without an intercept there is no stationary distribution, so a simulation has no burn-in."""
        if data.y.ndim == 1 and not data.placeholder:
            return None
        return draw_rows(self, point, data, rng).reshape(data.y.shape)
