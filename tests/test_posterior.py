"""Sampling against exact posteriors, and against plain PyMC."""

from functools import cache

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from scipy import integrate, stats

import mlesuite as ms
from mlesuite.bayes import groups
from mlesuite.likelihood.parameters import parameter
from mlesuite.models import GARCH, Exponential, MultivariateT, Normal, Regression, StudentT
from tests import datasets
from tests.monte_carlo import QUICK, RARE, assert_law, assert_same_law, cdf_on, sample_well

rng = np.random.default_rng


@cache
def garch():
    fit = GARCH(dist="t").fit(datasets.index_returns()[:1000])
    return fit, sample_well(fit)


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1e-8, 1e6])
def test_the_normal_posterior_is_exact_in_any_units(unit):
    y = unit * rng(0).normal(5, 2, 20)
    draws, squares = sample_well(Normal().fit(y), RARE)["posterior"], 20 * y.var()
    assert_law(draws["mu"], stats.t(18, y.mean(), np.sqrt(squares / 18 / 20)).cdf)
    assert_law(draws["variance"], stats.invgamma(9, scale=squares / 2).cdf)


@pytest.mark.exhaustive
@pytest.mark.slow
def test_the_exponential_posterior_is_exact_under_flat_and_given_priors():
    y = rng(0).exponential(3, 8)
    fit = Exponential().fit(y)
    assert_law(sample_well(fit, RARE)["posterior"]["rate"], stats.gamma(9, scale=1 / y.sum()).cdf)
    post = sample_well(fit, RARE, priors={"rate": pm.Gamma.dist(8, 50)})
    assert_law(post["posterior"]["rate"], stats.gamma(16, scale=1 / (50 + y.sum())).cdf)
    assert "prior rate ~ Gamma(8, 50)" in " ".join(fit.compare(post).reading)


@pytest.mark.slow
def test_the_regression_posterior_is_exact():
    frame = datasets.capm()[:25]
    fit = Regression().fit(frame["rfood"], frame[["rmrf", "rf"]])
    draws = sample_well(fit, RARE)["posterior"]
    for j, values in enumerate([draws["intercept"], draws["beta"][..., 0], draws["beta"][..., 1]]):
        assert_law(values, stats.t(21, fit.params.iloc[j], fit.se.iloc[j] * np.sqrt(25 / 21)).cdf)  # n - p - 1


@pytest.mark.slow
def test_a_prior_narrows_the_support_without_divergences():
    y = rng(0).normal(0, 1, 25)
    post = sample_well(Normal().fit(y, fixed={"sigma": 1}), priors={"mu": pm.Uniform.dist(0.1, 3)})
    assert_law(post["posterior"]["mu"], stats.truncnorm(*(5 * (np.array([0.1, 3]) - y.mean())), y.mean(), 0.2).cdf)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
def test_fixed_values_keep_the_constraints_and_bounds_do_not_stop_the_sampler():
    fit = GARCH().fit(datasets.dem_gbp(), fixed={"beta[1]": 0.97})
    post = sample_well(fit, **QUICK)
    assert 0 < post["posterior"]["alpha"].min() < post["posterior"]["alpha"].max() < 0.03
    assert fit.compare(post).loc["beta[1]", "median"] == 0.97

    fit = StudentT().fit(rng(2).uniform(-1, 1, 500))
    assert 20 < fit.compare(fit.sample(**QUICK, seed=1)).loc["nu", "median"] < 100


