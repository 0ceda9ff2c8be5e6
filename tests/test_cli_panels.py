"""Prices of several securities on the command line."""

import numpy as np
import pandas as pd
import pytest

from tests import test_cli

run, record = test_cli.run, test_cli.record

LISTED = 200


@pytest.fixture
def panel(run):
    """Prices of which `NEW` lists late and `HALT` misses three days, saved as `wide.csv` and `long.csv`."""
    steps = np.random.default_rng(0).normal(0, [0.01, 0.02, 0.03], (300, 3))
    dates = pd.bdate_range("2020-01-01", periods=300, name="Date")
    prices = pd.DataFrame([10, 100, 1000] * np.exp(steps.cumsum(axis=0)), dates, ["OLD", "HALT", "NEW"])
    prices.loc[dates[:LISTED], "NEW"] = prices.loc[dates[50:53], "HALT"] = np.nan
    prices.to_csv("wide.csv")
    long = prices.melt(var_name="Ticker", value_name="Close", ignore_index=False)
    long.sample(frac=1, random_state=0).to_csv("long.csv")
    return prices


def changes(prices):
    return np.diff(np.log(prices.dropna()), axis=0)


def assert_normal(fit, prices):
    returns = changes(prices)
    assert (fit["status"], fit["nobs"]) == ("ok", len(returns))
    assert fit["params"] == pytest.approx({"mu": returns.mean(), "sigma": returns.std()}, abs=1e-7)


@pytest.mark.parametrize("columns", ["", "--column Close"])
def test_each_ticker_of_a_long_table_has_its_own_returns(run, panel, columns):
    result = run(f"fit normal long.csv {columns} --prices --by ticker --json")
    fits = record(result)["fits"]
    assert set(fits) == set(panel)
    for name, fit in fits.items():
        assert_normal(fit, panel[name])
    assert f"left out {LISTED + 3} rows without a price" in result[2]


@pytest.mark.parametrize("columns", ["", "--column Close"])
def test_a_long_table_is_not_one_series(run, panel, columns):
    status, out, err = run(f"fit normal long.csv {columns} --prices")
    assert (status, out) == (2, "")
    assert "--by" in err


@pytest.mark.parametrize("name", ["OLD", "HALT", "NEW"])
def test_a_column_of_a_wide_panel_loses_nothing_to_the_others(run, panel, name):
    assert_normal(record(run(f"fit normal wide.csv --column {name} --prices --json")), panel[name])


@pytest.mark.parametrize("name", ["OLD", "NEW"])
def test_groups_of_a_wide_panel_lose_nothing_to_a_late_listing(run, panel, name):
    eras = np.where(np.arange(len(panel)) < LISTED + 40, "early", "late")
    panel.assign(era=eras).to_csv("eras.csv")
    fits = record(run(f"fit normal eras.csv --column {name} --prices --text era --by era --json"))["fits"]
    assert set(fits) == {"early", "late"}
    for era, fit in fits.items():
        assert_normal(fit, panel.loc[eras == era, name])


def test_columns_fitted_together_share_their_dates_and_the_rest_is_counted(run, panel):
    result = run("fit regression wide.csv --column NEW --x OLD --prices --json")
    x, y = changes(panel[["OLD", "NEW"]]).T
    assert record(result)["nobs"] == len(y)
    assert record(result)["params"]["beta[OLD]"] == pytest.approx(np.polyfit(x, y, 1)[0], abs=1e-6)
    assert f"left out {LISTED} rows" in result[2]
    assert f"'NEW' lacks {LISTED}" in result[2]


def test_joined_prices_are_refused_as_regressors_of_returns(run):
    prices = pd.read_csv("prices.csv", index_col=0)
    prices["nasdaq"].rename("Adj Close").to_csv("nq.csv")
    prices["sp500"].rename("Adj Close").to_csv("sp.csv")
    line = "fit regression nq.csv --prices --join sp.csv --json", "--column", "Adj Close", "--x", "Adj Close"
    status, out, err = run(*line)
    assert (status, out) == (2, "")
    assert "'Adj Close' of --x looks like prices" in err
    assert "--join a file of returns" in err

    np.log(prices["sp500"]).diff().rename("Adj Close").to_csv("sp.csv")
    beta = np.polyfit(changes(prices["sp500"]), changes(prices["nasdaq"]), 1)[0]
    assert record(run(*line))["params"]["beta[Adj Close]"] == pytest.approx(beta)
