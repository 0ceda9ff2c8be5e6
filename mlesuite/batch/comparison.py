"""Backtests of the same outcomes side by side, ranked by a loss function."""

from collections.abc import Callable, Hashable, Mapping
from functools import reduce
from typing import Literal

import numpy as np
import pandas as pd

from mlesuite.base.errors import DataError
from mlesuite.base.options import require_count, require_option
from mlesuite.batch.backtest_result import Backtest, by_level_table
from mlesuite.batch.batch import key_name
from mlesuite.batch.predictive_ability import confidence_set_pvalues, diebold_mariano

FEWEST_PERIODS = 10
"""Of a horizon each. With fewer there is no variance to estimate."""

SAME_OUTCOME = 1e-6
"""The difference that rounding may leave between two records of one outcome, as a share of their mean size."""


def compare_backtests[K: Hashable](
    results: Mapping[K, Backtest],
    loss: Literal["log_score", "quantile", "fz"] = "log_score",
    *,
    confidence: float = 0.9,
    reps: int = 10_000,
    seed: int = 0,
) -> pd.DataFrame:
    """Rank backtests by a loss function on the days that they share, and test their differences.

    Parameters
    ----------
    results : mapping of str to Backtest
        Two or more backtests of the same outcomes, levels and horizon, by name.
    loss : {"log_score", "quantile", "fz"}, default "log_score"
        The negative log score judges the whole density, the quantile loss judges VaR, and Fissler and Ziegel's FZ0
        judges VaR and ES together.
    confidence : float, default 0.9
        The probability with which the model confidence set holds the best model.
    reps : int, default 10000
        The number of stationary bootstrap samples for that set.
    seed : int, default 0
        The seed of the bootstrap.

    Returns
    -------
    pandas.DataFrame
        A row for each model, with the lowest mean `loss` first. `pvalue` is that of Diebold and Mariano's two-sided
        test against the best. `in_confidence_set` and `mcs_pvalue` are those of Hansen, Lunde and Nason's model
        confidence set. Both allow for forecasts that overlap. With lists of levels, `"quantile"` and `"fz"` have the
        outer index `level`.

    Examples
    --------
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> result = ms.backtest(ms.models.GARCH(), returns[-1250:], window=1000, refit=125)
    >>> baseline = ms.backtest(ms.HistoricalSimulation(), returns[-1250:], window=1000)
    >>> ms.compare_backtests({"GARCH": result, "historical": baseline}, loss="quantile").round(2)
                loss  pvalue  in_confidence_set  mcs_pvalue
    model
    GARCH       0.05    1.00               True        1.00
    historical  0.05    0.98               True        0.98
    """
    require_option("loss", loss, LOSSES)
    require_count("reps", reps, least=100)
    if not 0.5 <= confidence < 1:
        raise ValueError(f"`confidence` runs from 0.5 up to 1, such as 0.9, not {confidence!r}.")
    _require_comparable(results)
    if loss == "log_score":
        _require_log_scores(results)
    first = next(iter(results.values()))

    def table(level: float) -> pd.DataFrame:
        losses = _common_losses({name: result.at(level) for name, result in results.items()}, loss, level)
        values = losses.to_numpy()
        means = values.mean(axis=0)
        pvalues = [diebold_mariano(column - values[:, means.argmin()], first.horizon) for column in values.T]
        in_set = confidence_set_pvalues(values, first.horizon, reps, np.random.default_rng(seed))
        columns = {"loss": means, "pvalue": pvalues, "in_confidence_set": in_set > 1 - confidence, "mcs_pvalue": in_set}
        found = pd.DataFrame(columns, losses.columns).sort_values("loss", kind="stable")
        found.attrs = {"days": len(losses)}
        return found

    if loss == "log_score" or not isinstance(first.level, tuple):
        return table(first.levels[0])
    return by_level_table({level: table(level) for level in first.level})


