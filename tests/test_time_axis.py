"""Dates in every type and spelling, their order, their zones, and how two inputs meet."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import mlesuite as ms
from mlesuite.models import GARCH, GJR, LocalLevel, Merton, MultivariateT, Normal, Regression, Vasicek
from tests import datasets

SP, NQ = (100 * ms.log_returns(datasets.index_prices(name)) for name in ("sp500", "nasdaq"))
BETA = np.polyfit(SP, NQ, 1)[0]

WRITTEN = "%Y%m%d", "%b %d, %Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%Y年%m月%d日", "%Y-%m-%dT%H:%M:%S+09:00"
SPELLINGS = {
    "arrow timestamp": lambda dates: dates.astype("timestamp[us][pyarrow]"),
    "arrow date": lambda dates: pd.Index(dates.date, dtype="date32[pyarrow]"),
    "date objects": lambda dates: pd.Index(dates.date),
    "periods": lambda dates: dates.to_period("D"),
    "categories": lambda dates: pd.CategoricalIndex(dates.strftime("%Y-%m-%d")),
    "integers": lambda dates: dates.strftime("%Y%m%d").astype(int),
    "floats": lambda dates: dates.strftime("%Y%m%d").astype(float).rename("date"),
    "milliseconds": lambda dates: pd.Index(dates.as_unit("ms").asi8, name="ts"),
    "serial numbers": lambda dates: pd.Index((dates - pd.Timestamp("1899-12-30")).days, name="Date"),
} | {spelling: lambda dates, spelling=spelling: dates.strftime(spelling) for spelling in WRITTEN}


def beta(y, X, **options):
    return Regression().fit(y, X, **options).params.iloc[1]


@pytest.mark.parametrize("spelling", [*SPELLINGS, "one symbol", "year, month and day"])
@pytest.mark.filterwarnings("ignore:.* is boundary")
def test_newest_first_is_put_in_order(spelling):
    if spelling == "one symbol":
        y = pd.concat({"SPX": SP}, names=["symbol", "date"])
    elif spelling == "year, month and day":
        parts = {name: getattr(SP.index, name) for name in ("year", "month", "day")}
        y = SP.set_axis(pd.MultiIndex.from_frame(pd.DataFrame(parts)))
    else:
        y = SP.set_axis(SPELLINGS[spelling](SP.index.rename(None)))
    assert GJR().fit(y[::-1], method="newton").params["gamma[1]"] == pytest.approx(0.1799, abs=5e-5)


@pytest.mark.parametrize("seed", [*range(12), *(pytest.param(s, marks=pytest.mark.slow) for s in range(12, 40))])
@pytest.mark.filterwarnings("ignore:.* is boundary")
def test_a_fit_is_unchanged_by_order_spelling_zone_and_table_library(seed):
    rng = np.random.default_rng(seed)
    rows = slice(start := rng.integers(4000), start + 600)
    rates = 0.05 + SP[rows].cumsum() / 2000
    rates = rates.drop(rates.index[100:140])
    model, inputs = [
        (GARCH(), [NQ[rows], SP[rows]]),
        (Vasicek(1 / 252), [rates]),
        (MultivariateT(), [pd.DataFrame({"a": SP[rows], "b": NQ[rows]})]),
        (Merton(1 / 252), [pd.DataFrame({"equity": 1000 * rates, "debt": 100.0, "rate": 0.02})]),
    ][seed % 4]
    in_zones = rng.random() < 0.4

    def disguised(data):
        data = pd.DataFrame(data).sample(frac=1, random_state=rng)
        if in_zones:
            zone = rng.choice(["UTC", "Asia/Tokyo", "America/New_York", "Europe/Berlin"])
            dates = data.index.tz_localize("Europe/Berlin").tz_convert(zone)
        else:
            dates = SPELLINGS[rng.choice([name for name in SPELLINGS if name != "periods"])](data.index)
        column = data.set_axis(dates.rename(dates.name or "date")).reset_index()
        table = pa.Table.from_pandas(column, preserve_index=False)
        return [data.set_axis(dates), column, table, pl.from_arrow(table), pl.from_arrow(table).lazy()][rng.integers(5)]

    found, expected = (model.fit(*data, method="newton") for data in (map(disguised, inputs), inputs))
    assert_allclose(found.params, expected.params, rtol=1e-9)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (["15. Okt 2008", "14. Okt 2008", "13. Okt 2008"], "'15. Okt 2008' is not a date"),
        (["02/01/2020", "03/01/2020", "06/01/2020"], "day or the month first"),
        ([20080228, 20080229, 20080230], "'20080230' is not a date"),
        (["2020-01-02", None, "2020-01-06"], "Row 1 of `y` has no date"),
    ],
)
def test_time_that_cannot_be_read_is_refused(index, message):
    with pytest.raises(ms.DataError, match=message):
        Normal().fit(pd.Series([1.0, 2, 4], index))


@pytest.mark.parametrize("index", [["b", "c", "a"], [1900, 1800, 1700], [0.5, 0.1, 0.3], [734512, 934511, 134007]])
def test_other_labels_keep_their_order(index):
    assert Normal().fit(pd.Series([1.0, 2, 4], index)).data.index.tolist() == index


def test_numbers_that_are_named_as_time_give_the_order():
    nile = pd.Series(np.random.default_rng(0).normal(size=50).cumsum(), pd.Index(range(1871, 1921), name="year"))
    assert LocalLevel().prepare(nile[::-1]).y.tolist() == nile.tolist()


def test_a_year_and_a_trend_stay_regressors():
    X = pd.DataFrame({"year": range(1950, 2000), "time": np.arange(50.0) ** 2, "people": 10**9 + np.arange(50) ** 3})
    assert Regression().fit(SP[:50].to_numpy(), X).data.columns["X"] == ("year", "time", "people")


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Tokyo", "Australia/Sydney"])
@pytest.mark.parametrize("other", [SP, SP.tz_localize("America/New_York")], ids=["dates", "midnights"])
def test_midnights_that_were_converted_to_another_zone_are_refused(zone, other):
    assert beta(NQ.tz_localize(zone), other) == pytest.approx(BETA)
    with pytest.raises(ms.DataError, match="converted from another zone"):
        beta(NQ.tz_localize(zone).tz_convert("UTC"), other)


@pytest.mark.parametrize("freq", ["D", "MS"])
def test_they_are_refused_where_no_weekend_gives_them_away(freq):
    dates = pd.date_range("2001-01-01", periods=200, freq=freq)
    with pytest.raises(ms.DataError, match="converted from another zone"):
        beta(NQ[:200].set_axis(dates.tz_localize("Asia/Tokyo").tz_convert("UTC")), SP[:200].set_axis(dates))


@pytest.mark.parametrize("zone", ["America/New_York", "UTC", None])
def test_closing_times_meet_dates(zone):
    closes = (NQ.index + pd.Timedelta(hours=16)).tz_localize("America/New_York").tz_convert(zone)
    assert beta(NQ.set_axis(closes), SP) == pytest.approx(BETA)


@pytest.mark.parametrize("freq", ["B", "D", "h", "MS"])
def test_the_same_instants_meet_in_any_zones(freq):
    instants = pd.date_range("1990-01-01", periods=300, freq=freq, tz="Asia/Tokyo")
    y, X = NQ[:300].set_axis(instants), SP[:300].set_axis(instants.tz_convert("UTC"))
    assert beta(y[1:], X[:-1]) == pytest.approx(np.polyfit(X[1:-1], y[1:-1], 1)[0])


def test_hourly_files_with_different_offsets_meet_on_instants(tmp_path):
    hours = pd.date_range("2021-03-01", periods=1000, freq="h", tz="UTC")
    for name, series, zone in ("y", NQ, "Asia/Tokyo"), ("X", SP, "America/New_York"):
        series[:1000].set_axis(hours.tz_convert(zone)).to_csv(tmp_path / name)
    y, X = (ms.read_table(tmp_path / name) for name in "yX")
    assert y.index[0].hour == 9
    assert beta(y, X) == pytest.approx(np.polyfit(SP[:1000], NQ[:1000], 1)[0])
    with pytest.raises(ms.DataError, match="`y` have a zone and those of `X` have none"):
        beta(y, X.tz_localize(None))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, pa.RecordBatch.from_pandas])
def test_other_tables_keep_their_names_and_dates(convert):
    frame = datasets.french_factors()[["Mkt-RF", "SMB", "HML"]].rename_axis("date").reset_index()
    expected = Regression().fit(frame["HML"], frame[["Mkt-RF", "SMB"]])
    for y in frame["HML"], convert(frame[["HML"]])["HML"], convert(frame[["date", "HML"]][::-1].reset_index(drop=True)):
        fit = Regression().fit(y, convert(frame.drop(columns="HML")))
        pd.testing.assert_series_equal(fit.params, expected.params)
        assert fit.data.index[0] == frame["date"][0]
    swapped = pd.DataFrame({"SMB": [0.0], "Mkt-RF": [10.0]})
    assert fit.predict(convert(swapped)).item() == pytest.approx(fit.params.iloc[0] + 10 * fit.params.iloc[1])
    assert list(ms.fit_many(Normal(), convert(frame)).params.index) == ["Mkt-RF", "SMB", "HML"]


def test_dates_survive_saving(tmp_path):
    rate = (0.05 + SP[:400].cumsum() / 2000).iloc[np.r_[:100, 150:400]].tz_localize("Asia/Tokyo")
    fit = Vasicek(1 / 252).fit(rate)
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_series_equal(ms.load(tmp_path / "fit.nc").residuals, fit.residuals)


@pytest.mark.parametrize("spelling", ["%m%d%Y", "%d%m%Y", "%y%m%d"])
def test_numbers_that_may_be_dates_keep_their_order_unless_it_is_backwards(spelling):
    y = SP.set_axis(SP.index.strftime(spelling).astype(int).rename("date"))
    assert Normal().prepare(y).y.tolist() == SP.tolist()
    for backwards in y[::-1], y[::-1].reset_index():
        with pytest.raises(ms.DataError, match="runs backwards"):
            Normal().fit(backwards)


def test_day_counts_from_another_origin_are_refused():
    with pytest.raises(ms.DataError, match="as a spreadsheet does"):
        Normal().fit(SP.set_axis((SP.index - pd.Timestamp("1960")).days.rename("date")))


@pytest.mark.parametrize(
    ("ours", "theirs"), [("BMS", "ME"), ("QE-JAN", "QE"), ("YE-JUN", "YE"), ("2QE", "QE"), ("2W-FRI", "W-FRI")]
)
def test_returns_over_other_periods_are_refused(ours, theirs):
    y, X = (ms.log_returns(datasets.index_prices().resample(rule).last()) for rule in (ours, theirs))
    with pytest.raises(ms.DataError, match=r"end at different times|span different days"):
        beta(y, X)
