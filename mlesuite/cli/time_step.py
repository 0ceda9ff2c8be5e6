"""`--dt`, where it is not given: the usual spacing of the rows' dates."""

import sys

import pandas as pd

from mlesuite.base.dates.index import is_dated
from mlesuite.base.dates.spacing import usual_step
from mlesuite.base.errors import DataError
from mlesuite.cli import yields
from mlesuite.cli.options import GIVE_DT, Job
from mlesuite.cli.values import number
from mlesuite.models.rates.par_yields import NEEDS_HISTORY


def from_dates(job: Job, table: pd.DataFrame) -> float | None:
    """The `dt` of a model that takes one and was given none."""
    if not job.lacks_dt:
        return None
    if not is_dated(table.index):
        raise DataError(f"The rows have no dates. {GIVE_DT}")
    dates = table.index[table.select_dtypes("number").notna().any(axis=1)].unique()
    if len(dates) < 2:
        remedy = NEEDS_HISTORY if yields.holds_curves(table) else f"{job.call.name} needs a history."
        raise DataError(f"The rows are all of one date. {remedy}")
    if (step := usual_step(dates)) is None:
        raise DataError(
            "The rows are less than a day apart, so their step depends on the market's hours. "
            "Give --dt in years, such as 1/1638 for the hours of 252 days of six and a half."
        )
    print(f"Took --dt {step} from the spacing of the dates.", file=sys.stderr)
    return number(step)
