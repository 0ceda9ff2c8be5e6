"""Models inside PyMC's own workflow: `to_pymc` with real priors, and `observe`."""

import warnings
from contextlib import nullcontext

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.graph import graph_replace
from scipy import stats

import mlesuite as ms
from mlesuite.compiler.function import interpreted
from mlesuite.compiler.rewrites import without_checks
from mlesuite.likelihood.precision import initial_point
from mlesuite.models import GARCH, MarkovSwitching, MultivariateT, Normal
from tests import datasets
from tests.monte_carlo import assert_law, assert_mean
from tests.test_every_model import CASES, long_cases

Y = datasets.index_returns()[:500]
PRIORS = {"mu": pm.Normal.dist(0, 0.1), "omega": pm.HalfNormal.dist(0.1), "persistence": pm.Beta.dist(20, 1.5)}


def logp(model, variables=None, **values):
    """Without Jacobians, at values in the user's units."""
    plain = pm.model.transform.conditioning.remove_value_transforms(model)
    density = plain.logp(variables and [plain[name] for name in variables])
    inputs = [np.reshape(values[rv.name], [n or -1 for n in rv.type.shape]) for rv in plain.free_RVs]
    return float(interpreted(plain.value_vars, without_checks([density]))(*inputs)[0])


@pytest.mark.slow
def test_the_priors_are_the_variables_own_and_play_no_part_in_the_mle():
    model, at = GARCH(dist="t"), {"mu": 0.02, "omega": 0.1, "alpha": 0.05, "beta": 0.9, "nu": 9.0}
    plain = model.to_pymc(Y, priors=PRIORS)
    gamma = stats.gamma(2, scale=10)
    expected = {
        "mu": stats.norm(0, 0.1).logpdf(0.02),
        "omega": stats.halfnorm(0, 0.1).logpdf(0.1),
        "alpha": 0,
        "beta": stats.beta(20, 1.5).logpdf(0.95),
        "nu": gamma.logpdf(9) - gamma.logsf(2.01),
        "observed": model.loglik(at, Y),
    }
    assert not plain.potentials
    assert {name: logp(plain, [name], **at) for name in expected} == pytest.approx(expected, rel=1e-7)
    ours, theirs = model.fit(Y), ms.fit(plain, start=at)
    assert theirs.loglik == pytest.approx(ours.loglik, abs=1e-6)
    assert_allclose(theirs.se[ours.se.index], ours.se, rtol=1e-3)


@pytest.mark.slow(compile="always")
@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_pymc_draws_from_the_joint_prior():
    """Flat on the triangle, the persistence has a density in proportion to itself, which the Beta multiplies."""
    plain = GARCH().to_pymc(Y[:50], priors=PRIORS)
    prior = pm.sample_prior_predictive(1500, plain)
    assert prior["prior_predictive"]["observed"].shape == (1, 1500, 50)
    draws = prior["prior"]
    assert_law(draws["persistence"], stats.beta(21, 1.5).cdf)
    assert_law(draws["alpha"][..., 0] / draws["persistence"], stats.uniform.cdf)
    assert_law(draws["omega"], stats.halfnorm(0, 0.1).cdf)


@pytest.mark.slow
@long_cases()
def test_every_model_has_the_same_likelihood_under_its_priors_and_in_a_users_model(name):
    case = CASES[name]
    y, given = case.sample(0, min(case.n, 60))
    expected, (first, value), *_ = case.model.loglik(case.truth, y, **given), *case.truth.items()
    has_latent = isinstance(case.model, ms.models.StochasticVolatility)
    with pm.Model() as model, pytest.raises(ValueError, match="has latent variables") if has_latent else nullcontext():
        case.model.observe("asset", case.truth | {first: pm.Flat("free")}, y, check_units=False, **given)
    assert has_latent or logp(model, free=value) == pytest.approx(expected, rel=1e-5)
    plain = case.model.to_pymc(y, priors="default", **given)
    assert not plain.potentials
    assert np.isfinite(logp(plain, **initial_point(plain)))


def test_outside_the_support_an_observed_model_is_impossible():
    with pm.Model() as model:
        GARCH().observe("spx", {"mu": 0, "omega": 0.1, "alpha": pm.Flat("a"), "beta[1]": 0.9}, Y)
    expected = GARCH().loglik({"mu": 0, "omega": 0.1, "alpha": 0.05, "beta": 0.9}, Y)
    assert [logp(model, a=a) for a in (-0.01, 0.05, 0.11)] == pytest.approx([-np.inf, expected, -np.inf])
    assert not model.potentials


