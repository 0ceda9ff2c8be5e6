"""The parts of a batch as netCDF groups, and back. `docs/saving.md` sets out the format."""

import json
from collections.abc import Sequence
from dataclasses import fields
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr

from mlesuite.base.data import Data
from mlesuite.batch.members import Members
from mlesuite.batch.recipe import Recipe, Row
from mlesuite.batch.samples import Windows
from mlesuite.results.model import Model
from mlesuite.saving.ragged import pack_ragged, unpack_ragged
from mlesuite.saving.solutions import pack_solutions, unpack_solutions
from mlesuite.saving.stored_data import pack_index, unpack_index
from mlesuite.saving.stored_samples import pack_samples, unpack_samples
from mlesuite.saving.write import NO_PRIORS

NUMBERS = {"loglik": float, "closed_form": bool, "dominated": bool, "fitted_rows": int}
VECTORS, TEXTS = ("estimates", "se"), ("status", "message")


def pack(batch: Members) -> xr.DataTree:
    recipe, samples, rows = batch.recipe, batch.samples, batch.rows
    if recipe.priors is not None:
        raise ValueError(NO_PRIORS)
    results = _pack_rows(rows)
    details: dict[str, object] = {
        "recipe": {f.name: getattr(recipe, f.name) for f in fields(recipe) if f.name not in ("model", "priors")},
        "options": {"by": batch.by, "warm": batch.warm, "reading": batch.reading},
        "index": pack_index(batch.index, results, "fit"),
        "windows": None,
    }
    if isinstance(samples, Windows):
        details["windows"] = [samples.ends.start, samples.ends.stop, samples.ends.step, samples.length]
        samples = [samples.data]
    groups = {
        "batch": results.assign_attrs(details=json.dumps(details, default=_plain)),
        "batch_solutions": pack_solutions([solution for row in rows for solution in row.solutions]),
        "batch_data": pack_samples(samples),
    }
    if any(row.refined for row in rows):
        groups["batch_refined"] = pack_samples([row.refined or "" for row in rows])
    return xr.DataTree.from_dict(groups)


def unpack(model: Model, tree: xr.DataTree) -> dict[str, Any]:
    """The fields of the `Batch` in a file that has been read."""
    results = tree["batch"].to_dataset()
    details, samples = json.loads(results.attrs["details"]), unpack_samples(tree["batch_data"].to_dataset())
    parts = {"recipe": Recipe(model, **details["recipe"]), "index": unpack_index(details["index"], results)}
    parts |= {"samples": samples, "rows": _unpack_rows(tree)}
    if details["windows"] and isinstance(samples[0], Data):
        *ends, length = details["windows"]
        parts["samples"] = Windows(samples[0], range(*ends), length)
    return parts | details["options"]


def _pack_rows(rows: Sequence[Row]) -> xr.Dataset:
    def each(field: str) -> list:
        return [getattr(row, field) for row in rows]

    numbers = {labels: i for i, labels in enumerate(dict.fromkeys(map(tuple, each("labels"))))}
    variables = {field: xr.Variable("fit", np.array(each(field), dtype)) for field, dtype in NUMBERS.items()}
    variables["label_set"] = xr.Variable("fit", [numbers[tuple(row.labels)] for row in rows])
    variables["starts"] = xr.Variable("fit", [len(row.solutions) for row in rows])
    for field in VECTORS:
        variables |= pack_ragged(field, each(field))
    texts = {field: each(field) for field in TEXTS} | {"labels": list(numbers)}
    return xr.Dataset(variables, attrs={field: json.dumps(values) for field, values in texts.items()})


def _unpack_rows(tree: xr.DataTree) -> list[Row]:
    group, solutions = tree["batch"].to_dataset(), iter(unpack_solutions(tree["batch_solutions"]))
    label_sets = json.loads(group.attrs["labels"])
    columns = {field: group[field].to_numpy().tolist() for field in NUMBERS}
    columns |= {field: unpack_ragged(field, group) for field in VECTORS}
    columns |= {field: json.loads(group.attrs[field]) for field in TEXTS}
    columns["labels"] = [label_sets[i] for i in group["label_set"].to_numpy()]
    columns["solutions"] = [list(islice(solutions, count)) for count in group["starts"].to_numpy()]
    if "batch_refined" in tree:
        columns["refined"] = [data or None for data in unpack_samples(tree["batch_refined"].to_dataset())]
    return [Row(**dict(zip(columns, values))) for values in zip(*columns.values(), strict=True)]


def _plain(value: object) -> object:
    """`fixed` and `start` may be Series, or hold arrays."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return dict(value.items()) if hasattr(value, "items") else str(value)
