"""Vasicek and CIR on one series."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import QuantLib as ql
from numpy.testing import assert_allclose
from scipy import special, stats

import mlesuite as ms
from mlesuite.models import CIR, Vasicek
from tests import datasets
from tests.cases.rates import MONTH, one_month
from tests.monte_carlo import assert_mean

pytestmark = pytest.mark.xdist_group("rates")
(RATE,) = one_month()
BOTH = pytest.mark.parametrize("model", [Vasicek(MONTH), CIR(MONTH)], ids=["Vasicek", "CIR"])

# Vasicek by the closed form of an AR(1). CIR by NumPy's scaled Bessel function, checked with scipy.stats.ncx2 and R.
REFERENCE = {
    Vasicek: {
        "loglik": 1956.691838,
        "params": [0.24046285, 0.053275412, 0.021102352],
        "hessian": [0.100444, 0.0133718, 0.000654064],
        "opg": [0.0857133, 0.019664, 0.000262799],
        "sandwich": [0.194811, 0.0165737, 0.00170525],
    },
    CIR: {
        "loglik": 2107.3027978,
        "params": [0.16549054, 0.055558335, 0.082551675],
        "hessian": [0.0822338, 0.0191705, 0.00255458],
        "opg": [0.0643695, 0.0173417, 0.00137895],
        "sandwich": [0.109666, 0.0232623, 0.0049902],
    },
}


def named(*values):
    return dict(zip(["kappa", "theta", "sigma"], values))


def transition(model, kappa, theta, sigma, before, dt):
    """The distribution of a later rate, from SciPy."""
    kept = np.exp(-kappa * dt)
    if isinstance(model, Vasicek):
        return stats.norm(theta + (before - theta) * kept, sigma * np.sqrt((1 - kept**2) / (2 * kappa)))
    c = 2 * kappa / (sigma**2 * (1 - kept))
    return stats.ncx2(4 * kappa * theta / sigma**2, 2 * c * before * kept, scale=1 / (2 * c))


@BOTH
def test_the_one_month_rate(model):
    fit, expected = model.fit(RATE), REFERENCE[type(model)]
    assert (fit.status, fit.nobs) == ("ok", 530)
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    assert_allclose(fit.params, expected["params"], rtol=1e-5)
    for kind in "hessian", "opg", "sandwich":
        assert_allclose(fit.with_cov(kind).se, expected[kind], rtol=1e-3)
    kappa, error = expected["params"][0], expected["hessian"][0]
    assert_allclose(fit.derived.loc["half_life"], np.log(2) * np.array([1 / kappa, error / kappa**2]), rtol=1e-3)
    assert model.fit(RATE.to_frame()).loglik == fit.loglik


def test_the_feller_ratio_has_an_error():
    fit = CIR(MONTH).fit(RATE)
    assert_allclose(fit.derived.loc["feller_ratio"], fit.derive(lambda p: 2 * p.kappa * p.theta / p.sigma**2))


@BOTH
def test_a_gap_is_a_longer_step(model):
    gappy = RATE.mask(np.random.default_rng(0).random(len(RATE)) < 0.3)
    fit, (rows,) = model.fit(gappy), np.nonzero(gappy.notna())
    seen = gappy.dropna().to_numpy()
    distribution = transition(model, *fit.params, seen[:-1], np.diff(rows) * MONTH)
    assert fit.nobs == len(rows) - 1
    assert fit.loglik == pytest.approx(distribution.logpdf(seen[1:]).sum(), abs=1e-7)
    assert_allclose(fit.pit.dropna(), distribution.cdf(seen[1:]), atol=1e-9)
    assert_allclose(fit.residuals.dropna(), (seen[1:] - distribution.mean()) / distribution.std(), atol=1e-9)


@pytest.mark.parametrize("shape", [0.01, 0.3, 1, 2.5, 20, 26, 400])
def test_the_cir_density_on_both_sides_of_its_switch(shape):
    """Shapes below one break Feller's condition, and the largest arguments are those of daily data."""
    kappa, sigma = 0.5, 0.1
    c = 2 * kappa / (sigma**2 * -np.expm1(-kappa * MONTH))
    for v in 1e-12, 0.01, 1, 5, 12, 12.6, 13, 40, 3000, 1e6:
        u, q = 1.01 * v, shape - 1
        if (bessel := special.ive(q, 2 * np.sqrt(u * v))) > 1e-280:
            expected = np.log(c * bessel) - (np.sqrt(u) - np.sqrt(v)) ** 2 + q / 2 * np.log(v / u)
            rates = [u / c * np.exp(kappa * MONTH), v / c]
            found = CIR(MONTH).loglik(named(kappa, shape * sigma**2 / (2 * kappa), sigma), rates)
            assert found == pytest.approx(expected, abs=1e-9)


