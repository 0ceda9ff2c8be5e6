"""Which reader the files of `fit` go to: that of option chains, or that of any other table."""

from collections.abc import Mapping, Sequence
from typing import Any

from mlesuite.cli import chains, data
from mlesuite.cli.columns import table_of
from mlesuite.cli.options import Job


def read(job: Job, by: Sequence[str], each: bool, market: Mapping[str, Any]) -> data.Inputs:
    """`market` holds the arguments of `option_quotes`. A lone file is read only once, since it may be a pipe."""
    source = job.source
    opened = table_of(source.files[0], source.reader_options) if len(source.files) == 1 else None
    table = opened[0] if opened else None
    if chains.holds_chain(job, table):
        return chains.read(source, by, each, market, table)
    if given := [name for name, value in market.items() if value is not None]:
        raise ValueError(f"--{given[0]} applies only to an option chain, with strikes, and bids and asks or prices.")
    if by and len(source.files) > 1:
        raise ValueError("--by groups the rows of one file, and cannot be combined with several files.")
    return data.read(job, by, each, opened)
