"""Forecasts, paths, predictions, states and portfolios under a posterior.

The posteriors are exact, and laid out on Sobol points, or else they have two values. So no sampler plays a part.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import optimize, stats

import mlesuite as ms
from mlesuite.forecast.mixture import Mixture
from mlesuite.likelihood.distributions import HuberErrors, NormalErrors, StudentErrors
from mlesuite.models import GARCH, LocalLevel, MarkovSwitching, MultivariateT, Normal, Regression, StudentT, Vasicek
from mlesuite.models.volatility.innovations import DISTRIBUTIONS
from mlesuite.results import posterior_states
from tests import datasets
from tests.cases import all_cases

ENDS = [0.05, 0.95]
CALM, WILD = [0.05, 0.02, 0.05, 0.85], [-0.15, 0.2, 0.2, 0.75]  # mu, omega, alpha and beta


def posterior_of(fit, draws):
    """One chain of these rows of parameters."""
    blocks = fit.likelihood.layout.split(np.array(draws, float)[None])
    variables = {
        name: (["chain", "draw", *(f"{name}_{i}" for i in range(values.ndim - 2))], values)
        for name, values in blocks.items()
    }
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables)})


def uniforms(dimension, count=512):
    return stats.qmc.Sobol(dimension, rng=0).random(count).T


def normal_posterior(y):
    """Under flat priors, the sum of squares over the variance is a chi-square of n - 2 degrees of freedom."""
    u, n = uniforms(2), len(y)
    sigma = np.sqrt(n * np.var(y) / stats.chi2.ppf(u[0], n - 2))
    return np.column_stack([stats.norm.ppf(u[1], np.mean(y), sigma / np.sqrt(n)), sigma])


@cache
def garch():
    return GARCH().fit(datasets.index_returns()[:500])


def garch_variances(y, mu, omega, alpha, beta, ahead=0):
    """Of each row, and of the rows ahead."""
    squares = (np.asarray(y) - mu) ** 2
    variances = [omega + (alpha + beta) * squares.mean()]
    for square in squares:
        variances.append(omega + alpha * square + beta * variances[-1])
    for _ in range(ahead):
        variances.append(omega + (alpha + beta) * variances[-1])
    return np.array(variances[:-1])


def quantile_of_normals(probability, means, sds):
    return optimize.brentq(lambda v: stats.norm.cdf(v, means, sds).mean() - probability, -1e4, 1e4, xtol=1e-12)


def test_a_normal_forecast_is_students_predictive():
    y = datasets.index_returns()[:12]
    fit = Normal().fit(y)
    found = fit.forecast(2, post=posterior_of(fit, normal_posterior(y)), level=0.8).iloc[1]
    spread = np.sqrt(12 * np.var(y) / 10)
    predictive, of_mean = (stats.t(10, y.mean(), spread * np.sqrt(part)) for part in (1 + 1 / 12, 1 / 12))
    assert found["mean"] == pytest.approx(y.mean(), abs=0.01)
    assert found["variance"] == pytest.approx(predictive.var(), rel=0.02)  # the variance of the mean is 8% of it
    assert_allclose(found[["lower", "upper"]], predictive.interval(0.8), atol=0.02 * spread)
    assert_allclose(found[["mean_lower", "mean_upper"]], of_mean.interval(0.8), atol=0.03 * spread)
    of_variance = stats.invgamma(5, scale=6 * np.var(y))
    assert_allclose(found[["variance_lower", "variance_upper"]], of_variance.interval(0.8), rtol=0.01)


@pytest.mark.parametrize("later", [0, 30])
def test_garch_has_the_total_variance_of_its_draws_after_later_rows_too(later):
    y = datasets.index_returns()[: 500 + later]
    fit, post = garch().update(y), posterior_of(garch(), [CALM, WILD])
    calm, wild = (garch_variances(y, *draw, ahead=5) for draw in (CALM, WILD))
    found = fit.forecast(5, post=post)
    assert_allclose(found["mean"], -0.05)
    assert_allclose(found["variance"], (calm + wild)[-5:] / 2 + 0.1**2)
    assert_allclose(found[["variance_lower", "variance_upper"]], np.c_[calm, wild][-5:])
    expected = [quantile_of_normals(end, [0.05, -0.15], np.sqrt([calm[-5], wild[-5]])) for end in ENDS]
    assert_allclose(found.loc[1, ["lower", "upper"]], expected, rtol=0.02)
    states = fit.posterior_states(post)["volatility"]
    assert states.index.equals(y.index)
    assert_allclose(states[["lower", "upper"]], np.sqrt(np.sort(np.c_[calm, wild][:-5])))


def test_each_path_keeps_its_own_draw():
    fit = Normal().fit(datasets.index_returns()[:50])
    post = posterior_of(fit, np.c_[np.arange(200), np.full(200, 1e-3)])
    few, many = fit.paths(3, 150, post=post).round(), fit.paths(3, 600, post=post).round()
    assert (few.nunique() == 1).all()
    assert few.loc[1].nunique() == 150
    assert not few.loc[1].is_monotonic_increasing
    assert (many.loc[3].value_counts() == 3).all()
    assert few.equals(fit.paths(3, 150, post=post).round())


def test_a_posterior_with_fixed_parameters_serves_from_its_file(tmp_path):
    fit = Normal().fit(datasets.index_returns()[:50], fixed={"mu": 0.5})
    post = fit.sample(50, 100, 1, seed=1)
    fit.save(tmp_path / "fit.nc", post)
    loaded = ms.load(tmp_path / "fit.nc")
    found = loaded.forecast(1, post=loaded.posterior).iloc[0]
    assert (found[["mean", "mean_lower", "mean_upper"]] == 0.5).all()
    assert found["variance"] == pytest.approx(float((post["posterior"]["sigma"] ** 2).mean()))
    with pytest.raises(ValueError, match="other data"):
        Normal().fit(datasets.index_returns()[:51], fixed={"mu": 0.5}).paths(1, post=post)


def test_a_moment_that_the_posterior_lacks_is_not_averaged():
    y = datasets.index_returns()[:3]  # the predictive is a Cauchy
    fit = Normal().fit(y)
    with pytest.warns(ms.FitWarning, match="a few draws carry the variance"):
        found = fit.forecast(1, post=posterior_of(fit, normal_posterior(y)), level=0.5).iloc[0]
    assert found[["mean", "variance"]].isna().all()
    assert_allclose(found[["lower", "upper"]], stats.cauchy.interval(0.5, y.mean(), 2 * np.std(y)), rtol=0.04)

    fit = StudentT().fit(datasets.index_returns()[:500])
    found = fit.forecast(1, post=posterior_of(fit, [[0, 1, 1.5]] + 99 * [[0, 1, 4]])).iloc[0]
    assert found[["mean", "variance", "variance_upper"]].tolist() == [0, np.inf, 2]


@dataclass(frozen=True)
class Counts(ms.Model):
    def graph(self, y):
        pm.Poisson("observed", ms.parameter("rate", 0.0), observed=y)

    def start(self, data):
        return {"rate": data.y.mean()}


def test_the_noise_of_simulated_moments_does_not_widen_their_band():
    """Each draw has a thousand paths, whose noise equals the posterior's spread and would add 41%."""
    y = np.random.default_rng(0).poisson(1.0, 1000)
    fit, rate = Counts().fit(y), stats.gamma(y.sum() + 1, scale=1 / len(y))
    found = fit.forecast(10, post=posterior_of(fit, rate.ppf(uniforms(1, 1024)).T)).iloc[0]
    assert found["variance"] == pytest.approx(rate.mean() + rate.var(), rel=0.01)
    assert found["mean_upper"] - found["mean_lower"] == pytest.approx(np.ptp(rate.interval(0.9)), rel=0.25)


