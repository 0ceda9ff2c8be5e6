"""The samples of a batch: windows of one data set, or the columns or groups of a table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlesuite.base.data import Data, row_name
from mlesuite.base.errors import DataError
from mlesuite.base.options import require_count, require_option
from mlesuite.core.model import Model
from mlesuite.models.common.columns import plain_name


@dataclass(frozen=True)
class Windows(Sequence[Data]):
    """Stretches of rows, cut on demand: however many there are, the data are held and sent once."""

    data: Data
    ends: range
    length: int | None
    """None if every window begins at the first row."""

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, which: Any) -> Any:
        """One window, or for a slice, those windows with only the rows that they need."""
        if not isinstance(which, slice):
            start, end = self._start(self.ends[which]), self.ends[which]
            while start < end - 1 and np.isnan(self.data.y[start]).all():  # as `fit` drops a gap at the start
                start += 1
            return self.data.rows(slice(start, end))
        ends = self.ends[which]
        first = self._start(ends[0])
        shifted = range(ends.start - first, ends.stop - first, ends.step)
        return replace(self, data=self.data.rows(slice(first, ends[-1])), ends=shifted)

    def _start(self, end: int) -> int:
        return 0 if self.length is None else end - self.length

    @property
    def keys(self) -> pd.Index:
        """The label of each window's last row."""
        return self.data.index[self.ends.start - 1 : self.ends.stop - 1 : self.ends.step]


def windows(data: Data, window: int, step: int, expanding: bool) -> Windows:
    require_count("window", window)
    require_count("step", step)
    require_option("expanding", expanding, (True, False))
    if len(data.columns.get("date", ())) > 1 and "date" in data:
        raise DataError(
            "Windows count rows, and these rows are the quotes of several dates. To fit each date alone, use "
            '`ms.fit_many(model, frame, by="date")`.'
        )
    if window > len(data):
        raise DataError(f"`window` is {window:,} rows, but {data.names[0]!r} has only {len(data):,}. Shorten it.")
    if not data.index.is_unique:
        raise DataError(
            f"Windows are labelled by their last row, but several rows are labelled "
            f"{row_name(data.index[data.index.duplicated()][0])}. To fit each date's rows, use `ms.fit_many(by=...)`."
        )
    return Windows(data, range(window, len(data) + 1, step), None if expanding else window)


def split(model: Model, frame: Any, by: Any, named: Mapping[str, Any]) -> tuple[pd.Index, list[Data | str]]:
    """The keys of a table's columns or groups, and for each its data, or else the reason why it was refused."""
    if not isinstance(frame, pd.DataFrame | pd.Series | Mapping) and np.ndim(frame) != 2:
        raise DataError(f"`frame` must be a table with a column for each series, not {frame!r:.60}.")
    frame = pd.DataFrame(frame)
    if frame.empty:
        raise DataError(f"`frame` is empty: it has {len(frame)} rows and {frame.shape[1]} columns.")
    keys, parts = _columns(frame) if by is None else _groups(model, frame, by)
    samples: list[Data | str] = []
    for part in parts:
        try:
            samples.append(model.prepare(part, **named))
        except DataError as refusal:
            samples.append(str(refusal))
    return keys, samples


def _columns(frame: pd.DataFrame) -> tuple[pd.Index, Iterator[pd.Series]]:
    frame = _dated(frame)
    if not frame.columns.is_unique:
        raise DataError(f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}. Rename or drop one.")
    return frame.columns, (column for _, column in frame.items())


def _groups(model: Model, frame: pd.DataFrame, by: Any) -> tuple[pd.Index, Iterator[pd.Series | pd.DataFrame]]:
    """`by` holds names of columns or of index levels, or else a label for each row."""
    listed = isinstance(by, list | tuple) and len(by) != len(frame)
    keys = [_spelled(key, frame) if np.isscalar(key) else key for key in (by if listed else [by])]
    names = [key for key in keys if np.isscalar(key)]
    for level in [name for name in names if name in frame.index.names]:
        frame = frame.reset_index(level, drop=level in frame.columns)
    groups = frame.groupby(keys if len(keys) > 1 else keys[0], observed=True)
    numbers = groups.ngroup()
    if numbers.hasnans:
        raise DataError(
            f"`by` has no value at {row_name(frame.index[numbers.isna().argmax()])}. Fill or drop that row."
        )
    rest = frame.drop(columns=[name for name in names if not _needs(model, name)])
    return groups.size().index, (part for _, part in _dated(rest).squeeze("columns").groupby(numbers.to_numpy()))


def _spelled(name: Any, frame: pd.DataFrame) -> Any:
    """A column or an index level as the frame spells it, in whatever letter case."""
    known = [*frame.columns, *(level for level in frame.index.names if level is not None)]
    found = [name] if name in known else [label for label in known if plain_name(label) == plain_name(name)]
    if not found:
        raise DataError(f"`by` names {name!r}, which is not among the columns: {', '.join(map(str, known[:20]))}.")
    return found[0]


def _needs(model: Model, column: Any) -> bool:
    """Whether the model's example has a column, and so needs it, as a smile needs its `maturity`."""
    example = next(iter(model.example()), None)
    return isinstance(example, pd.DataFrame | Mapping) and plain_name(column) in example


def _dated(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with its column `date`, if it has one, as the index."""
    dates = [column for column in frame.columns if plain_name(column) == "date"]
    return frame.set_index(dates[0]).rename_axis("date") if dates else frame
