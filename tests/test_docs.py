"""The examples in the README and the docs run as written, a page at a time, from an empty folder.

A `text` block right after a `python` block is what that prints, and a `console` block has commands with their output.
Words must be equal, and numbers to their last digit but for rounding. Output that depends on a chain of draws follows
a comment such as `<!-- within 0.05 -->`, which is how far a number may be off. With SAVE_OUTPUTS=1 the pages get the
output that they now give, and docs/pictures the figures that they save.
"""

import io
import os
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

EXAMPLE = re.compile(
    r"^```(?P<language>python|console)\n(?P<source>.*?)^```$"
    r"(?:\n\n(?:<!-- within (?P<within>[\d.]+) -->\n)?```text\n(?P<printed>.*?)^```$)?",
    re.DOTALL | re.MULTILINE,
)
NUMBER = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)")


def run_python(source, page, names):
    with redirect_stdout(io.StringIO()) as printed, pd.option_context("display.width", 110, "display.max_columns", 20):
        exec(compile(source, page.name, "exec"), names)
    return printed.getvalue()


def run_commands(transcript):
    """The transcript that its commands give."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    options = {"shell": True, "env": environment, "text": True, "stdout": subprocess.PIPE, "check": True}
    commands = re.findall(r"^\$ (.*)", transcript, re.MULTILINE)
    return "".join(f"$ {command}\n{subprocess.run(command, **options).stdout}" for command in commands)


def assert_same_output(printed, shown, within=0.0):
    ours, theirs = NUMBER.split(printed), NUMBER.split(shown)
    assert " ".join(ours[::2]).split() == " ".join(theirs[::2]).split(), printed
    for pair in zip(ours[1::2], theirs[1::2], strict=True):
        actual, expected = (Decimal(number.replace(",", "")) for number in pair)
        rounding = 1.5 * 10.0 ** expected.as_tuple().exponent if "." in pair[1] else 0.0
        allowed = pytest.approx(float(expected), rel=1e-4 * bool(rounding), abs=rounding + within)
        assert float(actual) == allowed, printed


def test_output_may_differ_only_by_rounding():
    assert_same_output("beta[1]   0.8999, on 5,030 rows", "beta[1] 0.9000, on 5,030 rows")
    for wrong in "beta[1] 0.8997, on 5,030 rows", "beta[1] 0.9000, on 5,031 rows", "alpha[1] 0.9000, on 5,030 rows":
        with pytest.raises(AssertionError):
            assert_same_output(wrong, "beta[1] 0.9000, on 5,030 rows")


@pytest.mark.slow(compile="auto")
@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda page: page.stem)
@pytest.mark.filterwarnings("ignore::mlesuite.FitWarning")
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, text, is_saving = {"__name__": "__main__"}, page.read_text(), bool(os.environ.get("SAVE_OUTPUTS"))

    def run(example):
        if example["language"] == "console":
            part, output = "source", run_commands(example["source"])
        else:
            part, output = "printed", run_python(example["source"], page, names)
        if example[part] is None:
            return example[0]
        if not is_saving:
            assert_same_output(output, example[part], float(example["within"] or 0))
        output = re.sub(r" +$", "", output, flags=re.MULTILINE)
        return text[example.start() : example.start(part)] + output + text[example.end(part) : example.end()]

    refreshed, count = EXAMPLE.subn(run, text)
    assert count == text.count("```python") + text.count("```console")
    if is_saving:
        page.write_text(refreshed)
        for picture in re.findall(r"pictures/([\w-]+\.png)", text):
            if Path(picture).exists():
                shutil.copy(picture, ROOT / "docs" / "pictures")
