"""Future curves: how far they move, their fans, and the risk of cash flows on them."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from numpy.testing import assert_allclose
from scipy import stats

import mlesuite as ms
from mlesuite.forecast.origin import Origin
from mlesuite.model.likelihood import Likelihood
from mlesuite.models import CIR, HullWhite, NelsonSiegel, Vasicek
from mlesuite.models.rates.curves import QUANTILES
from mlesuite.models.rates.gaps import completed
from tests.cases.rates import MONTH, us_yields
from tests.monte_carlo import assert_mean

pytestmark = [pytest.mark.xdist_group("rates"), pytest.mark.filterwarnings("ignore:.* is boundary")]
YIELDS = us_yields().set_axis([f"{n} Mo" for n in (1, 2, 3, 5, 6, 11)] + [f"{n} Yr" for n in (1, 3, 5, 10)], axis=1)
ALL = pytest.mark.parametrize("kind", [Vasicek, CIR, HullWhite, NelsonSiegel])
RATE = {"kappa": 0.3, "theta": 0.05, "sigma": 0.015}


@cache
def fitted(kind):
    return kind(MONTH).fit(YIELDS, starts=1, method="newton")


@cache
def one_rate(kind=Vasicek, sigma=0.015):
    rates = pd.Series([0.031, 0.029, 0.033, 0.032, 0.03], pd.date_range("2024-08-31", periods=5, freq="ME"))
    return kind(MONTH).fit(rates, fixed=RATE | {"sigma": sigma})


def assert_moves_as_the_data(fit, yields, tolerances):
    """Root mean square changes from the last curve, by maturity, within a factor of the data's at each horizon."""
    paths = fit.paths(max(tolerances), 1000)
    for horizon, factor in tolerances.items():
        changes = paths.loc[horizon].unstack().T - yields.iloc[-1]
        ratios = np.sqrt((changes**2).mean() / (yields.diff(horizon) ** 2).mean())
        assert ratios.between(1 / factor, factor).all(), (horizon, ratios)


@ALL
def test_paths_move_as_real_monthly_curves_did(kind):
    assert_moves_as_the_data(fitted(kind), YIELDS, {1: 1.25, 3: 1.25, 12: 1.3})
    assert "start from the last curve" in " ".join(str(fitted(kind)).split())


def test_spreads_move_as_they_did_too():
    for weights in {"10 Yr": 1, "5 Yr": -1}, {"1 Yr": 1, "11 Mo": -1}, {"1 Yr": 1, "3 Yr": -2, "5 Yr": 1}:
        spread = YIELDS[list(weights)] @ pd.Series(weights)
        variances = fitted(Vasicek).forecast(6, weights)["variance"]
        assert_allclose(np.sqrt(variances[[1, 6]]), [spread.diff(1).std(), spread.diff(6).std()], rtol=0.35)


@ALL
@pytest.mark.parametrize("absent", [slice(400), slice(100, 480)], ids=["late", "gap"])
def test_a_maturity_with_a_short_history_keeps_its_spreads(kind, absent):
    """The months are shuffled, so that those with the ten-year yield are like the rest."""
    changes = YIELDS.diff().dropna().sample(frac=1, random_state=0)
    curves = (0.1 + (changes - changes.mean()).cumsum() / 10).set_axis(YIELDS.index[1:])
    curves.iloc[absent, -1] = np.nan
    fit = kind(MONTH).fit(curves, fixed=fitted(kind).params.to_dict())
    for weights in {"10 Yr": 1}, {"10 Yr": 1, "5 Yr": -1}, {"10 Yr": 1, "5 Yr": -0.7}:
        moves = (curves[list(weights)] @ pd.Series(weights)).diff()
        assert fit.forecast(1, weights)["variance"].item() ** 0.5 == pytest.approx(moves.std(), rel=0.15)


