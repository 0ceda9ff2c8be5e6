"""What is public. The site's reference lists these names, and the tests check their docstrings."""

from functools import cached_property
from inspect import getattr_static, isclass, isfunction

import mlesuite as ms
from mlesuite.results.fit import FOR_AUTHORS

FOR_WRITING_MODELS = "Model", "parameter", "process", "gather", "require", "check_model", "Data", "Outputs", "Diagnosis"
HOOKS = "prepare", "check", "check_units", "coords", "graph", "equations", "priors", "independent_rows", "start"
HOOKS += "other_starts", "em_step", "covariance", "diagnose", "may_have_local_optima", "most_starts", "draw"


def sections():
    """By the title of a section of the reference, its classes and functions under their full names."""
    exported = {f"mlesuite.{name}": getattr(ms, name) for name in ms.__all__ if name != "models"}
    models = {f"mlesuite.models.{name}": getattr(ms.models, name) for name in ms.models.__all__}
    for_authors = {f"mlesuite.{name}": exported.pop(f"mlesuite.{name}") for name in FOR_WRITING_MODELS}
    errors = {name: it for name, it in exported.items() if isclass(it) and issubclass(it, Exception)}
    fits = sorted({model.fit_class for model in models.values()} - {ms.Fit}, key=lambda fit: fit.__name__)
    return {
        "Functions": {name: it for name, it in exported.items() if not isclass(it)},
        "Classes": {name: it for name, it in exported.items() if isclass(it) and name not in errors},
        "Models": models,
        "What each model's fit adds": {full_name(fit): fit for fit in fits},
        "Writing a model": for_authors,
        "Errors and warnings": errors,
    }


def full_name(kind):
    return "mlesuite.Fit" if kind is ms.Fit else f"{kind.__module__}.{kind.__name__}"


def members(kind):
    """The methods and properties that users call. Those of the standard library's base classes are left out."""
    if issubclass(kind, ms.Model):
        return [name for name in dir(ms.Model()) if name[0] != "_"]
    ours = {name for base in kind.__mro__ if base.__module__.startswith("mlesuite") for name in vars(base)}
    names = sorted(name for name in ours - (FOR_AUTHORS if issubclass(kind, ms.Fit) else set()) if name[0] != "_")
    return [name for name in names if isfunction(getattr(kind, name)) or is_property(kind, name)]


def hooks(kind):
    """Those that the author of a subclass writes."""
    return list(HOOKS) if kind is ms.Model else sorted(getattr(kind, "__abstractmethods__", ()))


def is_property(kind, name):
    return isinstance(getattr_static(kind, name), property | cached_property)
