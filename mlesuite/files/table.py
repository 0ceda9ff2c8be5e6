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
    """Read market data from a text file, a workbook or a Parquet file, as a vendor saved them.

    The layout is recognised from the content. Where a file can be read in two ways, the error names the line and the
    option below that settles it. An option chain keeps its symbols, types and expiries, for `option_quotes`.

    Parameters
    ----------
    path : str or path-like
        The file: delimited text, xlsx, xls, xlsb, ods or Parquet, whatever its suffix.
    dayfirst : bool, optional
        Whether 02/01/2020 is in January, when no date in the file tells.
    date_format : str, optional
        A `strptime` format, for dates in a rare spelling.
    decimal : {".", ","}, optional
        The decimal mark, when no number in the file tells.
    missing : str or list of str, default ()
        Marks for a missing value, beside the usual ones. A number matches by value, however it is spelled.
    text : str or list of str, default ()
        Columns to keep as text, such as a ticker.
    header : int, optional
        The line that names the columns, counted from 1, or 0 if none does.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 0.
    separator : str, optional
        The character between the cells of a text file.
    encoding : str, optional
        The encoding of a text file, such as `"cp1251"`.

    Returns
    -------
    pandas.DataFrame
        Floats under an ascending index named `date`, or under 0, 1, 2 and so on where the file has no dates. Rows of
        one date keep their order. `1.5%` becomes 0.015, and figures without that sign are not rescaled. Titles, notes
        and columns without numbers are left out, and `attrs["skipped"]` lists them.

    Raises
    ------
    DataError
        If the file or one of its rows cannot be read, or can be read in two ways.

    Examples
    --------
    >>> with open("prices.csv", "w") as file:
    ...     for line in "Datum;Kurs", "31.01.2024;1.234,5", "30.01.2024;1.229,0":
    ...         print(line, file=file)
    >>> ms.read_table("prices.csv")
                  Kurs
    date
    2024-01-30  1229.0
    2024-01-31  1234.5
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
