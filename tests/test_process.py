"""A model that states one step has its whole future, against plain loops and closed forms."""

import pickle
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mlesuite as ms
from mlesuite.models import EGARCH, GARCH, Regression
from mlesuite.models.volatility.model import Volatility
from tests import datasets
from tests.authors import ARXGarch, Counts, Durations, Gamma, ScoreDriven, VectorAR
from tests.monte_carlo import QUICK, RARE, assert_mean, sample_well

SP500 = datasets.index_returns()
ARX = {"phi": 0.3, "slope": 0.5, "omega": 1e-5, "alpha": 0.1, "beta": 0.8}
X = np.random.default_rng(0).normal(0, 0.01, 1500)


@cache
def score_driven():
    return ScoreDriven().fit(SP500)


def next_log_scale(log_scale, y, omega, phi, kappa, nu):
    return omega + phi * (log_scale - omega) + kappa * ((nu + 1) * y**2 / (nu * np.exp(2 * log_scale) + y**2) - 1)


@cache
def log_scales():
    found, params = [score_driven().params["omega"]], score_driven().params.tolist()
    for y in SP500:
        found.append(next_log_scale(found[-1], y, *params))
    return np.array(found)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "params", "given"),
    [
        (ScoreDriven(), {"omega": 0.0, "phi": 0.95, "kappa": 0.06, "nu": 7}, {}),
        (ARXGarch(), ARX, {"X": X}),
        (Counts(), {"omega": 1.0, "alpha": 0.3, "beta": 0.5}, {}),
        (Durations(), {"omega": 1.0, "alpha": 0.3, "shape": 2}, {}),
        (Gamma(), {"shape": 2, "rate": 0.5}, {}),
    ],
    ids=lambda value: getattr(value, "title", ""),
)
def test_outside_models_conform(model, params, given):
    ms.check_model(model, params, **given)


def test_the_likelihood_and_the_states_are_those_of_a_loop():
    fit, scales = score_driven(), np.exp(log_scales())
    assert fit.status == "ok"
    assert fit.loglik == pytest.approx(stats.t.logpdf(SP500, fit.params["nu"], 0, scales[:-1]).sum(), abs=1e-7)
    assert_allclose(fit.states["scale"], scales[:-1])
    assert fit.derived.empty
    assert "scale" not in str(fit)
    assert fit.plot().axes


def test_forecasts_and_risk_are_those_of_a_loop():
    fit, rng = score_driven(), np.random.default_rng(0)
    nu, log_scale, paths = fit.params["nu"], np.full(400_000, log_scales()[-1]), []
    for _ in range(5):
        paths.append(np.exp(log_scale) * rng.standard_t(nu, len(log_scale)))
        log_scale = next_log_scale(log_scale, paths[-1], *fit.params)
    tomorrow = stats.t(nu, 0, np.exp(log_scales()[-1]))
    assert fit.risk()["var"] == pytest.approx(-tomorrow.ppf(0.01))
    assert fit.forecast(5).loc[1, "variance"] == pytest.approx(tomorrow.var())
    assert_mean(np.transpose(paths) ** 2, fit.forecast(5)["variance"])
    assert_mean(-np.sum(paths, axis=0) > fit.risk(0.99, 5)["var"], 0.01)
    assert fit.paths(5, 10).equals(fit.paths(5, 10))


@pytest.mark.slow
def test_it_samples_backtests_saves_and_loads(tmp_path):
    fit = ScoreDriven().fit(SP500[-1000:])
    post = sample_well(fit, RARE, priors={"nu": pm.Gamma.dist(2, 0.1), "omega": pm.Normal.dist(0, 1)}, **QUICK)
    assert fit.risk(post=post)["var"] == pytest.approx(fit.risk()["var"], rel=0.1)
    fit.save(tmp_path / "fit.nc", post)
    assert ms.load(tmp_path / "fit.nc").risk().equals(fit.risk())
    result = ms.backtest(ScoreDriven(), SP500[-1200:], 1000, refit=50)
    first = ScoreDriven().fit(SP500[-1200:-200])
    assert_allclose(result.forecasts.iloc[0][["var", "es"]].astype(float), first.risk(), rtol=1e-4)


def test_regressors_need_their_future_rows():
    y = ARXGarch().simulate(ARX, X=X, seed=0)
    assert y[:100].var() == pytest.approx(1.4e-4, rel=0.6)  # the burn-in has forgotten its start
    fit = ARXGarch().fit(y, X)
    phi, slope = fit.params[:2]
    first = phi * y.iloc[-1] + slope * 0.02
    assert_allclose(fit.forecast(2, X=[0.02, -0.05])["mean"], [first, phi * first - slope * 0.05], atol=1e-4)
    with pytest.raises(ms.DataError, match="needs its future rows"):
        fit.risk()


