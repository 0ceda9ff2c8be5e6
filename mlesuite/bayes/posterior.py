"""A fit's posterior as ArviZ wants it, and back."""

import json
import warnings
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np
import xarray as xr

from mlesuite.base.errors import FitWarning
from mlesuite.base.options import require_count, require_option, require_product
from mlesuite.base.types import Array
from mlesuite.bayes import comparison, prior_draws, priors, split_hmc
from mlesuite.bayes.draws import identity, joint_vectors, vectors
from mlesuite.bayes.groups import (
    MOST_CELLS,
    by_draw_and_row,
    by_row,
    latent_draws,
    log_likelihood,
    of_each_draw,
    parameter_draws,
    variable_name,
)
from mlesuite.bayes.joint_prior import JointPrior
from mlesuite.bayes.mode import PenalisedLikelihood
from mlesuite.bayes.nuts import Run, Sampler
from mlesuite.bayes.target import Whitened, feasible_point
from mlesuite.inference.estimates import Estimates
from mlesuite.model.jobs import keeping_partial
from mlesuite.model.simulation import one_step, simulate
from mlesuite.optimize.maximise import DENSE

TUNE = 1000


def sample(
    fit: Estimates, given: priors.Priors | None, seed: int | None, for_arviz: bool = True, **options: Any
) -> xr.DataTree:
    """Without `given` priors a posterior mode has its own. `for_arviz` adds the groups `log_likelihood` and `prior`."""
    likelihood = fit.likelihood.without_priors
    if given is None and isinstance(fit.likelihood, PenalisedLikelihood):
        given = fit.likelihood.given
    if options["tune"] is None:
        options["tune"] = split_hmc.TUNE if likelihood.has_latent else TUNE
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
    if likelihood.has_latent:
        _require_room(len(fit.likelihood.latent_mode(fit.solution.x).u), options["draws"] * options["chains"])
    iterations = options["chains"] * (options["draws"] + options["tune"])
    compiled = likelihood.graph.kernel.is_worth_compiling_to_sample(likelihood.arrays, iterations)
    prior = JointPrior(likelihood, priors.resolve(likelihood, given), fit.solution.x, compiled)
    if fit.status == "not_identified" and (improper := prior.improper_posterior(prior.near)):
        raise ValueError(comparison.impropriety(improper))
    _require_linear_restrictions(prior)
    sampler = split_hmc.SplitSampler(split_hmc.Joint(prior)) if likelihood.has_latent else Sampler(Whitened(prior))
    with keeping_partial(lambda: None if sampler.latest is None else _tree(fit, prior, sampler.draws())):
        sampler.run(seed, **options)
        post = _tree(fit, prior, sampler.draws(), np.random.default_rng(seed) if for_arviz else None)
    if improper := json.loads(post["posterior"].attrs["improper"]):
        warnings.warn(comparison.impropriety(improper), FitWarning, 3)
    return post


def _require_room(latent: int, draws: int) -> None:
    if latent * draws > MOST_CELLS:
        raise ValueError(
            f"{draws:,} draws of {latent:,} latent variables would pass 1 GB. Keep `draws * chains` within "
            f"{MOST_CELLS // latent:,}."
        )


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
    x = run.draws[..., : likelihood.layout.size] if likelihood.has_latent else prior.relabelled(run.draws)
    attrs = identity(fit) | {
        "priors": json.dumps({factor.name: priors.describe(factor.dist) for factor in prior.factors}),
        "improper": json.dumps(prior.improper_posterior(x)),
    }
    groups = {"posterior": parameter_draws(likelihood, x).assign_attrs(attrs), "sample_stats": run.stats}
    if likelihood.has_latent:
        groups["posterior"] = groups["posterior"].assign(latent_draws(likelihood, run.draws, rng is not None))
    if run.warmup is not None:
        groups["warmup_posterior"] = parameter_draws(likelihood, run.warmup.draws[..., : x.shape[-1]])
        groups["warmup_sample_stats"] = run.warmup.stats
    if prior.factors and log_prior is not None:
        terms = np.moveaxis(of_each_draw(lambda draw: log_prior(draw)[2], x), -1, 0)
        named = {variable_name(factor.name): (("chain", "draw"), term) for factor, term in zip(prior.factors, terms)}
        groups["log_prior"] = xr.Dataset(named, {"chain": range(x.shape[0]), "draw": range(x.shape[1])})
    if fit.model.pointwise:
        groups["observed_data"] = by_row(likelihood, likelihood.scored_rows(likelihood.data.y))
    if rng is not None and fit.model.pointwise:
        groups |= log_likelihood(likelihood, prior.problem, run.draws if likelihood.has_latent else x)
    if rng is not None:
        with suppress(prior_draws.ImproperPrior):
            from_draw = copy(prior)
            # The MLE may be on a bound, where the prior has no density.
            from_draw.near = run.draws[0, -1, : x.shape[-1]]
            groups["prior"] = parameter_draws(likelihood, prior_draws.draw(from_draw, x.shape[1], rng))
    return xr.DataTree.from_dict(groups)


def predictive(fit: Estimates, post: xr.DataTree, kind: str, seed: int | None) -> xr.DataTree:
    require_option("kind", kind, ("paths", "one_step"))
    likelihood, rng = fit.likelihood, np.random.default_rng(seed)

    def draw(x: Array) -> Array:
        y = simulate(likelihood, x, rng).y if kind == "paths" else one_step(likelihood, x, rng)
        return likelihood.scored_rows(y)

    x = vectors(fit, post) if kind == "paths" else joint_vectors(fit, post)
    group = by_draw_and_row("posterior_predictive", likelihood, draw, x, len(fit.data.names))
    if not group:
        raise ValueError("Too many rows for predictive draws. Fit and check a shorter stretch of the data.")
    return xr.DataTree.from_dict(post.to_dict() | group)
