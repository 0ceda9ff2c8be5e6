"""A parameter as a PyMC variable under a joint prior, which need not be a product of conditional distributions.

Its log-density is its share of the prior's factors. Its draws are its part of one draw of all the parameters.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable, graph_replace
from pytensor.tensor.random.op import RandomVariable

from mlesuite.base.types import Array
from mlesuite.likelihood.random import OwnRV, gufunc_axes


class JointDrawRV(OwnRV):
    """One row of some draws, which are made when they are first needed."""

    name, dtype = "joint_draw", "float64"
    __props__ = (*RandomVariable.__props__, "draws", "length")

    def __init__(self, draws: Callable[[], Array], length: int, **properties: Any) -> None:
        super().__init__(**{"signature": "->(parameter)"} | properties)
        self.draws, self.length = draws, length

    def _supp_shape_from_params(self, *_: Any, **__: Any) -> tuple[int]:
        return (self.length,)

    def rng_fn(self, rng: np.random.Generator, size: Any) -> Array:
        return rng.choice(self.draws(), size)


@dataclass(frozen=True, eq=False)
class Share:
    """A parameter as its model `declared` it, with its factors of the prior in terms of itself and `others`."""

    declared: Variable
    transform: Transform | None
    log_density: Variable
    others: Sequence[Variable]
    entries: slice
    start: Array


class PriorRV(OwnRV):
    """Its parameters are the joint draw, and then the `others` of its `Share`."""

    name, dtype = "joint_prior", "float64"
    _print_name = ("JointPrior", "\\operatorname{JointPrior}")
    __props__ = (*RandomVariable.__props__, "share")

    def __init__(self, share: Share, **properties: Any) -> None:
        super().__init__(**properties)
        self.share = share

    @classmethod
    def of(cls, share: Share, *parameters: Variable) -> Variable:
        *inputs, output = gufunc_axes([*parameters, share.declared])
        return cls(share, signature=f"{','.join(inputs)}->{output}").dist(*parameters)

    def declared(self, *parameters: Variable) -> Variable:
        """The variable as the model declared it, given these earlier ones."""
        return graph_replace(self.share.declared, dict(zip(self.share.others, parameters[1:])), strict=False)

    def _supp_shape_from_params(self, *_: Any, **__: Any) -> tuple[int, ...]:
        return self.share.start.shape

    def logp(self, value: Variable, /, *parameters: Variable) -> Variable:
        share = self.share
        given = dict(zip(share.others, parameters[1:])) | {share.declared: value.reshape(share.start.shape)}
        own = pm.logp(self.declared(*parameters), value, warn_rvs=False).sum()
        return own + graph_replace(share.log_density, given, strict=False)

    def rng_fn(self, rng: np.random.Generator, joint: Array, *rest: Any) -> Array:
        if rest[-1] is not None and prod(rest[-1]) != 1:
            raise NotImplementedError("Parameters under a joint prior are drawn together, one draw at a time.")
        return joint[..., self.share.entries].reshape(self.share.start.shape).copy()


_support_point.register(PriorRV, lambda op, *_: pt.as_tensor(op.share.start))


class AsDeclared(Transform):
    """The transform that the model gave the parameter, which reads the arguments that it was declared with."""

    def __init__(self, op: PriorRV) -> None:
        assert op.share.transform is not None
        self.op, self.transform = op, op.share.transform
        self.name, self.ndim_supp = self.transform.name, self.transform.ndim_supp

    def _arguments(self, inputs: Sequence[Variable]) -> list[Variable]:
        return self.op.declared(*inputs[2:]).owner.inputs

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        return self.transform.forward(value, *self._arguments(inputs))

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        return self.transform.backward(value, *self._arguments(inputs))

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        return self.transform.log_jac_det(value, *self._arguments(inputs)).sum()
