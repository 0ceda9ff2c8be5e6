"""One step of a process as a graph, and what it gives when it is fed observations: the filter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import pytensor.tensor as pt
from pytensor.graph import FunctionGraph, Variable, vectorize_graph
from pytensor.graph.rewriting.basic import MergeOptimizer
from pytensor.graph.traversal import ancestors

from mlesuite.likelihood.distributions import log_density
from mlesuite.likelihood.tracing import Bindings, descendants, scan_over

type Expression = Callable[[Variable, Variable], Variable]
"""A function of a random variable and its value, such as the log-density."""

LOG_MEASURE = "log_measure"
"""The row of a process's realised measure. It is laid out as a regressor, but has a density and is simulated."""


class ProcessInputs[T](NamedTuple):
    """What a process runs on, as graphs or as arrays. All but the first and the last have an entry for each step."""

    initial: Sequence[T]
    observed: T
    scored: T
    regressors: Sequence[T]
    constants: Sequence[T]

    def flat(self) -> list[T]:
        return [*self.initial, self.observed, self.scored, *self.regressors, *self.constants]


@dataclass(frozen=True, eq=False)
class Dynamics:
    """The `distribution` of `y` and the `updates` of the `states`, in terms of these placeholders alone."""

    states: list[Variable]
    y: Variable
    regressors: dict[str, Variable]
    constants: list[Variable]
    generators: list[Variable]
    distribution: Variable
    updates: list[Variable]
    log_density: Variable | None
    """That of `y`, traced with the updates so that they share their work. None if the distribution `needs_rows`."""

    measurement: Variable | None = None
    """The normal distribution of the log of a realised measure, given `y`."""

    def split[T](self, flat: Sequence[T]) -> ProcessInputs[T]:
        values = iter(flat)
        initial, observed, scored = list(islice(values, len(self.states))), next(values), next(values)
        return ProcessInputs(initial, observed, scored, list(islice(values, len(self.regressors))), list(values))

    def bind(self, inputs: ProcessInputs[Variable]) -> tuple[Bindings, Bindings, Bindings]:
        """The rows, the states and the constants."""
        steps = inputs.observed.ravel() if self.is_by_cell(inputs.observed) else inputs.observed
        rows = {self.y: steps} | dict(zip(self.regressors.values(), inputs.regressors))
        return rows, dict(zip(self.states, inputs.initial)), dict(zip(self.constants, inputs.constants))

    def at_each_step(
        self, wanted: Sequence[Variable], inputs: ProcessInputs[Variable], start: Any = None
    ) -> list[Variable]:
        """Expressions of the placeholders at each step, from step `start` on.

        The loop emits only what the next state needs anyway, and the rest is computed for all steps at once.
        """
        merged = FunctionGraph(outputs=[*wanted, *self.updates], copy_inputs=False)
        MergeOptimizer().rewrite(merged)
        wanted, updates = merged.outputs[: len(wanted)], merged.outputs[len(wanted) :]

        rows, states, constants = self.bind(inputs)
        in_loop = descendants(states, updates)
        if emitted := [v for v in ancestors(wanted, in_loop) if v in in_loop]:
            rows |= dict(zip(emitted, scan_over(rows, states, constants, updates, emitted)))
        if start is not None:
            rows = {inner: array[start:] for inner, array in rows.items()}
        found = vectorize_graph(wanted, rows | constants)
        return [array if array.ndim > one.ndim else array[None] for array, one in zip(found, wanted)]

    def by_step(self, expression: Expression, inputs: ProcessInputs[Variable], start: Any = None) -> Variable:
        """A function of each step's distribution and observation. One that never varies has a single entry."""
        op = self.distribution.owner.op
        if not getattr(op, "needs_rows", False):
            return self.at_each_step([expression(self.distribution, self.y)], inputs, start)[0]
        y, *parameters = self.at_each_step([self.y, *op.dist_params(self.distribution.owner)], inputs, start)
        return expression(op.dist(*parameters), y)

    def log_densities(self, inputs: ProcessInputs[Variable], start: Any = None, joint: bool = False) -> Variable:
        """That of each step's `y` given the steps before, or if `joint` with its measure. Zero if it is not scored."""
        if self.log_density is None:
            terms = self.by_step(log_density, inputs, start)
        elif joint and self.measurement is not None:
            of_measure = log_density(self.measurement, self.regressors[LOG_MEASURE])
            (terms,) = self.at_each_step([self.log_density + of_measure], inputs, start)
        else:
            (terms,) = self.at_each_step([self.log_density], inputs, start)
        scored = inputs.scored if start is None else inputs.scored[start:]
        return pt.switch(scored, terms.sum(axis=tuple(range(1, terms.ndim))), 0.0)

    def is_by_cell(self, observed: Variable) -> bool:
        """Whether a step is one cell of a table, and not a whole row."""
        return observed.ndim > self.y.ndim + 1

    def count_steps(self, observed: Variable) -> Variable:
        return observed.size if self.is_by_cell(observed) else observed.shape[0]
