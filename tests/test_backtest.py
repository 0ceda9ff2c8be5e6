"""`backtest` and `var_tests`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import mlesuite as ms
from mlesuite.models import GARCH, FactorRegression, MertonSpreads, MultivariateT, Normal, StudentT
from tests import datasets

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def sp500():
    return datasets.index_returns()


def test_normal_forecasts_are_those_of_the_window_before(sp500):
    y = sp500[:700]
    result = ms.backtest(Normal(), y, 100, level=0.95, warm=False)
    distribution = stats.norm(y.rolling(100).mean().shift()[100:], y.rolling(100).std(ddof=0).shift()[100:])
    shortfall = distribution.std() * stats.norm.pdf(stats.norm.ppf(0.05)) / 0.05 - distribution.mean()
    expected = {"var": -distribution.ppf(0.05), "es": shortfall, "breach": y[100:] < distribution.ppf(0.05)}
    assert_frame_equal(result.forecasts, pd.DataFrame(expected).assign(log_score=distribution.logpdf(y[100:])))
    assert_frame_equal(result.tests, ms.var_tests(y, result.forecasts["var"], 0.95, result.forecasts["es"]))
    growing = ms.backtest(Normal(), y, 100, level=0.5, expanding=True).forecasts
    assert_allclose(growing["var"], -y.expanding().mean().shift()[100:], atol=1e-4)


def test_between_refits_the_parameters_stay_and_the_variance_moves(sp500):
    model, y = GARCH(), sp500[-1045:]
    result = ms.backtest(model, y, 1000, refit=20)
    assert result.fits.index.equals(y.index[999::20])
    for day in 1000, 1019, 1020, 1044:
        fit = model.fit(y[day // 20 * 20 - 1000 : day // 20 * 20]).apply(y[day - 1000 : day])
        assert_allclose(result.forecasts.iloc[day - 1000][["var", "es"]].astype(float), fit.risk(0.99), rtol=1e-4)


@pytest.mark.slow(compile="always")
@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
def test_changing_the_future_changes_no_earlier_forecast(sp500):
    y = sp500[-1400:]
    before = ms.backtest(GARCH(), y, 1000).forecasts
    changed = ms.backtest(GARCH(), pd.concat([y[:1320], -5 * y[1320:]]), 1000).forecasts
    assert changed[:320].equals(before[:320])
    assert changed[["var", "es"]][:321].equals(before[["var", "es"]][:321])
    assert changed["var"].iloc[321] != before["var"].iloc[321]
    assert ms.backtest(GARCH(), y[:1320], 1000).forecasts.equals(before[:320])


def test_a_crash_does_not_widen_the_density_that_scores_it(sp500):
    """The variance before the sample is a mean of squares, and with this `beta` it is never forgotten."""
    y, fixed = pd.concat([sp500[:100], sp500[100:101] - 20]), {"omega": 1e-4, "alpha[1]": 0.001, "beta[1]": 0.998}
    forecast = GARCH().fit(y[:100], fixed=fixed).forecast(1).iloc[0]
    expected = stats.norm.logpdf(y.iloc[-1], forecast["mean"], np.sqrt(forecast["variance"]))
    assert ms.backtest(GARCH(), y, 100, fixed=fixed).forecasts["log_score"].item() == pytest.approx(expected, rel=1e-6)


def test_a_failed_refit_is_reported_and_the_last_good_parameters_are_used(sp500):
    y = sp500[:100].copy()
    y.iloc[:20] = y.iloc[60:80] = 0
    with pytest.warns(ms.FitWarning, match="2 of 4 refits failed.* 20 days came before any") as caught:
        result = ms.backtest(Normal(), y, 20, refit=20)
    assert len(caught) == 1
    assert result.failed.index.equals(y.index[[19, 79]])
    assert result.failed["message"].str.contains("is constant").all()
    assert result.forecasts["var"][:20].isna().all()
    assert_allclose(result.forecasts["var"][40:], Normal().fit(y[40:60]).risk()["var"])
    assert "in 60 forecasts" in str(result)
    assert result.tests.notna().all().all()
    assert result.plot()._repr_png_()


def test_a_portfolio_has_the_risk_of_its_weights_and_the_joint_score():
    returns, weights = datasets.eu_stocks()[:310], {"FTSE": 0.7, "DAX": 0.3}
    result = ms.backtest(MultivariateT(), returns, 300, refit=10, weights=weights)
    fit = MultivariateT().fit(returns[:300])
    assert_allclose(result.pnl, 0.7 * returns["FTSE"][300:] + 0.3 * returns["DAX"][300:])
    assert_allclose(result.forecasts["es"], fit.risk(weights=weights)["es"], rtol=1e-5)
    (mean, cov), nu = fit.moments(), fit.params["nu"]
    expected = stats.multivariate_t(mean, cov * (nu - 2) / nu, nu).logpdf(returns[300:])
    assert_allclose(result.forecasts["log_score"], expected, rtol=1e-5)


@pytest.mark.slow
def test_the_right_model_passes_and_a_thin_tailed_one_fails():
    y = StudentT().simulate({"mu": 0, "sigma": 1, "nu": 3}, 8000, seed=1)
    right = ms.backtest(StudentT(), y, 1000, level=0.998, refit=500)
    with pytest.warns(ms.FitWarning, match="row 761 dominates"):  # a draw of 54, which one window in 70 has
        wrong = ms.backtest(Normal(), y, 1000, level=0.998, refit=500)
    assert right.tests["pvalue"].min() > 0.05
    assert wrong.tests["pvalue"].drop("independence").max() < 1e-6
    assert right.forecasts["log_score"].mean() > wrong.forecasts["log_score"].mean() + 0.1
    assert "kupiec" in right._repr_html_()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"window": 100}, "leaves none"),
        ({"level": 0.01}, "`level`"),
        ({"refit": 0}, "`refit`"),
        ({"weights": [1]}, "single series"),
        ({"model": MertonSpreads(), "returns": {"maturity": [1, 2], "spread": [0.01, 0.02]}}, "no forecasts"),
    ],
)
def test_bad_arguments_are_refused(sp500, options, words):
    with pytest.raises(ValueError, match=words):
        ms.backtest(**{"model": Normal(), "returns": sp500[:100], "window": 50} | options)


def losses_on(days, count=250):
    return -2.0 * np.isin(np.arange(count), days)


def test_likelihood_ratios_equal_the_formulas():
    table = ms.var_tests(losses_on([10, 11, 50, 51, 52, 200, 249]), 1.0, 0.99)
    kupiec = 2 * (stats.binom.logpmf(7, 250, 7 / 250) - stats.binom.logpmf(7, 250, 0.01))
    # After 243 quiet days come 4 breaches, and after 6 breaches come 3.
    independence = stats.chi2_contingency([[239, 4], [3, 3]], correction=False, lambda_="log-likelihood").statistic
    assert list(table.index) == ["kupiec", "independence", "conditional_coverage"]
    assert_allclose(table["statistic"], [kupiec, independence, kupiec + independence])
    assert table.loc["kupiec", "pvalue"] == pytest.approx(stats.binom.sf([6, 7], 250, 0.01).mean())


@pytest.mark.parametrize(("days", "chance"), [([], 0.99), (range(250), 0.01)])
def test_no_breach_and_nothing_but_breaches(days, chance):
    table = ms.var_tests(losses_on(days), np.ones(250), 0.99, es=1.5)
    assert_allclose(table["statistic"][:2], [-500 * np.log(chance), 0])
    assert table.loc["acerbi_szekely", "pvalue"] == pytest.approx(0 if days else 1)


def test_a_loss_equal_to_var_is_no_breach():
    assert ms.var_tests(losses_on([5]), 2.0, 0.99).equals(ms.var_tests(losses_on([]), 2.0, 0.99))


@pytest.mark.exhaustive
@pytest.mark.slow
@pytest.mark.parametrize("distribution", [stats.norm(), stats.t(4)])
def test_the_es_test_has_its_size_and_power(distribution):
    var, es = -distribution.ppf(0.025), -distribution.expect(ub=distribution.ppf(0.025), conditional=True)
    samples = distribution.rvs((1000, 500), random_state=0)

    def rejected(pnl, es):
        return np.mean([ms.var_tests(row, var, 0.975, es)["pvalue"].iloc[-1] < 0.05 for row in pnl])

    assert 0.03 < rejected(samples, es) < 0.07
    deeper = np.where(samples < -var, 2.5 * samples, samples)[:100]  # as many breaches, but worse ones
    assert rejected(deeper, es) > 0.85


def test_series_are_joined_on_their_dates(sp500):
    var = 2.3 * sp500.rolling(50).std().shift()
    expected = ms.var_tests(sp500[50:-5].to_numpy(), var[50:-5].to_numpy(), 0.99)
    assert ms.var_tests(sp500[::-1], var[:-5], 0.99).equals(expected)


@pytest.mark.parametrize(
    ("var", "es", "words"), [(-1.0, None, "Change its sign"), (1.0, -2.0, "'es' must be"), ([1, 1], None, "2 rows")]
)
def test_bad_forecasts_are_refused(var, es, words):
    with pytest.raises(ms.DataError, match=words):
        ms.var_tests(losses_on([3]), var, 0.99, es)


def test_a_factor_regression_is_scored_without_the_days_factors():
    """With the factors integrated out, the assets are normal with the window's own mean and covariance."""
    frame = datasets.capm()[:70]
    y = frame[["rfood", "rdur"]]
    result = ms.backtest(FactorRegression(), y, 60, weights=[0.5, 0.5], warm=False, factors=frame[["rmrf", "rf"]])
    distributions = [stats.multivariate_normal(y[t : t + 60].mean(), y[t : t + 60].cov(ddof=0)) for t in range(10)]
    assert_allclose(
        result.forecasts["log_score"],
        [distribution.logpdf(row) for distribution, row in zip(distributions, y[60:].to_numpy())],
    )
