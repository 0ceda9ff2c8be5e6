"""Coordinates in which a posterior is nearly a standard normal, so that NUTS takes few steps.

As a rule the normal approximation at the mode will do. On a curved ridge or in a funnel, one coordinate is followed
along the ridge, and the others are measured by their normal approximation given that one. Either map is one to one,
so a poor fit costs only time.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import inf, isfinite
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtri

from mlesuite.base.types import Array
from mlesuite.bayes.coordinates import Spline, Whitening
from mlesuite.optimize.climb import NO_BOUNDS, climb
from mlesuite.optimize.curvature import rough_hessian_root, scales, settle
from mlesuite.optimize.problem import Problem

type LogDensity = Callable[[Whitening, Array], tuple[float, Array]]

SCOUTS = 500  # random points among which to find a start, where the posterior is zero at the MLE
NEAR_MODE = 1e-4  # a squared Newton step: 0.01 standard deviations from the mode is near enough

TRIALS = 64  # standard normal draws on which a whitening is judged
GOOD_ENOUGH = 0.2  # a misfit that NUTS hardly notices
WORTH_IT = 0.85  # to this part of the misfit a ridge must lower it, to repay its cost for each gradient
CANDIDATES, LARGEST_RIDGE = 3, 40  # coordinates that are tried, and the most that a posterior may have for that
DEPTH, MOST_STEPS = 10, 60  # a ridge is followed until the marginal log-density has fallen so far, or for so long
ON_COURSE, OFF_COURSE = 0.5, 3.0  # standard deviations by which a predicted point may miss, for a longer step or at all
LEAST_SLICES = 5
FINE, FURTHEST_SCORE = 16, 5  # points for each step in the integral of the marginal density, and where it is cut off


class Slice(NamedTuple):
    """The normal approximation given one coordinate, which is at `position`."""

    position: float
    centre: Array
    cov_root: Array
    log_mass: float


def whitening_for(log_density: LogDensity, u: Array) -> Whitening:
    """The best that is found, for a posterior that has mass near `u`."""
    problem = _as_problem(partial(log_density, affine(np.zeros(len(u)), np.eye(len(u)))), len(u))
    centre, cov_root = _normal_approximation(problem, u)
    best = affine(centre, cov_root)
    if not 1 < len(u) <= LARGEST_RIDGE:
        return best
    trials = np.random.default_rng(0).standard_normal((TRIALS, len(u)))

    def misfits(whitening: Whitening) -> Array:
        """The logs of the terms of Fisher's divergence from a standard normal."""
        found = [(*log_density(whitening, z), z) for z in trials]
        return np.log1p([np.sum((gradient + z) ** 2) if isfinite(value) else np.nan for value, gradient, z in found])

    linear = misfits(best)
    if not (inside := np.isfinite(linear)).any():
        return best
    least, distances = linear[inside].mean(), abs(trials[inside] @ cov_root.T)
    blame = (linear[inside] - least) @ distances / distances.std(axis=0)
    to_beat = least * WORTH_IT
    for j in np.argsort(-blame)[:CANDIDATES]:
        if least > GOOD_ENOUGH and (ridge := _along_ridge(problem, centre, cov_root, j)) is not None:
            misfit = np.nan_to_num(misfits(ridge), nan=linear[inside].max()).mean()
            if misfit < min(least, to_beat):
                best, least = ridge, misfit
    return best


def affine(centre: Array, cov_root: Array) -> Whitening:
    """`u = centre + cov_root @ z`."""
    identity, constant = np.eye(2).reshape(1, 2, 1, 2), np.array([[np.vstack([centre, 0 * centre, cov_root])]])
    return Whitening(Spline(np.zeros(2), identity), Spline(np.zeros(2), constant))


def _as_problem(log_density: Callable[[Array], tuple[float, Array]], size: int) -> Problem:
    def evaluate(u: Array) -> tuple[Array, Array, Array]:
        value, gradient = log_density(np.array(u, order="C"))
        return np.array(value), gradient, np.array([value])

    everywhere = np.full(size, -inf), np.full(size, inf)
    return Problem(evaluate, lambda _: everywhere, np.ones(size, bool))


def _normal_approximation(problem: Problem, u: Array) -> tuple[Array, Array]:
    """The posterior's mode, and a root of its covariance."""
    at = problem.at(u)
    if not isfinite(at.value):  # a prior's support may have a curved edge, with the MLE beyond it
        moves = np.random.default_rng(0).normal(size=(SCOUTS, len(u))) * np.geomspace(1, 30, SCOUTS)[:, None]
        at = max(map(problem.at, u + moves), key=lambda trial: trial.value)
    if not isfinite(at.value):
        raise ValueError("The posterior is zero near the MLE. Check that the priors are valid, and cover it.")
    if not scales(problem, at)[0].all():
        raise ValueError("A parameter changes neither the likelihood nor a prior. Fix it, or give it a prior.")
    at, cov_root, _ = climb(problem, at, rough_hessian_root(problem, at), NEAR_MODE)
    curvature = settle(problem, at, cov_root, NO_BOUNDS)
    return at.x, curvature.inverse_hessian_root if curvature.settled else cov_root


