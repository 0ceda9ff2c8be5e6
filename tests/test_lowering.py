"""A lowered scan gives the values and the gradients of the stock one."""

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.graph.traversal import ancestors
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import Elemwise

import mlesuite as ms
from mlesuite.compiler.function import Function, interpreted
from mlesuite.compiler.numba_loop import symbol_of
from mlesuite.compiler.scans import lower
from mlesuite.compiler.step import Step
from tests.random_steps import random_step

y, w = pt.dvector("y"), pt.tensor("w", shape=(4,))
matrix = w.reshape((2, 2)) / 3
VALUES = np.random.default_rng(0).normal(size=12), np.array([0.3, 0.6, -0.4, 0.2])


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
    "rarer operations": lambda: scan(
        lambda row, h: pt.clip(pt.logaddexp(w[1] * h, row), -0.5, 1.2) + pt.floor(row) - pt.ceil(row / 2), [y], [w[0]]
    ),
    "booleans": lambda: scan(lambda row, h: w[1] * h - ((row > 0) + (h > 0)) + pt.any(w > row), [y], [w[0]]),
}


def lanes():
    """As many columns as the data allow, which the graph does not know."""
    return y.reshape((4, -1))


def dcc(row, q, a, b, target):
    return (1 - a - b) * target + a * pt.outer(row, row) + b * q


LANES = {
    "a variance for each column": lambda: scan(
        lambda row, h, a: 0.1 + a * row**2 + h / 2, [lanes()], [lanes().var(axis=0) * w[0]], [w[1]]
    ),
    "a parameter for each column": lambda: scan(
        lambda row, h, a: pt.tanh(a * h + row), [lanes()], [lanes()[0]], [w[1] * lanes()[1]]
    ),
    "a matrix": lambda: scan(dcc, [lanes()], [lanes().T @ lanes()], [w[0], w[1], w[3] * lanes().T @ lanes()]),
    "sums across lanes": lambda: scan(
        lambda row, p, a: pt.exp(a * row) * p / (pt.exp(a * row) * p).sum(), [lanes()], [lanes()[0] ** 2], [w[1]]
    ),
    "a mean across lanes": lambda: scan(lambda row, h, a: a * h + (row * h).mean(), [lanes()], [lanes()[0]], [w[1]]),
    "a product of matrices": lambda: scan(
        lambda row, h, a: pt.tanh(a @ h + row), [lanes()], [lanes()[0]], [w[1] * lanes()[1:]]
    ),
}


@pytest.fixture(params=["unrolled", "as arrays"])
def form(request, monkeypatch):
    if request.param == "as arrays":
        monkeypatch.setattr(Step, "unrolled", None)


def has_scan(output):
    return any(isinstance(v.owner.op, Scan) for v in ancestors([output]) if v.owner)


def with_gradient(total, wrt):
    return [total, *pt.grad(total, wrt, disconnected_inputs="ignore")]


def assert_equals_the_stock_scan(stock, wrt=(y, w), rtol=1e-10):
    (lowered,) = lower([stock])
    assert has_scan(stock)
    assert not has_scan(lowered)
    with pytensor.config.change_flags(cxx=""):
        expected = pytensor.function([y, w], with_gradient(stock, wrt), mode="FAST_COMPILE", on_unused_input="ignore")
    found = interpreted([y, w], with_gradient(lowered, wrt))
    for ours, theirs in zip(found(*VALUES), expected(*VALUES)):
        assert np.isfinite(theirs).all()
        assert_allclose(ours, theirs, rtol=rtol, atol=rtol * 1e-2)


@pytest.mark.parametrize("name", SCANS)
def test_values_and_gradients_equal_the_stock_scan(name, form):
    assert_equals_the_stock_scan(pt.sin(SCANS[name]()).sum())


@pytest.mark.slow
@pytest.mark.parametrize("name", LANES)
def test_lanes_counted_at_run_time_equal_the_stock_scan(name):
    assert_equals_the_stock_scan(pt.sin(LANES[name]()).sum())


def test_one_loop_serves_any_number_of_lanes_and_checks_their_lengths():
    rows, first = pt.dmatrix("rows"), pt.dvector("first")
    sums = interpreted([rows, first], [scan(lambda row, total: total + row, [rows], [first])])
    for count in (0, 1, 7, 3000):
        values = np.random.default_rng(count).normal(size=(5, count))
        assert_allclose(sums(values, np.ones(count))[0], 1 + values.cumsum(axis=0), atol=1e-14)
    with pytest.raises(ValueError, match="differ in shape"):
        sums(np.ones((5, 3)), np.ones(2))


