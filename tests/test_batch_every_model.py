"""Batches and backtests of every model in the shared table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mlesuite as ms
from tests.test_every_model import CASES, cases, fitted

pytestmark = pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")


def after_first_row(y, named):
    return y[1:], {name: value[1:] for name, value in named.items()}


@cases()
def test_a_group_is_fitted_as_it_would_be_alone(name):
    (y, named), fit = CASES[name].sample(seed=0), fitted(name)
    groups = pd.concat({"good": y, "bad": y * np.nan if y.ndim == 1 else y[[]]}, names=["desk"])
    batch = ms.fit_many(fit.model, groups, by="desk", **named)
    assert batch.status.to_dict() == {"bad": "error", "good": fit.status}
    assert batch.loglik["good"] == pytest.approx(fit.loglik, abs=1e-6)
    assert_allclose(batch["good"].se, fit.se, rtol=1e-2)
    assert batch["good"].se.equals(batch.se.loc["good"])
    assert batch["good"].message == batch.message["good"]


@cases()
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


@cases(lambda case: case.model.has("outlook"))
def test_a_backtest_forecasts_as_a_fit_to_the_day_before_does(name):
    (y, named), model = CASES[name].sample(seed=0), CASES[name].model
    weights = None if y.ndim == 1 else np.ones(y.shape[1])
    fit = model.fit(y[:-1], method="newton", **{name: value[:-1] for name, value in named.items()})
    try:
        risk = fit.risk(weights=weights)
    except ValueError:
        with pytest.raises(ValueError):
            ms.backtest(model, y, len(y) - 1, weights=weights, **named)
        return
    forecast = ms.backtest(model, y, len(y) - 1, weights=weights, **named).forecasts.iloc[0]
    assert_allclose([forecast["var"], forecast["es"]], risk, rtol=1e-6)
    gain = model.loglik(fit.params, y, **named) - fit.loglik
    assert forecast["log_score"] == pytest.approx(gain, abs=0.05)


@cases(lambda case: case.model.has("outlook"))
def test_only_a_model_that_scores_its_own_forecasts_may_look_ahead_in_its_terms(name):
    fit = fitted(name)
    if not fit.model.has("log_score"):
        shorter = fit.likelihood.on(fit.data.rows(slice(-1)))
        assert_allclose(shorter.terms(fit.solution.x), fit.likelihood.terms(fit.solution.x)[:-1], rtol=1e-9, atol=1e-9)
