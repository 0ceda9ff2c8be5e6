"""A curved upper bound made straight, so that the sampler does not run into it."""

from collections.abc import Callable
from dataclasses import replace
from math import inf, log

import numpy as np

from mlesuite.base.types import Array, Mask
from mlesuite.estimate.problem import Problem, slopes


@np.errstate(all="ignore")
def straightened(
    problem: Problem, origin: Array, scales: Array, candidates: Mask
) -> tuple[Problem, Callable[[Array], Array]]:
    """The problem in coordinates that hold the nearest curved upper bound still, and the map back from them.

    That entry is stretched with the room that the others leave it, and the value includes the Jacobian.
    """
    moves = np.diag(scales)[:, problem.free]
    lower, upper = problem.bounds(origin)
    probe = 0.1 * np.cos(np.arange(moves.shape[1]))
    tilts = slopes(lambda x: problem.bounds(x)[1], origin, moves)
    error = abs(problem.bounds(origin + moves @ probe)[1] - upper - tilts @ probe)
    curved = (
        candidates
        & problem.free
        & (upper > lower)
        & np.isfinite(upper - lower)
        & (error > 1e-8 * abs(tilts).sum(axis=1))
    )
    curved &= error > 1e-12 * abs(upper)
    # Stretching an entry must not move another's bounds, and needs a lower bound that stays put.
    floors = slopes(lambda x: problem.bounds(x)[0], origin, moves)
    curved &= ~floors.any(axis=1)
    curved[problem.free] &= ~np.nan_to_num(np.vstack([floors, tilts])).any(axis=0)
    if not curved.any():
        return problem, lambda x: x
    j = np.where(curved, (upper - origin) / np.linalg.norm(tilts, axis=1), inf).argmin()
    floor, ceiling = lower[j], upper[j]
    nudges = 1e-6 * np.diag(scales)[problem.free & (scales > 0)][tilts[j] != 0]
    per_nudge = nudges / (nudges * nudges).sum(axis=1, keepdims=True)

    def stretch(x: Array) -> float:
        return (problem.bounds(x)[1][j] - floor) / (ceiling - floor)

    def restore(straight: Array, ratio: float | None = None) -> Array:
        x = straight.copy()
        x[j] = floor + (x[j] - floor) * (stretch(straight) if ratio is None else ratio)
        return x

    def evaluate(straight: Array) -> tuple:
        if not (ratio := stretch(straight)) > 0:
            return -inf, np.zeros(len(straight)), np.zeros(1)
        value, gradient, terms = problem.evaluate(restore(straight, ratio))
        tilt = np.array([stretch(straight + nudge) - ratio for nudge in nudges]) @ per_nudge
        moved = gradient + (gradient[j] * (straight[j] - floor) + 1 / ratio) * tilt
        moved[j] = gradient[j] * ratio
        return value + log(ratio), moved, terms

    def bounds(straight: Array) -> tuple[Array, Array]:
        lower, upper = problem.bounds(straight)
        return lower, np.where(np.arange(len(upper)) == j, ceiling, upper)

    return replace(problem, evaluate=evaluate, bounds=bounds), restore
