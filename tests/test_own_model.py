"""`ms.fit` on models that users write."""

import pickle

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from scipy import stats

import mlesuite as ms
from mlesuite.compiler.scans import lower
from mlesuite.models import GARCH, Normal
from tests import datasets
from tests.monte_carlo import QUICK, RARE, assert_law, cdf_on, sample_well

rng = np.random.default_rng
Y = rng(0).normal(1, 1, 200)


def flagged(model):
    with pytest.warns(ms.FitWarning):
        return ms.fit(model)


@pytest.mark.slow
def test_errors_are_in_natural_coordinates_and_priors_play_no_part():
    with pm.Model() as model:
        pm.Binomial("k", 20, pm.Beta("p", 9, 3), observed=2)
    fit = ms.fit(model)
    assert (fit.params["p"], fit.se["p"]) == pytest.approx((0.1, 0.067082), abs=1e-6)
    draws = sample_well(fit, RARE, draws=2500, tune=300)["posterior"]["p"]  # enough to tell it from Beta(10, 20)
    assert_law(draws, stats.beta(11, 21).cdf)


def test_data_far_from_the_start_and_new_data_in_the_same_model():
    y = rng(0).normal(1e4, 100, 250)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sigma"), observed=pm.Data("data", y))
    fit = ms.fit(model)
    assert_allclose(fit.params, [9999.41, 101.72], atol=0.005)
    assert_allclose(fit.summary(), Normal().fit(y).summary(), rtol=1e-4, atol=1e-12)
    pm.set_data({"data": y * 1e-12}, model)
    assert_allclose(ms.fit(model).params, fit.params * 1e-12, rtol=1e-6)
    assert fit.residuals.std(ddof=0) == pytest.approx(1, abs=1e-5)
    assert_allclose(fit.bootstrap(200)["se"], fit.se, rtol=0.2)
    assert_allclose(fit.risk(), Normal().fit(y).risk(), rtol=1e-5)
    assert fit.paths(3, 50_000).std(axis=None) == pytest.approx(101.72, rel=0.02)
    assert pickle.loads(pickle.dumps(fit)).summary().equals(fit.summary())


@pytest.mark.parametrize("mean", [lambda a, b: a + b, lambda a, b: a * b, lambda a, b: pt.exp(a) + b**3])
def test_straight_and_curved_ridges_are_not_identified(mean):
    with pm.Model() as model:
        total = pm.Deterministic("total", mean(pm.Flat("a", initval=0.5), pm.Flat("b", initval=0.7)))
        pm.Normal("y", total, pm.HalfFlat("sigma"), observed=Y)
    fit = flagged(model)
    assert fit.status == "not_identified"
    assert "a and b" in fit.message
    assert_allclose(fit.se, [np.nan, np.nan, Y.std() / 20], rtol=1e-4)
    assert_allclose(fit.derived.loc["total"], [Y.mean(), Y.std() / 200**0.5], rtol=1e-3)
    assert ms.fit(model, fixed={"a": 0.5}).status == "ok"


def test_a_ridge_that_ends_on_a_bound_outranks_the_boundary():
    with pm.Model() as model:
        pm.Normal("y", 1, pt.sqrt(pm.HalfFlat("a") + pm.HalfFlat("b")), observed=Y)
    with pm.Model() as narrow:
        pm.Normal("y", pm.Uniform("a", 0, 0.6) + pm.Uniform("b", 0, 0.6), 1, observed=Y)
    with pytest.warns(ms.FitWarning):
        assert ms.fit(model, start={"a": 0, "b": 3}, starts=1).status == "not_identified"
    assert flagged(narrow).status == "not_identified"


def test_an_unused_parameter_is_named():
    with pm.Model() as model:
        pm.Normal("spare")
        pm.Normal("y", pm.Flat("mu"), 1, observed=Y)
    fit = flagged(model)
    assert "cannot determine spare:" in fit.message
    assert fit.se["mu"] == pytest.approx(200**-0.5)


@pytest.mark.parametrize("separated", [False, True])
def test_vector_parameters_in_a_logit(separated):
    X = sm.add_constant(rng(1).normal(size=(300, 2)))
    y = X @ [0.3, 1, -1] + (0 if separated else rng(2).logistic(size=300)) > 0
    with pm.Model(coords={"term": ["const", "a", "b"]}) as model:
        chance = pm.Deterministic("chance", pm.math.sigmoid(X @ pm.Normal("beta", dims="term")))
        pm.Bernoulli("y", chance, observed=y)
    if separated:
        assert flagged(model).status in ("not_identified", "not_converged")
        return
    fit, peer = ms.fit(model), sm.Logit(y, X).fit(disp=False)
    assert list(fit.params.index) == ["beta[const]", "beta[a]", "beta[b]"]
    assert_allclose(fit.summary()[["estimate", "se"]].T, [peer.params, peer.bse], rtol=1e-5)
    assert_allclose(fit.states["chance"], peer.predict(), rtol=1e-4)
    assert fit.bic == pytest.approx(peer.bic)
    restricted = ms.fit(model, fixed={"beta[a]": 0, "beta[b]": 0})
    assert ms.lr_test(restricted, fit)["statistic"] == pytest.approx(peer.llr, abs=1e-5)


