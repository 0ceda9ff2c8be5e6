"""Frames of quotes: what is accepted, and what is refused before anything compiles."""

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from numpy.testing import assert_allclose

import mlesuite as ms
from mlesuite.models import SABR, Bates, Heston
from tests.cases.options import HESTON, SMILE

pytestmark = pytest.mark.xdist_group("Heston()")
STRIKES = np.linspace(80, 125, 10)
GOOD = pd.DataFrame(
    {"maturity": 0.5, "strike": STRIKES, "implied_vol": 0.4 - STRIKES / 500, "spot": 100.0, "rate": 0.02}
)
every_model = pytest.mark.parametrize("model", [Heston(), Bates(), SABR()], ids=repr)


@every_model
@pytest.mark.parametrize(
    ("column", "value", "remedy"),
    [
        ("maturity", 0, "expired"),
        ("maturity", -0.1, "expired"),
        ("strike", 0, "negative rates"),
        ("spot", -1, "negative rates"),
        ("implied_vol", 0, "Drop"),
        ("implied_vol", 23.5, "percent"),
        ("implied_vol", np.inf, "Correct"),
        ("rate", 3.5, "percent"),
        ("weight", -1, "drop"),
    ],
)
def test_a_bad_quote_is_refused_by_row(model, column, value, remedy):
    quotes = GOOD.assign(weight=1.0)
    quotes.loc[4, column] = value
    with pytest.raises(ms.DataError, match=f"'{column}'.* row 4.*{remedy}"):
        model.fit(quotes)


@every_model
@pytest.mark.parametrize(("dropped", "named"), [(c, c) for c in GOOD if c != "spot"] + [("spot", "forward")])
def test_a_missing_column_is_named(model, dropped, named):
    with pytest.raises(ms.DataError, match=f"'{named}' is missing"):
        model.fit(GOOD.drop(columns=dropped))


@pytest.mark.parametrize(
    ("quotes", "words"),
    [
        (GOOD.assign(maturity=182), "days"),
        (GOOD.assign(implied_vol=4.2), "percent"),
        (GOOD.assign(strike="ATM"), "'strike' holds 'ATM' at row 0"),
        (GOOD.assign(Strike=1), "both stand for 'strike'"),
        (GOOD[:3], "Too few rows"),
        (GOOD[:0], "at least one row"),
        (GOOD.to_numpy(), "Pass a DataFrame"),
    ],
)
def test_other_refusals(quotes, words):
    with pytest.raises(ms.DataError, match=words):
        Heston().fit(quotes)


def test_names_match_in_any_case_and_a_forward_equals_its_spot():
    other = GOOD.drop(columns=["spot", "rate"]).assign(FORWARD=100 * np.exp(0.01), note="mid")
    other = other.rename(columns={"implied_vol": "Implied Vol", "strike": "Strike"})
    before = other.copy()
    assert Heston().loglik(HESTON, other) == pytest.approx(Heston().loglik(HESTON, GOOD), rel=1e-10)
    assert other.equals(before)


def test_rows_with_gaps_are_dropped_and_a_date_with_them():
    dates = ["2024-01-03"] * 5 + ["2024-01-02"] * 3 + ["2024-01-04", None]
    data = Heston().prepare(GOOD.assign(date=dates, implied_vol=GOOD["implied_vol"].mask(GOOD.index == 8)))
    assert Heston().coords(data) == {"date": ("2024-01-02", "2024-01-03")}
    assert data.notes == ("2 rows with missing values dropped. 'implied_vol' lacks the most: 1.",)


def test_dates_from_a_file(tmp_path):
    GOOD.assign(Date=["2024-01-03", "2024-01-02"] * 5).to_csv(tmp_path / "quotes.csv", index=False)
    data = Heston().prepare(ms.read_table(tmp_path / "quotes.csv"))
    assert Heston().coords(data) == {"date": ("2024-01-02", "2024-01-03")}


def test_a_grid_borrows_forwards_only_between_the_quoted_maturities():
    contracts = Heston().simulate(HESTON, 60).eval("forward = 100 + 2 * maturity")
    fit = Heston().fit(Heston().simulate(HESTON, grid=contracts, seed=0))
    wanted = {"maturity": [0.75], "strike": 100}
    assert_allclose(fit.price(wanted), fit.price(wanted | {"forward": 101.5}))
    with pytest.raises(ms.DataError, match="add a column 'forward'"):
        fit.price(wanted | {"maturity": [5]})
    with pytest.raises(ms.DataError, match="'strike' has no value at row 1"):
        fit.price({"maturity": 1, "strike": [100, np.nan]})


def test_simulation_takes_a_grid_or_its_columns_and_ignores_nothing():
    by_frame = SABR().simulate(SMILE, grid=GOOD, seed=0)
    assert by_frame.equals(SABR().simulate(SMILE, seed=0, **GOOD.drop(columns="implied_vol")))
    with pytest.raises(ms.DataError, match="`n` is 5"):
        SABR().simulate(SMILE, 5, grid=GOOD)
    with pytest.raises(TypeError, match="strikes"):
        SABR().simulate(SMILE, strikes=STRIKES)


def test_unused_columns_are_named():
    fit = SABR().fit(SABR().simulate(SMILE, grid=GOOD, seed=0).assign(div_yield=0.01))
    assert "Columns that the model does not use: 'div_yield'." in fit.remarks()
    assert SABR().prepare(GOOD.assign(forward=101)).notes == ("Columns that the model does not use: 'spot'.",)


