"""The filter and the smoother against the dense normal density of every cell."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, solve_discrete_lyapunov

import mlesuite as ms
from mlesuite.compiler.unroll import fixed_entries
from mlesuite.models import DynamicRegression, LocalLevel
from mlesuite.models.state_space.model import StateSpace, System, parameter

pytestmark = pytest.mark.xdist_group("state space")


def dense(y, Z, H, T, Q, diffuse, d=0.0, c=0.0):
    """The log-likelihood, and each state's mean and deviation given all of `y`, by generalised least squares."""
    y, T, Q, diffuse = y.reshape(len(y), -1), np.atleast_2d(T), np.atleast_2d(Q), np.array(diffuse)
    (n, p), m, still = y.shape, len(T), np.ix_(~diffuse, ~diffuse)
    c, first, first_cov = c * np.ones(m), np.zeros(m), np.zeros((m, m))
    if not diffuse.all():
        first[~diffuse] = np.linalg.solve(np.eye(m)[still] - T[still], c[~diffuse])
        first_cov[still] = solve_discrete_lyapunov(T[still], Q[still])
    carry = np.linalg.inv(np.eye(n * m) - np.kron(np.eye(n, k=-1), T))  # from shocks to states
    mean, cov = carry @ np.r_[first, np.tile(c, n - 1)], carry @ block_diag(first_cov, *[Q] * (n - 1)) @ carry.T
    seen, unknown = ~np.isnan(y.ravel()), carry[:, :m][:, diffuse]
    G = block_diag(*np.broadcast_to(Z, (n, p, m)))[seen]
    S, X = G @ cov @ G.T + np.kron(np.eye(n), H)[np.ix_(seen, seen)], G @ unknown
    precision, errors = np.linalg.inv(S), (y - d).ravel()[seen] - G @ mean
    vague = np.linalg.inv(X.T @ precision @ X)
    delta = vague @ X.T @ precision @ errors
    errors, gain = errors - X @ delta, cov @ G.T @ precision
    ranks = [np.linalg.matrix_rank(X[: i + 1]) if X.size else 0 for i in range(len(X))]
    used = X[np.diff(ranks, prepend=0) > 0]
    sizes = np.linalg.slogdet(S)[1] - np.linalg.slogdet(vague)[1] - 2 * np.linalg.slogdet(used)[1]
    loglik = -((len(X) - len(used)) * np.log(2 * np.pi) + sizes + errors @ precision @ errors) / 2
    left = unknown - gain @ X
    variances = np.diag(cov - gain @ G @ cov + left @ vague @ left.T)
    return loglik, (mean + unknown @ delta + gain @ errors).reshape(n, m), np.sqrt(variances).reshape(n, m)


def assert_equals_dense(fit, y, Z, *system, **intercepts):
    loglik, means, sds = dense(y, Z, *system, **intercepts)
    states, m = fit.states, len(fit.likelihood.coords["state"])
    assert fit.loglik == pytest.approx(loglik, abs=1e-9)
    assert_allclose(states.filter(like="smoothed["), means[:, :m], atol=1e-8)
    assert_allclose(states.filter(like="smoothed_sd["), sds[:, :m], atol=1e-8)
    _, means, sds = dense(y[:8], Z[:8] if np.ndim(Z) == 3 else Z, *system, **intercepts)
    assert_allclose(states.filter(like="filtered[").iloc[7], means[-1, :m], atol=1e-8)
    assert_allclose(states.filter(like="filtered_sd[").iloc[7], sds[-1, :m], atol=1e-8)


def with_holes(seed, *shape):
    """A quarter of the cells empty, but for the first and the last."""
    rng = np.random.default_rng(seed)
    y = np.where(rng.random(shape) < 0.25, np.nan, rng.normal(1, 1, shape))
    y.flat[[0, -1]] = 0.3
    return y


@dataclass(frozen=True)
class TwoGauges(StateSpace):
    """Two noisy series of one AR(1)."""

    correlation: float = 0.0

    def system(self):
        phi, noise = parameter("phi", -1, 1), parameter("noise", 0, dims="series")
        obs_cov = pt.diag(noise**2) + self.correlation * noise.prod() * (1 - np.eye(2))
        return System(design=[1, 0.5], obs_cov=obs_cov, transition=phi, state_cov=1, state_intercept=0.2)

    def start(self, data):
        return {"phi": 0.5, "noise": 1.0}


