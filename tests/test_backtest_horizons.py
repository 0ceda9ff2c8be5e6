"""Backtests at several levels, over several days and by other methods; the baseline; verdicts and Basel's zones."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import stats

import mlesuite as ms
from mlesuite.models import GARCH, GJR, Exponential, LocalLevel, MultivariateT, Normal, Regression
from tests import datasets

pytestmark = pytest.mark.filterwarnings("error")

SP500, BASELINE = datasets.index_returns(), ms.HistoricalSimulation()
CRISIS = SP500[:"2008-10-31"]


@cache
def two_levels():
    return ms.backtest(Normal(), SP500[:600], 100, [0.99, 0.95], refit=100)


def with_breaches(breach, level=0.99, horizon=1):
    """A backtest of a VaR of one, whose breaches are as deep as its ES says."""
    forecasts = pd.DataFrame({"var": 1.0, "es": 2.0, "breach": breach, "log_score": np.nan})
    return ms.Backtest(forecasts, -2.0 * forecasts["breach"], level, horizon)


def test_each_level_of_a_list_is_the_backtest_of_that_level():
    both, single = two_levels(), ms.backtest(Normal(), SP500[:600], 100, 0.95, refit=100)
    for table in "forecasts", "tests", "traffic_light":
        assert getattr(both, table).index.names[0] == "level"
        assert_frame_equal(getattr(both, table).loc[0.95], getattr(single, table))
    assert repr(both.at(0.95)) == repr(single)
    assert (both.forecasts["var"][0.99] > both.forecasts["var"][0.95]).all()
    with pytest.raises(ValueError, match=r"one of 0.99, 0.95, not 0.9"):
        both.at(0.9)


def test_ten_day_forecasts_of_a_normal_are_those_of_the_window_ten_days_before():
    y = SP500[:220]
    result = ms.backtest(Normal(), y, 100, 0.95, horizon=10)
    window = y.rolling(100)
    var = -10 * window.mean() + stats.norm.ppf(0.95) * np.sqrt(10) * window.std(ddof=0)
    assert_series_equal(result.forecasts["var"], var.shift(10)[109:], check_names=False, rtol=1e-4)
    assert_series_equal(result.pnl, y.rolling(10).sum()[109:], check_names=False)
    assert result.fits.index.equals(y.index[99:-10])
    assert result.forecasts["log_score"].isna().all()
    expected = ms.var_tests(result.pnl, result.forecasts["var"], 0.95, result.forecasts["es"], horizon=10)
    assert_frame_equal(result.tests, expected)
    assert "in 111 forecasts" in str(result)
    assert "Tested without overlap: " in str(result)
    assert result.verdicts["forecasts"].item() == 12


@pytest.mark.slow
def test_ten_day_garch_forecasts_have_the_stated_precision_and_no_bias():
    """Against 400,000 paths of the recursion, written out here, in units of each day's first volatility."""
    omega, alpha, beta, nu, paths = 1e-9, 0.08, 0.91, 7.0, 400_000
    fixed = {"omega": omega, "alpha[1]": alpha, "beta[1]": beta, "nu": nu}
    model, y, levels = GARCH(mean="zero", dist="t"), CRISIS[-373:], np.array([0.975, 0.99])
    ten = ms.backtest(model, y, 300, levels, refit=100, horizon=10, fixed=fixed).forecasts
    one = ms.backtest(model, y[:-9], 300, refit=100, fixed=fixed).forecasts
    unit = np.sqrt(1 - 2 / nu)
    volatility = one["var"].to_numpy() / (unit * stats.t.ppf(0.99, nu))
    squares = (z := unit * np.random.default_rng(0).standard_t(nu, (paths, 10))) ** 2
    variances = np.c_[np.ones(paths), np.cumprod(alpha * squares + beta, axis=1)[:, :-1]]
    sums = abs((np.sqrt(variances) * z).sum(axis=1))  # they are symmetric
    for level in levels:
        var = np.quantile(sums, 2 * level - 1)
        errors = ten.loc[level, ["var", "es"]].div(volatility, axis=0) / [var, sums[sums > var].mean()] - 1
        assert (errors.mean().abs() < 0.008).all()
        assert (errors.std() < 0.01).all()


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (GJR(ar=1), {"horizon": 10}),
        pytest.param(GARCH(), {"horizon": 3, "method": "historical"}, marks=pytest.mark.slow),
        pytest.param(GARCH(), {"method": "evt"}, marks=pytest.mark.slow),
        (BASELINE, {"horizon": 10}),
    ],
)
def test_changing_the_future_changes_no_earlier_forecast(model, options):
    y, horizon = CRISIS[-530:], options.get("horizon", 1)

    def forecasts(returns):
        return ms.backtest(model, returns, 500, refit=15, **options).forecasts

    before, changed = forecasts(y), forecasts(pd.concat([y[:515], 0.5 - 2 * y[515:]]))
    assert changed[["var", "es"]][:16].equals(before[["var", "es"]][:16])  # made from the first 515 rows
    assert not changed["es"][16:].equals(before["es"][16:])
    assert forecasts(y[:515]).equals(before[: 16 - horizon])


