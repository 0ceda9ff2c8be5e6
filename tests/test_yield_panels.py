"""Vasicek, CIR and Hull-White on panels. The curves are drawn with NumPy and priced by QuantLib."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import solve_ivp

import mlesuite as ms
from mlesuite.models import CIR, HullWhite, Vasicek
from mlesuite.models.rates.curves import years
from tests.cases.rates import MONTH, us_yields
from tests.monte_carlo import assert_mean

pytestmark = pytest.mark.xdist_group("rates")
YIELDS = us_yields()
TAU = YIELDS.columns.to_numpy()
ALL = pytest.mark.parametrize("model", [Vasicek(MONTH), CIR(MONTH), HullWhite(MONTH)], ids=lambda m: type(m).__name__)


def priced(peer, rates, time=0.0):
    return np.array([[-np.log(peer.discountBond(time, time + tau, rate)) / tau for tau in TAU] for rate in rates])


def assert_recovers(model, curves, truth):
    noisy = curves + np.random.default_rng(1).normal(0, truth["noise"], curves.shape)
    fit = model.fit(pd.DataFrame(noisy, columns=TAU))
    assert fit.status == "ok"
    assert (abs(fit.params - pd.Series(truth)) < 3.5 * fit.se).all()
    return fit


def test_vasicek_recovers_its_parameters_and_prices_as_quantlib():
    truth = {"kappa": 0.3, "theta": 0.05, "sigma": 0.015, "risk_premium": 0.4, "noise": 0.0005}
    rates, kept = [0.05], np.exp(-0.3 * MONTH)
    for shock in np.random.default_rng(0).normal(0, 0.015 * np.sqrt((1 - kept**2) / 0.6), 1500):
        rates.append(0.05 + kept * (rates[-1] - 0.05) + shock)
    curves = priced(ql.Vasicek(0.05, 0.3, 0.05, 0.015, 0.4), rates)
    fit = assert_recovers(Vasicek(MONTH), curves, truth)
    assert_allclose(fit.states["smoothed[short_rate]"], rates, atol=1e-3)
    assert_allclose(fit.fitted_curves, curves, atol=1e-3)
    now = fit.states["filtered[short_rate]"].iloc[-1]
    assert_allclose(fit.zero_curve(), priced(ql.Vasicek(now, *fit.params[:4]), [now])[0], atol=1e-12)


def test_cir_recovers_its_parameters_and_prices_as_quantlib():
    def peer(kappa, theta, sigma, premium):
        return ql.CoxIngersollRoss(0.05, kappa * theta / (kappa - premium), kappa - premium, sigma)

    truth = {"kappa": 0.5, "theta": 0.05, "sigma": 0.07, "risk_premium": 0.2, "noise": 0.0005}
    rng, rates, kept = np.random.default_rng(0), [0.05], np.exp(-0.5 * MONTH)
    scale = 0.07**2 * (1 - kept) / 2
    for _ in range(1500):
        rates.append(scale * rng.noncentral_chisquare(0.1 / 0.07**2, rates[-1] * kept / scale))
    fit = assert_recovers(CIR(MONTH), priced(peer(0.5, 0.05, 0.07, 0.2), rates), truth)
    assert_allclose(fit.zero_curve(rate=0.03), priced(peer(*fit.params[:4]), [0.03])[0], atol=1e-12)
    assert "quasi-likelihood" in str(fit)


def test_cir_prices_where_the_risk_neutral_rate_explodes():
    """QuantLib refuses a negative speed, so the bond's Riccati equations are stepped through instead."""
    fit = CIR(MONTH).fit(YIELDS, fixed={"kappa": 0.1, "theta": 0.04, "sigma": 0.08, "risk_premium": 0.3})
    solved = solve_ivp(
        lambda _, x: [0.004 * x[1], 1 + 0.2 * x[1] - 0.0032 * x[1] ** 2],
        (0, 10),
        [0, 0],
        t_eval=TAU,
        rtol=1e-11,
        atol=1e-13,
    )
    assert_allclose(fit.zero_curve(rate=0.05), np.array([1, 0.05]) @ solved.y / TAU, rtol=1e-8)


def moved(curve, kappa, sigma, premium, shock):
    """QuantLib's Hull-White curve a month on, from today's curve and a standard normal shock."""
    today, days = ql.Date(1, 1, 2000), ql.Thirty360(ql.Thirty360.BondBasis)
    dates = [today + ql.Period(int(months), ql.Months) for months in (0, *np.round(12 * TAU), 240)]
    zeros = ql.ZeroCurve(dates, [curve[0], *curve, curve[-1]], days)
    peer, B = ql.HullWhite(ql.YieldTermStructureHandle(zeros), kappa, sigma), (1 - np.exp(-kappa * MONTH)) / kappa
    mean = zeros.forwardRate(MONTH, MONTH, ql.Continuous, ql.NoFrequency).rate() + (sigma * B) ** 2 / 2
    spread = sigma * np.sqrt((1 - np.exp(-2 * kappa * MONTH)) / (2 * kappa))
    return priced(peer, [mean - premium * sigma * B + spread * shock], MONTH)[0]


