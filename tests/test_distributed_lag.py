"""The convolution behind a distributed lag, in both ways of running it."""

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor import grad

from mlesuite.compiler.function import interpreted
from mlesuite.likelihood.convolution import by_butterflies, convolve
from mlesuite.models import FIGARCH
from tests import datasets

SIZES = [(1, 1), (2, 7), (16, 17), (17, 17), (100, 9)]


@pytest.mark.parametrize(("m", "n"), SIZES)
def test_the_compiled_transform_is_numpys_convolution(m, n):
    rng = np.random.default_rng(0)
    a, b = 1e9 * rng.normal(size=m), 1e-9 * rng.normal(size=n)
    assert_allclose(by_butterflies(a, b, np.array(0)), np.convolve(a, b), atol=1e-12)
    assert_allclose(by_butterflies(a, b, np.array(min(m, n) - 1)), np.convolve(a, b, "valid"), atol=1e-12)
    assert not by_butterflies(a, 0 * b, np.array(0)).any()


def test_value_and_gradient():
    a, b, weights = pt.dvector(), pt.dvector(), pt.dvector()
    function = interpreted([a, b, weights], [convolve(a, b), *grad((convolve(a, b) * weights).sum(), [a, b])])
    for m, n in SIZES:
        x, y, w = np.split(np.random.default_rng(0).normal(size=2 * (m + n) - 1), [m, m + n])
        expected = np.convolve(x, y), np.correlate(w, y, "valid"), np.correlate(w, x, "valid")
        assert_allclose(np.concatenate(function(x, y, w)), np.concatenate(expected), atol=1e-12)


def test_a_simulated_path_has_the_innovations_that_the_filter_finds():
    """The path is made in a loop, which a short horizon cuts short, and the filter is a convolution."""
    y, params = datasets.index_returns().to_numpy()[:300], {"omega": 0.1, "phi": 0.1, "d": 0.5, "beta": 0.4}
    fit = FIGARCH(100, mean="zero").fit(y, fixed=params)
    for horizon in 12, 150:
        path = fit.paths(horizon, 1, seed=3).to_numpy()[:, 0]
        plain = FIGARCH(100, mean="zero").fit(y, fixed={"omega": 1, "phi": 0, "d": 0, "beta": 0})
        innovations = plain.paths(horizon, 1, seed=3).to_numpy()[:, 0]
        volatility = fit.apply(np.r_[y, path]).states["volatility"].to_numpy()[-horizon:]
        assert_allclose(path / volatility, innovations, rtol=1e-9)
