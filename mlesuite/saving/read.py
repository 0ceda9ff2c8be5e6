"""Reading a saved fit."""

import json
from dataclasses import replace
from math import isclose
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from mlesuite.base.errors import DataError
from mlesuite.base.types import Array, Mask
from mlesuite.inference.estimates import Estimates
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.specification import Specification
from mlesuite.optimize.problem import Solution
from mlesuite.saving.solutions import unpack_solutions
from mlesuite.saving.stored_data import unpack_data
from mlesuite.saving.stored_model import models_in
from mlesuite.saving.write import ATTRIBUTES, FORMAT, GROUPS, MATRICES, VERSION, digest, with_closed_form

HDF5 = b"\x89HDF\r\n\x1a\n"
FOREIGN = "this is not a saved fit. `ms.load` opens the files that `fit.save` writes."
DAMAGED = "the file is truncated or damaged. Copy or save it again."
MOST_PACKED = 100
"""How many times its size on disk a file may hold. Ours are not compressed at all."""

LOGLIK_TOLERANCE = 1e-9
"""Relative, and for each row absolute. It is well above the rounding by which processors differ."""


ACCURATE_NU = 1e5
"""Beyond this, PyMC's density of a t has lost digits, and so has a log-likelihood that was saved with it."""


def read(path: Path) -> xr.DataTree:
    with path.open("rb") as file:
        if file.read(len(HDF5)) != HDF5:
            raise DataError(FOREIGN)
    with xr.open_datatree(path, engine="h5netcdf", phony_dims="access", decode_timedelta=False) as tree:
        if tree.attrs.get("format") != FORMAT:
            raise DataError(FOREIGN)
        if (found := tree.attrs["format_version"]) > VERSION:
            raise DataError(
                f"the file has format {found}, from a newer mlesuite ({tree.attrs.get('mlesuite_version')}), "
                f"and this one reads up to format {VERSION}. Upgrade mlesuite."
            )
        if tree.nbytes > MOST_PACKED * path.stat().st_size:
            raise DataError(f"the file claims to hold {tree.nbytes:,} bytes, far more than its size. It is damaged.")
        return tree.load()


def require_intact(tree: xr.DataTree) -> None:
    if digest(tree) != tree.attrs["sha256"]:
        raise DataError(DAMAGED)


def restore[F: Estimates](kind: type[F], model: Specification, tree: xr.DataTree) -> F:
    """The fit in a file that has been read, given the model that it names."""
    source = _fit(kind, model, tree, "source") if "source" in tree else None
    draws = tree.drop_nodes(GROUPS, errors="ignore")
    draws.attrs = {name: value for name, value in tree.attrs.items() if name not in ATTRIBUTES}
    return _fit(kind, model, tree, "mle", source, draws if draws.children else None)


def _fit[F: Estimates](
    kind: type[F],
    model: Specification,
    tree: xr.DataTree,
    name: str,
    source: F | None = None,
    draws: xr.DataTree | None = None,
) -> F:
    saved = tree[name].to_dataset()
    details, labels = json.loads(saved.attrs["details"]), saved["parameter"].to_numpy().tolist()
    fixed = {label: value for label, value in zip(labels, _array(saved, "fixed")) if not np.isnan(value)}
    fixed |= details.get("fixed_derived", {})
    likelihood = Likelihood(model, unpack_data(tree[f"{name}_data"].to_dataset()), fixed, details["hold_back"])
    if labels != likelihood.labels and sorted(labels) == sorted(likelihood.labels):
        saved, labels = saved.sel(parameter=likelihood.labels), likelihood.labels
    require_same_labels(likelihood, labels)

    saved = _in_coordinates(saved, likelihood.layout.reciprocal)
    solution = _solution(saved, details)
    if "mle_stages" in tree:
        solution = replace(solution, stages=tuple(unpack_solutions(tree["mle_stages"])))
    require_same_likelihood(likelihood, solution)
    if source:
        solution = replace(source.solution, value=solution.value, path=())
    ends = zip(_array(saved, "start_coordinate"), _array(saved, "start_loglik").tolist(), details["start_status"])
    solutions = tuple(solution if i == details["chosen_start"] else Solution(*end) for i, end in enumerate(ends))
    fit = kind(likelihood, solution, solutions, details["cov_kind"], details["lags"], source, draws)
    fit = replace(fit, reading=saved.attrs.get("reading", ""))
    fit = with_closed_form(fit) if details["closed_form"] and not source else fit
    # As saved, however a later release would compute them.
    vars(fit).update(errors=_array(saved, "se"), nobs=saved.attrs["nobs"].item(), message=saved.attrs["message"])
    return fit


@np.errstate(all="ignore")
def _in_coordinates(saved: xr.Dataset, reciprocal: Mask) -> xr.Dataset:
    """The results, with each parameter held as itself or as its reciprocal as the model now holds it."""
    kept, x = saved["reciprocal"] == reciprocal, saved["coordinate"]
    points = {name: saved[name].where(kept, 1 / saved[name]) for name in ("coordinate", "path", "start_coordinate")}
    moves = {name: saved[name].where(kept, -saved[name] / x**2) for name in MATRICES if name in saved}
    return saved.assign(points | moves | {"on_bound": saved["on_bound"].where(kept, saved["on_bound"].roll(side=1))})


def require_same_labels(likelihood: Likelihood, saved: list[str]) -> None:
    if saved != likelihood.labels:
        title, labels = likelihood.model.title, ", ".join(saved[:20])
        raise DataError(f"{title} has changed since it was saved with the parameters {labels}.")


def require_same_likelihood(likelihood: Likelihood, saved: Solution) -> None:
    """Refuse a user's class that has changed its meaning. The file of a built-in model always opens."""
    is_ours = all(type(part).__module__.startswith("mlesuite.") for part in models_in(likelihood.model))
    if is_ours or (saved.x[likelihood.layout.reciprocal] < 1 / ACCURATE_NU).any():
        return
    found = likelihood.problem.at(saved.x).value
    if not isclose(found, saved.value, rel_tol=LOGLIK_TOLERANCE, abs_tol=LOGLIK_TOLERANCE * len(likelihood.data)):
        raise DataError(
            f"{likelihood.model.title} has changed since it was saved: its log-likelihood at the saved estimates was "
            f"{saved.value:.12g}, and is now {found:.12g}. Define the class as it was, or fit again."
        )


def _solution(saved: xr.Dataset, details: dict[str, Any]) -> Solution:
    matrices = {name: _array(saved, name) for name in MATRICES if name in saved}
    return Solution(
        _array(saved, "coordinate"),
        float(saved.attrs["loglik"]),
        saved.attrs["status"],
        active=tuple(np.flatnonzero(saved["on_bound"].to_numpy()).tolist()),
        culprits=tuple(np.flatnonzero(saved["blamed"].to_numpy()).tolist()),
        kink=details["kink"],
        reason=details["reason"],
        path=tuple(_array(saved, "path")),
        inverse_hessian_root=matrices.get("frame"),
        cov_root=matrices.get("root"),
        flat=matrices.get("flat"),
    )


def _array(saved: xr.Dataset, name: str) -> Array:
    return np.array(saved[name], float, order="C")