def test_hull_white_is_the_normal_density_about_quantlibs_curve():
    curves, values = YIELDS.to_numpy()[-6:], (0.2, 0.03, 0.5)
    expected = 0
    for before, after in pairwise(curves):
        mean = moved(before, *values, 0)
        loading = moved(before, *values, 1) - mean
        expected += stats.multivariate_normal(mean, np.outer(loading, loading) + 0.001**2 * np.eye(10)).logpdf(after)
    params = dict(zip(["kappa", "sigma", "risk_premium", "noise"], [*values, 0.001]))
    assert HullWhite(MONTH).loglik(params, YIELDS[-6:]) == pytest.approx(expected, abs=1e-5)
    forecast = HullWhite(MONTH).fit(YIELDS[:-1], fixed=params).forecast(1)
    assert_allclose(forecast.to_numpy().reshape(2, -1), [mean, loading**2 + 0.001**2], rtol=1e-7)


def test_hull_white_recovers_its_parameters():
    truth = {"kappa": 0.15, "sigma": 0.008, "risk_premium": 0.3, "noise": 0.0002}
    rng, curves = np.random.default_rng(0), [YIELDS.iloc[-1].to_numpy()]
    for _ in range(400):
        curves.append(moved(curves[-1], 0.15, 0.008, 0.3, rng.normal()) + rng.normal(0, 0.0002, 10))
    fit = HullWhite(MONTH).fit(pd.DataFrame(curves, columns=TAU))
    assert fit.status == "ok" and fit.nobs == 400
    assert (abs(fit.params - pd.Series(truth)) < 3.5 * fit.se).all()
    assert_allclose(fit.zero_curve([0.01, 4, 30]), [curves[-1][0], curves[-1][7:9].mean(), curves[-1][-1]])


def test_hull_white_survival_is_vasiceks_on_a_vasicek_curve():
    fixed = {"kappa": 0.3, "sigma": 0.02, "risk_premium": 0.1, "noise": 0.005}
    vasicek, curves = Vasicek(MONTH).fit(YIELDS, fixed=fixed), YIELDS.copy()
    curves.iloc[-1] = vasicek.zero_curve()
    assert_allclose(HullWhite(MONTH).fit(curves, fixed=fixed).survival(), vasicek.survival())


def test_the_vasicek_panel_is_the_dense_density_of_the_cells_that_exist():
    params = {"kappa": 0.3, "theta": 0.05, "sigma": 0.02, "risk_premium": 0.2, "noise": 0.004}
    table = YIELDS[-8:].mask(np.random.default_rng(0).random((8, 10)) < 0.25)
    table.iloc[3] = np.nan
    mean, higher = priced(ql.Vasicek(0.05, 0.3, 0.05, 0.02, 0.2), [0.05, 1.05])
    memory = 0.02**2 / 0.6 * np.exp(-0.3 * MONTH * abs(np.subtract.outer(range(8), range(8))))
    cov = np.kron(memory, np.outer(higher - mean, higher - mean)) + 0.004**2 * np.eye(80)
    seen = table.notna().to_numpy().ravel()
    law = stats.multivariate_normal(np.tile(mean, 8)[seen], cov[np.ix_(seen, seen)])
    assert Vasicek(MONTH).loglik(params, table) == pytest.approx(law.logpdf(table.to_numpy().ravel()[seen]), abs=1e-7)


@ALL
def test_fits_real_yields_in_any_order_and_under_any_labels(model):
    fit = model.fit(YIELDS)
    assert fit.status == "ok"
    assert ((fit.fitted_curves - YIELDS).std() < 0.009).all()
    text = YIELDS.set_axis(["1M", "2 Mo", "0.25", "5m", "6M", "11M", "1Y", "3 Yr", "5", "10Y"], axis=1)
    assert model.fit(text.iloc[::-1, ::-1]).loglik == pytest.approx(fit.loglik, abs=1e-6)
    assert max(model.fit(YIELDS, starts=6).starts["loglik"]) == pytest.approx(fit.loglik, abs=1e-6)


@ALL
def test_gaps_leave_the_story_as_it_was(model):
    gappy = YIELDS.mask(np.random.default_rng(0).random(YIELDS.shape) < 0.05)
    gappy.iloc[[100, 101, 300]] = np.nan
    fit, whole = model.fit(gappy), model.fit(YIELDS)
    assert fit.nobs == whole.nobs - 3
    assert (abs(fit.params - whole.params) < 1.5 * whole.with_cov("sandwich").se).all()
    assert np.isfinite(fit.bootstrap(10)["se"]).all()


