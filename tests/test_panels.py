"""Panels as they really are: late listings, delistings, halts, different holidays and long tables."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from arch.data import wti
from numpy.testing import assert_allclose

import mlesuite as ms
from mlesuite.models import GARCH, LocalLevel, MultivariateT, Normal, Regression
from tests import datasets

P, Q = datasets.index_prices(), datasets.index_prices("nasdaq")
LONG = pd.concat({"NDX": Q, "SPX": P}, names=["symbol", "date"])


def test_a_late_listing_and_a_delisting_cost_the_others_nothing():
    returns = ms.log_returns({"old": P, "ipo": Q["2017":], "dead": Q[:"2017-06"]})
    assert returns.count().to_dict() == {"old": 5030, "ipo": len(Q["2017":]) - 1, "dead": len(Q[:"2017-06"]) - 1}
    assert_allclose(returns["old"], np.log(P).diff()[1:], atol=1e-14)


@pytest.mark.parametrize("form", ["absent", "missing", "undated", "monthly"])
def test_no_return_crosses_a_long_halt(form):
    prices = P.resample("ME").last() if form == "monthly" else P.copy()
    halt = prices["2008-09":"2009-02"].index
    prices[halt] = np.nan
    prices = {"absent": prices.dropna(), "undated": prices.reset_index(drop=True)}.get(form, prices)
    returns = ms.log_returns(prices)
    assert (returns.isna().sum(), returns.count()) == (1, prices.count() - 2)
    assert "no return across the gap" in returns.attrs["skipped"][0]


def test_a_return_crosses_a_holiday_and_a_closed_week():
    assert ms.log_returns(P)["2001-09-17"] == pytest.approx(np.log(P["2001-09-17"] / P["2001-09-10"]))


@pytest.mark.parametrize(
    "table",
    [
        LONG,
        LONG.swaplevel().sample(frac=1, random_state=0),
        LONG.reset_index(),
        LONG.reset_index("symbol"),
        LONG.reset_index("date"),
        pl.from_pandas(LONG.reset_index()),
    ],
    ids=range(6),
)
def test_a_long_table_has_returns_within_each_ticker_and_is_never_one_series(table):
    returns = ms.log_returns(table).squeeze()
    assert len(returns) == 2 * 5030
    assert_allclose(returns.xs("SPX", level="symbol"), ms.log_returns(P), atol=1e-14)
    assert ms.fit_many(Normal(), returns, by="symbol").params.loc["NDX", "mu"] == pytest.approx(
        ms.log_returns(Q).mean()
    )
    for call in Normal().fit, lambda data: ms.fit_many(Normal(), data):
        with pytest.raises(ms.DataError, match=r"several series, such as (NDX and SPX|SPX and NDX)"):
            call(table)


def test_tickers_that_follow_each_other_are_not_one_series(tmp_path):
    table = pd.concat({"NDX": Q[:100], "SPX": P[100:200]}, names=["Ticker", "Date"])
    table.to_csv(tmp_path / "long.csv")
    read = ms.read_table(tmp_path / "long.csv")
    assert abs(ms.log_returns(read)).max(axis=None) < 0.1
    with pytest.raises(ms.DataError, match="several series"):
        Normal().fit(read)


@pytest.fixture(scope="module")
def holidays():
    rng = np.random.default_rng(0)
    prices = pd.DataFrame({"a": P, "b": Q, "halted": Q})[-1500:].mask(rng.random((1500, 3)) < 0.03)
    prices.iloc[700:800, 2] = np.nan
    return prices


def test_each_column_of_a_batch_is_on_its_own_dates(holidays):
    returns = 100 * ms.log_returns(holidays)
    batch = ms.fit_many(GARCH(), returns)
    for name, column in returns.items():
        assert_allclose(batch.params.loc[name], GARCH().fit(column.dropna(), method="newton").params, rtol=1e-9)
    assert sum(int(note.split()[0]) for note in batch["a"].data.notes) == returns["a"].isna().sum()


@pytest.mark.filterwarnings("ignore:.* boundary")
def test_a_filter_skips_a_halt_but_takes_no_step_on_a_holiday(holidays):
    data = ms.fit_many(LocalLevel(), np.log(holidays))["halted"].data
    assert 100 <= np.isnan(data.y).sum() <= 103


@pytest.fixture(scope="module")
def coin_and_index():
    """Prices that move every day, with a beta of 1.5. The index is seen only on weekdays."""
    rng, days = np.random.default_rng(0), pd.date_range("2015-01-01", periods=2000)
    market = rng.normal(0, 0.01, 2000)
    prices = np.exp(pd.DataFrame({"coin": 1.5 * market + rng.normal(0, 0.01, 2000), "index": market}, days).cumsum())
    return prices.assign(index=prices["index"].where(days.day_of_week < 5))


def test_returns_over_different_spans_are_refused(coin_and_index):
    coin, index = (ms.log_returns(column) for _, column in coin_and_index.items())
    for call in (
        lambda: Regression().fit(coin, index),
        lambda: Regression().fit(index, coin),
        lambda: GARCH().fit(index, coin),
        lambda: MultivariateT().fit(ms.log_returns(coin_and_index)),
        lambda: ms.rolling(Regression(), coin, index, window=500),
    ):
        with pytest.raises(ms.DataError, match=r"span different days.*prices\.dropna"):
            call()
    joined = ms.log_returns(coin_and_index.dropna())
    assert Regression().fit(joined["coin"], joined["index"]).params["beta[index]"] == pytest.approx(1.5, abs=0.06)


def test_a_stock_that_trades_now_and_then_is_refused_but_missing_returns_are_dropped():
    traded = np.random.default_rng(0).random(len(Q)) < 0.7
    with pytest.raises(ms.DataError, match="span different days"):
        Regression().fit(ms.log_returns(Q[traded]), ms.log_returns(P))
    assert Regression().fit(ms.log_returns(Q)[traded[1:]], ms.log_returns(P)).nobs == traded[1:].sum()


def test_levels_meet_on_any_calendars(coin_and_index):
    assert Regression().fit(coin_and_index["coin"], coin_and_index["index"].dropna()).nobs == 1428


def test_each_dropped_row_has_its_true_reason():
    y, X = ms.log_returns(Q)[:1000].copy(), ms.log_returns(P)[100:1003]
    y.iloc[[500, 600]] = np.nan
    assert Regression().fit(y, X.rename("market")).data.notes[:3] == (
        "3 rows of `X` had no match in `y`, and went unused.",
        "100 rows had no match in `X`, and went unused.",
        "2 rows with missing values dropped. 'Adj Close' lacks the most: 2.",
    )


def test_the_advice_on_holidays_loses_no_return():
    prices = wti.load().iloc[:, 0]
    with pytest.raises(ms.DataError, match=r"ms\.log_returns\(prices\)") as refusal:
        GARCH().fit(prices.pct_change())
    assert "dropna" not in str(refusal.value)
    assert GARCH().fit(ms.log_returns(prices)).nobs == prices.count() - 1


def test_arrays_of_regressors_stay_with_their_rows():
    y = ms.log_returns(P)[:200][::-1].to_frame("a").assign(b=lambda frame: frame["a"].mask(frame.index == "1999-03-03"))
    X = y["a"].to_numpy() + np.random.default_rng(0).normal(0, 1e-5, 200)
    for table in y, y.reset_index():
        assert_allclose(ms.fit_many(Regression(), table, X=X).params["beta[0]"], 1, atol=1e-3)


def test_years_and_months_are_time_too():
    annual = pd.Series([1.0, 2, 4, 300, 150, 75], pd.MultiIndex.from_product([["A", "B"], [2001, 2002, 2003]]))
    assert_allclose(ms.log_returns(annual.rename_axis(["firm", "year"])), np.log([2, 2, 0.5, 0.5]))
    assert_allclose(
        ms.log_returns(pd.DataFrame({"year": 2020, "month": [3, 2, 1], "p": [4, 2, 1]})), np.log([[2], [2]])
    )


def test_a_monthly_column_is_not_joined_to_a_daily_one():
    returns = ms.log_returns({"daily": P, "monthly": Q.resample("BME").last()})
    with pytest.raises(ms.DataError, match="span different days"):
        Regression().fit(returns["monthly"], returns["daily"])


@pytest.mark.parametrize("tickers", [(1301, 7203), ("NA", "RY")])
def test_tickers_may_look_like_numbers_or_missing_values(read, tickers):
    table = read(pd.concat(dict(zip(tickers, [P[:50], Q[:50]])), names=["ticker", "date"]).to_csv())
    assert ms.log_returns(table).groupby("ticker").size().tolist() == [49, 49]
