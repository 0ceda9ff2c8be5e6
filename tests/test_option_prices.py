"""The Fourier pricer against QuantLib's adaptive engines, and against closed forms."""

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from numpy.testing import assert_allclose
from scipy.stats import norm, poisson

from mlesuite.models import Bates, Heston
from tests.cases.options import BATES, HESTON

pytestmark = pytest.mark.xdist_group("Heston()")
TODAY = ql.Date(2, 1, 2024)


def held_at(model, params):
    """A fit with every parameter given, which prices any grid."""
    return model.fit(*model.example(), fixed=params | {"noise": 0.01}, method="newton", starts=1)


def black(forward, strike, deviation):
    d1 = np.log(forward / strike) / deviation + deviation / 2
    return forward * norm.cdf(d1) - strike * norm.cdf(d1 - deviation)


def by_quantlib(params, days, strikes, rate=0.03, dividend=0.01, spot=100, side=ql.Option.Call):
    ql.Settings.instance().evaluationDate = TODAY
    curves = [ql.YieldTermStructureHandle(ql.FlatForward(TODAY, r, ql.Actual365Fixed())) for r in (rate, dividend)]
    arguments = *curves, ql.QuoteHandle(ql.SimpleQuote(spot)), *(v for name, v in params.items() if name != "noise")
    if "jump_rate" in params:
        engine = ql.BatesEngine(ql.BatesModel(ql.BatesProcess(*arguments)), 1e-11, 10**6)
    else:
        engine = ql.AnalyticHestonEngine(ql.HestonModel(ql.HestonProcess(*arguments)), 1e-11, 10**6)
    prices = []
    for strike in strikes:
        option = ql.VanillaOption(ql.PlainVanillaPayoff(side, strike), ql.EuropeanExercise(TODAY + days))
        option.setPricingEngine(engine)
        prices.append(option.NPV())
    return np.array(prices)


def swept(model, seed):
    rng = np.random.default_rng(seed)
    v0, kappa, theta = np.exp(rng.uniform(np.log([0.005, 0.1, 0.01]), np.log([0.5, 15, 0.3])))
    params = {"v0": v0, "kappa": kappa, "theta": theta}
    params |= {
        "sigma": 3.0 if seed % 2 else rng.uniform(0.05, 3),
        "rho": rng.uniform(-0.95, 0.7) if seed % 3 else -0.95,
    }
    if isinstance(model, Bates):
        params |= dict(zip(("jump_rate", "jump_mean", "jump_sd"), rng.uniform([0, -0.4, 0.01], [3, 0.2, 0.4])))
    return params


@pytest.mark.parametrize("model", [Heston(), Bates()], ids=repr)
@pytest.mark.parametrize("seed", range(12))
def test_prices_agree_with_quantlib_from_a_day_to_ten_years(model, seed):
    params = swept(model, seed)
    fit = held_at(model, params)
    for days in 1, 7, 60, 365, 3650:
        T = days / 365
        strikes = 100 * np.exp(np.linspace(-3, 2, 6) * np.sqrt(params["v0" if days < 365 else "theta"] * T))
        grid = pd.DataFrame({"maturity": T, "strike": strikes, "spot": 100, "rate": 0.03, "dividend": 0.01})
        theirs, vol, forward = by_quantlib(params, days, strikes), fit.implied_vol(grid), 100 * np.exp(0.02 * T)
        density = norm.pdf(np.log(forward / strikes) / (vol * T**0.5) + vol * T**0.5 / 2)
        vega, material = np.exp(-0.03 * T) * forward * density * T**0.5, density > 1e-3
        assert material.any()
        for ours in fit.price(grid), np.exp(-0.03 * T) * black(forward, strikes, vol * T**0.5):
            assert abs((ours - theirs) / vega)[material].max() < 0.5e-4


@pytest.mark.parametrize("model", [Heston(), Bates()], ids=repr)
def test_one_day_is_right_at_the_money_and_zero_far_out(model):
    """QuantLib's default Bates engine prices the 200 strike at 0.138."""
    params = {"v0": 0.01, "kappa": 1.5, "theta": 0.04, "sigma": 0.8, "rho": -0.7}
    params |= {"jump_rate": 0, "jump_mean": -0.1, "jump_sd": 0.1} if isinstance(model, Bates) else {}
    fit, grid = held_at(model, params), {"maturity": 1 / 365, "strike": [100, 200, 50], "spot": 100, "rate": 0}
    assert_allclose(fit.price(grid), [0.20807891, 0, 50], rtol=0, atol=1e-8)
    assert fit.implied_vol(grid).isna().tolist() == [False, True, True]


@pytest.mark.parametrize("sigma", [0, 1e-8])
def test_without_vol_of_vol_it_is_black_at_the_mean_variance(sigma):
    quotes = Heston().simulate(HESTON | {"sigma": sigma, "noise": 0}, 60)
    decay = 1.5 * quotes["maturity"]
    assert_allclose(quotes["implied_vol"], np.sqrt(0.06 - 0.02 * -np.expm1(-decay) / decay), atol=2e-6)


def test_with_constant_variance_bates_is_mertons_series():
    params = BATES | {"theta": 0.04, "sigma": 0}
    grid = pd.DataFrame({"maturity": 0.5, "strike": [60, 80, 100, 130], "forward": 100})
    jumps, growth = np.arange(30)[:, None], -0.2 + 0.15**2 / 2
    forwards = 100 * np.exp(jumps * growth - 0.25 * np.expm1(growth))
    series = poisson.pmf(jumps, 0.25) * black(forwards, grid["strike"].to_numpy(), np.sqrt(0.02 + jumps * 0.15**2))
    assert_allclose(held_at(Bates(), params).price(grid), series.sum(axis=0), atol=1e-5)


@pytest.mark.parametrize("vol", [0.02, 0.2, 1.2])
def test_the_inversion_gives_back_any_volatility(vol):
    rows = [(T, np.exp(z * vol * T**0.5)) for T in (1 / 365, 0.3, 10) for z in (-4, -1, -1e-9, 0, 0.01, 0.3, 2, 4)]
    grid = pd.DataFrame(rows, columns=["maturity", "strike"]).assign(forward=1)
    fit = held_at(Heston(), HESTON | {"v0": vol**2, "theta": vol**2, "sigma": 0})
    assert_allclose(fit.implied_vol(grid), vol, rtol=0, atol=2e-6)
