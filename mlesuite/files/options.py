"""What the caller says about a file."""

from dataclasses import dataclass

from ..base.errors import DataError
from .cells import MISSING_MARKS


@dataclass(frozen=True)
class Options:
    """The keywords of `read_table`. None leaves a matter to the file."""

    dayfirst: bool | None
    date_format: str | None
    decimal: str | None
    missing: list[str]
    text: list[str]
    header: int | None
    sheet: str | int | None
    separator: str | None
    encoding: str | None

    def __post_init__(self) -> None:
        if self.dayfirst not in (None, True, False):
            raise DataError(f"dayfirst must be True or False, not {self.dayfirst!r}.")
        if self.decimal not in (None, ".", ","):
            raise DataError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise DataError(f"separator must be one plain character, not {self.separator!r}.")
        if self.header is not None and self.header < 0:
            raise DataError(f"header must be a line number or 0, not {self.header}.")

    @property
    def marks(self) -> list[str]:
        """Every cell that stands for a missing value."""
        return ["", *MISSING_MARKS, *self.missing]

    def check_unused(self, *names: str, kind: str) -> None:
        """Refuse options that have no meaning for this kind of file."""
        for name in names:
            if getattr(self, name) is not None:
                raise DataError(f"{name}= does not apply to {kind}.")
