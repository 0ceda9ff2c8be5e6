"""`fit(priors=)`, against closed forms and a plain search."""

import pickle

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import mlesuite as ms
from mlesuite.models import GARCH, Exponential, MarkovSwitching, Normal, StudentT
from tests import datasets
from tests.monte_carlo import QUICK, assert_law
from tests.test_every_model import CASES, long_cases

Y = datasets.index_returns()[:600]
WAITS = np.random.default_rng(0).exponential(2, 30)


def test_a_conjugate_mode_is_exact_and_is_shown_as_a_mode(tmp_path):
    fit = Exponential().fit(WAITS, priors={"rate": pm.Gamma.dist(11, 5)})
    shape, rate = 11 + 30, 5 + WAITS.sum()
    assert (fit.params["rate"], fit.se["rate"]) == pytest.approx(((shape - 1) / rate, np.sqrt(shape - 1) / rate))
    assert fit.loglik == pytest.approx(stats.expon(scale=rate / (shape - 1)).logpdf(WAITS).sum())
    assert np.isnan([fit.aic, fit.bic]).all()
    assert "Exponential(), posterior mode: ok" in repr(fit)
    assert "rate ~ Gamma(11, 5)" in repr(fit)
    assert "AIC" not in repr(fit) + repr(ms.table({"a": fit}))
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)
    post = fit.sample(**QUICK, seed=1)
    assert_law(post["posterior"]["rate"], stats.gamma(shape, scale=1 / rate).cdf)
    for misleading in lambda: ms.rank({"a": fit}), lambda: fit.compare(post), lambda: fit.save(tmp_path / "fit.nc"):
        with pytest.raises(ValueError, match="posterior mode"):
            misleading()


def test_refits_keep_the_priors():
    priors = {"rate": pm.Gamma.dist(11, 5)}
    updated = Exponential().fit(WAITS[:20], priors=priors).update(WAITS[20:], refit=True)
    rolled = ms.rolling(Exponential(), WAITS, window=28, priors=priors)
    assert updated.params["rate"] == pytest.approx(40 / (5 + WAITS.sum()))
    assert_allclose(rolled.params["rate"], [38 / (5 + WAITS[i : i + 28].sum()) for i in range(3)], rtol=1e-5)


def test_the_mode_is_in_nu_and_not_in_its_reciprocal():
    def objective(p):
        return -stats.t(p[2], p[0], p[1]).logpdf(Y).sum() - stats.gamma(2, scale=10).logpdf(p[2])

    expected = optimize.minimize(objective, [0, 1, 8], method="Nelder-Mead", tol=1e-10).x
    assert_allclose(StudentT().fit(Y, priors="default").params, expected, rtol=1e-5, atol=1e-7)


@pytest.mark.slow
def test_a_prior_on_persistence_equals_a_plain_search():
    model = GARCH(mean="zero")

    def objective(p):
        return -model.loglik({"omega": p[0], "alpha": p[1], "beta": p[2]}, Y) - stats.beta(40, 10).logpdf(p[1] + p[2])

    fit = model.fit(Y, priors={"persistence": pm.Beta.dist(40, 10)})
    expected = optimize.minimize(objective, [0.3, 0.1, 0.7], method="Nelder-Mead", tol=1e-5).x
    assert_allclose(fit.params, expected, rtol=1e-3)


def test_a_mode_may_lie_on_the_edge_of_a_prior():
    with pytest.warns(ms.FitWarning, match="edge of a prior"):
        fit = Normal().fit(Y, priors={"mu": pm.Uniform.dist(1, 2)})
    assert_allclose(fit.params, [1, np.sqrt(((Y - 1) ** 2).mean())])
    with pytest.warns(ms.FitWarning, match="edge of a prior"):
        fit = GARCH().fit(Y, priors={"persistence": pm.Uniform.dist(0.5, 0.8)})
    assert_allclose(fit.params, GARCH().fit(Y, fixed={"persistence": 0.8}).params, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
def test_a_prior_acts_on_the_regime_that_it_names():
    fit = MarkovSwitching().fit(Y, priors={"mu": pm.Normal.dist([-1, 1], 0.01)})
    assert_allclose(fit.params[["mu[0]", "mu[1]"]], [-1, 1], atol=0.03)
    assert fit.params["sigma[0]"] <= fit.params["sigma[1]"]


@pytest.mark.slow
@long_cases(lambda case: case.regular and case.name != "MertonSpreads()")
def test_every_model_has_a_mode_between_the_mle_and_a_prior(name):
    """Near the MLE the likelihood is normal, so an equally precise normal prior takes the mode halfway to itself."""
    model, (y, given) = CASES[name].model, CASES[name].sample(0)
    plain = model.fit(y, method="newton", priors="default", **given)
    label = next(label for label in plain.se.dropna().index if not plain.likelihood.priors.get(label.split("[")[0]))
    estimate, se = plain.params[label], plain.se[label]
    fit = model.fit(y, method="newton", priors={label: pm.Normal.dist(estimate + se / 5, se)}, **given)
    assert (fit.params[label] - estimate) / se == pytest.approx(0.1, abs=0.02)


def test_a_linear_restriction_is_sampled_and_a_curved_one_is_refused():
    fit = GARCH().fit(Y, fixed={"persistence": 1})
    post = fit.sample(100, 100, 2, seed=1)["posterior"]
    assert_allclose(post["alpha"][..., 0] + post["beta"][..., 0], 1)
    assert set(post) == {"mu", "omega", "alpha", "beta"}
    with pm.Model() as model:
        mu, sigma = pm.Flat("mu"), pm.HalfFlat("sigma")
        pm.Deterministic("second_moment", mu**2 + sigma**2)
        pm.Normal("y", mu, sigma, observed=WAITS)
    with pytest.raises(ValueError, match="no linear restriction"):
        ms.fit(model, fixed={"second_moment": 9}).sample()
