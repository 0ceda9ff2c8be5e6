"""The core models against published tables, closed forms and peers."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import mlesuite as ms
from mlesuite.likelihood.distributions import HuberErrors, StudentErrors
from mlesuite.models import GARCH, Exponential, Normal, Regression, StudentT, Uniform
from tests import datasets

rng = np.random.default_rng


@pytest.mark.parametrize("method", ["find_map", "newton"])
def test_garch_gives_the_sixteen_published_figures(method):
    """Fiorentini, Calzolari and Panattoni (1996), as transcribed in the R package tsgarch 1.0.4."""
    fit = GARCH().fit(datasets.dem_gbp(), method=method)
    assert list(fit.params.index) == ["mu", "omega", "alpha[1]", "beta[1]"]
    assert_allclose(fit.params, [-0.00619041, 0.0107613, 0.153134, 0.805974], rtol=1e-5)
    assert_allclose(fit.se, [0.00846212, 0.00285271, 0.0265228, 0.0335527], rtol=1e-5)
    assert_allclose(fit.with_cov("opg").se, [0.00843359, 0.00132298, 0.0139737, 0.0165604], rtol=1e-5)
    assert_allclose(fit.with_cov("sandwich").se, [0.00918935, 0.00649319, 0.0535317, 0.0724614], rtol=1e-5)
    assert fit.loglik == pytest.approx(-1106.607881, abs=1e-6)  # R's fGarch 4022.89
    assert (fit.nobs, fit.aic, fit.bic) == pytest.approx((1974, 2221.215762, 2243.567031))


def test_garch_t_matches_fgarch():
    fit = GARCH(dist="t", stationary=False).fit(datasets.dem_gbp())
    assert_allclose(fit.params, [0.0022486508, 0.002319034, 0.12443791, 0.88465327, 4.1184266], rtol=2e-5)
    assert_allclose(fit.se, [0.00695553, 0.00116695, 0.0269588, 0.0235179, 0.401185], rtol=1e-4)
    assert_allclose(fit.summary()["robust_se"], [0.00686175, 0.00163813, 0.0403858, 0.0369531, 0.400666], rtol=1e-4)
    assert fit.loglik == pytest.approx(-989.40834895, abs=1e-6)


def test_the_default_fit_climbs_through_find_map(monkeypatch):
    import pymc as pm

    calls, real = [], pm.find_MAP
    monkeypatch.setattr(pm, "find_MAP", lambda *args, **kwargs: calls.append(real(*args, **kwargs)))
    GARCH().fit(datasets.dem_gbp(), method="newton")
    assert not calls
    GARCH().fit(datasets.dem_gbp())
    assert len(calls) == 1
    assert np.linalg.norm(calls[0]["step"]) > 1  # standard errors from the start


def test_longley_is_ok_and_gives_the_certified_values():
    """NIST's Statistical Reference Datasets. Maximum likelihood divides by 16 rows, not by 9 degrees of freedom."""
    frame = sm.datasets.longley.load_pandas().data
    certified = [-3482258.63459582, 15.0618722713733, -0.035819179292591, -2.02022980381683]
    certified += [-1.03322686717359, -0.0511041056535807, 1829.15146461355]
    errors = [890420.383607373, 84.9149257747669, 0.0334910077722432, 0.488399681651699]
    errors += [0.214274163161675, 0.22607320006937, 455.478499142212]
    y, X = frame["TOTEMP"], frame.drop(columns="TOTEMP")
    fit = Regression().fit(y, X)
    assert_allclose(fit.params[:-1], certified, rtol=1e-9)
    assert_allclose(fit.se[:-1], np.multiply(errors, 0.75), rtol=1e-8)
    assert fit.loglik == pytest.approx(-109.617434808481, abs=1e-8)

    measured = Regression().fit(y, X, fixed={"sigma": fit.params["sigma"]}, start={"beta[YEAR]": 0})
    assert measured.status == "ok"
    assert_allclose(measured.params, fit.params, rtol=1e-5)
    assert_allclose(measured.se[:-1], fit.se[:-1], rtol=1e-4)


def test_regression_errors_match_r_sandwich():
    frame = datasets.capm()
    fit = Regression().fit(frame["rfood"], frame["rmrf"])
    assert_allclose(fit.params[:2], [0.33917689, 0.78341757], rtol=1e-7)
    assert_allclose(fit.with_cov("sandwich").se[:2], [0.127324, 0.0382242], rtol=1e-5)
    assert_allclose(fit.with_cov("hac", lags=6).se[:2], [0.14338, 0.0589535], rtol=1e-5)
    assert_allclose(fit.predict(frame[["rdur", "rmrf"]]), fit.fitted)


def test_regression_without_an_intercept_matches_statsmodels():
    frame = datasets.capm()
    fit = Regression(intercept=False).fit(frame["rfood"], frame[["rmrf", "rf"]])
    peer = sm.OLS(frame["rfood"], frame[["rmrf", "rf"]]).fit()
    assert_allclose(fit.params[:2], peer.params)
    assert_allclose(fit.cov.iloc[:2, :2], peer.cov_params() * 514 / 516)