@pytest.mark.slow
def test_a_large_step_is_not_unrolled():
    def total(size):
        transition = pt.as_tensor(np.random.default_rng(0).normal(size=(size, size)) / size) * w[1]

        def step(row, mean, cov, transition):
            gain = cov[:, 0] / (cov[0, 0] + 1)
            cov = transition @ (cov - pt.outer(gain, cov[0])) @ transition.T + np.eye(size)
            return transition @ (mean + gain * (row - mean[0])), cov

        return pt.sin(scan(step, [y], [w[0] * np.ones(size), pt.as_tensor(np.eye(size))], [transition])[0]).sum()

    def lines(size):
        (loop,) = {v.owner for v in ancestors(lower([total(size)])) if v.owner and str(v.owner.op) == "Loop"}
        return loop.op.function.code.source.count("\n")

    assert lines(12) == lines(24)
    assert_equals_the_stock_scan(total(12))


@pytest.mark.slow
def test_loops_inside_machine_code_give_the_same():
    total = sum(pt.sin(each()).sum() for each in (SCANS["matrices"], SCANS["taps"], LANES["a matrix"]))
    function = Function([y, w], with_gradient(*lower([total]), [y, w]), "a test")
    for compiled, expected in zip(function.compiled(*VALUES), function.interpreted(*VALUES)):
        assert_allclose(compiled, expected, rtol=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_random_step_equals_the_stock_scan(seed, form):
    """A step may hold values in single precision, whose rounding sets the tolerance."""
    first = [w[0], w[1:], pt.constant(1, dtype="int64"), pt.constant(np.False_), None]
    outputs = scan(random_step(seed), [y], first, [w])
    assert_equals_the_stock_scan(sum(pt.sin(output.astype("float64")).sum() for output in outputs), rtol=1e-5)


@pytest.mark.slow
def test_a_step_whose_gradient_cannot_be_unrolled_gets_that_of_the_stock_scan():
    path = scan(lambda row, h, a: pt.gammainc(a + 1, row**2 + h), [y * w[1]], [w[0]], [w[1]])
    with pytest.warns(ms.SlowScanWarning, match="gradient of a step"):
        assert_equals_the_stock_scan(path.sum())


def test_a_gradient_that_is_undefined_only_for_the_data_is_not_missed():
    path = scan(lambda row, h, a: a * pt.iv(row**2, 1 + pt.tanh(h)), [y], [w[0]], [w[1]])
    with pytest.warns(ms.SlowScanWarning, match="undefined derivative"):
        assert_equals_the_stock_scan(path.sum(), wrt=[w])


def test_a_loop_is_compiled_again_when_an_operation_that_it_calls_has_changed():
    class Scale(ps.UnaryScalarOp):
        def impl(self, x):
            return x

    def release(factor, key):
        register_funcify_and_cache_key(Scale)(lambda op, **_: (numba_njit(lambda x: factor * x), key))
        symbol_of.cache_clear()
        path = scan(lambda row: Elemwise(Scale())(row), [y])
        return interpreted([y], [path])(np.ones(1))[0].item()

    assert [release(2, "first"), release(3, "second"), release(4, None), release(5, None)] == [2, 3, 4, 5]


@pytest.mark.slow
def test_second_derivatives_pass_through():
    stock = SCANS["scalar"]().sum()
    values = np.linspace(-1, 1, 6), np.array([0.3, 0.6, -0.4, 0.2])
    ours, theirs = (pt.grad(pt.grad(total, w)[1], w) for total in (*lower([stock]), stock))
    assert_allclose(
        interpreted([y, w], [ours])(*values)[0], pytensor.function([y, w], theirs, mode="FAST_COMPILE")(*values)
    )


def test_what_cannot_be_unrolled_keeps_the_stock_loop_and_says_why():
    whole = scan(lambda i, h, y: h + y[i], [pt.arange(y.size)], [w[0]], [y])
    with pytest.warns(ms.SlowScanWarning, match="Subtensor.* known only at run time"):
        assert has_scan(*lower([whole]))


def test_other_peoples_scans_are_left_alone():
    from pymc.pytensorf import rewrite_pregrad

    assert has_scan(rewrite_pregrad(SCANS["scalar"]()))


def test_equal_scans_become_one_loop():
    (total,) = lower([SCANS["scalar"]().sum() + SCANS["scalar"]().max()])
    assert len({v.owner for v in ancestors([total]) if v.owner and str(v.owner.op) == "Loop"}) == 1
