"""Refusals that several models share. Each raises `DataError`, naming the column and the remedy."""

from collections.abc import Collection

import numpy as np

from mlesuite.base.data import Data
from mlesuite.base.errors import DataError
from mlesuite.base.regress import centred_products, column_means
from mlesuite.base.types import Array, Mask

CONSTANT, COLLINEAR = 1e-12, 1e-13
"""A column's relative standard deviation, and a correlation matrix's eigenvalue per column, that are mere rounding."""

INVOLVED = 1e-4
"""A column with less weight in a linear dependence is there by rounding."""


def require(data: Data, valid: Mask, column: str, rule: str, remedy: str) -> None:
    """Refuse data in which some rows break a rule, with a message that names those rows.

    Parameters
    ----------
    data : Data
        The data, whose index names the rows.
    valid : numpy.ndarray of bool
        Whether each row keeps the rule.
    column : str
        The name of the column that was checked.
    rule : str
        The words that follow "must be", such as `"positive"`.
    remedy : str
        A sentence that says what to do.

    Raises
    ------
    DataError
        If any row is not valid.

    Examples
    --------
    >>> data = ms.gather({"loss": [1.5, -0.2, 0.3]})
    >>> ms.require(data, data.y > 0, "loss", "positive", "Drop the gains.")
    Traceback (most recent call last):
        ...
    mlesuite.base.errors.DataError: Column 'loss' must be positive, but is not at row 1. Drop the gains.
    """
    if not valid.all():
        rows = np.flatnonzero(~valid)
        shown = ", ".join(map(data.where, rows[:3])) + (f" and {len(rows) - 3:,} more" if len(rows) > 3 else "")
        raise DataError(f"Column {column!r} must be {rule}, but is not at {shown}. {remedy}")


def require_rows(data: Data, least: int, purpose: str = "this model") -> None:
    if len(data) < least:
        raise DataError(f"Too few rows: {purpose} needs at least {least}, and {data.names[0]!r} has {len(data)}.")


def require_scored(data: Data, scored_mask: Mask, least: int, what: str, remedy: str = "") -> None:
    """Refuse data in which fewer than `least` rows have a term in the likelihood."""
    if (rows := np.count_nonzero(scored_mask)) < least:
        problem = f"Too few rows: {what} needs at least {least} to score, and {data.names[0]!r} has {rows}."
        raise DataError(f"{problem} {remedy}".rstrip())


def require_variation(data: Data) -> None:
    y = data.y
    if (np.fmax.reduce(y[:32]) > np.fmin.reduce(y[:32])).all():  # as a rule the first rows settle it
        return
    constant = np.fmax.reduce(y) == np.fmin.reduce(y)
    if len(y) > 1 and constant.any():
        raise DataError(
            f"Column {data.names[np.argmax(constant)]!r} is constant, so there is no spread to estimate. "
            "Check that it is the right column."
        )


def require_independent(columns: Array, names: Collection[str], centre: bool = True) -> None:
    """Refuse columns of which one is a linear function of the others, and of a constant if `centre`."""
    products = centred_products(columns, column_means(columns) if centre else np.zeros(columns.shape[1]))
    sizes = np.sqrt(products.diagonal())
    constant = sizes <= CONSTANT * np.sqrt(len(columns)) * abs(columns[0])
    if constant.any():
        raise DataError(
            f"Column {list(names)[constant.argmax()]!r} is constant"
            + (", and the model has a constant of its own." if centre else " at zero.")
            + " Leave it out."
        )
    correlation = products / sizes / sizes[:, None]
    from scipy.linalg.lapack import dpotrf  # here, so that usage errors need no SciPy

    _, singular = dpotrf(correlation - COLLINEAR * len(sizes) * np.eye(len(sizes)))
    if singular:
        vectors = np.linalg.eigh(correlation).eigenvectors
        involved = ", ".join(repr(name) for name, weight in zip(names, vectors[:, 0]) if abs(weight) > INVOLVED)
        raise DataError(f"Columns {involved} are collinear: one is a linear function of the rest. Leave one out.")


def oddities(data: Data, least_share: float = 0) -> str:
    """A sentence on ties and stale runs in the observations, which let a likelihood grow without limit."""
    y = data.y.reshape(len(data), -1)
    _, first, counts = np.unique(y, axis=0, return_index=True, return_counts=True)
    if counts.max() < max(3, least_share * len(y)):
        return ""
    tied = y[first[counts.argmax()]]
    value = "zero" if not tied.any() else ", ".join(f"{v:g}" for v in tied[:5])
    start, length = longest_run((y == tied).all(axis=1))
    run = f", with a run of {length:,} from {data.where(start)}" if length >= 10 else ""
    return f"{counts.max() / len(y):.0%} of the observations are ties at {value}{run}."


def longest_run(flags: Mask) -> tuple[int, int]:
    """The start and the length of the longest run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    lengths = edges[1::2] - edges[::2]
    return (int(edges[2 * lengths.argmax()]), int(lengths.max())) if len(lengths) else (0, 0)
