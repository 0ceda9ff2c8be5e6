"""Zero yields from par yields."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import QuantLib as ql
from numpy.testing import assert_allclose

import mlesuite as ms
from mlesuite.models.rates.maturities import years

MONTHS = np.array([1, 2, 3, 4, 6, 9, 12, 15, 24, 36, 60, 84, 120, 240, 360])
CURVE = pd.Series({"3 Mo": 0.0431, "1 Yr": 0.0417, "5 Yr": 0.0438, "10 Yr": 0.0457, "30 Yr": 0.0479}, name="today")


def random_curves(rows, seed=0):
    """From below zero to 12%, rising and inverted, with a quarter of the cells missing."""
    rng = np.random.default_rng(seed)
    level, slope = rng.uniform(-0.01, 0.12, (rows, 1)), rng.uniform(-0.02, 0.02, (rows, 1))
    table = level + slope * np.exp(-MONTHS / 30) + rng.normal(0, 0.0005, (rows, len(MONTHS)))
    table[rng.random(table.shape) < 0.25] = np.nan
    return pd.DataFrame(table, pd.bdate_range("2020", periods=rows), [f"{months}M" for months in MONTHS])


def by_quantlib(par, frequency):
    """Bonds that are issued today at 100, under 30/360 and no calendar, so that a month is a twelfth of a year."""
    today, days = ql.Date(15, 1, 2020), ql.Thirty360(ql.Thirty360.BondBasis)
    ql.Settings.instance().evaluationDate = today
    helpers, plain = [], (ql.NullCalendar(), ql.Unadjusted, ql.Unadjusted, ql.DateGeneration.Backward, False)
    for label, coupon in par.items():
        schedule = ql.Schedule(today, today + ql.Period(label), ql.Period(12 // frequency, ql.Months), *plain)
        price = ql.QuoteHandle(ql.SimpleQuote(100.0))
        helpers.append(ql.FixedRateBondHelper(price, 0, 100.0, schedule, [coupon], days, ql.Unadjusted))
    curve = ql.PiecewiseLogLinearDiscount(today, helpers, days)
    return [curve.zeroRate(years(label), ql.Continuous).rate() for label in par.index]


@pytest.mark.parametrize("frequency", [1, 2, 4, 12])
def test_equals_quantlibs_bootstrap_on_the_maturities_of_each_date(frequency):
    par = random_curves(12, seed=frequency)
    par.iloc[0] -= par.iloc[0].max() + 0.001
    zeros = ms.zero_yields(par, frequency)
    assert zeros.isna().equals(par.isna())
    for date, curve in par.iterrows():
        assert_allclose(zeros.loc[date].dropna(), by_quantlib(curve.dropna(), frequency), rtol=0, atol=1e-10)


def test_par_bonds_reprice_to_par():
    par = random_curves(200)
    for (_, coupons), (_, zeros) in zip(par.iterrows(), ms.zero_yields(par).iterrows()):
        tau = MONTHS[coupons.notna()] / 12
        for maturity, coupon in zip(tau, coupons.dropna()):
            times = np.arange(maturity, 1e-9, -0.5)[::-1]
            discounts = np.exp(-np.interp(times, np.r_[0, tau], np.r_[0, tau * zeros.dropna()]))
            assert abs(coupon * np.diff(times, prepend=0) @ discounts + discounts[-1] - 1) < 1e-12


@pytest.mark.parametrize("rate", [0.05, 0.0, -0.005, 0.45])
def test_a_flat_curve_stays_flat(rate):
    assert_allclose(ms.zero_yields(pd.Series(rate, [0.5, 2, 10, 30])), 2 * np.log1p(rate / 2), rtol=0, atol=1e-8)


def test_a_bill_at_zero_is_exactly_zero():
    par = pd.DataFrame({"1 Mo": np.arange(1, 30) / 1e4, "3 Mo": 0.0})
    assert (ms.zero_yields(par)["3 Mo"] == 0).all()


def test_labels_order_and_empty_cells_are_kept():
    par = random_curves(20).iloc[::-1].sample(frac=1, axis=1, random_state=0).assign(**{"50Y": np.nan})
    par.iloc[3] = np.nan
    zeros = ms.zero_yields(par)
    assert zeros.isna().equals(par.isna())
    assert_allclose(
        zeros.loc[random_curves(20).index, random_curves(1).columns][:5], ms.zero_yields(random_curves(20))[:5]
    )
    pd.testing.assert_series_equal(ms.zero_yields(par.iloc[0]), zeros.iloc[0], rtol=1e-12)
    dated = par.rename_axis("Date").reset_index()
    assert ms.zero_yields(dated).set_index("Date").equals(zeros.rename_axis("Date"))
    assert_allclose(ms.zero_yields(pl.from_pandas(dated)).iloc[:, -zeros.shape[1] :], zeros)
    assert ms.zero_yields(par[:0]).shape == (0, par.shape[1])


def test_maturities_in_the_federal_reserves_names():
    sentence = "Market yield on U.S. Treasury securities at 3-month   constant maturity, quoted on investment basis"
    labels = ["DGS1MO", "DGS10", "GS3M", "DFII5", "RIFLGFCM06_N.B", "H15/H15/RIFLGFCY30_N.B", sentence]
    assert_allclose([years(label) for label in labels], [1 / 12, 10, 0.25, 5, 0.5, 30, 0.25])


@pytest.mark.parametrize(
    ("par", "message"),
    [
        (100 * CURVE, "reach 4.79.*percent"),
        (pd.Series({"3M": 0.02, "2Y": 0.11, "10Y": 0.52}), "runs from 0.02 to 0.52.*percent"),
        (pd.Series({"3M": -0.21, "2Y": -0.15, "10Y": 0.01}), "fall to -0.21.*percent"),
        (pd.DataFrame(np.random.default_rng(0).integers(5, 12, (30, 2)) / 100, columns=["1M", "3M"]), "percent"),
        (CURVE.rename({"5 Yr": "close"}), "'close' is no maturity"),
        (CURVE.rename({"5 Yr": "12M"}), "same maturity"),
        (CURVE.rename({"5 Yr": "1 Yr"}), "same maturity"),
        (CURVE.set_axis([3, 6, 12, 24, 36]), "look like months"),
        (CURVE.replace(0.0438, np.inf), "'5 Yr' at row today is inf"),
        (CURVE.astype(object).replace(0.0438, "ND"), "'ND', which is no finite number"),
        (CURVE.replace(0.0479, 0.14), "No positive discount factor prices '30 Yr'"),
        ([0.01, 0.02], "must be a frame"),
    ],
)
def test_bad_input(par, message):
    with pytest.raises(ms.DataError, match=message):
        ms.zero_yields(par)


def test_options():
    assert ms.zero_yields(pd.Series({1: 1.5}), 1, check_units=False).item() == pytest.approx(np.log(2.5))
    with pytest.raises(ValueError, match="`frequency` must be one of"):
        ms.zero_yields(CURVE, 0.5)
