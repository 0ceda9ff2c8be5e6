"""Checked data: named arrays of floats on one index."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mlesuite.base.types import Array
from mlesuite.base.wording import row_name


@dataclass(frozen=True, eq=False)
class Data:
    """What a model is fitted to. The first array holds the observations; all have a row per label."""

    arrays: dict[str, Array]
    columns: dict[str, tuple[str, ...]]
    """The names of each array's columns. A series has one."""

    index: pd.Index
    notes: tuple[str, ...] = ()
    """What was done to the user's input, for the display."""

    given_headers: pd.Index | None = None
    """The observations' own column labels, which need not be text."""

    doubts: tuple[str, ...] = ()
    """Signs that the inputs do not belong together, with the remedy. Each refuses a fit, unless the user insists."""

    dropped_inside: str = ""
    """If rows with missing values were dropped from inside the sample, why a recursion must refuse these data."""

    placeholder: bool = False
    """Whether the observations only hold the place of ones that are yet to be simulated."""

    nodes: int = 1
    """Of the quadrature over each latent variable that these data call for. One is Laplace's approximation."""

    @property
    def y(self) -> Array:
        """The observations. `data[name]` is any of the arrays."""
        return next(iter(self.arrays.values()))

    @property
    def names(self) -> tuple[str, ...]:
        """The columns of the observations."""
        return next(iter(self.columns.values()))

    @property
    def variables(self) -> list[str]:
        """The arrays of observations and of regressors. The others describe rows, as a strike or a time does."""
        return [name for name, array in self.arrays.items() if array is self.y or array.ndim > 1]

    @property
    def headers(self) -> pd.Index:
        """The columns of the observations as the user labelled them, for tables that go back."""
        given = self.given_headers
        return given.copy() if given is not None and len(given) == len(self.names) else pd.Index(self.names)

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def __len__(self) -> int:
        return len(self.index)

    def rows(self, which: slice | np.ndarray) -> Data:
        """Some rows. A slice makes no copy."""
        arrays = {name: array[which] for name, array in self.arrays.items()}
        return Data(arrays, self.columns, self.index[which], (), self.given_headers)

    def observing(self, y: Array) -> Data:
        """The same rows and regressors with other observations."""
        arrays = self.arrays | {next(iter(self.arrays)): np.array(y, float, order="C")}
        return replace(self, arrays=arrays, placeholder=False)

    @property
    def latest(self) -> Array:
        """The last value that was seen of each column of the observations."""
        unseen = np.isnan(self.y[::-1]).argmin(axis=0)
        return self.y[-1 - unseen] if self.y.ndim == 1 else self.y[-1 - unseen, range(self.y.shape[1])]

    def with_columns_of(self, other: Data) -> Data:
        """The same data with the columns of its tables in another's order, or with its names where they have none."""
        data = self
        for name, array in self.arrays.items():
            ours, theirs = self.columns[name], other.columns.get(name, ())
            unnamed = ours == tuple(map(str, range(len(theirs))))
            if array.ndim == 2 and ours != theirs and (unnamed or sorted(ours) == sorted(theirs)):
                ordered = array if unnamed else np.ascontiguousarray(array[:, [ours.index(c) for c in theirs]])
                headers = other.given_headers if array is self.y else data.given_headers
                data = Data(
                    data.arrays | {name: ordered}, data.columns | {name: theirs}, self.index, self.notes, headers
                )
        return data

    def to_pandas(self, name: str | None = None) -> pd.Series | pd.DataFrame:
        """A labelled copy of one array, by default the observations."""
        name = name or next(iter(self.arrays))
        array, columns = self.arrays[name], self.columns[name]
        if array.ndim == 1:
            return pd.Series(array, self.index, name=columns[0], copy=True)
        return pd.DataFrame(array, self.index, self.headers if array is self.y else list(columns), copy=True)

    def where(self, row: int | np.integer) -> str:
        """A row as a user knows it, for messages."""
        return row_name(self.index[int(row)])
