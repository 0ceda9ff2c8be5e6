"""A fit's posterior as ArviZ wants it, and back."""

import json
import warnings
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mlesuite.base.options import require_count, require_option, require_product
from mlesuite.base.progress import progress
from mlesuite.base.types import Array
from mlesuite.bayes import comparison, priors
from mlesuite.bayes.nuts import sampler_for
from mlesuite.bayes.reparameterize import Ridge
from mlesuite.compiler.lock import LOCK
from mlesuite.inference import intervals
from mlesuite.inference.estimates import Estimates
from mlesuite.likelihood.layout import Layout
from mlesuite.model.estimation import canonical
from mlesuite.model.jobs import keeping_partial
from mlesuite.model.likelihood import Likelihood
from mlesuite.model.simulation import one_step, simulate
from mlesuite.optimize.maximise import DENSE
from mlesuite.optimize.problem import within_support

MOST_CELLS = 125_000_000
"""The most numbers in one array by draw and row: a gigabyte."""

JUST_INSIDE = 1e-6  # the step into a prior's support, as a part of its width or of the estimate
SIZE_OF_ZERO = 1e-9  # what an estimate of zero counts as in that step
NO_MASS = 1e-12  # a prior with less probability than this on the support excludes it


def priors_of(likelihood: Likelihood, given: Any) -> list[priors.Prior]:
    with LOCK:
        defaults = likelihood.model.priors(likelihood.data)
        return priors.resolve(defaults, given, likelihood.layout, likelihood.labels, likelihood.free)


def sample(fit: Estimates, given: Any, seed: int | None, **options: Any) -> xr.DataTree:
    likelihood = fit.likelihood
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
    chosen = priors_of(likelihood, given)
    iterations = options["chains"] * (options["draws"] + options["tune"])
    compiled = likelihood.graph.kernel.is_worth_compiling_to_sample(likelihood.arrays, iterations)
    problem = likelihood.build_problem(compiled=True) if compiled else likelihood.problem
    density = priors.density(likelihood.graph, likelihood.layout, chosen, compiled)
    log_prior, near = density and partial(density, *likelihood.arrays), fit.solution.x
    limits, ridge = _limits(likelihood, chosen, near), _ridge(likelihood, near)
    sampler = sampler_for(problem, log_prior, near, limits, ridge, compiled)

    def finished_draws() -> xr.DataTree | None:
        return None if sampler.latest is None else _tree(fit, chosen, *sampler.draws(), pointwise=False)

    with keeping_partial(finished_draws):
        sampler.run(seed, **options)
        return _tree(fit, chosen, *sampler.draws(), pointwise=fit.model.pointwise)


def _tree(fit: Estimates, chosen: list[priors.Prior], x: Array, stats: xr.Dataset, *, pointwise: bool) -> xr.DataTree:
    """ArviZ's groups from draws of the engine's vector, with the `pointwise` log-likelihood or without."""
    likelihood = fit.likelihood
    x = _each(partial(canonical, likelihood), x)
    variables = _variables(
        likelihood.layout, np.where(likelihood.free, likelihood.layout.to_internal(x), likelihood.held), likelihood
    )
    for name, where in likelihood.layout.slices.items():
        if not likelihood.free[where].any():
            del variables[name]  # ArviZ's diagnostics fail on a constant
    if likelihood.graph.derived_layout.size:
        derived = _variables(likelihood.graph.derived_layout, _each(likelihood.derived, x), likelihood)
        variables |= {name: values for name, values in derived.items() if np.ptp(values.values) != 0}
    described = {prior.name: priors.describe(prior.dist) for prior in chosen}
    groups = {
        "posterior": xr.Dataset(
            variables, attrs={"model": fit.model.title, "priors": json.dumps(described), "fixed": _held(fit)}
        ),
        "sample_stats": stats,
    }
    if fit.model.pointwise:
        groups["observed_data"] = _by_row(likelihood, likelihood.scored_rows(likelihood.data.y))
    if pointwise:
        groups |= _by_draw_and_row("log_likelihood", likelihood, likelihood.terms, x, 1)
    return xr.DataTree.from_dict(groups)


def predictive(fit: Estimates, post: xr.DataTree, kind: str, seed: int | None) -> xr.DataTree:
    require_option("kind", kind, ("paths", "one_step"))
    likelihood, rng = fit.likelihood, np.random.default_rng(seed)

    def draw(x: Array) -> Array:
        y = simulate(likelihood, x, rng).y if kind == "paths" else one_step(likelihood, x, rng)
        return likelihood.scored_rows(y)

    group = _by_draw_and_row("posterior_predictive", likelihood, draw, vectors(fit, post), len(fit.data.names))
    if not group:
        raise ValueError("Too many rows for predictive draws. Fit and check a shorter stretch of the data.")
    return xr.DataTree.from_dict(post.to_dict() | group)


