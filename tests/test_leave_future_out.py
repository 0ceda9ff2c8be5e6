"""Backtests under the posterior, against the exact posterior of each window."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import softmax

import mlesuite as ms
from mlesuite.batch import backtesting, leave_future_out
from mlesuite.batch.reweighting import Draws, smoothed
from mlesuite.model.likelihood import Likelihood
from mlesuite.models import GARCH, MarkovSwitching, Normal, Uniform
from tests import datasets
from tests.monte_carlo import ERRORS

pytestmark = pytest.mark.filterwarnings("ignore:.*The sampler had trouble:mlesuite.FitWarning")

SMALL = {"posterior": True, "draws": 100, "tune": 100, "chains": 1}
LEAST_MIXING = 0.25  # effective draws for each draw of the sampler, which has 0.5 or more on these posteriors


def returns(rows):
    return datasets.index_returns()["2008-08":][:rows]


def assert_exact(result, exact):
    """`exact` has each day's figures, and their errors for one draw. Wrong answers are many errors off on some day."""
    figures, errors = np.moveaxis(np.array(exact), 1, 0)
    errors = errors / np.sqrt(LEAST_MIXING * result.sampling[["ess"]].to_numpy())
    assert (abs(result.forecasts[["var", "es", "log_score"]] - figures) < ERRORS * errors).all(axis=None)


def of_normals(weights, means, sds, outcome, tail=0.05):
    """The figures of a mixture of normals, and the standard deviation of each component's influence on them."""
    quantile = optimize.brentq(lambda v: weights @ stats.norm.cdf(v, means, sds) - tail, -100, 100)
    z, densities = (quantile - means) / sds, stats.norm.pdf(outcome, means, sds)
    beyond = sds * (z * stats.norm.cdf(z) + stats.norm.pdf(z)) / tail
    influences = stats.norm.cdf(z) / (weights @ (stats.norm.pdf(z) / sds)), beyond, densities / (weights @ densities)
    errors = [np.sqrt(weights @ (values - weights @ values) ** 2) for values in influences]
    return [-quantile, weights @ beyond - quantile, np.log(weights @ densities)], errors


@pytest.mark.parametrize("expanding", [False, True])
@pytest.mark.slow
def test_normal_scores_are_those_of_students_predictive(expanding):
    y, exact = returns(30).to_numpy(), []
    result = ms.backtest(Normal(), y, 15, 0.95, expanding=expanding, posterior=True, draws=700, tune=150, chains=1)
    u = stats.qmc.Sobol(2, rng=0).random(1024).T
    for day in range(15, 30):
        window = y[0 if expanding else day - 15 : day]
        n, squares = len(window), len(window) * window.var()
        predictive = stats.t(n - 2, window.mean(), np.sqrt(squares / (n - 2) * (1 + 1 / n)))
        z = stats.t.ppf(0.05, n - 2)
        es = predictive.args[2] * (n - 2 + z**2) / (n - 3) * stats.t.pdf(z, n - 2) / 0.05 - window.mean()
        sds = np.sqrt(squares / stats.chi2.ppf(u[0], n - 2))
        errors = of_normals(np.full(1024, 1 / 1024), stats.norm.ppf(u[1], window.mean(), sds / n**0.5), sds, y[day])[1]
        exact.append(([-predictive.ppf(0.05), es, predictive.logpdf(y[day])], errors))
    assert_exact(result, exact)
    assert not result.sampling["sampled"].all()
    assert result.sampling["pareto_k"].max() <= 1 - 1 / np.log10(700)


@pytest.mark.exhaustive
@pytest.mark.slow(compile="always")
@pytest.mark.parametrize("expanding", [False, True])
def test_garch_scores_are_those_of_a_grid(expanding):
    y, fixed, exact = returns(100).to_numpy(), {"mu": 0.0, "omega": 0.3}, []
    priors = {"alpha": pm.Beta.dist(2, 5)}
    result = ms.backtest(
        GARCH(), y, 60, 0.95, expanding=expanding, fixed=fixed, posterior=True, priors=priors, draws=2500
    )
    alpha, beta = (np.mgrid[:300, :300].reshape(2, -1) + np.array([[0.25], [0.25]])) / 300
    alpha, beta = alpha[alpha + beta < 1], beta[alpha + beta < 1]
    for day in range(60, 100):
        window = y[0 if expanding else day - 60 : day]
        variance, log_posterior = 0.3 + (alpha + beta) * np.mean(window**2), stats.beta.logpdf(alpha, 2, 5)
        for value in window:
            log_posterior -= (np.log(variance) + value**2 / variance) / 2
            variance = 0.3 + alpha * value**2 + beta * variance
        exact.append(of_normals(softmax(log_posterior), 0.0, np.sqrt(variance), y[day]))
    assert_exact(result, exact)
    assert result.sampling["sampled"].sum() < 20


@dataclass(frozen=True)
class Anchored(Normal):
    """Its default prior follows the data."""

    def priors(self, data):
        return {"mu": pm.Normal.dist(data.y[-1], 3)}


def test_weights_are_the_ratio_of_whole_posteriors():
    y, rng = returns(22).to_numpy(), np.random.default_rng(0)
    vectors = np.c_[rng.normal(0, 0.3, 200), rng.uniform(1, 1.6, 200)]
    old, new = (Likelihood(Anchored(), Anchored().read_data(rows)) for rows in (y[:20], y[2:]))
    before, after = (
        stats.norm.logpdf(rows[:, None], *vectors.T).sum(axis=0) + stats.norm.logpdf(vectors[:, 0], rows[-1], 3)
        for rows in (y[:20], y[2:])
    )
    found, bulk = Draws(old, vectors, None, False).weights_for(new), np.argsort(after - before)[:150]
    assert np.ptp(np.log(found.values[bulk]) - (after - before)[bulk]) < 1e-9


