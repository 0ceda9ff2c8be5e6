"""Errors for a history of surfaces, at a cost that is linear in the number of dates.

A quote reads only its own date's `v0`. So one move of every `v0` at once shows what each would do
alone, and a Hessian takes two gradients for each name of a parameter, not for each entry.
"""

from collections.abc import Iterator

import numpy as np

from mlesuite.base.types import Array, Mask
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.options import quotes
from mlesuite.models.options.least_squares import by_entry, gram
from mlesuite.optimize.curvature import STEP, eigen
from mlesuite.optimize.problem import Trial

FLATTEST = 1e-9
"""Below this curvature, in units of each parameter's own, the general verdict must decide."""


def inverse_information(likelihood: Likelihood, x: Array, held: Mask) -> Array | None:
    """The inverse observed information, with zeros for `held` entries. None if the peak is in doubt."""
    information, moving = np.zeros((len(x), len(x))), np.ix_(~held, ~held)
    for where, steps, ahead, behind in _moves(likelihood, x):
        fall = (behind.gradient - ahead.gradient) / 2
        if len(steps) > 1:  # the dated entries come first, so the shared ones then fill in their rows
            information[where, where] = np.diag(fall[where] / steps)
        else:
            information[:, where.start] = information[where.start] = fall / steps
    sizes = 1 / np.sqrt(information.diagonal()[~held])
    scaled = information[moving] * sizes * sizes[:, None]
    if not np.isfinite(scaled).all():
        return None
    values, vectors = eigen(scaled)
    if (values < FLATTEST).any():
        return None
    covariance, root = np.zeros_like(information), sizes[:, None] * vectors / np.sqrt(values)
    covariance[moving] = root @ root.T
    return covariance


def score_products(likelihood: Likelihood, x: Array) -> Array:
    """The sum over the quotes of the outer product of their scores."""
    date = quotes.date_codes(likelihood.data)
    scores = [
        (ahead.terms - behind.terms) / (2 * steps[date if len(steps) > 1 else 0])
        for _, steps, ahead, behind in _moves(likelihood, x)
    ]
    return gram(by_entry(likelihood, np.column_stack(scores)))


def _moves(likelihood: Likelihood, x: Array) -> Iterator[tuple[slice, Array, Trial, Trial]]:
    """For each parameter, its entries, a small step for each, and the trials on either side."""
    slopes = np.sqrt(quotes.weights(likelihood.data))[:, None] * likelihood.output(x, "linearised", fast=True)[:, 1:]
    precisions = np.append(gram(by_entry(likelihood, slopes)).diagonal(), 2 * likelihood.nobs)
    steps = np.clip(STEP * x[-1] / np.sqrt(precisions), 1e-7 * abs(x), 1e-3)
    for where in likelihood.layout.slices.values():
        move = np.zeros(len(x))
        move[where] = steps[where]
        yield where, steps[where], likelihood.problem.at(x + move), likelihood.problem.at(x - move)
