"""Read a user's PyMC model: what is data, what is a parameter, and what has no maximum likelihood."""

from functools import lru_cache

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.data import MinibatchOp
from pymc.distributions.dist_math import check_parameters
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable, graph_replace
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.basic import StudentTRV

from mlesuite.base.errors import DataError
from mlesuite.likelihood.compiler import interpreted
from mlesuite.likelihood.distributions import StudentErrors
from mlesuite.likelihood.graph import Graph, Outputs
from mlesuite.likelihood.lock import LOCK
from mlesuite.likelihood.parameters import Traits, support, traits_of
from mlesuite.likelihood.precision import initial_point


@lru_cache(maxsize=16)
def graph_of(model: pm.Model, variables: tuple, shapes: tuple) -> Graph:
    """Compiled once for a model, unless it has gained variables or its data have changed shape."""
    with LOCK:
        rows = {interpreted([], [model.rvs_to_values[rv].shape])()[0][:1].prod() for rv in model.observed_RVs}
        shapes_of = dict(zip(model.deterministics, _shapes(model, model.deterministics)))
        by_row = {
            v.name: v
            for v, shape in shapes_of.items()
            if shape[:1] and np.prod(shape) > (20 if shape[0] in rows else 100)
        }
        states = {name: v for name, v in by_row.items() if len(rows) == 1 and shapes_of[v] == (*rows,)}
        outputs = Outputs(states=states, extra={name: v for name, v in by_row.items() if name not in states})
        endless = _degrees_of_freedom(model)
        return Graph(
            model,
            data_of(model),
            outputs,
            "your PyMC model",
            terms=_terms,
            traits=lambda rv: Traits(allow_infinite=True, null=np.inf) if rv in endless else traits_of(rv),
        )


def _shapes(model: pm.Model, variables: list[Variable]) -> list[tuple[int, ...]]:
    point = initial_point(model)
    values = {rv: pt.constant(point[rv.name]) for rv in model.free_RVs}
    values |= {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    return [value.shape for value in interpreted([], graph_replace(variables, values, strict=False))()]


def data_of(model: pm.Model) -> dict[str, Variable]:
    """What becomes an argument of the compiled code: data containers, observed values and long constants."""
    observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    leaves = graph_inputs([*observed, *model.basic_RVs, *model.potentials, *model.deterministics])
    chosen = [
        v
        for v in leaves
        if hasattr(v, "dtype")
        and (v.ndim or v not in model.dim_lengths.values())
        and (isinstance(v, SharedVariable) or v in observed or (isinstance(v, Constant) and v.data.size > 64))
    ]
    return {f"data{i}": v for i, v in enumerate(dict.fromkeys(chosen))}


def _terms(rv: Variable, value: Variable) -> Variable:
    """PyMC's own log-density, but for the t, where that is wrong at a very large `nu`."""
    if not isinstance(rv.owner.op, StudentTRV):
        return pm.logp(rv, value)
    nu, mu, sigma = (pt.cast(v, "float64") for v in rv.owner.op.dist_params(rv.owner))
    return check_parameters(StudentErrors().logp(value - mu, sigma**2, nu), nu > 0, sigma > 0)


def _degrees_of_freedom(model: pm.Model) -> set[Variable]:
    """The free variables that are a t's `nu`, up to a constant, and that have no upper bound."""
    found = set()
    for rv in model.observed_RVs:
        if isinstance(rv.owner.op, StudentTRV):
            steps = [v for v in ancestors(rv.owner.op.dist_params(rv.owner)[:1], model.free_RVs) if v.owner]
            free = [v for v in steps if v in model.free_RVs]
            plain = all(
                isinstance(v.owner.op, DimShuffle) or getattr(v.owner.op, "scalar_op", None) in (ps.add, ps.identity)
                for v in steps
                if v not in free
            )
            if plain and len(free) == 1:
                low, high, _ = support(free[0], model.rvs_to_transforms[free[0]])
                found |= {free[0]} if np.inf in (high,) and -np.inf not in (low,) else set()
    return found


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
