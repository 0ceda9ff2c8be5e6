"""The local level, the drifting regression and users' own state-space models."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import mlesuite as ms
from mlesuite.models import DynamicRegression, LocalLevel, Regression
from mlesuite.models.state_space.model import StateSpace, System, parameter
from tests.cases.rates import us_yields
from tests.cases.state_space import NelsonSiegel, NoisyAR1, food_and_market, nile

pytestmark = pytest.mark.xdist_group("state space")
(NILE,) = nile()
VARIANCES = np.array([15098.518, 1469.1764])  # a NumPy filter; Durbin and Koopman print 15099 and 1469.1


def test_nile_estimates_and_errors():
    fit = LocalLevel().fit(NILE)
    assert (fit.status, fit.nobs) == ("ok", 99)
    assert fit.loglik == pytest.approx(-632.5456251, abs=1e-6)
    assert_allclose(fit.params**2, VARIANCES, rtol=1e-5)
    for kind, errors in {
        "hessian": [3145.55, 1280.38],
        "opg": [2590.09, 846.451],
        "sandwich": [4136.2, 1951.53],
    }.items():
        assert_allclose(2 * fit.params * fit.with_cov(kind).se, errors, rtol=1e-3)


def test_nile_states_and_forecast():
    """The states are those of statsmodels 0.15.0 with the exact diffuse start."""
    fit = LocalLevel().fit(NILE)
    states = fit.states.loc[[1871, 1898, 1899, 1970]]
    assert_allclose(states["filtered[level]"], [1120.0, 1133.1263, 1037.2189, 798.36729], rtol=1e-6)
    assert_allclose(states["smoothed[level]"], [1111.6687, 999.58591, 950.92869, 798.36729], rtol=1e-6)
    assert_allclose(states["smoothed_sd[level]"] ** 2, [4032.1724, 2326.778, 2326.778, 4032.1724], rtol=1e-5)
    assert fit.bands(0.9).loc[1970, ("level", "upper")] == pytest.approx(798.36729 + 1.644854 * 4032.1724**0.5)
    assert_allclose(fit.forecast(2), [[798.36729, 4032.1724 + VARIANCES @ [1, h]] for h in (1, 2)], rtol=1e-5)
    assert_allclose(fit.fitted[1:], fit.states["filtered[level]"][:-1])
    assert np.isnan(fit.fitted.iloc[0]) and np.isnan(fit.residuals.iloc[0])


@pytest.mark.parametrize(("factor", "shift"), [(1000, 0), (1, 1e5)])
def test_the_nile_in_other_units(factor, shift):
    assert_allclose(LocalLevel().fit(factor * NILE + shift).params ** 2, factor**2 * VARIANCES, rtol=1e-5)


def test_a_constant_level_is_a_boundary():
    with pytest.warns(ms.FitWarning, match="is boundary"):
        fit = LocalLevel().fit(10 + np.random.default_rng(0).standard_normal(200))
    assert fit.status == "boundary" and "sigma_level" in fit.message
    assert fit.params["sigma_level"] == 0 and np.isnan(fit.se["sigma_level"])
    assert fit.params["sigma_obs"] ** 2 == pytest.approx(0.928507, abs=1e-6)


def concentrated(y, ratio):
    """The local level's log-likelihood at its best scale, from the dense density of the changes."""
    n = len(y) - 1
    values = ratio[:, None] + 2 - 2 * np.cos(np.pi * np.arange(1, n + 1) / (n + 1))
    waves = np.sqrt(2 / (n + 1)) * np.sin(np.pi * np.outer(*[np.arange(1, n + 1)] * 2) / (n + 1)) @ np.diff(y)
    return -(n * np.log(2 * np.pi * np.e * (waves**2 / values).mean(axis=1)) + np.log(values).sum(axis=1)) / 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* is boundary")
