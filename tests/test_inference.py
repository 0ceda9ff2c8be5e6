"""Intervals, tests, rankings and studies, against closed forms and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.stats.diagnostic import acorr_ljungbox, het_arch

import mlesuite as ms
from mlesuite.models import GARCH, Exponential, Normal, Regression, StudentT, Uniform
from tests import datasets

rng = np.random.default_rng
CUT = stats.chi2(1).ppf(0.95) / 2
quiet = pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")


def test_profiles_of_the_normal_have_closed_forms():
    y = rng(0).normal(3, 2, 15)
    table = Normal().fit(y).conf_int(method="profile")
    assert_allclose(
        table.loc["mu"], y.mean() + y.std() * np.sqrt(np.expm1(2 * CUT / 15)) * np.array([-1, 1]), rtol=1e-4
    )
    ratios = [optimize.brentq(lambda r: 7.5 * (np.log(r) + 1 / r - 1) - CUT, *ends) for ends in [(0.1, 1), (1, 9)]]
    assert_allclose(table.loc["variance"], y.var() * np.array(ratios), rtol=2e-4)
    assert_allclose(table.loc["sigma"] ** 2, table.loc["variance"], rtol=2e-4)


@quiet
def test_garch_profile_ends_are_where_a_refit_falls_by_the_cut_off():
    y, model = datasets.dem_gbp(), GARCH(dist="t")
    fit = model.fit(y)
    table = fit.conf_int(method="profile")
    for label in fit.params.index:
        falls = [fit.loglik - model.fit(y, fixed={label: end}).loglik for end in table.loc[label]]
        assert_allclose(falls, CUT, atol=1e-3)
    low, high = table.loc["persistence"]
    assert high == pytest.approx(1)
    assert_allclose(table.loc["half_life"], [np.log(0.5) / np.log(low), np.inf], rtol=2e-3)
    assert table.loc["long_run_volatility", "upper"] == np.inf


@quiet
def test_a_profile_is_one_sided_at_a_bound():
    y = rng(2).uniform(-1, 1, 500)
    fit = StudentT().fit(y)
    low, high = fit.conf_int(method="profile").loc["nu"]
    assert high == np.inf
    assert fit.loglik - StudentT().fit(y, fixed={"nu": low}).loglik == pytest.approx(CUT, abs=1e-3)

    y = datasets.dem_gbp()
    fit = GARCH(2, 1).fit(y)
    low, high = fit.conf_int(method="profile", names=["alpha[2]"]).iloc[0]
    assert low == 0
    assert fit.loglik - GARCH(2, 1).fit(y, fixed={"alpha[2]": high}).loglik == pytest.approx(CUT, abs=1e-3)


def test_wald_intervals_stop_at_the_support_and_no_sooner():
    assert Normal().fit([1.0, 2]).conf_int(0.99).loc["sigma", "lower"] == 0
    fit = GARCH(dist="t").fit(datasets.index_returns())
    assert fit.conf_int().loc["beta[1]", "upper"] == pytest.approx(fit.params["beta[1]"] + 1.959964 * fit.se["beta[1]"])
    assert fit.conf_int().loc["beta[1]", "upper"] > 1 - fit.params["alpha[1]"]


@pytest.mark.exhaustive
@pytest.mark.slow
def test_the_bootstrap_finds_the_known_bias_and_interval():
    y = rng(1).exponential(2, 10)
    fit, rate = Exponential().fit(y), 1 / y.mean()
    table = fit.bootstrap(4000)
    assert table.loc["rate", "bias"] == pytest.approx(rate / 9, rel=0.2)
    exact = stats.gamma(10).ppf([0.025, 0.975]) / y.sum()
    interval = fit.conf_int(method="bootstrap", draws=4000)
    assert_allclose(interval.loc["rate"], exact, rtol=0.15)
    assert interval.equals(table[["lower", "upper"]])


def test_derive_is_the_delta_method():
    y = rng(0).normal(1, 2, 400)
    sharpe = Normal().fit(y).derive(lambda p: p["mu"] / p["sigma"])
    ratio = y.mean() / y.std()
    assert_allclose(sharpe[["estimate", "se"]], [ratio, np.sqrt((1 + ratio**2 / 2) / 400)], rtol=1e-6)


def test_wald_and_likelihood_ratio_tests_match_statsmodels():
    import statsmodels.api as sm

    frame = datasets.capm()
    y, X = frame["rfood"], frame[["rmrf", "rf"]]
    full, peer = Regression().fit(y, X), sm.OLS(y, sm.add_constant(X)).fit()
    wald = peer.wald_test("rmrf = 0.8, rf = 0", use_f=False, scalar=True).statistic * 516 / 513
    assert_allclose(full.wald_test({"beta[rmrf]": 0.8, "beta[rf]": 0}), [wald, 2, stats.chi2(2).sf(wald)])
    statistic, pvalue, df = peer.compare_lr_test(sm.OLS(y, sm.add_constant(X["rmrf"])).fit())
    assert_allclose(ms.lr_test(Regression().fit(y, X[["rmrf"]]), full), [statistic, df, pvalue])
    assert ms.lr_test(Normal().fit(y), full)["df"] == 2


@pytest.mark.slow
def test_a_null_on_a_bound_gets_the_mixture():
    y = rng(5).standard_t(15, 400)
    test = ms.lr_test(Normal().fit(y), StudentT().fit(y))
    assert test["pvalue"] == pytest.approx(stats.chi2(1).sf(test["statistic"]) / 2)
    interior = ms.lr_test(StudentT().fit(y, fixed={"nu": 4}), StudentT().fit(y))
    assert interior["pvalue"] == pytest.approx(stats.chi2(1).sf(interior["statistic"]))
    simulated = ms.lr_test(Normal().fit(y), StudentT().fit(y), "bootstrap")
    assert simulated["pvalue"] == pytest.approx(test["pvalue"], abs=0.04)
    with pytest.raises(ValueError, match="lr_test"):
        StudentT().fit(y).wald_test({"nu": np.inf})

    y = datasets.index_returns()
    lag = ms.lr_test(GARCH().fit(y), GARCH(2, 1).fit(y))
    assert lag["pvalue"] == pytest.approx(stats.chi2(1).sf(lag["statistic"]) / 2)


@pytest.mark.slow(compile="always")
@quiet
def test_a_null_that_leaves_a_parameter_unidentified_needs_the_bootstrap():
    y = datasets.dem_gbp()[:400]
    full = GARCH().fit(y)
    for restricted in Normal().fit(y), GARCH().fit(y, fixed={"alpha[1]": 0}):
        with pytest.raises(ValueError, match='method="bootstrap"'):
            ms.lr_test(restricted, full)
    assert ms.lr_test(Normal().fit(y), full, "bootstrap", draws=19)["pvalue"] == 0.05
    with pytest.raises(ValueError, match="comes first"):
        ms.lr_test(full, Normal().fit(y))


def test_rank_orders_by_aic_and_refuses_other_observations():
    y = datasets.index_returns()[:1000]
    fits = {"normal": Normal().fit(y), "garch": GARCH().fit(y), "t": StudentT().fit(y)}
    table = ms.rank(fits)
    assert list(table.index) == ["garch", "t", "normal"]
    assert list(table["k"]) == [4, 3, 2]
    assert table.loc["t", "weight"] / table.loc["normal", "weight"] == pytest.approx(
        np.exp(fits["t"].loglik - fits["normal"].loglik - 1)
    )
    with pytest.raises(ms.DataError, match="'normal' with hold_back=5"):
        ms.rank({"normal": fits["normal"], "later": GARCH().fit(y, hold_back=5)})
    with pytest.raises(ms.DataError, match="different observations"):
        ms.rank({"percent": fits["normal"], "decimal": Normal().fit(y / 100)})


def test_diagnostics_match_statsmodels():
    """Their p-values do so only for parameters that were not estimated from the same rows."""
    y = datasets.index_returns()
    fit = GARCH(dist="t").fit(y)
    known = GARCH(dist="t").fit(y, fixed=fit.params)
    table, z, nu = known.diagnostics(), fit.residuals, fit.params["nu"]
    assert_allclose(fit.diagnostics()["statistic"], table["statistic"])
    assert_allclose(table.loc["ljung_box"], acorr_ljungbox(z, [10]).iloc[0])
    assert_allclose(table.loc["ljung_box_squares"], acorr_ljungbox(z**2, [10]).iloc[0])
    assert_allclose(table.loc["arch_lm"], tuple(het_arch(z, 10))[:2])
    assert_allclose(table.loc["pit_uniformity"], stats.kstest(z, stats.t(nu, scale=np.sqrt(1 - 2 / nu)).cdf)[:2])


def test_fisher_information_has_its_closed_forms():
    assert_allclose(Normal().information({"mu": 5, "sigma": 0.02}), np.diag([2500, 5000]), rtol=1e-6, atol=1e-3)
    assert_allclose(Exponential().information({"rate": 4}), [[1 / 16]], rtol=1e-6)
    t = StudentT().information({"mu": 0, "sigma": 2, "nu": 5})
    assert_allclose([t.iloc[0, 0], t.iloc[1, 1], t.iloc[1, 2]], [6 / 8 / 4, 10 / 8 / 4, -2 / (6 * 8 * 2)], rtol=1e-5)
    X = rng(0).normal(2, 1, (500, 1))
    line = Regression().information({"intercept": 0, "beta[0]": 1, "sigma": 2}, X=X)
    assert_allclose(np.diag(line), [1 / 4, (X**2).mean() / 4, 2 / 4], rtol=0.02)
    with pytest.raises(ValueError, match="no Fisher information"):
        Uniform().information({"upper": 1})


@pytest.mark.exhaustive
@pytest.mark.slow
def test_a_study_shows_bessels_bias_and_the_cramer_rao_bound():
    table = ms.study(Normal(), {"mu": 1, "sigma": 2}, n=10, reps=2000)
    assert table.loc["variance", "bias"] == pytest.approx(-0.4, abs=0.12)
    assert_allclose(table["cramer_rao"], [2 / 10**0.5, 2 / 20**0.5, 4 * 0.2**0.5], rtol=1e-5)
    assert table.loc["mu", "coverage"] == pytest.approx(2 * stats.t(9).cdf(1.96 * 0.9**0.5) - 1, abs=0.02)


@pytest.mark.slow
def test_a_wrong_model_converges_to_its_pseudo_true_value():
    table = ms.study(Normal(), {"mu": 0, "sigma": 1, "nu": 8}, n=500, reps=400, truth=StudentT())
    assert table.loc["variance", "true"] == pytest.approx(8 / 6, rel=0.01)
    assert table.loc["sigma", "sd"] / table.loc["sigma", "mean_se"] == pytest.approx(1.75**0.5, rel=0.1)


@pytest.mark.exhaustive
@pytest.mark.slow(compile="always")
@pytest.mark.parametrize(
    ("model", "params"),
    [
        (Normal(), {"mu": 0, "sigma": 1}),
        (Exponential(), {"rate": 2}),
        (Uniform(), {"upper": 2}),
        (StudentT(), {"mu": 0, "sigma": 1, "nu": 4}),
        (GARCH(), {"mu": 0, "omega": 0.2, "alpha[1]": 0.25, "beta[1]": 0.6}),
    ],
    ids=repr,
)
def test_intervals_cover_at_their_level(model, params):
    coverage = ms.study(model, params, n=1000, reps=2000).loc[list(params), "coverage"]
    assert coverage.between(0.92, 0.98).all()


@quiet
def test_beta_can_be_anything_while_alpha_may_be_zero():
    y = GARCH().simulate({"mu": 0, "omega": 0.1, "alpha": 0.04, "beta": 0.86}, 500, seed=5)
    fit = GARCH().fit(y)
    assert 0 < fit.loglik - Normal().fit(y).loglik < CUT
    assert_allclose(fit.conf_int(method="profile").loc["beta[1]"], [0, 1], atol=1e-6)


@pytest.mark.slow
def test_the_information_of_a_simplex_inverts_to_its_errors():
    params = {"mu[0]": 1, "mu[1]": -1, "sigma[0]": 1, "sigma[1]": 3, "p": [[0.95, 0.05], [0.1, 0.9]]}
    model = ms.models.MarkovSwitching()
    errors = np.diag(np.linalg.pinv(20_000 * model.information(params), 1e-9)) ** 0.5
    assert_allclose(errors, model.fit(model.simulate(params, 20_000, seed=1), starts=1).se, rtol=0.1)


def test_apply_matches_columns_by_name():
    frame = datasets.capm()
    fit = Regression().fit(frame["rfood"], frame[["rmrf", "rf"]])
    for X in frame[["rf", "rmrf"]], frame[["rmrf", "rf"]].to_numpy():
        assert fit.apply(frame["rfood"], X).loglik == pytest.approx(fit.loglik)
