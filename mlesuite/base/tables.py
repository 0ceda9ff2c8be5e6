"""The shape and the columns of what users pass, before `gather` checks its values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlesuite.base.errors import DataError


def is_table(y: Any) -> bool:
    """Whether `y` has several columns. Anything malformed is left for `gather` to refuse."""
    if isinstance(y, dict):
        return len(y) > 1
    shape = getattr(y, "shape", None) or np.shape(np.array(y, object))
    return len(shape) == 2 and shape[1] > 1


def match_columns(name: str, given: Any, fitted: Sequence[str]) -> Any:
    """New regressors with just the `fitted` columns, in their order. Those without names stay as they are."""
    if isinstance(given, pd.Series) and set(map(str, given.index)) == set(fitted):  # one row of a frame
        given = given.to_frame().T
    if not isinstance(given, pd.DataFrame | Mapping):
        return given
    frame = pd.DataFrame(given)
    frame = frame.set_axis([str(column) for column in frame.columns], axis=1)
    if absent := [column for column in fitted if column not in frame]:
        raise DataError(
            f"`{name}` lacks the column {absent[0]!r}. The model was fitted with the columns {', '.join(fitted)}."
        )
    return frame[list(fitted)]
