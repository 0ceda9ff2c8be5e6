"""NUTS, by nutpie, on the compiled likelihood that the MLE used. Nothing large is compiled again."""

from collections.abc import Callable
from math import inf, isfinite
from typing import Any

import numpy as np
import xarray as xr

from mlesuite.base.types import Array
from mlesuite.base.work import is_watched
from mlesuite.bayes.chart import Chart
from mlesuite.estimate.climb import NO_BOUNDS, climb
from mlesuite.estimate.curvature import first_frame, scales, settle
from mlesuite.estimate.problem import Problem

CARE = (0.9, 0.98, 0.998)
"""Target acceptance rates. The next is tried when over one draw in a thousand diverges."""


@np.errstate(all="ignore")
def run_nuts(
    problem: Problem, near: Array, log_prior: Callable | None, seed: int | None, **options: Any
) -> tuple[Array, xr.Dataset]:
    """Draws of the parameter vector by chain and draw, with the sampler's statistics."""
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    sizes = scales(problem, problem.at(near))[0]
    chart = Chart(
        problem, near, np.minimum(np.where(sizes > 0, sizes, np.inf), 1e3 * (abs(near) + np.median(sizes)) + 1e-300)
    )

    def log_density(u: Array) -> tuple[float, Array]:
        x, jacobian, log_det, det_gradient = chart.forward(u)
        value, gradient, _ = problem.evaluate(x)
        if log_prior is not None:
            prior, prior_gradient = log_prior(x)
            value, gradient = value + prior, gradient + prior_gradient
        total = float(value) + log_det
        if not isfinite(total) or (chart.walls and not problem.contains(x)):
            return -inf, np.zeros(len(u))
        return total, gradient @ chart.basis @ jacobian + det_gradient

    centre, frame = _normal_approximation(log_density, chart.near_origin())

    def whitened(z: Array) -> tuple[float, Array]:
        value, gradient = log_density(centre + frame @ z)
        return value, gradient @ frame

    model = from_pyfunc(
        chart.size,
        lambda: whitened,
        lambda *_: lambda z: {"x": chart.forward(centre + frame @ z)[0]},
        [np.dtype(float)],
        [near.shape],
        ["x"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1, 1, chart.size),
    )
    options = {"progress_bar": is_watched(), "save_warmup": False, "cores": _cores(problem, near)} | options
    for care in [options.pop("target_accept")] if "target_accept" in options else CARE:
        trace = nutpie.sample(model, seed=seed, target_accept=care, **options)
        if trace["sample_stats"]["diverging"].mean() <= 1e-3:
            break
    draws = trace["posterior"]["x"].to_numpy()
    if draws.shape[:2] != (options["chains"], options["draws"]) or np.isnan(draws).any():
        raise KeyboardInterrupt  # nutpie swallows it, and returns what it has
    return draws, trace["sample_stats"].to_dataset()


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
    frame = first_frame(problem, at)
    if frame.shape[1] < len(u):
        raise ValueError("A parameter changes neither the likelihood nor a prior. Fix it, or give it a prior.")
    at, frame, _ = climb(problem, at, frame, 1e-4)
    curvature = settle(problem, at, frame, NO_BOUNDS)
    return at.x, curvature.frame if curvature.settled else frame


def _cores(problem: Problem, x: Array) -> int | None:
    """Chains share Python's lock between evaluations, so on little data they only get in each other's way."""
    return None if len(problem.at(x).terms) * len(x) > 10_000 else 1
