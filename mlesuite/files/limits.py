"""How much input the reader accepts. Each limit is checked before the work that it bounds."""

from ..base.errors import DataError

LIMITS = {"bytes": 1_000_000_000, "cells": 100_000_000, "columns": 20_000}


def check_size(**sizes: int) -> None:
    """Refuse a count of `bytes`, `cells` or `columns` that is past its limit."""
    for unit, size in sizes.items():
        if size > LIMITS[unit]:
            raise DataError(
                f"the file is too large: {size:,} {unit}, and the limit is {LIMITS[unit]:,}. "
                "Save only the columns and dates that you need."
            )
