"""Writing a fit."""

import json
import os
from dataclasses import replace
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import h5netcdf
import numpy as np
import xarray as xr

from mlesuite.base.writing import FileKind, require_target, writing
from mlesuite.bayes.draws import natural_draws
from mlesuite.inference.estimates import Estimates
from mlesuite.model.specification import Specification
from mlesuite.saving.solutions import pack_solutions
from mlesuite.saving.stored_data import pack_data
from mlesuite.saving.stored_model import describe, models_in

FORMAT, VERSION = "mlesuite fit", 2
ATTRIBUTES = ("format", "format_version", "mlesuite_version", "model", "sha256")
FORMAT_1_GROUPS = ("mle", "mle_data", "source", "source_data")
GROUPS = (*FORMAT_1_GROUPS, "mle_stages", "batch", "batch_solutions", "batch_data", "batch_refined")
"""The checksum covers these. Every other group and attribute is the posterior's."""

MATRICES = {"root": "cov_root", "frame": "inverse_hessian_root", "flat": "flat"}
"""The file's name for each matrix of a `Solution`."""


NO_PRIORS = (
    "A posterior mode cannot be saved: loading runs no code, so a file cannot hold priors. Save the fit "
    "without `priors=` with the draws of `fit.sample(priors=...)`, or pickle this one."
)


def _is_saved_fit(path: Path) -> bool:
    try:
        with path.open("rb") as file, h5netcdf.File(file, "r", phony_dims="access") as netcdf:
            return netcdf.attrs.get("format") == FORMAT
    except Exception:  # a foreign or damaged file can fail anywhere in HDF5
        return False


SAVED_FIT = FileKind("a saved fit", _is_saved_fit)


def write(fit: Estimates, path: str | os.PathLike, posterior: xr.DataTree | None, overwrite: bool) -> None:
    if fit.likelihood.priors:
        raise ValueError(NO_PRIORS)
    describe(fit.model)  # refuses a model that is code, before any work
    posterior = fit.posterior if posterior is None else posterior
    if posterior is not None:
        if not isinstance(posterior, xr.DataTree) or "posterior" not in posterior:
            raise TypeError(f"`posterior` must be what `fit.sample()` gave, not a {type(posterior).__name__}.")
        natural_draws(fit, posterior)  # refuses the draws of another model or of other data
    tree = xr.DataTree() if posterior is None else posterior.drop_nodes(GROUPS, errors="ignore")
    for name, estimates in ("mle", fit), ("source", fit.source):
        if estimates is not None:
            tree[name], tree[f"{name}_data"] = _results(estimates), pack_data(estimates.data)
    if fit.solution.stages:
        tree["mle_stages"] = pack_solutions(fit.solution.stages)
    write_groups(tree, fit.model, path, overwrite)


def write_groups(tree: xr.DataTree, model: Specification, path: str | os.PathLike, overwrite: bool) -> None:
    """Write the groups of a fit or of a batch, under the header and the checksum. An equal file is left as it is."""
    header = FORMAT, _version_needed(tree, model), version("mlesuite"), describe(model)
    tree.attrs = tree.attrs | dict(zip(ATTRIBUTES, header))
    tree.attrs["sha256"] = digest(tree)
    target, content = Path(path).expanduser(), _netcdf(tree)
    require_target(target, SAVED_FIT, overwrite)
    if not (target.exists() and target.stat().st_size == len(content) and target.read_bytes() == content):
        with writing(target, SAVED_FIT, overwrite) as draft:
            draft.write_bytes(content)


def _version_needed(tree: xr.DataTree, model: Specification) -> int:
    """The oldest format that holds all of this, so that older releases open whatever they can read rightly."""
    has_later_groups = any(name in tree for name in GROUPS if name not in FORMAT_1_GROUPS)
    return 2 if has_later_groups or len(list(models_in(model))) > 1 else 1


def digest(tree: xr.DataTree) -> str:
    """A checksum of the model, the results and the data. HDF5's own would not cover their text."""
    total = sha256(tree.attrs["model"].encode())
    for group in (tree[name].to_dataset() for name in GROUPS if name in tree):
        for _, value in sorted(group.attrs.items()) + sorted(group.variables.items()):
            array = np.asarray(value)
            if array.dtype.kind in "OUT":
                total.update(json.dumps(array.tolist()).encode())
            else:
                total.update(np.nan_to_num(array).astype("<f8" if array.dtype.kind == "f" else "<i8").tobytes())
    return total.hexdigest()


def _results(fit: Estimates) -> xr.Dataset:
    """Everything is by label. Users' text goes in values, never in the names of variables."""
    likelihood, solution, size = fit.likelihood, fit.solution, len(fit.solution.x)
    variables = {
        "estimate": ("parameter", fit.values),
        "se": ("parameter", fit.errors),
        "fixed": ("parameter", likelihood.read(likelihood.fixed_parameters)),
        "reciprocal": ("parameter", likelihood.layout.reciprocal),
        "coordinate": ("parameter", solution.x),
        "on_bound": (("side", "parameter"), np.isin(np.arange(2 * size), solution.active).reshape(2, size)),
        "blamed": ("parameter", np.isin(np.arange(size), solution.culprits)),
        "path": (("iteration", "parameter"), np.reshape(solution.path, (-1, size))),
        "start_coordinate": (("start", "parameter"), np.reshape([s.x for s in fit.solutions], (-1, size))),
        "start_loglik": ("start", np.array([s.value for s in fit.solutions], float)),
    }
    for name, field in MATRICES.items():
        if (matrix := getattr(solution, field)) is not None:
            variables[name] = ("parameter", f"{name}_column"), matrix
    details = {
        "hold_back": likelihood.hold_back,
        "fixed_derived": likelihood.fixed_derived,
        "cov_kind": fit.cov_kind,
        "lags": fit.lags,
        "kink": solution.kink,
        "reason": solution.reason,
        "closed_form": solution.closed_form is not None,
        "start_status": [s.status for s in fit.solutions],
        "chosen_start": next((i for i, s in enumerate(fit.solutions) if s is solution), None),
    }
    facts = {"loglik": fit.loglik, "nobs": fit.nobs, "status": fit.status, "message": fit.message}
    attributes = facts | {"details": json.dumps(details, default=np.generic.item)}
    attributes |= {"reading": fit.reading} if fit.reading else {}
    return xr.Dataset(variables, {"parameter": likelihood.labels}, attributes)


def _netcdf(tree: xr.DataTree) -> bytes:
    """The file's bytes, made in memory: HDF5 crashes the process when one of its own writes fails."""
    checksums = {
        node.path: {name: {"fletcher32": True} for name, v in node.data_vars.items() if v.dtype == float and v.size > 1}
        for node in tree.subtree
        if node.name not in GROUPS
    }
    return bytes(tree.to_netcdf(engine="h5netcdf", encoding=checksums))


def with_closed_form[F: Estimates](fit: F) -> F:
    """The fit with the model's own covariance, which is never kept, since it can be made again."""
    solution, held = fit.solution, ~fit.likelihood.free
    held[np.array(solution.active, int) % len(held)] = True
    closed_form = fit.likelihood.problem.closed_form
    whole = replace(solution, closed_form=closed_form(solution.x, held) if closed_form else None)
    return replace(fit, solution=whole, solutions=tuple(whole if s is solution else s for s in fit.solutions))
