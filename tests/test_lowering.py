"""A lowered scan gives the values and the gradients of the stock one."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan

from mlesuite.likelihood.compiler import interpreted
from mlesuite.likelihood.lowering import lower

y, w = pt.dvector("y"), pt.tensor("w", shape=(4,))
matrix = w.reshape((2, 2)) / 3


def scan(step, *args, **options):
    return pytensor.scan(step, *args, return_updates=False, **options)


def kalman(row, mean, cov, transition):
    gain = cov[:, 0] / (cov[0, 0] + 1)
    cov = transition @ (cov - pt.outer(gain, cov[0])) @ transition.T + pt.eye(2)
    return transition @ (mean + gain * (row - mean[0])), cov


SCANS = {
    "scalar": lambda: scan(lambda row, h, a: pt.tanh(a * h + abs(row)), [y], [w[0]], [w[1]]),
    "closure and indexed parameter": lambda: scan(lambda row, h: w[1] * h + pt.softplus(w[2] * row), [y], [w[0]]),
    "no state": lambda: scan(lambda row, a: pt.maximum(row, a) ** 3, [y], None, [w[1]]),
    "no sequence": lambda: scan(lambda h, a: a * pt.cos(h), None, [w[0]], [w[1]], n_steps=y.size),
    "taps": lambda: scan(
        lambda row, far, near: row + w[2] * far - near / 3, [y], [{"initial": w[:3], "taps": [-3, -1]}]
    ),
    "sequence taps": lambda: scan(
        lambda last, row, h: h / 2 + w[1] * last * row, [{"input": y, "taps": [-1, 0]}], [w[0]]
    ),
    "backwards": lambda: scan(lambda row, h: w[1] * h + row, [y * w[2]], [w[0]], go_backwards=True),
    "last value only": lambda: scan(lambda row, h: pt.switch(row > 0, w[1] * h, h + 1), [y], [w[0]])[-1],
    "matrices": lambda: scan(kalman, [y], [w[:2], pt.eye(2)], [matrix])[0],
    "set and increment": lambda: scan(lambda row, h: h[0].set(row * h.max())[[1, 1]].inc(w[:2]) / 2, [y], [w]),
}


def has_scan(output):
    return any(isinstance(v.owner.op, Scan) for v in ancestors([output]) if v.owner)


@pytest.mark.parametrize("name", SCANS)
def test_values_and_gradients_equal_the_stock_scan(name):
    stock = pt.sin(SCANS[name]()).sum()
    (lowered,) = lower([stock])
    assert has_scan(stock)
    assert not has_scan(lowered)
    values = np.random.default_rng(0).normal(size=12), np.array([0.3, 0.6, -0.4, 0.2])
    expected = pytensor.function(
        [y, w], [stock, *pt.grad(stock, [y, w], disconnected_inputs="ignore")], mode="FAST_COMPILE"
    )
    found = interpreted([y, w], [lowered, *pt.grad(lowered, [y, w], disconnected_inputs="ignore")])
    for ours, theirs in zip(found(*values), expected(*values)):
        assert_allclose(ours, theirs, rtol=1e-10, atol=1e-14)


def test_second_derivatives_pass_through():
    stock = SCANS["scalar"]().sum()
    values = np.linspace(-1, 1, 6), np.array([0.3, 0.6, -0.4, 0.2])
    ours, theirs = (pt.grad(pt.grad(total, w)[1], w) for total in (*lower([stock]), stock))
    assert_allclose(
        interpreted([y, w], [ours])(*values)[0], pytensor.function([y, w], theirs, mode="FAST_COMPILE")(*values)
    )


def test_what_cannot_be_unrolled_keeps_the_stock_loop():
    whole = scan(lambda i, h, y: h + y[i], [pt.arange(y.size)], [w[0]], [y])
    assert has_scan(*lower([whole]))


def test_other_peoples_scans_are_left_alone():
    from pymc.pytensorf import rewrite_pregrad

    assert has_scan(rewrite_pregrad(SCANS["scalar"]()))
