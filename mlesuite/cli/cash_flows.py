"""`--cash-flows`: pairs of a time and an amount, or a file of them."""

from pathlib import Path
from typing import TYPE_CHECKING

from mlesuite.cli.values import Words
from mlesuite.cli.weights import named_values, weights_file

if TYPE_CHECKING:
    import pandas as pd


def file_of(words: Words) -> Path | None:
    return weights_file(words, "--cash-flows")


def read(words: Words, decimal: str | None) -> pd.Series:
    """The amounts by time, as `cash_flow_risk` takes them."""
    import pandas as pd

    from mlesuite.files.cash_flows import read_cash_flow_file

    if path := file_of(words):
        return read_cash_flow_file(path, decimal)
    times, amounts = zip(*named_values(words, "--cash-flows"))
    return pd.Series(amounts, times)
