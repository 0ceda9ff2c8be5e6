"""Options that several commands share, and those that a model's own definition gives rise to."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import MISSING, dataclass, fields
from fractions import Fraction
from functools import cached_property, wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer import Argument, Option

from mlesuite import models
from mlesuite.cli.catalogue import MODELS
from mlesuite.cli.description import DataArgument, Description, Setting, alternatives, describe
from mlesuite.files.options import Options

if TYPE_CHECKING:
    from mlesuite.results.model import Model

Words = list[str] | None  # an option that may be repeated. Typer cannot read a `type` statement

READER_OPTIONS = {field.name for field in fields(Options)}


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

    def __post_init__(self) -> None:
        if self.percent and not self.prices:
            raise ValueError("--percent applies only with --prices.")
        Options(**dict.fromkeys(READER_OPTIONS) | self.reader_options)  # type: ignore[arg-type]  # it refuses bad values

    @property
    def reader_options(self) -> dict[str, Any]:
        """The keywords of `read_table` that were given."""
        given = {name: value for name, value in vars(self).items() if name in READER_OPTIONS and value is not None}
        if self.sheet and re.fullmatch(r"\d\d?", self.sheet):  # a position. A longer number is a name, such as 2024
            given["sheet"] = int(self.sheet)
        if self.separator in ("tab", r"\t"):
            given["separator"] = "\t"
        return given


@dataclass(frozen=True)
class Job:
    """A model and its data, as the command line chose them."""

    model_name: str
    settings: dict[str, object]
    source: Source
    columns: dict[str, list[str]]
    """For each further argument of the model's `prepare`, the names of its columns."""

    @cached_property
    def model(self) -> Model:
        """This imports PyMC, so whatever can be checked without it comes first."""
        return getattr(models, self.model_name)(**self.settings)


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


def with_options(command: Callable[..., None], kind: Description | None) -> Callable[..., None]:
    """A command whose first argument is a `Job`, as one that takes the options which make that up."""
    own = list(signature(command).parameters.values())[1:]
    file, column, *source = (_parameter(f.name, f.type, f.default) for f in fields(Source))
    reader = [parameter.name for parameter in source].index("dayfirst")  # the help lists `read_table`'s options last
    taken = {parameter.name for parameter in [file, column, *source, *own]}
    settings, data = (kind.settings, kind.data) if kind else ((), ())

    @wraps(command)
    def run(model: str, **given: Any) -> None:
        if kind is None or model_named([model]) != kind:
            raise ValueError(f"There is no model {model!r} to fit. `mlesuite models` lists them.")
        chosen = {s.name: _setting(s, value) for s in settings if (value := given.pop(f"model_{s.name}")) is not None}
        columns = {p.name: names for p in data if (names := given.pop(f"data_{p.name}"))}
        where = Source(**{f.name: given.pop(f.name) for f in fields(Source)})
        command(Job(kind.name, chosen, where, columns), **given)

    names = Argument(metavar="MODEL", help="Such as garch. `mlesuite models` lists them.")
    parameters = [_parameter("model", Annotated[str, names]), file, *(_model_option(s, taken) for s in settings)]
    parameters += [column, *map(_data_option, data), *source[:reader], *own, *source[reader:]]
    run.__signature__ = signature(run).replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    if kind:
        run.__doc__ = f"{(command.__doc__ or '').splitlines()[0]}\n\n{kind.name}: {kind.doc}"
    return run


def _parameter(name: str, annotation: object, default: object = MISSING) -> Parameter:
    default = Parameter.empty if default is MISSING else default
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _model_option(setting: Setting, taken: set[str]) -> Parameter:
    name = flag(f"model_{setting.name}" if setting.name in taken else setting.name)
    words = _model_help(setting)
    if setting.kinds == (bool,):
        annotation: object = Annotated[bool | None, Option(f"{name}/--no-{name[2:]}", help=words)]
    else:
        annotation = Annotated[str | None, Option(name, metavar=_shape(setting.kinds), help=words)]
    return _parameter(f"model_{setting.name}", annotation, MISSING if setting.required else None)


def _model_help(setting: Setting) -> str:
    """An option's choices and its default, as its definition gives them."""
    words = [f"One of {', '.join(setting.kinds)}."] if all(isinstance(kind, str) for kind in setting.kinds) else []
    if setting.default is not None:
        words.append(f"[default: {setting.default}]")
    return "  ".join(words)


def _data_option(argument: DataArgument) -> Parameter:
    spellings = dict.fromkeys([flag(argument.name), f"--{argument.name.replace('_', '-')}"])
    option = Option(*spellings, metavar="NAME", help=f"A column of `{argument.name}`. Repeat it for several.")
    return _parameter(f"data_{argument.name}", Annotated[Words, option], MISSING if argument.required else None)


def _shape(kinds: Iterable[Any]) -> str:
    """What a value of one of these types looks like, for the help."""
    words = {int: "INTEGER", float: "NUMBER", str: "TEXT"}
    return "|".join(
        f"{_shape(alternatives(get_args(kind)[0]))},..." if get_args(kind) else words.get(kind, str(kind).lower())
        for kind in kinds
    )


def _setting(setting: Setting, given: str | bool) -> object:
    try:
        return given if isinstance(given, bool) else _value(setting.kinds, given)
    except ValueError:
        raise ValueError(f"{flag(setting.name)} takes {_shape(setting.kinds)}, not {given!r}.") from None


def _value(kinds: Iterable[Any], word: str) -> object:
    """The first reading of a word that one of these types allows."""
    for kind in sorted(kinds, key=lambda kind: kind is str):
        with suppress(ValueError):
            if get_args(kind):
                return tuple(_value(alternatives(get_args(kind)[0]), part.strip()) for part in word.split(","))
            if kind in (int, float, str):
                return number(word) if kind is float else kind(word)
            if str(kind).lower() == word.lower():
                return kind
    raise ValueError(word)


def number(word: str) -> float:
    """A decimal, or a fraction such as 1/252."""
    try:
        return float(Fraction(word)) if "/" in word else float(word)
    except ValueError, ZeroDivisionError:
        raise ValueError(f"{word!r} is not a number.") from None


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
