"""Log returns."""

import numpy as np
import pandas as pd
import pytest

import mlesuite as ms

DATES = pd.date_range("2020-01-01", periods=4)


def test_each_column_has_the_returns_between_its_own_prices():
    prices = pd.DataFrame({"a": [1, 2, 4, 2], "b": [1, np.nan, 3, 9], "c": np.nan}, DATES)[::-1]
    before = prices.copy()
    expected = np.log(pd.DataFrame({"a": [2, 2, 0.5], "b": [np.nan, 3, 3], "c": np.nan}, DATES[1:]))
    pd.testing.assert_frame_equal(ms.log_returns(prices), expected, check_freq=False)
    assert ms.log_returns(prices).attrs["skipped"] == ["column 'c' has no prices"]
    pd.testing.assert_frame_equal(prices, before)


@pytest.mark.parametrize("make", [list, np.array, lambda x: pd.Series(x, name="Close")])
def test_returns_undo_compounding(make):
    returns = np.random.default_rng(0).normal(0, 0.01, 50)
    prices = make(100 * np.exp(np.cumsum([0, *returns])))
    result = ms.log_returns(prices)
    np.testing.assert_allclose(result, returns, atol=1e-14)
    assert result.name == getattr(prices, "name", None)


@pytest.mark.parametrize(
    ("prices", "message"),
    [
        (pd.Series([1, 2, 0, 3], DATES, name="Close"), "'Close' is 0 at 2020-01-03,"),
        (pd.Series([1, 2, 3, 4], DATES[[0, 1, 1, 2]]), "more than one row for 2020-01-02"),
        (pd.DataFrame({"a": [1, 2], "ticker": ["A", "A"]}), "'ticker' holds 'A'"),
        ([1, np.inf], "inf at row 1"),
        ([1, None], "two dates"),
        (1.0, "dimensions"),
    ],
)
def test_refusals(prices, message):
    with pytest.raises(ms.DataError, match=message):
        ms.log_returns(prices)


@pytest.mark.parametrize("rows", [1, 20_000])
@pytest.mark.parametrize(("mark", "decimal"), [("9999", "."), (9999.0, "."), ("9999.0", ","), ("9999,0", ",")])
def test_a_numeric_mark_for_missing_matches_by_value(tmp_path, mark, decimal, rows):
    path = tmp_path / "marked.csv"
    path.write_text("a;b\n" + "1.5;9999.00\n9999;2.5\n".replace(".", decimal) * rows)
    frame = ms.read_table(path, missing=[mark, "closed"])
    np.testing.assert_array_equal(frame, [[1.5, np.nan], [np.nan, 2.5]] * rows)
