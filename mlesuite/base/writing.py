"""Write a file whole or not at all, and never over something that its owner would miss."""

import glob
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

DRAFT_SUFFIX = ".partial"


class FileKind(NamedTuple):
    """A kind of result, which may replace an earlier one of its kind unasked."""

    name: str
    recognises: Callable[[Path], bool]


def require_target(path: Path, kind: FileKind, overwrite: bool) -> None:
    """Refuse a target that cannot be written, or without `overwrite` one that holds something of another kind."""
    folder = path.resolve().parent
    if not folder.is_dir():
        raise FileNotFoundError(f"{path} cannot be written: there is no folder {folder}.")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"{path} cannot be written: its folder is read-only. Choose another.")
    if not path.exists():
        return
    if not path.is_file():
        raise FileExistsError(f"{path} cannot be written: it is not a regular file. Choose another name.")
    status = path.stat()
    if not status.st_mode & stat.S_IWUSR or not os.access(path, os.W_OK):  # `access` alone lets root through
        raise PermissionError(f"{path} is read-only. Choose another name, or make it writable.")
    if status.st_size and not overwrite and not kind.recognises(path):
        raise FileExistsError(
            f"{path} exists, and is not {kind.name}. Choose another name, or replace it with `overwrite=True` "
            "(in a shell, --overwrite)."
        )


@contextmanager
def writing(path: Path, kind: FileKind, overwrite: bool) -> Iterator[Path]:
    """Yields a draft of the same name to write, which then takes the target's place, owner and mode."""
    require_target(path, kind, overwrite)
    target = path.resolve()
    with TemporaryDirectory(DRAFT_SUFFIX, ".", target.parent) as private_folder:
        draft = Path(private_folder, path.name)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            status = target.stat()
            if os.name == "posix":
                with suppress(PermissionError):  # a member may set the group, and only root the owner
                    os.chown(draft, -1, status.st_gid)
                    os.chown(draft, status.st_uid, -1)
            draft.chmod(stat.S_IMODE(status.st_mode))
        draft.replace(target)


def remove_drafts(target: Path) -> None:
    """Remove the drafts of a file that killed processes left behind. Nobody else may be writing it."""
    for draft in list(target.parent.glob(f".*{DRAFT_SUFFIX}/{glob.escape(target.name)}")):
        with suppress(OSError):
            draft.unlink()
            draft.parent.rmdir()
