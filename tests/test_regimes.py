"""Markov switching on real and awkward data."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import mlesuite as ms
from mlesuite.models import MarkovSwitching, Normal
from tests import datasets
from tests.cases.regimes import HAMILTON, TWO, chain, market

pytestmark = pytest.mark.xdist_group("MarkovSwitching()")
quiet = pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")


@pytest.fixture(scope="module")
def fit():
    return MarkovSwitching().fit(*market())


def assert_matches(fit, labels, params, **errors):
    """The reference has variances where we have `sigma`."""
    power = np.array([2 if label.startswith("sigma") else 1 for label in labels])
    ours = fit.params[labels].to_numpy()
    assert (abs(ours**power - params) < 1e-3 * np.array(errors["hessian"])).all()
    for kind, expected in errors.items():
        assert_allclose(power * ours ** (power - 1) * fit.with_cov(kind).se[labels], expected, rtol=2e-4)


def test_market_matches_the_reference(fit):
    """From a NumPy Hamilton filter, whose maximum statsmodels 0.15.0 and hmmlearn 0.3.3 confirm."""
    assert (fit.status, fit.nobs, fit.k) == ("ok", 1109, 6)
    assert fit.loglik == pytest.approx(-3256.3688045, abs=1e-6)
    assert_matches(
        fit,
        ["p[0, 0]", "p[1, 1]", "mu[0]", "mu[1]", "sigma[0]", "sigma[1]"],
        [0.98442246, 0.90485256, 1.0072179, -1.4317277, 14.010414, 109.66668],
        hessian=[0.00673953, 0.0366341, 0.143209, 0.883581, 0.994013, 18.1872],
        opg=[0.00531726, 0.0303499, 0.128527, 1.07807, 0.756556, 10.218],
        sandwich=[0.0112133, 0.0449718, 0.220687, 0.873191, 1.85828, 41.6115],
    )
    assert_allclose(fit.durations, [1 / (1 - 0.98442246), 1 / (1 - 0.90485256)], rtol=1e-4)
    assert fit.derived.loc["duration[1]", "se"] == pytest.approx(0.0366341 / (1 - 0.90485256) ** 2, rel=1e-3)
    assert fit.transitions.loc[0, 1] == fit.params["p[0, 1]"]


def test_market_states_equal_those_of_statsmodels(fit):
    peer = sm.tsa.MarkovRegression(fit.data.y, 2, switching_variance=True)
    found = peer.smooth([*fit.point["p"][:, 0], *fit.point["mu"], *fit.point["sigma"] ** 2])
    assert_allclose(fit.states.filter(like="filtered"), found.filtered_marginal_probabilities, atol=1e-9)
    assert_allclose(fit.states.filter(like="smoothed"), found.smoothed_marginal_probabilities, atol=1e-9)


@pytest.mark.slow(compile="always")
@pytest.mark.parametrize("method", ["find_map", "em"])
def test_hamilton_gnp_matches_the_reference(method):
    """Computed, and within 1e-5 of EViews. The probabilities are from statsmodels 0.15.0."""
    growth = datasets.reference("hamilton_gnp.csv").set_index("quarter")["growth_pct"]
    fit = MarkovSwitching(2, "mean", ar=4).fit(growth, method=method)
    assert (fit.status, fit.nobs) == ("ok", 131)
    assert fit.loglik == pytest.approx(-181.26339426, abs=1e-6)
    assert_matches(
        fit,
        ["p[0, 0]", "p[1, 1]", "mu[0]", "mu[1]", "sigma", "phi[1]", "phi[2]", "phi[3]", "phi[4]"],
        [0.75467096, 0.90408467, -0.3588127, 1.1635166, 0.59136839, 0.013487098, -0.05752116, -0.24698328, -0.21292139],
        hessian=[0.0965189, 0.0377362, 0.26454, 0.0745187, 0.102646, 0.119994, 0.137663, 0.10691, 0.110531],
        opg=[0.113487, 0.057177, 0.20001, 0.0844168, 0.108659, 0.110523, 0.110449, 0.106401, 0.10613],
        sandwich=[0.101219, 0.0326527, 0.46579, 0.0734942, 0.145311, 0.164396, 0.218925, 0.148086, 0.136451],
    )
    states = fit.states.iloc[[4, 26, 36, 91, 117, 134]]  # 1952Q2, 1957Q4, 1960Q2, 1974Q1, 1980Q3 and 1984Q4
    assert_allclose(states["filtered[0]"], [0.223285, 0.970969, 0.538636, 0.613041, 0.772390, 0.072286], atol=1e-5)
    assert_allclose(states["smoothed[0]"], [0.031903, 0.992586, 0.875323, 0.986701, 0.506062, 0.072286], atol=1e-5)


@pytest.mark.slow
@quiet
@pytest.mark.parametrize(
    ("model", "fixed"),
    [
        (MarkovSwitching(), None),
        (MarkovSwitching(), {"p[0, 0]": 0.9}),
        (MarkovSwitching(), {"mu": 0}),
        (MarkovSwitching(3), None),
        (MarkovSwitching(2, "mean", 1), None),
        (MarkovSwitching(4, "variance", 2), None),
    ],
    ids=repr,
)
def test_em_never_falls_and_ends_where_newton_does(model, fixed):
    y = model.simulate(HAMILTON, 400, seed=0) if model.ar == 1 else market()[0].copy()
    y.iloc[[30, 31, 200]] = np.nan
    by_em = model.fit(y, method="em", starts=1, fixed=fixed)
    assert by_em.trace.diff().min() > -1e-8
    assert_allclose(by_em.transitions.sum(axis=1), 1, atol=1e-9)
    if model.k < 4:
        assert by_em.loglik == pytest.approx(model.fit(y, method="newton", starts=1, fixed=fixed).loglik, abs=1e-6)
    if by_em.status == "ok" and "p[0, 0]" not in (fixed or {}):  # the maximum is EM's own fixed point
        stepped = model.em_step(by_em.point, by_em.data, set(fixed or ()))
        assert_allclose(by_em.likelihood.layout.pack(stepped), by_em.params, rtol=1e-4, atol=1e-6)


@pytest.mark.slow(compile="always")
def test_every_seed_gives_one_answer_with_the_calm_regime_first():
    y = datasets.index_returns()[:2500]
    found = pd.DataFrame([MarkovSwitching().fit(y, method="newton", seed=seed).params for seed in range(10)])
    assert np.ptp(found, axis=0).max() < 1e-4
    assert (found["sigma[0]"] < found["sigma[1]"]).all()


def test_regimes_are_put_in_order_from_a_swapped_start(fit):
    start = {"mu": fit.point["mu"][::-1], "sigma": fit.point["sigma"][::-1], "p": fit.point["p"][::-1, ::-1]}
    assert_allclose(MarkovSwitching().fit(*market(), start=start, starts=1).params, fit.params, rtol=1e-4)


@pytest.mark.exhaustive
@pytest.mark.slow
def test_three_regimes_reach_the_best_known_maximum_on_a_boundary():
    """statsmodels 0.15.0 stops at -3236.54."""
    with pytest.warns(ms.FitWarning, match=r"p\[0, 2\] is zero"):
        fit = MarkovSwitching(3).fit(*market())
    assert (fit.status, fit.k) == ("boundary", 12)
    assert fit.loglik == pytest.approx(-3235.10, abs=0.005)
    assert fit.params["p[0, 2]"] == 0
    assert list(fit.se.index[fit.se.isna()]) == ["p[0, 2]", "p[2, 0]"]
    assert_allclose(fit.starts.filter(like="p[1").sum(axis=1), 1, atol=1e-8)


@pytest.mark.exhaustive
@pytest.mark.slow(compile="always")
@quiet
@pytest.mark.parametrize("method", ["find_map", "em"])
def test_a_collapsed_variance_is_never_ok(method):
    y = datasets.index_returns()[:1000].copy()
    y.iloc[400:500] = 0
    fit = MarkovSwitching().fit(y, method=method)
    assert fit.status == "unbounded" or fit.params["sigma[0]"] > 0.1
    drawn_in = MarkovSwitching().fit(y, method=method, start={"mu[0]": 0, "sigma[0]": 0.01}, starts=1)
    assert drawn_in.status == "unbounded"
    assert "sigma[0]" in drawn_in.message
    assert "10% of the observations are ties at zero" in drawn_in.message


@quiet
def test_a_regime_of_three_close_rows_is_taken_for_a_collapse():
    y = np.random.default_rng(0).normal(size=200)
    y[50:53] = 1.5, 1.501, 1.502
    start = {"mu": [1.501, 0], "sigma": [0.001, 1]} | chain([0.6, 0.4], [0.01, 0.99])
    assert MarkovSwitching().fit(y, start=start, starts=1).status == "unbounded"
    assert MarkovSwitching().fit(y, start=start).params["sigma[0]"] > 0.1


def test_a_long_peg_is_a_regime_however_quiet():
    y = np.random.default_rng(0).normal(size=600) * np.repeat([1, 1e-3, 1, 1e-3], 150)
    assert MarkovSwitching().fit(y).params["sigma[0]"] == pytest.approx(1e-3, rel=0.1)


def test_a_twenty_sigma_outlier_is_fitted():
    y = datasets.index_returns()[:2500].copy()
    y.iloc[1500] = -20 * y.std()
    fit = MarkovSwitching().fit(y)
    assert fit.status == "ok"
    assert fit.states["filtered[1]"].iloc[1500] == pytest.approx(1)
    assert np.isfinite(fit.states).all(axis=None)


@pytest.mark.slow
def test_equal_regimes_leave_the_chain_unidentified(fit):
    with pytest.warns(ms.FitWarning, match="Regimes 0 and 1 are the same"):
        null = MarkovSwitching().fit(*market(), fixed={"mu": 0.6, "sigma": 5})
    assert null.status == "not_identified"
    for restricted in null, Normal().fit(*market()):
        with pytest.raises(ValueError, match="bootstrap"):
            ms.lr_test(restricted, fit)


def test_a_common_mean_is_a_regular_null():
    y = MarkovSwitching().simulate(TWO, 500, seed=0)
    assert ms.lr_test(MarkovSwitching(switching="variance").fit(y), MarkovSwitching().fit(y))["df"] == 1


@pytest.mark.slow
def test_draws_keep_the_order_of_regimes_that_overlap():
    y = MarkovSwitching().simulate(TWO | {"mu[0]": 2, "mu[1]": -2, "sigma[1]": 1}, 300, seed=0)
    posterior = MarkovSwitching().fit(y).sample(200, 200, chains=2, seed=0)["posterior"]
    assert (posterior["sigma"].diff("regime") >= 0).all()
    assert 0.02 < (posterior["mu"].diff("regime") > 0).mean() < 0.98
    assert_allclose(posterior["p"].sum("next_regime"), 1)


@pytest.mark.exhaustive
@pytest.mark.slow
def test_plain_pymc_reaches_the_same_maximum():
    y = MarkovSwitching().simulate(TWO, 500, seed=0)
    start = {"mu": np.zeros(2), "sigma": np.array([0.8, 2])}
    found = pm.find_MAP(
        model=MarkovSwitching().to_pymc(y), initvals=start, jitter=False, progressbar=False, return_inferencedata=True
    )
    for name, value in MarkovSwitching().fit(y).point.items():
        assert_allclose(np.squeeze(found["posterior"][name]), value, atol=2e-3)


def test_missing_values_are_skipped_and_counted():
    y = market()[0].copy()
    y.iloc[[0, 100, 101]] = np.nan
    fit = MarkovSwitching().fit(y)
    assert (fit.nobs, len(fit.states)) == (1106, 1108)
    assert "skipped in 2 rows" in str(fit)
    filtered = fit.states.filter(like="filtered").to_numpy()
    assert_allclose(filtered[99], filtered[98] @ fit.point["p"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"k": 1}, "2, 3, 4"),
        ({"k": 2.0}, "whole number"),
        ({"ar": -1}, "at least 0"),
        ({"switching": ()}, "'mean', 'variance'"),
        ({"switching": ("mean", "ar")}, "not 'ar'"),
        ({"k": 4, "ar": 5}, r"4\^6 histories"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        MarkovSwitching(**options)


def test_bad_data_and_parameters_are_refused():
    model, y = MarkovSwitching(switching=["variance", "mean"]), market()[0]
    assert model == MarkovSwitching()
    for data, words in (100 + y.cumsum().abs(), "looks like prices"), (0 * y, "constant"), (y[:5], "Too few rows"):
        with pytest.raises(ms.DataError, match=words):
            model.fit(data)
    with pytest.raises(ms.DataError, match="no stationary distribution"):
        model.simulate(TWO | chain([1, 0], [0, 1]), 10)
    with pytest.raises(ms.DataError, match="sum of one"):
        model.fit(y, fixed=chain([0.9, 0.9]))
    assert model.loglik(TWO | chain([0.9, 0.9]), y) == -np.inf