@pytest.mark.slow
def test_a_prior_on_beta_keeps_the_cap_on_persistence():
    """With so small an omega, both the cap and the prior's lower end cut deep into the likelihood."""
    y, omega = datasets.index_returns().to_numpy()[:1000], 0.01
    fit = GARCH().fit(y, fixed={"mu": 0, "omega": omega})
    draws = sample_well(fit, priors={"beta": pm.Uniform.dist(0.92, 0.99)}, **QUICK)["posterior"]
    assert draws["beta"].min() > 0.92
    assert draws["persistence"].max() < 1

    betas, sums = np.linspace(0.92, 0.975, 100), np.linspace(0.975, 1, 100)
    beta, alpha, loglik = betas[:, None], sums - betas[:, None], 0
    variance = before = np.mean(y**2)
    for square in y**2:
        variance, before = omega + alpha * before + beta * variance, square
        loglik -= (np.log(variance) + square / variance) / 2
    density = np.exp(loglik - loglik.max())
    assert_law(draws["beta"][..., 0], cdf_on(betas, integrate.trapezoid(density, axis=1)))
    assert_law(draws["persistence"], cdf_on(sums, integrate.trapezoid(density, axis=0)))


@pytest.mark.exhaustive
@pytest.mark.slow
def test_a_curved_bound_is_sampled_exactly():
    """Flat on the region under the parabola b = 1 - a^2, whose width at the height b goes as sqrt(1 - b)."""
    with pm.Model() as model:
        a = parameter("a", -1.0, 1.0)
        pm.Normal("y", a + parameter("b", 0.0, 1 - a**2), 100, observed=[2.0, 3.0])
    with pytest.warns(ms.FitWarning):
        post = ms.fit(model, start={"a": 0.1, "b": 0.5}, starts=1).sample(seed=1)
    assert_law(post["posterior"]["b"], stats.beta(1, 1.5).cdf)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"tau": pm.Normal.dist()}, "no parameter 'tau'"),
        ({"nu": 5}, "made by `.dist`"),
        ({"nu": pm.Poisson.dist(5)}, "discrete"),
        ({"nu": pm.HalfFlat.dist()}, "no posterior"),
        ({"sigma": pm.Uniform.dist(-2, -1)}, "`sigma` puts no weight"),
        ({"nu": pm.Uniform.dist(-2, -1)}, "`nu` puts no weight"),
        ({"sigma": pm.Normal.dist(shape=3)}, "has 1 value"),
        ({"sigma": pm.Normal.dist(0, -1)}, "priors are valid|puts no weight"),
        ({"nu": pm.Normal.dist(-50, 0.1)}, "`nu` puts no weight"),
        ({"mu": pm.Normal.dist()}, "is fixed"),
    ],
)
def test_impossible_priors_are_clear_errors(priors, message):
    fit = StudentT().fit(datasets.dem_gbp(), fixed={"mu": 0})
    with pytest.raises((ValueError, TypeError), match=message):
        fit.sample(priors=priors)


@pytest.mark.slow(compile="always")
def test_arviz_needs_no_glue():
    fit, post = garch()
    assert (post["log_likelihood"]["date"] == fit.data.index).all()
    draw = post["posterior"].to_dataset().isel(chain=1, draw=7)
    params = {name: draw[name].item() for name in ("mu", "omega", "alpha", "beta", "nu")}
    assert post["log_likelihood"]["observed"][1, 7].sum() == pytest.approx(fit.model.loglik(params, fit.data.y))
    assert az.loo(post).elpd == pytest.approx(-fit.aic / 2, abs=3)
    other = Normal().fit(fit.data.to_pandas()).sample(**QUICK, seed=1)
    assert list(az.compare({"normal": other, "garch": post}).index) == ["garch", "normal"]
    for plot in az.plot_trace, az.plot_rank, az.plot_pair:
        plot(post, var_names=["alpha", "nu"])
    az.plot_ppc_dist(fit.predictive(post.isel(draw=slice(25)), seed=1), num_samples=10)
    plt.close("all")


