"""Many fits of one model: to the columns or groups of a table, or to windows through time."""

import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mlesuite.base.data import Data
from mlesuite.base.dates.index import is_dated
from mlesuite.base.errors import DataError, FitWarning
from mlesuite.base.options import require_option
from mlesuite.base.wording import row_name
from mlesuite.batch.recipe import Recipe, Row
from mlesuite.batch.samples import Windows, split, windows
from mlesuite.model.jobs import in_chunks, keeping_partial
from mlesuite.results.fit import Fit
from mlesuite.results.model import Model
from mlesuite.results.report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CHAIN = 100
"""Windows in a chunk. The first gets a full search, so no result depends on who fits which chunk."""

WARM_STEPS = 10
"""A window at least this many steps long has 90% of the last one's rows, and starts from its estimates."""

COLD_CHUNK = 10  # windows in a chunk without warm starts, where each takes a full search
CHUNKS = 32  # for a table's series: enough to keep every worker busy, and few enough to send cheaply
MOST_COLUMNS = 8  # of parameters in the display, to fit a terminal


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
    keys, samples = split(model, frame, by, named)
    size = int(np.clip(len(samples) // CHUNKS, 1, CHAIN))
    return _run(recipe, keys, samples, size, False, executor)._warn()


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
    size = CHAIN if warm else COLD_CHUNK
    return _run(replace(recipe, check_units=False), samples.keys, samples, size, warm, executor)


def _run(
    recipe: Recipe, keys: pd.Index, samples: Sequence[Data | str], size: int, warm: bool, executor: Executor | None
) -> Batch:
    chunks = [samples[start : start + size] for start in range(0, len(samples), size)]
    finished: dict[int, list[Row]] = {}

    def finished_batch() -> Batch | None:
        rows = {i * size + j: row for i in sorted(finished) for j, row in enumerate(finished[i])}
        return Batch(recipe, keys[list(rows)], [samples[i] for i in rows], list(rows.values())) if rows else None

    with keeping_partial(finished_batch):
        what = f"Fitting {recipe.model.title}"
        rows = in_chunks(partial(recipe.run, warm=warm), chunks, what, executor, finished, fits=len(samples))
    if all(row.status == "error" for row in rows):
        raise DataError(f"Nothing could be fitted. At {key_name(keys[0])}: {rows[0].message}")
    return Batch(recipe, keys, samples, rows)


def _derived(fit: Fit) -> Iterator[tuple[str, float]]:
    return zip(fit.likelihood.derived_labels, fit.likelihood.derived(fit.solution.x))


def key_name(key: object) -> str:
    """A row of a batch as a user knows it."""
    if isinstance(key, tuple):
        return ", ".join(map(key_name, key))
    return row_name(key) if isinstance(key, pd.Timestamp) else str(key)


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Mapping[Any, Fit]):
    """Many fits of one model, a row each. `batch[key]` is that row's `Fit`, and each table is a fresh copy."""

    recipe: Recipe
    index: pd.Index
    """The key of each row: a column's name, a group, or the last date of a window."""

    samples: Sequence[Data | str]
    rows: Sequence[Row]

    __eq__, __hash__ = object.__eq__, object.__hash__  # a mapping's would compare every fit

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name not in ("recipe", "samples", "rows")]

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
        gravest_first = ("error", "unbounded", "not_converged", "not_identified", "boundary")
        firsts = [statuses.index(status) for status in gravest_first if status in statuses]
        return self.data_errors() + [
            f"The first `{statuses[i]}` is at {key_name(self.index[i])}: {self.rows[i].message}" for i in firsts
        ]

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
