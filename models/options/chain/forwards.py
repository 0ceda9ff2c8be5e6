"""Each quote's forward and rate, from the parity and from whatever the user gave."""

import numpy as np
import pandas as pd

from mlesuite.base.errors import DataError
from mlesuite.base.types import Array, Mask
from mlesuite.models.options.chain import early_exercise, inversion, parity
from mlesuite.models.options.chain.early_exercise import Smiles

VAGUE_RATE = 0.02
"""A standard error beyond which the user is told that the rate is little more than a guess."""

PREMIUM_ERROR = 0.5
"""The share of an early exercise premium by which its approximation may be off."""

PRECISE_DISCOUNT, LEAST_DISCOUNT, MOST_DISCOUNT = 0.05, 0.2, 1.5
"""Slopes with a standard error below the first show a mistake of units or of sides if they lie outside the others."""


def with_forwards(quotes: pd.DataFrame, notes: list[str]) -> tuple[pd.DataFrame, bool]:
    """The quotes with `forward`, `rate` and `premium`, and whether early exercise shows.

    A quote in a pair also gets the `gap` by which it alone would have to be too high to explain the pair's miss of
    the parity, and the `leeway` that spreads and noise allow that.
    """
    first = quotes.drop_duplicates("smile")
    smile, count = quotes["smile"].to_numpy(), len(first)
    maturity, day = first["maturity"].to_numpy(), pd.factorize(first["date"])[0]
    given = {name: parity.medians(quotes[name].to_numpy(), smile, count) for name in ("forward", "rate", "dividend")}
    spot = parity.medians(quotes["spot"].to_numpy(), day[smile], count)[day]

    pairs, puts = parity.pairs_in(quotes)
    free = parity.fit_lines(pairs, count)
    _require_parity(free)
    rate, rate_se = parity.smooth_rates(free, np.bincount(pairs.smile, minlength=count), maturity, day)
    rate = np.where(np.isnan(given["rate"]), rate, given["rate"])
    lines = parity.fit_lines(pairs, count, np.exp(-rate * maturity))

    smiles = Smiles(maturity, day, lines.forward, early_exercise.spots(maturity, day, lines.forward, spot))
    is_american, european = bool(len(puts)) and early_exercise.shows(pairs, smiles), pairs
    if is_american:
        rate = early_exercise.rates(pairs, smiles) if np.isnan(given["rate"]).any() else rate
        rate = np.where(np.isnan(given["rate"]), rate, given["rate"])
        european = early_exercise.european_pairs(pairs, smiles, np.exp(-rate * maturity))
        lines, free = parity.fit_lines(european, count, np.exp(-rate * maturity)), parity.fit_lines(european, count)
    elif len(puts) and (np.isnan(given["rate"]) & (rate_se[day] > VAGUE_RATE)).any():
        notes.append("The parity says little of the rate, which is therefore near zero. Give it if you know it.")

    forward, source = _forwards(
        lines.forward, parity.disputed(european, lines), smiles._replace(spot=spot), rate, given
    )
    _require_forwards(forward, maturity, spot)
    if ((source == "spot") & np.isnan(given["dividend"])).any():
        notes.append("Without puts and calls of one strike, the dividend is taken to be zero. Give it if there is one.")

    # Where the forward is not the pairs' own, their misses are measured from it, and they say nothing of the noise.
    overruled = (source == "interpolated")[pairs.smile]
    moved = (lines.forward - forward) * lines.discount
    miss = np.where(overruled, lines.residual + moved[pairs.smile], free.residual)
    sd = np.where(overruled, 0, free.sd)
    gap, leeway = np.full((2, len(quotes)), np.nan)
    premiums = pairs.call - european.call + pairs.put - european.put
    gap[puts], gap[puts + 1] = -miss, miss
    leeway[puts] = leeway[puts + 1] = np.maximum(pairs.width, parity.NOISE_LIMIT * sd) + PREMIUM_ERROR * premiums
    by_smile = {"forward": forward, "rate": rate, "spot": spot, "source": source}
    quotes = quotes.assign(**{name: array[smile] for name, array in by_smile.items()}, gap=gap, leeway=leeway)
    quotes["noise"] = np.nan_to_num(parity.medians(sd, pairs.smile, count))[smile]
    quotes["discount"] = np.exp(-quotes["rate"] * quotes["maturity"])
    now = early_exercise.spots_or_no_dividend(smiles, forward, np.exp(-rate * maturity))[smile]
    return quotes.assign(premium=_premiums(quotes, now) if is_american else 0.0), is_american