@ALL
def test_paths_have_the_moments_of_the_forecast(model):
    fit = model.fit(YIELDS)
    forecast, paths = fit.forecast(24).loc[24], fit.paths(24, 10_000, seed=0).loc[24].unstack()
    assert_mean(paths.T, forecast["mean"])
    assert_mean((paths.T - forecast["mean"]) ** 2, forecast["variance"])
    assert fit.forecast(24, weights={10.0: 1}).loc[24, "mean"] == pytest.approx(forecast["mean", 10.0])


@ALL
def test_curves_without_noise_are_unbounded_until_it_is_fixed(model):
    truth = model.fit(YIELDS).params.round(3)  # so that every processor draws the same curves
    exact = model.simulate({**truth, "noise": 0}, 100, seed=0, maturities=TAU)
    with pytest.warns(ms.FitWarning, match="noise collapses"):
        assert model.fit(exact, starts=1).status == "unbounded"
    fit = model.fit(exact, fixed={"noise": 1e-5})
    assert fit.status == "ok"
    assert fit.params["sigma"] == pytest.approx(truth["sigma"], abs=3 * fit.se["sigma"])


def test_maturities_from_text():
    labels = [2, "0.25", "3M", "10Y", " 1.5 Month", "13 weeks", "73d", "DGS6MO", "US2Y"]
    assert_allclose([years(label) for label in labels], [2, 0.25, 0.25, 10, 0.125, 0.25, 0.2, 0.5, 2])


@ALL
@pytest.mark.parametrize(
    ("table", "message"),
    [
        (100 * YIELDS, "percent"),
        (YIELDS.rename(columns={10.0: "r120"}), "'r120' is no maturity"),
        (YIELDS.rename(columns=lambda tau: round(12 * tau)), "'120' is no maturity"),
        (YIELDS.to_numpy(), "'0' is no maturity"),
        (YIELDS.rename(columns={10.0: "6M"}), "'0.5' and '6M' have the same maturity"),
        (YIELDS[:2], "Too few rows"),
    ],
    ids=["percent", "text", "months", "array", "twice", "short"],
)
def test_bad_panels(model, table, message):
    with pytest.raises(ms.DataError, match=message):
        model.fit(table)


def test_what_only_one_model_refuses():
    with pytest.raises(ms.DataError, match="takes a frame"):
        HullWhite(MONTH).fit(YIELDS[1.0])
    with pytest.raises(ms.DataError, match=r"above zero for CIR, but is not at 1946-12.*Vasicek"):
        CIR(MONTH).fit(YIELDS - 0.004)


def test_hull_white_estimates_the_cells_that_the_last_curve_lacks():
    gappy = YIELDS.copy()
    gappy.iloc[-1, -1] = np.nan
    fit = HullWhite(MONTH).fit(gappy)
    means, covs = fit.model.outlook(fit.point, fit.data.rows(slice(-1)), None).joint_moments(1)
    precision = np.linalg.inv(covs[0])[-1]
    expected = means[0, -1] - precision[:-1] @ (YIELDS.iloc[-1] - means[0]).to_numpy()[:-1] / precision[-1]
    curve = fit.zero_curve([5, 10], se=True)
    assert_allclose(curve["estimate"], [YIELDS.iloc[-1, -2], expected])
    assert_allclose(curve["se"], [0, precision[-1] ** -0.5], rtol=0.01)
    forecast, informed = fit.forecast(1), fit.apply(YIELDS).forecast(1)
    assert forecast["mean"].iloc[0, -1] == pytest.approx(expected, abs=5e-4)
    assert forecast["variance"].iloc[0, -1] > informed["variance"].iloc[0, -1]
    gappy.iloc[:-1, 0] = np.nan
    with pytest.raises(ms.DataError, match="No row has every maturity"):
        fit.apply(gappy).zero_curve()


def test_a_curves_error_covers_the_filtered_rate():
    fit = Vasicek(MONTH).fit(YIELDS)
    sd = fit.states["filtered_sd[short_rate]"].iloc[-1]
    assert fit.zero_curve(0, se=True)["se"].item() == pytest.approx(sd, rel=0.02)
    assert fit.discount(0.01, se=True)["se"].item() == pytest.approx(0.01 * sd, rel=0.02)
    assert fit.zero_curve(0.01, rate=0.05, se=True)["se"].item() < sd / 100
    with pytest.raises(ms.DataError, match="percent"):
        fit.zero_curve(1, rate=5)
