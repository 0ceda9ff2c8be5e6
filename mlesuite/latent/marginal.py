"""The likelihood with the latent variables integrated out, in the form in which a search takes any likelihood."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from mlesuite.base.types import Array
from mlesuite.compiler.kernel import Kernel
from mlesuite.latent.conditional import Conditional, Mode, Start
from mlesuite.latent.joint import JointDensity
from mlesuite.latent.quadrature import Groups
from mlesuite.sparse.structure import Structure

CALLS_PER_DRAW = 8  # of the function that Newton's method calls


class Marginal:
    """`x -> (log-likelihood, gradient, [log-likelihood])`. Where there is no mode, it is minus infinity."""

    def __init__(self, conditional: Conditional, parameters: int, nodes: int = 1) -> None:
        self.conditional, self._parameters, self.nodes = conditional, parameters, nodes

    def with_nodes(self, nodes: int) -> Marginal:
        """By quadrature with so many along each dimension of a group, if that can be afforded."""
        is_affordable = nodes > 1 and self.groups.finer(nodes - 1) == nodes
        return Marginal(self.conditional, self._parameters, nodes) if is_affordable else self

    def __call__(self, x: Array) -> tuple[Array, Array, Array]:
        mode = self.conditional.mode(x)
        value, gradient = self.integral(mode, self.nodes) if mode else (-np.inf, np.zeros(len(x)))
        return np.array(value), gradient, np.array([value])

    def integral(self, mode: Mode, nodes: int) -> tuple[float, Array]:
        return self.conditional.laplace(mode) if nodes == 1 else self.groups.integral(mode, nodes)

    @cached_property
    def groups(self) -> Groups:
        return Groups(self.conditional, self._parameters)


class MarginalKernel:
    """Stands in for a graph's `Kernel`. Whether compiling pays is up to the function that Newton's method calls."""

    runs_compiled = False

    def __init__(self, joint: JointDensity, start: Start, sizes: Callable, parameters: int) -> None:
        self._joint, self._start, self._sizes, self._parameters = joint, start, sizes, parameters

    def on(self, arrays: Sequence[np.ndarray], compiled: bool) -> Marginal:
        conditional = Conditional(self._joint, self._structure(arrays[:-1]), arrays, self._start, compiled)
        return Marginal(conditional, self._parameters)

    def is_worth_compiling(self, data: Sequence[np.ndarray]) -> bool:
        return self._newton(data).is_worth_compiling(data)

    def is_worth_compiling_to_sample(self, data: Sequence[np.ndarray], iterations: int) -> bool:
        return self._newton(data).is_worth_compiling(data, CALLS_PER_DRAW * iterations)

    def _newton(self, data: Sequence[np.ndarray]) -> Kernel:
        return self._joint.derivatives(self._structure(data)).second

    def _structure(self, data: Sequence[np.ndarray]) -> Structure:
        return self._joint.structure(data, self._parameters, int(sum(self._sizes(*data))))
