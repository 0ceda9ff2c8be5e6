"""`Data` as a netCDF group, and back. Numbers go in arrays, and text in JSON, which can hold any."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mlesuite.base.data import Data

type Described = dict[str, Any]


def pack_data(data: Data) -> xr.Dataset:
    group = xr.Dataset()
    for name, array in data.arrays.items():
        group[name] = ("row", *(f"{name}_axis_{i}" for i in range(1, array.ndim))), array
    headers = data.given_headers
    layout = {
        "arrays": list(data.arrays),
        "columns": data.columns,
        "notes": data.notes,
        "index": pack_index(data.index, group, "row"),
        "headers": None if headers is None else pack_index(headers, group, "header"),
    } | ({"nodes": data.nodes} if data.nodes > 1 else {})
    return group.assign_attrs(layout=json.dumps(layout, default=plain_label))


def unpack_data(group: xr.Dataset) -> Data:
    layout = json.loads(group.attrs["layout"])
    arrays = {name: np.array(group[name].transpose("row", ...), order="C") for name in layout["arrays"]}
    index = unpack_index(layout["index"], group)
    if len(index) != group.sizes["row"]:
        raise ValueError("the index does not match the rows")
    columns = {name: tuple(names) for name, names in layout["columns"].items()}
    headers = layout["headers"] and unpack_index(layout["headers"], group)
    return Data(arrays, columns, index, tuple(layout["notes"]), headers, nodes=layout.get("nodes", 1))


def pack_index(index: pd.Index, group: xr.Dataset, dim: str) -> list[Described]:
    """A description of each level. Its numbers, if it has any, are added to the group."""
    levels = []
    for i in range(index.nlevels):
        level = index.get_level_values(i)
        level = level.astype(level.categories.dtype) if isinstance(level, pd.CategoricalIndex) else level
        described: Described = {"name": level.name, "variable": f"{dim}_label_{i}", "dtype": str(level.dtype)}
        if isinstance(level, pd.RangeIndex):
            described = {"name": level.name, "range": [level.start, level.stop, level.step]}
        elif isinstance(level, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex):
            group[described["variable"]] = dim, level.asi8
            if not isinstance(level, pd.PeriodIndex):
                dtype = f"{level.dtype.kind}8[{level.unit}]"
                described |= {"dtype": dtype, "freq": level.freqstr, "zone": _zone(level)}
        elif isinstance(level.dtype, np.dtype) and level.dtype.kind in "iuf":
            group[described["variable"]] = dim, level.to_numpy()
        else:
            described = {"name": level.name, "labels": level.tolist()}
        levels.append(described)
    return levels


def _zone(index: pd.Index) -> str | None:
    """A time zone by its name, or UTC for one that has none."""
    zone = getattr(index, "tz", None)
    with suppress(KeyError, ValueError, TypeError):
        return zone and str(pd.DatetimeTZDtype(tz=str(zone)).tz)
    return "UTC"


def plain_label(label: object) -> object:
    return label.item() if isinstance(label, np.number | np.bool_) else str(label)


def unpack_index(described: list[Described], group: xr.Dataset) -> pd.Index:
    levels = [_unpack_level(level, group) for level in described]
    names = [tuple(level["name"]) if isinstance(level["name"], list) else level["name"] for level in described]
    return levels[0].set_names(names) if len(levels) == 1 else pd.MultiIndex.from_arrays(levels, names=names)


def _unpack_level(level: Described, group: xr.Dataset) -> pd.Index:
    if "range" in level:
        return pd.RangeIndex(*level["range"])
    if "labels" in level:
        return pd.Index(level["labels"])
    numbers = group[level["variable"]].to_numpy()
    if level["dtype"].startswith("period"):
        return pd.PeriodIndex.from_ordinals(numbers, freq=pd.PeriodDtype(level["dtype"]).freq)
    index = pd.Index(numbers.astype(level["dtype"]))
    if level.get("zone"):
        index = index.tz_localize("UTC").tz_convert(level["zone"])
    if level.get("freq"):
        with suppress(ValueError):  # a custom calendar's name does not say what its holidays are
            index.freq = level["freq"]
    return index