def test_the_best_of_rival_maxima_is_found():
    ratios, rivals = np.r_[0, np.geomspace(1e-6, 1e6, 600)], 0
    for seed in range(150):
        y = LocalLevel().simulate({"sigma_obs": 1, "sigma_level": [0, 0.05, 0.2][seed % 3]}, 40, seed=seed).to_numpy()
        profile = concentrated(y, ratios)
        rivals += profile[0] > profile[1] and profile.max() > profile[0] + 0.01
        assert LocalLevel().fit(y, method="newton").loglik == pytest.approx(profile.max() + 4e-4, abs=5e-4)
    assert rivals > 0  # some samples have a local maximum at zero, and a better one inside


def test_a_window_may_start_in_a_gap():
    gappy = NILE.mask(NILE.index.isin([1891, 1892]))
    batch = ms.rolling(LocalLevel(), gappy, window=60, step=20)
    assert batch.loglik.iloc[1] == pytest.approx(LocalLevel().fit(gappy.iloc[22:80]).loglik, abs=1e-6)


@pytest.mark.slow
def test_plain_pymc_finds_the_same_point():
    found = pm.find_MAP(
        model=LocalLevel().to_pymc(NILE / 100), jitter=False, progressbar=False, return_inferencedata=True
    )["posterior"]
    assert_allclose([found[name].item() ** 2 for name in ("sigma_obs", "sigma_level")], VARIANCES / 1e4, rtol=5e-3)


def test_a_regression_that_does_not_drift_is_least_squares():
    y, x = food_and_market()
    fit, plain = (
        DynamicRegression().fit(y, x, fixed={"sigma_level": 0, "sigma_beta": 0}),
        sm.OLS(y, sm.add_constant(x)).fit(),
    )
    assert fit.params["sigma_obs"] ** 2 == pytest.approx(plain.scale)
    assert_allclose(fit.states.filter(like="smoothed[").iloc[[0, -1]], [plain.params] * 2)
    assert_allclose(fit.states.filter(like="smoothed_sd[").iloc[[0, -1]], [plain.bse] * 2, rtol=1e-5)
    ahead = plain.get_prediction([[1, 2.0], [1, -3.0]])
    forecast = fit.forecast(2, X=pd.DataFrame({"other": 0, "rmrf": [2.0, -3.0]}))
    assert_allclose(forecast, np.column_stack([ahead.predicted_mean, ahead.se_obs**2]), rtol=1e-5)
    assert fit.risk(0.975, X=[2.0])["var"] == pytest.approx(1.959964 * ahead.se_obs[0] - ahead.predicted_mean[0], 1e-5)
    assert Regression().fit(y, x).nobs == fit.nobs + 2


@pytest.mark.filterwarnings("ignore:.* is boundary")
def test_a_missing_regressor_skips_the_update():
    y, x = food_and_market()
    fit = DynamicRegression().fit(y, x.drop(100))
    assert fit.loglik == pytest.approx(DynamicRegression().fit(y.mask(y.index == 100), x).loglik)
    assert np.isfinite(fit.states.loc[100]).all() and np.isnan(fit.fitted[100])


def test_an_ar1_with_noise_is_the_arma_of_statsmodels():
    y = NoisyAR1().simulate({"mu": 3, "phi": 0.9, "sigma": 0.5, "noise": 1}, 500, seed=0)
    fit, peer = NoisyAR1().fit(y), sm.tsa.ARIMA(y, order=(1, 0, 1)).fit()
    assert fit.loglik == pytest.approx(peer.llf, abs=1e-4)
    assert fit.params["phi"] == pytest.approx(peer.params["ar.L1"], abs=1e-3)
    assert fit.se["phi"] == pytest.approx(peer.model.fit(cov_type="approx").bse["ar.L1"], rel=0.01)
    assert "phi" in str(NoisyAR1())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* is boundary")
