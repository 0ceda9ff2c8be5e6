"""Levenberg-Marquardt steps, which carry a start to the least sum of squares far sooner than BFGS does."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.sparse import csr_array

from mlesuite.base.types import Array
from mlesuite.model.likelihood import Likelihood
from mlesuite.models.options import quotes

type Linearised = Callable[[Array], tuple[float, Array, Array]]
"""Maps a point to its mean squared residual, and to the means of `J'J` and `J'r` for the slopes `J` of the fit."""

LONGEST = 1.5
"""The longest step, as the log of a factor."""


@np.errstate(all="ignore")
def least_squares(
    linearised: Linearised, x: Array, lower: Array, upper: Array, usual: Array, enough: float
) -> tuple[Array, float]:
    """The point reached, and its mean square. The search ends when a step promises less than a share `enough`.

    Steps are relative, so they need no units. An entry closes in on a bound by factors, and never crosses
    it. It leaves one by a share of its `usual` size, so it cannot stick there.
    """
    square, products, pull = linearised(x)
    damping = 1e-2
    for _ in range(200 if len(x) else 0):
        scale = np.minimum(np.where(pull > 0, upper - x, x - lower), np.maximum(abs(x), abs(usual)))
        system, slope = products * scale * scale[:, None] / square, pull * scale / square
        step, damping = _damped_step(system, slope, damping)
        promise = step @ (2 * slope - system @ step)
        if not promise > enough:
            break
        room = np.where(step > 0, upper - x, x - lower)
        move = np.where(np.isinf(room), scale * np.expm1(abs(step)), -room * np.expm1(-abs(step) * scale / room))
        trial = x + np.sign(step) * np.nan_to_num(move)
        found = linearised(trial)
        kept = (1 - found[0] / square) / promise
        if kept > 0 and np.isfinite(found[1].sum()):
            x, (square, products, pull) = trial, found
        damping *= 0.1 if kept > 0.7 else 1 if kept > 0.25 else 5
    alone = x + pull / products.diagonal()  # an entry that would cross its bound has all but reached it
    return np.where(alone < lower, lower, np.where(alone > upper, upper, x)), square


def _damped_step(system: Array, slope: Array, damping: float) -> tuple[Array, float]:
    """The step under the least damping, from this one up, that keeps it short. Zero if there is none."""
    identity = np.eye(len(slope))
    for _ in range(60):
        _, step, failed = dposv(system + damping * identity, slope)
        if not failed and abs(step).max() <= LONGEST:
            return step, damping
        damping *= 3
    return np.zeros(len(slope)), damping


def by_entry(likelihood: Likelihood, columns: Array) -> Array | csr_array:
    """From a column for each leading parameter to one for each entry. In a history a quote has its date's alone."""
    if not quotes.dates(likelihood.data):
        return columns
    layout, (rows, count), date = likelihood.layout, columns.shape, quotes.date_codes(likelihood.data)
    entries = [layout.slices[block.name].start + date * bool(block.shape) for block in layout.blocks[:count]]
    return csr_array((columns.ravel(), np.column_stack(entries).ravel(), count * np.arange(rows + 1)))


def gram(matrix: Array | csr_array) -> Array:
    products = matrix.T @ matrix
    return products if isinstance(products, np.ndarray) else products.toarray()
