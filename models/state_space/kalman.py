"""The Kalman filter as a graph, after Durbin and Koopman (2012), sections 5.2 and 6.4.

It takes the table one cell at a time. So nothing is inverted, a missing cell is a skipped update,
and the step is the same size however many series there are.
"""

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import Variable

from mlesuite.base.types import Array
from mlesuite.likelihood.distributions import NormalErrors
from mlesuite.likelihood.graph import Outputs
from mlesuite.likelihood.lowering import recursion
from mlesuite.models.state_space.system import System, fixed

DIFFUSE_TOLERANCE = 1e-13
"""A cell tells of a diffuse state if its diffuse variance is more than this share of what it could be."""

MATRICES = ("design", "obs_intercept", "obs_cov", "transition", "state_intercept", "state_cov", "state_cov_slope")
STATE_EQUATION = {"T": "transition", "c": "state_intercept", "Q": "state_cov", "G": "state_cov_slope"}


def cells(y: Array) -> dict[str, Array]:
    """A table with gaps as the filter's inputs."""
    seen = ~np.isnan(y)
    return {"y": np.where(seen, y, 0.0), "seen": seen.astype(float)}


def _step(a: Variable, P: Variable, cell: SimpleNamespace) -> list[Variable]:
    """Update the state's mean `a` and covariance `P` by one cell. After a row's `last` cell, move on a period."""
    m = cell.T.type.shape[0]
    P = _mirrored(P, m)
    v = cell.y - (cell.Z * a).sum()  # the surprise
    M = _times(P, cell.Z)  # its covariance with the state
    F = (cell.Z * M).sum() + cell.H  # its variance
    K = M * (cell.counts / pt.switch(cell.counts, F, 1.0)) + cell.K_inf  # the gain: usual, diffuse, or none
    a_new = a + K * v
    P_new = _mirrored(P - pt.outer(K, M) + pt.outer(cell.K_inf * F - M, cell.K_inf), m)

    a_next = cell.c + _times(cell.T, a_new)
    P_next = _mirrored(cell.T @ P_new @ cell.T.T + cell.Q + cell.G * pt.maximum(a_new, 0) * np.eye(m), m)
    return [pt.switch(cell.last, a_next, a_new), pt.switch(cell.last, P_next, P_new), v, F, M, K, a, a_new, P_new]


