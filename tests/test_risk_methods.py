"""Tables of risk, filtered historical simulation and the extreme-value tail."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from arch import arch_model
from numpy.testing import assert_allclose
from scipy import optimize, stats

import mlesuite as ms
from mlesuite.models import EGARCH, GARCH, Exponential, LocalLevel, MultivariateT, Normal, Regression
from tests import datasets
from tests.monte_carlo import ERRORS, assert_mean
from tests.test_posterior_forecasts import posterior_of

SP500 = datasets.index_returns()[-1030:]


@cache
def garch():
    return GARCH().fit(SP500, method="newton")


@cache
def normal():
    return Normal().fit(SP500, method="newton")


def empirical(losses, level):
    """The VaR, and the mean of the quantiles beyond it."""
    levels = level + (1 - level) * (np.arange(100_000) + 0.5) / 100_000
    quantiles = np.sort(losses)[(levels * len(losses)).astype(int)]
    return [np.quantile(losses, level, method="inverted_cdf"), quantiles.mean()]


def pareto_tail(losses):
    """SciPy's fit to the largest tenth."""
    threshold = np.sort(losses)[-1 - len(losses) // 10]

    def closely(function, start, args, disp):
        return optimize.fmin(function, start, args, xtol=1e-8, ftol=1e-10, disp=disp)

    shape, _, scale = stats.genpareto.fit(losses[losses > threshold] - threshold, floc=0, optimizer=closely)
    return stats.genpareto(shape, threshold, scale)


def test_a_table_has_each_pair_and_its_date():
    table = garch().risk([0.99, 0.975, 0.5], [5, 1])
    assert table.index.tolist() == [(level, horizon) for level in (0.99, 0.975, 0.5) for horizon in (5, 1)]
    assert (table.index.names, list(table)) == (["level", "horizon"], ["var", "es", "mc_error"])
    for (level, horizon), row in table.iterrows():
        alone = garch().risk(level, horizon, None, 1)
        assert_allclose(row[:2], alone, rtol=1e-12, atol=ERRORS * np.hypot(row["mc_error"], alone.attrs["mc_error"]))
        assert (0 < row["mc_error"] < 0.002 * row["es"]) == (horizon > 1)
    for shown in table, alone:
        assert shown.attrs["as_of"] == pd.Timestamp("2018-12-31")
        assert "as of 2018-12-31" in str(shown)
    assert "as of 2018-12-31" in table._repr_html_()


def test_shorter_horizons_take_the_first_rows_of_the_regressors():
    frame = datasets.capm()
    fit, ahead = Regression().fit(frame["rfood"], frame[["rmrf"]], method="newton"), [-5.0, 1.0, 2.0]
    table = fit.risk(0.99, [1, 3], X=ahead)
    assert_allclose(table.iloc[:, :2], [fit.risk(X=ahead[:1]), fit.risk(0.99, 3, X=ahead)], rtol=1e-12)
    losses = -(fit.params["intercept"] - 5 * fit.params["beta[rmrf]"] + frame["rfood"] - fit.fitted)
    assert_allclose(fit.risk(X=ahead[:1], method="historical"), empirical(losses, 0.99), rtol=1e-5)


@pytest.mark.parametrize("level", [0.9, 0.975, 0.99])
def test_without_a_recursion_historical_simulation_is_the_plain_kind(level):
    assert_allclose(normal().risk(level, method="historical"), empirical(-SP500, level), rtol=1e-5)


def test_two_days_are_every_pair_of_days():
    found = normal().risk(0.99, 2, method="historical")
    expected = empirical(-np.add.outer(SP500.to_numpy(), SP500.to_numpy()).ravel(), 0.99)
    assert_allclose(found, expected, rtol=0.005)


def test_one_day_is_the_quantile_of_the_residuals_at_tomorrows_volatility():
    fit = GARCH().fit(SP500, method="newton", hold_back=30)
    mean, variance = fit.forecast(1).iloc[0]
    found = fit.risk(0.975, method="historical")
    assert_allclose(found, empirical(-mean - np.sqrt(variance) * fit.residuals[30:], 0.975), rtol=1e-5)
    assert found.attrs["mc_error"] == 0


@pytest.mark.slow
def test_ten_days_are_those_of_the_bootstrap_of_arch():
    theirs = arch_model(SP500).fix(garch().values)
    options = {"method": "bootstrap", "simulations": 200_000, "random_state": np.random.RandomState(0)}
    losses = -theirs.forecast(horizon=10, **options).simulations.values[0].sum(axis=1)
    for (level, _), (var, es, _) in garch().risk([0.95, 0.99], 10, method="historical").iterrows():
        assert_mean(losses > var, 1 - level)
        assert_mean(losses[losses > var], es)
    assert garch().risk(0.99, 10)["es"] < 0.85 * es


@pytest.mark.parametrize("level", [0.8, 0.99, 0.9999])
def test_one_day_under_evt_is_mcneil_and_freys(level):
    (mean, variance), losses = garch().forecast(1).iloc[0], -garch().residuals.to_numpy()
    tail = pareto_tail(losses)
    if level > 0.9:
        var = tail.isf((1 - level) / 0.1)
        es = tail.expect(lb=var, conditional=True)
    else:
        var, es = np.sort(losses)[-207], (np.sort(losses)[-206:-103].mean() + tail.mean()) / 2
    assert_allclose(garch().risk(level, method="evt"), np.sqrt(variance) * np.array([var, es]) - mean, rtol=1e-5)


@pytest.mark.slow
def test_five_days_under_evt_are_those_of_plain_simulation():
    (mu, omega, alpha, beta), residuals, rng = garch().values, garch().residuals.to_numpy(), np.random.default_rng(0)
    innovations = rng.choice(residuals, (5, 400_000))
    for sign in -1, 1:
        tail = pareto_tail(sign * residuals)
        is_in_tail = sign * innovations > tail.support()[0]
        innovations[is_in_tail] = sign * tail.rvs(is_in_tail.sum(), rng)
    variance, losses = garch().forecast(1)["variance"].item(), 0
    for z in innovations:
        losses, variance = losses - mu - np.sqrt(variance) * z, omega + variance * (alpha * z**2 + beta)
    var, es = garch().risk(0.999, 5, method="evt")
    assert_mean(losses > var, 0.001)
    assert_mean(losses[losses > var], es)


def test_a_tail_without_a_maximum_is_uniform():
    y = np.random.default_rng(0).permutation(stats.beta(0.6, 0.6).ppf((np.arange(400) + 0.5) / 400))
    threshold = np.sort(y)[40]
    found = Normal().fit(y, method="newton").risk(0.95, method="evt")
    assert_allclose(-found, y.min() + (threshold - y.min()) * np.array([0.5, 0.25]), rtol=1e-6)


@pytest.mark.slow
def test_an_exponential_of_a_pareto_tail_has_no_mean():
    fit = EGARCH().fit(SP500, method="newton")
    assert np.isinf(fit.risk(0.99, [1, 2], method="evt")["es"]).tolist() == [False, True]
    assert np.isfinite(fit.risk(0.99, 2, method="historical")).all()


def test_a_portfolio_has_the_tail_of_its_own_returns():
    returns, weights = datasets.eu_stocks(), np.array([1, -0.5, 0, 2])
    fit, losses = MultivariateT().fit(returns, method="newton"), -(returns @ weights).to_numpy()
    assert_allclose(fit.risk(0.99, 1, weights, method="historical"), empirical(losses, 0.99), rtol=1e-5)
    var = pareto_tail(losses).isf(0.01 * 1859 / 185)
    assert fit.risk(0.99, 1, weights, method="evt")["var"] == pytest.approx(var, rel=1e-5)


@pytest.mark.slow
def test_a_level_falls_from_its_last_value_by_a_residual():
    y = datasets.french_factors()["RF"][-500:].reset_index(drop=True).mask(lambda y: y.index == 100)
    fit = LocalLevel().fit(y, method="newton")
    mean, variance = fit.forecast(1).iloc[0]
    losses = y.iloc[-1] - mean - np.sqrt(variance) * fit.residuals.dropna()
    assert_allclose(fit.risk(0.95, method="historical"), empirical(losses, 0.95), rtol=1e-5)


def test_each_draw_of_a_posterior_has_its_own_residuals():
    post = posterior_of(normal(), [[0.0, 1.0], [3.0, 0.1]])
    assert_allclose(normal().risk(post=post, method="evt"), normal().risk(method="evt"), rtol=0.005)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: normal().risk([0.99, 0.999], method="historical"), "1,030 residuals cannot resolve: it needs 2,000"),
        (lambda: normal().risk(0.999999, method="evt"), "it needs 10,000"),
        (lambda: normal().apply(SP500[:200]).risk(method="evt"), "needs 250 in all"),
        (lambda: Normal().fit(np.sign(SP500)).risk(method="evt"), "mostly ties"),
        (lambda: Exponential().fit(abs(SP500)).risk(method="historical"), "does not apply to Exponential"),
        (lambda: normal().risk(method="fhs"), "`method` must be one of"),
        (lambda: normal().risk([]), "`level` must be one value or a list"),
        (lambda: normal().risk([0.99, 95]), "not 95"),
        (lambda: normal().risk("0.99"), "not '0.99'"),
        (lambda: normal().risk(0.99, [1, 2.5]), "whole number"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, ms.DataError, TypeError), match=message):
        call()
