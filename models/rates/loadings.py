"""How zero yields depend on a Gaussian short rate."""

from collections.abc import Callable
from math import factorial

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from mlesuite.base.types import TINY, Array, Numeric, Point

SERIES_BELOW = 0.1
"""Below this `kappa tau` the closed forms lose digits to cancellation, and ten terms of their series lose none."""


def loading(x: Numeric) -> Variable:
    """`(1 - exp(-x)) / x`: how far a yield moves with the short rate, at `x = kappa tau`."""
    return pt.switch(x < SERIES_BELOW, 1 - x * drift_loading(x), -pt.expm1(-x) / pt.maximum(x, SERIES_BELOW))


def drift_loading(x: Numeric) -> Variable:
    """`(x - 1 + exp(-x)) / x^2`, by its series where that would cancel. A drift adds `tau` times this to a yield."""
    return _series_below(x, [1 / factorial(k + 2) for k in range(10)], lambda x: (x + pt.expm1(-x)) / x**2)


def convexity(x: Numeric) -> Variable:
    """The variance of a rate's average over `tau`, in units of `sigma^2 tau`."""
    series = [(2 ** (k + 2) - 2) / factorial(k + 3) for k in range(10)]
    return _series_below(x, series, lambda x: (x + 2 * pt.expm1(-x) - pt.expm1(-2 * x) / 2) / x**3)


def _series_below(x: Variable, coefficients: list[float], direct: Callable[[Variable], Variable]) -> Variable:
    powers = (-pt.minimum(x, SERIES_BELOW))[..., None] ** np.arange(1.0, len(coefficients))
    return pt.switch(
        x < SERIES_BELOW, coefficients[0] + (powers * coefficients[1:]).sum(-1), direct(pt.maximum(x, SERIES_BELOW))
    )


def cross_section(table: Array, tau: Array) -> tuple[Point, Array, Array]:
    """The `kappa` whose loadings best fit some rows with one factor, its `noise`, the factor, and the loadings."""
    seen, table = ~np.isnan(table), np.nan_to_num(table)
    x = np.geomspace(0.005, 10, 34)[:, None] * tau
    loadings = -np.expm1(-x) / x
    products, squares = table @ loadings.T, seen @ loadings.T**2 + TINY
    best = (products**2 / squares).sum(axis=0).argmax()
    factor = products[:, best] / squares[:, best]
    errors = (table - np.outer(factor, loadings[best]))[seen]
    noise = np.sqrt(errors @ errors / max(seen.sum() - seen.any(axis=1).sum(), 1))
    return {"kappa": x[best, 0] / tau[0], "noise": noise}, factor[seen.any(axis=1)], loadings[best]
