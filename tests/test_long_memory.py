"""FIGARCH, component GARCH, Beta-t-EGARCH and GARCH in mean, against other packages, plain loops and smaller models."""

import numpy as np
import pytest
from arch import arch_model
from numpy.testing import assert_allclose
from scipy import special, stats

import mlesuite as ms
from mlesuite.models import APARCH, EGARCH, FIGARCH, GARCH, GJR, BetaTEGARCH, ComponentGARCH
from tests import datasets
from tests.volatility_loops import point_of

SP500 = 100 * np.log(datasets.index_prices()).diff().dropna()
Y = SP500.to_numpy()[-400:]

FRACTIONAL = {"mu": 0.0545843117, "omega": 0.0352020749, "phi": 0.0887639048, "d": 0.540926834, "beta": 0.552170954}
COMPONENT = {"mu": 0.053709274, "omega": 0.00522717099, "alpha": 0.0759413359, "beta": 0.870226723}
COMPONENT |= {"rho": 0.995609984, "phi": 0.0351835235}
IN_MEAN = {"mu": -0.0102765136, "risk_premium": 0.0800144765, "omega": 0.017964452}
IN_MEAN |= {"alpha[1]": 0.102577404, "beta[1]": 0.884399101}
SCORE = {"omega": -0.288425154, "phi": 0.980061786, "kappa": 0.0400231305, "kappa_star": 0.0480008925, "nu": 6.87643679}
PLAIN = {"mu": 0.04, "omega": 0.05, "alpha": 0.15, "beta": 0.3}


def figarch(y, mu, omega, phi, d, beta, truncation=1000, before=None):
    """The ARCH(infinity) form. Without `before`, the variance before the sample is the mean square too."""
    squares, lags = (y - mu) ** 2, np.arange(truncation + 1)
    numerator = np.convolve(special.binom(d, lags) * (-1.0) ** lags, [1, -phi])
    weights = -np.convolve(numerator, beta**lags)[1 : truncation + 1]
    padded = np.r_[np.full(truncation, before or squares.mean()), squares[:-1]]
    h = omega / (1 - beta) + np.convolve(padded, weights, "valid")
    return y - mu, h if before else h + (squares.mean() - h[0]) * beta ** np.arange(1, len(y) + 1)


def component(y, mu, omega, alpha, beta, rho, phi, first=None):
    e = y - mu
    h = [q := first or omega + rho * np.mean(e**2)]
    for square in e[:-1] ** 2:
        q, transitory = omega + rho * q + phi * (square - h[-1]), alpha * (square - q) + beta * (h[-1] - q)
        h.append(q + transitory)
    return e, np.array(h)


def in_mean(y, mu, premium, omega, alpha, beta, power=0.5, first=None):
    e, h = [], [first or omega + (alpha + beta) * np.mean((y - mu - premium * y.var() ** power) ** 2)]
    for value in y:
        e.append(value - mu - premium * h[-1] ** power)
        h.append(omega + alpha * e[-1] ** 2 + beta * h[-1])
    return np.array(e), np.array(h[:-1])


def normal_loglik(e, h):
    return stats.norm.logpdf(e, scale=np.sqrt(h)).sum()


def backcast(y):
    return np.average((y - y.mean())[:75] ** 2, weights=0.94 ** np.arange(75))


# Maxima on the S&P 500 with their Hessian errors, under the start of the recursion that the last entry gives the loop.
# They are within 0.02 standard errors of arch 9.0.0's FIGARCH and ARCHInMean, and 0.3 of rugarch 1.5-6's csGARCH.
REFERENCES = [
    (FIGARCH(), FRACTIONAL, [0.011264, 0.0067274, 0.038143, 0.05976, 0.0697], -6930.71652106, figarch, "before"),
    (
        ComponentGARCH(),
        COMPONENT,
        [0.011279, 0.0014852, 0.011185, 0.017631, 0.0014944, 0.009319],
        -6930.88664973,
        component,
        "first",
    ),
    (
        GARCH(in_mean="volatility"),
        IN_MEAN,
        [0.033585, 0.040253, 0.0027641, 0.0090795, 0.0096465],
        -6939.74826963,
        in_mean,
        "first",
    ),
]


