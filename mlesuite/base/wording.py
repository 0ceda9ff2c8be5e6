"""Rows and counts as messages word them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def row_name(label: object) -> str:
    """A row as a user knows it."""
    if isinstance(label, pd.Timestamp):
        return str(label.date() if label == label.normalize() else label)
    return str(label) if isinstance(label, pd.Period) else f"row {label}"


def key_name(key: object) -> str:
    """A row of a batch as a user knows it."""
    if isinstance(key, tuple):
        return ", ".join(map(key_name, key))
    return row_name(key) if isinstance(key, pd.Timestamp) else str(key)


def rows_in_words(count: int | np.integer) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def listed(names: Sequence[str], most: int = 10) -> str:
    """The first few, and a count of any others."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
