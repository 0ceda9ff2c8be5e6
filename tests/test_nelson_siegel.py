"""The built-in Nelson-Siegel curve."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import mlesuite as ms
from benchmarks.independent_search import highest_maximum
from mlesuite.models import NelsonSiegel
from tests.cases import state_space
from tests.cases.rates import MONTH, us_yields

pytestmark = [pytest.mark.xdist_group("rates"), pytest.mark.filterwarnings("ignore:.* is boundary")]
YIELDS = us_yields().iloc[-100:, [2, 4, 6, 7, 8, 9]]
GAPPY = YIELDS.mask(np.random.default_rng(0).random(YIELDS.shape) < 0.1)


def loadings(x):
    return np.column_stack([x**0, (1 - np.exp(-x)) / x, (1 - np.exp(-x)) / x - np.exp(-x)])


def by_statsmodels(point, yields):
    peer = sm.tsa.statespace.MLEModel(yields.to_numpy(), k_states=3, initialization="stationary")
    peer["design"] = loadings(point["decay"] * yields.columns.to_numpy())
    peer["transition"], peer["state_intercept"] = np.diag(point["phi"]), (1 - point["phi"]) * point["mu"]
    peer["state_cov"], peer["obs_cov"] = np.diag(point["sigma"] ** 2), np.diag(point["noise"] ** 2)
    peer["selection"], peer.ssm.tolerance = np.eye(3), 0
    return peer.ssm.smooth()


@pytest.fixture(scope="module")
def fit():
    return NelsonSiegel(MONTH).fit(GAPPY, starts=1, method="newton")


def test_equals_statsmodels_on_real_yields_with_gaps(fit):
    peer, tau = by_statsmodels(fit.point, GAPPY), np.array([1e-7, 0.7, 30])
    assert fit.loglik == pytest.approx(peer.llf, abs=1e-6)
    assert_allclose(fit.fitted_curves, peer.smoothed_forecasts.T, atol=1e-9)
    expected = loadings(fit.point["decay"] * tau) @ peer.filtered_state[:, -1]
    assert_allclose(fit.zero_curve([0, 0.7, "30Y"]), expected, atol=1e-8)
    assert_allclose(fit.discount(tau), np.exp(-tau * expected), atol=1e-8)
    assert (fit.zero_curve(tau, se=True)["se"] > 0).all()


def test_an_absent_date_is_an_empty_row(fit):
    point, absent = fit.point | {"phi": np.array([0.97, 0.9, -0.5])}, GAPPY.index[[10, 11, 40, 41, 42, 70]]
    empty = GAPPY.drop(absent).reindex(GAPPY.index)
    assert fit.model.loglik(point, GAPPY.drop(absent)) == pytest.approx(by_statsmodels(point, empty).llf, rel=1e-9)


def test_forecasts_of_its_own_data_are_the_filters(fit):
    yields = fit.model.simulate(fit.point | {"noise": 0.001}, 200, seed=0, maturities=YIELDS.columns)
    held = fit.model.fit(yields, fixed=fit.point | {"noise": 0.001})
    peer = by_statsmodels(held.point, yields.reindex(range(203)))
    assert_allclose(held.forecast(3)["mean"], peer.forecasts.T[-3:], atol=1e-10)
    assert_allclose(held.forecast(3)["variance"], peer.forecasts_error_cov.diagonal()[-3:], rtol=1e-8)


@pytest.mark.slow(compile="auto")
def test_a_users_class_of_the_same_name_keeps_its_labels_and_its_files(fit, tmp_path):
    own = state_space.NelsonSiegel(tuple(GAPPY.columns)).fit(GAPPY, fixed=fit.params.to_dict())
    assert own.params.index.equals(fit.params.index)
    assert own.loglik == pytest.approx(fit.loglik, abs=1e-7)
    for each in own, fit:
        each.save(tmp_path / "fit.nc")
        assert ms.load(tmp_path / "fit.nc").model == each.model


def test_a_maturity_may_have_just_been_introduced(fit):
    newer = YIELDS.assign(**{"30Y": pd.Series({YIELDS.index[-1]: 0.082})})
    fit.model.check(fit.model.prepare(newer))
    with pytest.raises(ms.DataError, match="constant"):
        fit.model.fit(YIELDS.assign(**{"30Y": 0.082}))


def test_refusals(fit):
    for table in YIELDS[1.0], YIELDS[[1.0, 5.0]]:
        with pytest.raises(ms.DataError, match="three or more maturities"):
            fit.model.fit(table)
    with pytest.raises(ms.DataError, match="percent"):
        fit.model.fit(100 * YIELDS)
    with pytest.raises(ValueError, match="three factors"):
        fit.zero_curve(rate=0.05)


@pytest.mark.slow(compile="auto")
def test_finds_the_highest_of_several_maxima():
    fit = NelsonSiegel(MONTH).fit(us_yields()["1955-12":][:100])
    assert fit.solution.regular
    assert np.ptp(fit.starts["loglik"]) > 1
    assert highest_maximum(fit, 6, np.random.default_rng(0)) < fit.loglik + 0.01