def _forwards(
    own: Array, disputed: Mask, smiles: Smiles, rate: Array, given: dict[str, Array]
) -> tuple[Array, np.ndarray]:
    """Each smile's forward, from the first source that has one, and the name of that source."""
    maturity, day, _, spot = smiles
    trusted = np.where(np.isnan(given["forward"]), np.where(disputed, np.nan, own), given["forward"])
    anchor = np.where(np.isnan(spot), early_exercise.spots(maturity, day, trusted, spot), spot)
    between = _interpolated(trusted, maturity, day, anchor)
    has_trusted = np.bincount(day, trusted > 0)[day] > 0  # or else a disputed forward is all that the day has
    # A dividend of zero is assumed only on a day without any pair. On other days the pairs know better.
    unpaired = np.bincount(day, own > 0)[day] == 0
    dividend = np.where(np.isnan(given["dividend"]) & unpaired, 0, given["dividend"])
    sources = {
        "given": given["forward"],
        "parity": np.where(disputed & has_trusted, np.nan, own),
        "interpolated": between,
        "spot": spot * np.exp((np.where(unpaired, given["rate"], rate) - dividend) * maturity),
    }
    available = [values > 0 for values in sources.values()]
    return np.select(available, list(sources.values()), np.nan), np.select(available, list(sources), "")


def _interpolated(forward: Array, maturity: Array, day: parity.Codes, spot: Array) -> Array:
    """For the smiles that have no forward, one between those of the day's others, and before the first, its spot."""
    known = pd.DataFrame({"log": np.log(forward), "maturity": np.where(forward > 0, maturity, np.nan)}).groupby(day)
    (log_before, before), (log_after, after) = known.ffill().to_numpy().T, known.bfill().to_numpy().T
    log_before, before = np.where(np.isnan(before), np.log(spot), log_before), np.nan_to_num(before)
    return np.exp(log_before + (log_after - log_before) * (maturity - before) / (after - before))


def _premiums(quotes: pd.DataFrame, spot: Array) -> Array:
    side, strike, forward, discount = (quotes[name].to_numpy() for name in ("side", "strike", "forward", "discount"))
    mid, premium = (quotes["low"] + quotes["high"]).to_numpy() / 2, np.zeros(len(quotes))
    for _ in range(early_exercise.ROUNDS):
        value = (mid - premium) / discount - np.maximum(side * (forward - strike), 0)
        deviation = inversion.implied_deviation(value, forward, strike)
        premium = np.where(
            deviation > 0, early_exercise.premium(side, strike, deviation, forward, spot, discount), premium
        )
    return premium


def _require_parity(lines: parity.Lines) -> None:
    slopes = lines.discount[lines.discount_se < PRECISE_DISCOUNT]
    if len(slopes) and not LEAST_DISCOUNT < np.median(slopes) < MOST_DISCOUNT:
        raise DataError(
            f"Calls less puts should fall by about 1 for each unit of strike, and fall by {np.median(slopes):.3g}. "
            "Check that prices and strikes are in the same units, and that calls and puts are not swapped."
        )


def _require_forwards(forward: Array, maturity: Array, spot: Array) -> None:
    if np.isnan(forward).all():
        raise DataError(
            "No strike has both a call and a put, so put-call parity gives no forward. Add the other side of the "
            "chain, or give spot= and rate=, and dividend= if there is one."
        )
    if np.fmin.reduce(abs(np.log(forward / spot)) / (1 + maturity)) > np.log(2):
        at = np.nanargmax(forward / spot)
        raise DataError(
            f"The spot is {spot[at]:g}, far from the forward of {forward[at]:g}. Give it in the strikes' units."
        )
