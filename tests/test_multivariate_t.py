"""The multivariate t: reference fits, EM, the closed-form information, portfolios and size."""

import pickle
import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mlesuite as ms
from mlesuite.inference.symmetric import symmetric, triangle
from mlesuite.models import MultivariateT
from mlesuite.models.portfolio.t_information import expected_covariance
from tests import datasets
from tests.cases.portfolio import CASES, market, measured_covariance

pytestmark = pytest.mark.xdist_group("MultivariateT()")
TRUTH = CASES[0].truth

# Computed by EM and Newton steps in NumPy. R's sn 2.1.0 (mst.mple) and MASS 7.3-58.2 (cov.trob) agree to 1e-6.
# fmt: off
REFERENCE = {
    None: {
        "loglik": -7873.3182021,
        "params": [0.078978584, 0.095926473, 0.047907289, 0.038127177, 0.67550803, 0.40848985, 0.54463029, 0.5358882,
                   0.39646067, 0.82195287, 0.34263051, 0.27827335, 0.38606167, 0.43212259, 6.1799995],
        "hessian": [0.0207802, 0.0186676, 0.0229832, 0.0166974, 0.0287411, 0.0209862, 0.0230629, 0.0261087,
                    0.0215961, 0.0339147, 0.0178876, 0.0154384, 0.0196181, 0.0176475, 0.432245],
        "sandwich": [0.0203589, 0.0183458, 0.0229012, 0.0168486, 0.0324309, 0.0234447, 0.0255315, 0.0278454,
                     0.0226724, 0.0349403, 0.0190278, 0.0161824, 0.0199403, 0.0177018, 0.459321],
    },
    5: {
        "loglik": -7878.2695218,
        "params": [0.079782468, 0.096869674, 0.04763176, 0.037609132, 0.64293477, 0.38805024, 0.51868413, 0.51054533,
                   0.37752681, 0.78589012, 0.32666879, 0.26517236, 0.36945754, 0.41437835, 5],
        "hessian": [0.0205012, 0.0184247, 0.0227429, 0.0165561, 0.0259884, 0.0192597, 0.0208759, 0.0240561,
                    0.0200575, 0.031107, 0.0166211, 0.014392, 0.0183694, 0.0163447, np.nan],
        "sandwich": [0.0202011, 0.0182237, 0.0228306, 0.0168614, 0.0284695, 0.0211527, 0.0224154, 0.024898,
                     0.0205608, 0.0305542, 0.0171739, 0.014668, 0.0180762, 0.0157405, np.nan],
    },
}
# fmt: on


@cache
def stocks():
    return MultivariateT().fit(datasets.eu_stocks(), method="em")


@pytest.mark.parametrize("method", ["find_map", "newton", "em"])
@pytest.mark.parametrize("nu", REFERENCE)
def test_matches_the_reference(nu, method):
    fit, expected = MultivariateT(nu).fit(datasets.eu_stocks(), method=method), REFERENCE[nu]
    assert (fit.status, fit.nobs) == ("ok", 1859)
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    assert_allclose(fit.params, expected["params"], rtol=2e-5, atol=5e-6)
    assert_allclose(fit.se, expected["hessian"], rtol=1e-4)
    assert_allclose(fit.with_cov("sandwich").se, expected["sandwich"], rtol=1e-4)


def test_density_is_scipys():
    y, point = datasets.eu_stocks(), stocks().point
    distribution = stats.multivariate_t(point["mu"], symmetric(point["scale"]), point["nu"])
    assert stocks().loglik == pytest.approx(distribution.logpdf(y).sum(), abs=1e-8)


def test_weights_are_the_e_step_and_reproduce_the_estimates():
    y, point, weights = datasets.eu_stocks(), stocks().point, stocks().weights
    errors = (y - point["mu"]).to_numpy()
    distances = (errors @ np.linalg.inv(symmetric(point["scale"])) * errors).sum(axis=1)
    assert weights.index.equals(y.index)
    assert_allclose(weights, (point["nu"] + 4) / (point["nu"] + distances))
    assert_allclose(np.average(y, 0, weights), point["mu"], atol=1e-5)
    assert_allclose(triangle(errors.T * weights.to_numpy() @ errors) / len(y), point["scale"], rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"fixed": {"mu": 0}}, {"start": {"nu": 100, "mu": 2}}])
