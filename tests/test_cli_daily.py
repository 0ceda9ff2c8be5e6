"""The daily job on the command line: `fit --save`, `update`, `risk` and `forecast`."""

import json
import pickle
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from filelock import FileLock
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import mlesuite as ms
from mlesuite.base.writing import FileKind
from mlesuite.cli import book, main, targets, weights
from mlesuite.cli.description import InnerModel, Setting
from mlesuite.cli.values import setting_value
from mlesuite.models import GARCH, GJR, MarkovSwitching, Normal, Vasicek
from tests.disk import full_after
from tests.test_cli import record

OLD, DAYS = 290, pd.bdate_range("2023-01-02", periods=300, name="Date")


@cache
def _prices():
    truth = {"mu": 0, "omega": 0.1, "alpha[1]": 0.2, "beta[1]": 0.7}
    returns = pd.DataFrame({name: GARCH().simulate(truth, 300, seed=i) for i, name in enumerate(["A", "NA", "7203"])})
    prices = (100 * np.exp(returns.cumsum() / 100)).round(4).set_axis(DAYS)
    prices.iloc[[40, OLD - 1, OLD + 3], 1] = prices.iloc[:30, 2] = prices.iloc[OLD, 2] = np.nan
    return prices


@pytest.fixture
def prices():
    """Three stocks, of which two have holidays on the days of the updates, and one lists late."""
    return _prices().copy()


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and gives its status and its two outputs."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *more])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(autouse=True)
def quick_files(request, monkeypatch):
    """HDF5 would take most of the time, so only the slow tests write real netCDF."""
    if not request.node.get_closest_marker("slow"):
        for kind in ms.Fit, ms.Batch:
            monkeypatch.setattr(kind, "save", lambda self, path, *_, **__: Path(path).write_bytes(pickle.dumps(self)))
        monkeypatch.setattr(ms, "load", lambda path: pickle.loads(Path(path).read_bytes()))
        monkeypatch.setattr("mlesuite.saving.write.SAVED_FIT", FileKind("a pickle", bool))


def ok(result):
    assert result[0] == 0, result
    return result[1]


def state(path="f.nc"):
    return Path(path).read_bytes(), Path(path).stat().st_mtime_ns


def files(prices, pattern="{}.csv"):
    """A file for each column, without its holidays."""
    for name, column in prices.items():
        column.dropna().to_frame("Close").assign(Volume=5).to_csv(pattern.format(name))
    return " ".join(pattern.format(name) for name in prices)


def long_file(prices, name="long.csv"):
    prices.melt(var_name="Ticker", value_name="Close", ignore_index=False).dropna().to_csv(name)
    return name


def assert_returns(data, prices, scale=1):
    expected = scale * np.log(prices.dropna()).diff()[1:]
    assert data.index.equals(expected.index)
    assert_allclose(data.y, expected, rtol=0, atol=1e-12)


@pytest.fixture
def one(run, prices):
    """`f.nc` is a fit to the earlier prices of `A`. Gives a function that updates it with some prices."""
    prices["A"][:OLD].to_csv("a.csv")
    ok(run("fit garch a.csv --prices --percent --method newton --save f.nc"))

    def update(rows, options=""):
        rows.to_csv("new.csv")
        return run(f"update f.nc new.csv {options}")

    return update


@pytest.mark.slow
def test_new_days_and_overlaps_give_the_returns_of_the_whole_history_and_a_rerun_changes_nothing(run, one, prices):
    first, close = ms.load("f.nc"), prices["A"]
    for rows in close[OLD : OLD + 1], close[OLD:295], close[294:297], close[200:]:
        assert record(one(rows, "--json"))["changed"]
        saved = state()
        assert "unchanged" in ok(one(rows))
        assert state() == saved
    ok(one(close[100:200]))
    assert state() == saved
    assert_returns((fit := ms.load("f.nc")).data, close, 100)

    found = record(run("risk f.nc --level 0.99,0.975 --json"))
    expected = first.apply(100 * ms.log_returns(close)).risk(0.975)
    assert (found["as_of"], [(row["level"], row["horizon"]) for row in found["risk"]]) == (
        "2024-02-23",
        [(0.99, 1), (0.975, 1)],
    )
    assert [found["risk"][1]["var"], found["risk"][1]["es"]] == pytest.approx(expected.tolist(), rel=1e-10)
    assert record(run("risk f.nc --method historical --json"))["risk"][0]["var"] == fit.risk(method="historical")["var"]
    assert record(run("forecast f.nc --horizon 3 --json"))["forecast"] == fit.forecast(3).reset_index().to_dict(
        "records"
    )
    assert "risk as of 2024-02-23" in ok(run("risk f.nc"))

    ok(one(close[-1:], "--refit"))
    assert ms.load("f.nc").loglik == pytest.approx(GARCH().fit(100 * ms.log_returns(close)).loglik, abs=1e-6)
    saved = state()
    ok(one(close[-1:], "--refit"))
    assert state() == saved


