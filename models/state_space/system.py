"""The matrices of a linear Gaussian state-space model, and the shapes that users may give them in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

import mlesuite as ms
from mlesuite.base.types import Array
from mlesuite.compiler.scans import static_shape
from mlesuite.likelihood.tracing import fixed


@dataclass(frozen=True, kw_only=True)
class System:
    """A hidden state `x`, and the series `y` that it is seen through.

        y(t)   = obs_intercept   + design     x(t) + e(t),  e ~ Normal(0, obs_cov)
        x(t+1) = state_intercept + transition x(t) + u(t),  u ~ Normal(0, state_cov)

    Each is a number, a nested list, an array or a tensor. For a square matrix, a number or a vector
    stands for its diagonal. The first equation may vary with the regressors: a part that is made
    from them has time as its first axis.
    """

    design: Any
    transition: Any
    state_cov: Any
    obs_cov: Any = 0.0
    obs_intercept: Any = 0.0
    state_intercept: Any = 0.0
    diffuse: Any = False
    """Whether nothing is known of the first state, for all of it or for each entry."""

    initial_mean: Any = None
    initial_cov: Any = None
    """The distribution of the first state's other entries. By default it is the stationary one."""

    state_cov_slope: Any = 0.0
    """Each shock's variance grows by this times its state, where that is positive: a quasi-likelihood."""

    def in_full(self, series: int | None, states: int, by_row: Sequence[Variable] = ()) -> Self:
        """The same system in full shapes, with independent noise: `obs_cov` is then a vector of variances.

        Where the number of `series` is known only at run time, the observation equation must be in full already.
        """
        p, m = series, states

        def full(name: str, *shape: Any, may_vary: bool = False) -> Any:
            given = getattr(self, name)
            return given if None in shape else _in_full(name, given, shape, by_row, may_vary)

        if (self.initial_mean is None) != (self.initial_cov is None):
            raise ValueError("Give both `initial_mean` and `initial_cov`, or neither for the stationary distribution.")
        if np.shape(self.diffuse) not in ((), (m,)) or np.asarray(self.diffuse).dtype != bool:
            raise ValueError(f"`diffuse` must be True, False, or one of those for each of the {m} states.")
        noise = as_tensor(self.obs_cov)
        is_matrix = p is not None and noise.ndim == 2 and not _varies(noise, by_row)
        system = replace(
            self,
            design=full("design", p, m, may_vary=True),
            obs_intercept=full("obs_intercept", p, may_vary=True),
            obs_cov=full("obs_cov", p, p).diagonal() if is_matrix else full("obs_cov", p, may_vary=True),
            transition=full("transition", m, m),
            state_cov=full("state_cov", m, m),
            state_intercept=full("state_intercept", m),
            state_cov_slope=full("state_cov_slope", m),
            diffuse=np.broadcast_to(self.diffuse, m),
            initial_mean=full("initial_mean", m),
            initial_cov=full("initial_cov", m, m),
        )
        correlated = p and is_matrix and fixed(full("obs_cov", p, p))[~np.eye(p, dtype=bool)].any()
        return system._with_noise_as_states(full("obs_cov", p, p)) if correlated else system

    def _with_noise_as_states(self, noise: Variable) -> Self:
        p, m = self.design.type.shape[-2:]
        states, others = np.eye(m + p)[:m], np.eye(m + p)[m:]

        def block_diagonal(matrix: Variable, corner: Variable | Array) -> Variable:
            return states.T @ matrix @ states + others.T @ pt.as_tensor(corner) @ others

        given = self.initial_cov is not None
        return replace(
            self,
            design=self.design @ states + others,
            obs_cov=pt.zeros(p),
            transition=block_diagonal(self.transition, np.zeros((p, p))),
            state_cov=block_diagonal(self.state_cov, noise),
            state_intercept=self.state_intercept @ states,
            state_cov_slope=self.state_cov_slope @ states,
            diffuse=np.r_[self.diffuse, [False] * p],
            initial_mean=self.initial_mean @ states if given else None,
            initial_cov=block_diagonal(self.initial_cov, noise) if given else None,
        )


def as_tensor(value: Any) -> Variable:
    """A tensor of floats, also from nested lists that mix numbers and parameters."""
    if isinstance(value, list | tuple):
        return pt.stack([as_tensor(entry) for entry in value])
    return value.astype("float64") if isinstance(value, Variable) else pt.constant(np.array(value, float))


def _varies(array: Variable, by_row: Sequence[Variable]) -> bool:
    return not set(by_row).isdisjoint(ancestors([array]))


def _in_full(name: str, value: Any, shape: tuple[int, ...], by_row: Sequence[Variable], may_vary: bool) -> Any:
    if value is None:
        return None
    array = as_tensor(value)
    varies = _varies(array, by_row)
    if varies and not may_vary:
        raise ValueError(f"`{name}` cannot depend on the regressors. Only the observation equation may.")
    lead = [array.shape[0]] if varies else []  # the axis of time
    given = static_shape(array, len(lead))
    if None in given:
        raise ValueError(f"The shape of `{name}` is not known in advance. State it with `pt.specify_shape`.")
    if name != "design" and len(shape) == 2 and given in ((), (1,), shape[:1]):
        array = array * np.eye(shape[0])
    elif given in ((), (1,)) and (name != "design" or shape[1] == 1):
        array = array.reshape([*lead, *[1] * len(shape)]) * np.ones(shape)
    elif [n for n in given if n != 1] == [n for n in shape if n != 1] and (len(given) != 2 or given == shape):
        array = array if given == shape else array.reshape([*lead, *shape])
    else:
        raise ms.DataError(
            f"`{name}` has shape {given}, and needs {shape}. The number of series comes from the data's columns, "
            "and the number of states from the model's `states`."
        )
    return pt.specify_shape(array, (None, *shape) if varies else shape)
