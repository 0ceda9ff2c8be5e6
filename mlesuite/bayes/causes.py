"""Why a posterior's median is not the MLE, as far as its draws can measure that."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax

from mlesuite.base.types import Array
from mlesuite.inference.estimates import Estimates

POWERS = (0.0, 0.5, 0.75, 0.9, 0.97, 0.99, 0.997)
"""For power scaling of a prior. The lowest whose importance weights are even enough is used."""

LEAST_EFFICIENCY = 0.2  # Kish's effective share of the draws, below which a few weights decide the answer
LEAST_MOVE, ERRORS = 0.05, 4  # a move counts from so many standard deviations, and so many Monte Carlo errors
LEAST_SHARE = 0.1  # of a shift, that a whole prior must account for to be named
BOUND_REACH = 1.5  # in standard deviations: a half-normal's median is 1.1 from its bound, and an exponential's 0.8
IN_STEP = 0.95  # a rank correlation from which a quantity counts as a function of the distance to a bound


def cause_of_shift(draws: Array, shift: float, ess: float, log_priors: Mapping[str, Array], from_bound: float) -> str:
    """Sentences on one quantity, whose median is `shift` standard deviations above the MLE. There may be none."""
    moves = {prior: _move_when_weakened(draws, log_prior, ess) for prior, log_prior in log_priors.items()}
    found, left = [], abs(shift)
    for prior, (power, move) in sorted(moves.items(), key=lambda item: item[1][1] * np.sign(shift)):
        if (back := -move * np.sign(shift)) > max(LEAST_MOVE, LEAST_SHARE * (1 - power) * abs(shift)):
            weakened = (
                f"With the prior {prior} raised to the power {power:g}" if power else f"Without the prior {prior}"
            )
            found.append(f"{weakened}, it moves {back:.1f} towards the MLE.")
            left -= back
    lower, median, upper = np.quantile(draws, [0.025, 0.5, 0.975])
    # To first order in the skewness, this is also the median's distance from the mode in standard deviations.
    skew = (upper + lower - 2 * median) / (upper - lower)
    if left < abs(shift) / 2:
        return " ".join(found[:2])
    if from_bound * shift > 0 and left < BOUND_REACH:
        found.append("The MLE is on or near a bound, while the posterior stays inside it.")
    elif skew * np.sign(shift) > left / 2:
        found.append(f"Its long {'upper' if skew > 0 else 'lower'} tail accounts for about {abs(skew):.1f}.")
    return " ".join(found[:2])


def _move_when_weakened(draws: Array, log_prior: Array, ess: float) -> tuple[float, float]:
    """A power of the prior, and how far the draws move under it. A move within its Monte Carlo error is none."""
    scores = ndtri((draws.argsort().argsort() + 0.5) / len(draws))  # which have a mean, whatever the tails
    for power in POWERS:
        weights = softmax((power - 1) * log_prior)
        if 1 / (weights @ weights) > LEAST_EFFICIENCY * len(weights):
            move = float(weights @ scores)
            error = np.std(len(weights) * weights * (scores - move) - scores) / np.sqrt(min(ess, len(draws)))
            return power, move if abs(move) > ERRORS * error else 0.0
    return 1.0, 0.0


@np.errstate(all="ignore")
def directions_from_bounds(fit: Estimates, x: Array, labelled: Array) -> Array:
    """The direction, if any, in which a bound moves each parameter and derived quantity, from some draws of both.

    A bound matters where the MLE is nearer to it than most draws are spread. It moves what follows the distance to it.
    """
    problem, layout = fit.likelihood.problem, fit.likelihood.layout
    slack = np.array([problem.slack(draw) for draw in x])
    is_near = (problem.slack(fit.solution.x) < slack.std(axis=0)) & ~np.tile(layout.reciprocal, 2)
    directions = np.r_[np.array([1, -1]) @ is_near.reshape(2, -1), np.zeros(labelled.shape[1] - layout.size)]
    for distance in slack.T[is_near]:
        follows = pd.DataFrame(labelled).rank().corrwith(pd.Series(distance).rank()).to_numpy()
        directions = np.where(abs(follows) > IN_STEP, np.sign(follows), directions)
    return directions
