"""`RealizedGARCH` and `HAR`, and the realised measure of a process."""

from dataclasses import dataclass

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from arch.univariate import HARX
from numpy.testing import assert_allclose
from scipy import stats

import mlesuite as ms
from mlesuite.cli import main
from mlesuite.models import GARCH, HAR, Normal, RealizedGARCH, Regression
from tests import datasets
from tests.cases.realized import TRUTH

pytestmark = pytest.mark.xdist_group("RealizedGARCH()")

# rugarch 1.5-6, `realGARCH` without a mean on its `spyreal`, of which the returns' part was computed in NumPy.
RUGARCH = pd.DataFrame(
    {
        "omega": [0.0704878956, 0.020355],
        "gamma": [0.432726116, 0.028084],
        "beta": [0.529447416, 0.025606],
        "xi": [-0.193688073, 0.039093],
        "phi": [1.02540139, 0.040114],
        "tau1": [-0.0610020895, 0.009696],
        "tau2": [0.0743723101, 0.0062925],
        "sigma_u": [0.383317046, 0.0066506],
    },
    ["estimate", "se"],
).T
RUGARCH_LOGLIK, OF_RETURNS = -2740.31707825, -1975.72073611


@pytest.fixture(scope="module")
def table():
    returns, realized = datasets.index_ranges()
    return pd.DataFrame({"sp500": returns, "range": realized})[-1000:]


@pytest.fixture(scope="module")
def fit(table):
    return RealizedGARCH().fit(table["sp500"], table["range"])


def spy():
    return 100 * datasets.reference("spy_realized.csv").set_index("date")


def by_loop(p, returns, realized):
    """The log-densities of each return, and of the log of each measure given that."""
    log_h, terms = np.log(np.mean((returns - p["mu"]) ** 2)), []
    for y, log_x in zip(returns, np.log(realized)):
        z = (y - p["mu"]) / np.exp(log_h / 2)
        terms.append([z, log_h, log_x - p["xi"] - p["phi"] * log_h - p["tau1"] * z - p["tau2"] * (z**2 - 1)])
        log_h = p["omega"] + p["gamma"] * log_x + p["beta"] * log_h
    z, log_h, error = np.transpose(terms)
    density = stats.t(p["nu"], scale=np.sqrt(1 - 2 / p["nu"])) if "nu" in p else stats.norm
    return density.logpdf(z) - log_h / 2, stats.norm.logpdf(error, scale=p["sigma_u"])


def future_by_loop(fit, horizon, count):
    """Returns and measures, by period and path."""
    p, rng, rows = fit.params, np.random.default_rng(1), []
    log_h, log_x = 2 * np.log(fit.states["volatility"].iloc[-1]), np.log(fit.data["realized"][-1, 0])
    for z, u in rng.standard_normal((horizon, 2, count)):
        log_h = p["omega"] + p["gamma"] * log_x + p["beta"] * log_h
        log_x = p["xi"] + p["phi"] * log_h + p["tau1"] * z + p["tau2"] * (z**2 - 1) + p["sigma_u"] * u
        rows.append([p["mu"] + np.exp(log_h / 2) * z, np.exp(log_h) + 0 * z, np.exp(log_x)])
    return np.swapaxes(rows, 0, 1)


def test_realized_garch_matches_rugarch():
    model, data = RealizedGARCH("zero"), spy()
    assert model.loglik(RUGARCH["estimate"], data) == pytest.approx(RUGARCH_LOGLIK, abs=1e-6)
    fit = model.fit(data["SPY_OC"], data["SPY_RK"])
    assert fit.loglik > RUGARCH_LOGLIK - 1e-7
    assert_allclose(fit.params, RUGARCH["estimate"], rtol=1e-5)
    assert_allclose(fit.se, RUGARCH["se"], rtol=1e-3)
    assert fit.loglik_returns == pytest.approx(OF_RETURNS, abs=1e-4)


@pytest.mark.parametrize("shape", [{}, {"nu": 6}])
def test_the_likelihood_is_that_of_a_plain_loop(table, shape):
    model = RealizedGARCH(dist="t" if shape else "normal")
    expected = np.sum(by_loop(TRUTH | shape, table["sp500"], table["range"]))
    assert model.loglik(TRUTH | shape, table) == pytest.approx(expected, abs=1e-8)


