"""A whole function as machine code, by numba, which is kept on disk. It is imported on demand."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from inspect import getfullargspec, getsource
from typing import Any

import numba
import numpy as np
import pytensor
from numba.core import event
from numba.extending import register_jitable
from pytensor.compile.mode import NUMBA, Mode
from pytensor.graph import Constant, Variable, clone_replace
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.tensor.random.type import RandomType

from mlesuite.compiler.cache import checked_cache
from mlesuite.compiler.lock import LOCK


class Jitted:
    """A jitted function, with its `leading` arguments bound, from which Ctrl-C arrives as `KeyboardInterrupt`.

    numba runs Python code to return an array, and wraps what a signal handler raises there in a `SystemError`.
    """

    def __init__(self, dispatcher: Any, *leading: Any) -> None:
        self.dispatcher, self.leading = dispatcher, leading

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self.dispatcher(*self.leading, *arguments)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__ is not None:
                cause = cause.__cause__
            raise cause from None

    @property
    def takes_a_tuple(self) -> bool:
        """As the wrapper does that PyTensor keeps on disk."""
        return bool(getfullargspec(self.dispatcher.py_func).varargs)

    def compile_for(self, *arguments: Any) -> Any:
        """numba's record of the machine code for arguments of these types."""
        kinds = numba.typeof((*self.leading, *arguments))
        signature = (kinds,) if self.takes_a_tuple else tuple(kinds)
        self.dispatcher.compile(signature)
        return self.dispatcher.overloads[signature]


def compile_graph(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Jitted:
    """It takes C-ordered, writable arrays of the inputs' types, and returns a tuple of arrays."""
    with LOCK, checked_cache():
        arguments = [pytensor.In(x, mutable=isinstance(x.type, RandomType)) for x in inputs]
        function = pytensor.function(arguments, list(outputs), mode=NUMBA, on_unused_input="ignore")
        function, large = _without_large_constants(function)
        jitted = Jitted(function.vm.jit_fn, *large)  # unlike the function around it, this keeps no state
        jitted.dispatcher.targetoptions["nogil"] = True
        jitted.compile_for(*map(_example, function.maker.fgraph.inputs[len(large) :]))
        return jitted


def compile_python(function: Callable, *callees: Callable) -> Jitted:
    """`numba.njit` of a function and of those that it calls. Division by zero follows NumPy."""
    for callee in callees:
        register_jitable(error_model="numpy")(callee)
    jitted = numba.njit(function, error_model="numpy")
    with checked_cache(), suppress(RuntimeError):  # numba's refusal where no folder can be written
        jitted.enable_caching()
    return Jitted(jitted)


def implement(op_class: type, function: Callable) -> None:
    """Let compiled graphs run an operation as this function."""
    key = sha256((getsource(function) + getsource(implement)).encode()).hexdigest()
    register_funcify_and_cache_key(op_class)(lambda op, **_: (numba_njit(function, error_model="numpy"), key))


@contextmanager
def on_compile(callback: Callable[[], None]) -> Iterator[None]:
    """Call back whenever numba has something to compile that is not on disk."""

    class Listener(event.Listener):
        def on_start(self, _: event.Event) -> None:
            callback()

        def on_end(self, _: event.Event) -> None: ...

    with event.install_listener("numba:compile", Listener()):
        yield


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
