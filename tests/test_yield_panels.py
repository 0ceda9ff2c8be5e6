"""Vasicek, CIR and Hull-White on panels. The curves are drawn with NumPy and priced by QuantLib."""

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

import mlesuite as ms
from mlesuite.models import CIR, HullWhite, Vasicek
from mlesuite.models.rates.maturities import years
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


def nelson_siegel(level, slope, hump, years):
    """A curve that QuantLib knows at every month for 50 years, so that nothing is interpolated."""
    today, x = ql.Date(1, 1, 2000), np.arange(1e-9, 50, MONTH) / years
    zeros = level + (slope + hump) * -np.expm1(-x) / x - hump * np.exp(-x)
    dates = [today + ql.Period(months, ql.Months) for months in range(len(x))]
    return ql.ZeroCurve(dates, zeros.tolist(), ql.Thirty360(ql.Thirty360.BondBasis))


def exact_curves(first, kappa, sigma, tau, shocks, premium=0.0):
    """QuantLib's Hull-White curves, month by month from the `first`, given standard normal shocks."""
    peer, kept = ql.HullWhite(ql.YieldTermStructureHandle(first), kappa, sigma), np.exp(-kappa * MONTH)
    moves = sigma * (np.sqrt((1 - kept**2) / (2 * kappa)) * np.asarray(shocks) - premium * (1 - kept) / kappa)
    curves = []
    for month, factor in enumerate(lfilter([1], [1, -kept], np.r_[0, moves])):
        t = month * MONTH
        forward = first.forwardRate(t, t, ql.Continuous, ql.NoFrequency).rate()
        rate = forward + (sigma * np.expm1(-kappa * t) / kappa) ** 2 / 2 + factor
        curves.append([-np.log(peer.discountBond(t, t + years, rate)) / years for years in tau])
    return pd.DataFrame(curves, columns=tau)


def test_hull_white_is_the_normal_density_about_quantlibs_curve():
    """A flat curve leaves nothing to interpolate, and the filter's allowance for that is a variance."""
    flat, values = nelson_siegel(0.05, 0, 0, 1), {"kappa": 0.2, "sigma": 0.03, "risk_premium": 0.5, "noise": 0.001}
    still, moved = (exact_curves(flat, 0.2, 0.03, TAU, [shock], 0.5) for shock in (0, 1))
    mean, loading = still.loc[1], (moved - still).loc[1]
    roll_error = (0.02 / 0.03) ** 2 * TAU * loading**2 / 2
    distribution = stats.multivariate_normal(
        mean, np.outer(loading, loading) + np.outer(roll_error, roll_error) + 1e-6 * np.eye(10)
    )
    moved.loc[1] += np.linspace(-0.001, 0.002, 10)
    assert HullWhite(MONTH).loglik(values, moved) == pytest.approx(distribution.logpdf(moved.loc[1]), abs=1e-6)
    forecast = HullWhite(MONTH).fit(pd.concat([moved, still[::-1]], ignore_index=True), fixed=values).forecast(1)
    assert_allclose(forecast.to_numpy().reshape(2, -1), [mean, loading**2 + 0.001**2], rtol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "kappa", "sigma", "tau"),
    [
        ((0.05, -0.03, 0.02, 2), 0.1, 0.01, [0.25, 0.5, 0.75, 1, 2, 3, 4, 5, 7, 10]),
        ((0.06, 0.02, -0.04, 1), 0.5, 0.02, TAU),
        ((0.04, -0.03, -0.02, 3), 0.05, 0.005, [0.5, 1, 2, 3, 5, 7, 10, 15, 20, 29]),
    ],
    ids=["rising", "inverted", "long"],
)
def test_hull_white_is_unbiased_on_exact_curves(shape, kappa, sigma, tau):
    """The shocks have a mean of zero and a variance of one, so an estimate is off by its bias alone."""
    shocks = stats.zscore(np.random.default_rng(0).normal(size=240))
    fit = HullWhite(MONTH).fit(exact_curves(nelson_siegel(*shape), kappa, sigma, tau, shocks, 0.3))
    assert fit.status == "ok"
    assert fit.params["sigma"] == pytest.approx(sigma, rel=0.01)
    assert fit.se["sigma"] == pytest.approx(sigma / np.sqrt(2 * 240), rel=0.05)
    assert fit.params["kappa"] == pytest.approx(kappa, rel=0.02)
    assert fit.params["risk_premium"] == pytest.approx(0.3, abs=fit.se["risk_premium"] / 3)


def test_hull_white_reads_a_smooth_curve_between_its_maturities():
    first = nelson_siegel(0.05, -0.03, 0.02, 2)
    curves = exact_curves(first, 0.1, 0.01, [*TAU, 2, 7], np.random.default_rng(0).normal(size=20))
    fit = HullWhite(MONTH).fit(curves[TAU]).apply(curves[TAU][::-1].reset_index(drop=True))
    assert_allclose(fit.zero_curve([2, 7]), curves.loc[0, [2, 7]], atol=3e-4)  # a straight line is 13 bp off
    assert_allclose(fit.zero_curve([0.01, 30]), curves.loc[0, TAU[[0, -1]]])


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
    distribution = stats.multivariate_normal(np.tile(mean, 8)[seen], cov[np.ix_(seen, seen)])
    assert Vasicek(MONTH).loglik(params, table) == pytest.approx(
        distribution.logpdf(table.to_numpy().ravel()[seen]), abs=1e-7
    )


@pytest.mark.slow
@ALL
def test_fits_real_yields_in_any_order_and_under_any_labels(model):
    fit = model.fit(YIELDS)
    assert fit.status == "ok"
    assert ((fit.fitted_curves - YIELDS).std() < 0.009).all()
    text = YIELDS.set_axis(["1M", "2 Mo", "0.25", "5m", "6M", "11M", "1Y", "3 Yr", "5", "10Y"], axis=1)
    assert model.fit(text.iloc[::-1, ::-1]).loglik == pytest.approx(fit.loglik, abs=1e-6)
    assert max(model.fit(YIELDS, starts=6).starts["loglik"]) == pytest.approx(fit.loglik, abs=1e-6)


@pytest.mark.slow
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


@pytest.mark.exhaustive
@pytest.mark.slow(compile="always")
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
    means, covs = fit.model._last_curve(fit.point, fit.data.rows(slice(-1)), 1.0).state_moments(1)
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
