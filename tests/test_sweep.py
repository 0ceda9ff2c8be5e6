"""A quick slice of the reliability sweeps, `benchmarks/sweep.py` and `benchmarks/real_sweep.py`."""

import pytest

from benchmarks import real_series, real_sweep
from benchmarks.sweep import trial
from tests.test_every_model import long_cases


@pytest.mark.slow(compile="always")
@long_cases()
def test_verdicts_survive_an_independent_search(name):
    rows = [trial(name, seed, most_rows=500) for seed in range(3)]
    assert any(row["status"] in ("ok", "boundary") for row in rows), rows
    for row in rows:
        assert row["status"] not in ("unbounded", "not_converged"), row
        assert row["status"] != "refused" or row["dirt"] != "clean" or row["edge"] != "{}", row
        assert row["local"] < 1e-4, row
        assert row["global"] < 1e-3 or row["n"] < 250, row


@pytest.mark.slow(compile="always")
@pytest.mark.parametrize(("family", "seed"), [("GARCH", 0), ("Yield panels", 4), ("Yield panels", 21), ("Regimes", 0)])
def test_real_windows_reach_the_highest_maximum(family, seed):
    row = real_sweep.trial(family, real_series.TUNING, seed)
    assert row["status"] in ("ok", "boundary"), row
    assert row["gap"] < real_sweep.MISSED, row
