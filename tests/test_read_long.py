"""Long files, of which only the first rows decide the layout."""

import numpy as np
import pandas as pd
import pytest

import mlesuite as ms

ROWS = 40_000


@pytest.fixture(scope="module")
def prices():
    rng = np.random.default_rng(0)
    dates = pd.date_range("2020-01-01", periods=ROWS, freq="h", name="date", unit="us")
    frame = pd.DataFrame(rng.normal(100, 1, (ROWS, 2)).round(4), dates, ["a", "b"])
    return frame.mask(rng.random(frame.shape) < 0.01)


@pytest.mark.parametrize(
    "dialect", [{}, {"sep": ";", "decimal": ",", "na_rep": "."}, {"date_format": "%d/%m/%Y %H:%M"}]
)
def test_plain_rows(tmp_path, prices, dialect):
    path = tmp_path / "long.csv"
    path.write_text("Prices in €\n\n" + prices[::-1].assign(ticker="A").to_csv(**dialect), "cp1252")
    pd.testing.assert_frame_equal(ms.read_table(path), prices, check_exact=True, check_freq=False)


@pytest.mark.parametrize("columns", [["a"], ["a", "b"]])
def test_no_dates(tmp_path, prices, columns):
    expected = prices[columns].reset_index(drop=True)
    expected.to_csv(tmp_path / "long.csv", index=False, na_rep="NA")
    pd.testing.assert_frame_equal(ms.read_table(tmp_path / "long.csv"), expected, check_exact=True)


@pytest.mark.slow
def test_a_column_that_starts_late_an_empty_row_and_a_footer(tmp_path, prices):
    late = prices.assign(b=prices["b"].iloc[-5:])
    for frame, below in [(late, ""), (prices, ",,\n"), (prices, "Source: a vendor\n")]:
        (tmp_path / "long.csv").write_text(frame.to_csv() + below)
        pd.testing.assert_frame_equal(ms.read_table(tmp_path / "long.csv"), frame, check_freq=False)


@pytest.mark.parametrize(
    "row", ["2020-01-01,oops,1,A", ",1,1,A", "2020-02-30,1,1,A", "2020-01-01,1", '2020-01-01,1,1,"A']
)
def test_a_fault_far_down_is_named(tmp_path, prices, row):
    lines = prices.assign(ticker="A").to_csv().splitlines()
    lines[29_999] = row
    (tmp_path / "long.csv").write_text("\n".join(lines))
    with pytest.raises(ms.DataError, match="line 30000"):
        ms.read_table(tmp_path / "long.csv")
