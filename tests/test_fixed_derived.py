"""`fixed=` and tests on derived quantities, against reparameterised models, plain loops and closed forms."""

import json
import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_hess

import mlesuite as ms
from mlesuite.models import GARCH, GJR, LocalLevel, MarkovSwitching, Merton, Normal, Vasicek
from tests.cases.credit import levered_shares
from tests.datasets import index_returns
from tests.volatility_loops import variances

RETURNS = index_returns()[:1000]


@cache
def garch(**fixed):
    return GARCH().fit(RETURNS, fixed=fixed, method="newton")


def loop_loglik(mu, omega, alpha, beta):
    e = RETURNS.to_numpy() - mu
    h = variances("GARCH", {"omega": omega, "alpha": [alpha], "beta": [beta]}, e)
    return stats.norm.logpdf(e, 0, np.sqrt(h)).sum()


@pytest.mark.parametrize(
    ("fixed", "free", "complete"),
    [
        ({"persistence": 1}, [0, 1, 2], lambda mu, omega, alpha: (mu, omega, alpha, 1 - alpha)),
        ({"half_life": 5}, [0, 1, 2], lambda mu, omega, alpha: (mu, omega, alpha, 0.5 ** (1 / 5) - alpha)),
        ({"long_run_volatility": 1.2}, [0, 2, 3], lambda mu, a, b: (mu, 1.2**2 * (1 - a - b), a, b)),
    ],
)
def test_garch_is_the_maximum_of_the_reparameterised_loop(fixed, free, complete):
    fit = garch(**fixed)
    estimates, se = fit.params.to_numpy()[free], fit.se.to_numpy()[free]

    def loglik(z):
        return loop_loglik(*complete(*(estimates + se * z)))

    assert (fit.status, fit.k) == ("ok", 3)
    assert fit.params.tolist() == pytest.approx(complete(*estimates), rel=1e-12)
    assert fit.aic == pytest.approx(6 - 2 * loglik(np.zeros(3)), abs=1e-8)
    assert [(loglik(step) - loglik(-step)) / 2e-3 for step in 1e-3 * np.eye(3)] == pytest.approx([0] * 3, abs=1e-4)
    assert np.linalg.inv(-approx_hess(np.zeros(3), loglik, 1e-3)).diagonal() == pytest.approx(1, rel=1e-3)
    units = {name: value / 100 if "volatility" in name else value for name, value in fixed.items()}
    decimals, factors = GARCH().fit(RETURNS / 100, fixed=units), [100, 1e4, 1, 1]
    assert (decimals.params * factors).tolist() == pytest.approx(fit.params.tolist(), rel=1e-5)
    assert (decimals.se * factors).tolist() == pytest.approx(fit.se.tolist(), rel=1e-4)


@cache
def plane():
    y = np.random.default_rng(1).normal([0.9, -1.2], 1, (40, 2))
    with pm.Model() as model:
        mu = pm.Flat("mu", shape=2, initval=np.array([0.1, 2.0]))
        pm.Deterministic("radius", pt.sqrt((mu**2).sum()))
        pm.Normal("y", mu, 1, observed=y)
    return model, y.mean(axis=0), y.size / 2


@pytest.mark.parametrize("radius", [0.5, 4.0])
def test_a_mean_on_a_circle_has_the_curvature_of_the_circle(radius):
    model, mean, n = plane()
    fit, length = ms.fit(model, fixed={"radius": radius}), np.linalg.norm(mean)
    se_of_angle = (n * radius * length) ** -0.5
    assert (fit.status, fit.k) == ("ok", 1)
    assert fit.params.tolist() == pytest.approx(radius * mean / length, rel=1e-6)
    assert fit.se.tolist() == pytest.approx(radius * se_of_angle * abs(mean[::-1]) / length, rel=1e-5)
    turn = np.arccos(1 - stats.chi2.ppf(0.95, 1) * se_of_angle**2 / 2)
    ends = radius * np.cos(np.arctan2(mean[1], mean[0]) + np.array([-turn, turn]))
    assert fit.conf_int(method="profile").loc["mu[0]"].tolist() == pytest.approx(ends, rel=2e-4)
    free, statistic = ms.fit(model), n * (length - radius) ** 2
    assert ms.lr_test(fit, free)["statistic"] == pytest.approx(statistic, rel=1e-8)
    assert free.wald_test({"radius": radius})["statistic"] == pytest.approx(statistic, rel=1e-5)


