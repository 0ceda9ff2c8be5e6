"""Risk beyond one step, against closed forms, convolutions and plain simulation."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import mlesuite as ms
from mlesuite.forecast.origin import Origin, with_rows_ahead
from mlesuite.forecast.risk import risk_of
from mlesuite.forecast.tail_sampling import Proposal
from mlesuite.likelihood.distributions import HuberErrors
from mlesuite.models import CIR, GJR, LocalLevel, MarkovSwitching, Normal, StudentT, Vasicek
from mlesuite.models.volatility.innovations import DISTRIBUTIONS
from tests import datasets
from tests.cases.rates import MONTH, us_yields
from tests.monte_carlo import ERRORS, assert_mean

SP500 = datasets.index_returns()
PROMISED = 0.005
LEVERAGE = {"mu": 0.04, "omega": 0.013, "alpha[1]": 0.0, "gamma[1]": 0.18, "beta[1]": 0.9, "nu": 7.5}


@cache
def gjr():
    return GJR(dist="t").fit(SP500, fixed=LEVERAGE)


def normal_risk(mean, sd, share=0.01):
    return [-stats.norm.ppf(share, mean, sd), sd * stats.norm.pdf(stats.norm.ppf(share)) / share - mean]


def test_ten_day_risk_of_gjr_is_that_of_plain_simulation():
    """The figures are those of a NumPy loop over 50 million paths, whose errors are 0.05%."""
    assert gjr().forecast(1)["variance"].item() == pytest.approx(3.196046, rel=1e-5)
    found = np.array([gjr().risk(0.99, 10, seed=seed) for seed in range(5)])
    assert_allclose(found.mean(axis=0), [15.623, 20.439], rtol=PROMISED / 2)
    assert_allclose(found[0], [15.623, 20.439], rtol=PROMISED)
    assert gjr().risk(0.99, 10).equals(gjr().risk(0.99, 10))


@pytest.mark.slow
def test_the_reported_error_is_the_scatter_over_seeds():
    runs = [gjr().risk(0.99, 5, seed=seed) for seed in range(40)]
    assert list(runs[0].index) == ["var", "es"]
    assert 0.5 < np.std(runs, axis=0).max() / np.mean([run.attrs["mc_error"] for run in runs]) < 1.8
    assert gjr().risk().attrs["mc_error"] == 0


def test_a_level_beyond_the_paths_is_refused():
    with pytest.raises(ms.DataError, match=r"beyond what simulated paths can resolve.*0\.9999"):
        gjr().risk(1 - 1e-7, 2)
    assert np.isfinite(gjr().risk(1 - 1e-7)).all()


@pytest.mark.parametrize(("level", "horizon"), [(0.99, 10), (0.9999, 2), (0.95, 40)])
def test_fat_tailed_sums_are_those_of_a_convolution(level, horizon):
    step, cells = 0.01, 2**19
    grid = step * np.fft.fftfreq(cells, 1 / cells)
    masses = stats.t.pdf(grid, 3) * step
    grid, masses = np.fft.fftshift(grid), np.fft.fftshift(np.fft.irfft(np.fft.rfft(masses) ** horizon))
    var = -np.interp(1 - level, masses.cumsum(), grid + step / 2)
    expected = [var, var + masses @ (-grid - var).clip(0) / (1 - level)]
    found = StudentT().fit(SP500, fixed={"mu": 0, "sigma": 1, "nu": 3}).risk(level, horizon)
    assert_allclose(found, expected, atol=ERRORS * found.attrs["mc_error"])
    assert found.attrs["mc_error"] < PROMISED * found["es"]


@pytest.mark.parametrize(
    ("distribution", "shape"),
    [
        (DISTRIBUTIONS["t"], [4]),
        (DISTRIBUTIONS["skewt"], [5, -0.3]),
        (DISTRIBUTIONS["ged"], [1.2]),
        (HuberErrors(), []),
    ],
)
def test_tabulated_quantiles_are_the_exact_ones(distribution, shape):
    scores = np.linspace(-5, 5, 1001)
    assert_allclose(
        distribution.from_normal(scores, *shape), distribution.quantile(stats.norm.cdf(scores), *shape), 1e-3, 1e-3
    )


@pytest.mark.parametrize("horizon", [1, 3, 50])
def test_weighted_shocks_are_standard_normal(horizon):
    lean, rng, means = np.linspace(-2, -1, horizon), np.random.default_rng(0), []
    proposal = Proposal(0.1, lean / np.linalg.norm(lean), 0.3)
    for _ in range(200):
        shocks, weights = proposal.draw(256, rng)
        means.append([weights.mean(), np.mean(weights * shocks[:, 0]), np.mean(weights * shocks[:, -1] ** 2)])
    assert_mean(means, [1, 0, 1])


def test_normal_sums_are_exact():
    fit = Normal().fit(SP500)
    mu, sigma = fit.params
    assert_allclose(fit.risk(1 - 1e-7, 10), normal_risk(10 * mu, sigma * np.sqrt(10), 1e-7))
    assert fit.risk(0.99, 10).attrs["mc_error"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("of_levels", [True, False])
def test_a_state_space_outcome_has_the_covariances_of_its_periods(of_levels):
    class Either(LocalLevel):
        levels = of_levels

    y = SP500[:300].cumsum() + SP500[300:600].to_numpy()
    fit = Either().fit(y)
    (noise, drift), (level, sd) = fit.params, fit.states.iloc[-1, :2]
    periods = np.arange(1, 11)
    cov = sd**2 + drift**2 * np.minimum.outer(periods, periods) + noise**2 * np.eye(10)
    mean, variance = (level - y.iloc[-1], cov[-1, -1]) if of_levels else (10 * level, cov.sum())
    assert_allclose(fit.risk(0.99, 10), normal_risk(mean, np.sqrt(variance)))


def test_the_risk_of_a_rate_is_its_fall_from_the_last_value():
    rate = us_yields().iloc[:, 0]
    fit = Vasicek(MONTH).fit(rate)
    (kappa, theta, sigma), years = fit.params, 10 * MONTH
    change = (theta - rate.iloc[-1]) * (1 - np.exp(-kappa * years))
    risk = fit.risk(horizon=10)
    assert_allclose(risk, normal_risk(change, sigma * np.sqrt((1 - np.exp(-2 * kappa * years)) / (2 * kappa))))
    assert risk.attrs["outcome"] == "change"
    result = ms.backtest(Vasicek(MONTH), rate, 500)
    assert_allclose(result.pnl, rate.diff()[500:])
    assert result.forecasts["var"].between(0.005, 0.03).all()


@pytest.mark.slow
@pytest.mark.parametrize("horizon", [2, 6])
def test_regime_sums_are_the_mixture_over_every_path(horizon):
    p, mu, sigma, phi = np.array([[0.97, 0.03], [0.2, 0.8]]), np.array([0.1, -1]), np.array([0.5, 4]), [0.4, -0.2, 0.1]
    y, params = np.array([0.3, -1, 0.5, 1, -2, 2.5]), {"p": p, "mu": mu, "sigma": sigma, "phi": phi}
    fit = MarkovSwitching(ar=3).fit(y, fixed=params, check_units=False)
    histories = np.array(list(product(range(2), repeat=4)))
    odds, deviations = fit.output("filtered")[-1], y[:-4:-1] - mu[histories[:, :3]]

    def total(past, shocks):
        past = list(past)
        for shock in shocks:
            past.insert(0, np.dot(phi, past[:3]) + shock)
        return sum(past[:horizon])

    paths = np.array(list(product(range(16), *[range(2)] * horizon)))
    regimes = np.column_stack([histories[paths[:, 0], 0], paths[:, 1:]])
    chances = odds[paths[:, 0]] * p[regimes[:, :-1], regimes[:, 1:]].prod(axis=1)
    means = mu[paths[:, 1:]].sum(axis=1) + [total(deviations[first], np.zeros(horizon)) for first in paths[:, 0]]
    sds = np.linalg.norm(sigma[paths[:, 1:]] * [total([0, 0, 0], unit) for unit in np.eye(horizon)], axis=1)
    quantile = optimize.brentq(lambda x: chances @ stats.norm.cdf(x, means, sds) - 0.01, -100, 0)
    z = (quantile - means) / sds
    expected = [-quantile, chances @ (sds * stats.norm.pdf(z) - means * stats.norm.cdf(z)) / 0.01]

    assert_allclose(fit.risk(0.99, horizon), expected, rtol=1e-6)
    future = fit.predictive_distribution(
        Origin(fit.likelihood, with_rows_ahead(fit.likelihood, horizon, {})), fit.solution.x
    )
    *pooled, error = risk_of([future] * 3, 0.99)
    assert_allclose(pooled, expected, atol=ERRORS * error)


@pytest.mark.slow
@pytest.mark.parametrize("weights", [None, {10.0: 1}, {0.25: -1, 10.0: 0.5}], ids=["one rate", "long", "short"])
def test_cir_losses_are_those_of_its_paths(weights):
    fit = CIR(MONTH).fit(us_yields() if weights else us_yields()[0.25])
    risk, paths = fit.risk(0.95, 6, weights), fit.paths(6, 100_000, seed=0).iloc[-1]
    last = us_yields().iloc[-1]
    losses = sum(w * (last[name] - paths[name]) for name, w in weights.items()) if weights else last[0.25] - paths
    assert risk.attrs["mc_error"] == 0
    assert_mean(losses > risk["var"], 0.05)
    assert_mean(losses[losses > risk["var"]], risk["es"])
