"""Rate and credit models take each step from the dates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import mlesuite as ms
from mlesuite.base.dates.spacing import in_days
from mlesuite.model.simulation import simulate
from mlesuite.models import CIR, HullWhite, Merton, Vasicek
from tests import datasets

RATE = {"kappa": 2, "theta": 0.04, "sigma": 0.01}
PANEL = {"risk_premium": 0.2, "noise": 0.0005}
TAU = {"maturities": [0.25, 2, 10]}
CASES = {
    "Vasicek": (Vasicek, RATE, {}),
    "CIR": (CIR, RATE | {"sigma": 0.05}, {}),
    "Vasicek panel": (Vasicek, RATE | PANEL, TAU),
    "CIR panel": (CIR, RATE | PANEL | {"sigma": 0.05}, TAU),
    "HullWhite": (HullWhite, {"kappa": 0.2, "sigma": 0.005, "risk_premium": 0.1, "noise": 0.0001}, TAU),
    "Merton": (Merton, {"mu": 0.05, "sigma": 0.2}, {}),
}
WEEKDAYS = pd.bdate_range("2010-01-04", periods=2520)
WEEKLY_THEN_DAILY = np.r_[:2000:5, 2000:2520]


def simulated(name, dt, index):
    kind, truth, given = CASES[name]
    return kind(dt).simulate(truth, len(index), seed=1, **given).set_axis(index)


def test_weekly_rows_followed_by_daily_ones():
    fit = Vasicek(1 / 252).fit(simulated("Vasicek", 1 / 252, WEEKDAYS).iloc[WEEKLY_THEN_DAILY])
    assert_allclose(fit.params[["kappa", "sigma"]], [1.7916, 0.01003], rtol=5e-4)
    assert "400 of 919 differ from dt" in str(fit)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_an_absent_date_is_a_missing_row(name):
    model, truth = CASES[name][0](1 / 252), CASES[name][1]
    some = simulated(name, 1 / 252, WEEKDAYS).iloc[WEEKLY_THEN_DAILY]
    undated = some.reindex(WEEKDAYS).reset_index(drop=True)
    tolerance = 1e-4 if name == "CIR panel" else 1e-10  # its filter takes the variance anew on each empty row
    assert model.loglik(truth, some) == pytest.approx(model.loglik(truth, undated), rel=tolerance)


@pytest.mark.slow
def test_smoothed_states_allow_for_the_steps():
    some = simulated("Vasicek panel", 1 / 252, WEEKDAYS).iloc[WEEKLY_THEN_DAILY]
    fit = Vasicek(1 / 252).fit(some)
    by_row = fit.apply(some.reindex(WEEKDAYS).reset_index(drop=True))
    assert_allclose(fit.states, by_row.states.iloc[WEEKLY_THEN_DAILY], rtol=1e-7)
    assert_allclose(fit.forecast(3), by_row.forecast(3), rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_bootstrap_simulates_at_the_same_dates(name):
    model, truth = CASES[name][0](1 / 252), CASES[name][1]
    fit = model.fit(simulated(name, 1 / 252, WEEKDAYS).iloc[WEEKLY_THEN_DAILY], method="newton")
    again = simulate(fit.likelihood, fit.likelihood.vector(truth), np.random.default_rng(0))
    refit = model.fit(model.as_input(again), method="newton")
    assert abs(refit.params["sigma"] - truth["sigma"]) < 4 * refit.se["sigma"] < 0.2 * truth["sigma"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Vasicek", "Vasicek panel", "HullWhite", "Merton"])
def test_seven_day_rows_are_a_calendar_day_apart(name):
    kind, data = CASES[name][0], simulated(name, 1 / 365, pd.date_range("2010-01-01", periods=900))
    found, expected = (kind(dt).fit(data, method="newton") for dt in (1 / 252, 1 / 365))
    assert found.loglik == pytest.approx(expected.loglik, abs=1e-6)
    assert found.params["sigma"] == pytest.approx(expected.params["sigma"], rel=1e-5)
    if kind is not Merton:
        assert_allclose(found.forecast(5), expected.forecast(5), rtol=1e-4)


def steps(index, dt, missing=()):
    rate = pd.Series(np.linspace(0.01, 0.02, len(index)), index)
    rate.iloc[list(missing)] = np.nan
    data = Vasicek(dt).prepare(rate)
    return np.diff(data["time"][~np.isnan(data.y)]) if "time" in data else None


@pytest.mark.parametrize(
    ("index", "dt"),
    [
        (datasets.index_prices()["2002":"2006"].index, 1 / 252),
        (pd.bdate_range("2020-01-05", periods=99, freq="C", weekmask="Sun Mon Tue Wed Thu"), 1 / 252),
        (pd.bdate_range("2020-01-06", periods=99, freq="C", weekmask="Mon Tue Wed Thu Fri Sat"), 1 / 312),
        (pd.date_range("2020-01-01", periods=999, tz="Europe/London"), 1 / 365),
        (pd.date_range("2000-01-01", periods=99, freq="BME"), 1 / 12),
        (pd.period_range("2000", periods=99, freq="Q"), 1 / 4),
        (pd.date_range("2020-01-06 09:00", periods=99, freq="bh"), 1 / (252 * 8)),
        (pd.date_range("2020-01-06", periods=99, freq="h"), 1 / (365 * 24)),
    ],
    ids=range(8),
)
def test_weekends_holidays_nights_and_unequal_months_are_one_step(index, dt):
    assert steps(index, dt) is None


def test_the_time_step_says_which_clock_is_meant():
    days = pd.date_range("2024-01-01", periods=29)
    weekend = np.flatnonzero(days.day_of_week > 4)
    assert steps(days, 1 / 252, weekend).tolist() == 20 * [1]
    assert steps(days.delete(weekend), 1 / 365).tolist() == 4 * [1, 1, 1, 1, 3]
    assert steps(pd.period_range("2000-01", periods=8, freq="M").delete([2, 3]), 1 / 12).tolist() == [1, 3, 1, 1, 1]


def test_a_time_step_that_is_insisted_on_holds_for_every_row():
    rate = simulated("Vasicek", 1, WEEKDAYS)
    assert Vasicek(1).fit(rate, check_units=False).loglik == Vasicek(1).fit(rate.to_numpy()).loglik


def test_a_backtest_forecasts_to_the_next_date():
    rate = simulated("Vasicek", 1 / 252, WEEKDAYS).iloc[np.r_[:300, 309]]
    result = ms.backtest(Vasicek(1 / 252), rate, 300, fixed=RATE)
    kept = np.exp(-2 * 10 / 252)
    mean, sd = 0.04 + kept * (rate.iloc[-2] - 0.04), 0.01 * np.sqrt((1 - kept**2) / 4)
    assert rate.iloc[-2] - result.forecasts["var"].item() == pytest.approx(norm.ppf(0.01, mean, sd))


def test_bars_around_the_clock_are_parts_of_a_day():
    assert_allclose(steps(pd.date_range("2020-01-01", periods=50, freq="4h"), 1 / 365), 1 / 6, rtol=1e-3)


@pytest.mark.filterwarnings("error")
def test_zoned_dates_are_spaced_by_their_instants():
    around_the_change_of_clocks = pd.date_range("2024-03-09", periods=3, tz="America/New_York")
    assert in_days(around_the_change_of_clocks) == pytest.approx([0, 1, 1 + 23 / 24])
