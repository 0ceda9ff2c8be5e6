"""Calibrating Heston and Bates. The DAX figures are QuantLib 1.44's, on the surface of its test suite."""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import mlesuite as ms
from mlesuite.model.likelihood import Likelihood
from mlesuite.models import Bates, Heston
from tests.cases.options import BATES, HESTON, dax
from tests.test_option_prices import by_quantlib

pytestmark = pytest.mark.xdist_group("Heston()")
CALLS = pd.DataFrame(
    {"maturity": np.array([14, 14, 14, 168, 700, 700]) / 365, "strike": [3400, 4500, 5600, 4500, 3400, 5600]}
)
DAX = {
    Heston(): (
        [0.19566126, 15.662716, 0.074591257, 3.3619229, -0.51149101],
        (177.23333, 303.64812771),
        [1074.5519, 116.68822, 0.14667222, 346.1099, 1485.9743, 365.51228],
    ),
    Bates(): (
        [0.13955321, 9.5142325, 0.031120748, 0.86776821, -0.53666868, 0.29904736, -0.27097054, 0.27348281],
        (38.831854, 382.5958926),
        [1076.5267, 113.61654, 0.32199135, 353.89263, 1483.7543, 343.58392],
    ),
}
DATES = pd.to_datetime(["2024-03-01", "2024-03-04", "2024-03-05"])
V0 = np.array([0.03, 0.05, 0.04])


def grid(days=(30, 91, 182, 365, 730), strikes=range(80, 125, 5)):
    rows = [(day / 365, strike) for day in days for strike in strikes]
    return pd.DataFrame(rows, columns=["maturity", "strike"]).assign(spot=100, rate=0.03, dividend=0.01)


def history(noise=0.002):
    contracts = pd.concat([grid().assign(date=date) for date in DATES], ignore_index=True)
    return Heston().simulate(HESTON | {"v0": V0, "noise": noise}, grid=contracts, seed=0)


@pytest.mark.parametrize("model", DAX, ids=repr)
def test_the_dax_surface(model):
    params, (sse, loglik), calls = DAX[model]
    fit = model.fit(dax())
    assert fit.status == "ok"
    assert fit.loglik == pytest.approx(loglik, abs=1e-4)
    assert (abs(fit.params[:-1] - params) < 0.01 * fit.se[:-1]).all()
    assert 104e4 * fit.rmse**2 == pytest.approx(sse, abs=2e-4)
    assert_allclose(fit.price(CALLS), calls, rtol=1e-5)
    assert len(fit.starts) > 1


def test_the_display_gives_the_rmse_the_feller_ratio_and_the_assumption():
    shown = " ".join(str(Heston().fit(dax())).split())
    for words in "RMSE 1.31 volatility points", "sigma^2, is 0.207", "assume independent quote noise":
        assert words in shown


@pytest.mark.filterwarnings("ignore:.* is boundary. The quotes are fitted exactly")
def test_exact_quotes_give_back_their_parameters_from_twenty_random_starts():
    """The quotes are QuantLib's, whose own calibration misses from most such starts."""
    from QuantLib import Option, blackFormulaImpliedStdDev

    def vol(T, strike):
        (price,) = by_quantlib(HESTON, round(365 * T), [strike]) * np.exp(0.03 * T)
        return blackFormulaImpliedStdDev(Option.Call, strike, 100 * np.exp(0.02 * T), price, 1, 0, 0.2, 1e-12) / T**0.5

    quotes = grid().assign(implied_vol=lambda frame: list(map(vol, frame["maturity"], frame["strike"])))
    names = list(HESTON)[:-1]
    for start in np.random.default_rng(0).uniform([0.005, 0.1, 0.005, 0.05, -0.95], [0.5, 10, 0.5, 3, 0.95], (20, 5)):
        fit = Heston().fit(quotes, start=dict(zip(names, start)), starts=1, method="newton")
        assert (fit.status, fit.params["noise"]) == ("boundary", 1e-5)
        assert_allclose(fit.params[names], [HESTON[name] for name in names], rtol=1e-4)
    assert "fitted exactly" in fit.message


@pytest.mark.exhaustive
@pytest.mark.slow
@pytest.mark.parametrize(("model", "truth"), [(Heston(), HESTON), (Bates(), BATES)], ids=["Heston", "Bates"])
@pytest.mark.filterwarnings("ignore:.* is boundary. The quotes are fitted exactly")
def test_wings_that_are_worth_nothing_do_not_spoil_an_exact_fit(model, truth):
    fit = model.fit(model.simulate(truth | {"noise": 0}, grid=grid((7, 30, 91, 365), range(60, 170, 10))))
    assert fit.status == "boundary"
    assert_allclose(fit.params[:-1], pd.Series(truth)[fit.params.index[:-1]], rtol=1e-4)
    assert ("too near a limit" in " ".join(fit.remarks())) == (model == Heston())  # jumps give every wing a price
    assert fit.fitted.hasnans == (model == Heston())