def natural_draws(fit: Estimates, post: xr.DataTree) -> Array:
    """The parameters by chain and draw. What `post` lacks must be fixed."""
    likelihood, posterior = fit.likelihood, post["posterior"]
    if posterior.attrs.get("model", fit.model.title) != fit.model.title:
        raise ValueError(f"This posterior is of {posterior.attrs['model']}, and the fit of {fit.model.title}.")
    if posterior.attrs.get("fixed", _held(fit)) != _held(fit):
        raise ValueError(f"This posterior holds {posterior.attrs['fixed']} fixed, and the fit {_held(fit)}.")
    if "observed_data" in post and "model" in posterior.attrs:
        observed, ours = post["observed_data"].data_vars.values(), likelihood.scored_rows(fit.data.y).ravel()
        if not np.array_equal(np.concatenate([np.ravel(array) for array in observed]), ours, equal_nan=True):
            raise ValueError("This posterior was sampled on other data than the fit's.")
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
    derived = _each(fit.likelihood.derived, vectors(fit, post))
    return np.concatenate([natural_draws(fit, post), derived], axis=-1)


def compare(fit: Estimates, post: xr.DataTree, interval: pd.DataFrame) -> comparison.Comparison:
    likelihood, derived, x = fit.likelihood, fit.derived, vectors(fit, post)
    # A symmetric interval can leave a derived quantity's support, so these get profiles.
    profiled = fit.solution.regular and fit.source is None and 0 < len(derived) <= 20
    derived[["lower", "upper"]] = intervals.profile(fit, 0.95, list(derived.index)) if profiled else np.nan
    mle = pd.concat([pd.concat([fit.params, fit.se, interval], axis=1), derived])
    draws = labelled_draws(fit, post)
    described = json.loads(post["posterior"].attrs.get("priors", "{}"))
    causes = {
        likelihood.labels[j]: f"its prior, {prior}"
        for name, prior in described.items()
        for j in likelihood.layout.positions(name, likelihood.labels)
    }
    # A bound matters where the MLE is nearer to it than most draws are spread.
    slack = np.array([likelihood.problem.slack(draw) for draw in x.reshape(-1, x.shape[-1])[::10]])
    with np.errstate(invalid="ignore"):
        near = likelihood.problem.slack(fit.solution.x) < slack.std(axis=0)
    bounded = [
        likelihood.labels[j] for j in np.flatnonzero(near) % len(fit.values) if not likelihood.layout.reciprocal[j]
    ]
    causes |= dict.fromkeys(bounded, "a bound, which the MLE is on or near while the posterior stays inside")
    if bounded:
        causes |= dict.fromkeys(derived.index, f"the bound on {bounded[-1]}")
    return comparison.compare(mle, draws, post["sample_stats"]["diverging"].to_numpy(), described, causes)


@np.errstate(all="ignore")
def _limits(likelihood: Likelihood, chosen: list[priors.Prior], x: Array) -> Array:
    """The priors' own bounds on the free entries of the engine's vector, which must leave the model some room."""
    layout, problem = likelihood.layout, likelihood.problem
    natural = np.array(priors.limits(chosen, layout.size))
    ends = np.sort(layout.to_internal(np.where(layout.reciprocal, natural.clip(0), natural)), axis=0)
    low, high = np.where(problem.free, ends, [[-np.inf], [np.inf]])
    # Where the MLE is outside a prior, the model must allow a point just inside it.
    margin = JUST_INSIDE * np.minimum(high - low, np.where(x == 0, SIZE_OF_ZERO, abs(x)))
    entrance = np.where(x < low, low + margin, np.where(x > high, high - margin, x))
    empty = (low >= high) | (within_support(problem, x, entrance) != entrance)
    empty |= priors.mass_between(chosen, *_natural_support(likelihood, x)) < NO_MASS
    if names := [f"`{prior.name}`" for prior in chosen if empty[prior.entries].any()]:
        raise ValueError(f"The prior of {', '.join(names)} puts no weight on values that the model allows.")
    return np.array([low, high])


def _natural_support(likelihood: Likelihood, x: Array) -> Array:
    """Each entry's lower and upper end, where these do not move with the others."""
    fixed_ends = np.array(likelihood.problem.bounds(x))
    moved = np.array(likelihood.problem.bounds(0.9 * x + 1e-3))  # any point at which every entry differs
    ends = np.where(fixed_ends == moved, fixed_ends, [[-np.inf], [np.inf]])
    return np.sort(likelihood.layout.to_internal(ends), axis=0)


