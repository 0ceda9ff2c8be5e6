"""`compare_backtests`, against statsmodels' HAC errors and `arch`'s model confidence set."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from arch.bootstrap import MCS
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import mlesuite as ms
from mlesuite.batch.predictive_ability import diebold_mariano
from mlesuite.models import MultivariateT, Normal
from tests import datasets

pytestmark = pytest.mark.filterwarnings("error")

SP500 = datasets.index_returns()["2005":"2012"]


@cache
def baseline(window=250, level=0.975, horizon=1):
    return ms.backtest(ms.HistoricalSimulation(), SP500, window, level, horizon=horizon)


def normal_forecasts(y, sd, level=0.975):
    z = stats.norm.ppf(level)
    columns = {"var": z * sd, "es": sd * stats.norm.pdf(z) / (1 - level), "breach": y < -z * sd}
    return ms.Backtest(pd.DataFrame(columns).assign(log_score=stats.norm.logpdf(y, 0, sd)), y, level)


@cache
def smoothers():
    """Normal forecasts of the S&P 500 from exponentially weighted variances."""
    variances = {
        decay: (SP500**2).ewm(alpha=1 - decay).mean().shift() for decay in (0.7, 0.85, 0.92, 0.96, 0.98, 0.995)
    }
    return {decay: normal_forecasts(SP500[100:], np.sqrt(variance[100:])) for decay, variance in variances.items()}


def losses_of(result, loss):
    y, q, e, p = result.pnl, -result.forecasts["var"], -result.forecasts["es"], 1 - result.level
    return {
        "log_score": -result.forecasts["log_score"],
        "quantile": np.maximum(p * (y - q), (p - 1) * (y - q)),
        "fz": -(y <= q).astype(float) * (q - y) / (p * e) + q / e + np.log(-e) - 1,
    }[loss]


@pytest.mark.parametrize("loss", ["log_score", "quantile", "fz"])
def test_the_confidence_set_is_that_of_arch(loss):
    table = ms.compare_backtests(smoothers(), loss)
    losses = pd.DataFrame({name: losses_of(result, loss) for name, result in smoothers().items()})
    peer = MCS(losses, 0.1, reps=4000, seed=0)
    peer.compute()
    assert table["loss"].is_monotonic_increasing
    assert_allclose(table["loss"], losses.mean()[table.index])
    assert_allclose(table["mcs_pvalue"], peer.pvalues["Pvalue"][table.index], atol=0.03)
    assert set(table.index[table["in_confidence_set"]]) == set(peer.included)
    assert 0 < table["in_confidence_set"].sum() < len(table)


@pytest.mark.parametrize(("horizon", "lags"), [(1, 7), (10, 34)])
def test_diebold_and_mariano_on_the_common_days(horizon, lags):
    short, long = baseline(100, horizon=horizon), baseline(500, horizon=horizon)
    table = ms.compare_backtests({"short": short, "long": long}, "quantile")
    gaps = (losses_of(short, "quantile") - losses_of(long, "quantile")).dropna()
    peer = sm.OLS(gaps, np.ones(len(gaps))).fit(cov_type="HAC", cov_kwds={"maxlags": lags, "use_correction": False})
    assert table.attrs["days"] == len(long.pnl)
    assert table["loss"]["short"] - table["loss"]["long"] == pytest.approx(gaps.mean())
    assert_allclose(table["pvalue"], [1, 2 * stats.t.sf(abs(peer.tvalues.item()), 1.5 * len(gaps) / (lags + 1))])


def test_equally_good_overlapping_forecasts_are_seldom_told_apart():
    sums = np.random.default_rng(0).standard_normal((2000, 1010)).cumsum(axis=1)
    gaps = sums[:, 10:] - sums[:, :-10]
    assert 0.035 < np.mean([diebold_mariano(row, 10) < 0.05 for row in gaps]) < 0.08
    assert np.mean([diebold_mariano(row, 1) < 0.05 for row in gaps[:500]]) > 0.1


@pytest.mark.parametrize("loss", ["log_score", "quantile", "fz"])
def test_the_truth_wins_and_its_copy_ties(loss):
    y = pd.Series(np.random.default_rng(0).standard_normal(3000))
    scales = {"low": 0.7, "true": 1.0, "high": 1.4, "copy": 1.0}
    results = {name: normal_forecasts(y, 0 * y + sd) for name, sd in scales.items()}
    table = ms.compare_backtests(results, loss, reps=500)
    assert table.index[table["in_confidence_set"]].tolist() == ["true", "copy"]
    assert table["pvalue"].round(2).tolist() == [1, 1, 0, 0]


def test_lists_of_levels_are_compared_level_by_level():
    results = {"short": baseline(200, (0.99, 0.975)), "long": baseline(500, (0.975, 0.99))}
    singles = {"short": baseline(200), "long": baseline(500)}
    table = ms.compare_backtests(results, "fz", reps=100)
    assert_frame_equal(table.loc[0.975], ms.compare_backtests(singles, "fz", reps=100))


def test_a_joint_density_is_not_compared_with_a_portfolios():
    frame = datasets.eu_stocks()[:220]
    joint = ms.backtest(MultivariateT(), frame, 200, refit=20, weights=[0.25] * 4)
    results = {"joint": joint, "summed": ms.backtest(Normal(), frame.mean(axis=1), 200, refit=20)}
    with pytest.raises(ms.DataError, match="densities of other columns"):
        ms.compare_backtests(results)
    assert len(ms.compare_backtests(results, "quantile", reps=100)) == 2


@pytest.mark.parametrize(
    ("other", "loss", "words"),
    [
        (lambda one: baseline(level=0.99), "fz", "`level` of 0.975, and 'b' of 0.99"),
        (lambda one: baseline(horizon=10), "fz", "`horizon` of 1, and 'b' of 10"),
        (lambda one: replace(one, pnl=one.pnl / 100), "fz", "other outcomes: at 2005-05"),
        (lambda one: replace(one, forecasts=one.forecasts[:9], pnl=one.pnl[:9]), "fz", "9 days in common"),
        (lambda one: replace(one, forecasts=one.forecasts.assign(es=np.inf)), "fz", "ES is not a finite, positive"),
        (lambda one: replace(one, forecasts=one.forecasts.assign(es=-1.0)), "fz", "ES is not a finite, positive"),
        (lambda one: baseline(), "log_score", "'b' has no log score"),
        (lambda one: one, "mse", "`loss` must be"),
        (lambda one: one.forecasts, "fz", "maps names to results"),
    ],
)
def test_what_cannot_be_compared_is_refused(other, loss, words):
    one = smoothers()[0.92]
    with pytest.raises((ValueError, TypeError), match=words):
        ms.compare_backtests({"a": one, "b": other(one)}, loss)


def test_one_backtest_is_no_comparison():
    with pytest.raises(ValueError, match="at least two"):
        ms.compare_backtests({"a": baseline()})
