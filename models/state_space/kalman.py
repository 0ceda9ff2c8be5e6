"""The Kalman filter as a graph, after Durbin and Koopman (2012), sections 5.2 and 6.4.

It takes the table one cell at a time. So nothing is inverted, a missing cell is a skipped update,
and the step is the same size however many series there are.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import ROUNDING, Array
from mlesuite.compiler.scans import static_shape
from mlesuite.likelihood.distributions import NormalErrors
from mlesuite.likelihood.lowering import recursion
from mlesuite.likelihood.tracing import fixed, follow
from mlesuite.models.state_space.system import System

DIFFUSE_TOLERANCE = 1e-13
"""A cell tells of a diffuse state if its diffuse variance is more than this share of what it could be."""

STATE_EQUATION = ("state_intercept", "transition", "state_cov", "state_cov_slope")
MATRICES = ("design", "obs_intercept", "obs_cov", *STATE_EQUATION)


def cells(y: Array) -> dict[str, Array]:
    """A table with gaps as the filter's inputs."""
    seen = ~np.isnan(y)
    return {"y": np.where(seen, y, 0.0), "seen": seen.astype(float)}


class Cell(NamedTuple):
    """The system at one cell, or with a leading axis at every cell."""

    d: Variable
    Z: Variable
    H: Variable
    c: Variable
    T: Variable
    Q: Variable
    G: Variable
    counts: Variable
    K_inf: Variable
    last: Variable


def _predict(a: Variable, P: Variable, cell: Cell) -> tuple[Variable, Variable, Variable]:
    """A cell's mean, its covariance `M` with the state, and its variance `F`."""
    M = _times(_mirrored(P), cell.Z)
    return cell.d + (cell.Z * a).sum(axis=-1), M, (cell.Z * M).sum(axis=-1) + cell.H


def _filter(a: Variable, P: Variable, y: Variable, cell: Cell) -> tuple[Variable, Variable, Variable]:
    """The state's mean and covariance given a cell, and the gain `K`: usual, diffuse, or none."""
    mean, M, F = _predict(a, P, cell)
    informs = pt.switch(F > 0, cell.counts, 0.0)  # without noise, earlier cells can determine this one
    K = M * (informs / pt.switch(informs, F, 1.0))[..., None] + cell.K_inf
    P = _mirrored(P) - _outer(K, M) + _outer(cell.K_inf * F[..., None] - M, cell.K_inf)
    return a + K * (y - mean)[..., None], _mirrored(P), K


def observe(
    system: System, y: Variable, seen: Variable, uneven: Mapping[str, Variable] | None = None, is_diffuse: Any = 1.0
) -> ms.Outputs:
    """Declare `y` as observed under a system in full shapes. Each cell is normal, given those before it.

    Where rows are unevenly spaced, `uneven` has the parts of the state equation from each row to the next.
    Unless the start `is_diffuse`, the diffuse states begin at zero.
    """
    n, (p, m) = y.shape[0], system.design.type.shape[-2:]
    p = y.shape[1] if p is None else p

    def by_cell(array: Variable, *core: int) -> Variable:
        if array.ndim == 1 + len(core) and p == 1:
            return array[0]
        return pt.specify_shape(pt.broadcast_to(array, (n, p, *core)).reshape((-1, *core)), (None, *core))

    Z, last = (
        by_cell(system.design, m),
        by_cell(pt.zeros((p,))[-1].set(1.0) if isinstance(p, Variable) else pt.constant(np.eye(p)[-1])),
    )
    used, diffuse = _diffuse_start(system, Z, seen.ravel() * is_diffuse, last)
    counts, matrices = seen.ravel() - used, {name: getattr(system, name) for name in MATRICES}
    moves = {name: by_cell(rows[:, None], *matrices[name].type.shape) for name, rows in (uneven or {}).items()}
    c, T, Q, G = ((matrices | moves)[name] for name in STATE_EQUATION)
    d, H = by_cell(system.obs_intercept), by_cell(system.obs_cov)
    every_cell = Cell(d, Z, H, c, T, Q, G, counts, diffuse["K_inf"], last)

    def distribution(state: tuple[Variable, Variable], **row: Variable) -> Variable:
        mean, _, F = _predict(*state, every_cell._replace(**row))
        return NormalErrors().dist(mean, pt.switch(row["counts"], pt.maximum(F, 0), 1.0))

    def update(state: tuple[Variable, Variable], y: Variable, **row: Variable) -> tuple[Variable, Variable]:
        """After a row's last cell, move on a period."""
        cell = every_cell._replace(**row)
        a, P, _ = _filter(*state, y, cell)
        P_next = _mirrored(cell.T @ P @ cell.T.T + cell.Q + cell.G * pt.maximum(a, 0) * np.eye(m))
        return pt.switch(cell.last, cell.c + _times(cell.T, a), a), pt.switch(cell.last, P_next, P)

    mean, cov = _first_state(system)
    initial, rows = (pt.specify_shape(mean, m), pt.specify_shape(cov, (m, m))), _by_row(every_cell._asdict())
    a_before, P_before = ms.process(distribution, update, initial=initial, observed=y, scored=counts, **rows)
    predicted, M, F = _predict(a_before, P_before, every_cell)
    a, P, K = _filter(a_before, P_before, y.ravel(), every_cell)

    ahead = (system.obs_intercept + (system.design * a_before[::p, None]).sum(-1)).reshape(y.shape)
    known, v = pt.eq(used.reshape((n, p)).sum(axis=1), 0), y.ravel() - predicted
    filtered = {"counts": counts, "used": used, "v": v, "F": F, "M": M, "K": K, "a": a[p - 1 :: p], "P": P[p - 1 :: p]}
    return ms.Outputs(
        fitted=pt.switch(known if y.ndim == 1 else known[:, None], ahead, np.nan),
        residuals=pt.switch(counts, v / pt.sqrt(F), np.nan).reshape(y.shape),
        extra={**matrices, **(uneven or {}), **diffuse, **filtered},
    )


