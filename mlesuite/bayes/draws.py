"""A posterior's draws, read back for the fit that they belong to."""

import json
from functools import singledispatch

import numpy as np
import xarray as xr

from mlesuite.base.types import ROUNDING, Array
from mlesuite.bayes import priors
from mlesuite.bayes.groups import derived_draws, of_each_draw, variable_name
from mlesuite.bayes.quantities import Quantities
from mlesuite.inference.estimates import Estimates
from mlesuite.latent.graph import LatentGraph


def identity(fit: Estimates) -> dict[str, str]:
    """The attributes by which a posterior is known to be this fit's."""
    fixed = fit.params[~fit.likelihood.free].to_dict() | fit.likelihood.fixed_derived
    return {"model": fit.model.title, "fixed": json.dumps(fixed), "regressors": json.dumps(_checksums(fit))}


def _checksums(fit: Estimates) -> list[float]:
    """One for each array beside the observations. It changes with their values or their order, and not by rounding."""
    arrays = [np.nan_to_num(array).ravel() for array in fit.data.arrays.values() if array is not fit.data.y]
    return [float(np.average(abs(array) + array / 2, weights=2 + np.cos(range(len(array))))) for array in arrays]


def _require_own(fit: Estimates, post: xr.DataTree) -> None:
    if not {"chain", "draw"} <= set(post["posterior"].dims):
        raise ValueError("`post` needs its dimensions `chain` and `draw`. Select with a list, as in `chain=[0]`.")
    ours = identity(fit)
    theirs = ours | post["posterior"].attrs
    if theirs["model"] != ours["model"]:
        raise ValueError(f"This posterior is of {theirs['model']}, and the fit of {ours['model']}.")
    if theirs["fixed"] != ours["fixed"]:
        raise ValueError(f"This posterior holds {theirs['fixed']} fixed, and the fit {ours['fixed']}.")
    pairs = [(json.loads(ours["regressors"]), json.loads(theirs["regressors"]))]
    if "observed_data" in post and "model" in post["posterior"].attrs:
        observed = np.concatenate([np.ravel(array) for array in post["observed_data"].data_vars.values()])
        pairs.append((fit.likelihood.scored_rows(fit.data.y).ravel(), observed))
    if any(len(a) != len(b) or not np.allclose(a, b, rtol=ROUNDING, atol=0, equal_nan=True) for a, b in pairs):
        raise ValueError("This posterior was sampled on other data than the fit's, or on columns in another order.")


@singledispatch
def natural_draws(fit: Estimates, post: xr.DataTree, group: str = "posterior") -> Array:
    """The parameters by chain and draw. What `post` lacks must be fixed."""
    _require_own(fit, post)
    likelihood, posterior = fit.likelihood, post[group]
    lead = posterior.sizes["chain"], posterior.sizes["draw"]
    draws = np.tile(likelihood.held, (*lead, 1))
    for name, where in likelihood.layout.slices.items():
        if name in posterior:
            draws[..., where] = posterior[name].transpose("chain", "draw", ...).to_numpy().reshape(*lead, -1)
        elif likelihood.free[where].any():
            raise ValueError(f"This posterior has no draws of `{name}`. Pass the one that `fit.sample()` gave.")
    return draws


def vectors(fit: Estimates, post: xr.DataTree) -> Array:
    """The engine's vector by chain and draw."""
    return fit.likelihood.layout.to_internal(natural_draws(fit, post))


def joint_vectors(fit: Estimates, post: xr.DataTree) -> Array:
    """The same, followed by any latent variables."""
    x, graph = vectors(fit, post), fit.likelihood.graph
    if not isinstance(graph, LatentGraph):
        return x
    if absent := [name for name in graph.latent_names if name not in post["posterior"]]:
        raise ValueError(f"This posterior has no draws of `{absent[0]}`. Pass the one that `fit.sample()` gave.")
    values = [post["posterior"][name].transpose("chain", "draw", ...).to_numpy() for name in graph.latent_names]
    u = [graph.unconstrained([v[at] for v in values], fit.likelihood.arrays, x[at]) for at in np.ndindex(x.shape[:2])]
    return np.concatenate([x, np.reshape(u, (*x.shape[:2], -1))], axis=-1)


def labelled_draws(fit: Estimates, post: xr.DataTree) -> Array:
    """The parameters and then the derived quantities, by chain and draw."""
    derived = derived_draws(fit.likelihood, vectors(fit, post), fit.solution.x)
    return np.concatenate([natural_draws(fit, post), derived], axis=-1)


def prior_draws_of(fit: Estimates, post: xr.DataTree, label: str) -> Array:
    """Those of one parameter or derived quantity."""
    likelihood, draws = fit.likelihood, natural_draws(fit, post, "prior")
    if label in likelihood.labels:
        return draws[..., likelihood.labels.index(label)].ravel()
    derived = of_each_draw(likelihood.derived, likelihood.layout.to_internal(draws))
    return derived[..., likelihood.derived_labels.index(label)].ravel()


def own_log_prior(fit: Estimates, post: xr.DataTree, label: str) -> Array | None:
    """At each draw, the log-density of a distribution that was placed on this quantity alone. None without one."""
    quantities, described = Quantities(fit.likelihood), json.loads(post["posterior"].attrs.get("priors", "{}"))
    for name, description in described.items():
        is_distribution = name in quantities and description != priors.FUNCTION and "log_prior" in post
        if is_distribution and quantities.positions(name) == quantities.positions(label):
            return post["log_prior"][variable_name(name)].to_numpy().ravel()
    return None
