"""Filtered and smoothed states from the filter's outputs, after Durbin and Koopman (2012), section 5.3."""

from collections.abc import Callable

import numpy as np

from mlesuite.base.types import Array

STILL_DIFFUSE = 1e-3  # a state that keeps this part of its diffuse variance after smoothing is unknown
DIFFUSE_ROUNDING = 1e-20  # of the first diffuse variance: what rounding leaves of one that is used up


def state_estimates(output: Callable[..., list[Array]]) -> dict[str, tuple[Array, Array]]:
    """The mean and the standard deviation of each state by row, given the rows so far and given all.

    Where the rows do not determine a diffuse state, its mean is missing and its deviation infinite.
    """
    names = "design", "transition", "counts", "used", "v", "F", "M", "K", "a", "P", "F_inf", "A", "scale"
    design, T, counts, used, v, F, M, K, a, P, F_inf, A, scale = output(*names)
    (n, m), p = a.shape, design.shape[-2]
    Z = np.broadcast_to(design, (n, p, m)).reshape(-1, m)
    P_inf = A[p - 1 :: p] @ A[p - 1 :: p].mT

    # The inverse of a cell's variance and its gain, as series in one over the diffuse variance.
    f0, f1 = counts.ravel() / np.where(counts.ravel(), F, 1), used / np.where(used, F_inf, 1)
    f2, K1 = -F * f1**2, (M - K * F[:, None]) * f1[:, None]
    ZZ, L0, L1 = Z[:, :, None] * Z[:, None], np.eye(m) - K[:, :, None] * Z[:, None], -K1[:, :, None] * Z[:, None]
    f0, f1, f2 = (f[:, None, None] for f in (f0, f1, f2))
    L, T = np.block([[L0, L1], [0 * L0, L0]]), np.broadcast_to(np.kron(np.eye(2), T), (n, 2 * m, 2 * m))
    score = np.hstack([f0[:, 0] * Z, f1[:, 0] * Z]) * v[:, None]
    information = np.block([[f0 * ZZ, f1 * ZZ], [f1 * ZZ, f2 * ZZ]])

    r, N = np.zeros((n, 2 * m)), np.zeros((n, 2 * m, 2 * m))
    for t in range(n - 1, 0, -1):
        r_cell, N_cell = r[t], N[t]
        for i in reversed(range(t * p, (t + 1) * p)):
            r_cell, N_cell = score[i] + r_cell @ L[i], information[i] + L[i].T @ N_cell @ L[i]
        r[t - 1], N[t - 1] = r_cell @ T[t - 1], T[t - 1].T @ N_cell @ T[t - 1]

    def summed_up(mean: Array, cov: Array, infinite: Array) -> tuple[Array, Array]:
        unknown = infinite.diagonal(0, 1, 2) > STILL_DIFFUSE * P_inf.diagonal(0, 1, 2) + DIFFUSE_ROUNDING * scale**2
        return np.where(unknown, np.nan, mean), np.where(unknown, np.inf, np.sqrt(cov.diagonal(0, 1, 2).clip(0)))

    both = np.concatenate([P, P_inf], axis=-1)
    return {
        "filtered": summed_up(a, P, P_inf),
        "smoothed": summed_up(
            a + (both @ r[..., None])[..., 0], P - both @ N @ both.mT, P_inf - P_inf @ N[:, :m, m:] @ P_inf
        ),
    }
