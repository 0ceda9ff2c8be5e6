"""One-day forecasts of risk, each made from the days before it, and set against what happened."""

import warnings
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mlesuite.base.errors import ArgumentError, DataError, FitWarning
from mlesuite.base.options import require_count, require_option
from mlesuite.base.types import Array, DataLike
from mlesuite.batch.batch import Batch, key_name, roll
from mlesuite.batch.breaches import coverage_tests
from mlesuite.batch.days import Forecast, Position, forecast_day
from mlesuite.batch.leave_future_out import Day, LeaveFutureOut, Sampling
from mlesuite.batch.look_ahead import require_known_ahead
from mlesuite.batch.recipe import Recipe
from mlesuite.batch.samples import Windows, windows
from mlesuite.bayes import priors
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
    posterior: bool = False,
    **fit_options: Any,
) -> Backtest:
    """Forecast each day's VaR and ES from the `window` days before it, refitting every `refit` days.

    Several columns need the `weights` of a portfolio. After a refit that fails, the last good
    parameters stay in use. Regressors must be known the day before, and one that is evidently of the
    same day is refused. `conditional=True` forecasts each day given its own regressors, as for a hedged
    book, and `conditional=False` insists that they were known. `outcome` is as in `fit.risk`, and the
    other options are those of `rolling`.

    `posterior=True` forecasts with the posterior predictive of each window. Draws are reweighted from day to
    day, and the sampler runs again when the weights' Pareto k passes `pareto_k=0.7`. It then also takes
    `priors`, `draws=150`, `tune=400`, `chains=4` and `target_accept`, and `seed` seeds the sampler.
    """
    require_option("posterior", posterior, (True, False))
    sampling, fit_options = Sampling.read(fit_options) if posterior else (None, fit_options)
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
    if sampling is None:
        result = _at_estimates(recipe, days, level, position, refit, warm, executor)
    else:
        result = _under_posterior(recipe, sampling, days, level, position, refit, executor)
    result = replace(result, conditional=bool(conditional))
    if failures := result._failures():
        warnings.warn(f"{model.title}: {' '.join(failures)}", FitWarning, 2)
    return result


def _at_estimates(
    recipe: Recipe,
    days: Windows,
    level: float,
    position: Position,
    refit: int,
    warm: bool | None,
    executor: Executor | None,
) -> Backtest:
    before = windows(days.data.rows(slice(-1)), days.ends.start - 1, refit, expanding=days.length is None)
    fits = roll(recipe, before, warm, executor)
    vectors = [vector for vector in _last_good(fits) for _ in range(refit)]
    chunks = [(days[i : i + DAYS], vectors[i : i + DAYS]) for i in range(0, len(days), DAYS)]
    with keeping_partial(lambda: fits):
        found = in_chunks(partial(_forecast, recipe, level, position), chunks, "Forecasting", executor)
    return _tabulate(found, days.keys, level, fits)


