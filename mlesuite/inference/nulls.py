"""The Wald test, and the null hypotheses under which it and the likelihood ratio are not chi-square.

A null is an array of natural values, with NaN for the parameters that it leaves free.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from mlesuite.base.errors import DataError
from mlesuite.base.types import Array, Mask, Params
from mlesuite.inference.covariance import moves_along
from mlesuite.inference.estimates import Estimates
from mlesuite.inference.hypotheses import result

OVERSHOOT = 1e-4
"""A null is on a bound if the support ends within this fraction of its distance from the estimate."""

MOST_INFLATION = 0.35
"""Fitting `df` restrictions to `n` rows raises a Wald statistic by about `df^1.5 / n` of `sqrt(2)` standard deviations.

At this much, a test at 5% rejects about 8% of true nulls. A likelihood ratio rises half as fast.
"""

BY_BOOTSTRAP = 'Fit the null with `fixed=`, and use `ms.lr_test(..., method="bootstrap")`.'

DEPENDENT = 1e-9  # a singular value this far below the largest marks a restriction that the others imply
DEPENDENT_BY_DIFFERENCES = 1e-6  # the same, among derivatives that are good to about eight digits


def z_statistics(fit: Estimates) -> Array:
    """Each estimate over its standard error. It is missing where a test against zero has no normal distribution."""
    zeros = np.zeros(len(fit.values))
    return np.where(_on_or_beyond_bound(fit, zeros) | fit.near_unit_root(zeros), np.nan, fit.values / fit.errors)


def wald_test(fit: Estimates, values: Params) -> pd.Series:
    parameters, derived = fit.likelihood.split_derived(values)
    statistic, df = wald_statistic(fit, fit.likelihood.read(parameters), derived)
    require_enough_rows(fit, df)
    return result(statistic, df)


def wald_statistic(fit: Estimates, null: Array, derived: dict[str, float] | None = None) -> tuple[float, int]:
    """The statistic and its degrees of freedom.

    A parameter that may be infinite is tested by its reciprocal, and `derived` quantities by the delta method.
    """
    tested, likelihood = ~np.isnan(null), fit.likelihood
    if not tested.any() and not derived:
        raise ValueError('Give at least one value to test, as in {"mu": 0}.')
    invalid = np.isnan(fit.errors) | _on_or_beyond_bound(fit, null)
    if len(bad := np.flatnonzero(tested & invalid)) or _jointly_on_or_beyond_bound(fit, null):
        raise _not_valid([likelihood.labels[j] for j in bad[:1]])
    if len(near := np.flatnonzero(fit.near_unit_root(null))):
        raise DataError(
            f"A Wald test of `{likelihood.labels[near[0]]}` is not valid so near a unit root. {BY_BOOTSTRAP}"
        )
    se = (fit.errors / abs(likelihood.layout.jacobian(fit.solution.x)))[tested]
    distances = (fit.solution.x - likelihood.layout.to_internal(null))[tested]
    if derived:
        _require_regular_null(fit, null, derived)
        rows = [likelihood.derived_labels.index(label) for label in derived]
        cov_root = np.vstack(
            [fit.cov_root[tested], moves_along(likelihood.derived, fit.solution.x, fit.cov_root)[rows]]
        )
        estimates, errors = fit.derived.to_numpy()[rows].T
        distances, se = np.r_[distances, estimates - list(derived.values())], np.r_[se, errors]
    else:
        cov_root = fit.cov_root_of(tested)
    cutoff = DEPENDENT_BY_DIFFERENCES if derived else DEPENDENT
    move, _, rank, _ = np.linalg.lstsq(cov_root / se[:, None], distances / se, rcond=cutoff)
    return float(move @ move), int(rank)


def _not_valid(labels: list[str]) -> DataError:
    subject = f"`{labels[0]}`" if len(labels) == 1 else "this combination"
    return DataError(
        f"A Wald test of {subject} is not valid: it is fixed, has no standard error, "
        "or is tested on or beyond a bound. Fit with `fixed=` and use `ms.lr_test`."
    )


def _require_regular_null(fit: Estimates, null: Array, derived: dict[str, float]) -> None:
    """Hold derived quantities to the rules for parameters, at a point just beyond the null."""
    likelihood, table = fit.likelihood, fit.derived

    def point(x: Array, values: dict[str, float], moving: Mask) -> Array | None:
        return replace(likelihood.with_derived(likelihood.fixed_derived | values).problem, free=moving).inside(x)

    beyond = {label: value + OVERSHOOT * (value - table["estimate"][label]) for label, value in derived.items()}
    for label, value in beyond.items():
        if np.isnan(table["se"][label]) or point(fit.solution.x, {label: value}, likelihood.free) is None:
            raise _not_valid([label])
    if (x := point(_just_beyond(fit, null), beyond, likelihood.free & np.isnan(null))) is None:
        raise _not_valid([])
    behind = np.where(likelihood.entries_behind(derived, x), likelihood.layout.natural(x), np.nan)
    if fit.near_unit_root(behind).any():
        raise DataError(f"A Wald test of `{next(iter(derived))}` is not valid so near a unit root. {BY_BOOTSTRAP}")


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
    return ~np.isfinite(beyond) | (fit.likelihood.reachable(fit.solution.x, beyond) != beyond)


@np.errstate(all="ignore")
def _jointly_on_or_beyond_bound(fit: Estimates, null: Array) -> bool:
    problem = fit.likelihood.problem
    return replace(problem, free=problem.free & np.isnan(null)).inside(_just_beyond(fit, null)) is None
