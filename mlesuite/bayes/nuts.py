"""NUTS, by nutpie, on the compiled likelihood that the MLE used. Nothing large is compiled again."""

from collections.abc import Callable
from dataclasses import replace
from math import inf, isfinite
from typing import Any

import numpy as np
import xarray as xr

from mlesuite.base.types import Array
from mlesuite.base.work import is_watched
from mlesuite.bayes.chart import Chart
from mlesuite.bayes.straighten import Ridge, along_ridge, under_flat_bound
from mlesuite.estimate.climb import NO_BOUNDS, climb
from mlesuite.estimate.curvature import first_frame, or_own_size, scales, settle
from mlesuite.estimate.problem import Problem

CARE = (0.9, 0.98, 0.998)
"""Target acceptance rates. The next is tried when over one draw in a thousand diverges."""


@np.errstate(all="ignore")
def run_nuts(
    problem: Problem,
    log_prior: Callable | None,
    near: Array,
    limits: Array,
    ridge: Ridge | None,
    seed: int | None,
    **options: Any,
) -> tuple[Array, xr.Dataset]:
    """Draws of the parameter vector by chain and draw, with the sampler's statistics.

    `limits` has the lower and the upper bounds that the priors set.
    """
    sizes = or_own_size(scales(problem, problem.at(near))[0], near)
    options = {"progress_bar": is_watched(), "save_warmup": False, "cores": _cores(problem, near)} | options
    posterior = problem if log_prior is None else _with_prior(problem, log_prior)
    unlimited = ~np.isfinite(limits).any(axis=0)
    sheared, unshear = along_ridge(posterior, near, ridge, unlimited)
    problem, unstretch = under_flat_bound(sheared, near, sizes, unlimited)
    chart = Chart(problem, near, sizes, limits)

    def log_density(u: Array) -> tuple[float, Array]:
        x, jacobian, log_det, det_gradient = chart.forward(u)
        value, gradient, _ = problem.evaluate(x)
        total = float(value) + log_det
        if not isfinite(total) or (chart.walls and not problem.contains(x)):
            return -inf, np.zeros(len(u))
        return total, gradient @ chart.basis @ jacobian + det_gradient

    centre, frame = _normal_approximation(log_density, chart.near_origin())

    def whitened(z: Array) -> tuple[float, Array]:
        value, gradient = log_density(centre + frame @ z)
        return value, gradient @ frame

    z, stats = _until_healthy(whitened, chart.size, seed=int(np.random.default_rng(seed).integers(2**62)), **options)
    return np.array([[unshear(unstretch(chart.forward(u)[0])) for u in chain] for chain in centre + z @ frame.T]), stats


def _with_prior(problem: Problem, log_prior: Callable) -> Problem:
    def evaluate(x: Array) -> tuple[Array, Array, Array]:
        (value, gradient, terms), (prior, prior_gradient) = problem.evaluate(x), log_prior(x)
        return value + prior, gradient + prior_gradient, terms

    return replace(problem, evaluate=evaluate)


def _until_healthy(log_density: Callable, size: int, draws: int, **options: Any) -> tuple[Array, xr.Dataset]:
    """Sample, and again with shorter steps after divergences, or longer and thinned after poor mixing."""
    import nutpie
    from arviz_stats.base import array_stats
    from nutpie.compiled_pyfunc import from_pyfunc

    model = from_pyfunc(
        size,
        lambda: log_density,
        lambda *_: lambda z: {"z": z},
        [np.dtype(float)],
        [(size,)],
        ["z"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1, 1, size),
    )
    cares, every = [options.pop("target_accept")] if "target_accept" in options else list(CARE), 1
    diverged = inf
    while True:
        try:
            trace = nutpie.sample(model, draws=draws * every, target_accept=cares[0], **options)
        except AttributeError as unknown:
            raise TypeError(f"{unknown}. `sample` takes `seed` and the options of `nutpie.sample`.") from None
        z, stats = trace["posterior"]["z"].to_numpy(), trace["sample_stats"].to_dataset()
        if z.shape[:2] != (options["chains"], draws * every) or np.isnan(z).any():
            raise KeyboardInterrupt  # nutpie swallows it, and returns what it has
        z, stats = z[:, ::every], stats.isel(draw=slice(None, None, every)).assign_coords(draw=range(draws))
        before, diverged = diverged, float(stats["diverging"].mean())
        if 1e-3 < diverged < before / 2 and len(cares) > 1:  # no step is short enough for a wall
            cares.pop(0)
            continue
        if every > 1 or draws < 1000 or len(z) < 2:  # a short run is what was asked for
            return z, stats
        series = np.concatenate([np.moveaxis(z, -1, 0), stats["logp"].to_numpy()[None]])
        share = array_stats.ess(series, method="bulk").min() / z[..., 0].size
        if share > 0.2 and array_stats.rhat(series).max() < 1.007:
            return z, stats
        every = int(np.clip(0.5 / share, 2, 5))


def _normal_approximation(log_density: Callable[[Array], tuple[float, Array]], u: Array) -> tuple[Array, Array]:
    """The posterior's mode, and a frame in which it is nearly a standard normal."""

    def evaluate(u: Array) -> tuple[Any, Array, Array]:
        value, gradient = log_density(u)
        return value, gradient, np.array([value])

    everywhere = np.full(len(u), -inf), np.full(len(u), inf)
    problem = Problem(evaluate, lambda _: everywhere, np.ones(len(u), bool))
    at = problem.at(u)
    if not isfinite(at.value):
        raise ValueError("The posterior is zero near the MLE. Check that the priors are valid, and cover it.")
    if not scales(problem, at)[0].all():
        raise ValueError("A parameter changes neither the likelihood nor a prior. Fix it, or give it a prior.")
    at, frame, _ = climb(problem, at, first_frame(problem, at), 1e-4)
    curvature = settle(problem, at, frame, NO_BOUNDS)
    return at.x, curvature.frame if curvature.settled else frame


def _cores(problem: Problem, x: Array) -> int | None:
    """Chains share Python's lock between evaluations, so on little data they only get in each other's way."""
    return None if len(problem.at(x).terms) * len(x) > 10_000 else 1