@pytest.mark.parametrize("nu", [1.2, 3, 8, 30])
def test_em_never_goes_downhill(nu, options):
    y = MultivariateT().simulate(TRUTH | {"nu": nu}, 2000, seed=1)
    fit = MultivariateT().fit(y, method="em", **options)
    assert 2 < len(fit.trace) < 30
    assert fit.trace.diff().min() > -1e-9
    assert fit.trace.iloc[-1] == pytest.approx(MultivariateT().fit(y, **options).loglik, abs=1e-6)


@pytest.mark.parametrize("fixed", [None, {"mu": 0}, {"nu": 12}, {"mu[a]": 0}])
@pytest.mark.parametrize(("n", "nu"), [(40, 2.5), (3000, 60)])
def test_errors_are_those_of_the_graphs_hessian(n, nu, fixed):
    fit = MultivariateT().fit(MultivariateT().simulate(TRUTH | {"nu": nu}, n, seed=3), fixed=fixed)
    assert_allclose(fit.cov_root @ fit.cov_root.T, measured_covariance(fit), rtol=2e-3, atol=1e-7)


@pytest.mark.slow
def test_expected_information_is_the_variance_of_the_scores():
    likelihood, x = MultivariateT().on_placeholder_data(TRUTH, 10)
    slope = likelihood.layout.jacobian(x)
    closed = expected_covariance(likelihood.layout.unpack(x), 1, np.zeros(15, bool))
    simulated = np.linalg.inv(MultivariateT().information(TRUTH)) / np.outer(slope, slope)
    sizes = np.sqrt(np.outer(closed.diagonal(), closed.diagonal()))
    assert_allclose(closed @ np.eye(15) / sizes, simulated / sizes, atol=0.03)
    assert_allclose((closed @ np.eye(15)).diagonal(), closed.diagonal())


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "lags", "fixed"), [("sandwich", None, None), ("hac", 3, {"nu": 7})])
def test_robust_errors_of_many_assets_are_those_of_the_graphs_scores(kind, lags, fixed):
    fit = MultivariateT().fit(market(300, 40, nu=5)[0], fixed=fixed).with_cov(kind, lags)
    by_scores = ms.Fit(fit.likelihood, fit.solution, cov_kind=kind, lags=lags)
    assert_allclose(fit.se, by_scores.se, rtol=1e-5)


def test_thin_tails_put_nu_at_infinity():
    y = np.random.default_rng(0).uniform(-1, 1, (500, 4))
    for method in "find_map", "em":
        with pytest.warns(ms.FitWarning, match="nu is infinite"):
            fit = MultivariateT().fit(y, method=method)
        assert fit.loglik == pytest.approx(stats.multivariate_normal(y.mean(0), np.cov(y.T, ddof=0)).logpdf(y).sum())
        assert_allclose(fit.moments()[1], np.cov(y.T, ddof=0), atol=1e-5)
        assert_allclose(fit.se[:4], y.std(axis=0) / np.sqrt(500), rtol=1e-4)


@pytest.mark.exhaustive
@pytest.mark.slow
@pytest.mark.parametrize("method", ["find_map", "em"])
def test_mostly_stale_rows_are_unbounded(method):
    y = datasets.eu_stocks()[:500].copy()
    y[np.random.default_rng(0).random(500) < 0.7] = 0
    with pytest.warns(ms.FitWarning, match="unbounded.*ties at zero"):
        fit = MultivariateT().fit(y, method=method)
    with pytest.raises(ValueError, match="no maximum to give moments"):
        fit.moments()