def test_prices_that_a_split_has_rescaled_carry_on(one, prices):
    adjusted = (prices["A"] / 3).astype("float32").astype(float)
    ok(one(adjusted[280:295]))
    ok(one(adjusted[295:]))
    assert_allclose(ms.load("f.nc").data.y, 100 * np.diff(np.log(prices["A"])), rtol=0, atol=1e-4)


def test_bad_files_are_refused_and_cost_nothing(run, one, prices):
    saved, close = state(), prices["A"]
    faults = {
        "seem to be missing": close[OLD + 5 :],
        "is not what the fit has": close.mask(close.index == DAYS[OLD - 1], 90)[OLD - 1 :],
        "revised data, fit again": close.mask(close.index == DAYS[100], 90),
        "lack 2024-02-09": close.drop(DAYS[OLD - 1])[280:],
        "must be positive": close[OLD : OLD + 1] * 0,
        "no column 'A'": prices["7203"][OLD + 1 :],
        "2024-02-12": pd.concat([close[OLD:], close[OLD:]]),
        "no rows of numbers": close[:0],
        "same kind of dates": close[OLD:].reset_index(drop=True),
    }
    for words, rows in faults.items():
        status, out, err = one(rows)
        assert (status, out, words in err) == (2, "", True), err
    assert "--from-percent" in one(close[OLD:], "--from-percent A")[2]
    assert "unchanged" in ok(one(close[OLD : OLD + 1] * np.nan))
    assert state() == saved


def test_a_fit_that_python_has_updated_or_saved_needs_the_last_price(run, one, prices):
    close = prices["A"]
    ms.load("f.nc").update(100 * ms.log_returns(close)[:292], refit=True).save("f.nc")
    assert "lack 2024-02-14" in one(close[293:])[2]
    ok(one(close[292:]))
    assert_returns(ms.load("f.nc").data, close, 100)

    Normal().fit(ms.log_returns(close[:OLD]).rename(None)).save("f.nc")
    ok(one(close[OLD - 1 : 295], "--prices"))
    ok(one(close[295:]))
    assert_returns(ms.load("f.nc").data, close)


def test_one_row_is_read_by_the_conventions_that_the_history_showed(run, prices):
    close = (10 * prices["A"][:283]).round()
    rows = [f"{day:%d/%m/%Y};{price:,.0f}".replace(",", ".") for day, price in close.items()]
    assert rows[-1].startswith("31/01/2024")
    Path("a.csv").write_text("\n".join(["Datum;Kurs", rows[0] + ",00", *rows[1:]]))
    Path("new.csv").write_text("Datum;Kurs\n01/02/2024;1.234\n")
    ok(run("fit normal a.csv --prices --save f.nc"))
    ok(run("update f.nc new.csv"))
    assert_returns(ms.load("f.nc").data, pd.concat([close, pd.Series([1234], [DAYS[283]])]))


@pytest.mark.slow
def test_regressors_come_as_they_did_and_several_days_files_go_in_order(run, prices):
    returns = ms.log_returns(prices.dropna())
    pair = prices[["A", "NA"]].dropna()
    pair[:-6].to_csv("a.csv"), pair[-3:].to_csv("x.csv"), pair[-6:-3].to_csv("y.csv")
    ok(run("fit regression a.csv --x A --prices --save f.nc"))
    ok(run("update f.nc x.csv y.csv"))
    assert_returns(ms.load("f.nc").data, pair["NA"])
    assert_allclose(ms.load("f.nc").data["X"], ms.log_returns(pair[["A"]]))

    returns["A"][:-3].to_csv("a.csv"), returns["A"][-3:].to_csv("new.csv"), (100 * returns["NA"]).to_csv("j.csv")
    ok(run("fit regression a.csv --join j.csv --x na --from-percent NA --save f.nc"))
    assert "--join" in run("update f.nc new.csv")[2]
    ok(run("update f.nc new.csv --join j.csv"))
    assert_allclose(ms.load("f.nc").data["X"], returns[["NA"]])


BATCHES = {
    "book": ("--column Close", lambda prices: files(prices.dropna(axis=1, how="all"), "{}_new.csv")),
    "long": ("--by ticker", long_file),
    "wide": ("--each", lambda prices: prices.to_csv("wide.csv") or "wide.csv"),
}