@pytest.mark.parametrize(("model", "params", "se", "loglik", "loop", "start"), REFERENCES, ids=["fi", "comp", "mean"])
def test_reference_cases(model, params, se, loglik, loop, start):
    y = SP500.to_numpy()
    value = {figarch: backcast(y), component: np.mean((y - params["mu"]) ** 2), in_mean: y.var()}[loop]
    assert normal_loglik(*loop(y, *params.values(), **{start: value})) == pytest.approx(loglik, abs=1e-6)
    ours = model.loglik(params, y)
    assert ours == pytest.approx(normal_loglik(*loop(y, *params.values())), abs=1e-8)

    fit = model.fit(y)
    assert fit.status == "ok"
    assert list(fit.params.index) == list(params)
    assert ours <= fit.loglik < ours + 0.02
    assert_allclose((fit.params - list(params.values())) / se, 0, atol=0.15)
    assert_allclose(fit.se, se, rtol=0.02)
    assert_allclose(fit.states["volatility"] ** 2, loop(y, *fit.params)[1], rtol=1e-10)


def test_beta_t_egarch_has_the_maximum_of_betategarchs_likelihood():
    """Version 3.3 of that package stops short of it, at the second point."""
    model, y = BetaTEGARCH(mean="zero"), SP500 - SP500.mean()
    stopped = dict(zip(SCORE, [-0.315823946, 0.980470862, 0.0389845592, 0.0458302753, 6.79794415]))
    assert model.loglik(stopped, y) == pytest.approx(-6748.68181984, abs=1e-5)
    fit = model.fit(y)
    assert fit.loglik == pytest.approx(-6748.23205129, abs=1e-6)
    assert_allclose(fit.params, list(SCORE.values()), rtol=1e-4)
    assert_allclose(fit.se, [0.043825, 0.0027067, 0.0038701, 0.0038696, 0.59828], rtol=2e-3)


def test_figarch_equals_arch_once_the_start_has_faded():
    params = FRACTIONAL | {"nu": 6.0}
    peer = arch_model(Y, vol="FIGARCH", dist="t")
    peer.volatility = type(peer.volatility)(truncation=100)
    theirs = peer.fix(list(params.values()))
    fit = FIGARCH(100, dist="t").fit(Y, fixed=params)
    assert_allclose(fit.states["volatility"][100:], theirs.conditional_volatility[100:], rtol=1e-12)
    expected = theirs.forecast(horizon=150).variance.iloc[-1]
    for horizon in 12, 150:
        assert_allclose(fit.forecast(horizon)["variance"], expected[:horizon], rtol=1e-10)


def test_the_variance_in_the_mean_equals_a_loop():
    expected = normal_loglik(*in_mean(Y, *IN_MEAN.values(), power=1))
    assert GARCH(in_mean="variance").loglik(IN_MEAN, Y) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("model", "params", "smaller"),
    [
        (FIGARCH(), {"omega": 0.05, "phi": 0.45, "d": 0, "beta": 0.3}, {}),
        (FIGARCH(), {"omega": 0.05, "phi": 0, "d": 1, "beta": 0.85}, {"beta": 0.85}),
        (ComponentGARCH(), {"omega": 0.05, "alpha": 0, "beta": 0.2, "rho": 0.45, "phi": 0.15}, {}),
        (GARCH(in_mean="volatility"), PLAIN | {"risk_premium": 0}, {}),
    ],
    ids=["d = 0", "d = 1", "alpha = 0", "no premium"],
)
def test_garch_is_nested(model, params, smaller):
    assert model.loglik({"mu": 0.04} | params, Y) == pytest.approx(GARCH().loglik(PLAIN | smaller, Y), abs=1e-8)


def test_a_constant_trend_is_garch_with_a_targeted_variance():
    target = np.mean((Y - 0.04) ** 2)
    params = {"mu": 0.04, "omega": 0.1 * target, "alpha": 0.15, "beta": 0.3, "rho": 0.9, "phi": 0}
    expected = GARCH().loglik(PLAIN | {"omega": 0.55 * target}, Y)
    assert ComponentGARCH().loglik(params, Y) == pytest.approx(expected, abs=1e-8)


