"""The filter, the smoother, the Viterbi path and the forecasts, against a list of every path of regimes."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.special import logsumexp
from scipy.stats import norm

import mlesuite as ms
from mlesuite.models import MarkovSwitching
from mlesuite.models.regimes import filter as regime_filter

MODELS = [MarkovSwitching(), MarkovSwitching(3), MarkovSwitching(2, "mean", 4), MarkovSwitching(4, "variance", 2)]
each_model = pytest.mark.parametrize(
    "model", [pytest.param(m, id=m.title, marks=pytest.mark.xdist_group(m.title)) for m in MODELS]
)
dominated = pytest.mark.filterwarnings("ignore:.* dominates the likelihood")


def random_params(model, rng):
    k = model.k
    params = {
        "mu": np.sort(rng.normal(size=k)) if "mean" in model.switching else rng.normal(),
        "sigma": np.sort(rng.uniform(0.5, 2, k)) if "variance" in model.switching else 0.8,
        "p": rng.dirichlet(np.ones(k), k),
    }
    return params | ({"phi": rng.uniform(-0.4, 0.4, model.ar)} if model.ar else {})


def at(model, params, y):
    return model.fit(y, fixed=params, method="newton", starts=1)


def every_path(model, params, y):
    """The paths, their log-probabilities, and each row's log-density along each."""
    k, ar, p = model.k, model.ar, params["p"]
    paths = np.array(list(product(range(k), repeat=len(y))))
    with np.errstate(divide="ignore"):
        first = np.linalg.matrix_power(p, 10_000)[0]
        priors = np.log(first[paths[:, 0]]) + np.log(p[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    deviations, terms = y - np.full(k, params["mu"])[paths], np.zeros(paths.shape)
    for t in range(ar, len(y)):
        carried = sum(params["phi"][i] * deviations[:, t - 1 - i] for i in range(ar))
        terms[:, t] = norm.logpdf(deviations[:, t], carried, np.full(k, params["sigma"])[paths[:, t]])
    return paths, priors, np.nan_to_num(terms)


def shares(regimes, log_weights, k):
    return np.bincount(regimes, np.exp(log_weights - logsumexp(log_weights)), k)


def check_against_every_path(model, params, y):
    paths, priors, terms = every_path(model, params, y)
    fit, joint, k = at(model, params, y), priors + terms.sum(axis=1), model.k
    assert fit.loglik == pytest.approx(logsumexp(joint), rel=1e-11)
    states = fit.states
    for t in range(model.ar, len(y)):
        so_far = priors + terms[:, : t + 1].sum(axis=1)
        assert_allclose(states.filter(like="filtered").iloc[t], shares(paths[:, t], so_far, k), atol=1e-10)
        assert_allclose(states.filter(like="smoothed").iloc[t], shares(paths[:, t], joint, k), atol=1e-10)
    if model.ar and "mean" not in model.switching:  # the regimes of the first rows play no part, and are summed out
        joint = logsumexp(joint.reshape(k**model.ar, -1), axis=0)
    assert_array_equal(states["viterbi"].iloc[model.ar :], paths[joint.argmax(), model.ar :])
    assert states.iloc[: model.ar].isna().all(axis=None)


@each_model
@pytest.mark.parametrize("twist", ["plain", "gap", pytest.param("outlier", marks=dominated), "zero"])
def test_equals_every_path_listed(model, twist):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        params, y = random_params(model, rng), rng.normal(size={2: 12, 3: 8, 4: 7}[model.k])
        if twist == "gap":
            y[model.ar + 1] = np.nan
        elif twist == "outlier":
            y[-3] = 20 * np.max(params["sigma"]) if model.ar else 500
        elif twist == "zero":
            params["p"][0] = np.eye(model.k)[1]
        check_against_every_path(model, params, y)


@pytest.mark.slow
def test_a_joint_state_too_large_to_unroll_is_still_right():
    model, rng = MarkovSwitching(2, ar=7), np.random.default_rng(0)
    params, y = random_params(model, rng), rng.normal(size=11)
    check_against_every_path(model, params, y)
    fit = at(model, params, y)
    problem, x = fit.likelihood.problem, fit.solution.x
    differences = [(problem.at(x + move).value - problem.at(x - move).value) / 2e-6 for move in 1e-6 * np.eye(len(x))]
    assert_allclose(problem.at(x).gradient, differences, rtol=1e-5, atol=1e-7)


@pytest.mark.slow
@each_model
def test_one_step_risk_and_moments_equal_integrals_of_the_likelihood(model):
    rng = np.random.default_rng(1)
    params, y = random_params(model, rng), rng.normal(size=12)
    fit = at(model, params, y)

    def moment(power, upper=25):
        def integrand(value):
            return value**power * np.exp(model.loglik(params, np.append(y, value)) - fit.loglik)

        return quad(integrand, -25, upper, epsabs=1e-9)[0]

    (var, es), (mean, variance) = fit.risk(0.975), fit.forecast(1).iloc[0]
    assert_allclose([moment(0, -var), moment(1, -var)], [0.025, -0.025 * es], rtol=1e-6)
    assert_allclose([moment(1), moment(2)], [mean, variance + mean**2], atol=1e-7)
    longer = fit.apply(np.append(y, -var))
    assert_allclose([longer.fitted.iloc[-1], longer.pit.iloc[-1]], [mean, 0.025])
    assert longer.residuals.iloc[-1] == pytest.approx((-var - mean) / np.sqrt(variance))


@each_model
def test_forecasts_equal_every_future_path_listed(model):
    rng, horizon = np.random.default_rng(2), 4
    params, y = random_params(model, rng), rng.normal(size=model.ar + 2)
    paths, priors, terms = every_path(model, params, np.append(y, np.full(horizon, np.nan)))
    odds = shares(np.arange(len(paths)), priors + terms.sum(axis=1), 0)
    mu, sigma = (np.full(model.k, params[name])[paths] for name in ("mu", "sigma"))
    # Along a path, each deviation is a constant plus a loading on each future shock.
    deviations = np.zeros((*paths.shape, 1 + horizon))
    deviations[:, : len(y), 0] = y - mu[:, : len(y)]
    for h, t in enumerate(range(len(y), len(y) + horizon), 1):
        deviations[:, t] = sum(params["phi"][i] * deviations[:, t - 1 - i] for i in range(model.ar))
        deviations[:, t, h] = sigma[:, t]
    centres, loadings = (mu + deviations[..., 0])[:, len(y) :], deviations[:, len(y) :, 1:]
    fit, mean = at(model, params, y), odds @ centres
    assert_allclose(fit.forecast(horizon).T, [mean, odds @ ((centres - mean) ** 2 + (loadings**2).sum(axis=2))])
    var = fit.risk(0.95, horizon)["var"]
    breach = odds @ norm.cdf(-var, centres.sum(axis=1), np.linalg.norm(loadings.sum(axis=1), axis=1))
    assert breach == pytest.approx(0.05, abs=0.003)


def test_a_forecast_needs_its_lags():
    model, rng = MODELS[2], np.random.default_rng(0)
    y = np.where(np.arange(20) == 17, np.nan, rng.normal(size=20))
    with pytest.raises(ms.DataError, match=r"needs the last 4 rows.*row 17"):
        at(model, random_params(model, rng), y).forecast(1)


@pytest.mark.parametrize("k", [2, 3, 4])
def test_the_stationary_law_is_left_unchanged_by_the_chain(k):
    for p in np.random.default_rng(k).dirichlet(np.full(k, 0.3), (20, k)):
        distribution = regime_filter.stationary(p)
        assert_allclose(distribution @ p, distribution, rtol=1e-12)
        assert distribution.sum() == pytest.approx(1)
