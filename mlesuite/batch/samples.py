"""The samples of a batch: windows of one data set, or the columns or groups of a table."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, overload

import numpy as np
import pandas as pd

from mlesuite.base.data import Data
from mlesuite.base.dates.index import is_dated, require_one_series, split_index
from mlesuite.base.dates.spacing import in_days, in_short_gaps, is_daily_or_finer
from mlesuite.base.errors import ArgumentError, DataError, MissingRows
from mlesuite.base.options import require_count, require_option
from mlesuite.base.tables import to_pandas, with_dates_as_index
from mlesuite.base.types import Mask
from mlesuite.base.wording import row_name, rows_in_words
from mlesuite.models.common.columns import plain_name
from mlesuite.results.model import Model

type Part = tuple[pd.Series | pd.DataFrame, Mask | None]
"""One series of a table, and the rows on which its market was closed while another traded."""


@dataclass(frozen=True)
class Windows(Sequence[Data]):
    """Stretches of rows, cut on demand: however many there are, the data are held and sent once."""

    data: Data
    ends: range
    length: int | None
    """None if every window begins at the first row."""

    def __len__(self) -> int:
        return len(self.ends)

    @overload
    def __getitem__(self, which: int) -> Data: ...
    @overload
    def __getitem__(self, which: slice) -> Self: ...
    def __getitem__(self, which: int | slice) -> Data | Self:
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


def split(
    model: Model, frame: Any, by: object, named: Mapping[str, object]
) -> tuple[pd.Index, Iterator[Part], Mapping[str, object]]:
    """The keys of a table's columns or groups, their parts of it, and the regressors that go with those."""
    frame = to_pandas(frame)
    if not isinstance(frame, pd.DataFrame | pd.Series | Mapping) and np.ndim(frame) != 2:
        raise DataError(f"`frame` must be a table with a column for each series, not {frame!r:.60}.")
    frame = pd.DataFrame(frame)
    if frame.empty:
        raise DataError(f"`frame` is empty: it has {len(frame)} rows and {frame.shape[1]} columns.")
    if by is None:
        given_index, frame = frame.index, with_dates_as_index(frame, "frame")
        named = {name: _beside(frame, given_index, value) for name, value in named.items()}
    keys, parts = _columns(frame) if by is None else _groups(model, frame, to_pandas(by))
    return keys, parts, named


def sample_of(model: Model, part: Part, named: Mapping[str, object]) -> Data | str:
    """A part's data, or else the reason why it was refused."""
    try:
        return _on_own_dates(model, *part, named)
    except ArgumentError:
        raise
    except DataError as refusal:
        return str(refusal)


def names_in(by: object) -> list[str] | None:
    """`by` as it can be kept for later rows: None for columns, and empty where it labels each row."""
    if by is None:
        return None
    names: list[Any] = list(by) if isinstance(by, list | tuple) else [by]
    return names if all(isinstance(name, str) for name in names) and len(set(names)) == len(names) else []


def _beside(frame: pd.DataFrame, given_index: pd.Index, regressors: object) -> object:
    """Regressors that go with the frame by position, under its dates, so that they follow its rows."""
    table = to_pandas(regressors)
    if isinstance(table, np.ndarray | list):
        by_position = len(table) == len(frame)
    else:
        by_position = isinstance(table, pd.Series | pd.DataFrame) and table.index.equals(given_index)
        by_position |= table is not regressors and len(table) == len(frame)  # polars and Arrow have no index
        by_position = by_position and (table.ndim == 1 or not is_dated(with_dates_as_index(table, "X", False).index))
    if not by_position:
        return regressors
    return (table if isinstance(table, pd.Series) else pd.DataFrame(table)).set_axis(frame.index)


def _on_own_dates(
    model: Model, part: pd.Series | pd.DataFrame, holidays: Mask | None, named: Mapping[str, object]
) -> Data:
    """One series without its `holidays`, and without any gaps that its model cannot skip."""
    own = part if holidays is None or not holidays.any() else part[~holidays]
    try:
        data = model.read_data(own, **named)
    except MissingRows:
        own = part.dropna()
        data = model.read_data(own, **named)
    if len(own) == len(part):
        return data
    note = f"{rows_in_words(len(part) - len(own))} on which this series has no value went unused."
    return replace(data, notes=(*data.notes, note))


def _columns(frame: pd.DataFrame) -> tuple[pd.Index, Iterator[Part]]:
    if not frame.columns.is_unique:
        raise DataError(f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}. Rename or drop one.")
    dates, symbols = split_index(frame.index, "frame")
    if symbols is None and not is_dated(dates):
        return frame.columns, ((column, None) for _, column in frame.items())
    require_one_series("frame", dates, symbols)
    frame = frame.set_axis(dates).sort_index()
    missing, days = frame.isna().to_numpy(), in_days(frame.index)
    someone_trades = ~missing.all(axis=1) & is_daily_or_finer(dates)
    holidays = (someone_trades & in_short_gaps(days, gaps) if gaps.any() else None for gaps in missing.T)
    return frame.columns, zip((column for _, column in frame.items()), holidays)


def _groups(model: Model, frame: pd.DataFrame, by: Any) -> tuple[pd.Index, Iterator[Part]]:
    """`by` holds names of columns or of index levels, or else a label for each row."""
    listed = isinstance(by, list | tuple) and len(by) != len(frame)
    keys = [_spelled(key, frame) if np.isscalar(key) else key for key in (by if listed else [by])]
    names = [key for key in keys if np.isscalar(key)]
    for level in [name for name in names if name in frame.index.names]:
        frame = frame.reset_index(level, drop=level in frame.columns)
    groups = frame.groupby(keys if len(keys) > 1 else keys[0], observed=True)
    numbers = groups.ngroup()
    if numbers.hasnans:
        raise DataError(f"`by` has no value at {row_name(numbers.isna().idxmax())}. Fill or drop that row.")
    needed = _named_columns(model)
    rest = frame.drop(columns=[name for name in names if plain_name(name) not in needed])
    if not needed:
        rest = with_dates_as_index(rest, "frame")
    parts = (rest.iloc[:, 0] if rest.shape[1] == 1 else rest).groupby(numbers.to_numpy())
    return groups.size().index, ((part, None) for _, part in parts)


def _spelled(name: object, frame: pd.DataFrame) -> Any:
    """A column or an index level as the frame spells it, in whatever letter case."""
    known = [*frame.columns, *(level for level in frame.index.names if level is not None)]
    found = [name] if name in known else [label for label in known if plain_name(label) == plain_name(name)]
    if not found:
        raise DataError(f"`by` names {name!r}, which is not among the columns: {', '.join(map(str, known[:20]))}.")
    return found[0]


def _named_columns(model: Model) -> list[Hashable]:
    """The columns that a model knows by name, as its example shows. A smile needs its `maturity`."""
    example = next(iter(model.example()), None)
    return list(example) if isinstance(example, pd.DataFrame | Mapping) else []
