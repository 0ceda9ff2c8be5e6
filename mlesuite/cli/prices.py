"""`--prices`: the returns of a fit's files, and of later ones that carry on from their last prices."""

import sys
from collections.abc import Hashable, Sequence
from pathlib import Path

import pandas as pd

from mlesuite.base.dates.index import require_one_series
from mlesuite.base.errors import DataError
from mlesuite.base.wording import row_name, rows_in_words
from mlesuite.cli.columns import reported
from mlesuite.files.returns import table_returns

KEPT_PRICES = 5
"""Of each series: enough to show their usual spacing, against which a halt is told from a holiday."""

SAME_RETURN = 1e-5
"""In decimals. Vendors round adjusted prices anew at each dividend, which moves old returns by less than this."""

type LastPrices = dict[str, list]


def returns_of(prices: pd.DataFrame, groups: list[str], own_dates: bool, path: Path) -> pd.DataFrame:
    """The returns within each group: between each column's own prices, or between the dates that all share."""
    if own_dates:
        return reported(table_returns(prices), path)
    shared = prices.dropna()
    if len(shared) < len(prices):
        lacking = prices.isna().sum()
        reason = f"without a price in every column chosen; {lacking.idxmax()!r} lacks {lacking.max():,}"
        print(f"{path.name}: left out {rows_in_words(len(prices) - len(shared))} {reason}", file=sys.stderr)
    if groups and len(shared[groups].drop_duplicates()) == 1:  # `table_returns` would drop a lone ticker
        return (
            reported(table_returns(shared.drop(columns=groups)), path)
            .dropna()
            .assign(**{name: shared[name].iloc[0] for name in groups})
        )
    return reported(table_returns(shared.set_index(groups, append=True) if groups else shared), path).dropna()


def series_of(table: pd.DataFrame, groups: Sequence[str], own_dates: bool) -> dict[Hashable, pd.DataFrame]:
    """The parts of a table that each have their own dates: its groups, its columns, or under None the whole."""
    if groups:
        parts = table.groupby(groups[0] if len(groups) == 1 else list(groups))
        return {key: rows.drop(columns=groups).dropna() for key, rows in parts}
    return {name: table[[name]].dropna() for name in table} if own_dates else {None: table.dropna()}


def last_of(prices: pd.DataFrame) -> LastPrices:
    """What is saved of a series' prices. Without dates there is nothing to carry on from."""
    last = prices.tail(KEPT_PRICES if isinstance(prices.index, pd.DatetimeIndex) else 0)
    return {"dates": [date.isoformat() for date in last.index], "prices": last.to_numpy().tolist()}


def carried_on(
    new: pd.DataFrame, saved: LastPrices | None, known: pd.DataFrame | None, scale: float
) -> tuple[pd.DataFrame, LastPrices | None]:
    """A series' returns from its new prices, and the prices to save. `known` has the returns that the fit holds."""
    if new.empty:
        return new, saved
    if isinstance(new.index, pd.DatetimeIndex):
        require_one_series("prices", new.index)
    if known is not None and not _have_like_dates(new.index, known.index):
        return _returns(new, scale), saved  # undated rows are the whole history, and `update` refuses unlike dates
    last = _still_last(saved, new, known, scale)
    end = last.index[-1] if len(last) else None if known is None else known.index[-1]
    follows_on = len(last) > 0 and new.index[0] > end
    if end is not None and new.index[-1] > end and end not in new.index and not follows_on:
        raise DataError(f"The new prices lack {row_name(end)}, from which the next return is taken. Include that date.")

    earlier, overlap = last[last.index < new.index[0]], last.index.intersection(new.index)
    if len(overlap) > 1:  # adjusted prices are rescaled at each dividend and split
        earlier = earlier * (new.loc[overlap[0]] / last.loc[overlap[0]])
    prices = pd.concat([earlier, new])
    returns = _returns(prices, scale)
    if known is not None:
        # Old rows would tell `update` that the file has skipped none.
        returns = returns[returns.index > known.index[-1]] if follows_on else _as_known(returns, known, scale)
    return returns, last_of(prices) if end is None or new.index[-1] >= end else saved


def _have_like_dates(first: pd.Index, second: pd.Index) -> bool:
    if isinstance(first, pd.DatetimeIndex) and isinstance(second, pd.DatetimeIndex):
        return (first.tz is None) == (second.tz is None)
    return False


def _still_last(saved: LastPrices | None, new: pd.DataFrame, known: pd.DataFrame | None, scale: float) -> pd.DataFrame:
    """The saved prices, unless the fit has since been given other returns, as it can be in Python."""
    if not saved or not saved["dates"] or not isinstance(new.index, pd.DatetimeIndex):
        return new[:0]
    dates = pd.to_datetime(saved["dates"], format="ISO8601", utc=True).tz_convert(new.index.tz).as_unit(new.index.unit)
    last = pd.DataFrame(saved["prices"], dates.rename(new.index.name), new.columns)
    if known is None:
        return last
    returns = _returns(last, scale)
    differs = (abs(returns - known.reindex_like(returns)) > scale * SAME_RETURN).any(axis=None)
    return new[:0] if differs or known.index[-1] > dates[-1] else last


def _returns(prices: pd.DataFrame, scale: float) -> pd.DataFrame:
    if len(prices) > 1:
        return table_returns(prices).dropna() * scale
    table_returns(pd.concat([prices, prices], ignore_index=True))  # refuses what is no price
    return prices[:0]


def _as_known(returns: pd.DataFrame, known: pd.DataFrame, scale: float) -> pd.DataFrame:
    """The returns, with those that the fit holds in place of any that differ only by a vendor's rounding."""
    held = known.reindex_like(returns)
    return returns.mask(abs(returns - held) <= scale * SAME_RETURN, held)