def test_historical_simulation_leaves_out_the_moves_that_a_hedge_lacks():
    late, weights = YIELDS.copy(), {"10 Yr": 1, "5 Yr": -0.7}
    late.iloc[:400, -1] = np.nan
    fit = Vasicek(MONTH).fit(late, fixed=fitted(Vasicek).params.to_dict())
    with pytest.raises(ValueError, match="130 residuals"):
        fit.risk(0.999, 1, weights, method="historical")
    with pytest.raises(ValueError, match="530 residuals"):
        fit.risk(0.999, 1, {"5 Yr": 1, "10 Yr": 0.01}, method="historical")


@pytest.mark.parametrize("pattern", ["nested", "crossed", "scattered"])
def test_the_covariance_of_shocks_is_recovered_through_gaps(pattern):
    rng, tau = np.random.default_rng(0), np.array([10, 0.25, 30, 2, 20])
    cov = np.exp(-abs(np.subtract.outer(tau, tau)) / 60) * np.outer(1 + tau / 30, 1 + tau / 30)
    shocks = rng.multivariate_normal(np.zeros(5), cov, 80_000)
    shocks[:60_000, 2] = np.nan
    if pattern == "crossed":
        shocks[70_000:, 4] = np.nan
    if pattern == "scattered":
        shocks[:, 1:][rng.random((80_000, 4)) < 0.3] = np.nan
    expected, unseen_cov = completed(shocks, tau)
    found = expected.T @ expected / len(expected) + unseen_cov
    ratios = np.linalg.eigvals(np.linalg.solve(cov, found)).real  # they bound that of every portfolio's variances
    assert_allclose(ratios, 1, atol=0.05)


def test_a_maturity_that_returns_after_years_is_no_outlier():
    rng, days = np.random.default_rng(0), pd.bdate_range("2020-01-01", periods=900)
    rates = pd.Series(0.06 - 2e-5 * np.arange(900) + rng.normal(0, 1e-4, 900).cumsum(), days)
    for absent in rates.mask((days > "2020-06") & (days < "2023")), rates.drop(days[100:800]):
        assert "misplaced" not in Vasicek(1 / 252).fit(absent, fixed=RATE | {"sigma": 0.01}).message


def test_the_display_says_when_the_paths_are_the_models_own():
    short = YIELDS[-40:].copy()
    short.iloc[1::2, :5] = short.iloc[::2, 5:] = np.nan
    shown = " ".join(str(Vasicek(MONTH).fit(short, fixed=fitted(Vasicek).params.to_dict() | {"noise": 1e-4})).split())
    assert "the model's own" in shown
    assert "last curve" not in shown


@pytest.mark.parametrize("kind", [Vasicek, HullWhite])
def test_forecasts_and_risk_are_those_of_the_paths_after_a_ragged_end(kind):
    ragged, weights = YIELDS.copy(), {"10 Yr": 1.0, "1 Yr": -0.5}
    ragged.iloc[-3:, -1] = ragged.iloc[-1] = np.nan
    fit = kind(MONTH).fit(ragged, fixed=fitted(kind).params.to_dict())
    paths, forecast = fit.paths(4, 20_000).loc[4].unstack().T, fit.forecast(4).loc[4]
    assert_mean(paths[YIELDS.columns], forecast["mean"])
    assert_mean((paths[YIELDS.columns] - forecast["mean"]) ** 2, forecast["variance"])
    losses = (ragged.ffill().iloc[-1] - paths)[list(weights)] @ pd.Series(weights)
    assert_mean(losses > fit.risk(0.95, 4, weights)["var"], 0.05)
    assert (forecast["variance"] > fitted(kind).forecast(4).loc[4, "variance"]).all()


def test_the_log_score_is_the_density_of_the_forecast():
    fit, last = fitted(Vasicek), YIELDS.copy()
    last.iloc[-1, :-1] = np.nan
    whole = fit.model.prepare(last)
    future = fit.predictive_distribution(Origin(Likelihood(fit.model, whole.rows(slice(-1))), whole), fit.solution.x)
    mean, variance = fit.apply(YIELDS[:-1]).forecast(1, {"10 Yr": 1}).loc[1]
    assert future.log_score() == pytest.approx(stats.norm.logpdf(last.iloc[-1, -1], mean, variance**0.5))


