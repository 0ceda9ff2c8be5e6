"""The shape and the columns of what users pass, before `gather` checks its values."""

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from mlesuite.base.dates.index import date_from_columns, is_dated, split_index
from mlesuite.base.dates.recognition import holds_symbols, names_symbols, names_time
from mlesuite.base.errors import DataError


def to_pandas(value: object) -> Any:
    """A polars or Arrow table or column as pandas, with its names and types. Anything else stays as it is."""
    if value is None or isinstance(value, pd.Series | pd.DataFrame | np.ndarray | Sequence | Mapping):
        return value
    import narwhals  # which takes longer to import than a fit takes

    table: Any = narwhals.from_native(value, allow_series=True, pass_through=True)
    if isinstance(table, narwhals.LazyFrame):
        table = table.collect()
    elif table is value and hasattr(value, "__arrow_c_stream__"):
        table = narwhals.from_arrow(value, backend="pyarrow")
    return value if table is value else table.to_pandas()


def with_dates_as_index(frame: pd.DataFrame, source: str, are_observations: bool = True) -> pd.DataFrame:
    """A frame whose column of dates, if it has one, is its index. A column of tickers becomes a level before it.

    Unless the columns `are_observations`, years and months stay as they are, since they may be regressors.
    """
    named = _names_an_axis(tuple(frame.columns.tolist()))
    if not named and all(dtype.kind == "f" for dtype in frame.dtypes.tolist()):
        return frame
    columns, own_dates = [column for _, column in frame.items()], split_index(frame.index, source)[0]
    dates, used = date_from_columns(columns, source, are_observations)
    if is_dated(own_dates):
        levels = [frame.index.get_level_values(at) for at in range(frame.index.nlevels)]
        used = used if own_dates.equals(dates) else []  # a column may repeat them
    elif dates is not None:
        levels = [frame.index, dates] if holds_symbols(frame.index) else [dates]
    else:
        return frame
    symbols = [at for at, column in enumerate(columns) if holds_symbols(column) and not column.is_unique]
    rest = frame.iloc[:, [at for at in range(len(columns)) if at not in used + symbols]]
    return frame if rest.empty else rest.set_index([*(pd.Index(columns[at]) for at in symbols), *levels])


@lru_cache(maxsize=64)
def _names_an_axis(names: tuple[Hashable, ...]) -> bool:
    return any(names_time(name) or names_symbols(name) for name in names)


def is_table(given: object) -> bool:
    """Whether an input has several columns of values. Anything malformed is left for `gather` to refuse."""
    y = to_pandas(given)
    if isinstance(y, dict | pd.DataFrame):
        return with_dates_as_index(pd.DataFrame(y), "y").shape[1] > 1
    shape = getattr(y, "shape", None) or np.shape(np.array(y, object))
    return len(shape) == 2 and shape[1] > 1


def match_columns(name: str, given: Any, fitted: Sequence[str]) -> Any:
    """New regressors with just the `fitted` columns, in their order. Those without names stay as they are."""
    given = to_pandas(given)
    if isinstance(given, pd.Series) and set(map(str, given.index)) == set(fitted):  # one row of a frame
        given = given.to_frame().T
    if not isinstance(given, pd.DataFrame | Mapping):
        return given
    frame = pd.DataFrame(given)
    frame = frame.set_axis([str(column) for column in frame.columns], axis=1)
    if absent := [column for column in fitted if column not in frame]:
        raise DataError(
            f"`{name}` lacks the column {absent[0]!r}. The model was fitted with the columns {', '.join(fitted)}."
        )
    return frame[list(fitted)]