def test_a_derived_quantity_needs_no_mean():
    fit = Normal().fit(datasets.index_returns()[:50])
    post = posterior_of(fit, np.c_[stats.norm.ppf(uniforms(1, 1024)[0]), np.ones(1024)])
    found = fit.derive(lambda p: p["mu"] ** -2, post, level=0.5)
    lower, median, upper, below, above = stats.levy.ppf([0.25, 0.5, 0.75, *stats.norm.cdf([-1, 1])])
    assert_allclose(found[["estimate", "se", "lower", "upper"]], [median, (above - below) / 2, lower, upper], rtol=0.03)
    assert fit.derive(lambda p: np.inf if p["mu"] > 1 else p["mu"], post)["upper"] == np.inf
    with pytest.raises(ValueError, match="not a number at 512 of"):
        fit.derive(lambda p: p["mu"] if p["mu"] > 0 else np.nan, post)


def test_a_regression_has_students_prediction_interval():
    data = datasets.capm()[:15]
    fit, X = Regression().fit(data["rfood"], data[["rmrf"]]), np.c_[np.ones(15), data["rmrf"]]
    u, inverse, squares = uniforms(3), np.linalg.inv(X.T @ X), 15 * fit.params["sigma"] ** 2
    sigma = np.sqrt(squares / stats.chi2.ppf(u[0], 12))
    slopes = fit.values[:2] + (np.linalg.cholesky(inverse) @ stats.norm.ppf(u[1:]) * sigma).T
    post, new = posterior_of(fit, np.c_[slopes, sigma]), pd.DataFrame({"rmrf": [0, 12, np.nan]}, list("abc"))

    found, rows = fit.predict(new, post), np.array([[1, 0], [1, 12]])
    centre, leverage = rows @ fit.values[:2], np.vecdot(rows @ inverse, rows)
    for columns, part in (["lower", "upper"], 1 + leverage), (["mean_lower", "mean_upper"], leverage):
        scores = (found[columns][:2].T - centre) / np.sqrt(squares / 12 * part)
        assert_allclose(scores.T, 2 * [stats.t.ppf(ENDS, 12)], rtol=0.05 if part is leverage else 0.015)
    assert found.loc["c"].isna().all()
    ahead = fit.forecast(2, X=new[:2], post=post)
    assert_allclose(ahead[found.columns], found[:2], atol=0.03 * fit.params["sigma"])