def test_a_users_scan_is_lowered_and_gives_our_garch():
    y = datasets.dem_gbp().to_numpy()
    with pm.Model() as model:
        mu, omega, alpha = pm.Flat("mu"), pm.HalfFlat("omega"), pm.Uniform("alpha", 0, 1)
        beta = pm.Uniform("beta", 0, 1 - alpha)
        squares = (y - mu) ** 2
        before = pt.concatenate([squares.mean()[None], squares[:-1]])
        h = pytensor.scan(
            lambda e, h, *w: w[0] + w[1] * e + w[2] * h,
            [before],
            [squares.mean()],
            [omega, alpha, beta],
            return_updates=False,
        )
        pm.Normal("y", mu, pt.sqrt(h), observed=y)
    fit = ms.fit(model)
    assert_allclose(fit.summary(), GARCH().fit(y).summary(), rtol=1e-3, atol=1e-6)
    distributions = lower(fit.likelihood.graph.terms)
    assert not any(isinstance(v.owner.op, Scan) for v in ancestors(distributions) if v.owner)
    with pytest.raises(ValueError, match="no bootstrap"):
        fit.conf_int(method="bootstrap")


def test_a_potential_has_no_pointwise_terms():
    with pm.Model() as model:
        pm.Potential("loglik", pm.logp(pm.Normal.dist(pm.Flat("mu"), pm.HalfFlat("sigma")), Y).sum())
    fit = ms.fit(model)
    assert_allclose(fit.se, Normal().fit(Y).se, rtol=1e-5)
    assert np.isnan([fit.nobs, fit.bic, *fit.summary()["robust_se"]]).all()
    assert_allclose(fit.conf_int(method="profile"), Normal().fit(Y).conf_int(method="profile")[:2], rtol=1e-4)
    assert "BIC" not in str(fit)
    with pytest.raises(ValueError, match="no bootstrap"):
        fit.bootstrap()


@pytest.mark.slow(compile="always")
def test_a_simplex_has_one_parameter_fewer():
    counts = np.array([30, 50, 0, 20])
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("p", np.ones(4)), observed=np.repeat(range(4), counts))
    fit, shares = flagged(model), counts / 100
    assert (fit.status, fit.k) == ("boundary", 3)
    assert_allclose(fit.params, shares, atol=1e-6)
    assert_allclose(fit.se, np.where(counts, np.sqrt(shares * (1 - shares) / 100), np.nan), rtol=1e-4)
    draws = sample_well(fit, RARE)["posterior"]["p"]
    for j, count in enumerate(counts):
        assert_law(draws[..., j], stats.beta(count + 1, 103 - count).cdf)


def test_pymcs_t_reaches_an_infinite_nu():
    with pm.Model() as model:
        mu, sigma, nu = pm.Flat("mu"), pm.HalfFlat("sigma"), pm.Gamma("nu", 2, 0.1)
        pm.StudentT("y", nu=nu, mu=mu, sigma=sigma, observed=rng(2).uniform(-1, 1, 500))
    fit = flagged(model)
    assert (fit.status, fit.params["nu"]) == ("boundary", np.inf)
    assert fit.loglik == pytest.approx(-438.92972, abs=1e-5)


def test_a_kink_is_ok_with_outer_product_errors():
    y = Y[:199]
    with pm.Model() as model:
        pm.Laplace("y", pm.Flat("mu"), pm.HalfFlat("b"), observed=y)
    fit, spread = ms.fit(model), abs(y - np.median(y)).mean()
    assert_allclose(fit.params, [np.median(y), spread], atol=1e-4)
    assert fit.se["mu"] == pytest.approx(spread / 199**0.5, rel=0.02)
    assert "outer product" in str(fit)
    robust = fit.with_cov("sandwich").se["b"]  # the data are normal, and not Laplace
    assert robust == pytest.approx(abs(y - np.median(y)).std() / 199**0.5, rel=0.1)
    assert robust < 0.7 * fit.se["b"]


@pytest.mark.parametrize("method", ["find_map", "newton"])
def test_a_start_exactly_on_a_kink_is_not_taken_for_a_sharp_peak(method):
    data = pytensor.shared(Y[:199])
    with pm.Model() as model:
        pm.Laplace("y", pm.Flat("mu"), pm.HalfFlat("b"), observed=data)
    for seed in range(10):
        data.set_value(y := rng(seed).laplace(size=199))
        for start in None, {"mu": np.median(y)}:
            fit = ms.fit(model, method=method, start=start)
            assert fit.se["mu"] == pytest.approx(fit.params["b"] / 199**0.5, rel=0.03)


def test_a_shared_scalar_is_read_at_each_fit():
    factor = pytensor.shared(1.0)
    with pm.Model() as model:
        pm.Normal("y", factor * pm.Flat("mu"), 1, observed=Y)
    first = ms.fit(model).params["mu"]
    factor.set_value(2.0)
    assert ms.fit(model).params["mu"] == pytest.approx(first / 2)