def test_nelson_siegel_equals_statsmodels_on_real_yields():
    yields = us_yields().iloc[-200:, [2, 4, 6, 7, 8, 9]]
    yields = yields.mask(np.random.default_rng(0).random(yields.shape) < 0.1)
    model = NelsonSiegel(tuple(yields.columns))
    fit = model.fit(yields)
    point, peer = fit.point, sm.tsa.statespace.MLEModel(yields.to_numpy(), k_states=3, initialization="stationary")
    x = point["decay"] * yields.columns.to_numpy()
    peer["design"] = np.column_stack([x**0, (1 - np.exp(-x)) / x, (1 - np.exp(-x)) / x - np.exp(-x)])
    peer["transition"], peer["state_intercept"] = np.diag(point["phi"]), (1 - point["phi"]) * point["mu"]
    peer["state_cov"], peer["obs_cov"] = np.diag(point["sigma"] ** 2), np.diag(point["noise"] ** 2)
    peer["selection"], peer.ssm.tolerance = np.eye(3), 0
    smoothed = peer.ssm.smooth()
    assert fit.solution.regular
    assert fit.loglik == pytest.approx(smoothed.llf, abs=1e-6)
    assert_allclose(fit.states.filter(like="smoothed["), smoothed.smoothed_state.T, atol=1e-9)
    assert_allclose(fit.fitted, smoothed.forecasts.T, atol=1e-9)
    assert list(model.simulate(fit.params, 5, seed=0).columns) == list(map(str, yields.columns))
    assert fit.plot()._repr_png_()
    with pytest.raises(ms.DataError, match=r"`design` has shape \(6, 3\), and needs \(5, 3\)"):
        model.fit(yields.iloc[:, 1:])


@dataclass(frozen=True)
class Written(StateSpace):
    """A model of two states whose matrices are given as they are."""

    parts: tuple
    states = ("a", "b")

    def system(self):
        usual = {"design": (1, 1), "transition": 0.5, "state_cov": parameter("q", 0)}
        return System(**usual | dict(self.parts))

    def start(self, data):
        return {"q": 1.0}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"transition": 1}, "no stationary distribution"),
        ({"transition": ((1, 0), (1, 0.5)), "diffuse": (True, False)}, "follows a diffuse one"),
        ({"transition": (0.5, 0.5, 0.5)}, "`transition` has shape"),
        ({"design": 1}, "`design` has shape"),
        ({"diffuse": (0, 1)}, "`diffuse` must be"),
        ({"initial_mean": 0}, "Give both"),
    ],
)
def test_a_faulty_system_is_explained(parts, message):
    with pytest.raises(ValueError, match=message):
        Written(tuple(parts.items())).fit(NILE)


def test_a_subclass_must_be_complete_and_keep_its_options_in_fields():
    class Loose(NoisyAR1):
        def __init__(self, option):
            self.option = option

    with pytest.raises(TypeError, match="abstract"):
        StateSpace()
    with pytest.raises(TypeError, match="Make `option` a field"):
        Loose(1).fit(NILE)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda y, x: LocalLevel().fit(np.ones(30)), "constant"),
        (lambda y, x: LocalLevel().fit(y[:2]), "Too few rows"),
        (lambda y, x: LocalLevel().fit(pd.concat([y, x], axis=1)), "one series"),
        (lambda y, x: LocalLevel().fit(y).forecast(1, X=[1]), "fitted without `X`"),
        (lambda y, x: NoisyAR1().fit(y, x), "takes no `X`"),
        (lambda y, x: DynamicRegression().fit(y), "needs regressors"),
        (lambda y, x: DynamicRegression().fit(y, 0 * x + 1), "'rmrf' is constant"),
        (lambda y, x: DynamicRegression().fit(y, {"a": x, "b": 2 * x}), "collinear"),
        (lambda y, x: DynamicRegression().fit(y, x.rename("level")), "Rename"),
        (lambda y, x: DynamicRegression().fit(y, x).forecast(2), "needs its future rows"),
        (lambda y, x: DynamicRegression().fit(y, x).forecast(2, X=[1]), "each of the 2"),
        (lambda y, x: DynamicRegression().fit(y, x).forecast(1, X={"other": [1]}), "columns rmrf"),
    ],
)
@pytest.mark.filterwarnings("ignore:.* is boundary")
def test_bad_input(call, message):
    with pytest.raises(ms.DataError, match=message):
        call(*food_and_market())


@pytest.mark.exhaustive
@pytest.mark.slow(compile="always")
def test_an_exact_regression_is_unbounded():
    _, x = food_and_market()
    with pytest.warns(ms.FitWarning, match="fit the data exactly"):
        assert DynamicRegression().fit(1 + 2 * x.rename("y"), x).status == "unbounded"