def test_normal_and_exponential_have_their_closed_forms():
    y = rng(0).gamma(2, 3, 80)
    fit = Normal().fit(y)
    assert_allclose(fit.params, [y.mean(), y.std()])
    assert_allclose(fit.se, y.std() / np.sqrt([80, 160]), rtol=1e-7)
    assert_allclose(fit.derived.loc["variance"], [y.var(), y.var() * np.sqrt(2 / 80)], rtol=1e-7)

    known = Normal().fit(y, fixed={"sigma": 2})
    assert (known.params["sigma"], known.k) == (2, 1)
    assert_allclose(known.se, [2 / np.sqrt(80), np.nan])
    assert known.aic == pytest.approx(2 - 2 * stats.norm(y.mean(), 2).logpdf(y).sum())

    waiting = Exponential().fit(y)
    assert_allclose([waiting.params["rate"], waiting.se["rate"]], np.array([1, 80**-0.5]) / y.mean(), rtol=1e-7)


def test_student_t_matches_scipy():
    y = datasets.index_returns()
    fit = StudentT().fit(y)
    nu, mu, sigma = stats.t.fit(y)
    assert_allclose(fit.params, [mu, sigma, nu], rtol=1e-3)
    assert fit.loglik >= stats.t(nu, mu, sigma).logpdf(y).sum()


@pytest.mark.parametrize("nu", [0.3, 5, 99.9, 100.1, 1e4, 1e14, np.inf])
def test_the_t_density_is_right_at_any_nu(nu):
    y = rng(0).standard_normal(500)
    expected = (stats.norm if nu > 1e10 else stats.t(nu)).logpdf(y).sum()
    assert StudentT().loglik({"mu": 0, "sigma": 1, "nu": nu}, y) == pytest.approx(expected, abs=1e-7)


def test_uniform_has_the_exact_interval_and_no_wald_error():
    y = rng(0).uniform(0, 3, 40)
    with pytest.warns(ms.FitWarning, match="sample maximum"):
        fit = Uniform().fit(y)
    assert fit.params["upper"] == y.max()
    assert np.isnan(fit.se["upper"])
    assert_allclose(fit.conf_int(0.9).loc["upper"], [y.max(), y.max() / 0.1 ** (1 / 40)])
    assert Uniform().loglik({"upper": y.max() - 0.01}, y) == -np.inf


def test_huber_regression_matches_a_direct_search():
    frame = datasets.capm()
    y, x = frame["rfood"].to_numpy(), frame["rmrf"].to_numpy()

    def rho(z):
        return np.where(abs(z) < 1.345, z**2 / 2, 1.345 * abs(z) - 1.345**2 / 2)

    area = 2 * sum(integrate.quad(lambda z: np.exp(-rho(z)), *ends)[0] for ends in [(0, 1.345), (1.345, np.inf)])

    def loss(p):
        return (rho((y - p[0] - p[1] * x) / p[2]) + np.log(p[2] * area)).sum()

    peer = optimize.minimize(loss, [0, 1, 2], method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-10})
    fit = Regression("huber").fit(y, x)
    assert_allclose(fit.params, peer.x, rtol=1e-5)
    assert fit.loglik == pytest.approx(-peer.fun, abs=1e-7)


@pytest.mark.parametrize(
    ("distribution", "shape"), [(HuberErrors(), ()), (StudentErrors(), (5.0,)), (StudentErrors(True), (5.0,))]
)
@pytest.mark.parametrize("share", [0.01, 0.3])
def test_tails_and_variances_match_quadrature(distribution, shape, share):
    def mean(function, upto):
        return integrate.quad(lambda u: function(distribution.quantile(u, *shape)), 0, upto, limit=200)[0] / upto

    assert distribution.tail_mean(share, *shape) == pytest.approx(mean(lambda z: z, share), rel=1e-6)
    assert distribution.variance(*shape) == pytest.approx(mean(np.square, 0.5), rel=1e-6)


def test_garch_outputs_lie_on_the_index_and_follow_the_recursion():
    y = datasets.index_returns()[:500]
    fit = GARCH().fit(y)
    mu, omega, alpha, beta = fit.params
    squares, variances = (y - mu).to_numpy() ** 2, []
    square = variance = squares.mean()
    for following in squares:
        variance, square = omega + alpha * square + beta * variance, following
        variances.append(variance)
    pd.testing.assert_series_equal(fit.states["volatility"], pd.Series(variances, y.index, name="volatility") ** 0.5)
    assert_allclose(fit.residuals, (y - mu) / np.sqrt(variances))
    assert fit.derived.loc["half_life", "estimate"] == pytest.approx(np.log(0.5) / np.log(alpha + beta))

    held = GARCH().loglik(fit.params, y, hold_back=50)
    assert held == pytest.approx(stats.norm(mu, np.sqrt(variances)).logpdf(y)[50:].sum())
    assert GARCH().fit(y, hold_back=50).nobs == 450


def test_a_fit_cannot_be_changed():
    fit = Normal().fit([1.0, 2, 4])
    for table in fit.params, fit.se, fit.derived, fit.cov:
        table.iloc[0] = 99
    assert not any((table == 99).any(axis=None) for table in (fit.params, fit.se, fit.derived, fit.cov))
    for name in "params", "errors", "anything":
        with pytest.raises(AttributeError):
            setattr(fit, name, 1)
