"""From bytes to a table of text: delimited text, workbooks and Parquet."""

import io
import zipfile
from collections.abc import Sequence

import chardet
import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook

from mlesuite.base.errors import DataError
from mlesuite.files.layout import Name, Table, find_table
from mlesuite.files.options import Options, check_size

ZIP, OLD_WORKBOOK, PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"

# Rows of digits say too little about a language to tell other code pages from the Western one.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
SAMPLE_BYTES, SAMPLE_LINES = 1 << 20, 300  # enough to get past any title and notes, to the rows of data
SNIFFED_CHARACTERS = 20_000  # CleverCSV parses its sample in Python, once for each dialect
SEPARATORS = ",;\t|"


def read_cells(content: bytes, options: Options) -> Table:
    """The first bytes tell the format, whatever the file is called."""
    if content.startswith(PARQUET):
        return _read_parquet(content, options)
    return (_read_workbook if content.startswith((ZIP, OLD_WORKBOOK)) else _read_text)(content, options)


def _read_text(content: bytes, options: Options) -> Table:
    options.refuse("sheet", kind="a text file")
    encoding = options.encoding or chardet.detect(content, max_bytes=1 << 23, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise DataError("this is not text, a workbook or a Parquet file. If it is an archive, unpack it.")
    try:
        text = content.decode(encoding).lstrip("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise DataError(f"the text cannot be decoded ({error}). Name its encoding with encoding=.") from None
    if not text or text.isspace():
        raise DataError("the file is empty.")
    head, tail = text[:SAMPLE_BYTES].splitlines()[:SAMPLE_LINES], text[-SAMPLE_BYTES:].splitlines()[-SAMPLE_LINES:]
    separator = options.separator or _find_separator(head)
    if separator == " ":  # columns that are aligned with spaces
        text = "\n".join(" ".join(line.split()) for line in text.splitlines())
        head = tail = text[:SAMPLE_BYTES].splitlines()[:SAMPLE_LINES]
    elif f'{separator} "' in text[:SAMPLE_BYTES]:  # Arrow sees no quotation mark after a space
        text = text.replace(f'{separator} "', f'{separator}"')
    separators = max(line.count(separator) for line in head + tail)
    check_size(columns=separators, cells=(separators + 1) * (content.count(b"\n") or content.count(b"\r")))
    if not separators and '"' in text:  # pandas writes a lone missing value as "", which is no empty line
        text = text.replace('\n""', "\nNA")
    return find_table(_split(text.encode(), separator, separators + 1), options, separator)


def _find_separator(lines: list[str]) -> str:
    """Where the lines have none, spaces align their columns."""
    sample = "\n".join(lines)[-SNIFFED_CHARACTERS:].replace("\0", "")
    default = " " if " " in lines[len(lines) // 2].strip() else ","
    if not any(mark in sample for mark in SEPARATORS if mark != default):
        return default
    dialect = clevercsv.Detector().detect(sample, delimiters=SEPARATORS, method="consistency")
    return (dialect and dialect.delimiter) or default


def _split(content: bytes, separator: str, width: int) -> pd.DataFrame:
    """Cells past the end of a short line are null, which sets them apart from empty ones."""
    names = [str(position) for position in range(width)]
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, pad_short_rows=True
            ),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        raise DataError(f"the text is not a table: {str(error).replace('Row #', 'line ')}") from None
    return cells.combine_chunks().to_pandas()  # or else each sample of a column would join its chunks again


def _read_workbook(content: bytes, options: Options) -> Table:
    """The sheet that was asked for, or else the only one that is more than a cover or a page of notes."""
    options.refuse("separator", "encoding", kind="a workbook")
    try:
        if content.startswith(ZIP):
            check_size(bytes=sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [name for at, name in enumerate(book.sheet_names) if options.sheet in (None, name, at)]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise DataError(f"this is not a readable workbook ({error}). If it is an archive, unpack it.") from None
    if not sheets:
        raise DataError(f"there is no sheet {options.sheet!r}. Pass sheet= with one of {book.sheet_names}.")
    tables = [sheet for sheet in sheets if sum(map(_has_number, sheet.to_python(nrows=SAMPLE_LINES))) > 1] or sheets[:1]
    if len(tables) > 1:
        raise DataError(f"several sheets hold data. Pass sheet= with one of {[sheet.name for sheet in tables]}.")
    check_size(cells=tables[0].total_height * tables[0].total_width)
    rows = tables[0].to_python(skip_empty_area=False, preserve_errors=True)
    return find_table(pd.DataFrame([[_spell(cell, options) for cell in row] for row in rows], dtype="str"), options)


def _has_number(row: Sequence[object]) -> bool:
    return any(isinstance(cell, int | float) for cell in row)


def _spell(cell: object, options: Options) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", options.decimal or ".")
    return str(getattr(cell, "value", cell))  # an error such as #DIV/0! keeps its text in `value`


def _read_parquet(content: bytes, options: Options) -> Table:
    """The stored columns, the index among them."""
    options.refuse("header", "sheet", "separator", "encoding", kind="a Parquet file")
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        check_size(columns=file.metadata.num_columns, cells=file.metadata.num_rows * file.metadata.num_columns)
        stored = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"this is not a readable Parquet file ({error}).") from None
    if stored.index.name is not None or not pd.api.types.is_integer_dtype(stored.index):
        stored = stored.reset_index(allow_duplicates=True)
    cells = pd.DataFrame(index=pd.RangeIndex(1, len(stored) + 1))
    for at, (_, column) in enumerate(stored.items()):
        if pd.api.types.is_float_dtype(column):
            shortest = pa.array(column.astype(float)).cast(pa.string()).to_pandas()
            column = shortest.str.replace(".", options.decimal or ".")
        cells[at] = column.astype("str").fillna("").array
    pairs = [label[:2] if isinstance(label, tuple) else (label, "") for label in stored.columns]
    names: list[Name] = [(str(top), str(sub)) if sub != "" else _spell(top, options) for top, sub in pairs]
    return Table(cells, names, key=0, skipped=[])