def test_curves_from_the_model_itself_keep_its_own_noise():
    truth = RATE | {"risk_premium": 0.2, "noise": 0.003}
    fit = Vasicek(MONTH).fit(Vasicek(MONTH).simulate(truth, 300, seed=0), fixed=truth)
    rate = 0.05 + np.exp(-0.3 * MONTH) * (fit.states["filtered[short_rate]"].iloc[-1] - 0.05)
    assert_allclose(fit.forecast(1)["mean"].loc[1], fit.zero_curve(rate=rate))
    assert "last curve" not in str(fit)


@pytest.mark.parametrize("amount", [100, -100])
@pytest.mark.parametrize("horizon", [1, 12])
def test_a_zero_coupon_bond_under_vasicek_is_lognormal(amount, horizon):
    peer, years = ql.Vasicek(0.03, *RATE.values()), horizon * MONTH
    kept, sign = np.exp(-0.3 * years), np.sign(amount)
    median = peer.discountBond(years, 7, 0.05 - 0.02 * kept)
    sd = 0.015 * np.sqrt((1 - kept**2) / 0.6) * -np.expm1(-0.3 * (7 - years)) / 0.3
    today, z = peer.discountBond(0, 7, 0.03), stats.norm.ppf(0.01)
    prices = median * np.array([np.exp(sign * sd * z), np.exp(sd**2 / 2) * stats.norm.cdf(z - sign * sd) / 0.01])
    risk = one_rate().cash_flow_risk({7: amount}, 0.99, horizon)
    assert risk.attrs["value"] == pytest.approx(amount * today)
    assert_allclose(risk, amount * (today - prices), rtol=0.005)


@pytest.mark.slow(compile="auto")
def test_a_zero_coupon_bond_under_cir_follows_the_rates_quantile():
    peer, scale = ql.CoxIngersollRoss(0.03, 0.05, 0.3, 0.08), 0.08**2 * -np.expm1(-0.3 * MONTH) / 1.2
    rate = stats.ncx2.ppf(0.95, 0.06 / 0.08**2, 0.03 * np.exp(-0.3 * MONTH) / scale, scale=scale)
    expected = peer.discountBond(0, 5, 0.03) - peer.discountBond(MONTH, 5, rate)
    assert one_rate(CIR, 0.08).cash_flow_risk({5: 1}, 0.95)["var"] == pytest.approx(expected, rel=0.01)


@pytest.mark.slow
@ALL
def test_cash_flows_are_repriced_on_the_fits_paths(kind):
    """Over a year, the first flow is paid and the others age onto columns."""
    fit, flows = fitted(kind), {"6M": 5, 2: 5, "4Y": -30, 11: 105}
    ends, risk = fit.paths(12, 8000).loc[12].unstack().T, fit.cash_flow_risk(flows, 0.9, 12)
    values = 5 + 5 * np.exp(-ends["1 Yr"]) - 30 * np.exp(-3 * ends["3 Yr"]) + 105 * np.exp(-10 * ends["10 Yr"])
    losses = risk.attrs["value"] - values
    assert_mean(losses > risk["var"], 0.1)
    assert_mean(losses[losses > risk["var"]], risk["es"])
    assert_allclose(fit.fan(12, count=4000).loc["10 Yr"], ends["10 Yr"].quantile(list(QUANTILES)), atol=0.0015)


def test_the_value_is_on_the_last_curve_and_a_paid_flow_is_cash():
    discount = np.exp(-YIELDS["3 Mo"].iloc[-1] / 4)
    table = fitted(Vasicek).cash_flow_risk({"3M": 100}, [0.99], [3, 6])
    assert table.attrs["value"] == pytest.approx(100 * discount)
    assert_allclose(table[["var", "es"]], 100 * (discount - 1))


