"""DCC, CCC and EWMA against published values and plain loops."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.graph import graph_replace
from scipy import stats

import mlesuite as ms
from mlesuite.compiler.function import interpreted
from mlesuite.likelihood.mahalanobis import log_det_and_distance
from mlesuite.models import CCC, DCC, EGARCH, EWMA, GARCH, GJR, Normal
from tests import datasets, dcc_loops
from tests.cases.books import BOOKS
from tests.monte_carlo import QUICK, RARE, assert_law, assert_mean, cdf_on, sample_well

rng = np.random.default_rng
WEIGHTS = np.array([0.5, 0.3, -0.2, 0.4])


def fit(model, y, **options):
    return model.fit(y, method="newton", starts=1, **options)


@cache
def stocks(model=DCC()):  # noqa: B008
    return fit(model, datasets.eu_stocks())


def by_loops(found):
    """The margins' parameters, their variances, and Q."""
    y, values = found.data.y, found.params
    margins = np.array([found.point[name].ravel() for name in ("mu", "omega", "alpha", "beta")])
    variances = np.column_stack([dcc_loops.garch(column, *margin) for column, margin in zip(y.T, margins.T)])
    z = (y - margins[0]) / np.sqrt(variances[:-1])
    return margins, variances, z, dcc_loops.recursion(z, *(values.get(name, 0) for name in "abg"))


@pytest.mark.parametrize(
    ("model", "estimates", "errors", "own_errors", "last_correlation"),
    [
        (DCC(), [0.0273341, 0.914793], [0.0059321, 0.02477], [0.0042883, 0.016632], 0.785469),
        (
            DCC(dist="t"),
            [0.0307506, 0.905838, 8.00136],
            [0.0061071, 0.025163, 1.1646],
            [0.0051703, 0.019462, 0.55651],
            0.791452,
        ),
        (
            DCC(asymmetric=True),
            [0.0164284, 0.920945, 0.0207247],
            [0.0070368, 0.020418, 0.0098392],
            [0.0049633, 0.013743, 0.0076826],
            0.795641,
        ),
    ],
    ids=["normal", "t", "asymmetric"],
)
def test_european_stocks_match_an_independent_fit(model, estimates, errors, own_errors, last_correlation):
    """Computed in NumPy, whose likelihood is that of rmgarch 1.4-2, and whose errors are within 1% of multiarch's.

    Its margins start from the mean squared residual itself, and ours one step later.
    """
    found, size = stocks(model), len(estimates)
    assert found.status == "ok"
    assert abs((found.params[:size] - estimates) / errors).max() < 0.003
    assert_allclose(found.se[:size], errors, rtol=2e-3)
    assert_allclose(found.with_cov("hessian").se[:size], own_errors, rtol=2e-3)
    assert found.correlations("DAX", "SMI").iloc[-1] == pytest.approx(last_correlation, abs=2e-5)


@pytest.mark.parametrize("model", [DCC(), DCC(dist="t"), DCC(asymmetric=True), CCC()], ids=repr)
def test_the_likelihood_and_the_next_covariance_equal_loops(model):
    found = stocks(model).apply(datasets.eu_stocks()[:300])
    _, variances, z, q = by_loops(found)
    correlations = dcc_loops.correlations(q)
    expected = dcc_loops.loglik(z, correlations, found.params.get("nu")) - np.log(variances[:-1]).sum() / 2
    assert found.loglik == pytest.approx(expected, abs=1e-8)
    assert_allclose(found.covariance(), correlations[-1] * np.sqrt(np.outer(variances[-1], variances[-1])))
    assert_allclose(found.correlations("SMI", "FTSE"), correlations[:-1, 1, 3])
    assert_allclose(found.states["mean_correlation"], (correlations[:-1].sum(axis=(1, 2)) - 4) / 12)


