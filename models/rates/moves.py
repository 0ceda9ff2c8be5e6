"""A panel's past moves, from which the shocks of its future are measured."""

import numpy as np

from mlesuite.base.clock import times
from mlesuite.base.types import Array
from mlesuite.forecast.origin import Origin
from mlesuite.models.rates.maturities import tau_of

LONGEST_MOVE = 5  # a move over more usual steps than this is left out


class Moves:
    """The moves from each row with a yield to the next. Times are in periods of the forecast."""

    def __init__(self, origin: Origin, dt: float) -> None:
        data, time = origin.past.data, times(origin.whole)
        period = time[len(data)] - time[len(data) - 1] or np.inf
        self.y, self.tau, self.periods_a_year = data.y, tau_of(data), 1 / (dt * period)
        self.ages = (time[len(data) - 1] - time[: len(data)]) / period
        rows = np.flatnonzero(~np.isnan(data.y).all(axis=1))
        seen, lengths = ~np.isnan(data.y[rows]), -np.diff(self.ages[rows])
        usable = (lengths > 0) & (seen[1:] & seen[:-1]).any(axis=1)
        usable &= lengths <= LONGEST_MOVE * (np.median(lengths[usable]) if usable.any() else 0)
        self.earlier, self.later, self.lengths = rows[:-1][usable], rows[1:][usable], lengths[usable, None]

    def shocks(self, values: Array, expected: Array | float) -> Array:
        """The surprise in each move of some values by row, given its `expected` change a period. Scaled to one."""
        return (values[self.later] - values[self.earlier] - self.lengths * expected) / np.sqrt(self.lengths)
