"""Projected Newton steps on entries that cannot be negative, for a function with exact second derivatives."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dposv

from mlesuite.base.types import Array

MOST_STEPS = 100
STEP_LENGTHS = 0.5 ** np.arange(12)

LEAST_GAIN, ROUNDING = 1e-15, 1e-13
"""For a function of order one: a promised gain that is no more than rounding, and each entry's part in its noise."""

NEAR_BOUND = 1e-2
"""An entry that this fraction of its own scoring step would take to zero goes there, and stays out of the system."""

RELATIVE_RIDGE, LEAST_RIDGE = 1e-8, 1e-12
"""Added to the diagonal of the expected Hessian, which may be singular."""


class Evaluation(Protocol):
    @property
    def value(self) -> float: ...

    def derivatives(self) -> tuple[Array, Array, Array]:
        """The gradient, the Hessian and the expected Hessian."""


def minimise_nonnegative[E: Evaluation](evaluate: Callable[[Array], E], x: Array) -> E:
    """The evaluation at the local minimum that `x` leads to. Entries may end at zero."""
    at = evaluate(x)
    for _ in range(MOST_STEPS):
        if not np.isfinite(at.value):
            break
        gradient, hessian, expected = at.derivatives()
        step = _step(x, gradient, hessian, expected)
        if not -gradient @ step > LEAST_GAIN:
            break
        for length in STEP_LENGTHS:
            trial = np.maximum(x + length * step, 0)
            if (found := evaluate(trial)).value < at.value + ROUNDING * len(x):
                break
        else:
            break
        x, at = trial, found
    return at


def _step(x: Array, gradient: Array, hessian: Array, expected: Array) -> Array:
    """Newton's step, or Fisher's scoring step where the function is not convex. Zero if there is neither."""
    free, step = x * expected.diagonal() > NEAR_BOUND * gradient, -x
    if not free.any():
        return step
    for matrix in hessian, expected + np.diag(RELATIVE_RIDGE * expected.diagonal() + LEAST_RIDGE):
        _, step[free], failed = dposv(matrix[free][:, free], -gradient[free])
        if not failed:
            return step
    return np.zeros(len(x))