def test_labels_margins_and_their_errors():
    found, alone = stocks(), fit(GARCH(), datasets.eu_stocks()["SMI"])
    assert list(found.params.index[:4]) == ["a", "b", "mu[DAX]", "mu[SMI]"]
    own = ["mu[SMI]", "omega[SMI]", "alpha[SMI, 1]", "beta[SMI, 1]"]
    assert_allclose(found.params[own], alone.params)
    assert_allclose(found.se[own], alone.with_cov("sandwich").se, rtol=1e-3)
    assert_allclose(found.with_cov("hac", 7).se[own], alone.with_cov("hac", 7).se, rtol=1e-3)
    assert_allclose(found.margins["SMI"].risk(), alone.risk())
    assert_allclose(np.sqrt(np.diag(found.cov)), found.se)
    assert found.derived.loc["persistence", "se"] == pytest.approx(found.derive(lambda p: p["a"] + p["b"])["se"])
    assert found.k == 2 + 16 + 6
    assert list(ms.rank({"constant": stocks(CCC()), "dynamic": found}).index) == ["dynamic", "constant"]
    assert str(pickle.loads(pickle.dumps(found))) == str(found)


@pytest.mark.slow
def test_the_composite_is_the_sum_over_pairs():
    y = datasets.eu_stocks()[-400:]
    found = fit(DCC(dist="t", asymmetric=True, likelihood="composite"), y)
    _, _, z, q = by_loops(found)
    correlations = dcc_loops.correlations(q)
    pairs = [list(pair) for pair in combinations(range(4), 2)]
    expected = sum(dcc_loops.loglik(z[:, p], correlations[:, p][..., p], found.params["nu"]) for p in pairs)
    assert found.loglik == pytest.approx(expected, abs=1e-8)
    assert np.isnan(found.aic)
    assert "composite of 6 pairs" in str(found)
    with pytest.raises(ValueError, match="gives no posterior"):
        found.sample()


@pytest.mark.slow
def test_for_two_assets_the_composite_has_the_full_likelihoods_errors():
    y = datasets.eu_stocks()[["DAX", "FTSE"]]
    full, composite = fit(DCC(), y), fit(DCC(likelihood="composite"), y)
    assert_allclose(composite.params, full.params, rtol=1e-5)
    assert_allclose(composite.se, full.se, rtol=1e-3)


@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
@pytest.mark.slow
def test_more_assets_than_days_are_shrunk_and_their_order_plays_no_part():
    y = pd.DataFrame(dcc_loops.simulate(50, 60, rng(0))).add_prefix("s")
    model, weights = DCC(EWMA(0.97)), dict.fromkeys(y.columns, 1 / 60)
    found, shuffled = fit(model, y), fit(model, y.sample(frac=1, axis=1, random_state=1))
    assert "shrunk" in str(found)
    assert_allclose(shuffled.params[["a", "b"]], found.params[["a", "b"]], atol=1e-6)
    assert_allclose(shuffled.risk(weights=weights), found.risk(weights=weights), rtol=1e-5)
    covariance = found.covariance().to_numpy()
    assert np.linalg.eigvalsh(dcc_loops.correlations(covariance))[0] > 0.05
    assert dcc_loops.correlations(covariance).mean() == pytest.approx(y.corr().to_numpy().mean(), abs=0.06)


@pytest.mark.parametrize("model", [DCC(dist="t"), DCC(asymmetric=True)], ids=repr)
@pytest.mark.slow
def test_paths_and_risk_equal_brute_force(model):
    """Strong news make the correlations matter. Twenty periods are enough for the paths' news to be compressed."""
    y, strong = datasets.eu_stocks()[:500], {"a": 0.15, "b": 0.7} | ({"g": 0.15} if model.asymmetric else {"nu": 7})
    found = model.fit(y, fixed=stocks().params[2:].to_dict() | strong)
    margins, variances, z, q = by_loops(found)
    others = {name: strong[name] for name in ("g", "nu") if name in strong}
    mean_falls = z.clip(max=0).T @ z.clip(max=0) / 500
    expected = dcc_loops.paths(
        q[-1], q[0], variances[-1], margins, 0.15, 0.7, 30_000, 20, rng(0), **others, mean_falls=mean_falls
    )
    ours = found.paths(20, 30_000).to_numpy().reshape(20, 4, -1).transpose(2, 0, 1)

    def features(paths):
        """Of joint signs, which depend on the correlations alone, and on how those follow the past."""
        agree = np.sign(paths[..., 0] * paths[..., 3])
        return np.c_[agree[:, [0, 1, 19]], agree[:, 19] * agree[:, 18], np.log(abs(paths[:, 19] @ WEIGHTS))]

    assert_mean(features(ours) - features(expected), 0)
    losses, risk = -expected[:, :3].sum(axis=1) @ WEIGHTS, found.risk(0.95, 3, WEIGHTS)
    assert_mean(np.c_[losses > risk["var"], risk["var"] + (losses - risk["var"]).clip(0) / 0.05], [0.05, risk["es"]])