@pytest.mark.slow
@pytest.mark.parametrize("method", ["historical", "evt"])
@pytest.mark.parametrize(("horizon", "tolerance"), [(1, 1e-4), (10, 0.02)])
def test_a_method_is_that_of_a_fits_risk(method, horizon, tolerance):
    y = CRISIS[-1000 - horizon - 7 :]
    result = ms.backtest(GARCH(), y, 1000, refit=8, horizon=horizon, method=method, optimizer="newton")
    fit = result.fits[y.index[999]]
    risks = [fit.apply(y[i : i + 1000]).risk(horizon=horizon, method=method)[["var", "es"]] for i in (0, 7)]
    ratios = result.forecasts[["var", "es"]].iloc[[0, 7]].to_numpy() / np.array(risks)
    assert_allclose(ratios.mean(axis=0), 1, atol=tolerance)
    assert result.forecasts["log_score"].isna().all()
    assert result.method == method


@pytest.mark.slow
def test_plain_paths_give_the_gamma_quantile_of_a_sum_of_waiting_times():
    y = np.random.default_rng(0).exponential(size=120)
    result = ms.backtest(Exponential(), y, 100, 0.95, refit=16, horizon=5)
    errors = -result.forecasts["var"] / stats.gamma.ppf(0.05, 5, scale=y[:100].mean()) - 1
    assert abs(errors.mean()) < 0.012
    assert 0 < errors.std() < 0.02


def test_method_still_names_the_optimizer():
    frame, options = datasets.eu_stocks()[:202], {"weights": [0.25] * 4, "refit": 2}
    by_method = ms.backtest(MultivariateT(), frame, 200, method="em", **options)
    by_optimizer = ms.backtest(MultivariateT(), frame, 200, optimizer="em", **options)
    assert by_method.fits.recipe.method == by_optimizer.fits.recipe.method == "em"
    assert by_method.method == "model"
    assert by_method.forecasts.equals(by_optimizer.forecasts)


@pytest.mark.slow
def test_a_level_changes_over_the_horizon_across_a_gap():
    y = (50 + SP500[:110].cumsum() + SP500[200:310].to_numpy()).reset_index(drop=True).mask(lambda y: y.index == 104)
    result = ms.backtest(LocalLevel(), y, 100, refit=10, horizon=3)
    assert_allclose(result.pnl, (y - y.ffill().shift(3))[102:])
    assert result.forecasts["var"].iloc[0] == pytest.approx(result.fits[99].risk(horizon=3)["var"])
    assert "in 7 forecasts" in str(result)


def test_regressors_of_a_whole_horizon_are_used_only_when_asked():
    y, X = datasets.index_returns("nasdaq")[:105], SP500[:105]
    with pytest.raises(ms.DataError, match="a lag makes only the first known"):
        ms.backtest(Regression(), y, 90, horizon=5, X=X.shift())
    result = ms.backtest(Regression(), y, 100, horizon=5, X=X, conditional=True)
    expected = Regression().fit(y[:100], X[:100], method="newton").risk(horizon=5, X=X[100:])
    assert_allclose(result.forecasts[["var", "es"]].iloc[0], expected, rtol=1e-6)