@cache
def stocks():
    return MultivariateT().fit(datasets.eu_stocks()[["DAX", "FTSE"]][:300])


def test_a_portfolio_is_best_for_the_predictive_moments():
    draws = [[0.9, 0.2, 1.0, 0.3, 2.0, 4.0], [0.1, 0.8, 3.0, 0.5, 1.0, 10.0]]
    post, means = posterior_of(stocks(), draws), np.array(draws)[:, :2]
    covariances = [2 * np.array([[1, 0.3], [0.3, 2]]), 1.25 * np.array([[3, 0.5], [0.5, 1]])]
    total = np.mean(covariances, axis=0) + np.outer([0.4, -0.3], [0.4, -0.3])
    assert_allclose(stocks().moments(post)[1], total)

    def best(mean, covariance):
        def loss(w):
            weights = np.array([w, 1 - w])
            return -(weights @ mean - 0.05) / np.sqrt(weights @ covariance @ weights)

        return optimize.minimize_scalar(loss, bounds=(-3, 3), options={"xatol": 1e-9}).x

    found = stocks().portfolio("tangency", 0.05, post=post)
    own = sorted(map(best, means, covariances))
    assert_allclose(
        found.loc["DAX", ["estimate", "lower", "upper"]], [best(means.mean(axis=0), total), *own], atol=1e-6
    )
    safest = stocks().portfolio(post=post)
    weights = safest["estimate"].to_numpy()
    assert np.ptp(total @ weights) < 1e-12
    assert stocks().forecast(1, safest, post=post).loc[1, "variance"] == pytest.approx(weights @ total @ weights)
    assert_allclose(stocks().forecast(1, post=post)["variance"], [total.diagonal()])


