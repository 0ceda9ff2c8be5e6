"""The clock of a model in continuous time. Where dates are unevenly spaced, the data carry each row's `time`."""

from dataclasses import replace

import numpy as np

from mlesuite.base.data import Data
from mlesuite.base.dates.spacing import time_steps
from mlesuite.base.types import Array, Mask


def with_times(data: Data, dt: float, observed: Mask) -> Data:
    """The data with the `time` of each row, unless every row is `dt` after the last."""
    steps = time_steps(data.index, dt, observed)
    if steps is None:
        return data
    uneven = np.count_nonzero(steps != 1)
    note = f"The time steps follow the dates: {uneven:,} of {len(steps):,} differ from dt."
    arrays, columns = data.arrays | {"time": np.r_[0, steps.cumsum()]}, data.columns | {"time": ("time",)}
    return replace(data, arrays=arrays, columns=columns, notes=(*data.notes, note))


def times(data: Data) -> Array:
    """Each row's time, in multiples of `dt`."""
    return data["time"] if "time" in data else np.arange(float(len(data)))


def steps_since(data: Data, earlier: np.ndarray) -> Array:
    """The time from an `earlier` row to each row. It is one for a row that is its own, which has no step."""
    elapsed = (times(data) - times(data)[earlier]).round(9)  # so that equal steps stay equal
    return np.where(elapsed > 0, elapsed, 1.0)


def next_step(data: Data) -> float:
    """The step to a row that is yet to come: `dt`, or the usual step if none is `dt`."""
    steps = np.diff(times(data)).round(9)
    return float(np.median(steps[steps > 0])) if steps.any() and 1 not in steps else 1.0
