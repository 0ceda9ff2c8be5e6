"""Sparse Hessians against dense linear algebra."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from mlesuite.compiler.function import interpreted
from mlesuite.sparse.dependence import Dependence, TooDense
from mlesuite.sparse.structure import Structure

SIZE = 30


def pattern_of(kind, rng):
    distance = abs(np.subtract.outer(range(SIZE), range(SIZE)))
    if kind in (0, 1, 2):
        return distance <= kind
    links = rng.uniform(size=(SIZE, SIZE)) < 0.06
    links[3] = kind == "with a dense row"
    return links | links.T | (distance == 0)


@pytest.mark.parametrize("kind", [0, 1, 2, "scattered", "with a dense row"])
def test_products_give_the_factor_and_its_derivatives(kind):
    rng = np.random.default_rng(0)
    pattern = pattern_of(kind, rng)
    structure = Structure(sparse.csr_array(pattern))

    def symmetric():
        values = rng.normal(size=pattern.shape) * pattern
        return values + values.T

    def entries(matrix):
        return (structure.seeds @ matrix).ravel()[structure.places]

    matrix, change, (b, z) = symmetric() + 25 * np.eye(SIZE), 1e-6 * symmetric(), rng.normal(size=(2, SIZE))
    factor, inverse = structure.factor(entries(matrix)), np.linalg.inv(matrix)
    root = np.column_stack([factor.root(column) for column in np.eye(SIZE)])
    assert factor.log_det == pytest.approx(np.linalg.slogdet(matrix)[1], abs=1e-10)
    assert_allclose(factor.solve(b), inverse @ b, atol=1e-12)
    assert_allclose(root @ root.T, inverse, atol=1e-12)
    assert_allclose(factor.root_transposed(b), root.T @ b, atol=1e-12)
    assert_allclose(factor.inverse_diagonal, inverse.diagonal(), atol=1e-12)

    ahead, behind = (structure.factor(entries(matrix + side * change)) for side in (1, -1))
    difference = (b @ (ahead.root(z) - behind.root(z)) + 0.3 * (ahead.log_det - behind.log_det)) / 2
    gradient = factor.pull_back(factor.root_cotangent(z, factor.root(z), factor.root_transposed(b)), 0.3)
    assert gradient @ entries(change) == pytest.approx(difference, rel=1e-5)
    assert structure.factor(entries(matrix - 30 * np.eye(SIZE))) is None


def test_a_dense_row_does_not_take_a_product_for_each_column():
    pattern = np.eye(500, dtype=bool)
    pattern[7] = pattern[:, 7] = True
    assert len(Structure(sparse.csr_array(pattern)).seeds) == 2


GROUPS = np.array([0, 0, 3, 5, 5, 11, 2])
MASK = pt.constant(np.array([[50.0, 0], [1, 2], [0, 3], [4, 4], [0, 0], [9, 1]]))
DENSITIES = {
    "a chain": lambda u: pt.exp(u[1:] - 0.5 * u[:-1]).sum(),
    "crossed effects": lambda u: pt.exp(u[:6][GROUPS % 6] + u[6:][GROUPS // 2]).sum(),
    "rows of a matrix": lambda u: pt.logsumexp(u.reshape((4, 3)), axis=1).sum(),
    "a design matrix": lambda u: pt.exp(pt.dot(np.eye(12)[GROUPS] + np.eye(12)[GROUPS // 2], u)).sum(),
    "a mask that is also joined": lambda u: pt.exp(
        pt.concatenate([MASK, u.reshape((6, 2)) * MASK], 1).sum(1) / 50
    ).sum(),
    "a joined vector": lambda u: pt.exp(pt.diff(pt.concatenate([u[6:], [0.0], u[:6]]))).sum(),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_the_pattern_is_that_of_the_hessian(name):
    u, point = pt.dvector(), np.random.default_rng(0).normal(size=12)
    slope = pytensor.grad(DENSITIES[name](u), u)
    function = interpreted([u], [slope])
    hessian = np.array([function(point + move)[0] - function(point)[0] for move in np.eye(12)])
    assert (Dependence([], [], u, slope).pattern(point).toarray() == (hessian != 0)).all()


def test_an_operation_without_a_rule_mixes_everything_and_has_a_limit():
    u = pt.dvector()
    dependence = Dependence([], [], u, pt.cumprod(u))
    assert dependence.pattern(np.ones(5)).toarray().all()
    with pytest.raises(TooDense):
        dependence.pattern(np.ones(10_000))
