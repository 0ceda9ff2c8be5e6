"""Data that contradict the model's units: time steps, gross returns and moneyness."""

import numpy as np
import pandas as pd
import pytest

import mlesuite as ms
from mlesuite.models import CIR, GARCH, SABR, Heston, HullWhite, Merton, Vasicek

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
