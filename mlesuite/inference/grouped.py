"""Information and scores where some parameters have an entry for each group of rows, such as each date.

A row reads only its own group's entry. So one move of all those entries at once shows what each would do
alone, and a Hessian takes two gradients for each parameter, however many groups there are.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from mlesuite.base.types import Array, Mask
from mlesuite.inference.structured import constrained_inverse
from mlesuite.optimize.least_squares import Jacobian, gram
from mlesuite.optimize.problem import Problem, Trial

MOST_INFLATION = 1e9
"""A variance that the other entries inflate by more is lost in differencing, and left to the general verdict."""


class Grouped(NamedTuple):
    parameters: Sequence[slice]
    """The entries of each: one for every group, or one that all share. The shared ones come last."""

    group_of_row: NDArray[np.intp]

    def by_entry(self, columns: Array) -> Jacobian:
        """From a column for each of the leading parameters to a column for each of their entries."""
        rows, count = columns.shape
        if self.parameters[count - 1].stop == count:  # each has one entry
            return columns
        entries = np.column_stack([self._entry_of_row(where) for where in self.parameters[:count]])
        return csr_array((columns.ravel(), entries.ravel(), count * np.arange(rows + 1)))

    def inverse_information(self, problem: Problem, x: Array, steps: Array, held: Mask) -> Array | None:
        """From central differences of the gradient, with zeros for `held` entries. None if the peak is in doubt."""
        information = np.zeros((len(x), len(x)))
        for where, ahead, behind in self._moves(problem, x, steps):
            fall = (behind.gradient - ahead.gradient) / 2
            if where.stop - where.start > 1:  # the shared parameters fill in the rest of these rows
                information[where, where] = np.diag(fall[where] / steps[where])
            else:
                information[:, where.start] = information[where.start] = fall / steps[where]
        information[held] = information[:, held] = 0  # a step across a bound may have given NaN
        return constrained_inverse(information, np.zeros((0, len(x))), held, MOST_INFLATION)

    def sandwich_variances(self, problem: Problem, x: Array, steps: Array, inverse_information: Array) -> Array:
        scores = [
            (ahead.terms - behind.terms) / (2 * steps[self._entry_of_row(where)])
            for where, ahead, behind in self._moves(problem, x, steps)
        ]
        meat = gram(self.by_entry(np.nan_to_num(np.column_stack(scores))))  # a step may have crossed a bound
        return (inverse_information @ meat * inverse_information).sum(axis=1).clip(0)

    def _entry_of_row(self, where: slice) -> NDArray[np.intp]:
        is_shared = where.stop - where.start == 1
        return np.full_like(self.group_of_row, where.start) if is_shared else where.start + self.group_of_row

    def _moves(self, problem: Problem, x: Array, steps: Array) -> Iterator[tuple[slice, Trial, Trial]]:
        """For each parameter, its entries and the trials a step to either side."""
        for where in self.parameters:
            move = np.zeros(len(x))
            move[where] = steps[where]
            yield where, problem.at(x + move), problem.at(x - move)
