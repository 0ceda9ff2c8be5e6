"""Covariance estimators, and the delta method. A covariance is handled as a root `R`, with `R @ R.T`."""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np

from mlesuite.base.types import Array, Mask
from mlesuite.inference.bandwidth import bartlett_past
from mlesuite.optimize.curvature import eigen, scores
from mlesuite.optimize.kinks import across_kinks
from mlesuite.optimize.problem import Covariance, Problem, Solution

type Kind = Literal["hessian", "opg", "sandwich", "hac"]

KINDS = get_args(Kind.__value__)
LARGEST = 3000
"""The most parameters for which a closed-form covariance is written out."""


def hessian_root(solution: Solution) -> Array:
    """A root of the inverse observed information. It is missing where there is no maximum."""
    size = len(solution.x)
    if solution.closed_form is None:
        return np.full((size, 1), np.nan) if solution.cov_root is None else solution.cov_root
    return closed_form_root(solution.closed_form, np.ones(size, bool))


def closed_form_root(covariance: Covariance, entries: Mask) -> Array:
    """A root of the block of some entries."""
    size, count = len(entries), int(entries.sum())
    if count > LARGEST or size * count > 1e8:
        raise ValueError(f"A covariance of {count:,} parameters is too large to write out. `se` has its diagonal.")
    picks = np.zeros((size, count))
    picks[entries, range(count)] = 1
    errors = np.sqrt(covariance.diagonal()[entries])
    moving = errors > 0
    block = (covariance @ picks)[entries][np.ix_(moving, moving)]
    values, vectors = eigen(block / np.outer(errors[moving], errors[moving]))
    root = np.zeros((count, len(values)))
    root[moving] = errors[moving, None] * vectors * np.sqrt(values.clip(0))
    return root[:, values > 0]


@np.errstate(all="ignore")
def score_root(kind: Kind, problem: Problem, solution: Solution, root: Array, lags: int = 0) -> Array:
    """A root of an estimator that uses the scores, given the Hessian's, along which the information is one."""
    if not np.isfinite(root).all() or not root.size:
        return root
    at = problem.at(solution.x)
    if solution.kink and kind != "opg":  # that root is the outer product's, which would cancel the meat
        root = across_kinks(problem, at, root)
        if not np.isfinite(root).all():
            return root
    found = scores(problem, at, root)
    if np.count_nonzero(found.any(axis=1)) <= min(root.shape[1], 10):  # scores sum to zero, so these few say nothing
        return root * np.nan
    meat = found.T @ found
    if lags:
        lagged = found.T @ bartlett_past(found, lags)
        meat += lagged + lagged.T
    values, vectors = eigen(meat) if np.isfinite(meat).all() else (np.full(len(meat), np.nan), meat)
    if kind == "opg":
        return root @ vectors / np.sqrt(np.where(values > 1e-12 * values[-1], values, np.nan))
    return root @ vectors * np.sqrt(values.clip(0))


def errors_of(moves: Array, flat_moves: Array | None) -> Array:
    """Standard errors of quantities, from how they move along a root and along the flat directions.

    One that cannot move, or that moves where the likelihood is flat, has none.
    """
    errors = np.sqrt((moves * moves).sum(axis=1))
    errors[errors == 0] = np.nan
    if flat_moves is not None:
        errors[~(abs(flat_moves).max(axis=1) <= 1e-2 * errors)] = np.nan
    return errors


@np.errstate(all="ignore")
def delta(function: Callable[[Array], Array], solution: Solution, root: Array) -> tuple[Array, Array]:
    """A function's values at the maximum, and their standard errors."""
    x = solution.x
    values = np.ravel(function(x))

    def along(frame: Array) -> Array:
        moves = np.zeros((len(values), frame.shape[1]))
        for j, column in enumerate(frame.T):
            step = 1e-4 * min(1, 10 * np.min(abs(x / column), where=x * column != 0, initial=1)) or 1e-8
            change = np.ravel(function(x + step * column)) - np.ravel(function(x - step * column))
            moves[:, j] = np.where(abs(change) <= 1e-12 * abs(values), 0, change / (2 * step))
        return moves

    if not np.isfinite(root).all():
        return values, np.full(len(values), np.nan)
    errors = errors_of(along(root), None if solution.flat is None else along(solution.flat))
    return values, np.where(np.isfinite(values + errors), errors, np.nan)
