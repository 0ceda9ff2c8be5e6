"""The joint log-density of the observations and the latent variables, `u`, with its derivatives up to the third.

"The Hessian" is minus the second derivative in `u`. It is measured by its products with a few seed vectors.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import FunctionGraph, Variable, clone_replace, graph_replace
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.tensor.rewriting.math import local_pow_specialize

from mlesuite.base.errors import DataError
from mlesuite.compiler.kernel import Kernel
from mlesuite.compiler.lock import LOCK, built_once
from mlesuite.sparse.dependence import Dependence, Pattern, TooDense
from mlesuite.sparse.structure import Structure

MOST_SEEDS = 3  # in one call: those of a chain
KEPT_PATTERNS = 8
ANY_COUNT = 2**40  # of weights, of which only the last are read


class JointDensity:
    """Each function takes `(*data, weights, x, u, ...)`. The `weights` are those of the observations' terms."""

    def __init__(self, inputs: Sequence[Variable], prior: Variable, observed: Variable, title: str) -> None:
        *data, x, u = inputs
        self._data, self._x, self._u, self._title = data, x, u, title
        self._prior, self._observed = _simplified([prior, observed])
        self._weights = pt.dvector("weights")
        self._inputs = [*data, self._weights, x, u]
        self._weighted = self._observed * self._weights[-self._observed.shape[0] :]
        self._value = self._prior.sum() + self._weighted.sum()
        (self._slope,) = _simplified([_gradient(self._value, u)])
        self._derivatives: dict[int, Derivatives] = {}
        self._kept: OrderedDict[tuple, Any] = OrderedDict()

    def derivatives(self, structure: Structure) -> Derivatives:
        count = min(len(structure.seeds), MOST_SEEDS)
        with LOCK:
            if count not in self._derivatives:
                self._derivatives[count] = Derivatives(self._inputs, self._value, self._slope, count, self._title)
            return self._derivatives[count]

    @built_once
    def at_point(self) -> Kernel:
        """`(...) -> [value, gradient in u, gradient in x]`."""
        return Kernel(self._inputs, [self._value, self._slope, _gradient(self._value, self._x)], "")

    @built_once
    def of_mode(self) -> Kernel:
        """`(..., a, v) -> [value, gradient in x]` of `a * value + v @ slope`."""
        a, v = pt.dscalar(), pt.dvector()
        total = a * self._value + (v * self._slope).sum()
        return Kernel([*self._inputs, a, v], [total, _gradient(total, self._x)], "")

    @built_once
    def by_term(self) -> Kernel:
        """`(..., shares) -> [value, gradient in u, gradient in x, terms]`, where `value = shares @ terms`."""
        shares = pt.dvector()
        total = (shares * self._terms).sum()
        outputs = [total, _gradient(total, self._u), _gradient(total, self._x), self._terms]
        return Kernel([*self._inputs, shares], outputs, "")

    @cached_property
    def _terms(self) -> Variable:
        return pt.concatenate([self._prior, self._weighted])

    # Sparsity, which holds whatever the weights, `x` and `u` are

    def structure(self, data: Sequence[np.ndarray], parameters: int, size: int) -> Structure:
        """That of the Hessian in `size` latent variables."""
        try:
            return self._from_pattern(self._of_slope, Structure, data, parameters, size)
        except TooDense:
            raise DataError(
                f"The {size:,} latent variables of {self._title} are too closely linked to be integrated out: their "
                "Hessian is too dense to factorise. Write a walk by its levels, as `pm.GaussianRandomWalk` and `pm.AR` "
                "do, or as `cumsum(sigma * z)`. Or use fewer latent variables, or `pm.sample`."
            ) from None

    def groups_of_terms(self, data: Sequence[np.ndarray], parameters: int, groups: np.ndarray) -> np.ndarray | None:
        """The group that each term of `by_term` reads, or the first if none. None if a term reads several."""

        def find(pattern: Pattern) -> np.ndarray | None:
            (terms, latent), found = pattern.nonzero(), np.zeros(pattern.shape[0], int)
            found[terms] = groups[latent]
            return found if (found[terms] == groups[latent]).all() else None

        with suppress(TooDense):
            return self._from_pattern(self._of_terms, find, data, parameters, len(groups))
        return None

    def _from_pattern[T](
        self, dependence: Dependence, build: Callable[[Pattern], T], data: Sequence[np.ndarray], *sizes: int
    ) -> T:
        """The latest are kept, since a bootstrap changes only data that the pattern does not depend on."""
        read = [sha256(np.ascontiguousarray(data[i])).digest() for i in {*dependence.reads, *self._of_slope.reads}]
        key = dependence, sizes, *(array.shape for array in data), *read
        with LOCK.mutex:
            if key not in self._kept:
                weights = np.broadcast_to(1.0, ANY_COUNT)
                self._kept[key] = build(dependence.pattern(*data, weights, *map(np.zeros, sizes)))
            self._kept.move_to_end(key)
            if len(self._kept) > KEPT_PATTERNS:
                self._kept.popitem(last=False)
            return self._kept[key]

    @built_once
    def _of_terms(self) -> Dependence:
        return Dependence(self._data, [self._weights, self._x], self._u, self._terms)

    @built_once
    def _of_slope(self) -> Dependence:
        return Dependence(self._data, [self._weights, self._x], self._u, self._slope)


class Derivatives:
    """The Hessian's products with `count` seeds, and their own gradient."""

    def __init__(self, inputs: list[Variable], value: Variable, slope: Variable, count: int, title: str) -> None:
        self.count, self._inputs, self._title = count, inputs, title
        self._seeds = [pt.dvector() for _ in range(count)]
        self._value, self._slope = value, slope
        first, *others = self._seeds
        (product,) = _simplified([_gradient((slope * first).sum(), inputs[-1])])
        self._products = [product, *(graph_replace(product, {first: seed}, strict=False) for seed in others)]

    @built_once
    def second(self) -> Kernel:
        """`(..., *seeds) -> [value, the slope and then minus each product, end to end]`."""
        outputs = [self._value, pt.concatenate([self._slope, *self._products])]
        return Kernel([*self._inputs, *self._seeds], outputs, self._title)

    @built_once
    def third(self) -> Kernel:
        """`(..., *seeds, *cotangents) -> [value, gradient in x and u]` of minus the sum of `cotangent @ product`."""
        cotangents = [pt.dvector() for _ in self._seeds]
        total = sum((cotangent * product).sum() for cotangent, product in zip(cotangents, self._products))
        gradient = pt.concatenate(_gradient(total, self._inputs[-2:]))
        return Kernel([*self._inputs, *self._seeds, *cotangents], [total, gradient], "")


def _simplified(outputs: list[Variable]) -> list[Variable]:
    """Ready to be differentiated again. The third derivative of a square is undefined at zero if it is left a power."""
    graph = FunctionGraph(outputs=rewrite_pregrad(clone_replace(outputs)), copy_inputs=False)  # it rewrites in place
    dfs_rewriter(local_pow_specialize).rewrite(graph)
    return graph.outputs


def _gradient(cost: Variable, variables: Variable | list[Variable]) -> Variable:
    return pt.grad(cost, variables, disconnected_inputs="ignore")
