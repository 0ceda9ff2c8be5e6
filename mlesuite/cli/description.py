"""What the command line needs to know of a model, in a form that can be written down."""

from collections.abc import Iterator
from dataclasses import MISSING, Field, fields
from inspect import Parameter, isabstract, isclass
from types import UnionType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Union, get_args, get_origin

from mlesuite.base import docstrings
from mlesuite.base.arguments import signature_of

if TYPE_CHECKING:
    from mlesuite.results.model import Model


class Setting(NamedTuple):
    """A keyword of a model's constructor."""

    name: str
    kinds: tuple[Any, ...]
    """The alternatives of its type."""

    default: str | None
    """As the help shows it."""

    required: bool


class InnerModel:
    """Stands in a setting's kinds for any class of models."""


class DataArgument(NamedTuple):
    """An argument of a model's `prepare`, after the observations."""

    name: str
    required: bool


class Description(NamedTuple):
    """A class in `mlesuite.models`, with its options, and its docstring as far as the first heading."""

    name: str
    doc: str
    settings: tuple[Setting, ...]
    data: tuple[DataArgument, ...]


def describe(name: str, kind: type[Model]) -> Description | None:
    """None for an abstract class, which cannot be fitted."""
    if isabstract(kind):
        return None
    settings = tuple(_setting(field) for field in fields(kind) if field.init and field.repr)
    arguments = list(signature_of(kind.prepare).parameters.values())[2:]
    data = tuple(DataArgument(argument.name, argument.default is Parameter.empty) for argument in arguments)
    return Description(name, docstrings.split(kind.__doc__)[0], settings, data)


def alternatives(annotation: object) -> Iterator[Any]:
    """Those of a type: classes, `tuple[...]`, and the values of a `Literal`."""
    annotation = getattr(annotation, "__value__", annotation)
    if get_origin(annotation) in (Union, UnionType, Literal):
        for argument in get_args(annotation):
            yield from alternatives(argument)
    else:
        yield None if annotation is type(None) else annotation


def _setting(field: Field) -> Setting:
    from mlesuite.model.specification import Specification

    kinds = tuple(InnerModel if isclass(k) and issubclass(k, Specification) else k for k in alternatives(field.type))
    if InnerModel in kinds:
        model = field.default if field.default_factory is MISSING else field.default_factory()
        if isinstance(model, Specification):
            return Setting(field.name, kinds, model.title, required=False)
    if field.default is MISSING:
        return Setting(field.name, kinds, None, required=field.default_factory is MISSING)
    default = ",".join(map(str, field.default)) if isinstance(field.default, tuple) else str(field.default)
    return Setting(field.name, kinds, default.lower(), required=False)