def test_without_gamma_it_is_a_normal_and_a_regression(table):
    y, log_x, normal = table["sp500"], np.log(table["range"]), Normal().fit(table["sp500"])
    z = (y - y.mean()) / y.std(ddof=0)
    regression = Regression().fit(log_x, pd.DataFrame({"tau1": z, "tau2": z**2 - 1}))
    params = dict(zip(["xi", "tau1", "tau2", "sigma_u"], regression.params))
    params |= {"mu": y.mean(), "omega": np.log(y.var(ddof=0)), "gamma": 0, "beta": 0, "phi": 0}
    assert RealizedGARCH().loglik(params, table) == pytest.approx(normal.loglik + regression.loglik, abs=1e-7)


def test_units_move_only_the_intercepts(table, fit):
    other = RealizedGARCH().fit(table["sp500"] / 100, table["range"] / 1e4)
    same = ["gamma", "beta", "phi", "tau1", "tau2", "sigma_u"]
    assert_allclose(other.params[same], fit.params[same], rtol=1e-5)
    assert_allclose(100 * other.risk(0.99, 10), fit.risk(0.99, 10), rtol=1e-5)


def test_ten_days_need_no_future_rows(fit):
    returns, variances, measures = future_by_loop(fit, 10, 200_000)
    assert_allclose(fit.forecast(10)["variance"], variances.mean(axis=1), rtol=0.006)
    assert_allclose(fit.forecast_realized(10)["mean"], measures.mean(axis=1), rtol=0.03)
    assert_allclose(fit.forecast_realized(10)["mean_log"], np.log(measures).mean(axis=1), atol=0.01)
    losses = -returns.sum(axis=0)
    var = np.quantile(losses, 0.99)
    assert_allclose(fit.risk(0.99, 10), [var, losses[losses > var].mean()], rtol=0.02)
    assert fit.risk(0.99, 10, method="historical")["var"] == pytest.approx(var, rel=0.2)
    with pytest.raises(ValueError, match="forecasts `realized` itself"):
        fit.risk(0.99, 10, realized=np.ones(10))


def test_under_a_t_later_variances_have_a_mean_only_if_tau2_is_negative(table):
    model = RealizedGARCH(dist="t")
    wild, tame = (model.fit(table, fixed={"tau2": tau2, "nu": 6}) for tau2 in (0.1, -0.02))
    assert np.isinf(wild.forecast(2)["variance"]).tolist() == [False, True]
    assert np.isinf(wild.risk(0.99, 2)).tolist() == [False, True]
    assert_allclose(tame.forecast(5)["variance"], tame.paths(5, 200_000).var(axis=1), rtol=0.03)


def test_a_backtest_scores_the_returns_alone_and_sees_no_later_measure(table):
    y, x = table["sp500"], table["range"]
    result = ms.backtest(RealizedGARCH(), y, 999, realized=x)
    assert result.forecasts["log_score"].item() == pytest.approx(
        by_loop(result.fits.params.iloc[0], y, x)[0][-1], abs=1e-8
    )
    for horizon in 1, 10:
        changed = x.mask(np.arange(1000) >= 1000 - horizon, 3 * x)
        one, other = (
            ms.backtest(RealizedGARCH(), y, 1000 - horizon, horizon=horizon, realized=v) for v in (x, changed)
        )
        assert one.forecasts.equals(other.forecasts)


def test_a_joint_likelihood_ranks_only_against_one_of_the_same_measure(table, fit):
    garch, doubled = GARCH().fit(table["sp500"]), RealizedGARCH().fit(table * [1, 2])
    assert fit.loglik_returns == pytest.approx(by_loop(fit.params, table["sp500"], table["range"])[0].sum())
    for other in garch, doubled:
        with pytest.raises(ms.DataError, match=f"returns alone is .*{fit.loglik_returns:,.2f} for 'realized'"):
            ms.rank({"other": other, "realized": fit})
    with pytest.raises(ms.DataError, match="realised measure"):
        ms.lr_test(garch, fit)
    assert "rank no model without it" in str(ms.table({"garch": garch, "realized": fit}))
    assert ms.rank({"no leverage": RealizedGARCH().fit(table, fixed={"tau1": 0}), "full": fit}).index[0] == "full"


