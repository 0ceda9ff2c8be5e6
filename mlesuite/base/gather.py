"""From whatever users pass to `Data`: numbers, in date order, joined on their index."""

from collections.abc import Collection, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from mlesuite.base.data import Data, row_name
from mlesuite.base.dates import as_dates, common_calendar, require_unique
from mlesuite.base.errors import DataError
from mlesuite.base.types import Array

type Missing = Literal["drop", "keep", "refuse"]


class Table(NamedTuple):
    values: Array
    columns: tuple[str, ...]
    labels: pd.Index | None


def gather(
    inputs: Mapping[str, Any], *, frames: Collection[str] = (), missing: Missing = "drop", ordered: bool = True
) -> Data:
    """Check and align a model's inputs. The first holds the observations, and `None` is left out.

    Those named in `frames` may have several columns, and the others are series. Rows with missing
    values are cut from both ends. Inside the sample they are dropped, kept as NaN or refused.
    Unless rows are `ordered` in time, dates may repeat and keep their order.
    """
    given = [(name, value) for i, (name, value) in enumerate(inputs.items()) if i == 0 or value is not None]
    tables = {name: _table(name, value, name in frames) for name, value in given}
    index, arrays, notes = _join(tables, ordered)
    headers = given[0][1].columns if isinstance(given[0][1], pd.DataFrame) else None
    data = Data(arrays, {name: table.columns for name, table in tables.items()}, index, notes, headers)
    return data if all(np.isfinite(array.sum()) for array in arrays.values()) else _without_gaps(data, missing)


def _table(name: str, value: Any, is_frame: bool) -> Table:
    columns: tuple[str, ...]
    if isinstance(value, Mapping):
        value = pd.DataFrame(value)
    if isinstance(value, pd.Series):
        columns, labels = (name if value.name is None else str(value.name),), value.index
    elif isinstance(value, pd.DataFrame):
        columns, labels = tuple(map(str, value.columns.tolist())), value.index
    else:
        columns, labels = (), None
    values = _numbers(name, value)
    if values.ndim not in (1, 2) or not values.size:
        raise DataError(f"`{name}` must be a series or a table with at least one row, not of shape {values.shape}.")
    values = values.reshape(len(values), -1)
    if not is_frame and values.shape[1] != 1:
        found = ", ".join(columns[:10]) or f"{values.shape[1]} of them"
        raise DataError(f"`{name}` must be one series, but has several columns ({found}). Choose one.")
    columns = columns or (tuple(map(str, range(values.shape[1]))) if is_frame else (name,))
    if len(set(columns)) < len(columns):
        twice = next(column for column in columns if columns.count(column) > 1)
        raise DataError(f"`{name}` has two columns named {twice!r}. Rename or drop one.")
    return Table(values if is_frame else values[:, 0], columns, labels)


def _numbers(name: str, value: Any) -> Array:
    """A copy as C-ordered floats, the one kind of array that compiled code is given."""
    try:
        raw = value.to_numpy() if hasattr(value, "to_numpy") else np.asanyarray(value)
    except ValueError:
        raise DataError(f"The rows of `{name}` differ in length.") from None
    if isinstance(raw, np.ma.MaskedArray):
        raw = raw.astype(float).filled(np.nan)
    if raw.dtype.kind in "fiub":
        return np.array(raw, float, order="C")
    if raw.ndim not in (1, 2):
        raise DataError(f"`{name}` must be a pandas object, an array or a list of numbers, not {value!r:.60}.")
    frame = pd.DataFrame(value)
    numbers = frame.astype(str).apply(pd.to_numeric, errors="coerce").astype(float)
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind in "fiub":
            numbers.isetitem(j, frame.iloc[:, j].astype(float))
    if len(bad := np.argwhere(numbers.isna().to_numpy() & frame.notna().to_numpy())):
        i, j = bad[0]
        column = frame.columns[j] if isinstance(frame.columns[j], str) else name
        raise DataError(
            f"Column {column!r} holds {frame.iat[i, j]!r} at {row_name(frame.index[i])}, which is not a number. "
            "Correct it, or leave the column out."
        )
    return np.array(numbers.to_numpy().reshape(raw.shape), float, order="C")