def test_the_cir_density_where_scipy_underflows():
    """kappa = 5 and sigma = 0.01 over a quarter, restated for a month. The figure is that of the chi-square."""
    c = 2 * 5 / (0.01**2 * -np.expm1(-1.25))
    found = CIR(MONTH).loglik(named(15, 0.05, 0.01 * np.sqrt(3)), [0.05, 0.051])
    assert found - np.log(2 * c) == pytest.approx(-7.260087, abs=1e-6)


@pytest.mark.parametrize("truth", [(0.5, 0.04, 0.4), (0.02, 0.05, 0.01)], ids=["Feller fails", "as daily data"])
def test_cir_recovers_a_path_drawn_by_scipy(truth):
    rng, rates = np.random.default_rng(0), [truth[1]]
    kappa, theta, sigma = truth
    c = 2 * kappa / (sigma**2 * -np.expm1(-kappa * MONTH))
    for _ in range(10_000):
        rates.append(
            rng.noncentral_chisquare(4 * kappa * theta / sigma**2, 2 * c * rates[-1] * np.exp(-kappa * MONTH)) / (2 * c)
        )
    fit = CIR(MONTH).fit(rates)
    assert fit.status == "ok"
    assert (abs(fit.params - list(truth)) < 3.5 * fit.se).all()


@BOTH
def test_forecasts_risk_and_paths_follow_the_exact_law(model):
    fit = model.fit(RATE)
    distribution = transition(model, *fit.params, RATE.iloc[-1], np.arange(1, 61) * MONTH)
    assert_allclose(fit.forecast(60), np.column_stack([distribution.mean(), distribution.var()]))
    last = fit.paths(60, 50_000, seed=0).loc[60]
    assert stats.kstest(last, transition(model, *fit.params, RATE.iloc[-1], 5).cdf).pvalue > 1e-5
    distribution = transition(model, *fit.params, RATE.iloc[-1], MONTH)
    assert_allclose(
        RATE.iloc[-1] - fit.risk(0.99),
        [distribution.ppf(0.01), distribution.expect(ub=distribution.ppf(0.01)) / 0.01],
        rtol=1e-6,
    )


@pytest.mark.parametrize("values", [(0.24, 0.053, 0.021), (0.004, 0.03, 0.01), (6.0, 0.02, 0.3)])
def test_bond_prices_equal_quantlib(values):
    kappa, theta, sigma = values
    maturities, now = [0.01, 0.25, 1, 5, 10, 30], RATE.iloc[-1]
    for model, peer in (Vasicek, ql.Vasicek(now, *values)), (CIR, ql.CoxIngersollRoss(now, theta, kappa, sigma)):
        fit = model(MONTH).fit(RATE, fixed=named(*values))
        assert_allclose(fit.discount(maturities), [peer.discountBond(0, t, now) for t in maturities], rtol=1e-10)
        yields = [-np.log(peer.discountBond(0, t, 0.01)) / t for t in maturities]
        assert_allclose(fit.zero_curve(maturities, rate=0.01), yields, atol=1e-10)
        assert fit.zero_curve(0).item() == pytest.approx(now)


@BOTH
def test_survival_is_the_mean_over_paths_of_the_intensity(model):
    fit = model.fit(RATE)
    paths = np.vstack([np.full(20_000, RATE.iloc[-1]), fit.paths(120, 20_000, seed=0)])
    simulated = np.exp(-np.trapezoid(paths, dx=MONTH, axis=0) / 0.4)
    assert_mean(simulated, fit.survival(["10Y"], recovery=0.6).item())
    assert_allclose(fit.survival([1, 5], recovery=0), fit.discount([1, 5]))
    assert (fit.survival([1, 5], se=True)["se"] > 0).all()


@pytest.mark.exhaustive
@pytest.mark.slow
def test_a_short_sample_is_warned_of_and_the_bootstrap_corrects_it():
    """Ten years, in which the mean estimate of a kappa of 0.2 is about 0.7."""
    model, truth = Vasicek(MONTH), named(0.2, 0.05, 0.01)
    with pytest.warns(ms.FitWarning):
        fits = [model.fit(model.simulate(truth, 121, seed=seed), method="newton") for seed in range(200)]
    assert np.mean([fit.params["kappa"] for fit in fits]) == pytest.approx(0.71, abs=0.1)
    assert all("short for kappa" in " ".join(fit.remarks()) for fit in fits[:10])
    corrected = [fit.bootstrap(38).loc["kappa", "corrected"] for fit in fits[:40]]
    assert np.mean(corrected) == pytest.approx(0.3, abs=0.17)
    assert "short for kappa" not in str(model.fit(model.simulate(truth | {"kappa": 2}, 1200, seed=0)))


