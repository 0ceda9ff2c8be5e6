"""Option chains in vendors' layouts, in Python and on the command line."""

import json
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

import mlesuite as ms
from mlesuite.cli import main
from tests.option_chains import DATE, HESTON, SPOT, cboe, priced, quoted, yahoo


@pytest.fixture(scope="module")
def chain():
    return quoted(priced(), seed=1).query("'2024-03-09' < expiry < '2025-03-01'")


@pytest.fixture(scope="module")
def expected(chain):
    return ms.option_quotes(chain, DATE, SPOT)


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, name="chain.csv"):
        (tmp_path / name).write_text(text)
        return name

    return write


@pytest.fixture
def run(capsys):
    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, *capsys.readouterr()

    return run


def reasons(found):
    return found.left_out["reason"].value_counts().to_dict()


@pytest.mark.parametrize("layout", [2013, 2019, 2022])
def test_cboes_layouts_state_the_date_and_the_spot(chain, expected, write, layout):
    pd.testing.assert_frame_equal(ms.option_quotes(write(cboe(chain, layout))), expected)


@pytest.mark.slow
def test_cboes_file_read_beforehand(chain, expected, write):
    path = write("Saved on 2024-10-22\n" + cboe(chain, 2019).replace("Mar 01", "Mar 02"))  # a Saturday
    pd.testing.assert_frame_equal(ms.option_quotes(ms.read_table(path)), expected)
    pd.testing.assert_frame_equal(ms.option_quotes(pd.read_csv(path, skiprows=3), DATE, SPOT), expected)


@pytest.mark.slow
def test_a_title_in_another_language_gives_no_date(chain, write):
    path = write(cboe(chain).replace("March 1, 2024 at", "1 de marzo de 2024,"))
    with pytest.raises(ms.DataError, match="does not say on which day"):
        ms.option_quotes(path)


@pytest.mark.slow
def test_each_expiry_keeps_one_root(chain, expected, write):
    first, last = chain[chain["expiry"] == chain["expiry"].min()], chain[chain["expiry"] == chain["expiry"].max()]
    others = [first.assign(root="SPX", ask=first["ask"] + 1), last[:4].assign(root="SPXW"), first.assign(root="SPX1")]
    main_roots = np.where(chain.index.isin(first.index), "SPXW", "SPX")
    found = ms.option_quotes(write(cboe(pd.concat([*others, chain.assign(root=main_roots)], ignore_index=True))))
    pd.testing.assert_frame_equal(found, expected)
    assert {"second root", "adjusted contract"} <= reasons(found).keys()


def test_yahoos_layouts(chain, expected, write):
    table = yahoo(chain)
    calls, puts = (table[chain["type"] == kind].reset_index(drop=True) for kind in ("call", "put"))
    for given in (
        write(pd.concat([calls, puts]).to_csv()),
        [write(calls.to_csv(), "calls.csv"), ms.read_table(write(puts.to_csv(index=False), "puts.csv"))],
        namedtuple("Options", "calls puts underlying")(calls, puts, {}),
    ):
        found = ms.option_quotes(given, spot=SPOT)
        pd.testing.assert_frame_equal(found, expected)
    assert "that of its latest trades, 2024-03-01" in found.attrs["notes"][1]
    with pytest.raises(ms.DataError, match="does not say on which day"):
        ms.option_quotes(table[:3])


@pytest.mark.slow
def test_an_old_trade_is_stale_only_without_a_live_quote(chain, expected):
    table, old = yahoo(chain), chain.index % 3 == 0
    table.loc[old, "lastTradeDate"] -= pd.Timedelta(days=20)
    pd.testing.assert_frame_equal(ms.option_quotes(table, DATE, SPOT), expected)

    row = chain.index[old & (chain["type"] == "put") & (chain["strike"] == 92.5)][0]
    table.loc[row, ["bid", "ask"]] *= 2
    assert ms.option_quotes(table, DATE).left_out.query("reason == 'stale'")["row"].tolist() == [row]

    closed = ms.option_quotes(table.assign(bid=0.0, ask=0.0), DATE)
    assert "outside trading hours" in closed.attrs["notes"][1]
    assert reasons(closed)["stale"] == (old & (table["lastPrice"] > 0)).sum()
    np.testing.assert_allclose(closed.forwards["forward"], expected.forwards["forward"], rtol=5e-4)


def test_a_plain_file_keeps_its_text(chain, expected, write):
    path = write(chain.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y", index=False))
    pd.testing.assert_frame_equal(ms.option_quotes(path, DATE, SPOT), expected)
    again = ms.read_table(write(expected.to_csv(index=False)))
    pd.testing.assert_frame_equal(again.reset_index(), pd.DataFrame(expected))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "as in --date 2024-03-01."),
        ("--date 2024-03-01", "give --spot and --rate, and --dividend if"),
        ("--date 2024-03-01 --rate 4", "--rate must be a decimal"),
        ("--prices", "--prices does not apply"),
    ],
)
def test_the_command_names_its_own_options(chain, write, run, options, message):
    path = write(chain.query("type == 'call'").to_csv(index=False))
    status, out, err = run(f"fit heston {path} {options}")
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.slow
def test_from_a_file_to_a_fit_in_one_command(chain, write, run):
    write(cboe(chain), "cboe.csv")
    status, out, _ = run("fit heston cboe.csv --json --by date --save days.nc")
    assert status == 0
    params = json.loads(out)["fits"]["2024-03-01"]["params"]
    assert {name: params[name] for name in HESTON} == pytest.approx(HESTON, rel=0.03)
    write(cboe(chain).replace("March 1,", "March 4,"), "later.csv")
    assert run("update days.nc later.csv")[0] == 0
    assert ms.load("days.nc").index.day.tolist() == [1, 4]

    for kind, quotes in chain.groupby("type"):
        write(yahoo(quotes).to_csv(), f"{kind}s.csv")
    status, out, _ = run("fit sabr calls.csv puts.csv --date 2024-03-01 --by expiry --json")
    assert (status, list(json.loads(out)["fits"])) == (0, ["2024-03-29", "2024-05-31", "2024-08-30", "2025-02-28"])
    assert "use --by expiry" in run("fit sabr cboe.csv")[2]
