"""From whatever users pass to `Data`: numbers, in date order, joined on their dates."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlesuite.base.data import Data
from mlesuite.base.dates.index import is_dated, is_time, require_one_series, split_index
from mlesuite.base.dates.joining import Axis, matching_rows
from mlesuite.base.errors import DataError
from mlesuite.base.missing import Missing, without_missing
from mlesuite.base.nonsynchronous import with_span_check
from mlesuite.base.tables import to_pandas, with_dates_as_index
from mlesuite.base.types import Array, Mask
from mlesuite.base.wording import row_name, rows_in_words


@dataclass(frozen=True)
class Input:
    """One argument of a fit."""

    values: Array
    columns: tuple[str, ...]
    headers: pd.Index | None
    index: pd.Index | None
    """Its dates, or else its row labels. None where its rows can only be matched by position."""

    given_index: pd.Index | None
    """The index that it came with, which differs where the dates were a column."""


def gather(
    inputs: Mapping[str, object], *, frames: Collection[str] = (), missing: Missing = "drop", ordered: bool = True
) -> Data:
    """Check a model's inputs and join them on their dates, as the hook `prepare` must.

    Parameters
    ----------
    inputs : mapping of str to array_like
        The user's data, by the names under which `graph` receives them. The first holds the observations, and any other
        that is None is left out.
    frames : collection of str, default ()
        The inputs that may have several columns, which become matrices. The others must be single series.
    missing : {"drop", "keep", "refuse", "ignore"}, default "drop"
        What becomes of rows with a missing value inside the sample: they are dropped, kept as NaN or refused. Such rows
        are cut from both ends, except under `"ignore"`, which cuts no row at all.
    ordered : bool, default True
        Whether the rows are a sequence in time, and so are sorted by date. If not, dates may repeat and the rows keep
        their order.

    Returns
    -------
    Data
        Arrays of floats on one index.

    Raises
    ------
    DataError
        If an input is not numeric, or the inputs cannot be aligned.

    Examples
    --------
    >>> data = ms.gather({"y": [0.5, np.nan, 0.3], "X": [1.0, 2.0, 3.0]}, frames=["X"])
    >>> data.y, data["X"].shape
    (array([0.5, 0.3]), (2, 1))
    """
    first = next(iter(inputs))
    tables = {
        name: _input(name, value, name in frames, name == first, ordered)
        for name, value in inputs.items()
        if name == first or value is not None
    }
    data, unmatched, unused = _joined(tables, ordered)
    if missing == "ignore":
        return data
    complete = all(np.isfinite(array.sum()) for array in data.arrays.values())
    usable = data if complete else without_missing(data, missing, unmatched)
    return with_span_check(usable, data, unused) if ordered and (unused or not complete) else usable


def _input(name: str, given: object, is_frame: bool, is_first: bool, ordered: bool) -> Input:
    value = pd.DataFrame(given) if isinstance(given, Mapping) else to_pandas(given)
    columns: tuple[str, ...] = ()
    headers = index = given_index = None
    if isinstance(value, pd.Series | pd.DataFrame):
        given_index = value.index
        if isinstance(value, pd.DataFrame):
            value = with_dates_as_index(value, name, are_observations=is_first) if ordered else value
            headers, columns = value.columns, tuple(map(str, value.columns.tolist()))
        else:
            columns = (name if value.name in (None, "") else str(value.name),)
        index, symbols = split_index(value.index, name) if ordered else (value.index, None)
        if symbols is not None or (ordered and is_dated(index)):
            require_one_series(name, index, symbols)
        elif isinstance(index, pd.RangeIndex) and not isinstance(given, pd.Series | pd.DataFrame | Mapping):
            index = None  # polars and Arrow have no row labels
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
    return Input(values if is_frame else values[:, 0], columns, headers, index, given_index)


def _numbers(name: str, value: Any) -> Array:
    """A copy as C-ordered floats, the one kind of array that compiled code is given."""
    try:
        raw = value.to_numpy() if hasattr(value, "to_numpy") else np.asanyarray(value)
    except ValueError:
        raise DataError(f"The rows of `{name}` differ in length.") from None
    if isinstance(raw, np.ma.MaskedArray):
        raw = np.ma.filled(raw.astype(float), np.nan)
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


def _joined(tables: dict[str, Input], ordered: bool) -> tuple[Data, dict[str, Mask], dict[str, pd.DataFrame]]:
    """Every input on the rows of the first, in time order, with NaN where one lacks a row.

    Also gives, by input, which of those rows it lacks, and its own rows that had no match.
    """
    indexes = _indexes(tables)
    first = next(iter(indexes), next(iter(tables)))
    index = indexes[first] if indexes else pd.RangeIndex(len(tables[first].values))
    arrays, notes, unmatched, unused = {}, [], {}, {}
    for name, table in tables.items():
        arrays[name] = table.values
        if name not in indexes:
            if len(table.values) != len(index):
                raise DataError(
                    f"`{name}` has {len(table.values)} rows and `{first}` has {len(index)}. "
                    "Pass equal lengths, or pandas objects, which are joined on their index."
                )
        elif indexes[name] is not index and not indexes[name].equals(index):
            rows = matching_rows(Axis(first, index), Axis(name, indexes[name]))
            arrays[name], unmatched[name] = table.values[rows], rows < 0
            arrays[name][rows < 0] = np.nan
            if (spare := np.isin(np.arange(len(table.values)), rows, invert=True)).any():
                notes.append(f"{rows_in_words(spare.sum())} of `{name}` had no match in `{first}`, and went unused.")
                unused[name] = pd.DataFrame(table.values[spare], indexes[name][spare])
    if ordered and not index.is_monotonic_increasing and is_time(index):
        order = index.argsort()
        index, arrays = index[order], {name: array[order] for name, array in arrays.items()}
        unmatched = {name: rows[order] for name, rows in unmatched.items()}
        notes.append("The rows were put in date order.")
    columns = {name: table.columns for name, table in tables.items()}
    return Data(arrays, columns, index, tuple(notes), next(iter(tables.values())).headers), unmatched, unused


def _indexes(tables: dict[str, Input]) -> dict[str, pd.Index]:
    """The index of each input that has one. Columns cut from one frame share the dates that any of them brought."""
    indexes = {name: table.index for name, table in tables.items() if table.index is not None}
    for table in tables.values():
        if table.index is not None and table.index is not table.given_index:
            undated = [name for name, index in indexes.items() if index is tables[name].given_index]
            indexes |= {name: table.index for name in undated if indexes[name].equals(table.given_index)}
    return indexes
