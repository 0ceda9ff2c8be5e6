"""Many `Data` as one netCDF group, and back. The labels of their rows are held once, however many share them."""

import json
from collections.abc import Sequence
from itertools import islice

import numpy as np
import pandas as pd
import xarray as xr

from mlesuite.base.data import Data
from mlesuite.saving.ragged import pack_ragged, unpack_ragged
from mlesuite.saving.stored_data import Described, pack_index, plain_label, unpack_index


def pack_samples(samples: Sequence[Data | str]) -> xr.Dataset:
    """Text stands for a sample that was refused."""
    held = [sample for sample in samples if isinstance(sample, Data)]
    group = xr.Dataset(pack_ragged("array", [array for data in held for array in data.arrays.values()]))
    layout = {
        "samples": [sample if isinstance(sample, str) else _layout(sample) for sample in samples],
        "index": _pack_indexes([data.index for data in held], group, "row"),
        "headers": _pack_indexes([d.given_headers for d in held if d.given_headers is not None], group, "header"),
    }
    return group.assign_attrs(layout=json.dumps(layout, default=plain_label))


def unpack_samples(group: xr.Dataset) -> list[Data | str]:
    layout, arrays = json.loads(group.attrs["layout"]), iter(unpack_ragged("array", group))
    indexes = iter(_unpack_indexes(layout["index"], group, "row"))
    headers = iter(_unpack_indexes(layout["headers"], group, "header"))

    def sample(described: Described) -> Data:
        return Data(
            dict(zip(described["arrays"], islice(arrays, len(described["arrays"])), strict=True)),
            {name: tuple(names) for name, names in described["columns"].items()},
            next(indexes),
            tuple(described["notes"]),
            next(headers) if described["has_headers"] else None,
        )

    return [described if isinstance(described, str) else sample(described) for described in layout["samples"]]


def _layout(data: Data) -> Described:
    has_headers = data.given_headers is not None
    return {"arrays": list(data.arrays), "columns": data.columns, "notes": data.notes, "has_headers": has_headers}


def _pack_indexes(indexes: list[pd.Index], group: xr.Dataset, dim: str) -> list[Described] | None:
    """The labels of all the indexes, and each as the first and last positions of its unbroken runs in those."""
    if not indexes:
        return None
    labels = max(indexes, key=len)
    if others := [index for index in indexes if not index.equals(labels)]:
        distinct = labels.append(others).unique().set_names(labels.names)
        in_order = all(index.is_monotonic_increasing for index in indexes)
        distinct = distinct.sort_values() if in_order else distinct
        labels = labels if labels.equals(distinct) else distinct  # which keeps a frequency
    runs = []
    for index in indexes:
        positions = np.arange(len(index)) if index.equals(labels) else labels.get_indexer(index)
        breaks = np.flatnonzero(np.diff(positions) != 1)
        runs.append(np.column_stack([positions[np.r_[0, breaks + 1]], positions[np.r_[breaks, -1]]]))
    group.update(pack_ragged(f"{dim}_runs", runs, int))
    return pack_index(labels, group, dim)


def _unpack_indexes(described: list[Described] | None, group: xr.Dataset, dim: str) -> list[pd.Index]:
    if described is None:
        return []
    labels, indexes = unpack_index(described, group), []
    for runs in unpack_ragged(f"{dim}_runs", group):
        first, lengths = runs[:, 0], runs[:, 1] - runs[:, 0] + 1
        if len(runs) == 1:
            indexes.append(labels[first[0] : first[0] + lengths[0]])
        else:
            indexes.append(labels[np.arange(lengths.sum()) + np.repeat(first - lengths.cumsum() + lengths, lengths)])
    return indexes
