"""In a model of independent rows, `hold_back` is the same as slicing the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import mlesuite as ms
from mlesuite.models import (
    SABR,
    Exponential,
    FactorAnalysis,
    FactorRegression,
    MultivariateT,
    Normal,
    Regression,
    StudentT,
    Uniform,
)
from tests import datasets
from tests.cases.options import SMILE

HELD = 100
STOCKS = datasets.eu_stocks()[:500]
WILD = STOCKS.mul(np.where(np.arange(500) < HELD, 3, 1), axis=0)
WILD.iloc[5] = -999
CASES = [
    (Normal(), [WILD["DAX"]]),
    (StudentT(), [WILD["DAX"]]),
    (Exponential(), [WILD["DAX"].abs()]),
    (Uniform(), [WILD["DAX"].abs()]),
    (Regression(), [WILD["DAX"], WILD["SMI"]]),
    (FactorRegression(), [WILD[["DAX", "SMI", "CAC"]], WILD["FTSE"]]),
    (FactorAnalysis(1), [WILD]),
    (MultivariateT(), [WILD]),
]


@pytest.mark.filterwarnings("ignore:Uniform.. is boundary")
@pytest.mark.parametrize(("model", "data"), CASES, ids=[model.title for model, _ in CASES])
def test_a_fit_is_that_of_the_later_rows(model, data, tmp_path):
    fit, sliced = model.fit(*data, hold_back=HELD), model.fit(*(part[HELD:] for part in data))
    fit.save(tmp_path / "fit.nc")
    for held in fit, ms.load(tmp_path / "fit.nc"):
        assert_frame_equal(held.summary(), sliced.summary())
        assert held.residuals.equals(sliced.residuals)
        assert held.message == sliced.message
        assert "The first 100 rows were held back from the likelihood." in held.remarks()


def test_quotes_that_are_held_back_are_not_priced():
    quotes = SABR().simulate(SMILE, 20, seed=0)
    assert_frame_equal(SABR().fit(quotes, hold_back=5).quotes, SABR().fit(quotes[5:]).quotes)


def test_factor_risk_is_that_of_the_later_rows():
    """Least squares splits a sample's variance exactly, so the portfolio's is that of its own returns."""
    assets, weights = WILD[["DAX", "SMI", "CAC"]], [0.5, 0.3, 0.2]
    pnl = assets[HELD:] @ weights
    fit = FactorRegression().fit(assets, WILD["FTSE"], hold_back=HELD)
    assert fit.risk(weights=weights)["var"] == pytest.approx(-stats.norm.ppf(0.01, pnl.mean(), pnl.std(ddof=0)))


def test_batches_and_backtests_hold_back_once():
    assets, options = WILD[["DAX", "SMI", "CAC"]], {"refit": 5, "weights": [0.5, 0.3, 0.2]}
    held = ms.backtest(FactorRegression(), assets, 490, factors=WILD["FTSE"], hold_back=HELD, **options)
    sliced = ms.backtest(FactorRegression(), assets[HELD:], 390, factors=WILD["FTSE"][HELD:], **options)
    assert_allclose(held.forecasts.astype(float), sliced.forecasts.astype(float))
    assert ms.fit_many(Normal(), WILD, hold_back=HELD)["DAX"].nobs == 400
