"""The files that the commands write, and the checks on files that come before any work."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mlesuite.base.errors import DataError
from mlesuite.base.writing import FileKind, remove_drafts, require_target, writing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mlesuite.batch.backtest_result import Backtest

FORECAST_COLUMNS = ["var", "es", "breach", "log_score", "pnl"]

PICTURE_SIGNATURES = (
    rb"\x89PNG.*Software\0Matplotlib",
    rb"%PDF-1\.4\n%\xac\xdc \xab\xba\n",
    rb"%!PS.*%%Creator: Matplotlib",
    rb"<\?xml.*<dc:title>Matplotlib",
    rb"%% Creator: Matplotlib",  # PGF
    rb"\xff\xd8\xff\xe0..JFIF|GIF8[79]a|II\*\0|RIFF....WEBP|....ftypavif",  # these do not name their maker
)
"""How Matplotlib's files begin. A report in PDF or a drawing in SVG is no earlier plot."""

HEAD_BYTES = 4096
LONGEST_WAIT = 3600  # seconds for another job to finish, so that those of cron cannot pile up behind one that hangs


def _is_picture(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    return any(re.match(signature, head, re.DOTALL) for signature in PICTURE_SIGNATURES)


def _is_backtest(path: Path) -> bool:
    import pandas as pd

    try:
        return list(pd.read_csv(path, nrows=0).columns[-len(FORECAST_COLUMNS) :]) == FORECAST_COLUMNS
    except Exception:  # the name's ending chooses among decompressors, each with its own errors
        return False


def _is_saved_fit(path: Path) -> bool:
    from mlesuite.saving import write

    return write.SAVED_FIT.recognises(path)


SAVED_FIT = FileKind("a saved fit", _is_saved_fit)
PICTURE = FileKind("an earlier plot", _is_picture)
BACKTEST = FileKind("an earlier backtest's CSV", _is_backtest)


def require_files(
    inputs: Sequence[Path | None], targets: Sequence[tuple[Path | None, FileKind]], overwrite: bool
) -> None:
    """Refuse, before any work is done, an unreadable input, and a target that is barred or is an input too."""
    taken = [labelled(path)[1] for path in inputs if path]
    for source in taken:
        _require_readable(source)
    for path, kind in targets:
        if path is None:
            continue
        if any(_same_file(path, other) for other in taken):
            raise ValueError(f"{path} would be overwritten, and this command reads or writes it. Choose another name.")
        require_target(path, kind, overwrite)
        if kind is PICTURE:
            _require_picture_format(path)
        taken.append(path)


def labelled(file: Path) -> tuple[str, Path]:
    """`NAME=FILE` as its two parts. The name is empty for a plain file, even one such as `EURUSD=X.csv`."""
    word = str(file)
    for at in [] if os.path.exists(word) else [at for at, mark in enumerate(word) if mark == "="]:  # noqa: PTH110
        if at and os.path.exists(path := os.path.expanduser(word[at + 1 :])):  # noqa: PTH110, PTH111  # never raise
            return word[:at], Path(path)
    return "", file


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other commands from writing a saved fit. The system frees the lock however this process ends."""
    from filelock import FileLock, Timeout

    target = path.expanduser().resolve()
    lock = FileLock(target.with_name(f".{target.name}.lock"))  # not the file itself, which is replaced
    try:
        lock.acquire(LONGEST_WAIT)
    except Timeout:
        raise TimeoutError(f"{path} has been in use by another job for {LONGEST_WAIT} seconds. Try again.") from None
    try:
        remove_drafts(target)
        yield
    finally:
        lock.release()


def write_picture(figure: Figure, path: Path, overwrite: bool) -> None:
    with writing(path, PICTURE, overwrite) as draft:
        figure.savefig(draft)


def write_backtest(result: Backtest, path: Path, overwrite: bool) -> None:
    with writing(path, BACKTEST, overwrite) as draft:
        days = result.forecasts.index.get_level_values(-1)
        pnl = result.pnl if len(result.forecasts) == len(result.pnl) else result.pnl[days]  # once for each level
        result.forecasts.assign(pnl=pnl.to_numpy())[FORECAST_COLUMNS].to_csv(draft)


def _require_readable(path: Path) -> None:
    source = Path(os.path.expanduser(path))  # noqa: PTH111  # `Path.expanduser` raises for an unknown user
    try:
        if not source.is_fifo():  # closing a pipe would end its writer
            source.open("rb").close()
    except OSError as error:
        raise DataError(f"{path}: the file cannot be opened ({error.strerror}).") from None


def _same_file(first: Path, second: Path) -> bool:
    return first.samefile(second) if first.exists() and second.exists() else first.resolve() == second.resolve()


def _require_picture_format(path: Path) -> None:
    from matplotlib.backend_bases import FigureCanvasBase

    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"--plot needs a name that ends in .png, .pdf, .svg or the like, not {path.name!r}.")
