"""The generalised Pareto and generalised extreme value models."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import mlesuite as ms
from mlesuite.cli import main
from mlesuite.models import GEV, GeneralizedPareto
from mlesuite.models.extremes.plots import stability
from tests import datasets
from tests.cases.extremes import port_pirie, rain
from tests.test_posterior_forecasts import posterior_of

(RAIN,), (SEA,) = rain(), port_pirie()
EXCESSES = RAIN[RAIN > 30].to_numpy() - 30
RATE, CENTURY = 152 / 17531, 36500


@cache
def pareto():
    return GeneralizedPareto(30).fit(RAIN, method="newton")


@cache
def gev():
    return GEV().fit(SEA, method="newton")


def evenly(distribution, n):
    """A sample without sampling error, in no order."""
    return np.random.default_rng(0).permutation(distribution.ppf((np.arange(n) + 0.5) / n))


@pytest.mark.parametrize("shape", [-0.1, -1e-4, -1e-9, 0.0, 1e-5, 0.3, 2.0])
def test_the_likelihoods_are_those_of_scipy(shape):
    found = GeneralizedPareto(30).loglik({"scale": 8, "shape": shape}, RAIN)
    assert found == pytest.approx(stats.genpareto(shape, scale=8).logpdf(EXCESSES).sum(), rel=1e-12)
    found = GEV().loglik({"loc": 3.7, "scale": 0.3, "shape": shape}, SEA)
    assert found == pytest.approx(stats.genextreme(-shape, 3.7, 0.3).logpdf(SEA).sum(), rel=1e-11)


def test_a_value_beyond_the_end_point_is_impossible():
    assert GeneralizedPareto(30).loglik({"scale": 8, "shape": -0.2}, RAIN) == -np.inf
    assert GEV().loglik({"loc": 3.9, "scale": 0.2, "shape": 1.0}, SEA) == -np.inf


def test_rainfall_is_as_in_evd():
    """Computed with NumPy, and within 2e-5 of `fpot` in evd 2.3-7.1. Coles (2001) has a century's level of 106.3."""
    fit = pareto()
    assert (fit.status, fit.nobs, fit.exceedance_rate) == ("ok", 152, RATE)
    assert fit.loglik == pytest.approx(-485.093721314, abs=1e-7)
    assert_allclose(fit.params[["scale", "shape"]], [7.44026834, 0.184499777], rtol=2e-5)
    assert_allclose(fit.se, [0.95854, 0.1012], rtol=1e-4)
    assert fit.return_level(CENTURY)["estimate"] == pytest.approx(106.3, abs=0.05)
    assert "152 of 17,531 rows" in str(fit)


def test_sea_levels_are_as_in_evd():
    """Computed with NumPy, and within 1e-5 of `fgev` in evd 2.3-7.1."""
    fit = gev()
    assert (fit.status, fit.nobs) == ("ok", 65)
    assert fit.loglik == pytest.approx(4.33905847358, abs=1e-7)
    assert_allclose(fit.params[["loc", "scale", "shape"]], [3.87474973, 0.198044005, -0.0501083987], atol=5e-6)
    assert_allclose(fit.se, [0.027932, 0.020249, 0.098256], rtol=1e-4)


def test_a_pareto_return_level_has_its_profile_interval():
    def deviance(level):
        def misfit(shape):
            scale = (level - 30) * shape / ((CENTURY * RATE) ** shape - 1)
            return -stats.genpareto.logpdf(EXCESSES, shape, scale=scale).sum()

        return 2 * (pareto().loglik + optimize.minimize_scalar(misfit, bounds=(0.001, 1)).fun)

    found = pareto().return_level(CENTURY, 0.9)
    assert found["lower"] < found["estimate"] < found["upper"]
    assert_allclose([deviance(found["lower"]), deviance(found["upper"])], stats.chi2(1).ppf(0.9), rtol=1e-3)
    robust = pareto().with_cov("sandwich").return_level(CENTURY, 0.9)
    assert deviance(robust["upper"]) == pytest.approx(stats.chi2(1).ppf(0.9) * (robust.se / found.se) ** 2, rel=1e-3)


def test_a_block_return_level_has_its_profile_interval():
    def deviance(level):
        def misfit(point):
            scale, shape = point
            loc = level - scale * ((-np.log(0.99)) ** -shape - 1) / shape
            return -stats.genextreme.logpdf(SEA, -shape, loc, scale).sum()

        return 2 * (gev().loglik + optimize.minimize(misfit, [0.2, 0.05], method="Nelder-Mead", tol=1e-6).fun)

    (loc, scale, shape), found = gev().params, gev().return_level([10, 100])
    assert_allclose(found["estimate"], stats.genextreme(-shape, loc, scale).isf([0.1, 0.01]), rtol=1e-12)
    assert_allclose([deviance(end) for end in found.loc[100, ["lower", "upper"]]], stats.chi2(1).ppf(0.95), rtol=1e-3)


def test_risk_is_that_of_the_upper_tail():
    (scale, shape), risk = pareto().params, pareto().risk(0.999)
    tail = stats.genpareto(shape, 30, scale)
    assert risk["var"] == pytest.approx(tail.isf(0.001 / RATE), rel=1e-10)
    assert risk["es"] == pytest.approx(tail.expect(lb=risk["var"], conditional=True), rel=1e-7)
    (loc, scale, shape), risk = gev().params, gev().risk(0.6)
    maxima = stats.genextreme(-shape, loc, scale)
    assert_allclose(risk, [maxima.ppf(0.6), maxima.expect(lb=maxima.ppf(0.6), conditional=True)], rtol=1e-7)
    assert_allclose(gev().fitted, maxima.mean(), rtol=1e-10)
    assert_allclose(gev().pit, maxima.cdf(SEA), rtol=1e-9)