@pytest.mark.exhaustive
@pytest.mark.slow(compile="always")
@pytest.mark.filterwarnings("ignore:.* is boundary")
@pytest.mark.parametrize(("bend", "status"), [(0.9, "ok"), (2, "boundary")])
def test_the_bootstrap_keeps_samples_without_mean_reversion(bend, status):
    fit = Vasicek(MONTH).fit(RATE[:150] + 0.1 * np.linspace(0, 1, 150) ** bend)
    (kappa, theta, sigma), table = fit.params, fit.bootstrap(500)
    paths, rng = [np.full(20_000, RATE.iloc[0])], np.random.default_rng(0)
    for _ in range(149):
        paths.append(transition(fit.model, kappa, theta, sigma, paths[-1], MONTH).rvs(random_state=rng))
    before, after = (part - part.mean(axis=0) for part in (np.array(paths[:-1]), np.array(paths[1:])))
    estimates = -np.log((before * after).sum(axis=0) / (before**2).sum(axis=0)) / MONTH
    assert (fit.status, table.attrs["failed"]) == (status, 0)
    assert (estimates < 0).mean() > 0.1
    margin = 3 * estimates.clip(0).std() / np.sqrt(500)
    assert table.loc["kappa", "bias"] == pytest.approx(estimates.clip(0).mean() - kappa, abs=margin)
    assert estimates[estimates > 0].mean() - estimates.clip(0).mean() > margin  # leaving them out would show


@pytest.mark.slow
@BOTH
@pytest.mark.parametrize("method", ["find_map", "newton"])
def test_a_sample_that_does_not_revert_is_a_boundary(model, method):
    rising = 0.01 * np.exp(np.cumsum(np.random.default_rng(0).normal(0.03, 0.02, 60)))
    with pytest.warns(ms.FitWarning, match="no mean reversion"):
        fit = model.fit(rising, method=method)
    assert fit.status == "boundary" and fit.se[["kappa", "theta"]].isna().all() and len(fit.solutions) == 1
    assert fit.params["kappa"] * fit.params["theta"] == pytest.approx(np.diff(rising).mean() / MONTH, rel=0.35)
    assert fit.forecast(1)["mean"].item() == pytest.approx(rising[-1], rel=0.03)
    assert np.isfinite(fit.zero_curve()).all() and fit.plot()._repr_png_()


@BOTH
def test_rows_without_memory_leave_kappa_undetermined(model):
    with pytest.warns(ms.FitWarning, match="kappa"):
        fit = model.fit(0.05 + np.diff(np.random.default_rng(0).normal(0, 0.002, 300)))
    assert fit.status == "not_identified" and np.isnan(fit.se["kappa"])


@pytest.mark.slow
@BOTH
def test_plain_pymc_finds_the_same_point(model):
    rates = model.simulate(named(1.0, 1.0, 0.5), 600, seed=0)
    found = pm.find_MAP(model=model.to_pymc(rates), jitter=False, progressbar=False, return_inferencedata=True)[
        "posterior"
    ]
    fit = model.fit(rates, check_units=False)
    assert_allclose([found[name].item() for name in fit.params.index], fit.params, rtol=2e-3)


def test_cir_refuses_zero_and_negative_rates_with_their_dates():
    bills = datasets.french_factors()["RF"] / 100
    bills.index = pd.period_range("1926-07", periods=len(bills), freq="M")
    with pytest.raises(
        ms.DataError, match=r"'RF' must be above zero for CIR, but is not at 1932-.*Vasicek|1933-.*Vasicek"
    ):
        CIR(MONTH).fit(bills)
    assert Vasicek(MONTH).fit(bills).status == "ok"


@BOTH
def test_bad_input(model):
    with pytest.raises(ms.DataError, match=r"'r1' must be in decimals.*divide by 100"):
        model.fit(100 * RATE)
    assert model.fit(100 * RATE, check_units=False).status == "ok"
    with pytest.raises(ms.DataError, match="Too few rows"):
        model.fit(RATE[:3])
    with pytest.raises(ms.DataError, match="constant"):
        model.fit([0.05] * 30)
    with pytest.raises(ValueError, match="`dt` is in years"):
        type(model)(252)
    with pytest.raises(ValueError, match="`recovery`"):
        model.fit(RATE).survival([1], recovery=40)
    with pytest.raises(ms.DataError, match="not -1"):
        model.fit(RATE).zero_curve([1, -1])
    with pytest.raises(TypeError, match="`first` does not apply"):
        model.simulate(named(1, 0.05, 0.01), 10, first=0.01)
    assert model.simulate(named(1, 0.05, 0.01), 10, initial=0.01).iloc[0] == 0.01