def test_series_that_share_a_variable_are_pooled():
    first, second = Y[:100].to_numpy(), Y[100:140].to_numpy() + 5
    with pm.Model() as model:
        sigma, means = pm.HalfFlat("sigma"), pm.Flat("means", shape=2)
        for i, y in enumerate([first, second]):
            Normal().observe(f"series{i}", {"mu": means[i], "sigma": sigma}, y)
    pooled = np.sqrt((100 * first.var() + 40 * second.var()) / 140)
    assert_allclose(ms.fit(model).params, [pooled, first.mean(), second.mean()], rtol=1e-6)


def test_a_covariance_may_be_given_whole():
    y, scale = datasets.eu_stocks().iloc[:50, :2], np.array([[1.0, 0.5], [0.5, 2.0]])
    with pm.Model() as model:
        MultivariateT(5).observe("book", {"mu": [0.1, pm.Flat("m")], "scale": pm.Flat("s") * scale}, y)
    expected = stats.multivariate_t([0.1, 0.2], 3 * scale, df=5).logpdf(y).sum()
    assert logp(model, m=0.2, s=3.0) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (lambda: {"mu": pm.Flat("m")}, "No value was given for sigma"),
        (lambda: {"mu": pm.Flat("m", shape=3), "sigma": 1}, r"`mu` needs 1 value\(s\)"),
        (lambda: {"mu": 0, "sigma": -1}, "`sigma` must lie between"),
        (lambda: {"mean": pm.Flat("m"), "sigma": 1}, "no parameter 'mean'"),
    ],
)
def test_observe_names_what_is_wrong(params, message):
    with pm.Model(), pytest.raises(ms.DataError, match=message):
        Normal().observe("y", params(), Y)


def test_observe_needs_a_model():
    with pytest.raises(TypeError, match="inside `with"):
        Normal().observe("y", {"mu": 0, "sigma": 1}, Y)


def test_a_prior_is_cut_to_the_support_and_its_predictive_has_the_right_variance():
    found = Normal().prior_predictive({"mu": pm.Normal.dist(1, 2), "sigma": pm.Normal.dist(0, 3)}, 4, draws=2000)
    assert_law(found["prior"]["sigma"], stats.halfnorm(0, 3).cdf)
    assert_mean((found["prior_predictive"]["observed"][0] - 1) ** 2, 2**2 + 3**2)


@pytest.mark.parametrize(
    ("model", "priors", "message"),
    [
        (Normal(), {"mu": pm.Normal.dist()}, "improper in `sigma`"),
        (Normal(), lambda q: -(q["mu"] ** 2) - q["sigma"] - pm.math.log(q["sigma"]), "improper in `sigma`"),
        (MarkovSwitching(), {"mu": pm.Normal.dist()}, "default prior of `sigma` follows the data"),
    ],
)
def test_an_improper_prior_is_not_drawn_from(model, priors, message):
    with pytest.raises(ValueError, match=message):
        model.prior_predictive(priors, 10)


def test_a_posterior_has_a_prior_group_only_where_that_is_proper():
    fit, priors = Normal().fit(Y[:30]), {"mu": pm.Normal.dist(0, 1), "sigma": pm.Exponential.dist(1)}
    assert "prior" not in fit.sample(50, 50, 2, priors={"mu": priors["mu"]})
    post = fit.sample(400, 50, 1, priors=priors)
    assert_law(post["prior"]["sigma"], stats.expon.cdf)
    (curve,) = [
        line for line in fit.plot_compare(post, ["sigma"]).axes[0].lines if line.get_label().startswith("prior")
    ]
    x, density = curve.get_data()
    assert_allclose(density, np.exp(-x) / (np.exp(-x[0]) - np.exp(-x[-1])), rtol=1e-3)


@pytest.mark.exhaustive
@pytest.mark.slow(compile="always")
def test_the_prior_of_regimes_is_in_order_and_flat_in_the_transitions():
    with warnings.catch_warnings(action="ignore"):
        prior = MarkovSwitching().fit(Y).sample(1000, 100, 2)["prior"]
    assert_law(prior["p"][..., 0, 0], stats.uniform.cdf)
    assert_law(prior["sigma"][..., 1], lambda s: stats.lognorm(1.5, scale=Y.std(ddof=0)).cdf(s) ** 2)


def test_regimes_out_of_order_are_impossible_under_a_users_prior():
    model = MarkovSwitching().to_pymc(Y, priors={"mu[0]": pm.Normal.dist(1, 1)})
    sigma = model["sigma"]
    values = {model[name]: pt.ones(model[name].type.shape) / 2 for name in ("mu", "p")}
    found = [
        graph_replace(pm.logp(sigma, np.array(pair), warn_rvs=False), values, strict=False)
        for pair in ([1.0, 2.0], [2.0, 1.0])
    ]
    assert np.isfinite(interpreted([], found)()).tolist() == [True, False]
