"""A whole function as machine code, by numba, which is kept on disk. It is imported on demand."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from inspect import getfullargspec
from typing import Any

import numba
import numpy as np
import pytensor
from numba.core import event
from numba.extending import register_jitable
from pytensor.compile.mode import NUMBA, Mode
from pytensor.graph import Constant, Variable, clone_replace
from pytensor.tensor.random.type import RandomType

from mlesuite.compiler.cache import checked_cache
from mlesuite.compiler.lock import LOCK


def compile_graph(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Callable:
    """It takes C-ordered, writable arrays of the inputs' types, and returns a tuple of arrays."""
    with LOCK, checked_cache():
        arguments = [pytensor.In(x, mutable=isinstance(x.type, RandomType)) for x in inputs]
        function = pytensor.function(arguments, list(outputs), mode=NUMBA, on_unused_input="ignore")
        function, large = _without_large_constants(function)
        jitted = function.vm.jit_fn  # unlike the function around it, this keeps no state
        jitted.targetoptions["nogil"] = True
        types = numba.typeof(tuple(map(_example, function.maker.fgraph.inputs)))
        takes_a_tuple = getfullargspec(jitted.py_func).varargs  # as the wrapper does that is kept on disk
        jitted.compile((types,) if takes_a_tuple else tuple(types))
        return interruptible(jitted, *large)


def compile_python(function: Callable, *callees: Callable) -> Callable:
    """`numba.njit` of a function and of those that it calls. Division by zero follows NumPy."""
    for callee in callees:
        register_jitable(callee)
    jitted = numba.njit(function, error_model="numpy")
    with checked_cache(), suppress(RuntimeError):  # numba's refusal where no folder can be written
        jitted.enable_caching()
    return interruptible(jitted)


@contextmanager
def on_compile(callback: Callable[[], None]) -> Iterator[None]:
    """Call back whenever numba has something to compile that is not on disk."""

    class Listener(event.Listener):
        def on_start(self, _: event.Event) -> None:
            callback()

        def on_end(self, _: event.Event) -> None: ...

    with event.install_listener("numba:compile", Listener()):
        yield


def interruptible(jitted: Callable, *leading: Any) -> Callable:
    """A jitted function, with its `leading` arguments bound, from which Ctrl-C arrives as `KeyboardInterrupt`.

    numba runs Python code to return an array, and wraps what a signal handler raises there in a `SystemError`.
    """

    def call(*arguments: Any) -> Any:
        try:
            return jitted(*leading, *arguments)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__ is not None:
                cause = cause.__cause__
            raise cause from None

    return call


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
