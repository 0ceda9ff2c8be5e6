"""Checked data: named arrays of floats on one index."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mlesuite.base.types import Array
from mlesuite.base.wording import row_name


@dataclass(frozen=True, eq=False)
class Data:
    """Checked data, as a model's hooks receive them: named arrays of floats on one index.

    `ms.gather` makes them. `data[name]` is one of the arrays, `name in data` says whether it is there, and `len(data)`
    is the number of rows.

    Attributes
    ----------
    arrays : dict of str to numpy.ndarray
        The arrays, each with a row for each label. The first holds the observations.
    columns : dict of str to tuple of str
        The names of each array's columns. A series has one.
    index : pandas.Index
        The dates or other labels of the rows.
    notes : tuple of str
        What was done to the user's input, for the display.
    given_headers : pandas.Index or None
        The observations' own column labels, which need not be text.
    doubts : tuple of str
        Signs that the inputs do not belong together, with the remedy. Each refuses a fit, unless the user insists.
    dropped_inside : str
        If rows with missing values were dropped from inside the sample, why a recursion must refuse these data.
    placeholder : bool
        Whether the observations only hold the place of ones that are yet to be simulated.
    nodes : int
        The nodes of the quadrature over each latent variable that these data call for. One is Laplace's approximation.

    Examples
    --------
    >>> data = ms.gather({"y": pd.Series([0.5, -1.2, 0.3], pd.date_range("2024-01-03", periods=3), name="DAX")})
    >>> data.y, data.names, len(data)
    (array([ 0.5, -1.2,  0.3]), ('DAX',), 3)
    """

    arrays: dict[str, Array]
    columns: dict[str, tuple[str, ...]]
    index: pd.Index
    notes: tuple[str, ...] = ()
    given_headers: pd.Index | None = None
    doubts: tuple[str, ...] = ()
    dropped_inside: str = ""
    placeholder: bool = False
    nodes: int = 1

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
        """Select some rows of every array.

        Parameters
        ----------
        which : slice or numpy.ndarray
            The rows, by position or as a mask. A slice makes no copy.

        Returns
        -------
        Data
            Those rows, without the notes and doubts of the whole.

        Examples
        --------
        >>> data = ms.gather({"y": pd.Series([0.5, -1.2, 0.3], pd.date_range("2024-01-03", periods=3), name="DAX")})
        >>> data.rows(slice(1, None)).y
        array([-1.2,  0.3])
        """
        arrays = {name: array[which] for name, array in self.arrays.items()}
        return Data(arrays, self.columns, self.index[which], (), self.given_headers)

    def observing(self, y: Array) -> Data:
        """Put other observations on the same rows and regressors.

        Parameters
        ----------
        y : array_like
            The new observations, of the shape of the old.

        Returns
        -------
        Data
            A copy with those observations.

        Examples
        --------
        >>> data = ms.gather({"y": pd.Series([0.5, -1.2, 0.3], pd.date_range("2024-01-03", periods=3), name="DAX")})
        >>> data.observing(-data.y).y
        array([-0.5,  1.2, -0.3])
        """
        arrays = self.arrays | {next(iter(self.arrays)): np.array(y, float, order="C")}
        return replace(self, arrays=arrays, placeholder=False)

    @property
    def latest(self) -> Array:
        """The last value that was seen of each column of the observations."""
        unseen = np.isnan(self.y[::-1]).argmin(axis=0)
        return self.y[-1 - unseen] if self.y.ndim == 1 else self.y[-1 - unseen, range(self.y.shape[1])]

    def with_columns_of(self, other: Data) -> Data:
        """Match the columns of each table to those of other data.

        Parameters
        ----------
        other : Data
            The data whose order of columns to follow.

        Returns
        -------
        Data
            The same data with their columns in that order, or with the other's names where they have none.

        Examples
        --------
        >>> first, second = (ms.gather({"y": {a: [1.0], b: [2.0]}}, frames=["y"]) for a, b in ("AB", "BA"))
        >>> second.with_columns_of(first).y
        array([[2., 1.]])
        """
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
        """Copy one array with its labels.

        Parameters
        ----------
        name : str, optional
            The array. By default it is the observations.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            A Series for a vector, and a DataFrame for a matrix.

        Examples
        --------
        >>> data = ms.gather({"y": pd.Series([0.5, -1.2, 0.3], pd.date_range("2024-01-03", periods=3), name="DAX")})
        >>> data.to_pandas().name
        'DAX'
        """
        name = name or next(iter(self.arrays))
        array, columns = self.arrays[name], self.columns[name]
        if array.ndim == 1:
            return pd.Series(array, self.index, name=columns[0], copy=True)
        return pd.DataFrame(array, self.index, self.headers if array is self.y else list(columns), copy=True)

    def where(self, row: int | np.integer) -> str:
        """Name a row as the user knows it, for a message.

        Parameters
        ----------
        row : int
            Its position, from 0.

        Returns
        -------
        str
            Its date or other label.

        Examples
        --------
        >>> data = ms.gather({"y": pd.Series([0.5, -1.2, 0.3], pd.date_range("2024-01-03", periods=3), name="DAX")})
        >>> data.where(1)
        '2024-01-04'
        """
        return row_name(self.index[int(row)])