class TrendAndCycle(StateSpace):
    states = ("level", "slope", "cycle")

    def system(self):
        return System(
            design=[[1, 0, 1], [parameter("loading"), 0, -0.5]],
            obs_intercept=[0, 0.4],
            obs_cov=[0.3, 0.6],
            transition=[[1, 1, 0], [0, 1, 0], [0, 0, parameter("phi", -1, 1)]],
            state_cov=[0.2, 0.01, 0.5],
            diffuse=[True, True, False],
        )

    def start(self, data):
        return {"loading": 1.0, "phi": 0.5}


@pytest.mark.parametrize("seed", range(4))
def test_local_level(seed):
    y = with_holes(seed, 15)
    fit = LocalLevel().fit(y, fixed={"sigma_obs": 0.8, "sigma_level": 0.5})
    assert_equals_dense(fit, y, 1.0, 0.64, 1.0, 0.25, [True])
    assert fit.nobs == np.isfinite(y).sum() - 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("correlation", [0.0, 0.6])
def test_partly_missing_rows_keep_their_other_cells(seed, correlation):
    y = with_holes(seed, 12, 2)
    fit = TwoGauges(correlation).fit(y, fixed={"phi": 0.8, "noise": [0.5, 1.0]})
    H = [[0.25, correlation / 2], [correlation / 2, 1]]
    assert_equals_dense(fit, y, [[1], [0.5]], H, 0.8, 1.0, [False], c=0.2)
    assert fit.nobs == np.isfinite(y).any(axis=1).sum()


@pytest.mark.parametrize("seed", range(4))
def test_diffuse_and_stationary_states_together(seed):
    y = with_holes(seed, 12, 2)
    fit = TrendAndCycle().fit(y, fixed={"loading": 0.7, "phi": 0.6})
    T, H, Q = [[1, 1, 0], [0, 1, 0], [0, 0, 0.6]], np.diag([0.3, 0.6]), np.diag([0.2, 0.01, 0.5])
    assert_equals_dense(fit, y, [[1, 0, 1], [0.7, 0, -0.5]], H, T, Q, [True, True, False], d=np.array([0, 0.4]))
    first = fit.states.iloc[0]
    assert np.isnan(first["filtered[slope]"]) and first["filtered_sd[slope]"] == np.inf
    assert np.isfinite(first["filtered[level]"])


@pytest.mark.parametrize("unit", [1, 1e-7, 1e7])
def test_a_regressor_that_is_late_to_move_prolongs_the_diffuse_start(unit):
    y, x = with_holes(1, 14), np.r_[[0.5] * 5, np.random.default_rng(0).normal(size=9)]
    fit = DynamicRegression().fit(y, unit * x, fixed={"sigma_obs": 1, "sigma_level": 0.5, "sigma_beta": 0.2 / unit})
    Z, system = np.column_stack([np.ones(14), x])[:, None], (1.0, np.eye(2), np.diag([0.25, 0.04]), [True, True])
    assert fit.loglik == pytest.approx(dense(y, Z, *system)[0], abs=1e-9)
    assert fit.nobs == np.isfinite(y).sum() - 2
    if unit == 1:
        assert_equals_dense(fit, y, Z, *system)


def test_forecasts_are_the_smoothed_values_of_missing_rows():
    y = with_holes(0, 12, 2)
    fit = TwoGauges().fit(pd.DataFrame(y, columns=["a", "b"]), fixed={"phi": 0.8, "noise": [0.5, 1.0]})
    longer = np.vstack([y, np.full((3, 2), np.nan)])
    _, means, sds = dense(longer, [[1], [0.5]], np.diag([0.25, 1]), 0.8, 1.0, [False], c=0.2)
    forecast = fit.forecast(3)
    assert_allclose(forecast["mean"], means[-3:] * [1, 0.5])
    assert_allclose(forecast["variance"], sds[-3:] ** 2 * [1, 0.25] + [0.25, 1])
    assert_allclose(fit.forecast(3, weights={"a": 1, "b": -2}), [[0, 4.25]] * 3, atol=1e-12)
    paths = fit.paths(3, 40_000, seed=0)["a"]
    assert_allclose(paths.mean(axis=1), forecast["mean", "a"], atol=0.03)
    assert_allclose(paths.var(axis=1), forecast["variance", "a"], rtol=0.03)
    with pytest.raises(ms.DataError, match="weights"):
        fit.risk()


def test_entries_that_no_parameter_moves_are_found():
    x = pt.tensor(shape=(2,))
    assert_allclose(fixed_entries(pt.diag(x**2) + np.eye(2, k=1), [x]), [[np.nan, 1], [0, np.nan]])
    assert np.isnan(fixed_entries(pt.sort(x), [x])).all()
