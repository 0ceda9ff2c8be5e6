"""Text files: their encoding, their separator and their cells."""

import csv
import re
from typing import Literal

import chardet
import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from ..base.errors import DataError
from .layout import Table, find_table
from .limits import check_size
from .options import Options

# Rows of digits say too little about a language to tell other code pages from the Western one.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
SAMPLE_BYTES = 1 << 20
SAMPLE_LINES = 300


def read_delimited(content: bytes, options: Options) -> Table:
    """The table in a text file."""
    content = _decode(content, options.encoding).lstrip("\ufeff").encode()
    if not content or content.isspace():
        raise DataError("the file is empty.")
    head = content[:SAMPLE_BYTES].splitlines()[:SAMPLE_LINES]
    tail = content[-SAMPLE_BYTES:].splitlines()[-SAMPLE_LINES:]
    lines = [line.decode(errors="ignore") for line in head + tail]
    separator = options.separator or _find_separator(lines[: len(head)], options.decimal)
    if separator == " ":
        content = b"\n".join(b" ".join(line.split()) for line in content.splitlines())
    elif any(f'{separator} "' in line for line in lines):  # Arrow sees no quotation mark after a space
        content = re.sub(rf'(?<={re.escape(separator)}) +(?="[^{re.escape(separator)}\r\n])'.encode(), b"", content)
    check_size(columns=max(line.count(separator) for line in lines))
    width = max(len(next(csv.reader([line], delimiter=separator))) for line in lines) or 1
    check_size(cells=width * (content.count(b"\n") or content.count(b"\r")))
    if width == 1:  # pandas writes a lone missing value as "", which is no empty line
        content = re.sub(rb'(?m)^""(?=\r?$)', b"NA", content)
    grid = _split(content, separator, width)
    if b'"' in content and len(grid) < content.count(b"\n"):
        _check_quotes(grid, separator)
    return find_table(grid, options.header, separator)


def _find_encoding(content: bytes) -> str:
    encoding = chardet.detect(content, max_bytes=len(content) or 1, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise DataError("this is not text, a workbook or a Parquet file. If it is an archive, unpack it.")
    return encoding


def _decode(content: bytes, encoding: str | None) -> str:
    try:
        return content.decode(encoding or _find_encoding(content))
    except (UnicodeError, LookupError) as error:
        raise DataError(f"the text cannot be decoded ({error}). Name its encoding with encoding=.") from None


def _find_separator(lines: list[str], decimal: str | None) -> str:
    """Sniff the rows of figures, since titles and notes are prose, among the marks that they allow."""
    if _is_one_column(lines, decimal):
        return "\t"
    figures = [line.strip(" ") for line in lines if re.search(r"\d", line)]

    def parts_figures(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, row)) for row in figures) > len(figures)

    if parts_figures(r'\d"? *[;\t|] *"?[-+.]?\d'):  # then commas lie within numbers
        candidates = [";", "\t", "|"]
    elif parts_figures(r"^[^,;\t|]+ [-+.]?\d[^,;\t|]*$"):
        candidates = [" "]
    else:
        candidates = [",", ";", "\t", "|"]
    dialect = clevercsv.Detector().detect("\n".join(figures[-40:])[:20_000], delimiters=candidates)
    return (dialect and dialect.delimiter) or ","


def _is_one_column(lines: list[str], decimal: str | None) -> bool:
    """Whether lines such as `0,25` are one number each. Only a header or `decimal` can tell."""
    rows = {number: line.strip() for number, line in enumerate(lines, 1) if line.strip()}
    figures = [number for number, row in rows.items() if re.fullmatch(r"[-+]?[\d.]+(,\d+)?%?", row)]
    with_comma = [number for number in figures if "," in rows[number]]
    if not with_comma or 2 * len(figures) < len(rows):
        return False
    if titles := [row for number, row in rows.items() if number < figures[0]]:
        return "," not in titles[-1] or decimal == ","
    if decimal is None and not any(re.search(r"\.(?!\d{3}[.,])", rows[number]) for number in figures):
        raise DataError(
            f"line {with_comma[0]}: {rows[with_comma[0]]!r} may be one number or two. "
            "Pass decimal=',' for one, or separator=',' for two."
        )
    return decimal == ","


def _split(content: bytes, separator: str, width: int) -> pd.DataFrame:
    """Cells past the end of a short line are null, which sets them apart from empty ones."""
    too_long = []

    def stop(row: pyarrow.csv.InvalidRow) -> Literal["error"]:
        too_long.append(f"line {row.number} has more cells than the other lines: {row.text[:80]!r}.")
        return "error"

    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                pad_short_rows=True,
                invalid_row_handler=stop,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        raise DataError(too_long[0] if too_long else f"the text is not a table ({error}).") from None
    return table.to_pandas()


def _check_quotes(grid: pd.DataFrame, separator: str) -> None:
    """Refuse a quotation mark that is left open, which would swallow the rows below it."""
    swallowed_row = rf"\n(?:[^\n]*{re.escape(separator)})?[-+]?[\d./-]+{re.escape(separator)}[-+]?\d"
    swallows = grid.apply(lambda cells: cells.str.contains(swallowed_row)).any(axis=1)
    if swallows.any():
        raise DataError(f"line {swallows.idxmax() + 1} opens a quotation mark and does not close it.")
