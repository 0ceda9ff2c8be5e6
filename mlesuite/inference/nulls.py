"""The Wald test, and the null hypotheses under which it and the likelihood ratio are not chi-square.

A null is an array of natural values, with NaN for the parameters that it leaves free.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from mlesuite.base.errors import DataError
from mlesuite.base.types import Array, Mask, Params
from mlesuite.inference.estimates import Estimates
from mlesuite.inference.hypotheses import result
from mlesuite.inference.intervals import reachable

OVERSHOOT = 1e-4
"""A null is on a bound if the support ends within this fraction of its distance from the estimate."""

MOST_INFLATION = 0.35
"""Fitting `df` restrictions to `n` rows raises a Wald statistic by about `df^1.5 / n` of `sqrt(2)` standard deviations.

At this much, a test at 5% rejects about 8% of true nulls. A likelihood ratio rises half as fast.
"""

BY_BOOTSTRAP = 'Fit the null with `fixed=`, and use `ms.lr_test(..., method="bootstrap")`.'

DEPENDENT = 1e-9  # a singular value this far below the largest marks a restriction that the others imply


def z_statistics(fit: Estimates) -> Array:
    """Each estimate over its standard error. It is missing where a test against zero has no normal distribution."""
    zeros = np.zeros(len(fit.values))
    return np.where(_on_or_beyond_bound(fit, zeros) | fit.near_unit_root(zeros), np.nan, fit.values / fit.errors)


def wald_test(fit: Estimates, values: Params) -> pd.Series:
    statistic, df = wald_statistic(fit, fit.likelihood.read(values))
    require_enough_rows(fit, df)
    return result(statistic, df)


def wald_statistic(fit: Estimates, null: Array) -> tuple[float, int]:
    """The statistic and its degrees of freedom. A parameter that may be infinite is tested by its reciprocal."""
    tested, likelihood = ~np.isnan(null), fit.likelihood
    if not tested.any():
        raise ValueError('Give at least one value to test, as in {"mu": 0}.')
    invalid = np.isnan(fit.errors) | _on_or_beyond_bound(fit, null)
    if len(bad := np.flatnonzero(tested & invalid)) or _jointly_on_or_beyond_bound(fit, null):
        subject = f"`{likelihood.labels[bad[0]]}`" if len(bad) else "this combination"
        raise DataError(
            f"A Wald test of {subject} is not valid: it is fixed, has no standard error, "
            "or is tested on or beyond a bound. Fit with `fixed=` and use `ms.lr_test`."
        )
    if len(near := np.flatnonzero(fit.near_unit_root(null))):
        raise DataError(
            f"A Wald test of `{likelihood.labels[near[0]]}` is not valid so near a unit root. {BY_BOOTSTRAP}"
        )
    se = (fit.errors / abs(likelihood.layout.jacobian(fit.solution.x)))[tested]
    distances = (fit.solution.x - likelihood.layout.to_internal(null))[tested]
    move, _, rank, _ = np.linalg.lstsq(fit.cov_root_of(tested) / se[:, None], distances / se, rcond=DEPENDENT)
    return float(move @ move), int(rank)


def require_enough_rows(fit: Estimates, df: int, most_inflation: float = MOST_INFLATION) -> None:
    """Refuse a joint test of so many restrictions that its chi-square would reject too often."""
    if df > 1 and df**1.5 > most_inflation * (nobs := (fit.source or fit).nobs):
        raise DataError(f"{nobs:,} rows are too few for a chi-square test of {df:,} restrictions. {BY_BOOTSTRAP}")


def _just_beyond(fit: Estimates, null: Array) -> Array:
    """The null in the engine's vector, a little further from the estimate."""
    x = fit.solution.x
    return np.where(np.isnan(null), x, x + (1 + OVERSHOOT) * (fit.likelihood.layout.to_internal(null) - x))


def _on_or_beyond_bound(fit: Estimates, null: Array) -> Mask:
    beyond = _just_beyond(fit, null)
    return ~np.isfinite(beyond) | (reachable(fit, beyond) != beyond)


@np.errstate(all="ignore")
def _jointly_on_or_beyond_bound(fit: Estimates, null: Array) -> bool:
    problem = fit.likelihood.problem
    return replace(problem, free=problem.free & np.isnan(null)).inside(_just_beyond(fit, null)) is None
