"""Forwards and discounts from put-call parity: call - put = discount * (forward - strike).

Everything is done for all smiles at once. A smile is the quotes of one date and expiry, and has a number.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import solve_banded

from mlesuite.base.types import Array, Mask

type Codes = NDArray[np.intp]

BIWEIGHT = 4.685  # Tukey's cut-off in standard deviations, which is 95% efficient for normal errors
MAD_TO_SD = 1.4826
ROUNDS = 8  # of reweighting
FEW_PAIRS = 4  # so few cannot outvote junk

NOISE_LIMIT = 4
"""A pair that misses the parity by more than its spreads and so many standard deviations disagrees with the rest."""

USUAL_ERROR = 0.5
"""Of a pair's midpoint, in half-spreads, where there are too few pairs to measure it."""

MOST_INDEPENDENT = 10
"""Neighbouring quotes share their errors, so a smile counts as no more than this many pairs."""

RATE_DRIFT, RATE_RANGE = 0.01, 0.05
"""Prior standard deviations: of the change in the zero rate over a year of maturity, and of its level."""


class Pairs(NamedTuple):
    """The strikes that have both a call and a put, with their midpoints and the sum of their half-spreads."""

    smile: Codes
    strike: Array
    call: Array
    put: Array
    width: Array
    rounding: Array
    """The standard deviation that the tick alone gives to the difference of the two."""

    def take(self, rows: np.ndarray) -> Pairs:
        return Pairs(*(array[rows] for array in self))


class Lines(NamedTuple):
    """By smile, then by pair. A smile without pairs has missing values."""

    forward: Array
    discount: Array
    discount_se: Array
    residual: Array
    sd: Array


def medians(values: Array, group: Codes, count: int) -> Array:
    """By group, of the values that are not missing."""
    known = ~np.isnan(values)
    values, group = values[known], group[known]
    order = np.argsort(values)
    ranked = np.append(values[order[np.argsort(group[order], kind="stable")]], np.nan)
    sizes = np.bincount(group, minlength=count)
    first = np.cumsum(sizes) - sizes
    return np.where(sizes > 0, (ranked[first + (sizes - 1) // 2] + ranked[first + sizes // 2]) / 2, np.nan)


def pairs_in(quotes: pd.DataFrame) -> tuple[Pairs, Codes]:
    """The pairs, and the position of each one's put. The quotes are in order, so its call comes next."""
    smile, strike, low, high, tick = (quotes[name].to_numpy() for name in ("smile", "strike", "low", "high", "tick"))
    put = np.flatnonzero((smile[:-1] == smile[1:]) & (strike[:-1] == strike[1:]))
    mid, half_spread = (low + high) / 2, np.maximum(high - low, tick) / 2
    width = half_spread[put] + half_spread[put + 1]
    # A locked pair says no more than a tight one.
    width = np.maximum(width, medians(width, smile[put], smile.max() + 1)[smile[put]] / 2)
    return Pairs(smile[put], strike[put], mid[put + 1], mid[put], width, tick[put] / np.sqrt(12)), put


def fit_lines(pairs: Pairs, count: int, discount: Array | None = None) -> Lines:
    """Each smile's line by Tukey's biweight. With a given `discount` only the forward is fitted, near the money."""
    smile, strike, difference = pairs.smile, pairs.strike, pairs.call - pairs.put
    sizes = np.bincount(smile, minlength=count)
    centre = medians(strike, smile, count)
    away = strike - centre[smile]
    slope = np.ones(count) if discount is None else discount
    level = medians(difference + slope[smile] * away, smile, count)
    lesser = np.maximum(np.minimum(pairs.call, pairs.put), 0)
    nearness = 1.0 if discount is None else 0.01 + lesser / (lesser + np.maximum(pairs.call, pairs.put))

    def total(values: Array) -> Array:
        return np.bincount(smile, values, count)

    information = np.zeros(count)
    for round_ in range(ROUNDS):
        residual = difference - level[smile] + slope[smile] * away
        sd = np.hypot(_error_scale(abs(residual) / pairs.width, smile, sizes) * pairs.width, pairs.rounding)
        # Cauchy's weights lead, since they never drop a pair for good while the slope is still far off.
        squared = (residual / sd) ** 2
        trust = 1 / (1 + squared) if 2 * round_ < ROUNDS else np.maximum(1 - squared / BIWEIGHT**2, 1e-6) ** 2
        weight = nearness * trust / sd**2
        middle, shift = total(weight * away) / total(weight), total(weight * residual) / total(weight)
        if discount is None:
            information = np.where(sizes > 1, total(weight * (away - middle[smile]) ** 2), 0)
            turn = np.where(sizes > 1, total(weight * (away - middle[smile]) * residual) / information, 0)
            slope, shift = slope - turn, shift - turn * middle
        level = level + shift
    error = np.sqrt(np.maximum(sizes / MOST_INDEPENDENT, 1) / information)
    return Lines(centre + level / slope, slope, error, difference - level[smile] + slope[smile] * away, sd)


def _error_scale(errors: Array, smile: Codes, sizes: Codes) -> Array:
    """For each pair, the typical error in half-spreads: its smile's, and no less than the whole chain's."""
    measured = sizes[smile] > 3
    overall = MAD_TO_SD * np.median(errors[measured]) if measured.any() else USUAL_ERROR
    return np.maximum(MAD_TO_SD * medians(errors, smile, len(sizes)), overall)[smile]


def disputed(pairs: Pairs, lines: Lines) -> Mask:
    """The smiles whose few pairs have no majority for the forward, so that junk cannot be outvoted."""
    sizes = np.bincount(pairs.smile, minlength=len(lines.forward))
    usual = np.median(lines.sd / pairs.width) if (sizes > FEW_PAIRS).any() else 0
    agreeing = np.bincount(pairs.smile, abs(lines.residual) <= pairs.width * max(1, NOISE_LIMIT * usual), len(sizes))
    return (sizes <= FEW_PAIRS) & (2 * agreeing <= sizes)


def smooth_rates(lines: Lines, sizes: Codes, maturity: Array, day: Codes) -> tuple[Array, Array]:
    """Each smile's zero rate, and for each day the standard error of its level.

    A short expiry says next to nothing of the rate. So a day's rates are taken to be a random walk in maturity,
    which each smile's slope measures with a heavy-tailed error. `sizes` counts their pairs.
    """
    usable = (lines.discount > 0) & np.isfinite(lines.discount_se)
    own = np.where(usable, -np.log(lines.discount) / maturity, 0)
    precision = np.where(usable, (maturity * lines.discount / lines.discount_se) ** 2, 0)
    coupling = np.where(np.diff(day) == 0, 1 / (RATE_DRIFT**2 * np.diff(maturity)), 0)
    above, below = np.append(0, coupling), np.append(coupling, 0)
    prior = 1 / (RATE_RANGE**2 * np.bincount(day)[day])
    rate = np.where(sizes > FEW_PAIRS, own, 0)  # a few pairs may be exact and yet junk, so they must earn their weight
    for _ in range(ROUNDS):
        weight = precision / np.maximum(1, precision * (own - rate) ** 2 / 4)
        rate = solve_banded((1, 1), np.array([-above, weight + prior + above + below, -below]), weight * own)
    return rate, 1 / np.sqrt(np.bincount(day, weight + prior))
