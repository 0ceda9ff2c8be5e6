"""What `update`, `risk` and `forecast` print."""

import sys
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from mlesuite.base.wording import key_name
from mlesuite.batch.batch import Batch
from mlesuite.cli.output import finish, print_json
from mlesuite.cli.shell_words import in_shell_words
from mlesuite.cli.updating import Updated, samples_of
from mlesuite.models.rates.curves import RatesFit
from mlesuite.results.fit import Fit
from mlesuite.results.report import Report

type Weights = dict[str, float] | None

FIGURES = ("var", "es", "mc_error", "mean", "variance")
METHODS = {"model": "", "historical": ", by filtered historical simulation", "evt": ", with a Pareto tail"}


def statuses(result: Fit | Batch) -> list[str]:
    return list(result.status) if isinstance(result, Batch) else [result.status]


def usable(result: Fit | Batch) -> Fit | Batch:
    """A single fit without a maximum has no figures, and ends the command as its verdict would."""
    if isinstance(result, Fit) and result.solution.failed:
        print(f"Error: the fit is {result.status}, and gives no figures. {result.message}", file=sys.stderr)
        finish(result.status)
    return result


def assets_of(result: Fit | Batch) -> list[str]:
    """The columns that can be given weights."""
    return list(dict.fromkeys(name for data in samples_of(result).values() for name in data.names))


def show_update(file: Path, updated: Updated, as_json: bool) -> None:
    result, failed = updated.result, updated.refused
    if isinstance(result, Batch):
        errors = result.message[[row.failed for row in result.rows]]
        failed = {key_name(key): message for key, message in errors.items()} | failed
    record = _record(result, failed) | {"rows_added": updated.rows_added, "changed": updated.changed}
    if as_json:
        print_json(record)
        return
    rows = "1 row" if updated.rows_added == 1 else f"{updated.rows_added:,} rows"
    outcome = f"saved with {rows} more" if updated.rows_added else "saved" if updated.changed else "unchanged"
    print(f"{file}: {outcome}, as of {record['as_of']}. {result.model.title}: {_verdict(result)}")


def show_risk(
    result: Fit | Batch,
    levels: list[float],
    horizons: list[int],
    weights: Weights,
    method: str,
    seed: int,
    as_json: bool,
) -> Mapping[str, str]:
    """Gives the series that had no figures, with the reasons."""
    if isinstance(result, RatesFit) and len(result.data.names) > 1 and not weights:
        raise ValueError(
            "Say what is at risk: --cash-flows for payments, as in --cash-flows 1Y=4,2Y=104, "
            f'or --weights for a sum of yields, as in --weights "{result.data.names[-1]}=1".'
        )
    table = result.risk(levels, horizons, weights, seed=seed, method=method)
    rows, failed = _rows(result, table)
    record = _record(result, failed) | {"method": method, "risk": rows.to_dict("records")}
    shown = [rows]
    if weights and isinstance(result, Fit):
        shares = _contributions(result, table.index, weights, method, seed)
        record["contributions"], shown = shares.to_dict("records"), [rows, shares]
    loss = "the fall from the last value" if table.attrs.get("outcome") == "change" else "a loss"
    remark = f"Each figure is {loss} over the horizon, in the data's units{METHODS[method]}."
    _show(result, record, "risk", shown, [remark], as_json)
    return failed


def show_cash_flow_risk(
    fit: Fit | Batch, flows: pd.Series, levels: list[float], horizons: list[int], method: str, seed: int, as_json: bool
) -> None:
    if not isinstance(fit, RatesFit):
        raise ValueError("--cash-flows needs one fit of a model of interest rates, such as nelson-siegel.")
    table = fit.cash_flow_risk(flows, levels, horizons, seed, method=method)
    rows, value = table.reset_index(), table.attrs["value"]
    record = _record(fit, {}) | {"method": method, "value": value, "risk": rows.to_dict("records")}
    remark = f"Each figure is a fall from the cash flows' present value of {value:,.8g}{METHODS[method]}."
    _show(fit, record, "risk", [rows], [remark], as_json)


