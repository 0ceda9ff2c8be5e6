"""Arguments that a call does not take, and regressors that a backtest could not have known."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytest

import mlesuite as ms
from mlesuite.models import GARCH, Heston, Normal
from tests import datasets

SP, NQ = datasets.index_returns()[-1100:], datasets.index_returns("nasdaq")[-1100:]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Normal().fit(NQ, SP), r"Normal\(\) was given 2 sets of data. Its data are `y`"),
        (lambda: GARCH().fit(NQ, x=SP), "`x` is neither.*`returns`, `X`, `variance_x`"),
        (lambda: GARCH().fit(NQ, dist="t"), r"GARCH\(dist=...\)"),
        (lambda: Heston().fit(), "missing a required argument: 'frame'"),
        (lambda: Normal().simulate({"mu": 0, "sigma": 1}, 5, burn=3), "`burn` is neither"),
        (lambda: ms.backtest(GARCH(), SP, 1000, step=10), "`step` is neither"),
        (lambda: ms.backtest(GARCH(), SP, 1000, conditional=True), "`conditional` applies"),
        (lambda: ms.rolling(Normal(), SP, NQ, window=1000), "2 sets of data"),
        (lambda: ms.fit_many(Normal(), {"a": SP}, window=1000), "^`window` is neither"),
    ],
    ids=range(9),
)
def test_the_message_is_in_the_users_terms(call, message):
    with pytest.raises(ms.DataError, match=message) as refusal:
        call()
    assert isinstance(refusal.value, TypeError)


def test_minibatches_are_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), observed=pm.Minibatch(np.arange(99.0), batch_size=9), total_size=99)
    with pytest.raises(ms.DataError, match=r"Minibatch.*full arrays"):
        ms.fit(model)


@pytest.mark.parametrize("given", [{"X": SP}, {"X": SP.cumsum()}, {"variance_x": SP**2}], ids=range(3))
def test_a_regressor_of_the_same_day_is_refused_and_a_lagged_one_is_not(given):
    with pytest.raises(ms.DataError, match=r"same day.*shift"):
        ms.backtest(GARCH(), NQ, 1000, **given)
    lagged = {name: x.shift() for name, x in given.items()}
    assert ms.backtest(GARCH(), NQ, 1000, refit=50, **lagged).forecasts["var"].mean() > 2


def test_a_conditional_backtest_says_so():
    result = ms.backtest(GARCH(), NQ, 1000, refit=50, X=SP, conditional=True)
    assert "conditional on each day's own regressors" in str(result)
    assert result.forecasts["var"].mean() < 1.5


def test_a_model_may_be_annotated_with_names_that_only_a_type_checker_imports():
    @dataclass(frozen=True)
    class Annotated(Normal):
        def prepare(self, y: OnlyForTypeCheckers):  # noqa: F821
            return ms.gather({"y": y})

    assert Annotated().fit([1.0, 2.0, 6.0]).forecast(1)["mean"].item() == pytest.approx(3)
    assert "sigma" in str(Annotated())
