"""A short cut for long text files: learn the layout from the first lines, and let Arrow convert the rest.

It succeeds only where every row is plain. Whatever else it meets, it leaves the file to the
cell-by-cell reader, which accepts more and names the line of a fault.
"""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from ..base.errors import DataError
from .cells import matches
from .delimited import read_delimited
from .frame import assemble, filled_cells, read_dates
from .layout import Table
from .limits import check_size
from .options import Options
from .roles import Roles, find_roles

HEAD_LINES = 100
ISO = r"\d{4}-\d\d-\d\d(?:[t ][\d:.]+)?"


def read_bulk(path: Path, start: bytes, options: Options) -> pd.DataFrame | None:
    """The frame of the file that begins with `start`, or None if the short cut does not apply."""
    head = b"".join(start.splitlines(keepends=True)[:-1][:HEAD_LINES])
    try:
        table = read_delimited(head, options)
        filled = filled_cells(table, options)
        roles = find_roles(table, filled, options)
        check_size(cells=table.cells.size * path.stat().st_size // len(head))
        types = _types(filled, roles, options)
        rows = _convert(path, table, types, roles.decimal, options)
        if not _is_plain(rows, roles):
            return None
        columns = rows.to_pandas(split_blocks=True)
        columns.columns = list(types)
        for at in roles.text:
            columns[at] = columns[at].astype("str").str.strip()
        return assemble(columns[roles.numbers + roles.text], _dates(columns, roles, options), table, roles, options)
    except (DataError, pa.ArrowInvalid):
        return None


def _types(filled: dict[int, pd.Series], roles: Roles, options: Options) -> dict[int, pa.DataType]:
    """A column that starts empty must stay so, or its role is not known."""
    types = {at: pa.null() if cells.empty else pa.large_string() for at, cells in filled.items()}
    types |= dict.fromkeys(roles.numbers, pa.float64())
    alone = not roles.date_parts and not options.date_format
    if roles.date is not None and alone and matches(filled[roles.date], ISO).all():
        types[roles.date] = pa.timestamp("us")
    return types


def _convert(path: Path, table: Table, types: dict[int, pa.DataType], decimal: str, options: Options) -> pa.Table:
    schema = {str(at): kind for at, kind in types.items()}
    with pa.memory_map(str(path)) as file:
        return pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(column_names=list(schema), skip_rows=table.cells.index[0] - 1),
            pyarrow.csv.ParseOptions(delimiter=table.separator),
            pyarrow.csv.ConvertOptions(
                column_types=schema, null_values=options.marks, strings_can_be_null=True, decimal_point=decimal
            ),
        )


def _is_plain(rows: pa.Table, roles: Roles) -> bool:
    """Whether no row is empty or undated, and no open quotation mark has swallowed any."""
    words = (column for column in rows.columns if column.type == pa.large_string())
    if any(pyarrow.compute.any(pyarrow.compute.match_substring(cells, "\n")).as_py() for cells in words):
        return False
    if roles.date is not None:
        return not any(rows[at].null_count for at in (roles.date, *roles.date_parts))
    return rows.num_columns == 1 or any(column.null_count == 0 for column in rows.columns)


def _dates(columns: pd.DataFrame, roles: Roles, options: Options) -> pd.Series | None:
    if roles.date is None:
        return None
    if pd.api.types.is_datetime64_dtype(columns[roles.date]):
        return columns[roles.date]
    return read_dates(columns.index, dict(columns.items()), roles, options)
