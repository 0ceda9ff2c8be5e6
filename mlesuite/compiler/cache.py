"""A compile cache whose damage costs only time: what cannot be read is compiled, and need not be written."""

import pickle
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import pytensor.link.numba.cache
import pytensor.link.utils
from numba.core import caching
from pytensor.link.utils import write_generated_src

from mlesuite.compiler.lock import LOCK

CHECKSUM_BYTES = sha256().digest_size


@contextmanager
def checked_cache() -> Iterator[None]:
    """Functions that are jitted in this block keep a `CheckedCacheFile` for life.

    PyTensor jits each operation of a graph out of our reach, and neither it nor numba has a hook.
    """
    substitutes = [
        (caching, "IndexDataCacheFile", CheckedCacheFile),
        (pytensor.link.utils, "write_generated_src", _source_file),
        (pytensor.link.numba.cache, "write_generated_src", _source_file),
    ]
    with LOCK.mutex, ExitStack() as undo:
        for module, name, substitute in substitutes:
            undo.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, substitute)
        yield


class CheckedCacheFile(caching.IndexDataCacheFile):
    """numba's files, with a checksum after each entry's pickle, where numba itself does not read."""

    def load(self, key: tuple) -> Any:
        try:
            content = Path(self._data_path(self._load_index()[key])).read_bytes()
        except KeyError, OSError:
            return None
        pickled, checksum = content[:-CHECKSUM_BYTES], content[-CHECKSUM_BYTES:]
        return pickle.loads(pickled) if checksum == self._checksum(key, pickled) else None

    def save(self, key: tuple, data: Any) -> None:
        with suppress(OSError):
            super().save(key, (key, data))

    def _save_data(self, name: str, entry: tuple[tuple, Any]) -> None:
        key, data = entry
        pickled = self._dump(data)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(pickled + self._checksum(key, pickled))

    def _load_index(self) -> dict[tuple, str]:
        try:
            return super()._load_index()
        except Exception:  # a damaged pickle can raise anything
            return {}

    def _checksum(self, key: tuple, pickled: bytes) -> bytes:
        """It covers the key, since after a failed write the index can name another entry's file."""
        return sha256(repr((self._version, self._source_stamp, key)).encode() + pickled).digest()


def _source_file(source: str) -> str:
    """PyTensor keeps generated source on disk only for tracebacks."""
    try:
        return write_generated_src(source)
    except OSError:
        return "<string>"
