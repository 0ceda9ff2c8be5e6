"""A non-centred walk, `cumsum(sigma * z)`. Its Hessian is dense in the steps, `z`, and tridiagonal in their sums."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable, graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.extra_ops import CumOp


@dataclass(frozen=True)
class Levels:
    """The transform from steps to their sums."""

    axis: int

    def forward(self, steps: Variable, *_: Variable) -> Variable:
        return pt.cumsum(steps, self.axis)

    def backward(self, levels: Variable, *_: Variable) -> Variable:
        first = levels[(*[slice(None)] * self.axis, slice(1))]
        return pt.concatenate([first, pt.diff(levels, axis=self.axis)], self.axis)

    def log_jac_det(self, *_: Variable) -> Variable:
        return pt.zeros(())


def axis_of_walk(model: pm.Model, steps: Variable) -> int | None:
    """That along which the model sums a variable, if it does."""
    sums = _sums([*model.basic_RVs, *model.potentials])
    return next((total.owner.op.axis for total in sums if _linear_form(total, steps)), None)


def from_levels(expressions: list[Variable], walks: Mapping[Variable, tuple[int, Variable]]) -> list[Variable]:
    """The same, reading each walk's levels where they summed its steps. `walks` maps steps to axis and levels."""
    replaced = {}
    for total in _sums(expressions) if walks else ():
        for steps, (axis, levels) in walks.items():
            if total.owner.op.axis == axis and (form := _linear_form(total, steps)):
                drift, scale = form
                replaced[total] = scale * levels + drift * pt.cumsum(pt.ones_like(levels), axis)
    return graph_replace(expressions, replaced) if replaced else expressions


def _sums(outputs: Sequence[Variable]) -> list[Variable]:
    return [v for v in ancestors(outputs) if v.owner and isinstance(v.owner.op, CumOp) and v.owner.op.mode == "add"]


def _linear_form(total: Variable, steps: Variable) -> tuple[Variable, Variable] | None:
    """The drift and the scale, if it sums `drift + scale * steps`, and they are the same at every step."""

    def form(term: Variable) -> tuple[Variable, Variable] | None:
        if term is steps:
            return pt.zeros((), "float64"), pt.ones((), "float64")
        op = getattr(term.owner and term.owner.op, "scalar_op", None)
        if not isinstance(op, ps.Add | ps.Mul | ps.Identity):
            return None
        varying = [v for v in term.owner.inputs if not v.type.broadcastable[total.owner.op.axis]]
        if len(varying) != 1 or not (inner := form(varying[0])):
            return None
        others = [v for v in term.owner.inputs if v is not varying[0]]
        if isinstance(op, ps.Mul):
            return pt.mul(inner[0], *others), pt.mul(inner[1], *others)
        return pt.add(inner[0], *others), inner[1]

    return form(total.owner.inputs[0])
