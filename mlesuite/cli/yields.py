"""A file of yields as it is published, brought to the zero yields in decimals that the curve models take."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mlesuite.base.dates.index import is_dated
from mlesuite.base.errors import DataError
from mlesuite.base.wording import row_name
from mlesuite.cli.columns import Conventions, name_of, table_of
from mlesuite.cli.options import Source
from mlesuite.cli.reading import Reading
from mlesuite.models.rates.maturities import names_treasury_yield, tenor_of, years
from mlesuite.models.rates.par_yields import zero_yields
from mlesuite.models.rates.percent import has_two_decimals, sign_of_percent

if TYPE_CHECKING:
    from mlesuite.batch.batch import Batch
    from mlesuite.model.specification import Specification
    from mlesuite.results.fit import Fit

FROM_PAR = "par yields of semiannual bonds to continuously compounded zero yields"
TAKEN_AS_ZERO = "The columns are taken for zero yields. For par yields, such as the Treasury's, add --yields par."
SAY_WHICH = "These yields look like percent. Add --yields par or --yields zero to say which they are and convert them."

LOW_CURVES = 0.25
"""No government curve in percent lies within this of zero, unless its yields have the two decimals that show it."""


def converted(
    table: pd.DataFrame, source: Source, reading: Reading, model: Callable[[], Specification]
) -> tuple[pd.DataFrame, Reading]:
    """The table as a curve model takes it, and the reading with what was found. Any other model's stays as it is.

    The Treasury's headers over figures with two decimals are its par yields in percent. Otherwise `--yields` must say.
    """
    names = _maturities_in(table)
    if source.yields is None and (len(names) < 2 or source.prices):
        return table, reading
    if not takes_yields(model()):
        if source.yields:
            raise ValueError(f"--yields is for models of interest rates, and {model().title} is none.")
        return table, reading
    if not names:
        raise DataError('--yields needs columns that are named by their maturities, such as "3M" and "10 Yr".')
    values, kind = table[names].to_numpy(), source.yields
    is_treasury = all(names_treasury_yield(name_of(name)) for name in names)
    is_published = is_treasury and not source.from_percent and has_two_decimals(values) and np.nansum(abs(values)) > 0
    is_percent = is_published or bool(sign_of_percent(values))
    if kind is None and not is_published:
        if is_percent and not source.from_percent:
            print(SAY_WHICH, file=sys.stderr)
        elif is_treasury and not is_percent and has_two_decimals(100 * values):
            print(TAKEN_AS_ZERO, file=sys.stderr)
        return table, reading
    if is_percent and source.from_percent:
        raise DataError("--from-percent leaves some yields in percent. Leave it out, since --yields converts them all.")
    reading = replace(reading, yields=kind or "par", yields_in_percent=bool(is_percent))
    return _zero_decimals(table, names, reading), reading


def later(table: pd.DataFrame, source: Source, reading: Reading, saved: Fit | Batch) -> pd.DataFrame:
    """A later file, read as the fit's own was. A maturity that it lacks is missing, since they come and go."""
    if reading.yields is None:
        if not takes_yields(saved.model) or not _is_in_decimals(saved):
            return table
        table, reading = converted(table, source, reading, lambda: saved.model)
        return _as_fitted(table, reading) if reading.yields else table
    names = _maturities_in(table)
    values = table[names].to_numpy(float)
    if reading.yields_in_percent and not has_two_decimals(values) and np.nanmax(abs(values)) < LOW_CURVES:
        raise DataError("The fit's own file was in percent, and this one looks like decimals. Give it in percent.")
    return _as_fitted(_zero_decimals(table, names, reading), reading)


def holds_curves(table: pd.DataFrame) -> bool:
    return is_dated(table.index) and table.shape[1] > 1 and all(map(tenor_of, table.columns))


def one_history(first: pd.DataFrame, source: Source, conventions: Conventions) -> pd.DataFrame:
    """Several files of curves as one, since the Treasury publishes a file for each year."""
    tables = [first, *(table_of(path, source.reader_options, conventions)[0] for path in source.files[1:])]
    for path, table in zip(source.files, tables):
        if not holds_curves(table):
            raise DataError(f"{path} does not hold dated curves, as {source.files[0]} does. Leave it out.")
    history = pd.concat(tables).sort_index(kind="stable").dropna(axis=1, how="all")
    by_date = history.groupby(level=0)
    if (differs := (by_date.max() > by_date.min()).any(axis=1)).any():
        raise DataError(f"The files have different yields for {row_name(differs.idxmax())}. Keep one of them.")
    return by_date.first()[sorted(history, key=years)]


def takes_yields(model: Specification) -> bool:
    from mlesuite.models.rates.curves import RateModel

    return isinstance(model, RateModel)


def _maturities_in(table: pd.DataFrame) -> list:
    return [name for name, cells in table.items() if cells.dtype.kind == "f" and years(name_of(name)) > 0]


def _is_in_decimals(saved: Fit | Batch) -> bool:
    """A fit that insisted on percent goes on with it."""
    samples = [saved.data] if hasattr(saved, "data") else saved.samples
    return not any(sign_of_percent(data.y.reshape(len(data), -1)) for data in samples if not isinstance(data, str))


def _zero_decimals(table: pd.DataFrame, names: list, reading: Reading) -> pd.DataFrame:
    """All the maturities of the file enter the bootstrap, whichever of them are fitted."""
    table, curves = table.copy(), table[names] / (100 if reading.yields_in_percent else 1)
    steps = ["percent to decimals"] if reading.yields_in_percent else []
    if reading.yields == "par":
        steps.append(FROM_PAR)
        curves = zero_yields(curves.rename(columns=name_of), check_units=reading.check_units)
    table[names] = curves.to_numpy()
    if steps:
        print(f"Converted {', and '.join(steps)}.", file=sys.stderr)
    return table


def _as_fitted(table: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """Under the fit's names for its maturities, however this file spells them."""
    fitted = {years(name): name for name in reading.observed}
    table = table.rename(columns=lambda name: fitted.get(years(name), name) if years(name) > 0 else name)
    if not table.columns.isin(reading.observed).any():
        return table
    if len(fitted) > 1 and (new := [str(name) for name in table if tenor_of(name) and name not in reading.observed]):
        print(f"The fit has no column for {', '.join(new)}. Fit again to add it.", file=sys.stderr)
    return table.assign(**{name: np.nan for name in reading.observed if name not in table})