def _under_posterior(
    recipe: Recipe,
    sampling: Sampling,
    days: Windows,
    level: float,
    position: Position,
    refit: int,
    executor: Executor | None,
) -> Backtest:
    """Each chunk begins with a run of the sampler, so no result depends on who takes which."""
    if recipe.check_units:
        recipe.model.require_plausible(days.data.rows(slice(-1)))
    recipe = replace(recipe, check_units=False)
    first = recipe.likelihood(days[0].rows(slice(-1)))
    priors.resolve(first, priors.as_given(sampling.priors))  # refuses a faulty prior before any work
    job = LeaveFutureOut(recipe, sampling, level, position, refit, sampling.is_worth_compiling(first, len(days)))
    size = -(-DAYS // refit) * refit
    chunks = [(i, days[i : i + size]) for i in range(0, len(days), size)]
    finished: dict[int, list[Day]] = {}

    def finished_days() -> Backtest | None:
        found = [day for i in sorted(finished) for day in finished[i]]
        return _from_days(recipe, days, level, found) if found else None

    with keeping_partial(finished_days):
        found = in_chunks(job.run, chunks, f"Sampling {recipe.model.title}", executor, finished)
    result = _from_days(recipe, days, level, found)
    _require_a_good_refit(result.fits, "gave a posterior")
    return result


def _from_days(recipe: Recipe, days: Windows, level: float, found: Sequence[Day]) -> Backtest:
    keys, rows = days.keys[[day.number for day in found]], {day.number: day.refit for day in found if day.refit}
    last_seen = days.data.index[[days.ends[number] - 2 for number in rows]]
    fits = Batch(recipe, last_seen, [days[number].rows(slice(-1)) for number in rows], list(rows.values()))
    account = [(day.refit is not None and not day.refit.failed, day.pareto_k, day.ess, day.trouble) for day in found]
    sampling = pd.DataFrame(account, keys, ["sampled", "pareto_k", "ess", "trouble"])
    return replace(_tabulate([day.forecast for day in found], keys, level, fits), sampling=sampling)


def _tabulate(found: Sequence[Forecast], days: pd.Index, level: float, fits: Batch) -> Backtest:
    var, es, log_score, pnl = np.array(found).T
    table = pd.DataFrame({"var": var, "es": es, "breach": pnl < -var, "log_score": log_score}, days)
    return Backtest(table, pd.Series(pnl, days, name="pnl"), level, fits)


def _require_a_good_refit(fits: Batch, what: str) -> None:
    if all(row.failed for row in fits.rows):
        raise DataError(f"No refit {what}. At {key_name(fits.index[0])}: {fits.rows[0].message}")


def _last_good(fits: Batch) -> list[Array | None]:
    """The estimates in force after each refit. There are none until one has found a maximum."""
    _require_a_good_refit(fits, "found a maximum")
    vectors: list[Array | None] = [None]
    for row in fits.rows:
        vectors.append(vectors[-1] if row.failed else best_of(row.solutions).x)
    return vectors[1:]


def _forecast(
    recipe: Recipe, level: float, position: Position, chunk: tuple[Windows, Sequence[Array | None]]
) -> list[Forecast]:
    def figures(x: Array, origin: Origin) -> tuple[float, float, float]:
        future = recipe.model.fit_class.predictive_distribution(origin, x)
        var, es, _ = risk_of([future], level)
        return var, es, future.log_score()

    return [forecast_day(recipe, data, position, None if x is None else partial(figures, x)) for data, x in zip(*chunk)]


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

    sampling: pd.DataFrame | None = None
    """Under the posterior, by day: whether it was `sampled`, its weights' `pareto_k` and `ess`, and any `trouble`."""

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
        under = "" if self.sampling is None else " under the posterior"
        return f"{self.fits.model.title}: {100 * self.level:g}% one-step VaR{under}{given}"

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
            return self.fits.data_errors() + self._sampler_trouble()
        return [
            *self.fits.data_errors(),
            *self._sampler_trouble(),
            f"{len(failed):,} of {len(self.fits):,} refits failed, and the last good parameters were used instead.",
            *([f"{unforecast:,} days came before any, and have no forecast."] if unforecast else []),
            f"The first failure is at {key_name(failed.index[0])}: {failed['message'].iloc[0]}",
        ]

    def _sampler_trouble(self) -> list[str]:
        if self.sampling is None or (trouble := self.sampling["trouble"].loc[lambda text: text != ""]).empty:
            return []
        return [
            f"The sampler had trouble in {len(trouble):,} of its runs, first for {key_name(trouble.index[0])}: "
            f"{trouble.iloc[0]}. Try more `draws` and `tune`, or tighter `priors`."
        ]

    @property
    def _work(self) -> str:
        """What the forecasts rest on, in words."""
        if self.sampling is None:
            return f"{self.fits.tally}."
        runs, pareto_k, ess = (self.sampling[column] for column in ("sampled", "pareto_k", "ess"))
        ran = "1 run of the sampler" if runs.sum() == 1 else f"{runs.sum():,} runs of the sampler"
        ran += "." if self._sampler_trouble() else ", without trouble."
        if pareto_k.isna().all():
            return ran
        return f"{ran} The largest Pareto k in use was {pareto_k.max():.2f}, and the least ESS {ess.min():,.0f}."

    def _report(self) -> Report:
        first, last = (key_name(self.pnl.index[i]) for i in (0, -1))
        facts = f"From {first} to {last}. Mean log score {self.forecasts['log_score'].mean():.4f}."
        tests = self.tests.map("{:.3f}".format)
        return Report(self.title, "", [self.count], [tests], [f"{facts} {self._work}", *self._failures()])

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()