def test_pareto_k_is_that_of_the_largest_ratios():
    ratios = stats.pareto.ppf((np.arange(4000) + 0.5) / 4000, 1 / 0.9)
    assert smoothed(np.log(ratios)).pareto_k == pytest.approx(0.9, abs=0.05)
    assert smoothed(np.r_[-np.inf, np.log(ratios)]).values[0] == 0


def test_a_support_that_grows_calls_for_new_draws():
    y = np.array([0.9, 0.2, 0.5, 0.3, 0.4])
    old, new = (Likelihood(Uniform(), Uniform().read_data(rows)) for rows in (y[:4], y[1:]))
    assert Draws(old, np.linspace([1.0], [2.0], 100), None, False).weights_for(new).pareto_k == np.inf


@cache
def small():
    return ms.backtest(Normal(), returns(48), 40, **SMALL)


def test_it_has_the_shape_of_a_backtest_at_the_estimates():
    result, plain = small(), ms.backtest(Normal(), returns(48), 40)
    assert result.forecasts.dtypes.equals(plain.forecasts.dtypes)
    assert result.pnl.equals(plain.pnl)
    assert result.tests.index.equals(plain.tests.index)
    assert_allclose(result.fits.params, plain.fits.params.loc[result.fits.index], rtol=1e-5)
    assert len(result.fits) == result.sampling["sampled"].sum()
    text = " ".join(repr(result).split())
    assert "VaR under the posterior" in text
    assert f"{len(result.fits)} run" in text
    assert f"Pareto k in use was {result.sampling['pareto_k'].max():.2f}" in text


def test_a_list_of_levels_shares_the_draws():
    both = ms.backtest(Normal(), returns(48), 40, [0.95, 0.99], **SMALL)
    assert both.at(0.99).forecasts.equals(small().forecasts)
    assert (both.forecasts["var"][0.95] < both.forecasts["var"][0.99]).all()


def test_no_forecast_sees_its_own_day_or_a_later_one():
    y = returns(46).copy()
    y.iloc[44:] *= 3
    changed = ms.backtest(Normal(), y, 40, **SMALL).forecasts
    assert changed[["var", "es"]][:5].equals(small().forecasts[["var", "es"]][:5])
    assert changed["var"].iloc[5] != small().forecasts["var"].iloc[5]
    assert ms.backtest(Normal(), y[:41], 40, seed=1, **SMALL).forecasts["var"].iloc[0] != changed["var"].iloc[0]


def test_the_posterior_stays_between_refits():
    result = ms.backtest(Normal(), returns(44), 40, refit=2, pareto_k=-np.inf, **SMALL)
    assert result.sampling["sampled"].tolist() == [True, False, True, False]
    assert result.forecasts["var"].diff().eq(0).tolist() == [False, True, False, True]


def test_an_interrupt_keeps_the_finished_days(monkeypatch):
    forecast = leave_future_out.LeaveFutureOut._forecast

    def interrupted(self, data, draws, weights, number):
        if number == 3:
            raise KeyboardInterrupt
        return forecast(self, data, draws, weights, number)

    expected = small().forecasts[:3]
    monkeypatch.setattr(leave_future_out.LeaveFutureOut, "_forecast", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        ms.backtest(Normal(), returns(48), 40, **SMALL)
    assert caught.value.partial.forecasts.equals(expected)


def test_the_samplers_trouble_is_reported(monkeypatch):
    monkeypatch.setattr(leave_future_out, "MOST_DIVERGING", -1)
    with pytest.warns(ms.FitWarning, match="trouble in 1 of its runs.*diverged"):
        assert "without trouble" not in repr(ms.backtest(Normal(), returns(41), 40, **SMALL))


def test_options_are_checked():
    for options, message in [
        ({"draws": 20}, "at least 100"),
        ({"pareto_k": 7}, "threshold"),
        ({"priors": {"nu": pm.Gamma.dist(2, 0.1)}}, "no parameter 'nu'"),
        ({"priors": {"sigma": pm.Uniform.dist(-2, -1)}}, "No refit gave a posterior.*no weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            ms.backtest(Normal(), returns(42), 40, **SMALL | options)


@pytest.mark.slow
def test_an_executor_changes_nothing(monkeypatch):
    monkeypatch.setattr(backtesting, "DAYS", 3)
    options = SMALL | {"priors": {"mu": pm.Normal.dist(0, 0.1)}}
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        found = ms.backtest(Normal(), returns(46), 40, executor=pool, **options)
    assert found.forecasts.equals(ms.backtest(Normal(), returns(46), 40, **options).forecasts)


@pytest.mark.exhaustive
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
def test_regimes_are_forecast_as_their_fit_would():
    """Their default priors follow the data. The first day has the draws of a run, which the fit can be given too."""
    y = datasets.index_returns()["2007-06":][:403]
    result = ms.backtest(MarkovSwitching(), y, 400, starts=1, **SMALL)
    fit = result.fits[y.index[399]]
    post = fit.sample(100, 100, 1, seed=int(np.random.default_rng([0, 0]).integers(2**62)))
    risk = fit.risk(post=post)
    assert_allclose(result.forecasts[["var", "es"]].iloc[0], risk, atol=ERRORS * risk.attrs["mc_error"])
    assert np.isfinite(result.forecasts["log_score"]).all()
