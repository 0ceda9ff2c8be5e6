"""Quotes that contradict others by more than the spreads allow, and which of them is at fault.

A contradiction always takes two or three quotes. The blame goes to the one that is out of line with its smile.
The quotes are in order, one for each strike, with their time values `low`, `mid` and `high` undiscounted.
"""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from mlesuite.base.types import Array, Mask
from mlesuite.models.options.chain import inversion
from mlesuite.models.options.chain.parity import medians

NEIGHBOURS = 6
"""So many make 15 lines, of which one junk quote spoils only 5."""

OUT_OF_LINE = 6
"""As a multiple of the smile's median distance between a quote and its neighbours' estimate of it."""


def neighbours_values(quotes: pd.DataFrame) -> Array:
    """Each quote's time value at the median of the lines, in volatility, through any two of its nearest neighbours."""
    smile, strike, forward, deviation = (
        quotes[name].to_numpy() for name in ("smile", "strike", "forward", "deviation")
    )
    row, x = np.arange(len(smile))[:, None], np.log(strike)
    first, end = (np.searchsorted(smile, smile, side)[:, None] for side in ("left", "right"))
    # A window of rows about each quote, which stays within its smile and skips the quote itself.
    near = np.maximum(np.minimum(row - NEIGHBOURS // 2, end - NEIGHBOURS - 1), first) + np.arange(NEIGHBOURS)
    near += near >= row
    known, near = near < end, np.minimum(near, end - 1)
    away, y = x[near] - x[:, None], np.where(known, deviation[near], np.nan)
    i, j = np.array(list(combinations(range(NEIGHBOURS), 2))).T
    lines = np.sort((y[:, i] * away[:, j] - y[:, j] * away[:, i]) / (away[:, j] - away[:, i]), axis=1)
    # The median of those that exist, which sort first. If it is not positive, the lowest neighbour stands in.
    count = np.isfinite(lines).sum(axis=1, keepdims=True)
    estimate = np.take_along_axis(lines, np.hstack([(count - 1) // 2, count // 2]), axis=1).mean(axis=1)
    estimate = np.where(estimate > 0, estimate, np.fmin.reduce(np.column_stack([y, np.full(len(y), np.nan)]), axis=1))
    return inversion.time_value(estimate, forward, strike)[0]


def breaking_parity(quotes: pd.DataFrame) -> Mask:
    """Those whose pair misses the parity, and which explain that miss, or a clear part of it as stale pairs do."""
    smile, gap = quotes["smile"].to_numpy(), (quotes["gap"] / quotes["discount"]).to_numpy()
    excess = quotes["mid"].to_numpy() - neighbours_values(quotes)
    in_vol = abs(excess) / quotes["vega"].to_numpy()
    inside = (smile == np.roll(smile, 1)) & (smile == np.roll(smile, -1))
    clear = inside & (in_vol > OUT_OF_LINE * medians(in_vol, smile, smile.max() + 1)[smile])
    clear &= (abs(excess) > (quotes["high"] - quotes["low"]).to_numpy()) & (excess * gap > 0)
    return (quotes["gap"].abs() > quotes["leeway"]).to_numpy() & (clear | (abs(excess - gap) < abs(excess) / 2))


def static_arbitrage(quotes: pd.DataFrame) -> pd.Series:
    """The reason for each quote that must go, so that prices within the others' spreads are monotone and convex."""
    reasons = []
    while len(quotes) and len(found := _offenders(quotes)):
        reasons.append(found)
        quotes = quotes[quotes["smile"].isin(quotes.loc[found.index, "smile"])].drop(found.index)
    return pd.concat(reasons) if reasons else pd.Series([], [], object)


def _offenders(quotes: pd.DataFrame) -> pd.Series:
    """One round: a bid above the lower convex hull of the asks is an arbitrage with the two asks that span it."""
    smile, strike, forward = (quotes[name].to_numpy() for name in ("smile", "strike", "forward"))
    intrinsic = np.maximum(forward - strike, 0)
    bid, ask = quotes["low"].to_numpy() + intrinsic, quotes["high"].to_numpy() + intrinsic
    edges = np.flatnonzero(np.diff(smile, prepend=-1, append=-1))
    triples = []
    for start, end in pairwise(edges):
        # A call of strike zero is worth the forward, and one far beyond all the strikes no more than the cheapest.
        x, y = np.r_[0, strike[start:end], 1e6 * strike[end - 1]], np.r_[forward[start], ask[start:end], 0]
        # Pooling the slopes until they rise gives the lower convex hull.
        corners = isotonic_regression(np.diff(y) / np.diff(x), weights=np.diff(x)).blocks
        above = np.flatnonzero(bid[start:end] > np.interp(x[1:-1], x[corners], y[corners])) + 1
        if len(above):
            left, right = (corners[np.searchsorted(corners, above) - back] for back in (1, 0))
            share = (x[right] - x[above]) / (x[right] - x[left])
            rows = np.array([above, left, right]) + start - 1
            triples.append((np.where((rows >= start) & (rows < end), rows, -1), share))
    if not triples:
        return pd.Series([], [], object)
    rows, share = (np.concatenate(parts, axis=-1) for parts in zip(*triples))
    # A column of `rows` is a butterfly: its body and two wings, with -1 for a wing beyond the quoted strikes.
    # The body is to blame as far as it is too dear, and a wing as far as it is too cheap.
    excess = np.nan_to_num(quotes["mid"].to_numpy() - neighbours_values(quotes))
    blame = np.where(rows >= 0, excess[rows] * np.array([np.ones(len(share)), -share, share - 1]), -np.inf)
    worst = rows[blame.argmax(axis=0), np.arange(len(share))]
    # Only the worst of those that stand together goes, since the others may be its victims.
    greatest = np.full(len(quotes) + 1, -np.inf)
    np.maximum.at(greatest, rows, np.broadcast_to(blame.max(axis=0), rows.shape))
    guilty = np.unique(worst[blame.max(axis=0) >= np.where(rows >= 0, greatest[rows], -np.inf).max(axis=0)])

    same, step = smile[1:] == smile[:-1], np.diff(strike)
    backwards = same & ((bid[1:] > ask[:-1]) | (bid[:-1] - ask[1:] > step))
    unordered = np.append(backwards, False) | np.append(False, backwards)
    return pd.Series(np.where(unordered[guilty], "not monotone", "not convex"), quotes.index[guilty], object)
