"""From the words of a command line to values: numbers, pairs, and models with their options."""

import ast
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, get_args

from mlesuite import models
from mlesuite.cli.catalogue import MODELS
from mlesuite.cli.description import Description, InnerModel, Setting, alternatives, describe

if TYPE_CHECKING:
    from mlesuite.results.model import Model

Words = list[str] | None  # an option that may be repeated. Typer cannot read a `type` statement


@dataclass(frozen=True)
class ModelCall:
    """A class in `mlesuite.models` and its options, before anything is imported."""

    name: str
    settings: dict[str, object]

    def build(self) -> Model:
        settings = {name: v.build() if isinstance(v, ModelCall) else v for name, v in self.settings.items()}
        try:
            return getattr(models, self.name)(**settings)
        except TypeError as error:  # an inner model of the wrong kind, or without an option that it needs
            raise ValueError(str(error)) from None


def model_names() -> dict[str, str]:
    """The classes in `mlesuite.models`, by their spelling in a shell. None is imported for this."""
    return {re.sub("(?<=[a-z])(?=[A-Z])", "-", name).lower(): name for name in models.__all__}  # type: ignore[attr-defined]


def description_of(name: str) -> Description | None:
    """None for an abstract class. Only a model that the catalogue lacks is imported."""
    return MODELS[name] if name in MODELS else describe(name, getattr(models, name))


def model_named(words: Sequence[str]) -> Description | None:
    """The model that a word stands for, whatever its letter case and hyphens."""
    # A word after an option may be its value, as in `--dist normal garch`, so those are tried last.
    words = [word for _, word in sorted(zip(["", *words], words), key=lambda pair: pair[0].startswith("-"))]
    known = {name.lower(): name for name in model_names().values()}
    found = [known[plain] for word in words if (plain := re.sub("(?<=.)[-_]", "", word).lower()) in known]
    return description_of(found[0]) if found else None


def flag(name: str) -> str:
    return "--" + name.lower().replace("_", "-")


def shape(kinds: Iterable[Any]) -> str:
    """What a value of one of these types looks like, for the help."""
    words = {int: "INTEGER", float: "NUMBER", str: "TEXT", InnerModel: "MODEL"}
    return "|".join(
        f"{shape(alternatives(get_args(kind)[0]))},..." if get_args(kind) else words.get(kind, str(kind).lower())
        for kind in kinds
    )


def setting_value(setting: Setting, given: str | bool) -> object:
    if InnerModel in setting.kinds and isinstance(given, str) and given.lower() != "none":
        return _model_call(flag(setting.name), given)
    try:
        return given if isinstance(given, bool) else _value(setting.kinds, given)
    except ValueError:
        raise ValueError(f"{flag(setting.name)} takes {shape(setting.kinds)}, not {given!r}.") from None


def _model_call(option: str, text: str) -> ModelCall:
    """`GJR` or `GJR(dist='t')`. The text is parsed and never evaluated: each value is read as that of an option is."""
    name, bracket, rest = text.partition("(")
    if (model := model_named([name.strip()])) is None:
        raise ValueError(f"{option}: there is no model {name.strip()!r}. `mlesuite models` lists them.")
    try:
        call = ast.parse(f"model({rest if bracket else ')'}", mode="eval").body
    except SyntaxError, RecursionError, MemoryError:
        call = None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or len(call.args) > len(model.settings):
        raise ValueError(f"{option} takes a model, such as GJR or \"GJR(dist='t')\", not {text!r}.")
    settings, chosen = {setting.name: setting for setting in model.settings}, {}
    for key, node in [*zip(settings, call.args), *((keyword.arg, keyword.value) for keyword in call.keywords)]:
        if key not in settings or key in chosen:
            raise ValueError(f"{option}: {model.name} takes each of {', '.join(settings)} once, and not {key!r}.")
        try:
            chosen[key] = setting_value(settings[key], _word(node))
        except ValueError as error:
            raise ValueError(f"{option}: in {model.name}, {str(error).removeprefix('--')}") from None
    return ModelCall(model.name, chosen)


def _word(node: ast.expr) -> str:
    """An argument as it would be typed after an option."""
    if isinstance(node, ast.Tuple | ast.List):
        return ",".join(map(_word, node.elts))
    return str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node)


def _value(kinds: Iterable[Any], word: str) -> object:
    """The first reading of a word that one of these types allows."""
    for kind in sorted(kinds, key=lambda kind: kind is str):
        with suppress(ValueError):
            if get_args(kind):
                return tuple(_value(alternatives(get_args(kind)[0]), part.strip()) for part in word.split(","))
            if kind in (int, float, str):
                return number(word) if kind is float else kind(word)
            if kind is bool and word.lower() in ("true", "false"):
                return word.lower() == "true"
            if str(kind).lower() == word.lower():
                return kind
    raise ValueError(word)


def number(word: str) -> float:
    """A decimal, or a fraction such as 1/252."""
    try:
        return float(Fraction(word)) if "/" in word else float(word)
    except ValueError, ZeroDivisionError:
        raise ValueError(f"{word!r} is not a number.") from None


def numbers[N](option: str, words: Words, kind: Callable[[str], N]) -> list[N]:
    """The values of an option that takes a list with commas, or is repeated."""
    try:
        return list(dict.fromkeys(kind(part) for word in words or [] for part in word.split(",")))
    except ValueError:
        what = "whole numbers" if kind is int else "numbers"
        raise ValueError(f"{option} takes {what} with commas between them, not {' '.join(words or [])!r}.") from None


def pairs(option: str, words: Words) -> dict[str, float] | None:
    """The values in a repeated option of the form NAME=VALUE."""
    split = [word.rpartition("=") for word in words or []]
    if odd := [value for name, _, value in split if not name]:
        raise ValueError(f"{option} takes NAME=VALUE, not {odd[0]!r}.")
    return {name: number(value) for name, _, value in split} or None


def require_counts(least: int = 1, **counts: int | None) -> None:
    """Refuse those given that the library would refuse, but without waiting for PyMC."""
    for name, value in counts.items():
        if value is not None:
            from mlesuite.base.options import require_count

            require_count(name, value, least)
