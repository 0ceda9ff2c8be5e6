"""NUTS, by nutpie, on the kernel that the MLE used."""

from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from mlesuite.base.options import LIMITS
from mlesuite.base.progress import is_watched
from mlesuite.base.quiet import warnings_ignored
from mlesuite.base.types import Array
from mlesuite.bayes.groups import MOST_CELLS
from mlesuite.bayes.target import Whitened

TARGET_ACCEPT_SCHEDULE = (0.9, 0.98, 0.998)
"""Target acceptance rates. The next is tried when more than a few draws diverge."""

MOST_THINNING = 5  # a longer run costs more than a user would wait for
FEW_DIVERGENCES = 1e-3  # of the draws: too few to bias the posterior
WELL_MIXED_ESS, WELL_MIXED_RHAT = 0.2, 1.007  # effective draws for each draw, and a margin under the usual 1.01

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

    target: Whitened
    latest: Run | None = None

    def draws(self, run: Run | None = None) -> Run:
        """A run, by default the latest, in terms of the parameter vector."""
        run = run or self.latest
        assert run is not None
        return Run(self.target.parameters(run.draws), run.stats, run.warmup and self.draws(run.warmup))

    @np.errstate(all="ignore")
    def run(self, seed: int | None, draws: int, **options: Any) -> None:
        """Sample, and again with shorter steps after divergences. A run that mixes poorly is extended and thinned."""
        if refused := [name for name in UNSUPPORTED if name in options]:
            raise TypeError(f"`sample` takes the options of `nutpie.sample`, but not `{refused[0]}`.")
        rng = np.random.default_rng(seed)
        targets = [options.pop("target_accept")] if "target_accept" in options else TARGET_ACCEPT_SCHEDULE
        diverged, earlier = inf, 0
        for target in targets:
            run = self.once(rng, draws=draws, target_accept=target, **options)
            if run.warmup and self.latest and self.latest.warmup:  # a run that diverged has served as warm-up
                run = run._replace(warmup=self.latest.warmup.extended(self.latest).extended(run.warmup))
            run = self.latest = run._replace(stats=run.stats.assign_attrs(earlier_divergences=earlier))
            before, diverged = diverged, float(run.stats["diverging"].mean())
            if not FEW_DIVERGENCES < diverged < before / 2:  # no step is short enough for a wall
                break
            earlier += int(run.stats["diverging"].sum())
        affordable = min(LIMITS["draws * chains"] // (draws * options["chains"]), MOST_CELLS // run.draws.size)
        thinning = min(_thinning_needed(run._replace(draws=run.draws[..., : self.target.size])), affordable)
        if thinning > 1:
            more = self.once(rng, draws=draws * (thinning - 1), target_accept=target, **options)
            self.latest = run.extended(more).thinned(thinning)

    def once(self, rng: np.random.Generator, **options: Any) -> Run:
        import nutpie

        model = self.target.for_nutpie()
        cores = None if self.target.compiled else 1  # or else the chains would only wait for Python's lock
        options = {"progress_bar": is_watched(), "save_warmup": False, "cores": cores} | options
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
