"""`option_quotes`: parity, screening and weights. The layouts of files are in `test_option_chain_files.py`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import QuantLib as ql

import mlesuite as ms
from mlesuite.models import SABR, Heston
from mlesuite.models.options import plots, quotes
from tests.option_chains import DATE, HESTON, SPOT, black_chain, priced, quoted, skew, spoilt

FAULTS = ["outside bounds", "breaks parity", "not monotone", "not convex"]
DAYS, STRIKES = [30, 91, 365], np.arange(80, 121, 2.5)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def forward(maturity, rate=0.04, dividend=0.015):
    return SPOT * np.exp((rate - dividend) * maturity)


def at(chain, days, strike, kind):
    (row,) = chain.index[
        ((chain["expiry"] - DATE).dt.days == days) & (chain["strike"] == strike) & (chain["type"] == kind)
    ]
    return row


def faults(found):
    return found.left_out.query("reason != 'in the money'").set_index("row")["reason"].to_dict()


def is_out_of_the_money(chain):
    return (chain["type"] == "call") == (chain["strike"] > forward((chain["expiry"] - DATE).dt.days / 365))


@pytest.fixture
def chain():
    return quoted(black_chain(DAYS, STRIKES)).query("bid > 0").copy()


def test_quantlibs_prices_give_its_forwards_rates_and_volatilities():
    chain = priced().query("price > 1e-4")
    found = ms.option_quotes(chain, DATE)
    assert len(found) == is_out_of_the_money(chain).sum()
    np.testing.assert_allclose(found["maturity"], (found["expiry"] - DATE).dt.days / 365)
    np.testing.assert_allclose(found["forward"], forward(found["maturity"]), rtol=1e-9)
    np.testing.assert_allclose(found["rate"], 0.04, atol=1e-6)
    for q in found.itertuples():
        kind, discount = 1 if q.type == "call" else -1, np.exp(-0.04 * q.maturity)
        price = ql.blackFormula(kind, q.strike, forward(q.maturity), q.implied_vol * q.maturity**0.5, discount)
        assert price == pytest.approx(q.price, rel=1e-7)


def test_each_expiry_keeps_its_own_rate():
    def curve(maturity):
        return 0.055 - 0.02 * np.sqrt(maturity)

    found = ms.option_quotes(quoted(black_chain(DAYS, STRIKES, curve)), DATE).forwards
    np.testing.assert_allclose(found["rate"], curve(found["maturity"]), atol=1e-6)


@pytest.mark.parametrize(("share", "seed"), [(0.05, 1), slow(0, 0), slow(0.2, 2)])
def test_junk_moves_no_forward_and_costs_no_good_quote(share, seed):
    chain, junk = spoilt(quoted(priced(), seed), share, seed)
    found = ms.option_quotes(chain, DATE)
    np.testing.assert_allclose(found["forward"], forward(found["maturity"]), rtol=1e-3)
    np.testing.assert_allclose(found["rate"], 0.04, atol=0.005)
    assert len(found) + len(found.left_out) == len(chain)
    blamed = found.left_out.query("reason in @FAULTS")["row"]
    assert (~junk[blamed]).sum() <= (share > 0.05)
    candidates = is_out_of_the_money(chain) & (chain["bid"] > 0.1) & junk
    assert candidates[blamed].sum() >= 0.9 * candidates.sum()


def test_short_expiries_borrow_their_rate():
    found = ms.option_quotes(quoted(black_chain([2, 7, 365], STRIKES), seed=3), DATE)
    np.testing.assert_allclose(found["rate"], 0.04, atol=0.004)
    alone = quoted(black_chain([2], [99, 100, 101]), seed=3)
    found = ms.option_quotes(alone, DATE)
    assert abs(found["rate"]).max() < 0.05
    assert "says little of the rate" in repr(found)
    given = ms.option_quotes(alone, DATE, rate=0.04)
    assert (given["rate"] == 0.04).all()
    np.testing.assert_allclose(given["forward"], forward(2 / 365), rtol=1e-4)


def test_two_pairs_that_disagree_decide_nothing():
    chain = pd.concat([black_chain([30, 365], STRIKES), black_chain([91], [95, 105])], ignore_index=True)
    chain.loc[at(chain, 91, 95, "call"), "price"] *= 1.5
    found = ms.option_quotes(quoted(chain), DATE).forwards
    assert found["source"].tolist() == ["parity", "interpolated", "parity"]
    np.testing.assert_allclose(found["forward"], forward(found["maturity"]), rtol=1e-6)


def test_each_fault_is_named(chain):
    rows = {
        at(chain, 91, 85, "put"): ("zero bid", 0, 1),
        at(chain, 91, 110, "call"): ("crossed", 2, 1),
        at(chain, 91, 120, "call"): ("no ask", 0.5, np.nan),
        at(chain, 365, 80, "call"): ("outside bounds", 10, 11),
        at(chain, 365, 90, "put"): ("outside bounds", 95, 96),
        at(chain, 365, 110, "call"): ("breaks parity", 5, 5.1),
        at(chain, 30, 110, "put"): ("breaks parity", 11, 11.1),
    }
    for row, (_, *prices) in rows.items():
        chain.loc[row, ["bid", "ask"]] = prices
    first = chain.loc[[at(chain, 30, 100, "put")]]
    odd = {"duplicate": {"ask": 9}, "expired": {"expiry": DATE}, "no strike": {"strike": np.nan}}
    odd |= {"neither call nor put": {"type": "?"}, "no date or expiry": {"expiry": pd.NaT}}
    chain = pd.concat([chain, *(first.assign(**change).set_axis([reason]) for reason, change in odd.items())])
    found = ms.option_quotes(chain, DATE)
    assert faults(found) == {row: reason for row, (reason, *_) in rows.items()} | {reason: reason for reason in odd}


@pytest.mark.parametrize(
    ("factor", "reason"), [(0.5, "not monotone"), (0.9, "not convex"), (1.1, "not convex"), (2, "not monotone")]
)
def test_without_parity_the_offender_is_blamed_and_not_its_neighbours(factor, reason):
    # One chain has a smile for each place that the offender can take.
    days = 300 + np.arange(len(STRIKES) - 2)
    calls = black_chain(days, STRIKES).query("type == 'call'").copy()
    rows = [at(calls, day, strike, "call") for day, strike in zip(days, STRIKES[1:-1])]
    calls.loc[rows, "price"] *= factor
    found = faults(ms.option_quotes(quoted(calls, width=0.002), DATE, SPOT, 0.04, 0.015))
    assert sorted(found) == rows
    assert found[rows[-1]] == reason


def test_a_miss_within_the_spreads_is_no_arbitrage(chain):
    chain.loc[at(chain, 365, 110, "call"), "ask"] += 3
    assert faults(ms.option_quotes(chain, DATE)) == {}


def test_weights_follow_spreads_in_volatility_and_a_locked_quote_does_not_dominate(chain):
    chain.loc[at(chain, 365, 110, "call"), ["bid", "ask"]] += [-0.5, 0.5]
    locked = at(chain, 365, 100, "put")
    chain.loc[locked, ["bid", "ask"]] = chain.loc[locked, ["bid", "ask"]].mean()
    smile = ms.option_quotes(chain, DATE).query("maturity == 1").set_index("strike")

    def spread(strike):
        q = smile.loc[strike]
        bid, ask = (ql.blackFormulaImpliedStdDev(1, strike, q.forward, p, np.exp(-0.04)) for p in (q.bid, q.ask))
        return ask - bid

    assert smile["weight"][110] / smile["weight"][105] == pytest.approx((spread(105) / spread(110)) ** 2, rel=0.01)
    assert smile["weight"][100] == smile["weight"].drop(100).max()


def test_calls_alone(chain):
    calls = chain.query("type == 'call'")
    with pytest.raises(ms.DataError, match="give spot= and rate="):
        ms.option_quotes(calls, DATE, spot=SPOT)
    found = ms.option_quotes(calls, DATE, SPOT, 0.04, dividend=0.015)
    assert len(found) == len(calls)
    np.testing.assert_allclose(found["implied_vol"], skew(found["strike"]), atol=1e-7)
    with_unknown_type = pd.concat([calls, calls[:1].assign(type="?")])
    assert len(ms.option_quotes(with_unknown_type, DATE, SPOT, 0.04, dividend=0.015)) == len(calls)


@pytest.mark.slow
def test_an_expiry_without_pairs(chain):
    days = (chain["expiry"] - DATE).dt.days
    found = ms.option_quotes(chain[(days != 91) | (chain["type"] == "call")], DATE)
    np.testing.assert_allclose(found["forward"], forward(found["maturity"]), rtol=1e-7)
    found = ms.option_quotes(chain[(days != 365) | (chain["type"] == "call")], DATE)
    assert list(faults(found).values()) == ["no forward"] * len(STRIKES)


@pytest.mark.parametrize(("rate", "dividend"), [(0.05, 0), slow(0.01, 0.05), slow(0.08, 0.02)])
def test_early_exercise_shows_and_is_taken_out(rate, dividend):
    with pytest.warns(ms.FitWarning, match="Early exercise"):
        found = ms.option_quotes(quoted(priced(True, rate, dividend), seed=1), DATE)
    assert found.early_exercise
    assert "American" in repr(found)
    assert set(faults(found).values()) == {"zero bid"}
    np.testing.assert_allclose(found["forward"], forward(found["maturity"], rate, dividend), rtol=0.0025)
    np.testing.assert_allclose(found["rate"], rate, atol=0.007)
    errors = abs(found["implied_vol"] - skew(found["strike"]))
    assert errors.median() < 0.0015
    assert errors.max() < 0.01


@pytest.mark.filterwarnings("ignore:Early exercise")
def test_a_day_without_pairs_takes_no_spot_from_another_day():
    american = quoted(priced(True, 0.05, 0)).assign(date=DATE, spot=SPOT)
    puts = american.query("type == 'put' and strike < 100").assign(date=DATE + pd.Timedelta(days=1))
    doubled = puts.assign(**{name: 2 * puts[name] for name in ("strike", "bid", "ask", "spot")})
    found, expected = (ms.option_quotes([american, later], rate=0.05) for later in (doubled, puts))
    assert found.early_exercise
    np.testing.assert_allclose(found["implied_vol"], expected["implied_vol"], rtol=1e-6)


@pytest.mark.parametrize("seed", [0, 1, *map(slow, range(2, 8))])
def test_european_options_raise_no_alarm(seed):
    rng = np.random.default_rng(seed)
    rate, dividend, days = rng.uniform(0, 0.08), rng.uniform(0, 0.05), np.unique(rng.integers(1, 900, 4))
    chain = quoted(
        black_chain(days, np.linspace(70, 130, rng.integers(5, 50)), rate, dividend), seed, 0.1 ** (1 + seed % 3)
    )
    found = ms.option_quotes(chain, DATE, rate=rate + 0.02 if seed % 2 else None)
    assert not found.early_exercise
    assert set(faults(found).values()) <= {"zero bid"}


@pytest.mark.slow
def test_other_spellings_give_the_same(chain):
    expected = ms.option_quotes(chain, DATE)
    shuffled = chain.sample(frac=1, random_state=0).rename(columns=str.upper)
    wide = chain.pivot(index=["expiry", "strike"], columns="type").swaplevel(axis=1)
    for other, date in [
        (
            shuffled.assign(EXPIRY=shuffled["EXPIRY"].dt.strftime("%d %b %Y"), TYPE=shuffled["TYPE"].str[0]),
            "1 Mar 2024",
        ),
        (pl.from_pandas(chain).with_columns(pl.col("expiry").dt.date()), DATE.date()),
        (chain.assign(expiry=chain["expiry"].dt.strftime("%Y%m%d").astype(int), quote_date=20240301), None),
        (wide, pd.Timestamp("2024-03-01 23:00", tz="America/New_York")),
    ]:
        pd.testing.assert_frame_equal(ms.option_quotes(other, date), expected)


@pytest.mark.slow
def test_several_dates_make_a_history(chain):
    later = chain.assign(date=DATE + pd.Timedelta(days=3), expiry=chain["expiry"] + pd.Timedelta(days=3))
    later[["strike", "bid", "ask"]] *= 1.1
    both = pd.concat([later, chain.assign(date=DATE)])
    found = ms.option_quotes(both)
    np.testing.assert_allclose(found["forward"], forward(found["maturity"]) * np.where(found["date"] > DATE, 1.1, 1))
    assert quotes.dates(quotes.read_quotes(found)) == ("2024-03-01", "2024-03-04")
    assert (ms.option_quotes(both, DATE).left_out["reason"] == "another date").sum() == len(later)
    with pytest.raises(ms.DataError, match="no quotes of 2024-03-02"):
        ms.option_quotes(both, "2024-03-02")


@pytest.mark.parametrize(
    ("change", "given", "message"),
    [
        (lambda c: c, {"date": None}, "does not say on which day"),
        (lambda c: c, {"date": "01/03/2024"}, "day or the month first"),
        (lambda c: c, {"date": "2030-01-01"}, "Is 2030-01-01 the right date"),
        (lambda c: c, {"rate": 4}, "decimal below 1"),
        (lambda c: c, {"spot": "100"}, "one number"),
        (lambda c: c, {"spot": 10_000}, "far from the forward"),
        (lambda c: c[:0], {}, "empty"),
        (lambda c: c.to_numpy(), {}, "must be a DataFrame"),
        (lambda c: c.drop(columns="type"), {}, "'type' is missing"),
        (lambda c: c.assign(expiry=0.25), {}, "not a day"),
        (lambda c: c.assign(expiry="Jun 2024"), {}, "not a day"),
        (lambda c: c.assign(bid="ten"), {}, "'ten' at row 0"),
        (lambda c: c.assign(bid=0, ask=0), {}, "No quote.*zero bid"),
        (lambda c: c.assign(strike=1000 * c["strike"]), {}, "same units"),
        (lambda c: c.assign(type=c["type"].map({"call": "put", "put": "call"})), {}, "swapped"),
        (lambda c: pd.concat([c.assign(ticker="SPY"), c.assign(ticker="QQQ")]), {}, "several underlyings"),
    ],
)
def test_refusals(chain, change, given, message):
    with pytest.raises(ms.DataError, match=message):
        ms.option_quotes(change(chain), **{"date": DATE} | given)


def test_the_list_outlasts_filtering_and_pickling(chain):
    found = ms.option_quotes(chain, DATE)
    some = pickle.loads(pickle.dumps(found[found["strike"] > 90].query("maturity > 0.1").sort_values("strike")))
    pd.testing.assert_frame_equal(some.left_out, found.left_out)
    assert f"{len(found.left_out)} in the money" in some._repr_html_()
    assert quotes.read_quotes(some).notes == tuple(found.attrs["notes"])
    with pytest.raises(ms.DataError, match="option_quotes"):
        Heston().fit(chain)


def test_a_grid_takes_expiry_dates(chain):
    like = quotes.read_quotes(ms.option_quotes(chain, DATE, SPOT))
    grid = quotes.read_grid({"expiry": ["2024-05-31", "2024-07-19"], "strike": 100, "spot": 110}, like)
    np.testing.assert_allclose(grid["maturity"], [91 / 365, 140 / 365])
    np.testing.assert_allclose(quotes.forwards(grid), 1.1 * forward(grid["maturity"]), rtol=1e-7)
    with pytest.raises(ms.DataError, match="expired"):
        quotes.read_grid({"expiry": "2024-02-01", "strike": 100}, like)

    smile = {"maturity": 0.25, "strike": [90, 100], "forward": 100, "implied_vol": 0.2}
    own_count = quotes.read_quotes(smile | {"expiry": "2024-05-31"})
    assert quotes.read_grid({"expiry": "2024-05-31", "strike": 100}, own_count)["maturity"] == [0.25]
    labelled = quotes.read_quotes(smile | {"expiry": "3M"})
    with pytest.raises(ms.DataError, match="needs the 'date'"):
        quotes.read_grid({"expiry": "2024-05-31", "strike": 100}, labelled)


def test_maturities_are_titled_as_people_say_them():
    titles = [plots._tenor(years) for years in (0.0833, 13 / 365, 0.5, 2, 1.37)]
    assert titles == ["1 month", "13 days", "6 months", "2 years", "1.37 years"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
def test_a_chain_gives_back_its_parameters(tmp_path):
    found = ms.option_quotes(quoted(priced()), DATE, SPOT)
    Heston().fit(found).save(tmp_path / "fit.nc")
    fit = ms.load(tmp_path / "fit.nc")
    np.testing.assert_allclose(fit.params[list(HESTON)], list(HESTON.values()), rtol=1e-4)
    assert fit.quotes["expiry"].equals(found["expiry"])
    assert fit.plot().axes[0].get_title() == "2024-03-08"
    others = priced(days=(250,), strikes=(95, 105))
    np.testing.assert_allclose(fit.price(others.drop(columns="price")), others["price"], rtol=5e-4)
    smiles = ms.fit_many(SABR(), found.query("maturity > 0.2"), by="expiry")
    assert smiles["2024-05-31"].plot().axes[0].get_title() == "2024-05-31"


@pytest.mark.parametrize("floor", [0.01, 0.05])
def test_settlements_at_the_minimum_price_say_nothing_of_the_volatility(floor):
    exact = black_chain([7, 30, 91], np.arange(70, 131, 2.5))
    settled = exact.assign(price=exact["price"].round(2).clip(floor))
    found = ms.option_quotes(settled, DATE)
    at_floor = found.left_out.query("reason == 'minimum price'")["row"]
    assert set(at_floor) == set(settled.index[settled["price"] == floor])
    assert abs(found["implied_vol"] - skew(found["strike"])).max() < 0.02
    assert "minimum price" not in set(ms.option_quotes(black_chain(DAYS, STRIKES), DATE).left_out["reason"])


def test_two_pairs_that_disagree_give_the_last_expiry_no_forward():
    chain = quoted(black_chain(DAYS, [97.5, 102.5]))
    chain.loc[at(chain, 365, 97.5, "call"), ["bid", "ask"]] *= 1.5
    found = ms.option_quotes(chain, DATE, spot=SPOT)
    assert found.forwards["forward"].to_numpy() == pytest.approx(forward(np.array(DAYS[:2]) / 365), rel=1e-4)
    assert (found.left_out["reason"] == "no forward").sum() == 4


def test_a_grids_spot_keeps_the_dividend_that_the_parity_found():
    found = ms.option_quotes(priced(days=(28, 91, 364)), DATE)
    fit = Heston().fit(found, fixed=HESTON | {"noise": 1e-3})
    contract = {"expiry": DATE + pd.Timedelta(days=364), "strike": 100, "type": "call"}
    exact = priced(days=(28, 91, 364)).query("strike == 100 and type == 'call'")["price"].iloc[-1]
    assert fit.price(contract | {"spot": SPOT}).item() == pytest.approx(exact, rel=1e-5)
    one_smile = Heston().fit(found[found["maturity"] > 0.9], fixed=HESTON | {"noise": 1e-3})
    with pytest.raises(ms.DataError, match="needs a 'dividend'"):
        one_smile.price(contract | {"spot": SPOT})


def test_a_known_spot_prices_an_expiry_before_the_first():
    fit = Heston().fit(ms.option_quotes(priced(days=(28, 91, 364)), DATE, SPOT), fixed=HESTON | {"noise": 1e-3})
    week = priced().query("strike == 100").head(2)
    assert fit.price(week.drop(columns="price")).to_numpy() == pytest.approx(week["price"], rel=1e-4)


def test_the_roots_of_two_companies_are_not_one_underlying(chain):
    with pytest.raises(ms.DataError, match="several underlyings: C, CP"):
        ms.option_quotes(pd.concat([chain.assign(root="C"), chain.assign(root="CP")]), DATE)
