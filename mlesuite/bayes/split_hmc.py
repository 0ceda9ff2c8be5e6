"""The exact posterior of parameters and latent variables together, by split HMC (Shahbaba et al., 2014).

The latent variables are measured by their normal approximation given the parameters: `u = mode + R @ z` (Kleppe, 2019).
The posterior is then nearly a standard normal, whose part of the dynamics is a rotation. Only what is left needs steps,
so a draw takes two or three gradients however many latent variables there are, where NUTS would take dozens.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, cos, exp, inf, isfinite, pi, sin
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from mlesuite.base.progress import progress
from mlesuite.base.types import Array
from mlesuite.bayes import coordinates
from mlesuite.bayes.joint_prior import JointPrior
from mlesuite.bayes.nuts import Run, Sampler
from mlesuite.bayes.target import Whitened
from mlesuite.latent.conditional import Cotangents
from mlesuite.sparse.factor import inner

TUNE = 100
"""Iterations of warm-up by default. Only the step size is tuned."""

TOLERANCE = 1e-8  # of the mode, which is then within 1e-4 standard deviations: far below any Monte Carlo error
DURATIONS = 0.35 * pi, 0.75 * pi  # of a trajectory. A quarter turn gives an independent draw of a normal
FIRST_STEP, LONGEST_STEP, MOST_STEPS = 0.5, 1.0, 256
DIVERGENT = 1000  # an error in the energy, as in Stan
STARTS = 100  # random points, ever nearer the mode, among which to find one with a density
STATISTICS = "logp", "energy", "acceptance_rate", "step_size", "n_steps", "diverging"


class State(NamedTuple):
    """The `position` has the whitened parameters and then `z`."""

    position: Array
    log_density: float
    force: Array
    """The gradient of the log-density, less that of a standard normal."""

    u: Array


class Joint(Whitened):
    """Its draws have the whitened parameters, and then the latent variables as they are."""

    def __init__(self, prior: JointPrior) -> None:
        super().__init__(prior)
        self.prior, conditional = prior, prior.likelihood.marginal.conditional
        centre = prior.likelihood.latent_mode(super().parameters(np.zeros((1, 1, self.size)))[0, 0])
        self.offset = centre.factor.root_transposed(conditional.skew(centre))
        """The mean of `z`."""

    def parameters(self, z: Array) -> Array:
        return np.concatenate([super().parameters(z[..., : self.size]), z[..., self.size :]], axis=-1)


class Chain:
    def __init__(self, joint: Joint, rng: np.random.Generator) -> None:
        self._joint, self._rng, self._step_size = joint, rng, FIRST_STEP
        self._conditional = joint.prior.likelihood.conditional(joint.prior.compiled)
        positions = (rng.standard_normal(joint.size + len(joint.offset)) * 0.8**i for i in range(STARTS))
        self._state = next(state for state in map(self._at, positions) if isfinite(state.log_density))

    def _at(self, position: Array) -> State:
        size, conditional, found = self._joint.size, self._conditional, {}
        z = position[size:] + self._joint.offset

        def given_z(x: Array) -> tuple[float, Array]:
            if (mode := conditional.mode(x, TOLERANCE)) is None:
                return -inf, np.zeros(len(x))
            move = mode.factor.root(z)
            found["u"] = mode.u + move
            value, in_u, in_x = conditional.at_point(x, found["u"])
            found["in_z"] = mode.factor.root_transposed(in_u)
            cotangents = Cotangents(in_x, in_u, mode.factor.root_cotangent(z, move, found["in_z"]))
            return value + mode.log_volume, conditional.total_gradient(mode, cotangents)

        target = self._joint.target
        value, gradient = coordinates.log_density(
            target._replace(densities=[given_z, *target.densities[1:]]), position[:size]
        )
        if not isfinite(value):
            return State(position, -inf, position, z)
        return State(position, value, np.concatenate([gradient, found["in_z"]]) + position, found["u"])

    def draws(self, tune: int, target_accept: float) -> Iterator[tuple[Array, tuple]]:
        """Each draw with its `STATISTICS`, without end. The step size settles by Robbins and Monro's rule."""
        for i in range(2**62):
            statistics = self._transition()
            if i < tune:
                change = (statistics[2] - target_accept) / (1 - target_accept) ** 0.5 / (i + 5) ** 0.75
                self._step_size = min(self._step_size * exp(max(change, -1)), LONGEST_STEP)
            yield np.concatenate([self._state.position[: self._joint.size], self._state.u]), statistics

    def _transition(self) -> tuple:
        state, momentum = self._state, self._rng.standard_normal(len(self._state.position))
        duration, before = self._rng.uniform(*DURATIONS), inner(momentum, momentum) / 2 - state.log_density
        steps = ceil(duration / self._step_size)
        step, energy, taken = duration / steps, before, 0
        while taken < min(steps, MOST_STEPS) and energy - before < DIVERGENT:
            position, momentum = state.position, momentum + step / 2 * state.force
            state = self._at(cos(step) * position + sin(step) * momentum)
            momentum = cos(step) * momentum - sin(step) * position + step / 2 * state.force
            energy, taken = inner(momentum, momentum) / 2 - state.log_density, taken + 1
        diverging = not energy - before < DIVERGENT
        acceptance = 0.0 if diverging else exp(min(before - energy, 0))
        if is_accepted := self._rng.uniform() < acceptance:
            self._state = state
        return self._state.log_density, energy if is_accepted else before, acceptance, step, taken, diverging


@dataclass
class SplitSampler(Sampler):
    target: Joint

    def once(self, rng: np.random.Generator, **options: Any) -> Run:
        """The chains take turns, so that they are equally long whenever they are stopped."""
        draws, tune, chains, target_accept = map(options.pop, ("draws", "tune", "chains", "target_accept"))
        first = 0 if options.pop("save_warmup", False) else tune
        if unknown := options.keys() - {"cores", "progress_bar"}:
            raise TypeError(
                f"With latent variables `sample` takes `target_accept` and `save_warmup`, not `{unknown.pop()}`."
            )
        streams = [Chain(self.target, each).draws(tune, target_accept) for each in rng.spawn(chains)]
        values = np.empty((chains, tune + draws - first, self.target.size + len(self.target.offset)))
        statistics, done = np.empty((*values.shape[:2], len(STATISTICS))), 0

        def between(start: int, stop: int) -> Run:
            columns = {name: (("chain", "draw"), statistics[:, start:stop, j]) for j, name in enumerate(STATISTICS)}
            table = xr.Dataset(columns, {"chain": range(chains), "draw": range(stop - start)})
            return Run(
                values[:, start:stop], table.assign(diverging=table.diverging > 0, n_steps=table.n_steps.astype(int))
            )

        try:
            with progress("Sampling", tune + draws) as advance:
                for done in range(tune + draws):
                    for chain, stream in enumerate(streams):
                        values[chain, max(done - first, 0)], statistics[chain, max(done - first, 0)] = next(stream)
                    advance()
        except KeyboardInterrupt:
            self.latest = self.latest or (between(tune - first, done - first) if done > tune else None)
            raise
        return between(tune - first, tune + draws - first)._replace(warmup=between(0, tune) if first < tune else None)
