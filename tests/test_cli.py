"""The command line."""

import json
import os
import subprocess
import sys
import threading
from dataclasses import dataclass, fields
from inspect import signature

import numpy as np
import pandas as pd
import pytest

import mlesuite as ms
from mlesuite.cli import main, write_catalogue
from mlesuite.cli.options import Source
from mlesuite.cli.values import flag
from mlesuite.models import GARCH, Normal, Regression
from tests import datasets
from tests.cases.books import BOOKS
from tests.test_every_model import CASES, cases, fitted

pytestmark = pytest.mark.filterwarnings("ignore:Uniform.* is boundary")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in a folder with `prices.csv` and `returns.csv`, and gives its status and its two outputs."""
    monkeypatch.chdir(tmp_path)
    prices = pd.DataFrame({name: getattr(datasets, name).load()["Adj Close"] for name in ("sp500", "nasdaq")})[-1200:]
    prices.to_csv("prices.csv")
    ms.log_returns(prices["sp500"]).to_csv("returns.csv")

    def run(line, *more):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *more])
        return stop.value.code, *capsys.readouterr()

    return run


def record(result, status=0):
    """The one object on standard output, which must be strict JSON."""
    assert result[0] == status, result
    return json.loads(result[1], parse_constant=pytest.fail)


def returns():
    return ms.log_returns(ms.read_table("prices.csv"))


NEEDING_NO_LIBRARY = {
    "--help": "Exit status",
    "models": "--variance-x",
    "fit --help": "--prices",
    "fit GARCH --help": "--dist normal|t",
    "fti garch returns.csv": "No such command",
    "fit grach returns.csv --dist t": "no model 'grach'",
    "fit state-space returns.csv": "no model 'state-space'",
    "fit garch": "Missing argument",
    "fit vasicek --help": "[default: from the dates]",
    "fit vasicek returns.csv --dt day": "--dt takes NUMBER",
    "fit garch returns.csv --colour red": "No such option",
    "fit garch returns.csv --p two": "--p takes INTEGER",
    "fit garch returns.csv --dist cauchy": "--dist takes normal|t",
    "fit garch returns.csv --method bfgs": "'bfgs' is not one of",
    "fit garch returns.csv --fixed mu": "NAME=VALUE",
    "fit garch returns.csv --percent": "only with --prices",
    "fit garch returns.csv --decimal x": "decimal must be",
    "fit garch returns.csv --by date --sample": "for one fit",
    "fit garch returns.csv --by date --x a": "cannot be combined",
    "fit garch returns.csv --save absent/f.nc": "cannot be written",
    "fit garch absent.csv --save prices.csv": "absent.csv: the file cannot be opened",
    "fit garch ~nobody-at-all/f.csv": "cannot be opened",
    "fit garch .": "cannot be opened",
    "fit regression returns.csv --x a --join absent.csv": "absent.csv: the file cannot be opened",
    "backtest garch returns.csv --weights a=half": "not a number",
    "backtest garch absent.csv": "cannot be opened",
    "show absent.nc": "cannot be opened",
    "update --help": "--refit",
    "update absent.nc returns.csv": "cannot be opened",
    "risk returns.csv --level high": "--level takes numbers",
    "risk returns.csv --horizon 1.5": "--horizon takes whole numbers",
    "risk returns.csv --weights absent.csv": "absent.csv: the file cannot be opened",
    "forecast absent.nc": "cannot be opened",
}
NEEDING_NUMPY = {
    "fit garch returns.csv --starts 0": "`starts` must be",
    "fit garch returns.csv --hold-back -1": "`hold_back` must be",
    "backtest garch returns.csv --window 0": "`window` must be",
}
NEEDING_PANDAS = {"fit garch prices.csv --column dax": "no column 'dax'"}


@pytest.mark.usefixtures("run")
def test_help_and_usage_errors_import_nothing_heavy():
    code = """if True:
        import contextlib, io, json, sys
        from mlesuite.cli import main
        for line in sys.argv[1:]:
            text = io.StringIO()
            with contextlib.redirect_stdout(text), contextlib.redirect_stderr(text), contextlib.suppress(SystemExit):
                main(line.split())
            heavy = {"numpy", "pandas", "scipy", "numba", "pytensor", "pymc"} & set(sys.modules)
            print(json.dumps([text.getvalue(), sorted(heavy)]))
    """
    groups = [(NEEDING_NO_LIBRARY, []), (NEEDING_NUMPY, ["numpy"]), (NEEDING_PANDAS, ["numpy", "pandas"])]
    expected = [(line, words, libraries) for group, libraries in groups for line, words in group.items()]
    command = [sys.executable, "-c", code, *(line for line, _, _ in expected)]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for (line, words, libraries), (text, imported) in zip(expected, map(json.loads, out.splitlines()), strict=True):
        assert words in text, line
        assert imported == libraries, line


def test_the_catalogue_agrees_with_the_classes():
    written = write_catalogue.CATALOGUE.read_text(encoding="utf-8")
    assert written == write_catalogue.source(), "Run `python -m mlesuite.cli.write_catalogue`."


def test_a_named_pipe_is_opened_only_once(run, tmp_path):
    os.mkfifo("pipe")
    content = (tmp_path / "returns.csv").read_bytes()
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[content], daemon=True).start()
    assert record(run("fit normal pipe --json"))["nobs"] == 1199


def test_the_help_gives_a_models_choices_and_defaults(run):
    assert "One of normal, t, skewt, ged. [default: normal]" in " ".join(run("fit garch --help")[1].split())


def test_every_option_of_the_reader_is_offered():
    assert set(signature(ms.read_table).parameters) - {"path"} <= {field.name for field in fields(Source)}


@cases()
def test_every_model_is_fitted_as_in_python(name, run):
    (y, named), fit = CASES[name].sample(seed=0), fitted(name)
    y, named = pd.DataFrame(y), {key: pd.DataFrame(value).set_axis(y.index) for key, value in named.items()}
    named = {key: frame.add_prefix(f"{key} ") for key, frame in named.items()}
    pd.concat([y, *named.values()], axis=1).rename(columns=str).to_parquet("data.parquet")
    words = [f"{flag(key)}={column}" for key, frame in named.items() for column in frame]
    for field in fields(fit.model):
        value = getattr(fit.model, field.name)
        value = ",".join(map(str, value)) if isinstance(value, tuple) else value
        value = value.title if isinstance(value, ms.Model) else value
        if field.repr:
            words += [flag("no_" * (not value) + field.name) if field.type is bool else f"{flag(field.name)}={value}"]
    found = record(run(f"fit {type(fit.model).__name__} data.parquet --json", *words))
    assert found["model"].startswith(type(fit.model).__name__)
    assert (found["status"], found["nobs"]) == (fit.status, fit.nobs)
    assert found["loglik"] == pytest.approx(fit.loglik, abs=1e-6)
    assert list(found["params"].values()) == pytest.approx(fit.params.tolist(), rel=1e-4)


def test_every_model_is_listed_and_has_help(run):
    status, out, _ = run("models")
    words = [line.split()[0] for line in out.split("\n\n")[0].splitlines() if not line.startswith(" ")]
    assert status == 0
    tested = {type(case.model).__name__ for case in [*CASES.values(), *BOOKS]} & set(ms.models.__all__)
    assert {word.replace("-", "") for word in words} == set(map(str.lower, tested))
    for word in words:
        assert run(f"fit {word} --help")[0] == run(f"backtest {word} --help")[0] == 0
    assert "--dist normal|t" in run("fit garch --help")[1]


def test_a_new_model_appears_with_its_options(run, monkeypatch):
    @dataclass(frozen=True)
    class ShinyNew(Normal):
        """A model for this test."""

        dt: float
        lags: tuple[int, ...] = ()
        seed: int | None = 3

    monkeypatch.setattr(ms.models, "__all__", ["ShinyNew"])
    monkeypatch.setattr(ms.models, "ShinyNew", ShinyNew, raising=False)
    assert "shiny-new  A model for this test." in run("models")[1]
    found = record(run("fit shiny-new returns.csv --dt 1/4 --lags 1,5 --model-seed none --json"))
    assert found["model"] == "ShinyNew(dt=0.25, lags=(1, 5), seed=None)"
    assert "Took --dt 1/252" in run("fit shiny-new returns.csv")[2]


def test_from_prices_to_a_saved_fit_and_back(run, tmp_path):
    status, out, _ = run("fit --dist normal garch prices.csv --column SP500 --prices --save f.nc --plot f.png")
    assert (status, out) == (0, f"{GARCH().fit(returns()['sp500'])}\n")
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")
    assert run("show f.nc")[:2] == (0, out)


@pytest.mark.slow
def test_a_posterior_is_printed_and_saved(run):
    found = record(run("fit normal returns.csv --sample --json --save f.nc"))
    assert found["posterior"]["mu"]["median"] == pytest.approx(found["params"]["mu"], abs=found["se"]["mu"] / 5)
    assert record(run("show f.nc --json")) == found


def test_regressors_come_from_the_same_file_or_another(run):
    expected = Regression().fit(100 * returns()["nasdaq"], 100 * returns()["sp500"]).params.to_dict()
    assert record(run("fit regression prices.csv --x sp500 --prices --percent --json"))["params"] == expected
    found = record(run("fit regression prices.csv --column nasdaq --prices --join returns.csv --x sp500 --json"))
    assert found["params"]["beta[sp500]"] == pytest.approx(expected["beta[sp500]"])


def test_a_mark_for_missing_values_reaches_the_joined_file(run):
    market = returns()["sp500"].rename("market")
    market.iloc[100] = np.nan
    market.to_csv("marked.csv", na_rep="9999")
    line = "fit regression prices.csv --column nasdaq --prices --join marked.csv --x market --missing 9999 --json"
    expected = Regression().fit(returns()["nasdaq"], market)
    assert record(run(line))["params"] == pytest.approx(expected.params.to_dict())


def test_a_column_in_percent_becomes_decimals(run):
    (100 * returns()["sp500"]).rename("market").to_csv("percent.csv")
    line = "fit regression prices.csv --column sp500 --prices --join percent.csv --x market --json --fixed sigma=1"
    assert record(run(line, "--from-percent", "market"))["params"]["beta[market]"] == pytest.approx(1)


def test_reader_options_and_what_was_left_out(run, tmp_path):
    (tmp_path / "f.csv").write_text(
        "My prices\n\ndate;$x_$\n02/01/2020;1,5\n03/01/2020;shut\n06/01/2020;2,5\n07/01/2020;2\n"
    )
    status, out, err = run("fit normal f.csv --missing shut")
    assert (status, out) == (2, "")
    assert "--dayfirst" in err
    result = run("fit normal f.csv --missing shut --dayfirst --json --plot f.svg")
    assert record(result)["params"]["mu"] == pytest.approx(2)
    assert "left out line 1: My prices" in result[2]


def test_groups_and_columns_of_two_levels(run):
    returns().melt(var_name="ticker", ignore_index=False).to_csv("long.csv")
    found = record(run("fit normal long.csv --text ticker --by ticker --json"))["fits"]
    assert {name: fit["params"]["mu"] for name, fit in found.items()} == pytest.approx(returns().mean().to_dict())
    assert "2 fits, 2 ok" in run("fit normal long.csv --text ticker --by ticker")[1]
    pd.concat({"Close": returns(), "Open": -returns()}, axis=1, names=["Price", "Ticker"]).to_csv("two.csv")
    assert record(run("fit normal two.csv --column Close:sp500 --json"))["params"] == pytest.approx(
        found["sp500"]["params"]
    )


@pytest.mark.slow
def test_exit_status_follows_the_verdict(run):
    pd.Series(np.linspace(-1, 1, 200), name="y").to_csv("light.csv", index=False)
    found = record(run("fit student-t light.csv --json"))
    assert (found["status"], found["params"]["nu"], found["se"]["nu"]) == ("boundary", np.inf, None)
    pd.Series(np.r_[np.linspace(-1, 1, 20), np.zeros(80)], name="y").to_csv("ties.csv", index=False)
    assert record(run("fit studentt ties.csv --json --sample --save f.nc"), status=1)["status"] == "unbounded"
    assert run("show f.nc")[0] == 1


def test_backtest(run):
    expected = ms.backtest(GARCH(), returns()["sp500"], 1000, 0.975, refit=10)
    found = record(run("backtest garch returns.csv --level 0.975 --refit 10 --json --save days.csv --plot f.png"))
    assert (found["forecasts"], found["breaches"]) == (199, expected.forecasts["breach"].sum())
    assert found["tests"]["kupiec"] == pytest.approx(expected.tests.loc["kupiec"].to_dict())
    assert pd.read_csv("days.csv")["var"].tolist() == pytest.approx(expected.forecasts["var"].tolist())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit garch prices.csv", "--column among: 'sp500', 'nasdaq'"),
        ("fit garch prices.csv --column dax", "no column 'dax'. The columns are: 'sp500', 'nasdaq'"),
        ("fit garch prices.csv --column sp500", "Use --prices, or insist with --no-check-units."),
        ("fit garch absent.csv", "cannot be opened"),
        ("fit grach returns.csv --dist t", "no model 'grach'"),
        ("fit garch returns.csv --dist cauchy", "--dist takes normal|t"),
        ("fit garch returns.csv --p 0", "`p` must be"),
        ("fit normal returns.csv --dist t", "No such option"),
        ("fit regression returns.csv", "pass --x as well"),
        ("fit regression returns.csv --x sp500", "none is left"),
        ("fit normal returns.csv --fixed mu", "NAME=VALUE"),
        ("fit normal returns.csv --fixed nu=3", "no parameter 'nu'"),
        ("fit normal returns.csv --percent", "only with --prices"),
        ("fit normal returns.csv --join prices.csv", "--join is for regressors"),
        ("fit normal returns.csv --save absent/f.nc", "cannot be written"),
        ("fit normal returns.csv --save returns.csv", "would be overwritten"),
        ("fit normal returns.csv --plot f.doc", "ends in .png"),
        ("backtest exponential returns.csv", "zero or more"),
        ("show returns.csv", "not a saved fit"),
    ],
)
def test_bad_input_gets_status_two_and_a_remedy(run, line, words):
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert words in err
