"""NUTS, by nutpie, on the kernel that the MLE used."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from mlesuite.base.options import LIMITS
from mlesuite.base.progress import is_watched
from mlesuite.base.quiet import warnings_ignored
from mlesuite.base.types import Array
from mlesuite.bayes.priors import LogPrior
from mlesuite.bayes.reparameterize import Ridge, along_ridge, under_flat_bound
from mlesuite.bayes.unconstraining import UnconstrainingTransform
from mlesuite.optimize.climb import NO_BOUNDS, climb
from mlesuite.optimize.curvature import or_own_size, rough_hessian_root, scales, settle
from mlesuite.optimize.problem import Problem

TARGET_ACCEPT_SCHEDULE = (0.9, 0.98, 0.998)
"""Target acceptance rates. The next is tried when more than a few draws diverge."""

MOST_THINNING = 5  # a longer run costs more than a user would wait for
FEW_DIVERGENCES = 1e-3  # of the draws: too few to bias the posterior
WELL_MIXED_ESS, WELL_MIXED_RHAT = 0.2, 1.007  # effective draws for each draw, and a margin under the usual 1.01
SCOUTS = 500  # random points among which to find a start, where the posterior is zero at the MLE
NEAR_MODE = 1e-4  # a squared Newton step: 0.01 standard deviations from the mode is near enough to start from


UNSUPPORTED = ("blocking", "return_raw_trace", "zarr_store", "init_mean")
"""Options of nutpie that would hand over its own whitened coordinates."""


class Run(NamedTuple):
    """Values by chain and draw, with the sampler's statistics."""

    draws: Array
    stats: xr.Dataset
    warmup: Run | None = None

    def extended(self, more: Run) -> Run:
        stats = _renumbered(xr.concat([self.stats, more.stats], "draw", data_vars="minimal"))
        return Run(np.concatenate([self.draws, more.draws], axis=1), stats, self.warmup)

    def thinned(self, every: int) -> Run:
        """A draw counts the `divergences` among those that it stands for, and is `diverging` if there were any."""
        stats = _renumbered(self.stats.isel(draw=slice(None, None, every))).assign_attrs(thinning=every)
        counts = self.stats["diverging"].to_numpy().reshape(len(self.draws), -1, every).sum(axis=-1)
        stats = stats.assign(diverging=(("chain", "draw"), counts > 0), divergences=(("chain", "draw"), counts))
        return Run(self.draws[:, ::every], stats, self.warmup)


@dataclass
class Sampler:
    """NUTS in whitened coordinates. It keeps its latest run, so that an interrupt loses no draws."""

    log_density: Callable[[Array], tuple[float, Array]]
    size: int
    to_parameters: Callable[[Array], Array]
    cores: int | None
    latest: Run | None = None

    @np.errstate(all="ignore")
    def draws(self, run: Run | None = None) -> Run:
        """A run, by default the latest, in terms of the parameter vector."""
        run = run or self.latest
        assert run is not None
        x = np.array([[self.to_parameters(draw) for draw in chain] for chain in run.draws])
        return Run(x, run.stats, run.warmup and self.draws(run.warmup))

    @np.errstate(all="ignore")
    def run(self, seed: int | None, draws: int, **options: Any) -> None:
        """Sample, and again with shorter steps after divergences. A run that mixes poorly is extended and thinned."""
        if refused := [name for name in UNSUPPORTED if name in options]:
            raise TypeError(f"`sample` takes the options of `nutpie.sample`, but not `{refused[0]}`.")
        options = {"progress_bar": is_watched(), "save_warmup": False, "cores": self.cores} | options
        rng = np.random.default_rng(seed)
        targets = [options.pop("target_accept")] if "target_accept" in options else TARGET_ACCEPT_SCHEDULE
        diverged, earlier = inf, 0
        for target in targets:
            run = self._run_once(rng, draws=draws, target_accept=target, **options)
            run = self.latest = run._replace(stats=run.stats.assign_attrs(earlier_divergences=earlier))
            before, diverged = diverged, float(run.stats["diverging"].mean())
            if not FEW_DIVERGENCES < diverged < before / 2:  # no step is short enough for a wall
                break
            earlier += int(run.stats["diverging"].sum())
        thinning = min(_thinning_needed(run), LIMITS["draws * chains"] // (draws * options["chains"]))
        if thinning > 1:
            more = self._run_once(rng, draws=draws * (thinning - 1), target_accept=target, **options)
            self.latest = run.extended(more).thinned(thinning)

    def _run_once(self, rng: np.random.Generator, **options: Any) -> Run:
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

        model = from_pyfunc(
            self.size,
            lambda: self.log_density,
            lambda *_: lambda z: {"z": z},
            [np.dtype(float)],
            [(self.size,)],
            ["z"],
            make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1, 1, self.size),
        )
        try:  # where nutpie blocks, it swallows Ctrl-C
            running = nutpie.sample(model, blocking=False, seed=int(rng.integers(2**62)), **options)
        except AttributeError as unknown:
            raise TypeError(f"{unknown}. `sample` takes `seed` and the options of `nutpie.sample`.") from None
        try:
            trace = running.wait()
        except KeyboardInterrupt:
            with warnings_ignored(), suppress(ValueError):  # the trace may be ragged, or there may be none
                stopped = running.abort()
                self.latest = self.latest or _equal_chains(stopped)
            raise
        warmup = None
        if options["save_warmup"]:
            warmup = Run(trace["warmup_posterior"]["z"].to_numpy(), trace["warmup_sample_stats"].to_dataset())
        return Run(trace["posterior"]["z"].to_numpy(), _renumbered(trace["sample_stats"].to_dataset()), warmup)


