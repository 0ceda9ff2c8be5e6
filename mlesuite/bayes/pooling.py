"""A model's likelihood inside a user's own `pm.Model`, at that model's variables."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable, graph_replace

from mlesuite.base.errors import DataError
from mlesuite.bayes.export import with_flat_priors
from mlesuite.compiler.lock import LOCK
from mlesuite.inference.symmetric import triangle_places
from mlesuite.likelihood.layout import Block
from mlesuite.likelihood.parameters import support
from mlesuite.likelihood.random import OwnRV
from mlesuite.model.likelihood import TYPED_TIE, Likelihood


def observe(likelihood: Likelihood, name: str, params: Mapping[str, Any]) -> Variable:
    """Register the observed variable in the model on the context stack."""
    model, source = pm.Model.get_context(error_if_none=False), with_flat_priors(likelihood)
    if model is None:
        raise TypeError("`observe` adds to a PyMC model, so call it inside `with pm.Model():`.")
    if likelihood.has_latent:
        raise ValueError(
            f"{likelihood.model.title} has latent variables. Write them into your model, as its graph does."
        )
    if len(source.observed_RVs) != 1:
        raise ValueError(f"`observe` needs a model with one observed variable, and {likelihood.model.title} is none.")
    with LOCK:
        values = _guarded(source, _blocks(likelihood, source, params))
        (declared,) = source.observed_RVs
        rv, *potentials = graph_replace([declared, *source.potentials], values, strict=False)
        if isinstance(rv.owner.op, OwnRV):
            op = copy(rv.owner.op)
            op.is_guarded = True
            rv = op.make_node(*rv.owner.inputs).default_output()
        for old, potential in zip(source.potentials, potentials):
            pm.Potential(f"{name}_{old.name}", potential)
        return model.register_rv(rv, name, observed=source.rvs_to_values[declared])


def _blocks(likelihood: Likelihood, source: pm.Model, params: Mapping[str, Any]) -> dict[Variable, Variable]:
    """Each parameter of the graph as an expression of the user's numbers and variables."""
    layout = likelihood.layout
    entries: dict[int, Variable] = {}
    numbers = {label: value for label, value in params.items() if not _is_symbolic(value)}
    known = likelihood.merged({label: _packed_if_matrix(likelihood, label, value) for label, value in numbers.items()})
    if not np.isnan(known).any():
        likelihood.require_support(layout.to_internal(known))
    for label in [label for label, value in params.items() if _is_symbolic(value)]:
        where = layout.positions(label, likelihood.labels)
        if not np.isnan(known[where]).all() or entries.keys() & where:
            raise DataError(f"`{label}` is given twice, or is fixed by {likelihood.model.title}.")
        value = pt.as_tensor(_packed_if_matrix(likelihood, label, pt.as_tensor(params[label]))).astype("float64")
        if None not in value.type.shape and np.prod(value.type.shape) not in (1, len(where)):
            raise DataError(f"`{label}` needs {len(where)} value(s), and its variable has shape {value.type.shape}.")
        is_one = all(value.type.broadcastable)
        flat = pt.specify_shape(value.ravel(), 1 if is_one else len(where))
        entries |= {j: flat[0 if is_one else i] for i, j in enumerate(where)}
    known = layout.to_internal(layout.to_internal(known))  # a finite stand-in for infinity
    if absent := [label for j, label in enumerate(likelihood.labels) if np.isnan(known[j]) and j not in entries]:
        raise DataError(f"No value was given for {', '.join(absent[:10])}.")

    def assembled(block: Block) -> Variable:
        parts = [entries.get(j, pt.constant(known[j], dtype="float64")) for j in layout.positions(block.name, ())]
        return pt.stack(parts).reshape(block.shape) if block.shape else parts[0]

    return {source[block.name]: assembled(block) for block in layout.blocks if source[block.name] in source.free_RVs}


def _is_symbolic(value: Any) -> bool:
    return isinstance(value, Variable) or (isinstance(value, list | tuple) and any(map(_is_symbolic, value)))


def _packed_if_matrix(likelihood: Likelihood, label: str, value: Any) -> Any:
    """A whole covariance matrix as its lower triangle."""
    block = likelihood.layout.owners[likelihood.layout.positions(label, likelihood.labels)[0]]
    if not block.traits.symmetric or getattr(value, "ndim", 0) != len(block.shape) + 1:
        return value
    matrices = value if isinstance(value, Variable) else np.asarray(value)
    return matrices.reshape((*block.shape[:-1], -1))[..., triangle_places(block.shape[-1])[1]]


def _guarded(source: pm.Model, values: dict[Variable, Variable]) -> dict[Variable, Variable]:
    """The values, or NaN outside the support, which gives a log-density of minus infinity without a potential."""
    conditions = []
    for rv in source.free_RVs:
        lower, upper, tie = support(rv, source.rvs_to_transforms[rv])
        conditions += [pt.all((lower <= rv) & (rv <= upper)), *([] if tie is None else [pt.all(abs(tie) < TYPED_TIE)])]
    is_inside = graph_replace(pt.all(conditions), values, strict=False)
    return {rv: pt.switch(is_inside, value, np.nan) for rv, value in values.items()}
