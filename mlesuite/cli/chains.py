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


def read(job: Job, by: Sequence[str], each: bool, market: Mapping[str, Any]) -> data.Inputs:
    """As `data.read`, with the arguments of `option_quotes` in `market`. Several files make one chain."""
    source = job.source
    opened = table_of(source.files[0], source.reader_options) if len(source.files) == 1 else None
    # The model comes last, since it imports PyMC.
    if not ((is_chain(opened[0].columns.tolist()) if opened else _begins_with_chain(source)) and _takes_quotes(job)):
        if given := [name for name, value in market.items() if value is not None]:
            raise ValueError(
                f"--{given[0]} applies only to an option chain, with strikes, and bids and asks or prices."
            )
        if by and len(source.files) > 1:
            raise ValueError("--by groups the rows of one file, and cannot be combined with several files.")
        return data.read(job, by, each, opened)

    others = [*source.given.keys() - READER_OPTIONS - {"from_percent"}, *["each"] * each, *["join"] * bool(source.join)]
    if others:
        raise ValueError(f"--{min(others)} does not apply to an option chain. Leave it out.")
    quotes = _quotes([opened[0]] if opened else _tables(source), source, market)
    if by:  # a single fit shows them itself
        print(*quotes.attrs["notes"], sep="\n", file=sys.stderr)
    lasting = {name: market[name] for name in ("rate", "dividend")}
    return data.Inputs(quotes, {}, Reading(source.given, quotes.columns.tolist(), by=list(by), chain=lasting))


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


def _takes_quotes(job: Job) -> bool:
    example = next(iter(job.model.example()), None)
    return isinstance(example, Mapping) and "implied_vol" in example