def _ridge(likelihood: Likelihood, near: Array) -> Ridge | None:
    """The model's ridge, if it has one here, in terms of the engine's vector."""
    layout, model = likelihood.layout, likelihood.model

    def ridge(x: Array) -> tuple[int, float, Array]:
        found, tilt = model.ridge(layout.unpack(x), likelihood.data), np.zeros(len(x))
        assert found is not None
        name, offset, derivatives = found
        for other, derivative in derivatives.items():
            tilt[layout.slices[other]] = derivative
        return layout.slices[name].start, offset, tilt * layout.jacobian(x)

    return None if model.ridge(layout.unpack(near), likelihood.data) is None else ridge


def _held(fit: Estimates) -> str:
    return json.dumps(fit.params[~fit.likelihood.free].to_dict())


def _each(function: Callable[[Array], Array], x: Array) -> Array:
    return np.array([[function(draw) for draw in chain] for chain in np.ascontiguousarray(x)])


def _variables(layout: Layout, values: Array, likelihood: Likelihood) -> dict[str, xr.DataArray]:
    variables = {}
    for block, array in zip(layout.blocks, layout.split(values).values()):
        dims = [dim or f"{block.name}_dim_{i}" for i, dim in enumerate(block.dims)]
        axes = [range(n) for n in array.shape[:2]] + block.axes(likelihood.coords)
        variables[block.name] = xr.DataArray(array, [list(axis) for axis in axes], ["chain", "draw", *dims])
    return variables


def _by_row(likelihood: Likelihood, values: Array, **leading: Any) -> xr.Dataset:
    """Observations or terms, after the `leading` dimensions."""
    if named := _as_declared(likelihood, values, leading):
        return xr.Dataset(named)
    index = likelihood.data.index[likelihood.scored]
    index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    if isinstance(index, pd.DatetimeIndex) and index.is_unique:
        rows: dict[str, np.ndarray] = {"date": index.tz_localize(None).to_numpy()}
    else:
        rows = {
            "row": np.asarray(index) if index.is_unique and index.nlevels == 1 else np.flatnonzero(likelihood.scored)
        }
    columns = {"column": list(likelihood.data.names)} if values.ndim > len(leading) + 1 else {}
    coords = leading | rows | columns
    return xr.Dataset({"observed": (list(coords), values)}, coords)


def _as_declared(likelihood: Likelihood, values: Array, leading: dict[str, Any]) -> dict[str, xr.DataArray]:
    """The same under a PyMC model's own names and dimensions. Empty if they do not cover its observed variables."""
    declared, flat = likelihood.model.observed_variables(), values.reshape(*values.shape[: len(leading)], -1)
    for are_terms in False, True:
        axes = [dict(list(v.coords.items())[: v.term_ndim if are_terms else None]) for v in declared]
        shapes = [tuple(map(len, coords.values())) for coords in axes]
        if sum(map(prod, shapes)) == flat.shape[-1]:
            parts = np.split(flat, np.cumsum([prod(shape) for shape in shapes])[:-1], axis=-1)
            return {
                variable.name: xr.DataArray(
                    part.reshape(flat.shape[:-1] + shape),
                    [(dim, list(labels)) for dim, labels in (leading | coords).items()],
                )
                for variable, coords, shape, part in zip(declared, axes, shapes, parts)
            }
    return {}


def _by_draw_and_row(
    group: str, likelihood: Likelihood, function: Callable[[Array], Array], x: Array, width: int
) -> dict[str, xr.Dataset]:
    """A function of each draw, for every so many draws if all would take too much memory."""
    chains, draws, _ = x.shape
    every = -(-chains * draws * likelihood.nobs * width // MOST_CELLS)
    kept = range(0, draws, every)
    if every > 1:
        few = chains * len(kept) < 100
        outcome = "is left out" if few else f"keeps one draw in {every}"
        message = f"`{group}` {outcome}, since {likelihood.nobs:,} rows by every draw would pass 1 GB."
        warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parent),))
        if few:
            return {}
    flat = np.ascontiguousarray(x[:, kept]).reshape(-1, x.shape[-1])
    first = function(flat[0])
    values = np.empty((len(flat), *first.shape))
    values[0] = first
    with progress(f"Computing {group}", len(flat) - 1) as advance:
        for i in range(1, len(flat)):
            values[i] = function(flat[i])
            advance()
    values = values.reshape(chains, len(kept), *first.shape)
    return {group: _by_row(likelihood, values, chain=np.arange(chains), draw=np.array(kept))}
