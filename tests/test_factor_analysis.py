"""Factor analysis: reference fits, rotations, Heywood cases, scores and the test of the number of factors."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import decomposition
from statsmodels.multivariate.factor_rotation import rotate_factors

import mlesuite as ms
from mlesuite.models import FactorAnalysis
from tests import datasets
from tests.cases.portfolio import market, measured_covariance, questionnaire, two_factors

pytestmark = pytest.mark.xdist_group("FactorAnalysis(k=2)")

# On the correlation scale. Computed in NumPy; R 4.2.2's factanal agrees to 1e-5, and scikit-learn in log-likelihood.
# fmt: off
EU_STOCKS = {
    "uniqueness": [0.21831038, 0.39677218, 0.31254031, 0.44167912],
    "loading": [[0.88413213, 0.77667742, 0.82913189, 0.74720872]],
    "loglik": -8201.6416398,
    "test": [38.638122, 2],
}
QUESTIONNAIRE = {
    "uniqueness": [0.85430748, 0.5619449, 0.42014364, 0.73829309, 0.60630984,
                   0.68800692, 0.60302786, 0.6845824, 0.55633854, 0.64849486],
    "loading": [[-0.28730477, 0.57370918, 0.63307223, 0.49315158, 0.54627968,
                 0.39882684, 0.47574956, 0.44466651, -0.50201651, -0.47995196],
                [-0.25129364, 0.33001951, 0.42317362, 0.13604571, 0.30865625,
                 -0.39106296, -0.41307929, -0.34305874, 0.43776807, 0.34806789]],
    "loglik": -42599.71743,
    "test": [427.61281, 26],
}
# fmt: on


@pytest.mark.parametrize("method", ["find_map", "newton"])
@pytest.mark.parametrize(("load", "expected"), [(datasets.eu_stocks, EU_STOCKS), (questionnaire, QUESTIONNAIRE)])
def test_matches_the_reference(load, expected, method):
    y, k = load(), len(expected["loading"])
    fit, sd, d = FactorAnalysis(k).fit(y, method=method), y.std(ddof=0).to_numpy(), y.shape[1]
    assert fit.status == "ok"
    assert fit.k == 2 * d + d * k - k * (k - 1) // 2
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-5)
    assert_allclose(fit.loadings.T / sd, expected["loading"], atol=1e-6)
    assert_allclose(fit.params.filter(like="uniqueness") / sd**2, expected["uniqueness"], atol=1e-6)
    assert_allclose(fit.factor_test()[["statistic", "df"]], expected["test"], rtol=1e-5)


def test_a_distant_start_ends_in_the_same_rotation():
    y = questionnaire()
    far = FactorAnalysis(2).fit(y, start={"loading": np.random.default_rng(0).normal(0, 0.5, 20), "uniqueness": 1})
    assert_allclose(far.params, FactorAnalysis(2).fit(y).params, atol=1e-4)


def test_varimax_is_statsmodels_on_rows_of_unit_length():
    plain, turned = (FactorAnalysis(2, rotation).fit(questionnaire()) for rotation in (None, "varimax"))
    lengths = np.linalg.norm(plain.loadings, axis=1, keepdims=True)
    peer = rotate_factors(plain.loadings.to_numpy() / lengths, "varimax", tol=1e-9)[0] * lengths
    assert_allclose(np.sort(abs(turned.loadings)), np.sort(abs(peer)), atol=1e-6)
    assert (turned.loglik, turned.k) == (pytest.approx(plain.loglik), plain.k)


@pytest.mark.parametrize("rotation", [None, "varimax"])
def test_errors_are_those_of_the_graphs_hessian(rotation):
    fit = FactorAnalysis(2, rotation).fit(questionnaire()[:300])
    assert fit.solution.closed_form is not None
    assert_allclose(fit.cov, measured_covariance(fit), rtol=1e-3, atol=2e-6)


@pytest.mark.exhaustive
@pytest.mark.slow
@pytest.mark.parametrize("rotation", [None, "varimax"])
def test_errors_and_the_factor_test_are_calibrated(rotation):
    model = FactorAnalysis(2, rotation)
    truth = two_factors() | {f"loading[{asset}, 0]": 0.4 for asset in "abc"}
    fits = [model.fit(model.simulate(truth, 2000, seed=seed), method="newton") for seed in range(300)]
    assert_allclose(np.mean([fit.se for fit in fits], axis=0), np.std([fit.params for fit in fits], axis=0), rtol=0.15)
    assert stats.kstest([fit.factor_test()["pvalue"] for fit in fits], "uniform").pvalue > 0.01


def test_a_uniqueness_of_zero_is_a_boundary():
    """The factor is then that column, and the other loadings are regressions on it."""
    rng = np.random.default_rng(0)
    y = rng.standard_normal((500, 4))
    y[:, 0] = y[:, 1:].sum(axis=1) + 0.5 * y[:, 0]
    with pytest.warns(ms.FitWarning, match=r"boundary. uniqueness\[0\] is zero"):
        fit = FactorAnalysis(1).fit(y)
    assert fit.params["uniqueness[0]"] == 0
    assert list(fit.se.index[fit.se.isna()]) == ["uniqueness[0]"]
    assert_allclose(fit.loadings[0], np.cov(y.T, ddof=0)[0] / y[:, 0].std())
    assert fit.se["loading[0, 0]"] == pytest.approx(y[:, 0].std() / np.sqrt(1000))
    assert_allclose(fit.scores()[0], stats.zscore(y[:, 0]), atol=1e-9)


def test_two_uniquenesses_of_zero():
    y = np.random.default_rng(0).standard_normal((500, 10))
    y[:, 0], y[:, 1] = y[:, 2:6].sum(axis=1) + 0.3 * y[:, 0], y[:, 6:].sum(axis=1) + 0.3 * y[:, 1]
    with pytest.warns(ms.FitWarning, match="boundary"):
        fit = FactorAnalysis(2).fit(y)
    assert list(fit.se.index[fit.se.isna()]) == ["uniqueness[0]", "uniqueness[1]"]
    assert fit.k == 39
    assert_allclose(fit.moments()[1][:2], np.cov(y.T, ddof=0)[:2], atol=1e-7)


def test_scores_and_moments_are_scikit_learns():
    y = questionnaire()
    fit, peer = FactorAnalysis(2).fit(y), decomposition.FactorAnalysis(2, tol=1e-10, svd_method="lapack").fit(y)
    mean, cov = fit.moments()
    assert list(cov.columns) == list(mean.index) == list(y.columns)
    assert fit.scores().index.equals(y.index)
    assert_allclose(cov, peer.get_covariance(), atol=1e-5)
    assert_allclose(abs(fit.scores()), abs(peer.transform(y)), atol=1e-4)
    sd = np.sqrt(cov.loc["A2", "A2"])
    assert fit.risk(weights={"A2": 1})["var"] == pytest.approx(-stats.norm.ppf(0.01, mean["A2"], sd))


def test_a_fixed_loading_takes_the_rotation_rules_place():
    y = questionnaire()
    free, pinned = FactorAnalysis(2).fit(y), FactorAnalysis(2).fit(y, fixed={"loading[A3, 1]": 0})
    assert (pinned.status, pinned.k, pinned.params["loading[A3, 1]"]) == ("ok", free.k, 0)
    assert pinned.loglik == pytest.approx(free.loglik, abs=1e-6)


def test_a_fixed_value_far_from_the_start_among_many_columns():
    """Equal uniquenesses make it principal components (Tipping and Bishop, 1999)."""
    y = market(500, 130, 2)[0]
    fit = FactorAnalysis(2).fit(y, fixed={"uniqueness": 1})
    assert fit.status == "ok"
    assert_allclose((fit.loadings**2).sum(), np.linalg.eigvalsh(y.cov(ddof=0))[:-3:-1] - 1, rtol=1e-4)


def test_nearly_collinear_columns_do_not_keep_the_factor_from_the_others():
    """Twins are a maximum with a zero uniqueness, and every start with small uniquenesses for them leads there."""
    rng = np.random.default_rng(0)
    twins = rng.standard_normal((200, 1)) + 0.02 * rng.standard_normal((200, 2))
    others = rng.standard_normal((200, 1)) + 0.4 * rng.standard_normal((200, 8))
    y = np.hstack([twins, others])
    best = decomposition.FactorAnalysis(1, tol=1e-8, svd_method="lapack").fit(y).loglike_[-1]
    assert FactorAnalysis(1).fit(y).loglik == pytest.approx(best, abs=1e-3)


def test_more_columns_than_rows():
    y = market(9, 10, 2)[0]
    with pytest.warns(ms.FitWarning, match="boundary"):
        fit = FactorAnalysis(2).fit(y)
    assert fit.loglik > decomposition.FactorAnalysis(2, tol=1e-4, svd_method="lapack").fit(y).loglike_[-1] - 1e-6
    with pytest.raises(ValueError, match="more rows than columns"):
        fit.factor_test()


@pytest.mark.slow
def test_plain_find_map_leaves_the_saddle_at_zero():
    y = datasets.eu_stocks()
    found = pm.find_MAP(model=FactorAnalysis(1).to_pymc(y), jitter=False, progressbar=False, return_inferencedata=True)
    assert_allclose(
        found["posterior"]["uniqueness"].squeeze() / y.var(ddof=0).to_numpy(), EU_STOCKS["uniqueness"], atol=1e-3
    )


def test_bad_input_is_refused():
    y = datasets.eu_stocks()
    for k, data, words in (
        (2, y, "4 column.* at most 1 factor"),
        (1, y[["DAX", "SMI"]], "at most 0 factor"),
        (1, y[:3], "Too few rows"),
        (1, y.assign(FTSE=2 * y["DAX"]), "'DAX', 'FTSE' are collinear"),
        (1, y.assign(FTSE=2 * y["DAX"])[:4], "'DAX', 'FTSE' are collinear"),
        (1, 100 * np.exp(y.cumsum() / 100), "looks like prices"),
    ):
        with pytest.raises(ms.DataError, match=words):
            FactorAnalysis(k).fit(data)
    for options in {"k": 0}, {"k": 1.5}, {"k": 2, "rotation": "promax"}:
        with pytest.raises(ValueError, match="must be"):
            FactorAnalysis(**options)
