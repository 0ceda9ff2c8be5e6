"""What in a user's PyMC model is data, and which models have no maximum likelihood."""

from collections.abc import Iterable

import pymc as pm
from pymc.data import MinibatchOp
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor import TensorType
from pytensor.tensor.random.op import RandomVariable

from mlesuite.base.errors import DataError
from mlesuite.likelihood.reader import value_of
from mlesuite.likelihood.roles import roles_in
from mlesuite.likelihood.tracing import is_statistic

LONGEST_CONSTANT = 64


def data_of(model: pm.Model) -> dict[str, Variable]:
    """What becomes an argument of the compiled code, so that a model rebuilt on other data can share it.

    That is every data container, the observed values, and each constant that looks as if it came from data.
    """
    observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    rows = {value_of(leaf).shape[:1] for leaf in graph_inputs(observed) if leaf.ndim}

    def is_data(leaf: Variable) -> bool:
        if not isinstance(leaf, Constant):
            return isinstance(leaf, SharedVariable) and leaf not in model.dim_lengths.values()
        by_row = leaf.data.size > 1 and leaf.data.shape[:1] in rows and leaf not in sizes
        return leaf in observed or by_row or is_statistic(leaf) or leaf.data.size > LONGEST_CONSTANT

    sizes = [rv.owner.inputs[1] for rv in model.basic_RVs if isinstance(rv.owner.op, RandomVariable)]
    leaves = graph_inputs([*observed, *model.basic_RVs, *model.potentials, *model.deterministics])
    chosen = [leaf for leaf in leaves if isinstance(leaf.type, TensorType) and is_data(leaf)]
    return {f"data{i}": leaf for i, leaf in enumerate(chosen)}


def latent_names(model: pm.Model, latent: str | Iterable[str] | None) -> tuple[str, ...]:
    """The user's choice, as names or as the variables themselves."""
    given = [latent] if isinstance(latent, str | Variable) else [] if latent is None else latent
    names, free = [getattr(each, "name", each) for each in given], [rv.name for rv in model.free_RVs]
    if unknown := [name for name in names if name not in free]:
        raise ValueError(f"`latent` names {unknown[0]!r}, which is none of the free variables: {', '.join(free)}.")
    return tuple(sorted(set(names)))


def refuse_what_has_no_mle(model: pm.Model, latent: tuple[str, ...]) -> None:
    roles = roles_in(model, latent)
    if not roles.parameters or not (model.observed_RVs or model.potentials):
        raise ValueError("The model needs a free variable that is not latent, and an observed variable or a potential.")
    used = ancestors([*model.basic_RVs, *model.potentials, *model.rvs_to_values.values()])
    if any(v.owner and isinstance(v.owner.op, MinibatchOp | MinibatchRandomVariable) for v in used):
        raise DataError(
            "The model uses `pm.Minibatch` or `total_size`, so its likelihood is that of a random part of the data. "
            "Maximum likelihood needs them all: pass the full arrays, and leave `total_size` out."
        )
    for rv in [*roles.parameters, *roles.latent]:
        if not rv.dtype.startswith("float"):
            raise ValueError(f"`{rv.name}` is discrete, so it has no gradient. Sum it out, or fix it with `pm.do`.")
