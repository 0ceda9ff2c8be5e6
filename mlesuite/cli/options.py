"""Options that several commands share, and those that a model's own definition gives rise to."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import MISSING, Field, dataclass, fields
from fractions import Fraction
from functools import wraps
from inspect import Parameter, isabstract, signature
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

from typer import Argument, Option

from mlesuite import models

if TYPE_CHECKING:
    from mlesuite.results.model import Model

Words = list[str] | None  # an option that may be repeated. Typer cannot read a `type` statement


@dataclass(frozen=True)
class Source:
    """Where the data come from. The options from `dayfirst` on are those of `read_table`."""

    file: Annotated[Path, Argument(metavar="FILE", help="Delimited text, a workbook or Parquet.")]
    column: Annotated[Words, Option(metavar="NAME", help="The column to model. Repeat it for several.")] = None
    prices: Annotated[bool, Option("--prices", help="The chosen columns of FILE are prices: take log returns.")] = False
    percent: Annotated[bool, Option("--percent", help="With --prices, give the returns in percent.")] = False
    from_percent: Annotated[Words, Option(metavar="NAME", help="A column to divide by 100.")] = None
    join: Annotated[Path | None, Option(metavar="FILE", help="A second file with regressors, joined on dates.")] = None
    dayfirst: Annotated[bool | None, Option("--dayfirst/--monthfirst", help="How to read 02/01/2020.")] = None
    date_format: Annotated[str | None, Option(metavar="FORMAT", help="Dates in another spelling: %y-%m-%d.")] = None
    decimal: Annotated[str | None, Option(metavar="MARK", help="The decimal mark.")] = None
    missing: Annotated[Words, Option(metavar="MARK", help="A further mark for a missing value.")] = None
    text: Annotated[Words, Option(metavar="NAME", help="A column to keep as text.")] = None
    header: Annotated[int | None, Option(metavar="LINE", help="The line that names the columns; 0 for none.")] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="A workbook's sheet, or its position from 0.")] = None
    separator: Annotated[str | None, Option(metavar="MARK", help="That of a text file; `tab` for a tab.")] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="That of a text file.")] = None


@dataclass(frozen=True)
class Job:
    """A model and its data, as the command line chose them."""

    model: "Model"
    source: Source
    columns: dict[str, list[str]]
    """For each further argument of the model's `prepare`, the names of its columns."""


def model_names() -> dict[str, str]:
    """The classes in `mlesuite.models`, by their spelling in a shell. None is imported for this."""
    return {re.sub("(?<=[a-z])(?=[A-Z])", "-", name).lower(): name for name in models.__all__}  # type: ignore[attr-defined]


def model_named(words: Sequence[str]) -> "type[Model] | None":
    """The model that a word stands for, whatever its letter case and hyphens."""
    # A word after an option may be its value, as in `--dist normal garch`, so those are tried last.
    words = [word for _, word in sorted(zip(["", *words], words), key=lambda pair: pair[0].startswith("-"))]
    known = {name.lower(): name for name in model_names().values()}
    found = [known[plain] for word in words if (plain := re.sub("(?<=.)[-_]", "", word).lower()) in known]
    kind = getattr(models, found[0]) if found else None
    return None if isabstract(kind) else kind


def data_arguments(kind: "type[Model]") -> list[Parameter]:
    """Those of `prepare` after the observations."""
    return list(signature(kind.prepare).parameters.values())[2:]


def flag(name: str) -> str:
    return "--" + name.lower().replace("_", "-")


def with_options(command: Callable[..., None], kind: "type[Model] | None") -> Callable[..., None]:
    """A command whose first argument is a `Job`, as one that takes the options which make that up."""
    own = list(signature(command).parameters.values())[1:]
    file, column, *source = (_parameter(f.name, f.type, f.default) for f in fields(Source))
    reader = [parameter.name for parameter in source].index("dayfirst")  # the help lists `read_table`'s options last
    taken = {parameter.name for parameter in [file, column, *source, *own]}
    settings = [f for f in fields(kind) if f.init and f.repr] if kind else []
    data = data_arguments(kind) if kind else []

    @wraps(command)
    def run(model: str, **given: Any) -> None:
        if kind is None or model_named([model]) is not kind:
            raise ValueError(f"There is no model {model!r} to fit. `mlesuite models` lists them.")
        chosen = {f.name: _setting(f, value) for f in settings if (value := given.pop(f"model_{f.name}")) is not None}
        columns = {p.name: names for p in data if (names := given.pop(f"data_{p.name}"))}
        where = Source(**{f.name: given.pop(f.name) for f in fields(Source)})
        command(Job(kind(**chosen), where, columns), **given)

    names = Argument(metavar="MODEL", help="Such as garch. `mlesuite models` lists them.")
    parameters = [_parameter("model", Annotated[str, names]), file, *(_model_option(f, taken) for f in settings)]
    parameters += [column, *map(_data_option, data), *source[:reader], *own, *source[reader:]]
    run.__signature__ = signature(run).replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    if kind:
        run.__doc__ = f"{(command.__doc__ or '').splitlines()[0]}\n\n{kind.__name__}: {kind.__doc__}"
    return run