def test_historical_simulation_reprices_the_past_shocks():
    fit, weights = fitted(Vasicek), {"10 Yr": -1}
    flows, last = {10 + MONTH: 1}, YIELDS["10 Yr"].iloc[-1]
    rise = fit.risk(0.95, 1, weights, method="historical")["var"]
    assert rise == pytest.approx(YIELDS["10 Yr"].diff().quantile(0.95), rel=0.15)
    risk = fit.cash_flow_risk(flows, 0.95, method="historical")
    assert risk["var"] == pytest.approx(risk.attrs["value"] - np.exp(-10 * (last + rise)), rel=0.05)


def test_times_may_be_years_labels_or_dates():
    fit, first = one_rate(), pd.Timestamp("2025-12-31")
    expected = fit.cash_flow_risk({1: 4, 2: 104})
    for flows in (
        {"12 Mo": 4, "2Y": 104},
        {"2024-12-31": 99, first.date(): 4, "2026-12-31": 104},
        pd.Series([1, 3, 104], pd.PeriodIndex(["2025-12", "2025-12", "2026-12"], freq="M")),
        pd.Series([4, 104], pd.PeriodIndex(["2025", "2026"], freq="Y")),
    ):
        assert_allclose(fit.cash_flow_risk(flows), expected)


@pytest.mark.parametrize(
    ("flows", "message"),
    [
        ([4, 104], "must map times"),
        ({1: np.nan}, "Give a number"),
        ({-1: 4}, "0 to 100 years"),
        ({2030: 4}, "0 to 100 years"),
        ({"soon": 4}, "time of a cash flow"),
        ({"01/02/2030": 4}, "day or the month"),
        ({"2020-01-01": 4}, "was paid by 2024-12-31"),
    ],
)
def test_bad_cash_flows(flows, message):
    with pytest.raises(ms.DataError, match=message):
        one_rate().cash_flow_risk(flows)


def test_one_rates_fan_is_its_curve_at_the_rates_quantiles():
    fit = one_rate()
    mean, variance = fit.forecast(6).loc[6]
    fan = fit.fan([1, 6], ["3M", 10], [0.1, 0.5], count=40_000).loc[6]
    for probability in fan:
        rate = stats.norm.ppf(probability, mean, variance**0.5)
        assert_allclose(fan[probability], fit.zero_curve(["3M", 10], rate), atol=4e-4)
    with pytest.raises(ValueError, match="probabilities"):
        fit.fan(1, quantiles=[5, 95])


def test_plots_and_tables_keep_the_users_labels():
    fit = fitted(NelsonSiegel)
    for figure in fit.plot(), fit.plot_fan(3):
        ticks = [label.get_text() for label in figure.axes[0].get_xticklabels()]
        assert {"1 Mo", "10 Yr"} <= set(ticks) <= set(YIELDS)
    for table in fit.zero_curve(), fit.discount(se=True), fit.fan(1, count=10):
        assert list(table.index) == list(YIELDS)


@pytest.mark.exhaustive
@pytest.mark.slow(compile="auto")
def test_a_bonds_var_is_breached_as_often_as_it_should_be_on_real_yields():
    """Every other month from 1974, on the ten years before it. The bond then has three, five and ten years to run."""
    tau, amounts, breaches = np.array([3, 5, 10]), np.array([10, 10, 110]), []
    for end in range(325, len(YIELDS), 2):
        window = YIELDS[end - 120 : end]
        if len(breaches) % 12 == 0:
            estimated = NelsonSiegel(MONTH).fit(window, starts=1, method="newton")
        fit = estimated.apply(window)
        risk = fit.cash_flow_risk(dict(zip(tau + MONTH, amounts)), 0.9)
        breaches.append(risk.attrs["value"] - np.exp(-tau * YIELDS.iloc[end, -3:]) @ amounts > risk["var"])
    assert stats.binomtest(int(sum(breaches)), len(breaches), 0.1).pvalue > 0.02
