"""What the caller says about a file, and how much input the reader accepts."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlesuite.base.errors import DataError

LIMITS = {"bytes": 1_000_000_000, "cells": 100_000_000, "columns": 20_000}


def check_size(**sizes: int) -> None:
    """Refuse a count of `bytes`, `cells` or `columns` that is past its limit, before the work that it bounds."""
    for unit, size in sizes.items():
        if size > LIMITS[unit]:
            raise DataError(
                f"the file is too large: {size:,} {unit}, and the limit is {LIMITS[unit]:,}. "
                "Save only the columns and dates that you need."
            )


@dataclass(frozen=True)
class Options:
    """The keywords of `read_table`. None leaves a matter to the file."""

    dayfirst: bool | None = None
    date_format: str | None = None
    decimal: str | None = None
    missing: Sequence[str] = ()
    text: Sequence[str] = ()
    header: int | None = None
    sheet: str | int | None = None
    separator: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.dayfirst not in (None, True, False):
            raise DataError(f"dayfirst must be True or False, not {self.dayfirst!r}.")
        if self.decimal not in (None, ".", ","):
            raise DataError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise DataError(f"separator must be one plain character, not {self.separator!r}.")
        if self.header is not None and self.header < 0:
            raise DataError(f"header must be a line number or 0, not {self.header}.")

    def refuse(self, *names: str, kind: str) -> None:
        """Refuse options that have no meaning for this kind of file."""
        if given := [name for name in names if getattr(self, name) is not None]:
            raise DataError(f"{given[0]}= does not apply to {kind}.")
