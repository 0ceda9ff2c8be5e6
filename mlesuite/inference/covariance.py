"""Covariance estimators, and the delta method. A covariance is handled as a root `R`, with `R @ R.T`."""

from collections.abc import Callable
from functools import partial
from typing import Literal, get_args

import numpy as np

from mlesuite.base.types import Array, Mask
from mlesuite.inference.bandwidth import bartlett_past
from mlesuite.optimize.curvature import STEP, eigen, scores
from mlesuite.optimize.kinks import SINGULAR, across_kinks
from mlesuite.optimize.problem import Covariance, Problem, Solution

type Kind = Literal["hessian", "opg", "sandwich", "hac"]

KINDS = get_args(Kind.__value__)
LARGEST = 3000
"""The most parameters for which a closed-form covariance is written out."""

UNMOVED = 1e-2  # a flat direction that moves a quantity by less, in its standard errors, leaves it determined
LEAST_STEP = 1e-8  # replaces a step that has underflowed to zero
NO_CHANGE = 1e-12  # a relative change that is rounding, so that the derivative is zero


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
    se = np.sqrt(covariance.diagonal()[entries])
    moving = se > 0
    block = (covariance @ picks)[entries][np.ix_(moving, moving)]
    values, vectors = eigen(block / np.outer(se[moving], se[moving]))
    cov_root = np.zeros((count, len(values)))
    cov_root[moving] = se[moving, None] * vectors * np.sqrt(values.clip(0))
    return cov_root[:, values > 0]


@np.errstate(all="ignore")
def score_root(kind: Kind, problem: Problem, solution: Solution, cov_root: Array, lags: int = 0) -> Array:
    """A root of an estimator that uses the scores, given the Hessian's, along which the information is one."""
    if not np.isfinite(cov_root).all() or not cov_root.size:
        return cov_root
    at = problem.at(solution.x)
    if solution.kink and kind != "opg":  # that root is the outer product's, which would cancel the meat
        cov_root = across_kinks(*problem.lagrangian(at, solution.active), cov_root)
        if not np.isfinite(cov_root).all():
            return cov_root
    found = scores(problem, at, cov_root)
    if np.count_nonzero(found.any(axis=1)) <= min(
        cov_root.shape[1], 10
    ):  # scores sum to zero, so these few say nothing
        return cov_root * np.nan
    meat = found.T @ found
    if lags:
        lagged = found.T @ bartlett_past(found, lags)
        meat += lagged + lagged.T
    values, vectors = eigen(meat) if np.isfinite(meat).all() else (np.full(len(meat), np.nan), meat)
    if kind == "opg":
        return cov_root @ vectors / np.sqrt(np.where(values > SINGULAR * values[-1], values, np.nan))
    return cov_root @ vectors * np.sqrt(values.clip(0))


def standard_errors(moves: Array, flat_moves: Array | None) -> Array:
    """Standard errors of quantities, from how they move along a root and along the flat directions.

    One that cannot move, or that moves where the likelihood is flat, has none.
    """
    se = np.linalg.norm(moves, axis=1)
    se[se == 0] = np.nan
    if flat_moves is not None:
        se[~(abs(flat_moves).max(axis=1) <= UNMOVED * se)] = np.nan
    return se


@np.errstate(all="ignore")
def delta(function: Callable[[Array], Array], solution: Solution, cov_root: Array) -> tuple[Array, Array]:
    """A function's values at the maximum, and their standard errors."""
    values, along = np.ravel(function(solution.x)), partial(moves_along, function, solution.x)
    if not np.isfinite(cov_root).all():
        return values, np.full(len(values), np.nan)
    se = standard_errors(along(cov_root), None if solution.flat is None else along(solution.flat))
    return values, np.where(np.isfinite(values + se), se, np.nan)


@np.errstate(all="ignore")
def moves_along(function: Callable[[Array], Array], x: Array, basis: Array) -> Array:
    """A function's derivative along each column of a basis. Along a root, it is a root of the function's covariance."""
    values = np.ravel(function(x))
    moves = np.zeros((len(values), basis.shape[1]))
    for j, column in enumerate(basis.T):
        step = STEP * min(1, 10 * np.min(abs(x / column), where=x * column != 0, initial=1)) or LEAST_STEP
        change = np.ravel(function(x + step * column)) - np.ravel(function(x - step * column))
        moves[:, j] = np.where(abs(change) <= NO_CHANGE * abs(values), 0, change / (2 * step))
    return moves
