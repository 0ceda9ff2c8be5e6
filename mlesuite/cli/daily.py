"""The commands of a daily job, on a saved fit or batch. Their docstrings and annotations are the help."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mlesuite as ms
from mlesuite.base.writing import require_target
from mlesuite.cli import cash_flows, output, targets, weights
from mlesuite.cli.options import CheckUnits, Decimal, Horizons, Json, Levels, RiskMethod, Source, Weights
from mlesuite.cli.values import Words, number, numbers, require_counts

CashFlows = Annotated[
    Words, Option("--cash-flows", metavar="TIME=AMOUNT|FILE", help="Payments to reprice on a model's future curves.")
]
Saved = Annotated[Path, Argument(metavar="FIT.nc", help="A fit or a batch, written by --save or `save`.")]


def update(
    file: Saved,
    source: Source,
    *,
    refit: Annotated[bool, Option("--refit", help="Estimate again, on all the rows.")] = False,
    as_json: Json = False,
    check_units: CheckUnits = True,
) -> None:
    """Add the later rows of some files to a saved fit, in place.

    The files are read as the fit's own were, so no option is needed. Rows that it already has are ignored.
    """
    targets.require_files([file, *source.files, source.join], [], False)
    file = file.expanduser()
    with targets.locked(file):
        from mlesuite.cli import figures, updating

        saved = ms.load(file)
        require_target(file, targets.SAVED_FIT, overwrite=False)
        updated = updating.update(saved, source, refit, check_units)
        if updated.changed:
            updated.result.save(file)
            updating.warn_of_losses(saved, updated.result)
    figures.show_update(file, updated, as_json)
    output.finish(*figures.statuses(updated.result), *["refused"] * len(updated.refused))


def risk(
    file: Saved,
    level: Levels = None,
    horizon: Horizons = None,
    positions: Weights = None,
    flows: CashFlows = None,
    decimal: Decimal = None,
    method: RiskMethod = "model",
    seed: Annotated[int, Option(metavar="N", min=0, help="Of the figures that are simulated.")] = 0,
    as_json: Json = False,
) -> None:
    """Give value at risk and expected shortfall, as positive losses in the data's units.

    For example: mlesuite risk book.nc --level 0.99,0.975 --horizon 1,10 --weights positions.csv
    """
    levels, horizons = numbers("--level", level, number) or [0.99], numbers("--horizon", horizon, int) or [1]
    if positions and flows:
        raise ValueError("Give --weights or --cash-flows, and not both.")
    targets.require_files([file, weights.weights_file(positions), cash_flows.file_of(flows)], [], False)
    require_counts(horizon=min(horizons))

    from mlesuite.cli import figures

    saved = figures.usable(ms.load(file))
    held = weights.read(positions, figures.assets_of(saved), decimal)
    if flows:
        figures.show_cash_flow_risk(saved, cash_flows.read(flows, decimal), levels, horizons, method, seed, as_json)
        output.finish(*figures.statuses(saved))
    failed = figures.show_risk(saved, levels, horizons, held, method, seed, as_json)
    output.finish(*figures.statuses(saved), *["failed"] * len(failed))


def forecast(
    file: Saved,
    horizon: Annotated[int, Option(metavar="N", help="The periods ahead.")] = 1,
    positions: Weights = None,
    decimal: Decimal = None,
    as_json: Json = False,
) -> None:
    """Give the mean and the variance of each of the next periods.

    For example: mlesuite forecast fit.nc --horizon 10
    """
    targets.require_files([file, weights.weights_file(positions)], [], False)
    require_counts(horizon=horizon)

    from mlesuite.cli import figures

    saved = figures.usable(ms.load(file))
    failed = figures.show_forecast(saved, horizon, weights.read(positions, figures.assets_of(saved), decimal), as_json)
    output.finish(*figures.statuses(saved), *["failed"] * len(failed))