@pytest.mark.slow
@pytest.mark.parametrize("spacing", [150, 20])
def test_holidays_among_many_assets_are_refused_with_a_remedy(spacing):
    y = market(2500, 40, nu=5)[0]
    y[::spacing] = 0
    with pytest.warns(ms.FitWarning, match="unbounded.*zero.*closed markets"):
        MultivariateT().fit(y)
    assert MultivariateT().fit(y[y.any(axis=1)]).params["nu"] == pytest.approx(5, abs=0.4)


@pytest.mark.slow
def test_weekends_of_zeros_are_refused_unless_nu_is_fixed():
    y = datasets.eu_stocks()[:700].copy()
    y[::7] = y[1::7] = 0
    with pytest.warns(ms.FitWarning, match="unbounded.*ties at zero.*closed markets"):
        MultivariateT().fit(y)
    assert MultivariateT(nu=8).fit(y).status == "ok"


@pytest.mark.parametrize("method", ["find_map", "newton", "em"])
def test_few_rows_a_column_do_not_pass_for_normal(method):
    """The normal is a local maximum here, since 50 rows in 40 columns all seem equally far out."""
    y = market(50, 40, nu=3)[0]
    fit = MultivariateT().fit(y, method=method)
    assert fit.status == "ok"
    assert fit.loglik >= max(MultivariateT().fit(y, fixed={"nu": nu}).loglik for nu in (3, 5, 10, 1000))


def test_moments_are_labelled_and_inflate_the_scale():
    mean, cov = stocks().moments()
    assert list(mean.index) == list(cov.index) == list(cov.columns) == ["DAX", "SMI", "CAC", "FTSE"]
    assert mean["SMI"] == pytest.approx(0.095926473, rel=1e-4)
    assert cov.loc["DAX", "CAC"] == cov.loc["CAC", "DAX"] == pytest.approx(0.5358882 * 6.18 / 4.18, rel=1e-4)


def test_no_covariance_at_or_below_two():
    fit = MultivariateT().fit(datasets.eu_stocks(), fixed={"nu": 2})
    for call in fit.moments, fit.portfolio:
        with pytest.raises(ValueError, match="no covariance"):
            call()
    assert "no covariance" in str(fit)
    assert np.isinf(fit.forecast(1, weights=[1, 0, 0, 0])["variance"]).all()


def test_portfolios_meet_their_first_order_conditions():
    mean, cov = stocks().moments()
    safest = stocks().portfolio("min_variance")
    with pytest.warns(ms.FitWarning, match="no standard errors"):
        best = stocks().portfolio("tangency", risk_free=0.02)
    assert list(safest.columns) == ["estimate", "se"]
    assert safest["estimate"].sum() == pytest.approx(1) == best["estimate"].sum()
    assert np.ptp(cov @ safest["estimate"]) < 1e-12
    assert np.ptp(cov @ best["estimate"] / (mean - 0.02)) < 1e-10
    with pytest.raises(ValueError, match="no tangency portfolio"):
        stocks().portfolio("tangency", risk_free=0.5)
    with pytest.raises(ValueError, match="applies only"):
        stocks().portfolio("min_variance", risk_free=0.02)
    with pytest.raises(ValueError, match="must be one of"):
        stocks().portfolio("best")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["min_variance", "tangency"])
def test_errors_of_weights_match_their_spread(kind):
    model, truth = MultivariateT(), TRUTH | {"mu[a]": 0.8, "mu[b]": 0.4}
    fits = (model.fit(model.simulate(truth, 1500, seed=seed), method="em") for seed in range(200))
    tables = np.array([fit.portfolio(kind) for fit in fits])
    assert_allclose(tables[..., 1].mean(axis=0), tables[..., 0].std(axis=0), rtol=0.15)


