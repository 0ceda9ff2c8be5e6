"""Merton's model from equity and from spreads, against SciPy, QuantLib and the reference."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import QuantLib as ql
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.optimize import brentq, least_squares
from scipy.special import ndtr
from scipy.stats import norm

import mlesuite as ms
from mlesuite.model.simulation import one_step
from mlesuite.models import Merton, MertonSpreads
from tests import datasets
from tests.cases.credit import quoted_curve

DAILY = Merton(1 / 252)
pytestmark = pytest.mark.xdist_group(DAILY.title)

# Computed in NumPy. The first agrees with the R package DtD 0.2.2 to 1e-7.
REFERENCE = {
    "short": {
        "dt": 1 / 10,
        "facts": (19, -50.339228983, 115.39828, 4.3599368),
        "params": [0.080528703, 0.10132221],
        "hessian": [0.0735318, 0.0167111],
        "opg": [0.0832725, 0.0244141],
        "sandwich": [0.0729537, 0.0127736],
    },
    "daily": {
        "dt": 1 / 252,
        "facts": (1008, -1170.8510576, 70.324454, -0.61981042),
        "params": [-0.068469358, 0.19787024],
        "hessian": [0.0989351, 0.00663905],
        "opg": [0.0992079, 0.00691419],
        "sandwich": [0.098664, 0.00637493],
    },
}


def call(assets, debt, rate, sigma, years):
    """By SciPy, since QuantLib's normal distribution loses digits far out of the money."""
    strike, deviation = debt * np.exp(-rate * years), sigma * np.sqrt(years)
    d1 = np.log(assets / strike) / deviation + deviation / 2
    return assets * ndtr(d1) - strike * ndtr(d1 - deviation)


def bond_spread(assets, debt, rate, sigma, years):
    put = ql.blackFormula(ql.Option.Put, debt, assets * np.exp(rate * years), sigma * np.sqrt(years))
    return -np.log1p(-put / debt) / years


def firm(n=300, seed=0, sigma=0.3, assets=110):
    """Simulated apart from the model, with debt, rate and maturity that vary."""
    rng = np.random.default_rng(seed)
    values = assets * np.exp(np.cumsum(rng.normal(0, sigma / np.sqrt(252), n)))
    frame = pd.DataFrame({"debt": 90 + rng.uniform(size=n), "rate": rng.uniform(-0.01, 0.03, n)})
    frame["maturity"] = np.linspace(3, 1, n)
    frame["equity"] = [call(v, d, r, sigma, t) for v, (d, r, t) in zip(values, frame.to_numpy())]
    return frame.assign(assets=values).set_axis(pd.bdate_range("2020-01-01", periods=n))


def duan(frame, mu, sigma, dt=1 / 252):
    """The log-likelihood by root finding, where a dropped row makes a longer step."""
    steps = dt * np.diff(np.flatnonzero(frame.notna().all(axis=1)))
    equity, debt, rate, years = frame.dropna()[["equity", "debt", "rate", "maturity"]].to_numpy().T
    rows = zip(equity, debt, rate, years)
    assets = [
        brentq(lambda v, e, *terms: call(v, *terms) - e, e, e + 2 * d, (e, d, r, sigma, t)) for e, d, r, t in rows
    ]
    d1 = (np.log(assets / debt) + (rate + sigma**2 / 2) * years) / (sigma * np.sqrt(years))
    interest = debt[:-1] * np.expm1(rate[1:] * steps)
    issued = np.diff(debt) - np.median([0 * interest, interest, np.diff(debt)], axis=0)
    proceeds = issued * ((assets - equity) / debt)[:-1]
    density = norm.logpdf(
        np.log(assets[1:] / (assets[:-1] + proceeds)), (mu - sigma**2 / 2) * steps, sigma * np.sqrt(steps)
    )
    return (density - np.log(assets[1:]) - norm.logcdf(d1[1:])).sum()


@pytest.fixture(scope="module")
def fit():
    return DAILY.fit(firm())


@pytest.mark.parametrize("name", REFERENCE)
def test_matches_the_reference(name):
    expected, frame = REFERENCE[name], datasets.reference(f"merton_dtd_{name}.csv")
    fit = Merton(expected["dt"]).fit(frame)
    assert fit.status == "ok"
    assert_allclose(fit.params, expected["params"], atol=2e-6)
    assert_allclose([fit.nobs, fit.loglik], expected["facts"][:2], atol=1e-6)
    assert_allclose(fit.states[["asset_value", "distance_to_default"]].iloc[-1], expected["facts"][2:], atol=2e-5)
    assert fit.default_probability(1) == pytest.approx(norm.sf(expected["facts"][3]), rel=1e-4)
    for kind in "hessian", "opg", "sandwich":
        assert_allclose(fit.with_cov(kind).se, expected[kind], rtol=1e-4)


@pytest.mark.parametrize("sigma", [0.002, 0.03, 0.3, 2.5])
@pytest.mark.parametrize("assets", [15, 110, 1e5])
def test_likelihood_equals_root_finding_from_distress_to_safety(assets, sigma):
    frame = firm(12, assets=assets)
    frame.iloc[[3, 4], 0], frame.iloc[8, 3] = np.nan, np.nan
    assert DAILY.loglik({"mu": 0.1, "sigma": sigma}, frame) == pytest.approx(duan(frame, 0.1, sigma), rel=1e-8)


