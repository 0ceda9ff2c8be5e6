"""A junk quote, found by calibrating without it. In a fit to all the quotes the smile bends, and hides it."""

from typing import NamedTuple, cast

import numpy as np
from scipy.special import stdtrit

import mlesuite as ms
from mlesuite.base.regress import solve_normal
from mlesuite.base.types import Array
from mlesuite.inference.estimates import Estimates
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.outliers import dominant_rows
from mlesuite.model.specification import Presolved
from mlesuite.models.options import quotes
from mlesuite.optimize.least_squares import gram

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

SAME_FAULT = 1 / 2
"""Where the model is at fault, the nearest strike is off too, by at least this part of the suspect's error."""

WORTH_A_REFIT = 0.8
"""The `evidence` after one Gauss-Newton step, below which an `ok` fit is spared the refits.

Among 500 surfaces with a spoilt quote, it was at least 0.96 wherever such a fit had junk.
"""


class Deletion(NamedTuple):
    """What the other quotes say of one that is left out."""

    row: int
    implied_vol: float
    sum_of_squares: float
    evidence: float
    """The weakest of the signs of junk, as a multiple of its threshold. Above one, the quote is junk."""


@np.errstate(all="ignore")
def junk_quotes(fit: Estimates) -> str:
    """In words, the quotes that the calibration rests on, if a few do."""
    likelihood, data, x = fit.likelihood, fit.data, fit.solution.x
    linearised = likelihood.output(x, "linearised", in_search=True)
    if fit.source is None and (named := _one_quote(fit, linearised)):
        return named
    # Several hide each other. A steep smile has values out of line too, but there the model follows them.
    missed = (abs(data.y - linearised[:, 0]) > WING_MISS * data.y).any()
    return dominant_rows(data, likelihood.terms(x), likelihood.scored) if missed else ""


def _one_quote(fit: Estimates, linearised: Array) -> str:
    likelihood, data, errors = fit.likelihood, fit.data, fit.data.y - linearised[:, 0]
    squares = errors**2 * quotes.weights(data)
    worst = squares.argmax()
    if not (squares[worst] > LEAST_SHARE * squares.sum() and abs(errors[worst]) > LEAST_MISS * data.y[worst]):
        return ""
    if len(data) <= likelihood.free.sum():  # the others would be fitted exactly
        return ""
    suspects = {*np.argsort(-squares)[:SUSPECTS].tolist(), int(abs(np.log(data.y / np.median(data.y))).argmax())}
    previews = (_deletion(likelihood, linearised, row, take_step=True) for row in suspects)
    if fit.status == "ok" and all(preview.evidence < WORTH_A_REFIT for preview in previews):
        return ""
    best = min((_refit_without(likelihood, row) for row in suspects), key=lambda deletion: deletion.sum_of_squares)
    if not best.evidence > 1:
        return ""
    term, strike, vol = quotes.term(data, best.row), data["strike"][best.row], data.y[best.row]
    return (
        f"The quote at {data.where(best.row)} ({term}, strike {strike:g}) has an implied volatility "
        f"of {vol:.4g} where the others imply {best.implied_vol:.3g}, and dominates the likelihood. Correct or drop it."
        ' With `errors="t"` a fit resists such quotes.'
    )


def _refit_without(likelihood: Likelihood, row: int) -> Deletion:
    data, model = likelihood.data, likelihood.model
    others = Likelihood(model, data.rows(np.arange(len(data)) != row), likelihood.fixed)
    start = np.where(likelihood.free, likelihood.layout.pack(model.start(others.data)), likelihood.held)
    x = cast(Presolved, model.presolve(others, start)).x
    return _deletion(likelihood, likelihood.output(x, "linearised", in_search=True), row)


def _deletion(likelihood: Likelihood, linearised: Array, row: int, take_step: bool = False) -> Deletion:
    """From the volatilities and their slopes in a fit to the others, or at a point one Gauss-Newton step from it."""
    if not np.isfinite(linearised).all():
        return Deletion(row, np.nan, np.inf, np.nan)
    data, free = likelihood.data, np.flatnonzero(likelihood.free[:-1])
    row_scale, kept = np.sqrt(quotes.weights(data)), np.arange(len(data)) != row
    errors = row_scale * (data.y - linearised[:, 0])
    slopes = quotes.by_date(likelihood).by_entry(row_scale[:, None] * linearised[:, 1:])[:, free]
    inverse = solve_normal(gram(slopes[kept]), np.eye(len(free))) if len(free) else np.zeros((0, 0))
    if take_step:
        errors -= slopes @ (inverse @ (errors * kept @ slopes))
    total, df = float(errors[kept] @ errors[kept]), len(data) - 1 - len(free)
    t = abs(errors[row]) / np.sqrt(total / df * (1 + np.vdot(inverse, gram(slopes[[row]]))))

    vol = data.y[row] - errors[row] / row_scale[row]
    ratio = data.y[row] / vol
    by_chance = -stdtrit(df, FALSE_ALARMS / 2) if 1 / GROSS_FACTOR < ratio < GROSS_FACTOR else 0
    return Deletion(row, vol, total, min(t / max(LEAST_T, by_chance), _standing_out(data, errors, row, abs(ratio - 1))))


def _standing_out(data: ms.Data, errors: Array, row: int, miss: float) -> float:
    """How far off a quote is, and how alone in that: the lesser, as a multiple of its threshold."""
    date, maturity, away = quotes.date_codes(data), data["maturity"], data["strike"] - data["strike"][row]
    (mates,) = np.nonzero((date == date[row]) & (maturity == maturity[row]) & (np.arange(len(data)) != row))
    inside = (away[mates] < 0).any() and (away[mates] > 0).any()
    nearest = errors[mates[abs(away[mates]).argmin()]] / errors[row] if len(mates) else 0
    return min(miss / (JUNK_MISS if inside else WING_MISS), SAME_FAULT / nearest if nearest > 0 else np.inf)
