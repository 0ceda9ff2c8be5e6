"""A fit's posterior as ArviZ wants it, and back."""

import json
import warnings
from contextlib import suppress
from functools import partial, singledispatch
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mlesuite.base.errors import FitWarning
from mlesuite.base.options import require_count, require_option, require_product
from mlesuite.base.types import ROUNDING, Array
from mlesuite.bayes import comparison, prior_draws, priors
from mlesuite.bayes.groups import by_draw_and_row, by_row, derived_draws, of_each_draw, parameter_draws, variable_name
from mlesuite.bayes.joint_prior import JointPrior
from mlesuite.bayes.mode import PenalisedLikelihood
from mlesuite.bayes.nuts import Run, Sampler
from mlesuite.bayes.quantities import Quantities
from mlesuite.bayes.target import Whitened, feasible_point
from mlesuite.inference import intervals
from mlesuite.inference.estimates import Estimates
from mlesuite.model.estimation import canonical
from mlesuite.model.jobs import keeping_partial
from mlesuite.model.simulation import one_step, simulate
from mlesuite.optimize.maximise import DENSE

IN_STEP = 0.95  # a rank correlation from which a quantity counts as a function of the distance to a bound


def sample(
    fit: Estimates, given: priors.Priors | None, seed: int | None, for_arviz: bool = True, **options: Any
) -> xr.DataTree:
    """Without `given` priors a posterior mode has its own. `for_arviz` adds the groups `log_likelihood` and `prior`."""
    likelihood = fit.likelihood.without_priors
    if given is None and isinstance(fit.likelihood, PenalisedLikelihood):
        given = fit.likelihood.given
    require_product(draws=options["draws"], chains=options["chains"])
    require_product(tune=options["tune"], chains=options["chains"])
    if options.get("cores") is not None:
        require_count("cores", options["cores"])
    if fit.status == "unbounded":
        raise ValueError(f"This likelihood has no posterior to sample. {fit.message}")
    if fit.source is not None:
        fit.require_maximum("a posterior")
    if not 0 < fit.k <= 2 * DENSE:
        raise ValueError(f"Sampling takes from 1 to {2 * DENSE:,} free parameters, and this fit has {fit.k:,}.")
    require_product(draws=options["draws"], chains=options["chains"], parameters=fit.k)
    iterations = options["chains"] * (options["draws"] + options["tune"])
    compiled = likelihood.graph.kernel.is_worth_compiling_to_sample(likelihood.arrays, iterations)
    prior = JointPrior(likelihood, priors.resolve(likelihood, given), fit.solution.x, compiled)
    if fit.status == "not_identified" and (endless := prior.improper_posterior(prior.near)):
        raise ValueError(comparison.impropriety(endless))
    _require_linear_restrictions(prior)
    sampler = Sampler(Whitened(prior))
    with keeping_partial(lambda: None if sampler.latest is None else _tree(fit, prior, sampler.draws())):
        sampler.run(seed, **options)
        post = _tree(fit, prior, sampler.draws(), np.random.default_rng(seed) if for_arviz else None)
    if improper := json.loads(post["posterior"].attrs["improper"]):
        warnings.warn(comparison.impropriety(improper), FitWarning, 3)
    return post


def _require_linear_restrictions(prior: JointPrior) -> None:
    """On a curved surface a flat prior means nothing, since it depends on how the surface is parameterised."""
    likelihood = prior.likelihood
    if likelihood.fixed_derived and not likelihood.holds_derived(feasible_point(prior, offset=1.0)):
        names = " and ".join(f"`{label}`" for label in likelihood.fixed_derived)
        raise ValueError(
            f"Fixing {names} is no linear restriction of the parameters, so it defines no posterior. "
            "Sample the free fit with a narrow prior on it instead."
        )


def _tree(fit: Estimates, prior: JointPrior, run: Run, rng: np.random.Generator | None = None) -> xr.DataTree:
    """Without `rng` it has only the groups that take no time."""
    likelihood, log_prior = prior.likelihood, prior.log_density
    x = of_each_draw(partial(canonical, likelihood), run.draws)
    attrs = {
        "model": fit.model.title,
        "priors": json.dumps({factor.name: priors.describe(factor.dist) for factor in prior.factors}),
        "fixed": _held(fit),
        "improper": json.dumps(prior.improper_posterior(x)),
    }
    groups = {"posterior": parameter_draws(likelihood, x).assign_attrs(attrs), "sample_stats": run.stats}
    if run.warmup is not None:
        groups["warmup_posterior"] = parameter_draws(likelihood, run.warmup.draws)
        groups["warmup_sample_stats"] = run.warmup.stats
    if prior.factors and log_prior is not None:
        terms = np.moveaxis(of_each_draw(lambda draw: log_prior(draw)[2], x), -1, 0)
        named = {variable_name(factor.name): (("chain", "draw"), term) for factor, term in zip(prior.factors, terms)}
        groups["log_prior"] = xr.Dataset(named, {"chain": range(x.shape[0]), "draw": range(x.shape[1])})
    if fit.model.pointwise:
        groups["observed_data"] = by_row(likelihood, likelihood.scored_rows(likelihood.data.y))
    if rng is not None and fit.model.pointwise:
        groups |= by_draw_and_row("log_likelihood", likelihood, lambda x: likelihood.terms(x, prior.problem), x, 1)
    if rng is not None:
        with suppress(prior_draws.ImproperPrior):
            groups["prior"] = parameter_draws(likelihood, prior_draws.draw(prior, x.shape[1], rng))
    return xr.DataTree.from_dict(groups)