@pytest.mark.exhaustive
@pytest.mark.slow
def test_arviz_compares_the_returns_alone_or_refuses(table, fit):
    joint, garch = (each.sample(300, 300, 2, seed=1) for each in (fit, GARCH().fit(table["sp500"])))
    params = {name: joint["posterior"][name][0, 0].item() for name in fit.params.index}
    assert_allclose(joint["log_likelihood"]["observed"][0, 0].T, by_loop(params, table["sp500"], table["range"]))
    with pytest.raises(ValueError, match="same number of observations"):
        az.compare({"realized": joint, "garch": garch})
    assert az.compare({"realized": joint.sel(column="observed"), "garch": garch}).index[0] == "realized"


@pytest.mark.exhaustive
@pytest.mark.slow
def test_a_bootstrap_test_simulates_the_measure_for_both_fits():
    model = RealizedGARCH()
    y = model.simulate(TRUTH | {"tau1": 0}, 500, seed=3)
    fits = model.fit(y, fixed={"tau1": 0}), model.fit(y)
    found = ms.lr_test(*fits, method="bootstrap", draws=199)
    assert found["pvalue"] == pytest.approx(ms.lr_test(*fits)["pvalue"], abs=0.11)


def test_update_takes_two_series_or_one_table(table):
    early = RealizedGARCH().fit(table[:-1])
    expected, (y, x) = early.apply(table).loglik, table.iloc[-1]
    for rows in (
        [table[-5:]],
        [table.iloc[-1]],
        [table[["range", "sp500"]].reset_index()],
        [table["sp500"][-1:], table["range"][-1:].rename("other")],
    ):
        assert early.update(*rows).loglik == expected
    undated = RealizedGARCH().fit(table.to_numpy()[:-1])
    assert undated.update(y, x).loglik == undated.update([[y, x]]).loglik == pytest.approx(expected)
    for factor in 1e-4, 1e4:
        with pytest.raises(ms.DataError, match="between percent and decimals"):
            early.update(table[-1:] * [1, factor])


def test_each_column_of_a_batch_takes_the_measure_of_its_name(table, fit):
    y, x = table["sp500"], table["range"]
    returns, measures = pd.DataFrame({"a": y, "b": -y}), pd.DataFrame({"b": 2 * x, "a": x})
    batch = ms.fit_many(RealizedGARCH(), returns[:-2], realized=measures[:-2])
    batch = batch.update(returns[-2:], realized=measures[-2:], refit=True)
    assert_allclose(batch.params.loc["a"], fit.params, rtol=1e-4)
    assert batch.params.loc["b", "xi"] == pytest.approx(fit.params["xi"] + np.log(2), abs=1e-4)


def test_the_command_line_takes_returns_of_the_prices_and_leaves_the_measure(table, fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.concat([table[:1].shift(-1, "D"), table])
    file = table.assign(sp500=np.exp(table["sp500"].cumsum() / 100))
    file[:-3].to_csv("old.csv")
    file[-4:].to_csv("new.csv")
    for line in (
        "fit RealizedGARCH old.csv --prices --percent --save fit.nc",
        "update fit.nc new.csv --refit",
    ):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        assert not stop.value.code
    assert ms.load("fit.nc").loglik == pytest.approx(fit.loglik, abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda y, x: [y], "needs a realised measure"),
        (lambda y, x: [x, y], "'sp500' must be a positive realised measure"),
        (lambda y, x: [y, x.mask(x == x.min(), 0)], "did not move"),
        (lambda y, x: [y, np.log(x)], "takes its log"),
        (lambda y, x: [y, x.drop(x.index[50])], "`realized` has no row for"),
        (lambda y, x: [y, 0 * x + 1], "measures no variance"),
        (lambda y, x: [y[:10], x], "Too few rows"),
        (lambda y, x: [100 + y.cumsum(), x], "looks like prices"),
    ],
)
def test_bad_data_are_refused(table, arguments, message):
    with pytest.raises(ms.DataError, match=message):
        RealizedGARCH().fit(*arguments(table["sp500"], table["range"]))


