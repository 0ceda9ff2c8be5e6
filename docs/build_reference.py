"""Write docs/reference.md from the docstrings: `./run python docs/build_reference.py`."""

import inspect
from functools import cached_property
from pathlib import Path

import mlesuite as ms
from mlesuite.model.specification import Specification

# What model authors build on, and users do not call.
INTERNAL = {
    *vars(Specification),
    "blank",
    "example",
    "by_row",
    "output",
    "delta",
    "tables",
    "remarks",
    "disagreement",
    "warn",
}
INTERNAL |= {"values", "errors", "robust_errors", "root", "cov_root_of", "require_maximum", "point", "data", "model"}


def call(name, function):
    """A signature without its annotations."""
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return f"{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}"


def paragraphs(thing):
    return [" ".join(part.split()) for part in (inspect.getdoc(thing) or "").split("\n\n")]


def members(cls, prefix, beyond=object):
    """A bullet for each documented public member that a class has and `beyond` lacks."""
    for name in dict.fromkeys(name for base in reversed(cls.__mro__) for name in vars(base)):
        member = inspect.getattr_static(cls, name)
        is_property = isinstance(member, property | cached_property)
        shown = not (name.startswith("_") or name in INTERNAL or hasattr(beyond, name))
        if shown and (is_property or inspect.isfunction(member)) and member.__doc__:
            yield f"- `{prefix}.{name if is_property else call(name, member)}`: {' '.join(paragraphs(member))}"


def sections():
    yield "# Reference"
    yield "Built from the docstrings by `./run python docs/build_reference.py`."
    yield "## Functions"
    for name in ms.__all__:
        if inspect.isfunction(function := getattr(ms, name)):
            yield from [f"### `ms.{call(name, function)}`", *paragraphs(function)]
    for title, cls in ("Every model", ms.Model), ("Every fit", ms.Fit), ("A batch", ms.Batch):
        yield from [f"## {title}", "\n".join(members(cls, cls.__name__.lower()))]
    yield "## The models, in `mlesuite.models`"
    for name in ms.models.__all__:
        model = getattr(ms.models, name)
        yield from [f"### `{call(name, model)}`", *paragraphs(model)]
        yield "\n".join([f"- `model.{call('fit', model.prepare)}`", *members(model.fit_class or ms.Fit, "fit", ms.Fit)])
    yield "## Errors"
    yield "\n".join(f"- `ms.{error.__name__}`: {error.__doc__}" for error in (ms.DataError, ms.FitWarning))


def reference():
    return "\n\n".join(filter(None, sections())) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference())
