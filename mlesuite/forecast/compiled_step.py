"""`Simulator.after` from the data to the next row in one call of machine code, for a job that asks a million times."""

from functools import lru_cache

from pytensor.graph import graph_replace

from mlesuite.base.types import Array
from mlesuite.compiler.function import Function
from mlesuite.compiler.lock import LOCK
from mlesuite.forecast.origin import Origin
from mlesuite.likelihood.distributions import in_own_form
from mlesuite.likelihood.graph import Graph
from mlesuite.likelihood.process import process_inputs
from mlesuite.likelihood.simulator import NextStep


def compiled_next_step(origin: Origin, x: Array) -> NextStep:
    """For a process of a location-scale family."""
    function, states = _function(origin.past.graph)
    log_density, *rest = function.compiled(*origin.past.arrays, *origin.extended.arrays, x)
    return NextStep(rest[:states], float(log_density), rest[states:])


@lru_cache(maxsize=32)
def _function(graph: Graph) -> tuple[Function, int]:
    """`(*past, *whole, x) -> [log-density, *state, *parameters]`, and the number of arrays in the state."""
    with LOCK:
        dynamics, past = graph.simulator.dynamics, process_inputs(graph.process)
        longer = {array: array.type() for array in graph.data}
        whole = dynamics.split(graph_replace(past.flat(), longer, strict=False))
        inputs, start = whole._replace(initial=past.initial, constants=past.constants), past.scored.shape[0]
        wanted = [*dynamics.states, *in_own_form(dynamics.distribution).owner.inputs[2:]]
        outputs = [dynamics.log_densities(inputs, start).sum()]
        outputs += dynamics.at_step(wanted, inputs, start)
        function = Function([*graph.data, *longer.values(), graph.x], outputs, f"the forecasts of {graph.title}")
    return function, len(dynamics.states)