def _thinning_needed(run: Run) -> int:
    """How many times as long a run should be."""
    from arviz_stats.base import array_stats

    chains, draws, _ = run.draws.shape
    if draws < 1000 or chains < 2:  # a short run is what was asked for
        return 1
    series = np.concatenate([np.moveaxis(run.draws, -1, 0), run.stats["logp"].to_numpy()[None]])
    efficiency = array_stats.ess(series, method="bulk").min() / (chains * draws)
    if efficiency > WELL_MIXED_ESS and array_stats.rhat(series).max() < WELL_MIXED_RHAT:
        return 1
    return int(np.clip(0.5 / efficiency, 2, MOST_THINNING))


def _equal_chains(trace: xr.DataTree) -> Run | None:
    """The most draws that a stopped run has in chains of one length, as `pm.sample` chooses them."""
    if "posterior" not in trace or "z" not in trace["posterior"]:
        return None
    z = trace["posterior"]["z"].to_numpy()
    lengths = np.isfinite(z[..., 0]).sum(axis=1)
    length = max(lengths, key=lambda length: length * np.count_nonzero(lengths >= length))
    if length == 0:
        return None
    chains = np.flatnonzero(lengths >= length)
    stats = trace["sample_stats"].to_dataset().isel(chain=chains, draw=slice(length))
    return Run(z[chains, :length], _renumbered(stats))


def _renumbered(stats: xr.Dataset) -> xr.Dataset:
    return stats.assign_coords({dim: range(stats.sizes[dim]) for dim in ("chain", "draw")})


@np.errstate(all="ignore")
def sampler_for(
    problem: Problem,
    log_prior: LogPrior | None,
    near: Array,
    limits: Array,
    slack: Callable[[Array], Array],
    ridge: Ridge | None,
    compiled: bool,
) -> Sampler:
    """A sampler of the posterior. `limits` has the lower and the upper bounds that the priors set.

    `slack` gives further constraints. The linear ones are built into the coordinates, and the priors enforce the rest.
    """
    sizes = or_own_size(scales(problem, problem.at(near))[0], near)
    cores = _cores(problem, near)
    posterior = problem if log_prior is None else _with_prior(problem, log_prior)
    unlimited = ~np.isfinite(limits).any(axis=0)
    sheared, unshear = along_ridge(posterior, near, ridge, unlimited)
    problem, unstretch = under_flat_bound(sheared, near, sizes, unlimited)
    transform = UnconstrainingTransform(problem, near, sizes, limits, lambda x: slack(unshear(unstretch(x))), compiled)

    def log_density(u: Array) -> tuple[float, Array]:
        x, jacobian, log_det, det_gradient = transform.forward(u)
        value, gradient, _ = problem.evaluate(x)
        total = float(value) + log_det
        if not isfinite(total) or (transform.walls and not problem.contains(x)):
            return -inf, np.zeros(len(u))
        return total, gradient @ transform.basis @ jacobian + det_gradient

    centre, cov_root = _normal_approximation(log_density, transform.near_origin())

    def whitened(z: Array) -> tuple[float, Array]:
        value, gradient = log_density(centre + cov_root @ z)
        return value, gradient @ cov_root

    def to_parameters(z: Array) -> Array:
        return unshear(unstretch(transform.forward(centre + cov_root @ z)[0]))

    return Sampler(whitened, transform.size, to_parameters, cores)


def _with_prior(problem: Problem, log_prior: LogPrior) -> Problem:
    def evaluate(x: Array) -> tuple[Array, Array, Array]:
        (value, gradient, terms), (prior, prior_gradient, _) = problem.evaluate(x), log_prior(x)
        return value + prior, gradient + prior_gradient, terms

    return replace(problem, evaluate=evaluate)


def _normal_approximation(log_density: Callable[[Array], tuple[float, Array]], u: Array) -> tuple[Array, Array]:
    """The posterior's mode, and a basis in which it is nearly a standard normal."""

    def evaluate(u: Array) -> tuple[Array, Array, Array]:
        value, gradient = log_density(u)
        return np.array(value), gradient, np.array([value])

    everywhere = np.full(len(u), -inf), np.full(len(u), inf)
    problem = Problem(evaluate, lambda _: everywhere, np.ones(len(u), bool))
    at = problem.at(u)
    if not isfinite(at.value):  # a prior's support may have a curved edge, with the MLE beyond it
        moves = np.random.default_rng(0).normal(size=(SCOUTS, len(u))) * np.geomspace(1, 30, SCOUTS)[:, None]
        at = max(map(problem.at, u + moves), key=lambda trial: trial.value)
    if not isfinite(at.value):
        raise ValueError("The posterior is zero near the MLE. Check that the priors are valid, and cover it.")
    if not scales(problem, at)[0].all():
        raise ValueError("A parameter changes neither the likelihood nor a prior. Fix it, or give it a prior.")
    at, cov_root, _ = climb(problem, at, rough_hessian_root(problem, at), NEAR_MODE)
    curvature = settle(problem, at, cov_root, NO_BOUNDS)
    return at.x, curvature.inverse_hessian_root if curvature.settled else cov_root


def _cores(problem: Problem, x: Array) -> int | None:
    """Chains share Python's lock between evaluations, so on little data they only get in each other's way."""
    return None if len(problem.at(x).terms) * len(x) > 10_000 else 1