@pytest.mark.parametrize("shape", [pytest.param("book", marks=pytest.mark.slow), "long", "wide"])
def test_a_batch_keeps_each_series_on_its_own_dates(run, prices, shape):
    option, write = BATCHES[shape]
    first = (files if shape == "book" else write)(prices[:OLD])
    ok(run(f"fit normal {first} {option} --prices --save f.nc"))
    ok(run(f"update f.nc {write(prices[OLD : OLD + 1])}"))
    found = record(run("risk f.nc --json"))
    dates = {row["series"]: row["as_of"] for row in found["risk"]}
    assert (found["as_of"], dates) == ("2024-02-12", {"A": "2024-02-12", "NA": "2024-02-12", "7203": "2024-02-09"})

    spoiled = prices[OLD + 1 :].assign(A=-1.0)
    status, out, err = run(f"update f.nc {write(spoiled)} --json")
    assert (status, list(json.loads(out)["failed"]), "A: column" in err) == (1, ["A"], True)
    ok(run(f"update f.nc {write(prices[OLD:])} --refit"))
    saved = state()
    ok(run(f"update f.nc {write(prices[OLD:])} --refit"))
    assert state() == saved
    for name, fit in ms.load("f.nc").items():
        assert_returns(fit.data, prices[name])
        assert fit.params["mu"] == pytest.approx(fit.data.y.mean(), abs=1e-8)


@pytest.mark.slow
def test_a_series_without_a_fit_is_named_and_the_rest_are_reported(run, prices):
    assert run(f"fit garch {files(prices[['A', 'NA']].assign(halted=5.0))} --column Close --prices --save f.nc")[0] == 1
    status, out, err = run("risk f.nc --json")
    assert (status, list(json.loads(out)["failed"]), err[:7]) == (1, ["halted"], "halted:")
    assert [row["var"] for row in json.loads(out)["risk"]] == [
        ms.load("f.nc")[name].risk()["var"] for name in ("A", "NA")
    ]
    rows = record(run("forecast f.nc --horizon 2 --json"), 1)["forecast"]
    assert [(row["series"], row["horizon"]) for row in rows] == [("A", 1), ("A", 2), ("NA", 1), ("NA", 2)]
    assert "3 fits" in run("show f.nc")[1]
    assert "apply to models of several columns" in run("risk f.nc --weights A=1")[2]


def test_a_book_under_a_joint_model_gives_a_portfolios_risk(run, prices):
    ok(run(f"fit multivariate-t {files(prices[:OLD])} --column Price --column Close --prices --nu 6 --save f.nc"))
    assert "No file continues 'NA'" in run(f"update f.nc {files(prices[OLD:][['A']])}")[2]
    ok(run(f"update f.nc {files(prices[OLD:].iloc[:, ::-1], '{}_2024-02-23.csv')}"))
    assert_returns((fit := ms.load("f.nc")).data, prices)

    Path("w.csv").write_text("Ticker,Weight\nna,60%\n7203,-40%\n")
    found, held = record(run("risk f.nc --weights w.csv --json")), {"NA": 0.6, "7203": -0.4}
    assert found == record(run("risk f.nc --weights NA=0.6,7203=-2/5 --json"))
    assert found["risk"][0]["es"] == fit.risk(weights=held)["es"]
    assert {share["asset"]: share["weight"] for share in found["contributions"]} == held
    assert sum(share["es"] for share in found["contributions"]) == pytest.approx(found["risk"][0]["es"])
    rows = record(run("forecast f.nc --json"))["forecast"]
    assert {row["asset"]: row["variance"] for row in rows} == fit.forecast(1)["variance"].loc[1].to_dict()
    assert "--weights" in run("risk f.nc")[2]
    Path("A.csv").write_text("Date,Volume\n2024-02-26,5\n")
    assert "A.csv: there is no column 'Close'" in run("update f.nc A.csv NA.csv 7203.csv")[2]


@dataclass(frozen=True)
class Ragged(ms.Model):
    """Columns with gaps, under one normal distribution."""

    margin: ms.Model = field(default_factory=GARCH)

    def prepare(self, y):
        return ms.gather({"y": y}, frames=["y"], missing="keep")

    def inputs(self, data):
        return {"y": np.nanmean(data.y, axis=1)}

    def graph(self, y):
        pm.Normal("observed", 0, ms.parameter("sigma", 0.0), observed=y)

    def start(self, data):
        return {"sigma": np.nanstd(data.y)}