def test_any_continuous_distribution_has_an_exact_next_step():
    fit = Durations().fit(y := Durations().simulate({"omega": 1.0, "alpha": 0.3, "shape": 2}, 500, seed=0))
    omega, alpha, shape = fit.params
    durations = fit, stats.gamma(shape, scale=(omega + alpha * y.iloc[-1]) / shape)
    independent = Gamma().fit(1e-6 * y)
    for fit, tomorrow in (
        durations,
        (independent, stats.gamma(independent.params["shape"], scale=1 / independent.params["rate"])),
    ):
        assert_allclose(fit.forecast(2).loc[1], tomorrow.stats(), rtol=1e-5)
        below = tomorrow.mean() * stats.gamma.cdf(tomorrow.ppf(0.01), tomorrow.args[0] + 1, **tomorrow.kwds) / 0.01
        assert_allclose(fit.risk(), [-tomorrow.ppf(0.01), -below], rtol=1e-6)


def test_a_regression_forecasts_given_its_regressors():
    fit = Regression().fit(SP500[:500], X[:500])
    forecast = fit.forecast(2, X=[0.0, 1.0])
    assert_allclose(forecast["mean"], fit.predict([0.0, 1.0]))
    assert_allclose(forecast["variance"], fit.params["sigma"] ** 2)


def test_a_process_of_several_series():
    y = pd.DataFrame({"a": SP500[1:600].to_numpy(), "b": SP500[:599].to_numpy() / 2 + 100 * X[:599]})
    fit = VectorAR().fit(y)
    A = np.linalg.lstsq(y[:-1], y[1:])[0].T
    assert_allclose(fit.params[:4], A.ravel(), atol=1e-5)
    assert_mean(fit.paths(2, 50_000).loc[2].unstack("series"), A @ A @ y.iloc[-1])
    assert fit.nobs == 599


def plain(y):
    with pm.Model(coords={"day": y.index}) as model:
        mu, omega, alpha = pm.Flat("mu"), pm.HalfFlat("omega"), pm.Uniform("alpha", 0, 1)
        beta = pm.Uniform("beta", 0, 1 - alpha)
        variance = ms.process(
            lambda variance: pm.Normal.dist(mu, pt.sqrt(variance)),
            lambda variance, y: omega + alpha * (y - mu) ** 2 + beta * variance,
            initial=y.var(),
            observed=y,
            name="returns",
            dims="day",
        )
        pm.Deterministic("variance", variance)
    return model


def test_in_a_plain_pymc_model():
    fit, ours = ms.fit(plain(SP500[:-5])), GARCH().fit(SP500[:-5])
    assert_allclose(fit.params, ours.params, rtol=2e-3)
    assert_allclose(fit.forecast(5), ours.forecast(5), rtol=0.01)
    assert_allclose(fit.update(SP500[-5:]).risk(), ours.update(SP500[-5:]).risk(), rtol=2e-3)
    assert_allclose(fit.bootstrap(100)["se"], ours.bootstrap(100)["se"][:4], rtol=0.02)
    assert fit.states["variance"].index.equals(SP500.index[:-5])
    assert pickle.loads(pickle.dumps(fit)).risk().equals(fit.risk())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_pymc_itself_gets_the_density_and_free_running_draws():
    y, point = SP500[:300], {"mu": 0.0, "omega": 0.5, "alpha": 0.0, "beta": 0.0}
    held = pm.do(plain(y), point)
    expected = stats.norm.logpdf(y, 0, np.sqrt(np.r_[y.var(), np.full(299, 0.5)])).sum()
    assert held.compile_logp(mode="FAST_COMPILE")({}) == pytest.approx(expected)
    assert_mean(pm.draw(held["returns"], 50, random_seed=0, mode="FAST_COMPILE")[:, 1:].ravel() ** 2, 0.5)


def test_a_model_built_in_single_precision():
    with pytensor.config.change_flags(floatX="float32"):
        model = plain(SP500[:1000])
    assert ms.fit(model).loglik == pytest.approx(ms.fit(plain(SP500[:1000])).loglik, abs=1e-3)


def test_a_volatility_subclass_in_logs_forecasts_a_variance():
    @dataclass(frozen=True)
    class InLogs(EGARCH):
        mean_variances = Volatility.mean_variances

    assert_allclose(InLogs().fit(SP500).forecast(10), EGARCH().fit(SP500).forecast(10), rtol=0.01)


def test_a_recursion_does_not_run_across_missing_days():
    gappy = SP500.mask(np.isin(range(len(SP500)), range(2000, 2300)))
    for call in ScoreDriven().fit, lambda y: ms.rolling(ScoreDriven(), y, window=4000):
        with pytest.raises(ms.DataError, match=r"300 rows in all.*cannot skip a row"):
            call(gappy)
    assert Gamma().fit(gappy.abs() + 0.1).nobs == len(SP500) - 300


@pytest.mark.parametrize(
    ("distribution", "update", "message"),
    [
        (lambda state: state, lambda state, y: y, "unnamed distribution"),
        (lambda state: pm.Normal.dist(state * np.ones(2)), lambda state, y: y, "has 1 dimension"),
        (pm.Normal.dist, lambda state, y: None, "must return the next state"),
        (pm.Normal.dist, lambda state, y: y * np.ones(2), "state of shape"),
    ],
)
def test_a_malformed_step_is_named(distribution, update, message):
    with pm.Model(), pytest.raises((TypeError, ValueError), match=message):
        ms.process(distribution, update, initial=0, observed=SP500)


