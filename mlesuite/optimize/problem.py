"""What is to be maximised, and what was found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import inf, isfinite
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import nnls

from mlesuite.base.types import TINY, Array, Mask, Status

type Indices = NDArray[np.intp]

FLAT_LENGTH = 1e6  # stretches a flat direction, so that whatever it moves at all loses its standard error
TIED = 1e-10  # a tie of order one holds, to the rounding of a long sum
PARALLEL = 1e-8  # unit normals this nearly dependent are one constraint
REDUNDANT_TIE = 1e-9  # a singular value this far below the largest marks a tie that the others imply
FAR_CONSTRAINT = 1e12  # caps a distance, relative to the worst breach, so that its square cannot overflow
INFEASIBLE = 1e-14  # an NNLS residual of zero, to rounding, means that the constraints contradict each other
ON_BOUND = 1e-12  # a distance to a bound that is only rounding
NO_STEP = 1e-12  # a squared step, in standard errors, that shows a move to be blocked by the bounds
LINEAR_STEP = 1e-3  # for differences of bounds and ties, which are so nearly linear that it can be long
REACHED = 1e-6  # an end that is missed by this part of the way there has been reached


class Trial(NamedTuple):
    """A point with its log-likelihood (minus infinity where undefined), gradient and pointwise terms."""

    x: Array
    value: float
    gradient: Array
    terms: Array


class Covariance(Protocol):
    """An inverse information matrix, which may be too large to write out. An array is one.

    It may have a `guide`, a cheaper approximation that steers the search, and a `source` for the display.
    """

    def __matmul__(self, vectors: Array, /) -> Array: ...

    def diagonal(self) -> Array: ...


@dataclass(frozen=True)
class Problem:
    """A function of a vector, on a support.

    The constraints are numbered: `i` is the lower bound of entry `i`, and `len(x) + i` its upper one.
    The columns of a *basis* span the moves allowed, and each is about one standard error long.
    """

    evaluate: Callable[[Array], tuple[Array, Array, Array]]
    bounds: Callable[[Array], Sequence[Array]]
    free: Mask
    ties: Callable[[Array], Array] | None = None
    """Values that every move must keep at zero. They are linear, unless this is a `CurvedProblem`."""

    closed_form: Callable[[Array, Mask], Covariance | None] | None = None
    """The inverse information at a point, with some entries held, where it is known."""

    ties_only_identify: bool = False
    """The ties are identifying constraints: they choose among points that fit equally well, and need not hold."""

    @property
    def restricted(self) -> bool:
        """Whether ties are part of the support."""
        return self.ties is not None and not self.ties_only_identify

    def at(self, x: Array) -> Trial:
        value, gradient, terms = self.evaluate(x)
        total = float(value)
        return Trial(x, total if isfinite(total + gradient @ gradient) else -inf, gradient, terms)

    def slack(self, x: Array) -> Array:
        """The distance to each constraint: negative outside the support."""
        lower, upper = self.bounds(x)
        return np.concatenate([x - lower, upper - x])

    def contains(self, x: Array) -> bool:
        lower, upper = self.bounds(x)
        return int(np.count_nonzero((lower <= x) & (x <= upper))) == len(x) and self._is_tied(x)

    def allows(self, x: Array, entry: int) -> bool:
        """Whether an entry can evidently have the value that it has in `x`."""
        return self.contains(x)

    def _is_tied(self, x: Array) -> bool:
        return self.ties is None or self.ties_only_identify or float(abs(self.ties(x)).max()) < TIED

    def constraints(self, x: Array, basis: Array) -> tuple[Indices, Array, Array]:
        """Those that moves can reach: their numbers, distances and inward unit normals, in the basis."""
        slack = self.slack(x)
        numbers = np.flatnonzero(np.isfinite(slack))
        normals = jacobian_along(self.slack, x, basis)[numbers]
        lengths = np.linalg.norm(normals, axis=1)
        reach = lengths > 0
        return numbers[reach], slack[numbers[reach]] / lengths[reach], normals[reach] / lengths[reach, None]

    def clip(self, x: Array, onto: ArrayLike = ()) -> Array:
        """`x` within its bounds and ties, and exactly on the constraints numbered in `onto`."""
        x = self._within_bounds(x, onto)
        if self._is_tied(x) or not np.isfinite(x).all():
            return x
        # Entries make up the gap in proportion to their room, so those on a bound stay there.
        room = np.minimum(self.slack(x).reshape(2, -1).min(axis=0), 1 + abs(x))
        return self._within_bounds(self._tie(x, np.sqrt(room.clip(0))), onto)

    def _tie(self, x: Array, scales: Array) -> Array:
        assert self.ties is not None
        basis = np.diag(scales)[:, self.free]
        jacobian = self.tie_jacobian(x, basis)
        return x - basis @ np.linalg.lstsq(jacobian, self.ties(x), rcond=REDUNDANT_TIE)[0]

    def _within_bounds(self, x: Array, onto: ArrayLike) -> Array:
        on = np.zeros(2 * len(x), bool)
        on[np.asarray(onto, int)] = True
        for _ in range(len(x) + 1):  # moving one entry may move the bounds of later ones
            lower, upper = self.bounds(x)
            moved = np.where(on[len(x) :], upper, np.minimum(x, upper))
            moved = np.where(self.free, np.where(on[: len(x)], lower, np.maximum(moved, lower)), x)
            if not np.count_nonzero(moved != x):
                break
            x = moved
        return x

    def step_inside(self, x: Array, basis: Array, step: Array) -> tuple[Array, Indices]:
        """The nearest step that keeps the linearised constraints, and the numbers of those it meets.

        This is least-distance programming by NNLS (Lawson and Hanson, chapter 23).
        """
        numbers, distances, normals = self.constraints(x, basis)
        excess = -(distances + normals @ step)
        worst = excess.max(initial=0)
        if not 0 < worst < inf:
            return step, numbers[:0]
        system = np.vstack([normals.T, np.maximum(excess / worst, -FAR_CONSTRAINT)])
        system /= np.linalg.norm(system, axis=0)
        target = np.zeros(len(system))
        target[-1] = 1
        multipliers = nnls(system, target, maxiter=30 * len(numbers))[0]
        residual = system @ multipliers - target
        if residual[-1] > -INFEASIBLE:  # no step keeps them all
            return np.zeros_like(step), numbers[:0]
        return step - worst * residual[:-1] / residual[-1], numbers[multipliers > 0]

    def basis(self, x: Array, scales: Array) -> Array:
        """Directions that move each free entry by its scale, and keep the ties."""
        basis = np.diag(scales)[:, self.free & (scales > 0)]
        return basis if self.ties is None else basis @ split(self.tie_jacobian(x, basis))[0]

    def tie_jacobian(self, x: Array, basis: Array) -> Array:
        """The derivative of the ties along each column of the basis."""
        assert self.ties is not None
        return jacobian_along(self.ties, x, basis)

    def tangent(self, x: Array, basis: Array) -> Array:
        """A basis from a point nearby, turned so that it keeps the ties at `x`. Linear ties leave it as it is."""
        return basis

    def lagrangian(self, at: Trial, active: ArrayLike) -> tuple[Problem, Trial]:
        """The problem whose Hessian at a maximum is the curvature along the ties, and that maximum in it."""
        return self, at

    def with_linear_ties(self, x: Array) -> Problem:
        """The problem on the ties' tangent at `x`, without the bounds that they decide."""
        return self

    def decides(self, x: Array, function: Callable[[Array], Array]) -> Mask:
        """Which values of a function are held still by curved ties, together with the fixed entries."""
        return np.zeros(len(function(x)), bool)

    def inside(self, x: Array) -> Array | None:
        """A point of the support near `x`, reached by moving free entries, if there is one."""
        if self.contains(x):
            return x
        scales = np.where(x == 0, 1.0, abs(x))
        if self.restricted:
            x = self._tie(x, scales)
        for _ in range(10):
            if self.slack(x).min() > -ON_BOUND:
                x = self.clip(x)
                return x if self._is_tied(x) else None
            basis = self.basis(x, scales)
            x = x + basis @ self.step_inside(x, basis, np.zeros(basis.shape[1]))[0]
        return None


