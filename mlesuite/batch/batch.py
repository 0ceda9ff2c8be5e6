"""Many fits of one model: to the columns or groups of a table, or to windows through time."""

import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from mlesuite.base.arguments import passes_options_to
from mlesuite.base.dates.index import is_dated
from mlesuite.base.errors import ArgumentError, DataError, FitWarning
from mlesuite.base.options import require_count, require_option
from mlesuite.base.types import DataLike, Figure
from mlesuite.base.wording import key_name
from mlesuite.batch import forecasts, updating
from mlesuite.batch.members import Members, run
from mlesuite.batch.recipe import Recipe
from mlesuite.batch.samples import Windows, names_in, sample_of, split, windows
from mlesuite.results.fit import Fit
from mlesuite.results.model import Model
from mlesuite.results.report import Report

WARM_STEPS = 10
"""A window at least this many steps long has 90% of the last one's rows, and starts from its estimates."""

MOST_REFUSALS = 10  # in the display
MOST_COLUMNS = 8  # of parameters in the display, to fit a terminal


@passes_options_to(Recipe, rest="regressors")
def fit_many(
    model: Model, frame: object, by: object = None, executor: Executor | None = None, **fit_options: object
) -> Batch:
    """Fit one model to each column of a table, or to each group of its rows.

    A series that cannot be fitted gets the status `error`, and the others finish. After Ctrl-C or a dead worker, the
    exception's attribute `partial` is a batch of the fits that had finished.

    Parameters
    ----------
    model : Model
        The model, such as `GARCH()`.
    frame : pandas.DataFrame or table-like
        The data. Each series is fitted on its own dates.
    by : str, list of str or array_like, optional
        The columns or index levels that group the rows, in any letter case, or else a label for each row. By default
        each column is a series.
    executor : concurrent.futures.Executor, optional
        Runs the fits on other cores or on a cluster. By default they run in this process.
    method : {"newton", "find_map", "em"}, default "newton"
        The optimiser, as in `Model.fit`.
    fixed, start, starts, hold_back, seed, check_units, priors : optional
        As in `Model.fit`. They apply to every fit.
    **regressors : array_like
        Any further data that the model's `fit` takes, such as `X`.

    Returns
    -------
    Batch
        The fits, by column or by group.

    Examples
    --------
    >>> from arch.data import nasdaq, sp500
    >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
    >>> returns = 100 * ms.log_returns(prices)
    >>> batch = ms.fit_many(ms.models.GARCH(), returns)
    >>> batch.params.round(3)
               mu  omega  alpha[1]  beta[1]
    sp500   0.052  0.018     0.102    0.885
    nasdaq  0.070  0.020     0.086    0.905
    """
    recipe, named = Recipe.read(model, fit_options)
    keys, parts, regressors = split(model, frame, by, named)
    samples = [sample_of(model, part, regressors) for part in parts]
    return run(Batch(recipe, keys, samples, (), names_in(by)), executor)._some_fitted()._warn()


