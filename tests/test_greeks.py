"""Puts and Greeks against differences of QuantLib 1.44's prices."""

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from numpy.testing import assert_allclose

from mlesuite.models import SABR, Bates, Heston
from mlesuite.models.options import fourier_greeks
from tests.cases.options import BATES, HESTON
from tests.test_option_prices import by_quantlib, held_at

pytestmark = pytest.mark.xdist_group("Heston()")
RATE, DIVIDEND = 0.05, 0.02
MARKET = {"spot": 100, "rate": RATE, "dividend": DIVIDEND}
SIDES = {"call": ql.Option.Call, "put": ql.Option.Put}
WILD = {"v0": 0.01, "kappa": 0.5, "theta": 0.02, "sigma": 1.5, "rho": -0.9}


def differences(price, step):
    """The first and the second derivative at zero, from five points."""
    far_down, down, middle, up, far_up = (price(i * step) for i in range(-2, 3))
    first = (8 * (up - down) - far_up + far_down) / (12 * step)
    return first, (16 * (up + down) - far_up - far_down - 30 * middle) / (12 * step**2)


@pytest.mark.parametrize("kind", SIDES)
@pytest.mark.parametrize(
    ("model", "params", "days"),
    [(Heston(), HESTON, 2), (Heston(), HESTON, 3650), (Heston(), WILD, 90)]
    + [pytest.param(Bates(), BATES, days, marks=pytest.mark.slow) for days in (7, 730)],
    ids=["Heston-2", "Heston-3650", "wild-90", "Bates-7", "Bates-730"],
)
def test_fourier_greeks_match_quantlib(model, params, days, kind):
    T, vol = days / 365, np.sqrt(params["v0"])
    strikes = 100 * np.exp(vol * np.sqrt(T) * np.array([-4, -1, 0, 1, 2.5]))

    def price(spot=0.0, bump=0.0):
        changed = params | {"v0": (vol + bump) ** 2}
        return by_quantlib(changed, days, strikes, RATE, DIVIDEND, 100 + spot, SIDES[kind])

    def later(change):
        """QuantLib counts whole days, so time is stretched through all that is per year."""
        factor = 1 - change / T
        faster = {name: factor * value for name, value in params.items() if name not in ("rho", "jump_mean", "jump_sd")}
        return by_quantlib(params | faster, days, strikes, factor * RATE, factor * DIVIDEND, 100, SIDES[kind])

    fit, grid = held_at(model, params), {"maturity": T, "strike": strikes, "type": kind} | MARKET
    delta, gamma = differences(price, vol * np.sqrt(T))
    vega, theta = differences(lambda bump: price(bump=bump), 1e-3)[0], differences(later, T / 100)[0]
    expected, found = np.column_stack([delta, gamma, vega, theta]), fit.greeks(grid)
    assert list(found) == ["delta", "gamma", "vega", "theta"]
    sizes = abs(expected).max(axis=0)
    assert_allclose(found / sizes, expected / sizes, atol=1e-5)
    assert_allclose(fit.price(grid), price(), atol=2e-5)


@pytest.mark.parametrize("kind", SIDES)
@pytest.mark.parametrize(
    ("model", "alpha"), [(SABR(), 2.0), (SABR(beta=None, shift=5), 2.0), (SABR(beta=0, vol="normal"), 20.0)], ids=repr
)
def test_sabr_greeks_match_quantlib(model, alpha, kind):
    beta, T = 0.5 if model.beta is None else model.beta, 1.5
    strikes = np.array([50, 90, 100 * np.exp((RATE - DIVIDEND) * T), 103, 170])

    def price(spot=0.0, bump=0.0, passed=0.0):
        left = T - passed
        forward, discount = (100 + spot) * np.exp((RATE - DIVIDEND) * left), np.exp(-RATE * left)

        def one(strike):
            if model.vol == "normal":  # with beta at zero QuantLib's expansion is not Hagan's exact limit
                z = 0.6 / (alpha + bump) * (forward - strike)
                ratio = z / np.log((np.sqrt(1 + 0.6 * z + z**2) + z + 0.3) / 1.3) if abs(z) > 1e-9 else 1
                vol = (alpha + bump) * ratio * (1 + (2 - 3 * 0.3**2) * 0.6**2 / 24 * left)
                return ql.bachelierBlackFormula(SIDES[kind], strike, forward, vol * np.sqrt(left), discount)
            vol = ql.shiftedSabrVolatility(strike, forward, left, alpha + bump, beta, 0.6, -0.3, model.shift)
            return ql.blackFormula(SIDES[kind], strike, forward, vol * np.sqrt(left), discount, model.shift)

        return np.array(list(map(one, strikes)))

    fit = held_at(model, {"alpha": alpha, "rho": -0.3, "nu": 0.6} | ({"beta": beta} if model.beta is None else {}))
    grid = {"maturity": T, "strike": strikes, "type": kind} | MARKET
    vega, theta = differences(lambda bump: price(bump=bump), 0.01)[0], differences(lambda t: price(passed=t), 0.01)[0]
    assert_allclose(fit.greeks(grid), np.column_stack([*differences(price, 0.2), vega, theta]), rtol=1e-5, atol=1e-8)
    assert_allclose(fit.price(grid), price(), rtol=1e-10)


@pytest.mark.slow
def test_forwards_alone_imply_the_spot_and_each_date_has_its_own_variance():
    contracts = pd.DataFrame({"maturity": np.repeat([0.1, 0.5, 1], 2), "strike": [95, 105] * 3} | MARKET)
    days = {"2024-03-01": 0.03, "2024-03-04": 0.06}
    history = pd.concat([contracts.assign(date=day) for day in days], ignore_index=True)
    history["forward"] = 100 * np.exp((RATE - DIVIDEND) * history["maturity"])
    quotes = history.drop(columns=["spot", "dividend"]).assign(implied_vol=0.2)
    fit = Heston().fit(quotes, fixed=HESTON | {"v0": list(days.values())}, method="newton", starts=1)
    expected = pd.concat([held_at(Heston(), HESTON | {"v0": v0}).greeks(contracts) for v0 in days.values()])
    assert_allclose(fit.greeks(), expected, rtol=1e-9)


def test_equal_models_share_one_function_of_greeks():
    assert fourier_greeks._function(Heston(), 5) is fourier_greeks._function(Heston(), 5)


def test_a_negative_forward_is_its_own_underlying():
    model, params = SABR(beta=0, vol="normal"), {"alpha": 0.005, "rho": 0.0, "nu": 0.0, "noise": 1e-4}
    quotes = {"maturity": 4.0, "strike": [-0.01, -0.002, 0.01], "forward": -0.002, "implied_vol": 0.005}
    density = 1 / np.sqrt(2 * np.pi)
    expected = [0.5, density / 0.01, 2 * density, -0.005 * density / 4]
    assert_allclose(model.fit(quotes, fixed=params, method="newton", starts=1).greeks().iloc[1], expected)
