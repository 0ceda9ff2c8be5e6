"""Nonsynchronous returns. After a day that only one market traded, the two returns span different days."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mlesuite.base.data import Data
from mlesuite.base.dates.index import is_dated
from mlesuite.base.dates.spacing import is_daily_or_finer, wall_clock
from mlesuite.base.units import CRITICAL_Z, looks_like_returns
from mlesuite.base.wording import rows_in_words

COMMON = 0.1  # the fraction of rows beyond which different spans bias a covariance. Two markets' holidays are fewer
USUAL = 0.6  # the fraction beyond which returns are not merely missing, but have another frequency
FEW_ROWS = 5  # so many can be holidays, however short the sample
AT_WEEKENDS = 0.8  # the fraction of the partial dates that shows one market to trade at weekends. Chance gives 3/7
FRIDAY = 4  # from here to Sunday is the weekend of any market, in any zone


def with_span_check(usable: Data, data: Data, unused: dict[str, pd.DataFrame]) -> Data:
    """The `usable` rows of the data, with a note where spans may differ, or a doubt where they often do.

    `unused` has each input's rows that had no match.
    """
    names = [column for columns in data.columns.values() for column in columns]
    if len(names) < 2 or not is_dated(data.index):
        return usable
    returns = _on_all_dates(data, unused)
    returns = returns.loc[:, [looks_like_returns(column.dropna().to_numpy()) for _, column in returns.items()]]
    returns = returns.dropna(how="all")
    complete = returns.notna().all(axis=1).to_numpy()
    after_partial = complete[1:] & ~complete[:-1] & (complete.cumsum()[1:] > 1)
    if not (count := np.count_nonzero(after_partial)):
        return usable

    standardised = returns / returns.std()
    partial, following = standardised[:-1][after_partial], standardised[1:][after_partial]
    remedy = "Join the prices first and then take returns, as in `ms.log_returns(prices.dropna())`"
    found = f"{rows_in_words(count)} of {complete.sum():,} follow a date that only some of the returns have"
    common, usual = (count > max(fraction * complete.sum(), FEW_ROWS) for fraction in (COMMON, USUAL))
    weekend = wall_clock(partial.index).day_of_week >= FRIDAY
    at_weekends = is_daily_or_finer(data.index) and weekend.mean() > AT_WEEKENDS
    if usual or (common and (at_weekends or _has_lagged_correlation(partial, following))):
        return replace(usable, doubts=(f"{found}, so they span different days. {remedy}",))
    return replace(usable, notes=(*usable.notes, f"{found}, and may span different days. {remedy}."))


def _on_all_dates(data: Data, unused: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Every column, on the dates of any input."""
    index, zone = wall_clock(data.index), getattr(data.index, "tz", None)
    inputs = [pd.DataFrame(array, index) for array in data.arrays.values()]
    for i, name in enumerate(data.arrays):
        if name in unused:
            spare = unused[name].set_axis(wall_clock(unused[name].index, zone))
            inputs[i] = inputs[i].combine_first(spare[~spare.index.duplicated()])
    return pd.concat([table[~table.index.duplicated()] for table in inputs], axis=1, ignore_index=True, sort=True)


def _has_lagged_correlation(partial: pd.DataFrame, following: pd.DataFrame) -> bool:
    """Whether the columns that skipped a date make up its move on the next. Merely missing returns do not."""
    moved, caught_up = partial.mean(axis=1), following.where(partial.isna().to_numpy()).mean(axis=1)
    return bool(abs(moved.corr(caught_up.set_axis(moved.index))) * np.sqrt(len(moved)) > CRITICAL_Z)