def predictive(fit: Estimates, post: xr.DataTree, kind: str, seed: int | None) -> xr.DataTree:
    require_option("kind", kind, ("paths", "one_step"))
    likelihood, rng = fit.likelihood, np.random.default_rng(seed)

    def draw(x: Array) -> Array:
        y = simulate(likelihood, x, rng).y if kind == "paths" else one_step(likelihood, x, rng)
        return likelihood.scored_rows(y)

    group = by_draw_and_row("posterior_predictive", likelihood, draw, vectors(fit, post), len(fit.data.names))
    if not group:
        raise ValueError("Too many rows for predictive draws. Fit and check a shorter stretch of the data.")
    return xr.DataTree.from_dict(post.to_dict() | group)


@singledispatch
def natural_draws(fit: Estimates, post: xr.DataTree, group: str = "posterior") -> Array:
    """The parameters by chain and draw. What `post` lacks must be fixed."""
    likelihood, posterior = fit.likelihood, post["posterior"]
    if posterior.attrs.get("model", fit.model.title) != fit.model.title:
        raise ValueError(f"This posterior is of {posterior.attrs['model']}, and the fit of {fit.model.title}.")
    if posterior.attrs.get("fixed", _held(fit)) != _held(fit):
        raise ValueError(f"This posterior holds {posterior.attrs['fixed']} fixed, and the fit {_held(fit)}.")
    if "observed_data" in post and "model" in posterior.attrs:
        observed, ours = post["observed_data"].data_vars.values(), likelihood.scored_rows(fit.data.y).ravel()
        theirs = np.concatenate([np.ravel(array) for array in observed])
        if len(theirs) != len(ours) or not np.allclose(theirs, ours, rtol=ROUNDING, atol=0, equal_nan=True):
            raise ValueError("This posterior was sampled on other data than the fit's.")
    posterior = post[group]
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


def require_mle(fit: Estimates) -> None:
    if fit.likelihood.priors:
        raise ValueError(
            "This fit is a posterior mode. To set the MLE beside the draws, ask the fit without `priors=`."
        )


def compare(fit: Estimates, post: xr.DataTree, interval: pd.DataFrame) -> comparison.Comparison:
    require_mle(fit)
    derived, x = fit.derived, vectors(fit, post)
    # A symmetric interval can leave a derived quantity's support, so these get profiles.
    profiled = fit.solution.regular and fit.source is None and 0 < len(derived) <= 20
    derived[["lower", "upper"]] = intervals.profile(fit, 0.95, list(derived.index)) if profiled else np.nan
    mle = pd.concat([pd.concat([fit.params, fit.se, interval], axis=1), derived])
    attrs = post["posterior"].attrs
    described = json.loads(attrs.get("priors", "{}"))
    log_priors = {
        f"{name} ~ {prior}": post["log_prior"][variable_name(name)].to_numpy().ravel()
        for name, prior in (described if "log_prior" in post else {}).items()
    }
    draws, improper = labelled_draws(fit, post), json.loads(attrs.get("improper", "[]"))
    pushes = _pushes_of_bounds(fit, x.reshape(-1, x.shape[-1])[::10], draws.reshape(-1, draws.shape[-1])[::10])
    return comparison.compare(mle, draws, post["sample_stats"].to_dataset(), described, log_priors, pushes, improper)


@np.errstate(all="ignore")
def _pushes_of_bounds(fit: Estimates, x: Array, labelled: Array) -> Array:
    """The direction, if any, in which a bound moves each parameter and derived quantity, from some draws of both.

    A bound matters where the MLE is nearer to it than most draws are spread. It moves what follows the distance to it.
    """
    problem, layout = fit.likelihood.problem, fit.likelihood.layout
    slack = np.array([problem.slack(draw) for draw in x])
    is_near = (problem.slack(fit.solution.x) < slack.std(axis=0)) & ~np.tile(layout.reciprocal, 2)
    pushes = np.r_[np.array([1, -1]) @ is_near.reshape(2, -1), np.zeros(labelled.shape[1] - layout.size)]
    for distance in slack.T[is_near]:
        follows = pd.DataFrame(labelled).rank().corrwith(pd.Series(distance).rank()).to_numpy()
        pushes = np.where(abs(follows) > IN_STEP, np.sign(follows), pushes)
    return pushes


def _held(fit: Estimates) -> str:
    return json.dumps(fit.params[~fit.likelihood.free].to_dict() | fit.likelihood.fixed_derived)
