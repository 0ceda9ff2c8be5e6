"""Checked data: named arrays of floats on one index."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mlesuite.base.types import Array


@dataclass(frozen=True, eq=False)
class Data:
    """What a model is fitted to. The first array holds the observations; all have a row per label."""

    arrays: dict[str, Array]
    columns: dict[str, tuple[str, ...]]
    """The names of each array's columns. A series has one."""

    index: pd.Index
    notes: tuple[str, ...] = ()
    """What was done to the user's input, for the display."""

    @property
    def y(self) -> Array:
        return next(iter(self.arrays.values()))

    @property
    def names(self) -> tuple[str, ...]:
        """The columns of the observations."""
        return next(iter(self.columns.values()))

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def __len__(self) -> int:
        return len(self.index)

    def rows(self, which: slice) -> "Data":
        """Consecutive rows, without a copy."""
        return Data({name: array[which] for name, array in self.arrays.items()}, self.columns, self.index[which])

    def observing(self, y: Array) -> "Data":
        """The same rows and regressors with other observations."""
        return replace(self, arrays=self.arrays | {next(iter(self.arrays)): np.array(y, float, order="C")})

    def to_pandas(self, name: str | None = None) -> pd.Series | pd.DataFrame:
        """A labelled copy of one array, by default the observations."""
        name = name or next(iter(self.arrays))
        array, columns = self.arrays[name], self.columns[name]
        if array.ndim == 1:
            return pd.Series(array, self.index, name=columns[0], copy=True)
        return pd.DataFrame(array, self.index, list(columns), copy=True)

    def where(self, row: int) -> str:
        """A row as a user knows it, for messages."""
        return row_name(self.index[row])


def row_name(label: object) -> str:
    if isinstance(label, pd.Timestamp):
        return str(label.date() if label == label.normalize() else label)
    return str(label) if isinstance(label, pd.Period) else f"row {label}"
