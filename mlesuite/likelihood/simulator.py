"""A process run on numbers: up to the end of its data, and from there on its own draws."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import collect_default_updates
from pytensor.graph import Variable, clone_replace, vectorize_graph
from pytensor.graph.traversal import ancestors

from mlesuite.base.quiet import warnings_ignored
from mlesuite.base.types import Array
from mlesuite.compiler.function import Function, interpreted
from mlesuite.compiler.lock import LOCK, built_once
from mlesuite.compiler.planning import JOB
from mlesuite.likelihood.distributed_lag import cut_short
from mlesuite.likelihood.distributions import DrivenRV, LocationScaleRV, in_own_form
from mlesuite.likelihood.dynamics import LOG_MEASURE, Dynamics, ProcessInputs
from mlesuite.likelihood.stepwise import Paths, one_step_draws, stepwise_paths
from mlesuite.likelihood.tracing import descendants, scan_over

MOST_PYTHON_STEPS = 300_000
"""More would take longer than compiling. Only the job's size decides, since the two ways draw different numbers."""

REACHES = 12, 64, 256
"""Paths of up to so many steps have a loop of their own, if there is a longer distributed lag."""


class NextStep(NamedTuple):
    """Where a process stands after some steps."""

    state: Sequence[Array]
    log_density: float
    """Of the observations after those steps."""

    parameters: Sequence[Array]
    """Of the next observation's distribution, if that is a `DrivenRV`."""


