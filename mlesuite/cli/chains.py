"""Files of option chains, which become quotes before a model of quotes sees them."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

import mlesuite as ms
from mlesuite.cli import data
from mlesuite.cli.columns import table_of
from mlesuite.cli.options import READER_OPTIONS, Job, Source
from mlesuite.cli.reading import Reading
from mlesuite.files.chain_names import is_chain
from mlesuite.files.options import Options
from mlesuite.files.table import cells_of, naming


def holds_chain(job: Job, table: pd.DataFrame | None) -> bool:
    """Whether the files are a chain for a model of quotes. `table` is that of a lone file."""
    if not (_begins_with_chain(job.source) if table is None else is_chain(table.columns.tolist())):
        return False
    from mlesuite.models.options.quote_model import QuoteModel  # last, since it imports PyMC

    return isinstance(job.model, QuoteModel)


def read(
    source: Source, by: Sequence[str], each: bool, market: Mapping[str, Any], table: pd.DataFrame | None
) -> data.Inputs:
    """Several files make one chain. `table` is that of a lone file, which has been read already."""
    inapplicable = set(source.given.keys() - READER_OPTIONS - {"from_percent"})
    inapplicable |= {name for name, is_given in (("each", each), ("join", source.join)) if is_given}
    if inapplicable:
        raise ValueError(f"--{min(inapplicable)} does not apply to an option chain. Leave it out.")
    quotes = _quotes(_tables(source) if table is None else [table], source, market)
    if by:  # a single fit shows them itself
        print(*quotes.attrs["notes"], sep="\n", file=sys.stderr)
    for_updates = {name: market[name] for name in ("rate", "dividend")}
    return data.Inputs(quotes, {}, Reading(source.given, quotes.columns.tolist(), by=list(by), chain=for_updates))


def later_quotes(source: Source, market: Mapping[str, Any]) -> pd.DataFrame:
    """The chain of an `update`, which must state its own date."""
    quotes = _quotes(_tables(source), source, market)
    print(*quotes.attrs["notes"], sep="\n", file=sys.stderr)
    return quotes


def _begins_with_chain(source: Source) -> bool:
    """A look at the first of several files, unless it is a pipe, which can be read only once."""
    first = source.files[0].expanduser()
    with naming(first):
        return first.is_file() and is_chain(cells_of(first, Options(**source.reader_options)).names)


def _tables(source: Source) -> list[pd.DataFrame]:
    return [table_of(path, source.reader_options)[0] for path in source.files]


def _quotes(tables: list[pd.DataFrame], source: Source, market: Mapping[str, Any]) -> pd.DataFrame:
    for table in tables:
        data.divide_percent(source, table, pd.DataFrame())
    return ms.option_quotes(tables, **market)
