"""Running a backtest: forecasts of risk, each made from the days before it."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlesuite.base.arguments import passes_options_to
from mlesuite.base.data import Data
from mlesuite.base.errors import ArgumentError, DataError, FitWarning
from mlesuite.base.gather import gather
from mlesuite.base.options import require_count, require_option
from mlesuite.base.types import Array, DataLike
from mlesuite.batch.backtest_result import Backtest, tabulate
from mlesuite.batch.batch import Batch, key_name, roll
from mlesuite.batch.days import Forecast, Target, forecast_day, likelihood_to_forecast
from mlesuite.batch.historical import HistoricalSimulation, historical_forecasts
from mlesuite.batch.leave_future_out import Day, LeaveFutureOut, Sampling
from mlesuite.batch.look_ahead import require_usable_regressors
from mlesuite.batch.recipe import Recipe, Row
from mlesuite.batch.samples import Windows, windows
from mlesuite.bayes import priors
from mlesuite.forecast import risk
from mlesuite.forecast.origin import Origin, Outcome, is_on_change, portfolio_weights
from mlesuite.forecast.tables import require_level
from mlesuite.forecast.tail_sampling import KEPT_SEEDS
from mlesuite.model import estimation
from mlesuite.model.jobs import in_chunks, keeping_partial
from mlesuite.model.outliers import looks_like_levels
from mlesuite.optimize.search import best_of
from mlesuite.results.model import Model

DAYS = 250  # in a chunk of forecasts


@passes_options_to(Recipe, Sampling, rest="regressors")
def backtest(
    model: Model | HistoricalSimulation,
    returns: DataLike,
    window: int,
    level: float | Sequence[float] = 0.99,
    refit: int = 1,
    weights: DataLike = None,
    executor: Executor | None = None,
    *,
    horizon: int = 1,
    method: str = "model",
    optimizer: str | None = None,
    expanding: bool = False,
    warm: bool | None = None,
    conditional: bool | None = None,
    outcome: Outcome | None = None,
    posterior: bool = False,
    **fit_options: Any,
) -> Backtest:
    """Forecast VaR and ES on each day from the days before it, and test the forecasts against what happened.

    No forecast sees a later row. Between refits the parameters stay, while the variance or the state moves on. After a
    refit that fails, the last good parameters stay in use.

    Parameters
    ----------
    model : Model or HistoricalSimulation
        The model, such as `GARCH()`, or the baseline that has none.
    returns : array_like
        The whole history, in any units. A day is one row.
    window : int
        The rows from which each forecast is made.
    level : float or list of float, default 0.99
        The confidence of VaR and ES.
    refit : int, default 1
        The days from one estimation to the next.
    weights : mapping or array_like, optional
        The position in each column, by name or in the columns' order. A column that is not named has no position. A
        model of several columns needs them, and a model of one series takes none.
    executor : concurrent.futures.Executor, optional
        Runs the fits on other cores or on a cluster. By default they run in this process.
    horizon : int, default 1
        The days that each forecast covers. It is labelled by the last of them.
    method : {"model", "historical", "evt"}, default "model"
        Where the innovations come from: the model's own distribution, the standardised residuals (filtered historical
        simulation), or those residuals with generalised Pareto tails.
    optimizer : {"newton", "find_map", "em"}, optional
        What `Model.fit` calls `method`, by default `"newton"`. These values are understood in `method` too.
    expanding, warm : bool, optional
        As in `rolling`.
    conditional : bool, optional
        By default regressors must be known the day before, and one that is evidently of the same day is refused. True
        forecasts each day given its own regressors, as for a hedged book. False insists that they were known.
    outcome : {"sum", "change"}, optional
        Whether the profit is the sum of the next observations, as for returns, or the change from the last one, as for
        a rate or another level. By default the model or its data decide.
    posterior : bool, default False
        Whether to forecast with each window's posterior predictive, for one day by `method="model"`. Draws are
        reweighted from day to day, between runs of the sampler (leave-future-out validation).
    fixed, start, starts, hold_back, check_units : optional
        As in `Model.fit`.
    seed : int, default 0
        The seed of any starting points, simulated paths and sampling.
    priors : mapping, callable or "default", optional
        As in `Fit.sample`. Without `posterior=True` they give forecasts at the posterior mode.
    draws, tune, chains, target_accept : optional
        The settings of each run of the sampler, which by default has 4 chains of 150 draws after 400 iterations of
        warm-up. They need `posterior=True`.
    pareto_k : float, default 0.7
        The sampler runs again when the Pareto k of the weights passes this. It needs `posterior=True`.
    **regressors : array_like
        Any further data that the model's `fit` takes, such as `X` or `realized`.

    Returns
    -------
    Backtest
        The forecasts as positive losses in the data's units, the outcomes, the tests and the refits.

    See Also
    --------
    compare_backtests : Rank the backtests of several models.

    Examples
    --------
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> result = ms.backtest(ms.models.GARCH(), returns[-1250:], window=1000, refit=125)
    >>> result.count
    '9 breaches in 250 forecasts, where 2.5 were expected.'
    >>> result.forecasts.tail(2).round(2)
                 var    es  breach  log_score
    Date
    2018-12-28  5.38  6.18   False      -1.77
    2018-12-31  4.60  5.28   False      -1.69
    """
    require_option("posterior", posterior, (True, False))
    require_option("conditional", conditional, (None, True, False))
    for name, count in {"window": window, "refit": refit, "horizon": horizon}.items():
        require_count(name, count)
    method, search = _split_method(method, optimizer)
    target = Target(_read_level(level), horizon, method)
    if isinstance(model, HistoricalSimulation):
        unused = {"optimizer": search, "posterior": posterior, "conditional": conditional, "method": method == "evt"}
        if names := [*(name for name, is_given in unused.items() if is_given), *fit_options]:
            raise ArgumentError(f"Historical simulation has no model to fit, so this `{names[0]}` does not apply.")
        return _historical(model, returns, window, expanding, target, weights, outcome)

    if posterior and not target.has_log_score:
        raise ArgumentError(
            '`posterior=True` forecasts one step by `method="model"`. Leave out `horizon` and `method`.'
        )
    sampling, fit_options = Sampling.read(fit_options) if posterior else (None, fit_options)
    recipe, named = Recipe.read(model, fit_options | search)
    data = model.read_data(returns, **named)
    likelihood = likelihood_to_forecast(recipe, data)
    if reason := model.fit_class.why_no_future(likelihood):
        raise ValueError(f"{reason} So it cannot be backtested.")
    require_usable_regressors(model, data, horizon, conditional)
    target = replace(target, weights=portfolio_weights(data, weights), on_change=is_on_change(likelihood, outcome))
    days = _days(data, window, horizon, expanding)
    if sampling is None:
        result = _at_estimates(recipe, days, target, refit, warm, executor)
    else:
        result = _under_posterior(recipe, sampling, days, target, refit, executor)
    result = replace(result, conditional=bool(conditional))
    if result.at(target.levels[0])._judged.empty:
        raise DataError("No day has both a forecast and an outcome. Check that the portfolio's columns have values.")
    if failures := result._failures():
        warnings.warn(f"{model.title}: {' '.join(failures)}", FitWarning, 2)
    return result


def _split_method(method: str, optimizer: str | None) -> tuple[str, dict[str, str]]:
    """The method of the risk, and that of the fits as their keyword. No name is in both sets."""
    require_option("method", method, (*risk.METHODS, *estimation.METHODS))
    if method in estimation.METHODS:
        if optimizer is not None:
            raise ArgumentError(f"`method={method!r}` names an optimizer, and so does `optimizer`. Give one of them.")
        return "model", {"method": method}
    if optimizer is None:
        return method, {}
    require_option("optimizer", optimizer, estimation.METHODS)
    return method, {"method": optimizer}


def _read_level(level: Any) -> float | tuple[float, ...]:
    levels = list(level) if np.ndim(level) else [level]
    for each in levels:
        require_level(each)
    if not levels or len(set(levels)) < len(levels):
        raise ValueError(f"`level` is a confidence or a list of different ones, such as [0.975, 0.99], not {level!r}.")
    return tuple(map(float, levels)) if np.ndim(level) else float(level)


def _days(data: Data, window: int, horizon: int, expanding: bool) -> Windows:
    """Each is a window, and the `horizon` rows that follow it."""
    if window + horizon > len(data):
        ahead = "" if horizon == 1 else f" over a `horizon` of {horizon:,}"
        raise DataError(
            f"A `window` of {window:,} rows leaves none of the {len(data):,} to forecast{ahead}. Shorten it."
        )
    return windows(data, window + horizon, 1, expanding)


def _historical(
    baseline: HistoricalSimulation,
    returns: DataLike,
    window: int,
    expanding: bool,
    target: Target,
    weights: DataLike,
    outcome: Outcome | None,
) -> Backtest:
    require_option("outcome", outcome, (None, "sum", "change"))
    data = gather({"returns": returns}, frames=["returns"], missing="keep")
    held = portfolio_weights(data, weights)
    data = data.rows(~np.isnan(data.y[:, held != 0]).any(axis=1))
    data = data.observing(np.where(held != 0, data.y, 0))
    on_change = outcome == "change" if outcome else all(map(looks_like_levels, data.y.T[held != 0]))
    target = replace(target, method="historical", weights=held, on_change=on_change)
    days = _days(data, window, target.horizon, expanding)
    found = list(historical_forecasts(baseline, days, target))
    return tabulate(found, days.keys, target, baseline.title, data.names, None)


def _at_estimates(
    recipe: Recipe, days: Windows, target: Target, refit: int, warm: bool | None, executor: Executor | None
) -> Backtest:
    horizon = target.horizon
    before = windows(days.data.rows(slice(-horizon)), days.ends.start - horizon, refit, expanding=days.length is None)
    if not target.has_log_score:  # a model that refuses this horizon or method should do so before all the refits
        list(_forecast(recipe, target, (0, days[:1], _last_good(list(recipe.run(before[:1]))))))
    fits = roll(recipe, before, warm, executor)
    _require_a_good_refit(fits, "found a maximum")
    vectors = [vector for vector in _last_good(fits.rows) for _ in range(refit)]
    chunks = [(i, days[i : i + DAYS], vectors[i : i + DAYS]) for i in range(0, len(days), DAYS)]
    with keeping_partial(lambda: fits):
        found = in_chunks(partial(_forecast, recipe, target), chunks, "Forecasting", executor)
    return tabulate(found, days.keys, target, recipe.model.title, days.data.names, fits)


def _last_good(rows: Sequence[Row]) -> list[Array | None]:
    """The estimates in force after each refit. There are none until one has found a maximum."""
    vectors: list[Array | None] = [None]
    for row in rows:
        vectors.append(vectors[-1] if row.failed else best_of(row.solutions).x)
    return vectors[1:]


def _forecast(recipe: Recipe, target: Target, chunk: tuple[int, Windows, Sequence[Array | None]]) -> Iterator[Forecast]:
    """Days from the one with this number on, each at its own estimates."""

    def figures(number: int, x: Array, origin: Origin) -> tuple[list[float], list[float], float]:
        future = recipe.model.fit_class.predictive_distribution(origin, x)
        # Days take turns among a few seeds, so that shocks are drawn once and yet their errors average out.
        rough, seed = target.horizon > 1, recipe.seed or 0
        seed = seed * KEPT_SEEDS + number % KEPT_SEEDS if rough else seed
        risks = risk.risks_of([future], target.levels, seed, target.method, rough)
        log_score = future.log_score() if target.has_log_score else np.nan
        return [each.var for each in risks], [each.es for each in risks], log_score

    first, days, vectors = chunk
    for number, (data, x) in enumerate(zip(days, vectors), first):
        yield forecast_day(recipe, data, target, None if x is None else partial(figures, number, x))


def _under_posterior(
    recipe: Recipe, sampling: Sampling, days: Windows, target: Target, refit: int, executor: Executor | None
) -> Backtest:
    """Each chunk begins with a run of the sampler, so no result depends on who takes which."""
    if recipe.check_units:
        recipe.model.require_plausible(days.data.rows(slice(-1)))
    recipe = replace(recipe, check_units=False)
    first = recipe.likelihood(days[0].rows(slice(-1)))
    priors.resolve(first, priors.as_given(sampling.priors))  # refuses a faulty prior before any work
    job = LeaveFutureOut(recipe, sampling, target, refit, sampling.is_worth_compiling(first, len(days)))
    size = -(-DAYS // refit) * refit
    chunks = [(i, days[i : i + size]) for i in range(0, len(days), size)]
    finished: dict[int, list[Day]] = {}

    def finished_days() -> Backtest | None:
        found = [day for i in sorted(finished) for day in finished[i]]
        return _from_days(recipe, days, target, found) if found else None

    with keeping_partial(finished_days):
        found = in_chunks(job.run, chunks, f"Sampling {recipe.model.title}", executor, finished)
    result = _from_days(recipe, days, target, found)
    _require_a_good_refit(result.fits, "gave a posterior")
    return result


def _from_days(recipe: Recipe, days: Windows, target: Target, found: Sequence[Day]) -> Backtest:
    keys, rows = days.keys[[day.number for day in found]], {day.number: day.refit for day in found if day.refit}
    last_seen = days.data.index[[days.ends[number] - 2 for number in rows]]
    fits = Batch(recipe, last_seen, [days[number].rows(slice(-1)) for number in rows], list(rows.values()))
    account = [(day.refit is not None and not day.refit.failed, day.pareto_k, day.ess, day.trouble) for day in found]
    sampling = pd.DataFrame(account, keys, ["sampled", "pareto_k", "ess", "trouble"])
    result = tabulate([day.forecast for day in found], keys, target, recipe.model.title, days.data.names, fits)
    return replace(result, sampling=sampling)


def _require_a_good_refit(fits: Batch, what: str) -> None:
    if all(row.failed for row in fits.rows):
        raise DataError(f"No refit {what}. At {key_name(fits.index[0])}: {fits.rows[0].message}")