def observe(system: System, y: Variable, seen: Variable, uneven: Mapping[str, Variable] | None = None) -> Outputs:
    """Declare `y` as observed under a system in full shapes. Each cell is normal, given those before it.

    Where rows are unevenly spaced, `uneven` has the parts of the state equation from each row to the next.
    """
    n, (p, m) = y.shape[0], system.design.type.shape[-2:]

    def by_cell(array: Variable, *core: int) -> Variable:
        if array.ndim == 1 + len(core) and p == 1:
            return array[0]
        return pt.specify_shape(pt.broadcast_to(array, (n, p, *core)).reshape((-1, *core)), (None, *core))

    Z, last = by_cell(system.design, m), by_cell(pt.constant(np.eye(p)[-1]))
    used, vague = _diffuse_start(system, Z, seen.ravel(), last)
    counts = seen.ravel() - used
    mean, cov = _first_state(system)
    table = y if y.ndim == 2 else y[:, None]
    given = {"y": (table - system.obs_intercept).ravel(), "Z": Z, "H": by_cell(system.obs_cov), "counts": counts}
    for letter, name in STATE_EQUATION.items():
        matrix = getattr(system, name)
        given[letter] = by_cell(uneven[name][:, None], *matrix.type.shape) if uneven else matrix
    first = [pt.specify_shape(mean, m), pt.specify_shape(cov, (m, m)), *[None] * 7]
    _, _, v, F, M, K, before, a, P = _recursion(_step, first, given | {"last": last, "K_inf": vague["K_inf"]})

    weight, error = (values.reshape(y.shape) for values in (counts, v))
    variance = pt.switch(counts, F, 1.0).reshape(y.shape)
    observe_normal(y, y - error, variance, weight)
    ahead = (system.obs_intercept + (system.design * before[::p, None]).sum(-1)).reshape(y.shape)
    known = pt.eq(used.reshape((n, p)).sum(axis=1), 0)
    return Outputs(
        fitted=pt.switch(known if y.ndim == 1 else known[:, None], ahead, np.nan),
        residuals=pt.switch(weight, error / pt.sqrt(variance), np.nan),
        extra={name: getattr(system, name) for name in MATRICES}
        | {"counts": weight, "used": used, "diffuse": pt.constant(system.diffuse), "first_mean": mean, "first_cov": cov}
        | {"transitions": uneven["transition"] if uneven else system.transition}
        | {"v": v, "F": F, "M": M, "K": K, "a": a[p - 1 :: p], "P": P[p - 1 :: p], **vague},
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

    def step(A: Variable, rank: Variable, cell: SimpleNamespace) -> list[Variable]:
        w = _times(A.T, cell.Z)
        F_inf = (w * w).sum()
        used = pt.switch(F_inf > DIFFUSE_TOLERANCE * ((cell.Z * cell.scale) ** 2).sum(), cell.seen, 0.0)
        K_inf = _times(A, w) * (used / pt.switch(used, F_inf, 1.0))
        A = (A - pt.outer(K_inf, w)) * pt.minimum(rank - used, 1)  # exactly zero once no rank is left
        return [pt.switch(cell.last, cell.T @ A, A), rank - used, used, K_inf, F_inf, A]

    first = [scale[:, None] * np.eye(m)[:, system.diffuse], np.float64(system.diffuse.sum()), *[None] * 4]
    given = {"seen": seen, "Z": Z, "last": last, "scale": scale, "T": system.transition}
    _, _, used, K_inf, F_inf, A = _recursion(step, first, given)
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
    if not np.isnan(known := fixed(T)).any() and abs(np.linalg.eigvals(known)).max() > 1 - 1e-12:
        raise ValueError("These states have no stationary distribution. Mark them `diffuse`, or give `initial_cov`.")
    if np.nan_to_num(fixed(system.transition), nan=1)[np.ix_(keep, system.diffuse)].any():
        raise ValueError("A state that follows a diffuse one has no stationary distribution. Mark it `diffuse` too.")

    def double(_: Variable, T: Variable, c: Variable, Q: Variable) -> list[Variable]:
        """The state equation over twice as many periods. It overflows unless the state is stationary."""
        return [T @ T, c + _times(T, c), _mirrored(Q + T @ Q @ T.T, len(keep))]

    first = [pt.specify_shape(part, (len(keep),) * part.ndim) for part in (T, system.state_intercept[keep], Q)]
    _, means, covs = recursion(double, [pt.zeros(60)], first)
    if len(keep) == m:
        return means[-1], covs[-1]
    return pt.zeros(m)[keep].set(means[-1]), pt.zeros((m, m))[np.ix_(keep, keep)].set(covs[-1])


def _recursion(step: Callable, first: Sequence[Any], given: dict[str, Variable]) -> list[Variable]:
    """`recursion` of a step that takes its states, and then what is `given` as one record.

    Arrays of open length are taken by row. The entries of the others that no parameter moves are
    written into the step, where zeros and ones cost nothing.
    """
    rows = {name: array for name, array in given.items() if array.type.shape[:1] == (None,)}
    known = {name: fixed(array) for name, array in given.items() if name not in rows}
    moving = {name: np.flatnonzero(np.isnan(entries)) for name, entries in known.items() if np.isnan(entries).any()}

    def named_step(*arguments: Variable) -> list[Variable]:
        states = arguments[len(rows) : len(arguments) - len(moving)]
        named = dict(zip(rows, arguments)) | {name: pt.constant(np.nan_to_num(known[name])) for name in known}
        for (name, where), values in zip(moving.items(), arguments[len(rows) + len(states) :]):
            whole = len(where) == known[name].size
            named[name] = values if whole else named[name].ravel()[where].set(values).reshape(known[name].shape)
        return step(*states, SimpleNamespace(**named))

    constants = [given[name] if len(at) == known[name].size else given[name].ravel()[at] for name, at in moving.items()]
    return recursion(named_step, list(rows.values()), first, constants)


def _times(matrix: Variable, vector: Variable) -> Variable:
    return (matrix * vector).sum(axis=-1)


def _mirrored(matrix: Variable, size: int) -> Variable:
    """A symmetric matrix from its lower triangle alone, so that the other half is never computed."""
    return pt.where(np.tri(size, dtype=bool), matrix, matrix.T)


def observe_normal(y: Variable, mean: Variable, variance: Variable, weight: Variable) -> None:
    """The observed variable, with one term a row: the sum over the cells that count."""
    distribution = NormalErrors()

    def logp(y: Variable, mean: Variable, variance: Variable, weight: Variable) -> Variable:
        terms = weight * distribution.logp(y - mean, variance)
        return terms if y.ndim == 1 else terms.sum(axis=-1)

    pm.CustomDist(
        "observed",
        mean,
        variance,
        weight,
        logp=logp,
        logcdf=lambda y, mean, variance, _: pt.log(distribution.cdf((y - mean) / pt.sqrt(variance))),
        random=lambda mean, variance, weight, rng, size: rng.normal(mean, np.sqrt(variance * weight)),
        signature="(),(),()->()" if y.ndim == 1 else "(p),(p),(p)->(p)",
        observed=y,
    )
