"""`load`: a saved fit again. Nothing in the file is run, imported or unpickled."""

import json
from collections.abc import Iterator
from dataclasses import replace
from math import isclose
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from mlesuite import models
from mlesuite.base.errors import DataError
from mlesuite.base.types import Array
from mlesuite.core.fit import Fit
from mlesuite.core.likelihood import Likelihood
from mlesuite.core.model import Model
from mlesuite.core.storage import ATTRIBUTES, FORMAT, GROUPS, VERSION, digest, with_closed_form
from mlesuite.core.stored_data import unpack_data
from mlesuite.estimate.problem import Solution

HDF5 = b"\x89HDF\r\n\x1a\n"
FOREIGN = "this is not a saved fit. `ms.load` opens the files that `fit.save` writes."
DAMAGED = "the file is truncated or damaged. Copy or save it again."
MOST_PACKED = 100
"""How many times its size on disk a file may hold. Ours are not compressed at all."""

LOGLIK_TOLERANCE = 1e-9
"""Relative, and for each row absolute. It is well above the rounding by which processors differ."""


def load(path: str | PathLike[str]) -> Fit:
    """Open a file written by `fit.save`. Draws saved with the fit are in its `posterior`.

    A model of your own must be defined or imported first, since the file holds only its name. It is
    refused if it no longer gives the saved log-likelihood at the saved estimates.
    """
    try:
        return _restore(_read(Path(path).expanduser()))
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DataError(f"{path}: the file cannot be opened ({error.strerror}).") from None
    except Exception as error:  # a damaged file can fail anywhere in three libraries
        raise DataError(f"{path}: {DAMAGED}") from error


def _read(path: Path) -> xr.DataTree:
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


def _restore(tree: xr.DataTree) -> Fit:
    model = _model(**json.loads(tree.attrs["model"]))
    if digest(tree) != tree.attrs["sha256"]:
        raise DataError(DAMAGED)
    source = _fit(model, tree, "source") if "source" in tree else None
    draws = tree.drop_nodes(GROUPS, errors="ignore")
    draws.attrs = {name: value for name, value in tree.attrs.items() if name not in ATTRIBUTES}
    return _fit(model, tree, "mle", source, draws if draws.children else None)


def _model(name: str, module: str, options: dict[str, Any]) -> Model:
    """One of ours by its name alone, or else the latest class of that name which the user has defined."""
    if module.startswith("mlesuite.") and name in models.__all__:  # type: ignore[attr-defined]
        kind = getattr(models, name)
    else:
        known = [k for k in _subclasses(Model) if k.__name__ == name and not k.__module__.startswith("mlesuite.")]
        if not known:
            remedy = "Upgrade mlesuite." if module.startswith("mlesuite.") else "Define or import that class first."
            raise DataError(f"the fit is of the model {name!r}, from {module!r}, which is not known here. {remedy}")
        kind = ([k for k in known if k.__module__ == module] or known)[-1]
    try:
        return kind(**{option: _hashable(value) for option, value in options.items()})
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} here does not take the saved options {options}: {error}") from None


def _subclasses(kind: type[Model]) -> Iterator[type[Model]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def _fit(
    model: Model, tree: xr.DataTree, name: str, source: Fit | None = None, draws: xr.DataTree | None = None
) -> Fit:
    saved = tree[name].to_dataset()
    details, labels = json.loads(saved.attrs["details"]), saved["parameter"].to_numpy().tolist()
    fixed = {label: value for label, value in zip(labels, _array(saved, "fixed")) if not np.isnan(value)}
    likelihood = Likelihood(model, unpack_data(tree[f"{name}_data"].to_dataset()), fixed, details["hold_back"])
    if labels != likelihood.labels and sorted(labels) == sorted(likelihood.labels):
        saved, labels = saved.sel(parameter=likelihood.labels), likelihood.labels
    if labels != likelihood.labels or (saved["reciprocal"].to_numpy() != likelihood.layout.endless).any():
        raise DataError(f"{model.title} has changed since it was saved with the parameters {', '.join(labels[:20])}.")

    solution = _solution(saved, details)
    if not type(model).__module__.startswith("mlesuite."):
        _require_same_likelihood(likelihood, solution)
    if source:
        solution = replace(source.solution, value=solution.value, path=())
    ends = zip(_array(saved, "start_coordinate"), _array(saved, "start_loglik").tolist(), details["start_status"])
    solutions = tuple(solution if i == details["chosen_start"] else Solution(*end) for i, end in enumerate(ends))
    fit = (model.fit_class or Fit)(likelihood, solution, solutions, details["cov_kind"], details["lags"], source, draws)
    fit = with_closed_form(fit) if details["closed_form"] and not source else fit
    # As saved, however a later release would compute them.
    vars(fit).update(errors=_array(saved, "se"), nobs=saved.attrs["nobs"].item(), message=saved.attrs["message"])
    return fit


def _require_same_likelihood(likelihood: Likelihood, saved: Solution) -> None:
    found = likelihood.problem.at(saved.x).value
    if not isclose(found, saved.value, rel_tol=LOGLIK_TOLERANCE, abs_tol=LOGLIK_TOLERANCE * len(likelihood.data)):
        raise DataError(
            f"{likelihood.model.title} has changed since it was saved: its log-likelihood at the saved estimates was "
            f"{saved.value:.12g}, and is now {found:.12g}. Define the class as it was, or fit again."
        )


def _solution(saved: xr.Dataset, details: dict[str, Any]) -> Solution:
    return Solution(
        _array(saved, "coordinate"),
        float(saved.attrs["loglik"]),
        saved.attrs["status"],
        active=tuple(np.flatnonzero(saved["on_bound"].to_numpy()).tolist()),
        culprits=tuple(np.flatnonzero(saved["blamed"].to_numpy()).tolist()),
        kink=details["kink"],
        reason=details["reason"],
        path=tuple(_array(saved, "path")),
        **{name: _array(saved, name) for name in ("frame", "root", "flat") if name in saved},
    )


def _array(saved: xr.Dataset, name: str) -> Array:
    return np.array(saved[name], float, order="C")