@dataclass(frozen=True)
class LagsInInputs(ms.Model):
    def inputs(self, data):
        return {"y": data.y, "lag": np.r_[0, data.y[:-1]]}

    def graph(self, y, lag):
        pm.Normal("observed", ms.parameter("phi") * lag, 1, observed=y)

    def start(self, data):
        return {"phi": 0}


class Unit(ms.Model):
    """A normal of unit variance, whose mean and whose observations a subclass makes."""

    def start(self, data):
        return {"b": 0.0}


class OfLogs(Unit):
    def graph(self, y):
        pm.Normal("observed", ms.parameter("b"), observed=pt.log(y))


class Standardised(Unit):
    def prepare(self, y, X):
        return ms.gather({"y": y, "X": X})

    def graph(self, y, X):
        pm.Normal("observed", ms.parameter("b") * (X - X.mean()), observed=y)


class Trend(Unit):
    def graph(self, y):
        pm.Laplace("observed", ms.parameter("b") * pt.arange(y.shape[0]), 1, observed=y)


class FatTailed(Unit):
    def graph(self, y):
        pm.Cauchy("observed", ms.parameter("b"), 1, observed=y)


class Misaligned(Unit):
    def prepare(self, y, X):
        return ms.gather({"y": y, "X": X})

    def graph(self, y, X):
        b = ms.parameter("b")
        ms.process(lambda last, x: pm.Normal.dist(b * last + x), lambda _, y: y, initial=y[0], observed=y[1:], x=X)


def test_regressors_must_have_the_rows_of_the_observations():
    with pytest.raises(ms.DataError, match="as many rows"):
        Misaligned().fit(SP500[:300], X[:300])


class Skewed(Unit):
    def graph(self, y):
        b = ms.parameter("b")
        ms.process(lambda last: pm.SkewStudentT.dist(a=4, b=4, mu=b * last), lambda last, y: y, initial=0, observed=y)


def test_a_distribution_that_only_python_can_draw_from():
    fit = Skewed().fit(SP500[:300])
    assert_mean(fit.paths(2, 2000).T, SP500.iloc[299] * fit.params["b"] ** np.array([1, 2]))


class FromSecondRow(Unit):
    def graph(self, y):
        b = ms.parameter("b")
        ms.process(lambda last: pm.Normal.dist(b * last), lambda last, y: y, initial=y[0], observed=y[1:])


@pytest.mark.parametrize(
    ("model", "message"), [(LagsInInputs(), r"reads the observations.*ms\.process"), (OfLogs(), "function of the data")]
)
def test_draws_that_would_not_be_observations_are_refused(model, message):
    y = 2 + 10 * X[:300]
    fit = model.fit(y)
    for call in fit.risk, fit.bootstrap, lambda: ms.backtest(model, y, 290):
        with pytest.raises(ValueError, match=message):
            call()


def test_a_forecast_may_not_change_the_past():
    with pytest.raises(ValueError, match="statistic of all the rows"):
        Standardised().fit(SP500[:300], X[:300]).forecast(1, X=[5])


def test_a_trend_goes_on():
    fit = Trend().fit(np.arange(101) + SP500[:101].to_numpy())
    assert_mean(fit.paths(2, 2000).T, fit.params["b"] * np.array([101, 102]))


def test_moments_that_do_not_exist_are_infinite():
    fit = FatTailed().fit(SP500[:300])
    assert np.isinf(fit.forecast(2)).all(axis=None)
    assert fit.risk().tolist() == [pytest.approx(-stats.cauchy.ppf(0.01, fit.params["b"])), np.inf]


def test_rows_that_are_taken_as_given_are_not_counted():
    fit = FromSecondRow().fit(SP500[:300])
    assert fit.nobs == fit.residuals.count() == 299
    last, b = SP500.iloc[299], fit.params["b"]
    assert fit.risk(outcome="change")["var"] == pytest.approx(last - stats.norm.ppf(0.01, b * last))


class WrongDraws(Gamma):
    def draw(self, point, data, rng):
        return rng.gamma(point["shape"], point["rate"], len(data))


class WrongGradient(Gamma):
    def graph(self, y):
        shape, rate = ms.parameter("shape", 0.0), ms.parameter("rate", 0.0)
        pm.Gamma("observed", shape, pytensor.gradient.grad_scale(rate, 1.1), observed=y)


@pytest.mark.parametrize(
    ("model", "check"), [(WrongDraws(), "scores have mean zero"), (WrongGradient(), "gradient|estimates")]
)
def test_a_faulty_model_fails_its_check(model, check):
    with pytest.raises(AssertionError, match=check):
        ms.check_model(model, {"shape": 2, "rate": 0.5})