def test_a_portfolio_says_what_the_posterior_leaves_open():
    with pytest.warns(ms.FitWarning, match="no limits: under 50%"):
        found = stocks().portfolio("tangency", post=posterior_of(stocks(), [[2, 2, 1, 0, 1, 5], [-1, -1, 1, 0, 1, 5]]))
    assert found.loc["DAX"].tolist() == [0.5, np.inf, -np.inf, np.inf]
    with pytest.raises(ValueError, match="In 1 of 2 draws nu"):
        stocks().portfolio(post=posterior_of(stocks(), [[0, 0, 1, 0, 1, 5], [0, 0, 1, 0, 1, 1.9]]))


def test_a_latent_states_band_has_its_own_uncertainty_and_the_parameters(monkeypatch):
    y = np.log(datasets.index_prices()[:30]).to_numpy() * 100
    y = y - y[0] + np.random.default_rng(0).normal(0, 2, 30)
    fit = LocalLevel().fit(y)
    draws = [fit.values * [0.5, 2], fit.values * [2, 0.5]]
    steps, means, sds = np.diff(np.eye(30), axis=0), [], []
    for draw in draws:  # all the levels at once, from their precision matrix
        noise, move = (draw[["level" in label for label in fit.params.index].index(is_level)] for is_level in (0, 1))
        cov = np.linalg.inv(np.eye(30) / noise**2 + steps.T @ steps / move**2)
        means.append(cov @ y / noise**2), sds.append(np.sqrt(cov.diagonal()))
    expected = [
        [quantile_of_normals(p, mean, sd) for p in (0.5, *ENDS)] for mean, sd in zip(np.c_[*means], np.c_[*sds])
    ]
    found = fit.posterior_states(posterior_of(fit, draws))
    assert_allclose(found["smoothed[level]"], expected, atol=1e-3)
    monkeypatch.setattr(posterior_states, "MOST_CELLS", 60)
    assert found.equals(fit.posterior_states(posterior_of(fit, draws)))


def test_a_regimes_probability_is_the_mean_over_the_draws():
    y = datasets.index_returns()["2008":][:300]
    fit = MarkovSwitching().fit(y, starts=1)
    wider = fit.params.where(~fit.params.index.str.startswith("sigma"), 1.3 * fit.params)
    other = MarkovSwitching().fit(y, fixed=wider.to_dict(), starts=1)
    found = fit.posterior_states(posterior_of(fit, [fit.values, fit.values, other.values]))["smoothed[1]"]
    ours, theirs = fit.states["smoothed[1]"], other.states["smoothed[1]"]
    assert_allclose(found["mean"], (2 * ours + theirs) / 3)
    assert_allclose(found[["estimate", "upper"]], np.c_[ours, np.maximum(ours, theirs)])


def test_a_news_impact_curve_has_the_bands_of_its_draws():
    found = garch().news_impact([2.0], post=posterior_of(garch(), [CALM, WILD]))
    expected = [omega + 4 * alpha + beta * omega / (1 - alpha - beta) for _, omega, alpha, beta in (CALM, WILD)]
    assert_allclose(found[["lower", "upper"]], [expected])


def test_options_are_checked():
    post = posterior_of(garch(), [CALM])
    with pytest.raises(TypeError, match="needs `post="):
        garch().forecast(1, level=0.9)
    with pytest.raises(ValueError, match="between 0 and 1"):
        garch().posterior_states(post, 90)
    with pytest.raises(TypeError, match="must be the posterior"):
        garch().paths(1, post=garch())
    with pytest.raises(ValueError, match="tracks no state"):
        Normal().fit(garch().data.y).posterior_states(post)


