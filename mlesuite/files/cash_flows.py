"""Cash flows from a file: a row for each payment, with its time and then its amount."""

from os import PathLike

import pandas as pd

from mlesuite.base.errors import DataError
from mlesuite.files.numbers import find_decimal, parse_numbers
from mlesuite.files.options import Options
from mlesuite.files.table import cells_of, naming


def read_cash_flow_file(path: str | PathLike[str], decimal: str | None = None) -> pd.Series:
    """The amounts, under their times as the file spells them, but with a decimal point."""
    with naming(path):
        try:
            table = cells_of(path, Options(decimal=decimal))
        except DataError:  # a first row such as 0.5,2 might be maturities in another file, but here it is a payment
            table = cells_of(path, Options(decimal=decimal, header=0))
        cells = table.cells.fillna("")
        cells = cells.loc[:, cells.ne("").any()]
        if cells.shape[1] != 2:
            raise DataError("it needs two columns: the date or the years of each payment, and then its amount.")
        times, amounts = cells.iloc[:, 0], cells.iloc[:, 1].rename("amount")
        # A line without a figure passes for a note, and so does a label such as 5Y above the first amount.
        unread = [*(line.partition(": ")[2] for line in table.skipped), str(table.names[int(cells.columns[0])])]
        if lacking := [*times[amounts == ""], *(line for line in unread if line[:1].isdigit())]:
            raise DataError(f"{lacking[0]!r} has no number for its amount. Give it one, or delete it.")
        mark = decimal or find_decimal([amounts], table.separator)
        return pd.Series(
            parse_numbers(amounts, mark).to_numpy(), times.str.replace(r"^(\d+),(\d+)$", r"\1.\2", regex=True)
        )
