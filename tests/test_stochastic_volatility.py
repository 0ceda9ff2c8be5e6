"""Stochastic volatility against TMB, stochvol and a filter on a grid."""

from functools import cache

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.graph import graph_replace
from scipy import optimize, stats

import mlesuite as ms
from mlesuite.models import GARCH, StochasticVolatility
from tests import datasets

H = np.linspace(-5, 6, 300)


def pound():
    returns = datasets.reference("pound_dollar.csv")["return_pct"]
    return returns - returns.mean()


def sp500():
    returns = 100 * np.log(datasets.index_prices()).diff().dropna()
    return returns - returns.mean()


@cache
def recent(leverage=False):
    return StochasticVolatility(leverage=leverage).fit(sp500().iloc[-1500:-500])


def grid_filter(params, y):
    """The exact log-likelihood under normal errors, and the probabilities of the next log-variance."""
    mu, scale, phi, sigma, rho = (params.get(name, 0.0) for name in ("mu", "scale", "phi", "sigma", "rho"))
    state, loglik = stats.norm(0, sigma / np.sqrt(1 - phi**2)).pdf(H), 0.0
    for value in y:
        z = (value - mu) / scale * np.exp(-H / 2)
        state = state / state.sum() * np.exp(-(z**2 + H) / 2) / (scale * np.sqrt(2 * np.pi))
        loglik += np.log(state.sum())
        state = np.exp(-(((H[:, None] - phi * H - sigma * rho * z) / sigma) ** 2) / (1 - rho**2) / 2) @ state
    return loglik, state / state.sum()


# TMB 1.9.21 with stochvolTMB's template, whose leverage model leaves out the last return.
TMB = {
    "normal": ({}, -918.792903502, [0.631817841, 0.97432362, 0.169726429], [0.068711, 0.012245, 0.036275]),
    "t": (
        {"dist": "t"},
        -918.054380823,
        [0.641552, 0.979214, 0.147368, 22.7166],
        [0.074988, 0.011166, 0.036556, 18.132],
    ),
    "leverage": (
        {"leverage": True},
        -915.225430844,
        [0.624875614, 0.973151557, 0.17073634, -0.00942679902],
        [0.0655, 0.014008, 0.038806, 0.1542],
    ),
}


@pytest.mark.parametrize("name", ["normal", *(pytest.param(n, marks=pytest.mark.slow) for n in ("t", "leverage"))])
def test_the_pound_matches_tmb(name):
    options, loglik, params, se = TMB[name]
    fit = StochasticVolatility("zero", **options).fit(pound().iloc[: -1 if name == "leverage" else None])
    assert fit.loglik == pytest.approx(loglik, abs=1e-6)
    assert (abs(fit.params - params) < 1e-3 * fit.se).all()
    assert_allclose(fit.se, se, rtol=1e-3)


def test_the_index_matches_tmb_and_its_error_is_known():
    """A filter on a grid is 1.028 higher at these estimates, and has its maximum 0.155 standard errors away."""
    fit = StochasticVolatility("zero").fit(sp500())
    assert (fit.status, fit.loglik) == ("ok", pytest.approx(-6863.18796978, abs=1e-6))
    assert_allclose(fit.se, [0.071738, 0.0033551, 0.013927], rtol=1e-3)
    assert_allclose(fit.latent.iloc[[0, -1]], [[0.729007518, 0.471234965], [1.29421096, 0.473162895]], rtol=1e-4)
    assert fit.latent.index[-1] == "h[2018-12-31]"
    assert_allclose(fit.approximation[["error", "shift"]], [1.028, 0.155], rtol=0.25)


