"""What the commands print."""

import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from xarray import DataTree

    from mlesuite.batch.backtest_result import Backtest
    from mlesuite.batch.batch import Batch
    from mlesuite.results.fit import Fit

NOT_JSON = {"NaN": "null", "Infinity": "1e999"}
"""JSON has no words for these. A number too large for a float is read as infinity."""


def print_json(record: Mapping[str, object]) -> None:
    text = json.dumps(record, indent=2, default=lambda number: number.item())
    print(re.sub(r'"(?:\\.|[^"\\])*"|NaN|Infinity', lambda found: NOT_JSON.get(found[0], found[0]), text))


def fit_record(fit: Fit) -> dict[str, object]:
    facts = {name: getattr(fit, name) for name in ("status", "message", "nobs", "loglik", "aic", "bic")}
    tables = {"params": fit.params.to_dict(), "se": fit.se.to_dict(), "derived": fit.derived.to_dict("index")}
    return {"model": fit.model.title, **facts, **tables}


def show_fit(fit: Fit, post: DataTree | None, as_json: bool) -> None:
    comparison = None if post is None else fit.compare(post)
    if as_json:
        print_json(fit_record(fit) | ({} if comparison is None else {"posterior": comparison.to_dict("index")}))
    else:
        print(fit if comparison is None else f"{fit}\n\n{comparison}")


def show_batch(batch: Batch, as_json: bool) -> None:
    from mlesuite.base.wording import key_name

    if not as_json:
        print(batch.report(len(batch)).text())
        return
    fits = {
        key_name(key): {"status": status, "message": message} if status == "error" else fit_record(batch[key])
        for key, status, message in zip(batch, batch.status, batch.message)
    }
    print_json({"model": batch.model.title, "fits": fits})


def show_backtest(result: Backtest, as_json: bool) -> None:
    if not as_json:
        print(result)
        return
    record = {"model": result.fits.model.title, "horizon": result.horizon, "method": result.method}
    counts = {"refits": len(result.fits), "failed_refits": len(result.failed)}
    levels = [_level_record(result.at(level)) for level in result.levels]
    print_json(record | counts | (levels[0] if len(levels) == 1 else {"levels": levels}))


def _level_record(result: Backtest) -> dict[str, object]:
    forecasts, zones = result.forecasts, result.traffic_light["zone"]
    counts = {"level": result.level, "forecasts": forecasts["var"].count(), "breaches": forecasts["breach"].sum()}
    verdicts = {"verdict": result.verdicts["verdict"].iloc[0], "zone": zones.iloc[-1] if len(zones) else None}
    return counts | verdicts | {"log_score": forecasts["log_score"].mean(), "tests": result.tests.to_dict("index")}


@contextmanager
def showing_finished_fits(as_json: bool) -> Iterator[None]:
    """Print the fits that a batch had finished when Ctrl-C stopped it."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        if hasattr(interrupt, "partial"):
            print("Interrupted. These fits had finished.", file=sys.stderr)
            show_batch(interrupt.partial, as_json)
        raise


def finish(*statuses: str) -> NoReturn:
    sys.exit(0 if set(statuses) <= {"ok", "boundary"} else 1)
