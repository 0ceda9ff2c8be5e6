"""Workbooks and Parquet files."""

import io
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from ..base.errors import DataError
from .layout import Name, Table, find_table
from .limits import check_size
from .options import Options

ZIP = b"PK\x03\x04"
WORKBOOK = (ZIP, b"\xd0\xcf\x11\xe0")
PARQUET = b"PAR1"


def read_workbook(content: bytes, options: Options) -> Table:
    """The table on one sheet. Cells become strings, to be read like those of any file."""
    try:
        if content.startswith(ZIP):
            check_size(bytes=sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()))
        chosen = _choose_sheet(CalamineWorkbook.from_filelike(io.BytesIO(content)), options.sheet)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise DataError(f"this is not a readable workbook ({error}). If it is an archive, unpack it.") from None
    check_size(cells=chosen.total_height * chosen.total_width)
    rows = chosen.to_python(skip_empty_area=False, preserve_errors=True)
    grid = pd.DataFrame([[_spell(cell, options.decimal or ".") for cell in row] for row in rows], dtype="str")
    return find_table(grid, options.header)


def _choose_sheet(book: CalamineWorkbook, sheet: str | int | None) -> CalamineSheet:
    """The sheet that was asked for, or else the only one that holds anything."""
    names = book.sheet_names
    if isinstance(sheet, int) and 0 <= sheet < len(names):
        sheet = names[sheet]
    if sheet is not None and sheet not in names:
        raise DataError(f"there is no sheet {sheet!r}. Pass sheet= with one of {names}.")
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names if sheet in (None, name)]
    tables = [candidate for candidate in sheets if _has_figures(candidate)] or sheets[:1]
    if len(tables) > 1:
        raise DataError(f"several sheets hold data. Pass sheet= with one of {[one.name for one in tables]}.")
    return tables[0]


def _has_figures(sheet: CalamineSheet) -> bool:
    """Whether a sheet is more than a cover or a page of notes."""
    return sum(any(isinstance(cell, int | float) for cell in row) for row in sheet.to_python(nrows=300)) > 1


def _spell(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(getattr(cell, "value", cell))  # an error such as #DIV/0! keeps its text in `value`


def read_parquet(content: bytes, options: Options) -> Table:
    """The stored columns, the index among them."""
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        check_size(columns=file.metadata.num_columns, cells=file.metadata.num_rows * file.metadata.num_columns)
        stored = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"this is not a readable Parquet file ({error}).") from None
    if stored.index.name is not None or not pd.api.types.is_integer_dtype(stored.index):
        stored = stored.reset_index(allow_duplicates=True)
    decimal = options.decimal or "."
    cells = pd.DataFrame(dict(enumerate(_spell_column(column, decimal) for _, column in stored.items())))
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    return Table(cells, [_name(label) for label in stored.columns], key=0, skipped=[])


def _spell_column(column: pd.Series, decimal: str) -> pd.Series:
    if pd.api.types.is_float_dtype(column):
        column = pa.array(column.astype(float)).cast(pa.string()).to_pandas().str.replace(".", decimal)
    return column.astype("str").fillna("").reset_index(drop=True)


def _name(label: object) -> Name:
    if isinstance(label, tuple):
        return (str(label[0]), str(label[1])) if label[1] != "" else str(label[0])
    return _spell(label, ".")