@dataclass(frozen=True)
class Solution:
    """Where a search ended, and what could be shown of that point."""

    x: Array
    value: float
    status: Status
    inverse_hessian_root: Array | None = None
    """All moves allowed, scaled by the curvature: a head start for a search nearby."""

    cov_root: Array | None = None
    """The covariance is `cov_root @ cov_root.T`: along the active constraints, without flat directions."""

    closed_form: Covariance | None = None
    """The covariance, in place of `cov_root`."""

    active: tuple[int, ...] = ()
    flat: Array | None = None
    """Directions, as columns, in which the log-likelihood does not fall."""

    culprits: tuple[int, ...] = ()
    """The entries that the verdict is about, beyond the active constraints."""

    kink: bool = False
    reason: str = ""
    """A model's own account of the verdict."""

    path: tuple[Array, ...] = field(default=(), repr=False)

    sandwich_root: Array | None = None
    """A root of the sandwich covariance, where it came free with the verdict."""

    misspecification: float = 1.0
    """The largest ratio of a sandwich variance to the Hessian's, in any direction (White, 1982)."""

    lowest_term: float = -inf
    """The least of the pointwise terms, where it is known."""

    stages: tuple[Solution, ...] = field(default=(), repr=False)
    """Where each search ended, if parts of the vector were estimated in turn."""

    @property
    def failed(self) -> bool:
        """The point is no maximum, so its values are no estimates."""
        return self.status in ("unbounded", "not_converged")

    @property
    def regular(self) -> bool:
        return self.status in ("ok", "boundary", "approximate")


