"""One-day forecasts of risk, each made from the days before it, and set against what happened."""

import warnings
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mlesuite.base.data import Data
from mlesuite.base.errors import ArgumentError, DataError, FitWarning
from mlesuite.base.options import require_count, require_option
from mlesuite.base.types import Array, DataLike
from mlesuite.batch.batch import Batch, key_name, roll
from mlesuite.batch.breaches import coverage_tests
from mlesuite.batch.look_ahead import require_known_ahead
from mlesuite.batch.recipe import Recipe
from mlesuite.batch.samples import Windows, windows
from mlesuite.forecast.origin import Origin, Outcome, is_on_change, portfolio_weights
from mlesuite.forecast.risk import risk_of
from mlesuite.forecast.tables import require_level
from mlesuite.model.jobs import in_chunks, keeping_partial
from mlesuite.model.likelihood import Likelihood
from mlesuite.optimize.search import best_of
from mlesuite.results.model import Model
from mlesuite.results.report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Position = tuple[Array | None, bool]
"""The weights of a portfolio, and whether its outcome is a change in level."""

DAYS = 250  # in a chunk of forecasts


def backtest(
    model: Model,
    returns: DataLike,
    window: int,
    level: float = 0.99,
    refit: int = 1,
    weights: DataLike = None,
    executor: Executor | None = None,
    *,
    expanding: bool = False,
    warm: bool | None = None,
    conditional: bool | None = None,
    outcome: Outcome | None = None,
    **fit_options: Any,
) -> Backtest:
    """Forecast each day's VaR and ES from the `window` days before it, refitting every `refit` days.

    Several columns need the `weights` of a portfolio. After a refit that fails, the last good
    parameters stay in use. Regressors must be known the day before, and one that is evidently of the
    same day is refused. `conditional=True` forecasts each day given its own regressors, as for a hedged
    book, and `conditional=False` insists that they were known. `outcome` is as in `fit.risk`, and the
    other options are those of `rolling`.
    """
    recipe, named = Recipe.read(model, fit_options)
    require_level(level)
    require_count("refit", refit)
    require_count("window", window)
    require_option("conditional", conditional, (None, True, False))
    if "horizon" in named and not model.takes("horizon"):
        raise ArgumentError("A backtest forecasts one step, and takes no `horizon`. Pass returns over longer periods.")
    data = model.read_data(returns, **named)
    if reason := model.fit_class.why_no_future(Likelihood(model, data)):
        raise ValueError(f"{reason} So it cannot be backtested.")
    regressors = model.regressors(data)
    if conditional and not regressors:
        raise ArgumentError(f"`conditional` applies to forecasts from regressors, and {model.title} makes none here.")
    if conditional is None:
        require_known_ahead(data, regressors)
    position = portfolio_weights(data, weights), is_on_change(Likelihood(model, data), outcome)
    if window >= len(data):
        raise DataError(f"A `window` of {window:,} rows leaves none of the {len(data):,} to forecast. Shorten it.")

    days = windows(data, window + 1, 1, expanding)  # each is a window, and the day that follows it
    fits = roll(recipe, windows(data.rows(slice(-1)), window, refit, expanding), warm, executor)
    vectors = [vector for vector in _last_good(fits) for _ in range(refit)]
    chunks = [(days[i : i + DAYS], vectors[i : i + DAYS]) for i in range(0, len(days), DAYS)]
    with keeping_partial(lambda: fits):
        found = in_chunks(partial(_forecast, recipe, level, position), chunks, "Forecasting", executor)
    var, es, log_score, pnl = np.array(found).T

    table = pd.DataFrame({"var": var, "es": es, "breach": pnl < -var, "log_score": log_score}, days.keys)
    result = Backtest(table, pd.Series(pnl, days.keys, name="pnl"), level, fits, bool(conditional))
    if failures := result._failures():
        warnings.warn(f"{model.title}: {' '.join(failures)}", FitWarning, 2)
    return result