@pytest.mark.slow
def test_a_refit_on_a_boundary_is_used_without_a_warning():
    result = ms.backtest(GARCH(dist="t"), SP500[-1002:], 1000, refit=2)
    assert result.fits.status.tolist() == ["boundary"]
    assert result.failed.empty
    assert result.forecasts["var"].notna().all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"level": []}, "list of different"),
        ({"level": [0.99, 0.99]}, "list of different"),
        ({"level": [0.99, 95]}, "not 95"),
        ({"horizon": 0}, "`horizon` must be"),
        ({"horizon": [1, 10]}, "`horizon` must be"),
        ({"horizon": 51}, "leaves none of the 100 to forecast over a `horizon` of 51"),
        ({"method": "fhs"}, "'historical', 'evt', .*'newton'"),
        ({"optimizer": "evt"}, "`optimizer` must be"),
        ({"method": "em", "optimizer": "newton"}, "Give one of them"),
        ({"posterior": True, "horizon": 2}, "forecasts one step"),
        ({"posterior": True, "method": "evt"}, "forecasts one step"),
        ({"model": BASELINE}, "needs at least 200"),
        ({"model": BASELINE, "level": 0.98, "horizon": 10}, "needs at least 109"),
        ({"model": BASELINE, "method": "evt"}, "`method` does not apply"),
        ({"model": BASELINE, "fixed": {"mu": 0}}, "`fixed` does not apply"),
        ({"model": BASELINE, "returns": datasets.eu_stocks()}, "give `weights=`"),
    ],
)
def test_bad_arguments_are_refused(options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        ms.backtest(**{"model": Normal(), "returns": SP500[:100], "window": 50} | options)


@pytest.mark.parametrize(("window", "horizon", "count"), [(250, 1, 2.5), (1000, 1, 10), (309, 10, 3)])
def test_historical_simulation_takes_the_worst_of_the_window(window, horizon, count):
    y = CRISIS[-window - 60 :]
    result, sums = ms.backtest(BASELINE, y, window, horizon=horizon), y.rolling(horizon).sum()
    for day in y.index[[window + horizon - 1, -1]]:
        end = y.index.get_loc(day) - horizon + 1
        worst = -y[end - window : end].rolling(horizon).sum().nsmallest(int(count) + 1).to_numpy()
        es = np.average(worst, weights=np.minimum(count - np.arange(len(worst)), 1))
        assert_allclose(result.forecasts.loc[day, ["var", "es"]].astype(float), [worst[-1], es])
    assert_series_equal(result.pnl, sums[window + horizon - 1 :], check_names=False)
    assert result.failed.empty
    assert "log score" not in str(result)
    assert not hasattr(result, "fits")


def test_historical_simulation_of_a_portfolio_of_levels_and_by_the_root_of_time():
    frame, weights = datasets.eu_stocks()[:300], {"DAX": 2, "FTSE": -1}
    pnl = 2 * frame["DAX"] - frame["FTSE"]
    daily = ms.backtest(BASELINE, frame, 200, weights=weights, expanding=True).forecasts["var"]
    assert_allclose(
        daily,
        [-np.quantile(pnl[:end], 0.01, method="higher" if end == 200 else "inverted_cdf") for end in range(200, 300)],
    )
    scaled = ms.backtest(ms.HistoricalSimulation("sqrt"), pnl, 200, horizon=4, expanding=True)
    assert_allclose(scaled.forecasts["var"], 2 * daily[:-3])
    of_levels = ms.backtest(BASELINE, 100 + SP500[:400].cumsum(), 251, horizon=5)
    assert_frame_equal(of_levels.forecasts, ms.backtest(BASELINE, SP500[1:400], 250, horizon=5).forecasts)


def test_the_traffic_light_is_basels_table():
    """Table 2 of the Basel Committee's supervisory framework for backtesting (1996), from no exception to ten."""
    breach = np.r_[[True] * 7, (np.arange(250) < np.arange(11)[:, None]).ravel()]
    table = with_breaches(breach).traffic_light
    percents = [8.11, 28.58, 54.32, 75.81, 89.22, 95.88, 98.63, 99.60, 99.89, 99.97, 99.99]
    assert table["breaches"].tolist() == list(range(11))
    assert table["zone"].tolist() == ["green"] * 5 + ["yellow"] * 5 + ["red"]
    assert table["plus_factor"].tolist() == [0] * 5 + [0.4, 0.5, 0.65, 0.75, 0.85, 1]
    assert_allclose(100 * table["probability"], percents, atol=0.005)
    assert (table["start"].iloc[0], table.index[0], table.index[-1]) == (7, 256, len(breach) - 1)
    assert with_breaches(breach[:249]).traffic_light.empty
    assert with_breaches(breach, 0.975).traffic_light["plus_factor"].isna().all()


def test_one_fall_is_one_breach_however_many_horizons_hold_it():
    row = with_breaches(np.isin(np.arange(250), range(33, 43)), horizon=10).traffic_light.iloc[0]
    assert (row["forecasts"], row["breaches"]) == (25, 1)
    assert row["probability"] == pytest.approx(0.99**25 + 25 * 0.01 * 0.99**24)
    assert with_breaches(np.zeros(250, bool), horizon=125).traffic_light["zone"].item() == "green"


def test_historical_simulation_was_red_in_the_crisis():
    result = ms.backtest(BASELINE, SP500["2005":"2008"], 500)
    assert result.traffic_light.loc["2008-12-31", "zone"] == "red"
    assert "Basel zone of the last 250 days: red" in str(result)


@pytest.mark.parametrize(
    ("days", "breaches", "words"),
    [
        (1000, range(0, 1000, 100), "pass (no test rejects at 5%)"),
        (1000, range(0, 1000, 40), "fail (too many breaches; tail losses exceed ES)"),
        (1000, [], "fail (too few breaches)"),
        (1000, range(10), "fail (breaches are not independent)"),
        (99, [], "inconclusive (too few days"),
    ],
)
def test_the_verdict_is_in_words(days, breaches, words):
    result = with_breaches(np.isin(np.arange(days), breaches))
    assert f"99% VaR: {words}" in str(result)
    assert f"99% VaR: {words}" in result._repr_html_()
    assert result.verdicts.loc[0.99, "verdict"] == words.split()[0]


def test_the_plot_has_every_level_and_leaves_names_as_text():
    result = replace(two_levels(), name="<b>$x^$", columns=("$a^$",))
    figure = result.plot()
    top, *counts = figure.axes
    assert [ax.lines[0].get_ydata()[-1] for ax in counts] == result.verdicts["breaches"].sort_index().tolist()
    assert {"95% VaR", "99% VaR"} < {line.get_label() for line in top.lines}
    assert all(ax.get_ylabel() for ax in figure.axes)
    assert counts[-1].get_xlabel() == "date"
    assert figure._repr_png_()
    assert "<b>$x" not in result._repr_html_()