@pytest.mark.parametrize("leverage", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_next_day_is_that_of_the_exact_filter(leverage):
    fit = recent(leverage)
    loglik, state = grid_filter(fit.params, fit.data.y)
    outcome = stats.norm(fit.params["mu"], fit.params["scale"] * np.exp(H / 2))
    var = -optimize.brentq(lambda value: state @ outcome.cdf(value) - 0.01, -50, 0)
    assert fit.loglik + fit.approximation["error"] == pytest.approx(loglik, abs=0.3)
    assert fit.forecast(1)["variance"].item() == pytest.approx(state @ outcome.var(), rel=0.03)
    assert fit.risk()["var"] == pytest.approx(var, rel=0.02)


def test_the_band_is_that_of_the_log_variance():
    fit = StochasticVolatility().fit(recent().data.to_pandas(), fixed={"scale": 0.7})
    band, (h, se) = fit.volatility(0.9), fit.latent.to_numpy().T
    assert_allclose(band, 0.7 * np.exp((h[:, None] + np.outer(se, [0, -1.644854, 1.644854])) / 2), rtol=1e-5)
    assert_allclose(band["estimate"], fit.states["volatility"])


def test_it_ranks_against_garch_on_the_same_rows():
    y = recent().data.to_pandas()
    assert ms.rank({"garch": GARCH().fit(y), "sv": recent()}).index[0] == "sv"
    held = StochasticVolatility().loglik(recent().params, y, hold_back=990)
    assert held == pytest.approx(StochasticVolatility().loglik(recent().params, y.iloc[990:]), abs=1e-7)


@pytest.mark.slow
def test_a_backtest_scores_each_day_from_its_past():
    y = sp500().iloc[-1500:-497]
    test = ms.backtest(StochasticVolatility(), y, window=1000, refit=10)
    first = test.forecasts.iloc[0]
    assert first["var"] == pytest.approx(recent().risk()["var"], rel=1e-3)
    exact = grid_filter(recent().params, y.iloc[:1001])[0] - grid_filter(recent().params, y.iloc[:1000])[0]
    assert first["log_score"] == pytest.approx(exact, abs=0.02)


def test_holidays_and_a_suspension_do_no_harm():
    y = recent().data.to_pandas()
    y.iloc[::30], y.iloc[401:419] = 0, 0
    fit = StochasticVolatility().fit(y)
    assert (fit.status, fit.nobs) == ("ok", 982)
    assert (abs(fit.params - recent().params) < fit.se).all()
    assert "18 stale rows" in str(fit)
    with pytest.raises(ms.DataError, match="ends in a run of 18 zeros"):
        StochasticVolatility().fit(y.iloc[:419])


def test_a_series_of_many_zeros_has_no_maximum():
    y = recent().data.y[:300] * (np.random.default_rng(0).uniform(size=300) > 0.35)
    with pytest.warns(ms.FitWarning, match="ties at zero"):
        assert StochasticVolatility("zero").fit(y, starts=1).status == "unbounded"


def test_constant_volatility_leaves_phi_unidentified():
    y = np.random.default_rng(0).uniform(-1, 1, 300)
    with pytest.warns(ms.FitWarning, match="sigma is zero"):
        fit = StochasticVolatility().fit(y, starts=1)
    assert fit.loglik == pytest.approx(stats.norm(y.mean(), y.std()).logpdf(y).sum(), abs=1e-6)
    assert_allclose(fit.se, y.std() / np.sqrt([300, 600, np.nan, np.nan]), rtol=1e-3)
    assert fit.forecast(2)["variance"].to_numpy() == pytest.approx(y.var(), rel=1e-4)


@pytest.mark.slow(compile="always")
def test_the_posterior_matches_stochvol():
    """stochvol 3.2.9 under its default priors: the means, their standard deviations, and its effective draws."""

    def priors(at):
        beta = pm.logp(pm.Beta.dist(5, 1.5), (at["phi"] + 1) / 2)
        return beta + pm.logp(pm.LogNormal.dist(0, 50), at["scale"]) - at["sigma"] ** 2 / 2

    fit = StochasticVolatility("zero").fit(pound())
    post = fit.sample(priors=priors, seed=0)
    draws = post["posterior"].to_dataset()[["scale", "phi", "sigma"]]
    draws["scale"] = 2 * np.log(draws["scale"])
    means, sds = np.array([[-0.920957341, 0.968329333, 0.192335628], [0.272797899, 0.0148615125, 0.0403106401]])
    errors = sds * np.sqrt(1 / np.array([8832, 518, 321]) + 1 / az.ess(draws).to_dataarray().to_numpy())
    assert (abs(draws.mean().to_dataarray() - means) < 4 * errors).all()
    assert_allclose(draws.std().to_dataarray()[1:], sds[1:], rtol=0.2)

    bands = fit.posterior_states(post)["volatility"]
    exact = np.quantile(post["posterior"]["volatility"], [0.5, 0.05, 0.95], axis=(0, 1)).T
    assert abs(bands / exact - 1).mean(axis=None) < 0.01
    assert fit.risk(post=post)["var"] == pytest.approx(fit.risk()["var"], rel=0.05)


def test_the_export_has_the_same_joint_density():
    y = recent().data.y[:50]
    model = StochasticVolatility("zero").to_pymc(y, priors="default")
    assert [rv.name for rv in model.free_RVs] == ["scale", "phi", "sigma", "h"]
    h, values = (
        np.linspace(-1, 1, 50),
        {model["phi"]: pt.constant(0.5, dtype=float), model["sigma"]: pt.constant(0.25, dtype=float)},
    )
    found = pm.logp(graph_replace(model["h"], values), h).eval(mode="FAST_COMPILE")
    expected = stats.norm(0, 0.25 / 0.75**0.5).logpdf(h[0]) + stats.norm(0.5 * h[:-1], 0.25).logpdf(h[1:]).sum()
    assert found == pytest.approx(expected)
