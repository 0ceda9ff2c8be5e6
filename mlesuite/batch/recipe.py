"""How the samples of a batch are fitted, and what is kept of each fit. This is what runs on a worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from mlesuite.base.data import Data
from mlesuite.base.errors import DataError
from mlesuite.base.options import require_count, require_option
from mlesuite.base.types import Array, Params
from mlesuite.bayes.mode import objective
from mlesuite.bayes.priors import Priors
from mlesuite.model import estimation
from mlesuite.model.likelihood import Likelihood
from mlesuite.optimize.climb import TOLERANCE
from mlesuite.optimize.problem import Solution
from mlesuite.results.fit import Fit
from mlesuite.results.model import Model
from mlesuite.saving.write import with_closed_form


class Row(NamedTuple):
    """One fit without its data."""

    status: str
    message: str
    loglik: float = float("nan")
    labels: Sequence[str] = ()
    estimates: Array | tuple[()] = ()
    se: Array | tuple[()] = ()
    solutions: Sequence[Solution] = ()
    closed_form: bool = False
    """The covariance was the model's own. That may hold data, so it is made anew when wanted."""

    refined: Data | None = None
    """The sample with finer numerics, if the model asked for them."""

    dominated: bool = False
    """A row that looks like an error in the data dominates the likelihood."""

    fitted_rows: int = 0
    """If the sample has been updated since the estimates were made, the number of rows that it had."""

    @property
    def failed(self) -> bool:
        return self.status in ("error", "unbounded", "not_converged")


@dataclass(frozen=True)
class Recipe:
    """A model and the options of its `fit`."""

    model: Model
    method: str = "newton"
    fixed: Params | None = None
    start: Params | None = None
    starts: int | None = None
    hold_back: int | None = None
    seed: int = 0
    check_units: bool = True
    priors: Priors | str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise TypeError(f"The first argument must be a model such as `GARCH()`, not {self.model!r:.60}.")
        require_option("method", self.method, estimation.METHODS)
        require_count("starts", 1 if self.starts is None else self.starts)

    @classmethod
    def read(cls, model: Model, keywords: dict[str, Any]) -> tuple[Recipe, dict[str, Any]]:
        """The recipe in the keywords of a `fit`, and the keywords that are data."""
        options = {f.name: keywords[f.name] for f in fields(cls) if f.name in keywords}
        return cls(model, **options), {name: value for name, value in keywords.items() if name not in options}

    @property
    def plain(self) -> bool:
        """Whether a search is one run from the model's own start, which a warm start can stand in for."""
        own_start = self.start is None and self.starts is None
        return self.method == "newton" and own_start and self.model.default_starts == 1

    def likelihood(self, data: Data) -> Likelihood:
        return objective(Likelihood(self.model, data, self.fixed, self.hold_back), self.priors)

    def run(self, samples: Sequence[Data | str], warm: bool = False) -> Iterator[Row]:
        """Fit each sample. If `warm`, each starts from the one before, unless that failed."""
        previous = None
        labels: list[str] = []
        for sample in samples:
            try:
                fit = self._fit(sample, previous)
                labels = labels if fit.likelihood.labels == labels else fit.likelihood.labels  # rows share one list
                row = _row(fit, labels, sample)
            except (ValueError, ArithmeticError) as error:
                row = Row("error", str(error))
            previous = fit if warm and not row.failed else None
            yield row

    def _fit(self, sample: Data | str, previous: Fit | None) -> Fit:
        if isinstance(sample, str):
            raise DataError(sample)
        likelihood = self.likelihood(sample)
        estimation.check(likelihood)
        if self.check_units:
            self.model.require_plausible(likelihood.data)
        if previous is not None and previous.likelihood.coords == likelihood.coords:
            solutions = estimation.refit(likelihood, previous.solution, TOLERANCE)
        else:
            solutions = estimation.search(likelihood, self.method, self.start, self.starts, self.seed)
        return self.model.fit_class.best_of(likelihood, solutions)

    def restore(self, row: Row, data: Data) -> Fit:
        """The whole fit again, without a search."""
        fit = self.model.fit_class.best_of(self.fitted_likelihood(row, data), row.solutions)
        fit = with_closed_form(fit) if row.closed_form else fit
        if not row.fitted_rows:
            return fit
        y, named = as_tables(self.likelihood(data).data)
        return fit.apply(y, check_units=False, **named)

    def fitted_likelihood(self, row: Row, data: Data) -> Likelihood:
        """The one that the row's estimates maximise."""
        if row.fitted_rows:
            y, named = as_tables(data.rows(slice(row.fitted_rows)))
            data = self.model.read_data(y, **named)
        likelihood = self.likelihood(data)
        return likelihood.on(row.refined) if row.refined else likelihood


def as_tables(data: Data) -> tuple[Any, dict[str, Any]]:
    """The observations and the other data by keyword, as `fit` takes them. Times come from the dates."""
    first, *others = (name for name in data.arrays if name != "time")
    return data.to_pandas(first), {name: data.to_pandas(name) for name in others}


def _row(fit: Fit, labels: list[str], sample: Data | str) -> Row:
    solutions = [s if s.closed_form is None else replace(s, closed_form=None) for s in fit.solutions]
    closed_form = fit.solution.closed_form is not None
    is_refined = fit.model.has("refined") or fit.data.nodes > 1
    refined = fit.data if is_refined and fit.data is not sample else None
    results = fit.status, fit.message, fit.loglik, labels, fit.values, fit.errors
    return Row(*results, solutions, closed_form, refined, bool(fit.data_warning))
