"""A batch from day to day: `update`, `forecast`, `risk`, `save` and `ms.load`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pandas.testing import assert_frame_equal, assert_index_equal, assert_series_equal

import mlesuite as ms
from mlesuite.models import GARCH, SABR, FactorAnalysis, Heston, Normal, Regression, StudentT, Vasicek
from tests.test_every_model import CASES
from tests.test_saving import Mine, doubling_its_data

OLD = 480


@cache
def _returns():
    truth = {"mu": 0.05, "omega": 0.05, "alpha[1]": 0.15, "beta[1]": 0.8}
    frame = pd.DataFrame({name: GARCH().simulate(truth, 500, seed=i) for i, name in enumerate(["A", "a/b", "NA"])})
    frame = frame.set_axis(pd.bdate_range("2020-01-01", periods=500, name="date"))
    frame.iloc[[100, OLD, 490], 1] = frame.iloc[:50, 2] = np.nan
    return frame


@pytest.fixture
def returns():
    """Three series, of which one has holidays and one lists late."""
    return _returns().copy()


@cache
def yesterday():
    return ms.fit_many(GARCH(), _returns()[:OLD])


def as_long(frame):
    return frame.melt(var_name="ticker", value_name="r", ignore_index=False).dropna().reset_index()


def assert_same(copy, batch):
    assert (type(copy), copy.model, str(copy)) == (ms.Batch, batch.model, str(replace(batch, refused={})))
    assert_index_equal(copy.index, batch.index)
    for table in "params", "se":
        assert_frame_equal(getattr(copy, table), getattr(batch, table), check_exact=True)
    for column in "loglik", "status", "message":
        assert_series_equal(getattr(copy, column), getattr(batch, column), check_exact=True)
    for key in batch.index[batch.status != "error"][[0, -1]]:
        assert_frame_equal(copy[key].summary(), batch[key].summary(), check_exact=True)
        assert_frame_equal(
            pd.DataFrame(copy[key].data.to_pandas()), pd.DataFrame(batch[key].data.to_pandas()), check_freq=False
        )
        assert str(copy[key]) == str(batch[key])


@pytest.fixture
def reopened(tmp_path):
    def reopened(batch):
        batch.save(tmp_path / "batch.nc")
        assert_same(copy := ms.load(tmp_path / "batch.nc"), batch)
        return copy

    return reopened


def test_an_update_is_each_recursion_on_its_whole_history(returns, reopened):
    batch = yesterday().update(returns[OLD:485]).update(returns.iloc[485]).update(returns[470:])
    assert batch.params.equals(yesterday().params)
    for name, fit in reopened(batch).items():
        whole = yesterday()[name].apply(returns[name].dropna())
        assert_frame_equal(fit.states, whole.states, check_freq=False, check_exact=True)
        assert batch.loglik[name] == whole.loglik
    assert all(new is old for new, old in zip(batch.update(returns[OLD:]).rows, batch.rows, strict=True))


def test_a_refit_is_a_fit_of_the_whole_history_on_any_executor(returns):
    expected = ms.fit_many(GARCH(), returns).params
    assert_frame_equal(yesterday().update(returns[OLD:]).update(returns[OLD:], refit=True).params, expected)
    with ThreadPoolExecutor(2) as pool:
        assert_frame_equal(yesterday().update(returns[OLD:], refit=True, executor=pool).params, expected)


@pytest.mark.parametrize(
    ("fault", "words"), [("revised", "is not what the fit has"), ("skipped", "seem to be missing")]
)
def test_a_series_that_is_refused_is_named_and_keeps_its_fit(returns, fault, words):
    new = returns[OLD - 1 :].copy()
    new.iloc[: 1 if fault == "revised" else 10, 0] = 0.5 if fault == "revised" else np.nan
    with pytest.warns(ms.FitWarning, match=f"A was not updated: .*{words}"):
        batch = yesterday().update(new)
    assert (list(batch.refused), batch.status["A"]) == (["A"], "ok")
    assert batch.forecast(1)["as_of"].tolist() == list(returns.index[[OLD - 1, -1, -1]])
    assert not batch.update(returns[OLD:]).refused
    with pytest.raises(ms.DataError, match=f"No series.*At A: .*{words}"):
        yesterday().update(new[["A"]])


@pytest.mark.slow
def test_a_model_whose_steps_come_from_its_dates_is_carried_on(reopened):
    model, days = Vasicek(1 / 252), _returns().index.delete(range(10, 200, 3))
    truth = {"kappa": 8, "theta": 0.04, "sigma": 0.01}
    rates = pd.DataFrame({name: model.simulate(truth, len(days), seed=i) for i, name in enumerate("ab")}).set_axis(days)
    fit = reopened(ms.fit_many(model, rates[:-9]).update(rates[-9:]))["b"]
    expected = model.fit(rates["b"][:-9], method="newton").update(rates["b"][-9:])
    assert_frame_equal(fit.forecast(3), expected.forecast(3))
    assert fit.loglik == pytest.approx(expected.loglik, abs=1e-6)


def test_a_failed_refit_leaves_the_earlier_estimates():
    y = pd.DataFrame(np.random.default_rng(0).standard_t(3, (60, 2)), columns=["halted", "sound"])
    later = pd.DataFrame({"halted": 0.0, "sound": np.random.default_rng(1).standard_t(3, 300)}, range(60, 360))
    old = ms.fit_many(StudentT(), y, fixed={"nu": 2})
    with pytest.warns(ms.FitWarning):
        batch = old.update(later, refit=True)
    assert "`unbounded`, so the earlier estimates stay" in batch.refused["halted"]
    assert (batch.params == old.params).all(axis=1).tolist() == [True, False]
    assert batch["halted"].nobs == 360


def test_groups_take_a_days_rows_and_a_new_series_is_fitted_once_it_can_be(returns, reopened):
    returns["NEW"] = returns["A"].where(np.arange(500) >= OLD)
    batch = ms.fit_many(Normal(), as_long(returns[:OLD]), by="ticker")
    with pytest.warns(ms.FitWarning, match="`error` is at NEW"):
        batch = batch.update(as_long(returns[OLD : OLD + 1]))
    batch = reopened(batch).update(as_long(returns[OLD + 1 :]))
    assert {name: fit.nobs for name, fit in batch.items()} == returns.count().to_dict()
    assert batch.params.loc["NEW", "mu"] == pytest.approx(returns["NEW"].mean())
    with pytest.raises(ms.DataError, match=r"No series.*At typo"):
        batch.update(pd.DataFrame({"ticker": ["typo"], "r": [1.0], "date": [pd.Timestamp("2022")]}))


def test_groups_by_labels_need_labels_again(returns):
    batch = ms.fit_many(Normal(), returns[["A"]][:OLD], by=returns.index.year[:OLD])
    with pytest.raises(ms.DataError, match="needs `by=`"):
        batch.update(returns[["A"]][OLD:])
    assert batch.update(returns[["A"]][OLD:], by=returns.index.year[OLD:])[2021].nobs == sum(returns.index.year == 2021)


@pytest.mark.slow
def test_a_new_days_quotes_are_calibrated_and_a_known_days_are_ignored(reopened):
    case = next(case for case in CASES.values() if isinstance(case.model, SABR))
    quotes = pd.concat(case.sample(seed=i)[0].assign(day=i) for i in range(3))
    batch = reopened(ms.fit_many(case.model, quotes[quotes["day"] < 2], by="day")).update(quotes[quotes["day"] > 0])
    assert_frame_equal(batch.params, ms.fit_many(case.model, quotes, by="day").params)


def test_regressors_and_options_survive_an_update_and_a_file(returns, reopened):
    y, X = returns[["a/b", "NA"]], returns[["A"]]
    options = {"fixed": pd.Series({"intercept": 0.0}), "hold_back": np.int64(20)}
    batch = reopened(ms.fit_many(Regression(), y[:OLD], X=X[:OLD], **options).update(y[OLD:], X=X[OLD:]))
    whole = ms.fit_many(Regression(), y, X=X, **options)
    assert batch["NA"].nobs == whole["NA"].nobs == 430
    assert_frame_equal(batch.update(y[OLD:], X=X[OLD:], refit=True).params, whole.params)


@pytest.mark.parametrize("expanding", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_windows_gain_those_that_later_rows_complete(returns, reopened, expanding):
    y, options = returns["A"], {"window": 460, "step": 7, "expanding": expanding}
    batch = ms.rolling(GARCH(), y[:OLD], **options).update(y[OLD:482]).update(y[482:483])
    batch = reopened(batch).update(y[483:])
    assert_frame_equal(batch.params, ms.rolling(GARCH(), y, **options).params, rtol=1e-4, check_freq=False)
    assert batch.update(y) is batch
    with pytest.raises(ms.DataError, match="times larger"):
        ms.rolling(GARCH(), y[:470], **options).update(100 * y[470:])


def test_forecasts_and_risk_are_each_fits_and_a_failure_is_named(returns):
    with pytest.warns(ms.FitWarning):
        batch = ms.fit_many(GARCH(), returns[:OLD].assign(flat=0.0)[["A", "flat", "NA"]])
    with pytest.warns(ms.FitWarning, match=r"1 of 3 fits gave no .* At flat"):
        forecast, one, several = batch.forecast(3), batch.risk(0.975), batch.risk([0.99, 0.975], 1)
    assert_frame_equal(forecast.loc["NA", ["mean", "variance"]], batch["NA"].forecast(3), check_index_type=False)
    assert one.loc["A", ["var", "es"]].tolist() == batch["A"].risk(0.975).tolist()
    assert one.loc["NA", "var"] == several.loc[("NA", 0.975, 1), "var"] < several.loc[("NA", 0.99, 1), "var"]
    assert one.loc["A", "as_of"] == returns.index[OLD - 1]
    assert one.loc["flat"].isna().all()
    assert list(one.attrs["failed"]) == ["flat"]
    with pytest.raises(ms.DataError, match=r"No fit of the batch.*`level`"):
        yesterday().risk(99)


def test_refused_series_and_keys_of_several_levels_survive(returns, reopened):
    frame = pd.concat({"x": returns.assign(none=np.nan, flat=1.0)}, axis=1, names=["book", None])
    with pytest.warns(ms.FitWarning):
        reopened(ms.fit_many(Normal(), frame.tz_localize("Asia/Tokyo")))


@pytest.mark.slow
def test_the_data_are_saved_once(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 20)), pd.bdate_range("2000", periods=5000))
    frame = frame.mask(frame > 2.7)
    for batch in (
        ms.fit_many(Normal(), frame),
        ms.rolling(Regression(), frame[0], frame.loc[:, 1:].fillna(0), window=4900, step=20),
    ):
        batch.save(tmp_path / "batch.nc")
        assert (tmp_path / "batch.nc").stat().st_size < 1.4 * frame.to_numpy().nbytes


def test_damage_a_changed_class_and_priors_are_refused(returns, tmp_path, monkeypatch):
    path, y = tmp_path / "batch.nc", returns["A"].to_numpy()
    ms.fit_many(Mine(), returns).save(path)
    monkeypatch.setattr(Mine, "inputs", doubling_its_data)
    with pytest.raises(ms.DataError, match="has changed since it was saved"):
        ms.load(path)
    path.write_bytes(path.read_bytes().replace(y[:2].tobytes(), y[2:4].tobytes()))
    with pytest.raises(ms.DataError, match="damaged"):
        ms.load(path)
    with pytest.raises(ValueError, match="cannot hold priors"):
        replace(yesterday(), recipe=replace(yesterday().recipe, priors={"mu": pm.Normal.dist()})).save(path)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [FactorAnalysis, Heston])
@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
def test_closed_forms_and_refined_data_survive(kind, reopened):
    case = next(case for case in CASES.values() if type(case.model) is kind)
    (y, named), model = case.sample(seed=0), case.model
    y = pd.DataFrame(y)
    batch = ms.fit_many(model, y, by=np.zeros(len(y), int), starts=1, **named)
    batch = replace(batch, index=pd.Index(list("abc")), samples=batch.samples * 3, rows=batch.rows * 3)
    reopened(batch)
