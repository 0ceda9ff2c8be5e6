"""Which free variables of a `pm.Model` are parameters, and which are latent."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import pymc as pm
import pytensor.scalar as ps
from pymc.distributions import transforms
from pymc.distributions.distribution import PartialObservedRV
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.linalg import Cholesky
from pytensor.tensor.shape import Reshape, Shape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, Subtensor

from mlesuite.compiler.operations import is_matrix_product
from mlesuite.likelihood.parameters import FlatRV
from mlesuite.likelihood.prior_variable import PriorRV

LINEAR = Subtensor, AdvancedSubtensor, DimShuffle, Reshape, SpecifyShape, CumOp, TypeCastingOp
"""Operations through which a scale factor passes."""

HOMOGENEOUS = ps.Identity, ps.Mul, ps.TrueDiv, ps.Sqrt, ps.Sqr, ps.Abs, ps.Neg, ps.Exp, AdvancedIncSubtensor
"""Those that keep a scale a scale, or make one of its logarithm. The last unpacks a Cholesky factor."""

FLAT = ("flat", "half_flat")


class Roles(NamedTuple):
    parameters: list[Variable]
    latent: list[Variable]
    """Their priors are part of the likelihood, and they are integrated out."""

    unread: list[Variable]
    """Latent variables that nothing observed depends on, as missing values are. They integrate to one."""


def roles_in(model: pm.Model, named: Collection[str] = ()) -> Roles:
    """A variable is latent if its prior depends on another, if it is a non-centred effect, or if it is `named`."""
    free, likelihood = model.free_RVs, [*model.observed_RVs, *model.potentials]
    non_centred = _non_centred(model, likelihood)
    latent = [
        rv
        for rv in free
        if rv.name in named or rv in non_centred or rv.name.endswith("_unobserved") or _has_parents(model, rv)
    ]
    read = set(ancestors(likelihood)) if latent else set()
    # The missing entries of a multivariate observation share its density.
    read |= {part for rv in model.observed_RVs if is_partly_observed(rv) for part in rv.owner.outputs}
    return Roles(
        [rv for rv in free if rv not in latent],
        [rv for rv in latent if rv in read],
        [rv for rv in latent if rv not in read],
    )


def is_partly_observed(rv: Variable) -> bool:
    return isinstance(rv.owner.op, PartialObservedRV)


def _has_parents(model: pm.Model, rv: Variable) -> bool:
    """Whether its prior depends on another free variable, other than through its bounds."""
    if isinstance(rv.owner.op, FlatRV | PriorRV):  # a share of a joint prior reads other parameters
        return False
    arguments = [v for v in rv.owner.inputs if getattr(v, "dtype", "").startswith("float")]
    if not _free_behind(model, arguments):
        return False
    transform = model.rvs_to_transforms[rv]
    ends = transform.get_a_and_b(rv.owner.inputs)[:2] if isinstance(transform, transforms.IntervalTransform) else ()
    through_bounds = set(ancestors([end for end in ends if isinstance(end, Variable)], model.free_RVs))
    return bool(_free_behind(model, [v for v in arguments if v not in through_bounds]))


def _non_centred(model: pm.Model, likelihood: list[Variable]) -> list[Variable]:
    """The arrays that act only in products with a scale which has no other use. As parameters they have no MLE."""
    candidates = [rv for rv in model.free_RVs if may_be_standardised(model, rv)]
    if not candidates:
        return []
    products: dict[Variable, list[Variable]] = {rv: [] for rv in candidates}
    everything = list(ancestors(likelihood))
    for v in everything:
        op = v.owner and getattr(v.owner.op, "scalar_op", v.owner.op)
        if op and (is_matrix_product(op) or isinstance(op, ps.Mul | ps.TrueDiv)):
            for factor in (_before_linear_steps(model, factor) for factor in v.owner.inputs):
                if factor in products and _free_behind(model, [v]) != {factor}:
                    products[factor].append(v)
    shapes = [v for v in everything if v.owner and isinstance(v.owner.op, Shape)]
    used_elsewhere = set(ancestors(likelihood, [*shapes, *(v for each in products.values() for v in each)]))

    def is_own_scale(rv: Variable) -> bool:
        is_positive = not isinstance(model.rvs_to_transforms[rv], transforms.SimplexTransform | None)
        return rv not in used_elsewhere and (is_positive or not rv.ndim)

    def scales_of(rv: Variable) -> set[Variable]:
        return {scale for v in products[rv] for factor in v.owner.inputs for scale in _scales(model, factor)} - {rv}

    return [rv for rv in candidates if rv not in used_elsewhere and any(map(is_own_scale, scales_of(rv)))]


def _scales(model: pm.Model, factor: Variable, is_exponent: bool = False) -> set[Variable]:
    """The free variables that change only the size of a factor. A rate of decay, which changes its shape, is none."""
    if factor in model.free_RVs or not factor.owner:
        return {factor} & set(model.free_RVs)
    op, inputs = getattr(factor.owner.op, "scalar_op", factor.owner.op), factor.owner.inputs
    if isinstance(getattr(op, "core_op", op), Cholesky):
        return _free_behind(model, inputs)
    if isinstance(op, ps.Pow) or (is_exponent and isinstance(op, ps.Mul | ps.TrueDiv)):
        is_one_number = all(all(v.type.broadcastable) for v in inputs if not _free_behind(model, [v]))
        inputs = (inputs[:1] if isinstance(op, ps.Pow) else inputs) if is_one_number else []
    elif not isinstance(op, LINEAR + HOMOGENEOUS):
        inputs = []
    return {scale for v in inputs for scale in _scales(model, v, is_exponent or isinstance(op, ps.Exp))}


def may_be_standardised(model: pm.Model, rv: Variable) -> bool:
    is_unbounded = isinstance(model.rvs_to_transforms[rv], transforms.ZeroSumTransform | None)
    is_array = any(length != 1 for length in rv.type.shape)
    return is_array and is_unbounded and rv.owner.op.name not in FLAT and not isinstance(rv.owner.op, PriorRV)


def _before_linear_steps(model: pm.Model, variable: Variable) -> Variable:
    """A product with data, such as a design matrix, is one."""
    op = variable.owner and getattr(variable.owner.op, "scalar_op", variable.owner.op)
    if isinstance(op, (*LINEAR, ps.Identity)):
        return _before_linear_steps(model, variable.owner.inputs[0])
    is_product = op and (is_matrix_product(op) or isinstance(op, ps.Mul))
    varying = [v for v in variable.owner.inputs if _free_behind(model, [v])] if is_product else []
    return _before_linear_steps(model, varying[0]) if len(varying) == 1 else variable


def _free_behind(model: pm.Model, expressions: Iterable[Variable]) -> set[Variable]:
    return set(ancestors(expressions, model.free_RVs)) & set(model.free_RVs)
