"""Workbooks, Parquet files and the size limit."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import mlesuite as ms

DATES = pd.DatetimeIndex(["2020-01-02", "2020-01-03", "2020-01-06"], name="date").as_unit("us")
PRICES = pd.DataFrame({"Close": [1.234, np.nan, 2.345], "Volume": [10.0, 20.0, 1e20]}, DATES)


def test_workbook_with_a_cover_and_a_title(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Closing prices"]}).to_excel(book, sheet_name="Cover", index=False)
        PRICES[::-1].to_excel(book, sheet_name="Data", startrow=3, startcol=1, na_rep="#N/A")
        book.sheets["Data"]["A1"] = "Prices"
    pd.testing.assert_frame_equal(ms.read_table(path), PRICES)


def test_several_sheets_need_a_choice(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        PRICES.to_excel(book, sheet_name="One")
        (2 * PRICES).to_excel(book, sheet_name="Two")
    for sheet in (None, "Three"):
        with pytest.raises(ms.DataError, match=r"sheet= .*'One', 'Two'"):
            ms.read_table(path, sheet=sheet)
    for sheet in ("Two", 1):
        pd.testing.assert_frame_equal(ms.read_table(path, sheet=sheet), 2 * PRICES)


def test_a_formula_error_is_named(tmp_path):
    PRICES.to_excel(tmp_path / "book.xlsx", na_rep="#DIV/0!")
    with pytest.raises(ms.DataError, match=r"line 3, column 'Close': '#DIV/0!'"):
        ms.read_table(tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    "stored",
    [
        PRICES,
        PRICES.rename_axis(None),
        PRICES[::-1].reset_index(),
        PRICES.tz_localize("Asia/Tokyo"),
        PRICES.assign(ticker="A"),
    ],
)
def test_parquet(tmp_path, stored):
    stored.to_parquet(tmp_path / "prices.parquet")
    pd.testing.assert_frame_equal(ms.read_table(tmp_path / "prices.parquet"), PRICES, check_exact=True)


@pytest.mark.parametrize(("suffix", "write"), [("xlsx", "to_excel"), ("parquet", "to_parquet")])
def test_several_tickers_and_a_truncated_file(tmp_path, suffix, write):
    path = tmp_path / f"prices.{suffix}"
    tickers = pd.concat({"A": PRICES, "B": 2 * PRICES}, axis=1).swaplevel(axis=1).sort_index(axis=1)
    getattr(tickers, write)(path)
    pd.testing.assert_frame_equal(ms.read_table(path), tickers)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ms.DataError, match="not a readable"):
        ms.read_table(path)


def test_an_option_is_never_ignored(tmp_path):
    PRICES.to_csv(tmp_path / "prices.csv")
    with pytest.raises(ms.DataError, match="sheet= does not apply"):
        ms.read_table(tmp_path / "prices.csv", sheet=0)


def test_absent_file(tmp_path):
    with pytest.raises(ms.DataError, match=r"absent\.csv.*cannot be opened"):
        ms.read_table(tmp_path / "absent.csv")


def test_size_limits(tmp_path):
    path = tmp_path / "large.csv"
    with path.open("wb") as file:
        file.truncate(10**9 + 1)
    with pytest.raises(ms.DataError, match="1,000,000,001 bytes"):
        ms.read_table(path)
    path.write_text("1.5," * 30_000)
    with pytest.raises(ms.DataError, match="30,000 columns"):
        ms.read_table(path)
    path.write_text("1.5," * 9_999 + "\n" * 20_000)
    with pytest.raises(ms.DataError, match="200,000,000 cells"):
        ms.read_table(path)


def test_reading_does_not_import_pymc():
    code = "import sys, mlesuite as ms; ms.read_table, ms.log_returns; assert 'pymc' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
