"""`read_table`: from a file as it was saved to numbers under dates."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Literal

import pandas as pd

from ..base.errors import DataError
from .binary import PARQUET, WORKBOOK, read_parquet, read_workbook
from .bulk import read_bulk
from .delimited import read_delimited
from .frame import read_frame
from .layout import Table
from .limits import LIMITS, check_size
from .options import Options

START_BYTES = 1 << 18


def read_table(
    path: str | PathLike[str],
    *,
    dayfirst: bool | None = None,
    date_format: str | None = None,
    decimal: Literal[".", ","] | None = None,
    missing: str | Sequence[str] = (),
    text: str | Sequence[str] = (),
    header: int | None = None,
    sheet: str | int | None = None,
    separator: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a text file, workbook or Parquet file of market data.

    Gives floats under an ascending index named `date`, or under 0, 1, 2... where the file has no dates.
    Rows of one date keep their order. Titles, notes and columns without numbers are left out, and
    `attrs["skipped"]` lists them. What can be read in two ways raises a `DataError` that names the
    line and one of these options.

    Parameters
    ----------
    dayfirst : Whether 02/01/2020 is in January.
    date_format : A `strptime` format, for dates in a rare spelling.
    decimal : The decimal mark.
    missing : Marks for a missing value, beside the usual ones. A number matches by value, however it is spelled.
    text : Columns to keep as text, such as a ticker.
    header : The line that names the columns, counted from 1, or 0 if none does.
    sheet : A workbook's sheet, by name or by position from 0.
    separator, encoding : Those of a text file.
    """
    options = Options(
        dayfirst, date_format, decimal, _listed(missing), _listed(text), header, sheet, separator, encoding
    )
    try:
        return _read(Path(path).expanduser(), options)
    except OSError as error:
        raise DataError(f"{path}: the file cannot be opened ({error.strerror}).") from None
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def _read(path: Path, options: Options) -> pd.DataFrame:
    """The first bytes tell the format, whatever the file is called."""
    size = path.stat().st_size
    check_size(bytes=size)
    with path.open("rb") as file:
        start = file.read(START_BYTES)
        reader = _choose_reader(start, options)
        long_text = reader is read_delimited and size > START_BYTES
        if long_text and (frame := read_bulk(path, start, options)) is not None:
            return frame
        content = start + file.read(size or LIMITS["bytes"])  # a pipe tells no size beforehand
    check_size(bytes=len(content))
    return read_frame(reader(content, options), options)


def _choose_reader(start: bytes, options: Options) -> Callable[[bytes, Options], Table]:
    if start.startswith(PARQUET):
        options.check_unused("header", "sheet", "separator", "encoding", kind="a Parquet file")
        return read_parquet
    if start.startswith(WORKBOOK):
        options.check_unused("separator", "encoding", kind="a workbook")
        return read_workbook
    options.check_unused("sheet", kind="a text file")
    return read_delimited


def _listed(words: str | Sequence[str]) -> list[str]:
    return [words] if isinstance(words, str) else [str(word) for word in words]
