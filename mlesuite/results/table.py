"""Several fits side by side, as a paper has them: each estimate over its standard error."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite, isnan

import numpy as np
import pandas as pd
from scipy.special import ndtr

from mlesuite.base.errors import DataError
from mlesuite.base.options import require_count, require_option
from mlesuite.inference.nulls import z_statistics
from mlesuite.results import display
from mlesuite.results.fit import Fit
from mlesuite.results.markup import Number, Row, Sheet
from mlesuite.results.report import MOST_ROWS, to_digits_of

STARS = (0.1, 0.05, 0.01)
STATISTICS = {
    "loglik": ("Log-likelihood", ".2f"),
    "aic": ("AIC", ".2f"),
    "bic": ("BIC", ".2f"),
    "nobs": ("Observations", ".0f"),
}


def table(
    fits: Mapping[str, Fit],
    *,
    names: Sequence[str] | None = None,
    derived: bool = False,
    stars: bool = False,
    digits: int = 3,
) -> Table:
    """Set fits side by side as a paper does, with each estimate over its standard error.

    Each fit's standard errors are its own, so they follow `with_cov`. The log-likelihood, AIC, BIC and number of
    observations come last. The fits may be of different data.

    Parameters
    ----------
    fits : mapping of str to Fit
        The fits, by the headings of their columns.
    names : list of str, optional
        The parameters or derived quantities to show, in this order. By default every parameter is shown.
    derived : bool, default False
        Whether to add every derived quantity.
    stars : bool, default False
        Whether to mark p-values below 10%, 5% and 1%, where `Fit.summary` has a z-test.
    digits : int, default 3
        The significant digits of a standard error. Its estimate ends at the same place.

    Returns
    -------
    Table
        The table, which prints itself and has `to_latex` and `to_markdown`.

    Examples
    --------
    >>> y, model = [0.5, -1.2, 0.3, 2.1, -0.4, 0.9, -0.7, 1.3], ms.models.Normal()
    >>> table = ms.table({"free": model.fit(y), "centred": model.fit(y, fixed={"mu": 0})})
    >>> table
                      free   centred
    --------------------------------
    mu               0.350      0
                    (0.361)  (fixed)
    sigma            1.022    1.081
                    (0.256)  (0.270)
    --------------------------------
    Log-likelihood   -11.53   -11.97
    AIC              27.06    25.94
    BIC              27.21    26.02
    Observations       8        8
    --------------------------------
    Standard errors in parentheses, from the Hessian.
    """
    if not isinstance(fits, Mapping) or not fits or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise TypeError('Pass fits by name, as in `ms.table({"normal": one, "t": another})`.')
    require_option("derived", derived, (True, False))
    require_option("stars", stars, (True, False))
    require_count("digits", digits)
    labels = _union(fit.likelihood.labels for fit in fits.values())
    if derived or names is not None:
        labels += _union(fit.likelihood.derived_labels for fit in fits.values())
    if names is not None:
        labels = next(iter(fits.values())).likelihood.choose(names, labels)
    if not labels:
        raise DataError("`names` is empty. Name at least one parameter or derived quantity.")
    return Table(dict(fits), tuple(dict.fromkeys(labels)), stars, digits)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Several fits side by side, as `ms.table` returns them. It shows itself in a notebook and in a terminal.

    Attributes
    ----------
    fits : mapping of str to Fit
        The fits, by the headings of their columns.
    labels : tuple of str
        The parameters and derived quantities in its rows.
    stars : bool
        Whether it marks p-values.
    digits : int
        The significant digits of a standard error.

    Examples
    --------
    >>> y, model = [0.5, -1.2, 0.3, 2.1, -0.4, 0.9, -0.7, 1.3], ms.models.Normal()
    >>> table = ms.table({"free": model.fit(y), "centred": model.fit(y, fixed={"mu": 0})})
    >>> table.estimates.round(3)
            free  centred
    mu     0.350    0.000
    sigma  1.022    1.081
    """

    fits: Mapping[str, Fit]
    labels: tuple[str, ...]
    stars: bool
    digits: int

    @property
    def estimates(self) -> pd.DataFrame:
        """A column for each fit, with every digit. Missing where a model lacks the row, or its fit has no maximum."""
        return self._by_fit(self._column(fit)["estimate"] for fit in self.fits.values())

    @property
    def se(self) -> pd.DataFrame:
        """The standard errors, in the rows and columns of `estimates`."""
        return self._by_fit(self._column(fit)["se"] for fit in self.fits.values())

    @property
    def statistics(self) -> pd.DataFrame:
        """Each fit's `loglik`, `aic`, `bic` and `nobs`."""
        return self._by_fit(_statistics(fit) for fit in self.fits.values())

    def to_latex(self, caption: str | None = None, label: str | None = None) -> str:
        """Write the table as LaTeX, for a document that loads the package `booktabs`.

        Parameters
        ----------
        caption, label : str, optional
            With either, the table floats in a `table` environment. Both are LaTeX, and are not escaped.

        Returns
        -------
        str
            A `tabular` with every row, and the notes. Names are escaped.

        Examples
        --------
        >>> y, model = [0.5, -1.2, 0.3, 2.1, -0.4, 0.9, -0.7, 1.3], ms.models.Normal()
        >>> table = ms.table({"free": model.fit(y), "centred": model.fit(y, fixed={"mu": 0})})
        >>> "toprule" in table.to_latex(caption="Daily returns", label="tab:returns")
        True
        """
        return self._sheet().latex(caption, label)

    def to_markdown(self) -> str:
        """Write the table as Markdown.

        Returns
        -------
        str
            A pipe table with every row, and its notes below. Names are escaped.

        Examples
        --------
        >>> y, model = [0.5, -1.2, 0.3, 2.1, -0.4, 0.9, -0.7, 1.3], ms.models.Normal()
        >>> table = ms.table({"free": model.fit(y), "centred": model.fit(y, fixed={"mu": 0})})
        >>> print(table.to_markdown())
        |                |   free  | centred |
        | :-- | :-: | :-: |
        | mu             |  0.350  |    0    |
        |                | (0.361) | (fixed) |
        | sigma          |  1.022  |  1.081  |
        |                | (0.256) | (0.270) |
        | Log-likelihood |  -11.53 |  -11.97 |
        | AIC            |  27.06  |  25.94  |
        | BIC            |  27.21  |  26.02  |
        | Observations   |    8    |    8    |
        <BLANKLINE>
        Standard errors in parentheses, from the Hessian.
        <BLANKLINE>
        """
        return self._sheet().markdown()

    def __repr__(self) -> str:
        return self._sheet(MOST_ROWS).text()

    def _repr_html_(self) -> str:
        return self._sheet(MOST_ROWS).html()

    def _by_fit(self, columns: Iterable[pd.Series]) -> pd.DataFrame:
        return pd.DataFrame(dict(zip(self.fits, columns)))

    def _column(self, fit: Fit) -> pd.DataFrame:
        """One fit's `estimate` and `se` in each of the table's rows."""
        found = pd.concat([fit.params, fit.se], axis=1)
        if not set(self.labels).isdisjoint(fit.likelihood.derived_labels):
            found = pd.concat([found, fit.derived])
        found = found.reindex(self.labels)
        return found * np.nan if fit.solution.failed else found

    def _sheet(self, most_rows: int | None = None) -> Sheet:
        labels = self.labels[:most_rows]
        columns = [list(self._cells(fit, labels)) for fit in self.fits.values()]
        body: list[Row] = []
        for label, cells in zip(labels, zip(*columns)):
            estimates, errors = zip(*cells)
            body += [[label, *estimates], ["", *errors]]
        notes = list(self._notes())
        if hidden := len(self.labels) - len(labels):
            notes.append(f"{hidden:,} more rows are not shown here. Choose rows with `names=`.")
        return Sheet(["", *map(str, self.fits)], body, list(self._footer()), notes)

    def _cells(self, fit: Fit, labels: Sequence[str]) -> Iterator[tuple[Number | str, Number | str]]:
        """Each estimate, and what goes below it."""
        column, size = self._column(fit), len(fit.values)
        fixed, on_bound = display.fixed_labels(fit), [fit.likelihood.labels[n % size] for n in fit.solution.active]
        pvalues = dict(zip(fit.likelihood.labels, 2 * ndtr(-abs(z_statistics(fit))))) if self.stars else {}
        for label, (estimate, se) in zip(labels, column.to_numpy().tolist()):
            if isnan(estimate):
                yield "", ""
                continue
            stars = "*" * sum(pvalues.get(label, 1) < level for level in STARS)
            above = Number(to_digits_of(estimate, se, self.digits), stars)
            if label in fixed:
                yield above, "(fixed)"
            elif label in on_bound:
                yield Number(above.digits), "(on bound)"
            elif isnan(se):
                yield above, "(no s.e.)" if isfinite(estimate) else ""
            else:
                yield above, Number(to_digits_of(se, se, self.digits), in_brackets=True)

    def _footer(self) -> Iterator[Row]:
        statistics = self.statistics
        for name, (title, form) in STATISTICS.items():
            values = statistics.loc[name].to_numpy(float)
            if not np.isnan(values).all():
                yield [title, *("" if isnan(value) else Number(format(value, form)) for value in values)]
        if any(fit.status != "ok" for fit in self.fits.values()):
            yield ["Verdict", *(fit.status.replace("_", " ") for fit in self.fits.values())]

    def _notes(self) -> Iterator[str]:
        sources: dict[str, list[str]] = {}
        for name, fit in self.fits.items():
            if not fit.solution.failed:
                sources.setdefault(display.estimator(fit), []).append(str(name))
        if sources:
            each = [f"{source} for {', '.join(names)}" for source, names in sources.items()]
            yield f"Standard errors in parentheses, from {'; '.join(each if len(each) > 1 else sources)}."
        if self.stars:
            yield "* p < 0.1, ** p < 0.05, *** p < 0.01, where a z-test against zero is valid."
        for name, fit in self.fits.items():
            if fit.solution.failed:
                yield f"{name} has no maximum, and so no estimates."
            elif fit.source is not None:
                yield f"The estimates of {name} are those of a fit to other data."
            if fit.likelihood.priors:
                yield f"{name} is a posterior mode."
            if fit.likelihood.has_measure:
                yield f"The log-likelihood, AIC and BIC of {name} include its measure, and rank no model without it."
            if unseen := [f"{k} = {v:g}" for k, v in fit.likelihood.fixed_derived.items() if k not in self.labels]:
                yield f"{name} is fitted with {' and '.join(unseen)}."


def _statistics(fit: Fit) -> pd.Series:
    known = ["nobs"] if fit.solution.failed else STATISTICS
    return pd.Series({name: getattr(fit, name) if name in known else np.nan for name in STATISTICS}, dtype=float)


def _union(orders: Iterable[Sequence[str]]) -> list[str]:
    """Every label once. A new one goes before the next that is known, and a vector's entries stay together."""
    merged: list[str] = []
    for order in orders:
        before: dict[str, list[str]] = {label: [] for label in merged}
        new: list[str] = []
        for label in order:
            if label in before:
                before[label], new = new, []
            else:
                new.append(label)
        merged = [*(each for label in merged for each in (*before[label], label)), *new]
    blocks: dict[str, list[str]] = {}
    for label in merged:
        blocks.setdefault(label.partition("[")[0], []).append(label)
    return [label for block in blocks.values() for label in block]
