"""A map from unconstrained coordinates onto a support, for the sampler.

Fixed parameters, ties, a prior's own support and bounds that depend on other parameters all come
down to linear constraints. Each coordinate in turn is then squeezed into the interval that the
earlier ones leave it. A bound that is not linear is a wall, which the sampler cannot cross.
"""

from collections.abc import Callable
from functools import cache
from math import inf, log

import numpy as np

from mlesuite.base.progress import announce_compiling
from mlesuite.base.types import Array
from mlesuite.optimize.problem import Indices, Problem, jacobian_along

LINEAR = 1e-8  # a bound that its linearisation predicts to this relative error is linear
ROUNDING = 1e-7  # a coefficient this much below a constraint's largest is left over from differencing
LEAST_PIVOT = 1e-3  # of a tie's largest coefficient: dividing by less would magnify its error


class UnconstrainingTransform:
    """`x = origin + basis @ y`, where `y` keeps `rows @ [y, 1] >= 0` and is a function of any `u`."""

    @np.errstate(all="ignore")
    def __init__(
        self,
        problem: Problem,
        origin: Array,
        scales: Array,
        limits: Array,
        further: Callable[[Array], Array],
        compiled: bool,
    ) -> None:
        """`limits` has more lower and upper bounds, as two rows. The `further` values stay positive if linear."""
        self._forward = _compiled_forward() if compiled else _forward
        self.origin, self.basis = origin, np.diag(scales)[:, problem.free]
        if problem.ties is not None:
            self.basis = _eliminate(self.basis, jacobian_along(problem.ties, origin, self.basis))
        self.size = self.basis.shape[1]
        rows, self.walls = self._linear(problem.slack)
        rows = np.vstack([rows, self._linear(further)[0]])
        box = np.column_stack([np.vstack([self.basis, -self.basis]), np.r_[origin - limits[0], limits[1] - origin]])
        self.rows, self.first = _by_last_entry(np.vstack([rows, box[np.isfinite(box[:, -1])]]), self.size)

    def _linear(self, slack: Callable[[Array], Array]) -> tuple[Array, bool]:
        """The constraints that are linear, as rows, and whether there are others."""
        rows = np.column_stack([jacobian_along(slack, self.origin, self.basis), slack(self.origin)])
        probe = 0.1 * np.cos(np.arange(self.size))
        error = abs(slack(self.origin + self.basis @ probe) - rows @ [*probe, 1])
        finite = np.isfinite(rows[:, -1])
        linear = finite & (error <= LINEAR * abs(rows).sum(axis=1))
        return rows[linear], bool((finite & ~linear).any())

    def forward(self, u: Array) -> tuple[Array, Array, float, Array]:
        """The point, `dy/du`, and the log of its determinant with the gradient of that."""
        y, jacobian, log_det, gradient = self._forward(u, self.rows, self.first)
        return self.origin + self.basis @ y, jacobian, log_det, gradient

    def near_origin(self) -> Array:
        """Coordinates of the origin, moved inside where it is on or beyond a bound."""
        u, y = np.zeros(self.size), np.zeros(self.size)
        for j in range(self.size):
            lower, upper, _, _ = _interval(j, y, self.rows, self.first)
            margin = min(0.5, (upper - lower) / 10)
            if not margin > 0:
                raise ValueError("The priors and the fixed values leave no room for the parameters.")
            y[j] = min(max(0, lower + margin), upper - margin)
            u[j] = (log(y[j] - lower) if lower > -inf else 0) - (log(upper - y[j]) if upper < inf else 0)
        return u


def _eliminate(basis: Array, ties: Array) -> Array:
    """Let the last coordinate of each tie follow from the others."""
    for i in range(len(ties)):
        tie = ties[i]
        if tie.any():
            last = np.flatnonzero(abs(tie) > LEAST_PIVOT * abs(tie).max())[-1]
            substitution = np.delete(np.eye(len(tie)) - np.outer(np.eye(len(tie))[last], tie / tie[last]), last, 1)
            basis, ties = basis @ substitution, ties @ substitution
    return basis


def _by_last_entry(rows: Array, size: int) -> tuple[Array, Indices]:
    """Sort constraints by their last coordinate, adding what they imply of earlier ones (Fourier-Motzkin)."""
    groups = []
    for j in reversed(range(size)):
        rows[:, :size][abs(rows[:, :size]) < ROUNDING * abs(rows[:, :size]).max(axis=1, keepdims=True)] = 0
        own, rows = rows[rows[:, j] != 0], rows[rows[:, j] == 0]
        own = own / abs(own[:, [j]])
        groups.append(own[np.unique(own.round(8), axis=0, return_index=True)[1]])
        implied = [a + b for a in groups[-1] if a[j] > 0 for b in groups[-1] if b[j] < 0]
        rows = np.vstack([rows, *(row for row in implied if abs(row[:size]).max() > ROUNDING)])
    return np.vstack(groups[::-1]), np.cumsum([0, *map(len, groups[::-1])])


def _interval(j: int, y: Array, rows: Array, first: Indices) -> tuple[float, float, int, int]:
    """The ends that earlier coordinates leave to coordinate `j`, and the rows that set them."""
    lower, upper, below, above = -inf, inf, -1, -1
    for r in range(first[j], first[j + 1]):
        rest = rows[r, -1]
        for i in range(j):
            rest += rows[r, i] * y[i]
        if rows[r, j] > 0 and -rest > lower:
            lower, below = -rest, r
        elif rows[r, j] < 0 and rest < upper:
            upper, above = rest, r
    return lower, upper, below, above


def _forward(u: Array, rows: Array, first: Indices) -> tuple[Array, Array, float, Array]:
    size = len(u)
    y, jacobian, log_det, gradient = np.zeros(size), np.zeros((size, size)), 0.0, np.zeros(size)
    for j in range(size):
        lower, upper, below, above = _interval(j, y, rows, first)
        fraction, widening = 0.0, 0.0  # how far y follows the upper end, and one over the width
        if below >= 0 and above >= 0:
            fraction, widening = 1 / (1 + np.exp(-u[j])), 1 / (upper - lower)
            y[j], jacobian[j, j] = lower + fraction / widening, fraction / (1 + np.exp(u[j])) / widening
            gradient[j] = 1 - 2 * fraction
        elif below >= 0:
            y[j], jacobian[j, j], gradient[j] = lower + np.exp(u[j]), np.exp(u[j]), 1.0
        elif above >= 0:
            y[j], jacobian[j, j], gradient[j], fraction = upper - np.exp(-u[j]), np.exp(-u[j]), -1.0, 1.0
        else:
            y[j], jacobian[j, j] = u[j], 1.0
        log_det += np.log(jacobian[j, j])
        for i in range(j):
            of_lower = -rows[below, i] if below >= 0 else 0.0
            of_upper = rows[above, i] if above >= 0 else 0.0
            if of_lower or of_upper:
                for k in range(i + 1):
                    jacobian[j, k] += ((1 - fraction) * of_lower + fraction * of_upper) * jacobian[i, k]
                    gradient[k] += (of_upper - of_lower) * widening * jacobian[i, k]
    return y, jacobian, log_det, gradient


@cache
def _compiled_forward() -> Callable:
    from mlesuite.compiler.numba_function import compile_python, on_compile

    forward = compile_python(_forward, _interval)
    with on_compile(cache(lambda: announce_compiling("the sampler's coordinates"))):
        forward(np.zeros(1), np.zeros((0, 2)), np.zeros(2, int))
    return forward