@pytest.mark.filterwarnings("ignore:.* is boundary. The quotes are fitted exactly")
def test_a_coarse_quadrature_is_refined_unasked():
    wild = {"v0": 0.01, "kappa": 0.5, "theta": 0.02, "sigma": 3, "rho": -0.95, "noise": 0}
    quotes = Heston().simulate(wild, grid=grid(strikes=range(85, 115, 5)))
    fit = Heston().fit(quotes)
    coarse = Likelihood(Heston(), Heston().prepare(quotes)).output(fit.solution.x, "fitted")
    assert abs(coarse - quotes["implied_vol"]).max() > 1e-4
    assert_allclose(fit.params[:-1], list(wild.values())[:-1], rtol=1e-3)
    assert Heston().loglik(fit.params, quotes) == pytest.approx(fit.loglik, abs=0.1)


@pytest.mark.slow
def test_distinct_optima_are_reported():
    fit = Bates().fit(dax().query("days > 100"))
    optima = fit.optima
    assert len(optima) > 1
    assert optima["starts"].sum() == len(fit.starts)
    assert optima["loglik"][0] == pytest.approx(fit.loglik) and optima["loglik"].is_monotonic_decreasing
    assert "distinct optima" in " ".join(fit.remarks())


@pytest.mark.filterwarnings("ignore:.* is not_identified. The quotes show no mean reversion")
def test_a_variance_that_only_drifts_leaves_kappa_and_theta_undetermined():
    quotes = grid().eval("implied_vol = 0.2 + 0.02 * maturity**2 - 0.2 * log(strike / 100)")
    fit = Heston().fit(quotes, starts=1)
    assert fit.status == "not_identified"
    assert fit.se.isna()[["kappa", "theta", "v0"]].tolist() == [True, True, False]


def test_errors_off_the_grid_are_those_of_the_delta_method():
    fit, contracts = Heston().fit(Heston().simulate(HESTON, grid=grid(), seed=1)), grid([500], [97])
    table = fit.price(contracts[["maturity", "strike"]], se=True)
    expected = fit.derive(lambda params: by_quantlib(params.to_dict(), 500, [97])[0])
    assert_allclose(table.iloc[0], expected, rtol=1e-3)
    vol = fit.implied_vol(contracts, se=True)
    assert 0 < vol["se"][0] < fit.params["noise"]
    assert_allclose(fit.implied_vol(), fit.fitted, atol=1e-12)
    assert_allclose(fit.quotes["error"], fit.residuals * fit.params["noise"], rtol=1e-3)


def test_a_weight_of_two_counts_as_two_quotes():
    quotes = Heston().simulate(HESTON, grid=grid(), seed=2)
    weighted = Heston().fit(quotes.assign(weight=np.where(quotes.index < 9, 2, 1)))
    assert_allclose(weighted.params[:-1], Heston().fit(pd.concat([quotes, quotes[:9]])).params[:-1], rtol=1e-5)


def test_the_currency_unit_and_the_order_of_rows_change_nothing():
    quotes = Heston().simulate(HESTON, grid=grid(), seed=3)
    other = quotes.assign(strike=quotes["strike"] * 1e-6, spot=1e-4).sample(frac=1, random_state=0)
    fit, again = Heston().fit(quotes), Heston().fit(other)
    assert_allclose(again.params, fit.params, rtol=1e-6)
    assert_allclose(again.residuals, fit.residuals[other.index], atol=1e-4)


@pytest.mark.slow
def test_plain_find_map_reaches_the_same_optimum():
    quotes = Heston().simulate(HESTON | {"noise": 0.01}, grid=grid(), seed=4)
    fit = Heston().fit(quotes)
    plain = Heston().to_pymc(quotes)
    found = pm.find_MAP(model=plain, jitter=False, progressbar=False, return_inferencedata=True)["posterior"]
    assert all(abs(found[name].item() - value) < 0.05 * fit.se[name] for name, value in fit.params.items())


@pytest.mark.slow
def test_a_history_shares_all_but_v0():
    fit = Heston().fit(history().sample(frac=1, random_state=0))
    assert list(fit.params.index) == [f"v0[{date:%Y-%m-%d}]" for date in DATES] + list(HESTON)[1:]
    assert fit.status == "ok"
    assert (abs(fit.params - [*V0, *list(HESTON.values())[1:]]) < 3.5 * fit.se).all()
    contracts = pd.DataFrame({"date": ["2024-03-05", "2024-03-01"], "maturity": 60 / 365, "strike": 100})
    shared = fit.params[3:].to_dict()
    assert_allclose(
        fit.price(contracts),
        [by_quantlib({"v0": v0} | shared, 60, [100])[0] for v0 in fit.params.iloc[[2, 0]]],
        rtol=1e-5,
    )
    assert fit.plot("2024-03-04")._repr_png_()
    with pytest.raises(ms.DataError, match="'date' must be a date that was fitted"):
        fit.price(contracts.assign(date="2024-03-06"))
    with pytest.raises(ms.DataError, match="'date' is missing"):
        fit.price(contracts.drop(columns="date"))