def test_a_crash_raises_tomorrows_risk_and_an_update_equals_the_whole_history():
    y = datasets.eu_stocks()
    crash = pd.DataFrame(-10.0, [y.index[-1] + 1], y.columns)
    updated = stocks().update(crash)
    _, variances, _, q = by_loops(updated)
    volatility = np.sqrt(
        WEIGHTS * np.sqrt(variances[-1]) @ dcc_loops.correlations(q[-1]) @ (WEIGHTS * np.sqrt(variances[-1]))
    )
    expected = stats.norm.ppf(0.99) * volatility - WEIGHTS @ updated.point["mu"]
    assert updated.risk(weights=WEIGHTS)["var"] == pytest.approx(expected)
    assert expected > 2 * stocks().risk(weights=WEIGHTS)["var"]
    assert updated.update(crash).loglik == updated.loglik
    assert updated.se.equals(stocks().se)
    assert_allclose(updated.margins["DAX"].forecast(1)["variance"], variances[-1, 0])


def ragged():
    y = datasets.eu_stocks().copy()
    y.iloc[:1200, 1] = y.iloc[300:1500:20, 2] = y.iloc[310:1500:30, 3] = np.nan
    return y


def test_ragged_histories_and_holidays_lose_no_row_and_no_correlation():
    y = ragged()
    found = fit(DCC(), y)
    for name in "SMI", "CAC":
        assert_allclose(found.margins[name].params, fit(GARCH(), y[name].dropna()).params)
    assert found.nobs == len(y)
    ours, complete = found.correlations("DAX", "SMI"), stocks().correlations("DAX", "SMI")
    assert ours.isna().sum() == 1200
    assert (ours - complete).abs().max() < 0.15
    assert abs(ours - complete).mean() < 0.04

    matrices = np.ones((300, 4, 4))
    early = found.apply(y[1100:1400])
    for (i, a), (j, b) in combinations(enumerate(y), 2):
        matrices[:, i, j] = matrices[:, j, i] = early.correlations(a, b)
    expected = dcc_loops.loglik(early.residuals.to_numpy(), matrices) - np.log(early.volatilities).sum(axis=None)
    assert early.loglik == pytest.approx(expected, abs=1e-8)


def test_a_duplicate_is_named_and_changes_nothing():
    y = datasets.eu_stocks().assign(twice=lambda y: 2 * y["DAX"])
    for model in DCC(), EWMA(0.94):
        with pytest.warns(ms.FitWarning, match="twice of DAX"):
            found = fit(model, y)
        assert found.loglik == pytest.approx(stocks(model).loglik, abs=1e-5)
        halves = [0.1, 0.3, -0.2, 0.4, 0.2]
        assert_allclose(found.risk(weights=halves), stocks(model).risk(weights=WEIGHTS), rtol=1e-5)
        paths = found.paths(3, 5)
        assert_allclose(paths["twice"], 2 * paths["DAX"], rtol=1e-3, atol=1e-4)


def test_a_halted_stock_is_named_and_the_book_still_has_its_risk():
    y = datasets.eu_stocks().copy()
    y.iloc[-60:, 1] = 0
    with pytest.warns(ms.FitWarning, match="no trade in SMI"):
        found = fit(DCC(), y)
    assert_allclose(found.margins["SMI"].params, fit(GARCH(), y["SMI"][:-60]).params)
    with pytest.warns(ms.FitWarning, match="no trade in SMI"):
        assert_allclose(found.risk(weights={"SMI": 1}), found.margins["SMI"].risk())


