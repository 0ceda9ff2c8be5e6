"""Many `Solution`s as one netCDF group, and back."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import xarray as xr

from mlesuite.optimize.problem import Solution
from mlesuite.saving.ragged import pack_ragged, unpack_ragged

NUMBERS = {"value": float, "misspecification": float, "lowest_term": float, "kink": bool}
ARRAYS = ("x", "inverse_hessian_root", "cov_root", "flat", "sandwich_root")
POSITIONS = ("active", "culprits")
TEXTS = ("status", "reason")


def pack_solutions(solutions: Sequence[Solution]) -> xr.Dataset:
    """Every field but `closed_form`, which the model can make again. The solutions may differ in size.

    The stages of them all follow them.
    """
    solutions = [*solutions, *(stage for solution in solutions for stage in solution.stages)]

    def each(field: str) -> list:
        return [getattr(solution, field) for solution in solutions]

    variables = {field: xr.Variable("solution", np.array(each(field), dtype)) for field, dtype in NUMBERS.items()}
    variables["stage_count"] = xr.Variable("solution", np.array(list(map(len, each("stages"))), int))
    for field in *ARRAYS, "path", *POSITIONS:
        variables |= pack_ragged(field, each(field), int if field in POSITIONS else float)
    return xr.Dataset(variables, attrs={field: json.dumps(each(field)) for field in TEXTS})


def unpack_solutions(group: xr.Dataset | xr.DataTree) -> list[Solution]:
    """The solutions that `pack_solutions` was given, to the last digit."""
    group = group.to_dataset() if isinstance(group, xr.DataTree) else group
    columns = {field: group[field].to_numpy().tolist() for field in NUMBERS}
    columns |= {field: json.loads(group.attrs[field]) for field in TEXTS}
    columns |= {field: unpack_ragged(field, group) for field in ARRAYS}
    columns |= {field: [tuple(row.tolist()) for row in unpack_ragged(field, group)] for field in POSITIONS}
    columns["path"] = [tuple(points) for points in unpack_ragged("path", group)]
    solutions = [Solution(**dict(zip(columns, values))) for values in zip(*columns.values(), strict=True)]
    counts = group["stage_count"].to_numpy().tolist()
    whole = len(solutions) - sum(counts)
    stages = iter(solutions[whole:])
    return [replace(each, stages=tuple(islice(stages, count))) for each, count in zip(solutions[:whole], counts)]
