"""What `--save` and `--plot` may replace."""

import stat
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from mlesuite.cli.targets import PICTURE
from tests.test_cli import run  # noqa: F401

# ruff: noqa: F811

FIT, BACKTEST = "fit normal returns.csv", "backtest normal returns.csv --window 1190"
WRITERS = [(f"{FIT} --save", "out.csv"), (f"{BACKTEST} --save", "out.csv"), (f"{BACKTEST} --plot", "out.svg")]


@pytest.mark.parametrize(("command", "name"), WRITERS)
def test_only_an_earlier_result_of_the_same_kind_is_replaced_unasked(run, command, name):
    target = Path(name)
    target.write_text("my,notes\n")
    target.chmod(0o600)
    status, out, err = run(command, name)
    assert (status, out, target.read_text()) == (2, "", "my,notes\n")
    assert "--overwrite" in err
    assert run(command, name, "--overwrite")[0] == run(command, name)[0] == 0
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_fit_does_not_replace_a_backtest(run):
    assert [run(f"{command} --save out")[0] for command in (BACKTEST, FIT)] == [0, 2]


@pytest.mark.parametrize("link", [Path.hardlink_to, Path.symlink_to])
@pytest.mark.parametrize(("command", "name"), WRITERS)
def test_an_input_is_never_replaced_under_another_name(run, command, name, link):
    link(Path(name), "returns.csv")
    status, _, err = run(command, name, "--overwrite")
    assert (status, "would be overwritten" in err) == (2, True)


@pytest.mark.parametrize("ending", ["png", "pdf", "svg", "eps", "jpg", "tif", "webp"])
def test_a_plot_is_recognised_in_each_format(ending, tmp_path):
    Figure((1, 1)).savefig(tmp_path / f"plot.{ending}")
    assert PICTURE.recognises(tmp_path / f"plot.{ending}")


def test_a_report_is_no_plot(tmp_path):
    (tmp_path / "report.pdf").write_bytes(b"%PDF-1.7\n1 0 obj << /Title (With figures by Matplotlib) >>")
    assert not PICTURE.recognises(tmp_path / "report.pdf")