def _diffuse_start(system: System, Z: Variable, seen: Variable, last: Variable) -> tuple[Variable, dict[str, Variable]]:
    """Which cells the diffuse states use up, and the gain that they get instead of the usual one.

    The infinite part of the state's covariance is `A A'`, and each such cell takes one from its rank.
    """
    m = len(system.diffuse)
    # No result depends on the size of `A`. Matching it to the design keeps `DIFFUSE_TOLERANCE` free of units.
    reach = disconnected_grad(abs(system.design).reshape((-1, m)).max(axis=0))
    scale = pt.specify_shape(1 / pt.switch(reach > 0, reach, 1.0), m)
    if not system.diffuse.any():
        nothing = {"K_inf": pt.zeros(m), "F_inf": pt.zeros_like(seen), "A": pt.zeros((seen.shape[0], m, 0))}
        return pt.zeros_like(seen), nothing | {"scale": scale}
    given = {"seen": seen, "Z": Z, "last": last}

    def step(state: list[Variable], *row: Variable) -> tuple[list[Variable], list[Variable]]:
        (A, rank), cell = state, given | dict(zip(_by_row(given), row))
        seen, Z, last = cell["seen"], cell["Z"], cell["last"]
        w = _times(A.T, Z)
        F_inf = (w * w).sum()
        used = pt.switch(F_inf > DIFFUSE_TOLERANCE * ((Z * scale) ** 2).sum(), seen, 0.0)
        K_inf = _times(A, w) * (used / pt.switch(used, F_inf, 1.0))
        A = (A - _outer(K_inf, w)) * pt.minimum(rank - used, 1)  # exactly zero once no rank is left
        return [pt.switch(last, system.transition @ A, A), rank - used], [used, K_inf, F_inf, A]

    first = [scale[:, None] * np.eye(m)[:, system.diffuse], pt.constant(np.float64(system.diffuse.sum()))]
    used, K_inf, F_inf, A = follow(step, first, *_by_row(given).values())
    return disconnected_grad(used), {"K_inf": K_inf, "F_inf": F_inf, "A": A, "scale": scale}


def _first_state(system: System) -> tuple[Variable, Variable]:
    """The mean and the covariance of the states that are not diffuse, with zeros for those that are."""
    m = len(system.diffuse)
    if system.diffuse.all():
        return pt.zeros(m), pt.zeros((m, m))
    mean, cov = system.initial_mean, system.initial_cov
    if cov is not None:
        return mean * ~system.diffuse, cov * np.outer(~system.diffuse, ~system.diffuse)
    keep = np.flatnonzero(~system.diffuse)
    T, Q = (matrix[keep][:, keep] for matrix in (system.transition, system.state_cov))
    if not np.isnan(known := fixed(T)).any() and abs(np.linalg.eigvals(known)).max() > 1 - ROUNDING:
        raise ValueError("These states have no stationary distribution. Mark them `diffuse`, or give `initial_cov`.")
    if np.nan_to_num(fixed(system.transition), nan=1)[np.ix_(keep, system.diffuse)].any():
        raise ValueError("A state that follows a diffuse one has no stationary distribution. Mark it `diffuse` too.")

    def double(_: Variable, T: Variable, c: Variable, Q: Variable) -> list[Variable]:
        """The state equation over twice as many periods. It overflows unless the state is stationary."""
        return [T @ T, c + _times(T, c), _mirrored(Q + T @ Q @ T.T)]

    first = [pt.specify_shape(part, (len(keep),) * part.ndim) for part in (T, system.state_intercept[keep], Q)]
    _, means, covs = recursion(double, [pt.zeros(60)], first)
    if len(keep) == m:
        return means[-1], covs[-1]
    return pt.zeros(m)[keep].set(means[-1]), pt.zeros((m, m))[np.ix_(keep, keep)].set(covs[-1])


def _by_row(arrays: dict[str, Variable]) -> dict[str, Variable]:
    """Those of open length. The others are the same at every cell."""
    return {name: array for name, array in arrays.items() if array.type.shape[:1] == (None,)}


def _times(matrix: Variable, vector: Variable) -> Variable:
    return (matrix * vector[..., None, :]).sum(axis=-1)


def _outer(left: Variable, right: Variable) -> Variable:
    return left[..., :, None] * right[..., None, :]


def _mirrored(matrix: Variable) -> Variable:
    """A symmetric matrix from its lower triangle alone, so that the other half is never computed."""
    return pt.where(np.tri(static_shape(matrix, matrix.ndim - 1)[0] or 0) > 0, matrix, matrix.mT)
