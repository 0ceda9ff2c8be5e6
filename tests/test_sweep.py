"""A quick slice of the reliability sweep, `benchmarks/sweep.py`."""

import pytest

from benchmarks.sweep import trial
from tests.cases import all_cases


@pytest.mark.parametrize("name", [pytest.param(c.name, marks=pytest.mark.xdist_group(c.name)) for c in all_cases()])
def test_verdicts_survive_an_independent_search(name):
    for seed in range(3):
        row = trial(name, seed, most_rows=500)
        assert row["local"] < 1e-4, row
        assert row["global"] < 1e-3 or row["n"] < 250, row
