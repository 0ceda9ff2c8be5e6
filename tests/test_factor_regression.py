"""Factor regressions: reference fits, robust errors, the GRS test and the join on dates."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import mlesuite as ms
from mlesuite.models import FactorRegression
from mlesuite.results.fit import Fit
from tests import datasets
from tests.cases.portfolio import industries, market, measured_covariance

pytestmark = pytest.mark.xdist_group("FactorRegression()")

# statsmodels 0.15.0 OLS. R's lm with sandwich 3.0.2 agrees to every digit.
CAPM_FOOD = {
    "params": [0.33917689, 0.78341757, 8.2922683],
    "loglik": -1277.9257594,
    "r_squared": 0.59764756,
    "hessian": [0.127313, 0.0282976],
    "sandwich": [0.127324, 0.0382242],
    "hac": [0.14338, 0.0589535],
}
FAMA_FRENCH_FOOD = {
    "params": [0.25156384, 0.85448211, -0.12731792, 0.17874375, 7.8553444],
    "loglik": -1263.9603643,
    "r_squared": 0.61884772,
    "hessian": [0.127012, 0.0306394, 0.0404903, 0.0478241],
    "sandwich": [0.127705, 0.038445, 0.0605259, 0.0690656],
    "hac": [0.134991, 0.0494588, 0.0653188, 0.0947059],
}


@pytest.mark.parametrize(("factors", "expected"), [(["rmrf"], CAPM_FOOD), (["rmrf", "SMB", "HML"], FAMA_FRENCH_FOOD)])
def test_matches_the_reference(factors, expected):
    french = datasets.french_factors().loc["1960":"2002", ["SMB", "HML"]]
    data = datasets.capm().join(french.reset_index(drop=True))
    fit = FactorRegression().fit(data["rfood"], data[factors])
    labels = ["alpha[rfood]", *(f"beta[rfood, {factor}]" for factor in factors), "residual_cov[rfood, rfood]"]
    assert (fit.status, fit.nobs, list(fit.params.index)) == ("ok", 516, labels)
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    assert fit.r_squared["rfood"] == pytest.approx(expected["r_squared"])
    assert_allclose(fit.params, expected["params"], rtol=1e-7)
    for kind, lags in ("hessian", None), ("sandwich", None), ("hac", 6):
        assert_allclose(fit.with_cov(kind, lags).se[:-1], expected[kind], rtol=1e-5)


def test_grs_of_one_asset_is_the_t_test():
    y, factor = industries()
    peer = sm.OLS(y["rfood"], sm.add_constant(factor)).fit()
    test = FactorRegression().fit(y["rfood"], factor).grs()
    assert list(test.index) == ["statistic", "df", "pvalue"]
    assert_allclose(test, [peer.tvalues["const"] ** 2, 1, peer.pvalues["const"]])


def test_grs_is_a_function_of_the_likelihood_ratio():
    """Campbell, Lo and MacKinlay (1997), chapter 5."""
    y, factors = market(60, 25)
    full, restricted = FactorRegression().fit(y, factors), FactorRegression().fit(y, factors, fixed={"alpha": 0})
    ratio = 2 * (full.loglik - restricted.loglik)
    statistic = (60 - 25 - 3) / 25 * np.expm1(ratio / 60)
    assert_allclose(full.grs(), [statistic, 25, stats.f.sf(statistic, 25, 32)], rtol=1e-6)
    with pytest.raises(ValueError, match="unrestricted"):
        restricted.grs()


@pytest.mark.exhaustive
@pytest.mark.slow
def test_grs_has_its_nominal_size():
    rng, model, pvalues = np.random.default_rng(0), FactorRegression(), []
    beta, mixing = rng.normal(1, 0.3, (3, 25)), np.eye(25) + rng.normal(0, 0.2, (25, 25))
    for _ in range(2000):
        factors = rng.normal(1, 3, (60, 3))
        fit = model.fit(factors @ beta + rng.standard_normal((60, 25)) @ mixing, factors, method="newton")
        pvalues.append(fit.grs()["pvalue"])
    assert np.mean(np.array(pvalues) < 0.05) == pytest.approx(0.05, abs=0.012)
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


@pytest.mark.parametrize("fixed", [None, {"alpha": 0}, {"beta": 1}, {"alpha[rdur]": 0.3}])
def test_errors_are_those_of_the_graphs_hessian(fixed):
    fit = FactorRegression().fit(*industries(), fixed=fixed)
    assert_allclose(fit.cov_root @ fit.cov_root.T, measured_covariance(fit), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize(("kind", "lags"), [("sandwich", None), ("hac", 6)])
def test_robust_errors_are_those_of_the_graphs_scores(kind, lags):
    fit = FactorRegression().fit(*industries(), hold_back=16).with_cov(kind, lags)
    by_scores = Fit(fit.likelihood, fit.solution, cov_kind=kind, lags=lags)
    assert_allclose(fit.se, by_scores.se, rtol=1e-6)
    assert_allclose(np.sqrt(np.diag(fit.cov)), fit.se, rtol=1e-6)


def test_robust_errors_of_more_assets_than_a_covariance_can_hold():
    y, factors = market(300, 100, nu=5)
    fit = pickle.loads(pickle.dumps(FactorRegression().fit(y, factors)))
    peer = sm.OLS(y["asset77"], sm.add_constant(factors))
    labels = fit.params.index.str.contains("a[asset77", regex=False)
    assert_allclose(fit.summary()["robust_se"][labels], peer.fit(cov_type="HC0").bse)
    assert_allclose(fit.with_cov("hac", 4).se[labels], peer.fit(cov_type="HAC", cov_kwds={"maxlags": 4}).bse)

    restricted = FactorRegression().fit(y, factors, fixed={"alpha": 0})
    assert_allclose(restricted.params[labels][1:], sm.OLS(y["asset77"], factors).fit().params, rtol=1e-6)
    assert restricted.se[:100].isna().all()
    assert fit.k - restricted.k == 100


def test_month_starts_join_month_ends():
    y, factor = industries()
    starts, ends = (pd.date_range("1960", periods=516, freq=freq) for freq in ("MS", "ME"))
    joined = FactorRegression().fit(y.set_axis(ends)[12:], factor.set_axis(starts)[:-6][::-1])
    assert joined.nobs == 498
    assert_allclose(joined.params, FactorRegression().fit(y[12:-6], factor[12:-6]).params)


def test_display_is_a_table_by_asset():
    y, factor = industries()
    fit = FactorRegression().fit(y.rename(columns={"rcon": "<b>"}), factor)
    assert "rfood 0.339 (0.127) 2.66 0.7834 (0.0283) 0.598" in " ".join(str(fit).split())
    assert "F(3, 512) = 2.610" in str(fit)
    assert "residual_cov" not in str(fit) + fit._repr_html_()
    assert "&lt;b&gt;" in fit._repr_html_()
    assert "0 (fixed)" in str(FactorRegression().fit(y, factor, fixed={"alpha": 0}))


def test_risk_is_that_of_the_portfolios_normal():
    y, factor = industries()
    weights = np.array([0.5, -0.2, 0.7])
    distribution = stats.norm((y @ weights).mean(), (y @ weights).std(ddof=0))
    assert FactorRegression().fit(y, factor).risk(weights=weights)["var"] == pytest.approx(-distribution.ppf(0.01))


def test_bad_input_is_refused():
    (y, factor), (wide, factors) = industries(), market(28, 25)
    for data, words in (
        ((wide, factors), "25 asset.* on 3 factor.* need at least 29 rows, and there are 28"),
        ((y.assign(index=2 * factor), factor), "'index', 'rmrf' are collinear"),
        ((y, pd.DataFrame({"rmrf": factor, "one": 1.0})), "'one' is constant"),
        ((100 * (1 + y / 100).cumprod(), factor), "looks like prices"),
        ((y,), "pass `factors`"),
    ):
        with pytest.raises(ms.DataError, match=words):
            FactorRegression().fit(*data)
    assert FactorRegression().fit(*market(29, 25)).status == "ok"
