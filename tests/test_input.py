"""The input rules that all models share."""

import numpy as np
import pandas as pd
import pytest
from numba.core import event
from numpy.testing import assert_allclose

import mlesuite as ms
from mlesuite.models import GARCH, Exponential, Normal, Regression, StudentT
from tests import datasets

SP500 = datasets.index_returns()[:600]


def spoiled(value, row=100):
    y = SP500.astype(object) if isinstance(value, str) else SP500.copy()
    y.iloc[row] = value
    return y


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (spoiled(np.inf), "'Adj Close' is infinite at 1999-05-28"),
        (spoiled(np.nan), "'Adj Close' has no value at 1999-05-28"),
        (spoiled("n/a"), "'Adj Close' holds 'n/a' at 1999-05-28"),
        (pd.concat([SP500, SP500[5:6]]), "more than one row for 1999-01-12"),
        (SP500[:3], "Too few rows"),
        (0 * SP500 + 0.1, "is constant"),
        (100 + SP500.cumsum(), "looks like prices.*log_returns"),
        (pd.DataFrame({"a": SP500, "b": SP500}), r"several columns \(a, b\)"),
        (SP500 * np.nan, "has no values"),
        ([], "at least one row"),
        ("returns.csv", "must be a pandas object"),
        (None, "must be a pandas object"),
        ([[1, 2], [3]], "differ in length"),
        (SP500 + 1j, "not a number"),
        (SP500.index.to_series(), "not a number"),
    ],
)
def test_bad_data_is_refused_before_anything_compiles(data, message):
    with event.install_recorder("numba:compile") as compiles, pytest.raises(ms.DataError, match=message):
        GARCH(3, 3).fit(data)
    assert not compiles.buffer


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"gamma": 0}}, r"no parameter 'gamma'.*alpha\[1\]"),
        ({"fixed": {"omega": -1}}, "`omega` must be at least 0, not -1"),
        ({"fixed": {"alpha[1]": 0.6, "beta[1]": 0.6}}, r"`beta\[1\]` must lie between 0 and 0.4"),
        ({"fixed": {"mu": "zero"}}, "`mu` needs"),
        ({"start": {"beta[1]": 1.5}}, r"`beta\[1\]` must be at most 1,.*stationary=False"),
        ({"fixed": {"mu": 0}, "start": {"mu": 1}}, "`mu` is fixed"),
        ({"method": "bfgs"}, "`method` must be one of"),
        ({"method": "em"}, "no EM step"),
        ({"starts": 0}, "`starts` must be"),
        ({"hold_back": 599}, "Too few rows"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        GARCH().fit(SP500, **options)


def test_no_argument_is_ignored():
    for call in lambda: Normal().fit(SP500, SP500), lambda: Normal().fit(SP500, fix={"mu": 0}):
        with pytest.raises(TypeError):
            call()


def test_values_outside_the_support_are_named():
    with pytest.raises(ms.DataError, match="must be zero or more, but is not at 1999-01-07"):
        Exponential().fit(SP500)


def test_a_fixed_value_makes_the_others_give_way():
    fit = GARCH().fit(datasets.dem_gbp(), fixed={"beta[1]": 0.96})
    assert fit.params["beta[1]"] == 0.96
    assert 0 < fit.params["alpha[1]"] < 0.04


def test_everything_may_be_fixed():
    params = {"mu": 0.0, "sigma": 1.0, "nu": 4.1}
    fit = StudentT().fit(SP500, fixed=params)
    assert (fit.params.to_dict(), fit.k) == (params, 0)
    assert fit.loglik == StudentT().loglik(params, SP500)
    assert "fixed" in str(fit)


@pytest.mark.parametrize(
    "form",
    [
        lambda y: y.to_list(),
        lambda y: y.to_frame(),
        lambda y: y.to_numpy()[:, None],
        lambda y: np.repeat(y.to_numpy(), 2)[::2],
        lambda y: np.ma.masked_invalid(np.r_[np.nan, y]),
        lambda y: y.astype("Float64"),
        lambda y: y[::-1],
        lambda y: y.sample(frac=1, random_state=0),
        lambda y: y.tz_localize("America/New_York")[::-1],
        lambda y: y.to_period("D")[::-1],
        lambda y: y.set_axis(y.index.date)[::-1],
        lambda y: y.set_axis(y.index.strftime("%Y-%m-%d"))[::-1],
        lambda y: y.set_axis(y.index.strftime("%m/%d/%Y"))[::-1],
        lambda y: y.reindex(y.index.union(pd.to_datetime(["1990-01-01", "2030-01-01"]))),
    ],
)
def test_every_form_of_a_series_gives_the_same_fit_and_is_left_alone(form):
    data = form(SP500)
    assert_allclose(GARCH().fit(data).params, GARCH().fit(SP500).params, rtol=1e-12)
    assert str(data) == str(form(SP500))


def test_changing_the_callers_data_afterwards_changes_nothing():
    y = SP500.to_numpy().copy()
    fit = Normal().fit(y)
    y[:] = 0
    assert fit.residuals.std(ddof=0) == pytest.approx(1)


def test_independent_rows_drop_gaps_and_count_them():
    fit = Normal().fit(spoiled(np.nan))
    assert fit.nobs == 599
    assert "1 row with missing values dropped" in str(fit)


def test_inputs_are_joined_on_dates_and_never_by_position():
    fit = Regression().fit(datasets.index_returns("nasdaq")[1:], datasets.index_returns()[:-1])
    assert fit.nobs == 5028
    assert fit.params["beta[Adj Close]"] == pytest.approx(1.17545, abs=1e-5)


def test_month_starts_meet_month_ends_but_days_do_not_meet_months():
    factors = datasets.french_factors()["1999":"2001"]
    ends = factors["HML"].set_axis(factors.index + pd.offsets.MonthEnd(0))
    assert_allclose(
        Regression().fit(factors["SMB"], ends).params, Regression().fit(factors["SMB"], factors["HML"]).params
    )
    with pytest.raises(ms.DataError, match="one frequency"):
        Regression().fit(SP500, ends)
    with pytest.raises(ms.DataError, match="share no index label"):
        Regression().fit(SP500, SP500.reset_index(drop=True))
    with pytest.raises(ms.DataError, match="599 rows"):
        Regression().fit(SP500, SP500.to_numpy()[1:])


def test_collinear_columns_are_named():
    factors = datasets.french_factors()
    X = factors[["Mkt-RF", "SMB", "RF"]].assign(Mkt=factors["Mkt-RF"] + factors["RF"])
    with pytest.raises(ms.DataError, match="'Mkt-RF', 'RF', 'Mkt' are collinear"):
        Regression().fit(factors["HML"], X)
    with pytest.raises(ms.DataError, match="'const' is constant"):
        Regression().fit(factors["HML"], factors[["SMB"]].assign(const=1.0))


@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
def test_users_can_insist_on_their_units():
    assert GARCH().fit(100 + SP500.cumsum(), check_units=False).nobs == 600


def test_log_returns_put_text_dates_in_order():
    prices = pd.Series([121.0, 110, 100], ["2020-01-03", "2020-01-02", "2020-01-01"])
    assert ms.log_returns(prices).to_dict() == pytest.approx({pd.Timestamp(2020, 1, d): np.log(1.1) for d in (2, 3)})


def test_a_model_whose_options_are_not_fields_is_refused():
    class Scaled(Normal):
        def __init__(self, factor):
            object.__setattr__(self, "factor", factor)

    with pytest.raises(TypeError, match="Make `factor` a field"):
        Scaled(2).fit(SP500)


def test_an_applied_fit_needs_rows_and_is_no_maximum():
    fit = Normal().fit(SP500, hold_back=10)
    with pytest.raises(ms.DataError, match="Too few rows"):
        GARCH().fit(SP500, hold_back=10).apply(SP500[:8])
    with pytest.raises(ValueError, match="other data"):
        ms.lr_test(fit.apply(SP500), StudentT().fit(SP500, hold_back=10))