@pytest.mark.parametrize("assets", [4, 40], ids=["observed information", "expected information"])
def test_tangency_weights_have_no_standard_errors_where_their_denominator_is_noisy(assets):
    fit = MultivariateT().fit(market(2500, assets, nu=5)[0], method="em")
    mean, cov = fit.moments()
    safest, nu = fit.portfolio()["estimate"], fit.params["nu"]
    # The standard error of that portfolio's mean (Lange, Little and Taylor, 1989).
    se = np.sqrt(safest @ cov @ safest * (nu - 2) / nu * (nu + assets + 2) / (nu + assets) / fit.nobs)
    assert (fit.portfolio("tangency", safest @ mean - 4.5 * se)["se"] > 0).all()
    with pytest.warns(ms.FitWarning, match=r"only 3\.\d standard errors above zero"):
        noisy = fit.portfolio("tangency", safest @ mean - 3.5 * se)
    assert noisy["se"].isna().all()
    assert noisy["estimate"].sum() == pytest.approx(1)


def test_risk_is_that_of_a_univariate_t():
    weights, point = pd.Series({"FTSE": 0.7, "DAX": 0.3}), stocks().point
    w = np.array([0.3, 0, 0, 0.7])
    distribution = stats.t(point["nu"], w @ point["mu"], np.sqrt(w @ symmetric(point["scale"]) @ w))
    expected = -distribution.ppf(0.01), -distribution.expect(ub=distribution.ppf(0.01), conditional=True)
    assert_allclose(stocks().risk(0.99, weights=weights), expected, rtol=1e-7)
    with pytest.raises(ms.DataError, match="weights"):
        stocks().risk()


def test_backtest_forecasts_each_day_from_the_window_before_it():
    y, weights = datasets.eu_stocks()[:330], [0.25] * 4
    forecasts = ms.backtest(MultivariateT(), y, window=300, weights=weights).forecasts
    assert forecasts.index.equals(y.index[300:])
    last = MultivariateT().fit(y[29:-1]).risk(weights=weights)
    assert_allclose(forecasts[["var", "es"]].iloc[-1], last, rtol=1e-4)
    assert (forecasts["breach"] == (y[300:] @ weights < -forecasts["var"])).all()


def test_bad_input_is_refused():
    y = datasets.eu_stocks()
    for data, words in (
        (y[:5], "Too few rows"),
        (y.assign(FTSE=y["DAX"] - y["SMI"]), "'DAX', 'SMI', 'FTSE' are collinear"),
        (y.assign(CAC=1.0), "'CAC' is constant"),
        (100 * np.exp(y.cumsum() / 100), "looks like prices"),
    ):
        with pytest.raises(ms.DataError, match=words):
            MultivariateT().fit(data)


@pytest.mark.exhaustive
@pytest.mark.slow
@pytest.mark.filterwarnings("error")  # numba warns if it cannot cache the code
def test_five_hundred_assets():
    y = market(5000, 500, nu=5)[0]
    MultivariateT().fit(y[:600], method="em")  # compile outside the measurement
    tracemalloc.start()
    fit = MultivariateT().fit(y)
    summary, shown, copy = fit.summary(), str(fit), pickle.loads(pickle.dumps(fit))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e8
    assert (fit.status, len(summary)) == ("ok", 125_751)
    assert abs(fit.params["nu"] - 5) < 3 * fit.se["nu"] < 0.4
    assert "expected information" in " ".join(shown.split())
    assert len(shown.splitlines()) < 60
    assert_allclose(summary["robust_se"], summary["se"], rtol=0.15)
    assert copy.se.equals(fit.se)

    # Errors of weights, against the delta method on the covariance of all 125,751 estimates.
    mean, cov = fit.moments()
    scale = symmetric(fit.point["scale"])
    for kind, reward in ("min_variance", np.ones(500)), ("tangency", mean.to_numpy() + 1):
        table = fit.portfolio(kind, -1.0 * (kind == "tangency"))
        holdings = np.linalg.solve(scale, reward)
        slope = np.linalg.solve(scale, np.eye(500)[0] - holdings[0] / holdings.sum()) / holdings.sum()
        product = np.outer(slope, holdings)
        gradient = np.r_[slope * (kind == "tangency"), -triangle((product + product.T) / (1 + np.eye(500))), 0]
        assert table["se"].iloc[0] == pytest.approx(np.sqrt(gradient @ (fit.solution.closed_form @ gradient)))
    assert cov.shape == (500, 500)