def laplace_with_range(y, x):
    omega, gamma, noise = ms.parameter("omega"), ms.parameter("gamma", 0.0, 1.0), ms.parameter("noise", 0.0)
    ms.process(
        lambda log_scale: pm.Laplace.dist(0, pt.exp(log_scale)),
        lambda log_scale, y, log_measure: omega + gamma * log_measure,
        initial=omega,
        observed=y,
        measure=x,
        measurement=lambda log_scale, y: pm.Normal.dist(pt.log(abs(y) + 0.5), noise),
    )


@dataclass(frozen=True)
class LaplaceWithRange(ms.Model):
    measure = "x"

    def prepare(self, y, x):
        return ms.gather({"y": y, "x": x})

    def graph(self, y, x):
        laplace_with_range(y, x)

    def start(self, data):
        return {"omega": 0, "gamma": 0.5, "noise": 1}


@pytest.mark.slow
def test_anyone_s_model_may_have_a_measure():
    ms.check_model(LaplaceWithRange(), {"omega": -0.1, "gamma": 0.6, "noise": 0.3})


def test_a_plain_pymc_model_with_a_measure_has_no_bootstrap(table):
    with pm.Model() as model:
        laplace_with_range(table["sp500"].to_numpy(), np.sqrt(table["range"].to_numpy()))
    with pytest.raises(ValueError, match="its process has a measure"):
        ms.fit(model).bootstrap(20)


def test_har_matches_the_reference():
    """arch 9.0.0, `HARX(y, lags=[1, 5, 22], rescale=False)`."""
    fit = HAR().fit(np.log(spy()["SPY_RK"]))
    assert (fit.nobs, fit.loglik) == (1640, pytest.approx(-865.824346943, abs=1e-7))
    assert_allclose(fit.params, [-0.0295825709, 0.414506821, 0.423997707, 0.11814003, 0.168302279**0.5], rtol=1e-6)
    assert_allclose(fit.se[:4], [0.013497, 0.02905, 0.043268, 0.032739], rtol=1e-4)


def test_har_fits_and_forecasts_as_arch_does(table):
    y = np.log(table["range"])
    fit, peer = HAR().fit(y), HARX(y, lags=[1, 5, 22], rescale=False).fit(disp="off")
    assert list(fit.params.index) == ["intercept", "beta[1]", "beta[5]", "beta[22]", "sigma"]
    assert fit.loglik == pytest.approx(peer.loglikelihood, abs=1e-7)
    ahead = peer.forecast(horizon=30)
    assert_allclose(fit.forecast(30).T, [ahead.mean.iloc[-1], ahead.variance.iloc[-1]], rtol=1e-6)
    lowest = stats.norm.ppf(0.01, ahead.mean.iloc[-1, -1], ahead.variance.iloc[-1, -1] ** 0.5)
    assert fit.risk(0.99, 30)["var"] == pytest.approx(y.iloc[-1] - lowest)
    sums = fit.paths(10, 20_000).sum()
    assert fit.risk(0.9, 10, outcome="sum")["var"] == pytest.approx(-sums.quantile(0.1), abs=0.04 * sums.std())


def test_har_of_one_lag_is_a_regression_on_the_day_before(table):
    y = table["range"]
    assert HAR([1]).fit(y).loglik == pytest.approx(Regression().fit(y, y.shift().rename("lag")).loglik, abs=1e-7)


def test_har_gives_no_negative_forecast_of_a_variance(table):
    fit = HAR().fit(table["range"], fixed={"intercept": -5, "beta": 0.1}, check_units=False)
    with pytest.raises(ms.DataError, match="Fit its log"):
        fit.forecast(1)


@pytest.mark.parametrize("lags", [(), (5, 1), (1, 1), (0, 5), (1, 2.5), (1, 1001), "15"])
def test_bad_lags_are_refused(lags):
    with pytest.raises(ValueError, match="lags"):
        HAR(lags)