def _along_ridge(problem: Problem, centre: Array, cov_root: Array, j: int) -> Whitening | None:
    """Splines through the slices along coordinate `j`. None if too few of them have a mode."""
    from scipy.interpolate import CubicSpline

    # A coordinate that the others all but determine goes last, where it is a plain function of them.
    given_others = 1 / np.linalg.norm(np.linalg.pinv(cov_root), axis=0) / np.linalg.norm(cov_root, axis=1)
    order = [j, *(i for i in np.argsort(-given_others) if i != j)]
    root = _triangular(cov_root, order)
    problem = replace(problem, free=np.arange(len(centre)) != j)
    if (first := _slice(problem, order, centre, root[:, 1:])) is None:
        return None
    below, above = (list(_follow(problem, order, first, sign * root[:, 0])) for sign in (-1, 1))
    slices = [*below[::-1], first, *above]
    if len(slices) < LEAST_SLICES:
        return None
    positions, centres, roots, log_masses = map(np.array, zip(*slices))
    diagonals = roots[:, order[1:], range(len(order) - 1)]
    log_scales, shears = (np.insert(part, 0, 0, axis=-1) for part in (np.log(diagonals), roots / diagonals[:, None]))
    parts = np.concatenate([centres[:, None], log_scales[:, None], shears], axis=1)
    if not np.isfinite(parts).all() or not (np.diff(positions) > 0).all():
        return None
    position = _by_normal_score(positions, log_masses)
    return position and Whitening(position, _spline(positions, CubicSpline(positions, parts).c))


def _by_normal_score(positions: Array, log_masses: Array) -> Spline | None:
    """The quantile function of the marginal distribution along a ridge, and its slope. None unless that is positive."""
    from scipy.interpolate import CubicSpline

    grid = np.interp(np.arange(FINE * (len(positions) - 1) + 1) / FINE, range(len(positions)), positions)
    density = np.exp(CubicSpline(positions, log_masses - log_masses.max())(grid))
    # The tails go on falling as they last did, or else end within a step.
    tails = density[[0, -1]] * np.diff(positions)[[0, -1]] / (log_masses[[1, -2]] - log_masses[[0, -1]]).clip(1)
    below = np.cumsum([tails[0], *(np.diff(grid) * (density[1:] + density[:-1]) / 2)])
    scores = ndtri(below[::FINE] / (below[-1] + tails[1]))
    kept = abs(scores) < FURTHEST_SCORE
    if kept.sum() < LEAST_SLICES or not (np.diff(scores[kept]) > 0).all():
        return None
    quantile = CubicSpline(scores[kept], positions[kept], bc_type="natural")  # so the slope is constant beyond it
    slope = quantile.derivative()
    if len(slope.roots(extrapolate=False)):
        return None
    return _spline(quantile.x, np.stack([quantile.c, np.insert(slope.c, 0, 0, axis=0)], axis=-1)[:, :, None])


def _spline(knots: Array, by_power: Array) -> Spline:
    return Spline(knots.copy(), by_power.swapaxes(0, 1).copy())


def _follow(problem: Problem, order: list[int], first: Slice, tangent: Array) -> Iterator[Slice]:
    """The slices on one side of the first, by prediction and correction. Steps are in lengths of the tangent."""
    slices, travelled, step, highest = [first], [0.0], 0.25, first.log_mass
    for _ in range(MOST_STEPS):
        last, guess = slices[-1], first.centre + step * tangent
        if len(slices) > 1:
            recent = np.array(travelled[-4:]) - travelled[-1] - step
            guess = np.polyfit(recent, [each.centre for each in slices[-4:]], len(recent) - 1)[-1]
        found, miss = _slice(problem, order, guess, last.cov_root), inf
        if found is not None:
            others = order[1:]
            miss = np.linalg.norm(solve_triangular(found.cov_root[others], (found.centre - guess)[others], lower=True))
        if found is None or miss > OFF_COURSE:
            step /= 2
            continue
        yield found
        slices.append(found)
        travelled.append(travelled[-1] + step)
        highest = max(highest, found.log_mass)
        if found.log_mass < highest - DEPTH:
            return
        step = min(step * (1.5 if miss < ON_COURSE else 1), max(1, travelled[-1] / 3))


def _slice(problem: Problem, order: list[int], guess: Array, cov_root: Array) -> Slice | None:
    at = problem.at(guess)
    if not isfinite(at.value):
        return None
    at, cov_root, converged = climb(problem, at, cov_root, NEAR_MODE, iterations=30)
    if not converged or not (curvature := settle(problem, at, cov_root, NO_BOUNDS)).settled:
        return None
    root = _triangular(curvature.inverse_hessian_root, order[1:])
    return Slice(at.x[order[0]], at.x, root, at.value + np.log(root[order[1:]].diagonal()).sum())


def _triangular(cov_root: Array, order: list[int]) -> Array:
    """The root of the same covariance whose rows, taken in this order, are its Cholesky factor."""
    upper = np.linalg.qr(cov_root[order].T, "r")
    root = np.zeros(cov_root.shape)
    root[order] = upper.T * np.sign(upper.diagonal())
    return root
