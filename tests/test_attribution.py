"""Contributions to a portfolio's risk, and stress."""

from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mlesuite as ms
from mlesuite.forecast import attribution
from mlesuite.forecast.origin import MOST_CELLS, Origin, with_rows_ahead
from mlesuite.forecast.predictive import Elliptical, PredictiveDistribution
from mlesuite.forecast.risk import WORK, risk_of
from mlesuite.likelihood.distributions import NormalErrors
from mlesuite.models import FactorAnalysis, FactorRegression, HullWhite, MultivariateT, Normal, Vasicek
from tests import datasets
from tests.cases import all_cases
from tests.monte_carlo import ERRORS, assert_mean
from tests.test_every_model import cases, fitted

RETURNS = datasets.eu_stocks()
WEIGHTS = pd.Series({"DAX": 1.0, "SMI": -0.5, "CAC": 0.0, "FTSE": 2.0})


@cache
def student():
    return MultivariateT().fit(RETURNS, method="newton")


def future_of(fit, horizon, weights, on_change=False):
    origin = Origin(fit.likelihood, with_rows_ahead(fit.likelihood, horizon, {}), np.asarray(weights), on_change)
    return fit.predictive_distribution(origin, fit.solution.x)


@dataclass(frozen=True, eq=False)
class WithoutShortcuts(PredictiveDistribution):
    """Only the paths of another future, with nothing in the columns that are not held."""

    future: PredictiveDistribution
    is_driven: bool

    @property
    def follows_shocks(self):
        return self.is_driven

    def paths(self, count, rng):
        return np.where(self.origin.held, self.future.paths(count, rng), np.nan)

    def innovations_of(self, shocks):
        return self.future.innovations_of(shocks)

    def driven_by(self, innovations, rng):
        return np.where(self.origin.held, self.future.driven_by(innovations, rng), np.nan)


def test_a_contribution_is_the_weight_times_the_slope_of_the_risk():
    found = student().contributions(WEIGHTS, 0.975)
    for name in WEIGHTS.index:
        up, down = (student().risk(0.975, 1, WEIGHTS * (1 + h * (WEIGHTS.index == name))) for h in (1e-5, -1e-5))
        assert_allclose(found.loc[name], (up - down) / 2e-5, rtol=1e-6)
    assert found.attrs["mc_error"] == 0
    assert "as of" in str(found)


