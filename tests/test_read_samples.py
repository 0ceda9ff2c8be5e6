"""Real downloads, against figures that pandas and the csv module gave independently."""

from pathlib import Path

import pandas as pd
import pytest

import mlesuite as ms

REFERENCE = Path(__file__).parents[2] / "shared" / "reference"
pytestmark = pytest.mark.skipif(not REFERENCE.exists(), reason="third-party samples are not distributed")

EURUSD = "BBEX3.D.USD.EUR.BB.AC.000"
# file, column, rows, missing, first date, first value, last date, last value, sum
DOWNLOADS = [
    ("yahoo_dax", "Adj Close", 40, 2, "2004-11-24", 4125.299805, "2005-01-18", 4250.709961, 160429.59912),
    ("yfinance_spy", "Close", 40, 0, "2015-07-01", 174.917144775, "2015-08-26", 163.924713135, 6995.0827179),
    ("fred_dgs10", "DGS10", 55, 2, "2017-09-18", 2.23, "2017-12-01", 2.37, 124.04),
    ("french_factors", "Mkt-RF", 36, 0, "2019-01-01", 8.41, "2021-12-01", 3.1, 72.24),
    ("investing_sp500", "Price", 40, 0, "2024-11-04", 5712.69, "2024-12-31", 5881.63, 239098.6),
    ("bundesbank_eurusd", EURUSD, 45, 15, "1999-01-04", 1.1789, "1999-02-12", 1.1244, 34.52),
]  # fmt: skip


@pytest.mark.parametrize("case", DOWNLOADS, ids=lambda case: case[0])
def test_download(case):
    name, column, rows, missing, first_date, first, last_date, last, total = case
    series = ms.read_table(REFERENCE / "files" / f"{name}.csv")[column]
    present = series.dropna()
    assert (len(series), series.isna().sum()) == (rows, missing)
    assert list(present.index[[0, -1]]) == [pd.Timestamp(first_date), pd.Timestamp(last_date)]
    assert [present.iloc[0], present.iloc[-1], present.sum()] == pytest.approx([first, last, total], rel=1e-10)


@pytest.mark.parametrize(
    ("name", "dated"),
    [("dax_surface", False), ("merton_dtd_daily", False), ("merton_dtd_short", False),
     ("hamilton_gnp", True), ("nikkei_returns", True)],
)  # fmt: skip
def test_clean_file_matches_pandas(name, dated):
    path = REFERENCE / "data" / f"{name}.csv"
    expected = pd.read_csv(path, index_col=0 if dated else None).astype(float)
    if dated:
        expected.index = pd.DatetimeIndex([pd.Period(label).start_time for label in expected.index], name="date")
    pd.testing.assert_frame_equal(ms.read_table(path), expected, check_exact=True)
