"""A posterior as nutpie takes it: a Python function, or machine code that needs no Python between gradients."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from mlesuite.base.progress import announce_compiling
from mlesuite.base.types import Array
from mlesuite.bayes import coordinates
from mlesuite.bayes.coordinates import Target, Whitening
from mlesuite.bayes.joint_prior import JointPrior
from mlesuite.bayes.unconstraining import constraints_of, near_origin
from mlesuite.bayes.whitening import affine, whitening_for
from mlesuite.compiler.lock import LOCK
from mlesuite.optimize.curvature import or_own_size, scales

if TYPE_CHECKING:
    from nutpie.sample import CompiledModel

NO_CALLBACK = [0, 0]


class Whitened:
    """A posterior, or a prior alone, in the sampler's coordinates, `z`."""

    @np.errstate(all="ignore")
    def __init__(self, prior: JointPrior, with_likelihood: bool = True) -> None:
        problem, near = prior.problem, prior.near
        sizes = or_own_size(scales(problem, problem.at(near))[0] if with_likelihood else np.zeros(len(near)), near)
        walls, curved, linear = constraints_of(problem, near, sizes, prior.limits, prior.slack)
        densities: list[Callable] = [problem.evaluate] if with_likelihood else []
        densities += [] if prior.log_density is None else [prior.log_density]
        self._reads_bounds, self.size = walls or curved.entry >= 0, linear.basis.shape[1]
        # The bounds under a fixed derived quantity pass through Python, as does a search for a latent mode.
        needs_python = (self._reads_bounds and prior.likelihood.fixed_derived) or prior.likelihood.has_latent
        self.compiled = prior.compiled and not needs_python
        start = near_origin(linear)
        target = Target(densities, problem.bounds, int(walls), curved, linear, affine(start, np.eye(self.size)))
        self._log_density: Any = coordinates.log_density
        self._parameters: Any = coordinates.parameters
        if self.compiled:
            target = self._compile(target)

        def log_density(whitening: Whitening, z: Array) -> tuple[float, Array]:
            return self._log_density(target._replace(whitening=whitening), z)

        self.target = target._replace(whitening=whitening_for(log_density, start))

    def _compile(self, target: Target) -> Target:
        """The same target, with its functions as callbacks."""
        from mlesuite.compiler.callback import Callback
        from mlesuite.compiler.numba_function import on_compile

        functions = [*target.densities, target.bounds] if self._reads_bounds else target.densities
        with LOCK, on_compile(cache(lambda: announce_compiling("the sampler"))):
            self._callbacks = [Callback(function.func, *function.args) for function in functions]
            pointers, count = (
                np.array([*(each.pointers for each in self._callbacks), NO_CALLBACK]),
                len(target.densities),
            )
            target = target._replace(densities=pointers[:count], bounds=pointers[count])
            self._log_density, self._parameters = _machine_code()
            self._log_density.compile_for(target, np.zeros(0))
            self._parameters.compile_for(target, np.zeros((0, 0)))
        return target

    @np.errstate(all="ignore")
    def log_density(self, z: Array) -> tuple[float, Array]:
        return self._log_density(self.target, z)

    @np.errstate(all="ignore")
    def parameters(self, z: Array) -> Array:
        """The engine's vector by chain and draw."""
        x = self._parameters(self.target, np.array(z.reshape(-1, self.size), order="C"))
        return x.reshape(*z.shape[:2], -1)

    def for_nutpie(self) -> CompiledModel:
        """A model whose one variable is `z`."""
        from nutpie.compile_pymc import CompiledPyMCModel
        from nutpie.compiled_pyfunc import from_pyfunc

        def initial_point(seed: int) -> Any:
            return np.random.default_rng(seed).uniform(-1, 1, self.size)

        if not self.compiled:
            variables = [np.dtype(float)], [(self.size,)], ["z"]
            return from_pyfunc(
                self.size,
                lambda: self.log_density,
                lambda *_: lambda z: {"z": z},
                *variables,
                make_initial_point_fn=initial_point,
            )
        from mlesuite.compiler.callback import Callback, identity

        callback = Callback(self._log_density, self.target)
        return CompiledPyMCModel(
            dims={},
            compiled_logp_func=callback,
            compiled_expand_func=identity(),
            initial_point_func=initial_point,
            shared_data={},
            shared_var_keys={},
            user_data=callback.user_data,
            n_expanded=self.size,
            shape_info=(["z"], None, [(self.size,)]),
            logp_func=self,  # nutpie holds this for as long as its threads run, and this holds the other callbacks
            expand_func=None,
            _n_dim=self.size,
            _shapes={"z": (self.size,)},
            _coords={},
        )


def feasible_point(prior: JointPrior, offset: float = 0.0) -> Array:
    """The prior's `near` point, moved inside the model's bounds and the priors' own. An `offset` moves it on."""
    near, problem = prior.near, prior.problem
    sizes = or_own_size(np.zeros(len(near)), near)
    walls, curved, linear = constraints_of(problem, near, sizes, prior.limits, prior.slack)
    size = linear.basis.shape[1]
    target = Target([], problem.bounds, int(walls), curved, linear, affine(near_origin(linear), np.eye(size)))
    return coordinates.parameters(target, offset * np.cos([range(size)]))[0]


@cache
def _machine_code() -> tuple[Any, Any]:
    from mlesuite.compiler.callback import overload_by_address
    from mlesuite.compiler.numba_function import compile_python

    overload_by_address(coordinates.call)
    return compile_python(coordinates.log_density, *coordinates.CALLEES), compile_python(coordinates.parameters)