def show_forecast(result: Fit | Batch, horizon: int, weights: Weights, as_json: bool) -> Mapping[str, str]:
    """Gives the series that had no figures, with the reasons."""
    table = result.forecast(horizon, weights)
    if table.columns.nlevels > 1:
        wide = table[["mean", "variance"]].rename_axis(columns=["figure", "asset"])
        dates = {"as_of": table["as_of"].repeat(wide["mean"].shape[1]).array} if "as_of" in table else {}
        attrs, table = table.attrs, wide.stack().assign(**dates)
        table.attrs = attrs
    rows, failed = _rows(result, table)
    _show(result, _record(result, failed) | {"forecast": rows.to_dict("records")}, "forecast", [rows], [], as_json)
    return failed


def _contributions(fit: Fit, pairs: pd.Index, weights: dict[str, float], method: str, seed: int) -> pd.DataFrame:
    """Those of the assets that are held. The totals stand without them, if the model cannot give them."""
    try:
        shares = {(level, days): fit.contributions(weights, level, days, seed, method=method) for level, days in pairs}
    except ValueError as error:
        print(f"No contributions: {in_shell_words(str(error))}", file=sys.stderr)
        return pd.DataFrame()
    table = pd.concat({pair: share[["var", "es"]] for pair, share in shares.items()}, names=[*pairs.names, "asset"])
    table = table.reset_index().astype({"asset": str})
    table.insert(3, "weight", table["asset"].map(weights))
    return table.dropna(subset="weight")[["asset", "weight", "level", "horizon", "var", "es"]]


def _rows(result: Fit | Batch, table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """A table with its labels as columns, and without the series that failed, which come beside it."""
    if isinstance(result, Fit):
        return table.reset_index(), {}
    levels: list[Hashable] = list(range(result.index.nlevels))
    rows = table.droplevel(levels).reset_index()
    rows.insert(0, "series", pd.Index([key_name(key) for key in result.index]).repeat(len(table) // len(result)))
    rows = rows[rows["as_of"].notna()]
    rows.insert(1, "as_of", rows.pop("as_of").map(_date))
    return rows, {key_name(key): reason for key, reason in table.attrs["failed"].items()}


def _date(label: Any) -> object:
    """A row's label as JSON can hold it."""
    return round(float(label)) if isinstance(label, Real) and float(label).is_integer() else key_name(label)


def _verdict(result: Fit | Batch) -> str:
    return result.tally if isinstance(result, Batch) else result.status


def _record(result: Fit | Batch, failed: Mapping[str, str]) -> dict[str, Any]:
    """What every JSON object begins with. Each failure is also named on standard error."""
    failed = {name: in_shell_words(reason) for name, reason in failed.items()}
    for name, reason in failed.items():
        print(f"{name}: {reason}", file=sys.stderr)
    # Quotes are in no order, and have their dates in a column.
    as_of = _date(max(data.columns.get("date", data.index)[-1] for data in samples_of(result).values()))
    record = {"model": result.model.title, "status": _verdict(result), "as_of": as_of, "failed": failed}
    return record | ({"message": result.message} if isinstance(result, Fit) else {})


def _show(
    result: Fit | Batch,
    record: dict[str, Any],
    what: str,
    tables: Sequence[pd.DataFrame],
    remarks: list[str],
    as_json: bool,
) -> None:
    if as_json:
        print_json(record)
        return
    is_doubtful = isinstance(result, Fit) and (result.status != "ok" or result.data_warning)
    title = f"{result.model.title}, {what} as of {record['as_of']}"
    doubts = result.data_errors() if isinstance(result, Batch) else [result.message] * bool(is_doubtful)
    shown = [_as_text(table) for table in tables if not table.empty]
    print(Report(title, record["status"], doubts, shown, remarks).text())


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    def figure(value: float) -> str:
        return f"{value:,.0f}" if abs(value) >= 1e5 else f"{value:.5g}"

    cells = table.apply(lambda column: column.map(figure if column.name in FIGURES else str))
    return cells.set_axis([""] * len(cells))
