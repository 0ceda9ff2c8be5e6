"""The premium of American options: whether it shows in the parity, and about how large it is.

It bends the parity, and steepens it so much that its slope no longer gives the rate. The bend gives it instead.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from mlesuite.base.types import Array
from mlesuite.models.options.chain import inversion
from mlesuite.models.options.chain.parity import Codes, Lines, Pairs, fit_lines, medians

RATES = np.array([0.001, 0.01, 0.02, 0.035, 0.05, 0.07, 0.1, 0.15])
"""Those that are tried first. The search then narrows to the neighbours of the best."""

MOST_SMILES, MOST_PAIRS = 8, 24
"""The search takes so many of a day's longest smiles, and so many pairs from each."""

LEAST_GAIN, LEAST_SHARE = 8.0, 0.15
"""Early exercise shows if allowing for it lowers the misfit of the parity by this much, and by this share."""

LEAST_ERROR = 0.02
"""In half-spreads. A smaller bend is no evidence, however exact the quotes are."""

SHORT = 0.1
"""In years. So short a forward gives the spot better than a price that was taken at another moment."""

MISFIT_NU, LARGEST_MISFIT = 4, 20
"""The degrees of freedom of a pair's error, and the most that one pair can count against a rate."""

NEWTON_STEPS = 6  # for the exercise boundary
ROUNDS = 3  # of finding the premiums and the volatilities in turns


class Smiles(NamedTuple):
    """By smile. `forward` is a first estimate, and `spot` may be missing."""

    maturity: Array
    day: Codes
    forward: Array
    spot: Array


def premium(side: Array | int, strike: Array, deviation: Array, forward: Array, spot: Array, discount: Array) -> Array:
    """An American price less the European one, by the approximation of Barone-Adesi and Whaley (1987)."""
    carry, variance, interest = np.log(forward / spot), deviation**2, -np.log(discount)
    payout, drift = discount * forward / spot, 2 * carry / variance - 1
    annuity = np.where(abs(interest) > 1e-9, interest / (1 - discount), 1)
    power = (side * np.sqrt(drift**2 + 8 * annuity / variance) - drift) / 2

    def shortfalls(ratio: Array) -> tuple[Array, Array, Array]:
        """At this spot over the strike, exercise gains `side * (ratio * first - second)` on a European option."""
        d1 = (np.log(ratio) + carry) / deviation + deviation / 2
        return 1 - payout * ndtr(side * d1), 1 - discount * ndtr(side * (d1 - deviation)), d1

    boundary = np.exp(side * deviation)
    for _ in range(NEWTON_STEPS):
        first, second, d1 = shortfalls(boundary)
        slope = first * (1 - 1 / power) + payout * np.exp(-(d1**2) / 2) / (np.sqrt(2 * np.pi) * deviation * abs(power))
        step = (second / boundary - first * (1 - 1 / power)) / slope
        boundary = np.exp(side * np.maximum(side * (np.log(boundary) + np.clip(step, -0.5, 0.5)), 0))
    boundary = np.where(side * (spot / strike - boundary) > 0, spot / strike, boundary)
    first, second, _ = shortfalls(boundary)
    gain = side * (boundary * first - second) * (spot / strike / boundary) ** power
    return np.where(np.where(np.greater(side, 0), payout, discount) < 1, strike * np.fmax(gain, 0), 0)


def spots(maturity: Array, day: Codes, forward: Array, given: Array) -> Array:
    """By smile, the day's spot: its first forward, less the carry between that and its last, or else as given."""
    known = np.flatnonzero(forward > 0)
    has_forward = np.isin(day, day[known])
    first, last = np.zeros((2, day.max() + 1), np.intp)
    first[day[known[::-1]]], last[day[known]] = known[::-1], known
    first, last = first[day], last[day]
    span = maturity[last] - maturity[first]
    carry = np.where(span > maturity[first] / 2, np.log(forward[last] / forward[first]) / span, np.nan)
    is_short = maturity[first] < SHORT
    implied = forward[first] * np.exp(-np.where(is_short, np.nan_to_num(carry), carry) * maturity[first])
    return np.where(has_forward & (is_short | np.isnan(given)), implied, given)


def spots_or_no_dividend(smiles: Smiles, forward: Array, discount: Array) -> Array:
    return np.where(np.isnan(smiles.spot), forward * discount, smiles.spot)


