"""A model and its priors as a plain `pm.Model`, in which the priors are the free variables' own distributions."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.shape_utils import change_dist_size
from pytensor.compile import SharedVariable
from pytensor.graph import Variable, graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorType

from mlesuite.base.types import Array
from mlesuite.bayes import prior_draws, priors
from mlesuite.bayes.joint_prior import JointPrior
from mlesuite.bayes.quantities import Quantities
from mlesuite.bayes.target import feasible_point
from mlesuite.compiler.lock import LOCK
from mlesuite.likelihood.parameters import support, traits_of
from mlesuite.likelihood.prior_variable import AsDeclared, JointDrawRV, PriorRV, Share
from mlesuite.likelihood.roles import roles_in
from mlesuite.likelihood.tracing import is_constant
from mlesuite.model.likelihood import Likelihood

POOL = 4000  # draws of a joint prior, from which PyMC's own predictive sampling picks


def with_flat_priors(likelihood: Likelihood) -> pm.Model:
    specification = likelihood.model
    with LOCK:
        model = specification.build(specification.inputs(likelihood.data), likelihood.coords)[0]
        return pm.do(model, specification.constants()) if specification.constants() else model


def with_priors(likelihood: Likelihood, given: priors.Priors | None) -> pm.Model:
    """A parameter that its prior and its support tie to no other gets an ordinary distribution."""
    guess = likelihood.layout.pack(likelihood.model.start(likelihood.data) | likelihood.model.constants())
    prior = JointPrior(likelihood, priors.resolve(likelihood, given), guess, compiled=False)
    start, source = likelihood.layout.unpack(feasible_point(prior)), with_flat_priors(likelihood)
    with LOCK, pm.Model(coords=likelihood.coords, model=None) as model:
        quantities, parameters = Quantities(likelihood, source.named_vars), roles_in(source).parameters
        factors = {factor.name: factor.logp(quantities) for factor in prior.factors}
        for rv in parameters:
            if traits_of(rv).sorts_labels and prior.orders_labels:
                factors[f"the order of {rv.name}"] = pt.switch(pt.all(pt.diff(rv) > 0), 0.0, -np.inf)
        own = _own_distributions(source, prior, factors)
        joint = JointDrawRV(_joint_draws(prior, {name: start[name] for name in own}), likelihood.layout.size).dist()
        for data in source.data_vars:
            model.register_data_var(data)
        replaced: dict[Variable, Variable] = {}
        for rv in source.free_RVs:
            if rv not in parameters:
                dist, transform = graph_replace(rv, replaced, strict=False), source.rvs_to_transforms[rv]
            elif rv.name in own:
                dist, transform = own[rv.name]
            else:
                share = _share(source, rv, factors, likelihood.layout.slices[rv.name], start[rv.name])
                dist = PriorRV.of(share, joint, *(replaced.get(other, other) for other in share.others))
                transform = share.transform and AsDeclared(dist.owner.op)
            replaced[rv] = model.register_rv(dist, rv.name, dims=_dims(source, rv), default_transform=transform)
            replaced[rv].tag.traits = traits_of(rv)
        _copy_the_rest(source, replaced)
    return model


def _own_distributions(source: pm.Model, prior: JointPrior, factors: Mapping[str, Variable]) -> dict[str, tuple]:
    """The distribution and the transform of each parameter that is independent of the others."""
    layout, tied, ends = prior.likelihood.layout, set(), {}
    for rv in roles_in(source).parameters:
        transform = source.rvs_to_transforms[rv]
        *bounds, tie = support(rv, transform)
        bounds = [pt.as_tensor(end) for end in bounds]
        is_box = tie is None and not getattr(transform, "ndim_supp", 0) and all(map(is_constant, bounds))
        if is_box and not (traits_of(rv).sorts_labels and prior.orders_labels):
            ends[rv] = [priors.value_of(end) for end in bounds]
        tied |= _parameters_behind(source, bounds)
    whole = {}
    for factor in prior.factors:
        entries = layout.positions(factor.name, ()) if factor.name in layout.slices else None
        if isinstance(factor.dist, Variable) and factor.entries == entries:
            whole[factor.name] = factor.dist
        else:
            tied |= _parameters_behind(source, [factors[factor.name]])
    found = {rv.name: _truncated(source, rv, whole.get(rv.name), *ends[rv]) for rv in ends if rv not in tied}
    return {name: each for name, each in found.items() if each is not None}


def _truncated(source: pm.Model, rv: Variable, dist: Variable | None, low: Array, high: Array) -> tuple | None:
    """None if PyMC cannot cut the prior to these ends."""
    shape = rv.type.shape
    if dist is None or isinstance(dist.owner.op, FlatRV):
        if np.isfinite(low).all() and np.isfinite(high).all():
            return pm.Uniform.dist(low, high, shape=shape), pm.util.UNSET
        return rv.owner.clone().default_output(), source.rvs_to_transforms[rv]
    if isinstance(dist.owner.op, HalfFlatRV) or getattr(dist.owner.op, "ndim_supp", 0) > 0:
        return None
    own_low, own_high = (priors.value_of(pt.as_tensor(end)) for end in support(dist)[:2])
    if (own_low >= low).all() and (own_high <= high).all():
        return change_dist_size(dist, shape), pm.util.UNSET
    ends = [None if np.isinf(end).all() else end for end in (np.maximum(low, own_low), np.minimum(high, own_high))]
    try:
        truncated = pm.Truncated.dist(dist, *ends, shape=shape)
        pm.logp(truncated, rv.type())
    except NotImplementedError:
        return None
    return truncated, pm.util.UNSET


def _share(source: pm.Model, rv: Variable, factors: Mapping[str, Variable], entries: slice, start: Array) -> Share:
    """A factor goes to the last of the parameters that it reads."""

    def last(factor: Variable) -> Variable | None:
        return max(_parameters_behind(source, [factor]), key=source.free_RVs.index, default=None)

    log_density = pt.add(0.0, *(factor for factor in factors.values() if last(factor) is rv)).astype("float64")
    read = list(ancestors([log_density, *rv.owner.inputs], source.free_RVs))
    data = [v for v in read if isinstance(v, SharedVariable) and isinstance(v.type, TensorType)]
    others = [other for other in source.free_RVs if other in read and other is not rv]
    return Share(rv, source.rvs_to_transforms[rv], log_density, [*others, *data], entries, np.asarray(start))


def _joint_draws(prior: JointPrior, independent: Mapping[str, Array]) -> Callable[[], Array]:
    """The `independent` parameters are held, so their priors may be flat."""
    return cache(partial(_draw_the_rest, prior.likelihood, prior.factors, independent, prior.near))


def _draw_the_rest(whole: Likelihood, factors: Sequence[priors.Prior], held: Mapping[str, Array], near: Array) -> Array:
    likelihood = Likelihood(whole.model, whole.data, held)
    near = np.where(likelihood.free, near, likelihood.layout.to_internal(likelihood.held))
    factors = [factor for factor in factors if factor.name not in held]
    prior = JointPrior(likelihood, factors, near, prior_draws.is_worth_compiling(POOL))
    return likelihood.layout.to_internal(prior_draws.draw(prior, POOL, np.random.default_rng(0))[0])


def _copy_the_rest(source: pm.Model, replaced: Mapping[Variable, Variable]) -> None:
    """The observed variables, deterministics and potentials, into the model on the context stack."""
    model, rest = pm.modelcontext(None), [*source.observed_RVs, *source.deterministics, *source.potentials]
    for old, new in zip(rest, graph_replace(rest, replaced, strict=False)):
        if old in source.observed_RVs:
            model.register_rv(new, old.name, observed=source.rvs_to_values[old], dims=_dims(source, old))
        else:
            (pm.Potential if old in source.potentials else pm.Deterministic)(old.name, new, dims=_dims(source, old))


def _parameters_behind(source: pm.Model, expressions: Sequence[Variable]) -> set[Variable]:
    return set(ancestors(expressions, source.free_RVs)) & set(source.free_RVs)


def _dims(source: pm.Model, variable: Variable) -> tuple | None:
    return source.named_vars_to_dims.get(variable.name)
