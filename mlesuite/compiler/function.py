"""One graph, run in two ways: at once as NumPy calls, and as machine code when that pays."""

import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pytensor import config
from pytensor.graph import Variable
from pytensor.graph.basic import equal_computations

from mlesuite.compiler.lock import LOCK, built_once
from mlesuite.compiler.lowering import has_stock_scan, lower
from mlesuite.compiler.numpy_source import NumPySource
from mlesuite.compiler.rewrites import for_numpy

_RECENT: deque[tuple[tuple, list[Variable], list[Variable], Any]] = deque(maxlen=32)


def interpreted(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Callable[..., list[Any]]:
    """NumPy calls, with a scan's loop as machine code. There is no wait."""
    with LOCK, config.change_flags(cxx=""):  # a stock scan would compile its step as C
        return NumPySource(inputs, for_numpy(outputs, is_density=False)).function()


class Function:
    """A function that is called often. Each way is built on first use. `what` names it to a user who waits."""

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], what: str, is_density: bool = True
    ) -> None:
        self.inputs, self.outputs, self.what, self._is_density = list(inputs), lower(outputs), what, is_density
        self.must_compile = has_stock_scan(self.outputs)
        """Whether it has a scan that Python would run a step at a time."""

    def way(self, compiled: bool) -> Callable:
        return self.compiled if compiled or self.must_compile else self.interpreted

    @built_once
    def source(self) -> NumPySource:
        with config.change_flags(cxx=""):
            return NumPySource(self.inputs, for_numpy(self.outputs, self._is_density))

    @built_once
    def interpreted(self) -> Callable:
        return self.source.function()

    @built_once
    def compiled(self) -> Callable:
        """Machine code. It takes C-ordered, writable arrays of the inputs' types."""
        if not self.is_on_disk:
            _announce(self.what)
        from mlesuite.compiler.numba_function import compile_graph, on_compile

        with on_compile(lambda: _announce(self.what)):
            function = compile_graph(self.inputs, self.outputs)
        with suppress(OSError):
            self._receipt.parent.mkdir(exist_ok=True)
            self._receipt.touch()
        return function

    @property
    def is_compiled(self) -> bool:
        return "compiled" in vars(self)

    @built_once
    def is_on_disk(self) -> bool:
        """A forecast of whether compiling will find its code in the cache."""
        return self._receipt.exists()

    @property
    def _receipt(self) -> Path:
        key = repr((self.source.text, [variable.type for variable in self.inputs], _versions()))
        return Path(config.base_compiledir, "mlesuite", sha256(key.encode()).hexdigest())


def shared[T](kind: str, inputs: Sequence[Variable], outputs: Sequence[Variable], build: Callable[[], T]) -> T:
    """The function of this `kind` that was lately built from an equal graph, as a rebuilt model has. Else a new one."""
    key = kind, [variable.type for variable in inputs], len(outputs)
    for known_key, known_inputs, known_outputs, function in _RECENT:
        if known_key == key and equal_computations(list(outputs), known_outputs, list(inputs), known_inputs):
            return function
    function = build()
    _RECENT.appendleft((key, list(inputs), list(outputs), function))
    return function


@cache
def _versions() -> list[str]:
    return [sys.version, *map(version, ["mlesuite", "numba", "pytensor"])]


@cache
def _announce(what: str) -> None:
    print(f"Compiling {what}, to run it faster. This happens once, and is kept on disk.", file=sys.stderr, flush=True)