@pytest.mark.slow(compile="always")
def test_paths_run_free_and_one_step_draws_follow_the_observed_volatility():
    fit, post = garch()
    post = post.isel(draw=slice(100))

    def spread_on_volatility(kind):
        drawn = fit.predictive(post, kind, seed=1)["posterior_predictive"]["observed"]
        return stats.linregress(
            fit.states["volatility"], abs(drawn).mean(["chain", "draw"]) / fit.residuals.abs().mean()
        )

    one_step, paths = spread_on_volatility("one_step"), spread_on_volatility("paths")
    assert one_step.rvalue > 0.9
    assert (one_step.slope, paths.slope) == pytest.approx((1, 0), abs=0.2)
    assert "posterior_predictive" not in post


@pytest.mark.slow(compile="always")
def test_the_comparison_reads_in_words_and_reports_trouble():
    fit, post = garch()
    table = fit.compare(post)
    assert list(table.index) == [*fit.params.index, *fit.derived.index]
    assert table.loc["nu", "median"] == post["posterior"]["nu"].median()
    assert str(table).startswith("The sampler ran well")
    assert "nu ~ Gamma(2, 0.1)" in table._repr_html_()

    spoiled = post.copy(deep=True)
    spoiled["sample_stats"]["diverging"][0, :50] = True
    spoiled["posterior"]["mu"][0] += 0.1
    reading = " ".join(fit.compare(spoiled).reading)
    assert "50 of 4,000 draws diverged" in reading
    assert "mixed poorly for mu" in reading
    with pytest.raises(ValueError, match="other data"):
        fit.model.fit(datasets.index_returns()[1:1001]).compare(post)


@pytest.mark.slow
def test_the_same_seed_gives_the_same_draws():
    fit = Normal().fit(datasets.dem_gbp())
    assert fit.sample(**QUICK, seed=1)["posterior"].equals(fit.sample(**QUICK, seed=1)["posterior"])


@pytest.mark.slow
def test_arrays_by_row_are_thinned_or_left_out_with_a_message(monkeypatch):
    fit = Normal().fit(rng(0).normal(size=100))
    monkeypatch.setattr(groups, "MOST_CELLS", 25_000)
    with pytest.warns(UserWarning, match="one draw in 4"):
        post = fit.sample(**QUICK, seed=1)
    assert post["log_likelihood"]["observed"].shape == (2, 125, 100)
    assert az.loo(post).elpd == pytest.approx(-fit.aic / 2, abs=1)
    monkeypatch.setattr(groups, "MOST_CELLS", 1000)
    with pytest.warns(UserWarning, match="left out"):
        assert "log_likelihood" not in fit.sample(**QUICK, seed=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "data"),
    [(GARCH(dist="t"), datasets.index_returns()[:1000]), (MultivariateT(5), datasets.eu_stocks())],
    ids=["garch", "multivariate"],
)
def test_plain_find_map_reaches_our_estimates(model, data):
    fit = model.fit(data)
    found = pm.find_MAP(model=model.to_pymc(data), jitter=False, progressbar=False, return_inferencedata=True)
    names = dict.fromkeys(label.partition("[")[0] for label in fit.se.dropna().index)
    values = np.concatenate([found["posterior"][name].to_numpy().ravel() for name in names])
    assert_allclose((values - fit.params[: len(values)]) / fit.se.dropna(), 0, atol=0.05)


@pytest.mark.slow(compile="always")
def test_plain_pm_sample_agrees_with_ours():
    fit, post = garch()
    model = fit.model.to_pymc(fit.data.to_pandas(), priors="default")
    assert any(isinstance(v.owner.op, Scan) for v in ancestors([model.logp()]) if v.owner)
    plain = pm.sample(model=model, chains=2, cores=1, random_seed=1, progressbar=False, target_accept=0.9)
    for name in fit.point:
        assert_same_law(post["posterior"][name].squeeze(), plain["posterior"][name].squeeze())


@pytest.mark.slow
def test_an_unbounded_likelihood_is_not_sampled():
    with pytest.warns(ms.FitWarning):
        fit = StudentT().fit([0.0] * 80 + list(rng(0).normal(size=20)))
    with pytest.raises(ValueError, match="no posterior"):
        fit.sample()