def test_a_failing_margin_is_named_and_the_others_stand():
    y = datasets.eu_stocks().assign(dead=0.0, new=np.r_[np.full(1855, np.nan), 1, -1, 2, 0.5])
    with pytest.warns(ms.FitWarning, match="dead is left out.*new is left out.*Too few rows"):
        found = fit(DCC(), y)
    assert found.status == "not_identified"
    assert_allclose(found.params[stocks().params.index], stocks().params, rtol=1e-5)
    assert_allclose(found.se[:2], stocks().se[:2], rtol=1e-3)
    assert_allclose(found.risk(weights=[*WEIGHTS, 0, 0]), stocks().risk(weights=WEIGHTS), rtol=1e-5)
    assert found.forecast(1)["variance"].isna().to_numpy().tolist() == [[False] * 4 + [True] * 2]
    assert "left out" in str(found)
    with pytest.raises(ms.DataError, match="'new' was left out"):
        found.risk(weights={"DAX": 1, "new": 1})
    with pytest.raises(ms.DataError, match="Two margins are needed, and that of 'dead'"):
        fit(DCC(), y[["DAX", "dead"]])


@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
@pytest.mark.parametrize("margin", [GJR(dist="t"), EGARCH(), GARCH(ar=1), EWMA()], ids=repr)
@pytest.mark.slow
def test_any_volatility_model_is_a_margin(margin):
    y = datasets.eu_stocks()[["CAC", "FTSE"]][:800]
    found = fit(DCC(margin, dist="t"), y, fixed={"b": 0.9})
    alone = fit(margin, y["FTSE"])
    assert found.params["b"] == 0.9
    assert_allclose(found.margins["FTSE"].params, alone.params)
    assert_allclose(found.forecast(3).xs("FTSE", axis=1, level=1), alone.forecast(3))
    assert found.loglik == pytest.approx(found.model.loglik(found.params, y), abs=1e-8)
    assert found.se[["a", "nu"]].gt(0).all()


@pytest.mark.slow
def test_profiles_and_fixed_values_go_to_their_own_stage():
    y = datasets.eu_stocks()
    ends = stocks().with_cov("hessian").conf_int(method="profile", names=["a", "omega[DAX]"])
    held = fit(DCC(), y, fixed={"a": ends.loc["a", "upper"]})
    assert 2 * (stocks().loglik - held.loglik) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)
    assert_allclose(ends.loc["omega[DAX]"], stocks().margins["DAX"].conf_int(method="profile").loc["omega"])
    held = fit(DCC(), y, fixed={"persistence": 0.97, "mu": 0, "alpha[SMI, 1]": 0.1})
    assert held.params["a"] + held.params["b"] == pytest.approx(0.97)
    assert held.margins["SMI"].params[["mu", "alpha[1]"]].tolist() == [0, 0.1]


def test_an_executor_and_the_units_change_nothing():
    with ThreadPoolExecutor(2) as pool:
        found = fit(DCC(), datasets.eu_stocks() / 100, executor=pool)
    assert_allclose(found.params[:2], stocks().params[:2], rtol=1e-5)
    assert_allclose(found.se[:2], stocks().se[:2], rtol=1e-3)


def test_a_backtest_forecasts_as_its_fits_do():
    y = ragged()[1000:1504]
    result = ms.backtest(DCC(), y, 500, refit=2, weights=WEIGHTS, starts=1)
    first = result.fits[y.index[499]]
    assert_allclose(result.forecasts[["var", "es"]].iloc[0], first.risk(weights=WEIGHTS))
    law = stats.multivariate_normal(first.point["mu"], first.covariance())
    assert result.forecasts["log_score"].iloc[0] == pytest.approx(law.logpdf(y.iloc[500]))


def test_bad_input_is_refused():
    y = datasets.eu_stocks()
    with pytest.raises(TypeError, match="no latent state"):
        DCC(margin=ms.models.StochasticVolatility())
    with pytest.raises(TypeError, match="must be a volatility model"):
        DCC(Normal())
    with pytest.raises(ValueError, match="`likelihood` must be one of"):
        DCC(likelihood="pairs")
    with pytest.raises(ms.DataError, match="two columns or more"):
        DCC().fit(y["DAX"])
    with pytest.raises(ms.DataError, match="looks like prices"):
        DCC().fit(100 * np.exp(y.cumsum() / 100))
    with pytest.raises(ValueError, match="no joint posterior"):
        DCC().fit(y, priors={"a": pm.Beta.dist(2, 50)})
    with pytest.raises(ValueError, match="the limit is"):
        DCC(likelihood="full").fit(rng(0).normal(size=(600, 300)))
    with pytest.raises(ms.DataError, match="collinear"):
        EWMA().fit(y.assign(total=y.sum(axis=1)))