@pytest.mark.parametrize(
    ("errors", "shapes"),
    [
        (NormalErrors(), [(), ()]),
        (StudentErrors(), [(1.3,), (30,)]),
        (HuberErrors(), [(), ()]),
        (DISTRIBUTIONS["skewt"], [(3, -0.3), (12, 0.2)]),
        (DISTRIBUTIONS["ged"], [(0.9,), (2.5,)]),
    ],
)
@pytest.mark.parametrize("probability", [0.001, 0.05])
def test_a_mixtures_tail_is_made_of_its_components_tails(errors, shapes, probability):
    components = [(0.7, 0.2, 1.0, *shapes[0]), (0.3, -0.5, 2.5, *shapes[1])]
    quantile, mean = Mixture(errors, components).tail(probability)
    mass = total = 0
    for weight, location, scale, *shape in components:
        z = (quantile - location) / scale
        own = np.exp(optimize.brentq(lambda p, z, *s: errors.quantile(np.exp(p), *s) - z, -80, -0.7, (z, *shape)))
        mass, total = mass + weight * own, total + weight * own * errors.tail(own, location, scale, *shape)[1]
    assert mass == pytest.approx(probability, rel=1e-6)
    assert mean == pytest.approx(total / probability, rel=1e-3)


@pytest.mark.slow
def test_a_panels_curve_has_the_uncertainty_of_its_state():
    case = next(case for case in all_cases() if isinstance(case.model, Vasicek) and case.label == "panel")
    fit = case.model.fit(case.sample(0, 60)[0])
    found = fit.zero_curve([0.0], post=posterior_of(fit, 200 * [fit.values])).iloc[0]
    assert_allclose(found[["lower", "upper"]], fit.bands(0.9, "filtered")["short_rate"].iloc[-1, 1:], rtol=1e-3)
    assert found["se"] == pytest.approx(fit.states["filtered_sd[short_rate]"].iloc[-1], rel=0.02)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
@pytest.mark.parametrize("case", [c for c in all_cases() if c.model.pointwise], ids=lambda case: case.name)
def test_a_posterior_of_one_point_gives_what_the_estimates_give(case):
    from mlesuite.forecast.origin import Origin, is_on_change, with_rows_ahead
    from mlesuite.forecast.risk import next_period_risk

    if type(case.model).__module__.split(".")[-2] in ("options", "credit", "extremes"):
        pytest.skip("It makes no forecasts.")
    y, given = case.sample(0, min(case.n, 300))
    fit = case.model.fit(y, **given, method="newton", starts=1)
    post = posterior_of(fit, 2 * [fit.values])
    ahead = {name: np.asarray(given[name])[:1] for name in case.model.regressors(fit.data)}
    plain, found = fit.forecast(1, **ahead), fit.forecast(1, post=post, **ahead)
    assert_allclose(found[plain.columns], plain, rtol=1e-6)
    if len(fit.states.columns) and not fit.likelihood.has_latent:
        states = fit.posterior_states(post).xs("estimate", axis=1, level=1)
        assert_allclose(states, fit.states[states.columns], rtol=1e-6, atol=1e-12)

    weights = None if fit.data.y.ndim == 1 else np.ones(len(fit.data.names))
    likelihood = fit.likelihood
    origin = Origin(likelihood, with_rows_ahead(likelihood, 1, ahead), weights, is_on_change(likelihood, None))
    future = fit.predictive_distribution(origin, fit.solution.x)
    pooled = next_period_risk([future, future], np.array([0.9, 0.1]), 0.99, np.random.default_rng(0))
    assert_allclose(
        pooled,
        fit.risk(0.99, 1, weights, **ahead),
        rtol=1e-5 if future.next_outcome() else 0.03,
        atol=0 if future.next_outcome() else 1e-3 * fit.data.y.std(),
    )


def test_a_rare_crash_far_below_the_quantile_counts_in_full():
    quantile, mean = Mixture(NormalErrors(), [(0.995, 0.0, 1.0), (0.005, -20.0, 1.0)]).tail(0.01)
    assert mean == pytest.approx((-0.995 * stats.norm.pdf(quantile) - 0.005 * 20) / 0.01, rel=1e-6)
