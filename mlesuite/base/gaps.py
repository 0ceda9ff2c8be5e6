"""Stepping over the rows that a model cannot use."""

import numpy as np

from mlesuite.base.types import Mask


def latest(usable: Mask) -> np.ndarray:
    """For each row, the last usable one up to and including it. Rows before the first usable one get that one."""
    return np.maximum.accumulate(np.where(usable, np.arange(len(usable)), usable.argmax()))


def previous(usable: Mask) -> np.ndarray:
    """As `latest`, but strictly before each row. The first usable row gets itself."""
    rows = latest(usable)
    return np.concatenate([rows[:1], rows[:-1]])
