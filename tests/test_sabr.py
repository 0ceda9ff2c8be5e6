"""SABR against QuantLib 1.44: its formulas, its calibration of a DAX smile, and figures from its test suite."""

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from numpy.testing import assert_allclose

import mlesuite as ms
from mlesuite.model.likelihood import Likelihood
from mlesuite.models import SABR
from tests.cases.options import SMILE, dax

pytestmark = pytest.mark.xdist_group("SABR()")


def exact(model, params, **contracts):
    return model.simulate(params | {"noise": 0}, **contracts)


@pytest.mark.parametrize(
    ("beta", "params", "sse", "wings"),
    [
        (1.0, [0.27622884, -0.58816323, 0.96340425], 0.71240752, [0.36770137, 0.23719762]),
        (0.5, [18.393584, -0.4909839, 0.83555331], 0.65710164, [0.36846227, 0.23656267]),
    ],
)
def test_the_dax_smile(beta, params, sse, wings):
    fit = SABR(beta).fit(dax().query("days == 168"))
    assert (fit.status, list(fit.params.index)) == ("ok", ["alpha", "rho", "nu", "noise"])
    assert_allclose(fit.params[:3], params, rtol=1e-6)
    assert 13e4 * fit.rmse**2 == pytest.approx(sse, rel=1e-7)
    assert_allclose(fit.fitted.iloc[[0, -1]], wings, atol=1e-7)


def test_the_published_volatilities():
    quotes = exact(
        SABR(0.6), {"alpha": 0.3, "nu": 0.02, "rho": 0.01}, strike=[0.03, 0.04, 0.06, 0.09], maturity=1, forward=0.039
    )
    published = [1.16725837321531, 1.10145609357162, 1.01326171139321, 0.930289384251337]
    assert_allclose(quotes["implied_vol"], published, atol=1e-12)


@pytest.mark.parametrize("vol", ["lognormal", "normal"])
@pytest.mark.parametrize(("beta", "shift"), [(0.3, 0.0), (1, 0.0), (0.5, 0.02)])
def test_the_formulas_equal_quantlibs(vol, beta, shift):
    rng, kind = np.random.default_rng(0), ql.Normal if vol == "normal" else ql.ShiftedLognormal
    strikes = np.r_[0.03, np.linspace(0.005 - shift, 0.08, 12)]
    for level, rho, nu, T in rng.uniform([0.1, -0.95, 0.01, 0.1], [0.5, 0.95, 1, 5], (5, 4)):
        params = {"alpha": level * (0.03 + shift) ** (1 - beta), "rho": rho, "nu": nu}
        quotes = exact(SABR(beta, shift, vol), params, strike=strikes, maturity=T, forward=0.03)
        theirs = [ql.sabrVolatility(k + shift, 0.03 + shift, T, params["alpha"], beta, nu, rho, kind) for k in strikes]
        assert_allclose(quotes["implied_vol"], theirs, rtol=1e-11)


@pytest.mark.filterwarnings("ignore:.* is boundary. The quotes are fitted exactly")
def test_negative_rates():
    model, params = SABR(beta=0, vol="normal"), {"alpha": 0.005, "rho": -0.2, "nu": 0.4}
    quotes = exact(model, params, strike=[-0.004, -0.01, -0.002, 0, 0.01], maturity=2, forward=-0.002)
    assert quotes["implied_vol"][0] == pytest.approx(0.00522696, abs=5e-9)
    fit = model.fit(quotes)
    assert fit.status == "boundary"
    assert_allclose(fit.params[:3], list(params.values()), rtol=1e-6)
    calls = [
        ql.bachelierBlackFormula(ql.Option.Call, q.strike, -0.002, q.implied_vol * 2**0.5) for q in quotes.itertuples()
    ]
    assert_allclose(fit.price(), calls, rtol=1e-7)
    with pytest.raises(ms.DataError, match=r"'strike' must be positive.*row 0.*`shift`"):
        SABR().fit(quotes)


@pytest.mark.filterwarnings("ignore:.* is boundary. The quotes are fitted exactly")
def test_shifted_prices_are_blacks_on_the_shifted_rate():
    model = SABR(shift=0.03)
    quotes = exact(
        model, SMILE | {"alpha": 0.03}, strike=np.linspace(-0.01, 0.02, 7), maturity=2, forward=-0.002, rate=0.01
    )
    calls = [
        ql.blackFormula(ql.Option.Call, q.strike, -0.002, q.implied_vol * 2**0.5, np.exp(-0.02), 0.03)
        for q in quotes.itertuples()
    ]
    assert_allclose(model.fit(quotes).price(quotes[["maturity", "strike"]]), calls, rtol=1e-7)


@pytest.mark.parametrize("offset", [0, 1e-14, -1e-9, 1e-5, 2.1e-3, 2.2e-3, -2.2e-3])
def test_the_gradient_is_right_at_the_money_and_where_the_series_ends(offset):
    model, x = SABR(beta=None), np.array([0.5, 0.25, -0.3, 0.7, 0.01])
    quote = {"strike": [1 + offset], "maturity": 1, "forward": 1, "implied_vol": 0.3}
    problem = Likelihood(model, model.prepare(quote)).problem
    differences = [(problem.at(x + move).value - problem.at(x - move).value) / 2e-6 for move in 1e-6 * np.eye(5)]
    assert_allclose(problem.at(x).gradient, differences, rtol=1e-6)


def test_the_smile_is_smooth_through_the_money():
    vols = exact(SABR(), SMILE, strike=np.linspace(0.995, 1.005, 1001), maturity=1, forward=1)["implied_vol"]
    assert abs(np.diff(vols, 3)).max() < 5e-15


@pytest.mark.filterwarnings("ignore:.* is boundary. The quotes are fitted exactly")
def test_a_free_beta_is_recovered_from_exact_quotes():
    truth = {"beta": 0.7, "alpha": 1.0, "rho": -0.3, "nu": 0.6}
    fit = SABR(beta=None).fit(exact(SABR(beta=None), truth, strike=np.arange(50, 160, 10), maturity=2, forward=100))
    assert fit.status == "boundary"
    assert_allclose(fit.params[list(truth)], list(truth.values()), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:.* boundary.* rho is at its lower bound")
def test_a_surface_goes_through_fit_many():
    with pytest.raises(ms.DataError, match=r'row 13.*fit_many\(model, frame, by="maturity"\)'):
        SABR().fit(dax())
    batch = ms.fit_many(SABR(), dax(), by="maturity")
    assert batch.params.loc[168 / 365, "alpha"] == pytest.approx(18.393584, rel=1e-6)
    assert batch.status.isin(["ok", "boundary"]).all()


def test_two_dates_are_refused():
    quotes = SABR().simulate(SMILE, 8, seed=0)
    with pytest.raises(ms.DataError, match=r"'date' must be the same.*fit_many"):
        SABR().fit(pd.concat([quotes.assign(date="2024-01-02"), quotes.assign(date="2024-01-03")]))


def test_normal_volatilities_in_basis_points_are_refused():
    quotes = pd.DataFrame({"strike": np.linspace(0.01, 0.05, 5), "maturity": 1, "forward": 0.03, "implied_vol": 0.8})
    with pytest.raises(ms.DataError, match="'implied_vol' must be a decimal"):
        SABR(vol="normal").fit(quotes)


@pytest.mark.parametrize(
    "options", [{"beta": 1.5}, {"beta": "free"}, {"shift": -1}, {"shift": np.nan}, {"vol": "black"}]
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        SABR(**options)