class Simulator:
    """The functions of one process, each built on first use."""

    def __init__(self, dynamics: Dynamics, observed_ndim: int) -> None:
        def by_step(one: Variable) -> Variable:
            return pt.tensor(dtype=one.dtype, shape=(None, *one.type.shape))

        self.dynamics = dynamics
        observed = by_step(dynamics.y) if observed_ndim == dynamics.y.ndim + 1 else pt.matrix(dtype=dynamics.y.dtype)
        regressors = [by_step(row) for row in dynamics.regressors.values()]
        initial, constants = ([one.type() for one in group] for group in (dynamics.states, dynamics.constants))
        self._inputs = ProcessInputs(initial, observed, pt.dvector(), regressors, constants)
        with LOCK:
            rv = in_own_form(dynamics.distribution).owner
        self._longest_lag = max((state.type.shape[0] for state in dynamics.lags), default=0)
        self._loops: dict[int | None, tuple[Callable, bool]] = {}
        self._parameters = list(rv.inputs[2:])
        varying = descendants([*dynamics.states, *dynamics.regressors.values()], self._parameters)
        is_driven = isinstance(rv.op, DrivenRV) and rv.op.ndim_supp == dynamics.y.ndim
        is_driven = is_driven and varying.isdisjoint(rv.op.shape_of_errors(*self._parameters))
        self.driven: DrivenRV | None = rv.op if is_driven else None
        """The kind of distribution, if its innovations are the same at every step and can be drawn beforehand."""
        self._row_shape = dynamics.y.type.shape if is_driven else ()

    @property
    def is_location_scale(self) -> bool:
        return isinstance(self.driven, LocationScaleRV)

    def after(self, inputs: ProcessInputs[Array], steps: int) -> NextStep:
        """Filter the first `steps` observations."""
        term, *rest = self._next_step(*inputs.flat(), steps)
        return NextStep(rest[: len(inputs.initial)], float(term), rest[len(inputs.initial) :])

    @built_once
    def _next_step(self) -> Callable:
        dynamics, inputs, start = self.dynamics, self._inputs, pt.lscalar("steps")
        first = [*dynamics.states, *(self._parameters if self.driven else ())]
        outputs = [dynamics.log_densities(inputs, start).sum()]
        outputs += dynamics.at_step(first, inputs, start)
        return interpreted([*inputs.flat(), start], outputs)

    def log_densities(self, inputs: ProcessInputs[Array]) -> Array:
        """That of each step's observation alone, without any realised measure."""
        return self._log_densities(*inputs.flat())[0]

    @built_once
    def _log_densities(self) -> Callable:
        return interpreted(self._inputs.flat(), [self.dynamics.log_densities(self._inputs)])

    def draw_innovations(
        self, constants: Sequence[Array], size: tuple[int, ...], rng: np.random.Generator
    ) -> Array | None:
        """None where the distribution itself has to be drawn from at each step."""
        return (
            self.driven.errors.draw(rng, size, *map(float, self._shape_of_errors(*constants))) if self.driven else None
        )

    @built_once
    def _shape_of_errors(self) -> Callable[..., list[Array]]:
        assert self.driven is not None
        shape = self.driven.shape_of_errors(*self._parameters)
        return interpreted(self.dynamics.constants, shape) if shape else lambda *_: []

    def run(
        self, inputs: ProcessInputs[Array], count: int, rng: np.random.Generator, innovations: Array | None = None
    ) -> list[Array]:
        """The draws of `count` paths, by path and step. A location-scale family adds locations and squared scales.

        On a step that is not `scored`, the state is fed the observation in place of the draw.
        """
        outputs = self.run_with_measure(inputs, count, rng, innovations)
        return outputs[:-1] if self.has_measure else outputs

    @property
    def has_measure(self) -> bool:
        return self.dynamics.measurement is not None

    def run_with_measure(
        self, inputs: ProcessInputs[Array], count: int, rng: np.random.Generator, innovations: Array | None = None
    ) -> list[Array]:
        """The same, and last the log of any realised measure."""
        steps = len(inputs.scored)
        if innovations is None:
            innovations = self.draw_innovations(inputs.constants, (count, steps, *self._row_shape), rng)
        if innovations is None and self._stepwise and steps * max(JOB.get().fits, 1) <= MOST_PYTHON_STEPS:
            return [self._stepwise(inputs, count, rng)]
        function, takes_uniforms = self._paths(steps)
        noise: list[Any] = (
            rng.spawn(len(self.dynamics.generators))
            if innovations is None
            else [innovations.reshape(-1, *self._row_shape)]
        )
        if takes_uniforms:
            noise.append(rng.random(count * steps))
        if self.has_measure:
            noise.insert(0, rng.standard_normal(count * steps))
        observed, scored, *regressors = (
            np.tile(rows, (count, *[1] * (rows.ndim - 1)))
            for rows in (inputs.observed, inputs.scored, *inputs.regressors)
        )
        restart = np.zeros(count * steps, bool)
        restart[::steps] = True
        outputs = function(*inputs.initial, observed, scored, *regressors, *inputs.constants, restart, *noise)
        return [output.reshape(count, steps, *output.shape[1:]) for output in outputs]

    def series(self, inputs: ProcessInputs[Array], rng: np.random.Generator, free_running: bool = True) -> Array:
        """The observations drawn anew where they are scored, given the earlier draws or else the observed past."""
        if free_running:
            return self.series_with_measure(inputs, rng)[0]
        if self.driven or self._one_step is None:
            draws = self.run(inputs._replace(scored=np.zeros_like(inputs.scored)), 1, rng)[0][0]
        else:
            (draws,) = self._one_step(*inputs.flat(), *rng.spawn(len(self.dynamics.generators)))
        return _where_scored(draws, inputs)

    def series_with_measure(self, inputs: ProcessInputs[Array], rng: np.random.Generator) -> list[Array]:
        """A free-running `series`, and any realised measure that goes with it."""
        outputs = self.run_with_measure(inputs, 1, rng)
        return [_where_scored(outputs[0][0], inputs), *([np.exp(outputs[-1][0])] if self.has_measure else [])]

    @built_once
    def _one_step(self) -> Callable | None:
        return one_step_draws(self.dynamics, self._inputs)

    @built_once
    def _stepwise(self) -> Paths | None:
        return None if self.has_measure else stepwise_paths(self.dynamics)

    def _paths(self, steps: int) -> tuple[Callable, bool]:
        """One loop over the paths laid end to end, and whether it takes uniform draws."""
        reach = next((n for n in REACHES if steps <= n < self._longest_lag), None)
        if reach not in self._loops:
            with LOCK:
                self._loops[reach] = self._loops.get(reach) or self._loop(reach)
        return self._loops[reach]

    def _loop(self, reach: int | None) -> tuple[Callable, bool]:
        """For paths of up to `reach` steps, which feel no more than that many entries of a distributed lag."""
        dynamics, inputs = self.dynamics, self._inputs
        rows, states, constants = dynamics.bind(inputs)
        updates = dynamics.updates
        if reach is not None:
            states, updates = cut_short(dynamics.lags, reach, states, updates)
        scored, restart, uniform = pt.dscalar(), pt.scalar(dtype="bool"), pt.dscalar()
        innovation = pt.tensor(dtype="float64", shape=self._row_shape)
        draw = self.driven.driven_by(innovation, uniform, *self._parameters) if self.driven else dynamics.distribution
        emitted = [draw, *(self._parameters[:2] if self.is_location_scale else ())]
        fed, measure_errors = {dynamics.y: pt.switch(scored, draw, dynamics.y)}, []
        if dynamics.measurement is not None:
            node, log_measure = dynamics.measurement.owner, dynamics.regressors[LOG_MEASURE]
            measure_errors.append(pt.dscalar())
            drawn = node.op.driven_by(*measure_errors, uniform, *node.inputs[2:])
            fed[log_measure] = pt.switch(scored, clone_replace(drawn, fed, rebuild_strict=False), log_measure)
            emitted.append(fed[log_measure])
        updates = clone_replace(updates, fed, rebuild_strict=False)

        first = {state.type(): value for state, value in states.items()}
        resumed = {state: pt.switch(restart, start, state) for state, start in zip(states, first)}
        outputs = clone_replace([*updates, *emitted], resumed, rebuild_strict=False)
        updates, emitted = outputs[: len(states)], outputs[len(states) :]
        takes_uniforms = uniform in ancestors(outputs)
        by_step = [restart, *measure_errors]
        by_step += [*([innovation] if self.driven else []), *([uniform] if takes_uniforms else [])]
        noise = {one: pt.tensor(dtype=one.dtype, shape=(None, *one.type.shape)) for one in by_step}
        generators = {} if self.driven else {generator: generator.type() for generator in dynamics.generators}
        if generators:
            advanced = collect_default_updates(outputs=outputs, inputs=list(generators), must_be_shared=False)
            updates += [advanced[generator] for generator in generators]

        rows |= {scored: inputs.scored} | noise
        paths = scan_over(rows, states | generators, constants | first, updates, emitted)
        arguments = [*self._inputs.flat(), *noise.values(), *generators.values()]
        with warnings_ignored():  # numba's notice that it calls a Python `random` function
            return Function(arguments, paths, "the draws of a process").implementation(compiled=False), takes_uniforms

    def log_cdf(
        self, values: Array, state: Sequence[Array], regressors: Sequence[Array], constants: Sequence[Array]
    ) -> Array:
        """That of one step's distribution, at each of some values."""
        return self._log_cdf(values, *state, *regressors, *constants)[0]

    @built_once
    def _log_cdf(self) -> Callable:
        dynamics, values = self.dynamics, pt.dvector("values")
        found = vectorize_graph(pm.logcdf(dynamics.distribution, dynamics.y), {dynamics.y: values})
        return interpreted([values, *dynamics.states, *dynamics.regressors.values(), *dynamics.constants], [found])


def _where_scored(draws: Array, inputs: ProcessInputs[Array]) -> Array:
    """One path's draws in the shape of the observations, which it keeps on the other steps."""
    is_given = inputs.scored == 0
    draws[is_given] = inputs.observed.reshape(draws.shape)[is_given]
    return draws.reshape(inputs.observed.shape)


simulator_of = lru_cache(maxsize=256)(Simulator)
"""One for each process, kept apart from it so that a PyMC model can be pickled."""
