"""Tests and intervals where the normal and the chi-square do not hold. Their sizes are in benchmarks/calibration.py."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, signal, stats
from scipy.signal import lfilter
from scipy.special import rel_entr
from statsmodels.stats.diagnostic import acorr_ljungbox, lilliefors

import mlesuite as ms
from mlesuite.model.likelihood import Likelihood
from mlesuite.models import (
    CIR,
    EGARCH,
    GARCH,
    GJR,
    FactorAnalysis,
    FactorRegression,
    LocalLevel,
    Normal,
    Regression,
    StudentT,
    Vasicek,
)
from tests import datasets
from tests.cases.portfolio import market
from tests.cases.rates import MONTH, one_month, us_yields

rng = np.random.default_rng
Z = stats.norm.ppf(0.975)
SHORT_RATES = pytest.mark.parametrize("model", [Vasicek(MONTH), CIR(MONTH)], ids=repr)


# Intervals


@pytest.mark.parametrize("model", [StudentT(), GARCH(dist="t")], ids=repr)
def test_the_interval_and_the_test_of_nu_are_those_of_its_reciprocal(model):
    fit = model.fit(datasets.index_returns()[:1000])
    nu, error = fit.params["nu"], fit.se["nu"]
    ends = fit.conf_int().loc["nu"]
    assert_allclose(1 / ends, 1 / nu + np.array([Z, -Z]) * error / nu**2)
    assert fit.wald_test({"nu": ends["lower"]})["pvalue"] == pytest.approx(0.05)
    low, high = fit.conf_int(1 - 1e-12).loc["nu"]
    assert 2 < low < ends["lower"]
    assert high == np.inf


@pytest.mark.filterwarnings("ignore:.* boundary")
def test_a_batch_plots_the_intervals_of_its_fits():
    y = datasets.index_returns()[:600]
    batch = ms.rolling(StudentT(), y, window=100, step=50)
    band = np.vstack([path.vertices for path in batch.plot(["nu"]).axes[0].collections[0].get_paths()])[:, 1]
    assert (batch.params["nu"] < Z * batch.se["nu"]).any()
    assert band.min() == pytest.approx(np.nanmin([fit.conf_int().loc["nu", "lower"] for fit in batch.values()]))
    assert band.min() > 1


def test_a_strong_bias_leaves_the_bootstrap_interval_near_the_exact_one():
    """With 11 coefficients on 30 rows, the exact interval of sigma lies above nearly every draw."""
    X, y = rng(0).normal(size=(30, 10)), rng(1).normal(size=30)
    fit = Regression().fit(y, X)
    exact = fit.params["sigma"] * np.sqrt(30 / stats.chi2(19).ppf([0.975, 0.025]))
    assert_allclose(fit.conf_int(method="bootstrap", draws=1000).loc["sigma"], exact, rtol=0.2)


def test_too_few_draws_give_no_interval():
    table = Normal().fit(datasets.dem_gbp()).bootstrap(30)
    assert table[["lower", "upper"]].isna().all(axis=None)
    assert table["se"].notna().all()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["wald", "profile", "bootstrap"])
def test_the_interval_of_kappa_is_that_of_an_inverted_test(method):
    """At each end, the estimate should be the 2.5% or 97.5% point of least squares on simulated paths."""
    y = (us_yields()[10] - us_yields()[MONTH]).to_numpy()[:200]  # the slope of the curve, which does revert
    fit = Vasicek(MONTH).fit(y)
    (kappa, theta, sigma), noise = fit.params, rng(0).normal(size=(10_000, len(y)))
    shares = []
    for end in fit.conf_int(method=method, names=["kappa"]).iloc[0]:
        shocks = np.column_stack([np.full(len(noise), y[0] - theta), sigma * np.sqrt(MONTH) * noise[:, 1:]])
        paths = signal.lfilter([1], [1, -np.exp(-end * MONTH)], shocks)
        before = paths[:, :-1] - paths[:, :-1].mean(axis=1, keepdims=True)
        shares.append(np.mean((before * paths[:, 1:]).sum(axis=1) / (before**2).sum(axis=1) < np.exp(-kappa * MONTH)))
    assert_allclose(shares, [0.025, 0.975], atol=0.016)


def test_theta_has_fiellers_interval():
    y = one_month()[0].to_numpy()
    assert list(Vasicek(MONTH).fit(y).conf_int().loc["theta"]) == [-np.inf, np.inf]
    assert list(CIR(MONTH).fit(y).conf_int().loc["theta"]) == [0, np.inf]

    y = Vasicek(MONTH).simulate({"kappa": 1, "theta": 0.05, "sigma": 0.01}, 600, seed=0).to_numpy()
    fit, peer = Vasicek(MONTH).fit(y), sm.OLS(np.diff(y), sm.add_constant(y[:-1])).fit()
    quantile = stats.t((fit.params["kappa"] / fit.se["kappa"]) ** 2).ppf(0.975)
    no_drift_at = [peer.t_test([1, end]).tvalue.item() for end in fit.conf_int().loc["theta"]]
    assert_allclose(no_drift_at, [quantile, -quantile], rtol=0.015)


@pytest.mark.parametrize(
    ("model", "params", "coefficients"),
    [
        (GARCH(1, 2), {"alpha": 0.1, "beta": [0.1, 0.78]}, [0.2, 0.78]),
        (GARCH(2, 1), {"alpha": [0.05, 0.2], "beta": 0.7}, [0.75, 0.2]),
        (GJR(3, 0), {"alpha": [0, 0.1, 0.3], "gamma": [0.2, 0, 0.4]}, [0.1, 0.1, 0.5]),
        (EGARCH(2, 2), {"alpha": 0.1, "gamma": 0, "beta": [0.3, 0.65]}, [0.3, 0.65]),
        (EGARCH(2, 0), {"alpha": 0.1, "gamma": 0}, [0, 0]),
    ],
    ids=repr,
)
def test_the_half_life_is_that_of_the_largest_root(model, params, coefficients):
    likelihood = Likelihood(model, model.prepare(datasets.dem_gbp()))
    half_life = likelihood.derived(likelihood.vector({"mu": 0, "omega": 0.02} | params))[1]
    root = abs(np.roots([-1, *coefficients])).max()
    assert half_life == pytest.approx(np.log(0.5) / np.log(root) if root else 0, rel=1e-9)


# Nulls on bounds and at unit roots


def test_the_summary_tests_only_zeros_inside_the_support():
    summary = GARCH(dist="t").fit(datasets.index_returns()).summary()
    assert list(summary[["z", "pvalue"]].dropna(how="all").index) == ["mu"]
    assert summary.loc["mu", "pvalue"] == pytest.approx(2 * stats.norm.sf(summary.eval("estimate / se")["mu"]))


@pytest.mark.parametrize(
    "null", [{"nu": 0}, {"nu": -1}, {"nu": 2}, {"omega": 0}, {"alpha": 0.1, "beta": 0.9}, {"alpha": 0.5, "beta": 0.6}]
)
def test_a_wald_test_on_or_beyond_a_bound_is_refused(null):
    with pytest.raises(ms.DataError, match="bound"):
        GARCH(dist="t").fit(datasets.index_returns()[:1000]).wald_test(null)


@SHORT_RATES
@pytest.mark.parametrize("kappa", [1e-6, 0.05])
def test_a_null_near_a_unit_root_needs_the_bootstrap(model, kappa):
    full, restricted = model.fit(*one_month()), model.fit(*one_month(), fixed={"kappa": kappa})
    assert full.summary()["pvalue"].isna().all()
    with pytest.raises(ValueError, match=r"unit root.*bootstrap"):
        ms.lr_test(restricted, full)
    for null in {"kappa": kappa}, {"theta": 0.04}:
        with pytest.raises(ms.DataError, match=r"bound|unit root"):
            full.wald_test(null)
    assert full.wald_test({"kappa": 1})["pvalue"] < 1e-6


def test_other_unit_roots_are_refused_too():
    y = LocalLevel().simulate({"sigma_obs": 1, "sigma_level": 0.3}, 300, seed=0)
    with pytest.raises(ValueError, match="unit root"):
        ms.lr_test(LocalLevel().fit(y, fixed={"sigma_level": 0}), LocalLevel().fit(y))
    fit = GARCH(ar=1).fit(datasets.dem_gbp().cumsum(), check_units=False)
    with pytest.raises(ms.DataError, match="unit root"):
        fit.wald_test({"phi": 1})


# Many restrictions, and fat tails


def test_a_wald_test_of_coefficients_is_an_f_test():
    y, factors = market(60, 25)
    fit = FactorRegression().fit(y, factors)
    assert fit.wald_test({"alpha": 0})["pvalue"] == pytest.approx(fit.grs()["pvalue"])
    labels = fit.params.index[fit.params.index.str.startswith("beta[asset7,")]
    peer = sm.OLS(y["asset7"], sm.add_constant(factors)).fit()
    values = peer.params.to_numpy()[1:] + 0.2
    expected = peer.f_test((np.eye(4)[1:], values)).pvalue
    assert fit.wald_test(dict(zip(labels, values)))["pvalue"] == pytest.approx(expected)
    with pytest.raises(ms.DataError, match="60 rows are too few"):
        ms.lr_test(FactorRegression().fit(y, factors, fixed={"alpha": 0}), fit)


def test_the_factor_test_is_scaled_by_an_elliptical_kurtosis():
    """Rows whose variance is 1 or 9 at random have a relative kurtosis of 41 / 25."""
    y = rng(0).normal(size=(100_000, 1)) + rng(1).normal(size=(100_000, 4))
    statistic, df, pvalue = FactorAnalysis(1).fit(y * rng(2).choice([1, 3], (100_000, 1))).factor_test()
    assert statistic / stats.chi2(df).isf(pvalue) == pytest.approx(41 / 25, rel=0.08)


# Diagnostics


@pytest.mark.parametrize("n", [100, 500])
@pytest.mark.parametrize("pvalue", [0.05, 0.2])
def test_the_pit_test_of_a_normal_is_lilliefors(n, pvalue):
    normal = stats.norm.ppf((np.arange(n) + 0.5) / n)

    def bent(by):
        return np.sinh(by * normal)

    y = bent(optimize.brentq(lambda by: lilliefors(bent(by))[1] - pvalue, 0.01, 3))
    assert Normal().fit(y).diagnostics().loc["pit_uniformity", "pvalue"] == pytest.approx(pvalue, rel=0.35)


@pytest.mark.slow
def test_ljung_box_loses_a_degree_to_a_lagged_regressor():
    y = signal.lfilter([1], [1, -0.5], rng(0).normal(size=20_000))
    fit = Regression().fit(y[1:], y[:-1])
    expected = acorr_ljungbox(fit.residuals, [10], model_df=1).iloc[0]
    assert_allclose(fit.diagnostics().loc["ljung_box"], expected, atol=0.01)


def test_the_squares_lose_a_degree_to_each_arch_term():
    """Li and Mak (1994). With small coefficients, the first autocorrelations are all but used up."""
    y = GARCH(1, 0).simulate({"mu": 0, "omega": 1, "alpha": 0.05}, 50_000, seed=0)
    table = GARCH(1, 0).fit(y).diagnostics(3).loc[["ljung_box_squares", "arch_lm"]]
    assert_allclose(table["pvalue"], stats.chi2(2).sf(table["statistic"]), atol=0.04)


# Autocorrelated scores


def test_persistent_scores_get_hac_errors_of_the_long_run_variance():
    n, rho = 50_000, 0.9
    fit = Normal().fit(signal.lfilter([1], [1, -rho], rng(0).normal(size=n)))
    andrews = 1.1447 * (n * (2 * rho / (1 - rho**2)) ** 2) ** (1 / 3)
    assert 0.75 * andrews < fit.hac_lags < 2.5 * andrews
    assert fit.summary().loc["mu", "robust_se"] == pytest.approx(1 / (1 - rho) / np.sqrt(n), rel=0.2)


def test_a_yield_panel_is_advised_hac():
    fit = Vasicek(MONTH).fit(us_yields())
    robust = fit.summary()["robust_se"]
    assert_allclose(robust, fit.with_cov("hac").se)
    assert_allclose(robust, fit.with_cov("sandwich").summary()["robust_se"])
    assert robust["noise"] > 11 * fit.se["noise"]
    assert 'with_cov("hac")' in str(fit)
    assert "sandwich" not in str(fit)


def test_many_assets_are_advised_hac_too():
    y, factors = market(300, 25)
    y = y + signal.lfilter([1], [1, -0.8], rng(1).normal(size=y.shape), axis=0)
    fit = FactorRegression().fit(y, factors)
    peer = sm.OLS(y["asset7"], sm.add_constant(factors)).fit(cov_type="HAC", cov_kwds={"maxlags": fit.hac_lags})
    assert fit.summary().loc["alpha[asset7]", "robust_se"] == pytest.approx(peer.bse["const"])
    assert 'Prefer `fit.with_cov("hac")`' in " ".join(fit.remarks())


def test_changing_variance_alone_is_no_autocorrelation():
    assert GARCH().fit(datasets.index_returns()).hac_lags == GARCH().fit(datasets.dem_gbp()).hac_lags == 0


# Breaches


def test_the_p_values_of_breaches_are_those_of_every_possible_series():
    days, chance = 10, 0.2
    series = np.array(list(product([0, 1], repeat=days)))
    counts = series.sum(axis=1)
    weights = chance**counts * (1 - chance) ** (days - counts)
    kupiec = 2 * (stats.binom.logpmf(counts, days, counts / days) - stats.binom.logpmf(counts, days, chance))
    moves = np.array([np.bincount(2 * row[:-1] + row[1:], minlength=4).reshape(2, 2) for row in series])
    margins = moves.sum(axis=2, keepdims=True) * moves.sum(axis=1, keepdims=True) / (days - 1)
    independence = 2 * rel_entr(moves, margins).sum(axis=(1, 2))

    def mid_p(statistics, i, weights):
        return np.average((1 + np.sign((statistics - statistics[i]).round(9))) / 2, weights=weights)

    for i in 0b0000000001, 0b0011100000, 0b1010100101, 0b1111000011:
        expected = [
            mid_p(kupiec, i, weights),
            mid_p(independence, i, counts == counts[i]) if independence[i] > 1e-9 else 1,
            mid_p(kupiec + independence, i, weights),
        ]
        assert_allclose(ms.var_tests(-2.0 * series[i], 1.0, 1 - chance)["pvalue"], expected)


@pytest.mark.parametrize("horizon", [2, 10])
def test_overlapping_sums_are_refused_until_their_horizon_is_given(horizon):
    returns = datasets.index_returns()
    sums, var = returns.rolling(horizon).sum().dropna(), 3 * np.sqrt(horizon)
    with pytest.raises(ms.DataError, match="horizon="):
        ms.var_tests(sums, var, 0.99)
    assert ms.var_tests(sums, var, 0.99, horizon=horizon).equals(ms.var_tests(sums[::horizon], var, 0.99))


def test_one_step_forecasts_of_a_level_are_no_overlap():
    level = datasets.index_returns().cumsum()
    assert ms.var_tests(level, 3 - level.shift(), 0.99).equals(ms.var_tests(level.diff(), 3.0, 0.99))


def test_a_fit_applied_to_fewer_rows_than_its_lags_keeps_its_errors():
    y = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=2000))
    fit = ms.models.Normal().fit(y, check_units=False)
    assert fit.hac_lags > 20
    assert fit.apply(y[-20:], check_units=False).summary()["robust_se"].equals(fit.summary()["robust_se"])


def test_a_cross_section_sorted_by_its_outcome_is_not_autocorrelated():
    y = rng(0).normal(size=500)
    fit = Normal().fit(np.sort(y))
    assert fit.hac_lags == 0
    assert_allclose(fit.summary()["robust_se"], Normal().fit(y).summary()["robust_se"], rtol=1e-5)
    assert Normal().fit(pd.Series(np.sort(y), pd.bdate_range("2020", periods=500))).hac_lags


def test_a_rising_series_on_a_trend_keeps_hac_errors():
    trend = np.arange(300.0)
    fit = ms.models.Regression().fit(rng(0).exponential(size=300).cumsum(), trend, check_units=False)
    assert fit.hac_lags
    assert "unless the order of the rows means nothing" in " ".join(fit.remarks())


@pytest.mark.parametrize("kind", ["sandwich", "hac"])
def test_a_profile_interval_follows_a_robust_covariance(kind):
    y = signal.lfilter([1], [1, -0.7], rng(0).standard_t(6, 20_000))
    fit = Normal().fit(y).with_cov(kind)
    profile, wald = (np.diff(fit.conf_int(method=method).loc[["mu", "sigma"]]) for method in ("profile", "wald"))
    assert fit.se["sigma"] > 1.1 * fit.with_cov("hessian").se["sigma"]
    assert_allclose(profile, wald, rtol=0.01)


def test_the_curves_of_a_panel_keep_kappa_from_a_unit_root():
    fit = Vasicek(MONTH).fit(us_yields()).with_cov("hac")
    assert 3.5 * fit.se["kappa"] > 0.01
    statistic = ((fit.params["kappa"] - 0.01) / fit.se["kappa"]) ** 2
    assert fit.wald_test({"kappa": 0.01})["statistic"] == pytest.approx(statistic)
    with pytest.raises(ms.DataError, match="unit root"):  # its curves give only kappa less the risk premium
        CIR(MONTH).fit(us_yields()).with_cov("hac").wald_test({"kappa": 0.01})


@SHORT_RATES
def test_theta_has_no_upper_limit_while_a_random_walk_fits(model):
    (rates,) = one_month()
    fit = model.fit(rates[:300])
    assert fit.status == "ok"
    assert fit.conf_int(method="profile", names=["theta"]).loc["theta", "upper"] == np.inf
