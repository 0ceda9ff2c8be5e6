"""`fit.update`: later rows, with the state carried on."""

from functools import cache

import pandas as pd
import pytest
from arch.data import sp500
from numpy.testing import assert_allclose

import mlesuite as ms
from mlesuite.models import GARCH, GJR, Merton, Vasicek
from tests.authors import Counts
from tests.cases.rates import MONTH, us_yields

SP500 = 100 * ms.log_returns(sp500.load()["Adj Close"])


@cache
def in_the_crash():
    return GJR(dist="t").fit(SP500[:"2008-10-14"], fixed={"alpha": 0})


def test_apply_does_not_forecast_from_a_state_that_it_has_forgotten():
    fit = in_the_crash()
    with pytest.raises(ms.DataError, match=r"fit\.update"):
        fit.apply(SP500["2008-10-17":"2008-10-17"]).risk()
    assert fit.update(SP500["2008-10-15":"2008-10-17"]).risk()["var"] == pytest.approx(12.54, abs=0.05)
    assert_allclose(fit.apply(SP500["2017":]).risk(), fit.apply(SP500).risk(), rtol=1e-6)


def test_running_twice_changes_nothing():
    fit, new = in_the_crash(), SP500["2008-10-10":"2008-10-31"]
    once = fit.update(new)
    assert once.update(new) is once
    assert once.update(new.set_axis(new.index + pd.Timedelta(hours=16))) is once
    assert once.data.index.equals(SP500[:"2008-10-31"].index)
    assert once.params.equals(fit.params)
    assert once.risk().equals(fit.update(SP500[:"2008-10-31"]).risk())
    assert len(fit.data) == len(SP500[:"2008-10-14"])


def test_a_refit_is_a_fit_to_all_the_rows():
    again = in_the_crash().with_cov("sandwich").update(SP500["2008-10-15":], refit=True)
    whole = GJR(dist="t").fit(SP500, fixed={"alpha": 0}).with_cov("sandwich")
    assert_allclose(again.summary(), whole.summary(), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (SP500["2008-10-13":"2008-10-20"].round(1), "2008-10-13 is not what the fit has"),
        (SP500["2008-10-15":"2008-10-16"].mask(lambda y: y < -5), "cannot skip a row"),
        (SP500["2008-10-22":"2008-10-24"], "seem to be missing"),
        (SP500["2008-10-15":"2008-10-20"].to_numpy(), "same kind of dates"),
        (SP500["2008-10-15":"2009"] / 100, "times smaller"),
    ],
)
def test_rows_that_do_not_continue_the_fit_are_refused(rows, message):
    with pytest.raises(ms.DataError, match=message):
        in_the_crash().update(rows)


def test_bare_numbers_follow_on():
    y = SP500.to_numpy()[:1000]
    fit = GARCH().fit(y[:-2])
    expected = fit.apply(y).loglik
    for updated in (
        fit.update(y[-2:]),
        fit.update(y[-2]).update(y[-1]),
        fit.update(y[-20:]),
        fit.update(y),
        fit.update(pd.Series(y)[-5:]),
    ):
        assert updated.loglik == expected


def test_regressors_and_panels():
    X = pd.DataFrame({"a": SP500.shift(1), "b": SP500.shift(2)})[2:1000]
    fit = GARCH().fit(SP500[2:990], X[:-10])
    assert fit.update(SP500[990:1000], X[["b", "a"]]).loglik == pytest.approx(fit.apply(SP500[2:1000], X).loglik)
    with pytest.raises(ms.DataError, match="and `X`"):
        fit.update(SP500[990:1000])
    panel = Vasicek(MONTH).fit(us_yields()[:-1])
    assert panel.update(us_yields().iloc[-1]).forecast(1).equals(panel.apply(us_yields()).forecast(1))
    gappy = us_yields().mask(lambda table: table == table.iloc[-1, -1])[-1:]
    assert panel.update(gappy).loglik == panel.apply(pd.concat([us_yields()[:-1], gappy])).loglik


def test_impossible_rows_are_named():
    fit = Counts().fit(Counts().simulate({"omega": 1.0, "alpha": 0.3, "beta": 0.5}, 500, seed=0))
    for value, message in (-1, "row 500 is impossible"), (0.5, "whole number"):
        with pytest.raises(ms.DataError, match=message):
            fit.update(value)


def test_a_model_without_a_future_points_to_apply():
    firm = Merton(1 / 252).simulate({"mu": 0.05, "sigma": 0.2}, 100, seed=0)
    with pytest.raises(ValueError, match=r"fit\.apply"):
        Merton(1 / 252).fit(firm).update(firm)
