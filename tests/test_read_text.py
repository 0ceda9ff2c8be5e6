"""Text files: each spelling gives the right values, and each doubt names its line and its remedy."""

import numpy as np
import pandas as pd
import pytest

import mlesuite as ms

NAN = float("nan")


def expect(frame, dates=None, **columns):
    index = pd.DatetimeIndex(dates, name="date").as_unit("us") if dates else None
    pd.testing.assert_frame_equal(frame, pd.DataFrame(columns, index, dtype=float), check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_any_mix_of_habits_gives_the_same_table(read, seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    dates = pd.bdate_range("2019-12-20", periods=rng.integers(15, 60))
    values = np.round(rng.normal(0, [3, 3000], (len(dates), 2)), 2)
    values[rng.random(values.shape) < 0.1] = NAN
    separator, decimal = pick(",", ";", "\t", "|"), pick(".", ",")
    marks = str.maketrans({".": decimal, ",": pick("", "," if decimal == "." else ".", "'", "\xa0")})
    spelling = pick("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%b %d, %Y", "%d-%b-%y", "%Y%m%d")
    mark = pick("", "NA", "#N/A", "null", ".", "-")
    rows = [
        [f"{date:{spelling}}", *(mark if np.isnan(x) else f"{x:,.2f}".translate(marks) for x in row)]
        for date, row in zip(dates, values)
    ]
    rows = [[pick("Date", "DATE", ""), "Clôture", "b"], *rows[:: pick(1, -1)]]
    quote_all, end = pick(False, True), pick("", separator)
    lines = [
        separator.join(f'"{cell}"' if quote_all or separator in cell else cell for cell in row) + end for row in rows
    ]
    lines.insert(rng.integers(1, len(lines)), pick("", "  ", 2 * separator))
    above = pick([], ["Prices, daily; in €", ""], [f"Exported{separator}2024-06-07", f"Rows{separator}40"])
    below = pick([], ["", "Source: a vendor, as of today"], ["", ""])
    content = pick("\n", "\r\n", "\r").join(above + lines + below)
    frame = read(content.encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252")))
    expect(frame, list(dates), Clôture=values[:, 0], b=values[:, 1])


@pytest.mark.parametrize(
    "content",
    [
        "Price,Close,High\nTicker,SPY,SPY\nDate,,\n2020-01-02,1.5,2\n2020-01-03,2.5,3\n",
        "Ticker,SPY,SPY\nPrice,Close,High\nDate,,\n2020-01-02,1.5,2\n2020-01-03,2.5,3\n",
        "Date,Close,High\n,USD,USD\n2020-01-02,1.5,2\n2020-01-03,2.5,3\n",
        "Values,,\nDate , Close , High\n2020-01-02, 1.5, 2\n2020-01-03, 2.5, 3\n",
        "sep=;\nDatum;Close;High\n2020-01-02;1,5;2\n2020-01-03;2,5;3\n",
        "Date,Close,High\n,-,-\n2020-01-02,1.5 USD,2\n2020-01-03,2.5 USD,3\n",
        ";Close;High\n\nDecimals;1;0\nUnit;USD;USD\n2020-01-02;1,5;2\n2020-01-03;2,5;3\n",
        "Close,High,\n1.5,2,20200102\n2.5,3,20200103\n\nAnnual\nCLOSE,HIGH,\n4,5,2020\n",
        "Year,Month,Day,Close,High\n2020,1,2,1.5,2\n2020,1,3,2.5,3\n",
        "Close,High,Date\n1.5,2,2020-01-02\n2.5,3,2020-01-03\n",
        ",Date,Close,High\n0,2020-01-02,1.5,2\n1,2020-01-03,2.5,3\n",
        "Date,Ticker,Close,High,Note\n2020-01-02,A,1.5,2\n2020-01-03,A,2.5,3,split\n",
        "Date,Close,High\n2020-01-02,1.5,2\nDate,Close,High\n2020-01-03,2.5,3\nTotal,4,5\n",
        "Date        Close High\n2020-01-02    1.5    2\n2020-01-03    2.5    3\n",
        "```csv\nDate,Close,High\n2020-01-02,1.5,2\n# checked\n2020-01-03,2.5,3\n```\n",
        'Date,Close,High,Note\n2020-01-02,1.5,2,"two\nlines"\n2020-01-03,2.5,3,\n',
        'Date, Close, High, Note\n2020-01-02, "1.5", 2, "a, b"\n2020-01-03, "2.5", 3, ""\n',
    ],
)
def test_layouts(read, content):
    expect(read(content), ["2020-01-02", "2020-01-03"], Close=[1.5, 2.5], High=[2, 3])


def test_several_tickers(read):
    frame = read("Price,Close,Close,Open,Open\nTicker,A,B,A,B\nDate,,,,\n2020-01-02,1,2,3,4\n2020-01-03,5,,7,8\n")
    expect(frame["Close"], ["2020-01-02", "2020-01-03"], A=[1, 5], B=[2, NAN])


def test_factor_file_gives_its_first_table_and_says_so(read):
    frame = read(
        "Made from the 202112 database.\n\n,Mkt,RF\n201901, 8.5, -99.99\n201902, -3.25, 0.2\n\n"
        " Annual Factors\n,Mkt,RF\n  2019, 28.0, 2.1\n\nCopyright 2021\n"
    )
    expect(frame, ["2019-01-01", "2019-02-01"], Mkt=[8.5, -3.25], RF=[NAN, 0.2])
    assert frame.attrs["skipped"] == [
        "line 1: Made from the 202112 database.",
        "lines 7 to 9: Annual Factors",
        "line 11: Copyright 2021",
        "column 'RF': -99.99 read as missing",
    ]


def test_a_missing_code_is_data_where_the_column_goes_that_low(read):
    expect(read("pnl\n-250.5\n-99.99\n310\n"), pnl=[-250.5, -99.99, 310])


@pytest.mark.parametrize("header", ["Date;0,25;1;5", ";0,25;1;5", "Zero yields;;;\nDate;0,25;1;5", "Date;3M;1Y;5Y"])
def test_yield_panel(read, header):
    frame = read(f"{header}\n2020-01-02;1,5;1,6;1,7\n2020-01-03;1,4;;1,8\n")
    names = ["3M", "1Y", "5Y"] if "3M" in header else ["0.25", "1", "5"]
    expect(frame, ["2020-01-02", "2020-01-03"], **dict(zip(names, [[1.5, 1.4], [1.6, NAN], [1.7, 1.8]])))


def test_quotes_of_one_date_keep_their_order(read):
    strikes = np.random.default_rng(0).permutation(100)
    rows = "".join(f"2020-06-19,{k},2020-01-0{3 - row % 2},3M\n" for row, k in enumerate(strikes))
    dates = 50 * ["2020-01-02"] + 50 * ["2020-01-03"]
    frame = read("expiry,strike,date,maturity\n" + rows)
    expect(frame, dates, strike=[*strikes[1::2], *strikes[::2]], maturity=100 * [0.25])


def test_a_repeated_header_loses_no_quotes(read):
    page = "date,strike\n20200102,90\n20200102,100\n"
    expect(read(2 * page), 4 * ["2020-01-02"], strike=[90, 100, 90, 100])


def test_commas_within_numbers_are_no_separator(read):
    expect(read("Date;x\n2020-01-02;1 234,5\n"), ["2020-01-02"], x=[1234.5])


def test_text_is_kept_on_request(read):
    frame = read("date,ticker,<script>,a/b\n2020-01-02,A,1,2\n2020-01-02,B,3,4\n", text="ticker")
    assert frame.to_dict("list") == {"ticker": ["A", "B"], "<script>": [1, 3], "a/b": [2, 4]}


@pytest.mark.parametrize(
    ("content", "name", "values"),
    [
        ("0.5\n-1.5\n", "column 1", [0.5, -1.5]),
        ("NA\n0.5\n\n-1.5\n", "column 1", [NAN, 0.5, -1.5]),
        ('Adj Close\n0.5\n""\n-1.5\n', "Adj Close", [0.5, NAN, -1.5]),
        ("Daily returns\n\nr\n0,5\n-1,5\n", "r", [0.5, -1.5]),
        ("time\n0\n0.1\n", "time", [0, 0.1]),
        (",0\n0,0.5\n1,-1.5\n", "0", [0.5, -1.5]),
        ("Name,Vol.\nA,1.5M\nB,20K\nC,7\n", "Vol.", [1.5e6, 2e4, 7]),
        ("x\n1.1%\n-0.43 %\n0\n", "x", [0.011, -0.0043, 0]),
        ('x\n"$1,234.50"\n($2.25)\n\N{MINUS SIGN}3\n4-\n1E-3\n', "x", [1234.5, -2.25, -3, -4, 0.001]),
        ('x\n"1,23,456.5"\n"1,234"\n', "x", [123456.5, 1234]),
    ],
)
def test_one_column(read, content, name, values):
    expect(read(content), **{name: values})


@pytest.mark.parametrize(
    ("first", "second", "dates"),
    [
        ("1951Q2", "1951-q3", ["1951-04-01", "1951-07-01"]),
        ("Q4 1951", "Q1 1952", ["1951-10-01", "1952-01-01"]),
        ("1990M01", "1990M12", ["1990-01-01", "1990-12-01"]),
        ("Jan 2020", "2020-02", ["2020-01-01", "2020-02-01"]),
        ("1999", "2000", ["1999-01-01", "2000-01-01"]),
        ("43832", "43833.5", ["2020-01-02", "2020-01-03 12:00"]),
        ("1577923200", "1578009600", ["2020-01-02", "2020-01-03"]),
        ("1/2/62", "1/15/62", ["1962-01-02", "1962-01-15"]),
        ("Monday, January 6th, 2020", "7 SEPT 2020", ["2020-01-06", "2020-09-07"]),
        ("2020-01-02", "13.01.2020", ["2020-01-02", "2020-01-13"]),
        ("1/13/2020 9:30 AM", "1/13/2020 4:00 PM", ["2020-01-13 09:30", "2020-01-13 16:00"]),
        ("2020-03-06 00:00:00-05:00", "2020-03-09 00:00:00-04:00", ["2020-03-06", "2020-03-09"]),
        ("2020-01-02T09:30:00.5Z", "2020-01-02T09:31:00Z", ["2020-01-02 09:30:00.5Z", "2020-01-02 09:31Z"]),
        ("2020-11-01 01:30-04:00", "2020-11-01 01:10-05:00", ["2020-11-01 05:30Z", "2020-11-01 06:10Z"]),
    ],
)
def test_dates(read, first, second, dates):
    expect(read(f"Date;x\n{first};1\n{second};2\n"), dates, x=[1, 2])


def test_time_in_its_own_column(read):
    frame = read("Date,Time,x\n20200102,09:31,1\n20200102,09:30,2\n")
    expect(frame, ["2020-01-02 09:30", "2020-01-02 09:31"], x=[2, 1])


@pytest.mark.parametrize(
    ("content", "doubt", "option", "first_row"),
    [
        ("d,x\n02/01/2020,1\n03/01/2020,2\n", "line 2.*02/01/2020", {"dayfirst": True}, ("2020-01-02", 1)),
        ("d,x\n02/01/2020,1\n03/01/2020,2\n", "line 2.*02/01/2020", {"dayfirst": False}, ("2020-02-01", 1)),
        ("d,x\n20-01-14,1\n20-01-15,2\n", "line 2.*20-01-14", {"date_format": "%y-%m-%d"}, ("2020-01-14", 1)),
        ("Date,x\n2020_01_02,1\n2020_01_03,2\n", "line 2", {"date_format": "%Y_%m_%d"}, ("2020-01-02", 1)),
        ("d;x\n2020-01-02;1.234\n", "line 2.*1.234", {"decimal": ","}, ("2020-01-02", 1234)),
        ('d,x\n2020-01-02,"1,234"\n', "line 2.*1,234", {"decimal": ","}, ("2020-01-02", 1.234)),
        ("0,5\n1,5\n", "line 1.*0,5", {"decimal": ","}, (0, 0.5)),
        ("0.25,1,5\n0.031,0.032,0.033\n", "line 1.*0.25", {"header": 1}, (0, 0.031)),
        ("0\n0.31\n0.32\n", "line 1", {"header": 0}, (0, 0)),
        ("Returns\nr\n0.5\n", "line 2.*'r'", {"header": 2}, (0, 0.5)),
        ("x\n1.5\ngap\n2.5\ngap\n", "line 3.*gap", {"missing": ["gap"]}, (0, 1.5)),
    ],
)
def test_an_option_settles_each_doubt(read, content, doubt, option, first_row):
    with pytest.raises(ms.DataError, match=f"{doubt}.*{next(iter(option))}="):
        read(content)
    frame = read(content, **option)
    label, value = first_row
    assert (frame.index[0], frame.iloc[0, 0]) == (pd.Timestamp(label) if label else 0, value)


@pytest.mark.parametrize("line", [2, 5, 9])
@pytest.mark.parametrize(
    "row",
    [
        "2020-01-20,oops,2.5",
        "2020-01-20,oops,",
        "2020-01-20,1.5",
        "2020-01-20,1,234.5,2.5",
        '2020-01-20,"1,5",2.5',
        "2020-01-20,1.5%,2.5",
        "2020-02-30,1.5,2.5",
        "2020,1.5,2.5",
        "soon,1.5,2.5",
        "2020-01-2x,NA,NA",
        ",1.5,2.5",
    ],
)
def test_a_damaged_row_is_named_wherever_it_is(read, row, line):
    lines = ["Date,a,b", *(f"2020-01-1{day},{day}.5,2.5" for day in range(7))]
    lines.insert(line - 1, row)
    with pytest.raises(ms.DataError, match=f"line {line}"):
        read("\n".join(lines))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("Date,Close\n", "no rows"),
        (b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\xcb\x48", "unpack"),
        ("<html><body>Too many requests</body></html>", "no rows"),
        ("x\n1.5\n2.5\noops\n", "line 4.*oops"),
        ("a,b\noops,1.5\n1.1,2.5\n2.1,3.5\n", "line 2.*oops"),
        ("Date,x,x\n2020-01-02,1,2\n", "two columns are named 'x'"),
        ('Date,x,note\n2020-01-02,1,"open\n2020-01-03,2,\n', "line 2.*quotation"),
        ("Date,x\n2020-01-02,1\n2020-01-03,2\n\nFebruary\nDate,x\n2020-02-03,3\n", "line 5"),
        ("Date,x\n13/01/2020,1\n14/01/2020,1\n01/15/2020,2\n", "line 4.*01/15/2020"),
        ("AAA\nDate,x\n2020-01-02,1\n\nBBB\nDate,x\n2020-01-02,3\n", "line 5"),
        (",x\n43832,1.5\n43833,2.5\n", "line 2.*spreadsheet's date"),
        ("a,b\n" + "1.5,2.5\n" * 500 + "1,2,3\n" + "1.5,2.5\n" * 500, "line 502"),
    ],
    ids=range(13),
)
def test_refusals(read, content, message):
    with pytest.raises(ms.DataError, match=message):
        read(content)


def test_other_code_pages_are_named(read):
    expect(read("Цена\n1.5\n".encode("cp1251"), encoding="cp1251"), Цена=[1.5])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_damage_never_crashes(read, seed):
    rng = np.random.default_rng(seed)
    content = bytearray(b'Title\n\nDate,a,b\n13/01/2020 9:30,"1,234.5",2%\n14/01/2020 9:30,-3,NA\n\nEnd\n')
    for position in rng.integers(len(content), size=3):
        content[position] = rng.choice(list(b'\n",;.-/: 09e\xe9'))
    try:
        frame = read(bytes(content))
    except ms.DataError:
        return
    assert (frame.dtypes == np.float64).all()
    assert frame.index.is_monotonic_increasing


def test_series_with_dates_of_their_own_are_refused(tmp_path):
    path = tmp_path / "side_by_side.csv"
    path.write_text("Date,A,Date,B\n2020-01-02,10,2020-01-03,5\n2020-01-03,11,2020-01-06,6\n")
    with pytest.raises(ms.DataError, match="its own dates"):
        ms.read_table(path)
    path.write_text("Date,A,Date,B\n2020-01-02,10,2020-01-02,5\n2020-01-03,11,2020-01-03,6\n")
    assert ms.read_table(path).loc["2020-01-03"].to_dict() == {"A": 11, "B": 6}


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(("clock", "time"), [("", ""), (" 12:00AM", ""), ("  4:00PM", " 16:00")])
def test_days_padded_with_a_space(read, separator, clock, time):
    content = f"Date,x\nJan  4 2016{clock},1.5\nJan  5 2016{clock},2.5\nJan 11 2016{clock},3.5\n"
    expect(read(content.replace(",", separator)), [f"2016-01-{day:02}{time}" for day in (4, 5, 11)], x=[1.5, 2.5, 3.5])


@pytest.mark.parametrize("content", [",x\n2020/01/03,4\n2020/01/02,5\n", "x,y\n4.5,20\n5.5,22\n"])
def test_full_width_digits_are_refused_and_not_skipped(read, content):
    with pytest.raises(ms.DataError, match="line 2"):
        read(content.translate({ord(str(digit)): ord("\N{FULLWIDTH DIGIT ZERO}") + digit for digit in range(4)}))


@pytest.mark.parametrize("row", ['{};1.5;"a, b\nc, d"\n', "{};1.5;a\n\n"])
def test_rows_that_take_two_lines_each(read, row):
    dates = [f"{date:%Y-%m-%d}" for date in pd.bdate_range("2020-01-01", periods=40)]
    expect(read("\nDate;x;note\n\n" + "".join(map(row.format, dates))), dates, x=[1.5] * 40)