def test_the_sweep_equals_lapack_and_its_gradient_differences():
    roots, y, seen = rng(0).normal(size=(150, 5, 9)), rng(1).normal(size=(150, 5)), rng(2).random((150, 5)) < 0.8
    matrices, inputs = roots @ roots.mT, pt.dmatrices(3)
    covariances = matrices[:, *np.tril_indices(5)]
    log_det, distance = log_det_and_distance(*inputs)
    total = (0.3 * log_det + pt.log1p(distance)).sum()
    function = interpreted(inputs, [log_det, distance, total, *pt.grad(total, inputs[:2])])
    found = function(covariances, y, seen * 1.0)
    for row in 0, 136, 149:
        block, values = matrices[row][np.ix_(seen[row], seen[row])], y[row, seen[row]]
        assert_allclose(
            [found[0][row], found[1][row]], [np.linalg.slogdet(block)[1], values @ np.linalg.solve(block, values)]
        )
    moves = 1e-6 * covariances[::-1], 1e-6 * y[::-1]
    ahead, behind = (function(covariances + s * moves[0], y + s * moves[1], seen * 1.0)[2] for s in (1, -1))
    assert (ahead - behind) / 2 == pytest.approx(np.vdot(found[3], moves[0]) + np.vdot(found[4], moves[1]), rel=1e-6)


@pytest.mark.parametrize("likelihood", ["full", "composite"])
@pytest.mark.slow
def test_ewma_equals_its_loop_and_pandas(likelihood):
    y = datasets.eu_stocks()[["DAX", "FTSE"]][:400]
    found, q = fit(EWMA(0.94, dist="t", likelihood=likelihood), y), dcc_loops.recursion(y.to_numpy(), 0.06, 0.94)
    assert found.loglik == pytest.approx(dcc_loops.loglik(y.to_numpy(), q, found.params["nu"]), abs=1e-8)
    assert_allclose(found.volatilities["FTSE"], np.sqrt(q[:-1, 1, 1]))
    assert found.covariance(10).iloc[0, 1] == pytest.approx(y.prod(axis=1).ewm(alpha=0.06).mean().iloc[-1])


def test_ewma_of_one_series_equals_arch():
    from arch.univariate import EWMAVariance, ZeroMean

    y = datasets.index_returns()
    found, peer = fit(EWMA(), y), ZeroMean(y, volatility=EWMAVariance(None)).fit(disp="off", backcast=(y**2).mean())
    assert found.params["decay"] == pytest.approx(peer.params["lam"], abs=1e-5)
    assert found.loglik == pytest.approx(peer.loglikelihood, abs=1e-4)
    assert_allclose(found.forecast(5)["variance"], peer.forecast(horizon=5).variance.iloc[-1], rtol=1e-3)


@pytest.mark.slow
def test_the_whole_model_is_one_pymc_graph():
    y = datasets.eu_stocks()[["DAX", "FTSE"]][:300]
    found = stocks(DCC(dist="t"))
    values = {name: found.point[name] for name in ("a", "b", "nu")}
    values |= {f"{asset}::{name}": value for asset in y for name, value in found.margins[asset].point.items()}
    model = DCC(dist="t").to_pymc(y)
    given = {rv: pt.constant(values[rv.name], dtype="float64") for rv in model.free_RVs}
    (terms,) = interpreted([], graph_replace(model.potentials, given))()
    params = found.params[[label for label in found.params.index if "SMI" not in label and "CAC" not in label]]
    assert terms.sum() == pytest.approx(DCC(dist="t").loglik(params, y), abs=1e-8)