def _parameter(name: str, annotation: object, default: object = MISSING) -> Parameter:
    default = Parameter.empty if default is MISSING else default
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _model_option(field: Field, taken: set[str]) -> Parameter:
    name = flag(f"model_{field.name}" if field.name in taken else field.name)
    needed = field.default is MISSING and field.default_factory is MISSING
    words = _model_help(field)
    if field.type is bool:
        annotation: object = Annotated[bool | None, Option(f"{name}/--no-{name[2:]}", help=words)]
    else:
        annotation = Annotated[str | None, Option(name, metavar=_shape(field.type), help=words)]
    return _parameter(f"model_{field.name}", annotation, MISSING if needed else None)


def _model_help(field: Field) -> str:
    """An option's choices and its default, as its definition gives them."""
    kinds = list(_kinds(field.type))
    words = [f"One of {', '.join(kinds)}."] if all(isinstance(kind, str) for kind in kinds) else []
    if field.default is not MISSING:
        default = ",".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
        words.append(f"[default: {str(default).lower()}]")
    return "  ".join(words)


def _data_option(argument: Parameter) -> Parameter:
    spellings = dict.fromkeys([flag(argument.name), f"--{argument.name.replace('_', '-')}"])
    option = Option(*spellings, metavar="NAME", help=f"A column of `{argument.name}`. Repeat it for several.")
    default = MISSING if argument.default is Parameter.empty else None
    return _parameter(f"data_{argument.name}", Annotated[Words, option], default)


def _kinds(annotation: object) -> Iterator[Any]:
    """The alternatives of a type: classes, `tuple[...]`, and the values of a `Literal`."""
    annotation = getattr(annotation, "__value__", annotation)
    if get_origin(annotation) in (Union, UnionType, Literal):
        for argument in get_args(annotation):
            yield from _kinds(argument)
    else:
        yield None if annotation is type(None) else annotation


def _shape(annotation: object) -> str:
    """What a value of this type looks like, for the help."""
    words = {int: "INTEGER", float: "NUMBER", str: "TEXT"}
    return "|".join(
        f"{_shape(get_args(kind)[0])},..." if get_args(kind) else words.get(kind, str(kind).lower())
        for kind in _kinds(annotation)
    )


def _setting(field: Field, given: str | bool) -> object:
    try:
        return given if isinstance(given, bool) else _value(field.type, given)
    except ValueError:
        raise ValueError(f"{flag(field.name)} takes {_shape(field.type)}, not {given!r}.") from None


def _value(annotation: object, word: str) -> object:
    """The first reading of a word that its type allows."""
    for kind in sorted(_kinds(annotation), key=lambda kind: kind is str):
        with suppress(ValueError):
            if get_args(kind):
                return tuple(_value(get_args(kind)[0], part.strip()) for part in word.split(","))
            if kind in (int, float, str):
                return number(word) if kind is float else kind(word)
            if str(kind).lower() == word.lower():
                return kind
    raise ValueError(word)


def number(word: str) -> float:
    """A decimal, or a fraction such as 1/252."""
    try:
        return float(Fraction(word)) if "/" in word else float(word)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"{word!r} is not a number.") from None


def pairs(option: str, words: Words) -> dict[str, float] | None:
    """The values in a repeated option of the form NAME=VALUE."""
    split = [word.rpartition("=") for word in words or []]
    if odd := [value for name, _, value in split if not name]:
        raise ValueError(f"{option} takes NAME=VALUE, not {odd[0]!r}.")
    return {name: number(value) for name, _, value in split} or None


SHELL_WORDS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"(like returns\. Use) `ms\.log_returns\(prices\)`": r"\1 --prices with both in FILE, --join a file of returns",
    r"`ms\.log_returns\(prices\)`": "--prices",
    r"`ms\.log_returns\(prices\.dropna\(\)\)`": "one file of prices with --prices",
    r"`conditional=True`": "--conditional",
    r"`conditional=False`": "--known-ahead",
    r"`check_units=False`": "--no-check-units",
    r"`(ms\.)?fit_many\([^`]*`": "--by",
    r"`?\bdayfirst=True`?": "--dayfirst",
    r"`?\bdayfirst=False`?": "--monthfirst",
    r"`?\bdate_format=`?": "--date-format ",
    r"`?\b(decimal|missing|text|header|sheet|separator|encoding|weights|fixed|starts?)=(\[([^]]*)\])?`?": r"--\1 \3",
    r"`(X|factors)`": lambda found: flag(found[1]),
    r"divide by 100( \(basis points by 10,000\))?": "name it in --from-percent",
}


def in_shell_words(message: str) -> str:
    """An error's remedy as one would type it here, and not in Python."""
    for python, shell in SHELL_WORDS.items():
        message = re.sub(python, shell, message)
    return re.sub(r"(--[a-z-]+) (?=[ ,.]( |$)| )", r"\1", message)
