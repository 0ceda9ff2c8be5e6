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
    """Fit each column of a table, or with `by` each group of its rows.

    `by` names one or several columns or index levels, in any letter case, or gives a label for each
    row. The other options are those of `model.fit`, regressors included, and `method` is `"newton"`
    by default. A series that cannot be fitted gets the status `error`, and the others finish.
    After Ctrl-C or a dead worker, the exception's `partial` is a batch of the fits that had finished.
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
    """Fit the first `window` rows, and again every `step` rows. Each window is labelled by its last date.

    An `expanding` window keeps its first row. A `warm` refit starts from the window before, and falls
    back to a full search when in doubt. By default it is used where windows overlap closely and the
    model takes a single start. The other options are those of `model.fit`. After Ctrl-C or a dead
    worker, the exception's `partial` is a batch of the fits that had finished.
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
    """Many fits of one model, a row each. `batch[key]` is that row's `Fit`, and each table is a fresh copy."""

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
        """The estimates. Those of an `error` are missing."""
        return self._table(zip(row.labels, row.estimates) for row in self.rows)

    @property
    def se(self) -> pd.DataFrame:
        """The standard errors."""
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
        """The batch on its data and these later rows, which come as its own did. `refit=True` estimates again.

        Each series follows `fit.update`. One whose rows are refused, or whose refit fails, keeps what it had and is
        in `refused`. A new series is fitted, and so is one that had failed. Windows gain those that the rows complete.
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
        """Each fit's `forecast` under its key, with `as_of`, the label of its last row.

        A fit that gives none has missing values, and the reason is in `attrs["failed"]`.
        """
        require_count("horizon", horizon)
        return forecasts.stacked(
            self.index, self._fit, lambda fit: fit.forecast(horizon, weights, **regressors), "forecasts"
        )

    @passes_options_to(Fit.risk, rest="regressors")
    def risk(self, level: Any = 0.99, horizon: Any = 1, weights: DataLike = None, **options: Any) -> pd.DataFrame:
        """Each fit's `var`, `es`, `mc_error` and `as_of`. The arguments are those of `fit.risk`.

        The rows are the keys, or for lists `(key, level, horizon)`. A fit that gives no figures has missing
        values, and the reason is in `attrs["failed"]`.
        """
        lists = np.ravel(level).tolist(), np.ravel(horizon).tolist()
        table = forecasts.stacked(
            self.index, self._fit, lambda fit: fit.risk(*lists, weights, **options), "risk figures"
        )
        return table if np.ndim(level) or np.ndim(horizon) else table.set_axis(self.index)

    def save(self, path: str | PathLike, *, overwrite: bool = False) -> None:
        """Write the model, the data and every result to one netCDF file, by the rules of `fit.save`."""
        from mlesuite.batch.stored import pack
        from mlesuite.saving.write import write_groups

        write_groups(pack(self), self.model, path, overwrite)

    def plot(self, names: Sequence[str] | None = None) -> Figure:
        """Each parameter from row to row, with its 95% interval. `names` picks some, derived ones included."""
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
        """A sentence, if any fits rest on a row that looks like an error in the data."""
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
        """The display, cut to its first and last rows if there are more than `most`."""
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
