"""What `help` and `inspect.signature` show of the calls of a model and of its fit. No call's behaviour changes."""

from collections.abc import Callable
from functools import lru_cache
from inspect import Parameter, isfunction
from types import FunctionType, MethodType
from typing import Any, cast

from mlesuite.base import docstrings
from mlesuite.base.arguments import as_keywords, in_place_of_variadics, is_variadic, signature_of
from mlesuite.model.specification import Specification

GIVEN = "given"
"""The name of a `**` that stands for the data on which a simulation is conditioned."""


class ModelCall:
    """A method whose `*data` and `**given` show as the arguments that the model's own hooks take."""

    def __init__(self, function: Callable) -> None:
        self.function = function

    def __get__(self, model: Specification | None, kind: type[Specification]) -> Callable:
        function = _spelled_out(self.function, kind)
        return function if model is None else MethodType(function, model)


def model_call[F: Callable](function: F) -> F:
    """`ModelCall`, as a decorator that leaves the method its type."""
    return cast(F, ModelCall(function))


def complete_overrides(subclass: type, base: type) -> None:
    """An override of one of the base's documented calls says what differs, and inherits the rest of its help."""
    for name, override in list(vars(subclass).items()):
        is_model_call = isinstance(vars(base).get(name), ModelCall)
        original = vars(base)[name].function if is_model_call else getattr(base, name, None)
        is_hook = issubclass(base, Specification) and not is_model_call
        if isfunction(override) and isfunction(original) and not is_hook and not name.startswith("_"):
            _inherit(override, original)
            if is_model_call:
                setattr(subclass, name, ModelCall(override))


def _inherit(override: Any, original: Callable) -> None:
    summary, inherited = docstrings.split(original.__doc__)
    if not inherited:
        return
    own, offered = signature_of(override), signature_of(original).parameters.values()
    kinds = {p.kind for p in own.parameters.values()}
    if Parameter.VAR_KEYWORD in kinds:
        hidden = offered if Parameter.VAR_POSITIONAL in kinds else as_keywords(offered)
        override.__signature__ = own = in_place_of_variadics(own, hidden)
    entries = docstrings.parameter_entries(original.__doc__) | docstrings.parameter_entries(override.__doc__)
    own_summary, sections = docstrings.split(override.__doc__)
    sections["Parameters"] = docstrings.parameters_section(own.parameters, entries)
    override.__doc__ = docstrings.join(own_summary or summary, inherited | sections)


@lru_cache(maxsize=1024)
def _spelled_out(function: Any, kind: type[Specification]) -> Callable:
    """A copy of the function for this kind of model. A wrapper would add a frame, and so misplace its warnings."""
    if function.__qualname__ == f"{kind.__qualname__}.{function.__name__}" and kind.graph is Specification.graph:
        return function  # a base class, which has no data of its own
    own, hidden = signature_of(function), list(signature_of(kind.prepare).parameters.values())[1:]
    entries = docstrings.parameter_entries(function.__doc__) | docstrings.parameter_entries(kind.prepare.__doc__)
    if GIVEN in own.parameters:
        hidden = _given(kind, regressors=hidden[1:])
        entries |= docstrings.parameter_entries(kind.placeholder_data.__doc__)
    copy: Any = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__, copy.__annotate__ = function.__kwdefaults__, function.__annotate__
    copy.__module__, copy.__qualname__ = kind.__module__, f"{kind.__qualname__}.{function.__name__}"
    copy.__signature__ = in_place_of_variadics(own, hidden) if any(map(is_variadic, own.parameters.values())) else own
    summary, sections = docstrings.split(function.__doc__)
    sections["Parameters"] = docstrings.parameters_section(copy.__signature__.parameters, entries)
    copy.__doc__ = docstrings.join(summary, sections)
    return copy


def _given(kind: type[Specification], regressors: list[Parameter]) -> list[Parameter]:
    """The keywords of `placeholder_data`, after its `n` and `labels`. Its own `**given` stands for the regressors."""
    keywords = dict(list(signature_of(kind.placeholder_data).parameters.items())[3:])
    if keywords.pop(GIVEN, None):
        keywords |= {p.name: p for p in regressors if p.name != kind.measure}
    return as_keywords(keywords.values())
