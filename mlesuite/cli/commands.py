"""The commands. Their docstrings and annotations are the help."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import mlesuite as ms
from mlesuite.cli import output, targets, weights
from mlesuite.cli.options import CheckUnits, Job, Json, Levels, RiskMethod, Weights
from mlesuite.cli.values import Words, description_of, flag, model_names, number, numbers, pairs, require_counts

Plot = Annotated[Path | None, Option(metavar="F.png", help="Write a picture.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Let --save and --plot replace a file of another kind.")]
Fixed = Annotated[Words, Option(metavar="NAME=VALUE", help="Hold a parameter or a derived quantity fixed.")]

ONE_FIT = "--sample is for one fit, and --by, --each or a book under a model of one series makes several."


def demo() -> None:
    """Fit GARCH-t to a simulated series, and set its posterior beside the MLE."""
    model, truth = ms.models.GARCH(dist="t"), {"mu": 0.05, "omega": 0.03, "alpha[1]": 0.09, "beta[1]": 0.88, "nu": 7}
    stated = ", ".join(f"{name} = {value}" for name, value in truth.items())
    print(f"2,000 daily returns in percent, simulated from {stated}.\n", flush=True)
    fit = model.fit(model.simulate(truth, 2000, seed=1))
    print(fit, "\nSampling the same graph...\n", sep="\n", flush=True)
    print(fit.compare(fit.sample(seed=1)))


def list_models() -> None:
    """List the models, each with its own options."""
    names = model_names()
    width = max(map(len, names)) + 2
    for word, name in names.items():
        if model := description_of(name):
            print(f"{word:{width}}{model.doc.splitlines()[0]}")
            if options := [setting.name for setting in model.settings] + [argument.name for argument in model.data]:
                print(" " * width + " ".join(map(flag, options)))
    print("\nFor details: mlesuite fit MODEL --help")


def fit(
    job: Job,
    *,
    as_json: Json = False,
    sample: Annotated[bool, Option("--sample", help="Sample the posterior too, and compare it with the MLE.")] = False,
    save: Annotated[Path | None, Option(metavar="F.nc", help="Save the fit or the batch, with any posterior.")] = None,
    plot: Plot = None,
    overwrite: Overwrite = False,
    by: Annotated[Words, Option(metavar="NAME", help="Fit each group of rows, such as each date.")] = None,
    each: Annotated[bool, Option("--each", help="Fit each column on its own.")] = False,
    date: Annotated[str | None, Option(metavar="DAY", help="Of an option chain that does not state it.")] = None,
    spot: Annotated[float | None, Option(metavar="NUMBER", help="The price of a chain's underlying.")] = None,
    rate: Annotated[float | None, Option(metavar="NUMBER", help="For a chain: 0.05, in place of the parity's.")] = None,
    dividend: Annotated[float | None, Option(metavar="NUMBER", help="The yield, for a chain without parity.")] = None,
    fixed: Fixed = None,
    start: Annotated[Words, Option(metavar="NAME=VALUE", help="Start a parameter here.")] = None,
    starts: Annotated[int | None, Option(metavar="N", help="The number of starting points.")] = None,
    method: Annotated[Literal["find_map", "newton", "em"] | None, Option(help="The optimiser.")] = None,
    hold_back: Annotated[int | None, Option(metavar="N", help="Leave the first rows unscored.")] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Of the starting points and the sampler.")] = 0,
    check_units: CheckUnits = True,
) -> None:
    """Fit a model to a file, or to a book of files with a column for each.

    For example: mlesuite fit garch sp500.csv --column "Adj Close" --prices --dist t

    A model has options of its own, such as --dist, or --x for regressors. `mlesuite fit MODEL --help` lists them.
    """
    if sample and (by or each):
        raise ValueError(ONE_FIT)
    if by and each:
        raise ValueError("--by groups the rows of one file, and cannot be combined with --each.")
    if by and job.columns:
        raise ValueError("--by cannot be combined with regressors.")
    options: dict[str, Any] = {"fixed": pairs("--fixed", fixed), "start": pairs("--start", start), "starts": starts}
    options |= {"hold_back": hold_back, "seed": seed, "check_units": check_units}
    if method:
        options["method"] = method
    inputs = [*job.source.files, job.source.join]
    targets.require_files(inputs, [(plot, targets.PICTURE), (save, targets.SAVED_FIT)], overwrite)
    require_counts(starts=starts)
    require_counts(hold_back=hold_back, least=0)

    from mlesuite.cli.fit_inputs import read

    y, named, reading = read(job, by or (), each, {"date": date, "spot": spot, "rate": rate, "dividend": dividend})
    options |= named
    how_read = replace(reading, check_units=check_units).to_json()
    if by or reading.each:
        if sample:
            raise ValueError(ONE_FIT)
        with output.showing_finished_fits(as_json):
            batch = ms.fit_many(job.model, y, by or None, **options)
        try:
            if save:
                with targets.locked(save):
                    replace(batch, reading=how_read).save(save, overwrite=overwrite)
            if plot:
                targets.write_picture(batch.plot(), plot, overwrite)
        finally:
            output.show_batch(batch, as_json)
        output.finish(*batch.status)

    result, post = job.model.fit(y, **options), None
    if sample and result.solution.failed:
        print(f"Nothing was sampled, since the fit is {result.status}.", file=sys.stderr)
    elif sample:
        post = result.sample(seed=seed)
    try:
        if save:
            with targets.locked(save):
                replace(result, reading=how_read).save(save, post, overwrite=overwrite)
        if plot:
            targets.write_picture(result.plot(), plot, overwrite)
    finally:  # a full disk must not cost the printed result, nor a closed pipe the files
        output.show_fit(result, post, as_json)
    output.finish(result.status)


def backtest(
    job: Job,
    *,
    window: Annotated[int, Option(metavar="N", help="The rows that each forecast is made from.")] = 1000,
    level: Levels = None,
    horizon: Annotated[int, Option(metavar="N", help="The rows that each forecast covers.")] = 1,
    method: RiskMethod = "model",
    refit: Annotated[int, Option(metavar="N", help="The rows between refits.")] = 1,
    expanding: Annotated[bool, Option("--expanding", help="Keep the first rows in every window.")] = False,
    positions: Weights = None,
    conditional: Annotated[
        bool | None, Option("--conditional/--known-ahead", help="Whether regressors are of the day that is forecast.")
    ] = None,
    as_json: Json = False,
    save: Annotated[Path | None, Option(metavar="F.csv", help="Write each day's forecasts and outcome.")] = None,
    plot: Plot = None,
    overwrite: Overwrite = False,
    fixed: Fixed = None,
    check_units: CheckUnits = True,
) -> None:
    """Forecast each day's VaR and ES from the days before, and test them.

    For example: mlesuite backtest gjr sp500.csv --column "Adj Close" --prices --dist t --window 1000

    A model has options of its own, such as --dist. `mlesuite backtest MODEL --help` lists them.
    """
    options: dict[str, Any] = {"expanding": expanding, "conditional": conditional, "check_units": check_units}
    options |= {"fixed": pairs("--fixed", fixed), "horizon": horizon, "method": method}
    levels = numbers("--level", level, number) or [0.99]
    inputs = [*job.source.files, job.source.join, weights.weights_file(positions)]
    targets.require_files(inputs, [(plot, targets.PICTURE), (save, targets.BACKTEST)], overwrite)
    require_counts(window=window, refit=refit, horizon=horizon)

    from mlesuite.cli.data import read

    y, named, reading = read(job)
    if reading.each:
        raise ValueError(f"{job.model.title} takes one series, so backtest one file at a time.")
    options |= named | {"weights": weights.read(positions, reading.observed)}
    with output.showing_finished_fits(as_json):
        result = ms.backtest(job.model, y, window, levels if len(levels) > 1 else levels[0], refit, **options)
    try:
        if save:
            targets.write_backtest(result, save, overwrite)
        if plot:
            targets.write_picture(result.plot(), plot, overwrite)
    finally:
        output.show_backtest(result, as_json)
    output.finish(*result.failed["status"])


def show(
    file: Annotated[Path, Argument(metavar="F.nc", help="A file written by --save or `fit.save`.")],
    as_json: Json = False,
    plot: Plot = None,
    overwrite: Overwrite = False,
) -> None:
    """Show a saved batch or fit, beside its posterior if it has one."""
    targets.require_files([file], [(plot, targets.PICTURE)], overwrite)
    result = ms.load(file)
    if plot:
        targets.write_picture(result.plot(), plot, overwrite)
    if isinstance(result, ms.Batch):
        output.show_batch(result, as_json)
        output.finish(*result.status)
    output.show_fit(result, result.posterior, as_json)
    output.finish(result.status)
