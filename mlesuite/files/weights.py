"""A portfolio's weights from a file: a row for each asset, or one row under their names."""

import re
from collections.abc import Sequence
from os import PathLike

import pandas as pd

from mlesuite.base.errors import DataError
from mlesuite.files.cells import MISSING_MARKS
from mlesuite.files.layout import Table
from mlesuite.files.numbers import find_decimal, holds_numbers, parse_numbers
from mlesuite.files.options import Options
from mlesuite.files.table import cells_of, naming

TOTAL = r"(?i)(?:grand )?(?:total|sum):?"
WEIGHT_NAME = re.compile(r"weights?\b", re.IGNORECASE)


def read_weights(
    path: str | PathLike[str], assets: Sequence[str], decimal: str | None = None
) -> list[tuple[str, float]]:
    """Each name as the file spells it, with its weight. The `assets` show which are names, as 7203 may be."""
    known = {asset.casefold(): asset for asset in assets}
    with naming(path):
        table = cells_of(path, Options(decimal=decimal))
        cells, headers = table.cells.fillna(""), pd.Series([str(name) for name in table.names])
        counts = cells.apply(lambda column: column.str.casefold().isin(known).sum())
        if counts.any():
            names, figures = cells[counts.idxmax()], _weight_column(table, int(counts.argmax()))
        elif len(cells) == 1 and headers.str.casefold().isin(known).any():
            is_asset = (headers != "") & (headers.str.casefold() != "date")
            names, figures = headers[is_asset], cells.iloc[0][is_asset].rename("weights")
            figures.index = [cells.index[0]] * len(figures)
        else:
            raise DataError(f"it needs a row for each asset with its name and its weight. The fit has {assets[:5]}.")
        # A line without a figure passes for a title or a note.
        unread = {word for line in [*table.skipped, *headers] for word in re.split(r":? ", line.casefold())}
        blank = names[figures.isin(["", *MISSING_MARKS]).to_numpy()].tolist()
        if lacking := blank + [known[word] for word in sorted((unread & known.keys()) - set(names.str.casefold()))]:
            raise DataError(f"{lacking[0]!r} has no number for its weight. Give it one, or delete it.")
        numbers = parse_numbers(figures, decimal or find_decimal([figures], table.separator))
    pairs = list(zip(names, numbers))
    is_total = pairs[-1][0].casefold() not in known and re.fullmatch(TOTAL, pairs[-1][0])
    return pairs[:-1] if is_total else pairs


def _weight_column(table: Table, names_at: int) -> pd.Series:
    """The only column of numbers beside the names, or else the one that is called weight."""
    columns = [
        cells.fillna("").rename(str(table.names[at]) or f"column {at + 1}")
        for at, cells in enumerate(column for _, column in table.cells.items())
        if at != names_at and holds_numbers(cells.fillna(""))
    ]
    found = [cells for cells in columns if WEIGHT_NAME.match(str(cells.name))] or columns
    if len(found) != 1:
        raise DataError(f"{len(found)} columns could hold the weights. Name the right one `weight`.")
    return found[0]
