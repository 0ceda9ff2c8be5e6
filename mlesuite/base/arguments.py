"""The arguments that a function takes."""

from annotationlib import Format
from collections.abc import Callable, Iterable
from inspect import Parameter, Signature, signature


def signature_of(function: Callable) -> Signature:
    """Its annotations are not evaluated, since they may name what is imported only for a type checker."""
    return signature(function, annotation_format=Format.FORWARDREF)


def as_keywords(parameters: Iterable[Parameter]) -> list[Parameter]:
    """As they can be passed through `**`: by name only."""
    return [p.replace(kind=max(p.kind, p.KEYWORD_ONLY)) for p in parameters if p.kind is not p.VAR_POSITIONAL]


def is_variadic(parameter: Parameter) -> bool:
    return parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def in_place_of_variadics(own: Signature, hidden: Iterable[Parameter]) -> Signature:
    """The signature with the parameters that its `*` and `**` stand for. Its own go before others of the same name."""
    named = {name: p for name, p in own.parameters.items() if not is_variadic(p)}
    parameters = [*named.values(), *(p for p in hidden if p.name not in named)]
    parameters = [p.replace(kind=max(p.kind, p.POSITIONAL_OR_KEYWORD)) for p in parameters]
    return own.replace(parameters=sorted(parameters, key=lambda p: p.kind))


def passes_options_to[F: Callable](*targets: Callable, rest: str = "") -> Callable[[F], F]:
    """Have `help` show, in place of a function's `**`, the optional arguments of the targets that it passes them to.

    `rest` names the `**` of any further keywords that the function takes.
    """

    def spell_out(function: F) -> F:
        own = signature_of(function)
        offered = {name: p for target in targets for name, p in signature_of(target).parameters.items()}
        hidden = as_keywords(p for p in offered.values() if p.default is not p.empty)
        hidden += [p for p in own.parameters.values() if p.kind is p.VAR_POSITIONAL]
        hidden += [Parameter(rest, Parameter.VAR_KEYWORD)] if rest else []
        function.__signature__ = in_place_of_variadics(own, hidden)  # type: ignore[attr-defined]
        return function

    return spell_out
