"""Data that contradict the model's units: time steps, prices, percent, maturities and moneyness."""

import numpy as np
import pandas as pd
import pytest
from arch.data import frenchdata, vix

import mlesuite as ms
from mlesuite.models import (
    CIR,
    GARCH,
    GJR,
    SABR,
    DynamicRegression,
    FactorRegression,
    Heston,
    HullWhite,
    Merton,
    MertonSpreads,
    Regression,
    Vasicek,
)
from tests import datasets
from tests.cases.rates import us_yields

LEVELS = np.random.default_rng(0).uniform(0.02, 0.08, (60, 2))


def dated(model, index):
    if isinstance(model, Merton):
        return pd.DataFrame({"equity": LEVELS[:, 0], "debt": 0.1, "rate": 0.02}, index)
    return pd.DataFrame(LEVELS, index, [1, 10])


@pytest.mark.parametrize("kind", [Vasicek, CIR, HullWhite, Merton])
@pytest.mark.parametrize(
    ("index", "wrong", "right"),
    [
        (pd.period_range("2000-01", periods=60, freq="M"), 1 / 252, "1/12"),
        (pd.date_range("2000-01-01", periods=60, freq="QE"), 1 / 12, "1/4"),
        (pd.bdate_range("2000-01-01", periods=60, tz="Europe/Paris"), 1 / 52, "1/252"),
    ],
)
def test_a_time_step_that_the_dates_contradict_is_refused(kind, index, wrong, right):
    with pytest.raises(ms.DataError, match=f"`dt={right}`, or insist"):
        kind(wrong).fit(dated(kind(wrong), index))


@pytest.mark.parametrize(("freq", "dt"), [("B", 1 / 252), ("D", 1 / 365), ("W", 1 / 52), ("5min", 1 / (252 * 78))])
def test_calendar_and_trading_time_both_pass(freq, dt):
    model = Vasicek(dt)
    model.check_units(model.prepare(dated(model, pd.date_range("2000-01-03", periods=60, freq=freq))))


def test_gross_returns_are_refused():
    with pytest.raises(ms.DataError, match=r"gross returns.*Subtract 1"):
        GARCH(dist="t").fit(1 + np.random.default_rng(0).normal(0, 0.01, 500))


@pytest.mark.parametrize("model", [Heston(), SABR()], ids=repr)
@pytest.mark.parametrize(("unit", "spot"), [(1, 5000), (100, 5000), (100, 1.1)])
def test_strikes_as_moneyness_are_refused(model, unit, spot):
    quotes = {"maturity": 1, "strike": unit * np.linspace(0.88, 1.12, 9), "implied_vol": 0.2, "spot": spot, "rate": 0}
    with pytest.raises(ms.DataError, match=r"'strike'.*moneyness"):
        model.fit(quotes)


P, Q = datasets.index_prices(), datasets.index_prices("nasdaq")
SP, NQ = 100 * ms.log_returns(P), 100 * ms.log_returns(Q)


@pytest.mark.parametrize("model", [Regression(), FactorRegression(), DynamicRegression(), GARCH()], ids=repr)
@pytest.mark.parametrize("prices", [P, P / 1000, P.set_axis(P.index[::-1])], ids=["index", "small", "unrelated"])
def test_prices_as_regressors_of_returns_are_refused(model, prices):
    with pytest.raises(ms.DataError, match=r"looks like prices.*log_returns"):
        model.fit(NQ, prices)


def test_other_levels_are_regressors():
    trend = pd.Series(np.arange(1.0, len(P) + 1), P.index)
    for X in vix.load().dropna(), trend, P.shift(), pd.Series(P.index.year, P.index):
        assert Regression().fit(SP, X).status == "ok"
    assert Regression().fit(Q, P).status == "ok"


def test_codes_among_returns_in_decimals_are_refused():
    with pytest.raises(ms.DataError, match=r"1999-05-28.*code for a missing value"):
        GARCH().fit((SP / 100).mask(SP.index == "1999-05-28", -66))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Vasicek, CIR])
def test_rates_under_one_percent_are_refused_in_percent(kind):
    rate = CIR(1 / 252).simulate({"kappa": 2, "theta": 0.0018, "sigma": 0.025}, 1500, seed=0)
    assert kind(1 / 252).fit(rate).status == "ok"
    for percent in 100 * rate, (30 * rate).round(2).clip(0.01), 100 * rate - 0.6:
        with pytest.raises(ms.DataError, match=r"looks like percent|above zero for CIR"):
            kind(1 / 252).fit(percent)


def test_the_high_rates_of_1980_are_decimals():
    for _, rate in us_yields()["1979-10":"1982-09"].items():
        Vasicek(1 / 12).check_units(Vasicek(1 / 12).prepare(rate))


@pytest.mark.parametrize("ladder", [[3, 6, 12, 24, 36, 60], [1, 3, 6, 12], [7, 14, 30], [30, 60, 90]])
def test_maturities_in_months_or_days_are_refused(ladder):
    yields = us_yields().iloc[:, : len(ladder)].set_axis(ladder, axis=1)
    spreads = {"maturity": ladder, "spread": np.linspace(0.01, 0.02, len(ladder))}
    quotes = {"maturity": ladder, "strike": 100, "forward": 100, "implied_vol": 0.2}
    for model, data in (Vasicek(1 / 12), yields), (MertonSpreads(), spreads), (Heston(), quotes):
        with pytest.raises(ms.DataError, match=r"days|months"):
            model.require_plausible(model.prepare(data))


@pytest.mark.parametrize("ladder", [[1, 2, 3, 5, 7, 10, 20, 30], range(1, 31), [2, 5, 30], [1, 3], [10, 30, 50, 100]])
def test_maturities_in_years_pass(ladder):
    model = Vasicek(1 / 12)
    model.check_units(model.prepare(pd.DataFrame(dict.fromkeys(ladder, us_yields().iloc[:, 0]))))


@pytest.mark.filterwarnings("ignore:.* is boundary")
def test_a_fit_is_not_applied_on_another_scale():
    fit = GJR(dist="t").fit(SP)
    for data, words in (SP / 100, "100 times smaller"), (SP["2017"] * 100, "times larger"):
        with pytest.raises(ms.DataError, match=words):
            fit.apply(data)
    for data in NQ, SP["2017"], SP["2008-10"]:
        assert fit.apply(data).nobs == len(data)


def test_a_power_that_swells_in_a_crisis_is_on_the_same_scale():
    market = frenchdata.load()["Mkt-RF"]
    power, calm, crisis = market.shift() ** 7, slice("2003", "2007"), slice("2008", "2012")
    fit = ms.models.Regression().fit(market[calm], power[calm])
    assert fit.apply(market[crisis], power[crisis]).nobs == 60
    with pytest.raises(ms.DataError, match="times smaller"):
        ms.models.Regression().fit(market[calm], market.shift()[calm]).apply(market[calm], market.shift()[calm] / 100)
