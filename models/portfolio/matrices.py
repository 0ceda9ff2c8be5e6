"""Symmetric matrices as parameters: their lower triangles, row by row."""

from collections.abc import Sequence
from functools import lru_cache
from math import isqrt

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable

import mlesuite as ms
from mlesuite.base.types import Array
from mlesuite.inference.symmetric import triangle, triangle_places


@lru_cache(maxsize=16)
def pairs(names: Sequence[str]) -> tuple[str, ...]:
    """The labels of a lower triangle."""
    return tuple(f"{row}, {column}" for i, row in enumerate(names) for column in names[: i + 1])


def centred(y: Array) -> tuple[Array, Array]:
    """The columns' means, and the deviations from them."""
    means = np.ones(len(y)) @ y / len(y)
    return means, y - means


def positive_definite(name: str, *dims: str) -> Variable:
    """A matrix that is flat in its entries. Where it is not positive definite the likelihood is undefined.

    The last of the `dims` is that of the triangle, and any before it make a stack of matrices.
    """
    size = len(pm.modelcontext(None).coords[dims[-1]])
    identity = triangle(np.eye(isqrt(2 * size)))
    lower = np.where(identity, 0.0, -np.inf)
    packed = ms.parameter(name, lower, dims=dims, transform=ByCholesky(size), symmetric=True)
    return packed[..., triangle_places(size)[0]]


class ByCholesky(Transform):
    """For PyMC's own optimisers and samplers: the Cholesky factor, with the log of its diagonal."""

    name = "cholesky"
    ndim_supp = 1
    support = "positive definite"

    def __init__(self, size: int) -> None:
        self.places = triangle_places(size)[0]
        self.cells = np.tril_indices(len(self.places))
        self.diagonal = self.places.diagonal().copy()

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        factor = pt.linalg.cholesky(value[..., self.places])[..., *self.cells]
        return factor[..., self.diagonal].set(pt.log(factor[..., self.diagonal]))

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        factor = pt.tril(value[..., self.diagonal].set(pt.exp(value[..., self.diagonal]))[..., self.places])
        return (factor @ factor.mT)[..., *self.cells]

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        d = len(self.diagonal)
        return d * np.log(2) + value[..., self.diagonal] @ (d + 1.0 - np.arange(d))