def test_an_edge_that_the_data_set_is_a_boundary():
    with pm.Model() as model:
        pm.Uniform("y", pm.Flat("low", initval=-9), pm.Flat("high", initval=9), observed=Y)
    fit = flagged(model)
    assert fit.status == "boundary"
    assert_allclose(fit.params, [Y.min(), Y.max()], rtol=1e-6)


def test_a_discrete_variable_is_refused_by_name():
    with pm.Model() as discrete:
        pm.Normal("y", pm.Poisson("count", 3), observed=Y)
    with pytest.raises(ValueError, match="`count` is discrete"):
        ms.fit(discrete)


def test_a_negative_binomial_at_its_poisson_limit_is_a_boundary():
    y = rng(0).binomial(4, 0.4, 200)
    with pm.Model() as model:
        pm.NegativeBinomial("y", mu=pm.HalfNormal("mu"), alpha=pm.Exponential("alpha", 1), observed=y)
    fit = flagged(model)
    assert (fit.status, fit.message[:17]) == ("boundary", "alpha is infinite")
    assert_allclose(fit.se, [np.sqrt(y.mean() / 200), np.nan], rtol=1e-3)
    low, high = fit.conf_int(method="profile").loc["alpha"]
    fall = stats.poisson(y.mean()).logpmf(y).sum() - stats.nbinom(low, low / (low + y.mean())).logpmf(y).sum()
    assert (fall, high) == (pytest.approx(1.9207, abs=2e-3), np.inf)


def test_counts_have_a_uniform_pit_and_a_picture():
    with pm.Model() as model:
        pm.Poisson("y", pm.HalfFlat("rate"), observed=rng(0).poisson(2, 500))
    fit = ms.fit(model)
    assert fit.diagnostics().loc["pit_uniformity", "pvalue"] > 0.05
    assert fit.plot().axes[0].get_title() == "Density"
    assert_allclose(fit.forecast(2), fit.params["rate"], rtol=0.02)


def test_an_impossible_observation_is_named_and_a_missing_one_left_out():
    with pm.Model() as model:
        pm.Poisson("y", pm.HalfFlat("rate"), observed=[1, 2, -1, 3])
    assert "at row 2" in flagged(model).message
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.Normal("y", pm.Flat("mu"), observed=np.array([1, np.nan, 2]))
    fit = ms.fit(model)
    assert (fit.nobs, fit.params["mu"]) == (2, pytest.approx(1.5))


@pytest.mark.slow
def test_a_truncation_on_one_side():
    y = abs(Y)
    with pm.Model() as model:
        pm.TruncatedNormal("y", pm.TruncatedNormal("mu", 0, 5, lower=-9), pm.HalfNormal("sigma"), lower=0, observed=y)
    fit = ms.fit(model)
    mu, sigma = fit.params
    assert fit.loglik == pytest.approx(stats.truncnorm(-mu / sigma, np.inf, mu, sigma).logpdf(y).sum())
    assert fit.plot().axes

    mus, sigmas = np.linspace(-9, 2, 1000), np.linspace(0.4, 4, 300)[:, None]
    loglik = -len(y) * (np.log(sigmas) + (y.var() + (y.mean() - mus) ** 2) / sigmas**2 / 2)
    logp = loglik - len(y) * stats.norm.logcdf(mus / sigmas) - (mus / 5) ** 2 / 2 - sigmas**2 / 2
    draws = sample_well(fit, RARE, **QUICK)["posterior"]["mu"]
    assert_law(draws, cdf_on(mus, np.exp(logp - logp.max()).sum(axis=0)))


def test_a_time_series_law_has_no_pointwise_terms():
    with pm.Model() as model:
        pm.AR("y", pm.Normal("rho", shape=1), sigma=pm.HalfNormal("sigma"), init_dist=pm.Normal.dist(), observed=Y)
    fit = ms.fit(model)
    assert fit.params["rho[0]"] == pytest.approx(Y[1:] @ Y[:-1] / (Y[:-1] @ Y[:-1]))
    assert np.isnan([fit.nobs, fit.bic, *fit.summary()["robust_se"]]).all()


def test_a_multivariate_normal_with_a_cholesky_factor():
    y = Y.reshape(100, 2) @ [[1, 0.5], [0, 1]]
    with pm.Model() as model:
        root = pm.LKJCholeskyCov("root", n=2, eta=1, sd_dist=pm.HalfNormal.dist(), store_in_trace=False)[0]
        pm.MvNormal("y", pm.Flat("mu", shape=2), chol=root, observed=y)
    fit = ms.fit(model)
    assert_allclose(fit.params[:3], np.linalg.cholesky(np.cov(y.T, ddof=0))[np.tril_indices(2)], rtol=1e-5)
    assert fit.fitted.shape == (100, 2)
    assert fit.plot().axes


def test_a_censored_model_is_not_warned_of_its_own_limits():
    y = np.random.default_rng(0).normal(size=500).clip(-1.5, 1.5)
    with pm.Model() as model:
        pm.Censored("y", pm.Normal.dist(0, pm.HalfFlat("sigma")), -1.5, 1.5, observed=y)
    assert "pile" not in ms.fit(model).message