@pytest.fixture
def ragged(monkeypatch):
    monkeypatch.setattr(ms.models, "__all__", [*ms.models.__all__, "Ragged"])
    monkeypatch.setattr(ms.models, "Ragged", Ragged, raising=False)


@pytest.mark.usefixtures("ragged")
def test_a_model_that_takes_gaps_gets_each_files_own_returns_even_from_a_late_vendor(run, prices):
    ok(run(f"fit ragged {files(prices[:OLD])} --column Close --prices --save f.nc", "--margin", "GJR(2, dist='t')"))
    files(prices[["A", "NA"]][OLD:293]), files(prices[["7203"]][280:OLD])
    ok(run("update f.nc A.csv NA.csv 7203.csv"))
    files(prices[["A", "NA"]][292:]), files(prices[["7203"]][OLD:])
    ok(run("update f.nc A.csv NA.csv 7203.csv"))
    saved, fit = state(), ms.load("f.nc")
    assert fit.model == Ragged(GJR(2, dist="t"))
    assert_frame_equal(fit.data.to_pandas(), ms.log_returns(prices), check_freq=False, check_names=False, rtol=1e-12)
    ok(run(f"update f.nc {files(prices[OLD - 2 :])}"))
    assert state() == saved


MARGIN = Setting("margin", (InnerModel,), None, required=False)


@pytest.mark.usefixtures("ragged")
@pytest.mark.parametrize(
    ("text", "model"),
    [
        ("gjr", GJR()),
        ("garch(dist=t, stationary=False)", GARCH(dist="t", stationary=False)),
        ("markov-switching(3, ('mean', 'variance'))", MarkovSwitching(3)),
        ("Ragged(margin=vasicek(dt=1/252))", Ragged(Vasicek(1 / 252))),
    ],
)
def test_a_model_is_spelled_as_an_option(text, model):
    assert setting_value(MARGIN, text).build() == model


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("GJR(p=1 + 1)", "--margin: in GJR, p takes INTEGER"),
        ("GJR().fit(1)", "--margin takes a model"),
        ("GJR(dist='t'", "--margin takes a model"),
        ("GJR(tails=2)", "not 'tails'"),
        ("print('ran')", "no model 'print'"),
        ("vasicek", "missing .*'dt'"),
    ],
)
def test_a_models_spelling_is_never_evaluated(text, words):
    with pytest.raises(ValueError, match=words):
        setting_value(MARGIN, text).build()


def test_a_long_table_may_have_one_ticker(run, prices):
    assert list(
        record(run(f"fit normal {long_file(prices[['A']])} --text Ticker --by ticker --prices --json"))["fits"]
    ) == ["A"]


def test_a_saved_rolling_batch_gains_windows(run, prices):
    returns = ms.log_returns(prices["A"])
    ms.rolling(Normal(), returns[:OLD], window=280, step=6).save("f.nc")
    returns[OLD:].to_csv("new.csv")
    assert record(run("update f.nc new.csv --json"))["rows_added"] == 9
    assert ms.load("f.nc").index.equals(returns.index[279::6])


def test_files_are_named_and_matched(run):
    for path in map(Path, ["x/p.csv", "y/p.csv", "EURUSD=X.csv"]):
        path.parent.mkdir(exist_ok=True), path.touch()
    assert list(book.names_of([*map(Path, ["x/p.csv", "y/p.csv", "EURUSD=X.csv", "FX=EURUSD=X.csv"])])) == [
        "x",
        "y",
        "EURUSD=X",
        "FX",
    ]
    names = ["A", "BRK", "BRK-A", "x"]
    for path, name in {
        "a.csv": "A",
        "BRK-A_2024-01-05.csv": "BRK-A",
        "new_brk.csv": "BRK",
        "x/p.csv": "x",
        "A=y/p.csv": "A",
    }.items():
        assert list(book.matched([Path(path)], names)) == [name]
    for paths in ["BRK-B.csv"], ["brk-b.csv"], ["AB.csv"], ["A.csv", "A_1.csv"]:
        with pytest.raises(ms.DataError, match=r"does not tell|would both be"):
            book.matched(list(map(Path, paths)), names)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("NA,0.5\n0005,-1\n", {"NA": 0.5, "0005": -1}),
        ("Positions\n\nname;shares;Weight\n0005;7;1.234,5\nna;8;(2)\n", {"0005": 1234.5, "NA": -2}),
        ("A,NA\n0.25,0.75\n", {"A": 0.25, "NA": 0.75}),
        ("A,1\nNA,2\nTotal,3\n", {"A": 1, "NA": 2}),
        ("name,weight\n0005,2\n", {"0005": 2}),
        ("name,weight\nA,1\nNA,\n", "'NA' has no number"),
        ("name,weight\nA,1\nNA,half\n", "'NA' has no number"),
        ("A,half\nNA,1\n", "'A' has no number"),
        ("name,weight\nA,1\na,2\n", "'A' twice"),
        ("name,long,short\nA,1,2\n", "2 columns could hold"),
        ("name,weight\nB,1\n", "a row for each asset"),
    ],
)
def test_a_file_of_weights(tmp_path, content, expected):
    (path := tmp_path / "w.csv").write_text(content)
    if isinstance(expected, dict):
        assert weights.read([str(path)], ["A", "NA", "0005"]) == expected
    else:
        with pytest.raises(ms.DataError, match=expected):
            weights.read([str(path)], ["A", "NA", "0005"])


