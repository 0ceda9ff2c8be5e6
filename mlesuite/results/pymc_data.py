"""What in a user's PyMC model is data, and which models have no maximum likelihood."""

import pymc as pm
from pymc.data import MinibatchOp
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor import TensorType
from pytensor.tensor.random.op import RandomVariable

from mlesuite.base.errors import DataError
from mlesuite.likelihood.parameters import support
from mlesuite.likelihood.prior_variable import PriorRV
from mlesuite.likelihood.reader import value_of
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


def refuse_what_has_no_mle(model: pm.Model) -> None:
    if not model.free_RVs or not (model.observed_RVs or model.potentials):
        raise ValueError("The model needs a free variable, and an observed variable or a potential.")
    used = ancestors([*model.basic_RVs, *model.potentials, *model.rvs_to_values.values()])
    if any(v.owner and isinstance(v.owner.op, MinibatchOp | MinibatchRandomVariable) for v in used):
        raise DataError(
            "The model uses `pm.Minibatch` or `total_size`, so its likelihood is that of a random part of the data. "
            "Maximum likelihood needs them all: pass the full arrays, and leave `total_size` out."
        )
    for rv in model.free_RVs:
        if rv.name.endswith("_unobserved"):  # PyMC's name for values that it would impute
            raise DataError(f"`{rv.name.removesuffix('_unobserved')}` has missing values. Drop those rows.")
        if not rv.dtype.startswith("float"):
            raise ValueError(f"`{rv.name}` is discrete, so it has no gradient. Sum it out, or fix it with `pm.do`.")
        if isinstance(rv.owner.op, PriorRV):  # its share of a joint prior reads other parameters, none of them latent
            continue
        ends = [end for end in support(rv, model.rvs_to_transforms[rv])[:2] if isinstance(end, Variable)]
        through_bounds = set(ancestors(ends, model.free_RVs)) - {rv}
        arguments = [
            v for v in rv.owner.inputs if getattr(v, "dtype", "").startswith("float") and v not in through_bounds
        ]
        if parents := [v.name for v in ancestors(arguments, model.free_RVs) if v in model.free_RVs]:
            raise ValueError(
                f"The prior of `{rv.name}` depends on `{parents[0]}`, which makes it a latent variable. Maximum "
                "likelihood would have to integrate it out, and nothing is integrated here. Use `pm.sample`."
            )
