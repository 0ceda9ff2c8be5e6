"""`read_table`: from a file as it was saved to numbers under dates."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from mlesuite.base.errors import DataError, OnlyHolidays
from mlesuite.files.chains import holds_options, read_options
from mlesuite.files.columns import read_columns
from mlesuite.files.formats import read_cells
from mlesuite.files.layout import Table
from mlesuite.files.options import LIMITS, Options, check_size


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
    line and one of these options. An option chain keeps its symbols, types and expiries, for `option_quotes`.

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
    with naming(path):
        return _read(path, options)[0]


def read_with_conventions(
    path: str | PathLike[str], given: Mapping[str, Any], keep_empty: bool = False
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """`read_table` with these options, and the options that the content settled, which one row often cannot."""
    options = Options(**given)
    with naming(path):
        table, conventions = _read(path, options, keep_empty)
        return table, conventions()


def _read(
    path: str | PathLike[str], options: Options, keep_empty: bool = False
) -> tuple[pd.DataFrame, Callable[[], dict[str, Any]]]:
    table = cells_of(path, options)
    return (read_options if holds_options(table) else read_columns)(table, options, keep_empty)


def cells_of(path: str | PathLike[str], options: Options) -> Table:
    source = Path(path).expanduser()
    check_size(bytes=source.stat().st_size)
    with source.open("rb") as file:
        content = file.read(source.stat().st_size or LIMITS["bytes"] + 1)  # a pipe tells no size beforehand
    check_size(bytes=len(content))
    return read_cells(content, options)


@contextmanager
def naming(path: str | PathLike[str]) -> Iterator[None]:
    """Any error in reading a file, as a `DataError` that names it."""
    try:
        yield
    except OSError as error:
        raise DataError(f"{path}: the file cannot be opened ({error.strerror}).") from None
    except DataError as error:
        raise (OnlyHolidays if isinstance(error, OnlyHolidays) else DataError)(f"{path}: {error}") from None


def _listed(words: str | Sequence[str]) -> list[str]:
    return [words] if isinstance(words, str) else [str(word) for word in words]
