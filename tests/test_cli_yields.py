"""Files of yields on the command line. They are made up, in their publishers' layouts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mlesuite as ms
from mlesuite.models import CIR, Vasicek
from tests import test_cli

run, record = test_cli.run, test_cli.record
pytestmark = pytest.mark.xdist_group("rates")

TREASURY = ["1 Mo", "1.5 Month", "6 Mo", "2 Yr", "10 Yr", "30 Yr"]
FRED = ["DGS1MO", "DGS3MO", "DGS6MO", "DGS2", "DGS10", "DGS30"]
H15 = [f"RIFLGFC{tenor}_N.B" for tenor in ("M01", "M03", "M06", "Y02", "Y10", "Y30")]
TRUTH = {"kappa": 0.3, "theta": 0.04, "sigma": 0.01, "risk_premium": 0.2, "noise": 0.0005}
FIT = "fit vasicek --dt 1/252 --save fit.nc " + " ".join(f"--fixed {name}={value}" for name, value in TRUTH.items())


@pytest.fixture
def percent():
    steps = np.random.default_rng(0).normal(0, 0.03, (60, 6))
    table = pd.DataFrame(
        np.linspace(4, 4.8, 6) + steps.cumsum(axis=0), pd.bdate_range("2025-01-02", periods=60), TREASURY
    )
    table.iloc[:20, 1] = np.nan
    return table.round(2)


def as_treasury(table, name, **options):
    table[::-1].to_csv(name, index_label="Date", date_format="%m/%d/%Y", float_format="%.2f", **options)


def assert_saved(expected):
    assert_allclose(ms.load("fit.nc").data.y, expected, rtol=1e-12)


def test_a_treasury_file_is_converted_and_so_are_later_ones(run, percent):
    as_treasury(percent[:50], "first.csv", na_rep="N/A")
    status, _, err = run(f"{FIT} first.csv")
    assert status == 0
    assert "percent to decimals, and par yields" in err
    later = percent[50:].drop(columns="30 Yr").assign(**{"5 Yr": 4.5})
    as_treasury(later[:1], "day.csv")
    as_treasury(later, "later.csv")
    assert "no column for 5 Yr" in run("update fit.nc day.csv")[2]
    assert record(run("update fit.nc later.csv --json"))["rows_added"] == 9
    assert_saved(ms.zero_yields(pd.concat([percent[:50], later]) / 100)[TREASURY])
    (later / 100).to_csv("decimals.csv")
    assert "looks like decimals" in run("update fit.nc decimals.csv")[2]

    Path("flows.csv").write_text("Date;Amount\n2025-11-15;2,5\n2030-11-15;102,5\n")
    expected = ms.load("fit.nc").cash_flow_risk({"2025-11-15": 2.5, "2030-11-15": 102.5})
    for flows in "flows.csv", "2025-11-15=2.5,2030-11-15=102.5":
        figures = record(run(f"risk fit.nc --cash-flows {flows} --json"))
        assert (figures["value"], figures["risk"][0]["var"]) == pytest.approx(
            (expected.attrs["value"], expected["var"])
        )
    Path("flows.csv").write_text("time,amount\n6M,\n5Y,102.5\n")
    status, _, err = run("risk fit.nc --cash-flows flows.csv")
    assert status == 2
    assert "has no number for its amount" in err


def test_the_treasurys_yearly_files_are_one_history(run, percent):
    as_treasury(percent[:20].drop(columns="1.5 Month"), "a.csv")
    as_treasury(percent[20:], "b.csv")
    assert run(f"{FIT} b.csv a.csv")[0] == 0
    assert_saved(ms.zero_yields(percent / 100))
    as_treasury(percent[:21] + 0.01, "a.csv")
    assert "different yields for 2025-01-30" in run(f"{FIT} b.csv a.csv")[2]


@pytest.mark.slow(compile="auto")
def test_fred_and_the_h15_release(run, percent):
    fred = percent.set_axis(FRED, axis=1)
    fred.to_csv("fred.csv", index_label="observation_date")
    for name, column in fred.items():
        column.to_csv(f"{name}.csv", index_label="DATE", na_rep=".")
    above = [("Series Description", "Market yield"), ("Unit:", "Percent:_Per_Year"), ("Multiplier:", "1")]
    body = percent.set_axis(H15, axis=1).to_csv(index_label="Time Period", na_rep="ND")
    Path("h15.csv").write_text("".join(f'"{name}"' + f',"{cell}"' * 6 + "\n" for name, cell in above) + body)
    for files in "fred.csv", "h15.csv", " ".join(f"{name}.csv" for name in FRED):
        assert run(f"{FIT} {files}")[0] == 0
        assert_saved(ms.zero_yields(fred / 100))
        assert not record(run(f"update fit.nc {files} --json"))["changed"]


@pytest.mark.slow(compile="auto")
def test_other_files_are_converted_only_as_the_user_says(run, percent):
    ms.zero_yields(percent / 100).to_csv("zeros.csv")
    assert "Converted" not in run(f"{FIT} zeros.csv")[2]
    assert_saved(ms.zero_yields(percent / 100))
    percent.set_axis(["1M", "0.125", "6M", "2Y", "10Y", "30Y"], axis=1).to_csv("other.csv")
    status, _, err = run(f"{FIT} other.csv")
    assert (status, "--yields par or --yields zero" in err) == (2, True)
    for kind, expected in ("zero", percent / 100), ("par", ms.zero_yields(percent / 100)):
        assert run(f"{FIT} other.csv --yields {kind}")[0] == 0
        assert_saved(expected)
    assert "not read with this --yields" in run("update fit.nc other.csv --yields zero")[2]
    assert "models of interest rates" in run("fit normal other.csv --column 2Y --yields par")[2]


@pytest.mark.parametrize("is_converted", [True, False])
def test_a_fit_from_python_is_continued_in_its_own_units(run, percent, is_converted):
    expected = ms.zero_yields(percent / 100) if is_converted else percent
    Vasicek(1 / 252).fit(expected[:50], fixed=TRUTH, check_units=False).save("fit.nc")
    as_treasury(percent[50:], "later.csv")
    assert run("update fit.nc later.csv --no-check-units")[0] == 0
    assert_saved(expected)


def test_a_cir_panel_takes_a_bill_at_zero_but_none_below(percent):
    model = CIR(1 / 252)
    percent.iloc[5, 0] = 0
    model.check_units(model.prepare(percent / 100))
    percent.iloc[5, 0] = -0.01
    with pytest.raises(ms.DataError, match="above zero for CIR"):
        model.check_units(model.prepare(percent / 100))
