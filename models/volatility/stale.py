"""Runs of equal returns, as a stale price gives. A variance that follows them falls towards zero."""

import numpy as np

import mlesuite as ms
from mlesuite.base.checks import longest_run, oddities
from mlesuite.base.types import Mask, Point
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.specification import Specification

STALE = 10
"""A run of this many equal returns is taken for a stale price."""

COLLAPSED = 0.05
"""A volatility below this share of the returns' own is no market's."""


def longest(data: ms.Data) -> str:
    """The longest stale run in words, if there is one."""
    y = data.y
    if not (y[STALE - 1 :] == y[: 1 - STALE]).any():
        return ""
    start, repeats = longest_run(y[1:] == y[:-1])
    return _spelled(data, start, repeats + 1) if repeats + 1 >= STALE else ""


def final(data: ms.Data) -> str:
    """The stale run that the data end in, if they do."""
    y = data.y
    if len(y) < STALE or y[-1] != y[-STALE] or (y[-STALE:] != y[-1]).any():
        return ""
    return _spelled(data, *longest_run(np.logical_and.accumulate((y == y[-1])[::-1])[::-1]))


def inner_runs(data: ms.Data) -> Mask:
    """The rows of the stale runs that have ended."""
    runs = np.cumsum(np.r_[False, data.y[1:] != data.y[:-1]])
    return (np.bincount(runs)[runs] >= STALE) & (runs < runs[-1])


def collapse(model: Specification, point: Point, data: ms.Data) -> str:
    """Why a point is no maximum, if its variance has followed a stale run down."""
    outcome = "omega and the variance collapse, and the likelihood grows without limit. Cut those rows."
    if run := final(data):
        return f"The series ends in {run}, as a stale price gives. On it {outcome}"
    if longest(data) and Likelihood(model, data).output(point, "volatility").min() < COLLAPSED * data.y.std():
        return f"{oddities(data)} On them {outcome}"
    return ""


def _spelled(data: ms.Data, start: int, length: int) -> str:
    return f"a run of {length} {'zeros' if data.y[start] == 0 else 'equal returns'} from {data.where(start)}"