@passes_options_to(Recipe, rest="regressors")
def rolling(
    model: Model,
    *data: object,
    window: int,
    step: int = 1,
    expanding: bool = False,
    executor: Executor | None = None,
    warm: bool | None = None,
    **fit_options: object,
) -> Batch:
    """Fit one model to each of a sequence of windows through time.

    After Ctrl-C or a dead worker, the exception's attribute `partial` is a batch of the fits that had finished.

    Parameters
    ----------
    model : Model
        The model, such as `GARCH()`.
    *data : array_like
        The whole history, as the model's `fit` takes it.
    window : int
        The rows in a window, counted after the model has dropped missing values.
    step : int, default 1
        The rows from the end of one window to the end of the next.
    expanding : bool, default False
        Whether every window begins at the first row. `window` is then the length of the first.
    executor : concurrent.futures.Executor, optional
        Runs the fits on other cores or on a cluster. By default they run in this process.
    warm : bool, optional
        Whether a refit starts from the window before, with a full search only when in doubt. By default it does where
        windows share nine tenths of their rows and the search has a single start.
    method : {"newton", "find_map", "em"}, default "newton"
        The optimiser, as in `Model.fit`.
    fixed, start, starts, hold_back, seed, check_units, priors : optional
        As in `Model.fit`. They apply to every fit.
    **regressors : array_like
        Any data that the model's `fit` takes by name, such as `X`.

    Returns
    -------
    Batch
        The fits, by the last date of each window.

    Examples
    --------
    >>> from arch.data import sp500
    >>> returns = 100 * ms.log_returns(sp500.load()["Adj Close"])
    >>> ms.rolling(ms.models.GARCH(), returns, window=3000, step=1000).params.round(3)
                   mu  omega  alpha[1]  beta[1]
    Date
    2010-12-06  0.037  0.012     0.074    0.919
    2014-11-25  0.059  0.017     0.089    0.895
    2018-11-14  0.065  0.026     0.131    0.849
    """
    recipe, named = Recipe.read(model, fit_options)
    return roll(recipe, windows(model.read_data(*data, **named), window, step, expanding), warm, executor)._warn()


def roll(recipe: Recipe, samples: Windows, warm: bool | None, executor: Executor | None) -> Batch:
    require_option("warm", warm, (None, True, False))
    if warm is None:
        warm = recipe.plain and WARM_STEPS * samples.ends.step <= samples.ends.start
    if recipe.check_units:  # on all the rows, since a short stretch of prices can pass for returns
        recipe.model.require_plausible(samples.data)
    return run(Batch(replace(recipe, check_units=False), samples.keys, samples, (), [], warm), executor)._some_fitted()


