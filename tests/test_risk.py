"""Forecasts and risk of the GARCH family, and risk under a posterior."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from arch import arch_model
from numpy.testing import assert_allclose
from scipy import optimize, stats

import mlesuite as ms
from mlesuite.models import APARCH, EGARCH, GARCH, GJR, Normal
from tests import datasets
from tests.cases.volatility import CASES
from tests.monte_carlo import ERRORS, assert_mean
from tests.volatility_loops import shocks, variances

SP500 = datasets.index_returns()


@cache
def fitted(model):
    return model.fit(SP500, method="newton")


@cache
def with_regressors():
    y, named = CASES[3].sample(seed=0, n=1000)
    X = pd.DataFrame(named["X"], columns=["a", "b"])
    return CASES[3].model.fit(y, X, variance_x=named["variance_x"], method="newton")


@pytest.mark.parametrize(
    ("model", "options"), [(GARCH(), {}), (GJR(), {"o": 1}), (GARCH(2, 1), {"p": 2})], ids=["GARCH", "GJR", "p=2"]
)
@pytest.mark.filterwarnings("ignore:.* is boundary")
def test_forecasts_equal_the_analytic_ones_of_arch(model, options):
    fit = fitted(model)
    expected = arch_model(SP500, **options).fix(fit.params.to_numpy()).forecast(horizon=30)
    forecast = fit.forecast(30)
    assert list(forecast.index) == list(range(1, 31))
    assert_allclose(forecast["mean"], expected.mean.iloc[-1])
    assert_allclose(forecast["variance"], expected.variance.iloc[-1], rtol=1e-9)


def test_ar_forecasts_of_higher_order_equal_those_of_arch():
    params = {"mu": 0.1, "phi": [0.5, -0.2], "omega": 0.1, "alpha": 0.1, "beta": [0.5, 0.3]}
    expected = arch_model(SP500, mean="AR", lags=2, q=2).fix(np.hstack(list(params.values()))).forecast(horizon=12)
    found = GARCH(1, 2, ar=2).fit(SP500, fixed=params).forecast(12).T
    assert_allclose(found, [expected.mean.iloc[-1], expected.variance.iloc[-1]], rtol=1e-9)


@pytest.mark.parametrize("model", [GJR(dist="skewt"), EGARCH(), APARCH()], ids=repr)
@pytest.mark.filterwarnings("ignore:.* is boundary")
def test_forecasts_are_the_moments_of_the_paths(model):
    fit = fitted(model)
    squares = (fit.paths(10, 400_000, seed=1).to_numpy().T - fit.params["mu"]) ** 2
    assert_mean(squares, fit.forecast(10)["variance"])


def test_egarch_forecast_has_its_closed_form():
    fit = fitted(EGARCH())
    _, omega, alpha, gamma, beta = fit.params
    first, second = fit.forecast(2)["variance"]
    mean_exp = sum(np.exp(c**2 / 2) * stats.norm.cdf(c) for c in (alpha + gamma, alpha - gamma))
    assert second == pytest.approx(np.exp(omega - alpha * np.sqrt(2 / np.pi)) * first**beta * mean_exp, rel=1e-5)


@pytest.mark.slow
def test_aparch_with_a_power_of_two_forecasts_as_gjr_does():
    rise, fall = 0.1 * 0.7**2, 0.1 * 1.3**2
    shared, found = {"mu": 0, "omega": 0.05, "beta": 0.85}, []
    for model, own in (
        (APARCH(), {"alpha": 0.1, "gamma": 0.3, "delta": 2}),
        (GJR(), {"alpha": rise, "gamma": fall - rise}),
    ):
        found.append(model.fit(SP500, fixed=shared | own).forecast(20)["variance"])
    assert_allclose(*found, rtol=1e-9)


def test_egarch_t_has_no_variance_or_shortfall_beyond_one_step():
    fit = fitted(EGARCH(dist="t"))
    assert list(np.isinf(fit.forecast(3)["variance"])) == [False, True, True]
    assert np.isfinite(fit.risk()).all()
    assert list(np.isinf(fit.risk(horizon=2))) == [False, True]


def test_one_step_risk_is_exact():
    fit = fitted(GARCH(dist="t"))
    (mu, variance), nu = fit.forecast(1).iloc[0], fit.params["nu"]
    distribution = stats.t(nu, mu, np.sqrt(variance * (nu - 2) / nu))
    assert_allclose(
        fit.risk(0.975),
        [-distribution.ppf(0.025), -distribution.expect(ub=distribution.ppf(0.025), conditional=True)],
        rtol=1e-7,
    )


@pytest.mark.parametrize("model", [GJR(dist="skewt"), EGARCH(), APARCH()], ids=repr)
@pytest.mark.filterwarnings("ignore:.* is boundary")
def test_a_forecast_is_the_next_step_of_the_filter(model):
    fit, before = fitted(model), fitted(model).apply(SP500[:-1])
    assert before.forecast(1)["variance"].item() == pytest.approx(fit.states["volatility"].iloc[-1] ** 2)


def test_future_regressors_enter_by_name():
    fit = with_regressors()
    X, push = pd.DataFrame({"b": [1.0], "a": [-2.0]}), [3.0]
    y, all_X = np.r_[fit.data.y, 0], np.vstack([fit.data["X"], [-2, 1]])
    e = shocks(fit.point, y, all_X)
    h = variances("GARCH", fit.point, e, np.vstack([fit.data["variance_x"], push])[1:])
    assert_allclose(fit.forecast(1, X=X, variance_x=push).iloc[0], [-e[-1], h[-1]])
    assert fit.risk(0.5, X=X.iloc[0], variance_x=push)["var"] == pytest.approx(e[-1])


@pytest.mark.parametrize(
    ("named", "complaint"),
    [
        ({}, "needs its future rows: pass `X=`"),
        ({"X": pd.DataFrame({"a": [1, 2]}), "variance_x": [1, 1]}, "lacks the column 'b'"),
        ({"X": np.ones((3, 2)), "variance_x": [1, 1]}, "each of the 2 period"),
        ({"X": np.ones((2, 2)), "variance_x": [np.nan, 1, 1]}, "no missing values"),
        ({"X": np.ones((2, 2)), "variance_x": [1, -1]}, "zero or more"),
    ],
)
def test_bad_future_regressors_are_refused(named, complaint):
    with pytest.raises(ms.DataError, match=complaint):
        with_regressors().forecast(2, **named)


def test_regressors_that_were_not_fitted_are_refused():
    with pytest.raises(ms.DataError, match="fitted without `X`"):
        fitted(GARCH()).risk(X=[1.0])


def posterior_of(**draws):
    return xr.DataTree.from_dict({"posterior": xr.Dataset({k: (("chain", "draw"), [v]) for k, v in draws.items()})})


def test_risk_under_a_posterior_is_that_of_the_mixture():
    fit = Normal().fit(SP500[:50])
    distributions = stats.norm(0, 1), stats.norm(-1, 3)
    quantile = optimize.brentq(lambda x: sum(distribution.cdf(x) for distribution in distributions) / 2 - 0.01, -20, 0)
    shortfall = sum(distribution.expect(ub=quantile) for distribution in distributions) / 0.02
    found = fit.risk(post=posterior_of(mu=[0.0, -1.0], sigma=[1.0, 3.0]))
    assert_allclose(found, [-quantile, -shortfall], rtol=0.004)
    with pytest.raises(TypeError, match=r"fit\.sample"):
        fit.risk(post=fit)


@pytest.mark.slow
def test_garch_risk_under_a_posterior_filters_with_each_draw():
    fit, later = GARCH().fit(SP500[-750:-500]), SP500.to_numpy()[-100:]
    post = fit.sample(100, 200, 1, seed=1)
    post["posterior"]["mu"] -= 1  # far from the MLE, which a short chain's VaR may match by chance
    draws = [{name: post["posterior"][name][0, i].to_numpy() for name in fit.point} for i in range(100)]
    means = np.array([draw["mu"] for draw in draws])
    spreads = np.sqrt([variances("GARCH", draw, np.r_[later - draw["mu"], 0])[-1] for draw in draws])
    applied, error = fit.apply(later), 5e-5  # what 0.125% of the VaR is worth in probability
    pooled, plain = (stats.norm.cdf(-applied.risk(post=given)["var"], means, spreads).mean() for given in (post, None))
    assert pooled == pytest.approx(0.01, abs=ERRORS * error)
    assert plain > 0.01 + 2 * ERRORS * error