def test_a_quantity_of_one_parameter_is_that_parameter_fixed():
    fit, same = (Normal().fit(RETURNS, fixed=fixed) for fixed in ({"variance": 4}, {"sigma": 2}))
    assert fit.summary().to_numpy() == pytest.approx(same.summary().to_numpy(), rel=1e-6, nan_ok=True)
    assert fit.tables()[0].loc["sigma", "se"] == "fixed"
    assert fit.k == Normal().fit(RETURNS, fixed={"variance": 4, "sigma": 2}).k == 1
    assert Normal().fit(RETURNS, fixed={"variance": 4, "mu": 0}).k == 0


def test_what_is_fixed_or_decided_has_no_error_and_no_interval():
    fit, held = garch(half_life=5), ["persistence", "half_life"]
    assert "half_life fixed at 5" in fit.message
    assert fit.tables()[1]["se"].eq("fixed").tolist() == [True, True, False]
    assert fit.derived["se"][held].isna().all()
    assert fit.conf_int(method="profile", names=held).isna().all(axis=None)


def test_the_linearised_problem_has_the_tie_in_place_of_the_cap():
    fit = garch(persistence=1)
    problem = fit.likelihood.problem.with_linear_ties(fit.solution.x)
    assert problem.contains(np.array([0, 0.1, 0.3, 0.7 + 1e-13]))
    assert not problem.contains(np.array([0, 0.1, 0.3, 0.69]))
    assert not problem.contains(np.array([0, 0.1, -0.1, 1.1]))


def test_a_start_need_not_have_the_fixed_value():
    fit = GARCH().fit(RETURNS, fixed={"half_life": 5}, start=garch(persistence=1).params, method="newton")
    assert fit.loglik == pytest.approx(garch(half_life=5).loglik, abs=1e-8)


@pytest.mark.parametrize(
    ("fixed", "message"),
    [
        ({"persistence": 1.02}, "cannot have `persistence` = 1.02. The nearest that its parameters came is 1\\."),
        ({"persistence": 0.5, "beta": 0.8}, "beside the other fixed values. The nearest .* is 0.8"),
        ({"half_life": np.inf}, "needs a finite number"),
        ({"halflife": 3}, "no parameter 'halflife'.*derived quantities are: persistence, half_life"),
    ],
)
def test_a_value_that_cannot_be_held_is_refused(fixed, message):
    with pytest.raises(ms.DataError, match=message):
        GARCH().fit(RETURNS, fixed=fixed)


def test_the_restriction_survives_saving_pickling_and_later_rows(tmp_path):
    fit = garch(persistence=1)
    fit.save(tmp_path / "fit.nc")
    for again in ms.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)):
        assert repr(again) == repr(fit)
    later = again.update(index_returns()[1000:1100], refit=True)
    assert later.params["alpha[1]"] + later.params["beta[1]"] == pytest.approx(1, abs=1e-14)
    assert (later.status, later.k, later.nobs) == ("ok", 3, 1100)
    assert fit.apply(RETURNS[:300]).tables()[1].loc["persistence", "se"] == "fixed"


def test_wald_tests_are_the_delta_method():
    fit = garch()
    p = fit.params["alpha[1]"] + fit.params["beta[1]"]
    slope = np.log(2) / (p * np.log(p) ** 2)
    jacobian = np.array([[1, 0, 0, 0], [0, 0, slope, slope]])
    distances = np.array([fit.params["mu"] - 0.05, -np.log(2) / np.log(p) - 20])
    statistic = distances @ np.linalg.solve(jacobian @ fit.cov.to_numpy() @ jacobian.T, distances)
    found = fit.wald_test({"half_life": 20, "mu": 0.05})
    assert found.tolist() == pytest.approx([statistic, 2, stats.chi2.sf(statistic, 2)], rel=1e-6)
    assert fit.wald_test({"persistence": 0.95, "alpha": 0.1, "beta": 0.85})["df"] == 2


@pytest.mark.parametrize(
    "null", [{"persistence": 1}, {"persistence": 1.1}, {"half_life": -3}, {"persistence": 0.9, "alpha": 0.9}]
)
def test_a_wald_test_on_or_beyond_a_bound_is_refused(null):
    with pytest.raises(ms.DataError, match="on or beyond a bound"):
        garch().wald_test(null)


def test_the_likelihood_ratio_is_a_mixture_only_on_the_cap():
    capped = ms.lr_test(garch(persistence=1), garch())
    assert capped["pvalue"] == pytest.approx(stats.chi2.sf(capped["statistic"], 1) / 2)
    within = ms.lr_test(garch(persistence=1, beta=0.85), garch(persistence=1))
    assert within["pvalue"] == pytest.approx(stats.chi2.sf(within["statistic"], 1))
    for end in garch().conf_int(method="profile", names=["half_life"]).iloc[0]:
        assert ms.lr_test(garch(half_life=end), garch()).tolist() == pytest.approx([3.8415, 1, 0.05], rel=3e-4)
    with pytest.raises(ValueError, match="cannot be found inside"):
        ms.lr_test(garch(persistence=1, mu=0), garch(half_life=5))


