"""How far the integral is from the exact one, and how far that moves the estimates."""

from typing import NamedTuple

import numpy as np

from mlesuite.base.types import Array
from mlesuite.latent.conditional import Conditional, Mode
from mlesuite.latent.limits import WithLimits
from mlesuite.latent.marginal import Marginal
from mlesuite.latent.quadrature import RULES
from mlesuite.optimize.curvature import rough_hessian_root
from mlesuite.optimize.problem import Problem
from mlesuite.sparse.factor import inner

WORTH_QUADRATURE, WORTH_MORE_NODES = 0.25, 0.01
"""In standard errors. Short of the first, Laplace's estimates stand, and are those of other software."""

PAIRS, SHRINKAGE, STEP = 4, 0.05, 0.02
"""For the second-order term: antithetic pairs, their distance from the mode, and a difference in standard errors."""

FEWEST_DRAWS, MOST_DRAWS, DRAWN_CELLS = 200, 2000, 10_000_000
PRECISE = 0.01  # a Monte Carlo error in the log-likelihood at which importance sampling stops

APART = 3.0  # standard deviations between two modes
SLIGHT = 5.0  # a mode with this much less log-mass, for each latent variable that sets it apart, does not matter
ROUGHLY = 1e-4  # the tolerance that tells one mode from another


class ImportanceSample(NamedTuple):
    error: float
    """The exact log-likelihood less Laplace's."""

    mc_error: float
    effective_draws: float
    """In the group that has the fewest."""


def nodes_needed(likelihood: WithLimits, problem: Problem, x: Array, cov_root: Array | None) -> int | None:
    """Those of a finer rule, if there is one and it would move the estimates."""
    marginal = likelihood.marginal
    finer = marginal.groups.finer(marginal.nodes)
    if finer is None or (mode := marginal.conditional.mode(likelihood.inside(x))) is None:
        return None
    with np.errstate(all="ignore"):
        cov_root = rough_hessian_root(problem, problem.at(x)) if cov_root is None else cov_root
    distance = np.linalg.norm(shift(marginal, mode, cov_root))
    if marginal.nodes == 1:
        return (marginal.groups.finer(finer) or finer) if distance > WORTH_QUADRATURE else None
    return finer if distance > WORTH_MORE_NODES else None


def shift(marginal: Marginal, mode: Mode, cov_root: Array) -> Array:
    """Newton's step from the estimates towards the exact likelihood's maximum, along the columns of `cov_root`."""
    if marginal.groups.finer(1) is None:
        return _slope_of_next_term(marginal.conditional, mode, cov_root)
    coarse, fine = _neighbouring_rules(marginal, mode)
    return (fine[1] - coarse[1]) @ cov_root


def of_quadrature(marginal: Marginal, mode: Mode) -> float:
    """What a finer rule adds to the log-likelihood."""
    coarse, fine = _neighbouring_rules(marginal, mode)
    return fine[0] - coarse[0]


def _neighbouring_rules(marginal: Marginal, mode: Mode) -> list[tuple[float, Array]]:
    """The integrals by its rule and the next. The finest that can be afforded is compared with the one before."""
    finer = marginal.groups.finer(marginal.nodes) or marginal.nodes
    return [marginal.integral(mode, nodes) for nodes in (RULES[RULES.index(finer) - 1], finer)]


def _slope_of_next_term(conditional: Conditional, mode: Mode, cov_root: Array) -> Array:
    normals = SHRINKAGE * np.random.default_rng(0).standard_normal((PAIRS, len(mode.u)))
    moved = [conditional.search(mode.x + STEP * column, mode.u, ROUGHLY**2) for column in cov_root.T]
    base, *others = (np.nan if at is None else next_term(conditional, at, normals) for at in (mode, *moved))
    return (np.array(others) - base) / STEP


def next_term(conditional: Conditional, mode: Mode, normals: Array) -> float:
    """The first term that Laplace's approximation leaves out (Shun and McCullagh, 1995), from shrunken normals.

    It is the mean of the log weight's quartic part, plus half the variance of its cubic part. The variance comes from
    that part's gradient, whose square is a sum over the latent variables, so that a few draws are enough.
    """
    quartic, gradients = 0.0, np.zeros(normals.shape)
    for z, gradient in zip(normals, gradients):
        move = mode.factor.root(z)
        (ahead, slope, _), (behind, opposite, _) = (conditional.at_point(mode.x, mode.u + m) for m in (move, -move))
        quartic += ((ahead + behind + inner(z, z)) / 2 - mode.value) / SHRINKAGE**4 / len(normals)
        gradient[:] = mode.factor.root_transposed((slope + opposite) / 2 - mode.slope) / SHRINKAGE**2
    squares, total = (gradients**2).sum() / len(normals), gradients.sum(axis=0)
    linear = (inner(total, total) / len(normals) - squares) / (
        len(normals) - 1
    )  # the variance of the first Hermite part
    return float(quartic + (linear + (squares - linear) / 3) / 2)


@np.errstate(all="ignore")
def importance_sample(marginal: Marginal, mode: Mode) -> ImportanceSample:
    """Antithetic draws from the normal approximation, centred on the conditional mean. Each group is averaged alone."""
    conditional, groups, size = marginal.conditional, marginal.groups, len(mode.u)
    most, rng = int(np.clip(DRAWN_CELLS // size, FEWEST_DRAWS, MOST_DRAWS)), np.random.default_rng(0)
    centre = mode.factor.root_transposed(conditional.skew(mode))

    def log_weights(z: Array) -> Array:
        recentring = np.bincount(groups.of_latent, centre * (z + centre / 2))
        return np.nan_to_num(groups.log_weights(mode, z + centre) - recentring, nan=-np.inf, neginf=-np.inf)

    sums = sums_of_squares = np.full(groups.count, -np.inf)
    for pairs in range(1, most // 2 + 1):
        z = rng.standard_normal(size)
        pair = np.logaddexp(log_weights(z), log_weights(-z))
        sums, sums_of_squares = np.logaddexp(sums, pair), np.logaddexp(sums_of_squares, 2 * pair)
        squares = np.exp(sums_of_squares - 2 * sums)
        if (mc_error := np.sqrt((squares - 1 / pairs).clip(0).sum())) < PRECISE and 2 * pairs >= FEWEST_DRAWS:
            break
    return ImportanceSample(float((sums - np.log(2 * pairs)).sum() - mode.value), float(mc_error), 2 / squares.max())


def has_another_mode(conditional: Conditional, mode: Mode) -> bool:
    """Whether a search from the far side of the prior's centre ends at another mode that has some mass."""
    if (other := conditional.search(mode.x, 2 * conditional.typical(mode.x) - mode.u, ROUGHLY)) is None:
        return False
    apart = np.count_nonzero((other.u - mode.u) ** 2 > APART**2 * mode.factor.inverse_diagonal)
    return bool(apart and other.value + other.log_volume > mode.value + mode.log_volume - SLIGHT * apart)