@pytest.mark.parametrize("fitted", [pareto, gev])
def test_a_posterior_of_one_point_gives_what_the_estimates_give(fitted):
    fit = fitted()
    post = posterior_of(fit, 2 * [fit.values])
    assert_allclose(fit.risk(0.999, post=post), fit.risk(0.999), rtol=5e-3)
    assert fit.return_level(500, post=post)["upper"] == pytest.approx(fit.return_level(500)["estimate"])


def test_a_shape_of_zero_is_the_exponential_and_any_other_can_be_held():
    fit = GeneralizedPareto(30).fit(RAIN, fixed={"shape": 0}, method="newton")
    assert fit.params["scale"] == pytest.approx(EXCESSES.mean(), rel=1e-6)
    assert fit.return_level(CENTURY)["estimate"] == pytest.approx(30 + EXCESSES.mean() * np.log(CENTURY * RATE))
    held = GeneralizedPareto(30).fit(RAIN, fixed={"shape": -0.3}, method="newton")
    assert held.params["scale"] == pytest.approx(stats.genpareto.fit(EXCESSES, 30, fc=-0.3, floc=0)[2], rel=1e-4)
    assert GEV().fit(SEA, fixed={"shape": -0.4}, method="newton").status == "ok"


def test_the_information_has_its_closed_form():
    covariance = 1.2 * np.array([[2 * 9, -3], [-3, 1.2]])
    found = GeneralizedPareto(0).information({"scale": 3, "shape": 0.2})
    assert_allclose(found, np.linalg.inv(covariance), rtol=1e-5)
    assert_allclose(GeneralizedPareto(30).information({"scale": 3, "shape": 0.2}), found, rtol=3e-3)
    with pytest.raises(ValueError, match="infinite"):
        GEV().information({"loc": 0, "scale": 1, "shape": -0.5})


MODELS = {"pareto": (GeneralizedPareto(0), stats.genpareto), "gev": (GEV(), lambda shape: stats.genextreme(-shape))}


@pytest.mark.parametrize("name", MODELS)
def test_an_irregular_shape_keeps_its_estimate_and_loses_its_errors(name):
    model, distribution = MODELS[name]
    assert model.fit(evenly(distribution(-0.4), 300), method="newton").status == "ok"
    with pytest.warns(ms.FitWarning, match="at or below -0.5"):
        fit = model.fit(evenly(distribution(-0.7), 300), method="newton")
    assert fit.status == "boundary"
    assert fit.params["shape"] == pytest.approx(-0.7, abs=0.03)
    assert fit.se.isna().all()
    assert fit.conf_int(method="profile").isna().all(axis=None)
    assert fit.return_level(50).isna().tolist() == [False, True, True, True]


@pytest.mark.parametrize("name", MODELS)
def test_below_minus_one_there_is_no_maximum(name):
    model, distribution = MODELS[name]
    with pytest.warns(ms.FitWarning, match="at or below -1"):
        fit = model.fit(evenly(distribution(-1.3), 100), method="newton", starts=1)
    assert fit.status == "unbounded"
    with pytest.raises(ValueError, match="no maximum"):
        fit.return_level(50)


def test_a_bootstrap_sample_keeps_the_rows_below_the_threshold():
    drawn = pareto().model.draw(pareto().point, pareto().data, np.random.default_rng(0))
    assert (drawn == RAIN).equals(RAIN <= 30)
    assert (drawn > 30).sum() == 152


@pytest.mark.slow
def test_later_rows_move_the_rate_and_a_saved_fit_keeps_it(tmp_path):
    losses = -datasets.index_returns()
    fit = GeneralizedPareto(2.0).fit(losses[:"2017"], method="newton").update(losses["2018"])
    assert fit.exceedance_rate == (losses > 2).mean()
    fit.save(tmp_path / "fit.nc")
    assert ms.load(tmp_path / "fit.nc").return_level(2500).equals(fit.return_level(2500))
    assert fit.return_level(2500).notna().all()


@pytest.mark.slow
def test_the_command_line_fits_and_saves(tmp_path):
    RAIN.to_csv(tmp_path / "rain.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "GeneralizedPareto", f"{tmp_path}/rain.csv", "--threshold", "30", "--save", f"{tmp_path}/fit.nc"])
    assert_allclose(ms.load(tmp_path / "fit.nc").return_level(CENTURY), pareto().return_level(CENTURY), rtol=1e-3)


def test_the_threshold_plot_shows_a_fit_at_each_threshold():
    row, fit = stability(RAIN.to_numpy(), [20, 30, 80]).loc[30], pareto()
    modified = fit.derive(lambda p: p["scale"] - 30 * p["shape"])
    expected = [152, EXCESSES.mean(), fit.params["shape"], modified["estimate"], stats.sem(EXCESSES)]
    assert_allclose(row, [*expected, fit.se["shape"], modified["se"]], rtol=1e-4)
    assert [ax.get_ylabel() for ax in fit.plot_threshold().axes] == ["mean excess", "shape", "modified scale"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GeneralizedPareto(np.nan), "finite number"),
        (lambda: GeneralizedPareto("30"), "finite number"),
        (lambda: GeneralizedPareto(30).fit(-RAIN), "positive numbers"),
        (lambda: pareto().return_level(100), "once in 115.34"),
        (lambda: pareto().return_level("long"), "finite number of rows"),
        (lambda: gev().return_level(1), "above 1"),
        (lambda: pareto().risk(0.99), "below the threshold"),
        (lambda: pareto().risk(0.999, 10), "one row"),
        (lambda: gev().risk(method="evt"), "its own tail"),
        (lambda: gev().forecast(1), "return_level"),
        (lambda: pareto().plot_threshold([80]), "No threshold"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
