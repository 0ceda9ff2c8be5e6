"""Vendors' layouts, with made-up figures."""

import numpy as np
import pandas as pd
import pytest

import mlesuite as ms
from tests.test_read_text import expect

DAYS = ["2024-01-15", "2024-01-16", "2024-01-17"]
NAN = np.nan

# In each, the column's values in date order are 10.5, then 11 or a missing one, and 12.
LAYOUTS = {
    "Yahoo": ("Adj Close", "Date,Open,Adj Close\n2024-01-15,1,10.5\n2024-01-16,null,null\n2024-01-17,1,12\n"),
    "yfinance": ("Close", "Price,Close\nTicker,ABC\nDate,\n2024-01-15,10.5\n2024-01-16,11\n2024-01-17,12\n"),
    "FRED": ("DGS10", "observation_date,DGS10\n2024-01-15,10.5\n2024-01-16,.\n2024-01-17,12\n"),
    "French": ("Mkt", "Made up.\r\n\r\n,Mkt\r\n20240115,  10.50\r\n20240116, -99.99\r\n20240117,  12.00\r\n"),
    "Investing.com": (
        "Price",
        '\ufeff"Date","Price","Vol.","Change %"\n"01/17/2024","12.00","1.2M","9.09%"\n'
        '"01/16/2024","11.00","","4.76%"\n"01/15/2024","10.50","900.10K","-0.43%"\n',
    ),
    "Chinese": ("收盘", '"日期","收盘"\n"2024年1月17日","12"\n"2024年1月16日","11"\n"2024年1月15日","10.5"\n'),
    "Bundesbank": (
        "KURS",
        '\ufeff"";KURS;KURS_FLAGS\n"";Referenzkurs / 1 EUR = ... USD;\nDezimalstellen;4;\nEinheit;USD;\n'
        "Stand vom;14.04.2024 16:01:15 Uhr;\n2024-01-15;10,5;\n2024-01-16;.;Kein Wert vorhanden\n2024-01-17;12,0;\n",
    ),
    "B3": ("PREULT", "DATPRE;CODNEG;PREULT\n20240117;AB4;12,00\n20240116;AB4;11,00\n20240115;AB4;10,50\n"),
    "OKX": ("c", "ts,c\n1705449600000,12\n1705363200000,11\n1705276800000,10.5\n"),
    "Binance": (
        "close",
        "open_time,close,close_time,count\n1705276800000000,10.5,1705363199999999,7\n"
        "1705363200000000,11,1705449599999999,8\n1705449600000000,12,1705535999999999,9\n",
    ),
    "Compustat": ("prccd", "gvkey,datadate,prccd\n001000,20240116,11\n001000,20240115,10.5\n001000,20240117,12\n"),
    "Stooq": ("<CLOSE>", "<DATE>,<TIME>,<CLOSE>\n20240117,000000,12\n20240116,000000,11\n20240115,000000,10.5\n"),
    "Interactive Brokers": (
        "c",
        "Date,c\n20240117  00:00:00 US/Eastern,12\n20240116  00:00:00 US/Eastern,11\n"
        "20240115  00:00:00 US/Eastern,10.5\n",
    ),
    "futures": ("Settle", "Settlement Date,Settle\n2024-01-17,12\n2024-01-16,11\n2024-01-15,10.5\n"),
}


@pytest.mark.parametrize("vendor", LAYOUTS)
def test_layout(read, vendor):
    column, content = LAYOUTS[vendor]
    frame = read(content)
    expect(frame[[column]].fillna(11), DAYS, **{column: [10.5, 11, 12]})


@pytest.mark.parametrize("times", [("153500", "093500"), ("153500", "93500"), ("1535", "935"), ("15:35", "9:35")])
def test_a_time_of_day_without_colons(read, times):
    frame = read("<DATE>,<TIME>,x\n20240102,{},2\n20240102,{},1\n".format(*times))
    expect(frame, ["2024-01-02 09:35", "2024-01-02 15:35"], x=[1, 2])


@pytest.mark.parametrize(("first", "last"), [(2027, 2030), (1926, 2024), (1945, 1955), (1998, 2003), (1871, 2024)])
@pytest.mark.parametrize("step", [1, -1])
def test_two_digit_years_make_one_history(read, first, last, step):
    dates = pd.to_datetime([f"{year}-01-15" for year in range(first, last + 1)])
    rows = [f"{date:%m/%d/%y},{i}.5" for i, date in enumerate(dates)][::step]
    expect(read("\n".join(["Date,x", *rows])), list(dates), x=np.arange(len(dates)) + 0.5)


def test_codes_are_missing_only_where_they_cannot_be_data(read):
    expect(read("RET\n-66.0\n0.0119\n-0.0212\n-99.0\n-88.0\n-0.95\n"), RET=[NAN, 0.0119, -0.0212, NAN, NAN, -0.95])
    expect(read("percent\n-66.0\n1.19\n-2.12\n"), percent=[-66, 1.19, -2.12])
    pnl = np.r_[np.random.default_rng(0).uniform(-300, 300, 200).round(2), -999]
    expect(read("pnl\n" + "\n".join(map(str, pnl))), pnl=pnl)


def test_expiries_do_not_date_the_rows(read):
    frame = read("Expiration Date,Strike,IV\n2019-06-21,90,0.25\n2019-06-21,100,0.21\n2019-07-19,100,0.20\n")
    expect(frame, Strike=[90, 100, 100], IV=[0.25, 0.21, 0.2])
    assert frame.attrs["skipped"] == ["column 'Expiration Date': further dates"]


def test_a_nul_in_a_text_cell(read):
    expect(read("Date,x,note\n2024-01-15,1.5,a\0b\n2024-01-16,2.5,c\n"), DAYS[:2], x=[1.5, 2.5])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Date,Settle\n2024-01-02,112'165\n2024-01-03,111'310\n", "line 2.*32nds"),
        ("ABC,100.4\nExpiration Date,Bid,Strike,Bid\n06/21/2019,10.8,90,0.3\n06/21/2019,2.8,100,2.4\n", "named 'Bid'"),
        ("Tag;x\n17. Okt 2024;1,5\n16. Okt 2024;2,5\n", "line 2.*'17. Okt 2024' is not a date"),
        ("date,x\n2024017,1.5\n2024016,2.5\n", "line 2.*runs backwards"),
        ("time,x\n09:31,1.5\n09:30,2.5\n", "line 2.*runs backwards"),
        ("time,x\n2024-01-02 09:30+01:00,1.5\n2024-01-02 09:31,2.5\n", "line 3.*no offset"),
    ],
    ids=range(6),
)
def test_refusals(read, content, message):
    with pytest.raises(ms.DataError, match=message):
        read(content)