def test_assets_are_recovered_at_the_true_volatility():
    frame = firm()
    assert_allclose(DAILY.fit(frame, fixed={"sigma": 0.3}).states["asset_value"], frame["assets"], rtol=1e-11)


def test_spreads_and_chances_equal_quantlib_with_their_errors(fit):
    last = firm().iloc[-1]

    def assets(sigma):
        return brentq(lambda v: call(v, last.debt, last.rate, sigma, 1) - last.equity, 1, 1000, xtol=1e-13)

    def spread(p):
        return bond_spread(assets(p.sigma), last.debt, last.rate, p.sigma, 4)

    def chance(p, drift=None):
        forward = assets(p.sigma) * np.exp(4 * (drift or p.mu))
        return ql.blackFormulaCashItmProbability(ql.Option.Put, last.debt, forward, 2 * p.sigma)

    assert_allclose(fit.spread([1, 4], se=True).loc[4], fit.derive(spread), rtol=1e-5)
    found = fit.default_probability(4, se=True)
    assert_allclose(found[:2], fit.derive(chance), rtol=1e-5)
    assert 0 < found["lower"] < found["estimate"] < found["upper"] < 1
    assert fit.default_probability([4], risk_neutral=True)[4] == pytest.approx(chance(fit.params, last.rate))
    assert_allclose(fit.states.filter(like="asset").iloc[-1], fit.derive(lambda p: assets(p.sigma)), rtol=1e-5)


def test_fitted_values_are_the_mean_of_next_equity(fit):
    (mu, sigma), last, before = fit.params, firm().iloc[-1], fit.states["asset_value"].iloc[-2]
    debt, equity = firm().iloc[-2][["debt", "equity"]]
    issued = last.debt - np.median([debt, last.debt, debt * np.exp(last.rate / 252)])
    before += issued * (before - equity) / debt

    def integrand(z):
        assets = before * np.exp((mu - sigma**2 / 2) / 252 + sigma * z / np.sqrt(252))
        return norm.pdf(z) * call(assets, last.debt, last.rate, sigma, 1)

    assert fit.fitted.iloc[-1] == pytest.approx(quad(integrand, -9, 9)[0])
    assert_allclose(fit.pit, norm.cdf(fit.residuals))
    drawn = one_step(fit.likelihood, fit.solution.x, np.random.default_rng(0))
    assert np.std((drawn - fit.fitted).iloc[1:]) == pytest.approx(np.std((fit.data.y - fit.fitted).iloc[1:]), rel=0.2)


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_currency_row_order_and_letter_case_change_nothing(fit, unit):
    frame = firm()
    frame[["equity", "debt"]] *= unit
    other = DAILY.fit(frame.rename(columns=str.title)[::-1])
    assert_allclose(other.params, fit.params, atol=1e-5)
    assert other.loglik == pytest.approx(fit.loglik - fit.nobs * np.log(unit))


def test_the_maturity_that_is_asked_for_outranks_the_column():
    frame = firm(40)
    fit = Merton(1 / 252, maturity=2).fit(frame)
    assert fit.loglik == pytest.approx(duan(frame.assign(maturity=2), *fit.params))
    assert "not that of the column" in str(fit)


def bank(kind, step):
    """Ten years of a bank, and the volatility that its returns had. Its debt changes by `step` each quarter."""
    returns, days = np.random.default_rng(0).normal(0.06 / 252, 0.05 / np.sqrt(252), 2520), np.arange(2520)
    reported = 88 * (1 + step) ** (days // 63)
    debt, assets = reported if kind == "issued" else 88 * (1 + step) ** (days / 63), [100.0]
    for change, log_return in zip(np.diff(debt), returns[1:]):
        assets.append((assets[-1] + change) * np.exp(log_return))
    equity = call(np.array(assets), debt, 0.02, 0.05, 1)
    return pd.DataFrame({"equity": equity, "debt": reported, "rate": 0.02}), returns[1:].std() * np.sqrt(252)


@pytest.mark.parametrize(("kind", "step"), [("issued", 0.03), ("issued", -0.03), ("smooth", 0.03)])
def test_a_change_in_debt_is_no_return_on_the_assets(kind, step):
    frame, volatility = bank(kind, step)
    assert DAILY.fit(frame).params["sigma"] == pytest.approx(volatility, rel=0.02)


def test_simulation_draws_the_residuals_of_the_likelihood():
    truth, debt = {"mu": 0.05, "sigma": 0.3}, np.repeat([80, 120, 30, 31, 90], 10)
    frame = DAILY.simulate(truth, seed=3, debt=debt, equity=10)
    assert_allclose(DAILY.fit(frame, fixed=truth).residuals[1:], np.random.default_rng(3).normal(size=50)[1:])


def test_simulation_keeps_the_given_columns():
    debt = firm(30)["debt"]
    frame = DAILY.simulate({"mu": 0, "sigma": 0.2}, seed=0, debt=debt, rate=0.03, equity=7)
    assert frame["debt"].equals(debt)
    assert (frame["equity"].iloc[0], frame["rate"].iloc[-1]) == (7, 0.03)
    with pytest.raises(ms.DataError, match="lengths agree"):
        DAILY.simulate({"mu": 0, "sigma": 0.2}, 10, debt=debt)


@pytest.mark.exhaustive
@pytest.mark.slow
def test_plain_pymc_reaches_the_same_maximum(fit):
    options = {"jitter": False, "progressbar": False, "return_inferencedata": True}
    found = pm.find_MAP(model=DAILY.to_pymc(firm()), **options)["posterior"]
    assert_allclose([found["mu"].item(), found["sigma"].item()], fit.params, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda f: f.drop(columns="rate"), "'rate' is missing"),
        (lambda f: f["equity"], "DataFrame"),
        (lambda f: f.assign(equity=f.equity.diff()), "'equity' must be positive.*2020-01"),
        (lambda f: f.assign(debt=0), "'debt' must be positive"),
        (lambda f: f.assign(rate=3.5), "'rate' must be in decimals"),
        (lambda f: f.assign(debt=5e9), "units differed"),
        (lambda f: f.assign(equity=5), "constant"),
        (lambda f: f[:2], "Too few rows"),
    ],
)
def test_bad_firms_are_refused(change, words):
    with pytest.raises(ms.DataError, match=words):
        DAILY.fit(change(firm(30)))


