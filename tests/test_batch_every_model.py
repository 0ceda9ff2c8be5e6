"""Batches and backtests of every model in the shared table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mlesuite as ms
from mlesuite.models import SABR, Heston, LocalLevel, MarkovSwitching, Merton, Vasicek
from mlesuite.models.common.calibration import Calibration
from mlesuite.models.extremes.fit import Extremes
from tests import datasets
from tests.test_every_model import CASES, cases, fitted, long_cases

pytestmark = pytest.mark.filterwarnings("ignore:Uniform.* boundary")


def has_future(case):
    return not isinstance(case.model, Calibration | Merton | Extremes)


def after_first_row(y, named):
    return y[1:], {name: value[1:] for name, value in named.items()}


@pytest.mark.slow
@long_cases()
def test_a_group_is_fitted_as_it_would_be_alone(name):
    (y, named), fit = CASES[name].sample(seed=0), fitted(name)
    groups = pd.concat({"good": y, "bad": y * np.nan if y.ndim == 1 else y[[]]}, names=["desk"])
    with pytest.warns(ms.FitWarning, match="2 fits.* 1 error"):
        batch = ms.fit_many(fit.model, groups, by="desk", **named)
    assert batch.status.to_dict() == {"bad": "error", "good": fit.status}
    assert batch.loglik["good"] == pytest.approx(fit.loglik, abs=1e-6)
    assert_allclose(batch["good"].se, fit.se, rtol=1e-2)
    assert batch["good"].se.equals(batch.se.loc["good"])
    assert batch["good"].message == batch.message["good"]


@pytest.mark.slow
@long_cases()
def test_a_window_is_fitted_as_it_would_be_alone(name):
    (y, named), fit = CASES[name].sample(seed=0), fitted(name)
    if not fit.data.index.is_unique:
        with pytest.raises(ms.DataError, match="fit_many"):
            ms.rolling(fit.model, y, window=len(y) - 1, **named)
        return
    batch = ms.rolling(fit.model, y, window=len(y) - 1, **named)
    y, named = after_first_row(y, named)
    cold = fit.model.fit(y, method="newton", **named)
    assert batch.index.equals(fit.data.index[-2:])
    assert batch.loglik.iloc[-1] == pytest.approx(cold.loglik, abs=1e-5)
    assert_allclose(batch.se.iloc[-1][cold.se.index], cold.se, rtol=1e-2)


@cases(has_future)
def test_a_backtest_forecasts_as_a_fit_to_the_day_before_does(name):
    (y, named), model = CASES[name].sample(seed=0), CASES[name].model
    weights = None if y.ndim == 1 or model.measure else np.ones(y.shape[1])
    fit = model.fit(y[:-1], method="newton", **{name: value[:-1] for name, value in named.items()})
    risk = fit.risk(weights=weights, **{name: value[-1:] for name, value in named.items() if name != "factors"})
    given_today = {"conditional": True} if "X" in named else {}
    forecast = ms.backtest(model, y, len(y) - 1, weights=weights, **named, **given_today).forecasts.iloc[0]
    assert_allclose([forecast["var"], forecast["es"]], risk, rtol=1e-6)
    if "factors" not in named:  # the likelihood is given the day's factors, and a forecast is not
        gain = model.loglik(fit.params, y, **named) - fit.loglik
        gain = fit.update(y).loglik_returns - fit.loglik_returns if model.measure else gain
        assert forecast["log_score"] == pytest.approx(gain, abs=0.05)


@cases(has_future)
def test_terms_look_ahead_only_through_a_sample_statistic_that_the_engine_knows_of(name):
    fit = fitted(name)
    graph = fit.likelihood.graph
    if fit.likelihood.has_scores and (graph.process is None or not graph.uses_sample_statistics):
        shorter = fit.likelihood.on(fit.data.rows(slice(-1)))
        assert_allclose(shorter.terms(fit.solution.x), fit.likelihood.terms(fit.solution.x)[:-1], rtol=1e-9, atol=1e-9)


@pytest.mark.slow(compile="always")
@pytest.mark.parametrize("model", [LocalLevel(), MarkovSwitching(), Vasicek(1 / 12)], ids=lambda model: model.title)
def test_windows_and_days_may_fall_in_a_gap(model):
    y = datasets.french_factors()["RF" if isinstance(model, Vasicek) else "Mkt-RF"].iloc[500:806] / 100
    y = y.reset_index(drop=True).mask(lambda y: y.index.isin([2, 3, 301, 302]))
    result = ms.backtest(model, y, 300)
    cold = [model.fit(y[i : i + 300], method="newton").loglik for i in range(6)]
    assert_allclose(result.fits.loglik, cold, rtol=0, atol=1e-5)
    assert result.forecasts["log_score"].isna().tolist() == [False, True, True, False, False, False]
    assert "in 4 forecasts" in str(result)


@pytest.fixture
def quotes():
    """Two days of two smiles, whose level is 0.2 and then 0.3."""
    grid = pd.MultiIndex.from_product([[0.5, 1.0], np.linspace(80, 120, 9)], names=["maturity", "strike"])
    grid = grid.to_frame(index=False).assign(forward=100.0)
    days = {}
    for day, level in ("2024-01-02", 0.2), ("2024-01-03", 0.3):
        truth = {"v0": level**2, "kappa": 1.5, "theta": level**2, "sigma": 0.4, "rho": -0.6, "noise": 1e-4}
        days[pd.Timestamp(day)] = Heston().simulate(truth, grid=grid, seed=0)
    return pd.concat(days, names=["date"]).droplevel(1)


@pytest.mark.slow
@pytest.mark.parametrize("dates", ["index", "Date", "DATE"])
def test_quotes_are_grouped_by_date_and_by_smile(quotes, dates):
    frame = quotes if dates == "index" else quotes.rename_axis(dates).reset_index().rename(columns=str.upper)
    days = ms.fit_many(Heston(), frame, by="date", fixed={"kappa": 1.5}, starts=2)
    assert days.index.equals(quotes.index.unique())
    assert_allclose(days.params["v0"], [0.04, 0.09], rtol=0.03)
    smiles = ms.fit_many(SABR(beta=1.0), frame, by=["date", "maturity"])
    alone = SABR(beta=1.0).fit(quotes.loc["2024-01-03"].query("maturity == 0.5"))
    assert_allclose(smiles["2024-01-03", 0.5].params, alone.params, rtol=1e-5)
    assert days.plot()._repr_png_()
    assert smiles.plot()._repr_png_()
