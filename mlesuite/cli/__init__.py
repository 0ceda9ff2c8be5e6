"""The `mlesuite` command. Heavy imports wait until its arguments are checked, so help and usage errors are instant."""

import sys
import traceback
import warnings
from collections.abc import Sequence

import typer

from mlesuite.base.errors import FitWarning
from mlesuite.cli import commands, daily
from mlesuite.cli.options import with_options, with_source
from mlesuite.cli.shell_words import in_shell_words
from mlesuite.cli.values import model_named


def build(arguments: Sequence[str]) -> typer.Typer:
    """The commands, with the options of the model that the arguments name, if they name one."""
    app = typer.Typer(
        help="Maximum likelihood for quantitative finance.",
        epilog="Exit status: 0 for `ok` and `boundary`, 1 for another verdict or a series left out, "
        "2 for bad input, 3 for a crash.",
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.command()(commands.demo)
    app.command("models")(commands.list_models)
    for command in commands.fit, commands.backtest:
        chosen = model_named(arguments[1:]) if arguments[:1] == [command.__name__] else None
        # With an unknown model, that is the error to report, and not its options.
        lenient = dict.fromkeys(["ignore_unknown_options", "allow_extra_args"], chosen is None)
        app.command(no_args_is_help=True, context_settings=lenient)(with_options(command, chosen))
    for plain in commands.show, with_source(daily.update), daily.risk, daily.forecast:
        app.command(no_args_is_help=True)(plain)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # the verdict is printed
            build(arguments)(arguments, "mlesuite")
    except (ValueError, OSError) as error:
        print(f"Error: {in_shell_words(str(error))}", file=sys.stderr)
        sys.exit(2)
    except Exception:  # Python's own status would be 1, which a script takes for a result
        traceback.print_exc()
        sys.exit(3)
