"""Inputs on which peers give a misleading number without a warning, each with its right answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mlesuite as ms
from mlesuite.models import GARCH, Normal, Regression, StudentT
from mlesuite.optimize.maximise import maximise
from mlesuite.optimize.problem import Problem, Solution
from mlesuite.optimize.search import best_of
from tests import datasets

rng = np.random.default_rng


def flagged(model, *data, **options):
    with pytest.warns(ms.FitWarning) as caught:
        fit = model.fit(*data, **options)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    return fit


@pytest.mark.filterwarnings("error")
def test_decimal_returns_give_the_percent_fit_without_any_warning():
    y = datasets.index_returns()
    percent, decimal = GARCH(dist="t").fit(y), GARCH(dist="t").fit(y / 100)
    assert decimal.loglik == pytest.approx(percent.loglik + len(y) * np.log(100), abs=1e-6)
    assert_allclose(decimal.params * [100, 1e4, 1, 1, 1], percent.params, rtol=1e-5)


def test_a_mean_far_from_zero():
    assert_allclose(Normal().fit(rng(0).normal(1e4, 100, 250)).params, [9999.41, 101.72], atol=0.005)


def test_persistence_at_its_cap_is_a_boundary_that_names_the_sum():
    truth = {"mu": 0, "omega": 0.02, "alpha[1]": 0.14, "beta[1]": 0.87}
    y = GARCH(stationary=False).simulate(truth, 2000, seed=1)
    fit = flagged(GARCH(), y)
    assert fit.status == "boundary"
    assert "alpha[1] + beta[1]" in fit.message
    assert fit.params["alpha[1]"] + fit.params["beta[1]"] == pytest.approx(1, abs=1e-15)
    assert fit.se["alpha[1]"] == pytest.approx(fit.se["beta[1]"])
    assert np.isnan(fit.derived.loc["persistence", "se"])
    free = GARCH(stationary=False).fit(y)
    assert free.derived.loc["persistence", "estimate"] > 1


@pytest.mark.slow
def test_thin_tails_give_an_infinite_nu():
    y = rng(2).uniform(-1, 1, 500)
    fit = flagged(StudentT(), y)
    assert (fit.status, fit.params["nu"]) == ("boundary", np.inf)
    assert fit.loglik == pytest.approx(-438.92972, abs=1e-5)
    assert_allclose(fit.se, [*Normal().fit(y).se, np.nan], rtol=1e-6)


def test_white_noise_says_that_beta_means_nothing():
    fit = flagged(GARCH(), rng(3).standard_normal(1000))
    assert (fit.status, fit.params["alpha[1]"]) == ("not_identified", 0)
    assert fit.loglik == pytest.approx(-1425.6203, abs=1e-4)
    assert "beta means nothing without alpha" in fit.message
    assert np.isnan(fit.se["beta[1]"])
    assert fit.starts["loglik"].max() == pytest.approx(fit.loglik, abs=1e-6)
    assert fit.starts["chosen"].sum() == 1


@pytest.mark.exhaustive
@pytest.mark.slow
def test_many_ties_are_unbounded_and_the_share_is_named():
    y = datasets.index_returns()[:1500].copy()
    y.iloc[rng(0).permutation(1500)[:1050]] = 0
    for model in GARCH(dist="t"), StudentT():
        fit = flagged(model, y)
        assert fit.status == "unbounded"
        assert "70%" in fit.message
        assert fit.se.isna().all()


def test_stale_prices_name_the_run_of_zeros():
    fit = flagged(GARCH(), np.r_[datasets.index_returns()[:1500], np.zeros(60)])
    assert fit.status == "unbounded"
    assert "run of 60 zeros" in fit.message


@pytest.mark.slow(compile="always")
def test_an_exact_regression_is_unbounded():
    x = np.arange(30.0)
    for errors in "normal", "t", "huber":
        assert flagged(Regression(errors), 2 + 0.3 * x, x).status == "unbounded"


def test_the_same_call_gives_the_same_result_and_shows_its_work():
    y = datasets.dem_gbp()
    first, second = (GARCH().fit(y, starts=5) for _ in range(2))
    assert first.starts.equals(second.starts)
    assert len(first.starts) == 5
    assert first.trace.diff().min() > -1e-9
    assert first.trace.iloc[0] < first.trace.iloc[-1] == pytest.approx(first.loglik)


def test_a_regular_maximum_beats_a_spike_but_not_a_higher_unfinished_search():
    spike, peak, higher = (Solution(np.zeros(1), *end) for end in [(50, "unbounded"), (1, "ok"), (2, "not_converged")])
    assert best_of([spike, peak]) is peak
    assert best_of([peak, higher]) is higher
    assert best_of([higher, spike]) is spike


def toy(function, gradient, lower=(-np.inf, -np.inf), upper=(np.inf, np.inf)):
    ends = np.array(lower, float), np.array(upper, float)

    def evaluate(x):
        return function(*x), np.array(gradient(*x), float), np.array([function(*x)])

    return Problem(evaluate, lambda x: ends, np.ones(2, bool))


@pytest.mark.parametrize("by_find_map", [False, True])
def test_the_search_leaves_a_saddle_and_a_stationary_bound(by_find_map):
    problem = toy(lambda a, b: -(a**2) + b**2 - b**4, lambda a, b: [-2 * a, 2 * b - 4 * b**3])
    bounded = toy(lambda a, b: -(a**2) + b**2 - b**4, lambda a, b: [-2 * a, 2 * b - 4 * b**3], lower=(-np.inf, 0))
    for each in problem, bounded:
        found = maximise(each, np.array([1.0, 0.0]), by_find_map=by_find_map)
        assert found.status == "ok"
        assert abs(found.x[1]) == pytest.approx(0.5**0.5)


def test_a_search_that_cannot_finish_is_not_converged():
    wrong_gradient = toy(lambda a, b: -(a**2) - b**2, lambda a, b: [-2 * a, 5 - 2 * b])
    assert maximise(wrong_gradient, np.ones(2)).status == "not_converged"


@pytest.mark.parametrize("seed", range(25))
def test_random_quadratics_in_a_box_land_exactly_on_their_bounds(seed):
    from scipy.optimize import lsq_linear

    random = rng(seed)
    units = 10.0 ** random.integers(-8, 8, 5)
    matrix, target = random.normal(size=(30, 5)), 3 * random.normal(size=30)

    def evaluate(x):
        errors = target - matrix @ (x / units)
        return -errors @ errors / 2, matrix.T @ errors / units, -(errors**2) / 2

    found = maximise(Problem(evaluate, lambda x: (0 * units, units / 2), np.ones(5, bool)), units / 4)
    expected = lsq_linear(matrix, target, (0, 0.5), method="bvls")
    assert_allclose(found.x / units, expected.x, atol=1e-5)
    on_bounds = (found.x == 0) | (found.x == units / 2)
    assert (on_bounds == (expected.active_mask != 0)).all()
    assert found.status == ("boundary" if on_bounds.any() else "ok")