def _derived(fit: Fit) -> Iterator[tuple[str, float]]:
    return zip(fit.likelihood.derived_labels, fit.likelihood.derived(fit.solution.x))


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Members, Mapping[Any, Fit]):
    """Many fits of one model, as `ms.fit_many` and `ms.rolling` return them.

    A batch is a read-only mapping: `batch[key]` is that row's whole `Fit`, with no new search, and `keys`, `values`,
    `items` and `get` work as for a dict. Its tables have a row for each fit, and each is a fresh copy.

    Attributes
    ----------
    index : pandas.Index
        The key of each row: a column's name, a group, or the last date of a window.
    refused : mapping
        By key, why the `update` that gave this batch left a series with its earlier rows or estimates.

    Examples
    --------
    >>> from arch.data import nasdaq, sp500
    >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
    >>> returns = 100 * ms.log_returns(prices)
    >>> batch = ms.fit_many(ms.models.GARCH(), returns)
    >>> batch.status.to_dict()
    {'sp500': 'ok', 'nasdaq': 'ok'}
    >>> batch["nasdaq"].nobs
    5030
    """

    __eq__, __hash__ = object.__eq__, object.__hash__  # a mapping's would compare every fit

    def __dir__(self) -> list[str]:
        return [
            name for name in super().__dir__() if name not in ("recipe", "samples", "rows", "by", "warm", "reading")
        ]

    @property
    def model(self) -> Model:
        """The model of every fit."""
        return self.recipe.model

    @property
    def params(self) -> pd.DataFrame:
        """The estimates, with a row for each fit and a column for each parameter. Those of an `error` are missing."""
        return self._table(zip(row.labels, row.estimates) for row in self.rows)

    @property
    def se(self) -> pd.DataFrame:
        """The standard errors, in the rows and columns of `params`."""
        return self._table(zip(row.labels, row.se) for row in self.rows)

    @property
    def derived(self) -> pd.DataFrame:
        """The estimates of the graph's named quantities, such as `persistence`."""
        return self._table(() if row.status == "error" else _derived(self._fit(i)) for i, row in enumerate(self.rows))

    @property
    def loglik(self) -> pd.Series:
        """Each fit's log-likelihood. That of an `error` is missing."""
        return pd.Series([row.loglik for row in self.rows], self.index, name="loglik")

    @property
    def status(self) -> pd.Series:
        """Each fit's verdict, or `error` where the data were refused."""
        return pd.Series([row.status for row in self.rows], self.index, name="status")

    @property
    def message(self) -> pd.Series:
        """Each fit's verdict in words, or why its data were refused."""
        return pd.Series([row.message for row in self.rows], self.index, name="message")

    def _table(self, rows: Iterable[Iterable[tuple[str, float]]]) -> pd.DataFrame:
        """Labelled values side by side. The labels may differ from row to row, as dates in them do."""
        return pd.DataFrame([dict(row) for row in rows], self.index, dtype=float)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.index)

    def __contains__(self, key: object) -> bool:
        return key in self.index

    def __getitem__(self, key: Any) -> Fit:
        found = np.arange(len(self))[self.index.get_loc(key) if key in self else []]
        if found.size != 1:
            first, last = key_name(self.index[0]), key_name(self.index[-1])
            raise KeyError(f"{key!r} is not one row of this batch, whose keys run from {first} to {last}.")
        return self._fit(found.item())

    def _fit(self, i: int) -> Fit:
        row, sample = self.rows[i], self.samples[i]
        if row.status == "error" or isinstance(sample, str):
            raise DataError(f"There is no fit for {key_name(self.index[i])}. {row.message}")
        return self.recipe.restore(row, sample)

    def update(
        self,
        *new_rows: DataLike,
        refit: bool = False,
        by: object = None,
        check_units: bool = True,
        executor: Executor | None = None,
        **named: DataLike,
    ) -> Batch:
        """Extend the batch with later rows.

        Each series follows `Fit.update`. One whose rows are refused, or whose refit fails, keeps what it had and is
        listed in `refused`. A new series is fitted, and so is one that had failed. A batch of windows gains those that
        the new rows complete.

        Parameters
        ----------
        *new_rows : array_like
            The later rows, in the form in which the batch was given its own.
        refit : bool, default False
            Whether to estimate each series again. By default the parameters are kept.
        by : str, list of str or array_like, optional
            The groups of the new rows. It is needed only if the batch was given a label for each row.
        check_units : bool, default True
            Whether to refuse rows that are evidently in other units, or that seem to skip some dates.
        executor : concurrent.futures.Executor, optional
            Runs the fits on other cores or on a cluster. By default they run in this process.
        **named : array_like
            The later rows of any regressors, such as `X`.

        Returns
        -------
        Batch
            The batch on the old rows and the new. This batch is unchanged.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> batch = ms.fit_many(ms.models.GARCH(), returns[:"2017"])
        >>> batch.update(returns["2018":]).risk().round({"var": 2, "es": 2})
        as of 2018-12-31   var    es  mc_error      as_of
        sp500             4.28  4.91       0.0 2018-12-31
        nasdaq            4.90  5.63       0.0 2018-12-31
        """
        require_option("refit", refit, (True, False))
        if isinstance(self.samples, Windows):
            longer = updating.with_later_windows(self, self.samples, new_rows, named, check_units, executor)
            return longer._warn() if len(longer) > len(self) else longer
        if len(new_rows) > 1:
            raise ArgumentError("`update` takes one table of later rows, and any regressors by keyword.")
        if new_rows and by is None and self.by == []:
            raise ArgumentError("`update` needs `by=` with a label for each new row, as the batch was given.")
        recipe = replace(self.recipe, check_units=self.recipe.check_units and check_units)
        by = self.by if by is None else by
        return updating.with_later_series(
            self, updating.Update(recipe, named, refit), next(iter(new_rows), None), by, executor
        )._warn()

    def forecast(self, horizon: int, weights: DataLike = None, **regressors: Any) -> pd.DataFrame:
        """Forecast from each fit, as `Fit.forecast` does.

        Parameters
        ----------
        horizon : int
            The number of periods ahead.
        weights : mapping or array_like, optional
            The positions of a portfolio, where each fit is of several columns.
        **regressors : array_like
            The future rows of any regressors, such as `X`, under the names by which `fit` took them.

        Returns
        -------
        pandas.DataFrame
            A row for each `(key, horizon)`, with the `mean` in the data's units, the `variance` in their square, and
            the fit's last date `as_of`. A fit that gives none has missing values, and its reason in `attrs["failed"]`.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> batch = ms.fit_many(ms.models.GARCH(), returns)
        >>> batch.forecast(2).round({"mean": 2, "variance": 2})
                        mean  variance      as_of
               horizon
        sp500  1        0.05      3.54 2018-12-31
               2        0.05      3.52 2018-12-31
        nasdaq 1        0.07      4.67 2018-12-31
               2        0.07      4.65 2018-12-31
        """
        require_count("horizon", horizon)
        return forecasts.stacked(
            self.index, self._fit, lambda fit: fit.forecast(horizon, weights, **regressors), "forecasts"
        )

    @passes_options_to(Fit.risk, rest="regressors")
    def risk(self, level: Any = 0.99, horizon: Any = 1, weights: DataLike = None, **options: Any) -> pd.DataFrame:
        """Compute each fit's value at risk and expected shortfall, as `Fit.risk` does.

        Parameters
        ----------
        level : float or list of float, default 0.99
            The confidence.
        horizon : int or list of int, default 1
            The number of periods that the loss covers.
        weights, seed, post, X, method, outcome, **regressors : optional
            As in `Fit.risk`. They apply to every fit.

        Returns
        -------
        pandas.DataFrame
            `var` and `es` as positive losses in the data's units, their Monte Carlo standard error `mc_error`, and the
            fit's last date `as_of`. The rows are the keys, or for lists `(key, level, horizon)`. A fit that gives no
            figures has missing values, and its reason in `attrs["failed"]`.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> batch = ms.fit_many(ms.models.GARCH(), returns)
        >>> batch.risk(0.975).round({"var": 2, "es": 2})
        as of 2018-12-31   var    es  mc_error      as_of
        sp500             3.64  4.35       0.0 2018-12-31
        nasdaq            4.17  4.98       0.0 2018-12-31
        """
        lists = np.ravel(level).tolist(), np.ravel(horizon).tolist()
        table = forecasts.stacked(
            self.index, self._fit, lambda fit: fit.risk(*lists, weights, **options), "risk figures"
        )
        return table if np.ndim(level) or np.ndim(horizon) else table.set_axis(self.index)

    def save(self, path: str | PathLike, *, overwrite: bool = False) -> None:
        """Write the model, the data and every result to one netCDF file, which `ms.load` opens.

        The file is written whole or not at all.

        Parameters
        ----------
        path : str or path-like
            The file to write, by convention with the suffix `.nc`.
        overwrite : bool, default False
            Whether to replace a file that is not an earlier saved result. A read-only file is never replaced.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> batch = ms.fit_many(ms.models.GARCH(), returns)
        >>> batch.save("batch.nc")
        >>> list(ms.load("batch.nc"))
        ['sp500', 'nasdaq']
        """
        from mlesuite.batch.stored import pack
        from mlesuite.saving.write import write_groups

        write_groups(pack(self), self.model, path, overwrite)

    def plot(self, names: Sequence[str] | None = None) -> Figure:
        """Draw each parameter from fit to fit, with its 95% interval.

        Parameters
        ----------
        names : list of str, optional
            The parameters or derived quantities to draw, by name or label. By default the free parameters are drawn.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which a notebook shows and `savefig` writes.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> batch = ms.fit_many(ms.models.GARCH(), returns)
        >>> figure = batch.plot(["alpha", "persistence"])
        """
        from mlesuite.batch import plots

        likelihood = self._fit(int(self.status.ne("error").argmax())).likelihood
        estimates, chosen = self.params, list(likelihood.index[likelihood.free])
        if names is not None:
            estimates = estimates.join(self.derived)
            chosen = likelihood.choose(names, list(estimates.columns))
        intervals = (None if row.failed else self._fit(i).conf_int() for i, row in enumerate(self.rows))
        in_time = isinstance(self.samples, Windows) or is_dated(self.index)
        categories = None if in_time else [key_name(key) for key in self]
        return plots.paths(self.model.title, estimates[chosen], intervals, categories)

    def _some_fitted(self) -> Batch:
        if all(row.status == "error" for row in self.rows):
            raise DataError(f"Nothing could be fitted. At {key_name(self.index[0])}: {self.rows[0].message}")
        return self

    def _warn(self) -> Batch:
        """Give one `FitWarning` for all the verdicts that are not `ok`."""
        if examples := self._examples():
            warnings.warn(f"{self.model.title}: {self.tally}. {examples[0]}", FitWarning, 3)
        return self

    @property
    def tally(self) -> str:
        """How many fits have each verdict, in words."""
        counts = [f"{n:,} {status}" for status, n in Counter(row.status for row in self.rows).most_common()]
        return ", ".join(["1 fit" if len(self) == 1 else f"{len(self):,} fits", *counts])

    def data_errors(self) -> list[str]:
        """Say whether any fits rest on a row that looks like an error in the data.

        Returns
        -------
        list of str
            One sentence that counts those fits and names the first, or no sentence if there is none.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> batch = ms.fit_many(ms.models.GARCH(), returns)
        >>> batch.data_errors()
        []
        """
        dominated = [(key, row.message) for key, row in zip(self, self.rows) if row.dominated]
        if not dominated:
            return []
        key, message = dominated[0]
        return [f"{len(dominated):,} of the fits rest on doubtful rows, first at {key_name(key)}: {message}"]

    def _examples(self) -> list[str]:
        """The first message that names an error in the data, and that of each verdict but `ok`, the gravest first."""
        statuses = [row.status for row in self.rows]
        gravest_first = ("error", "unbounded", "not_converged", "not_identified", "approximate", "boundary")
        firsts = [statuses.index(status) for status in gravest_first if status in statuses]
        refusals = [f"{key_name(key)} was not updated: {reason}" for key, reason in self.refused.items()]
        return (
            refusals[:MOST_REFUSALS]
            + self.data_errors()
            + [f"The first `{statuses[i]}` is at {key_name(self.index[i])}: {self.rows[i].message}" for i in firsts]
        )

    def report(self, most: int = 20) -> Report:
        """Build the batch's display, with more rows than printing it shows.

        Parameters
        ----------
        most : int, default 20
            With more fits than this, only the first five and the last five are shown.

        Returns
        -------
        Report
            The display, whose methods `text()` and `html()` return it as a string.

        Examples
        --------
        >>> from arch.data import nasdaq, sp500
        >>> prices = pd.DataFrame({"sp500": sp500.load()["Adj Close"], "nasdaq": nasdaq.load()["Adj Close"]})
        >>> returns = 100 * ms.log_returns(prices)
        >>> batch = ms.fit_many(ms.models.GARCH(), returns)
        >>> batch.report(most=100).text().splitlines()[0]
        'GARCH(): 2 fits, 2 ok'
        """
        shown = np.arange(len(self)) if len(self) <= most else np.r_[:6, -5:0]
        params = self.params.iloc[shown]
        table = params.iloc[:, :MOST_COLUMNS].map("{:.4g}".format)
        if params.shape[1] > MOST_COLUMNS:
            table["..."] = "..."
        table.insert(0, "status", self.status.iloc[shown], allow_duplicates=True)
        table.insert(1, "loglik", self.loglik.iloc[shown].map("{:,.3f}".format), allow_duplicates=True)
        keys = [key_name(key) for key in table.index]
        if len(shown) < len(self):
            table.iloc[5], keys[5] = "", "..."
        return Report(f"{self.model.title}: {self.tally}", "", [], [table.set_axis(keys)], self._examples())

    def __repr__(self) -> str:
        return self.report().text()

    def _repr_html_(self) -> str:
        return self.report().html()