@pytest.mark.slow
def test_the_posterior_given_the_margins_equals_a_grid():
    y = datasets.eu_stocks()[["DAX", "FTSE"]][:300]
    found = fit(DCC(), y, fixed=stocks().params.filter(regex="DAX|FTSE").to_dict() | {"b": 0.7})
    post, z, grid = sample_well(found, RARE, **QUICK), found.residuals.to_numpy(), np.linspace(0, 0.3, 120)
    rho = np.array([dcc_loops.correlations(dcc_loops.recursion(z, a, 0.7))[:-1, 0, 1] for a in grid])
    loglik = -(np.log(1 - rho**2) + ((z**2).sum(axis=1) - 2 * rho * z.prod(axis=1)) / (1 - rho**2)).sum(axis=1) / 2
    assert_law(post["posterior"]["a"], cdf_on(grid, np.exp(loglik - loglik.max())))
    assert "given the margins" in str(found.compare(post))
    assert found.derive(lambda p: p["a"], post)["estimate"] == pytest.approx(
        np.median(post["posterior"]["a"]), rel=0.01
    )
    assert found.forecast(1, [1, 1], post=post).notna().all(axis=None)


@pytest.mark.slow(compile="always")
def test_machine_code_gives_the_same_fit():
    found = fit(DCC(), datasets.eu_stocks())
    assert_allclose(found.params[:2], [0.0273341, 0.914793], atol=3e-5)
    assert_allclose(found.se[:2], [0.0059321, 0.02477], rtol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("case", BOOKS, ids=lambda case: case.name)
def test_books_conform(case):
    ms.check_model(case.model, case.truth, case.n, **case.given(None, case.n))


def test_a_book_in_format_2_still_opens():
    found = ms.load(Path(__file__).parent / "saved" / "format_2_dcc.nc")
    again = fit(DCC(GJR()), found.source.data.to_pandas()).update(found.data.to_pandas())
    assert found.model == again.model
    assert_allclose(found.params, again.params, rtol=1e-4)
    assert_allclose(found.cov, again.cov, rtol=1e-2, atol=1e-7)
    assert_allclose(found.risk(weights=[1, 1]), again.risk(weights=[1, 1]), rtol=1e-4)


@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
@pytest.mark.slow
def test_a_book_and_its_rolling_fits_are_saved_whole(tmp_path):
    y, model = ragged()[1000:].assign(dead=0.0), DCC(GJR(dist="t"), dist="t")
    updated, weights = fit(model, y[:-5]).update(y[-5:]), [*WEIGHTS, 0]
    updated.save(tmp_path / "book.nc")
    loaded = ms.load(tmp_path / "book.nc")
    assert loaded.model == model
    assert str(loaded) == str(updated)
    assert loaded.cov.equals(updated.cov)
    assert loaded.risk(weights=weights).equals(updated.risk(weights=weights))
    assert str(loaded.margins["SMI"]) == str(updated.margins["SMI"])
    batch = ms.rolling(DCC(), y.iloc[:, :2], window=800, step=50, starts=1)
    batch.save(tmp_path / "batch.nc")
    assert ms.load(tmp_path / "batch.nc")[batch.index[1]].cov.equals(batch[batch.index[1]].cov)


@pytest.mark.parametrize("model", [DCC(dist="t"), EWMA(0.94)], ids=repr)
@pytest.mark.slow
def test_contributions_stress_and_historical_risk_follow_from_the_covariances(model):
    found = stocks(model)
    covariance, mean = found.covariance().to_numpy(), found.forecast(1)["mean"].to_numpy()[0]
    total, shares = found.risk(weights=WEIGHTS), WEIGHTS * (covariance @ WEIGHTS) / (WEIGHTS @ covariance @ WEIGHTS)
    assert_allclose(found.contributions(WEIGHTS), np.outer(shares, total + WEIGHTS @ mean) - (WEIGHTS * mean)[:, None])
    assert_allclose(found.contributions(WEIGHTS, 0.95, 2).sum(), found.risk(0.95, 2, WEIGHTS))
    expected = mean + covariance[0] / covariance[0, 0] * (-10 - mean[0])
    assert found.stress({"DAX": -10}, WEIGHTS)["total"] == pytest.approx(WEIGHTS @ expected)

    if isinstance(model, EWMA):
        past = dcc_loops.recursion(found.data.y, 0.06, 0.94)[:-1]
    else:
        _, variances, _, q = by_loops(found)
        past = (dcc_loops.correlations(q) * np.sqrt(variances[:, None] * variances[..., None]))[:-1]
    residuals = np.sort((found.data.y - mean) @ WEIGHTS / np.sqrt(past @ WEIGHTS @ WEIGHTS))
    var = found.risk(weights=WEIGHTS, method="historical")["var"]
    assert residuals[17] <= (-var - WEIGHTS @ mean) / np.sqrt(WEIGHTS @ covariance @ WEIGHTS) <= residuals[19]


def twins():
    """Two assets with a correlation of 0.95, and two others."""
    y = datasets.eu_stocks()[-700:].copy()
    return y.assign(SMI=y["DAX"] + 0.35 * rng(0).normal(size=700))


@pytest.mark.slow
def test_assets_that_are_missing_together_keep_their_correlation():
    y, hedge = twins(), [1, -1, 0, 0]
    holidays = y.copy()
    holidays.iloc[-7:-2, :2] = np.nan
    whole, found = fit(EWMA(0.94), y), fit(EWMA(0.94), holidays)
    assert_allclose(found.risk(weights=hedge), whole.risk(weights=hedge), rtol=0.15)
    last = found.update(y[-1:].set_axis([y.index[-1] + 1])).correlations("DAX", "SMI").iloc[-1]
    assert dcc_loops.correlations(found.covariance().to_numpy())[0, 1] == pytest.approx(last, abs=1e-4)
    assert fit(EWMA(0.94), y.set_axis(2 * y.index).reindex(range(4000))).loglik == pytest.approx(whole.loglik)

    y.iloc[:400, :2] = np.nan
    late = fit(DCC(EWMA(0.97)), y, fixed={"a": 0.04, "b": 0.94})
    assert late.correlations("DAX", "SMI").dropna().iloc[0] > 0.9


@pytest.mark.filterwarnings("ignore:.*Duplicates:mlesuite.FitWarning")
@pytest.mark.parametrize("model", [DCC(asymmetric=True), EWMA(0.94)], ids=repr)
@pytest.mark.slow
def test_a_renamed_ticker_keeps_its_whole_history_and_a_short_copy_hedges_it(model):
    y = datasets.eu_stocks()
    renamed = y.assign(DAX=y["DAX"][:1500], new=-y["DAX"][1450:])
    with pytest.warns(ms.FitWarning, match="Duplicates count once"):
        found = fit(model, renamed)
    assert_allclose(found.risk(weights={"new": -1}), stocks(model).risk(weights={"DAX": 1}), rtol=1e-4)
    assert abs(found.risk(0.99, 2, {"DAX": 1, "new": 1})).max() < 1e-3


def test_risk_does_not_fall_in_the_first_days_of_a_halt():
    y = datasets.eu_stocks()[-3:].set_axis(range(1860, 1863)).assign(SMI=0.0)
    with pytest.warns(ms.FitWarning, match="no trade in SMI"):
        assert_allclose(stocks().update(y).risk(weights={"SMI": 1}), stocks().risk(weights={"SMI": 1}))


@pytest.mark.slow
def test_a_backtest_goes_on_through_holidays_and_a_late_listing():
    y = datasets.eu_stocks()[:330].copy()
    y.iloc[303::7, 0] = np.nan
    result = ms.backtest(EWMA(0.94), y, 300, 0.9, horizon=10, weights=WEIGHTS)
    assert_allclose(result.pnl, (y.fillna(0) @ WEIGHTS).rolling(10).sum()[309:])
    assert result.forecasts["var"].notna().all()
    y.iloc[:305, 1] = np.nan
    with pytest.warns(ms.FitWarning, match="had no forecast"):
        result = ms.backtest(CCC(EWMA(0.94)), y, 300, refit=20, weights=WEIGHTS)
    assert result.forecasts["var"].notna().tolist() == [False] * 20 + [True] * 10


@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
def test_a_near_duplicate_keeps_its_basis_risk_and_a_duplicate_may_diverge():
    y = datasets.eu_stocks()[["DAX", "FTSE"]]
    for basis in 0.005 * rng(0).normal(size=len(y)), np.r_[np.zeros(len(y) - 30), rng(0).normal(size=30)]:
        found = fit(EWMA(0.94), y.assign(twin=y["DAX"] + basis))
        volatility = np.sqrt(pd.Series(basis**2).ewm(alpha=0.06).mean().iloc[-1])
        assert found.risk(weights=[1, 0, -1])["var"] == pytest.approx(stats.norm.ppf(0.99) * volatility, rel=1e-6)
