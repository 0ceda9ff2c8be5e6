"""The columns of a frame that a model knows by name."""

from collections.abc import Collection, Mapping

import pandas as pd

import mlesuite as ms
from mlesuite.base.tables import to_pandas, with_dates_as_index


def named_columns(
    frame: object, required: Collection[str], optional: Collection[str] = (), dated: bool = False
) -> dict[str, pd.Series]:
    """The wanted columns under their plain names, required ones first. All others are left out.

    Names match in any letter case, and with spaces for underscores.
    If the rows are `dated`, a column of dates is their index.
    """
    frame, listed = to_pandas(frame), ", ".join(map(repr, required))
    if isinstance(frame, Mapping):
        try:
            frame = pd.DataFrame(frame, [0] if all(map(pd.api.types.is_scalar, frame.values())) else None)
        except ValueError as error:
            raise ms.DataError(f"The columns do not make a table: {error}.") from None
    if not isinstance(frame, pd.DataFrame):
        raise ms.DataError(f"Pass a DataFrame with the columns {listed}, not {type(frame).__name__!r}.")
    frame = with_dates_as_index(frame, "frame") if dated else frame
    labels = frame.columns.tolist()
    plain = [plain_name(label) for label in labels]
    found = {}
    for name in (*required, *optional):
        matches = [label for label, spelling in zip(labels, plain) if spelling == name]
        if len(matches) > 1:
            raise ms.DataError(f"Columns {matches[0]!r} and {matches[1]!r} both stand for {name!r}. Drop one.")
        if matches:
            found[name] = frame[matches[0]]
        elif name in required:
            present = ", ".join(map(repr, labels[:12])) or "none"
            raise ms.DataError(
                f"Column {name!r} is missing: the model needs {listed}, and got {present}. Add or rename it."
            )
    return found


def plain_name(label: object) -> str:
    """`"Implied Vol"` as `"implied_vol"`."""
    return "_".join(str(label).lower().split())
