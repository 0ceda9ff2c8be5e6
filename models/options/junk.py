"""A junk quote, found by calibrating without it. In a fit to all the quotes the smile bends, and hides it."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import stdtrit

from mlesuite.base.data import Data
from mlesuite.base.types import Array
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.outliers import dominant_rows
from mlesuite.models.options import quotes
from mlesuite.models.options.least_squares import by_entry, gram

if TYPE_CHECKING:
    from mlesuite.models.options.quote_model import QuoteFit

LEAST_SHARE, LEAST_MISS = 1 / 6, 0.03
"""Junk leaves some quote with this share of the sum of squares, and missed by this part of its volatility.

Most fits have no such quote, and are spared the refits.
"""

JUNK_MISS, WING_MISS = 0.1, 0.25
"""The part of its volatility by which junk is off. Less is within a wide spread, however well the others fit.

At the end of a smile it takes more: Heston's model misses a clean short wing by a sixth.
"""

GROSS_FACTOR = 2
"""A quote that is off by this factor is no chance, however few the others are."""

LEAST_T, FALSE_ALARMS = 6, 0.01
"""The studentised error of junk. Clean market quotes reach 5, and in a small sample chance allows more."""

SUSPECTS = 3
"""A bent smile may miss the neighbours of a junk quote by more than the quote itself."""


class Deletion(NamedTuple):
    """What the other quotes say of one that is left out."""

    row: int
    implied_vol: float
    sum_of_squares: float
    is_junk: bool


@np.errstate(all="ignore")
def junk_quotes(fit: "QuoteFit") -> str:
    """In words, the quotes that the calibration rests on, if a few do."""
    likelihood, data, x = fit.likelihood, fit.data, fit.solution.x
    errors = data.y - likelihood.output(x, "linearised", fast=True)[:, 0]
    if fit.source is None and (named := _one_quote(fit, errors)):
        return named
    # Several hide each other. A steep smile has values out of line too, but there the model follows them.
    missed = (abs(errors) > WING_MISS * data.y).any()
    return dominant_rows(data, likelihood.terms(x), likelihood.scored) if missed else ""


def _one_quote(fit: "QuoteFit", errors: Array) -> str:
    likelihood, data = fit.likelihood, fit.data
    squares = errors**2 * quotes.weights(data)
    worst = squares.argmax()
    if not (squares[worst] > LEAST_SHARE * squares.sum() and abs(errors[worst]) > LEAST_MISS * data.y[worst]):
        return ""
    if len(data) <= likelihood.free.sum():  # the others would be fitted exactly
        return ""
    suspects = {*np.argsort(-squares)[:SUSPECTS], abs(np.log(data.y / np.median(data.y))).argmax()}
    best = min((_without(fit, row) for row in suspects), key=lambda deletion: deletion.sum_of_squares)
    if not best.is_junk:
        return ""
    maturity, strike, vol = (data[name][best.row] for name in ("maturity", "strike", "implied_vol"))
    return (
        f"The quote at {data.where(best.row)} (maturity {maturity:.3g}, strike {strike:g}) has an implied volatility "
        f"of {vol:.4g} where the others imply {best.implied_vol:.3g}, and dominates the likelihood. Correct or drop it."
    )


def _without(fit: "QuoteFit", row: int) -> Deletion:
    likelihood, data, model = fit.likelihood, fit.data, fit.model
    kept = np.arange(len(data)) != row
    others = Likelihood(model, data.rows(kept), likelihood.fixed)
    start = np.where(likelihood.free, likelihood.layout.pack(model.start(others.data)), likelihood.held)
    linearised = likelihood.output(model.presolve(others, start), "linearised", fast=True)
    if not np.isfinite(linearised).all():
        return Deletion(row, np.nan, np.inf, False)

    vols, root = linearised[:, 0], np.sqrt(quotes.weights(data))
    errors, free = root * (data.y - vols), np.flatnonzero(likelihood.free[:-1])
    slopes = by_entry(likelihood, root[:, None] * linearised[:, 1:])[:, free]
    leverage = np.trace(np.linalg.pinv(gram(slopes[kept]), hermitian=True) @ gram(slopes[[row]]))
    total, spare = errors[kept] @ errors[kept], len(others.data) - len(free)
    t = abs(errors[row]) / np.sqrt(total / spare * (1 + leverage))

    ratio = data.y[row] / vols[row]
    by_chance = -stdtrit(spare, FALSE_ALARMS / 2) if 1 / GROSS_FACTOR < ratio < GROSS_FACTOR else 0
    is_junk = t > max(LEAST_T, by_chance) and _stands_out(data, errors, row, abs(ratio - 1))
    return Deletion(row, vols[row], total, bool(is_junk))


def _stands_out(data: Data, errors: Array, row: int, miss: float) -> bool:
    """Whether a quote is far off, and alone in that. Where the model is at fault, the nearest strike is off too."""
    smile, away = quotes.smiles(data), data["strike"] - data["strike"][row]
    (mates,) = np.nonzero((smile == smile[row]) & (np.arange(len(data)) != row))
    inside = (away[mates] < 0).any() and (away[mates] > 0).any()
    alone = not len(mates) or errors[mates[abs(away[mates]).argmin()]] / errors[row] < 1 / 2
    return alone and miss > (JUNK_MISS if inside else WING_MISS)