@pytest.mark.slow
def test_a_failed_refit_keeps_the_estimates_and_a_crash_has_its_own_status(run, monkeypatch):
    y = pd.Series(np.r_[np.random.default_rng(0).standard_t(3, 60), np.zeros(240)], DAYS, name="y")
    y[:60].to_csv("a.csv"), y.to_csv("new.csv")
    before = record(run("fit student-t a.csv --fixed nu=2 --save f.nc --json"))["params"]
    status, _, err = run("update f.nc new.csv --refit")
    assert (status, "earlier estimates stay" in err) == (1, True)
    assert (ms.load("f.nc").params.to_dict(), ms.load("f.nc").nobs) == (before, 300)
    monkeypatch.setattr(ms, "load", lambda path: {}[path])
    assert run("risk f.nc")[0] == 3


def test_a_second_job_waits_for_the_first_and_builds_on_its_rows(run, prices, monkeypatch):
    returns = ms.log_returns(prices["A"])
    returns[:OLD].to_csv("a.csv"), returns[295:].to_csv("new.csv")
    ok(run("fit normal a.csv --save f.nc"))
    has_lock, waiting, acquire = threading.Event(), threading.Event(), FileLock.acquire

    def first_job():
        with targets.locked(Path("f.nc")):
            has_lock.set()
            waiting.wait(60)
            ms.load("f.nc").update(returns[:295]).save("f.nc")

    def announced(lock, *args):
        waiting.set()
        return acquire(lock, *args)

    (thread := threading.Thread(target=first_job)).start()
    has_lock.wait(60)
    with monkeypatch.context() as patch:
        patch.setattr(targets, "LONGEST_WAIT", 0.01)
        assert "in use by another job" in run("update f.nc new.csv")[2]
    monkeypatch.setattr(FileLock, "acquire", announced)
    ok(run("update f.nc new.csv"))
    thread.join()
    assert_returns(ms.load("f.nc").data, prices["A"])


KILLED_IN_MID_WRITE = """if True:
    import os, pathlib, signal
    from mlesuite.cli import main

    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        os.kill(os.getpid(), signal.SIGKILL)

    pathlib.Path.write_bytes = write_half
    main(["update", "f.nc", "new.csv"])
"""


@pytest.mark.slow
def test_a_job_that_is_killed_in_mid_write_leaves_yesterdays_file_and_no_lock(run, one, prices):
    saved = state()
    prices["A"][OLD:].to_csv("new.csv")
    with full_after(len(saved[0]) // 2):
        assert run("update f.nc new.csv")[0] == 2
    assert subprocess.run([sys.executable, "-c", KILLED_IN_MID_WRITE], check=False).returncode == -signal.SIGKILL
    assert state() == saved
    assert [draft.stat().st_size > 0 for draft in Path().glob(".*.partial/*")] == [True]
    ok(run("update f.nc new.csv"))
    assert_returns(ms.load("f.nc").data, prices["A"], 100)
    assert not list(Path().glob(".*.partial"))


def test_a_backtest_takes_levels_a_horizon_and_a_method(run, prices):
    returns = ms.log_returns(prices["A"])
    returns.to_csv("r.csv")
    expected = ms.backtest(Normal(), returns, 280, [0.9, 0.95], 10, horizon=2, method="historical")
    found = record(
        run(
            "backtest normal r.csv --window 280 --refit 10 "
            "--level 0.9,0.95 --horizon 2 --method historical --json --save b.csv"
        )
    )
    assert [(at["level"], at["verdict"]) for at in found["levels"]] == list(expected.verdicts["verdict"].items())
    days = pd.read_csv("b.csv")
    assert_allclose(days["var"], expected.forecasts["var"])
    assert_allclose(days["pnl"], np.tile(expected.pnl, 2))