@pytest.mark.slow
def test_a_bound_beside_the_restriction_matches_slsqp():
    y = RETURNS.to_numpy()[:500]
    with pytest.warns(ms.FitWarning, match=r"alpha\[1\] is at its lower bound"):
        fit = GJR(mean="zero").fit(y, fixed={"long_run_volatility": 1.4})

    def loss(v):
        h = variances("GJR", {"omega": v[0], "alpha": [v[1]], "gamma": [v[2]], "beta": [v[3]]}, y)
        return -stats.norm.logpdf(y, 0, np.sqrt(h)).mean()

    target = {"type": "eq", "fun": lambda v: v[0] - 1.4**2 * (1 - v[1] - v[2] / 2 - v[3])}
    options = {"bounds": [(1e-4, 1), *[(0, 1)] * 3], "constraints": target, "tol": 1e-13}
    found = optimize.minimize(loss, [0.1, 0.05, 0.1, 0.85], method="SLSQP", **options)
    assert fit.loglik == pytest.approx(-len(y) * found.fun, abs=1e-6)
    assert fit.params.tolist() == pytest.approx(found.x, abs=1e-5)


@pytest.mark.slow
def test_bootstraps_and_batches_keep_the_restriction():
    fit = garch(persistence=1)
    table = fit.bootstrap(40, names=["alpha", "beta", "persistence"], level=0.5)
    assert table["se"].iloc[0] == pytest.approx(table["se"].iloc[1], rel=1e-9)
    assert table.attrs["failed"] == 0
    assert table.loc["persistence"].iloc[1:].isna().all()
    assert ms.lr_test(fit, garch(), "bootstrap", draws=19)["pvalue"] == 0.05
    batch = ms.rolling(GARCH(), RETURNS, window=900, step=50, fixed={"long_run_volatility": 1.2})
    assert batch.derived["long_run_volatility"].tolist() == pytest.approx([1.2] * 3, rel=1e-10)
    last = GARCH().fit(RETURNS[100:], fixed={"long_run_volatility": 1.2})
    assert batch.loglik.iloc[-1] == pytest.approx(last.loglik, abs=1e-7)


@pytest.mark.slow
def test_a_duration_is_a_transition_probability_fixed():
    fit, same = (
        MarkovSwitching().fit(RETURNS, fixed=fixed, starts=2) for fixed in ({"duration[0]": 20}, {"p[0, 0]": 0.95})
    )
    assert (fit.k, fit.loglik) == pytest.approx((same.k, same.loglik), abs=1e-7)
    assert fit.se.tolist() == pytest.approx(same.se.tolist(), rel=1e-3, nan_ok=True)


@pytest.mark.slow
def test_degenerate_nulls_are_named():
    with pytest.warns(ms.FitWarning, match="no maximum with long_run_volatility fixed at 0.4"):
        fit = GARCH().fit(index_returns()[:2000], fixed={"long_run_volatility": 0.4}, starts=1, method="newton")
    assert fit.status == "not_converged"
    with pytest.raises(ms.DataError, match="does not move with the parameters at 0"):
        LocalLevel().fit(RETURNS.cumsum(), fixed={"signal_to_noise": 0})
    model = Vasicek(dt=1 / 12)
    rates = model.simulate({"kappa": 1.5, "theta": 0.04, "sigma": 0.01}, 400, seed=1)
    with pytest.raises(ms.DataError, match="near a unit root"):
        model.fit(rates).wald_test({"half_life": 50})


@pytest.mark.slow
def test_a_quantity_that_reads_the_observations_is_fixed_only_on_them():
    (firm,) = levered_shares()
    fit = Merton(1 / 252).fit(firm, fixed={"distance_to_default": 2})
    assert fit.derived["estimate"].tolist() == pytest.approx([2, stats.norm.cdf(-2)], rel=1e-10)
    assert fit.apply(firm[:100]).derived["se"].notna().all()
    with pytest.raises(ValueError, match="no bootstrap with distance_to_default fixed"):
        fit.bootstrap(20)


@pytest.mark.slow
def test_the_command_line_fixes_a_derived_quantity(tmp_path):
    RETURNS.to_csv(tmp_path / "returns.csv")
    command = [sys.executable, "-c", "from mlesuite.cli import main; main()", "fit", "garch", tmp_path / "returns.csv"]
    done = subprocess.run([*command, "--fixed", "persistence=1", "--json"], capture_output=True, check=True)
    assert json.loads(done.stdout)["aic"] == pytest.approx(garch(persistence=1).aic, abs=1e-6)
