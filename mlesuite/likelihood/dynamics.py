"""One step of a process as a graph, and what it gives when it is fed observations: the filter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import pytensor.tensor as pt
from pytensor.graph import Apply, FunctionGraph, Variable, graph_replace, vectorize_graph
from pytensor.graph.rewriting.basic import MergeOptimizer
from pytensor.graph.traversal import ancestors

from mlesuite.likelihood.distributed_lag import lags_in, sums_of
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
        return _filter(wanted, dict(zip(states, updates)), rows, states, constants, start)

    def at_step(self, wanted: Sequence[Variable], inputs: ProcessInputs[Variable], step: Variable) -> list[Variable]:
        """As `at_each_step`, at this one alone. The state of a distributed lag is then not kept for every row."""
        _, states, constants = self.bind(inputs)
        others = [v for v in wanted if v not in self.lags]
        found = {v: rows[0] for v, rows in zip(others, self.at_each_step(others, inputs, step))}
        for state, node in self.lags.items():
            (values,), weights = self.at_each_step(node.inputs[2:], inputs), vectorize_graph(node.inputs[1], constants)
            found[state] = sums_of(states[state], weights, values[:step])[step:]
        return [found[v] for v in wanted]

    @property
    def lags(self) -> dict[Variable, Apply]:
        """The states of distributed lags."""
        return lags_in(dict(zip(self.states, self.updates)), [self.y, *self.regressors.values()])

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


def _filter(
    wanted: Sequence[Variable],
    updates: Bindings,
    rows: Bindings,
    first: Bindings,
    constants: Bindings,
    start: Any = None,
) -> list[Variable]:
    """A distributed lag whose values do not depend on it leaves the loop, and its sums enter as rows."""
    for state, node in lags_in(updates, rows).items():
        _, weights, value = node.inputs
        if state in (earlier := _updates_behind(value, updates)):
            continue
        (values,), total = _filter([value], earlier, rows, first, constants), pt.dscalar()
        sums = sums_of(first[state], vectorize_graph(weights, constants), values)
        more = {total: sums[: values.shape[0]]}
        if state in ancestors(wanted, node.outputs[:1]):
            behind = {key: first[key] for key in (*earlier, state)}
            (more[state],) = scan_over(rows, behind, constants, [updates[key] for key in behind], [state])
        others = [key for key in updates if key is not state]
        rest = graph_replace([*(updates[key] for key in others), *wanted], {node.outputs[0]: total}, strict=False)
        return _filter(rest[len(others) :], dict(zip(others, rest)), rows | more, first, constants, start)

    states = {state: first[state] for state in updates}
    in_loop = descendants(states, list(updates.values()))
    if emitted := [v for v in ancestors(wanted, in_loop) if v in in_loop]:
        rows = rows | dict(zip(emitted, scan_over(rows, states, constants, list(updates.values()), emitted)))
    if start is not None:
        rows = {inner: array[start:] for inner, array in rows.items()}
    found = vectorize_graph(wanted, rows | constants)
    return [array if array.ndim > one.ndim else array[None] for array, one in zip(found, wanted)]


def _updates_behind(value: Variable, updates: Bindings) -> Bindings:
    """Those of the states that a value depends on, in this step or through earlier ones."""
    found: Bindings = {}
    while more := [v for v in ancestors([value, *found.values()]) if v in updates and v not in found]:
        found |= {state: updates[state] for state in more}
    return found
