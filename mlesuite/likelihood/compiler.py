"""Two ways to turn a graph into a function that any thread may call."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from inspect import getfullargspec
from typing import Any

import numpy as np
import pymc  # noqa: F401  (registers the rewrite named in CHECKS)
import pytensor
from numba import typeof
from numba.core import event
from pytensor.compile.mode import NUMBA, Mode
from pytensor.graph import Constant, Variable, clone_replace
from pytensor.graph.basic import equal_computations
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.tensor.random.type import RandomType

from mlesuite.likelihood.cache import checked_cache
from mlesuite.likelihood.jit import interruptible
from mlesuite.likelihood.lock import LOCK
from mlesuite.likelihood.lowering import lower

CHECKS = "local_check_parameter_to_ninf_switch"  # an invalid parameter gives -inf, not an error
PYTHON = Mode("py", RewriteDatabaseQuery(include=["minimum_compile", "merge", "mlesuite_skip_unused_outputs"]))

_ANNOUNCED: set[str] = set()
_RECENT: deque[tuple[tuple, list[Variable], list[Variable], Callable]] = deque(maxlen=32)


def compiled(inputs: Sequence[Variable], outputs: Sequence[Variable], what: str) -> Callable:
    """Machine code, for a function that is called often. It is kept on disk between processes.

    It takes C-ordered, writable arrays of the inputs' types, and returns a tuple of arrays. `what`
    names the model in the notice that a user sees while waiting.
    """
    with LOCK, checked_cache(), _announcing(what):
        arguments = [pytensor.In(x, mutable=isinstance(x.type, RandomType)) for x in inputs]
        function = pytensor.function(arguments, lower(outputs), mode=NUMBA.including(CHECKS), on_unused_input="ignore")
        function, large = _without_large_constants(function)
        jitted = function.vm.jit_fn  # unlike the function around it, this keeps no state
        jitted.targetoptions["nogil"] = True
        types = typeof(tuple(map(_example, function.maker.fgraph.inputs)))
        takes_a_tuple = getfullargspec(jitted.py_func).varargs  # as the wrapper does that is kept on disk
        jitted.compile((types,) if takes_a_tuple else tuple(types))
        return interruptible(jitted, *large)


def shared(
    kind: str, inputs: Sequence[Variable], outputs: Sequence[Variable], build: Callable[[], Callable]
) -> Callable:
    """The function of this `kind` that was lately built from an equal graph, as a rebuilt model has. Else a new one."""
    key = kind, [variable.type for variable in inputs], len(outputs)
    for known_key, known_inputs, known_outputs, function in _RECENT:
        if known_key == key and equal_computations(list(outputs), known_outputs, list(inputs), known_inputs):
            return function
    function = build()
    _RECENT.appendleft((key, list(inputs), list(outputs), function))
    return function


def _example(argument: Variable) -> np.ndarray | np.random.Generator:
    if isinstance(argument.type, RandomType):
        return np.random.default_rng(0)
    return np.empty((1,) * argument.ndim, argument.dtype)


def _without_large_constants(function: Any) -> tuple[Any, list[Any]]:
    """numba cannot cache code that holds an array of a megabyte, so those become leading arguments."""
    graph = function.maker.fgraph
    read = dict.fromkeys(v for node in graph.toposort() for v in node.inputs)
    large = [v for v in read if isinstance(v, Constant) and getattr(v.data, "nbytes", 0) > 5e5]
    if large:
        inputs = [*(v.type() for v in large), *graph.inputs]
        outputs = clone_replace(graph.outputs, dict(zip(large, inputs)))
        function = pytensor.function(
            inputs, outputs, mode=Mode("numba", None), on_unused_input="ignore", accept_inplace=True
        )
    return function, [np.array(v.data, order="C") for v in large]


def interpreted(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Callable[..., list[Any]]:
    """NumPy calls, for a function that is called a few times. There is no wait for compiling."""
    with LOCK, pytensor.config.change_flags(cxx=""):  # a stock scan would compile its step as C
        function = pytensor.function(list(inputs), lower(outputs), mode=PYTHON, on_unused_input="ignore")

    def call(*values: Any) -> list[Any]:
        with LOCK.mutex, np.errstate(all="ignore"):
            return function(*values)

    return call


@contextmanager
def _announcing(what: str) -> Iterator[None]:
    class Notice(event.Listener):
        def on_start(self, _: event.Event) -> None:
            if what not in _ANNOUNCED:
                print(f"Compiling {what}. This happens once, and is kept on disk.", file=sys.stderr, flush=True)
            _ANNOUNCED.add(what)

        def on_end(self, _: event.Event) -> None: ...

    with event.install_listener("numba:compile", Notice()):
        yield
