"""Public names that load on first use, so that `mlesuite --help` is instant."""

import gc
import sys
from collections.abc import Callable
from typing import Any

import lazy_loader


def attach(package: str, file: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """`__getattr__`, `__dir__` and `__all__` for a package whose names stand in its `__init__.pyi`."""
    find, names, public = lazy_loader.attach_stub(package, file)

    def load(name: str) -> Any:
        # PyMC and numba load countless objects that live for ever. Scanning them for cycles, while they
        # load and again at exit, would be a third of a short script's time.
        if "pymc" in sys.modules or not gc.isenabled():
            return find(name)
        gc.disable()
        try:
            return find(name)
        finally:
            if "pymc" in sys.modules:
                gc.freeze()
            gc.enable()

    return load, names, public