@pytest.mark.slow
def test_a_historys_errors_equal_those_of_a_dense_hessian():
    fit = Heston().fit(history(), fixed={"rho": -0.7})
    problem, x, free = fit.likelihood.problem, fit.solution.x, fit.likelihood.free
    moves = np.diag(1e-3 * fit.errors)[free]
    moves = np.nan_to_num(moves)
    rows = [(problem.at(x - move).gradient - problem.at(x + move).gradient)[free] / (2 * move.sum()) for move in moves]
    assert fit.solution.closed_form is not None
    assert_allclose(fit.se[free], np.sqrt(np.linalg.inv(rows).diagonal()), rtol=1e-4)
    assert_allclose(fit.summary()["robust_se"], fit.with_cov("sandwich").se, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:.* is boundary. The quotes are fitted exactly")
def test_an_exact_history_ends_on_the_noise_floor():
    fit = Heston().fit(history(noise=0))
    assert fit.status == "boundary"
    assert_allclose(fit.params[:3], V0, rtol=1e-6)


@pytest.mark.exhaustive
@pytest.mark.slow
def test_a_year_of_dates_takes_a_few_passes_over_the_quotes(monkeypatch):
    dates, v0 = pd.bdate_range("2024-01-01", periods=250), np.random.default_rng(0).uniform(0.02, 0.08, 250)
    contracts = grid((91, 730), (85, 100, 115)).merge(pd.Series(dates, name="date"), how="cross")
    quotes = Heston().simulate(HESTON | {"v0": v0}, grid=contracts, seed=0)
    graph, calls = Likelihood(Heston(), Heston().prepare(quotes)).graph, []
    kernel = graph.kernel.interpreted
    monkeypatch.setattr(graph.kernel, "interpreted", lambda *inputs: calls.append(1) or kernel(*inputs))
    fit = Heston().fit(quotes, starts=1, method="newton")
    shown = str(fit)
    assert 0 < len(calls) < 150
    assert fit.status == "ok"
    assert 0.8 < np.std((fit.params[:250] - v0) / fit.se[:250]) < 1.2
    assert "244 more" in shown and "\nrho " in shown


@pytest.mark.parametrize("indexed", [False, True])
def test_day_by_day(indexed):
    quotes = history()
    batch = ms.fit_many(Heston(), quotes.set_index("date") if indexed else quotes, by="date")
    assert batch.params.index.equals(DATES)
    assert_allclose(batch.params["v0"], V0, atol=1e-3)
    alone = Heston().fit(quotes[quotes["date"] == DATES[1]])
    assert_allclose(batch[DATES[1]].price(grid()), alone.price(grid()), rtol=1e-5)


def test_a_history_survives_a_file(tmp_path):
    fit = Heston().fit(history())
    fit.save(tmp_path / "fit.nc")
    loaded = ms.load(tmp_path / "fit.nc")
    assert str(loaded) == str(fit)
    pd.testing.assert_frame_equal(loaded.quotes, fit.quotes)


@pytest.mark.exhaustive
@pytest.mark.slow(compile="always")
@pytest.mark.filterwarnings("ignore:.* is boundary. jump_sd")
def test_bates_without_jumps_leaves_their_sizes_unidentified():
    quotes = Heston().simulate(HESTON, grid=grid(), seed=1)
    bates = Bates().fit(quotes)
    with pytest.raises(ValueError, match="jump_mean and jump_sd unidentified"):
        ms.lr_test(Heston().fit(quotes), bates)
    ends = bates.conf_int(method="profile", names=["jump_mean", "jump_sd"])
    assert_allclose(ends, [[-np.inf, np.inf], [0, np.inf]])


@pytest.mark.parametrize("model", DAX, ids=repr)
def test_a_volatility_beyond_the_pricer_is_refused_and_one_within_it_is_met(model):
    flat = grid((182, 365), (90, 95, 100, 105, 110))
    with pytest.raises(ms.DataError, match=r"row 5 is over 4\.89, the most that can be priced"):
        model.fit(flat.assign(implied_vol=6.0), check_units=False)
    with pytest.raises(ms.DataError, match="the most that can be priced"):
        model.fit(flat.assign(implied_vol=2.5, maturity=5 * flat["maturity"]))
    steady = BATES | {"v0": 36, "theta": 36, "sigma": 0, "jump_rate": 0, "noise": 0}
    params = {name: steady[name] for name in (HESTON if model == Heston() else BATES)}
    with pytest.raises(ms.DataError, match="the most that can be priced"):
        model.simulate(params, grid=flat)
    assert_allclose(model.simulate(params, grid=flat[:5])["implied_vol"], 6, rtol=1e-5)


def test_a_clear_maximum_takes_one_start_and_a_doubtful_one_more():
    assert len(Heston().fit(Heston().simulate(HESTON, grid=grid(), seed=0), method="newton").starts) == 1
    faint = Heston().simulate(HESTON | {"sigma": 0.02, "noise": 0.003}, grid=grid(), seed=0)
    with warnings.catch_warnings(action="ignore", category=ms.FitWarning):
        assert len(Heston().fit(faint, method="newton").starts) >= 5