def test_bad_times_are_refused(fit):
    for make in lambda: Merton(252), lambda: Merton(1 / 12, 0), lambda: fit.spread([1, 0]), lambda: fit.spread("long"):
        with pytest.raises(ValueError, match="years"):
            make()


def exact_curve(leverage, sigma):
    years = np.array([0.5, 1, 2, 3, 5, 7, 10, 20])
    return pd.DataFrame({"Maturity": years, "SPREAD": [bond_spread(1, leverage, 0, sigma, t) for t in years]})


@pytest.mark.parametrize(("leverage", "sigma"), [(0.15, 0.3), (0.5, 0.12), (0.6, 0.25), (0.95, 0.03), (1.3, 0.6)])
def test_exact_spreads_give_the_firm_back(leverage, sigma):
    with pytest.warns(ms.FitWarning, match="fitted exactly"):
        fit = MertonSpreads().fit(exact_curve(leverage, sigma))
    assert fit.status == "boundary"
    assert_allclose(fit.params[:2], [leverage, sigma], rtol=1e-7)
    chance = ql.blackFormulaCashItmProbability(ql.Option.Put, leverage, 1, sigma * np.sqrt(5))
    assert fit.default_probability(5) == pytest.approx(chance, rel=1e-6)


def test_a_curve_simulated_without_noise_is_exact():
    expected = exact_curve(0.6, 0.25)
    curve = MertonSpreads().simulate({"leverage": 0.6, "sigma": 0.25, "noise": 0}, maturity=expected["Maturity"])
    assert_allclose(curve["spread"], expected["SPREAD"], rtol=1e-10)


def test_the_bootstrap_is_of_this_firm_on_its_last_date(fit):
    errors = fit.bootstrap(100)["se"]
    assert errors["distance_to_default"] == pytest.approx(fit.derived.loc["distance_to_default", "se"], rel=0.25)


def test_noisy_spreads_give_least_squares():
    (frame,) = quoted_curve()
    fit = MertonSpreads().fit(frame)

    def errors(firm):
        return 1e4 * ([bond_spread(1, firm[0], 0, firm[1], t) for t in frame["maturity"]] - frame["spread"])

    found = least_squares(errors, [0.5, 0.3], xtol=1e-14)
    noise = np.sqrt(np.mean(found.fun**2))
    assert_allclose(fit.params, [*found.x, noise / 1e4], rtol=1e-5)
    assert_allclose(fit.se[:2], noise * np.sqrt(np.linalg.inv(found.jac.T @ found.jac).diagonal()), rtol=0.02)
    assert_allclose(fit.spread(frame["maturity"]), fit.fitted)
    with pytest.raises(ValueError, match="risk-neutral"):
        fit.default_probability(1, risk_neutral=False)


def test_one_maturity_cannot_tell_leverage_from_volatility():
    with pytest.warns(ms.FitWarning, match="leverage and sigma"):
        fit = MertonSpreads().fit({"maturity": 5, "spread": [0.010, 0.011, 0.012, 0.0105]})
    assert fit.status == "not_identified"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda f: f.assign(spread=100 * f.spread), "'spread' must be a decimal"),
        (lambda f: f.assign(maturity=365 * f.maturity), "'maturity' must be in years"),
        (lambda f: f.assign(maturity=f.maturity - 1), "'maturity' must be positive.*row 0"),
        (lambda f: f.assign(spread=0), "no positive value"),
        (lambda f: f[:2], "Too few rows"),
    ],
)
def test_bad_curves_are_refused(change, words):
    with pytest.raises(ms.DataError, match=words):
        MertonSpreads().fit(change(*quoted_curve()))