def test_a_constant_scale_is_a_student_t():
    params = SCORE | {"mu": 0.04, "kappa": 0, "kappa_star": 0}
    expected = stats.t.logpdf(Y, SCORE["nu"], 0.04, np.exp(SCORE["omega"])).sum()
    assert BetaTEGARCH().loglik(params, Y) == pytest.approx(expected, abs=1e-8)


@pytest.mark.exhaustive
@pytest.mark.slow
@pytest.mark.parametrize("in_mean", [None, "variance"])
def test_garch_is_nested_with_every_option(in_mean):
    options = {"ar": 1, "ma": 1, "dist": "skewt", "in_mean": in_mean}
    rng = np.random.default_rng(0)
    named = {"X": rng.normal(size=len(Y)), "variance_x": rng.exponential(size=len(Y))}
    shared = {"mu": 0.04, "theta": 0.1, "slope": 0.2, "omega": 0.05, "variance_slope": 0.1, "nu": 6, "skew": -0.2}
    shared |= {"risk_premium": 0.1} if in_mean else {}
    ahead = {name: rows[:5] for name, rows in named.items()}
    smaller = GARCH(**options).fit(Y, fixed=shared | {"phi": -0.2, "alpha": 0.15, "beta": 0.3}, **named)
    for model, params in (
        (FIGARCH(80, **options), {"phi": 0.45, "d": 0, "beta": 0.3}),
        (ComponentGARCH(**options), {"alpha": 0, "beta": 0.2, "rho": 0.45, "phi": 0.15}),
    ):
        fit = model.fit(Y, fixed=shared | params | {"ar": -0.2}, **named)
        assert fit.loglik == pytest.approx(smaller.loglik, abs=1e-8)
        assert_allclose(fit.forecast(5, **ahead), smaller.forecast(5, **ahead), rtol=1e-9)
        assert_allclose(fit.risk(0.99, 5, **ahead), smaller.risk(0.99, 5, **ahead), rtol=1e-9)


STEEP = {"mu": 0.0, "risk_premium": 1.0, "omega": 0.1, "alpha": 0.2, "beta": 0.7}


@pytest.mark.parametrize(
    ("model", "params"),
    [
        (FIGARCH(), FRACTIONAL),
        (ComponentGARCH(), COMPONENT),
        (BetaTEGARCH(mean="zero"), SCORE),
        (GARCH(in_mean="volatility"), STEEP),
        pytest.param(
            GARCH(ar=1, in_mean="variance"), STEEP | {"risk_premium": 0.1, "phi": 0.5}, marks=pytest.mark.slow
        ),
        pytest.param(GJR(in_mean="volatility"), STEEP | {"gamma": 0.1}, marks=pytest.mark.slow),
        pytest.param(EGARCH(in_mean="variance"), STEEP | {"gamma": -0.1, "risk_premium": 0.2}, marks=pytest.mark.slow),
        pytest.param(APARCH(in_mean="volatility"), STEEP | {"gamma": 0.3, "delta": 1.5}, marks=pytest.mark.slow),
    ],
    ids=lambda value: getattr(value, "title", ""),
)
def test_forecasts_are_the_moments_of_paths(model, params):
    fit, count = model.fit(Y, fixed=params), 100_000
    forecast, paths = fit.forecast(12), fit.paths(12, count, seed=1).to_numpy()
    squares = (paths - forecast[["mean"]].to_numpy()) ** 2
    for draws, expected in (paths, forecast["mean"]), (squares, forecast["variance"]):
        assert_allclose((draws.mean(axis=1) - expected) / draws.std(axis=1) * np.sqrt(count), 0, atol=5)


def test_the_component_forecast_has_its_closed_form():
    fit = ComponentGARCH().fit(Y, fixed=COMPONENT)
    mu, omega, alpha, beta, rho, phi = COMPONENT.values()
    (h, q), square, k = fit.states.iloc[-1] ** 2, (Y[-1] - mu) ** 2, np.arange(2000)
    trend, transitory = omega + rho * q + phi * (square - h), alpha * (square - q) + beta * (h - q)
    expected = omega / (1 - rho) * (1 - rho**k) + trend * rho**k + transitory * (alpha + beta) ** k
    assert_allclose(fit.forecast(2000)["variance"], expected, rtol=1e-9)