def runaways(problem: Problem, solution: Solution) -> list[int]:
    """The entries whose maximum lies at infinity, which a large value stands for."""
    if solution.inverse_hessian_root is not None:
        return []
    size, upper = len(solution.x), problem.bounds(solution.x)[1]
    return [n - size for n in solution.active if n >= size and upper[n - size] == inf]


def jacobian_along(function: Callable[[Array], Array], x: Array, basis: Array) -> Array:
    """The derivative of a cheap and nearly linear function along each column of the basis."""
    base = function(x)
    if not basis.size:
        return np.zeros((len(base), basis.shape[1]))
    steps = np.minimum(LINEAR_STEP, LINEAR_STEP * (1 + abs(x).max()) / (abs(basis).max(axis=0) + TINY))
    return (np.array([function(x + move) for move in (steps * basis).T]) - base).T / steps


def split(normals: Array) -> tuple[Array, Array]:
    """Orthonormal bases, as columns, of the moves along some constraints and of those across them."""
    lengths = np.linalg.norm(normals, axis=1)
    _, singular, vectors = np.linalg.svd(normals[lengths > 0] / lengths[lengths > 0, None])
    rank = int((singular > PARALLEL).sum())
    return vectors[rank:].T, vectors[:rank].T


@np.errstate(all="ignore")
def within_support(problem: Problem, x: Array, ends: Array) -> Array:
    """Each entry's end, cut to what that entry can reach while the other free entries give way."""
    cut = ends.copy()
    for j in np.flatnonzero(np.isfinite(ends) & (ends != x)):
        moved = np.where(np.arange(len(x)) == j, ends, x)
        if not problem.allows(moved, int(j)):
            basis = problem.basis(x, np.where(moved == x, 1e4, 1) * abs(ends[j] - x[j]))
            step = np.linalg.lstsq(basis[[j]], [ends[j] - x[j]])[0]
            step, met = problem.step_inside(x, basis, step)
            reached = problem.clip(x + basis @ step, met)[j]
            cut[j] = ends[j] if abs(reached - ends[j]) < REACHED * abs(ends[j] - x[j]) else reached
    return cut