def _negative_log_score(days: pd.DataFrame, tail_probability: float) -> pd.Series:
    return -days["log_score"]


def _quantile_loss(days: pd.DataFrame, tail_probability: float) -> pd.Series:
    return (tail_probability - days["breach"]) * (days["pnl"] + days["var"])


def _fz_loss(days: pd.DataFrame, tail_probability: float) -> pd.Series:
    """That of Patton, Ziegel and Chen (2019), whose differences do not depend on the units."""
    var, es = days["var"], days["es"].where(days["es"] > 0)
    return ((-days["pnl"] - var).clip(lower=0) / tail_probability + var) / es + np.log(es) - 1


LOSSES: dict[str, Callable[[pd.DataFrame, float], pd.Series]] = {
    "log_score": _negative_log_score,
    "quantile": _quantile_loss,
    "fz": _fz_loss,
}


def _require_comparable[K](results: Mapping[K, Backtest]) -> None:
    if not isinstance(results, Mapping) or not all(isinstance(result, Backtest) for result in results.values()):
        raise TypeError('`results` maps names to results of `ms.backtest`, as in `{"GARCH": result, ...}`.')
    if len(results) < 2:
        raise ValueError(f"A comparison needs at least two backtests, not {len(results)}.")
    (first_name, first), *others = results.items()
    for name, result in others:
        if result.horizon != first.horizon:
            raise DataError(f"{first_name!r} has a `horizon` of {first.horizon}, and {name!r} of {result.horizon}.")
        if set(result.levels) != set(first.levels):
            raise DataError(
                f"{first_name!r} has a `level` of {first.level}, and {name!r} of {result.level}. "
                "`result.at(level)` picks one of several."
            )


def _require_log_scores[K](results: Mapping[K, Backtest]) -> None:
    remedy = 'Compare by `loss="quantile"` or `loss="fz"`.'
    first_name, first = next(iter(results.items()))
    for name, result in results.items():
        if result.forecasts["log_score"].isna().all():
            raise DataError(f"{name!r} has no log score, which takes a model's own density of one step. {remedy}")
        if len(first.columns + result.columns) > 2 and set(result.columns) != set(first.columns):
            raise DataError(f"The log scores of {first_name!r} and {name!r} are densities of other columns. {remedy}")


def _common_losses[K](results: Mapping[K, Backtest], loss: str, level: float) -> pd.DataFrame:
    """By day and model, where every one has a forecast and an outcome."""
    judged = {name: result._judged for name, result in results.items()}
    common = reduce(lambda days, other: days[days.isin(other)], (days.index for days in judged.values()))
    if len(common) < (needed := FEWEST_PERIODS * next(iter(results.values())).horizon):
        raise DataError(f"The backtests have {len(common):,} days in common, and a comparison needs {needed:,}.")
    shared = {name: days.loc[common] for name, days in judged.items()}
    first_name, pnl = next((name, days["pnl"].to_numpy()) for name, days in shared.items())
    losses = []
    for name, days in shared.items():
        if (differs := abs(days["pnl"].to_numpy() - pnl) > SAME_OUTCOME * abs(pnl).mean()).any():
            day = differs.argmax()
            raise DataError(
                f"{first_name!r} and {name!r} forecast other outcomes: at {key_name(common[day])} their `pnl` is "
                f"{pnl[day]:.6g} and {days['pnl'].iloc[day]:.6g}. Give both the same series, units and weights."
            )
        losses.append(LOSSES[loss](days, 1 - level).to_numpy())
        if (unusable := ~np.isfinite(losses[-1])).any():
            why = "ES is not a finite, positive loss" if loss == "fz" else "forecast has no finite loss"
            raise DataError(
                f'At {key_name(common[unusable][0])}, the {why} in {name!r}. Leave it out, or use `loss="quantile"`.'
            )
    return pd.DataFrame(np.column_stack(losses), common, pd.Index(list(results), name="model", tupleize_cols=False))