def test_a_grid_may_be_scalars_and_one_smile_needs_no_maturity():
    fit = SABR().fit(SABR().simulate(SMILE, grid=GOOD, seed=0))
    assert_allclose(fit.implied_vol({"strike": STRIKES}), fit.fitted)
    assert_allclose(fit.price({"maturity": 0.5, "strike": 80}), fit.price()[:1])


def test_a_grid_refuses_percent_and_a_dividend_without_effect():
    fit = SABR().fit(SABR().simulate(SMILE, 10, seed=0))
    with pytest.raises(ms.DataError, match=r"'rate'.*percent"):
        fit.price({"strike": 1, "rate": 5})
    with pytest.raises(ms.DataError, match="'dividend' would have no effect"):
        fit.price({"strike": 1, "dividend": 0.1})
    by_spot = fit.price({"strike": 1, "spot": 1, "rate": 0, "dividend": 0.1})
    assert_allclose(by_spot, fit.price({"strike": 1, "forward": np.exp(-0.1)}))


@pytest.mark.filterwarnings("ignore:.* is boundary. The quotes are fitted exactly")
@pytest.mark.parametrize("weight", [1e-10, 1e-5, 1e8])
@pytest.mark.parametrize(("model", "truth"), [(Heston(), HESTON), (SABR(), SMILE)], ids=["Heston", "SABR"])
def test_the_scale_of_the_weights_changes_only_the_noise(model, truth, weight):
    quotes = model.simulate(truth, 36, seed=0)
    plain, fit = model.fit(quotes), model.fit(quotes.assign(weight=weight))
    unit = np.where(fit.params.index == "noise", np.sqrt(weight), 1)
    assert fit.status == "ok"
    assert_allclose([fit.params / unit, fit.se / unit], [plain.params, plain.se], rtol=1e-3)
    exact = model.fit(model.simulate(truth | {"noise": 0}, grid=quotes.assign(weight=weight)))
    assert exact.status == "boundary"
    assert exact.params["noise"] == pytest.approx(model.least_noise * np.sqrt(weight))


def test_windows_over_a_history_are_refused():
    with pytest.raises(ms.DataError, match=r'fit_many\(model, frame, by="date"\)'):
        ms.rolling(Heston(), GOOD.assign(date=["2024-01-02"] * 5 + ["2024-01-03"] * 5), window=5, step=5)


@pytest.mark.parametrize("model", [Heston(), SABR()], ids=repr)
def test_puts_are_priced_where_the_type_says_so(model):
    fit = model.fit(model.simulate(HESTON if model == Heston() else SMILE, 40, seed=0).assign(rate=0.03))
    forward = fit.data["forward"][0]
    types = ["put", "Call", "P", "c", " PUTS ", "CE"]
    grid = pd.DataFrame({"maturity": 1.0, "strike": forward * np.array([0.8, 0.8, 1, 1, 1.2, 1.2]), "Type": types})
    expected = [
        ql.blackFormula(kind, strike, forward, vol, np.exp(-0.03))
        for kind, strike, vol in zip([ql.Option.Put, ql.Option.Call] * 3, grid["strike"], fit.implied_vol(grid))
    ]
    assert_allclose(fit.price(grid), expected, rtol=1e-8)
    assert_allclose(fit.price(grid.rename(columns={"Type": "cp_flag"}).astype({"cp_flag": "category"})), expected)
    assert_allclose(fit.price({"maturity": 1, "strike": 0.8 * forward, "type": "put"}), expected[0])


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"dividends": 0.02}, "'dividends' would have no effect. Did you mean 'dividend'"),
        ({"is_put": True}, "'is_put' would have no effect"),
        ({"weight": 2}, "'weight' would have no effect"),
        ({"forward": 101, "dividend": 0.02}, "'dividend' would have no effect"),
        ({"type": "straddle"}, 'must say "call" or "put"'),
        ({"type": ["put", None]}, "'type' must be .* row 1"),
    ],
)
def test_a_grid_column_without_effect_is_refused(columns, words):
    fit = SABR().fit(SABR().simulate(SMILE, grid=GOOD, seed=0))
    with pytest.raises(ms.DataError, match=words):
        fit.price({"strike": [90, 100]} | columns)


def test_a_simulation_refuses_a_misspelt_column():
    with pytest.raises(ms.DataError, match="'dividends' would have no effect"):
        SABR().simulate(SMILE, grid=GOOD.drop(columns="implied_vol").assign(dividends=0.02))


def test_the_quotes_own_frame_prices_with_its_types(tmp_path):
    puts = STRIKES < 100
    quotes = SABR().simulate(SMILE, grid=GOOD, seed=0).assign(volume=7, weight=2, type=np.where(puts, "P", "C"))
    SABR().fit(quotes).save(tmp_path / "fit.nc")
    fit = ms.load(tmp_path / "fit.nc")
    by_parity = fit.price({"strike": STRIKES}) - puts * (100 - STRIKES * np.exp(-0.01))
    for grid in None, quotes, fit.quotes:
        assert_allclose(fit.price(grid), by_parity)
    with pytest.raises(ms.DataError, match="'dividends'"):
        fit.price(quotes.assign(dividends=0.02))