def _last_good(fits: Batch) -> list[Array | None]:
    """The estimates in force after each refit. There are none until one has found a maximum."""
    if all(row.failed for row in fits.rows):
        raise DataError(f"No refit found a maximum. At {key_name(fits.index[0])}: {fits.rows[0].message}")
    vectors: list[Array | None] = [None]
    for row in fits.rows:
        vectors.append(vectors[-1] if row.failed else best_of(row.solutions).x)
    return vectors[1:]


@np.errstate(all="ignore")
def _forecast(
    recipe: Recipe, level: float, position: Position, chunk: tuple[Windows, Sequence[Array | None]]
) -> list[tuple[float, float, float, float]]:
    """Each day's VaR, ES, log score and outcome."""
    model, found = recipe.model, []
    for data, x in zip(*chunk):
        origin = _origin(model, model.without_held_back(data, recipe.hold_back), position)
        outcome = origin.outcomes(data.y[None, -1:])[0]
        if x is None or np.isnan(data.y[-1]).all() or not origin.extended.scored[-1]:
            found.append((np.nan, np.nan, np.nan, outcome))
            continue
        future = model.fit_class.predictive_distribution(origin, x)
        var, es, _ = risk_of([future], level)
        found.append((var, es, future.log_score(), outcome))
    return found


def _origin(model: Model, data: Data, position: Position) -> Origin:
    """The day before the last."""
    return Origin(Likelihood(model, data.rows(slice(-1))), data, *position)


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """The result of `backtest`."""

    forecasts: pd.DataFrame
    """`var`, `es`, `breach` and `log_score`, labelled by the day forecast."""

    pnl: pd.Series
    """What happened on those days: the return of the series or of the portfolio, or the change in its level."""

    level: float
    fits: Batch
    """The refits, each labelled by the last day that it saw."""

    conditional: bool = False
    """Whether each day was forecast given its own regressors."""

    @property
    def tests(self) -> pd.DataFrame:
        """Those of `var_tests`, over the days that have both a forecast and an outcome."""
        pnl, var, es = np.array([self.pnl, self.forecasts["var"], self.forecasts["es"]])[:, self._judged]
        return coverage_tests(pnl, var, 1 - self.level, es)

    @property
    def failed(self) -> pd.DataFrame:
        """The `status` and `message` of the refits whose estimates went unused."""
        return pd.concat([self.fits.status, self.fits.message], axis=1)[[row.failed for row in self.fits.rows]]

    @property
    def title(self) -> str:
        given = ", conditional on each day's own regressors" if self.conditional else ""
        return f"{self.fits.model.title}: {100 * self.level:g}% one-step VaR{given}"

    @property
    def _judged(self) -> pd.Series:
        return self.pnl.notna() & self.forecasts["var"].notna()

    @property
    def count(self) -> str:
        """The breaches against their expected number, in words."""
        days, breaches = self._judged.sum(), self.forecasts["breach"].sum()
        counted = f"{breaches:,} {'breach' if breaches == 1 else 'breaches'} in {days:,} forecasts"
        return f"{counted}, where {days * (1 - self.level):,.1f} were expected."

    def plot(self) -> Figure:
        """The outcomes against VaR and ES, above the running count of breaches."""
        from mlesuite.batch import plots

        return plots.breaches(self.title, self.count, self.forecasts, self.pnl, 1 - self.level)

    def _failures(self) -> list[str]:
        failed, unforecast = self.failed, (self.pnl.notna() & ~self._judged).sum()
        if failed.empty:
            return self.fits.data_errors()
        return [
            *self.fits.data_errors(),
            f"{len(failed):,} of {len(self.fits):,} refits failed, and the last good parameters were used instead.",
            *([f"{unforecast:,} days came before any, and have no forecast."] if unforecast else []),
            f"The first failure is at {key_name(failed.index[0])}: {failed['message'].iloc[0]}",
        ]

    def _report(self) -> Report:
        first, last = (key_name(self.pnl.index[i]) for i in (0, -1))
        facts = f"From {first} to {last}. Mean log score {self.forecasts['log_score'].mean():.4f}."
        tests = self.tests.map("{:.3f}".format)
        return Report(self.title, "", [self.count], [tests], [f"{facts} {self.fits.tally}.", *self._failures()])

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()