def _join(tables: dict[str, Table], ordered: bool) -> tuple[pd.Index, dict[str, Array], tuple[str, ...]]:
    """Every input on the rows of the first, with NaN where one lacks a row."""
    indexes = {name: as_dates(table.labels) for name, table in tables.items() if table.labels is not None}
    first = next(iter(indexes), next(iter(tables)))
    index = indexes[first] if indexes else pd.RangeIndex(len(tables[first].values))
    dated = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)
    arrays, notes = {}, []
    if dated and ordered:
        require_unique(first, index)
    for name, table in tables.items():
        arrays[name] = table.values
        if name not in indexes:
            if len(table.values) != len(index):
                raise DataError(
                    f"`{name}` has {len(table.values)} rows and `{first}` has {len(index)}. "
                    "Pass equal lengths, or pandas objects, which are joined on their index."
                )
        elif indexes[name] is not index and not indexes[name].equals(index):
            require_unique(first, index)
            require_unique(name, indexes[name])
            ours, theirs = common_calendar(index, indexes[name], first, name)
            rows = theirs.get_indexer(ours)
            if (rows < 0).all():
                raise DataError(
                    f"`{first}` and `{name}` share no index label: they start at {row_name(index[0])} and "
                    f"{row_name(indexes[name][0])}. Give them the same kind of index, or pass arrays."
                )
            arrays[name] = table.values[rows]
            arrays[name][rows < 0] = np.nan
            if unused := len(theirs) - (rows >= 0).sum():
                notes.append(f"{_rows(unused)} of `{name}` had no match in `{first}`, and went unused.")
    if dated and ordered and not index.is_monotonic_increasing:
        order = index.argsort()
        index, arrays = index[order], {name: array[order] for name, array in arrays.items()}
        notes.append("The rows were put in date order.")
    return index, arrays, tuple(notes)


def _without_gaps(data: Data, missing: Missing) -> Data:
    cells = np.column_stack(list(data.arrays.values()))
    columns = [column for names in data.columns.values() for column in names]
    if len(infinite := np.argwhere(np.isinf(cells))):
        i, j = infinite[0]
        raise DataError(
            f"Column {columns[j]!r} is infinite at {data.where(i)}, as the return on a price of zero is. "
            "Correct that value, or make it missing."
        )
    holes, width = np.isnan(cells), len(data.names)
    if holes.all(axis=0).any():
        raise DataError(f"Column {columns[holes.all(axis=0).argmax()]!r} has no values. Leave it out.")
    gaps = holes[:, :width].all(axis=1) | holes[:, width:].any(axis=1) if missing == "keep" else holes.any(axis=1)
    if gaps.all():
        raise DataError("No row has a value in every column. Leave out the columns with the fewest values.")
    keep = ~gaps
    if missing != "drop":
        keep[keep.argmax() : len(keep) - keep[::-1].argmax()] = True
    inside = gaps & keep
    if missing == "refuse" and inside.any():
        i = inside.argmax()
        raise DataError(
            f"Column {columns[holes[i].argmax()]!r} has no value at {data.where(i)}, inside the sample "
            f"({_rows(inside.sum())} in all), and this model's recursion cannot skip a row. "
            "If the market was closed, drop those rows with `.dropna()`."
        )
    notes = [f"{_rows(len(keep) - keep.sum())} with missing values dropped."] if not keep.all() else []
    if skipped := holes[keep].any(axis=1).sum():
        notes.append(f"Missing values skipped in {_rows(skipped)}.")
    arrays = {name: array[keep] for name, array in data.arrays.items()}
    return Data(arrays, data.columns, data.index[keep], (*data.notes, *notes), data.given_headers)


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * int(count != 1)}"
