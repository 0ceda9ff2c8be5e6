"""NumPy source gives what PyTensor's own Python machine does, and changes no input."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mlesuite.compiler.function import Density, interpreted

a, v, s, i = pt.dmatrix("a"), pt.dvector("v"), pt.dscalar("s"), pt.ivector("i")
RNG = np.random.default_rng(0)
VALUES = np.asfortranarray(RNG.normal(size=(5, 3))), RNG.normal(size=3), np.array(0.7), np.int32([4, 0, -1, 0])

GRAPHS = {
    "broadcasting": a * v + s - v[:, None].T / a.sum(axis=1, keepdims=True),
    "sums": pt.concatenate([a.sum(axis=0), a.sum(axis=1), a.max(axis=0), (a > 0).sum(axis=1), a.prod()[None]]),
    "repeated rows": a[i] * a[i].inc(v)[i],
    "rows gain a scalar": a[i].inc(s),
    "cells": a[i, i % 3].inc(s)[::-1, 1:].set(v[:2]),
    "a mask": a[a[:, 0] > 0].inc(v),
    "a scalar switch": pt.switch(s > 0, s, 2) * pt.switch(a > s, v, s),
    "linear algebra": pt.linalg.solve(a.T @ a, v) + pt.diag(pt.linalg.cholesky(a.T @ a)),
    "operations made of graphs": pt.special.logsumexp(a, axis=1).sum() * pt.diag(v) + pt.special.softmax(v),
    "special functions": pt.softplus(800 * v) + pt.sigmoid(v) + pt.gammaln(1 + v**2) + pt.log1mexp(-(v**2)),
    "booleans in a sum": pt.add(i, s > 0, s > 0.5).sum() * v,
    "an empty maximum": pt.exp(pt.special.logsumexp(v[v > 9])) + s,
    "integers": (i // 2 + i % 3).astype("float64").sum() * pt.clip(v, -0.5, s),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_values_and_gradients(name):
    outputs = [GRAPHS[name], *pt.grad(pt.sin(GRAPHS[name]).sum(), [a, v, s], disconnected_inputs="ignore")]
    with pytensor.config.change_flags(cxx=""):
        expected = pytensor.function([a, v, s, i], outputs, mode="FAST_COMPILE", on_unused_input="ignore")(*VALUES)
    arguments = [value.copy(order="K") for value in VALUES]
    for ours, theirs in zip(interpreted([a, v, s, i], outputs)(*arguments), expected):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert_allclose(ours, theirs, rtol=1e-10, atol=1e-13)
    for argument, value in zip(arguments, VALUES):
        assert_array_equal(argument, value)


def test_an_axis_of_length_one_is_not_stretched_unless_declared():
    with pytest.raises(ValueError, match="shapes of two arrays differ"):
        interpreted([a, v], [a * v])(np.ones((2, 3)), np.ones(1))


def test_a_branch_that_is_not_taken_does_not_spoil_the_gradient():
    total = pt.switch(v > 0, pt.sqrt(v), 0).sum()
    _, gradient = Density([v], [total, pt.grad(total, v)], "a test").interpreted(np.array([4.0, -1.0]))
    assert gradient.tolist() == [0.25, 0]