def european_pairs(pairs: Pairs, smiles: Smiles, discount: Array) -> Pairs:
    """The pairs without their premiums. Those need the forward and the volatilities, so all are found in turns."""
    smile, strike, count = pairs.smile, pairs.strike, len(discount)
    straddle = pairs.call + pairs.put
    near = straddle <= medians(straddle, smile, count)[smile]
    forward, european = smiles.forward, pairs
    for _ in range(ROUNDS):
        value = np.where(strike < forward[smile], european.put, european.call) / discount[smile]
        deviation = inversion.implied_deviation(value, forward[smile], strike)
        deviation = np.where(deviation > 0, deviation, medians(deviation, smile, count)[smile])
        market = forward[smile], spots_or_no_dividend(smiles, forward, discount)[smile], discount[smile]
        call, put = (premium(side, strike, deviation, *market) for side in (1, -1))
        european = pairs._replace(call=pairs.call - call, put=pairs.put - put)
        forward = medians((strike + (european.call - european.put) / discount[smile])[near], smile[near], count)
    return european


def shows(pairs: Pairs, smiles: Smiles) -> bool:
    """Whether the last day's parity is much straighter without the premiums."""
    pairs = _sample(pairs.take(smiles.day[pairs.smile] == smiles.day[pairs.smile[-1]]), smiles)
    if len(pairs.smile) < 2 * len(np.unique(pairs.smile)) + 3:  # a line takes two
        return False
    count, rate = len(smiles.day), _best_rates(pairs, smiles, RATES[:, None] + np.zeros(smiles.day.max() + 1))[0]
    as_quoted = fit_lines(pairs, count)
    straightened = fit_lines(european_pairs(pairs, smiles, np.exp(-rate[smiles.day] * smiles.maturity)), count)
    sd = np.maximum(np.minimum(as_quoted.sd, straightened.sd), LEAST_ERROR * pairs.width)
    before, after = (_misfits(lines, sd).sum() for lines in (as_quoted, straightened))
    return bool(before - after > max(LEAST_GAIN, LEAST_SHARE * before))


def rates(pairs: Pairs, smiles: Smiles) -> Array:
    """By smile, the one rate of its day at which the parity holds best without the premiums."""
    pairs = _sample(pairs, smiles)
    candidates = RATES[:, None] + np.zeros(smiles.day.max() + 1)
    for _ in range(2):
        best, neighbours = _best_rates(pairs, smiles, candidates)
        candidates = np.linspace(*neighbours, len(RATES) + 1)
    return best[smiles.day]


def _best_rates(pairs: Pairs, smiles: Smiles, candidates: Array) -> tuple[Array, tuple[Array, Array]]:
    """For each day, a column of `candidates`, the best rate and those on either side. All are tried at once."""
    (tries, days), count = candidates.shape, len(smiles.day)
    trial = np.repeat(np.arange(tries), len(pairs.smile))
    copies = pairs.take(np.tile(np.arange(len(pairs.smile)), tries))
    cell = trial * days + smiles.day[copies.smile]
    copies = copies._replace(smile=trial * count + copies.smile)
    discount = np.exp(-candidates[:, smiles.day] * smiles.maturity).ravel()
    european = european_pairs(copies, Smiles._make(np.tile(array, tries) for array in smiles), discount)
    lines = fit_lines(european, tries * count, discount)
    sd = np.tile(np.fmin.reduce(lines.sd.reshape(tries, -1)), tries)
    best = np.bincount(cell, _misfits(lines, sd), tries * days).reshape(tries, days).argmin(axis=0)
    below, at, above = (candidates[np.clip(best + step, 0, tries - 1), np.arange(days)] for step in (-1, 0, 1))
    return at, (below, above)


def _misfits(lines: Lines, sd: Array) -> Array:
    """Minus the log density of a t, so that junk decides nothing."""
    return np.fmin((MISFIT_NU + 1) / 2 * np.log1p((lines.residual / sd) ** 2 / MISFIT_NU), LARGEST_MISFIT)


def _sample(pairs: Pairs, smiles: Smiles) -> Pairs:
    """Evenly spaced pairs from each day's longest smiles, which show the most of early exercise."""
    sizes = np.bincount(pairs.smile, minlength=len(smiles.day))
    counted = np.cumsum(sizes > 3)
    later = counted[np.searchsorted(smiles.day, smiles.day, side="right") - 1] - counted
    place = np.arange(len(pairs.smile)) - (np.cumsum(sizes) - sizes)[pairs.smile]
    stride = -(-sizes // MOST_PAIRS)
    return pairs.take((later < MOST_SMILES)[pairs.smile] & (place % stride[pairs.smile] == 0))