def test_a_variance_in_the_mean_has_no_variance_without_a_fourth_moment():
    forecast = GARCH(dist="t", in_mean="variance").fit(Y, fixed=IN_MEAN | {"nu": 3.5}).forecast(3)
    assert np.isfinite(forecast["mean"]).all()
    assert list(np.isfinite(forecast["variance"])) == [True, False, False]


@pytest.mark.parametrize(
    ("model", "corners"),
    [
        (FIGARCH(), [{"phi": 0.4, "d": 0.2, "beta": 0.6}, {"phi": 0.4, "d": 0.2, "beta": 0}]),
        (ComponentGARCH(), [{"alpha": a, "beta": 1 - a, "rho": 1, "phi": 1 - a} for a in (0.125, 0.5, 0.875)]),
    ],
    ids=["fi", "comp"],
)
def test_variances_stay_positive_in_the_corners_of_the_support(model, corners):
    y = Y * np.where(np.arange(len(Y)) % 100 == 50, 1, 1e-3)
    for corner in corners:
        assert np.isfinite(model.loglik({"mu": 0, "omega": 1e-9} | corner, y))


def test_news_impact_curves():
    shocks = np.array([-2.0, 0.0, 2.0])
    for model, params, slope in (
        (FIGARCH(), FRACTIONAL, FRACTIONAL["phi"] + FRACTIONAL["d"] - FRACTIONAL["beta"]),
        (ComponentGARCH(), COMPONENT, COMPONENT["alpha"] + COMPONENT["phi"]),
    ):
        curve = model.fit(Y, fixed=params).news_impact(shocks)
        assert_allclose(curve - curve[0.0], slope * shocks**2, atol=1e-12)
    omega, _, kappa, kappa_star, nu = SCORE.values()
    u = (nu + 1) * shocks**2 / (nu * np.exp(2 * omega) + shocks**2) - 1
    expected = np.exp(2 * (omega + kappa * u - kappa_star * np.sign(shocks) * (u + 1))) * nu / (nu - 2)
    assert_allclose(BetaTEGARCH(mean="zero").fit(Y, fixed=SCORE).news_impact(shocks), expected, rtol=1e-12)


def test_a_trend_that_shocks_do_not_move_is_not_identified():
    with pytest.warns(ms.FitWarning, match="phi is zero.*Use `GARCH`"):
        fit = ComponentGARCH().fit(Y, fixed={"phi": 0}, starts=1)
    assert fit.status == "not_identified"


def test_a_huge_premium_is_an_answer_only_where_it_explains_something():
    model = GARCH(in_mean="volatility")
    flat = {"mu": -100, "risk_premium": 100, "omega": 0.5, "alpha": 1e-4, "beta": 0.5}
    for params, verdict in (flat, "unbounded"), (STEEP | {"risk_premium": 6, "alpha": 0.03}, None):
        _, point = point_of(model, params, y := model.simulate(params, 2000, seed=1))
        assert getattr(model.diagnose(point, model.prepare(y)), "status", None) == verdict


def test_bad_options_are_refused():
    for options, message in (
        ({"truncation": 0}, "at least 2"),
        ({"truncation": 10**6}, "limit is 10,000"),
        ({"in_mean": True}, "'volatility', 'variance'"),
    ):
        with pytest.raises(ValueError, match=message):
            FIGARCH(**options)
    with pytest.raises(ValueError, match=r"rows \* truncation"):
        FIGARCH(in_mean="variance").fit(np.resize(Y, 60_000))


@pytest.mark.slow
def test_the_variance_of_a_premium_under_fat_tails_follows_its_recursion():
    params = {"mu": 0.0, "risk_premium": 0.3, "omega": 0.05, "alpha": 0.15, "beta": 0.8, "nu": 6.0}
    forecast = GARCH(dist="t", in_mean="variance").fit(Y, fixed=params).forecast(50)["variance"].to_numpy()
    mean, square, expected = forecast[0], forecast[0] ** 2, []
    for _ in forecast:
        expected.append(mean + 0.3**2 * (square - mean**2))
        kurtosis = 3 * (6 - 2) / (6 - 4)
        mean, square = (
            0.05 + 0.95 * mean,
            0.05**2 + 2 * 0.05 * 0.95 * mean + (0.95**2 + (kurtosis - 1) * 0.15**2) * square,
        )
    assert forecast == pytest.approx(expected, rel=1e-3)
