"""Write docs/reference.md from the docstrings: `./run python docs/build_reference.py`."""

import ast
import inspect
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import mlesuite as ms
from mlesuite.base.arguments import signature_of
from mlesuite.batch.members import Members
from mlesuite.inference.estimates import Estimates
from mlesuite.model.specification import Specification
from mlesuite.results.fit import FOR_AUTHORS

AUTHORS = ("check_model", "gather", "parameter", "process", "require")
HOOKS = ("prepare", "check", "coords", "graph", "start", "other_starts", "priors", "levels", "independent_rows")
HOOKS += ("equations", "check_units", "diagnose", "may_have_local_optima", "em_step", "covariance", "draw")
HOOKS += ("most_starts", "measure")


def call(name, function):
    """A signature without its annotations."""
    signature = signature_of(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return f"{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}"


def paragraphs(thing):
    return [" ".join(part.split()) for part in (inspect.getdoc(thing) or "").split("\n\n")]


def members(cls, prefix, keep):
    """A bullet for each documented member of a class that is to be kept."""
    for name in dict.fromkeys(name for base in reversed(cls.__mro__) for name in vars(base)):
        member = inspect.getattr_static(cls, name)
        is_property = isinstance(member, property | cached_property)
        if name[0] != "_" and keep(name) and (is_property or inspect.isfunction(member)) and paragraphs(member)[0]:
            yield f"- `{prefix}.{name if is_property else call(name, member)}`: {' '.join(paragraphs(member))}"


def fields(cls, prefix, keep=lambda name: True):
    """A bullet for each attribute of a class that has a docstring below it."""
    body = ast.parse(inspect.getsource(cls)).body[0].body
    for field, following in pairwise(body):
        if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr) and keep(field.target.id):
            yield f"- `{prefix}.{field.target.id}`: {' '.join(following.value.value.split())}"


def function(name):
    return [f"### `ms.{call(name, getattr(ms, name))}`", *paragraphs(getattr(ms, name))]


def sections():
    yield "# Reference"
    yield "Built from the docstrings by `./run python docs/build_reference.py`."
    yield "## Functions"
    for name in ms.__all__:
        yield from function(name) if inspect.isfunction(getattr(ms, name)) and name not in AUTHORS else ()
    yield from ["## Every model", "\n".join(members(ms.Model, "model", dir(ms.Model()).__contains__))]
    for_users = set(dir(ms.Fit)) - FOR_AUTHORS
    yield "## Every fit"
    yield "\n".join(
        [*members(ms.Fit, "fit", for_users.__contains__), *fields(Estimates, "fit", for_users.__contains__)]
    )
    yield from ["## A batch", "\n".join([*members(ms.Batch, "batch", bool), *fields(Members, "batch")])]
    yield from ["## A backtest", "\n".join([*fields(ms.Backtest, "result"), *members(ms.Backtest, "result", bool)])]
    yield from [
        f"### `ms.{call('HistoricalSimulation', ms.HistoricalSimulation)}`",
        *paragraphs(ms.HistoricalSimulation),
    ]
    yield from ["## A table", "\n".join(members(ms.Table, "table", bool))]
    yield "## The models, in `mlesuite.models`"
    for name in ms.models.__all__:
        model = getattr(ms.models, name)
        yield from [f"### `{call(name, model)}`", *paragraphs(model)]
        added = members(model.fit_class, "fit", lambda name: not hasattr(ms.Fit, name))
        yield "\n".join([f"- `model.{call('fit', model.prepare)}`", *added])
    yield "## For a model's author"
    for name in AUTHORS:
        yield from function(name)
    yield from ["### The hooks of `ms.Model`", "Only `graph` and `start` are required."]
    yield "\n".join(
        [*members(ms.Model, "self", HOOKS.__contains__), *fields(Specification, "self", HOOKS.__contains__)]
    )
    for record in ms.Data, ms.Outputs, ms.Diagnosis:
        name = record.__name__
        yield from [
            f"### `ms.{name}`",
            *paragraphs(record),
            "\n".join([*fields(record, name), *members(record, name, bool)]),
        ]
    yield "## Errors"
    yield "\n".join(f"- `ms.{error.__name__}`: {error.__doc__}" for error in (ms.DataError, ms.FitWarning))


def reference():
    return "\n\n".join(filter(None, sections())) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference())
