"""Fits of the GARCH family: a published benchmark, the inputs that mislead peers, and bad input."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import mlesuite as ms
from benchmarks.sweep import awkward_sample
from mlesuite.models import APARCH, EGARCH, GARCH, GJR, StudentT
from tests import datasets
from tests.cases.volatility import CASES

SP500 = datasets.index_returns()
INDICES = {"sp500": SP500, "nasdaq": datasets.index_returns("nasdaq"), **dict(datasets.eu_stocks().items())}
ARMA_GED = CASES[3].model
FAMILY = [GJR(dist="skewt"), EGARCH(dist="t"), APARCH()]


def test_aparch_matches_laurent():
    """Laurent (2004), Computational Economics 24, 51-57, recomputed to more digits by complex-step scores."""
    fit = APARCH().fit(datasets.reference("nikkei_returns.csv")["return_pct"])
    assert (fit.status, fit.nobs) == ("ok", 4246)
    assert list(fit.params.index) == ["mu", "omega", "alpha[1]", "gamma[1]", "beta[1]", "delta"]
    assert fit.loglik == pytest.approx(-6549.4575157, abs=1e-6)
    assert_allclose(fit.params, [0.040163834, 0.040278306, 0.15189538, 0.46891322, 0.84712917, 1.3340621], rtol=1e-5)
    errors = {
        "hessian": [0.0141913, 0.00558014, 0.0118817, 0.0497029, 0.0109592, 0.138149],
        "opg": [0.0146868, 0.00370848, 0.00686777, 0.0324879, 0.0052901, 0.0795516],
        "sandwich": [0.0139781, 0.0135628, 0.0442081, 0.0968156, 0.0470715, 0.392784],
    }
    for kind, expected in errors.items():  # one return lies 8e-6 from mu, where the curvature is unbounded
        assert (abs(fit.with_cov(kind).se / expected - 1) < [0.02, *[2e-4] * 5]).all()


@pytest.mark.exhaustive
@pytest.mark.slow
@pytest.mark.parametrize("name", INDICES)
@pytest.mark.filterwarnings("ignore:.* is (boundary|not_identified)")
def test_no_year_of_egarch_t_ends_below_constant_variance(name):
    y = INDICES[name]
    for row in range(0, len(y) - 250, 125):
        window = y.iloc[row : row + 250]
        fit = EGARCH(dist="t").fit(window, method="newton")
        assert fit.status in ("ok", "boundary", "not_identified"), row
        assert fit.loglik >= StudentT().fit(window, method="newton").loglik - 1e-6, row


@pytest.mark.parametrize(("row", "constant"), [(750, -476.35), (1625, -246.01), (2500, -489.78)])
@pytest.mark.filterwarnings("ignore:.* is boundary")
def test_egarch_t_converges_where_arch_only_says_so(row, constant):
    fit = EGARCH(dist="t").fit(SP500.iloc[row : row + 250])
    assert fit.status in ("ok", "boundary")
    assert fit.loglik > constant


def test_gjr_names_its_bound():
    with pytest.warns(ms.FitWarning, match=r"boundary. alpha\[1\] is at its lower bound"):
        fit = GJR().fit(SP500)
    assert fit.params["alpha[1]"] == 0
    assert list(fit.se.index[fit.se.isna()]) == ["alpha[1]"]


@pytest.mark.filterwarnings("ignore:.* is boundary")
def test_newest_first_is_the_same_fit():
    fit = GJR().fit(SP500[::-1])
    assert fit.params.equals(GJR().fit(SP500).params)
    assert fit.params["gamma[1]"] > 0.1


def test_gjr_names_its_cap():
    params = {"mu": 0, "omega": 0.05, "alpha[1]": 0.1, "gamma[1]": 0.1, "beta[1]": 0.85}
    y = GJR().simulate(params, 2000, seed=0) * np.exp(np.linspace(0, 6, 2000))
    with pytest.warns(ms.FitWarning, match="is boundary"):
        fit = GJR().fit(y)
    assert fit.message.startswith("alpha[1] + gamma[1] / 2 + beta[1] = 1")
    assert list(fit.derived["estimate"]) == [pytest.approx(1), np.inf, np.inf]


def test_regressors_enter_the_mean_by_date():
    fit = GARCH().fit(INDICES["nasdaq"][1:], SP500[:-1].rename("market"))
    assert fit.nobs == 5028
    assert 1 < fit.params["slope[market]"] < 1.2
    assert np.corrcoef(fit.fitted, SP500[1:-1])[0, 1] == pytest.approx(1)


def test_ar_terms_condition_on_their_first_rows():
    y, named = CASES[3].sample(seed=0, n=3000)
    fit = ARMA_GED.fit(y, **named)
    assert fit.nobs == 2999
    assert list(fit.residuals.index[fit.residuals.isna()]) == [0]
    assert_allclose((fit.fitted + fit.residuals * fit.states["volatility"])[1:], y[1:])


@pytest.mark.parametrize("unit", [1e-6, 0.01, 1e4])
@pytest.mark.parametrize("model", FAMILY[1:], ids=repr)
def test_units_change_only_mu_and_omega(model, unit):
    y = INDICES["nasdaq"][:2500]
    fit, scaled = model.fit(y), model.fit(unit * y)
    assert scaled.status == fit.status == "ok"
    assert scaled.loglik == pytest.approx(fit.loglik - len(y) * np.log(unit), abs=1e-5)
    assert_allclose(scaled.params[2:], fit.params[2:], rtol=1e-4)
    assert_allclose(scaled.se[2:], fit.se[2:], rtol=1e-3)
    assert_allclose(scaled.derived.div([1, 1, unit], axis=0), fit.derived, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("case", "seed"), [(0, 52), (0, 107), (1, 11), (2, 43)])
@pytest.mark.filterwarnings("ignore:.*(is boundary|is not_identified|dominates the likelihood)")
def test_an_outlier_does_not_trap_the_search(case, seed):
    y, model = awkward_sample(CASES[case], seed, 100_000)[0], CASES[case].model
    assert model.fit(y).loglik > model.fit(y, method="newton", starts=30).loglik - 1e-3


def test_ordinary_windows_need_one_start():
    windows = [y[row:][:1000] for y in (SP500, INDICES["nasdaq"]) for row in range(0, 4000, 100)]
    assert sum(len(GARCH().fit(y, method="newton").starts) > 1 for y in windows) <= 2


def test_white_noise_is_not_reported_as_clustering():
    with pytest.warns(ms.FitWarning, match="is not_identified"):
        fit = APARCH().fit(np.random.default_rng(3).standard_normal(300), fixed={"alpha[1]": 0})
    assert fit.status == "not_identified"
    assert "beta means nothing without alpha" in fit.message


@pytest.mark.exhaustive
@pytest.mark.slow
@pytest.mark.parametrize("model", [GARCH(), *FAMILY], ids=repr)
@pytest.mark.filterwarnings("ignore:.* is (boundary|unbounded)")
def test_stale_prices_give_no_quiet_forecast(model):
    live, stale = SP500.to_numpy()[:1500], np.r_[SP500[:1500], np.zeros(60)]
    with pytest.warns(ms.FitWarning, match="is unbounded"):
        fit = model.fit(stale, starts=1)
    assert fit.status == "unbounded"
    assert "a run of 60 zeros from row 1500" in fit.message
    with pytest.raises(ValueError, match="run of 60 zeros"):
        fit.forecast(1)
    with pytest.raises(ms.DataError, match="run of 60 zeros"):
        model.fit(live).apply(stale).risk()

    resumed = model.fit(np.r_[stale, 0.001], starts=1)
    assert "run of 60" in " ".join(str(resumed).split())
    expected = (
        pytest.raises(ValueError, match="no maximum to give forecasts")
        if not resumed.solution.regular
        else pytest.warns(match="60 zeros")
    )
    with expected:
        resumed.forecast(1)


@pytest.mark.exhaustive
@pytest.mark.slow(compile="always")
@pytest.mark.parametrize("model", FAMILY[:2], ids=repr)
def test_too_many_ties_are_unbounded(model):
    y = SP500[:1500] * (np.random.default_rng(0).uniform(size=1500) > 0.7)
    with pytest.warns(ms.FitWarning, match="is unbounded"):
        fit = model.fit(y)
    assert fit.status == "unbounded"
    assert "ties at zero" in fit.message


@pytest.mark.exhaustive
@pytest.mark.slow
@pytest.mark.parametrize("model", [EGARCH(), APARCH()], ids=repr)
def test_plain_find_map_reaches_the_same_maximum(model):
    y = INDICES["nasdaq"][:2000]
    fit = model.fit(y)
    found = pm.find_MAP(model=model.to_pymc(y), jitter=False, progressbar=False, return_inferencedata=True)
    params = {name: found["posterior"][name].to_numpy() for name in fit.point}
    assert model.loglik(params, y) == pytest.approx(fit.loglik, abs=0.01)


@pytest.mark.filterwarnings("ignore:.* is boundary")
def test_news_impact_is_the_variance_equation():
    fit = GJR().fit(SP500)
    p, level = fit.params, fit.derived.loc["long_run_volatility", "estimate"] ** 2
    shocks = np.array([-3.0, 0, 2])
    expected = p["omega"] + (p["alpha[1]"] + p["gamma[1]"] * (shocks < 0)) * shocks**2 + p["beta[1]"] * level
    assert_allclose(fit.news_impact(shocks), expected)
    assert (fit.news_impact(shocks, se=True)["se"] > 0).all()
    assert fit.plot_news_impact()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("named", "complaint"),
    [
        ({"variance_x": SP500.rename("vix")}, "'vix' must be zero or more, but is not at 1999-01-07"),
        ({"variance_x": np.ones(len(SP500))}, "is constant"),
        ({"X": pd.DataFrame({"a": SP500.abs(), "b": 2 * SP500.abs()})}, "'a', 'b' are collinear"),
        ({"X": SP500.rename("copy")}, "'copy', 'Adj Close' are collinear"),
        ({"X": SP500.abs().rename("size").drop("2008-10-15")}, "`X` has no row for 2008-10-15"),
    ],
)
def test_bad_regressors_are_refused(named, complaint):
    with pytest.raises(ms.DataError, match=complaint):
        GJR().fit(SP500, **named)


@pytest.mark.parametrize("options", [{"p": 0}, {"ar": -1}, {"ma": 1.5}, {"dist": "cauchy"}, {"mean": "ar"}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}` must be"):
        EGARCH(**options)
