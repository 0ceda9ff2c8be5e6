"""Many arrays of differing shapes as two variables. A variable or a group for each would take HDF5 minutes."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

ABSENT = -1
"""The length of an axis that an array lacks."""


def pack_ragged(name: str, arrays: Sequence[ArrayLike | None], dtype: type = float) -> dict[str, xr.Variable]:
    """`name` holds the arrays end to end, each in row order, and `name_shape` their shapes. None has no axis."""
    given: dict[int, NDArray] = {
        i: np.atleast_1d(np.asarray(array, dtype)) for i, array in enumerate(arrays) if array is not None
    }
    shapes = np.full((len(arrays), max((array.ndim for array in given.values()), default=1)), ABSENT)
    for i, array in given.items():
        shapes[i, : array.ndim] = array.shape
    cells = np.concatenate([np.zeros(0, dtype), *(array.ravel() for array in given.values())])
    return {
        name: xr.Variable(f"{name}_cell", cells),
        f"{name}_shape": xr.Variable((f"{name}_item", f"{name}_axis"), shapes),
    }


def unpack_ragged(name: str, group: xr.Dataset) -> list[NDArray]:
    """The arrays that `pack_ragged` was given, with None where it was."""
    shapes = group[f"{name}_shape"].to_numpy()
    sizes = abs(shapes).prod(axis=1) * (shapes[:, 0] != ABSENT)
    parts = np.split(group[name].to_numpy(), sizes.cumsum())
    return [
        None if shape[0] == ABSENT else part.reshape([length for length in shape if length != ABSENT]).copy()  # type: ignore[misc]
        for part, shape in zip(parts, shapes.tolist())
    ]
