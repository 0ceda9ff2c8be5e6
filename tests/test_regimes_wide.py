"""Markov switching with several series, and with regressors."""

from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp, softmax

import mlesuite as ms
from mlesuite.compiler.function import interpreted
from mlesuite.inference.symmetric import symmetric, triangle
from mlesuite.likelihood.whitening import Whiteners, by_elimination
from mlesuite.models import MarkovSwitching, Regression
from tests import datasets
from tests.cases.regimes import BOOK, food

pytestmark = [pytest.mark.xdist_group("wide regimes"), pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")]

HMMLEARN = {
    "mu": [
        [0.0970665154, 0.117611032, 0.0601488171, 0.0439433936],
        [-0.00507279694, 0.0027814547, 0.00743707605, 0.0415555547],
    ],
    "cov": [
        [0.524202034, 0.296368368, 0.415217617, 0.438020591, 0.315841815,
         0.749023386, 0.279727439, 0.223114695, 0.340674711, 0.389294911],
        [2.23620924, 1.48473328, 1.81648018, 1.70389045, 1.31314631,
         2.24454508, 1.06228178, 0.886832186, 1.07255349, 1.17024596],
    ],
    "p": [[0.92932583, 0.07067417], [0.156235236, 0.843764764]],
}  # fmt: skip
"""hmmlearn 0.3.3 on the four European indices. It also estimates the first day's regime."""

WEIGHTS = np.array([1.0, 0.5, 0.0, -0.8])


def at(model, params, *data):
    return model.fit(*data, fixed=params, method="newton", starts=1)


@pytest.fixture(scope="module")
def stocks():
    return MarkovSwitching().fit(datasets.eu_stocks(), starts=1)


def test_four_indices_match_the_reference(stocks):
    assert MarkovSwitching().loglik(HMMLEARN, datasets.eu_stocks()) == pytest.approx(-7825.28009939, abs=1e-6)
    assert (stocks.status, stocks.k) == ("ok", 30)
    assert -7825.28009939 < stocks.loglik < -7824.45379589  # the second has the first day's regime free
    assert (abs(stocks.params - stocks.likelihood.read(HMMLEARN)) < 0.15 * stocks.se).all()
    assert {"mu[0, DAX]", "cov[1, SMI, DAX]"} <= set(stocks.params.index)


def test_equal_regimes_give_the_likelihood_of_one():
    y, (returns, market) = datasets.eu_stocks(), food()
    same = {"mu": [y.mean()] * 2, "cov": [triangle(y.cov().to_numpy())] * 2, "p": HMMLEARN["p"]}
    expected = stats.multivariate_normal.logpdf(y, y.mean(), y.cov()).sum()
    assert MarkovSwitching().loglik(same, y) == pytest.approx(expected, rel=1e-12)
    assert "Regimes 0 and 1 are the same" in MarkovSwitching().diagnose(*_point_and_data(same, y)).message
    line = Regression().fit(returns, market)
    same = {"mu": line.point["intercept"], "beta": line.point["beta"][0], "sigma": line.point["sigma"]}
    assert MarkovSwitching().loglik(same | {"p": HMMLEARN["p"]}, returns, market) == pytest.approx(
        line.loglik, abs=1e-8
    )


def _point_and_data(params, y):
    return {name: np.array(value) for name, value in params.items()}, MarkovSwitching().prepare(y)


def test_no_slope_gives_the_model_without_regressors_and_one_column_is_a_series():
    (returns, market), params = food(), {"mu": [1, -1], "sigma": [3, 7], "p": HMMLEARN["p"]}
    plain = MarkovSwitching().loglik(params, returns)
    assert MarkovSwitching().loglik(params | {"beta": 0}, returns, market) == pytest.approx(plain, rel=1e-13)
    assert MarkovSwitching().loglik(params, returns.to_frame()) == plain


def test_a_switching_beta_matches_statsmodels():
    returns, market = food()
    fit = MarkovSwitching().fit(returns, market, starts=2)
    peer, point = sm.tsa.MarkovRegression(returns.to_numpy(), 2, exog=market, switching_variance=True), fit.point
    ours = np.r_[point["p"][:, 0], point["mu"], point["beta"][:, 0], point["sigma"] ** 2]
    found = peer.smooth(ours, cov_type="approx")
    assert found.llf == pytest.approx(fit.loglik, abs=1e-8)
    assert abs(peer.score(ours, transformed=True) * found.bse).max() < 1e-4
    assert_allclose(fit.se[["mu[0]", "mu[1]", "beta[0, rmrf]", "beta[1, rmrf]"]], found.bse[2:6], rtol=1e-3)
    assert_allclose(fit.states.filter(like="smoothed"), found.smoothed_marginal_probabilities, atol=1e-9)


def every_path(model, params, y, X):
    """The paths of regimes, their log-probabilities given the rows, and the means along each."""
    k, (n, d), p = model.k, y.shape, params["p"]
    paths = np.array(list(product(range(k), repeat=n)))
    means = np.broadcast_to(params["mu"] + np.einsum("...j,tj->t...", params["beta"], X).reshape(n, -1, d), (n, k, d))
    means = means[np.arange(n), paths]
    covariances = np.broadcast_to(symmetric(params["cov"]), (k, d, d))
    logs = np.log(np.linalg.matrix_power(p, 1000)[0, paths[:, 0]]) + np.log(p[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    for t in range(model.ar, n):
        errors = y[t] - means[:, t] - sum(phi * (y[t - i] - means[:, t - i]) for i, phi in enumerate(params["phi"], 1))
        for regime in range(k) if np.isfinite(errors).all() else ():
            held = paths[:, t] == regime
            logs[held] += stats.multivariate_normal.logpdf(errors[held], cov=covariances[regime])
    return paths, logs, means


@pytest.mark.parametrize(
    "model",
    [
        MarkovSwitching(ar=1),
        pytest.param(MarkovSwitching(3), marks=pytest.mark.slow),
        pytest.param(MarkovSwitching(2, "mean", 2), marks=pytest.mark.slow),
        pytest.param(MarkovSwitching(2, "variance", 1), marks=pytest.mark.slow),
    ],
    ids=lambda model: model.title,
)
def test_series_with_regressors_and_a_gap_equal_every_path_listed(model):
    rng, k = np.random.default_rng(0), model.k
    of_mean, of_variance = ((k,) * (name in model.switching) for name in ("mean", "variance"))
    roots, y, X = rng.normal(size=(*of_variance, 2, 4)), rng.normal(size=(10, 2)), rng.normal(size=(10, 2))
    params = {"mu": rng.normal(size=(*of_mean, 2)), "beta": rng.normal(size=(*of_mean, 2, 2))}
    params |= {"cov": triangle(roots @ roots.mT), "p": rng.dirichlet(np.ones(k), k), "phi": [0.5, -0.3][: model.ar]}
    y[3, 0] = y[8:] = np.nan
    paths, logs, means = every_path(model, params, y, X)
    given = {name: value for name, value in params.items() if np.size(value)}
    fit = at(model, given, *rng.normal(size=(2, 50, 2))).apply(y[:8], X[:8], check_units=False)
    assert fit.loglik == pytest.approx(logsumexp(logs), rel=1e-11)
    assert_allclose(fit.states["smoothed[0]"][model.ar :], (softmax(logs) @ (paths == 0))[model.ar : 8], atol=1e-10)
    deviations = y - means
    for t in 8, 9:
        deviations[:, t] = sum(phi * deviations[:, t - i] for i, phi in enumerate(params["phi"], 1))
    assert_allclose(fit.forecast(2, X=X[8:])["mean"], np.tensordot(softmax(logs), (means + deviations)[:, 8:], 1))


@pytest.mark.exhaustive
@pytest.mark.slow
@pytest.mark.parametrize("model", [MarkovSwitching(ar=1), MarkovSwitching(2, "mean"), MarkovSwitching(2, "variance")])
@pytest.mark.parametrize("columns", [["rfood"], ["rfood", "rdur"]], ids=len)
def test_em_stays_at_the_maximum_and_the_model_conforms(model, columns):
    y, X = datasets.capm()[columns].copy(), datasets.capm()[["rmrf"]]
    y.iloc[50, 0] = np.nan
    fit = model.fit(y, X, method="em", starts=1)
    assert fit.trace.diff().min() > -1e-8
    assert_allclose(fit.likelihood.layout.pack(model.em_step(fit.point, fit.data, set())), fit.params, atol=1e-5)
    truth = fit.params.copy()
    truth[truth.index.str.startswith("p[")] = 0.95, 0.05, 0.1, 0.9
    ms.check_model(model, truth, X=pd.concat([X] * 3, ignore_index=True))


def test_portfolio_risk_and_its_shares_are_those_of_the_mixture(stocks):
    odds = stocks.states.filter(like="filtered").iloc[-1].to_numpy() @ stocks.point["p"]
    means, scales = stocks.point["mu"] @ WEIGHTS, np.sqrt(symmetric(stocks.point["cov"]) @ WEIGHTS @ WEIGHTS)
    risk = stocks.risk(0.99, weights=WEIGHTS)
    assert odds @ stats.norm.cdf(-risk["var"], means, scales) == pytest.approx(0.01, rel=1e-9)
    shares = stocks.contributions(WEIGHTS)
    for move, share in zip(1e-5 * np.diag(WEIGHTS), shares.to_numpy()):
        slope = (stocks.risk(0.99, weights=WEIGHTS + move) - stocks.risk(0.99, weights=WEIGHTS - move)) / 2e-5
        assert_allclose(share, slope, atol=1e-6)


def test_forecasts_risk_and_stress_agree_with_paths(stocks):
    paths = stocks.paths(5, 100_000).to_numpy().reshape(5, 4, -1)
    assert_allclose(stocks.forecast(5)["variance"], paths.var(axis=2), rtol=0.025)
    losses = -WEIGHTS @ paths.sum(axis=0)
    assert np.mean(losses > stocks.risk(0.95, 5, WEIGHTS)["var"]) == pytest.approx(0.05, abs=0.003)
    first = stocks.paths(1, 400_000).to_numpy()[0].reshape(4, -1)
    near = first[:, abs(first[0] + 3) < 0.15]
    assert_allclose(stocks.stress({"DAX": -3}, np.ones(4))[:4], near.mean(axis=1), atol=4 / np.sqrt(near.shape[1]))


def test_a_crash_is_stressed_in_the_turbulent_regime(stocks):
    mu, cov = stocks.point["mu"][1], symmetric(stocks.point["cov"])[1]
    assert_allclose(stocks.stress({"DAX": -10}, np.ones(4))[:4], mu + cov[0] / cov[0, 0] * (-10 - mu[0]))


def test_the_order_and_the_units_of_columns_do_not_matter(stocks):
    other = MarkovSwitching().fit(datasets.eu_stocks().iloc[:, ::-1] * [1e4, 1, 1e-4, 1], method="newton", starts=1)
    assert other.loglik == pytest.approx(stocks.loglik, abs=1e-6)
    assert_allclose(other.transitions, stocks.transitions, rtol=1e-4)
    assert_array_equal(other.states["viterbi"], stocks.states["viterbi"])


def test_one_stale_series_is_a_collapse():
    y = datasets.eu_stocks()[:400].copy()
    y.iloc[100:200, 1] = 0
    start = {"mu": np.zeros((2, 4)), "cov": triangle(np.array([np.diag([1, 1e-4, 1, 1]), np.eye(4)]))}
    fit = MarkovSwitching().fit(y, start=start, starts=1, method="newton")
    assert fit.status == "unbounded"
    assert "cov[0] has collapsed" in fit.message
    assert "In 'SMI'" in fit.message


@pytest.mark.slow
def test_a_matrix_prior_acts_on_each_regime():
    y, prior = MarkovSwitching().simulate(BOOK, 500, seed=0), pm.Wishart.dist(8, np.eye(3) / 4)
    fit = MarkovSwitching().fit(y, priors={"cov": prior}, starts=1)

    def left_over(scale):
        x = fit.likelihood.layout.pack(fit.point | {"cov": scale * fit.point["cov"]})
        densities = [stats.wishart.logpdf(scale * cov, 8, np.eye(3) / 4) for cov in symmetric(fit.point["cov"])]
        return fit.likelihood.log_prior(x) - sum(densities)

    assert left_over(1) == pytest.approx(left_over(1.5), abs=1e-9)


def test_whiteners_are_the_same_both_ways_and_undefined_without_a_factor():
    covariances, stack = (
        np.r_[symmetric(np.array(HMMLEARN["cov"])), [np.diag([1.0, -1, 1, 1])]],
        pt.tensor(shape=(3, 4, 4)),
    )
    for found in interpreted([stack], [Whiteners()(stack)])(covariances)[0], by_elimination(covariances):
        assert_allclose(found[:2], np.linalg.inv(np.linalg.cholesky(covariances[:2])), atol=1e-14)
        assert np.isnan(found[2]).any()


def test_bad_tables_and_parameters_are_refused():
    model, y = MarkovSwitching(), datasets.eu_stocks()
    for data, words in [
        ((y.assign(FTSE=y["DAX"]),), "'DAX', 'FTSE' are collinear"),
        ((y["DAX"], np.ones(len(y))), "is constant"),
        ((y[:7],), "Too few rows"),
        ((np.ones((50, 21)),), "508 parameters, and the most is 500"),
    ]:
        with pytest.raises(ms.DataError, match=words):
            model.fit(*data)
    assert model.loglik(HMMLEARN | {"cov[0, SMI, DAX]": 5}, y) == -np.inf
    with pytest.raises(ms.DataError, match="positive definite"):
        model.simulate(BOOK | {"cov[0, b, a]": 5}, 10)
