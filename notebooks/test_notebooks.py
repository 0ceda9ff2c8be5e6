"""Run each notebook from top to bottom. With SAVE_OUTPUTS=1, keep what it printed."""

import os
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebook_runs_without_errors_or_stray_warnings(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MLESUITE_COMPILE")
    notebook = nbformat.read(path, as_version=4)
    assert any(cell.get("outputs") for cell in notebook.cells) or os.environ.get("SAVE_OUTPUTS")
    NotebookClient(notebook, timeout=600, record_timing=False, resources={"metadata": {"path": tmp_path}}).execute()
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr":
                assert all(line.startswith("Compiling ") for line in output.text.splitlines()), output.text
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if not _is_transient(output)]
    if os.environ.get("SAVE_OUTPUTS"):
        nbformat.write(notebook, path)


def _is_transient(output):
    """Compile notices and progress bars."""
    html = output.get("data", {}).get("text/html")
    return output.get("name") == "stderr" or (html is not None and (html == "" or "nutpie" in html))
