"""The result of a backtest: its tables, and how it is shown."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from mlesuite.base.options import require_option
from mlesuite.base.types import Figure
from mlesuite.batch.batch import Batch, key_name
from mlesuite.batch.breaches import coverage_tests, without_overlap
from mlesuite.batch.days import Forecast, Target, as_tuple
from mlesuite.batch.traffic_light import YEAR, ZONES, traffic_light
from mlesuite.batch.verdicts import count_in_words, percent, verdict
from mlesuite.results.report import Report

METHOD_NAMES = {"historical": " by filtered historical simulation", "evt": " with an extreme-value tail"}


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """Forecasts of VaR and ES with their outcomes and tests, as `ms.backtest` returns them.

    Printing it shows whether each level passed. With a list of levels, `forecasts`, `tests` and `traffic_light` have
    the outer index `level`.

    Attributes
    ----------
    forecasts : pandas.DataFrame
        By the last day of each horizon: `var` and `es` as positive losses in the data's units, whether there was a
        `breach` (`pnl < -var`), and the `log_score`. That is the log of the forecast density at the outcome, so higher
        is better, and only one step by `method="model"` has one.
    pnl : pandas.Series
        What happened over those days, with gains positive: the return of the series or of the portfolio, or the change
        in its level.
    level : float or tuple of float
        The confidence of VaR and ES.
    horizon : int
        The days that each forecast covers.
    method : str
        Where the innovations came from, as in `Fit.risk`.
    name : str
        The title of the model.
    columns : tuple of str
        The columns of the data, of which `log_score` is the joint density.
    conditional : bool
        Whether each day was forecast given its own regressors.
    sampling : pandas.DataFrame or None
        Under the posterior, by day: whether it was `sampled`, its weights' `pareto_k` and `ess`, and any `trouble`.

    Examples
    --------
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> result = ms.backtest(ms.models.GARCH(), returns[-1250:], window=1000, refit=125)
    >>> result.tests.round(3)
                          statistic  pvalue
    kupiec                   10.229   0.001
    independence              1.006   0.151
    conditional_coverage     11.235   0.001
    acerbi_szekely           -3.689   0.000
    """

    forecasts: pd.DataFrame
    pnl: pd.Series
    level: float | tuple[float, ...]
    horizon: int = 1
    method: str = "model"
    name: str = ""
    columns: tuple[str, ...] = ()
    conditional: bool = False
    sampling: pd.DataFrame | None = None
    _fits: Batch | None = field(default=None, kw_only=True)

    @property
    def levels(self) -> tuple[float, ...]:
        """`level` as a tuple, even if there is only one."""
        return as_tuple(self.level)

    def at(self, level: float) -> Backtest:
        """Pick one of the levels.

        Parameters
        ----------
        level : float
            One of `levels`.

        Returns
        -------
        Backtest
            The backtest of that level alone, whose tables have no outer index.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> result = ms.backtest(ms.HistoricalSimulation(), returns[-1250:], window=250, level=[0.975, 0.99])
        >>> result.at(0.99).count
        '13 breaches in 1,000 forecasts, where 10.0 were expected.'
        """
        require_option("level", level, self.levels)
        if not isinstance(self.level, tuple):
            return self
        rows = self.forecasts[self.forecasts.index.get_level_values(0) == level]
        return replace(self, forecasts=rows.set_axis(self.pnl.index), level=level)

    @property
    def fits(self) -> Batch:
        """The refits, each labelled by the last day that it saw."""
        if self._fits is None:
            raise AttributeError(f"{self.name} estimates nothing, so its backtest has no `fits`.")
        return self._fits

    @property
    def failed(self) -> pd.DataFrame:
        """The `status` and `message` of the refits whose estimates went unused."""
        if self._fits is None:
            return pd.DataFrame(columns=["status", "message"])
        return pd.concat([self.fits.status, self.fits.message], axis=1)[[row.failed for row in self.fits.rows]]

    @property
    def tests(self) -> pd.DataFrame:
        """The table of `ms.var_tests`, on every `horizon`-th of the days that have a forecast and an outcome."""
        return self._by_level(Backtest._tests)

    @property
    def traffic_light(self) -> pd.DataFrame:
        """The Basel `zone` of each 250 days, counted back from the last and labelled by their last day.

        `probability` is that of so many `breaches` or fewer, if the VaR is right. `plus_factor` is the addition to
        the capital multiplier, for one-day 99% VaR. At longer horizons only `forecasts` that do not overlap count.
        """
        return self._by_level(lambda one: traffic_light(one._judged["breach"], one.levels[0], one.horizon))

    @property
    def verdicts(self) -> pd.DataFrame:
        """By level: the `verdict`, which is `fail` if any test has a p-value below 0.05, and the `reason`.

        It is `inconclusive` in place of `pass` where under one breach is `expected` of the `forecasts` tested.
        """
        rows = [self.at(level)._verdict(level) for level in self.levels]
        columns = ["verdict", "reason", "forecasts", "breaches", "expected"]
        return pd.DataFrame(rows, pd.Index(self.levels, name="level"), columns)

    @property
    def title(self) -> str:
        """The model and what it forecast."""
        by = "" if self._fits is None else METHOD_NAMES.get(self.method, "")
        under = "" if self.sampling is None else " under the posterior"
        given = ", conditional on each day's own regressors" if self.conditional else ""
        return f"{self.name}: {', '.join(map(percent, self.levels))} {self._steps} VaR{by}{under}{given}"

    @property
    def count(self) -> str:
        """The breaches against their expected number, in words: a line for each level."""
        if isinstance(self.level, tuple):
            return "\n".join(f"{percent(level)}: {self.at(level).count}" for level in self.level)
        return count_in_words(self._judged["breach"].sum(), len(self._judged), self.level)

    def plot(self) -> Figure:
        """Draw the outcomes against VaR, above the running count of breaches. A single level also shows its ES.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which a notebook shows and `savefig` writes.

        Examples
        --------
        >>> from arch.data import sp500
        >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
        >>> result = ms.backtest(ms.models.GARCH(), returns[-1250:], window=1000, refit=125)
        >>> figure = result.plot()
        """
        from mlesuite.batch import plots

        singles = {level: self.at(level) for level in self.levels}
        forecasts = {
            level: one.forecasts.assign(tested=one.pnl.index.isin(one._tested.index)) for level, one in singles.items()
        }
        captions = {
            level: f"{percent(level)} VaR: {word} ({reason})\n{count_in_words(breaches, tested, level)}"
            for level, word, reason, tested, breaches, _ in self.verdicts.itertuples()
        }
        subject = self.columns[0] if len(self.columns) == 1 else "portfolio"
        label = f"{self._steps} profit and loss: {subject}"
        return plots.breaches(self.title, label, self.pnl, forecasts, captions, self.horizon)

    def _by_level(self, table: Callable[[Backtest], pd.DataFrame]) -> pd.DataFrame:
        if not isinstance(self.level, tuple):
            return table(self)
        return by_level_table({level: table(self.at(level)) for level in self.level})

    # Of a single level

    @property
    def _judged(self) -> pd.DataFrame:
        return self.forecasts.assign(pnl=self.pnl.to_numpy()).dropna(subset=["var", "pnl"])

    @property
    def _tested(self) -> pd.DataFrame:
        return self._judged.iloc[without_overlap(self.horizon)]

    def _tests(self) -> pd.DataFrame:
        pnl, var, es = self._tested[["pnl", "var", "es"]].to_numpy().T
        return coverage_tests(pnl, var, 1 - self.levels[0], es)

    def _verdict(self, level: float) -> tuple[str, str, int, int, float]:
        forecasts, breaches = len(self._tested), int(self._tested["breach"].sum())
        expected = forecasts * (1 - level)
        return *verdict(self._tests(), breaches, expected), forecasts, breaches, expected

    def _findings(self, level: float) -> Iterator[str]:
        word, reason, forecasts, breaches, _ = self._verdict(level)
        yield f"{percent(level)} VaR: {word} ({reason})"
        yield f"  {self.count}"
        if self.horizon > 1:
            yield f"  Tested without overlap: {count_in_words(breaches, forecasts, level)}"
        elif len(zones := self.traffic_light["zone"]):
            tally = ", ".join(f"{(zones == zone).sum()} {zone}" for zone in ZONES)
            earlier = f" Of {len(zones)} such periods: {tally}." if len(zones) > 1 else ""
            yield f"  Basel zone of the last {YEAR} days: {zones.iloc[-1]}.{earlier}"

    # The display

    @property
    def _steps(self) -> str:
        return f"{'one' if self.horizon == 1 else self.horizon}-step"

    def _failures(self) -> list[str]:
        """What deserves a warning. A refit on a boundary does not: it is the maximum, and forecasts as any other."""
        if self._fits is None:
            return []
        failed, doubts = self.failed, self.fits.data_errors() + self._sampler_trouble()
        unforecast = self.pnl.count() - len(self.at(self.levels[0])._judged)
        if failed.empty:
            is_partial = unforecast and (self.fits.status == "not_identified").any()
            return doubts + [f"{unforecast:,} days had no forecast, for want of estimates."] * bool(is_partial)
        return [
            *doubts,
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

    def _facts(self) -> Iterator[str]:
        """The days, and what their forecasts rest on."""
        yield f"From {key_name(self.pnl.index[0])} to {key_name(self.pnl.index[-1])}."
        if unseen := self.pnl.isna().sum():
            yield f"{unseen:,} days have no outcome, and are left out."
        if self.forecasts["log_score"].notna().any():
            yield f"Mean log score {self.forecasts['log_score'].mean():.4f}."
        if self.sampling is not None:
            runs, pareto_k, ess = (self.sampling[column] for column in ("sampled", "pareto_k", "ess"))
            ran = "1 run of the sampler" if runs.sum() == 1 else f"{runs.sum():,} runs of the sampler"
            yield ran + ("." if self._sampler_trouble() else ", without trouble.")
            if pareto_k.notna().any():
                yield f"The largest Pareto k in use was {pareto_k.max():.2f}, and the least ESS {ess.min():,.0f}."
        elif self._fits is not None:
            yield f"{self.fits.tally}."

    def _report(self) -> Report:
        lead = [line for level in self.levels for line in self.at(level)._findings(level)]
        tests = self.tests.map(lambda value: "-" if np.isnan(value) else f"{value:.3f}")
        if isinstance(self.level, tuple):
            tests = tests.set_axis([f"{percent(level)} {test}" for level, test in tests.index])
        return Report(self.title, "", lead, [tests], [" ".join(self._facts()), *self._failures()])

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()


def by_level_table(tables: dict[float, pd.DataFrame]) -> pd.DataFrame:
    """The tables of several levels as one, with `level` as the outer index."""
    return pd.concat(tables, names=["level"])


def tabulate(
    found: Sequence[Forecast], days: pd.Index, target: Target, name: str, columns: tuple[str, ...], fits: Batch | None
) -> Backtest:
    """The backtest of these days' forecasts."""
    var, es, log_score, pnl = map(np.array, zip(*found))
    tables = {
        level: pd.DataFrame(
            {"var": var[:, i], "es": es[:, i], "breach": pnl < -var[:, i], "log_score": log_score}, days
        )
        for i, level in enumerate(target.levels)
    }
    forecasts = by_level_table(tables) if isinstance(target.level, tuple) else tables[target.level]
    outcomes = pd.Series(pnl, days, name="pnl")
    return Backtest(forecasts, outcomes, target.level, target.horizon, target.method, name, columns, _fits=fits)