@pytest.mark.parametrize("method", ["model", "historical", "evt"])
@pytest.mark.parametrize("horizon", [1, 3])
def test_contributions_sum_to_the_risk(method, horizon):
    found = student().contributions(WEIGHTS, 0.99, horizon, method=method)
    assert_allclose(found.sum(), student().risk(0.99, horizon, WEIGHTS, method=method), rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("is_driven", [True, False])
def test_simulated_contributions_are_the_exact_ones(is_driven):
    future = future_of(student(), 3, WEIGHTS)
    total = risk_of([future], 0.99)
    exact, _ = attribution.contributions(future, 0.99, total, 0)
    found, error = attribution.contributions(
        WithoutShortcuts(future.origin, future.x, future, is_driven), 0.99, total, 0
    )
    assert_allclose(found.sum(axis=1), total[:2], rtol=1e-12)
    assert_allclose(found, exact, atol=ERRORS * error)
    assert error < (0.002 if is_driven else 0.006) * total.var


def test_rows_that_are_driven_by_the_models_own_innovations_are_the_models_own():
    future, rng = future_of(student(), 1, WEIGHTS), np.random.default_rng(0)
    innovations = future.innovations_of(rng.standard_normal((100_000, 1)))
    rows, (means, scale_matrix, _, (nu,)) = future.driven_by(innovations, rng)[:, 0], future.next_row()
    assert_allclose(rows @ WEIGHTS, future.location + future.scale * innovations[:, 0], atol=1e-10)
    distances = np.vecdot((rows - means) @ np.linalg.inv(scale_matrix), rows - means)
    assert_mean(distances / 4 > stats.f(4, nu).ppf(0.9), 0.1)


def test_a_stress_is_the_regression_on_the_shocked_columns():
    """One of them is not held."""
    fit, shocks = student(), pd.Series({"CAC": -6.0, "DAX": -4.0})
    means, cov = fit.moments()
    expected = WEIGHTS * (
        means + cov[shocks.index] @ np.linalg.solve(cov.loc[shocks.index, shocks.index], shocks - means[shocks.index])
    )
    found = fit.stress(shocks.to_dict(), WEIGHTS)
    assert found.index.tolist() == [*RETURNS, "total"]
    assert_allclose(found, [*expected, expected.sum()], rtol=1e-10)
    assert found["DAX"] == -4

    future, given = future_of(fit, 1, [1, 0, 1, 1]), shocks.reindex(RETURNS.columns).to_numpy()
    simulated = attribution.expected_given(WithoutShortcuts(future.origin, future.x, future, False), given)
    assert simulated[-1] == pytest.approx(expected["FTSE"] / 2, rel=0.02)


def test_the_next_row_is_all_that_one_step_needs():
    """Two columns are duplicates, and one that is not held is missing."""
    scale_matrix = np.array([[4, 4, 1, np.nan], [4, 4, 1, np.nan], [1, 1, 1, np.nan], 4 * [np.nan]])

    class OneRow(PredictiveDistribution):
        paths = None

        def next_row(self):
            return Elliptical(np.array([0, 0, 1, np.nan]), scale_matrix, NormalErrors(), ())

    future = OneRow(future_of(student(), 1, [1, 1, -1, 0]).origin, np.zeros(0))
    total, z = risk_of([future], 0.99), stats.norm.ppf(0.99)
    assert total.var == pytest.approx(1 + z * np.sqrt(13))
    shares = attribution.contributions(future, 0.99, total, 0)[0][0]
    assert_allclose(shares, [0, 0, 1] + z * np.array([7, 7, -1]) / np.sqrt(13))
    assert_allclose(attribution.expected_given(future, np.array([-8, -8, np.nan, np.nan])), [-8, -8, -1])
    with pytest.raises(ms.DataError, match="ties 'DAX', 'SMI' exactly"):
        attribution.expected_given(future, np.array([-8, -7, np.nan, np.nan]))


def test_a_wide_book_is_simulated_in_bounded_memory_and_work():
    drawn = []

    class Wide(PredictiveDistribution):
        follows_shocks = True

        def innovations_of(self, shocks):
            return shocks

        def paths(self, count, rng):
            raise NotImplementedError

        def driven_by(self, innovations, rng):
            drawn.append(innovations.size * 500)
            return innovations[..., None].repeat(500, axis=-1)

    data = ms.gather({"y": np.zeros((11, 500))}, frames=["y"])
    origin = Origin(SimpleNamespace(data=data.rows(slice(1))), data, np.full(500, 1 / 500))
    var, _, error = risk_of([Wide(origin, np.zeros(0))], 0.99)
    assert var == pytest.approx(np.sqrt(10) * stats.norm.ppf(0.99), abs=ERRORS * error)
    assert error < 0.01 * var
    assert max(drawn) <= MOST_CELLS
    assert sum(drawn) < 2 * WORK


def has_columns(case):
    families = MultivariateT | FactorAnalysis | FactorRegression | HullWhite
    return isinstance(case.model, families) or case.label == "panel"


@pytest.mark.slow
@cases(has_columns)
def test_every_model_of_several_columns_is_held_to_its_paths(name):
    fit = fitted(name)
    weights, columns = np.linspace(-1, 2, len(fit.data.names)) + 0.1, fit.data.headers
    risk, found = fit.risk(0.9, 2, weights), fit.contributions(weights, 0.9, 2)
    assert_allclose(found.sum(), risk, rtol=1e-10)
    paths = fit.paths(2, 40_000, seed=1).to_numpy().reshape(2, len(columns), -1).transpose(0, 2, 1)
    is_change = risk.attrs["outcome"] == "change"
    first = paths[0] - is_change * fit.data.latest
    losses = -weights * (paths[1] - fit.data.latest if is_change else paths.sum(axis=0))
    assert_mean(losses[losses.sum(axis=1) > risk["var"]], found["es"])

    shock = first[:, 0].mean() - first[:, 0].std()
    nearby = abs(first[:, 0] - shock) < first[:, 0].std() / 20
    assert_mean((weights * first)[nearby, 1:], fit.stress({columns[0]: shock}, weights).iloc[1:-1])


@pytest.mark.slow
def test_a_panels_residual_is_that_of_the_portfolios_forecast():
    (case,) = [case for case in all_cases() if isinstance(case.model, Vasicek) and case.label == "panel"]
    y = case.sample(0, 60)[0]
    y.iloc[-3, 1] = y.iloc[-6, 0] = np.nan
    fit, weights = case.model.fit(y, method="newton"), np.r_[1, 0, np.linspace(-2, 3, y.shape[1] - 2)]
    residuals = future_of(fit, 1, weights).standardised_residuals()
    for back in 1, 2, 3:
        mean, variance = fit.apply(y[:-back]).forecast(1, weights).iloc[0]
        assert residuals[-back] == pytest.approx((y.fillna(0).iloc[-back] @ weights - mean) / variance**0.5, rel=1e-6)
    assert len(residuals) == fit.nobs - 1

    mean, variance = fit.forecast(1, weights).iloc[0]
    var = y.iloc[-1] @ weights - mean - variance**0.5 * np.sort(residuals)[len(residuals) // 10]
    assert fit.risk(0.9, 1, weights, method="historical")["var"] == pytest.approx(var, rel=1e-8)

    future, rng = future_of(fit, 3, weights, on_change=True), np.random.default_rng(0)
    outcomes = future.outcomes_driven_by(rng.standard_normal((50_000, 3)), rng)
    assert_mean(outcomes < future.exact_tail(0.1)[0], 0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: student().stress({"DOW": -5}, WEIGHTS), "'DOW', which is not a column"),
        (lambda: student().stress({"DAX": np.nan}, WEIGHTS), "finite number"),
        (lambda: student().stress([-5, 0, 0, 0], WEIGHTS), "must map some columns"),
        (lambda: student().stress({}, WEIGHTS), "must map some columns"),
        (lambda: student().contributions(None), "give `weights=`"),
        (lambda: student().contributions(WEIGHTS, [0.95, 0.99]), "one confidence"),
        (lambda: Normal().fit(RETURNS["DAX"]).contributions([1]), "single series"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
