"""A quick slice of simulation-based calibration, `benchmarks/sbc.py`."""

import pytest

from benchmarks import sbc


@pytest.mark.exhaustive
@pytest.mark.slow(compile="always")
@pytest.mark.parametrize("name", sbc.EXPERIMENTS)
def test_the_truth_has_a_uniform_rank_in_the_posterior(name):
    """At this level a right sampler fails once in 10,000 runs. It sees a shift of one standard deviation."""
    table = sbc.calibration(name, 30)
    assert table[["uniform", "centre", "spread"]].min(axis=None) > 3e-6, table
