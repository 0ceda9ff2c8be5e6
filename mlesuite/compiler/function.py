"""One graph, run in two ways: at once as NumPy calls, and as machine code when that pays."""

import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
from pytensor import config
from pytensor.graph import Variable
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import toposort

from mlesuite.base.progress import announce_compiling
from mlesuite.compiler.lock import LOCK, built_once
from mlesuite.compiler.loop import Loop
from mlesuite.compiler.numpy_source import NumPySource
from mlesuite.compiler.rewrites import for_numpy, without_checks
from mlesuite.compiler.scans import has_stock_scan, lower

_RECENT: deque[tuple[tuple, list[Variable], list[Variable], Any]] = deque(maxlen=32)


def interpreted(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Callable[..., list[Any]]:
    """NumPy calls, with a scan's loop as machine code. There is no wait."""
    with LOCK:
        return NumPySource(inputs, for_numpy(outputs)).function()


class Function:
    """A function that is called often. Each way is built on first use.

    `title` names it to a user who waits. One that is compiled along with another needs none.
    """

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable], title: str) -> None:
        self.inputs, self.outputs, self.title = list(inputs), without_checks(lower(outputs)), title
        self.must_compile = has_stock_scan(self.outputs)
        """Whether it has a scan that Python would run a step at a time."""

    def implementation(self, compiled: bool) -> Callable:
        return self.compiled if compiled or self.must_compile else self.interpreted

    @built_once
    def source(self) -> NumPySource:
        return NumPySource(self.inputs, for_numpy(self.outputs))

    @built_once
    def interpreted(self) -> Callable:
        return self.source.function()

    @built_once
    def compiled(self) -> Callable:
        """Machine code. It takes C-ordered, writable arrays of the inputs' types."""
        announce_once = cache(lambda: announce_compiling(self.title) if self.title else None)
        if not self.is_on_disk:
            announce_once()
        from mlesuite.compiler.numba_function import compile_graph, on_compile

        with on_compile(announce_once):
            function = compile_graph(self.inputs, self.outputs)
        with suppress(OSError):
            self._cache_marker.parent.mkdir(exist_ok=True)
            self._cache_marker.touch()
        return function

    @property
    def is_compiled(self) -> bool:
        return "compiled" in vars(self)

    @built_once
    def is_on_disk(self) -> bool:
        """A forecast of whether compiling will find its code in the cache."""
        return self._cache_marker.exists()

    @property
    def _cache_marker(self) -> Path:
        return Path(config.base_compiledir, "mlesuite", sha256(repr((self.digest, _versions())).encode()).hexdigest())

    @built_once
    def digest(self) -> str:
        """The same for equal graphs in any process. A rare collision only misleads the choice of when to compile."""
        nodes = list(toposort(self.outputs, blockers=self.inputs))
        parts = [(str(node.op), [str(v.type) for v in node.outputs]) for node in nodes]
        steps = [[str(node.op) for node in toposort(n.op.step.outputs)] for n in nodes if isinstance(n.op, Loop)]
        return sha256(repr((parts, steps)).encode()).hexdigest()


class Density(Function):
    """A function whose outputs begin with a log-density and its gradient.

    The gradient's guards, such as that against a NaN from a branch which is not taken, are slow to apply and seldom
    needed. So NumPy calls turn to them only at a point where the plain gradient is not finite.
    """

    @built_once
    def interpreted(self) -> Callable:
        plain = self.source.function()

        def call(*inputs: np.ndarray) -> list[Any]:
            value, gradient, *_ = outputs = plain(*inputs)
            return self._guarded(*inputs) if isfinite(value) and not np.isfinite(gradient).all() else outputs

        return call

    @built_once
    def _guarded(self) -> Callable:
        return NumPySource(self.inputs, for_numpy(self.outputs, guarded=True)).function()


def shared[T](kind: str, inputs: Sequence[Variable], outputs: Sequence[Variable], build: Callable[[], T]) -> T:
    """The function of this `kind` that was lately built from an equal graph, as a rebuilt model has. Else a new one."""
    key = kind, [variable.type for variable in inputs], len(outputs)
    for i, (known_key, known_inputs, known_outputs, _) in enumerate(_RECENT):
        if known_key == key and equal_computations(list(outputs), known_outputs, list(inputs), known_inputs):
            function = _RECENT[i][-1]
            del _RECENT[i]
            break
    else:
        function = build()
    _RECENT.appendleft((key, list(inputs), list(outputs), function))
    return function


@cache
def _versions() -> list[str]:
    return [sys.version, *map(version, ["mlesuite", "numba", "pytensor"])]
