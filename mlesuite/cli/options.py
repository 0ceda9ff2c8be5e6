"""Options that several commands share, and those that a model's own definition gives rise to."""

import re
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields, replace
from functools import cached_property, wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from mlesuite.cli.description import DataArgument, Description, InnerModel, Setting
from mlesuite.cli.values import ModelCall, Words, description_of, flag, model_named, setting_value, shape
from mlesuite.files.options import Options

if TYPE_CHECKING:
    from mlesuite.results.model import Model

Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else on standard output.")]
CheckUnits = Annotated[bool, Option(help="Refuse evident prices, and evident percent where decimals are meant.")]
Levels = Annotated[Words, Option(metavar="NUMBER,...", help="The confidences of VaR and ES.  [default: 0.99]")]
Horizons = Annotated[Words, Option(metavar="N,...", help="The periods that a loss covers.  [default: 1]")]
Decimal = Annotated[Literal[".", ","] | None, Option(metavar="MARK", help="The decimal mark in a file of weights.")]
RiskMethod = Annotated[
    Literal["model", "historical", "evt"], Option(help="The model's innovations, its residuals, or a Pareto tail.")
]
Weights = Annotated[
    Words, Option("--weights", metavar="NAME=VALUE|FILE", help="A column's weight in a portfolio, or a file of them.")
]

READER_OPTIONS = {field.name for field in fields(Options)}

GIVE_DT = "Give --dt, the years between rows: 1/252 for business days, 1/365 for all days, 1/52 for weeks or 1/12."


@dataclass(frozen=True)
class Source:
    """Where the data come from. The options from `dayfirst` on are those of `read_table`."""

    files: Annotated[list[Path], Argument(metavar="FILE...", help="Text, a workbook or Parquet. Several make a book.")]
    column: Annotated[Words, Option(metavar="NAME", help="The column to model. Repeat it for several.")] = None
    prices: Annotated[bool, Option("--prices", help="The chosen columns of FILE are prices: take log returns.")] = False
    percent: Annotated[bool, Option("--percent", help="With --prices, give the returns in percent.")] = False
    from_percent: Annotated[Words, Option(metavar="NAME", help="A column to divide by 100.")] = None
    yields: Annotated[
        Literal["par", "zero"] | None, Option(help="What the curves in FILE are. Evident percent is then converted.")
    ] = None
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
        Options(**self.reader_options)  # it refuses bad values

    def require_consistent(self) -> None:
        if self.percent and not self.prices:
            raise ValueError("--percent applies only with --prices.")
        if self.yields and self.prices:
            raise ValueError("--yields cannot be combined with --prices.")

    @property
    def given(self) -> dict[str, Any]:
        """The options that were typed, without the files."""
        options = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in ("files", "join")}
        return {name: value for name, value in options.items() if value is not getattr(Source, name)}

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

    call: ModelCall
    source: Source
    columns: dict[str, list[str]]
    """For each further argument of the model's `prepare`, the names of its columns."""

    def __post_init__(self) -> None:
        self.source.require_consistent()

    @cached_property
    def model(self) -> Model:
        """This imports PyMC, so whatever can be checked without it comes first."""
        if self.lacks_dt:
            raise ValueError(GIVE_DT)
        return self.call.build()

    @property
    def lacks_dt(self) -> bool:
        kind = description_of(self.call.name)
        return "dt" not in self.call.settings and kind is not None and any(map(_is_time_step, kind.settings))

    def with_dt(self, dt: float | None) -> Job:
        return self if dt is None else replace(self, call=ModelCall(self.call.name, self.call.settings | {"dt": dt}))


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
        chosen = {
            s.name: setting_value(s, value) for s in settings if (value := given.pop(f"model_{s.name}")) is not None
        }
        columns = {p.name: names for p in data if (names := given.pop(f"data_{p.name}"))}
        where = Source(**{f.name: given.pop(f.name) for f in fields(Source)})
        command(Job(ModelCall(kind.name, chosen), where, columns), **given)

    names = Argument(metavar="MODEL", help="Such as garch. `mlesuite models` lists them.")
    parameters = [_parameter("model", Annotated[str, names]), file, *(_model_option(s, taken) for s in settings)]
    parameters += [column, *map(_data_option, data), *source[:reader], *own, *source[reader:]]
    if kind:
        run.__doc__ = f"{(command.__doc__ or '').splitlines()[0]}\n\n{kind.name}: {kind.doc}"
    return _taking(run, parameters)


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """A command whose second argument is a `Source`, as one that takes the options which make that up."""
    first, _, *own = signature(command).parameters.values()
    files, *source = (_parameter(f.name, f.type, f.default) for f in fields(Source))

    @wraps(command)
    def run(**given: Any) -> None:
        where = Source(**{f.name: given.pop(f.name) for f in fields(Source)})
        command(given.pop(first.name), where, **given)

    return _taking(run, [first, files, *own, *source])


def _taking(run: Callable[..., None], parameters: list[Parameter]) -> Callable[..., None]:
    """Typer reads a command's options from its signature."""
    run.__signature__ = signature(run).replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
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
        annotation = Annotated[str | None, Option(name, metavar=shape(setting.kinds), help=words)]
    is_required = setting.required and not _is_time_step(setting)
    return _parameter(f"model_{setting.name}", annotation, MISSING if is_required else None)


def _is_time_step(setting: Setting) -> bool:
    """Whether it is a `dt` with no default, which the dates can supply."""
    return setting.name == "dt" and setting.required


def _model_help(setting: Setting) -> str:
    """An option's choices and its default, as its definition gives them."""
    words = [f"One of {', '.join(setting.kinds)}."] if all(isinstance(kind, str) for kind in setting.kinds) else []
    if InnerModel in setting.kinds:
        words.append("A model, such as GJR or \"GJR(dist='t')\".")
    if _is_time_step(setting):
        words.append("The years between rows, such as 1/252.  [default: from the dates]")
    if setting.default is not None:
        words.append(f"[default: {setting.default}]")
    return "  ".join(words)


def _data_option(argument: DataArgument) -> Parameter:
    spellings = dict.fromkeys([flag(argument.name), f"--{argument.name.replace('_', '-')}"])
    option = Option(*spellings, metavar="NAME", help=f"A column of `{argument.name}`. Repeat it for several.")
    return _parameter(f"data_{argument.name}", Annotated[Words, option], MISSING if argument.required else None)
