"""`fit_many`, `rolling` and the `Batch` that they give."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import mlesuite as ms
from mlesuite.models import GARCH, Normal, Regression
from tests import datasets

DAYS = pd.bdate_range("2020-01-01", periods=120)


@pytest.fixture
def frame():
    return pd.DataFrame(np.random.default_rng(0).normal([0, 1, 2], [1, 2, 3], (120, 3)), DAYS, ["c", "a", "b"])


def moments(grouped):
    return pd.concat({"mu": grouped.mean(), "sigma": grouped.std(ddof=0)}, axis=1)


def test_each_column_gets_its_own_estimates(frame):
    batch = ms.fit_many(Normal(), frame)
    assert_frame_equal(batch.params, moments(frame))
    assert_allclose(batch.se["mu"], frame.std(ddof=0) / np.sqrt(120), rtol=1e-6)
    assert_allclose(batch.derived["variance"], frame.var(ddof=0))
    assert list(batch) == ["c", "a", "b"]
    assert batch["a"].loglik == batch.loglik["a"] == pytest.approx(Normal().fit(frame["a"]).loglik)
    assert ms.fit_many(Normal(), frame.to_numpy()).params.to_numpy().tolist() == batch.params.to_numpy().tolist()
    assert_frame_equal(ms.fit_many(Normal(), frame.rename_axis("Date").reset_index()).params, batch.params)


def test_one_bad_series_leaves_the_others_and_warns_once(frame):
    frame = frame.assign(flat=1.0, empty=np.nan, words="x", late=frame["a"].where(frame.index > "2020-03"))
    with pytest.warns(ms.FitWarning, match="7 fits, 4 ok, 3 error.*'flat' is constant") as caught:
        batch = ms.fit_many(Normal(), frame)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert batch.status.tolist() == ["ok"] * 3 + ["error"] * 3 + ["ok"]
    assert batch.params.loc["words"].isna().all()
    assert "not a number" in batch.message["words"]
    assert batch["late"].nobs == frame["late"].count()
    with pytest.raises(ms.DataError, match="no fit for empty"):
        batch["empty"]
    assert batch.plot()._repr_png_()


def test_options_and_regressors_reach_every_fit(frame):
    batch = ms.fit_many(Regression(), frame[["a", "b"]], X=frame["c"].iloc[::-1], fixed={"intercept": 0})
    assert_allclose(batch.params["beta[c]"], frame["c"] @ frame[["a", "b"]] / (frame["c"] @ frame["c"]), rtol=1e-5)
    assert batch.se["intercept"].isna().all()
    assert ms.rolling(Normal(), frame["a"], window=100, hold_back=10)[DAYS[-1]].nobs == 90
    assert len(ms.rolling(Normal(), frame["a"], window=118, starts=3)[DAYS[-1]].starts) == 3


@pytest.mark.parametrize("index", [[], ["Date"], ["Ticker"], ["Ticker", "Date"]])
def test_groups_by_a_column_or_an_index_level_in_any_letter_case(frame, index):
    long = (
        frame.rename_axis("Date")
        .melt(var_name="Ticker", ignore_index=False)
        .reset_index()
        .sample(frac=1, random_state=0)
    )
    given = long.set_index(index) if index else long
    before = given.copy()
    batch = ms.fit_many(Normal(), given, by="ticker")
    assert_frame_equal(batch.params, moments(long.groupby("Ticker")["value"]))
    assert batch["b"].data.index.equals(DAYS)
    assert_frame_equal(given, before)


def test_groups_by_several_keys_or_by_a_label_for_each_row(frame):
    long = frame.melt(ignore_index=False).assign(month=lambda rows: rows.index.month)
    batch = ms.fit_many(Normal(), long, by=["variable", "month"])
    assert_frame_equal(batch.params, moments(long.groupby(["variable", "month"])["value"]))
    assert batch["a", 2].nobs == 20
    assert_allclose(ms.fit_many(Normal(), frame["a"], by=DAYS.month).params, batch.params.loc["a"])


@pytest.mark.parametrize(("step", "expanding"), [(1, False), (7, False), (1, True), (50, True)])
def test_windows_are_those_of_pandas(frame, step, expanding):
    y = frame["a"]
    batch = ms.rolling(Normal(), y.iloc[::-1], window=15, step=step, expanding=expanding)
    expected = moments(y.expanding(15) if expanding else y.rolling(15)).iloc[14::step]
    assert_frame_equal(batch.params, expected, check_freq=False, atol=1e-3)
    assert batch["2020-01-21"].data.index.equals(DAYS[:15])


def test_a_rolling_regression_keeps_its_exact_errors(frame):
    batch = ms.rolling(Regression(), frame["a"], frame[["b", "c"]], window=60)
    cold = Regression().fit(frame["a"][-60:], frame[["b", "c"]])
    assert_frame_equal(batch[DAYS[-1]].summary(), cold.summary())
    assert_series_equal(batch.se.iloc[-1], batch[DAYS[-1]].se, check_names=False, check_exact=True)


@pytest.mark.exhaustive
@pytest.mark.slow(compile="always")
@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
@pytest.mark.parametrize(("dist", "window", "rows"), [("normal", 1000, 1999), ("t", 1000, 1400), ("normal", 250, 400)])
def test_warm_refits_match_cold_fits(dist, window, rows):
    model, y = GARCH(dist=dist), datasets.index_returns()[-rows:]
    warm, cold = (ms.rolling(model, y, window=window, warm=warm) for warm in (None, False))
    assert (warm.loglik > cold.loglik - 1e-5).all()
    same = warm.loglik < cold.loglik + 1e-5
    assert same.mean() > 0.98
    assert (abs(warm.params - cold.params) / cold.se)[same].max().max() < 2e-3
    assert cold.loglik.iloc[-1] == pytest.approx(model.fit(y[-window:]).loglik, abs=1e-6)


@pytest.mark.slow
def test_an_executor_and_later_rows_change_no_result():
    y = datasets.index_returns()[-1250:]
    local = ms.rolling(GARCH(), y, window=1000)
    with ThreadPoolExecutor(3) as pool:
        assert ms.rolling(GARCH(), y, window=1000, executor=pool).se.equals(local.se)
    assert ms.rolling(GARCH(), y[:-30], window=1000).params.equals(local.params[:-30])


def test_windows_recover_after_a_stale_stretch(frame):
    y = frame["a"].mask((DAYS >= "2020-02-03") & (DAYS < "2020-03-02"), 0.0)
    with pytest.warns(ms.FitWarning, match="6 error"):
        batch = ms.rolling(Normal(), y, window=15)
    assert_allclose(batch.params["mu"][-40:], y.rolling(15).mean()[-40:], atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("model", [Normal(), Regression()])
def test_memory_does_not_grow_with_windows_times_rows(model):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(1 + model.takes("X"), 20_300))
    ms.rolling(model, *data, window=20_299)
    tracemalloc.start()
    batch = ms.rolling(model, *data, window=20_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    copies = len(batch) * 20_000 * 8
    assert peak < copies / 10
    assert len(pickle.dumps(batch)) < copies / 40
    assert pickle.loads(pickle.dumps(batch))[20_100].params.equals(batch[20_100].params)


def test_shows_itself(frame):
    batch = ms.rolling(Normal(), frame["a"], window=30)
    assert str(batch).startswith("Normal(): 91 fits, 91 ok")
    assert "2020-06-16" in batch._repr_html_()
    assert [ax.get_title("left") for ax in batch.plot(["mu", "variance"]).axes] == ["mu", "variance"]
    assert_allclose(batch.plot().axes[0].lines[0].get_ydata(), batch.params["mu"])
    assert "2020-06-16" in batch
    for key in "2020-06", "2019-01-01", 3:
        with pytest.raises(KeyError, match="run from 2020-02-11 to 2020-06-16"):
            batch[key]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda f: ms.rolling(Normal(), f["a"], window=121), ms.DataError, "has only 120"),
        (lambda f: ms.rolling(Normal(), f["a"], window=1), ms.DataError, "Too few rows"),
        (lambda f: ms.rolling(Normal(), f["a"], window=50.0), ValueError, "`window`"),
        (lambda f: ms.rolling(Normal(), f["a"], window=50, step=0), ValueError, "`step`"),
        (lambda f: ms.rolling(Normal(), f["a"], window=50, windwo=3), TypeError, "windwo"),
        (lambda f: ms.rolling(GARCH(), 100 + f["a"].cumsum(), window=50), ms.DataError, "looks like prices"),
        (lambda f: ms.fit_many(Normal, f), TypeError, "must be a model"),
        (lambda f: ms.fit_many(Normal(), f, method="bfgs"), ValueError, "`method`"),
        (lambda f: ms.fit_many(Normal(), f, fixed={"nu": 3}), ms.DataError, "no parameter 'nu'"),
        (lambda f: ms.fit_many(Normal(), f[[]]), ms.DataError, "empty"),
        (lambda f: ms.fit_many(Normal(), f[["a", "a"]]), ms.DataError, "Two columns"),
        (lambda f: ms.fit_many(Normal(), f, by="firm"), ms.DataError, "not among the columns: c, a, b"),
        (lambda f: ms.fit_many(Normal(), f.assign(k=f["a"].shift()), by="k"), ms.DataError, "no value at 2020-01-01"),
    ],
)
def test_bad_arguments_are_refused(frame, call, error, words):
    with pytest.raises(error, match=words):
        call(frame)


def test_completion_offers_only_what_users_call():
    batch = ms.fit_many(ms.models.Normal(), np.random.default_rng(0).normal(size=(50, 2)))
    tables = {"params", "se", "derived", "loglik", "status", "message"}
    others = {"model", "index", "plot", "tally", "data_errors", "report", "get", "keys", "items", "values"}
    daily = {"update", "refused", "forecast", "risk", "save"}
    assert {name for name in dir(batch) if not name.startswith("_")} == tables | others | daily
