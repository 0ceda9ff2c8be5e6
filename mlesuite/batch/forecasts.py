"""The forecasts or the risk of many fits, as one table."""

import warnings
from collections.abc import Callable, Hashable

import pandas as pd

from mlesuite.base.errors import DataError, FitWarning
from mlesuite.base.progress import progress
from mlesuite.base.wording import key_name
from mlesuite.results.fit import Fit


def stacked(
    keys: pd.Index, fit_at: Callable[[int], Fit], table_of: Callable[[Fit], pd.DataFrame], what: str
) -> pd.DataFrame:
    """Each fit's table under its key, with `as_of`, its last row. A fit that gives none has missing values.

    `attrs["failed"]` has the reason for each of those, and one `FitWarning` names the first.
    """
    tables: dict[int, pd.DataFrame] = {}
    failed: dict[Hashable, str] = {}
    with progress(f"Computing {what}", len(keys)) as advance:
        for i, key in enumerate(keys):
            try:
                fit = fit_at(i)
                tables[i] = table_of(fit)
                tables[i]["as_of"] = fit.data.index[-1:].to_flat_index().repeat(len(tables[i]))
            except (ValueError, ArithmeticError) as error:
                failed[key] = str(error)
            advance()
    first = next((f"At {key_name(key)}: {reason}" for key, reason in failed.items()), "")
    if not tables:
        raise DataError(f"No fit of the batch gave {what}. {first}")
    if failed:
        warnings.warn(f"{len(failed):,} of {len(keys):,} fits gave no {what}. {first}", FitWarning, 3)
    blank = next(iter(tables.values()))
    blank = blank.iloc[:0].reindex(blank.index)
    table = pd.concat([tables.get(i, blank) for i in range(len(keys))], keys=keys, names=keys.names)
    table.attrs = {"failed": failed}
    return table
