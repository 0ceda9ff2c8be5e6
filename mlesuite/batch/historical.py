"""Plain historical simulation, the baseline against which a model's VaR is judged."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mlesuite.base.errors import DataError
from mlesuite.base.options import require_option
from mlesuite.base.types import Array
from mlesuite.batch.days import Forecast, Target
from mlesuite.batch.samples import Windows
from mlesuite.forecast.residuals import FEWEST_BEYOND, WHOLE, Empirical


@dataclass(frozen=True)
class HistoricalSimulation:
    """Plain historical simulation: a baseline that `backtest` takes in place of a model.

    Of a window's `n` outcomes, ES is the mean of the worst `n (1 - level)`, and VaR is the loss that at most so many
    exceed, such as the third worst of 250 at 99%. Nothing is estimated and there is no likelihood, so there is no `fit`
    and no log score.

    Parameters
    ----------
    scaling : {"overlap", "sqrt"}, default "overlap"
        Over a horizon of several days, the outcomes are the window's overlapping sums, or its single rows times the
        square root of the horizon.

    Examples
    --------
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> ms.backtest(ms.HistoricalSimulation(), returns[-1250:], window=250).count
    '13 breaches in 1,000 forecasts, where 10.0 were expected.'
    """

    scaling: Literal["overlap", "sqrt"] = "overlap"

    def __post_init__(self) -> None:
        require_option("scaling", self.scaling, ("overlap", "sqrt"))

    @property
    def title(self) -> str:
        """Its name in displays."""
        return "Historical simulation" + (", scaled by the root of time" if self.scaling == "sqrt" else "")


def historical_forecasts(baseline: HistoricalSimulation, days: Windows, target: Target) -> Iterator[Forecast]:
    """Each of the `days` is a window, and the `horizon` rows that follow it."""
    series = days.data.y if target.weights is None else days.data.y @ target.weights
    horizon = target.horizon
    span = horizon if baseline.scaling == "overlap" else 1
    outcomes, scenarios = _outcomes(series, horizon, target.on_change), _outcomes(series, span, target.on_change)
    first = span if target.on_change else span - 1  # the first row of a window at which a scenario ends
    _require_a_tail(days.ends.start - horizon, first, max(target.levels))
    for end in days.ends:
        start = 0 if days.length is None else end - days.length
        window = Empirical(np.sort(scenarios[start + first : end - horizon]) * np.sqrt(horizon / span))
        var, es = -np.array([window.tail(1 - level) for level in target.levels]).T
        yield Forecast(var, es, np.nan, outcomes[end - 1])


def _outcomes(series: Array, span: int, on_change: bool) -> Array:
    """That of the `span` rows which end at each row."""
    found = series[span:] - series[:-span] if on_change else np.convolve(series, np.ones(span), "valid")
    return np.r_[np.full(len(series) - len(found), np.nan), found]


def _require_a_tail(window: int, unused: int, level: float) -> None:
    needed = int(np.ceil(FEWEST_BEYOND / (1 - level) / WHOLE)) + unused
    if window < needed:
        raise DataError(
            f"A `window` of {window:,} rows has too few outcomes beyond a `level` of {level:g}. "
            f"Historical simulation needs at least {needed:,}."
        )
