import os

import pytest

# Tests run in several processes, whose linear algebra would otherwise fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Otherwise the way in which a test's fits run would depend on the tests before it.
os.environ.setdefault("MLESUITE_COMPILE", "never")


@pytest.fixture(autouse=True)
def way_of_running(request, monkeypatch):
    """`@pytest.mark.slow(compile="always")` sets `MLESUITE_COMPILE` for a test."""
    if (slow := request.node.get_closest_marker("slow")) and "compile" in slow.kwargs:
        monkeypatch.setenv("MLESUITE_COMPILE", slow.kwargs["compile"])
