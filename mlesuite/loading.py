"""`load`: a saved fit or batch again. Nothing in the file is run, imported or unpickled."""

import json
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from xarray import DataTree

from mlesuite import models
from mlesuite.base.errors import DataError
from mlesuite.base.options import without_limits
from mlesuite.batch import stored
from mlesuite.batch.batch import Batch
from mlesuite.optimize.search import best_of
from mlesuite.results.fit import Fit
from mlesuite.results.model import Model
from mlesuite.saving.read import DAMAGED, read, require_intact, require_same_labels, require_same_likelihood, restore


def load(path: str | PathLike[str]) -> Fit | Batch:
    """Open a file that `Fit.save` or `Batch.save` wrote, in this release or an earlier one.

    No code in the file is run. A model of your own must be defined or imported first, since the file holds only its
    name and options.

    Parameters
    ----------
    path : str or path-like
        The netCDF file.

    Returns
    -------
    Fit or Batch
        What was saved, with no new search. Any draws that were saved with a fit are in its `posterior`.

    Raises
    ------
    DataError
        If the file is missing, damaged, foreign or newer than this release, or if a model of your own no longer gives
        the saved log-likelihood at the saved estimates.

    Examples
    --------
    >>> fit = ms.models.Normal().fit([0.5, -1.2, 0.3, 2.1, -0.4, 0.9, -0.7, 1.3])
    >>> fit.save("fit.nc")
    >>> ms.load("fit.nc").params.round(3).to_dict()
    {'mu': 0.35, 'sigma': 1.022}
    """
    try:
        tree = read(Path(path).expanduser())
        model = _model(**json.loads(tree.attrs["model"]))
        require_intact(tree)
        return _batch(model, tree) if "batch" in tree else restore(model.fit_class, model, tree)
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DataError(f"{path}: the file cannot be opened ({error.strerror}).") from None
    except Exception as error:  # a damaged file can fail anywhere in three libraries
        raise DataError(f"{path}: {DAMAGED}") from error


def _batch(model: Model, tree: DataTree) -> Batch:
    """One fit shows whether the model has changed."""
    batch = Batch(**stored.unpack(model, tree))
    if found := next(((row, batch.samples[i]) for i, row in enumerate(batch.rows) if not row.failed), None):
        row, likelihood = found[0], batch.recipe.fitted_likelihood(*found)  # type: ignore[arg-type]
        require_same_labels(likelihood, list(row.labels))
        require_same_likelihood(likelihood, best_of(row.solutions))
    return batch


def _model(name: str, module: str, options: dict[str, object]) -> Model:
    """One of ours by its name alone, or else the latest class of that name which the user has defined."""
    if module.startswith("mlesuite.") and name in models.__all__:  # type: ignore[attr-defined]
        kind = getattr(models, name)
    else:
        known = [k for k in _subclasses(Model) if k.__name__ == name and not k.__module__.startswith("mlesuite.")]
        if not known:
            remedy = "Upgrade mlesuite." if module.startswith("mlesuite.") else "Define or import that class first."
            raise DataError(f"the fit is of the model {name!r}, from {module!r}, which is not known here. {remedy}")
        # Unpickling a class that a notebook defined leaves an empty twin of it behind.
        known = [k for k in known if any(not member.startswith("_") for member in vars(k))] or known
        kind = ([k for k in known if k.__module__ == module] or known)[-1]
    values = {option: _option(value) for option, value in options.items()}
    try:
        with without_limits():  # a release without them may have saved the fit
            return kind(**values)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} here does not take the saved options {options}: {error}") from None


def _subclasses(kind: type[Model]) -> Iterator[type[Model]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _option(value: object) -> object:
    """JSON's lists are tuples, and its objects are models."""
    if isinstance(value, dict):
        return _model(**value)
    return tuple(map(_option, value)) if isinstance(value, list) else value
